"""Retrieval on BANKING77's official split, after each way of adapting all-MiniLM-L6-v2.

Parts for --only: all, classes, documents, and nca, which takes ten minutes and runs only if named.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import nearwise as nw
from benchmarks.harness import Table, timed
from nearwise.evaluation import retrieval_scores

MODEL = "Xenova/all-MiniLM-L6-v2"
WIDTHS = (384, 64, 32)
HEADER = ["Method", *map(str, WIDTHS), "CPU s"]
ADAPTERS = {"Default": {}, "`closed=True`": {"closed": True}}
RAW = nw.Metric(np.eye(384), cosine=True)


class Banking(NamedTuple):
    """The texts' vectors and intents, which are training texts, and the intents' names' vectors."""

    X: np.ndarray
    y: np.ndarray
    train: np.ndarray
    names: np.ndarray


def load(path):
    frame = pd.read_csv(path)
    names, y = np.unique(frame.label, return_inverse=True)
    encoder = nw.TableEncoder(text_model=MODEL, scale=False)
    X = encoder.fit_transform(frame[["text"]])
    documents = encoder.transform({"text": [name.replace("_", " ") for name in names]})
    return Banking(X, y, (frame.split == "train").to_numpy(), documents)


def run(options):
    data = load(options.data / "banking77.csv")
    if options.wants("all"):
        yield Table("embeddings-all", HEADER, list(all_intents(data)))
    if "nca" in options.only:
        yield Table("embeddings-nca", HEADER, [nca(data)])
    if options.wants("classes"):
        yield Table("embeddings-classes", ["Method", "Seen", "Unseen"], list(unseen_classes(data)))
    if options.wants("documents"):
        header = ["Queries a document", "Method", "Seen", "Unseen", "Worst change, unseen"]
        yield Table("embeddings-documents", header, list(unseen_documents(data)))


def scores(data, metric, among=True):
    """Precision@1 and MAP@R in percent, when test texts search training texts."""
    sides = [~data.train & among, data.train & among]
    (Z, y), known = ((metric.transform(data.X[rows]), data.y[rows]) for rows in sides)
    found = retrieval_scores(Z, y, *known)
    return 100 * found["precision_at_1"], 100 * found["map_at_r"]


def cell(pair):
    return "{:.1f} / {:.1f}".format(*pair)


def peer(data, *maps):
    """A peer's best scores, over its maps and over Euclidean distance and centred cosine."""
    center = data.X[data.train].mean(axis=0)
    metrics = [nw.Metric(L, center=center, cosine=cosine) for L in maps for cosine in (False, True)]
    return cell(max((scores(data, metric) for metric in metrics), key=lambda pair: pair[1]))


def all_intents(data):
    rows = data.X[data.train], data.y[data.train]
    yield [
        "Raw cosine",
        *(cell(scores(data, nw.Metric(np.eye(k, 384), cosine=True))) for k in WIDTHS),
        "",
    ]
    seconds, pca = timed(lambda: PCA().fit(*rows), repeats=1)
    yield ["PCA", *(peer(data, pca.components_[:k]) for k in WIDTHS), f"{seconds:.1f}"]
    lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto")
    seconds, _ = timed(lambda: lda.fit(*rows), repeats=1)
    # LDA proper stops at one less than the classes, and the rest of its basis may help too.
    bases = [[lda.scalings_.T[:width] for width in {k, min(k, 76)}] for k in WIDTHS]
    yield ["Shrinkage LDA", *(peer(data, *maps) for maps in bases), f"{seconds:.1f}"]
    for name, settings in ADAPTERS.items():
        learner = nw.EmbeddingAdapter(**settings)
        seconds, _ = timed(lambda learner=learner: learner.fit(*rows), repeats=1)
        cells = [cell(scores(data, learner.metric_.truncate(k))) for k in WIDTHS]
        yield [name, *cells, f"{seconds:.1f}"]


def nca(data):
    def fit(k):
        learner = NeighborhoodComponentsAnalysis(k, random_state=0)
        return timed(lambda: learner.fit(data.X[data.train], data.y[data.train]), repeats=1)

    fits = [fit(k) for k in WIDTHS]
    cells = [peer(data, learner.components_) for _, learner in fits]
    return ["scikit-learn's NCA", *cells, f"{fits[0][0]:.1f}"]


def seen_halves(count):
    """Random sets of 39 of the 77 intents."""
    return [
        np.random.default_rng([77, seed]).choice(77, 39, replace=False) for seed in range(count)
    ]


def unseen_classes(data):
    results = {name: [] for name in ("Raw cosine", *ADAPTERS)}
    for intents in seen_halves(3):
        seen = np.isin(data.y, intents)
        rows = data.X[data.train & seen], data.y[data.train & seen]
        metrics = [nw.EmbeddingAdapter(**each).fit(*rows).metric_ for each in ADAPTERS.values()]
        for name, metric in zip(results, [RAW, *metrics], strict=True):
            results[name].append([scores(data, metric, among) for among in (seen, ~seen)])
    for name, halves in results.items():
        yield [name, *map(cell, np.mean(halves, axis=0))]


def unseen_documents(data):
    def recall(metric, intents):
        """Recall@1 in percent, for the test texts of the seen intents and then of the others."""
        truth = data.y[~data.train]
        right = metric.pairwise(data.X[~data.train], data.names).argmin(axis=1) == truth
        seen = np.isin(truth, intents)
        return 100 * right[seen].mean(), 100 * right[~seen].mean()

    def adapted(settings, intents, most):
        rng = np.random.default_rng(0)
        members = (np.flatnonzero(data.train & (data.y == intent)) for intent in intents)
        rows = np.concatenate([rng.permutation(each)[:most] for each in members])
        relevant = np.column_stack([np.arange(len(rows)), data.y[rows]])
        return nw.EmbeddingAdapter(**settings).fit_queries(data.X[rows], data.names, relevant)

    halves = seen_halves(10)
    raw = np.array([recall(RAW, intents) for intents in halves])
    yield ["", "Raw cosine", *(f"{mean:.1f}" for mean in raw.mean(axis=0)), ""]
    for size, most in {"All": None, "10": 10}.items():
        for name, settings in ADAPTERS.items():
            found = np.array([recall(adapted(settings, i, most).metric_, i) for i in halves])
            worst = (found - raw)[:, 1].min()
            yield [size, name, *(f"{mean:.1f}" for mean in found.mean(axis=0)), f"{worst:+.1f}"]
