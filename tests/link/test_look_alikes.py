"""Things that resemble each other and are not the same: variants, branches and relatives."""

import numpy as np
import polars as pl
import pytest

import nearwise as nw
from nearwise._link.rates import N_PATTERNS, Rates, patterns_of
from nearwise._link.similarity import BLANK, DIFFERENT, EQUAL, SLIP

LETTERS = list("abcdeghiklmnoprstu")


def words(rng, n):
    return ["".join(rng.choice(LETTERS, rng.integers(5, 9))) for _ in range(n)]


def mistyped(text):
    return text[:2] + text[3:]


def links(left, right=None):
    return set(nw.Linker().fit(left, right).link(left, right).select("left", "right").rows())


def test_another_model_of_a_product_is_no_match_even_if_the_right_one_is_missing():
    rng = np.random.default_rng(0)
    brands, traits, colours = words(rng, 20), words(rng, 150), words(rng, 8)
    left, right, truth = [], [], set()
    for family, line in enumerate(words(rng, 150)):
        brand, title = rng.choice(brands), " ".join([line, *rng.choice(traits, 4)])
        models = [f"{line[:2]}{number}" for number in rng.choice(900, 4, replace=False) + 100]
        variants = list(zip(models, rng.choice(colours, 4, replace=False), strict=True))
        left.append((f"{brand} {title} {variants[0][1]}", brand, models[0]))
        is_sold = family % 5 < 3
        truth |= {(family, len(right))} if is_sold else set()
        for model, colour in variants[not is_sold :]:
            right.append((f"{title} {rng.choice(traits)} {colour} {model}", brand, model))
    columns = ["title", "brand", "model"]
    found = links(*(pl.DataFrame(rows, columns, orient="row") for rows in (left, right)))
    assert truth <= found and len(found - truth) <= 2


def test_branches_of_a_firm_stay_apart_while_its_mistyped_records_merge():
    rng = np.random.default_rng(1)
    names, towns = words(rng, 300), words(rng, 30)
    firms = [
        (f"{name} Ltd", f"{rng.integers(1, 99)} {street} Road", rng.choice(towns), str(phone))
        for name, street, phone in zip(
            names + names[:100], words(rng, 400), rng.integers(10**6, 10**7, 400), strict=True
        )
    ]
    firms += [(mistyped(name), *rest) for name, *rest in firms[80:120]]
    table = pl.DataFrame(firms, ["firm", "street", "town", "phone"], orient="row")
    assert links(table) == {(80 + i, 400 + i) for i in range(40)}


@pytest.mark.parametrize("header", ["first", "imię"])
def test_first_names_tell_relatives_apart_under_any_header(header):
    rng = np.random.default_rng(2)
    names = ["Anna", "Jan", "Maria", "Piotr", "Ewa", "Tomasz", "Zofia", "Adam", "Julia", "Marek"]
    first, surnames, streets = rng.integers(10, size=500), words(rng, 500), words(rng, 500)
    rows = [(names[first[i]], surnames[i], f"{streets[i]} {i % 70}") for i in range(500)]
    rows += [(names[first[i] - 3], *rows[i][1:]) for i in range(60)] + rows[100:130]
    table = pl.DataFrame(rows, [header, "nazwisko", "ulica"], orient="row")
    assert links(table) == {(100 + i, 560 + i) for i in range(30)}


def test_things_that_are_only_measured_are_not_merged_for_being_close():
    rng = np.random.default_rng(3)
    size = rng.choice([0.3, 0.4, 0.5, 0.7, 1.0], 1500)
    table = pl.DataFrame(
        {"weight": size, "price": (5000 * size**2).astype(int) + 50 * rng.integers(9, size=1500)}
        | {grade: rng.choice(words(rng, 4), 1500) for grade in ("cut", "colour", "clarity")}
        | {side: rng.normal(6 * size ** (1 / 3), 0.1).round(2) for side in "xyzw"}
    )
    table = pl.concat([table, table[:10]])
    groups = nw.Linker().fit(table).cluster(table)
    assert (groups[1500:] == groups[:10]).all() and len(set(groups)) >= 1495


def test_a_pattern_has_a_bit_for_each_conflict_and_none_for_a_slip_or_a_blank():
    levels = np.array([[EQUAL, SLIP, BLANK], [DIFFERENT, EQUAL, DIFFERENT]], np.uint8)
    assert patterns_of(levels).tolist() == [0, 0b101]


def test_independent_mistakes_do_not_explain_a_pattern_of_relatives():
    matches, pairs = np.zeros((2, N_PATTERNS))
    matches[:4] = 8100, 900, 900, 100  # Each of two fields is wrong in a tenth of the matches.
    pairs[:4] = matches[:4] + np.array([0, 0, 0, 1900])
    explained = np.exp(4 * Rates(None, None, None, np.array([matches, pairs]), 0).by_pattern()[0])
    assert explained[:4] == pytest.approx([1, 1, 1, 100 / 2000], rel=0.02)
