"""The numerical parts, against the slow and obvious way."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise._objectives.leave_one_out import Kernel, gradient
from nearwise._predict import smoother as smoothers
from nearwise._predict.smoother import KernelSpace, Known, Smoother
from nearwise._predict.trend_learning import TrendLearner
from nearwise._solvers.additive import CurveBasis, cross_fitted_effects, fit_additive
from nearwise._solvers.network import fit_network, network_outputs

KERNEL = Kernel(sharpness=0.7, rounding=0.05, noise=0.2, shared=0.3)
SPACE = KernelSpace(nw.Metric(np.eye(3)), 1.0, KERNEL)


def similarity(squared, kernel):
    return np.exp(kernel.rounding**0.5 - np.sqrt(kernel.sharpness * squared + kernel.rounding))


def covariance(squared, kernel, weights, groups):
    together = 0 if groups is None else kernel.shared * (groups[:, None] == groups)
    return similarity(squared, kernel) + np.diag(kernel.noise / weights) + together


def refitted(K, outputs, groups):
    """Each row's prediction by a new fit without its group."""
    units, found = np.arange(len(K)) if groups is None else groups, np.empty(outputs.shape)
    for unit in np.unique(units):
        own, rest = units == unit, units != unit
        found[own] = K[own][:, rest] @ np.linalg.solve(K[rest][:, rest], outputs[rest])
    return found


