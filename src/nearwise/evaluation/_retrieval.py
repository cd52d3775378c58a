"""Ranking scores, where the rows of a query's class are the relevant ones."""

from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from nearwise._core.blocks import row_slices
from nearwise._core.checks import as_matrix, check_number, column_names, listed
from nearwise._core.labels import as_column, encode
from nearwise._core.linalg import squared_norms
from nearwise._core.nearest import ranked
from nearwise.evaluation._ties import Ties

_AUC_PAIRS = 20_000


class Ranking:
    """Queries against reference rows, or against each other, with classes as shared numbers."""

    def __init__(self, Z: Any, y: Any, Z_reference: Any, y_reference: Any) -> None:
        if (Z_reference is None) != (y_reference is None):
            raise ValueError("Give the reference rows and their labels together, or neither.")
        self.own = Z_reference is None
        self.queries = as_matrix(Z, "Z")
        self.reference = self.queries if self.own else _in_order_of(Z, Z_reference)
        if self.queries.shape[1] != self.reference.shape[1]:
            raise ValueError("Z and Z_reference differ in columns. Transform both alike.")
        n, m = self.queries.shape[0], self.reference.shape[0]
        both = [as_column(y, n), as_column(y if self.own else y_reference, m, "y_reference")]
        if len(kinds := {column.dtype.kind for column in both}) > 1 and kinds <= set("iuf"):
            both = [column.astype(object) for column in both]  # NumPy would round them to floats.
        classes, labels = encode(np.concatenate(both))
        self.labels, self.reference_labels = labels[:n], labels[n:]
        self.sizes = np.bincount(self.reference_labels, minlength=len(classes))
        self.relevant = self.sizes[self.labels] - self.own
        self.depth = m - self.own

    def scores(self, k: int, n_jobs: int | None) -> tuple[dict[str, float], np.ndarray]:
        """Mean scores, and the precision at ranks 1 to `k`."""
        check_number("k", k, at_least=1, integer=True)
        answerable = np.flatnonzero(self.relevant > 0)
        if len(answerable) == 0:
            raise ValueError(
                "No query has another row of its class among the reference rows. If the folds' "
                "groups are the classes, score each test fold alone with retrieval_scores(Z, y)."
            )
        depth = min(max(k, self.relevant.max()), self.depth)
        sums: dict[str, float] = defaultdict(float)
        curve = np.zeros(min(k, depth))
        reference = None if self.own else self.reference
        for rows, found in ranked(self.queries, reference, answerable, depth, n_jobs, self._first):
            hits = self.reference_labels[found.indices] == self.labels[rows, None]
            each, precision = _scores(hits, Ties.of(found.squared), self.relevant[rows], len(curve))
            curve += precision.sum(axis=0)
            for name, values in each.items():
                sums[name] += float(values.sum())
        return {name: sums[name] / len(answerable) for name in sums}, curve / len(answerable)

    def _first(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """The rank of each query's first relevant row, or one past the end."""
        hits = self.reference_labels[indices] == self.labels[rows, None]
        return np.where(hits.any(axis=1), hits.argmax(axis=1), hits.shape[1]) + 1

    def pair_auc(self) -> float:
        """AUC of query-reference pairs: all of them, or a fixed sample of each kind if many."""
        n, m = len(self.labels), len(self.reference_labels)
        if n * m <= 2 * _AUC_PAIRS:
            i, j = np.divmod(np.arange(n * m), m)
        else:
            rng, size = np.random.default_rng(0), self.sizes[self.labels]
            start = (np.cumsum(self.sizes) - self.sizes)[self.labels]
            a = rng.choice(n, _AUC_PAIRS, p=size / size.sum())
            b = rng.choice(n, _AUC_PAIRS, p=(m - size) / (m - size).sum())
            places = [start[a] + rng.integers(size[a]), start[b] + rng.integers(size[b], m)]
            i = np.concatenate([a, b])
            j = np.argsort(self.reference_labels, kind="stable")[np.concatenate(places) % m]
        if self.own:
            i, j = i[i != j], j[i != j]
        squared = [
            squared_norms(self.queries[i[part]].astype(np.float64) - self.reference[j[part]])
            for part in row_slices(len(i), 512)
        ]
        alike = self.labels[i] == self.reference_labels[j]
        return float(roc_auc_score(alike, -np.concatenate(squared)))


def _in_order_of(Z: Any, Z_reference: Any) -> Any:
    """The reference rows, with their columns matched to those of `Z` where both have names."""
    reference = as_matrix(Z_reference, "Z_reference")
    ours, theirs = column_names(Z), column_names(Z_reference)
    if ours is None or theirs is None or ours == theirs or set(ours).isdisjoint(theirs):
        return reference
    if odd := sorted(set(ours) ^ set(theirs)):
        raise ValueError(
            f"Only one of Z and Z_reference has the columns {listed(odd)}. Transform both alike."
        )
    return reference[:, [theirs.index(name) for name in ours]]


def _scores(
    hits: np.ndarray, ties: Ties, R: np.ndarray, k: int
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each query's scores, and its precision at ranks 1 to `k`, as means over orders of ties."""
    ranks = np.arange(1, hits.shape[1] + 1)
    before, within = ties.sums(hits)
    size, earlier = ties.stop - ties.start, ranks - 1 - ties.start
    chance = within / size  # That this rank holds a relevant row.
    # If it does, this many relevant rows are expected up to it.
    so_far = before + 1 + earlier * (within - 1) / np.maximum(size - 1, 1)
    # The chance of no relevant row up to each rank. A miss leaves a run's hits to its later ranks.
    none_yet = np.cumprod(np.maximum(1 - within / (size - earlier), 0), axis=1)
    first_here = -np.diff(none_yet, axis=1, prepend=1)
    precision, discount = np.cumsum(chance[:, :k], axis=1) / ranks[:k], 1 / np.log2(ranks[:k] + 1)
    return {
        "precision_at_1": precision[:, 0],
        "precision_at_k": precision[:, -1],
        "recall_at_k": chance[:, :k].sum(axis=1) / R,
        "hit_rate_at_k": 1 - none_yet[:, k - 1],
        "map_at_r": (chance * so_far / ranks * (ranks <= R[:, None])).sum(axis=1) / R,
        "mrr": first_here @ (1 / ranks),
        "ndcg_at_k": chance[:, :k] @ discount / np.cumsum(discount)[np.minimum(R, k) - 1],
    }, precision


def retrieval_scores(
    Z: Any,
    y: Any,
    Z_reference: Any = None,
    y_reference: Any = None,
    *,
    k: int = 10,
    n_jobs: int | None = None,
) -> dict[str, float]:
    """How well Euclidean distance in `Z` ranks each row's own class first.

    Each row queries the reference rows or, without them, the other rows. The means are over the
    queries that have a relevant row, and over the orders of equally near rows; docs/evaluation.md
    defines them. The columns of two tables are matched by name.

    Returns
    -------
    dict
        ``precision_at_1``, ``precision_at_k``, ``recall_at_k``, ``hit_rate_at_k``,
        ``map_at_r``, ``mrr`` and ``ndcg_at_k``.
    """
    return Ranking(Z, y, Z_reference, y_reference).scores(k, n_jobs)[0]


def precision_curve(
    Z: Any,
    y: Any,
    Z_reference: Any = None,
    y_reference: Any = None,
    *,
    k: int = 20,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Mean precision at ranks 1 to `k`, for the queries of `retrieval_scores`."""
    return Ranking(Z, y, Z_reference, y_reference).scores(k, n_jobs)[1]
