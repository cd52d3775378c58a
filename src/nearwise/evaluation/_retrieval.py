"""Ranking scores, where the rows of a query's class are the relevant ones."""

from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from nearwise._core.blocks import row_slices
from nearwise._core.checks import as_matrix, check_number
from nearwise._core.labels import as_column, encode
from nearwise._core.linalg import squared_norms
from nearwise._core.nearest import nearest

_RANKED_AT_ONCE = 2**21
_AUC_PAIRS = 20_000


class Ranking:
    """Queries against reference rows, or against each other, with classes as shared numbers."""

    def __init__(self, Z: Any, y: Any, Z_reference: Any, y_reference: Any) -> None:
        if (Z_reference is None) != (y_reference is None):
            raise ValueError("Give the reference rows and their labels together, or neither.")
        self.own = Z_reference is None
        self.queries = as_matrix(Z, "Z")
        self.reference = self.queries if self.own else as_matrix(Z_reference, "Z_reference")
        if self.queries.shape[1] != self.reference.shape[1]:
            raise ValueError("Z and Z_reference differ in columns. Transform both alike.")
        n, m = self.queries.shape[0], self.reference.shape[0]
        both = [as_column(y, n), as_column(y if self.own else y_reference, m, "y_reference")]
        classes, labels = encode(np.concatenate(both))
        self.labels, self.reference_labels = labels[:n], labels[n:]
        self.sizes = np.bincount(self.reference_labels, minlength=len(classes))
        self.relevant = self.sizes[self.labels] - self.own
        self.depth = m - self.own

    def hits(self, rows: np.ndarray, k: int, n_jobs: int | None) -> np.ndarray:
        """Whether each of the queries' `k` nearest is relevant."""
        exclude = (rows, np.arange(self.reference.shape[0])) if self.own else None
        found = nearest(self.queries[rows], self.reference, k, exclude=exclude, n_jobs=n_jobs)
        return self.reference_labels[found.indices] == self.labels[rows, None]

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
        ranks = np.arange(1, depth + 1)
        discount = 1 / np.log2(ranks[:k] + 1)
        sums: dict[str, float] = defaultdict(float)
        curve = np.zeros(min(k, depth))
        for part in row_slices(len(answerable), max(1, _RANKED_AT_ONCE // depth)):
            rows = answerable[part]
            hits, R = self.hits(rows, depth, n_jobs), self.relevant[rows]
            precision, found = np.cumsum(hits, axis=1) / ranks, hits[:, :k].sum(axis=1)
            curve += precision[:, :k].sum(axis=0)
            each = {
                "precision_at_1": hits[:, 0],
                "precision_at_k": precision[:, len(curve) - 1],
                "recall_at_k": found / R,
                "hit_rate_at_k": found > 0,
                "map_at_r": (precision * (hits & (ranks <= R[:, None]))).sum(axis=1) / R,
                "mrr": 1 / self._first_hit(rows, hits, n_jobs),
                "ndcg_at_k": hits[:, :k] @ discount / np.cumsum(discount)[np.minimum(R, k) - 1],
            }
            for name, values in each.items():
                sums[name] += float(values.sum()) / len(answerable)
        return dict(sums), curve / len(answerable)

    def _first_hit(self, rows: np.ndarray, hits: np.ndarray, n_jobs: int | None) -> np.ndarray:
        first, deeper = hits.argmax(axis=1) + 1, np.flatnonzero(~hits.any(axis=1))
        for part in row_slices(len(deeper), max(1, _RANKED_AT_ONCE // self.depth)):
            first[deeper[part]] = self.hits(rows[deeper[part]], self.depth, n_jobs).argmax(1) + 1
        return first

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
    queries that have a relevant row; docs/evaluation.md defines them.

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
