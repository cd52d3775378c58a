"""ARFF is read as Weka reads it."""

import datetime

import numpy as np
import polars as pl
import pytest
from scipy.io import arff

from nearwise.io import read_table

HEAD = """% A comment
@RELATION plants
@ATTRIBUTE 'leaf size' NUMERIC % in cm
@attribute kind {low,'very high','?'}
"""


@pytest.fixture
def read(tmp_path):
    def read(rows, more="", **options):
        (path := tmp_path / "x.arff").write_text(f"{HEAD}{more}@DATA\n{rows}\n", encoding="utf-8")
        return read_table(path, **options)

    return read


def test_it_agrees_with_scipy(read, tmp_path):
    table = read("1.850,'low'\n?,'very high'")
    oracle = arff.loadarff(tmp_path / "x.arff")[0]
    np.testing.assert_array_equal(table["leaf size"], oracle["leaf size"])
    assert table["kind"].to_list() == oracle["kind"].astype(str).tolist()
    assert table["kind"].dtype == pl.Categorical


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("1.5,low % checked", (1.5, "low")),
        ("1.5,'?'", (1.5, "?")),
        ("1.5, ?", (1.5, None)),
        ('1.5\t"very high"', (1.5, "very high")),
        ("1.5 low", (1.5, "low")),
        ("1.5,low,", (1.5, "low")),
        (r"1.5,'50% it\'s {a}'", (1.5, "50% it's {a}")),
        ("{}", (0, "low")),
        ("{0 ?, 1 '?'} % sparse", (None, "?")),
    ],
)
def test_rows(read, line, row):
    assert read(line).frame.rows() == [row]


@pytest.mark.parametrize("line", ["2,low,{5}", "2,low {0.5}", "{0 2}, {5}"])
def test_weights_are_refused_unless_they_are_all_equal(read, line):
    assert read(f"{line}\n{line}").frame.rows() == [(2, "low")] * 2
    with pytest.raises(ValueError, match="row 7 has another weight"):
        read(f"2,low\n{line}")


def test_a_sparse_row_leaves_out_zeros_and_first_values_but_no_text(read):
    more = "@attribute says string\n@attribute flag {1,0}\n@attribute n integer\n"
    rows = read("{4 1.5}\n{2 0, 3 0}", more).frame.rows()
    assert rows == [(0, "low", None, "1", 1.5), (0, "low", "0", "0", 0)]


def test_a_long_list_of_values_with_a_slip_is_read_at_once(read):
    values = ",".join(f"v{i}" for i in range(60))
    assert read("1,low,v7", f"@attribute\tv\t{{{values},not quoted}}\n")["v"][0] == "v7"


def test_strings_and_dates(read):
    more = '@attribute id string\n@attribute day date "dd/MM/yyyy"\n@attribute at date\n'
    table = read("1.50,low,'é, 007',01/02/2024,2024-02-01T09:30:00", more, text=["1"])
    day = datetime.datetime(2024, 2, 1)
    assert table.frame.rows() == [("1.50", "low", "é, 007", day, day.replace(hour=9, minute=30))]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1.5", "row 6 does not have one value for each of the 2 attributes"),
        ("x,low", "row 6, column 'leaf size': 'x'"),
        ("{2 1}", "row 6 .* nor is it a sparse row"),
    ],
)
def test_errors_name_the_row(read, line, message):
    with pytest.raises(ValueError, match=message):
        read(line)
