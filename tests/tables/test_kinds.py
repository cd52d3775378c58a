"""Each kind of column gives the distances that a person would expect of it."""

import datetime as dt
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.impute import SimpleImputer
from sklearn.metrics.pairwise import haversine_distances
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import check_estimator

import nearwise as nw
from nearwise.exceptions import DataWarning

quick = settings(derandomize=True, max_examples=25, deadline=None)


def fitted(cells, name="x", **options):
    return nw.TableEncoder(scale=False, **options).fit({name: cells})


def features(cells, name="x", **options):
    return fitted(cells, name, **options).transform({name: cells})


def distances(table, **options):
    return squareform(pdist(nw.TableEncoder(**options).fit_transform(table)))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    results = check_estimator(nw.TableEncoder(), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
    ],
)
def test_scikit_learn_checks_of_names_and_output(check):
    getattr(estimator_checks, check)("TableEncoder", nw.TableEncoder())


def test_names_pass_through_a_step_that_gives_an_array():
    frame = pd.DataFrame({"area": [1.5, np.nan, 4.5], "rooms": [1.5, 2.5, 2.5]})
    pipeline = make_pipeline(SimpleImputer(), nw.TableEncoder()).fit(frame)
    assert pipeline.get_feature_names_out().tolist() == ["area", "rooms"]
    assert pipeline[1].get_feature_names_out().tolist() == ["x0", "x1"]
    assert_array_equal(pipeline[1].transform(frame.fillna(3.0)), pipeline.transform(frame))


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("acid", [0.5, 1.25, 7], "number"),
        ("mass", ["1.5 kg", "2 kg", "70kg"], "number"),
        ("walk", ["5 min", "12 min", "3 min"], "number"),
        ("hour", ["05", "5", "12", "130", "7"], "number"),
        ("doors", ["2", "4", "5more"], "category"),
        ("sleep", ["4 or less", "5", "6", "7"], "category"),
        ("zip", ["01234", "90210", "10001"], "category"),
        ("code", ["007", "012", "1400", "35"], "category"),
        ("grade", pd.Categorical([1, 2, 3]), "category"),
        ("paid", ["Yes", "no", "yes"], "boolean"),
        ("when", ["31/01/2024", "01/02/2024"], "date"),
        ("when", ["2024-01-31T10:00:00Z", "2024-03-01T23:59:01Z"], "date"),
        ("when", ["Jan 2024", "March 2025"], "date"),
        ("month", pd.period_range("2020-01", periods=3, freq="M"), "date"),
        ("sale date", [45000, 45100, 45350], "date"),
        ("opens", ["9:30", "14:05", "6:00 pm"], "time"),
        ("opens", [dt.time(9, 30), dt.time(14, 5)], "time"),
        ("lap", ["1:30", "1:45", "2:01"], "duration"),
        ("shift", ["36:15:00", "8:00:00", "0:45:10"], "duration"),
        ("wait", ["45 min", "2 h", "1h 30m"], "duration"),
        ("clip", ["PT5M", "PT7M"], "duration"),
        ("gap", pd.to_timedelta([1, 2, 5], "h"), "duration"),
        ("vector", [[1, 2], [3, 4], [0, 7]], "vector"),
    ],
)
def test_the_kind_is_the_one_that_a_person_would_see(name, cells, kind):
    column = pd.concat([pd.Series(cells)] * 9, ignore_index=True)
    assert fitted(column, name).kinds_ == {name: kind}


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("n", list(range(30)), "looks like an id"),
        ("PassengerId", [5, 900, 41, 17], "looks like an id"),
        ("order no", [907, 12, 5000, 77], "looks like an id"),
        ("n", [str(10**18 + 7 * i) for i in range(30)], "looks like an id"),
        ("tag", [f"{i:03d}" for i in range(30)], "looks like an id"),
        ("note", [None] * 5, "empty"),
        ("site", ["north"] * 5, "the same text"),
    ],
)
def test_a_column_that_says_nothing_is_left_out_with_a_warning(name, cells, reason):
    table = {name: cells, "x": np.arange(len(cells)) % 7 + 0.5}
    with pytest.warns(DataWarning, match=f"{reason}: '{name}'"):
        assert nw.TableEncoder().fit(table).kinds_ == {"x": "number"}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2,000", "12,34,567"], [1234.5, 2000, 1234567]),
        (["1.234,5", "2.000", "1\xa0234,5"], [1234.5, 2000, 1234.5]),
        (["(1.5)", "2-", "\u22123", "-$4", "$-5", "6 $"], [-1.5, -2, -3, -4, -5, 6]),
        (["12%", "0", "-3.5 %"], [0.12, 0, -0.035]),
        (["\uff11\uff12", "1e3", ".5", "n/a"], [12, 1000, 0.5, 12]),
        (["850", "1.2k", "40k", "$2.5M"], [850, 1200, 40_000, 2_500_000]),
        (["300 K", "273.5 K"], [300, 273.5]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    assert_array_equal(features(cells)[:, 0], expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "O.5", "2", "3"],
        ["1.5", "trace", "2", "3"],
        ["1.5", "0,5", "2.5", "3"],
        ["1.5", "1_0", "2", "3"],
        ["1.5", "1e999", "2", "3"],
        [1.5, np.inf, 2, 3],
        ["4", "5%", "6", "8"],
        ["4%", "5", "6%", "8%"],
        ["$4", "€5", "$6", "$9"],
        ["1.2 kg", "850", "4 kg", "7 kg"],
        ["987", "1,234", "55", "66"],
    ],
)
def test_a_cell_that_is_no_number_or_in_another_scale_is_named(cells):
    with pytest.raises(ValueError, match="row 1, column 'x'"):
        features(cells)


