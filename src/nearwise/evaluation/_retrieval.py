"""Ranking scores, where the relevant rows are those of a query's class, or those judged so."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.blocks import row_slices
from nearwise._core.checks import Features, as_matrix, check_number, column_names, listed
from nearwise._core.labels import as_column, encode
from nearwise._core.linalg import squared_norms
from nearwise._core.nearest import ranked
from nearwise._core.statistics import area_under_roc
from nearwise.evaluation._ties import Ties
from nearwise.tables._rows import RowsLike

# So many pairs of each kind give the AUC to about 0.003, where all n² would take minutes.
_AUC_PAIRS = 20_000
_NAMES = (
    *("precision_at_1", "precision_at_k", "recall_at_k", "hit_rate_at_k"),
    *("map_at_r", "mrr", "ndcg_at_k"),
)


class Ranking:
    """Queries against reference rows, or against each other, with classes as shared numbers."""

    def __init__(self, Z: RowsLike, y: Any, Z_reference: RowsLike | None, y_reference: Any) -> None:
        if (Z_reference is None) != (y_reference is None):
            raise ValueError("Give the reference rows and their labels together, or neither.")
        # Whether the queries search each other, so that each must not find itself.
        self.own = Z_reference is None
        self.queries, self.reference = _aligned(Z, Z if Z_reference is None else Z_reference)
        n, m = self.queries.shape[0], self.reference.shape[0]
        both = [as_column(y, n), as_column(y if self.own else y_reference, m, "y_reference")]
        if len(kinds := {column.dtype.kind for column in both}) > 1 and kinds <= set("iuf"):
            both = [column.astype(object) for column in both]  # NumPy would round them to floats.
        classes, labels = encode(np.concatenate(both))
        self.labels, self.reference_labels = labels[:n], labels[n:]
        self.sizes = np.bincount(self.reference_labels, minlength=len(classes))
        self.relevant = self.sizes[self.labels] - self.own

    def scores(self, k: int, n_jobs: int | None) -> tuple[dict[str, float], np.ndarray]:
        """Mean scores, and the precision at ranks 1 to `k`."""
        check_number("k", k, at_least=1, integer=True)
        answerable = np.flatnonzero(self.relevant > 0)
        if len(answerable) == 0:
            raise ValueError(
                "No query has another row of its class among the reference rows. If the folds' "
                "groups are the classes, score each test fold alone with retrieval_scores(Z, y)."
            )

        def hits(rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
            return self.reference_labels[indices] == self.labels[rows, None]

        reference, found = None if self.own else self.reference, np.minimum(self.relevant, k)
        ideal = np.cumsum(_discount(np.arange(found.max())))[found - 1]
        sums = _summed(self.queries, reference, answerable, hits, self.relevant, ideal, k, n_jobs)
        means = sums / len(answerable)
        return dict(zip(_NAMES, means.tolist(), strict=False)), means[len(_NAMES) :]

    def pair_auc(self) -> float:
        """AUC of query-reference pairs: all of them, or a fixed sample of each kind if many."""
        n, m = len(self.labels), len(self.reference_labels)
        if n * m <= 2 * _AUC_PAIRS:
            i, j = np.divmod(np.arange(n * m), m)
        else:
            # With the reference rows sorted by class, a query's class is one stretch of them. A
            # similar row is drawn from that stretch, and another from the rest, wrapping round.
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
        return area_under_roc(alike, -np.concatenate(squared))


def _aligned(Z: RowsLike, Z_reference: RowsLike) -> tuple[Features, Features]:
    """The queries and the reference rows, with their columns matched where both have names."""
    queries = as_matrix(Z, "Z")
    reference = queries if Z_reference is Z else as_matrix(Z_reference, "Z_reference")
    ours, theirs = column_names(Z) or (), column_names(Z_reference) or ()
    if ours != theirs and not set(ours).isdisjoint(theirs):
        if odd := sorted(set(ours) ^ set(theirs)):
            raise ValueError(
                f"Only one of Z and Z_reference has the columns {listed(odd)}. "
                "Transform both alike."
            )
        reference = reference[:, [theirs.index(name) for name in ours]]
    if queries.shape[1] != reference.shape[1]:
        raise ValueError("Z and Z_reference differ in columns. Transform both alike.")
    return queries, reference


def _discount(places: np.ndarray) -> np.ndarray:
    """nDCG's weight for each place in a ranking, counted from 0."""
    return 1 / np.log2(places + 2)


