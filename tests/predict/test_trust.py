"""Knowing when not to trust an answer: later rows, absent cells, impossible values and drift."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.exceptions.DataWarning")


def held(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def shifts(model, X):
    return dict(model.drift(X).filter("shifted").select("column", "kind").iter_rows())


def wandering(n, seed):
    """Prices in 30 towns that rise over time, while each town's own level takes a random walk."""
    rng = np.random.default_rng(seed)
    day, town, size = np.sort(rng.integers(2000, size=n)), rng.integers(30, size=n), rng.random(n)
    walks = rng.normal(0, 0.12, (30, 2000)).cumsum(axis=1)
    sold = pd.Timestamp("2015-01-01") + pd.to_timedelta(day, "D")
    X = pd.DataFrame({"sold": sold, "town": [f"t{each}" for each in town], "size": size})
    return X, 100 + day / 50 + 30 * size + walks[town, day] + rng.normal(size=n), day < 1500


def test_later_rows_follow_the_trend_in_ranges_that_widen_and_hold():
    X, y, known = wandering(1000, 0)
    model, later = nw.NeighborRegressor().fit(X[known], y[known]), X[~known]
    assert model.time_ == "sold"
    assert abs(np.mean(model.predict(later) - y[~known])) < 2  # The rise alone is 5.
    assert 0.85 <= held(model, later, y[~known]) <= 0.97
    widths = np.ptp(model.predict_interval(later), axis=1)
    assert widths[-50:].mean() > 1.3 * widths[:50].mean()
    assert shifts(model, later) == {}
    assert model.unusual(later).mean() < 0.05
    assert shifts(model, later.assign(sold=pd.Timestamp("2050-01-01"))) == {"sold": "range"}


def test_the_time_is_the_latest_date_or_the_column_that_is_named():
    X, y, _ = wandering(60, 0)
    X = X.assign(built=X.sold - pd.Timedelta(days=9000), year=X.sold.dt.year)
    assert nw.NeighborRegressor().fit(X[["built", "sold"]], y).time_ == "sold"
    assert nw.NeighborRegressor(time=False).fit(X, y).time_ is None
    by_year = nw.NeighborClassifier(time="year").fit(X[["year", "size"]], y > np.median(y))
    np.testing.assert_array_equal(by_year.times(X), X.year)
    assert by_year.predict({"year": [2022], "size": [0.9]}).tolist() == [True]
    with pytest.raises(ValueError, match="not learned from as a date or a number"):
        nw.NeighborRegressor(time="town").fit(X, y)


@pytest.mark.parametrize("cells", [{"area": np.nan}, {"district": "moon"}, {"garden": "big"}])
def test_a_range_holds_for_a_blank_or_unknown_cell(regressor, houses, cells):
    new, truth = houses(300, 1)
    assert 0.85 <= held(regressor, new.assign(**cells), truth) <= 0.98


def test_a_range_holds_for_blanks_that_the_training_rows_have_too(houses):
    (X, y), (new, truth) = houses(400, 0), houses(300, 1)
    model = nw.NeighborRegressor().fit(X.assign(area=X.area.mask(X.index < 20)), y)
    assert held(model, new.assign(area=np.nan), truth) > 0.8
    assert 0.85 <= held(model, new, truth) <= 0.96


def test_a_blank_in_the_deciding_column_leaves_a_class_in_doubt():
    x = np.random.default_rng(0).exponential(size=100)
    model = nw.NeighborClassifier().fit({"x": x, "y": x[::-1]}, x > 1.2)
    chance = model.predict_proba({"x": [None, 0.7], "y": [1.0, 1.0]})[:, 1]
    assert chance[0] == pytest.approx(np.mean(x > 1.2), abs=0.07)
    assert chance[1] < 0.05


@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (-np.inf, 0), (1, 5)])
def test_answers_and_ranges_stay_possible(low, high):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = np.clip(2 + 3 * X[:, 0] + rng.normal(size=300), low, high)
    found = nw.NeighborRegressor().fit(X[:100], y[:100]).predict_columns(1.5 * X[100:])
    values = np.array([found[name] for name in ("low", "prediction", "high")])
    assert low <= values.min() < values.max() <= high


def test_an_unusual_row_names_the_column_and_a_harmless_one_is_not_flagged(regressor, houses):
    new = houses(100, 1)[0]
    found = regressor.predict_columns(new.assign(area=new.area / 10.76))
    assert found["unusual"].all()
    assert all(
        reason.startswith("area is") and "far below" in reason for reason in found["why_unusual"]
    )
    assert regressor.unusual(new.assign(noise0=900)).mean() < 0.1
    assert shifts(regressor, new.assign(noise0=900)) == {"noise0": "range"}


@pytest.mark.parametrize("form", [pd.DataFrame.to_numpy, pd.DataFrame.copy])
def test_slips_among_the_training_rows_do_not_hide_a_wild_query(houses, form):
    X, y = houses(200, 0)
    X = X[["area", "noise0"]].assign(area=X.area.mask(X.index < 2, 99_999))
    model = nw.NeighborRegressor().fit(form(X), y)
    wild = pd.DataFrame({"area": [120, 9000, 99_999], "noise0": 0.0})
    assert model.unusual(form(wild)).tolist() == [False, True, True]


@pytest.mark.parametrize("n", [1, 5, 30, 3000])
def test_drift_is_quiet_on_rows_like_the_known_ones(regressor, houses, n):
    assert [shifts(regressor, houses(n, seed)[0]) for seed in range(1, 5)] == [{}] * 4


def test_drift_names_each_column_that_has_shifted_and_how(regressor, classifier, houses, patients):
    new = houses(200, 1)[0]
    new = new.assign(
        area=new.area * 10.76,
        district=new.district.replace("hill", "marsh"),
        garden="yes",
        noise0=new.noise0.mask(new.index < 50),
        noise1=new.noise1 + 100,
    )
    kinds = ["units", "categories", "distribution", "blanks", "distribution"]
    assert shifts(regressor, new) == dict(zip(new.columns, kinds, strict=False))
    area, district, *_ = regressor.drift(new)["how"]
    assert float(area.split()[3]) == pytest.approx(10.76, rel=0.1)
    assert "'marsh'" in district
    assert shifts(classifier, patients(200, 1)[0] * np.r_[1, 1000, [1] * 6]) == {"x1": "units"}
