"""Tuples from labels: drawn at random, or mined among near neighbours."""

from typing import Any

import numpy as np

from nearwise._core.checks import Features, as_generator, as_matrix, check_number
from nearwise._core.labels import as_column, encode, marked
from nearwise._core.nearest import class_neighbors
from nearwise.constraints._tuples import Pairs, Quadruplets, Triplets, pair_keys


def _labelled(y: Any, n_rows: int | None, unlabeled: Any) -> tuple[np.ndarray, np.ndarray, int]:
    """The labelled rows, their class numbers, and the number of all rows."""
    y = as_column(y, n_rows)
    rows = np.flatnonzero(~marked(y, unlabeled))
    classes, labels = encode(y[rows])
    if len(classes) < 2:
        raise ValueError(f"y has {len(classes)} class, and tuples need at least two.")
    if len(classes) == len(rows):
        raise ValueError("Every class has one row, so no two rows are alike. Check the labels.")
    return rows, labels, len(y)


class _Runs:
    """Labelled rows sorted by class, so that a row's class is one run of places."""

    def __init__(self, y: Any, count: int, unlabeled: Any, random_state: Any) -> None:
        check_number("n_constraints", count, at_least=1, integer=True)
        rows, labels, self.n_samples = _labelled(y, None, unlabeled)
        self.rows = rows[np.argsort(labels, kind="stable")]
        sizes = np.bincount(labels)
        self.size = np.repeat(sizes, sizes)
        self.end = np.repeat(np.cumsum(sizes), sizes)
        self.rng = as_generator(random_state)

    def pairs(self, count: int, similar: bool) -> np.ndarray:
        """Up to `count` distinct pairs, drawn by their rank among all of that kind."""
        n = len(self.rows)
        first = np.arange(1, n + 1) if similar else self.end
        ends = np.cumsum(partners := (self.end if similar else n) - first)
        ranks = self.rng.choice(ends[-1], min(count, ends[-1]), replace=False)
        i = np.searchsorted(ends, ranks, "right")
        return self.rows[np.column_stack([i, first[i] + ranks - (ends - partners)[i]])]


def sample_pairs(
    y: Any, n_constraints: int, *, unlabeled: Any = None, random_state: Any = 0
) -> Pairs:
    """`n_constraints` distinct similar pairs and as many dissimilar ones, or all that exist.

    Rows whose label is `unlabeled` are in no pair, and indices refer to the rows of `y`.
    """
    runs = _Runs(y, n_constraints, unlabeled, random_state)
    similar, dissimilar = runs.pairs(n_constraints, True), runs.pairs(n_constraints, False)
    return Pairs(similar, dissimilar, n_samples=runs.n_samples)


def sample_triplets(
    y: Any, n_constraints: int, *, unlabeled: Any = None, random_state: Any = 0
) -> Triplets:
    """Random triplets of an anchor, another row of its class, and a row of another class."""
    runs = _Runs(y, n_constraints, unlabeled, random_state)
    anchor = runs.rng.choice(np.flatnonzero(runs.size > 1), n_constraints)
    size, end, n = runs.size[anchor], runs.end[anchor], len(runs.rows)
    # A random step, around the anchor's run or around the rest, never lands on the anchor.
    near = end - size + (anchor - end + runs.rng.integers(1, size)) % size
    far = (end + runs.rng.integers(n - size)) % n
    return Triplets(runs.rows[np.column_stack([anchor, near, far])], n_samples=runs.n_samples)


def sample_quadruplets(
    y: Any, n_constraints: int, *, unlabeled: Any = None, random_state: Any = 0
) -> Quadruplets:
    """Random quadruplets of a same-class pair and a different-class pair."""
    runs = _Runs(y, n_constraints, unlabeled, random_state)
    shape = (n_constraints, 2)
    halves = [np.resize(runs.pairs(n_constraints, similar), shape) for similar in (True, False)]
    return Quadruplets(np.hstack(halves), n_samples=runs.n_samples)


def _mine(
    X: Features, y: Any, n_same: int, n_other: int, unlabeled: Any, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    check_number("n_neighbors", n_same, at_least=1, integer=True)
    check_number("n_negatives", n_other, at_least=1, integer=True)
    X = as_matrix(X)
    rows, labels, n = _labelled(y, X.shape[0], unlabeled)
    X = X if len(rows) == n else X[rows]
    found = class_neighbors(X, labels, min(n_same, n), min(n_other, n), n_jobs=n_jobs)
    same, other = (np.where(f.indices >= 0, rows[f.indices], -1) for f in found)
    return rows, same, other, n


def mine_pairs(
    X: Features,
    y: Any,
    *,
    n_neighbors: int = 3,
    n_negatives: int = 3,
    unlabeled: Any = None,
    n_jobs: int | None = None,
) -> Pairs:
    """Each row with its nearest rows of its own class, and its nearest of others (hard negatives).

    Nearness is Euclidean in `X`: pass ``metric.transform(X)`` to mine under a metric.
    """
    rows, same, other, n = _mine(X, y, n_neighbors, n_negatives, unlabeled, n_jobs)

    def distinct(partners: np.ndarray) -> np.ndarray:
        i, j = np.nonzero(partners >= 0)
        keys = np.unique(pair_keys(np.column_stack([rows[i], partners[i, j]]), n))
        return np.column_stack(np.divmod(keys, n))

    return Pairs(distinct(same), distinct(other), n_samples=n)


def mine_triplets(
    X: Features,
    y: Any,
    *,
    n_neighbors: int = 3,
    n_negatives: int = 10,
    unlabeled: Any = None,
    n_jobs: int | None = None,
) -> Triplets:
    """Each row with every combination of the neighbours and hard negatives of `mine_pairs`."""
    rows, same, other, n = _mine(X, y, n_neighbors, n_negatives, unlabeled, n_jobs)
    i, j, k = np.nonzero((same >= 0)[:, :, None] & (other >= 0)[:, None, :])
    return Triplets(np.column_stack([rows[i], same[i, j], other[i, k]]), n_samples=n)
