"""Groups beside k-means and HDBSCAN, and odd rows beside LOF and isolation forest.

Parts for --only: hints, count, scale, cores, odd.
"""

import time
import warnings

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.datasets import make_blobs
from sklearn.ensemble import IsolationForest
from sklearn.metrics import adjusted_rand_score, average_precision_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import scale

import nearwise as nw
from benchmarks.harness import Table, isolated, peak_memory, timed
from benchmarks.protocol import load

SETS = ["wine", "breast_cancer", "digits", "ionosphere", "vehicle", "vowel", "corel_cet36"]
SETS += ["satellite", "usps", "isolet"]
ODD_SETS = ["breast_cancer", "digits", "vehicle", "vowel", "corel_cet36", "satellite", "letter"]
ODD_SETS += ["isolet", "prostate"]
PAIRS, SEEDS = 50, 2


def hints(y, seed, wrong=0):
    """Random pairs within a class and across classes, with `wrong` of each in the other's place."""
    pairs = np.random.default_rng(seed).integers(len(y), size=(400 * PAIRS, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    alike = y[pairs[:, 0]] == y[pairs[:, 1]]
    same, other = pairs[alike][:PAIRS], pairs[~alike][:PAIRS]
    return {
        "together": np.r_[same[wrong:], other[:wrong]],
        "apart": np.r_[other[wrong:], same[:wrong]],
    }


def fit(X, k, **given):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nw.exceptions.DataWarning)
        # Resampling measures stability, and changes no group.
        return nw.MetricClustering(k, n_resamples=0).fit(X, **given)


def with_means(name, header, names, scores):
    lines = zip([*names, "Mean"], [*scores, np.mean(scores, axis=0)], strict=True)
    return Table(name, header, [[each, *(f"{x:.1f}" for x in row)] for each, row in lines])


def following(X, y):
    k = len(set(y))
    right, wrong = ([fit(X, k, **hints(y, seed, n)) for seed in range(SEEDS)] for n in (0, 5))
    runs = [[KMeans(k, n_init=10, random_state=0).fit(scale(X))], [fit(X, k)], right, wrong]
    scores = [np.mean([adjusted_rand_score(y, each.labels_) for each in run]) for run in runs]
    broken = np.mean([each.broken_hints_.n_pairs for each in right]) / (2 * PAIRS)
    return [100 * each for each in (*scores, broken)]


def counting(X, y):
    models = [HDBSCAN(copy=True).fit(scale(X)), fit(X, None), fit(X, None, **hints(y, 0))]
    found = [(100 * adjusted_rand_score(y, m.labels_), int(m.labels_.max()) + 1) for m in models]
    return [len(set(y)), *(figure for each in found for figure in each)]


def cost(method, n):
    X, y = make_blobs(n, 20, centers=8, cluster_std=5, random_state=0)
    model = {
        "`MetricClustering()`": nw.MetricClustering(),
        "k-means": KMeans(8, n_init=10, random_state=0),
        "HDBSCAN": HDBSCAN(copy=True),
    }[method]
    nw.MetricClustering(2, n_resamples=0).fit(X[:300])  # This loads the compiled loops.
    extra, _, (seconds, _) = peak_memory(lambda: timed(lambda: model.fit(X), repeats=1))
    agreement = 100 * adjusted_rand_score(y, model.labels_)
    return [method, f"{n:,}", f"{seconds:.1f}", f"{extra / 1e6:.0f}", f"{agreement:.1f}"]


def second_core(name, X, **given):
    def timing(n_jobs):
        model = nw.MetricClustering(n_jobs=n_jobs)
        return timed(lambda: model.fit(X, **given), repeats=1, clock=time.perf_counter)

    nw.MetricClustering(2, n_resamples=0).fit(X[:3000])  # This loads the compiled loops.
    (one, first), (two, second) = timing(1), timing(2)
    assert (first.labels_ == second.labels_).all()
    return [name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"]


def scrambled(X, row, rng):
    return X[rng.integers(len(X), size=X.shape[1]), np.arange(X.shape[1])]


def slipped(X, row, rng):
    return X[row] * np.where(np.arange(X.shape[1]) == rng.choice(np.flatnonzero(X[row])), 10, 1)


FAULTS = {
    "Each cell from another row": scrambled,
    "The row's cells shuffled": lambda X, row, rng: rng.permutation(X[row]),
    "The row doubled": lambda X, row, rng: 2 * X[row],
    "One cell times ten": slipped,
}
DETECTORS = {
    "`odd_rows`": lambda X: nw.odd_rows(X).oddness,
    "LOF": lambda X: -LocalOutlierFactor().fit(scale(X)).negative_outlier_factor_,
    "Isolation forest": lambda X: -IsolationForest(random_state=0).fit(X).score_samples(X),
}


def detection(X, fault):
    rng, planted = np.random.default_rng(0), X.copy()
    is_faulty = rng.permutation(len(X)) < max(len(X) // 100, 2)
    planted[is_faulty] = [fault(X, row, rng) for row in np.flatnonzero(is_faulty)]
    return [100 * average_precision_score(is_faulty, f(planted)) for f in DETECTORS.values()]


def run(options):
    def each_set(part, measure):
        return [
            options.cached(
                f"groups-{part}-{name}", lambda name=name: measure(*load(name, options.data))
            )
            for name in SETS
        ]

    if options.wants("hints"):
        header = ["Set", "k-means", "No hints", "100 hints", "A tenth wrong", "Hints broken, %"]
        yield with_means("groups-hints", header, SETS, each_set("hints", following))
    if options.wants("count"):
        header = [
            "Set",
            "Classes",
            "HDBSCAN",
            "Groups",
            "No hints",
            "Groups",
            "100 hints",
            "Groups",
        ]
        table = with_means("groups-count", header, SETS, each_set("count", counting))
        for row in table.rows[:-1]:
            row[1::2] = [count.removesuffix(".0") for count in row[1::2]]
        yield table
    if options.wants("scale"):
        runs = [("`MetricClustering()`", n) for n in (25_000, 100_000, 400_000)]
        runs += [("k-means", 100_000), ("HDBSCAN", 25_000)]
        header = ["Method", "Rows", "Seconds", "Extra MB", "Index"]
        yield Table("groups-scale", header, [isolated(cost, *each) for each in runs])
    if options.wants("cores"):
        X, y = load("usps", options.data, None)
        blobs = make_blobs(400_000, 20, centers=8, cluster_std=5, random_state=0)[0]
        rows = [second_core("usps, 100 hints", X, **hints(y, 0))]
        rows.append(second_core("400,000 generated rows", blobs))
        yield Table("groups-cores", ["Rows", "One thread, s", "Two threads, s", "Gain"], rows)
    if options.wants("odd"):
        tables = [load(name, options.data, 1000)[0] for name in ODD_SETS]
        scores = [np.mean([detection(X, f) for X in tables], axis=0) for f in FAULTS.values()]
        yield with_means("groups-odd", ["Fault", *DETECTORS], FAULTS, scores)
