"""Every learner and peer, with its defaults, on every set of the protocol."""

import json
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import nearwise as nw
from benchmarks import protocol
from benchmarks.harness import Table

# MLKR is absent because it takes quantities, not classes.
LEARNERS = [
    *("AutoMetric", "LDM", "SDML", "SDMLCV", "NCA", "LMNN", "ITML", "LFDA", "DMLMJ", "SCML"),
    *("LSML", "RCA", "MMC", "PGDM", "EmbeddingAdapter", "Covariance"),
]
NONLINEAR = "AutoMetric-nonlinear"
PEERS = ["Raw", "Standardised", "scikit-learn LDA", "scikit-learn NCA"]


def make(method, X):
    """A fresh transformer. Peers get the protocol's standardising and, for wide data, PCA."""
    if method == NONLINEAR:
        return nw.AutoMetric(linear=False)
    if method in LEARNERS:
        return getattr(nw, method)()
    if method in ("Raw", "Standardised"):
        return FunctionTransformer() if method == "Raw" else StandardScaler()
    reduce = [PCA(min(100, len(X) // 2), random_state=0)] if X.shape[1] > 300 else []
    if method == "scikit-learn NCA":
        last = NeighborhoodComponentsAnalysis(random_state=0)
    else:
        last = LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto")
    return make_pipeline(StandardScaler(), *reduce, last)


def measure(method, name, options):
    """Per split: the test error, the fit's CPU seconds, and whether it warned of not finishing."""
    cached = options.cache and options.cache / f"accuracy-{method}-{name}.json"
    if cached and cached.exists():
        return np.array(json.loads(cached.read_text()))
    rows = []
    for X, y, X_test, y_test in protocol.splits(*protocol.load(name, options.data)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            started = time.process_time()
            model = make(method, X).fit(X, y)
            seconds = time.process_time() - started
        error = protocol.knn_error(model.transform(X), y, model.transform(X_test), y_test)
        rows.append([error, seconds, any(w.category is ConvergenceWarning for w in caught)])
    if cached:
        cached.write_text(json.dumps(rows))
    return np.array(rows)


def recorded_peers(options):
    """metric-learn's errors from the peers.csv beside the data folder: its fits take hours."""
    if not (path := options.data.parent / "peers.csv").exists():
        return
    table = pd.read_csv(path).set_index(["method", "set"])
    for method in ("lfda", "itml", "lmnn"):
        runs = table.loc[method].reindex(list(protocol.SETS))
        cells = [
            f"{run.error:.1f}"
            if run.splits == 5
            else "fails"
            if run.failure == "ValueError"
            else "slow"
            for run in runs.itertuples()
        ]
        yield [f"metric-learn {method.upper()}", "", "", *cells]


def run(options):
    methods = [method for method in [*LEARNERS, NONLINEAR, *PEERS] if options.wants(method)]
    warm_up = protocol.read("wine", options.data)
    for method in methods:  # Compilation is not part of a fit's time.
        make(method, warm_up[0]).fit(*warm_up)
    results = {method: [] for method in methods}
    for name in protocol.SETS:  # Sets outermost, so that a drift in speed hits all methods alike.
        for method in methods:
            results[method].append(measure(method, name, options))
    results = {method: np.array(runs) for method, runs in results.items()}
    errors = {method: runs[:, :, 0].mean(axis=1) for method, runs in results.items()}
    seconds = {method: runs[:, :, 1].mean(axis=1).sum() for method, runs in results.items()}
    linear = [method for method in methods if method != NONLINEAR]
    lowest, rows = np.min([errors[method] for method in linear or methods], axis=0), []
    for method in sorted(linear, key=lambda method: errors[method].mean()):
        cells = [
            (f"**{error:.1f}**" if error <= best + 1e-9 else f"{error:.1f}")
            + "†" * runs[:, 2].any().item()
            for error, best, runs in zip(errors[method], lowest, results[method], strict=True)
        ]
        rows.append([method, f"{errors[method].mean():.2f}", f"{seconds[method]:.1f}", *cells])
    header = ["Method", "Mean", "Fit, s", *protocol.SETS]
    yield Table("accuracy", header, [*rows, *recorded_peers(options)])
    if {"AutoMetric", NONLINEAR, "Raw", "Standardised", "scikit-learn NCA"} <= set(methods):
        yield auto_by_set(results, errors, seconds)


def auto_by_set(results, errors, seconds):
    """Both kinds of AutoMetric, with standard errors, beside the better unlearned distance."""
    unlearned, ours = np.minimum(errors["Raw"], errors["Standardised"]), ("AutoMetric", NONLINEAR)
    rows = [[name, f"{error:.1f}"] for name, error in zip(protocol.SETS, unlearned, strict=True)]
    for method in ours:
        for row, splits in zip(rows, results[method][:, :, 0], strict=True):
            row.append(f"{splits.mean():.1f} ± {splits.std(ddof=1) / np.sqrt(len(splits)):.1f}")
    rows.append(["Mean", f"{unlearned.mean():.2f}", *(f"{errors[m].mean():.2f}" for m in ours)])
    times = (f"{seconds[method] / seconds['scikit-learn NCA']:.2f}×" for method in ours)
    rows.append(["Fit time, against scikit-learn's NCA", "", *times])
    header = ["Set", "Raw or standardised", "`AutoMetric()`", "`linear=False`"]
    return Table("auto-by-set", header, rows)
