import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw


@pytest.fixture
def flats(run):
    """flats.csv to learn from, and held.csv with other rows. The price is 1,000 times the area."""
    rng = np.random.default_rng(0)
    area = rng.uniform(40, 120, 400).round(1)
    frame = pd.DataFrame(
        {
            "id": [f"<b>{i:03d}" for i in range(400)],
            "area": area,
            "<i>view": rng.choice(["<script>sea", "yard"], 400),
            "price": (1000 * area + rng.normal(0, 2000, 400)).round(2),
        }
    )
    frame[:100].to_csv("flats.csv", index=False)
    frame[100:].to_csv("held.csv", index=False)
    return frame[:100], frame[100:].reset_index(drop=True)


def test_predict_gives_the_regressors_answers_and_saves_them(run, flats):
    known, held = flats
    outcome = run("predict flats.csv held.csv -l price --save f.predictor --coverage 0.8 --json")
    result = pd.DataFrame(outcome.json())
    assert list(result) == ["id", "prediction", "low", "high", "unusual", "why_unusual"]
    model = nw.NeighborRegressor().fit(known[["area", "<i>view"]], known.price)
    np.testing.assert_allclose(result.prediction, model.predict(held))
    np.testing.assert_allclose(result[["low", "high"]], model.predict_interval(held, 0.8))
    assert (result.high - result.low).median() == pytest.approx(2 * 1.28 * 2000, rel=0.3)
    assert "80% of rows" in outcome.err
    assert "holds the known rows" in outcome.err

    Path("flats.csv").unlink()
    again = pd.DataFrame(run("predict f.predictor held.csv --coverage 0.8 --json").json())
    pd.testing.assert_frame_equal(again, result)
    assert "already learned" in run("predict f.predictor held.csv -l area", status=1).err
    scores = run("evaluate f.predictor held.csv --json").json()["predictions"]["scores"]
    assert scores["mae"] == pytest.approx((result.prediction - held.price).abs().mean())


def test_predict_under_a_saved_metric(run, plants, fitted):
    known = plants[plants.species != ""]
    classifier = nw.NeighborClassifier(nw.load("p.metric")).fit(known, known.species)
    outcome = run("predict p.metric plants.csv plants.csv --json")
    result = pd.DataFrame(outcome.json())
    shares = result[["p(ash)", "p(elm)", "p(oak)"]]
    np.testing.assert_allclose(shares, classifier.predict_proba(plants), atol=1e-6)
    assert result.probability.tolist() == shares.max(axis=1).tolist()
    blanks = run("predict p.metric plants.csv").rows()
    assert [(row["tag"], row["prediction"]) for row in blanks] == [("011", "elm"), ("012", "oak")]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("predict plants.csv -l mass --unlabeled x --coverage 90", "such as 0.9"),
        ("predict plants.csv -l soil --unlabeled x", "name a file of rows to predict"),
        ("predict p.metric plants.csv --where mass>0", "--report and --grids show"),
        ("predict p.metric plants.csv --report r.xlsx", "use --grids"),
        ("predict p.metric plants.csv --order file", "Add --report"),
        ("predict p.metric plants.csv --class fir --report r.html", "--class names 'fir'"),
        ("predict p.metric plants.csv --remove 007", "change a saved predictor"),
        ("predict p.metric", "holds no rows"),
        ("predict p.metric plants.csv --kind mass=category", "leave the metric out"),
        ("predict p.metric plants.csv --save plants.csv", "would replace"),
        ("predict plants.csv plants.csv plants.csv", "not a nearwise metric"),
        ("inspect p.metric -o wrong.csv", "no labels to check"),
    ],
)
def test_mistakes_are_named(run, plants, fitted, line, words):
    assert words in run(line, status=1).err


def test_the_page_shows_each_answer_beside_its_rows_as_text(run, flats):
    flats[1][:3].assign(area=[50, 100, 900]).to_csv("new.csv", index=False)
    rows = run("predict flats.csv new.csv -l price --save f.predictor --report r.html").rows()
    page = Path("r.html").read_text(encoding="utf-8")
    assert [row["unusual"] for row in rows] == ["false", "false", "true"]
    assert page.count("This row is unusual") == 1
    assert "<script" not in page and "<i>" not in page and "&lt;script&gt;sea" in page
    evidence = nw.NeighborRegressor.load("f.predictor").explain(pd.read_csv("new.csv"))
    for section, row, ids in zip(page.split("<section")[1:], rows, evidence.ids, strict=True):
        assert all(name.replace("<b>", "&lt;b&gt;") in section for name in [row["id"], *ids])
        shown = section.split('"answer"><b><bdi>')[1].split("<")[0].replace(",", "")
        assert float(shown) == pytest.approx(float(row["prediction"]), rel=0.01)


def test_evaluate_shows_coverage_or_calibration(run, flats, plants):
    pytest.importorskip("matplotlib")
    line = "evaluate held.csv -l price -m standardised --folds 2"
    found = run(f"{line} --coverage 0.7 --report r.html --json").json()["predictions"]
    assert found["scores"]["coverage"] == pytest.approx(0.7, abs=0.08)
    assert f"{found['scores']['coverage']:.3f}" in Path("r.html").read_text(encoding="utf-8")
    assert "predictions" not in run(f"{line} --no-predictions --json").json()
    text = run("evaluate plants.csv -l species -m lfda --folds 2").out
    assert all(words in text for words in ("AUC", "calibration error", "stated probability"))


def test_inspect_lists_the_labels_that_look_wrong(run, flats):
    known = flats[0].copy()
    known.loc[17, "price"] += 60_000
    known.to_csv("slip.csv", index=False)
    about = run("inspect slip.csv -l price --json").json()
    assert (about["form"], about["columns"][0]["column"]) == ("non-linear", "area")
    assert about["suspects"][0]["row"] == "<b>017"
    assert about["suspects"][0]["expected"] == pytest.approx(1000 * known.area[17], rel=0.1)
    run("predict slip.csv -l price --save s.predictor")
    shown = run("inspect s.predictor").out.partition("off by")[2].partition("<b>017")[2].split()
    assert float(shown[2].replace(",", "")) == pytest.approx(60_000, rel=0.2)
    assert run("inspect s.predictor -o -").rows()[0]["row"] == "<b>017"


def test_a_terminal_gets_a_short_answer_as_a_table(run, monkeypatch):
    folder = Path(__file__).parent.parent / "fixtures" / "predictor-3"
    files = [str(folder / name) for name in ("price.predictor", "new.csv")]
    first = float(run("predict", *files).rows()[0]["prediction"])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run("predict", *files).out.splitlines()[2].split()[:2] == ["1", f"{first:,.0f}"]
