"""SDML on many rows, on many features and on text; and the cost of sparse distances.

Parts, for ``--only``: shapes, text and distances.
"""

from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import train_test_split

import nearwise as nw
from benchmarks.harness import Table, isolated, peak_memory, timed
from benchmarks.protocol import read


def measured(X, y):
    """CPU seconds of a default fit, bytes beyond those before it, and peak bytes."""
    nw.SDML().fit(X[:: len(y) // 60, :20], y[:: len(y) // 60])  # Loads the compiled loops.
    extra, peak, _ = peak_memory(lambda: nw.SDML().fit(X, y))
    return timed(lambda: nw.SDML().fit(X, y))[0], extra, peak


def tall_fit():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((1_000_000, 100)), rng.integers(10, size=1_000_000)
    X[np.arange(len(y)), y] += 2
    seconds, extra, _ = measured(X, y)
    product = timed(lambda: X.T @ X)[0]
    time = f"{seconds:.2f} ({seconds / product:.2f}× `X.T @ X`)"
    return ["1,000,000 × 100", time, f"{extra / 1e6:.0f} MB extra"]


def gene_fit(name, folder):
    return measured(*read(name, folder))


def shapes(options):
    rows = [isolated(tall_fit)]
    for name, size in (("prostate", "102 × 5,966"), ("colon", "62 × 2,000")):
        seconds, _, peak = isolated(gene_fit, name, options.data)
        rows.append([f"{name}, {size}", f"{seconds:.2f}", f"{peak / 1e6:.0f} MB in all"])
    return Table("sdml-shapes", ["Data", "Seconds", "Memory"], rows)


def news(folder):
    X = sparse.csr_array(sparse.load_npz(Path(folder, "news20_counts.npz")), dtype=np.float64)
    with np.load(Path(folder, "news20_meta.npz")) as meta:
        return X, meta["y"]


def accuracy(metric, X_train, X_test, y_train, y_test):
    """3-NN accuracy. As in scikit-learn, a three-way tie goes to the lowest class."""
    right = 0
    for start in range(0, len(y_test), 2000):
        distances = metric.pairwise(X_test[start : start + 2000], X_train, squared=True)
        votes = np.sort(y_train[np.argpartition(distances, 3, axis=1)[:, :3]], axis=1)
        chosen = np.where(votes[:, 1] == votes[:, 2], votes[:, 1], votes[:, 0])
        right += np.sum(chosen == y_test[start : start + 2000])
    return f"{right / len(y_test):.1%}"


def text_fit(folder):
    X, y = news(folder)
    _, peak, (seconds, _) = peak_memory(
        lambda: timed(lambda: nw.SDML().fit_transform(X, y), repeats=1)
    )
    return [f"{seconds:.1f}", f"{peak / 1e9:.2f}"]


def text(options):
    X, y = news(options.data)
    split = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    idf = TfidfTransformer().fit(split[0]).idf_
    baseline = nw.Metric.from_diagonal(idf**2, cosine=True)
    learned = nw.SDML().fit(split[0], split[2]).metric_
    rows = [
        ["tf-idf cosine", accuracy(baseline, *split), "", ""],
        ["`SDML()` on counts", accuracy(learned, *split), *isolated(text_fit, options.data)],
    ]
    return Table("sdml-text", ["Metric", "3-NN accuracy", "Seconds", "Peak GB"], rows)


def distances(options):
    """Sparse distances gain far less than the count of operations suggests.

    Dense products run near the processor's peak, and the rows must be read either way.
    """
    X, y = read("orl", options.data)
    X_many = np.tile(X, (10, 1))
    shifted, rows = np.roll(X_many, 1, axis=0), []
    for alpha in (0.03, 0.1, 0.3, 0.6, 1):
        thin = nw.SDML(alpha=alpha, regularization=0.3, max_features=None).fit(X, y).metric_
        full = nw.Metric(thin.components, center=thin.center)
        cells = [f"{thin.matrix(sparse=True).nnz / X.shape[1] ** 2:.1%}"]
        for work in (
            lambda m: [m.paired(X[i : i + 1], X[i + 1 : i + 2]) for i in range(200)],
            lambda m: m.paired(X_many, shifted),
            lambda m: m.pairwise(X_many[:2000]),
        ):
            slow, quick = (timed(lambda m=m, work=work: work(m))[0] for m in (full, thin))
            cells.append(f"{slow / quick:.1f}×")
        rows.append(cells)
    header = ["Non-zero entries", "One pair", "4,000 pairs", "2,000 × 2,000"]
    return Table("sdml-distances", header, rows)


def run(options):
    for part in (shapes, text, distances):
        if options.wants(part.__name__):
            yield part(options)