@pytest.mark.parametrize(
    ("trained", "new", "expected"),
    [
        (["600,50", "700", "1.800,25"], ["1.850", "2.400"], [1850, 2400]),
        (["600,50", "700", "1.800,25"], ["1,850.5"], [1850.5]),
        (["$1,200.50", "$80"], ["$50,000", "60000"], [50_000, 60_000]),
        (["12%", "80%"], [0.5], [0.5]),
        ([0.12, 0.8], ["50%"], [0.5]),
        (["1.5 kg", "2 kg"], [3], [3]),
        (["850", "900", "850"], ["1.2k"], [1200]),
        (["$5", "$9"], ["€7"], None),
        (["12%", "80%"], [50], None),
        ([12, 80], ["50%"], None),
        (["1.5 kg", "2 kg"], ["3 lb"], None),
    ],
)
def test_new_cells_spelled_otherwise_are_converted_or_refused(trained, new, expected):
    encoder = fitted(trained)
    if expected is not None:
        assert_array_equal(encoder.transform({"x": new})[:, 0], expected)
    else:
        with pytest.raises(ValueError, match="row 0, column 'x'"):
            encoder.transform({"x": new})


def test_a_blank_is_the_median_and_enough_blanks_get_a_feature():
    values = np.arange(41.0) + 0.5
    assert_array_equal(features([*values, None])[-1], [20.5])
    assert_array_equal(features([*values, *[None] * 5])[-6:-4], [[40.5, 0], [20.5, 1]])


@pytest.mark.parametrize("wild", [99_999, -3.4e38, 1e300])
def test_a_wild_value_is_named_and_counts_as_the_nearest_ordinary_one(wild):
    values = np.random.default_rng(0).uniform(1, 365, 300)
    with pytest.warns(DataWarning, match="in 1 cell: row 7, column 'x'"):
        tamed = features(np.insert(values, 7, wild))[:, 0]
    assert_array_equal(tamed, np.insert(values, 7, np.clip(wild, values.min(), values.max())))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(5))
def test_heavy_tails_and_rare_ones_are_not_wild(seed):
    rng = np.random.default_rng(seed)
    for values in (rng.lognormal(0, 1.2, 1000), np.arange(1000) == 5, rng.exponential(size=50)):
        assert_array_equal(features(values * 1.5)[:, 0], values * 1.5)


def test_categories_match_across_readers_and_an_unknown_one_is_the_average_row():
    encoder = fitted(["007"] * 10 + ["008"] * 6 + ["None"] * 4)
    assert encoder.get_feature_names_out().tolist() == ["x=None", "x=007", "x=008"]
    assert_array_equal(encoder.transform(pd.DataFrame({"X ": [8, 7, None]})), np.eye(3)[::-1])
    with pytest.warns(DataWarning, match="'x' has 2 cells outside .* such as 'green'"):
        assert_array_equal(encoder.transform({"x": ["green"] * 2}), [[0.2, 0.5, 0.3]] * 2)


