"""The numerical parts, against the slow and obvious way."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise._objectives.leave_one_out import Kernel, gradient
from nearwise._predict.cells import cut
from nearwise._predict.smoother import Known, Smoother, Sums

KERNEL = Kernel(sharpness=0.7, rounding=0.05, noise=0.2, shared=0.3)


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


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("size", [90, 40])
def test_each_cell_is_ridge_regression_on_its_members(size, grouped):
    X, outputs, weights, groups = sample(90, grouped)
    cells, held = cut(lambda rows: X[rows], 90, size, 1), np.arange(90) % 2 == 0
    known = Known(X, outputs.astype(np.float32), weights, groups)
    smoother, left_out = (
        Smoother(known, nw.Metric(np.eye(3)), 1.0, KERNEL, cells),
        Sums.empty(90, 2),
    )
    smoother.solve(held, left_out, 1)
    queries = X + 0.01
    answers, homes = smoother.sums(queries, 1).ridge, cells.locate(queries)
    assert (cells.locate(X) == cells.homes).all()
    assert cells.sizes().max() <= size
    for cell in range(cells.n_cells):
        rows = cells.members(cell)
        own_groups = None if groups is None else groups[rows]
        K = covariance(cdist(X[rows], X[rows], "sqeuclidean"), KERNEL, weights[rows], own_groups)
        mean = np.average(outputs[rows], axis=0, weights=weights[rows])
        near = similarity(cdist(queries[homes == cell], X[rows], "sqeuclidean"), KERNEL)
        expected = mean + near @ np.linalg.solve(K, outputs[rows] - mean)
        np.testing.assert_allclose(answers[homes == cell], expected, atol=1e-4)
        asked = held[rows] & (cells.homes[rows] == cell)
        expected = mean + refitted(K, outputs[rows] - mean, own_groups)
        np.testing.assert_allclose(left_out.ridge[rows[asked]], expected[asked], atol=1e-4)
    units = np.arange(90) if groups is None else groups
    assert not left_out.votes[held][units[left_out.voters[held]] == units[held, None]].any()


def voters_among(X, queries):
    n = len(X)
    known = Known(X, np.zeros((n, 1), np.float32), np.ones(n), None)
    smoother = Smoother(known, nw.Metric(np.eye(3)), 1.0, KERNEL, cut(lambda at: X[at], n, n, 1))
    smoother.solve(np.zeros(n, bool), Sums.empty(n, 1), 1)
    return np.sort(smoother.sums(queries, 1).voters)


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
