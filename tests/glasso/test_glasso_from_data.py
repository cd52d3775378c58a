import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
from nearwise._solvers.glasso import columns, from_data, giant
from nearwise.exceptions import UnboundedProblemError

pytestmark = pytest.mark.filterwarnings("error")


def tree(n, d, reach=1, seed=0):
    """Each column leans on one of the `reach` before it, so all form one component."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(d, n))
    for j in range(1, d):
        X[j] = 0.7 * (X[rng.integers(max(0, j - reach), j)] + X[j])
    return X.T


@pytest.fixture
def always_sparse(monkeypatch):
    monkeypatch.setattr(from_data, "_GIANT", 64)
    monkeypatch.setattr(giant, "_MOST_FILL", 2)
    monkeypatch.setattr(giant, "_CHUNK", 50)


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("alpha", [0.3, 0.7, 50])
def test_agrees_with_the_full_matrix(container, scale, alpha, monkeypatch):
    monkeypatch.setattr(columns, "_TILE", 32)
    X = np.maximum(tree(40, 90), 0) * np.linspace(1, 3, 90)
    P = np.corrcoef(X.T) if scale else np.cov(X.T, bias=True)
    found = nw.graphical_lasso_from_data(container(X), alpha, scale=scale)
    expected = nw.graphical_lasso(P, alpha)
    assert_allclose(found.precision.toarray(), expected.precision, atol=1e-5)
    assert_allclose(found.covariance.toarray(), expected.covariance, atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_an_offset_changes_nothing(container):
    X = tree(40, 30)
    expected = nw.graphical_lasso_from_data(X, 0.3).precision.toarray()
    found = nw.graphical_lasso_from_data(container(X + 1e9), 0.3).precision.toarray()
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("kind", ["chain", "tree", "clusters"])
def test_the_sparse_solver_bounds_the_true_gap(kind, scale, always_sparse):
    X = tree(120, 200, reach=1 if kind == "chain" else 10)
    if kind == "clusters":
        X = np.repeat(X[:, :40], 5, axis=1) + 0.3 * np.random.default_rng(1).normal(size=X.shape)
    P, alpha = np.corrcoef(X.T) if scale else np.cov(X.T, bias=True), 0.35
    result = nw.graphical_lasso_from_data(X, alpha, scale=scale)
    M, W = result.precision.toarray(), result.covariance.toarray()
    assert_allclose(M, nw.graphical_lasso(P, alpha).precision, atol=1e-3)
    assert np.abs(W - P).max() <= alpha + 1e-12
    assert np.linalg.eigvalsh(W)[0] > 0
    gap = np.vdot(P, M) + alpha * (np.abs(M).sum() - M.trace()) - np.linalg.slogdet(M @ W)[1] - 200
    assert 0 < gap <= result.gap <= 200e-8


def test_the_sparse_solver_stopped_early_is_definite_and_warns(always_sparse):
    X = np.repeat(tree(60, 30), 6, axis=1) + 0.1 * np.random.default_rng(1).normal(size=(60, 180))
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        result = nw.graphical_lasso_from_data(X, 0.3, max_iter=1)
    assert np.linalg.eigvalsh(result.precision.toarray())[0] > 0


def test_a_full_covariance_falls_back_to_the_dense_solver(monkeypatch):
    monkeypatch.setattr(from_data, "_GIANT", 64)
    X = tree(30, 80, reach=80)
    found = nw.graphical_lasso_from_data(X, 0.2).precision.toarray()
    assert_allclose(found, nw.graphical_lasso(np.corrcoef(X.T), 0.2).precision, atol=1e-5)


def test_one_large_component_needs_no_square_matrix():
    X = tree(150, 8000)
    tracemalloc.start()
    result = nw.graphical_lasso_from_data(X, 0.4, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 8000**2
    assert np.count_nonzero(result.precision.diagonal(1)) == 7999


def test_bad_input_is_named():
    X = tree(10, 4)
    with pytest.raises(ValueError, match="alpha"):
        nw.graphical_lasso_from_data(X, 0)
    with pytest.raises(ValueError, match="two rows"):
        nw.graphical_lasso_from_data(X[:1])
    X[:, 2] = 0.1
    with pytest.raises(UnboundedProblemError, match="column 2 of X is constant"):
        nw.graphical_lasso_from_data(X)
