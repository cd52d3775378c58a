"""The classic learners against metric-learn, PyLMNN and mlpack; their memory; LMNN's profile.

Parts, for ``--only``: a learner's name, ``peers`` for all of them, ``letter``, ``profile`` and
``threads``. The peers need environments of their own:

    uv venv peers
    uv pip install -p peers metric-learn==0.7.0 scikit-learn==1.5.2 mlpack==4.8.0
    uv venv -p 3.11 old
    uv pip install -p old metric-learn==0.7.0 pylmnn==1.6.4 scikit-learn==1.2.2 \\
        numpy==1.26.4 scipy==1.10.1 GPy GPyOpt matplotlib six 'setuptools<80'
    export NEARWISE_PEER_PYTHON=peers/bin/python NEARWISE_OLD_PEER_PYTHON=old/bin/python
"""

import itertools
import time
import warnings

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from benchmarks import protocol
from benchmarks.harness import Table, geometric_mean, isolated, peak_memory, timed
from benchmarks.peers import fit_peer, peer_python
from nearwise._core.nearest import class_neighbors
from nearwise._objectives.margin import ImpostorLoss
from nearwise.compat import metric_learn

SETS = ("vehicle", "digits", "satellite", "isolet")
SEED = {"random_state": 0}
# Our learner, the peer, its settings, and as many splits as its speed allows.
# mlpack is given three neighbours, which the others have by default.
CONTESTS = [
    ("LMNN", "metric_learn:LMNN", SEED, 1),
    ("LMNN", "pylmnn:LargeMarginNearestNeighbor", SEED, 3),
    ("LMNN", "mlpack:lmnn", {"k": 3, "seed": 1}, 1),
    ("ITML", "metric_learn:ITML_Supervised", SEED, 1),
    ("MMC", "metric_learn:MMC_Supervised", SEED, 1),
    ("LSML", "metric_learn:LSML_Supervised", SEED, 5),
    ("SCML", "metric_learn:SCML_Supervised", SEED, 3),
    ("LFDA", "metric_learn:LFDA", {}, 5),
    ("RCA", "metric_learn:RCA", {}, 5),
]
PEER, NATIVE, COMPATIBLE = range(3)  # The rows of a contest's result.
LIBRARIES = {"metric_learn": "metric-learn", "pylmnn": "PyLMNN", "mlpack": "mlpack"}
ON_LETTER = ("LMNN", "ITML", "MMC", "LSML", "SCML", "LFDA", "DMLMJ", "RCA", "Covariance")


