"""Which pairs are candidates, and that records read in two parts equal those read whole."""

import numpy as np
import polars as pl
import pytest

import nearwise as nw
from benchmarks._records import generate
from nearwise._link.candidates import CandidatePairs
from nearwise._link.pairing import choose_fields
from nearwise._link.records import Records
from nearwise._link.tokens import VIEWS
from nearwise._link.vectors import TokenVectors, key_vectors
from nearwise._link.work import Work
from nearwise.tables._rows import as_table


def records_of(*frames):
    tables = list(map(as_table, frames))
    return Records(choose_fields(tables, {}, (), {}), tables)


@pytest.fixture(scope="module")
def firms():
    """With amounts, blanks, and exact copies of early records among the last."""
    frame = pl.concat(generate("companies", 100)[:2]).with_columns(pl.col("staff") / 3)
    return records_of(pl.concat([frame, frame[:5]]))


@pytest.mark.parametrize("n_earlier", [1, 120, 204])
def test_records_that_are_read_in_two_parts_equal_those_read_whole(firms, n_earlier):
    earlier = Records(firms.fields, [firms.tables[0][:n_earlier]])
    for view in VIEWS:
        earlier.bags(view)
    parts = Records(firms.fields, firms.tables, earlier)
    for name in ("values", "is_blank", "rarity", "ranks", "originals", "fingerprints"):
        np.testing.assert_array_equal(getattr(parts, name), getattr(firms, name))
    for view in VIEWS:
        a, b = parts.bags(view), firms.bags(view)
        assert dict(zip(a.vocabulary, a.counts, strict=True)) == dict(
            zip(b.vocabulary, b.counts, strict=True)
        )
    pairs = np.random.default_rng(0).integers(firms.count, size=(500, 2))
    a, b = (CandidatePairs(each, 10, Work()).compare(pairs) for each in (parts, firms))
    assert a.cosines == pytest.approx(b.cosines, abs=1e-5)
    assert np.abs(a.measures.astype(int) - b.measures).max() <= 1


def test_earlier_records_that_differ_from_the_first_rows_are_passed_over(firms):
    earlier = Records(firms.fields, [firms.tables[0][1:50]])
    assert (Records(firms.fields, firms.tables, earlier).fingerprints == firms.fingerprints).all()


def test_the_vectors_for_a_few_records_give_them_the_same_products(firms):
    tokens, rows = TokenVectors(firms), np.array([3, 150, 199])
    whole = tokens.of(None).toarray()
    assert np.linalg.norm(whole, axis=1) == pytest.approx(1, abs=1e-5)
    assert np.allclose(tokens.of(rows).toarray(), whole * np.isin(range(205), rows)[:, None])
    for vectors in (lambda r: tokens.rare(20, r), lambda r: key_vectors(firms, r)):
        few, every = ((X[rows] @ X.T).toarray() for X in (vectors(rows), vectors(None)))
        assert few == pytest.approx(every, abs=1e-5) and every.any()


def test_a_person_with_common_names_is_found_after_a_move_and_a_slip():
    rng = np.random.default_rng(0)

    def words(n):
        return np.array(["".join(each) for each in rng.choice([*"abdeiklmnorstu"], (n, 8))])

    first, last, streets, towns = words(60), words(60), words(40), words(40)
    names, homes = np.divmod(rng.permutation(3600)[:1500], 60), rng.integers(40, size=(2, 1500))
    # Everybody has some 37 neighbours, who share three of their five cells.
    left, right = (
        {"first": first[names[0]], "last": last[names[1]]}
        | {"street": streets[home], "town": towns[home], "area": towns[::-1][home]}
        for home in homes
    )
    right["last"] = [name[:-1] for name in right["last"]]
    links = nw.Linker().fit(left, right).link(left, right, threshold=0)
    assert (links["left"] == links["right"]).sum() > 0.98 * 1500


def test_equal_records_are_candidates_though_each_of_their_cells_is_common():
    cells = np.array(["red", "blue"])[np.arange(2048)[:, None] >> np.arange(11) & 1]
    left = pl.DataFrame(cells.tolist(), orient="row")
    pairs = CandidatePairs(records_of(left, left[[7, 1500]]), 10, Work()).pairs.tolist()
    assert [7, 2048] in pairs and [1500, 2049] in pairs


def test_very_many_records_get_fewer_candidates_and_keep_the_close_ones(firms, monkeypatch):
    usual = CandidatePairs(firms, 2, Work())
    monkeypatch.setattr("nearwise._link.candidates._VERY_MANY", 100)
    fewer = firms.keys(CandidatePairs(firms, 2, Work()).pairs)
    close = firms.keys(usual.pairs[usual.cosines(usual.pairs) > 0.5])
    assert {*close} < {*fewer} < {*firms.keys(usual.pairs)}
