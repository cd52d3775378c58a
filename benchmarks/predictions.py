"""The predictors beside CatBoost: on mixed, large and dated tables, and on generated rows."""

import time
import warnings

import numpy as np
import pandas as pd

import nearwise as nw
from benchmarks import tables
from benchmarks.harness import Table, geometric_mean, isolated, peak_memory, timed
from nearwise.exceptions import DataWarning

SIZES = (5_000, 50_000, 500_000)
LARGE = ("crashes", "diamonds", "flights", "lectures", "letter", "movies")
DATED = ("flights", "hotel_rates", "ridership", "texas_houses")
_GRIDS = 200
_TEST_ROWS = 10_000
_EPOCH = pd.Timestamp(0, tz="UTC")


def catboost(X, y, X_test):
    """CatBoost's answers with its defaults. It gets medians for blanks.

    A date becomes its position, weekday, day of the year and hour.
    """
    from catboost import CatBoostClassifier, CatBoostRegressor

    both, categories = pd.concat([X, X_test]), []
    for name, column in both.items():
        if column.dtype.kind in "bif":
            both[name] = column.astype(float).fillna(X[name].astype(float).median())
        elif column.dtype.kind == "M" or column.str.match(r"\d{4}-\d\d-\d\d").all():
            dates = pd.to_datetime(column, utc=True)
            both[name] = (dates - _EPOCH) / pd.Timedelta(days=1)
            for part in ("dayofweek", "dayofyear", "hour"):
                both[f"{name} {part}"] = getattr(dates.dt, part)
        else:
            both[name] = column.fillna("")
            categories.append(name)
    kind = CatBoostRegressor if y.name == "quantity" else CatBoostClassifier
    model = kind(cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False)
    model.fit(both[: len(X)], y)
    answer = model.predict if y.name == "quantity" else model.predict_proba
    return answer(both[len(X) :], thread_count=1)


def peer_scores(X, y, X_test, y_test):
    """CatBoost's error, and its CPU seconds to fit and answer."""
    seconds, answers = timed(lambda: catboost(X, y, X_test), repeats=1)
    return tables.error(answers, y, y_test), seconds


def own_scores(X, y, X_test, y_test, explained=True):
    """The error, the CPU seconds, the coverage or the calibration error, and figures of grids."""
    regression = y.name == "quantity"
    model = nw.NeighborRegressor() if regression else nw.NeighborClassifier()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        started = time.process_time()
        model.fit(X, y)
        answers = model.predict(X_test) if regression else model.predict_proba(X_test)
        found = {
            "error": tables.error(answers, y, y_test),
            "seconds": time.process_time() - started,
        }
        if regression:
            low, high = model.predict_interval(X_test).T
            found["coverage"] = 100 * np.mean((low <= y_test) & (y_test <= high))
        elif explained:
            scores = nw.evaluation.prediction_scores(model, X_test, y_test, cv=None)["scores"]
            found["calibration"] = 100 * scores["calibration_error"]
        if explained:
            found["likeness"] = tables.likeness(model.explain(X_test[:300]).rows, X, X_test)
        if explained and regression:
            found |= grid_scores(model, X_test[:_GRIDS], y_test[:_GRIDS])
    return found


def grid_scores(model, X, y):
    """How often an answer lies among its adjusted comparables, and how small the remainder is."""
    started, grid = time.process_time(), model.explain(X)
    adjusted, answers, seconds = grid.adjusted, grid.predictions, time.process_time() - started
    return {
        "among": 100
        * np.mean((adjusted.min(axis=1) <= answers) & (answers <= adjusted.max(axis=1))),
        "remainder": np.median(np.abs(grid.remainder)) / np.median(np.abs(answers - y)),
        "grid_seconds": seconds,
    }


def on_tables(options):
    rows, totals, grids = [], [], []
    for name in (name for name in tables.NAMES if options.wants("tables") or options.wants(name)):
        splits = list(tables.splits(name, options.data.parent / "tables"))
        own = pd.DataFrame([own_scores(*each) for each in splits]).mean()
        key = f"predictions-{name}"
        peer = options.cached(key, lambda s=splits: [peer_scores(*each) for each in s])
        peer_error, peer_seconds = np.mean(peer, axis=0)
        totals.append([own.error / peer_error, own.seconds, peer_seconds, own.likeness])
        honesty = (f"{own[key]:.1f}" if key in own else "" for key in ("coverage", "calibration"))
        rows.append([name, f"{own.error:.1f}", *_cells(*totals[-1]), *honesty])
        if "among" in own:
            grids.append(
                [name, f"{own.among:.1f}", f"{own.remainder:.2f}", f"{own.grid_seconds:.1f}"]
            )
    if rows:
        ratios, ours, theirs, alike = np.transpose(totals)
        overall = _cells(geometric_mean(ratios), ours.sum(), theirs.sum(), alike.mean())
        header = ["Table", "Error", "÷ CatBoost's", "Seconds", "CatBoost's", "Likeness"]
        header += ["Coverage", "Calibration"]
        yield Table("predictions", header, [*rows, ["All", "", *overall, "", ""]])
    if grids:
        yield Table("predictions-grids", ["Table", "Among", "Remainder", "Seconds"], grids)