def sample(n, grouped):
    rng = np.random.default_rng(n)
    groups = rng.integers(n // 3, size=n) if grouped else None
    return rng.normal(size=(n, 3)), rng.normal(size=(n, 2)), rng.uniform(0.5, 2, n), groups


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("marginal", [False, True])
def test_gradients_match_finite_differences(marginal, grouped):
    X, outputs, weights, groups = sample(15, grouped)
    squared = cdist(X, X, "sqeuclidean")

    def loss(squared, kernel):
        K = covariance(squared, kernel, weights, groups)
        if marginal:
            fit = np.vdot(outputs, np.linalg.solve(K, outputs))
            return np.log(fit) / 2 + np.linalg.slogdet(K)[1] / (2 * len(K))
        return np.log(np.sum(weights @ (outputs - refitted(K, outputs, groups)) ** 2)) / 2

    found, here, step = (
        gradient(squared, KERNEL, outputs, weights, groups, marginal),
        loss(squared, KERNEL),
        1e-7,
    )
    direction = cdist(outputs, outputs)
    change = loss(squared + step * direction, KERNEL) - here
    assert np.vdot(found.squared, direction) == pytest.approx(change / step, rel=1e-4)
    changes = [loss(squared, Kernel(*KERNEL * np.exp(step * one))) - here for one in np.eye(4)]
    np.testing.assert_allclose(found.kernel, np.array(changes) / step, atol=1e-6)


def ridge_on(rows, X, outputs, weights, groups, queries):
    mean = np.average(outputs, axis=0, weights=weights)
    own_groups = None if groups is None else groups[rows]
    K = covariance(cdist(X[rows], X[rows], "sqeuclidean"), KERNEL, weights[rows], own_groups)
    near = similarity(cdist(queries, X[rows], "sqeuclidean"), KERNEL)
    return mean + near @ np.linalg.solve(K, outputs[rows] - mean)


@pytest.mark.parametrize("grouped", [False, True])
def test_few_rows_are_solved_together_and_left_out_exactly(grouped):
    X, outputs, weights, groups = known = Known(*sample(90, grouped))
    smoother, units = Smoother.solved(known, SPACE), np.arange(90) if groups is None else groups
    expected = ridge_on(np.arange(90), *known, X + 0.01)
    np.testing.assert_allclose(smoother.sums(X + 0.01, 1).ridge, expected, atol=1e-4)
    np.testing.assert_allclose(smoother.ridge(X + 0.01), expected, atol=1e-4)

    asked = np.flatnonzero(held := units % 2 == 0)
    left_out, mean = smoother.held_out_sums(asked, held, 1), np.average(outputs, 0, weights)
    K = covariance(cdist(X, X, "sqeuclidean"), KERNEL, weights, groups)
    expected = mean + refitted(K, outputs - mean, groups)
    np.testing.assert_allclose(left_out.ridge, expected[asked], atol=1e-4)
    assert not left_out.votes[units[left_out.voters] == units[asked, None]].any()


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_among_many_rows_each_query_corrects_a_samples_fit_by_its_nearest(
    grouped, form, monkeypatch
):
    monkeypatch.setattr(smoothers, "is_solved_whole", lambda features: False)
    monkeypatch.setattr(smoothers, "_MOST_SOLVED_ROWS", 50)
    X, outputs, weights, groups = known = Known(*sample(200, grouped))

    def answer(query, sampled, near):
        missed = outputs[near] - ridge_on(sampled, *known, X[near])
        squared = cdist(X[near], X[near], "sqeuclidean")
        K = covariance(squared, KERNEL, weights[near] / 4, None if groups is None else groups[near])
        shares = np.linalg.solve(K, similarity(np.sum((X[near] - query) ** 2, axis=1), KERNEL))
        return ridge_on(sampled, *known, query[None])[0] + shares @ missed

    space = SPACE._replace(metric=nw.Metric.from_diagonal(np.ones(600)))
    wide = np.pad(X, ((0, 0), (0, 597)))  # Only so wide a metric keeps sparse rows sparse.
    smoother = Smoother.solved(known._replace(features=form(wide)), space)
    expected = [answer(q, np.arange(50), cdist([q], X)[0].argsort()[:64]) for q in 1.01 * X[:9]]
    np.testing.assert_allclose(smoother.sums(form(1.01 * wide[:9]), 1).ridge, expected, atol=1e-4)

    units = np.arange(200) if groups is None else groups
    asked = np.flatnonzero(held := units % 3 == 0)
    left_out = smoother.held_out_sums(asked, held, 1)
    assert not (units[left_out.voters] == units[asked, None]).any()
    if groups is None:
        sampled = np.flatnonzero(~held)[:50]
        expected = [answer(q, sampled, cdist([q], X)[0].argsort()[1:65]) for q in X[asked]]
        np.testing.assert_allclose(left_out.ridge, expected, atol=1e-4)


def test_random_effects_are_the_best_linear_unbiased_predictions():
    rng = np.random.default_rng(0)
    codes = np.column_stack([rng.integers(300, size=3000), 300 + rng.integers(100, size=3000)])
    effects = rng.normal(size=400) * np.repeat([0.5, 2.0], [300, 100])
    y, weights = effects[codes].sum(axis=1) + rng.normal(size=3000), np.ones(3000)
    curves = CurveBasis(sparse.csr_array((3000, 0)), np.empty((0, 0)), np.empty(0, int))
    fit = fit_additive(curves, codes, 400, y[:, None], weights)
    np.testing.assert_allclose(fit.shrinkage, [1 / 0.5**2, 1 / 2**2], rtol=0.25)
    # Henderson's equations, at the variances that were found.
    Z = np.eye(400)[codes].sum(axis=1)
    ridge = np.diag(np.repeat(fit.shrinkage, [300, 100]))
    expected = np.linalg.solve(Z.T @ Z + ridge, Z.T @ (y - y.mean()))
    np.testing.assert_allclose(y - fit.residuals[:, 0], y.mean() + Z @ expected, atol=0.05)

    noise = y - effects[codes].sum(axis=1)
    unseen = cross_fitted_effects(fit, 0, codes[:, 0], weights, rng)[:, 0]
    assert np.corrcoef(noise, fit.effects[codes[:, 0], 0])[0, 1] > 0.12
    assert abs(np.corrcoef(noise, unseen)[0, 1]) < 0.05


def test_curves_keep_their_digits_among_very_many_rows_of_few_values():
    rng = np.random.default_rng(0)
    X = rng.integers(7, size=(300_000, 2)) * 0.9 + 0.13
    X[:, 1] = np.sin(X[:, 0])
    learner = TrendLearner.of(X, None, np.ones(2, bool), 1)
    # Knots between the values make every row add an inexact amount to the same few sums.
    rows = learner.columns.read(X + 0.01)
    curves = learner._curves._replace(interpolation=learner.columns.interpolation(rows.numbers))
    fit = fit_additive(curves, rows.codes, 0, X[:, :1] ** 2 / 10, np.ones(len(X)))
    assert np.abs(fit.residuals).max() < 0.01


def test_the_network_learns_a_product_that_no_sum_of_curves_can():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4)).astype(np.float32)
    Y = X[:, :1] * X[:, 1:2]
    layers = fit_network(X, Y, 1.0 * (np.arange(3000) < 2000), 250, rng)
    assert np.mean((network_outputs(layers, X[2000:]) - Y[2000:]) ** 2) < 0.02


def voters_among(X, queries):
    known = Known(X, np.zeros((len(X), 1)), np.ones(len(X)), None)
    return np.sort(Smoother.solved(known, SPACE).sums(queries, 1).voters)


@pytest.mark.parametrize("seed", range(3))
def test_rounding_does_not_choose_among_rows_that_tie_for_a_vote(seed):
    rng = np.random.default_rng(seed)
    X, queries = rng.integers(3, size=(400, 3)) / 3, rng.integers(3, size=(20, 3)) / 3
    as_on_another_processor = X + rng.uniform(-1e-15, 1e-15, X.shape)
    voters = voters_among(X, queries)
    np.testing.assert_array_equal(voters_among(as_on_another_processor, queries), voters)
    distances = cdist(queries, X)
    chosen = np.sort(np.take_along_axis(distances, voters, axis=1))
    np.testing.assert_allclose(chosen, np.sort(distances)[:, :32], atol=1e-12)


def test_voters_that_tie_come_from_all_over_a_table():
    # A table that is sorted by its label would otherwise give the whole vote to one class.
    voters = voters_among(np.ones((400, 3)), np.ones((1, 3)))[0]
    np.testing.assert_allclose(np.bincount(voters // 100, minlength=4), 8, atol=1)
