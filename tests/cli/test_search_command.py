import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw

pytestmark = pytest.mark.usefixtures("fitted")


def matches(outcome):
    return [row["match"] for row in outcome.rows()]


def test_search_finds_the_nearest_other_rows_and_says_why(run, plants):
    distances = nw.load("p.metric").pairwise(plants)
    result = pd.DataFrame(run("search p.metric plants.csv -k 3 --why --json").json())
    nearest = distances.argsort(axis=1)[:, 1:4]
    assert result.match.tolist() == plants.tag.to_numpy()[nearest].ravel().tolist()
    assert result.species.tolist() == plants.species.to_numpy()[nearest].ravel().tolist()
    np.testing.assert_allclose(result.distance, np.sort(distances)[:, 1:4].ravel())
    shares = result.filter(like="share:")
    assert list(shares) == [f"share:{name}" for name in plants.columns[1:-1]]
    np.testing.assert_allclose(shares.sum(axis=1), result.distance)


def test_search_by_id_by_file_and_among_duplicates(run, plants):
    assert {row["query"] for row in run("search p.metric plants.csv -r 009").rows()} == {"009"}
    assert "Did you mean '009'" in run("search p.metric plants.csv -r 9", status=1).err
    plants[2:3].assign(tag="new", soil="clay", wild="TRUE").to_csv("q.csv", index=False)
    plants[2:3].assign(soil="löss", wild="TRUE").to_csv("one.csv", index=False)
    (match,) = run("search p.metric one.csv q.csv --why --json").json()
    assert (match["query"], match["match"]) == ("new", "009")
    assert match["share:soil"] == pytest.approx(match["distance"])
    plants.loc[[0] * 5].assign(tag=list("abcde")).to_csv("same.csv", index=False)
    rows = run("search p.metric same.csv -k 2").rows()
    assert len(rows) == 10
    assert all(row["query"] != row["match"] for row in rows)


@pytest.mark.parametrize(
    "flags",
    [
        ["--why"],
        ["new.csv", "--why", "--label", "soil", "--where", "soil = query.soil AND mass > 50"],
        ["new.csv", "-r", "008", "--where", "mass > 1000"],
        ["--radius", "0.3"],
        ["--like", "009", "--like", "012", "--unlike", "010"],
        ["new.csv", "--like", "007", "--unlike", "008", "-k", "2"],
    ],
)
def test_an_index_stands_for_its_metric_and_its_file(run, plants, flags):
    plants[:3].to_csv("new.csv", index=False)
    assert run("index p.metric plants.csv -o p.index --json").json()["rows"] == 90
    expected = run("search p.metric plants.csv", *flags)
    Path("plants.csv").unlink(), Path("p.metric").unlink()
    assert run("search p.index", *flags).out == expected.out


def test_filters_radius_and_examples_give_the_librarys_rows(run, plants):
    metric = nw.load("p.metric")
    ranked = plants.assign(distance=metric.pairwise(plants)[2]).sort_values("distance")[1:]
    found = run("search p.metric plants.csv -r 009 --where", "species <> query.species and wild")
    assert matches(found) == list(
        ranked[ranked.wild.eq("TRUE") & ranked.species.isin(["ash", "elm"])].tag[:5]
    )
    radius = ranked.distance[20:22].mean()
    assert matches(run(f"search p.metric plants.csv -r 009 --radius {radius}")) == list(
        ranked.tag[:21]
    )
    assert matches(run("search p.metric plants.csv --like 009")) == list(ranked.tag[:5])
    assert "no match: 90 of 90" in run("search p.metric plants.csv --radius 0").err


def test_an_ignored_column_sets_no_rows_apart_but_still_filters(run, plants):
    line = "search p.metric plants.csv -r 009 --ignore width --why --label soil --where"
    rows = run(line, "width < 0.5").rows()
    assert {row["share:width"] for row in rows} == {"0.0"}
    assert len(rows) == 5
    assert (plants.set_index("tag").width[[row["match"] for row in rows]] < 0.5).all()


def test_an_index_is_updated_and_re_embedded_in_place(run, plants):
    plants[:60].to_csv("first.csv", index=False)
    plants[50:].to_csv("more.csv", index=False, sep=";", decimal=",")
    run("index p.metric first.csv -o p.index")
    assert "pass --replace" in run("index p.index more.csv", status=1).err
    assert "holds 89 rows" in run("index p.index more.csv --replace --remove 007").err
    run("fit plants.csv --label species --id tag --ignore width -m standardised -o q.metric")
    run("index q.metric p.index")
    plants[1:].to_csv("left.csv", index=False)
    assert matches(run("search p.index")) == matches(run("search q.metric left.csv"))


def test_rows_without_ids_are_numbered_on_from_one(run):
    nw.Metric(np.eye(1)).save("plain.metric")
    np.save("rows.npy", [[0.0], [10], [11]])
    run("index plain.metric rows.npy -o n.index")
    run("index n.index rows.npy --remove 3")
    assert matches(run("search n.index -r 2 --where", "column1 > 5")) == ["5", "6"]


def test_whole_number_ids_from_python_match_a_files(run, plants):
    nw.NeighborIndex(nw.load("p.metric"), plants, ids=np.arange(7, 97)).save("p.index")
    assert "holds 90 rows" in run("index p.index plants.csv --replace").err
    assert run("search p.index -r 9 -k 1 --json").json()[0]["query"] == 9


