import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearwise as nw

PLAIN = nw.Metric(np.eye(1))
LINE = np.array([[0.0], [1], [3], [7]])


@pytest.fixture(autouse=True)
def graphs_are_walked(monkeypatch):
    """An index as small as these would otherwise be scanned."""
    monkeypatch.setattr("nearwise._index.part._WALK_COST", 10)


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
    assert index._store.is_sparse
    for queries in (X[180:], X[180:].toarray()):
        assert_nearest(metric, X[:180], queries, *index.search(queries, 3), rtol=1e-9)


def test_without_queries_a_row_is_never_its_own_neighbour(approximate):
    X = np.repeat(LINE, 300, axis=0)  # Enough rows for the approximate index to have a graph.
    ids, distances = nw.NeighborIndex(PLAIN, X, approximate=approximate).search(n_neighbors=5)
    assert ids.shape == (1200, 5)
    assert (ids != np.arange(1200)[:, None]).all()
    assert_array_equal(distances, np.abs(X - X[ids, 0]))
    assert not distances.any()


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
        (lambda index: index.search_within(-1, LINE), "radius"),
        (lambda index: index.search(LINE, ids=["a"]), "not both"),
        (lambda index: index.search([[1e200]]), "overflowed"),
        (lambda index: index.remove(["a", 1]), "not in the index: 1. Its ids are of type str"),
        (lambda index: index.add(LINE[:1], ids=["e"], columns={"x": [1, 2]}), "a row for each"),
        (lambda index: nw.NeighborIndex(PLAIN, LINE[:0]), "no rows"),
        (lambda index: nw.NeighborIndex(nw.RCA(), LINE), "Call fit first"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, cause):
    index = nw.NeighborIndex(PLAIN, LINE, ids=list("abcd"))
    with pytest.raises((ValueError, TypeError), match=cause):
        call(index)
    assert index.search([[8.0]]).ids.tolist() == [list("dcba")]


@pytest.mark.parametrize("n_queries", [1, 17])
def test_many_ties_come_in_row_order(n_queries):
    X = np.random.default_rng(0).integers(0, 2, (400, 4))
    expected = (X[:n_queries, None] != X).sum(axis=2).argsort(kind="stable")[:, :65]
    found = nw.NeighborIndex(nw.Metric(np.eye(4)), X).search(X[:n_queries], 65)
    assert_array_equal(found.ids, expected)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_under_cosine_a_zero_row_is_as_far_as_an_orthogonal_one(form):
    X = np.pad([[0, 0, 0], [0.3, 0.9, 0.3], [0, 0, 1], [1, 0, 0]], ((0, 0), (0, 600)))
    index = nw.NeighborIndex(nw.Metric.from_diagonal(np.ones(603), cosine=True), form(X[:3]))
    ids, distances = index.search(form(X[[3, 0]]))
    assert ids[:, 0].tolist() == [1, 0]
    assert_allclose(distances[:, 1:], np.sqrt(2))


def test_a_radius_finds_all_that_are_within_it(approximate):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    metric = nw.Metric(rng.normal(size=(3, 3)), center=[9, 9, 9])
    index, exact = nw.NeighborIndex(metric, X, approximate=approximate), metric.pairwise(X[:50], X)
    ids, distances = index.search_within(0.6, ids=range(50))
    assert ids.shape[1] > 80
    for query, (found, near) in enumerate(zip(ids, distances, strict=True)):
        within = np.flatnonzero(exact[query] <= 0.6)
        assert found[found >= 0].tolist() == sorted(within, key=exact[query].item)[1:]
        assert np.isinf(near[found < 0]).all()
    assert_array_equal(index.search_within(0.6, None, 3, ids=range(50)).ids, ids[:, :3])
    assert [index.search_within(0, X[[i]]).ids.tolist() for i in range(9)] == [
        [[i]] for i in range(9)
    ]
    assert index.search_within(1, X[:2] + 99).ids.shape == (2, 0)


def test_a_graph_finds_most_neighbours_and_more_with_effort():
    pytest.importorskip("faiss")
    X, metric = np.random.default_rng(0).normal(size=(2100, 40)), nw.Metric(np.eye(40))
    truth = nw.NeighborIndex(metric, X[100:]).search(X[:100]).ids
    index = nw.NeighborIndex(metric, X[100:], approximate=True)
    low, high = (
        (index.search(X[:100], effort=effort).ids[:, :, None] == truth[:, None]).any(axis=2).mean()
        for effort in (1, 100)
    )
    assert low < 0.95 and high > 0.99


def test_examples_pull_and_push_and_are_not_their_own_matches():
    X = np.array([[0.0, 0], [2, 0], [1, 4], [1, 0.8], [1, -1.5], [9, 9]])
    index = nw.NeighborIndex(nw.Metric(np.eye(2)), X, ids=list("abcdef"))
    ids, distances = index.search_like(["a", "b"])
    assert ids.tolist() == [list("decf")]
    assert_allclose(distances[0, :3], np.hypot(1, [0.8, 1.5, 4]))
    ids, shares = index.search_like(np.array(["a", "b"]), np.array(["c"]), 2)
    assert ids.tolist() == [["e", "d"]]
    near = np.hypot(1, [1.5, 0.8])
    assert_allclose(shares, [near / (near + np.array([5.5, 3.2]))])
    assert index.search_like(X[:2], X[2:3], 3).ids.tolist() == [list("abe")]
    assert index.search_like("a", [], where="column2 > 1").ids[0, :2].tolist() == ["c", "f"]
    with pytest.raises(ValueError, match="at least one example"):
        index.search_like([], ["a"])


@pytest.mark.parametrize("disliked", [None, range(200, 210)])
def test_look_alikes_of_two_sorts_are_not_the_rows_between_them(disliked, approximate):
    centres = np.repeat([[-9, 0], [9, 0], [0, 0]], [100, 100, 1000], axis=0)
    X = centres + np.random.default_rng(0).normal(size=centres.shape)
    index = nw.NeighborIndex(nw.Metric(np.eye(2)), X, approximate=approximate).remove([3, 150])
    (ids,), (distances,) = index.search_like([0, 1, 2, 100, 101, 102], disliked, 60)
    assert ids.max() < 200 and 10 < (ids < 100).sum() < 50
    assert len({*ids} - {0, 1, 2, 3, 100, 101, 102, 150}) == 60
    assert_array_equal(distances, np.sort(distances))


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_drift_names_the_column_whose_units_changed(form):
    X = pd.DataFrame(np.random.default_rng(0).normal(50, 5, (400, 2)), columns=["a", "b"])
    index = nw.NeighborIndex(nw.Baseline().fit(X[:300]), form(X[:300]))
    assert index.drift(form(X[300:] * [1, 10.76]))["column", "shifted"].rows() == [
        ("a", 0),
        ("b", 1),
    ]
