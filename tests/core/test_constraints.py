from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise import constraints
from nearwise._core.linalg import column_moments, pair_scatter
from nearwise._core.nearest import class_neighbors, nearest
from nearwise.constraints._convert import as_pairs, as_quadruplets

Y = np.array(list("ab?cabc?abcaab?d"))


def unordered(pairs):
    return sorted(tuple(sorted(pair)) for pair in pairs.tolist())


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, len(Y) - 1), min_size=1, unique=True))
def test_slicing_keeps_exactly_the_tuples_inside(rows):
    pairs = constraints.sample_pairs(Y, 30)
    weighted = nw.Pairs.from_labeled(
        pairs.indices, pairs.is_similar, n_samples=len(Y), weights=np.arange(pairs.n_tuples)
    )
    for tuples in (weighted, constraints.sample_triplets(Y, 99)):
        part, inside = tuples[rows], np.isin(tuples.indices, rows).all(axis=1)
        assert part.shape == (len(rows),)
        assert_array_equal(np.array(rows)[part.indices], tuples.indices[inside])
        assert_array_equal(part.weights, tuples.weights[inside])
    assert all(Y[rows[i]] == Y[rows[j]] for i, j in weighted[rows].similar)


def test_sampling_everything_gives_each_pair_of_labelled_rows_once():
    pairs = constraints.sample_pairs(Y, 1000, unlabeled="?")
    every = list(combinations(np.flatnonzero(Y != "?").tolist(), 2))
    assert unordered(pairs.similar) == [(i, j) for i, j in every if Y[i] == Y[j]]
    assert unordered(pairs.dissimilar) == [(i, j) for i, j in every if Y[i] != Y[j]]


def test_comparisons_agree_with_the_labels():
    X = np.random.default_rng(0).normal(size=(len(Y), 2))
    pairs = constraints.mine_pairs(X, Y, unlabeled="?")
    for tuples in (
        constraints.sample_triplets(Y, 500, unlabeled="?"),
        constraints.sample_quadruplets(Y, 500, unlabeled="?"),
        constraints.mine_triplets(X, Y, unlabeled="?"),
        pairs,
    ):
        a, b, c, d = as_quadruplets(tuples).indices.T
        assert (Y[a] == Y[b]).all() and (a != b).all() and (Y[c] != Y[d]).all()
        assert "?" not in Y[tuples.indices]
        back = as_pairs(tuples)
        assert_array_equal(np.equal(*Y[back.indices].T), back.is_similar)


def test_mining_finds_the_hardest_negative():
    X = np.random.default_rng(0).normal(size=(len(Y), 2))
    anchor, _, far = constraints.mine_triplets(X, Y, n_negatives=1).indices.T
    assert_array_equal(far, np.where(Y[:, None] == Y, np.inf, cdist(X, X)).argmin(1)[anchor])


def test_tuple_folds_share_no_pair_even_mirrored():
    base = constraints.sample_pairs(Y, 20)
    both = [np.vstack([p, p[:, ::-1]]) for p in (base.similar, base.dissimilar)]
    pairs, tested = nw.Pairs(*both, n_samples=len(Y)), []
    for train, test in constraints.split_tuples(pairs, 4):
        assert not set(unordered(train.indices)) & set(unordered(test.indices))
        assert len(test.similar) == len(test.dissimilar) == 10
        tested += unordered(test.indices)
    assert sorted(tested) == unordered(pairs.indices)


@pytest.mark.parametrize("labels", [[1, -1], [1, 0], [True, False], [1.0, 0.0]])
def test_pair_labels_in_each_coding(labels):
    pairs = nw.Pairs.from_labeled([[0, 1], [0, 2]], labels, n_samples=3)
    assert (pairs.similar.tolist(), pairs.dissimilar.tolist()) == ([[0, 1]], [[0, 2]])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nw.Pairs([[0, 3]], n_samples=3), r"\[0, 3\] is out of range"),
        (lambda: nw.Pairs([[0, -1]], n_samples=3), "out of range"),
        (lambda: nw.Pairs([[0, 1.5]], n_samples=3), "whole"),
        (lambda: nw.Pairs([[0, 1]], [[1, 0]], n_samples=3), r"\(0, 1\) is marked both"),
        (lambda: nw.Pairs([], [[2, 2]], n_samples=3), "row 2 is marked dissimilar to itself"),
        (lambda: nw.Pairs([[0, 1]], n_samples=3, similar_weights=[-1]), "weights"),
        (lambda: nw.Pairs.from_labeled([[0, 1]], [2], n_samples=3), r"\+1 and -1"),
        (lambda: nw.Triplets([[0, 1, 1]], n_samples=3), "no metric can satisfy"),
        (lambda: nw.Quadruplets([[0, 1, 2]], n_samples=3), r"\(n, 4\)"),
        (lambda: constraints.sample_pairs([1, 1], 3), "1 class"),
    ],
)
def test_bad_tuples_name_their_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize("k", [1, 7, 100])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda X: X + 1e7])
def test_nearest_agrees_with_sorting(k, form):
    X = np.random.default_rng(0).normal(size=(1100, 4))
    D = cdist(X, X, "sqeuclidean") + np.diag(np.full(len(X), np.inf))
    found = nearest(form(X), None, k, n_jobs=2)
    assert_allclose(found.squared, np.sort(D, axis=1)[:, :k], atol=1e-6)
    assert_allclose(np.take_along_axis(D, found.indices, 1), found.squared, atol=1e-6)


def test_missing_neighbours_are_marked():
    same, other = class_neighbors(np.array([[0.0], [1], [5]]), np.array([0, 0, 1]), 2, 70)
    assert same.indices.tolist() == [[1, -1], [0, -1], [-1, -1]]
    assert other.pairs().tolist() == [[0, 2], [1, 2], [2, 1], [2, 0]]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_scatter_and_moments_agree_with_their_definitions(form):
    rng = np.random.default_rng(0)
    X, pairs, weights = rng.normal(size=(30, 4)), rng.integers(30, size=(50, 2)), rng.random(50)
    X[X < 0], X[:, 3] = 0, 0.1
    delta = X[pairs[:, 0]] - X[pairs[:, 1]]
    assert_allclose(pair_scatter(form(X), pairs, weights), delta.T * weights @ delta, atol=1e-12)
    assert_allclose(column_moments(form(X)).spread, [*X.std(axis=0)[:3], 0], atol=0)


@pytest.mark.parametrize("n", [60, 600])
def test_classmates_exclude_the_row_itself_even_among_copies(n):
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(n, 2)).astype(float), rng.integers(3, size=n)
    same, _ = class_neighbors(X, y, 3, 1)
    D = np.where((y[:, None] == y) & ~np.eye(n, dtype=bool), cdist(X, X, "sqeuclidean"), np.inf)
    assert_allclose(np.take_along_axis(D, same.indices, 1), np.sort(D, axis=1)[:, :3])
