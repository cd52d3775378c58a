"""LDM, PGDM, NCA and MLKR against naive likelihoods, CVXPY and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp, softmax
from sklearn.datasets import load_iris, load_wine, make_circles, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NeighborhoodComponentsAnalysis,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import nearwise as nw
from nearwise._objectives.softmax import Loss, SoftmaxObjective
from nearwise._objectives.softmax_pairs import PairObjective
from nearwise.constraints import sample_triplets

pytestmark = pytest.mark.filterwarnings("error")

PAPER = {"basis": "eigen", "solver": "bound", "regularization": 0, "scale": False}
BASES = ["eigen", "pca", "features", "discriminant", "sdml"]


def overlapping(n=80, d=4, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    X = rng.normal(size=(n, d)) * np.arange(1, d + 1) + 2
    X[:, 0] += 1.5 * y
    return X, y


def scores(Z):
    return -squareform(pdist(Z, "sqeuclidean")) - np.diag(np.full(len(Z), np.inf))


def log_p(Z, y):
    every = scores(Z)
    return logsumexp(every, axis=1, b=y[:, None] == y) - logsumexp(every, axis=1)


def all_pairs(y):
    pairs = np.transpose(np.triu_indices(len(y), 1))
    return nw.Pairs.from_labeled(pairs, y[pairs[:, 0]] == y[pairs[:, 1]], n_samples=len(y))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("tuples", [False, True])
def test_bound_steps_never_lower_the_likelihood(seed, tuples):
    X, y = overlapping(seed=seed)
    likelihoods = []
    for steps in range(1, 5):
        with pytest.warns(ConvergenceWarning, match="max_iter"):
            model = nw.LDM(**PAPER, max_iter=steps, tol=0).fit(X, all_pairs(y) if tuples else y)
        likelihoods.append(log_p(model.transform(X), y).mean())
    assert (np.diff(likelihoods) > 0).all()
    assert_allclose(model.history_[1:], -np.array(likelihoods))


@pytest.mark.parametrize("regularization", [0, 3])
@pytest.mark.parametrize("basis", BASES)
def test_both_solvers_reach_one_optimum(basis, regularization):
    X, y = overlapping()
    settings = {"basis": basis, "regularization": regularization, "tol": 1e-10, "max_iter": 2000}
    bound, lbfgs = (nw.LDM(solver=name, **settings).fit(X, y) for name in ("bound", "lbfgs"))
    assert bound.history_[-1] == pytest.approx(lbfgs.history_[-1], abs=1e-6)
    assert bound.history_[-1] < bound.history_[0]
    V = bound.basis_.toarray() if basis == "features" else bound.basis_
    assert_allclose(bound.metric_.matrix(), V.T * bound.weights_ @ V, atol=1e-10)


def test_curvature_is_the_derivative_of_the_gradient():
    X, y = overlapping(300)
    pairs, gamma = all_pairs(y), np.array([0.5, 0.2, 0.1, 0.05])
    listed = PairObjective(X, pairs.similar, pairs.dissimilar, Loss("all"))
    steps = 1e-6 * np.eye(4)
    expected = np.array([listed(gamma + h)[1] - listed(gamma - h)[1] for h in steps]) / 2e-6
    assert_allclose(listed.curvature(gamma), expected, rtol=1e-5)
    sampled = SoftmaxObjective(X, y, Loss(), dtype=np.float64).curvature(gamma)
    assert_allclose(np.diag(sampled), np.diag(expected), rtol=0.2)


def test_the_papers_basis_includes_unlabelled_rows():
    X, y = overlapping()
    U = np.random.default_rng(1).normal(size=(200, 4)) * [9, 1, 1, 1]
    for rows, unlabeled in ((X, None), (np.vstack([X, U]), U)):
        model = nw.LDM(2, **PAPER).fit(X, y, X_unlabeled=unlabeled)
        expected = np.linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :2]
        assert_allclose(abs(model.basis_ @ expected), np.eye(2), atol=1e-9)


def test_the_uncentred_basis_survives_an_offset():
    X, y = overlapping()
    model = nw.LDM(**PAPER).fit(X + 1e9, y)
    assert_allclose(model.basis_ @ model.basis_.T, np.eye(4), atol=1e-9)


def test_a_given_basis_or_start_is_kept():
    X, y = overlapping()
    V = np.random.default_rng(0).normal(size=(2, 4))
    assert_allclose(nw.LDM(basis=nw.Metric(V)).fit(X, y).basis_, V)
    for model in (nw.LDM(init=V), nw.NCA(init=V), nw.MLKR(init=V), nw.LDM(basis=V)):
        M = model.set_params(regularization=1e9).fit(X, y).metric_.matrix()
        assert_allclose(M / M[0, 0], V.T @ V / (V.T @ V)[0, 0], atol=1e-4)


@pytest.mark.parametrize("factor", [1e-8, 1, 1e8])
def test_unscaled_data_neither_underflows_nor_stalls(factor):
    X, y = load_wine(return_X_y=True)
    model = nw.LDM(**PAPER).fit(X * factor, y)
    assert np.exp(log_p(model.transform(X * factor), y)).mean() > 0.9


@pytest.mark.parametrize(
    "model", [nw.LDM(), nw.LDM(basis="pca"), nw.LDM(solver="bound"), nw.PGDM(), nw.NCA()], ids=repr
)
def test_separable_data_has_a_finite_optimum(model):
    X, y = overlapping()
    X[:, 0] += 10 * y
    sizes = [
        np.linalg.norm(model.set_params(tol=tol, max_iter=5000).fit(X, y).components_)
        for tol in (1e-9, 1e-14)
    ]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.02)


def test_pair_weights_are_the_softmax_over_similar_rows():
    X, y = overlapping()
    y[0] = 9
    model = nw.LDM().fit(X, y)
    expected = np.zeros((len(y), len(y)))
    expected[1:] = softmax(np.where(y[:, None] == y, scores(model.transform(X)), -np.inf)[1:], 1)
    assert_allclose(model.pair_weights(X, y, min_weight=0).toarray(), expected, atol=1e-12)
    phi = model.pair_weights(X, constraints=all_pairs(y), min_weight=0.01)
    assert_allclose(phi.toarray(), expected * (expected > 0.01), atol=1e-12)


def test_pairs_without_a_row_of_both_kinds_are_refused():
    X, _ = overlapping()
    apart = nw.Pairs([[0, 1], [2, 3]], [[4, 5], [6, 7]], n_samples=len(X))
    with pytest.raises(ValueError, match="No row has both"):
        nw.LDM().fit(X, constraints=apart)
    assert nw.PGDM(basis="discriminant").fit(X, constraints=apart).converged_
    with pytest.raises(ValueError, match="all of one kind"):
        nw.PGDM().fit(X, constraints=nw.Pairs([[0, 1]], n_samples=len(X)))


@pytest.mark.parametrize("tuples", [False, True])
def test_columns_that_matter_only_together_are_found_among_noise(tuples):
    X, y = make_circles(900, noise=0.1, factor=0.5, random_state=0)
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(900, 12))])
    model = nw.LDM().fit(X[:400], all_pairs(y[:400]) if tuples else y[:400])
    Z = model.transform(X)
    assert KNeighborsClassifier(3).fit(Z[:400], y[:400]).score(Z[400:], y[400:]) > 0.95


def test_low_rank_from_triplets():
    X, y = load_wine(return_X_y=True)
    model = nw.LDM(2).fit(X, constraints=sample_triplets(y, 500))
    assert model.components_.shape == (2, 13)
    assert model.score(X, y) > 0.95


def test_pgdm_agrees_with_cvxpy():
    import cvxpy as cp

    X, y = overlapping(45)
    pairs = all_pairs(y)
    first, second = pairs.indices.T
    for supervision in (y, pairs):
        model = nw.PGDM(basis="eigen", regularization=0, scale=False, tol=1e-13).fit(X, supervision)
        gamma, mu = cp.Variable(4, nonneg=True), cp.Variable()
        logit = mu - ((X[first] - X[second]) @ model.basis_.T) ** 2 @ gamma
        loss = cp.sum(cp.logistic(cp.multiply(np.where(pairs.is_similar, -1, 1), logit)))
        best = cp.Problem(cp.Minimize(loss / len(first))).solve(solver="CLARABEL")
        assert model.history_[-1] == pytest.approx(best, abs=1e-7)
        assert model.threshold_ == pytest.approx(mu.value, abs=1e-3)
        expected = 1 / (1 + np.exp(-logit.value))
        assert_allclose(model.pair_probability(X[first], X[second]), expected, atol=1e-3)


def test_nca_reaches_scikit_learns_objective():
    X, y = load_iris(return_X_y=True)
    ours = nw.NCA(init="identity", regularization=0, tol=1e-7).fit(X, y)
    theirs = NeighborhoodComponentsAnalysis(init="identity").fit_transform(scale(X), y)
    reached = np.exp(log_p(ours.transform(X), y)).mean()
    assert ours.history_[-1] == pytest.approx(1 - reached)
    assert reached > np.exp(log_p(theirs, y)).mean() - 0.01


def test_mlkr_minimises_the_leave_one_out_error_in_any_units():
    X, y = make_friedman1(500, 15, noise=0.5, random_state=0)
    model = nw.MLKR(regularization=0, tol=1e-3).fit(X[:200], y[:200])
    errors = softmax(scores(model.transform(X[:200])), axis=1) @ y[:200] - y[:200]
    assert model.history_[-1] == pytest.approx((errors**2).mean() / y[:200].var())
    pipeline = make_pipeline(nw.MLKR(), KNeighborsRegressor()).fit(X[:300], y[:300])
    assert pipeline.score(X[300:], y[300:]) > 0.75
    shifted = nw.MLKR().fit(X[:300], 1e-6 * y[:300] + 1)
    assert_allclose(shifted.components_, pipeline[0].components_, atol=1e-4)


def test_features_basis_stays_diagonal_or_keeps_the_strongest():
    X, y = overlapping(300)
    assert nw.LDM(basis="features").fit(X, y).metric_.is_sparse
    assert_array_equal(nw.LDM(1, basis="features").fit(X, y).components_ != 0, [[1, 0, 0, 0]])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (nw.LDM(basis="lda"), "basis must be one of"),
        (nw.LDM(basis=np.ones((2, 3))), "3 columns"),
        (nw.LDM(basis=np.zeros((2, 4))), "one point"),
        (nw.LDM(basis="pca", init="identity"), "init applies"),
        (nw.LDM(basis="full", solver="bound"), "needs a basis"),
        (nw.LDM(solver="bound", floor=0.1), "floor=0"),
        (nw.LDM(solver="newton"), "solver"),
        (nw.LDM(floor=-1), "floor"),
        (nw.LDM(batch_size=3), "batch_size"),
        (nw.LDM(dtype=np.int32), "dtype"),
        (nw.NCA(init="pca"), "init"),
        (nw.NCA(regularization=None), "regularization"),
        (nw.MLKR(max_iter=None), "max_iter"),
        (nw.PGDM(basis="full"), "basis"),
        (nw.PGDM(2, basis="features"), "n_components"),
    ],
)
def test_bad_settings_are_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*overlapping())
