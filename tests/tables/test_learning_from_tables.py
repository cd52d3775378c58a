"""A raw table goes in and a metric comes out, the same by every route."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import nearwise as nw
from nearwise._cli.options import METHODS
from nearwise.exceptions import DataWarning, MetricFileError
from tests.core.test_metric_file import rewrite

pytestmark = pytest.mark.filterwarnings("ignore:Left out", "ignore:Column 'agent' has")
FIXTURES = Path(__file__).parent.parent / "fixtures"


def accuracy(learner, X, y):
    model = make_pipeline(learner, KNeighborsClassifier(3))
    return cross_val_score(model, X, y, cv=3, error_score="raise").mean()


@pytest.mark.parametrize("method", METHODS)
def test_every_learner_gives_the_commands_metric(run, hotel, method):
    frame, y = hotel[0][:120].drop(columns="agent"), hotel[1][:120]
    y = frame.arrival.dt.month + 0.5 if method == "mlkr" else y
    frame.assign(rate=y).to_csv("h.csv", index=False)
    run(f"fit h.csv --label rate -m {method} -o h.metric")
    saved, learned = nw.load("h.metric"), getattr(nw, METHODS[method])().fit(frame, y).metric_
    assert learned.feature_names == saved.feature_names
    assert_allclose(learned.pairwise(frame), saved.pairwise(frame), rtol=1e-5, atol=1e-7)


def test_pandas_polars_arrow_and_files_give_one_metric(hotel, tmp_path):
    frame, y = hotel
    frame.to_csv(tmp_path / "h.csv", index=False)
    frame.to_parquet(tmp_path / "h.parquet")
    expected = nw.LFDA().fit(frame, y).transform(frame)
    for table in (
        pl.from_pandas(frame),
        pytest.importorskip("pyarrow").Table.from_pandas(frame),
        frame.convert_dtypes(),
        frame.astype({"meal": "category", "deposit": object}),
        pd.read_csv(tmp_path / "h.csv"),
        nw.io.read_table(tmp_path / "h.csv"),
        nw.io.read_table(tmp_path / "h.parquet"),
        frame.to_dict("list"),
    ):
        assert_allclose(nw.LFDA().fit(table, pl.Series(y)).transform(table), expected, atol=1e-6)
        assert nw.evaluation.cross_validate(nw.LFDA(), table, y, cv=2).mean["knn_accuracy"] > 0.8


def test_the_season_of_a_date_is_learned(hotel):
    assert accuracy(nw.AutoMetric(), *hotel) > 0.93 > 0.8 > accuracy(nw.Baseline(), *hotel)


def test_a_blank_can_be_what_tells_the_classes_apart():
    rng = np.random.default_rng(0)
    frame, y = pd.DataFrame(rng.normal(size=(200, 8))).add_prefix("x"), np.arange(200) % 2
    frame.loc[y == 1, "x0"] = np.nan
    assert accuracy(nw.LDM(), frame, y) > 0.98 > 0.95 > accuracy(nw.LDM(), frame.fillna(0), y)


@pytest.mark.filterwarnings("ignore:Column 'zip'")
def test_a_many_valued_category_is_learned_only_where_it_tells_something():
    rng = np.random.default_rng(0)
    zips = rng.integers(0, 300, 1500)
    frame = (
        pd.DataFrame(rng.normal(size=(1500, 4))).add_prefix("x").assign(zip=[f"z{z}" for z in zips])
    )
    by_zip = rng.integers(0, 2, 300)[zips]
    assert accuracy(nw.LDM(), frame, by_zip) > 0.9 > 0.85 > accuracy(nw.Baseline(), frame, by_zip)
    # A mean label that had seen each row's own label would look as telling as x0.
    noisy = frame.x0 + rng.normal(size=1500) > 0
    metric = nw.LFDA().fit(frame, noisy).metric_
    weights = dict(zip(metric.feature_names, metric.feature_weights(), strict=True))
    assert weights["zip (mean label 1)"] < weights["x0"]


def test_one_wild_value_costs_nothing():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 6))).add_prefix("x")
    y, wild = frame.x0 > 0, frame.copy()
    wild.loc[[5, 150, 250], "x0"] = 99_999
    with pytest.warns(DataWarning, match="in 3 cells: row 5, column 'x0'"):
        learner = nw.SDML().fit(wild, y)
    unaided = nw.Baseline().fit(wild.to_numpy())
    assert learner.score(frame, y) > 0.9 > 0.7 > unaided.score(frame.to_numpy(), y)
    assert_array_equal(learner.transform(wild.to_numpy()), learner.transform(wild))


@pytest.mark.parametrize("name", ["AutoMetric", "LDM", "NCA", "ITML"])
def test_values_too_large_to_square_are_named(name):
    X, y = load_wine(return_X_y=True)
    for rows in (X * 1e200, pd.DataFrame(X * 1e200).add_prefix("x")):
        with pytest.raises(ValueError, match=r"1\.42e\+201 at row 0, column 0"):
            getattr(nw, name)().fit(rows, y)


def test_kinds_weights_and_ignore_work_in_python_and_by_flag(run, hotel):
    frame, y = hotel
    frame.assign(rate=y).to_csv("h.csv", index=False)
    flags = "--kind nights=category --weight meal=3 --ignore agent,repeat"
    run(f"fit h.csv -l rate -m sdml {flags} -o h.metric")
    plain = nw.TableEncoder({"nights": "category"}, ignore=["agent", "repeat"])
    before = nw.SDML(encoder=plain).fit(frame, y).metric_
    after = nw.SDML(encoder=plain.set_params(weights={"meal": 3})).fit(frame, y).metric_
    assert_allclose(nw.load("h.metric").pairwise(frame), after.pairwise(frame), atol=1e-9)
    assert after.encoder.kinds_["nights"] == "category" and "agent" not in after.encoder.kinds_
    for change, factor in (({"meal": "bed"}, 3), ({"deposit": 70.0}, 1)):
        pair = frame, frame.assign(**change)
        assert_allclose(after.paired(*pair), factor * before.paired(*pair), atol=1e-12)


def test_whole_number_prices_are_never_silently_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    prices = (2000 + 400 * X[:, 0]).astype(int)
    with pytest.warns(DataWarning, match='taken as a quantity.*goal="classification"'):
        guessed = nw.AutoMetric().fit(X, prices)
    assert_array_equal(
        guessed.components_, nw.AutoMetric(goal="regression").fit(X, prices).components_
    )
    with pytest.warns(DataWarning, match="looks like a quantity.*MLKR"):
        nw.SDML().fit(X, prices)
    found, stated = (
        nw.evaluation.cross_validate(None, X, prices, regression=r) for r in (None, True)
    )
    assert found.mean == stated.mean


def test_why_gives_shares_that_add_up_beside_both_rows_cells(hotel):
    frame, y = hotel
    metric = nw.LFDA().fit(frame, y).metric_
    first = frame[:1].assign(deposit=199_900.0, meal="bed")
    changes = {"deposit": 1250.5, "meal": "full"}
    why = metric.why(first, first.assign(**changes))
    alone = [
        metric.paired(first, first.assign(**{k: v}), squared=True)[0] for k, v in changes.items()
    ]
    assert [each[:3] for each in why.differences(0, 2)] == [
        ("deposit", "199,900", "1250.5"),
        ("meal", "bed", "full"),
    ]
    assert_allclose([each.share for each in why.differences(0, 3)], [*alone / np.sum(alone), 0])
    assert why.summary() == "deposit 199,900 vs 1250.5 (100%)"
    assert "199,900" in str(why)
    many = metric.why(frame.iloc[0], frame[1:])
    assert many.shares.min() >= 0 and "latitude, longitude" in many.columns
    assert_allclose(many.shares.sum(axis=1), 1)
    assert_allclose(many.distances, metric.pairwise(frame[:1], frame[1:])[0])


def test_a_columns_weight_is_the_distance_that_it_typically_moves_a_row(hotel):
    frame = hotel[0][["latitude", "nights", "meal"]]
    y = frame.latitude + frame.nights / 5 + (frame.meal == "bed")
    metric = nw.AutoMetric().fit(frame, y).metric_
    about = nw.report.describe(metric)
    for each in about["columns"]:
        varied = frame.loc[[0] * len(frame)].assign(
            **{each["column"]: frame[each["column"]].values}
        )
        spread = np.linalg.norm(metric.transform(varied).std(axis=0))
        assert each["weight"] == pytest.approx(spread, rel=0.15)
    columns = [{name[:4] for name in pair["features"]} for pair in about["interactions"]]
    assert columns and all(len(both) == 2 for both in columns)


def test_a_metric_with_every_kind_is_saved_whole(hotel, tmp_path):
    frame, y = hotel
    learner = nw.AutoMetric().fit(frame, y)
    learner.metric_.save(path := tmp_path / "h.metric")
    for copy in (nw.load(path), pickle.loads(pickle.dumps(learner)).metric_):
        assert copy == learner.metric_
        assert_array_equal(copy.transform(frame), learner.transform(frame))
        assert_array_equal(copy.encoder.transform(frame), copy.encode(frame))


@pytest.mark.parametrize(
    "column",
    [
        {"kind": "number", "name": "x", "fill": "none"},
        {"kind": "number", "name": 3, "fill": 1},
        {"kind": "number", "name": "x", "fill": 1, "colour": "red"},
        {"kind": "category", "name": "x", "categories": ["a", "a"], "shares": [0.5, 0.5]},
        {"kind": "category", "name": "x", "categories": ["a", "b"], "shares": [7, 0.5]},
        {"kind": "smell", "name": "x"},
    ],
)
def test_a_malformed_column_is_a_damaged_file(tmp_path, column):
    nw.Metric([[1.0]]).save(path := tmp_path / "m.metric")
    rewrite(path, {"recipe": {"columns": [column]}})
    with pytest.raises(MetricFileError, match="damaged"):
        nw.load(path)


@pytest.mark.parametrize("version", [2, 3])
def test_a_file_of_each_format_gives_the_same_coordinates(version):
    case = json.loads((FIXTURES / f"format-{version}" / "expected.json").read_text())
    metric = nw.load(FIXTURES / f"format-{version}" / "table.metric")
    assert set(metric.encoder.kinds_.values()) >= {"date", "place", "many-valued", "duration"}
    assert_allclose(metric.transform(case["X"]), case["Z"])
    if version == 3:
        assert metric.learned_rows(case["X"]).tolist() == [True, True, True, False]


@pytest.mark.parametrize("column", ["arrival", "meal", "nights"])
def test_a_table_that_lacks_a_column_is_refused_and_the_near_miss_is_named(hotel, column):
    frame, y = hotel
    metric = nw.LFDA().fit(frame, y).metric_
    with pytest.raises(ValueError, match=f"needs the column '{column}'.*Is '{column}_on' meant"):
        metric.transform(frame.rename(columns={column: f"{column}_on"}))


def test_a_matrix_cannot_stand_for_a_table_with_a_date(hotel):
    numbers = hotel[0][["nights", "latitude"]]
    metric = nw.LFDA().fit(numbers.assign(arrival=hotel[0].arrival), hotel[1]).metric_
    with pytest.raises(ValueError, match="Pass a table"):
        metric.transform(numbers.to_numpy())


def test_a_numeric_frame_keeps_its_raw_columns_and_new_rows_need_no_id(hotel):
    frame = hotel[0][["nights", "latitude", "longitude"]]
    learner = nw.AutoMetric().fit(frame.assign(id=np.arange(360)), hotel[1])
    assert learner.metric_.feature_names == tuple(frame)
    Z, product = learner.transform(frame), frame.to_numpy() @ learner.components_.T
    assert_allclose(Z - Z[0], product - product[0], atol=1e-8)
    assert_allclose(learner.transform(frame.to_numpy()), Z)
    assert_allclose(learner.transform(frame.assign(id=7)), Z)


def test_the_report_is_written_from_python(hotel, tmp_path):
    pytest.importorskip("matplotlib")
    frame, y = hotel
    learner = nw.SDML().fit(frame, y)
    nw.report.write_report(tmp_path / "r.html", learner, frame, y, ids=frame.ref)
    page = (tmp_path / "r.html").read_text()
    score = nw.evaluation.cross_validate(learner, frame, y).mean["knn_accuracy"]
    assert f"{score:.3f}" in page and "ahead in 5 of 5 folds" in page
    assert "agent 1" in page or "agent 2" in page
    # Raw distance does well here by luck, as the date's units are large. Standardising does not.
    results = nw.evaluation.compare({"SDML": learner}, frame, y, baselines=True)
    del results["euclidean"]
    nw.report.write_report(tmp_path / "r.html", learner, frame, y, results=results)
    assert "Better than standardised" in (tmp_path / "r.html").read_text()


def test_the_standardised_baseline_counts_each_column_once():
    rng = np.random.default_rng(0)
    table = {"size": rng.normal(size=200), "soil": rng.choice(list("abcdefgh"), 200)}
    Z = nw.Baseline().fit_transform(table)
    assert np.allclose([Z[:, 0].var(), Z[:, 1:].var(axis=0).sum()], 1, atol=0.01)
