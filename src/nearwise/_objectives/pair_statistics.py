"""All that SDML needs of the data: the scatters of similar and of dissimilar differences.

Every column gets its own sums. Cross products are kept for at most `limit` columns, the most
relevant, so that wide data needs no d × d matrix.
"""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.blocks import block_rows, mentioned_rows, reduce_rows
from nearwise._core.checks import Features
from nearwise._core.linalg import (
    Moments,
    column_moments,
    dense,
    merge_moments,
    pair_scatter,
    ratio,
    varying_columns,
)
from nearwise._core.memory import ensure_fits
from nearwise._objectives.relevance import column_relevance, mean_squares
from nearwise._objectives.scatter import Scatters, class_scatters, class_sizes
from nearwise.constraints._tuples import Pairs


class Differences(NamedTuple):
    """The mean of ``δ δᵀ`` over one kind of pair: its whole diagonal, and one block of it.

    `weight` is the pairs' total weight, and `n_pairs` their number.
    """

    weight: float
    diagonal: np.ndarray
    block: np.ndarray
    n_pairs: int = 0

    @classmethod
    def of_sums(cls, count: int, diagonal: np.ndarray, block: np.ndarray) -> "Differences":
        return cls(
            float(count), np.maximum(diagonal, 0) / (count or 1), block / (count or 1), count
        )


@dataclass(frozen=True)
class PairStatistics:
    """In raw units. Blocks cover `columns`; `total` is their scatter about the mean."""

    moments: Moments
    relevance: np.ndarray
    columns: np.ndarray
    total: np.ndarray
    similar: Differences
    dissimilar: Differences


def from_scatters(scatters: Scatters, limit: int) -> PairStatistics:
    """The statistics of all pairs of labelled rows, from their full scatters."""
    moments = Moments(scatters.n_samples, scatters.mean, np.maximum(np.diag(scatters.total), 0))
    relevance = _class_relevance(np.diag(scatters.between), moments, len(scatters.counts))
    columns = _leading(relevance, moments, limit)
    part = scatters if len(columns) == len(relevance) else scatters.select(columns)
    return _of_classes(moments, relevance, columns, np.diag(scatters.similar), part)


def from_labels(X: Features, labels: Any, limit: int, n_jobs: int | None) -> PairStatistics:
    """The statistics of all pairs of labelled rows: one pass, or three for wide data."""
    d = X.shape[1]
    _ensure_room(min(d, limit))
    if d <= limit:
        return from_scatters(class_scatters(X, labels, n_jobs=n_jobs), limit)
    moments, sizes = column_moments(X, n_jobs), class_sizes(labels)
    ensure_fits(32 * len(sizes) * d, "A mean for each class", "Pass pairs in place of labels.")
    # A sparse column is centred only if its offset dwarfs its spread, and then it has no zeros.
    full = moments.mean**2 > 4 * moments.squares
    origin = moments.mean * full if sparse.issparse(X) else moments.mean
    size = X.shape[0] if sparse.issparse(X) else max(block_rows(d), len(sizes))
    block = partial(_class_sums, origin=origin, sizes=sizes)
    sums: np.ndarray = reduce_rows(block, operator.add, X, labels, n_jobs=n_jobs, size=size)
    squares, sums = sums[0], sums[1:]
    between = sizes @ (sums / sizes[:, None] - (moments.mean - origin)) ** 2
    relevance = _class_relevance(between, moments, len(sizes))
    columns = _leading(relevance, moments, limit)
    part = class_scatters(X[:, columns], labels, n_jobs=n_jobs)
    return _of_classes(moments, relevance, columns, squares - (sums**2).sum(axis=0), part)