def test_a_rare_spelling_joins_the_common_one_but_two_common_ones_stay_apart():
    with pytest.warns(DataWarning, match=r"read 'Red\.' as 'red'"):
        assert_array_equal(
            features(["red"] * 9 + ["blue"] * 5 + ["Red."])[[0, 9, 14], 0], [1, 0, 1]
        )
    with pytest.warns(DataWarning, match="kept as different"):
        assert features(["AA", "Aa", "aa"] * 9).shape[1] == 3


def test_many_values_take_few_features_and_still_tell_every_value_apart():
    values = np.array([f"z{i}" for i in range(600)] * 3)
    encoded = features(values)
    assert encoded.shape[1] < 40
    assert_array_equal(squareform(pdist(encoded)) < 1e-9, values[:, None] == values)


def test_yes_and_no_in_any_spelling():
    encoder = fitted(["yes", "no", "no"])
    for cells in (["Y", "N"], [True, False], [1, 0], ["TRUE", "false"]):
        assert_array_equal(encoder.transform({"x": cells}), [[1], [0]])


@quick
@given(
    st.lists(
        st.datetimes(dt.datetime(1970, 1, 1), dt.datetime(2060, 1, 1)), min_size=1, max_size=9
    ),
    st.sampled_from(
        [
            "%Y-%m-%d %H:%M",
            "%d/%m/%Y %H:%M",
            "%m/%d/%Y %I:%M %p",
            "%d.%m.%Y %H:%M",
            "%d %b %Y %H:%M",
        ]
    ),
)
def test_whatever_strftime_writes_is_read_back(moments, form):
    moments = [m.replace(second=0, microsecond=0) for m in [dt.datetime(2024, 1, 31), *moments]]
    expected = [(moment - dt.datetime(1970, 1, 1)) / dt.timedelta(1) for moment in moments]
    assert_allclose(features([moment.strftime(form) for moment in moments])[:, 0], expected)


def test_one_moment_in_any_zone_or_type():
    encoder = fitted(["2024-01-01", "2024-06-01"])
    texts = ["2024-03-01T12:00:00Z", "2024-03-01 17:30:00+05:30", "2024-03-01T08:30:00-03:30"]
    typed = pd.Series(pd.Timestamp("2024-03-01 13:00", tz="Europe/Paris"))
    for cells in (texts, typed, pl.Series([dt.datetime(2024, 3, 1, 12)])):
        assert_allclose(encoder.transform({"x": cells})[:, 0], 19783.5)


@pytest.mark.parametrize("form", ["%YQ%q", "%Y Q%q", "%Y-Q%q", "Q%q %Y"])
def test_a_quarter_is_its_first_day(form):
    quarters = pd.period_range("2019Q3", periods=12, freq="Q")
    texts, days = list(quarters.strftime(form)), list(quarters.start_time.date)
    assert_array_equal(fitted(texts).transform({"x": texts}), fitted(days).transform({"x": days}))


def test_a_date_has_a_position_and_a_season():
    days = pd.date_range("2020-01-01", "2023-12-31")
    D = distances(pd.DataFrame({"day": days}))
    july, next_july, winter, late = map(
        days.get_loc, ["2021-07-07", "2022-07-06", "2022-01-05", "2023-07-05"]
    )
    assert 0 < D[july, next_july] < D[july, winter]
    assert D[july, next_july] < D[july, late]


def test_the_order_of_day_and_month_is_remembered_and_never_guessed():
    first_of_february = 19754
    assert fitted(["31/01/2024", "05/03/2024"]).transform({"x": ["01/02/2024"]})[0, 0] == 19754
    unsure = ["01/02/2024", "03/04/2024", "05/06/2024"]
    with pytest.raises(ValueError, match=r"day or the month first.*'dmy' or 'mdy'"):
        features(unsure)
    assert features(unsure, kinds={"x": "dmy"})[0, 0] == first_of_february
    assert features(unsure, kinds={"x": "mdy"})[0, 0] == first_of_february - 30


def test_midnight_is_near_both_sides_of_it():
    D = distances({"opens": ["23:50", "00:10", "12:00", "11:30 pm"]})
    assert D[0, 1] == pytest.approx(D[0, 3])
    assert D[0, 1] < D[0, 2] / 10


@quick
@given(st.lists(st.integers(-(10**7), 10**7), min_size=1, max_size=9))
def test_spans_as_pandas_and_python_write_them(seconds):
    encoder = fitted(["1h 30m", "45 min"])
    spans = [dt.timedelta(seconds=each) for each in seconds]
    for cells in (spans, list(map(str, spans)), [str(pd.Timedelta(span)) for span in spans]):
        assert_allclose(encoder.transform({"x": cells})[:, 0], seconds)


