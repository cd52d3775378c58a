"""Class scatters: all that the pairs of a labelled set add up to, found without forming a pair.

With C_c the scatter of class c about its mean, n_c its size and C the total scatter, the
differences of same-class pairs have the scatter Σ n_c C_c, and those of all pairs n C.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from nearwise._core.blocks import reduce_rows, row_slices
from nearwise._core.checks import Features
from nearwise._core.linalg import Moments, dense
from nearwise._core.memory import ensure_fits

# The rows of a thread's block. Larger blocks need fewer merges, and share out less evenly.
_BLOCK_ROWS = 2**15
# A gathered tile of this size stays in the L2 cache while it is centred and multiplied.
_TILE_CELLS = 50_000
# With many columns, fewer rows than this would not repay the d × d sums.
_MIN_TILE_ROWS = 512


@dataclass(frozen=True)
class Scatters:
    """Sums over the labelled rows of a block, or of all blocks once merged. All are float64."""

    classes: np.ndarray  # (K,) the codes of the classes present, ascending
    counts: np.ndarray  # (K,) rows of each
    means: np.ndarray  # (K, d)
    within: np.ndarray  # (d, d) Σ C_c
    similar: np.ndarray  # (d, d) Σ n_c C_c, where n_c counts the class over all blocks

    @property
    def n_samples(self) -> int:
        return int(self.counts.sum())

    @property
    def n_similar(self) -> int:
        """The number of unordered same-class pairs."""
        return int((self.counts * (self.counts - 1) // 2).sum())

    @property
    def n_dissimilar(self) -> int:
        return self.n_samples * (self.n_samples - 1) // 2 - self.n_similar

    @property
    def mean(self) -> np.ndarray:
        # Taken about one class's mean, so that a constant column keeps its value exactly.
        return self.means[0] + self.counts @ (self.means - self.means[0]) / self.n_samples

    @cached_property
    def between(self) -> np.ndarray:
        return _gram(self.means, self.counts, self.mean)

    @property
    def total(self) -> np.ndarray:
        """The scatter about the mean of all rows: exactly zero for a constant column."""
        return self.within + self.between

    @property
    def spread(self) -> np.ndarray:
        """Standard deviations, exactly zero for columns that vary only by rounding."""
        return Moments(self.n_samples, self.mean, np.maximum(np.diag(self.total), 0)).spread

    @property
    def dissimilar(self) -> np.ndarray:
        """The scatter of the differences of all pairs of unlike classes."""
        return self.n_samples * self.total - self.similar

    def select(self, columns: np.ndarray) -> "Scatters":
        """The scatters of some of the columns."""
        if np.array_equal(columns, np.arange(len(self.within))):
            return self
        both = np.ix_(columns, columns)
        means = self.means[:, columns]
        return Scatters(self.classes, self.counts, means, self.within[both], self.similar[both])


def class_scatters(X: Features, labels: Any = None, *, n_jobs: int | None = None) -> Scatters:
    """Scatters of X (dense, memory-mapped, CSR or Dask; any real dtype) in one pass.

    `labels` holds a class code, 0 or more, for each row; rows with a negative code are left out.
    Without labels all rows form one class. Memory is a few d × d matrices and the K × d means.
    """
    aligned = () if labels is None else (labels,)
    sizes = np.array([X.shape[0]]) if labels is None else class_sizes(labels)
    d = X.shape[1]
    remedy = "Use fewer columns, or reduce them first, for example with TruncatedSVD."
    ensure_fits(8 * d * (8 * d + 3 * len(sizes)), f"The scatter of {d:,} columns", remedy)
    scatters = reduce_rows(
        partial(block_scatters, sizes=sizes),
        partial(merge, sizes=sizes),
        X,
        *aligned,
        n_jobs=n_jobs,
        size=max(_BLOCK_ROWS, 8 * len(sizes)),  # A merge costs as much as a row from each class.
    )
    if not np.isfinite(scatters.within).all() or not np.isfinite(scatters.between).all():
        raise ValueError("The squares of X's values overflow. Rescale its largest columns.")
    return scatters


def class_sizes(labels: Any) -> np.ndarray:
    """The number of rows with each code, from labels in memory or on Dask."""
    return reduce_rows(
        lambda part: np.bincount(part[part >= 0]), _add_counts, labels, n_jobs=1, size=2**20
    )


def _add_counts(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    size = max(len(a), len(b))
    return np.pad(a, (0, size - len(a))) + np.pad(b, (0, size - len(b)))


def block_scatters(X: Features, labels: np.ndarray | None = None, *, sizes: np.ndarray) -> Scatters:
    """Scatters of one block of rows; `sizes[c]` counts class c over all blocks."""
    n, d = X.shape
    if labels is None:
        labels = np.zeros(n, dtype=np.intp)
    labelled = np.flatnonzero(labels >= 0)
    counts = np.bincount(labels[labelled], minlength=len(sizes))
    classes = np.flatnonzero(counts)
    within, similar = np.zeros((d, d)), np.zeros((d, d))

    # Visit classes of equal size together: one product then serves both sums.
    visited = classes[np.argsort(sizes[classes], kind="stable")]
    rank = np.zeros(len(sizes), dtype=np.min_scalar_type(len(classes)))  # narrow keys radix-sort
    rank[visited] = np.arange(len(visited))
    order = labelled[np.argsort(rank[labels[labelled]], kind="stable")]
    counts, weights = counts[visited], sizes[visited]
    starts = np.cumsum(counts) - counts
    owner = np.repeat(np.arange(len(visited)), counts)

    # Each class is shifted by its own first row, which removes any offset before squaring.
    origins = dense(X[order[starts]])
    sums = np.zeros_like(origins)
    step = max(_MIN_TILE_ROWS, _TILE_CELLS // d)
    runs = [*starts[np.diff(weights, prepend=-1) != 0], len(order)]
    for begin, end in pairwise(runs):
        run = np.zeros((d, d))
        for start in range(begin, end, step):
            stop = min(start + step, end)
            first, last = owner[start], owner[stop - 1]
            tile = dense(X[order[start:stop]])
            if first == last:
                tile -= origins[first]
                sums[first] += np.ones(len(tile)) @ tile
            else:
                tile -= origins[owner[start:stop]]
                cuts = np.maximum(starts[first : last + 1] - start, 0)
                sums[first : last + 1] += np.add.reduceat(tile, cuts)
            run += tile.T @ tile
        members = slice(owner[begin], owner[end - 1] + 1)
        run -= _gram(sums[members], 1 / counts[members])
        within += run
        run *= weights[owner[begin]]
        similar += run

    sums /= counts[:, None]
    sums += origins
    ascending = np.argsort(visited)
    means = np.take(sums, ascending, axis=0, out=origins, mode="clip")  # "clip" needs no buffer
    return Scatters(classes, counts[ascending], means, within, similar)


def merge(a: Scatters, b: Scatters, *, sizes: np.ndarray) -> Scatters:
    """Scatters of two blocks together, by the update of Chan, Golub and LeVeque."""
    classes = np.union1d(a.classes, b.classes)
    in_a, in_b = np.searchsorted(classes, a.classes), np.searchsorted(classes, b.classes)
    counts = np.zeros(len(classes), dtype=np.int64)
    means = np.empty((len(classes), a.means.shape[1]))
    means[in_b] = b.means
    counts[in_a], means[in_a] = a.counts, a.means

    shared = counts[in_b] > 0
    at, n_b = in_b[shared], b.counts[shared]
    gap = b.means[shared] - means[at]
    share = n_b / (counts[at] + n_b)
    spread = counts[at] * share
    means[at] += share[:, None] * gap
    counts[in_b] += b.counts
    return Scatters(
        classes,
        counts,
        means,
        a.within + b.within + _gram(gap, spread),
        a.similar + b.similar + _gram(gap, spread * sizes[classes[at]]),
    )


def _gram(rows: np.ndarray, weights: np.ndarray, origin: Any = 0.0) -> np.ndarray:
    """Σ w (r − origin)(r − origin)ᵀ, exactly symmetric."""
    total = np.zeros((rows.shape[1],) * 2)
    for part in row_slices(len(rows), 4 * _MIN_TILE_ROWS):
        scaled = (rows[part] - origin) * np.sqrt(weights[part])[:, None]
        total += scaled.T @ scaled
    return total
