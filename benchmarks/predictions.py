"""The predictors beside CatBoost: on the mixed tables, and on up to 500,000 generated rows."""

import functools
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import nearwise as nw
from benchmarks import tables
from benchmarks.harness import Table, geometric_mean, isolated, peak_memory, timed
from nearwise.exceptions import DataWarning

SIZES = (5_000, 20_000, 50_000, 500_000)
_TEST_ROWS = 10_000
_EPOCH = pd.Timestamp(0, tz="UTC")


def catboost(X, y, X_test):
    """CatBoost's answers with its defaults. It gets dates as days, and medians for blanks."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    both, categories = pd.concat([X, X_test]), []
    for name, column in both.items():
        if column.dtype.kind in "bif":
            both[name] = column.astype(float).fillna(X[name].astype(float).median())
        elif column.str.match(r"\d{4}-\d\d-\d\d").all():
            both[name] = (pd.to_datetime(column, utc=True) - _EPOCH) / pd.Timedelta(days=1)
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


def own_scores(X, y, X_test, y_test):
    """The error, the CPU seconds, the likeness, and the coverage or the calibration error."""
    regression = y.name == "quantity"
    model = nw.NeighborRegressor() if regression else nw.NeighborClassifier()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        started = time.process_time()
        model.fit(X, y)
        answers = model.predict(X_test) if regression else model.predict_proba(X_test)
        seconds = time.process_time() - started
        alike = tables.likeness(model.kneighbors(X_test, return_distance=False), X, X_test)
        scores = nw.evaluation.prediction_scores(model, X_test, y_test, cv=None)["scores"]
    honesty = 100 * scores["coverage" if regression else "calibration_error"]
    return tables.error(answers, y, y_test), seconds, alike, honesty


def on_tables(options):
    rows, totals = [], []
    for name in (name for name in tables.NAMES if options.wants("tables") or options.wants(name)):
        splits = list(tables.splits(name, options.data.parent / "tables"))
        error, seconds, alike, honesty = np.mean([own_scores(*each) for each in splits], axis=0)
        key = f"predictions-{name}"
        peer = options.cached(key, lambda s=splits: [peer_scores(*each) for each in s])
        peer_error, peer_seconds = np.mean(peer, axis=0)
        totals.append([error / peer_error, seconds, peer_seconds, alike])
        regression = splits[0][1].name == "quantity"
        both = (f"{honesty:.1f}", "") if regression else ("", f"{honesty:.1f}")
        rows.append([name, f"{error:.1f}", *_cells(*totals[-1]), *both])
    if rows:
        ratios, ours, theirs, alike = np.transpose(totals)
        overall = _cells(geometric_mean(ratios), ours.sum(), theirs.sum(), alike.mean())
        header = ["Table", "Error", "÷ CatBoost's", "Seconds", "CatBoost's", "Likeness"]
        header += ["Coverage", "Calibration"]
        yield Table("predictions", header, [*rows, ["All", "", *overall, "", ""]])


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
    """The error, CPU seconds and peak bytes, and the seconds to answer from a file in two ways."""
    (X, y), (X_test, y_test) = generated(n_rows, 0), generated(_TEST_ROWS, 1)
    model, started = nw.NeighborRegressor(), time.process_time()
    _, peak, answers = peak_memory(lambda: model.fit(X, y).predict(X_test))
    seconds = time.process_time() - started
    with tempfile.TemporaryDirectory() as folder:
        saved, new = Path(folder, "rows.predictor"), Path(folder, "new.csv")
        model.save(saved)
        X_test[:1].to_csv(new, index=False)
        command = [sys.executable, "-m", "nearwise", "predict", saved, new]
        ask = functools.partial(subprocess.run, command, check=True, capture_output=True)
        whole, _ = timed(ask, clock=_child_seconds, budget=9)
        one, _ = timed(lambda: model.load(saved).predict_columns(X_test[:1]))
    return tables.error(answers, y, y_test), seconds, peak, one, whole


def _child_seconds():
    times = os.times()
    return times.children_user + times.children_system


def at_scale(options):
    rows = []
    for n in (n for n in SIZES if options.wants("scale") or options.wants(str(n))):
        error, seconds, peak, one, whole = isolated(at_size, n)
        split = *generated(n, 0), *generated(_TEST_ROWS, 1)
        peer_error, peer_seconds = options.cached(
            f"predictions-{n}", lambda s=split: peer_scores(*s)
        )
        errors = f"{error:.2f}", f"{peer_error:.2f}"
        times = f"{seconds:.0f}", f"{peer_seconds:.0f}"
        rows.append([f"{n:,}", *errors, *times, f"{peak / 1e9:.1f}", f"{one:.2f}", f"{whole:.1f}"])
    if rows:
        header = ["Rows", "Error", "CatBoost's", "Seconds", "CatBoost's", "Peak GB", "One answer"]
        header += ["By command"]
        yield Table("predictions-scale", header, rows)


def run(options):
    yield from on_tables(options)
    yield from at_scale(options)
