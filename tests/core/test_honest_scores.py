"""No score sees its own labels: not through a patient's other visits, nor through a metric."""

import numpy as np
import polars as pl
import pytest

import nearwise as nw
from nearwise._metric.value import with_provenance
from nearwise._objectives.answer_scores import _ratio_study
from nearwise.evaluation import compare, cross_validate
from nearwise.evaluation._leaks import Leaks
from nearwise.evaluation._splits import Holdout
from nearwise.exceptions import DataWarning
from nearwise.io import Target
from nearwise.tables._rows import as_table


def visits(name="patient_id", n=40, each=5, spread=0.02, noise=0.05, form="P{:03}".format):
    """Each patient has a label of their own, which nothing about a new patient predicts."""
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(n), each))
    cells = rng.normal(size=(n, 3))[who] + rng.normal(0, spread, (len(who), 3))
    rows = pl.from_numpy(cells).with_columns(pl.Series(name, [form(i) for i in who]))
    return rows, rng.normal(size=n)[who] + rng.normal(0, noise, len(who))


def leaking(rows, y):
    found = Leaks(as_table(rows), Target.of(y)).groups(5)
    return found and found[0]


@pytest.mark.parametrize("as_classes", [False, True])
def test_the_score_for_new_patients_leads_and_that_for_known_ones_is_beside_it(as_classes):
    rows, y = visits()
    result = cross_validate(nw.Baseline(), rows, y > 0 if as_classes else y)
    key, chance = ("knn_accuracy", 0.7) if as_classes else ("knn_r2", 0.2)
    assert result.group_column == "patient_id"
    assert result.mean[key] < chance and result.known_groups.mean[key] > 0.9
    assert repr(result).split()[:3] == ["patient_id", "new", "known"]


@pytest.mark.parametrize(
    ("settings", "leaks"),
    [
        ({"form": lambda i: 7000 + 3 * i}, True),
        ({"name": "device", "spread": 5, "noise": 1}, True),  # The name and the size suffice.
        ({"name": "subject", "n": 12, "each": 60, "spread": 5}, True),
        ({"name": "device", "n": 12, "each": 60}, True),  # Large, but told by their cells.
        ({"name": "who", "spread": 5}, True),  # Each has one label.
        ({"name": "who", "noise": 1}, True),
        ({"name": "ward", "form": lambda i: 7000 + 3 * i}, True),
        ({"name": "store_id", "n": 20, "each": 100, "spread": 5}, False),
        ({"name": "zip", "spread": 5, "noise": 1}, False),
        ({"name": "colour", "spread": 5, "noise": 10}, False),
    ],
)
def test_the_cells_say_whether_recurring_values_leak(settings, leaks):
    rows, y = visits(**settings)
    assert leaking(rows, y) == (rows.columns[-1] if leaks else None)


def test_measurements_and_chance_are_not_taken_for_groups():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 300)
    assert leaking({"age": age, "x": rng.normal(size=300)}, age > 50) is None
    assert leaking({"age": age, "x": rng.normal(size=300)}, age + 0.5) is None
    # A table that is sorted by class, with a floor that most of each column's cells lie on.
    genes = np.where(rng.random((102, 300)) < 0.85, 10, rng.integers(11, 900, (102, 300)))
    assert leaking(pl.from_numpy(genes), np.arange(102) > 50) is None


def test_dates_that_only_the_encoder_can_read_do_not_stop_the_search_for_leaks():
    rows, y = visits()
    rows = rows.with_columns(seen=pl.Series([f"{1 + i % 12}/{1 + i % 7}/2024" for i in range(200)]))
    learner = nw.Baseline(encoder=nw.TableEncoder({"seen": "dmy"}))
    assert cross_validate(learner, rows, y, cv=2).group_column == "patient_id"


def test_folds_that_the_caller_chose_stand():
    rows, y = visits()
    result = cross_validate(nw.Baseline(), rows, y, cv=[(np.arange(150), np.arange(150, 200))])
    assert result.group_column is None and result.mean["knn_r2"] > 0.7


