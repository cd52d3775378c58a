"""AutoMetric(linear=False)."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import nearwise as nw
from nearwise._selection import nonlinear
from nearwise._selection.fitter import Fitter
from nearwise._selection.tasks import LabelTask
from nearwise._solvers import kernel_ridge
from nearwise.constraints import sample_pairs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def shells(n, seed, d=10):
    """A ball inside a shell. Every direction is alike, so no linear metric helps."""
    X = np.random.default_rng(seed).normal(size=(n, d))
    radii = np.linalg.norm(X, axis=1)
    return X, (radii > np.sqrt(d - 0.7)).astype(int), radii


def accuracy(learner, rows=np.asarray):
    (X, y, _), (X_new, y_new, _) = shells(400, 0), shells(400, 1)
    vote = KNeighborsClassifier(5).fit(np.asarray(learner.fit(rows(X), y).transform(X)), y)
    return vote.score(learner.transform(X_new), y_new)


def test_the_scores_are_kernel_ridge_regression():
    X, y, _ = shells(80, 0)
    scores = nonlinear._fit_kernel_model(nw.Metric(np.eye(10)), Fitter(X, LabelTask(y)), 0.5)
    known, new = X @ scores.step.axes, shells(20, 1)[0]
    oracle = KernelRidge(0.1, kernel="precomputed")
    oracle.fit(np.exp(-cdist(known, known)), (y - y.mean()) / y.std())
    expected = oracle.predict(np.exp(-cdist(new @ scores.step.axes, known)))
    assert_allclose(scores.coordinates(new)[1][:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("rows", [np.asarray, sparse.csr_array, da.from_array])
def test_bending_learns_what_no_linear_metric_can(rows):
    bent = nw.AutoMetric(linear=False)
    assert accuracy(bent, rows) > 0.82 > 0.72 > accuracy(nw.AutoMetric())
    assert bent.improved_ and not bent.metric_.linear and "non-linear step then" in bent.summary_


def test_fewer_bumps_than_rows_and_few_components(monkeypatch):
    monkeypatch.setattr(nonlinear, "_MOST_CENTRES", 100)
    monkeypatch.setattr(kernel_ridge, "_BLOCK_ROWS", 150)
    learner = nw.AutoMetric(2, linear=False)
    assert accuracy(learner) > 0.8 and learner.metric_.n_components == 2


def test_a_quantity_in_a_mixed_table_is_bent_saved_and_explained(tmp_path):
    X, _, radii = shells(800, 0)
    # The product is beyond the reach of shapes, which see one column at a time.
    y = radii + X[:, 0] * X[:, 1]
    table = pd.DataFrame(X, columns=list("abcdefghij")).assign(shop=["north", "south"] * 400)

    def r2(learner):
        Z = learner.fit(table[:400], y[:400]).transform(table)
        return KNeighborsRegressor().fit(Z[:400], y[:400]).score(Z[400:], y[400:])

    learner = nw.AutoMetric(linear=False)
    assert r2(learner) > r2(nw.AutoMetric()) + 0.03
    learner.metric_.save(tmp_path / "m.metric")
    loaded = nw.load(tmp_path / "m.metric")
    assert_array_equal(loaded.transform(table), learner.transform(table))
    shares = loaded.why(table[:100], table[100:200]).shares.mean(axis=0)
    assert set(np.argsort(shares)[-2:]) == {0, 1}


def test_threads_offsets_and_units_change_nothing(monkeypatch):
    monkeypatch.setattr("nearwise._selection.auto._THREADED_ROWS", 0)
    X, y, _ = shells(200, 0)
    one, two = (nw.AutoMetric(linear=False, n_jobs=n).fit_transform(X, y) for n in (1, 2))
    assert_array_equal(one, two)
    moved = pdist(nw.AutoMetric(linear=False).fit_transform(1e-6 * X + 100, y))
    assert np.corrcoef(moved, pdist(one))[0, 1] > 0.999


@pytest.mark.parametrize("kind", ["copies", "wide", "one column", "points", "wild cell"])
def test_odd_data_gives_a_finite_metric(kind):
    X, y, _ = shells(60, 0, d=300 if kind == "wide" else 1 if kind == "one column" else 3)
    if kind == "copies":
        X, y = np.vstack([X, X + 1e-13, X]), np.r_[y, y, np.roll(y, 1)]
    elif kind == "points":
        X = np.eye(2)[y]
    elif kind == "wild cell":
        X[3, 1] = -3.4e38
    Z = nw.AutoMetric(linear=False).fit_transform(X, y)
    assert np.isfinite(Z).all() and pdist(Z).max() > 0


def test_it_says_why_a_metric_stays_linear():
    X, y, _ = shells(100, 0)
    table, weighted = pd.DataFrame(X).add_prefix("x"), nw.TableEncoder(weights={"x0": 2})
    for learner, reason in [
        (nw.AutoMetric(linear=False).fit(X + 50 * y[:, None], y), "did not help"),
        (nw.AutoMetric(linear=False).fit(X, sample_pairs(y, 50)), "not tuples"),
        (nw.AutoMetric(linear=False, encoder=weighted).fit(table, y), "weights"),
    ]:
        assert learner.metric_.linear and reason in learner.summary_
