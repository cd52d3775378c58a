"""Finding duplicates with no known pairs: the rate, large groups, look-alikes and odd cells."""

import copy
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearwise as nw
from benchmarks._records import generate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SYLLABLES = ["ba", "ko", "ri", "mel", "tan", "du", "sor", "vi", "la", "ne", "gor", "pim"]


def words(rng, n, length):
    return ["".join(rng.choice(SYLLABLES, length)) for _ in range(n)]


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "first": rng.choice(words(rng, 60, 2), n),
            "last": rng.choice(words(rng, n // 2, 3), n),
            "street": [f"{rng.integers(1, 200)} {word} Road" for word in words(rng, n, 2)],
            "town": rng.choice(words(rng, 8, 3), n),
        }
    )


def links(left, right=None):
    return nw.Linker().fit(left, right).link(left, right).select("left", "right").rows()


def groups(table, **known):
    return nw.Linker().fit(table, **known).cluster(table)


@pytest.fixture(scope="module")
def dirty():
    left, right, *entities = generate("people", 250, copies=3, seed=5)
    table = pl.concat([left, right])
    return table, np.concatenate(entities), nw.Linker().fit(table)


def test_a_clean_list_stays_as_it_is_and_a_dirty_one_is_merged(dirty):
    table, entities, linker = dirty
    found, wanted = (
        np.triu(each[:, None] == each, 1) for each in (linker.cluster(table), entities)
    )
    assert 2 * (found & wanted).sum() / (found.sum() + wanted.sum()) > 0.9
    clean = table[np.unique(entities, return_index=True)[1]]
    # A third are relatives at one address, of whom some lack the very cells that differ.
    assert len(set(groups(clean))) >= 0.97 * len(clean)


def test_probabilities_add_up_to_the_number_of_matches(dirty):
    table, entities, linker = dirty
    pairs, chances = linker._pairs(table)
    same = np.equal(*entities[pairs].T)
    assert chances.sum() == pytest.approx(same.sum(), rel=0.1)
    assert same[chances > 0.9].mean() > 0.95


@pytest.mark.parametrize("known", [{}, {"pairs": [(i, 300 + i) for i in range(40)]}])
def test_copies_are_not_each_others_rivals(known):
    table = people(300)
    found = groups(pd.concat([table, table[:40], *[table[50:51]] * 7]), **known)
    assert (found[340:] == found[50]).all() and len(set(found)) == 300


def test_a_group_may_have_far_more_records_than_a_record_has_candidates():
    # Namesakes are left out, since they could well be one person who has moved.
    table, rng = people(320).drop_duplicates(["first", "last"])[:300], np.random.default_rng(1)
    copies = table.iloc[[0] * 80].to_numpy().copy()
    for cells in copies:
        column = rng.integers(4)
        at = rng.integers(len(cells[column]))
        cells[column] = cells[column][:at] + rng.choice(list("xyz")) + cells[column][at + 1 :]
    found = groups(pd.concat([table, pd.DataFrame(copies, columns=table.columns)]))
    assert (found[300:] == found[0]).all() and len(set(found)) == 300


@pytest.mark.parametrize("n_duplicates", [0, 60])
def test_relatives_are_not_duplicates(n_duplicates):
    table = people(1000)
    names = ["Ann", "Joseph", "Ruth", "Peter", "Edith", "Hugh", "Zoe", "Oscar", "Maud", "Fritz"]
    relatives = table[:100].assign(first=names * 10)
    found = links(pd.concat([table, relatives, table[500 : 500 + n_duplicates]]))
    assert sorted(found) == [(500 + i, 1100 + i) for i in range(n_duplicates)]


@pytest.mark.parametrize("filler", ["unknown", "000-000-0000", "1900-01-01", "bitte nachfragen"])
def test_a_shared_placeholder_is_no_match(filler):
    table = people(400)
    table.loc[(table.index < 30) | (table.index >= 370), ["last", "street"]] = filler
    found = links(table[:250], table[150:])
    true = sum(a == b + 150 for a, b in found)
    assert true == 100 and len(found) - true <= 5


def test_records_of_nothing_but_placeholders_are_never_linked():
    table = {"name": ["Unknown", "unknown", "Ann Lee"], "born": ["1900-01-01"] * 2 + ["1980-02-03"]}
    assert groups(table).tolist() == [0, 1, 2]


def test_one_word_names_survive_one_slip():
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("абвгдежзиклмнопрстуф"), 8)) for _ in range(300)]
    found = links({"name": names[:200]}, {"name": [name[:4] + name[5:] for name in names[100:]]})
    assert sorted(found) == [(100 + i, i) for i in range(100)]