def one_split(path):
    """A dated table is tested on its last quarter, and a large one on a random part."""
    table = pd.read_parquet(path)
    if path.parent.name == "dated":
        held = table.date > table.date.iloc[len(table) * 3 // 4]
    else:
        held = np.random.default_rng(0).permutation(len(table)) < min(len(table) // 5, _TEST_ROWS)
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    return X[~held], y[~held], X[held], y[held]


def on_one_split(options, kind, names):
    rows, totals = [], []
    for name in (name for name in names if options.wants(kind) or options.wants(f"{kind}-{name}")):
        split = one_split(options.data.parent / kind / f"{name}.parquet")
        own = own_scores(*split, explained=False)
        key = f"predictions-{kind}-{name}"
        peer_error, peer_seconds = options.cached(key, lambda s=split: peer_scores(*s))
        totals.append([(own["error"] + 1) / (peer_error + 1), own["seconds"], peer_seconds])
        errors = f"{own['error']:.2f}", f"{peer_error:.2f}", f"{totals[-1][0]:.3f}"
        times = f"{own['seconds']:.0f}", f"{peer_seconds:.0f}"
        coverage = f"{own['coverage']:.1f}" if "coverage" in own else ""
        rows.append([name, f"{len(split[0]):,}", *errors, *times, coverage])
    if rows:
        ratios, ours, theirs = np.transpose(totals)
        overall = f"{geometric_mean(ratios):.3f}", f"{ours.sum():.0f}", f"{theirs.sum():.0f}"
        header = ["Table", "Rows", "Error", "CatBoost's", "Ratio", "Seconds", "CatBoost's"]
        rows.append(["All", "", "", "", *overall, ""])
        yield Table(f"predictions-{kind}", [*header, "Coverage"], rows)


def _cells(ratio, seconds, peer_seconds, alike):
    return f"{ratio:.3f}", f"{seconds:.1f}", f"{peer_seconds:.1f}", f"{alike:.0f}"


def generated(n_rows, seed):
    """20 numbers, of which 12 decide a quantity through curves, products, a step and a peak."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(20, n_rows))
    y = 2 * np.sin(x[0] * x[1]) + np.abs(x[2]) + x[3] * (x[4] > 0.5) + np.tanh(x[5] + x[6] - x[7])
    y += 3 * np.exp(-(x[8] ** 2) - x[9] ** 2) + 0.5 * x[10] * x[11] + rng.normal(0, 0.5, n_rows)
    return pd.DataFrame(x.T).add_prefix("x"), pd.Series(y, name="quantity")


def at_size(n_rows):
    """The error, CPU seconds and peak bytes, and the time for one answer."""
    (X, y), (X_test, y_test) = generated(n_rows, 0), generated(_TEST_ROWS, 1)
    model, started = nw.NeighborRegressor(), time.process_time()
    _, peak, answers = peak_memory(lambda: model.fit(X, y).predict(X_test))
    seconds = time.process_time() - started
    model.predict_columns(X_test[:1])
    one, _ = timed(lambda: model.predict_columns(X_test[1:2]), repeats=20)
    return tables.error(answers, y, y_test), seconds, peak, 1000 * one


def at_scale(options):
    rows = []
    for n in (n for n in SIZES if options.wants("scale") or options.wants(str(n))):
        error, seconds, peak, one = isolated(at_size, n)
        split = *generated(n, 0), *generated(_TEST_ROWS, 1)
        peer_error, peer_seconds = options.cached(
            f"predictions-{n}", lambda s=split: peer_scores(*s)
        )
        errors = f"{error:.2f}", f"{peer_error:.2f}"
        times = f"{seconds:.0f}", f"{peer_seconds:.0f}"
        rows.append([f"{n:,}", *errors, *times, f"{peak / 1e9:.1f}", f"{one:.0f}"])
    if rows:
        header = ["Rows", "Error", "CatBoost's", "Seconds", "CatBoost's", "Peak GB", "One row, ms"]
        yield Table("predictions-scale", header, rows)


def run(options):
    yield from on_tables(options)
    yield from on_one_split(options, "dated", DATED)
    yield from on_one_split(options, "large", LARGE)
    yield from at_scale(options)
