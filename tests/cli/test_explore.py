"""``nearwise explore``."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as agreement


@pytest.fixture
def shoppers(tmp_path):
    """Three kinds of shopper, with one slip in `age` and one wrong label."""
    rng, kind = np.random.default_rng(0), np.arange(75) % 3
    frame = pd.DataFrame(
        {
            "id": [f"{i:03d}" for i in range(75)],
            "age": rng.normal(np.array([25, 45, 70])[kind], 2).round(),
            "basket": rng.normal(np.array([20, 110, 30])[kind], 4).round(2),
            "ssn": [f"secret-{i}" for i in range(75)],
            "kind": np.array(["young", "family", "retired"])[kind],
        }
    )
    frame.loc[7, "age"], frame.loc[9, "kind"] = 145, "retired"
    frame.to_csv(tmp_path / "s.csv", index=False)
    return kind


def test_one_command_writes_a_table_a_page_and_groups_for_new_rows(run, shoppers, tmp_path):
    said = run("explore s.csv --label kind --ignore ssn -o g.csv --report m.html --save s.groups")
    table = pd.read_csv("g.csv", dtype={"id": str})
    assert list(table) == ["id", "group", "oddness", "x", "y"]
    assert agreement(shoppers, table["group"]) > 0.95
    assert table["id"][table["oddness"].idxmax()] == "007"
    assert "basket high" in said.out and "age 145" in said.out and "in rows 009" in said.out
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert "Labels that look wrong" in page and "retired" in page
    assert "secret" not in page and str(tmp_path) not in page

    (tmp_path / "new.csv").write_text("id,basket,age\nn1,108,44\nn2,29,71\n")
    placed = [(row["id"], int(row["group"])) for row in run("explore s.groups new.csv").rows()]
    assert placed == [("n1", table["group"][1]), ("n2", table["group"][2])]


def test_pairs_and_a_few_labels_are_hints(run, shoppers, tmp_path):
    frame = pd.read_csv("s.csv", dtype=str).drop(columns="ssn")
    frame.loc[3:, "kind"] = ""
    frame.to_csv("few.csv", index=False)
    (tmp_path / "p.csv").write_text("a,b,same\n010,000,1\n")
    result = run("explore few.csv --label kind --pairs p.csv -k 3 --json").json()
    sizes = {group["name"]: group["size"] for group in result["groups"]}
    assert sizes["young"] == 26  # Row 010 is a family's, and was asked to join them.
    assert result["odd_rows"][0]["row"] == "007"


def test_pictures_are_shown_without_their_folder(run, photos, tmp_path):
    run("explore", str(photos), "-k", "3", "--report", "m.html")
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") >= 48 and str(tmp_path) not in page


@pytest.mark.parametrize(
    "line, message",
    [
        ("s.csv -k 80", "Lower --groups"),
        ("s.csv --group 4", "The number of groups is --groups"),
        ("s.csv --report s.csv", "would replace"),
    ],
)
def test_mistakes_are_refused(run, shoppers, line, message):
    assert message in run(f"explore {line}", status=1).err
