import warnings

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
from nearwise.exceptions import UnboundedProblemError

pytestmark = pytest.mark.filterwarnings("error", "ignore:Solution may be inaccurate")


def correlation(n, d, seed=0, factors=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, factors)) @ rng.normal(size=(factors, d)) + rng.normal(size=(n, d))
    return np.corrcoef(X.T)


def indefinite(d, seed, size=0.25):
    noise = np.triu(np.random.default_rng(seed).normal(size=(d, d)), 1) * size
    return correlation(4, d, seed) + noise + noise.T


def off_diagonal(alpha, d):
    return np.where(np.eye(d, dtype=bool), 0, alpha)


def objective(P, alpha, M):
    penalty = off_diagonal(alpha, len(P))[M != 0] @ np.abs(M[M != 0])
    return np.vdot(P, M) - np.linalg.slogdet(M)[1] + penalty


def assert_certified(P, alpha, result, tol=1e-8):
    """The certificate holds when it is recomputed from the two matrices alone."""
    M, W, d = result.precision, result.covariance, len(P)
    units = np.sqrt(np.outer(np.diag(P), np.diag(P)))
    assert_array_equal(M, M.T)
    assert np.linalg.eigvalsh(M * units)[0] > 0
    assert np.linalg.eigvalsh(W / units)[0] > 0
    assert (np.abs(W - P) <= off_diagonal(alpha, d) + 1e-14 * units).all()
    gap = objective(P, alpha, M) - np.linalg.slogdet(W)[1] - d
    assert gap == pytest.approx(result.gap, abs=1e-9 * d)
    assert 0 <= result.gap <= tol * d


def by_cvxpy(P, alpha):
    M = cp.Variable(P.shape, PSD=True)
    penalty = cp.sum(cp.multiply(off_diagonal(alpha, len(P)), cp.abs(M)))
    cp.Problem(cp.Minimize(cp.trace(P @ M) - cp.log_det(M) + penalty)).solve(cp.CLARABEL)
    return M.value


def room_in_box(P, alpha):
    """The largest least eigenvalue in the box: positive exactly when a minimum exists."""
    W = cp.Variable(P.shape, symmetric=True)
    box = [cp.abs(W - P) <= off_diagonal(alpha, len(P))]
    return cp.Problem(cp.Maximize(cp.lambda_min(W)), box).solve(cp.CLARABEL)


@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.parametrize("per_entry", [False, True])
def test_agrees_with_cvxpy(n, per_entry):
    rng = np.random.default_rng(1)
    spread, weights = rng.uniform(0.5, 2, 7), rng.uniform(0.02, 0.2, (7, 7))
    P = correlation(n, 7) * np.outer(spread, spread)
    alpha = weights + weights.T if per_entry else 0.2
    result, expected = nw.graphical_lasso(P, alpha), by_cvxpy(P, alpha)
    assert_certified(P, alpha, result)
    assert_allclose(result.precision, expected, atol=2e-3)
    assert_array_equal(result.precision == 0, np.abs(expected) < 1e-5)
    assert_allclose(result.precision @ result.covariance, np.eye(7), atol=1e-6)


def test_agrees_with_the_papers_sdp_form():
    P, alpha = correlation(20, 5), 0.15
    U, V = (cp.Variable((5, 5), symmetric=True) for _ in range(2))
    cost = cp.trace(P @ (U - V)) - cp.log_det(U - V)
    cost += cp.sum(cp.multiply(off_diagonal(alpha, 5), U + V))
    least = cp.Problem(cp.Minimize(cost), [U >= 0, V >= 0]).solve(cp.CLARABEL)
    M = nw.graphical_lasso(P, alpha).precision
    assert objective(P, alpha, M) == pytest.approx(least, abs=1e-6)
    assert_allclose(M, U.value - V.value, atol=1e-3)


def test_indefinite_input_solves_exactly_when_it_is_feasible():
    outcomes = []
    for seed in range(24):
        P, alpha = indefinite(6, seed), (0.1, 0.25, 0.4)[seed % 3]
        assert np.linalg.eigvalsh(P)[0] < 0
        outcomes.append(room_in_box(P, alpha) > 0)
        if outcomes[-1]:
            assert_certified(P, alpha, nw.graphical_lasso(P, alpha))
        else:
            with pytest.raises(UnboundedProblemError, match=r"unbounded.*Raise alpha"):
                nw.graphical_lasso(P, alpha)
    assert 5 < sum(outcomes) < 19


