import json
import shutil
import subprocess
import sys
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import nearwise as nw
from nearwise._link.fields import Field
from nearwise.exceptions import MetricFileError, StaleFileError

TRUTH = [*range(1, 121), *range(1, 31)]


def entity_of(deduplicator):
    return dict(zip(deduplicator.ids.tolist(), deduplicator.entity_ids_.tolist(), strict=True))


def test_duplicates_share_an_entity_and_no_record_is_lost(customers, people):
    assert customers.entity_ids_.tolist() == TRUTH
    assert list(customers.schema.kinds) == ["name", "street", "phone", "town"]
    merged = customers.merged()
    assert merged.columns == ["entity", "n_records", "records", "name", "street", "phone", "town"]
    assert merged["name"].to_list() == people.name[:120].tolist()
    assert sorted("; ".join(merged["records"]).split("; ")) == people.id.tolist()
    assert customers.records().drop("entity").rows() == list(people.itertuples(index=False))


def test_new_records_join_or_start_entities_and_renumber_nothing(customers, people, newcomers):
    today = pd.concat(
        [people[50:51].assign(id="again"), newcomers[:2], newcomers[:1].assign(id="twin")]
    )
    assert customers.match(today.drop(columns="id"))["entity"].to_list() == [51, None, None, None]
    assert customers.match(today[:1]).row(0) == (51, "C050", pytest.approx(1, abs=0.1))
    assert len(customers) == 150
    assert customers.add(today.rename(columns=str.upper)).tolist() == [51, 121, 122, 121]
    assert customers.entity_ids_[:150].tolist() == TRUTH
    assert customers.add(today[:0]).tolist() == [] and len(customers.match(today[:0])) == 0


def test_a_list_that_grows_in_batches_ends_as_it_would_in_one_run(people):
    growing = nw.Deduplicator().fit(people.drop(columns="id")[:40])
    for start in range(40, 150, 30):
        growing.add(people.drop(columns="id")[start : start + 30])
    assert growing.entity_ids_.tolist() == TRUTH
    assert growing.ids.tolist() == list(range(150))


def test_a_record_that_joins_two_entities_leaves_the_older_id(customers, people, newcomers):
    customers.set_params(always=["phone = query.phone", "lower(street) = lower(query.street)"])
    bridge = newcomers[:1].assign(phone=people.phone[90], street=people.street[70].upper())
    assert customers.add(bridge).tolist() == [71]
    assert customers.merges_.rows() == [(91, 71)]
    customers.judge([("C070", "C040")])
    assert customers.merges_.rows() == [(91, 41), (71, 41)]
    assert customers.add(newcomers[1:2]).tolist() == [121]


def test_a_replaced_record_is_matched_afresh_and_its_entity_keeps_its_id(customers, people):
    changed = people.iloc[[60, 61]].assign(id=["C000", "C061"], town="Deal")
    assert customers.add(changed, replace=True).tolist() == [61, 62]
    assert entity_of(customers)["C120"] == 1
    assert len(customers) == 150 and len(customers.merges_) == 0
    assert customers.records()["town"].to_list().count("Deal") == 2


def test_verdicts_stand_through_additions_erasure_saving_and_refits(customers, people, tmp_path):
    customers.judge([("C000", "C120"), ("C050", "C051"), ("C051", "C052")], [False, True, True])
    customers.add(people[:1].assign(id="third"))
    customers.remove(["C051"]).save(tmp_path / "saved")
    for each in (customers, nw.Deduplicator.load(tmp_path / "saved").refit()):
        found = entity_of(each)
        assert found["C000"] != found["C120"]
        assert found["C050"] == found["C052"] == 51
        assert [found[f"C{i:03}"] for i in range(121, 150)] == list(range(2, 31))
    assert len({*entity_of(customers.judge([("C120", "C000")])).values()}) == 118


def test_verdicts_that_contradict_each_other_are_refused(customers):
    with pytest.raises(ValueError, match="'C040' and 'C042' are judged to differ"):
        customers.judge([("C040", "C041"), ("C041", "C042"), ("C040", "C042")], [1, 1, 0])
    assert customers.entity_ids_.tolist() == TRUTH


def test_a_never_rule_holds_for_whole_groups_and_gives_way_only_to_a_person(people):
    # The record without a date resembles both of the others, and must not bring them together.
    rows = pd.concat([people, people[:1].assign(id="blank")], ignore_index=True)
    rows["born"] = ["1970-05-01", *["unknown"] * 119, "1971-05-01", *["1980-01-02"] * 29, None]
    rules = {"never": "born < query.born", "always": "phone = query.phone"}
    ruled = nw.Deduplicator(id="id", ignore=["born"], **rules).fit(rows)
    found = entity_of(ruled)
    assert found["C000"] != found["C120"] and found["blank"] in (found["C000"], found["C120"])
    assert found["C001"] == found["C121"]
    found = entity_of(ruled.judge([("C000", "C120")]))
    assert found["C000"] == found["C120"] == found["blank"]


