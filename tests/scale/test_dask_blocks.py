import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearwise as nw
from nearwise._core.blocks import Batches, map_rows, reduce_rows, take_rows
from nearwise.tables._partitions import lazy_classes

da = pytest.importorskip("dask.array")
X = np.random.default_rng(0).normal(size=(60, 5))
y = np.arange(60) % 3


def cuts(n):
    """Chunk sizes that add up to n, some of them zero."""
    points = st.lists(st.integers(0, n), max_size=12)
    return points.map(lambda at: tuple(np.diff([0, *sorted(at), n]).tolist()))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(cuts(60), cuts(60), st.integers(1, 5))
def test_any_chunks_give_the_same_rows_in_order(rows, other_rows, columns):
    lazy, numbers = da.from_array(X, (rows, columns)), np.arange(60)
    for aligned in (numbers, da.from_array(numbers, (other_rows,))):
        pairs = reduce_rows(
            lambda a, b: list(zip(a[:, 4], b, strict=True)), operator.add, lazy, aligned
        )
        assert pairs == list(zip(X[:, 4], numbers, strict=True))
    assert_array_equal(map_rows(lambda a: a[:, 3:], lazy, n_columns=2).compute(), X[:, 3:])
    assert_array_equal(take_rows(lazy, numbers[::-7]), X[::-7])
    classes, places = lazy_classes(da.from_array(np.array(list("cab"))[y], (rows,)), 60)
    assert_array_equal(classes[places.compute()], np.array(list("cab"))[y])


@pytest.mark.parametrize("count", [1, 3, 40])
@pytest.mark.parametrize("kind", [np.asarray, lambda X: da.from_array(X, 7)])
def test_batches_see_their_own_rows(kind, count):
    rng = np.random.default_rng(count)
    rows = [rng.choice(60, rng.integers(1, 9), replace=False) for _ in range(count)]
    batches = Batches(kind(X), rows, y)
    expected = [(X[batch].sum(), y[batch].tolist()) for batch in rows]
    assert batches.reduce(lambda a, b: [(a.sum(), b.tolist())], operator.add) == expected
    found = batches.map(lambda a, b, extra: (a.sum(), extra), each=list(range(count)))
    assert found == [(total, at) for at, (total, _) in enumerate(expected)]


@pytest.mark.parametrize("name", ["SDML", "LDM", "RCA", "Covariance", "AutoMetric"])
def test_unknown_chunk_sizes_and_text_labels_are_read(name):
    lazy, labels = da.from_array(X, (17, 2)), np.array(list("abc"), object)[y]
    kept = lazy[:, 0] > -1
    rows = lazy[kept]
    learner = getattr(nw, name)().fit(rows, da.from_array(labels, 17)[kept])
    local = getattr(nw, name)().fit(X[X[:, 0] > -1], labels[X[:, 0] > -1])
    assert_allclose(learner.metric_.pairwise(X), local.metric_.pairwise(X), rtol=1e-4)
    assert_allclose(learner.transform(rows).compute(), learner.transform(X[X[:, 0] > -1]))
    assert np.isnan(rows.shape[0])  # The caller's array is as it was.


@pytest.mark.parametrize("name", ["SDML", "LDM", "RCA"])
def test_pairs_and_unlabelled_rows_work_on_dask(name):
    pairs, lazy = nw.constraints.sample_pairs(y, 200), da.from_array(X, 17)
    for given_y, extra in ((pairs, {}), (np.where(np.arange(60) < 9, -1, y), {"unlabeled": -1})):
        found, expected = (getattr(nw, name)().fit(A, given_y, **extra).metric_ for A in (lazy, X))
        assert_allclose(found.pairwise(X), expected.pairwise(X), rtol=1e-4)


def test_sparse_chunks_are_read():
    lazy = da.from_array(X, (17, 5)).map_blocks(sparse.csr_matrix)
    learner = nw.SDML().fit(lazy, y)
    assert_allclose(learner.transform(lazy).compute(), nw.SDML().fit(X, y).transform(X), atol=1e-6)


def test_a_dask_table_is_never_gathered(monkeypatch):
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    table = dd.from_pandas(pd.DataFrame(X, columns=list("abcde")).assign(y=y), npartitions=3)
    monkeypatch.delattr(type(table).__mro__[1], "__array__")
    learner = nw.SDML().fit(table[list("abcde")], table["y"])
    assert learner.metric_.feature_names == tuple("abcde")
    Z = learner.metric_.transform(table[list("edcba")])
    assert isinstance(Z, da.Array)
    assert_allclose(Z.compute(), nw.SDML().fit(X, y).transform(X), atol=1e-6)


def test_bad_values_are_named_by_their_row_in_the_whole():
    bad = X.copy()
    bad[41, 3] = np.nan
    fitted = nw.SDML().fit(X, y)
    for call in (lambda A: nw.SDML().fit(A, y), lambda A: fitted.transform(A).compute()):
        with pytest.raises(ValueError, match="NaN at row 41, column 3"):
            call(da.from_array(bad, (17, 2)))
    lazy = da.from_array(X, 17)
    with pytest.raises(ValueError, match="missing value at row 41"):
        nw.SDML().fit(lazy, da.from_array(bad[:, 3] * 0 + y, 17))
    with pytest.raises(ValueError, match="60 rows but y has 59"):
        nw.SDML().fit(lazy, da.from_array(y[1:], 17))
    with pytest.raises(ValueError, match="in memory"):
        nw.LMNN().fit(lazy, y)
