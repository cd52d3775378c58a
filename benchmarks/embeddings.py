"""Retrieval on BANKING77's official split, after each way of adapting all-MiniLM-L6-v2.

Parts for --only: all, ten, unseen, unseen-ten; and nca, without which scikit-learn's NCA is fitted
only on the small settings, or read from the cache.
"""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import nearwise as nw
from benchmarks.harness import Table, timed
from examples.banking77 import load
from nearwise.evaluation import retrieval_scores

DIMENSIONS = (384, 64, 32)


def settings(y, train):
    """Each experiment's rows: those to learn from, those to search, and the queries."""
    rng = np.random.default_rng(0)
    classes = np.unique(y)
    ten = np.zeros(len(y), bool)
    for label in classes:
        ten[rng.choice(np.flatnonzero(train & (y == label)), 10, replace=False)] = True
    seen = np.isin(y, rng.choice(classes, 39, replace=False))
    return {
        "ten": (ten, ten, ~train),
        "all": (train, train, ~train),
        "unseen-ten": (ten & seen, ten & ~seen, ~train & ~seen),
        "unseen": (train & seen, train & ~seen, ~train & ~seen),
    }


def nca(X, y, k, options):
    """CPU seconds and components of scikit-learn's NCA, which takes minutes on all the rows."""
    stored = options.cache and options.cache / f"banking77-nca-{len(X)}-{k}.npz"
    if stored and stored.exists():
        with np.load(stored) as saved:
            return float(saved["seconds"]), saved["components"]
    if len(X) > 1000 and not options.wants("nca"):
        return None, None
    learner = NeighborhoodComponentsAnalysis(k, random_state=0)
    seconds, _ = timed(lambda: learner.fit(X, y), repeats=1)
    if stored:
        np.savez(stored, seconds=seconds, components=learner.components_)
    return seconds, learner.components_


def run(options):
    X, y, train = load(options.data / "banking77.csv")
    X = X.astype(np.float64)
    for name, rows in settings(y, train).items():
        if options.wants(name):
            header = ["Method", *(f"{k} dimensions" for k in DIMENSIONS), "Fit at 384, CPU s"]
            lines = list(experiment(X, y, *rows, options, name.startswith("unseen")))
            yield Table(f"embeddings-{name}", header, lines)


def experiment(X, y, learned, searched, queries, options, unseen):
    def cell(*metrics):
        """Precision@1 / MAP@R, under whichever of the metrics has the best MAP@R."""
        scores = [
            retrieval_scores(
                m.transform(X[queries]), y[queries], m.transform(X[searched]), y[searched]
            )
            for m in metrics
        ]
        best = max(scores, key=lambda score: score["map_at_r"])
        return f"{100 * best['precision_at_1']:.1f} / {100 * best['map_at_r']:.1f}"

    def peer(L):
        return cell(nw.Metric(L), nw.Metric(L, center=X[learned].mean(axis=0), cosine=True))

    data = X[learned], y[learned]
    yield ["Raw cosine", *(cell(nw.Metric(np.eye(384)[:k], cosine=True)) for k in DIMENSIONS), ""]
    seconds, pca = timed(lambda: PCA().fit(*data), repeats=1)
    yield ["PCA", *(peer(pca.components_[:k]) for k in DIMENSIONS), f"{seconds:.1f}"]
    lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto")
    seconds, _ = timed(lambda: lda.fit(*data), repeats=1)
    # LDA proper stops at one less than the classes, and the rest of its basis may help too.
    most = len(lda.classes_) - 1
    bases = [[lda.scalings_.T[:width] for width in {k, min(k, most)}] for k in DIMENSIONS]
    cells = [max(map(peer, both), key=lambda text: float(text.split()[-1])) for both in bases]
    yield ["Shrinkage LDA", *cells, f"{seconds:.1f}"]
    fits = [nca(*data, k, options) for k in DIMENSIONS]
    cells = ["not run" if L is None else peer(L) for _, L in fits]
    yield ["scikit-learn's NCA", *cells, "" if fits[0][0] is None else f"{fits[0][0]:.1f}"]
    for changes in ({}, {"regularization": 50})[: 1 + unseen]:
        learner = nw.EmbeddingAdapter(**changes)
        seconds, _ = timed(lambda learner=learner: learner.fit(*data), repeats=1)
        cells = [cell(learner.metric_.truncate(k)) for k in DIMENSIONS]
        yield [f"`{learner!r}`", *cells, f"{seconds:.1f}"]