@pytest.mark.parametrize("seed", range(4))
def test_random_rules_and_verdicts_are_all_obeyed(seed, customers, monkeypatch):
    """Whatever the linker says, no entity has two colours unless a person said so."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"colour": rng.choice(["red", "blue", None, None], 60), "key": rng.integers(0, 150, 60)}
    )

    rows["name"] = "x"

    def guesses(linker, table, rows, n_kept):
        pairs = np.unique(np.sort(rng.integers(0, len(table), (150, 2))), axis=0)
        pairs = pairs[
            (pairs[:, 0] < pairs[:, 1]) & (rows is None or np.isin(pairs, rows).any(axis=1))
        ]
        return pairs, rng.random(len(pairs)) ** 0.3

    monkeypatch.setattr(nw.Linker, "fit", lambda self, *_: self._adopt(customers.linker_._model))
    monkeypatch.setattr(nw.Linker, "_pairs", guesses)
    ruled = nw.Deduplicator(never="colour <> query.colour", always="key = query.key", threshold=0.3)
    ruled.fit(rows[:40]).judge([(0, 1), (2, 3), (4, 5)], [True, False, False])
    ruled.add(rows[40:])
    for entity in (ruled.entity_ids_, ruled.refit().entity_ids_):
        assert entity[0] == entity[1] and entity[2] != entity[3] and entity[4] != entity[5]
        colours = rows.drop(1).groupby(np.delete(entity, 1)).colour.nunique()
        assert colours.max() == 1 and np.bincount(entity).max() > 2
        for _, twins in rows.groupby("key"):
            joined = rows[np.isin(entity, entity[twins.index])]
            is_kept_apart = joined.colour.nunique() > 1 or joined.index.min() < 6
            assert len(set(entity[twins.index])) == 1 or is_kept_apart


def test_each_cell_is_chosen_by_its_rule_and_has_a_source(people):
    own = pd.DataFrame(
        {
            "id": ["a", "b", "c", "d"],
            "name": ["J Smith", "j smith", "John Smith", "J Smith"],
            "street": ["1 High St", "1 High Street", "n/a", "n/a"],
            "town": ["Ely", "Ayr", "Rye", None],
            "spent": ["$9", "$1,200.00", "$70", None],
            "seen": ["03/01/2021", "25/12/2023", "01/06/2022", "13/01/2024"],
            "phone": "0123 456",
            "entity": "mine",
        }
    )
    merging = nw.Deduplicator(id="id", always="phone = query.phone", dated_by="seen")
    merging.fit(pd.concat([own, people[:60]]))
    assert merging.merged().row(0)[3:6] == ("J Smith", "1 High Street", "Ely")
    merging.set_params(
        merge={"name": "fullest", "town": "newest", "spent": "largest", "seen": "oldest"}
    )
    cells = ("John Smith", "1 High Street", "Ayr", "$1,200.00", "03/01/2021", "0123 456", "mine")
    assert merging.merged().row(0) == (1, 4, "a; b; c; d", *cells)
    assert merging.sources().row(0) == (1, *"cbbbaaa")
    assert merging.sources().row(1, named=True)["spent"] is None
    assert merging.merged().columns[-1] == "entity_"


def test_review_asks_about_doubts_until_a_verdict_or_a_rule_settles_them(customers, people):
    pairs = np.array([[40, 41], [42, 43], [44, 45], [0, 120], [46, 47]])
    chances = np.array([0.2, 0.45, 0.001, 0.7, 0.1])
    customers._fitted = replace(customers._fitted, pairs=pairs, probabilities=chances)
    sheet = customers.review()
    assert sheet["left", "merged"].rows() == [("C042", 0), ("C000", 1), ("C040", 0), ("C046", 0)]
    assert sheet.row(0, named=True)["right_name"] == people.name[43]
    customers.judge([("C042", "C043"), ("C000", "C120")], [False, True])
    customers.set_params(never="id = 'C047'")
    assert customers.review()["left"].to_list() == ["C040"]


def test_an_erased_or_replaced_record_is_in_no_file(customers, people, newcomers, tmp_path):
    def contents():
        files = list((tmp_path / "saved").iterdir())
        cells = [pl.read_parquet(file).rows() for file in files if file.suffix == ".parquet"]
        linker = nw.Deduplicator.load(tmp_path / "saved").linker_._model
        return f"{[file.read_bytes() for file in files]}{cells}{linker}".lower()

    traces = [
        each.lower() for each in ("C077", people.name[77][:6], people.phone[77], people.name[78])
    ]
    customers.judge([("C077", "C076")], [False]).save(tmp_path / "saved")
    assert all(trace in contents() for trace in traces)
    customers.remove(["C077"]).add(newcomers[:1].assign(id="C078"), replace=True)
    customers.save(tmp_path / "saved")
    assert [trace for trace in traces if trace in contents()] == []
    assert len(customers.remove(customers.ids).merged()) == 0
    customers.save(tmp_path / "saved")
    assert nw.Deduplicator.load(tmp_path / "saved").add(people[:1]).tolist() == [121]


@pytest.mark.skipif(sys.platform == "win32", reason="It needs fork.")
def test_a_kill_at_any_step_leaves_the_old_entities_or_the_new(customers, tmp_path):
    customers.save(tmp_path / "saved")
    script = Path(__file__).parents[1] / "serving" / "index_writer.py"
    subprocess.run(
        [sys.executable, script, "kill_entities", tmp_path / "saved"], check=True, timeout=120
    )
    old, new = customers.records().rows(), customers.remove(["C001"]).records().rows()
    found = [nw.Deduplicator.load(each).records().rows() for each in tmp_path.glob("saved-*")]
    assert found.count(old) > 5 and found.count(new) > 5
    assert found.count(old) + found.count(new) == len(found)


def test_a_failed_or_stale_save_leaves_the_folder_as_it_was(customers, tmp_path, monkeypatch):
    path = tmp_path / "saved"
    customers.save(path)
    other, before = copy(customers), sorted(path.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr("nearwise._index.folder.atomic_write", lambda _: open("/", "wb"))  # noqa: SIM115
        with pytest.raises(OSError, match="as it was"):
            copy(customers).remove(["C001"]).save(path)
    assert sorted(path.iterdir()) == before
    customers.remove(["C002"]).save(path)
    with pytest.raises(StaleFileError):
        other.save(path)
    with pytest.raises(FileExistsError):
        nw.NeighborIndex(nw.Metric([[1]]), [[0]]).save(path)
    assert_array_equal(nw.Deduplicator.load(path).ids, customers.ids)
    name = json.loads((path / "entities.json").read_text())["name"]
    (path / f"{name}.pairs.parquet").write_bytes(b"")
    with pytest.raises(MetricFileError, match="damaged"):
        nw.Deduplicator.load(path)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d, rows: d.add(rows[:1]), "already: 'C000'"),
        (lambda d, rows: d.add(rows[:2].assign(id="x")), "more than once"),
        (lambda d, rows: d.match(rows.rename(columns={"phone": "phone2"})), "meant to be 'phone'"),
        (lambda d, rows: d.remove(["C001", "nobody"]), "No record has the id 'nobody'"),
        (lambda d, rows: d.judge(["C001", "C002"]), "two ids in each row"),
        (lambda d, rows: d.judge([("C001", "C002")], ["no"]), "True or False"),
        (lambda d, rows: d.set_params(always="name < query.name").refit(), "a column agrees"),
        (lambda d, rows: d.set_params(never="nam <> query.nam").refit(), "never= .* mean 'name'"),
        (lambda d, rows: d.set_params(merge={"name": "best"}).merged(), "Choose from"),
        (lambda d, rows: d.set_params(dated_by="town").merged(), "dates or numbers"),
        (lambda d, rows: d.fit(rows[:0]), "empty"),
        (lambda d, rows: d.fit(np.eye(3)), "named columns"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, cause, customers, people):
    with pytest.raises(ValueError, match=cause):
        call(customers, people)
    assert customers.entity_ids_.tolist() == TRUTH


def test_format_1_still_opens(tmp_path):
    """The first 40 members of the examples, where M004 was judged to be M005, and M006 erased."""
    path = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "entities-1", tmp_path / "copy")
    saved = nw.Deduplicator.load(path)
    assert (len(saved), saved.never, saved.merges_.rows()) == (39, "born <> query.born", [(5, 4)])
    assert saved.merged().row(3)[:3] == (4, 2, "M004; M005")
    assert saved.add(
        saved.records().drop("entity")[:1].with_columns(member_id=pl.lit("x"))
    ).tolist() == [1]
    assert entity_of(saved.refit())["M005"] == 4


def test_kept_records_are_read_once_however_often_others_are_matched_or_added(
    customers, people, newcomers, tmp_path, monkeypatch
):
    customers.save(tmp_path / "saved")
    loaded, read, sizes = nw.Deduplicator.load(tmp_path / "saved"), Field.read, []
    assert loaded.match(people[3:4])["entity"].to_list() == [4]
    monkeypatch.setattr(Field, "read", lambda f, t, side: sizes.append(len(t)) or read(f, t, side))
    assert loaded.add(newcomers).tolist() == [*range(121, 127)]
    assert loaded.match(newcomers[2:3])["entity"].to_list() == [123]
    assert max(sizes) == len(newcomers)
    assert loaded.remove(["N2"]).match(newcomers[2:3])["entity"].to_list() == [None]


def test_a_blank_record_and_an_exact_copy_can_be_added(customers, people):
    blank = pd.DataFrame({name: [None] for name in people}).assign(id="B")
    assert customers.add(blank).tolist() == [121]
    assert customers.add(people[50:51].assign(id="T")).tolist() == [51]
