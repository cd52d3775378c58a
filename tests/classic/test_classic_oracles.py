"""Each classic learner against CVXPY, or against its paper's formulas written out in full."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise._objectives.pair_distances import PairDistances
from nearwise._solvers.scml import difference_bases, local_fisher_bases
from nearwise.constraints import sample_pairs, sample_quadruplets, sample_triplets

EXACT = {"scale": False, "tol": 1e-10, "max_iter": 5000}
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.fixture(params=[0, 1])
def data(request):
    rng = np.random.default_rng(request.param)
    y = rng.permutation(np.repeat([0, 1, 2], [7, 9, 11]))
    return (rng.normal(size=(27, 3)) + 1.2 * np.eye(3)[y]) @ rng.normal(size=(3, 3)), y


def squared(M, X, a, b):
    """Squared distances, as numbers or as CVXPY expressions."""
    V = X[a] - X[b]
    return np.einsum("pi,pj->pij", V, V).reshape(len(V), -1) @ M.flatten(order="C")


def matrix(learner):
    return learner.components_.T @ learner.components_


def optimum(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(solver="CLARABEL")


def value_at(expression, variable, value):
    variable.value = value
    return expression.value


def divergence(M, prior):
    return cp.trace(M @ np.linalg.inv(prior)) - cp.log_det(M)


def neighbours(X, allowed, k):
    order = np.argsort(np.where(allowed & ~np.eye(len(X), dtype=bool), cdist(X, X), np.inf))
    return np.repeat(np.arange(len(X)), k), order[:, :k].ravel()


@pytest.mark.parametrize("push", [0.5, 0.9])
def test_lmnn_solves_its_semidefinite_program(data, push):
    X, y = data
    M = cp.Variable((3, 3), PSD=True)
    i, j = neighbours(X, y[:, None] == y, 2)
    t, far = np.nonzero(y[i, None] != y)
    hinges = cp.pos(1 + squared(M, X, i[t], j[t]) - squared(M, X, i[t], far))
    loss = (1 - push) * cp.sum(squared(M, X, i, j)) + push * cp.sum(hinges)
    best = optimum(loss)
    triplets = nw.Triplets(np.column_stack([i[t], j[t], far]), n_samples=len(X))
    for supervision in (y, triplets):
        learner = nw.LMNN(n_neighbors=2, push=push, regularization=0, **EXACT).fit(X, supervision)
        assert value_at(loss, M, matrix(learner)) == pytest.approx(best, rel=1e-4)
        assert learner.history_[-1] == pytest.approx(loss.value)


@pytest.mark.parametrize("solver", ["lbfgs", "projections"])
def test_itml_solves_the_problem_with_slack(data, solver):
    X, y = data
    drawn, weights = sample_pairs(y, 12), np.linspace(0.5, 2, 24)
    pairs = nw.Pairs.from_labeled(drawn.indices, drawn.is_similar, n_samples=27, weights=weights)
    prior, M, slack = np.diag([1, 2, 0.5]) + 0.2, cp.Variable((3, 3), PSD=True), cp.Variable(24)
    ratio = cp.multiply(slack, 1 / np.where(pairs.is_similar, 1.0, 9.0))
    optimum(
        2 * divergence(M, prior) + weights @ (ratio - cp.log(ratio)),
        squared(M, X, *pairs.similar.T) <= slack[:12],
        squared(M, X, *pairs.dissimilar.T) >= slack[12:],
    )
    learner = nw.ITML(regularization=2, bounds=(1, 9), prior=prior, solver=solver, **EXACT)
    assert_allclose(matrix(learner.fit(X, pairs)), M.value, atol=2e-3 * M.value.max())


def test_itml_without_slack_meets_its_bounds(data):
    X, _ = data
    pairs, M = nw.Pairs([[0, 1]], [[2, 3], [4, 5]], n_samples=27), cp.Variable((3, 3), PSD=True)
    near, far = squared(M, X, *pairs.similar.T), squared(M, X, *pairs.dissimilar.T)
    optimum(divergence(M, np.eye(3)), near <= 0.5, far >= 30)
    learner = nw.ITML(regularization=0, bounds=(0.5, 30), solver="projections", **EXACT)
    assert_allclose(matrix(learner.fit(X, pairs)), M.value, atol=2e-3 * M.value.max())


@pytest.mark.parametrize("diagonal", [False, True])
def test_mmc_solves_the_papers_problem(data, diagonal):
    X, y = data
    pairs, M = sample_pairs(y, 30), cp.Variable((3, 3), PSD=True)
    near = cp.sum(squared(M, X, *pairs.similar.T))
    far = cp.sum(cp.sqrt(squared(M, X, *pairs.dissimilar.T)))
    best = optimum(near, far >= 30, *[cp.upper_tri(M) == 0] * diagonal)
    M.value = matrix(nw.MMC(diagonal=diagonal, regularization=0, **EXACT).fit(X, pairs))
    assert near.value * (30 / far.value) ** 2 == pytest.approx(best, rel=1e-5)
    assert diagonal == (M.value[0, 1] == 0)


@pytest.mark.parametrize("diagonal", [False, True])
def test_regularised_mmc_solves_the_documented_problem(data, diagonal):
    X, y = data
    pairs, M = sample_pairs(y, 30), cp.Variable((3, 3), PSD=True)
    near = cp.sum(squared(M, X, *pairs.similar.T))
    far = cp.sum(cp.sqrt(squared(M, X, *pairs.dissimilar.T)))
    M.value = np.eye(3)
    loss = near / near.value + cp.power(far / far.value, -2) + 0.5 / 3 * divergence(M, np.eye(3))
    optimum(loss, *[cp.upper_tri(M) == 0] * diagonal)
    learner = nw.MMC(diagonal=diagonal, regularization=0.5, **EXACT).fit(X, pairs)
    assert_allclose(matrix(learner), M.value, atol=2e-3 * M.value.max())


def test_lsml_solves_its_convex_problem(data):
    X, y = data
    indices, weights = sample_quadruplets(y, 25).indices, np.linspace(0.5, 2, 25)
    M, reach = cp.Variable((3, 3), PSD=True), cp.Variable(25)
    near, far = squared(M, X, *indices[:, :2].T), squared(M, X, *indices[:, 2:].T)
    # max(√a − √b, 0)² is the least (√a − √t)² over t ≤ b, which expands to a convex form.
    means = cp.hstack([cp.geo_mean(cp.hstack([near[p], reach[p]])) for p in range(25)])
    optimum(weights @ (near + reach - 2 * means) + 2 * divergence(M, np.eye(3)), reach <= far)
    quadruplets = nw.Quadruplets(indices, n_samples=27, weights=weights)
    learner = nw.LSML(regularization=2, **EXACT).fit(X, quadruplets)
    assert_allclose(matrix(learner), M.value, atol=2e-3 * M.value.max())


def test_scml_solves_its_linear_program(data):
    X, y = data
    bases = np.random.default_rng(0).normal(size=(15, 3))
    bases /= np.linalg.norm(bases, axis=1, keepdims=True)
    triplets, w = sample_triplets(y, 150), cp.Variable(15, nonneg=True)
    a, b, c = X[triplets.indices.T] @ bases.T
    loss = cp.mean(cp.pos(1 + ((a - b) ** 2 - (a - c) ** 2) @ w)) + 0.01 * cp.sum(w)
    best = optimum(loss)
    learner = nw.SCML(alpha=0.01, basis=bases, **EXACT).fit(X, triplets)
    assert value_at(loss, w, learner.basis_weights_) == pytest.approx(best, rel=1e-3)
    assert (learner.basis_weights_ == 0).sum() > 5
    assert_allclose(matrix(learner), bases.T * w.value @ bases, atol=1e-10)


def test_scml_bases_point_along_what_separates_the_classes():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = rng.normal(size=(200, 4)) * [0.3, 1, 1, 1] + 6 * np.outer(y, [1, 0, 0, 0])
    comparisons = sample_triplets(y, 300).indices[:, [0, 1, 0, 2]]
    for bases in (local_fisher_bases(X, y, 12, rng), difference_bases(X, comparisons, 12, rng)):
        assert bases.shape == (12, 4)
        assert_allclose(np.linalg.norm(bases, axis=1), 1)
        assert abs(bases[0, 0]) > 0.9


@pytest.mark.parametrize("embedding", ["weighted", "plain", "orthonormalized"])
@pytest.mark.parametrize("n", [30, 700])  # One tile a class, and several.
def test_lfda_matches_the_dense_formulas(n, embedding):
    rng = np.random.default_rng(n)
    y = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    X = rng.normal(size=(n, 3)) + 2 * np.eye(3)[y]
    D, same, size = cdist(X, X), y[:, None] == y, np.bincount(y)[y]
    width = np.sort(np.where(same, D, np.inf))[:, 2]
    A = np.exp(-(D**2) / np.outer(width, width))
    within, between = (
        X.T @ (np.diag(W.sum(axis=1)) - W) @ X / n
        for W in (same * A / size, np.where(same, A * (1 / n - 1 / size), 1 / n))
    )
    values, vectors = (part[..., ::-1][..., :2] for part in eigh(between, within))
    expected = {
        "weighted": vectors * np.sqrt(values),
        "plain": vectors,
        "orthonormalized": np.linalg.qr(vectors)[0],
    }[embedding]
    learner = nw.LFDA(2, n_neighbors=2, embedding=embedding, shrinkage=0, scale=False).fit(X, y)
    assert_allclose(abs(learner.components_), abs(expected.T), atol=1e-6)


def test_dmlmj_keeps_the_directions_of_largest_jeffrey_divergence(data):
    X, y = data
    same = y[:, None] == y
    near, far = (X[i] - X[j] for i, j in (neighbours(X, kind, 3) for kind in (same, ~same)))
    S, D = near.T @ near / len(near), far.T @ far / len(far)
    values, vectors = eigh(D, S)
    expected = vectors[:, np.argsort(-values - 1 / values)[:2]].T
    learner = nw.DMLMJ(2, n_neighbors=3, shrinkage=0, scale=False).fit(X, y)
    assert_allclose(abs(learner.components_), abs(expected), atol=1e-8)


@pytest.mark.parametrize("shape", [(1, 1), (7,), (3, 9), (8, 8), (17, 20), (16,)])
def test_pair_distances_and_gradients_at_every_padding(shape):
    rng = np.random.default_rng(0)
    X, L = rng.normal(size=(12, shape[-1])), rng.normal(size=shape)
    pairs, weights = rng.integers(12, size=(40, 2)), rng.normal(size=40)
    V, full = X[pairs[:, 0]] - X[pairs[:, 1]], L if L.ndim == 2 else np.diag(L)
    distances, gradient = PairDistances(X, pairs), 2 * full @ (V.T * weights) @ V
    assert_allclose(distances.squared(L), ((V @ full.T) ** 2).sum(axis=1), atol=1e-12)
    assert_allclose(distances.gradient(weights), gradient if L.ndim == 2 else np.diag(gradient))
    assert_allclose(distances.scatter(weights), (V.T * weights) @ V, atol=1e-10)
