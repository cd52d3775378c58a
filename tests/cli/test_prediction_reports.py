"""What `predict` hands on: pages that add up, grids, drift and updates; and `evaluate` in time."""

import datetime
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw


class Sections(HTMLParser):
    """The page's text, and for each of its sections, each table row's cells as lists of texts."""

    def __init__(self, path):
        super().__init__()
        self.text, self.sections, self._row = "", [], None
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        if tag == "section":
            self.sections.append([])
        elif tag == "tr" and self.sections:
            self.sections[-1].append(row := [])
            self._row = row
        elif tag in ("th", "td") and self._row is not None:
            self._row.append([])

    def handle_endtag(self, tag):
        self._row = None if tag == "tr" else self._row

    def handle_data(self, data):
        self.text += data
        if self._row and data.strip():
            self._row[-1].append(data.strip())


def number(cell):
    return 0.0 if cell[-1] == "same" else float(re.sub("[,%]", "", cell[-1]))


def sales(n, seed):
    """Prices rise by 1,000 a square metre, and by 20,000 on the hill."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"id": [f"H{seed}-{i}" for i in range(n)]})
    rows = rows.assign(area=rng.uniform(50, 150, n).round(), side=rng.choice(["hill", "dale"], n))
    price = 1000 * rows.area + 20_000 * (rows.side == "hill") + rng.normal(0, 2000, n)
    return rows.assign(price=price.round())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The bytes of a predictor of prices, as the command saves one."""
    folder = tmp_path_factory.mktemp("saved")
    sales(150, 0).to_csv(folder / "known.csv", index=False)
    data = nw.io.read_dataset(folder / "known.csv", label="price", regression=True)
    model = nw.NeighborRegressor(encoder=data.encoder).fit(data.X, data.y, ids=data.ids)
    model.metric_ = data.with_layout(model.metric_, data.y)
    model.save(folder / "h.predictor")
    return (folder / "h.predictor").read_bytes()


@pytest.fixture
def new(run, saved):
    Path("h.predictor").write_bytes(saved)
    sales(30, 1).to_csv("new.csv", index=False)
    return sales(30, 1)


def test_a_price_can_be_checked_with_a_calculator(run, new):
    answers = run("predict h.predictor new.csv --report r.html").rows()
    sections = Sections("r.html").sections
    assert len(sections) == len(answers) == 30
    for answer, rows in zip(answers, sections, strict=True):
        at = [row[0] for row in rows].index(["Adjusted"])
        *lines, adjusted, weights, weighted = (
            np.array([number(cell) for cell in row[2:]]) for row in rows[1 : at + 3]
        )
        total, remainder, price = (number(row[1]) for row in rows[at + 3 : at + 6])
        assert adjusted == pytest.approx(sum(lines), abs=1e-6)
        assert weights.sum() == pytest.approx(100)
        assert weighted == pytest.approx(adjusted * weights / 100, abs=0.51)
        assert (total, price) == pytest.approx((weighted.sum(), total + remainder), abs=1e-6)
        assert price == pytest.approx(float(answer["prediction"]), abs=0.51)


def test_grids_add_up_and_obey_the_filter(run, new):
    where = "--where", "side <> query.side AND area > 60"
    answers = run("predict h.predictor new.csv --grids g.json", *where).rows()
    grids = json.loads(Path("g.json").read_text(encoding="utf-8"))
    for answer, grid in zip(answers, grids, strict=True):
        others = grid["comparables"]
        assert grid["row"] == answer["id"] and len(others) == 5
        assert all(each["cells"]["side"] != grid["cells"]["side"] for each in others)
        total = sum(e["weight"] * (e["value"] + sum(e["adjustments"].values())) for e in others)
        assert total + grid["remainder"] == pytest.approx(float(answer["prediction"]))
    sizes = [abs(each["adjustments"]["side"]) for grid in grids for each in grid["comparables"]]
    assert np.median(sizes) == pytest.approx(20_000, rel=0.15)

    run("predict h.predictor new.csv --grids g.xlsx", *where)
    sheet = pd.read_excel("g.xlsx", engine="openpyxl").query("row == 'H1-7'").set_index("line")
    amounts = sheet.filter(like="amount")
    assert amounts.loc[:"adjusted"][:-1].sum().tolist() == pytest.approx(amounts.loc["adjusted"])
    total = amounts.loc["adjusted"] @ amounts.loc["weight"] + sheet.total["remainder"]
    assert total == pytest.approx(sheet.total["prediction"])
    assert total == pytest.approx(float(answers[7]["prediction"]))


def test_a_row_without_comparables_says_so(run, new):
    run("predict h.predictor new.csv --report r.html --grids g.csv --where area>999")
    assert Sections("r.html").text.count("has no comparables") == 30


def test_a_column_in_other_units_is_named(run, new):
    assert "shifted" not in run("predict h.predictor new.csv").err
    new.assign(area=new.area * 10.76).to_csv("feet.csv", index=False)
    assert "'area' has shifted" in run("predict h.predictor feet.csv").err
    run("predict h.predictor feet.csv --report r.html")
    assert re.search(r"trust the answers less\.\s+area: ", Sections("r.html").text)


