"""How columns pair up, and how differently written cells are compared."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearwise as nw
from benchmarks._records import generate
from nearwise.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FIXTURES = Path(__file__).parent.parent / "fixtures"


def links(left, right=None, **options):
    found = nw.Linker(**options).fit(left, right).link(left, right)
    return sorted(found.select("left", "right").rows())


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (
            ["Zoë O'Neil", "Søren Große", "Иван Петров"],
            ["grosse soren", "ПЕТРОВ, Иван", "ONEIL, ZOE"],
        ),
        (["清华大学", "人民医院", "中央车站"], ["人民 医院", "中央 车站", "清华 大学"]),
        (["31/01/2020", "13/02/2021", "05/06/1999"], ["Feb 13, 2021", "1999-06-05", "2020-01-31"]),
        (["$1,200.50", "$3.25", "$77.10"], [3.25, 77.1, 1200.5]),
        ([10**17 + 111, 10**17 + 112, 10**17 + 113], [10**17 + 112, 10**17 + 113, 10**17 + 111]),
    ],
)
def test_one_value_in_two_spellings(left, right):
    assert links({"cell": left}, {"CELL": right}) == [(0, 2), (1, 0), (2, 1)]


def test_amounts_alone_find_candidates():
    places = np.random.default_rng(0).uniform(0, 50, (100, 2))
    left, right = (pd.DataFrame(places + shift, columns=["x", "y"]) for shift in (0, 1e-4))
    assert links(left, right) == [(i, i) for i in range(100)]


def test_blanks_strays_and_values_in_the_wrong_column():
    left = {"name": ["Ann Okafor", "Ann Okafor", "Tom Reyes"], "town": ["Leeds", "Perth", "Ely"]}
    right = {"name": ["Ely", "Ann Okafor Perth", "Bo Lind"], "town": ["Tom Reyes", None, "Ayr"]}
    left["fee"], right["fee"] = ["$3", "$4", "$5"], ["$5", "€4", "$9"]
    assert links(left, right) == [(1, 1), (2, 0)]


def test_columns_pair_up_as_told_and_ids_come_back_as_given():
    left = {"key": ["007", "x"], "name": ["Ann Lee", "Bo Ek"], "note": ["a", "b"]}
    right = {"n": [5, 6], "first": ["Bo", "Ann"], "last": ["Ek", "Lee"]}
    with pytest.warns(DataWarning, match="only one table has it: 'note'"):
        found = links(left, right, columns={"name": ("first", "last")}, id=("key", "n"))
    assert found == [("007", 6), ("x", 5)]
    with pytest.raises(ValueError, match="no columns to compare"):
        links(left, right)


def test_own_ids_are_not_compared_but_shared_ones_are():
    left = {"id": [4, 90, 17], "tax_id": ["a1", "b2", "c3"], "name": list("xyz")}
    right = {"id": [17, 300, 8], "tax_id": ["c3", "a1", "d4"], "name": list("zxw")}
    assert list(nw.Linker().fit(left, right).columns_) == ["tax_id", "name"]


def test_tables_with_nothing_alike_or_all_alike():
    assert links({"name": ["aaa", None]}, {"name": ["zzz", ""]}) == []
    assert links({"name": ["Ann Lee"]}) == []
    copies = {"name": ["Ann Lee"] * 30 + ["Bo Ek"]}
    assert nw.Linker().fit(copies).cluster(copies).tolist() == [0] * 30 + [1]


@pytest.mark.parametrize(
    ("version", "expected"), [(1, [0.4761, 0.7088]), (2, [0.9579, 0.8811]), (3, [0.9885, 0.9954])]
)
def test_a_saved_file_keeps_its_probabilities(version, expected):
    left = {"name": ["Zoë Adler", "Tom Reyes Jr"], "born": ["1980-05-17", "1991-11-30"]}
    right = {"name": ["REYES, Tom", "Adler, Zoey"], "born": ["1991-11-03", None]}
    linker = nw.Linker.load(FIXTURES / f"people-{version}.linker")
    chances = linker.predict_proba(left, right, [(0, 1), (1, 0), (0, 0)])[:, 1]
    assert chances[:2] == pytest.approx(expected, rel=1e-2)
    assert chances[2] < (1e-12 if version == 1 else 1e-4)


def test_columns_of_different_names_pair_up_by_their_words():
    left, right, *_ = generate("people", 100)
    left = left.select("born", town="city", name=pl.col("first_name") + " " + pl.col("last_name"))
    right = right.select("first_name", "last_name", "city", dob="born", remark=pl.lit("seen"))
    with pytest.warns(DataWarning, match="only one table has it: 'remark'"):
        paired = nw.Linker().fit(left, right).columns_
    assert paired == {"born": "dob", "town": "city", "name": "first_name + last_name"}