def test_one_slip_in_the_only_rare_word():
    towns = ["Cortland", "Albany", "Buffalo", "Oswego", "Geneseo", "Potsdam", "Oneonta", "Delhi"]
    left = {"name": [f"SUNY {town}" for town in towns]}
    right = {"name": ["SUNY Cortalnd", "SUNY Albany", "SUNY Canton", "SUNY Buffalo"]}
    assert sorted(links(left, right)) == [(0, 0), (1, 1), (2, 3)]


def test_signs_tell_texts_apart():
    names = ["C++", "C#", "C", "A+", "A-", "-5 bar", "5 bar", "★", "★★★"]
    assert sorted(links({"name": names}, {"name": names[::-1]})) == [(i, 8 - i) for i in range(9)]
    assert len(set(groups({"name": names}))) == len(names)


def test_a_counter_is_compared_only_if_the_cells_show_that_both_tables_share_it():
    amounts = np.random.default_rng(0).choice([10, 20, 50], 100)
    left = pd.DataFrame({"invoice": np.arange(1001, 1101), "amount": amounts})
    assert sorted(links(left, left[::-1])) == [(i, 99 - i) for i in range(100)]
    renumbered = left[::-1].assign(invoice=np.arange(1001, 1101))
    assert list(nw.Linker().fit(left, renumbered).columns_) == ["amount"]


def test_answers_stand_in_a_saved_linker_whatever_the_order_of_the_rows(tmp_path):
    table = people(100)
    table = pd.concat([table, table[:10].assign(town=None)], ignore_index=True)
    lesson = nw.Linker().lesson(table)
    lesson.tell(20, alike=[30])
    lesson.tell(0, different=[100])
    lesson.save(tmp_path / "taught.linker")
    linker = nw.Linker.load(tmp_path / "taught.linker")
    found = linker.cluster(table[::-1])[::-1]
    assert found[20] == found[30] and found[0] != found[100] and found[1] == found[101]
    assert linker.link(table).row(0)[:3] == (20, 30, 1)


def test_a_few_rows_are_matched_as_in_a_whole_run(dirty):
    table, _, linker = dirty
    pairs, chances = linker._pairs(table)
    for rows in ([260], range(470, 500)):
        wanted = pairs[np.isin(pairs, rows).any(axis=1) & (chances > 0.9)]
        some, own = copy.copy(linker)._pairs(table, list(rows))
        assert np.isin(some, rows).any(axis=1).all()
        assert {*map(tuple, wanted)} <= {*map(tuple, some[own > 0.5])}
    assert len(wanted) > 10


def test_long_lists_of_candidates_are_refused_at_once_for_large_tables():
    with pytest.raises(ValueError, match="n_candidates= can be at most 500; got 1,000"):
        nw.Linker(n_candidates=1000).fit({"name": [f"n{i}" for i in range(4000)]})


def test_a_long_link_reports_progress(monkeypatch, capsys):
    monkeypatch.setattr("nearwise._link.work._SECONDS_BETWEEN_LINES", -1)
    nw.Linker(verbose=True).fit(people(50))
    assert "Finding candidates: 50 of 50" in capsys.readouterr().err


def test_marks_follow_the_comparison():
    columns = ["name", "phone", "item", "code", "balance"]
    cells = [
        ("Li Chen Jr", "(555) 123-4567", "24 port switch KT-200", None, 209105.76),
        ("CHEN, Li", "5551234567", "24-port switch", "kt200", 209105.51),
        ("Li Chen", "(555) 123-4568", "48 port switch", "kt300", 209105.76),
    ]
    lesson = nw.Linker().lesson(pl.DataFrame(cells, columns, orient="row"))

    def marked(a, b):
        both = lesson.differences(a, b).values()
        return [[text for cell in both for text, mark in cell[side] if mark] for side in (0, 1)]

    assert marked(0, 1) == [["Jr", "209105.76"], ["209105.51"]]
    assert marked(0, 2) == [["Jr", "(555) 123-4567", "24", "KT-200"], ["(555) 123-4568", "48"]]
    for a, b in combinations(range(3), 2):
        pieces = lesson.differences(a, b)["item"]
        assert ["".join(text for text, _ in each) for each in pieces] == [cells[a][2], cells[b][2]]


def test_two_surprising_answers_settle_their_own_pairs_and_no_others():
    table = people(120)
    table = pd.concat([table, table[:30].assign(street=table.street.str[:-2])])
    found = groups(table, pairs=[(0, 120), (50, 52)], same=[False, True])
    assert found[0] != found[120] and found[50] == found[52]
    assert (found[1:30] == found[121:]).all() and len(set(found)) == 120
