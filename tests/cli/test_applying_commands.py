from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise.io import _chunks

pytestmark = pytest.mark.usefixtures("fitted")


def coordinates(outcome):
    return pd.DataFrame(outcome.rows()).filter(regex=r"^z\d").astype(float).to_numpy()


def test_transform_agrees_with_the_library_on_a_frame(run, plants, monkeypatch):
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", 256)
    outcome = run("transform p.metric plants.csv --keep species")
    expected = nw.load("p.metric").transform(pd.read_csv("plants.csv"))
    np.testing.assert_allclose(coordinates(outcome), expected, atol=1e-12)
    assert [row["tag"] for row in outcome.rows()] == plants.tag.tolist()
    assert [row["species"] for row in outcome.rows()] == plants.species.tolist()


def test_new_files_match_by_name_or_else_by_position(run, plants):
    expected = coordinates(run("transform p.metric plants.csv"))
    other = plants.iloc[:, ::-1].rename(columns=str.upper).assign(extra="x")
    other.to_csv("new.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    plants.drop(columns="species").to_csv("bare.csv", index=False, header=False)
    plants[:1].to_csv("one.csv", index=False)
    for name, n in {"new.csv": 90, "bare.csv": 90, "one.csv": 1}.items():
        outcome = run(f"transform p.metric {name}")
        np.testing.assert_allclose(coordinates(outcome), expected[:n], atol=1e-12)
        assert outcome.out.splitlines()[1].startswith("007,")


def test_wrong_columns_and_cells_leave_the_output_alone(run, plants, monkeypatch):
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", 256)
    Path("z.csv").write_text("old")
    plants.drop(columns="mass").to_csv("short.csv", index=False)
    Path("late.csv").write_text(Path("plants.csv").read_text() + "999,l,2,3,clay,TRUE,ash\n")
    Path("cut.metric").write_bytes(Path("p.metric").read_bytes()[:-30])
    for arguments, words in {
        "p.metric short.csv": "needs the column 'mass'",
        "p.metric late.csv": "row 92, column 'width': 'l'",
        "cut.metric plants.csv": "cut.metric",
        "plants.csv p.metric": "not a nearwise metric",
    }.items():
        assert words in run(f"transform {arguments} -o z.csv", status=1).err
    assert Path("z.csv").read_text() == "old"
    assert not list(Path().glob(".*"))


def test_an_unknown_category_is_reported(run, plants):
    plants[:2].assign(soil="sand").to_csv("new.csv", index=False)
    result = run("transform p.metric new.csv -o z.csv --json").json()
    assert result["rows"] == 2
    assert "'soil' has 2 cells" in result["notes"][0]


def test_metrics_saved_from_python_apply_to_tables(run, plants):
    numbers = plants[["noise", "width"]]
    named, bare = (nw.Covariance().fit(rows).metric_ for rows in (numbers, numbers.to_numpy()))
    named.save("named.metric")
    bare.save("bare.metric")
    expected = named.transform(numbers)
    np.testing.assert_allclose(coordinates(run("transform named.metric plants.csv")), expected)
    numbers.assign(label="a").to_csv("two.csv", index=False)
    np.testing.assert_allclose(coordinates(run("transform bare.metric two.csv")), expected)
    assert "learned on 2" in run("transform bare.metric plants.csv", status=1).err
    numbers.assign(width=plants.mass).to_csv("gap.csv", index=False)
    assert "'width' has 2 cells with no value" in run("transform named.metric gap.csv").err
    assert (
        "row 5, column 'width': '' is empty" in run("transform bare.metric gap.csv", status=1).err
    )


def test_inspect_reports_the_metrics_own_numbers(run, plants):
    metric, result = nw.load("p.metric"), run("inspect p.metric --top 2 --json").json()
    weights = {entry["column"]: entry["weight"] for entry in result["columns"]}
    own = dict(zip(metric.feature_names, metric.feature_weights(), strict=True))
    assert [weights["width"], weights["noise"]] == pytest.approx([own["width"], own["noise"]])
    spread = metric.feature_weights() / np.sqrt(metric.matrix().diagonal())
    M = metric.matrix() * spread * spread[:, None]
    strongest = np.sort(np.abs(np.triu(M, 1)), axis=None)[::-1][:2] / M.max()
    np.testing.assert_allclose([abs(e["strength"]) for e in result["interactions"]], strongest)
    text = run("inspect -", stdin=Path("p.metric").read_bytes()).out
    assert "LFDA" in text
    assert "category: 'None', 'clay', 'löss'" in text


def test_exports_give_the_metrics_neighbours(run, plants):
    faiss, runtime = pytest.importorskip("faiss"), pytest.importorskip("onnxruntime")
    metric = nw.load("p.metric")
    X = metric.encode(plants)
    run("export p.metric -o p.onnx --double")
    (Z,) = runtime.InferenceSession("p.onnx").run(None, {"X": X})
    np.testing.assert_allclose(Z, metric.transform(plants), atol=1e-9)
    assert run("export p.metric plants.csv -o p.faiss --json").json()["rows"] == 90
    found = faiss.read_index("p.faiss").search(X.astype(np.float32), 2)[1]
    tags = plants.tag.astype(int).to_numpy()
    np.testing.assert_array_equal(found, tags[metric.pairwise(plants).argsort(axis=1)[:, :2]])
    assert "needs --database and --table" in run("export p.metric --to pgvector", status=1).err
    assert "--index does not apply" in run("export p.metric -o p.onnx --index Flat", status=1).err