def _summed(
    queries: Features,
    reference: Features | None,
    asked: np.ndarray,
    gains_of: Callable[[np.ndarray, np.ndarray], np.ndarray],
    relevant: np.ndarray,
    ideal: np.ndarray,
    k: int,
    n_jobs: int | None,
    exclude: np.ndarray | None = None,
) -> np.ndarray:
    """`_scores`, summed over the queries that are `asked`.

    `gains_of` takes some queries and their ranked rows. For every query, `relevant` counts the
    rows that have a gain, and `ideal` is the best discounted gain that `k` of them could give.
    The row to `exclude` must have no gain.
    """

    def first_hit(rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        hits = gains_of(rows, indices) > 0
        return np.where(hits.any(axis=1), hits.argmax(axis=1), hits.shape[1]) + 1

    # MAP@R reads R ranks, and MRR reads on until the first hit, however deep that is.
    most = queries.shape[0] - 1 if reference is None else reference.shape[0]
    depth, top = min(max(k, relevant.max()) + (exclude is not None), most), min(k, most)
    sums = np.zeros(len(_NAMES) + top)
    for rows, found in ranked(queries, reference, asked, depth, n_jobs, first_hit):
        indices, squared = found.indices, found.squared
        if exclude is not None:
            # An excluded row goes to the end, beyond every rank that a score reads.
            squared = np.where(indices == exclude[rows, None], np.inf, squared)
            order = np.argsort(squared, axis=1, kind="stable")
            indices, squared = (np.take_along_axis(a, order, 1) for a in (indices, squared))
        gains, ties = gains_of(rows, indices), Ties.of(squared)
        sums += _scores(gains, ties, relevant[rows], ideal[rows], top).sum(axis=0)
    return sums


def _scores(gains: np.ndarray, ties: Ties, R: np.ndarray, ideal: np.ndarray, k: int) -> np.ndarray:
    """Each query's `_NAMES`, then its precision at ranks 1 to `k`, as means over orders of ties."""
    hits = gains > 0
    ranks = np.arange(1, hits.shape[1] + 1)
    before, within = ties.sums(hits)
    size, earlier = ties.stop - ties.start, ranks - 1 - ties.start
    chance = within / size  # That this rank holds a relevant row.
    # If it does, this many relevant rows are expected up to it.
    so_far = before + 1 + earlier * (within - 1) / np.maximum(size - 1, 1)
    # The chance of no relevant row up to each rank. A miss leaves a run's hits to its later ranks.
    none_yet = np.cumprod(np.maximum(1 - within / (size - earlier), 0), axis=1)
    first_here = -np.diff(none_yet, axis=1, prepend=1)
    precision = np.cumsum(chance[:, :k], axis=1) / ranks[:k]
    # Hits are their own gains, which saves a pass over rankings that can be thousands deep.
    gained = chance if gains.dtype == bool else ties.sums(gains)[1] / size
    scores = {
        "precision_at_1": precision[:, 0],
        "precision_at_k": precision[:, -1],
        "recall_at_k": chance[:, :k].sum(axis=1) / R,
        "hit_rate_at_k": 1 - none_yet[:, k - 1],
        "map_at_r": (chance * so_far / ranks * (ranks <= R[:, None])).sum(axis=1) / R,
        "mrr": first_here @ (1 / ranks),
        "ndcg_at_k": gained[:, :k] @ _discount(np.arange(k)) / ideal,
    }
    return np.column_stack([*(scores[name] for name in _NAMES), precision])


def retrieval_scores(
    Z: RowsLike,
    y: Any,
    Z_reference: RowsLike | None = None,
    y_reference: Any = None,
    *,
    k: int = 10,
    n_jobs: int | None = None,
) -> dict[str, float]:
    """How well Euclidean distance in `Z` ranks each row's own class first.

    Each row queries the reference rows or, without them, the other rows. The means are over the
    queries that have a relevant row, and over the orders of equally near rows. The manual's page
    on scores defines them. The columns of two tables are matched by name.

    Returns
    -------
    dict
        ``precision_at_1``, ``precision_at_k``, ``recall_at_k``, ``hit_rate_at_k``,
        ``map_at_r``, ``mrr`` and ``ndcg_at_k``.
    """
    return Ranking(Z, y, Z_reference, y_reference).scores(k, n_jobs)[0]


def precision_curve(
    Z: RowsLike,
    y: Any,
    Z_reference: RowsLike | None = None,
    y_reference: Any = None,
    *,
    k: int = 20,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Mean precision at ranks 1 to `k`, for the queries of `retrieval_scores`."""
    return Ranking(Z, y, Z_reference, y_reference).scores(k, n_jobs)[1]


def graded_scores(
    Z: RowsLike,
    Z_reference: RowsLike,
    judged: Any,
    grades: Any = None,
    *,
    k: int = 10,
    exclude: Any = None,
    n_jobs: int | None = None,
) -> dict[str, float]:
    """The scores of `retrieval_scores`, where judgements say which rows are relevant.

    The rules are trec_eval's. A grade above 0 is relevant, and is nDCG's gain; unjudged rows are
    not relevant; and the means are over the queries that have any judgement. Equally near rows
    give the mean over their orders, where trec_eval would order them by id.

    Parameters
    ----------
    Z, Z_reference : arrays
        The queries and the documents, transformed so that Euclidean distance ranks them.
    judged : array of shape (n_judgements, 2)
        A row of `Z`, and a row of `Z_reference` or −1 for a document that cannot be found.
    grades : array of shape (n_judgements,), optional
        By default, all are 1.
    exclude : array of shape (n_queries,), optional
        For each query, a row of `Z_reference` to leave out of its ranking, or −1. BEIR leaves out
        the document that is the query itself.
    """
    check_number("k", k, at_least=1, integer=True)
    queries, reference = _aligned(Z, Z_reference)
    n, m = queries.shape[0], reference.shape[0]
    asker, document, grades = _checked_judgements(judged, grades, n, m)
    n_judged, good = len(np.unique(asker)), grades > 0
    asker, document, grades = asker[good], document[good], grades[good]
    relevant, ideal = np.bincount(asker, minlength=n), _ideal_gains(asker, grades, n, k)
    exclude = np.full(n, -1) if exclude is None else np.asarray(exclude)
    if exclude.shape != (n,) or exclude.dtype.kind not in "iu" or (exclude >= m).any():
        raise ValueError(f"exclude must hold a document's position, or -1, for {n} queries.")
    present = (document >= 0) & (document != exclude[asker])
    gains = sparse.csr_array((grades[present], (asker[present], document[present])), (n, m))

    def gains_of(rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return gains[rows[:, None], indices].toarray()

    # A query with nothing to find scores 0 throughout, but it counts in the means.
    asked = np.unique(asker[present])
    sums = _summed(queries, reference, asked, gains_of, relevant, ideal, k, n_jobs, exclude)
    means = dict(zip(_NAMES, (sums / n_judged).tolist(), strict=False))
    # trec_eval divides by k even if there are fewer documents.
    return means | {"precision_at_k": means["precision_at_k"] * min(k, m) / k}


def _ideal_gains(asker: np.ndarray, grades: np.ndarray, n: int, k: int) -> np.ndarray:
    """Each query's discounted gain if its best `k` documents came first."""
    order = np.lexsort((-grades, asker))
    asker, grades = asker[order], grades[order]
    places = np.arange(len(asker)) - np.searchsorted(asker, asker)
    return np.bincount(asker, grades * _discount(places) * (places < k), minlength=n)


def _checked_judgements(judged: Any, grades: Any, n: int, m: int) -> tuple[np.ndarray, ...]:
    judged = np.asarray(judged)
    if judged.ndim != 2 or judged.shape[1] != 2 or judged.dtype.kind not in "iu" or not len(judged):
        raise ValueError(
            "judged must be whole numbers of shape (n, 2): a row of Z, and a row of Z_reference. "
            f"Got {judged.dtype} of shape {judged.shape}."
        )
    judged = judged.astype(np.int64)
    if (outside := ((judged < (0, -1)) | (judged >= (n, m))).any(axis=1)).any():
        raise ValueError(
            f"judged has {judged[outside][0].tolist()}, but there are {n} queries and {m} "
            "documents, numbered from 0."
        )
    pairs, counts = np.unique(judged[judged[:, 1] >= 0], axis=0, return_counts=True)
    if (counts > 1).any():
        raise ValueError(f"judged has {pairs[counts > 1][0].tolist()} twice. Keep one.")
    grades = np.ones(len(judged)) if grades is None else np.asarray(grades, np.float64)
    if grades.shape != (len(judged),) or not np.isfinite(grades).all():
        raise ValueError(f"grades must be {len(judged)} finite numbers, one for each judgement.")
    return judged[:, 0], judged[:, 1], grades