@pytest.fixture(scope="module")
def noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(240, 60)), rng.integers(2, size=240)
    return X, y, nw.LFDA(shrinkage=0).fit(X[:120], y[:120]).metric_


def test_a_metric_is_learned_again_on_its_own_rows(noise):
    X, y, metric = noise
    assert cross_validate(None, metric.transform(X[:119]), y[:119]).mean["knn_accuracy"] > 0.75
    with pytest.warns(DataWarning, match="fitted again in each fold"):
        result = cross_validate(metric, X[118::-1], y[118::-1])
    assert result.is_held_out and result.mean["knn_accuracy"] < 0.65


def test_a_metric_is_tested_on_the_rows_that_it_never_saw(noise):
    X, y, metric = noise
    train, test = np.arange(100), np.arange(100, 240)
    mixed = compare({"m": metric}, X, y, cv=[(train, test)], baselines=True)
    unseen = compare({"m": metric}, X, y, cv=[(train, test[20:])], baselines=True)
    assert {n: r.mean for n, r in mixed.items()} == {n: r.mean for n, r in unseen.items()}


def test_new_rows_that_equal_old_ones_by_chance_are_tested():
    rng = np.random.default_rng(0)
    X = rng.integers(8, size=(600, 3))
    y = X[:, 0] + rng.normal(size=600) > 3.5
    metric = nw.RCA().fit(X[:300], y[:300]).metric_
    assert metric.learned_rows(X[300:]).mean() > 0.3
    expected = cross_validate(None, metric.transform(X[300:]), y[300:], cv=2).mean
    assert cross_validate(metric, X[300:], y[300:], cv=2).mean == expected


def test_a_page_gives_no_verdict_that_cannot_be_known(noise, tmp_path):
    pytest.importorskip("matplotlib")
    X, y, metric = noise
    page = tmp_path / "page.html"
    with pytest.warns(DataWarning, match="fitted again"):
        nw.report.write_report(page, metric, X[:120], y[:120])
    assert "No clear difference" in page.read_text(encoding="utf-8")
    # A file of an earlier format does not say which rows it has seen.
    nw.report.write_report(page, with_provenance(metric, hashes=None), X[:110], y[:110])
    assert "No verdict" in page.read_text(encoding="utf-8")


def test_whole_numbers_that_measure_are_scored_as_a_quantity():
    rng = np.random.default_rng(0)
    age = rng.integers(17, 80, 400)
    X = (age / 2 + rng.normal(size=400))[:, None]
    assert cross_validate(None, X, age).mean["knn_r2"] > 0.9
    assert "knn_accuracy" in cross_validate(None, X, age // 20).mean
    assert "knn_r2" in cross_validate(nw.MLKR(), X[:60], age[:60] // 20, cv=2).mean


def test_later_rows_all_follow_the_rows_that_are_learned_from():
    years = np.random.default_rng(0).integers(2010, 2018, 400).astype(float)
    ((train, _, test, _),) = Holdout.later(years, Target(years)).splits
    assert set(years[test]) == {2016, 2017} and len(train) + len(test) == 400
    assert Holdout.later(np.ones(400), Target(years)) is None


def test_the_assessors_measures_are_those_of_assesspy():
    sold = np.array([100, 140, 185, 230, 260, 310, 395, 480, 640, 900, 1250, 75.0])
    valued = np.array([118, 150, 171, 251, 255, 290, 410, 445, 580, 760, 1010, 96.0])
    # From cod, prd and prb in assesspy 2.0.2, by the Cook County Assessor's Office.
    expected = {"cod": 11.271048166, "prd": 1.093396657, "prb": -0.109321337}
    assert _ratio_study(valued, sold) == pytest.approx(expected | {"median_ratio": 0.958126551})
    assert _ratio_study(valued, sold - 75) == {}
