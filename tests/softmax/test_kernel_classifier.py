"""The kernel classifier against its formula."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nearwise as nw

X, y = load_iris(return_X_y=True)
QUERIES = np.random.default_rng(0).normal(size=(200, 4)) + X.mean(axis=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("learner", [None, nw.LDM()], ids=repr)
def test_scikit_learn_checks(learner):
    results = check_estimator(nw.KernelKNNClassifier(learner), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("learner", [None, nw.LDM(), nw.Metric(np.eye(4)[1:]), StandardScaler()])
def test_probabilities_follow_the_formula(learner):
    model = nw.KernelKNNClassifier(learner, bandwidth=0.7).fit(X, y)
    embed = np.asarray if learner is None else model.learner_.transform
    weights = softmax(-cdist(embed(QUERIES), embed(X), "sqeuclidean") / 0.7, axis=1)
    assert_allclose(model.predict_proba(QUERIES), weights @ np.eye(3)[y], atol=1e-10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("distance", [1e3, 1e12, 1e200])
def test_far_rows_take_the_class_of_the_nearest(distance):
    direction = np.array([[0.1, 0.2, 1, 0.3], [0.1, 0.2, -1, 0.3]])
    shares = nw.KernelKNNClassifier().fit(X, y).predict_proba(distance * direction)
    assert_allclose(shares, np.eye(3)[y[(direction @ X.T).argmax(axis=1)]], atol=1e-12)


def test_units_offsets_and_sparsity_change_nothing():
    expected = nw.KernelKNNClassifier().fit(X, y).predict_proba(QUERIES)
    for change in (lambda A: A * 1e-8, lambda A: A * 1e8, lambda A: A + 1e9, sparse.csr_array):
        model = nw.KernelKNNClassifier(n_jobs=2).fit(change(X), y)
        assert_allclose(model.predict_proba(change(QUERIES)), expected, atol=1e-4)
    assert_allclose(model.predict_proba(QUERIES), expected, atol=1e-9)


def test_the_bandwidth_widens_with_label_noise():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 2))
    clean = rows[:, 0] > 0
    noisy = clean ^ (rng.random(600) < 0.25)
    sharp, wide = (nw.KernelKNNClassifier().fit(rows, labels) for labels in (clean, noisy))
    assert wide.bandwidth_ >= 4 * sharp.bandwidth_
    assert wide.score(rows, clean) > 0.93


def test_a_learner_helps_on_unscaled_data():
    plain, learned = (
        cross_val_score(nw.KernelKNNClassifier(learner), *load_wine(return_X_y=True)).mean()
        for learner in (None, nw.LDM())
    )
    assert learned > 0.95 > 0.8 > plain


def test_unlabelled_rows_reach_the_learner_and_do_not_vote():
    names = np.array(["a", "b", "c"])[y]
    names[::3] = "?"
    table = pd.DataFrame(X, columns=list("pqrs"))
    marked = nw.KernelKNNClassifier(nw.LDM()).fit(table, names, unlabeled="?")
    known = names != "?"
    apart = nw.KernelKNNClassifier(nw.LDM())
    apart.fit(table[known], names[known], X_unlabeled=table[~known])
    assert_array_equal(marked.classes_, ["a", "b", "c"])
    assert_allclose(marked.predict_proba(table), apart.predict_proba(table))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [np.ones((4, 2)), np.eye(2)[[0, 0, 1, 1]], np.eye(2)])
def test_degenerate_rows_give_probabilities(rows):
    labels = np.arange(len(rows)) * 2 // len(rows)
    shares = nw.KernelKNNClassifier().fit(rows, labels).predict_proba(rows)
    assert_allclose(shares.sum(axis=1), 1)
    assert (shares[np.arange(len(rows)), labels] >= 0.5).all()


def test_bad_input_is_named():
    broken = X.copy()
    broken[7, 3] = np.nan
    for settings, rows, labels, cause in [
        ({}, broken, y, "NaN at row 7, column 3"),
        ({}, X, np.zeros(150), "one class"),
        ({}, X[:0], y[:0], "no rows"),
        ({"bandwidth": 0}, X, y, "bandwidth"),
        ({"bandwidth": "scott"}, X, y, "bandwidth"),
    ]:
        with pytest.raises(ValueError, match=cause):
            nw.KernelKNNClassifier(**settings).fit(rows, labels)
