import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearwise as nw

PLAIN = nw.Metric(np.eye(1))
LINE = np.array([[0.0], [1], [3], [7]])


@pytest.fixture(params=[False, True])
def approximate(request):
    if request.param:
        pytest.importorskip("faiss")
    return request.param


@pytest.mark.parametrize("n_queries", [1, 40])
def test_search_gives_the_metrics_neighbours(case, assert_nearest, approximate, n_queries):
    metric, X, queries = case
    index = nw.NeighborIndex(metric, X[:200], approximate=approximate).add(X[200:])
    found = pickle.loads(pickle.dumps(index)).search(queries[:n_queries], 7, effort=300)
    assert_nearest(metric, X, queries[:n_queries], *found, rtol=1e-9)


def test_sparse_rows_stay_sparse_and_mix_with_dense_queries(assert_nearest):
    X = sparse.random_array((200, 2000), density=0.02, rng=0, format="csr")
    metric = nw.Metric.from_diagonal(np.linspace(1, 2, 2000))
    index = nw.NeighborIndex(metric, X[:100]).add(X[100:180])
    assert sparse.issparse(index._Z)
    for queries in (X[180:], X[180:].toarray()):
        assert_nearest(metric, X[:180], queries, *index.search(queries, 3), rtol=1e-9)


def test_without_queries_a_row_is_never_its_own_neighbour(approximate):
    X = np.repeat(LINE, 30, axis=0)
    ids, distances = nw.NeighborIndex(PLAIN, X, approximate=approximate).search(n_neighbors=5)
    assert ids.shape == (120, 5)
    assert (ids != np.arange(120)[:, None]).all()
    assert_array_equal(distances, np.abs(X - X[ids, 0]))
    assert approximate or not distances.any()


def test_ties_come_in_row_order_whatever_the_batch():
    index = nw.NeighborIndex(PLAIN, np.tile(LINE, (50, 1)))
    for n in (1, 30):
        assert_array_equal(index.search(np.ones((n, 1)), 3).ids, [[1, 5, 9]] * n)


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-30), (0, 1e30)])
def test_offsets_and_units_keep_exact_distances(offset, unit, approximate):
    X = LINE * unit + offset
    ids, distances = nw.NeighborIndex(PLAIN, X, approximate=approximate).search(X[2:3], 3)
    assert_array_equal(ids, [[2, 1, 0]])
    assert_allclose(distances, [[0, 2 * unit, 3 * unit]])


def test_small_indexes_and_no_queries(approximate):
    index = nw.NeighborIndex(PLAIN, LINE, approximate=approximate)
    assert index.search([[0.0]], 10**9).ids.shape == (1, 4)
    assert index.search(LINE[:0], 2).ids.shape == (0, 2)
    assert nw.NeighborIndex(PLAIN, LINE[:1], approximate=approximate).search().ids.shape == (1, 0)


def test_ids_come_back_as_given_and_columns_match_by_name():
    table = pd.DataFrame({"a": [0.0, 1, 5], "b": [0.0, 9, 1]})
    metric = nw.Metric([[1, 0]], feature_names=["a", "b"])
    index = nw.NeighborIndex(metric, table, ids=pd.Series(["007", "7", "x"]))
    assert index.search(pd.DataFrame({"b": [9.0], "a": [0.1]}), 2).ids.tolist() == [["007", "7"]]


def test_rerank_orders_candidates_by_the_metric(case):
    metric, X, queries = case
    rng = np.random.default_rng(1)
    candidates = np.array([rng.choice(300, 20, replace=False) for _ in queries])
    ids, distances = nw.NeighborIndex(metric, X, ids=np.arange(300) * 2).rerank(
        queries, 2 * candidates, 5
    )
    exact = np.take_along_axis(metric.pairwise(queries, X), candidates, 1)
    assert_array_equal(ids, 2 * np.take_along_axis(candidates, exact.argsort()[:, :5], 1))
    assert_allclose(distances, np.sort(exact)[:, :5])


def test_rerank_takes_ragged_padded_and_repeated_candidates():
    ids, distances = nw.NeighborIndex(PLAIN, LINE).rerank(LINE[:2], [[3, -1, 1, 3], []])
    assert ids.tolist() == [[1, 3, -1], [-1, -1, -1]]
    assert distances[0].tolist() == [1, 7, np.inf]
    named = nw.NeighborIndex(PLAIN, LINE, ids=list("abcd"))
    assert named.rerank(LINE[:2], [["d", "b"], ["c"]]).ids.tolist() == [["b", "d"], ["c", None]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda index: index.rerank(LINE[:1], [["z"]]), "not in the index: 'z'"),
        (lambda index: index.rerank(LINE[:2], ["a", "b"]), "list of ids for each"),
        (lambda index: index.add(LINE[:1], ids=["a"]), "already: 'a'"),
        (lambda index: index.add(LINE[:1]), "or for none"),
        (lambda index: index.add(LINE[:2], ids=["e", "e"]), "more than once: 'e'"),
        (lambda index: index.add(LINE[:2], ids=["e", None]), "row 1 is missing"),
        (lambda index: index.add(LINE[:2], ids=["e"]), "ids has 1"),
        (lambda index: index.search([[np.nan]]), "NaN at row 0"),
        (lambda index: index.search([[1, 2]]), "2 features"),
        (lambda index: index.search(LINE, 0), "n_neighbors"),
        (lambda index: nw.NeighborIndex(PLAIN, LINE[:0]), "no rows"),
        (lambda index: nw.NeighborIndex(nw.RCA(), LINE), "Call fit first"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, cause):
    index = nw.NeighborIndex(PLAIN, LINE, ids=list("abcd"))
    with pytest.raises((ValueError, TypeError), match=cause):
        call(index)
    assert index.search([[8.0]]).ids.tolist() == [list("dcba")]
