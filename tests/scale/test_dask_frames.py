"""A Dask frame gives what the same pandas frame gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context

import nearwise as nw
from nearwise._learners.shared import base
from nearwise.exceptions import DataWarning
from nearwise.tables import _partitions
from nearwise.tables._rows import as_rows

pd = pytest.importorskip("pandas")
dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
PLAIN = pd.DataFrame(rng.normal(size=(90, 2)), columns=["a", "b"])
y = pd.Series(np.arange(90) % 3)
COUNTS = (y + rng.integers(0, 3, 90)).tolist()
NUMBERS = {
    "bool": np.array(COUNTS) > 2,
    "nullable bool": pd.array(np.array(COUNTS) > 2, "boolean"),
    "nullable": pd.array(COUNTS, "Int64"),
    "arrow": pd.array(COUNTS, "float64[pyarrow]"),
}
OTHERS = {
    "NA": pd.array([*COUNTS[:-1], None], "Int64"),
    "NaN": np.array([*COUNTS[:-1], np.nan]),
    "category": pd.Categorical(COUNTS),
    "words": np.array(["clay", "sand", "peat", "loam", "silt"])[COUNTS],
    "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.array(COUNTS) * 40, "D"),
}


def lazy(rows):
    return dd.from_pandas(rows, npartitions=3)


@pytest.mark.parametrize("kind", [*NUMBERS, *OTHERS])
def test_each_type_of_column_is_read_as_in_pandas(kind, monkeypatch):
    rows = PLAIN.assign(c=(NUMBERS | OTHERS)[kind])
    local = nw.SDML().fit(rows, y)
    if kind in NUMBERS:  # These need not even a sample on the client.
        monkeypatch.delattr(base, "sample")
    learner = nw.SDML().fit(lazy(rows), lazy(y.astype("Int64")))
    expected = local.transform(rows)
    assert_allclose(learner.transform(rows), expected, atol=1e-7)
    for model in (learner, local, learner.metric_, local.metric_):
        assert_allclose(model.transform(lazy(rows)).compute(), expected, atol=1e-7)


@pytest.mark.parametrize("name", ["LDM", "MLKR", "Covariance", "AutoMetric"])
def test_other_learners_take_such_a_frame_with_an_empty_partition(name):
    rows = PLAIN.assign(c=NUMBERS["bool"], d=OTHERS["NA"], y=y + 0.5 * (name == "MLKR"), n=y.index)
    given, rows = (frame[(frame.n < 30) | (frame.n >= 60)] for frame in (lazy(rows), rows))
    found, expected = (getattr(nw, name)().fit(f[list("abcd")], f.y) for f in (given, rows))
    assert found.metric_.feature_names == expected.metric_.feature_names
    if name != "AutoMetric":  # It has more candidates for a mixed table that is in memory.
        assert_allclose(found.metric_.pairwise(rows), expected.metric_.pairwise(rows), rtol=1e-3)


def test_a_sample_decides_the_columns_and_all_rows_decide_the_metric(monkeypatch):
    monkeypatch.setattr(_partitions, "SAMPLE_ROWS", 60)
    rows = PLAIN.assign(c=OTHERS["words"], id=np.arange(90), skipped=COUNTS)
    assert len(_partitions.sample(as_rows(lazy(rows)))) == 60
    encoder = nw.TableEncoder(ignore="skipped")
    with pytest.warns(DataWarning, match="looks like an id"):
        found, expected = (nw.RCA(encoder=encoder).fit(X, y).metric_ for X in (lazy(rows), rows))
    assert set(found.feature_names) == set(expected.feature_names)
    assert_allclose(found.pairwise(rows), expected.pairwise(rows), atol=1e-6)


def test_what_would_gather_the_rows_is_refused():
    learner = nw.SDML().fit(lazy(PLAIN), y)
    refused = pytest.raises(ValueError, match="gather every row")
    with config_context(transform_output="polars"), refused:
        learner.transform(lazy(PLAIN))
    learner.set_output(transform="pandas")
    for rows in (lazy(PLAIN), lazy(PLAIN).to_dask_array()):
        with pytest.raises(ValueError, match="gather every row"):
            learner.transform(rows)
    assert list(learner.transform(PLAIN)) == ["sdml0", "sdml1"]
    assert learner.score(lazy(PLAIN), y) == learner.score(PLAIN, y)
    for estimator in (nw.TableEncoder(), nw.LMNN()):
        with pytest.raises(ValueError, match="needs X in memory"):
            estimator.fit(lazy(PLAIN), y)
