"""Rare values, dates and blanks, as ordinary tables have them."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
from nearwise.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.exceptions.DataWarning")

rng = np.random.default_rng(0)
AMOUNTS, NOISE = rng.normal(300, 50, 400), rng.normal(size=400)


def days(trained, new=None, name="d", kind=None):
    encoder = nw.TableEncoder(kind and {name: kind}, scale=False).fit({name: trained})
    return encoder.transform({name: trained if new is None else new})[:, 0]


def since_1970(*dates):
    return [(pd.Timestamp(date) - pd.Timestamp(0)) / pd.Timedelta(days=1) for date in dates]


@pytest.mark.parametrize("learner", [nw.Baseline, nw.LFDA, nw.SDML])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_few_large_cases_are_told_from_the_largest_ordinary_ones(learner, mixed):
    frame = pd.DataFrame({"amount": np.r_[48e3, 50e3, 52e3, 55e3, AMOUNTS[4:]], "noise": NOISE})
    frame = frame.assign(kind=["a", "b"] * 200) if mixed else frame
    metric = learner().fit(frame, np.arange(400) < 4).metric_
    new = frame[10:30].assign(amount=[51e3, 470] * 10)
    assert_array_equal(metric.pairwise(new, frame).argmin(axis=1) < 4, [True, False] * 10)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.floats(4, 12), st.sampled_from([-1, 1]), st.integers(100, 400))
def test_a_slip_keeps_its_order_and_leaves_the_other_rows_distances_alone(power, sign, n):
    clean = pd.DataFrame({"amount": AMOUNTS[:n], "kind": np.resize(["a", "b"], n)})
    slipped = pd.concat([clean, clean[:1].assign(amount=sign * 10**power)])
    before, after = (nw.Baseline().fit(rows).metric_ for rows in (clean, slipped))
    assert_allclose(after.pairwise(clean), before.pairwise(clean), rtol=0.12)
    further = clean[:5].assign(amount=sign * np.array([1e3, 1e4, 1e6, 1e9, 1e13]), kind="a")
    assert (np.diff(after.pairwise(clean[:1], further)[0]) > 0).all()


def test_features_with_an_excess_are_not_taken_for_raw_columns():
    frame = pd.DataFrame({"amount": np.r_[1e6, AMOUNTS[1:]], "noise": NOISE})
    metric = nw.Baseline().fit(frame).metric_
    for same in (frame.to_numpy(), metric.encode(frame)):
        assert_array_equal(metric.transform(same), metric.transform(frame))


@pytest.mark.parametrize("kind", ["dmy", None])
def test_one_date_in_the_other_order_is_named_and_turns_no_other(kind):
    trained = ["01/02/2024", "20/03/2024", "25/12/2024"]
    with pytest.warns(DataWarning, match="'02/13/2024'"):
        found = days(trained, ["01/12/2024", "02/13/2024"], kind=kind)
    assert found[0] == since_1970("2024-12-01")[0]
    with pytest.raises(ValueError, match="may not have the day first"):
        days(trained, ["01/12/2024", "02/13/2024", "02/14/2024"], kind=kind)


def test_a_whole_file_in_the_other_order_is_followed_unless_the_order_was_stated():
    new = ["01/12/2024", "02/13/2024", "02/14/2024", "03/30/2024"]
    assert_array_equal(days(["20/03/2024", "01/02/2024"], new), since_1970(*new))
    with pytest.raises(ValueError, match="in that one order"):
        days(["20/03/2024", "01/02/2024"], new, kind="dmy")


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d/%m/%Y", "%d-%m-%y"])
@pytest.mark.parametrize("every", ["MS", "QS"])
def test_the_first_days_of_months_show_their_order(form, every):
    months = pd.date_range("2019-01-01", periods=20, freq=every)
    assert_array_equal(days(months.strftime(form)), since_1970(*months))


def test_twelve_months_could_be_twelve_days_unless_another_column_shows_the_order():
    months = pd.date_range("2022-01-01", periods=12, freq="MS")
    with pytest.raises(ValueError, match="day or the month first"):
        days(months.strftime("%m/%d/%Y"))
    ends = (months + pd.Timedelta(days=27)).strftime("%m/%d/%Y")
    both = {"start": months.strftime("%m/%d/%Y"), "end": ends}
    assert_array_equal(nw.TableEncoder(scale=False).fit_transform(both)[:, 0], since_1970(*months))


NOW = dt.date.today().year


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y", "%m/%d/%y %H:%M"])
@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("born", [NOW - 96, NOW - 58, NOW - 41, NOW - 2]),
        ("joined", range(NOW - 80, NOW - 50)),
        ("d", range(NOW - 98, NOW + 1)),
        ("expires", range(NOW + 1, NOW + 40)),
        ("planned", range(NOW - 10, NOW + 15)),
    ],
)
def test_years_of_two_digits_get_the_century_that_the_column_means(name, years, form):
    dates = pd.DatetimeIndex([f"{year}-06-15" for year in years])
    assert_array_equal(days(dates.strftime(form), name=name), since_1970(*dates))


def test_a_time_without_a_zone_is_in_that_of_the_training_rows():
    zoned = pd.Series(pd.date_range("2024-07-01", periods=3, tz="America/New_York"))
    for trained in (zoned, zoned.astype(str)):
        assert_allclose(days(trained, ["2024-07-01 20:00"]), since_1970("2024-07-02"), rtol=1e-12)


def test_dates_in_an_unknown_format_are_refused_and_not_all_taken_as_blank():
    with pytest.raises(ValueError, match=r"row 0, column 'd'.*like most of this column"):
        days(["2024-01-01", "2024-05-01"], ["2024年3月1日", "2024年3月2日", "2024-03-03"])


@pytest.mark.parametrize(
    "blank", ["***", "No Data", "..", "(D)", "#DIV/0!", "#WERT!", "Suppressed"]
)
@pytest.mark.parametrize(
    "values", [["1.5", "2.25", "7"], ["2024-01-05", "2024-03-01", "2025-01-01"]]
)
def test_a_publishers_blank_among_measurements_is_a_blank(blank, values):
    found, expected = ({"c": values * 4 + [each] * 5} for each in (blank, ""))
    assert_array_equal(*(nw.TableEncoder().fit_transform(table) for table in (found, expected)))


def test_among_words_only_an_error_cell_is_a_blank():
    names = nw.TableEncoder().fit({"c": ["ND", "***", "#REF!", ""] * 3}).get_feature_names_out()
    assert names.tolist() == ["c=(blank)", "c=***", "c=ND"]