def test_rows_are_added_to_a_saved_predictor_and_removed_from_it(run, new):
    assert "H1-0" in run("predict h.predictor --remove H1-0", status=1).err
    result = run("predict h.predictor --add new.csv --remove H0-3 --json").json()
    model = nw.NeighborRegressor.load("h.predictor")
    assert result["rows"] == 179 and "H0-3" not in model.ids_
    assert model.explain(new, 1).ids[:, 0].tolist().count("H1-4") == 1
    before = Path("h.predictor").read_bytes()
    assert "--replace" in run("predict h.predictor --add new.csv", status=1).err
    assert Path("h.predictor").read_bytes() == before
    assert run("predict h.predictor --add new.csv --replace --json").json()["rows"] == 179


def test_a_file_without_ids_or_named_columns_gets_a_page_and_more_rows(run):
    lines = [f"{row.price} 1:{row.area} 2:1\n" for row in sales(44, 0).itertuples()]
    Path("known.svm").write_text("".join(lines[:40]))
    Path("more.svm").write_text("".join(lines[40:]))
    run("predict known.svm more.svm --regression --save s.predictor --report r.html")
    assert len(Sections("r.html").sections) == 4
    run("predict s.predictor --add more.svm --remove 40")
    assert nw.NeighborRegressor.load("s.predictor").ids_[-5:].tolist() == [39, 41, 42, 43, 44]


def test_a_predictor_is_scored_on_the_rows_that_it_does_not_hold(run, new):
    pd.concat([sales(150, 0)[:20], new]).to_csv("both.csv", index=False)
    both = run("evaluate h.predictor both.csv --json").json()["predictions"]
    assert both == run("evaluate h.predictor new.csv --json").json()["predictions"]
    assert both["scores"]["median_ratio"] == pytest.approx(1, abs=0.02)


def test_the_page_for_classes_opens_with_the_riskiest_of_the_whole_file(run):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"calls": rng.normal(3, 1, 450).round(2), "age": rng.normal(40, 9, 450)})
    rows["left"] = np.where(rows.calls + rng.normal(0, 0.5, 450) > 4, "gone", "stayed")
    rows[:200].to_csv("known.csv", index=False)
    rows[200:].sort_values("calls").to_csv("new.csv", index=False)  # The riskiest come last.
    answers = run("predict known.csv new.csv -l left --save c.predictor --report r.html").rows()
    chances = sorted((100 * float(answer["p(gone)"]) for answer in answers), reverse=True)
    sections = Sections("r.html").sections
    assert len(sections) == 200
    for chance, lines in zip(chances, sections, strict=False):
        *parts, total = lines[1 : [line[0] for line in lines].index(["Chance"]) + 1]
        assert number(total[1]) == pytest.approx(chance, abs=0.11)
        assert sum(number(line[-2]) for line in parts) == pytest.approx(number(total[1]))
    assert sections[0][2][0] == ["calls"] and number(sections[0][2][2]) > 50

    rows[200:204].to_csv("few.csv", index=False)
    line = "predict c.predictor few.csv --report r.html --class stayed --order lowest --grids g.csv"
    chances = sorted(100 * float(answer["p(stayed)"]) for answer in run(line).rows())
    shown = re.findall(r"([\d.]+)% chance that left is stayed", Sections("r.html").text)
    assert list(map(float, shown)) == pytest.approx(chances, abs=0.11)
    for _, lines in pd.read_csv("g.csv").groupby(["row", "class"]):
        assert lines.amount[:-1].sum() == pytest.approx(lines.amount.iloc[-1])


@pytest.mark.parametrize(
    "line",
    ["predict photos photos/flat --grids g.json", "evaluate photos -m lfda --no-predictions"],
)
def test_pictures_are_shown_and_their_folders_are_not(run, photos, tmp_path, line):
    pytest.importorskip("matplotlib")
    run(f"{line} --report r.html")
    assert Path("r.html").read_text(encoding="utf-8").count("data:image/jpeg") >= 16
    for file in (Path("r.html"), *Path().glob("g.json")):
        assert tmp_path.name not in file.read_text(encoding="utf-8")


def test_evaluate_shows_later_rows_beside_random_folds(run):
    rows, days = sales(160, 0), np.random.default_rng(0).permutation(160)
    rows["sold"] = [datetime.date(2020, 1, 1) + datetime.timedelta(7 * int(day)) for day in days]
    rows["price"] += 40_000 * (days >= 120)  # No earlier row foretells the jump.
    rows.to_csv("dated.csv", index=False)
    line = "evaluate dated.csv -l price -m standardised --folds 2"
    found = run(f"{line} --json").json()["predictions"]
    assert (found["time_column"], found["later_rows"]["rows"]) == ("sold", 40)
    assert found["later_rows"]["scores"]["mae"] > 30_000 > 2 * found["scores"]["mae"]
    assert "later rows" not in run(f"{line} --time none").out


def test_evaluate_leads_with_predictions_for_new_patients(run):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    rows = pd.DataFrame(rng.normal(size=(30, 3))[who] + rng.normal(0, 0.02, (120, 3)))
    rows = rows.add_prefix("m").assign(patient_id=who + 500, label=rng.normal(size=30)[who])
    rows.to_csv("visits.csv", index=False)
    shown = run("evaluate visits.csv -m euclidean --folds 3").out
    assert re.search("new patient_id +known patient_id", shown)
    new, known = map(float, re.search(r"^R² +(\S+) +(\S+)", shown, re.M).groups())
    assert new < 0.3 and known > 0.7
