"""``nearwise link``, and the files that it reads."""

from pathlib import Path

import pytest

import nearwise as nw

SHOP = """sku,title,price
007,Zoë's Garden Hose 25 m,$19.90
008,"Kettle, steel KT-200",$35.00
009,Kettle steel KT-300,$42.00
010,Desk lamp LED,
011,Rubber boots size 42,$25.50
012,Bird feeder oak,$12.00
013,Piano stool,$80.00
"""
CATALOGUE = """code;brand;product;Price
a;;STEEL KETTLE KT300;41,50
b;Zoes;garden hose, 25m;19,95
c;;steel kettle KT200;35,00
d;;LED desk lamp;22,00
e;Oak;bird feeder;12,50
f;;boots (rubber) size 42;
g;;Tennis racket;60,00
"""
TRUE = {("007", "b"), ("008", "c"), ("009", "a"), ("010", "d"), ("011", "f"), ("012", "e")}
LINK = "link shop.csv catalogue.csv --right-id code --match title=brand+product"


@pytest.fixture(autouse=True)
def files(run):
    Path("shop.csv").write_text(SHOP, encoding="utf-8")
    Path("catalogue.csv").write_text(CATALOGUE, encoding="utf-8")


def pairs_of(outcome):
    return {(row["left"], row["right"]) for row in outcome.rows()}


def test_two_files_are_linked_with_ids_and_reasons(run):
    outcome = run(f"{LINK} --keep title")
    assert pairs_of(outcome) == TRUE
    header = "left,right,probability,left_title,why_title,why_price,rivals"
    assert outcome.out.splitlines()[0] == header
    assert "Not compared" not in outcome.err
    assert "tables alone" in outcome.err and "Found 6 links, for 6 of 7 left records" in outcome.err


def test_a_linker_from_known_matches_applies_to_new_files(run):
    Path("known.csv").write_text("\n".join(map(",".join, sorted(TRUE))))
    assert "tables alone" not in run(f"{LINK} --pairs known.csv --save shop.linker").err
    Path("march.csv").write_text("price,sku,title\n60,x1,racket for tennis\n9,x2,Soap\n")
    assert pairs_of(run("link march.csv catalogue.csv --linker shop.linker")) == {("x1", "g")}


def test_one_to_one_and_the_threshold(run):
    assert len(run(f"{LINK} --threshold 0").rows()) > 7
    # With no threshold, the only two records that are left over may pair up as well.
    assert pairs_of(run(f"{LINK} --threshold 0 --one-to-one")) - {("013", "g")} == TRUE


def test_clusters_respect_known_pairs(run):
    Path("people.csv").write_text("name\nAnn Okafor\nTom Reyes\nOKAFOR Ann\nreyes tom\nBo Lind\n")
    rows = run("link people.csv --clusters").rows()
    assert [(row["cluster"], row["size"]) for row in rows[:3]] == [*zip("121", "222", strict=True)]
    Path("known.csv").write_text("a,b,same\n1,3,no\n3,5,yes\n")
    rows = run("link people.csv --clusters --pairs known.csv").rows()
    assert [row["cluster"] for row in rows] == list("12323")


@pytest.mark.parametrize(
    "text",
    [
        "007,b,1\n008,a,0\n",
        "shop;catalogue;match\n007;b;yes\n009;d;\n008;a;no\n",
        "label,right_id,left_id\n1,b,007\n0,a,008\n",
    ],
)
@pytest.mark.filterwarnings("ignore:Pairs without a verdict")
def test_known_pairs_are_read_by_id(text):
    Path("known.csv").write_text(text)
    sides = nw.io.read_records("shop.csv"), nw.io.read_records("catalogue.csv", id="code")
    pairs, same = nw.io.read_links("known.csv", *sides)
    assert (pairs.tolist(), same.tolist()) == ([[0, 1], [1, 0]], [True, False])


@pytest.mark.parametrize(
    ("flags", "known", "message"),
    [
        ("--pairs known.csv", "7,b\n", "Did you mean '007'"),
        ("--pairs known.csv", "007,b,maybe\n", "'maybe' is not a verdict"),
        ("--pairs known.csv", "left,right,same\n007,b,\n", "no pair has a verdict"),
        ("--pairs known.csv", "b,007\n", "left table's id comes first"),
        ("--clusters", "", "one table"),
        ("--match price", "", "LEFT=RIGHT"),
        ("--keep titel", "", "Did you mean 'title'"),
        ("--linker shop.csv", "", "A saved linker has its columns"),
        ("-o shop.csv", "", "shop.csv"),
    ],
)
def test_mistakes_are_named(run, flags, known, message):
    Path("known.csv").write_text(known)
    assert message in run(f"{LINK} {flags}", status=1).err
    assert Path("shop.csv").read_text(encoding="utf-8") == SHOP