def from_pairs(X: Features, pairs: Pairs, limit: int, n_jobs: int | None) -> PairStatistics:
    """The statistics of the given pairs."""
    _ensure_room(min(X.shape[1], limit))
    moments = column_moments(X, n_jobs)
    rows, kinds = _by_kind(X, pairs)
    means = [mean_squares(rows, *kind) for kind in kinds]
    # Random pairs stand in for a kind that is missing.
    near, far = (
        mean if len(weights) else 2 * moments.squares / (moments.n_rows - 1)
        for mean, (_, weights) in zip(means, kinds, strict=True)
    )
    explained = 1 - ratio(near, far, 1.0)
    noise = np.sqrt(sum(2 * (w @ w) / w.sum() ** 2 for _, w in kinds if len(w)))
    relevance = column_relevance(explained, 0.0, noise)
    columns = _leading(relevance, moments, limit)
    total = class_scatters(X if len(columns) == X.shape[1] else X[:, columns], n_jobs=n_jobs).total
    return PairStatistics(moments, relevance, columns, total, *_listed(rows, kinds, columns, means))


def with_pairs(statistics: PairStatistics, X: Features, pairs: Pairs) -> PairStatistics:
    """The same columns and relevance, with other pairs."""
    rows, kinds = _by_kind(X, pairs)
    means = [mean_squares(rows, *kind) for kind in kinds]
    similar, dissimilar = _listed(rows, kinds, statistics.columns, means)
    return replace(statistics, similar=similar, dissimilar=dissimilar)


def with_unlabeled(statistics: PairStatistics, X: Features, n_jobs: int | None) -> PairStatistics:
    """The same pairs, with more rows in the moments and the total scatter."""
    own, more, columns = statistics.moments, column_moments(X, n_jobs), statistics.columns
    moments, shift = merge_moments(own, more), (more.mean - own.mean)[columns]
    total = statistics.total + class_scatters(X[:, columns], n_jobs=n_jobs).total
    total += np.outer(shift, shift) * (own.n_rows * more.n_rows / moments.n_rows)
    return replace(statistics, moments=moments, total=total)


def _ensure_room(size: int) -> None:
    ensure_fits(130 * size**2, f"Letting {size:,} features interact", "Lower max_features.")


def _class_relevance(between: np.ndarray, moments: Moments, n_classes: int) -> np.ndarray:
    explained = ratio(between, moments.squares * (moments.spread > 0))
    chance = (n_classes - 1) / (moments.n_rows - 1)
    return column_relevance(explained, chance, np.sqrt(2 * (n_classes - 1)) / (moments.n_rows - 1))


def _leading(relevance: np.ndarray, moments: Moments, limit: int) -> np.ndarray:
    varying_columns(moments.spread)
    # In float32, so that rounding does not decide between equally relevant columns.
    rank = np.where(moments.spread > 0, relevance, 0).astype(np.float32)
    return np.sort(np.argsort(-rank, kind="stable")[:limit])


def _of_classes(
    moments: Moments, relevance: np.ndarray, columns: np.ndarray, same: np.ndarray, part: Scatters
) -> PairStatistics:
    other = moments.n_rows * moments.squares - same
    similar = Differences.of_sums(part.n_similar, same, part.similar)
    dissimilar = Differences.of_sums(part.n_dissimilar, other, part.dissimilar)
    return PairStatistics(moments, relevance, columns, part.total, similar, dissimilar)


def _class_sums(
    X: Features, labels: np.ndarray, *, origin: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """A row of squares weighted by class size, above each class's sum, all about `origin`."""
    n = len(labels)
    if sparse.issparse(X):
        X = sparse.csr_array((X.data - origin[X.indices], X.indices, X.indptr), shape=X.shape)
    else:
        X = X - origin
    members = sparse.csr_array((np.ones(n), (labels, np.arange(n))), shape=(len(sizes), n))
    return np.vstack([sizes[labels] @ (X * X), dense(members @ X)])


def _by_kind(X: Features, pairs: Pairs) -> tuple[Any, list[tuple[np.ndarray, np.ndarray]]]:
    """Rows in memory, and the indices and weights of each kind of pair among them."""
    (X, indices), alike = mentioned_rows(X, pairs.indices), pairs.is_similar
    return X, [(indices[kind], pairs.weights[kind]) for kind in (alike, ~alike)]


def _listed(X: Features, kinds: list, columns: np.ndarray, means: list) -> list[Differences]:
    X = X if len(columns) == X.shape[1] else X[:, columns]
    return [
        Differences(w.sum(), mean, pair_scatter(X, pairs, w) / (w.sum() or 1), len(pairs))
        for (pairs, w), mean in zip(kinds, means, strict=True)
    ]
