import numpy as np
import pytest
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import nearwise as nw


def test_a_learned_distance_predicts_a_raw_table_better_than_a_plain_one(regressor, houses):
    (X, y), (new, truth) = houses(500, 0), houses(1000, 1)
    plain = make_pipeline(nw.TableEncoder(), KNeighborsRegressor(15)).fit(X, y)
    error = 1 - r2_score(truth, regressor.predict(new))
    assert error < 0.045  # The noise alone gives 0.023.
    assert error < 0.5 * (1 - r2_score(truth, plain.predict(new)))


def test_probabilities_are_near_the_true_chances(classifier, patients):
    new, _, chance = patients(2000, 1)
    shares = classifier.predict_proba(new)
    assert classifier.classes_.tolist() == ["ill", "well"]
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert np.abs(shares[:, 0] - chance).mean() < 0.09
    assert (classifier.predict(new) == classifier.classes_[shares.argmax(axis=1)]).all()


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_ranges_cover_as_promised_and_widen_where_prices_scatter(regressor, houses, coverage):
    new, truth = houses(2000, 1)
    low, high = regressor.predict_interval(new, coverage).T
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(coverage, abs=0.04)
    hill = (new.district == "hill").to_numpy()
    assert (high - low)[hill].mean() > 2.5 * (high - low)[~hill].mean()


def test_a_prediction_is_the_weighted_sum_that_explain_gives(regressor, houses):
    new = houses(20, 1)[0]
    found = regressor.explain(new, None)
    np.testing.assert_allclose(found.weights.sum(axis=1), 1)
    np.testing.assert_allclose(found.targets, houses(500, 0)[1][found.rows])
    np.testing.assert_allclose(
        np.vecdot(found.weights, found.targets), regressor.predict(new), rtol=1e-3
    )


def test_kneighbors_are_the_nearest_under_the_metric(regressor, houses):
    X, new = houses(500, 0)[0], houses(20, 1)[0]
    distances, rows = regressor.kneighbors(new, 7)
    truth = regressor.metric_.pairwise(new, X)
    np.testing.assert_allclose(distances, np.sort(truth)[:, :7], rtol=1e-5)
    assert (rows == truth.argsort()[:, :7]).all()
    assert (regressor.kneighbors(None, 3, False) != np.arange(500)[:, None]).all()


def test_a_saved_predictor_gives_the_same_answers(regressor, houses, tmp_path):
    new = houses(20, 1)[0]
    regressor.save(tmp_path / "houses.predictor")
    loaded = nw.NeighborRegressor.load(tmp_path / "houses.predictor")
    np.testing.assert_allclose(loaded.predict_interval(new), regressor.predict_interval(new))
    assert repr(loaded.explain(new)) == repr(regressor.explain(new))