def test_both_sides_of_the_edge_of_feasibility():
    P = np.eye(3) * 1.9 - 0.9  # Definite once the correlations are above −0.5.
    assert_allclose(nw.graphical_lasso(P, 0.4001).covariance[0, 1], -0.4999)
    with pytest.raises(UnboundedProblemError):
        nw.graphical_lasso(P, 0.3999)


def test_the_remedies_in_the_message_work():
    P = indefinite(8, 0, size=0.6)
    with pytest.raises(UnboundedProblemError) as caught:
        nw.graphical_lasso(P, 0.05)
    message = str(caught.value)
    share = float(message.split("Raise alpha (")[1].split()[0])
    shift = float(message.split("by 1 + ")[1].split()[0])
    assert nw.graphical_lasso(P, share * np.abs(np.triu(P, 1)).max()).converged
    assert nw.graphical_lasso(P + shift * np.eye(8), 0.05).converged


def test_unbounded_problems_name_the_entry():
    with pytest.raises(UnboundedProblemError, match=r"unbounded.*P\[1, 1\] = -20"):
        nw.graphical_lasso([[40, 5], [5, -20]], 0.1)
    with pytest.raises(ValueError, match=r"P\[0, 1\] = 3 alone needs an alpha above 1"):
        nw.graphical_lasso([[1, 3], [3, 4]], 0.1)
    with pytest.raises(UnboundedProblemError):
        nw.graphical_lasso(correlation(4, 9), 0)


def test_no_penalty_inverts_and_a_large_one_gives_the_diagonal():
    P = 3 * correlation(50, 8)
    assert_allclose(nw.graphical_lasso(P, 0).precision, np.linalg.inv(P), atol=1e-12)
    result = nw.graphical_lasso(P, 3)
    assert_array_equal(result.precision, np.diag(1 / np.diag(P)))
    assert (result.n_iter, result.gap, result.converged) == (0, 0, True)
    assert nw.graphical_lasso([[4]], 0.1).precision == 0.25


def test_infinite_and_zero_penalties_fit_a_known_graph():
    P = correlation(30, 6)
    alpha = np.where(np.abs(np.subtract.outer(range(6), range(6))) > 1, np.inf, 0)
    result = nw.graphical_lasso(P, alpha)
    assert_certified(P, alpha, result)
    assert_array_equal(result.precision == 0, np.isinf(alpha))


@pytest.mark.parametrize("seed", range(40))
def test_random_problems_are_certified(seed):
    rng = np.random.default_rng(seed)
    d = rng.choice([2, 5, 15, 16, 17, 33, 70, 110])
    P = correlation(rng.choice([2, d // 2 + 2, 3 * d]), d, seed, factors=rng.integers(1, 5))
    spread = 10 ** rng.uniform(-0.5, 0.5, d) if seed % 2 else np.ones(d)
    P, alpha = P * np.outer(spread, spread), 10 ** rng.uniform(-2.5, 0)
    assert_certified(P, alpha, nw.graphical_lasso(P, alpha))


@pytest.mark.parametrize("noise", [0, 0.1, 1])
def test_a_tight_group_among_independent_variables_takes_few_sweeps(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 240))
    X[:, ::20] = noise * X[:, ::20] + rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 12))
    P = np.corrcoef(X.T)
    P[1, 2:] = P[2:, 1] = P[0, 1] = P[1, 0] = 0  # A lone variable is swept along with the rest.
    result = nw.graphical_lasso(P, 0.06)
    assert_certified(P, 0.06, result, tol=1e-10)
    assert result.n_iter <= 6
    assert np.count_nonzero(result.precision[1]) == np.count_nonzero(result.covariance[1]) == 1


def test_nearly_collinear_variables_under_a_tiny_penalty():
    X = np.random.default_rng(0).normal(size=(15, 30)).cumsum(axis=1)
    P = np.corrcoef(np.column_stack([X, X[:, 0]]).T)
    assert_certified(P, 1e-5, nw.graphical_lasso(P, 1e-5))


@pytest.mark.parametrize("alpha", [0.007, 0.02, 0.04])
def test_the_default_goes_on_in_float64_where_float32_only_just_meets_tol(alpha):
    P = np.corrcoef(np.random.default_rng(0).normal(size=(440, 110)).cumsum(axis=1).T)
    assert_certified(P, alpha, nw.graphical_lasso(P, alpha), tol=1e-10)


