"""What the page marks on a candidate's card."""

import numpy as np
import polars as pl

import nearwise as nw


def marked(pieces):
    return "".join(text for text, differs in pieces if differs)


def test_a_teacher_marks_numbers_by_their_spread_and_shows_them_as_typed():
    rows = {
        "balance": [209105.76, 209105.51, 5.0, 900000.0],
        "price": ["$1,200", "$1,210", "$9,000", "$300"],
        "size": pl.Series([3.1, 3.1, None, 2.0], dtype=pl.Float32),
        "town": ["West Ely", "East Ely", "Ayr", "Ayr"],
    }
    teacher = nw.Teacher(pl.DataFrame(rows), encoder=nw.TableEncoder(kinds={"town": "category"}))
    near, far = teacher.differences(0, 1), teacher.differences(0, 2)
    assert near["balance"] == ([("209105.76", False)], [("209105.51", False)])
    assert near["size"] == ([("3.1", False)],) * 2
    assert [marked(side) for side in near["town"] + near["price"]] == ["West", "East", "", ""]
    assert [marked(side) for side in far["price"] + far["size"]] == ["$1,200", "$9,000", "3.1", ""]


def test_a_wide_matrix_shows_its_first_features():
    X = np.random.default_rng(0).normal(size=(30, 120))
    X[1, 0] = X[0, 0] + 5
    found = nw.Teacher(X).differences(0, 1)
    assert list(found) == [f"x{j}" for j in range(100)]
    assert np.float32(marked(found["x0"][1])) == np.float32(X[1, 0])
