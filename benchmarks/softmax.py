"""The softmax engine and its learners. Parts: engine, threads, large, peers.

`benchmarks.classic` shows how to install metric-learn. MLKR takes class numbers as its targets.
"""

import time
import warnings

import numpy as np
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from benchmarks import protocol
from benchmarks.harness import Table, geometric_mean, isolated, peak_memory, timed
from benchmarks.peers import fit_peer, peer_python
from nearwise._objectives.softmax import Loss, SoftmaxObjective

PEER_SETS = ("vehicle", "digits", "satellite", "isolet")
PEER_CAP = 30
LARGE_FITS = [
    ("LDM", "letter"),
    ("LDM", "usps"),
    ("NCA", "letter"),
    ("MLKR", "letter"),
    ("LDM", 20_000),
    ("LDM", 200_000),
]


def engine_problem(n=10_000, d=64):
    rng = np.random.default_rng(0)
    return rng.normal(size=(d, d)) / 16, rng.normal(size=(n, d)), rng.integers(10, size=n)


def engine(options):
    L, X, y = engine_problem()
    peer = NeighborhoodComponentsAnalysis()
    peer.n_iter_ = 1
    # One evaluation has no public entry point. Its mask of labels is built outside the timing.
    same = y[:, None] == y
    theirs, (_, expected) = timed(lambda: peer._loss_grad_lbfgs(L.ravel(), X, same, -1.0))
    rows = []
    for dtype in (np.float64, np.float32):
        objective = SoftmaxObjective(X, y, Loss("linear"), dtype=dtype)
        ours, (_, gradient) = timed(lambda o=objective: o(L), repeats=5, budget=20)
        # The times compare only if both compute the same gradient.
        assert np.linalg.norm(gradient.ravel() - expected) < 1e-4 * np.linalg.norm(expected)
        rows.append([dtype.__name__, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×"])
    header = ["Precision", "Seconds", "scikit-learn (float64)", "Speed"]
    return Table("softmax-engine", header, rows)


def threads(options):
    L, X, y = engine_problem()
    objectives = [SoftmaxObjective(X, y, Loss(), n_jobs=n_jobs) for n_jobs in (1, 2)]
    one, two = (
        timed(lambda o=o: o(L), repeats=8, budget=20, clock=time.perf_counter)[0]
        for o in objectives
    )
    row = [f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}×"]
    return Table("softmax-threads", ["One thread, s", "Two threads, s", "Gain"], [row])


def measure_fit(name, source, folder):
    """CPU seconds and peak bytes of a fit on a named set, or on `source` generated rows."""
    if isinstance(source, int):
        X, y = make_classification(source, 50, n_informative=20, n_classes=10, random_state=0)
    else:
        X, y = protocol.read(source, folder)
    model = getattr(nw, name)()
    clone(model).fit(X[:600, :10], y[:600])  # Loads the compiled code.
    _, peak, (seconds, _) = peak_memory(lambda: timed(lambda: model.fit(X, y), repeats=1))
    return seconds, peak


def large(options):
    rows = []
    for learner, source in LARGE_FITS:
        seconds, peak = isolated(measure_fit, learner, source, options.data)
        data = f"{source:,} rows" if isinstance(source, int) else source
        rows.append([f"`{learner}()`", data, f"{seconds:.1f}", f"{peak / 1e6:.0f}"])
    return Table("softmax-large", ["Learner", "Data", "Seconds", "Peak MB"], rows)


def prepared_splits(name, folder, count):
    """The protocol's first splits, with the help that it gives to peers."""
    for X, y, X_new, y_new in list(protocol.splits(*protocol.load(name, folder)))[:count]:
        steps = [StandardScaler()]
        if X.shape[1] > 300:
            steps.append(PCA(min(100, len(X) // 2), random_state=0))
        for step in steps:
            X, X_new = step.fit_transform(X), step.transform(X_new)
        yield X, y, X_new, y_new


def score(fit, splits):
    """Mean seconds and error of ``fit(X, y) -> (seconds, L)``. No L gives no error."""
    results = []
    for X, y, X_new, y_new in splits:
        seconds, L = fit(X, y)
        error = np.nan if L is None else protocol.knn_error(X @ L.T, y, X_new @ L.T, y_new)
        results.append((seconds, error))
    return np.mean(results, axis=0).tolist()


def local(model, repeats):
    def fit(X, y):
        seconds, fitted = timed(lambda: clone(model).fit(X, y), repeats=repeats)
        return seconds, fitted.components_

    return fit


def remote(name):
    def fit(X, y):
        found = fit_peer(f"metric_learn:{name}", {}, X, y, cap=PEER_CAP)
        if found.error:
            raise RuntimeError(found.error)
        return found.seconds, found.components

    return fit


def peers(options):
    contests = [("NCA", "scikit-learn", local(NeighborhoodComponentsAnalysis(), 1), 5)]
    if peer_python():
        contests += [(name, "metric-learn", remote(name), 1) for name in ("NCA", "MLKR")]
    else:
        warnings.warn("metric-learn is left out: see benchmarks/peers.py.", stacklevel=1)
    rows = []
    for learner, library, fit, count in contests:
        ratios, errors, capped = [], [], False
        for name in PEER_SETS:
            splits = list(prepared_splits(name, options.data, count))
            ours, our_error = score(local(getattr(nw, learner)(), 2), splits)
            key = f"{learner}-{library}-{name}"
            theirs, error = options.cached(f"softmax-{key}", lambda f=fit, s=splits: score(f, s))
            ratios.append(theirs / ours)
            capped |= np.isnan(error)
            shown = "–" if np.isnan(error) else f"{error:.1f}"
            errors.append(f"{our_error:.1f} ({shown})")
        speed = f"{'> ' if capped else ''}{geometric_mean(ratios):.1f}×"
        rows.append([f"{learner}, {library}", speed, *errors])
    return Table("softmax-peers", ["Learner, peer", "Speed", *PEER_SETS], rows)


def run(options):
    for part in (engine, threads, large, peers):
        if options.wants(part.__name__):
            yield part(options)