def prepared_splits(name, folder, count):
    """The protocol's splits, standardised, and cut to 100 principal components if wide."""
    for A, a, B, b in itertools.islice(protocol.splits(*protocol.load(name, folder)), count):
        scaler = StandardScaler().fit(A)
        A, B = scaler.transform(A), scaler.transform(B)
        if A.shape[1] > 300:
            pca = PCA(min(100, len(A) // 2), svd_solver="full").fit(A)
            A, B = pca.transform(A), pca.transform(B)
        yield A, a, B, b


def error(L, A, a, B, b):
    if L is None or np.iscomplexobj(L) or not np.isfinite(L).all():
        return np.nan
    return protocol.knn_error(A @ L.T, a, B @ L.T, b)


def own_fit(learner, split):
    with warnings.catch_warnings(action="ignore"):
        seconds, fitted = timed(lambda: learner.fit(*split[:2]), repeats=5, budget=0.5)
    return seconds, error(fitted.components_, *split)


def contest(name, peer, settings, splits):
    """Mean (seconds, error) of the peer, the native learner and the compatible one; and a cap."""
    module, twin = peer.split(":")
    ours = [getattr(nw, name)(scale=False)]
    ours += [getattr(metric_learn, twin)(**settings)] if module == "metric_learn" else []
    results, capped = [], False
    for split in splits:
        fit = fit_peer(peer, settings, *split[:2], old=module == "pylmnn")
        capped |= fit.capped
        theirs = np.nan if fit.error else fit.seconds, error(fit.components, *split)
        results.append([theirs, *(own_fit(learner, split) for learner in ours)])
    return np.mean(results, axis=0), capped


def ratio(value, at_least):
    if np.isnan(value):
        return "–"
    return f"{'≥ ' * at_least}{value:,.0f}×" if value >= 10 else f"{'≥ ' * at_least}{value:.1f}×"


def summary(runs, ours):
    """One of our learners against the peer: speed, error gap, and sets within half a point."""
    means = np.array([means for means, _ in runs])
    speed = means[:, PEER, 0] / means[:, ours, 0]
    gap = means[:, ours, 1] - means[:, PEER, 1]
    speed, gap = speed[~np.isnan(speed)], gap[~np.isnan(gap)]
    return [
        ratio(geometric_mean(speed), any(capped for _, capped in runs)),
        f"{gap.mean():+.1f}",
        f"{(gap <= 0.5).sum()} of {len(gap)}",
    ]


def against_peers(options):
    details, defaults, same_problem = [], [], []
    for name, peer, settings, n_splits in CONTESTS:
        if not (options.wants("peers") or options.wants(name)):
            continue
        label = f"{name}, {LIBRARIES[peer.split(':')[0]]}"
        if peer_python(old="PyLMNN" in label) is None:
            print(f"{label}: skipped, as its environment is not set (see benchmarks/peers.py).")
            continue
        warm_up = next(prepared_splits("wine", options.data, 1))
        own_fit(getattr(nw, name)(), warm_up)
        runs = [
            contest(name, peer, settings, prepared_splits(data, options.data, n_splits))
            for data in SETS
        ]
        for data, (means, capped) in zip(SETS, runs, strict=True):
            (seconds, wrong), ours = means[0], means[1:]
            row = [label, data, "fails" if np.isnan(seconds) else f"{'> ' * capped}{seconds:.3g}"]
            row.append("–" if np.isnan(wrong) else f"{wrong:.1f}")
            for own, own_error in ours:
                row += [f"{own:.3g}", ratio(seconds / own, capped), f"{own_error:.1f}"]
            details.append(row + [""] * (10 - len(row)))
        defaults.append([label, n_splits, *summary(runs, NATIVE)])
        if peer.startswith("metric_learn"):
            same_problem.append([label, n_splits, *summary(runs, COMPATIBLE)])
    if details:
        header = [f"{who} {what}" for who in ("Native", "Compat") for what in ("s", "speed", "%")]
        by_set = Table("by set", ["Learner, peer", "Set", "Peer s", "Peer %", *header], details)
        print(by_set.markdown())  # Too long for the manual.
        header = ["Learner, peer", "Splits", "Speed", "Error gap", "Sets no worse"]
        yield Table("classic-same-problem", header, same_problem)
        yield Table("classic-defaults", header, defaults)


def letter_fit(name, folder, clock="process_time"):
    """Seconds, and the peak resident bytes beyond the start, of a default fit."""
    X, y = protocol.read("letter", folder)
    getattr(nw, name)().fit(X[:300], y[:300])
    beyond, _, (seconds, _) = peak_memory(
        lambda: timed(lambda: getattr(nw, name)().fit(X, y), budget=3, clock=getattr(time, clock))
    )
    return seconds, beyond


def lmnn_profile(name, folder):
    """LMNN's search of all pairs at its solution, against the arithmetic that it needs."""
    X, y = protocol.read(name, folder)
    learner = nw.LMNN().fit(X, y)
    (n, d), spread = X.shape, X.std(axis=0)
    Z, L = (X - X.mean(axis=0)) / spread, learner.components_ * spread
    loss = ImpostorLoss(Z, y, class_neighbors(Z, y, 3, 0)[0].indices, 0.5, n_jobs=1)
    search = timed(lambda: loss.refresh(L))[0]
    square = np.ones((1500, 1500), np.float32)
    peak = 2 * 1500**3 / timed(lambda: square @ square)[0]
    rate = 2 * (d + 2) * (n**2 - (np.bincount(y) ** 2).sum()) / search
    return [f"{name}, {n:,} × {d}", f"{1e3 * search:.3g}", f"{rate / 1e9:.0f} of {peak / 1e9:.0f}"]


def run(options):
    yield from against_peers(options)
    if options.wants("letter"):
        fits = {name: isolated(letter_fit, name, options.data) for name in ON_LETTER}
        rows = [[name, f"{s:.2g}", f"{added / 1e6:.0f}"] for name, (s, added) in fits.items()]
        yield Table("classic-letter", ["Learner", "Seconds", "MB added"], rows)
    if options.wants("profile"):
        rows = [lmnn_profile(name, options.data) for name in ("letter", "satellite", "usps")]
        yield Table("lmnn-profile", ["Set", "Search, ms", "GFLOP/s, of a matrix product's"], rows)
    if options.wants("threads"):
        one, two = (
            isolated(letter_fit, "LMNN", options.data, "perf_counter", threads=threads)[0]
            for threads in (1, 2)
        )
        row = ["LMNN on letter", f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}×"]
        yield Table("lmnn-threads", ["Fit", "One thread, s", "Two threads, s", "Gain"], [row])