@pytest.mark.parametrize("centre", [(38, -121), (-17, 179.5), (88, 0)])
def test_places_are_as_far_apart_as_on_the_globe(centre):
    latitude, longitude = (centre + np.random.default_rng(0).uniform(-1, 1, (30, 2)) * [1, 2]).T
    table = {"start_lng": (longitude + 180) % 360 - 180, "start_lat": latitude}
    found = squareform(pdist(nw.TableEncoder(scale=False).fit_transform(table)))
    expected = 6371 * haversine_distances(np.radians([latitude, longitude]).T)
    assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("names", [("LATITUDE", "LONGITUDE"), ("LAT", "LONG"), ("Lat", "Lon")])
def test_the_halves_of_a_place_are_paired_in_any_letter_case(names):
    table = dict(zip(names, ([38.5, 38.7, 38.6], [-121.4, -121.3, -121.5]), strict=True))
    assert nw.TableEncoder().fit(table).kinds_ == dict.fromkeys(names, "place")


def test_a_place_can_be_stated_and_names_alone_do_not_make_one():
    table = {"x": [179.9, -179.9, 170.0], "y": [10.0, 10.0, 10.0]}
    D = distances(table, kinds={"y": "place", "x": "place"})
    assert D[0, 1] < D[0, 2] / 10
    with pytest.raises(ValueError, match="lacks its other half"):
        distances(table, kinds={"y": "place"})
    seconds = {"lat": [120.5, 300.5], "long": [1.5, 2.5]}
    assert set(nw.TableEncoder().fit(seconds).kinds_.values()) == {"number"}


def test_whole_number_vectors_are_features_and_a_null_one_is_missing():
    assert_array_equal(features([[1, 2], None, [3, 8]]), [[1, 2], [2, 5], [3, 8]])
    with pytest.raises(ValueError, match=r"row 1, .* not a vector of 2"):
        features([[1.5, 2], [1.0], [3, 8]])


def test_each_column_counts_once_unless_it_is_weighted_or_ignored():
    rng = np.random.default_rng(0)
    table = {"a": rng.normal(0, 99, 200), "b": rng.choice(list("pqrs"), 200), "c": rng.random(200)}
    variances = nw.TableEncoder(weights={"B": 3}, ignore="c").fit_transform(table).var(axis=0)
    assert_allclose([variances[0], variances[1:].sum(), len(variances)], [1, 9, 5])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kinds": {"size": "colour"}}, "Choose from: .*number"),
        ({"kinds": {"sise": "number"}}, "Did you mean 'size'"),
        ({"kinds": {"soil": "number"}}, "row 0, column 'soil'"),
        ({"weights": {"size": -1}}, "weight of 'size'"),
        ({"ignore": ["size", "soil"]}, "no column is left"),
    ],
)
def test_bad_settings_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        nw.TableEncoder(**options).fit({"size": [1.5, 2.5, 2.5], "soil": ["a", "b", "a"]})


def test_columns_are_matched_by_name_and_never_confused():
    encoder = nw.TableEncoder(scale=False).fit({"x": [1.5, 2], "X": [3.5, 4], "net mass": [0.5, 1]})
    assert_array_equal(encoder.transform({"Net_Mass": [3], "X": [2], "x": [1]}), [[1, 2, 3]])
    with pytest.raises(ValueError, match="needs the column 'X'"):
        encoder.transform({"x": [2], "net mass": [1]})
    with pytest.raises(ValueError, match="Several columns could be 'net mass'"):
        encoder.transform({"x": [1], "X": [2], "NetMass": [3], "NET MASS": [4]})


CELL = st.none() | st.floats(-1e6, 1e6) | st.text("01:/-.,k% ahT", max_size=10) | st.booleans()


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(CELL, min_size=1, max_size=6), st.lists(CELL, min_size=1, max_size=3))
def test_any_cells_give_finite_features_or_a_plain_refusal(trained, new):
    other = {"y": [0.5] * len(new)}
    with warnings.catch_warnings(action="ignore"):
        try:
            encoder = nw.TableEncoder().fit({"x": trained * 2, "y": [0.5, 1.5] * len(trained)})
            assert np.isfinite(encoder.transform({"x": new} | other)).all()
        except ValueError as error:
            assert "column 'x'" in str(error)
