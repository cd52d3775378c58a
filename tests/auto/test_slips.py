"""A slip among the training rows does the others no harm, and rare large values are learned."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import nearwise as nw

X = np.random.default_rng(0).normal(size=(700, 6))
TRAIN, TEST = slice(400), slice(400, None)
REGRESSORS = [nw.AutoMetric(goal="regression"), nw.MLKR()]


def score(model, learner, y):
    return model.fit(learner.transform(X[TRAIN]), y[TRAIN]).score(
        learner.transform(X[TEST]), y[TEST]
    )


@pytest.mark.parametrize("learner", [nw.AutoMetric(), nw.LDM(), nw.LFDA(), nw.SDML(), nw.RCA()])
def test_a_slip_in_an_array_does_not_silence_its_column(learner):
    y, slipped = X[:, 0] > 0, X[TRAIN].copy()
    slipped[3, 0] = 1e6
    assert score(KNeighborsClassifier(), learner.fit(slipped, y[TRAIN]), y) > 0.9
    assert slipped[3, 0] == 1e6


def test_rare_large_values_in_an_array_still_find_each_other():
    y, rows = (X[:, 0] > 0) * 1, X.copy()
    frauds = [0, 1, 2, 3, *range(400, 420)]
    y[frauds], rows[frauds, 1] = 2, 5000 + 500 * X[frauds, 2]
    learner = nw.LDM().fit(rows[TRAIN], y[TRAIN])
    model = KNeighborsClassifier(3).fit(learner.transform(rows[TRAIN]), y[TRAIN])
    assert (model.predict(learner.transform(rows[TEST])) == 2).tolist() == (y[TEST] == 2).tolist()


@pytest.mark.parametrize("n_slips", [1, 3])
@pytest.mark.parametrize("learner", REGRESSORS)
def test_slips_in_a_quantity_do_not_decide_the_metric(learner, n_slips):
    y = np.sin(2 * X[:, 0])
    slipped = np.where(np.arange(400) < n_slips, 99_999, y[TRAIN])
    assert score(KNeighborsRegressor(), learner.fit(X[TRAIN], slipped), y) > 0.95


def test_rare_large_quantities_that_a_column_explains_are_learned():
    y, rows = 300 + 40 * X[:, 0], X.copy()
    fires = [0, 1, 2, 3, *range(400, 420)]
    y[fires], rows[fires, 1] = 50_000 + 1000 * X[fires, 2], 6 + X[fires, 1] / 2
    learner = nw.AutoMetric().fit(rows[TRAIN], y[TRAIN])
    model = KNeighborsRegressor(3).fit(learner.transform(rows[TRAIN]), y[TRAIN])
    assert np.median(model.predict(learner.transform(rows[400:420]))) > 45_000


def test_rare_values_in_a_mostly_constant_column_count_in_its_scale():
    pixel = np.r_[1.0, 0.001, 0.002, 0.003, 0.004, 0.005, np.zeros(394)]
    metric = nw.RCA().fit(np.column_stack([X[TRAIN], pixel]), X[TRAIN, 0] > 0).metric_
    assert metric.center[-1] == pytest.approx(pixel.mean())