@pytest.mark.parametrize("d", [17, 64, 90])
def test_one_uneven_pair_is_found_anywhere(d):
    for i, j in [(0, d - 1), (7, 8), (d - 2, d - 1)]:
        P = np.eye(d)
        P[j, i] = 1e-5
        with pytest.raises(ValueError, match=rf"P\[{i}, {j}\] = 0 and P\[{j}, {i}\] = 1e-05"):
            nw.graphical_lasso(P)


def test_units_only_rescale_the_answer():
    P, units = correlation(10, 12), np.outer(*[np.logspace(-8, 8, 12)] * 2)
    expected = nw.graphical_lasso(P, 0.1).precision
    assert_allclose(
        nw.graphical_lasso(P * units, 0.1 * units).precision * units, expected, atol=1e-6
    )
    assert_allclose(nw.graphical_lasso(P * 1e-18, 1e-19).precision * 1e-18, expected, atol=1e-6)


def test_a_tight_tolerance_never_gives_a_negative_gap():
    P = correlation(60, 120)
    assert_certified(P, 0.2, nw.graphical_lasso(P, 0.2, tol=1e-14), tol=1e-14)
    with pytest.warns(ConvergenceWarning, match="Progress had stopped"):
        result = nw.graphical_lasso(P, 0.2, tol=1e-20)
    assert not result.converged
    assert 1e-16 < result.gap < 1e-11


@pytest.mark.parametrize("max_iter", [1, 2, 1000])
def test_few_rows_give_a_sparse_definite_answer_even_when_stopped_early(max_iter):
    P = correlation(31, 300)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = nw.graphical_lasso(P, 0.1, max_iter=max_iter)
    assert [w.category for w in caught] == [ConvergenceWarning] * (max_iter < 1000)
    assert result.converged == (max_iter == 1000)
    assert len(result.history) == result.n_iter <= max_iter
    assert_certified(P, 0.1, result, tol=1e-8 if result.converged else 10)
    assert np.mean(result.precision == 0) > 0.7


def test_components_are_solved_apart_whatever_the_threads():
    parts = [correlation(20, size, size) for size in (2, 3, 5, 40, 70)] + [np.eye(2)]
    order = np.random.default_rng(0).permutation(122)
    P = linalg.block_diag(*parts)
    P = np.where(P == 0, 0.05, P)[np.ix_(order, order)]
    expected = linalg.block_diag(*(nw.graphical_lasso(part, 0.1).precision for part in parts))
    one, two = (nw.graphical_lasso(P, 0.1, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_certified(P, 0.1, one)
    assert_allclose(one.precision, expected[np.ix_(order, order)], atol=1e-5)
    assert_array_equal(one.precision, two.precision)


def test_warm_starts_save_sweeps_and_change_nothing():
    P = correlation(30, 50)
    P.flags.writeable = False
    cold = nw.graphical_lasso(P, 0.1)
    kept = cold.precision.copy()
    for init in (cold, cold.precision):
        assert nw.graphical_lasso(P, 0.1, init=init).n_iter <= cold.n_iter / 2
    for init in (nw.graphical_lasso(correlation(9, 50, 5), 0.02), 1e6 * np.eye(50)):
        assert_allclose(nw.graphical_lasso(P, 0.1, init=init).precision, kept, atol=1e-5)
    assert_array_equal(cold.precision, kept)


def test_a_path_equals_separate_solves_in_the_order_given():
    P, alphas = correlation(15, 25), [0.1, 0.7, 0.03, 0.3]
    for alpha, result in zip(alphas, nw.graphical_lasso_path(P, alphas), strict=True):
        assert result.alpha == alpha
        assert_allclose(result.precision, nw.graphical_lasso(P, alpha).precision, atol=1e-4)
    counts = [np.count_nonzero(result.precision) for result in nw.graphical_lasso_path(P, 4)]
    assert counts[0] == 25 < counts[1] < counts[3]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"P": np.ones((2, 3))}, "square"),
        ({"P": np.ones((0, 0))}, "not empty"),
        ({"P": [[1, np.nan], [0, 1]]}, "NaN at row 0, column 1"),
        ({"P": [[1e-12, 5e-13], [0, 1e-12]]}, "symmetric"),
        ({"alpha": -1}, "at least 0"),
        ({"alpha": np.nan}, "at least 0"),
        ({"alpha": "big"}, "must be a number"),
        ({"alpha": np.ones(2)}, "shape"),
        ({"alpha": [[0, np.inf], [1, 0]]}, "symmetric"),
        ({"init": np.eye(3)}, "shape"),
        ({"init": -np.eye(2)}, "positive definite"),
        ({"tol": -1}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        nw.graphical_lasso(**{"P": np.eye(2), **arguments})
