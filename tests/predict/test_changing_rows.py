"""Adding and removing a predictor's rows."""

import copy
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearwise as nw
from nearwise.exceptions import DataWarning, StaleFileError


def test_added_rows_count_at_once_and_removing_them_undoes_it(regressor, houses):
    new, price = houses(400, 1)
    large = ((new.area > 170) & (new.district == "harbour")).to_numpy()
    new, price, ids = new[large], price[large], [f"n{row}" for row in range(large.sum())]
    before, model = regressor.predict(new), copy.copy(regressor).add(new, price + 80, ids=ids)
    assert np.mean(model.predict(new) - before) > 15
    assert model.explain(new, 1).ids[:, 0].tolist() == ids
    assert model.metric_ == regressor.metric_
    np.testing.assert_array_equal(model.out_of_fold_[500:], before)
    np.testing.assert_array_equal(regressor.predict(new), before)
    np.testing.assert_allclose(model.remove(ids).predict(new), before, rtol=1e-5)


def test_numbers_are_never_reused_and_labels_keep_their_classes(classifier, patients):
    model, new = copy.copy(classifier).remove(["599", 3]), patients(2, 1)[0]
    assert model.add(new, ["well", "ill"]).ids_[-3:].tolist() == [598, 600, 601]
    assert model.labels_[-2:].tolist() == ["well", "ill"]
    assert model.add(new[:1], ["ill"], ids=["600"], replace=True).ids_[-2:].tolist() == [601, 600]
    assert (3 in model, "4" in model, model.ids_written_as(["4", "x"])) == (False, True, [4, "x"])
    for change, words in [
        (lambda: model.add(new, ["well", "dead"]), "no class 'dead'"),
        (lambda: model.add(new, ["well", "ill"], ids=[4, 900]), "already: '4'"),
        (lambda: model.add(new), "need labels"),
        (lambda: model.remove([4, 3]), "not in the predictor: '3'"),
        (lambda: model.remove(model.ids_), "fewer than two"),
    ]:
        with pytest.raises(ValueError, match=words):
            change()
    assert len(model.ids_) == 600


@pytest.mark.filterwarnings("ignore:The label")
def test_a_files_row_numbers_count_on_and_a_filter_reads_its_label(tmp_path):
    (file := tmp_path / "rows.csv").write_text(
        "x,price\n" + "".join(f"{i * i / 3},{i}.5\n" for i in range(9))
    )
    data = nw.io.read_dataset(file, label="price")
    model = nw.NeighborRegressor().fit(data.X, data.y, ids=data.ids)
    model.metric_ = data.with_layout(model.metric_, data.y)
    assert model.add({"x": [2.2], "price": ["20"]}).ids_[-2:].tolist() == [9, 10]
    assert model.explain({"x": [0]}, 2, where="price > 7").targets.tolist() == [[20, 7.5]]


def test_added_rows_of_a_new_category_count_too():
    X = pd.DataFrame({"shop": list("abc") * 20, "size": np.random.default_rng(0).random(60)})
    model, new = nw.NeighborClassifier().fit(X, X.shop == "a"), X[:12].assign(shop="d")
    with pytest.warns(DataWarning, match="'d'"):
        before, after = model.predict(new), model.add(new, [True] * 12).predict(new)
    assert (before.any(), after.all()) == (False, True)


def test_an_added_slip_does_no_harm(regressor, houses):
    new = houses(1, 1)[0]
    with pytest.warns(DataWarning, match="set aside, in the row 'slip'"):
        model = copy.copy(regressor).add(new, [9e6], ids=["slip"])
    np.testing.assert_allclose(model.predict(new), regressor.predict(new), rtol=1e-5)


def test_cells_of_other_types_join_the_known_ones():
    days = pd.date_range("2024-01-01", periods=30)
    X = pd.DataFrame(
        {"day": days, "rooms": np.arange(30) % 4, "soil": pd.Categorical(["a", "b"] * 15)}
    )
    model = nw.NeighborRegressor().fit(X, X.rooms * 2.0)
    model.add({"day": ["2024-02-03"], "rooms": ["2.5"], "soil": ["b"]}, [5.0])
    model.add({"day": ["2024-01-03"], "rooms": [True], "soil": ["a"]}, [2.0])
    assert not model.drift(X)["shifted"].any()
    grid = model.explain(X[:1], where="day > '2024-02-01' AND rooms > 2.4 AND soil = 'b'")
    assert grid.table(0)["row"].to_list() == [30]


def test_a_removed_row_and_an_ignored_column_are_in_no_saved_file(houses, tmp_path):
    X, y = houses(60, 0)
    X = X.assign(owner=[f"owner{row}x" for row in range(60)], secret="s" + X.noise0.astype(str))
    encoder, ids = nw.TableEncoder(ignore=["secret"]), [f"house{row}x" for row in range(60)]
    with pytest.warns(DataWarning, match="owner"):
        model = nw.NeighborRegressor(encoder=encoder).fit(X, y, ids=ids)

    def saved():
        model.save(path := tmp_path / "houses.predictor")
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        cells = pl.read_parquet(io.BytesIO(parts["rows.parquet"])).write_csv().encode()
        return cells + b"".join(gzip.decompress(v) if ".gz" in k else v for k, v in parts.items())

    traces = [b"house7x", b"owner7x", y[7].tobytes()]
    assert all(trace in saved() for trace in traces)
    model.remove("house7x")
    assert not any(trace in saved() for trace in [*traces, X.secret[8].encode()])


def test_saving_never_undoes_another_writers_change(classifier, tmp_path):
    copy.copy(classifier).save(path := tmp_path / "file")
    ours, theirs = classifier.load(path), classifier.load(path)
    theirs.remove([1]).save(path)
    assert (ours.is_stale(path), theirs.is_stale(path)) == (True, False)
    with pytest.raises(StaleFileError):
        ours.remove([2]).save(path)
    (draft := tmp_path / ".file.0123abcd.tmp").write_bytes(path.read_bytes())  # As a kill leaves.
    theirs.remove([3]).save(path)
    assert not draft.exists()
    assert classifier.load(path).ids_[:3].tolist() == [0, 2, 4]
