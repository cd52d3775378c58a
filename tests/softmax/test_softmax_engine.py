"""The engine against a naive NumPy version and finite differences."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from threadpoolctl import threadpool_limits

from nearwise._objectives.softmax import Loss, SoftmaxObjective, block_terms
from nearwise._objectives.softmax_pairs import PairObjective

SOFTMAX_LOSSES = [Loss(), Loss(floor=0.05), Loss("linear"), Loss("similar"), Loss("all")]
LOSSES = [*SOFTMAX_LOSSES, Loss("squared"), Loss("logistic", threshold=1.5)]


def naive(L, X, y, loss):
    Z = X * np.sqrt(L) if L.ndim == 1 else X @ L.T
    total = 0.0
    for i in range(len(X)):
        others = np.arange(len(X)) != i
        scores, same = -((Z[others] - Z[i]) ** 2).sum(axis=1), y[others] == y[i]
        if loss.kind == "squared":
            total += (softmax(scores) @ y[others] - y[i]) ** 2
        elif loss.kind == "logistic":
            total += np.logaddexp(0, np.where(same, -1, 1) * (scores + loss.threshold)).sum()
        elif same.any():
            near, every = logsumexp(scores[same]), logsumexp(scores)
            p = np.exp(near - every)
            log = -np.log((p + loss.floor) / (1 + loss.floor)) if loss.floor else every - near
            total += {"log": log, "linear": 1 - p, "similar": near, "all": every}[loss.kind]
    return total


def problem(loss, shape, n=41, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=n) if loss.kind == "squared" else np.r_[rng.integers(3, size=n - 1), 3]
    L = rng.uniform(0.2, 1, shape) if len(shape) == 1 else rng.normal(size=shape) / 2
    return L, rng.normal(size=(n, shape[-1])), y


def all_pairs(y):
    pairs = np.transpose(np.triu_indices(len(y), 1))
    same = y[pairs[:, 0]] == y[pairs[:, 1]]
    return pairs[same], pairs[~same]


@pytest.mark.parametrize("shape", [(5, 5), (2, 5), (5,)])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_matches_naive_loss_and_finite_differences(loss, shape):
    L, X, y = problem(loss, shape)
    value, gradient = SoftmaxObjective(X, y, loss, dtype=np.float64)(L)
    assert value == pytest.approx(naive(L, X, y, loss), rel=1e-12)
    step = 1e-6 * np.random.default_rng(1).normal(size=shape)
    change = (naive(L + step, X, y, loss) - naive(L - step, X, y, loss)) / 2
    assert np.vdot(gradient, step) == pytest.approx(change, rel=1e-6)

    single = SoftmaxObjective(X + 1e9, y, loss, dtype=np.float32)(L)
    assert single[0] == pytest.approx(value, rel=1e-5)
    np.testing.assert_allclose(single[1], gradient, atol=1e-4 * abs(gradient).max())


@pytest.mark.parametrize("shape", [(5, 5), (2, 5), (5,)])
@pytest.mark.parametrize("loss", [*SOFTMAX_LOSSES, LOSSES[-1]], ids=repr)
def test_all_pairs_listed_equal_labels(loss, shape):
    L, X, y = problem(loss, shape)
    dense = SoftmaxObjective(X, y, loss, dtype=np.float64)
    listed = PairObjective(X, *all_pairs(y), loss)
    assert listed.n_terms == dense.n_terms
    for ours, theirs in zip(listed.terms(L, loss), dense.terms(L, loss), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("loss", [Loss(), Loss("logistic")], ids=repr)
def test_a_weight_of_two_is_a_repeated_pair(loss):
    L, X, y = problem(loss, (5, 5))
    similar, dissimilar = all_pairs(y)
    counts = np.arange(len(similar)) % 3
    weighted = PairObjective(X, similar, dissimilar, loss, similar_weights=counts)(L)
    repeated = PairObjective(X, similar.repeat(counts, axis=0), dissimilar, loss)(L)
    assert weighted[0] == pytest.approx(repeated[0])
    np.testing.assert_allclose(weighted[1], repeated[1])


@pytest.mark.parametrize("shape", [(5, 5), (2, 5), (5,)])
def test_several_strips_add_up_after_a_trip_to_a_worker(shape):
    L, X, y = problem(Loss(floor=0.05), shape, n=700)
    function, loss = pickle.loads(pickle.dumps((block_terms, Loss(floor=0.05))))
    found, step = function(L, X, y, loss), 1e-6 * np.ones(shape)
    assert found.loss == pytest.approx(naive(L, X, y, loss))
    rise = (naive(L + step, X, y, loss) - naive(L - step, X, y, loss)) / 2
    assert np.vdot(found.gradient, step) == pytest.approx(rise, rel=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_huge_distances_do_not_underflow(dtype):
    L, X, y = problem(Loss(), (5, 5))
    value, gradient = SoftmaxObjective(X, y, Loss(), dtype=dtype)(1e4 * L)
    assert value == pytest.approx(naive(1e4 * L, X, y, Loss()), rel=1e-4)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("blas_threads", [1, 2])
def test_threads_change_no_bit(blas_threads):
    L, X, y = problem(Loss(), (5, 5), n=2500)
    with threadpool_limits(blas_threads):
        one, three = (SoftmaxObjective(X, y, Loss(), n_jobs=n_jobs)(L) for n_jobs in (1, 3))
    assert one[0] == three[0]
    np.testing.assert_array_equal(one[1], three[1])


def test_memory_is_far_below_all_pairs():
    L, X, y = problem(Loss(), (5, 5), n=6000)
    objective = SoftmaxObjective(X, y, Loss())
    objective(L)
    tracemalloc.start()
    objective(L)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 4 / 10
