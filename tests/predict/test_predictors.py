import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import nearwise as nw
from nearwise._predict import basis, file, fitting, smoother, trend_learning
from nearwise.exceptions import DataWarning


def test_a_learned_distance_predicts_a_raw_table_better_than_a_plain_one(regressor, houses):
    (X, y), (new, truth) = houses(500, 0), houses(1000, 1)
    plain = make_pipeline(nw.TableEncoder(), KNeighborsRegressor(15)).fit(X, y)
    error = 1 - r2_score(truth, regressor.predict(new))
    assert error < 0.03  # The noise alone gives 0.023.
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


def test_kneighbors_are_the_nearest_under_the_metric(regressor, houses):
    X, new = houses(500, 0)[0], houses(20, 1)[0]
    distances, rows = regressor.kneighbors(new, 7)
    truth = regressor.metric_.pairwise(new, X)
    np.testing.assert_allclose(distances, np.sort(truth)[:, :7], rtol=1e-5)
    assert (rows == truth.argsort()[:, :7]).all()
    assert (regressor.kneighbors(None, 3, False) != np.arange(500)[:, None]).all()


def test_a_skewed_quantity_is_predicted_by_a_root_without_running_low():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 2))
    y = np.exp(0.7 * X[:, 0] + rng.normal(0, 0.3, 2300))
    model = nw.NeighborRegressor().fit(X[:300], y[:300])
    assert model.power_ < 1 < model.gain_
    assert model.predict(X[300:]).mean() == pytest.approx(y[300:].mean(), rel=0.06)


def test_explain_shows_ids_values_and_targets(regressor, houses):
    (X, y), new = houses(500, 0), houses(2, 1)[0]
    found = regressor.explain(new, 3)
    table, rows = found.table(1), found.rows[1]
    assert table["row"].to_list() == [f"h{row}" for row in rows]
    assert table["area"].to_list() == X.area[rows].tolist()
    assert table["target"].to_list() == y[rows].tolist()
    assert table["distance"].is_sorted()
    np.testing.assert_allclose(table["distance"], found.why(1).distances, rtol=1e-5)


def test_explain_names_the_columns_of_a_table_of_numbers(patients):
    X, y, _ = patients(40, 0)
    X = pd.DataFrame(X).add_prefix("test")
    found = nw.NeighborClassifier().fit(X, y).explain(X[:2].iloc[:, ::-1] + 0.1)
    assert found.table(1)["test3"].to_list() == X.test3[found.rows[1]].tolist()
    np.testing.assert_allclose(found.why(1).distances, found.distances[1], rtol=1e-5)


def test_rows_unlike_the_training_rows_are_flagged(regressor, houses):
    new = houses(1000, 1)[0]
    assert regressor.unusual(new).mean() < 0.02
    assert regressor.unusual(new.assign(area=600)).all()
    # Each value here is ordinary, but no training row has the two together.
    line = np.linspace(0, 1, 100)
    model = nw.NeighborRegressor().fit(np.column_stack([line, line]), np.sin(6 * line))
    assert model.unusual([[0.505, 0.505], [0.1, 0.9]]).tolist() == [False, True]


def test_too_few_rows_for_a_coverage_get_a_wider_range():
    model = nw.NeighborRegressor().fit(np.arange(9.0)[:, None], np.arange(9.0) ** 0.5)
    with pytest.warns(DataWarning, match="at least 19 rows.* widened"):
        wide = model.predict_interval([[4.5]])
    assert np.ptp(wide) > np.ptp(model.predict_interval([[4.5]], 0.8))


def test_order_units_and_threads_change_no_answer(patients, monkeypatch):
    monkeypatch.setattr("nearwise._predict.estimators._THREADED_ROWS", 0)
    (X, y, _), new = patients(100, 0), patients(50, 1)[0]
    order, units = np.random.default_rng(0).permutation(100), 8.0 ** np.arange(8)
    expected = nw.NeighborClassifier(n_jobs=1).fit(X, y).predict_proba(new)
    model = nw.NeighborClassifier(n_jobs=3).fit(X[order] * units, y[order])
    np.testing.assert_allclose(model.predict_proba(new * units), expected, atol=1e-4)


