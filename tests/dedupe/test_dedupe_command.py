import re
from pathlib import Path

import pandas as pd
import pytest

import nearwise as nw
from tests.cli import conftest

run = conftest.run


def entities():
    saved = nw.Deduplicator.load("c.entities")
    return dict(zip(saved.ids.tolist(), saved.entity_ids_.tolist(), strict=True))


@pytest.fixture
def saved(run, customers):
    customers.save("c.entities")


def test_a_list_without_ids_is_cleaned_and_then_added_to(run, people, newcomers):
    people.drop(columns="id").to_csv("c.csv", index=False)
    told = run("dedupe c.csv -o clean.csv --records r.csv --sources s.csv --save c.entities").err
    assert "150 records are of 120 different things" in told
    clean, records, sources = (
        pd.read_csv(f"{name}.csv", dtype=str) for name in ("clean", "r", "s")
    )
    assert clean.records[0] == "1; 121" and clean.phone.tolist() == people.phone[:120].tolist()
    assert records.entity[120:].tolist() == records.record[:30].tolist()
    assert sources.name.tolist() == clean.entity.tolist()
    pd.concat([newcomers[:1], people[7:8]]).drop(columns="id").to_csv("t.csv", index=False, sep=";")
    assert [line["entity"] for line in run("dedupe c.entities t.csv --check").rows()] == ["", "8"]
    assert len(entities()) == 150
    added = run("dedupe c.entities t.csv").rows()
    assert [(line["record"], line["entity"]) for line in added] == [("151", "121"), ("152", "8")]
    assert run("dedupe c.entities --remove 151 --json").json()["entities"] == 120
    assert 151 not in entities() and entities()[152] == 8


@pytest.mark.parametrize("sheet", ["doubts.csv", "doubts.xlsx"])
def test_a_sheet_is_filled_in_and_handed_back(run, saved, sheet, monkeypatch):
    monkeypatch.setattr("nearwise._link.groups._DOUBTFUL", (0, 1))
    run(f"dedupe c.entities --review {sheet}")
    is_csv = sheet.endswith("csv")
    doubts = nw.io.read_table(sheet).frame.to_pandas().astype({"same": object})
    assert "no pair has a verdict" in run(f"dedupe c.entities --answers {sheet}", status=1).err
    join = doubts.index[doubts.merged.astype(str).str.lower() == "false"][0]
    doubts.loc[join, "same"] = "Yes"
    doubts = pd.concat(
        [doubts, pd.DataFrame([{"left": "C003", "right": "C123", "same": "no"}])], ignore_index=True
    )
    (doubts.to_csv if is_csv else doubts.to_excel)(sheet, index=False)
    assert "is now part of entity" in run(f"dedupe c.entities --answers {sheet}").err
    found = entities()
    assert found[doubts.left[join]] == found[doubts.right[join]]
    assert found["C003"] != found["C123"]


def test_the_teaching_pages_answers_are_obeyed(run, saved, people):
    people.to_csv("c.csv", index=False)
    answers = nw.io.AnswerFile("c.answers.csv", nw.io.read_records("c.entities"))
    answers.update(40, {41: nw.io.Answer(40, 41, True)})
    answers.update(0, {120: nw.io.Answer(0, 120, False)})
    run("dedupe c.entities --answers c.answers.csv")
    first = {
        line["id"]: line["entity"]
        for line in run("dedupe c.csv --answers c.answers.csv --records -").rows()
    }
    for found in (first, entities()):
        assert found["C040"] == found["C041"] and found["C000"] != found["C120"]


def test_a_new_rule_regroups_saved_entities_and_is_remembered(run, saved, people):
    assert "now: 30" in run("dedupe c.entities --never", "name <> query.name").err
    people[:1].assign(id="C150", name=people.name[0] + "x").to_csv("t.csv", index=False)
    assert run("dedupe c.entities t.csv").rows()[0]["entity"] == "151"


def test_misuse_is_named_and_changes_nothing(run, saved, people):
    people.to_csv("c.csv", index=False)
    before = Path("c.entities/entities.json").read_text()
    for line, words in {
        "c.csv c.csv": "nearwise link",
        "c.csv --save c.entities": "ids and verdicts would be lost",
        "c.csv --save c.csv": "kept in a folder",
        "c.csv --never nam<>query.name": "--never names the column 'nam'",
        "c.csv --merge name": "COLUMNS=RULE",
        "c.csv --merge nam=newest": "--merge names the column 'nam'",
        "c.entities c.csv": "pass --replace",
        "c.entities --check": "need a file",
        "c.entities c.csv --check --remove C001": "changes nothing",
        "c.entities --remove C001 --remove C999": "No record has the id 'C999'",
        "c.entities --remove C001 -o clean.npy": "only numbers",
        "c.entities --id name": "keep the ids",
    }.items():
        assert words in run(f"dedupe {line}", status=1).err
    assert Path("c.entities/entities.json").read_text() == before


def test_the_page_counts_explains_and_flags_a_giant_group(run, people):
    # One phone number for 12 strangers, as a shop's own number would be.
    rows = people.assign(phone=people.phone.mask(people.index.isin(range(60, 72)), "0800 123456"))
    rows.loc[[60, 0, 120], "town"] = "<script>Ely"
    rows.to_csv("c.csv", index=False)
    run("dedupe c.csv --report r.html --always", "phone = query.phone")
    large, examples = Path("r.html").read_text(encoding="utf-8").split("<h2>Examples")
    assert re.findall(r'class="big">(\d+)', large)[:3] == ["150", "109", "41"]
    assert re.findall("<h3>(.*?)<", large) == ["Entity 61: 12 records"]
    assert large.count("A rule joins it to") == 12
    assert "&lt;script&gt;Ely" in large and "<script" not in large + examples
    run("dedupe c.csv --report r.html")
    assert re.search(r"Like C\d+: \d+%\. For: [a-z, ]*street", Path("r.html").read_text("utf-8"))
