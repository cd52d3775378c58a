import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nearwise as nw
from nearwise.exceptions import MetricFileError

FIXTURES = Path(__file__).parent.parent / "fixtures"


def reloaded(model):
    model.save(stream := io.BytesIO())
    return type(model).load(io.BytesIO(stream.getvalue()))


def test_a_saved_predictor_gives_the_same_answers(regressor, houses):
    new, loaded = houses(20, 1)[0], reloaded(regressor)
    for name, column in regressor.predict_columns(new).items():
        np.testing.assert_array_equal(loaded.predict_columns(new)[name], column)
    assert repr(loaded.explain(new)) == repr(regressor.explain(new))
    assert loaded.suspects().equals(regressor.suspects())
    copied = pickle.loads(pickle.dumps(loaded))
    np.testing.assert_array_equal(copied.predict(new), regressor.predict(new))


@pytest.mark.parametrize("classes", [[False, True], [2**63 + 1, 2**63 + 2], ["007", "é"]])
def test_classes_and_sparse_rows_survive(classes):
    X = sparse.random_array((30, 600), density=0.05, rng=0).tocsr()
    model = nw.NeighborClassifier().fit(X, np.array(classes * 15))
    loaded = reloaded(model)
    assert loaded.classes_.tolist() == classes
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("name", ["price", "kind"])
def test_files_of_every_version_give_their_answers(name, version):
    folder = FIXTURES / f"predictor-{version}"
    expected, new = pd.read_csv(folder / f"{name}.csv"), pd.read_csv(folder / "new.csv")
    model = nw.NeighborRegressor.load(folder / f"{name}.predictor")
    # This one was cut into cells, and its rows are solved together when it is opened.
    tolerance = 0.06 if (name, version) == ("price", 1) else 1e-4
    for each in (model, reloaded(model)):
        found = pd.DataFrame(each.predict_columns(new))[expected.columns]
        pd.testing.assert_frame_equal(found, expected, rtol=tolerance, check_dtype=False)
    gone = model.explain(new).ids[0, 0]
    assert gone not in model.remove([gone]).explain(new).ids


def test_other_files_are_refused_by_name(regressor, tmp_path):
    regressor.metric_.save(path := tmp_path / "file")
    with pytest.raises(MetricFileError, match="not a nearwise predictor"):
        nw.NeighborRegressor.load(path)
    regressor.save(path)
    with zipfile.ZipFile(path) as archive:
        suffixes = {Path(name).suffix for name in archive.namelist()}
    assert suffixes == {".json", ".npy", ".gz", ".parquet"}
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(MetricFileError, match="truncated"):
        nw.NeighborRegressor.load(path)
