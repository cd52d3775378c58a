import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearwise._metric.cells import read_numbers
from nearwise._metric.recipe import CategoryColumn, Gaps, NumberColumn, Recipe

RECIPE = Recipe(
    (
        NumberColumn("net weight", 5.0, "kg"),
        CategoryColumn("colour", ("None", "blue", "red"), (0.2, 0.3, 0.5)),
        CategoryColumn("code", ("007", "008"), (0.75, 0.25)),
    )
)


def test_names_and_sources():
    assert RECIPE.columns == ("net weight", "colour", "code")
    assert RECIPE.feature_names == (
        "net weight",
        "colour=None",
        "colour=blue",
        "colour=red",
        "code=008",
    )
    assert RECIPE.sources == (0, 1, 1, 1, 2)


def test_a_frame_as_pandas_reads_it_encodes_like_the_typed_text():
    typed = {"net weight": ["1.5 kg", ""], "colour": ["red", "None"], "code": ["008", "007"]}
    frame = pd.DataFrame(
        {"CODE": [8, 7], "extra": 0, "Net_Weight ": [1.5, None], "colour": [" Red", None]}
    )
    expected = [[1.5, 0, 0, 1, 1], [5, 1, 0, 0, 0]]
    np.testing.assert_array_equal(RECIPE.encode(typed), expected)
    np.testing.assert_array_equal(RECIPE.encode(frame), expected)


def test_an_unknown_category_is_the_average_row_and_is_reported():
    table = {"net weight": [None], "colour": ["green"], "code": [""]}
    with pytest.warns(UserWarning, match="'colour' has 1 cell .* 'green'"):
        np.testing.assert_array_equal(RECIPE.encode(table), [[5, 0.2, 0.3, 0.5, 0.25]])
    gaps = Gaps()
    RECIPE.encode(table, gaps=gaps)
    assert gaps.missing == {"net weight": 1, "code": 1}


@pytest.mark.parametrize(
    ("cell", "message"),
    [("1O", "'1O' is not a number"), ("3 lb", "not a number"), (np.inf, "infinite")],
)
def test_a_bad_cell_is_reported_by_row_and_column(cell, message):
    with pytest.raises(ValueError, match=f"row 1, column 'net weight': .*{message}"):
        RECIPE.encode({"net weight": [1, cell], "colour": ["red"] * 2, "code": [7, 7]})


def test_absent_and_doubled_columns_are_named():
    with pytest.raises(ValueError, match="needs the column 'code'"):
        RECIPE.encode({"net weight": [1], "colour": ["red"]})
    with pytest.raises(ValueError, match="Several columns could be 'code'"):
        RECIPE.encode({"net weight": [1], "colour": ["red"], "Code": [7], "CODE": [8]})
    both = Recipe((NumberColumn("x", 0.0), NumberColumn("X", 0.0)))
    np.testing.assert_array_equal(both.encode({"X": [1], "x": [2]}), [[2, 1]])
    with pytest.raises(ValueError, match="needs the column 'X'"):
        both.encode({"x": [2]})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2,000", "12,34,567"], [1234.5, 2000, 1234567]),
        (["1.234,5", "2.000", "1\xa0234,5"], [1234.5, 2000, 1234.5]),
        (["(1.5)", "2-", "\u22123", "-$4", "$-5", "6 $"], [-1.5, -2, -3, -4, -5, 6]),
        (["12%", "0", "-3.5 %"], [0.12, 0, -0.035]),
        (["\uff11\uff12", "1e3", ".5", "n/a"], [12, 1000, 0.5, np.nan]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    values, wrong, ambiguous = read_numbers(np.array(cells, dtype=object))
    np.testing.assert_array_equal(values, expected)
    assert len(wrong) == len(ambiguous) == 0


def test_ambiguous_and_inconsistent_marks_are_never_guessed():
    assert read_numbers(np.array(["1,234", "5"], dtype=object))[2].tolist() == [0]
    assert read_numbers(np.array(["1,234"], dtype=object), ",")[0].tolist() == [1.234]
    assert read_numbers(np.array(["1.5", "2,5", "3.5", "1_0"], dtype=object))[1].tolist() == [1, 3]


@pytest.mark.parametrize("cells", [["4", "5%", 6], ["4%", "5", "6%"], ["$4", "€5", "$6"]])
def test_a_cell_in_another_scale_is_wrong(cells):
    assert read_numbers(np.array(cells, dtype=object))[1].tolist() == [1]


def test_json_round_trip():
    assert Recipe.from_json(json.loads(json.dumps(RECIPE.to_json()))) == RECIPE


JUNK = st.recursive(st.none() | st.booleans() | st.floats() | st.text(max_size=3), st.lists)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(0, 2), st.sampled_from(["name", "kind", "fill", "categories", "shares"]), JUNK)
def test_a_malformed_recipe_is_refused_or_usable(column, key, junk):
    data = RECIPE.to_json()
    data["columns"][column][key] = junk
    try:
        recipe = Recipe.from_json(data)
    except ValueError:
        return
    encoded = recipe.encode({name: [None] for name in recipe.columns}, gaps=Gaps())
    assert np.isfinite(encoded).all()
