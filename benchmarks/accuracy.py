"""Every learner and peer, with its defaults, on every set of the protocol."""

import json
import time
import warnings

import numpy as np
import pandas as pd
from scipy.stats import sem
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
    *("LDM", "SDML", "SDMLCV", "NCA", "LMNN", "ITML", "LFDA", "DMLMJ", "SCML"),
    *("LSML", "RCA", "MMC", "PGDM", "EmbeddingAdapter", "Covariance"),
]
AUTO = {"AutoMetric": {}, "AutoMetric-nonlinear": {"linear": False}}
PEERS = ["Raw", "Standardised", "scikit-learn LDA", "scikit-learn NCA"]


def make(method, X):
    """A fresh transformer. Peers get the protocol's standardising and, for wide data, PCA."""
    if method in AUTO:
        return nw.AutoMetric(**AUTO[method])
    if method == "EmbeddingAdapter":  # Every class of the test rows is among the training rows.
        return nw.EmbeddingAdapter(closed=True)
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
    """metric-learn's errors from the peers.csv beside the data folder: its fits take hours.

    A set on which a method failed, or did not finish in time, has NaN.
    """
    if not (path := options.data.parent / "peers.csv").exists():
        return []
    table = pd.read_csv(path).query("splits == 5")
    errors = table.pivot_table("error", index="method", columns="set")
    return errors.loc[["lfda", "itml", "lmnn"]].reindex(columns=protocol.SETS).to_numpy()


def run(options):
    methods = [method for method in [*AUTO, *LEARNERS, *PEERS] if options.wants(method)]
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
    if {*AUTO, *PEERS} <= set(methods):
        yield auto_by_set(results, errors, seconds, recorded_peers(options))
    rows = []
    for method in sorted(set(methods) - set(AUTO), key=lambda method: errors[method].mean()):
        unfinished = " (did not converge)" if results[method][:, :, 2].any() else ""
        rows.append([method + unfinished, f"{errors[method].mean():.2f}", f"{seconds[method]:.1f}"])
    yield Table("accuracy", ["Method", "Error", "Seconds"], rows)


def auto_by_set(results, errors, seconds, recorded):
    """Both kinds of AutoMetric, with standard errors, beside the best of the others on each set."""
    unlearned = np.minimum(errors["Raw"], errors["Standardised"])
    peers = np.nanmin([*(errors[method] for method in PEERS), *recorded], axis=0)
    columns = [[*protocol.SETS, "Mean", "Time ÷ scikit-learn NCA's"]]
    for best in (unlearned, peers):
        columns.append([*(f"{error:.1f}" for error in best), f"{best.mean():.2f}", ""])
    for method in AUTO:
        cells = [f"{splits.mean():.1f}±{sem(splits):.1f}" for splits in results[method][:, :, 0]]
        ratio = seconds[method] / seconds["scikit-learn NCA"]
        columns.append([*cells, f"{errors[method].mean():.2f}", f"{ratio:.2f}"])
    header = ["Set", "Unlearned", "Best peer", "`AutoMetric()`", "`linear=False`"]
    return Table("auto-by-set", header, list(zip(*columns, strict=True)))