def test_misuse_is_named_and_changes_nothing(run, plants):
    run("index p.metric plants.csv -o p.index")
    before = Path("p.index/index.json").read_text()
    for line, words in {
        "index p.metric plants.csv": "-o houses.index",
        "index p.metric plants.csv -o plants.csv": "this is a file",
        "index p.metric plants.csv -o p.index --ignore width": "fit with --ignore",
        "index p.index --remove 007 --remove 7": "not in the index: '7'",
        "index p.index plants.csv --approximate": "first built",
        "index p.index": "Give the rows",
        "search p.metric": "or an index in place of both",
        "search p.index plants.csv plants.csv": "just one file",
        "search p.index --unlike 007": "at least one --like",
        "search p.index --like 007 --radius 1": "takes no",
        "search p.index --radius 1 --report r.html": "-k in place of --radius",
        "search p.index -k 60 --report r.html": "room for 50",
        "search p.index --text oak": "learned from text",
        "search p.index --ignore width": "only to a file of queries",
        "search p.index --label mas": "--label names the column 'mas'",
        "search p.index --where mas>1": "--where names",
    }.items():
        assert words in run(line, status=1).err
    assert Path("p.index/index.json").read_text() == before


def test_python_builds_and_updates_the_index_that_the_command_does(run, fitted, plants):
    run("index p.metric plants.csv -o p.index")
    saved = nw.NeighborIndex.load("p.index")
    plants[:50].to_csv("first.csv", index=False)
    plants[45:].to_csv("later.csv", index=False)
    first, later = (nw.io.read_dataset(f"{n}.csv", metric=saved.metric) for n in ("first", "later"))
    index = first.to_index(saved.metric)
    with pytest.raises(ValueError, match="052"):
        later.to_index(index)
    later.to_index(index, replace=True)
    queries, where = later.rows_for(index), "species = query.species"
    ours, theirs = (each.search(queries, 3, where=where) for each in (index, saved))
    assert ours.ids.tolist() == theirs.ids.tolist()
    assert ours.ids[:, 0].tolist() == plants["tag"][45:].tolist()


def test_ignored_columns_are_in_no_file_of_the_index(run, plants):
    def kept():
        return {
            name for file in Path("p.index").glob("*.parquet") for name in pd.read_parquet(file)
        }

    rows = plants.assign(ssn="secret", owner="me", note="hush")
    rows[:60].to_csv("first.csv", index=False)
    rows[60:].to_csv("more.csv", index=False)
    run("index p.metric first.csv -o p.index --ignore ssn")
    assert kept() == {*plants, "owner", "note"}
    run("index p.index more.csv --ignore owner")
    assert kept() == {*plants, "note"}
    assert "Did you mean 'note'" in run("index p.index --ignore notes", status=1).err
    run("index p.index --ignore note")
    assert kept() == set(plants)


@pytest.mark.parametrize("name", ["id", "Customer ID"])
def test_the_files_own_ids_name_its_rows_whatever_the_metric_recorded(run, name):
    rows = pd.DataFrame({"x": [1.5, 4.5, 2.5, 9.5, 7.5, 3.5], "label": list("ababab")})
    rows.to_csv("train.csv", index=False)
    rows.assign(**{name: [6, 5, 4, 3, 2, 1]}).to_csv("rows.csv", index=False)
    run("fit train.csv -m euclidean -o m.metric")
    run("index m.metric rows.csv -o m.index")
    run("index m.index --remove 5")
    assert nw.NeighborIndex.load("m.index").rows()["x"].to_list() == [1.5, 2.5, 9.5, 7.5, 3.5]
    assert matches(run("search m.metric rows.csv --row 6 -k 1")) == ["4"]


def test_a_file_is_searched_without_a_saved_metric(run, plants):
    def share_of_same_species(line):
        species = dict(zip(plants.tag, plants.species, strict=True))
        rows = run(line).rows()
        return sum(species[row["query"]] == species[row["match"]] for row in rows) / len(rows)

    assert share_of_same_species("search plants.csv -k 3 --label species") > 0.88
    assert share_of_same_species("search plants.csv -k 3 --ignore species") < 0.8
    plants.drop(columns=["species", "noise"])[:2].to_csv("new.csv", index=False)
    found = run("search plants.csv new.csv -k 1 --ignore noise,species")
    assert [row["match"] for row in found.rows()] == ["007", "008"]
    assert "every column counts alike" in found.err


def test_a_page_of_a_file_that_is_learned_from_shows_cells_as_they_are(run):
    days = [f"2024-03-{day:02d}" for day in range(1, 29)]
    rows = {"day": days, "size": [1.5, 2.5] * 14, "half": ["early"] * 14 + ["late"] * 14}
    pd.DataFrame(rows).to_csv("days.csv", index=False)
    run("search days.csv --label half -k 2 --report r.html")
    assert re.search(r"day 2024-03-\d+ vs 2024-03-\d+", Path("r.html").read_text(encoding="utf-8"))


def test_a_workbook_is_refused_before_the_work_if_it_cannot_be_written(run, monkeypatch):
    Path("empty.csv").touch()
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert ".[excel]" in run("search empty.csv -o found.xlsx", status=1).err
