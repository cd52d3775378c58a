import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.covariance import oas
from sklearn.datasets import load_digits, load_iris, load_wine, make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError

import nearwise as nw
from nearwise.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("error")
both = pytest.mark.parametrize("learner", [nw.Covariance, nw.RCA])
X, y = load_wine(return_X_y=True)


def within(X, y):
    residuals = np.vstack([X[y == c] - X[y == c].mean(axis=0) for c in np.unique(y[y >= 0])])
    return residuals.T @ residuals / len(residuals)


def test_covariance_is_scipys_mahalanobis_distance():
    found = nw.Covariance(shrinkage=0).fit(X).metric_.pairwise(X[:20])
    expected = cdist(X[:20], X[:20], "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
    assert_allclose(found, expected, atol=1e-9)


def test_automatic_shrinkage_is_scikit_learns_oas():
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    shrunk, amount = oas(Z)
    learner = nw.Covariance().fit(Z)
    assert learner.shrinkage_ == pytest.approx(amount)
    assert_allclose(learner.metric_.matrix(), np.linalg.inv(shrunk) * 177 / 178, atol=1e-10)


def test_covariance_keeps_principal_axes_first():
    L = nw.Covariance(2, shrinkage=0, scale=False).fit(X).components_
    axes = np.linalg.svd(X - X.mean(axis=0))[2][:2]
    assert_allclose(np.abs(L / np.linalg.norm(L, axis=1)[:, None] @ axes.T), np.eye(2), atol=1e-6)


def test_rca_inverts_the_covariance_within_chunklets():
    chunks = np.where(np.arange(len(X)) % 7 == 0, -1, np.arange(len(X)) // 5)
    learner = nw.RCA(shrinkage=0).fit(X, chunks, unlabeled=-1)
    assert_allclose(learner.metric_.matrix(), np.linalg.inv(within(X, chunks)), rtol=1e-7)


def test_reduced_rca_gives_fishers_directions():
    found = nw.RCA(2, shrinkage=0).fit(X, y).transform(X)
    expected = LinearDiscriminantAnalysis().fit_transform(X, y)
    assert_allclose(np.abs(np.corrcoef(found.T, expected.T)[:2, 2:]), np.eye(2), atol=1e-8)


def test_shrinkage_keeps_the_one_tight_direction_of_whitened_data():
    rng, labels = np.random.default_rng(0), np.arange(1000) % 2
    rows = rng.normal(size=(1000, 60))
    rows[:, 0] = 2 * labels + 0.1 * rng.normal(size=1000)
    weights = np.diag(nw.RCA().fit(rows, labels).metric_.matrix())
    assert weights[0] > 10 * weights[1:].mean()


def test_chains_of_similar_pairs_are_chunklets():
    first = np.array([i for i in range(120) if i % 4 != 3])
    pairs = nw.Pairs(np.column_stack([first, first + 1]), [[0, 150]], n_samples=len(X))
    chunks = np.where(np.arange(len(X)) < 120, np.arange(len(X)) // 4, -1)
    expected = nw.RCA(3).fit(X, chunks, unlabeled=-1).components_
    assert_allclose(nw.RCA(3).fit(X, pairs).components_, expected, rtol=1e-7)


def test_pairs_that_rca_cannot_honour_are_reported():
    with pytest.raises(ValueError, match="similar pairs"):
        nw.RCA().fit(X, nw.Pairs(dissimilar=[[0, 1]], n_samples=len(X)))
    with pytest.warns(DataWarning, match="1 dissimilar pairs"):
        nw.RCA().fit(X, nw.Pairs([[0, 1], [1, 2]], [[0, 2]], n_samples=len(X)))


@both
def test_digits_with_constant_columns_and_50_chunks_are_finite(learner):
    digits, labels = (part[:400] for part in load_digits(return_X_y=True))
    chunks = np.full(400, -1)
    chunks[np.argsort(labels, kind="stable").reshape(-1, 8)[:, :2]] = np.arange(50)[:, None]
    fitted = learner().fit(digits, chunks, unlabeled=-1)
    assert np.isfinite(fitted.components_).all()
    assert 0 < fitted.shrinkage_ == fitted.metric_.info["shrinkage"] < 1
    assert not fitted.components_[:, digits.std(axis=0) == 0].any()
    assert_array_equal(fitted.components_, learner().fit(digits, chunks, unlabeled=-1).components_)


@both
def test_a_singular_covariance_is_shrunk_openly(learner):
    with pytest.warns(DataWarning, match="singular at shrinkage=0"):
        fitted = learner(shrinkage=0).fit(*make_classification(random_state=0))
    assert fitted.shrinkage_ > 0
    assert np.linalg.cond(fitted.components_) < 100


@both
@pytest.mark.parametrize("settings", [{}, {"shrinkage": 0, "scale": False}])
def test_units_change_no_distance(learner, settings):
    units = np.logspace(-8, 8, X.shape[1])
    expected = learner(**settings).fit(X, y).metric_.pairwise(X)
    found = learner(**settings).fit(X * units, y).metric_.pairwise(X * units)
    assert_allclose(found, expected, rtol=1e-6)


@both
@pytest.mark.parametrize("wide", [False, True])
def test_batches_give_the_metric_of_one_fit(learner, wide):
    rows, labels = load_iris(return_X_y=True)
    if wide:  # fit then works in the rows' span, and partial_fit cannot.
        rows = np.hstack([rows, np.random.default_rng(0).normal(size=(150, 200))])
    labels = np.array(["c", "b", "a"])[labels]
    streamed = learner()
    for start in range(0, 150, 40):
        streamed.partial_fit(rows[start : start + 40], labels[start : start + 40])
    whole = learner().fit(rows, labels)
    assert streamed.shrinkage_ == pytest.approx(whole.shrinkage_)
    assert streamed.metric_.info["n_samples"] == 150
    assert_allclose(streamed.metric_.pairwise(rows), whole.metric_.pairwise(rows), atol=1e-8)


def test_a_stream_waits_for_two_classes_and_survives_a_bad_batch():
    learner = nw.RCA().partial_fit(X[y == 0], y[y == 0])
    with pytest.raises(NotFittedError):
        learner.transform(X)
    with pytest.raises(ValueError, match="NaN at row 0"):
        learner.partial_fit(X[:5] * np.nan, y[:5])
    with pytest.raises(ValueError, match="mixes text and numbers"):
        learner.partial_fit(X[:2], ["0", "1"])
    learner.partial_fit(X[y > 0], y[y > 0])
    assert_allclose(learner.metric_.matrix(), nw.RCA().fit(X, y).metric_.matrix(), rtol=1e-8)


def test_fit_and_partial_fit_do_not_mix_silently():
    learner = nw.Covariance().partial_fit(X[:50]).fit(X[50:100])
    with pytest.raises(ValueError, match="forgotten"):
        learner.partial_fit(X[100:])
    assert learner.metric_.info["n_samples"] == 50
    assert learner.partial_fit(X[50:100]).partial_fit(X[100:]).metric_.info["n_samples"] == 128


@both
def test_a_memory_map_is_read_in_place(learner, tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 5, 100_000)
    np.save(tmp_path / "X.npy", rng.random((100_000, 64), np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = learner().fit(np.array(mapped, float), labels).metric_.matrix()
    tracemalloc.start()
    found = learner(n_jobs=1).fit(mapped, labels).metric_.matrix()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, expected)
    assert peak < mapped.nbytes / 4


@pytest.mark.parametrize("shrinkage", [-0.1, 2, "none", None])
def test_bad_shrinkage_is_refused(shrinkage):
    with pytest.raises(ValueError, match="shrinkage must be"):
        nw.RCA(shrinkage=shrinkage).fit(X, y)