def test_two_threads_give_the_bits_of_one_and_lightgbm_is_never_given_more(patients, monkeypatch):
    monkeypatch.setattr("nearwise._predict.estimators._THREADED_ROWS", 0)
    build, asked = lightgbm.Dataset.construct, set()

    def construct(dataset):
        asked.add(dataset.params.get("num_threads"))
        return build(dataset)

    monkeypatch.setattr(lightgbm.Dataset, "construct", construct)
    X, y, _ = patients(240, 0)
    one, two = (nw.NeighborClassifier(n_jobs=n).fit(X, y).predict_proba(X + 0.1) for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    assert asked == {1}


def test_each_of_many_categories_has_its_own_effect():
    rng = np.random.default_rng(0)
    shop, x = rng.integers(100, size=900), rng.normal(size=(900, 3))
    X = pd.DataFrame(x).add_prefix("x").assign(shop=[f"s{each}" for each in shop])
    y = rng.normal(size=100)[shop] + x[:, 0]
    model = nw.NeighborRegressor().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.95
    assert len(model.metric_.feature_names) == len(set(model.metric_.feature_names)) > 90


def test_wide_sparse_counts_are_compared_whatever_their_length():
    rng = np.random.default_rng(0)
    y, rates = np.arange(200) % 2, rng.gamma(0.5, 0.04, size=(2, 3000))
    X = sparse.csr_array(rng.poisson(rates[y]) * rng.lognormal(0, 2, size=(200, 1)))
    model = nw.NeighborClassifier().fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.97
    assert model.drift(X[100:]).shape == (0, 4)


def test_raw_texts_are_taken():
    rng = np.random.default_rng(0)
    words = {"card": ["card lost", "card stolen"], "loan": ["loan rate", "mortgage offer"]}
    y = ["card", "loan"] * 30
    texts = [f"hello my {rng.choice(words[each])} number {rng.integers(99)}" for each in y]
    model = nw.NeighborClassifier().fit(texts, y)
    new = pd.Series(["my card was stolen today", "what mortgage offer is there"])
    assert model.predict(new).tolist() == ["card", "loan"]
    assert "card" in model.explain(list(new)).table(0)[0, -1]


@pytest.fixture
def as_if_large(monkeypatch):
    """Limits under which a small table takes every path of one with millions of rows."""
    monkeypatch.setattr(smoother, "_MOST_SOLVED_ROWS", 100)
    monkeypatch.setattr(smoother, "_ROWS_FOR_A_DIMENSION", 0)
    monkeypatch.setattr(fitting, "_MOST_SEARCHED_PAIRS", 0)
    monkeypatch.setattr(fitting, "_FEWEST_CALIBRATING_ROWS", 300)
    monkeypatch.setattr(trend_learning, "_FEWEST_NETWORK_ROWS", 0)
    monkeypatch.setattr(trend_learning, "_ROWS_FOR_A_STEP", 5)
    monkeypatch.setattr(file, "_FEWEST_PLACED_ROWS", 0)


def test_a_large_table_is_predicted_scored_explained_and_saved(houses, as_if_large, tmp_path):
    (X, y), (new, truth) = houses(1000, 0), houses(1000, 1)
    y, truth = y + X.noise0 * X.noise1 / 300, truth + new.noise0 * new.noise1 / 300
    model = nw.NeighborRegressor().fit(X, y)
    assert all(fold.layers for fold in model._state.ensemble.trend.folds)
    assert model.score(new, truth) > 0.955  # Without the product it would be under 0.89.
    assert r2_score(y, model.out_of_fold_) == pytest.approx(model.score(new, truth), abs=0.02)
    grid = model.explain(new[:20])
    assert np.median(np.abs(grid.remainder)) < 5
    model.save(tmp_path / "large")
    np.testing.assert_array_equal(model.load(tmp_path / "large").predict(new), model.predict(new))


@pytest.mark.parametrize("metric", [None, nw.MLKR()])
def test_out_of_fold_answers_of_a_large_table_know_nothing_of_noise(as_if_large, metric):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 20)), rng.normal(size=600)
    assert abs(np.corrcoef(nw.NeighborRegressor(metric).fit(X, y).out_of_fold_, y)[0, 1]) < 0.12


def test_values_without_a_feature_each_have_their_own_effect(as_if_large, monkeypatch):
    monkeypatch.setattr(basis, "_MOST_WIDENED_FEATURES", 0)
    rng = np.random.default_rng(0)
    user, item = rng.integers(400, size=2500), rng.integers(100, size=2500)
    y = rng.normal(size=400)[user] + rng.normal(size=100)[item] + rng.normal(0, 0.3, 2500)
    X = pd.DataFrame({"user": [f"u{each}" for each in user], "item": [f"i{each}" for each in item]})
    assert nw.NeighborRegressor().fit(X[:2300], y[:2300]).score(X[2300:], y[2300:]) > 0.9


def test_dask_frames_and_arrays_are_answered_lazily(regressor, classifier, houses, patients):
    dd, da = pytest.importorskip("dask.dataframe"), pytest.importorskip("dask.array")
    new, rows = houses(50, 1)[0], patients(50, 1)[0]
    lazy = regressor.predict_interval(dd.from_pandas(new, npartitions=3))
    np.testing.assert_allclose(lazy.compute(), regressor.predict_interval(new))
    lazy = classifier.predict(da.from_array(rows, chunks=(20, 3)))
    assert (lazy.compute() == classifier.predict(rows)).all()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y": ["a"] * 30}, "only one class"),
        ({"y": np.arange(30)}, "NeighborRegressor"),
        ({"groups": np.zeros(30)}, "one group"),
        ({"sample_weight": -np.ones(30)}, "not negative"),
        ({"ids": [1, 2]}, "ids"),
    ],
)
def test_bad_input_is_named(patients, changes, words):
    X, y, _ = patients(30, 0)
    with pytest.raises(ValueError, match=words):
        nw.NeighborClassifier().fit(**{"X": X, "y": y} | changes)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [nw.NeighborClassifier, nw.NeighborRegressor])
def test_scikit_learns_checks(kind):
    check_estimator(kind())


def test_a_rare_class_of_a_large_table_is_calibrated_on_all_of_its_rows(as_if_large):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    chance = 0.4 * (X[:, 0] > 1.7)
    y = rng.random(6000) < chance
    shares = nw.NeighborClassifier().fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1]
    assert shares.mean() == pytest.approx(chance[2000:].mean(), rel=0.3)
    assert shares[X[2000:, 0] > 1.9].mean() > 0.25
