"""Odd rows: those that lie far from their neighbours, and the columns that put them there."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from nearwise._core.blocks import block_threads
from nearwise._core.checks import Features
from nearwise._core.linalg import column_moments, eigh_descending, squared_norms
from nearwise._core.nearest import nearest
from nearwise._group.measuring import MeasuredRows, row_names
from nearwise._metric import views
from nearwise._metric.forms import Factor
from nearwise._metric.value import Metric, revised
from nearwise.tables._encoder import TableEncoder
from nearwise.tables._rows import RowsLike
from nearwise.tables.kinds.embedded import Embedded
from nearwise.tables.kinds.measured import Measured

if TYPE_CHECKING:
    import polars as pl

# Up to about this many rows with the same fault cannot hide one another.
_NEIGHBORS = 10
# Neighbours are sought among this many rows, which keeps the time linear. With fewer, the rows of
# a small but ordinary group would look lonely.
_REFERENCE_ROWS = 10_000
# Less shrinkage notices a smaller breach of a rule among columns, and also more noise.
_SHRINKAGE = 0.1
_ROWS_A_FEATURE, _MOST_WHITENED_FEATURES = 5, 300
# Gaps are measured in radii of the table. Those below the first size count nearly alike, or a row
# with many copies would make its neighbours look odd. Only a row with a gap above the second can
# stand out. A lower one would list the mere fringe of any table of two or three columns.
_SMALL_GAP, _WIDE_GAP = 0.1, 0.6
# A row stands out beyond Tukey's outer fence, which is this many interquartile ranges of the log.
_FENCE = 3
# A column with a smaller share of a row's distance from its neighbours is not named as a reason.
_LEAST_SHARE, _MOST_REASONS = 0.15, 3


class OddRows:
    """What `odd_rows` found. Print it to see the oddest rows and the reasons.

    Attributes
    ----------
    oddness : array of shape (n_rows,)
        How far each row lies from its neighbours, where a typical row has 1.
    positions : array of int
        The rows that stand out, the oddest first. It is empty if none does.
    """

    def __init__(
        self, data: MeasuredRows, ids: np.ndarray, gaps: np.ndarray, neighbors: np.ndarray
    ) -> None:
        self._data, self._ids, self._neighbors = data, ids, neighbors
        # This lies halfway between the plain distance, which finds rows that are far out together,
        # and the local outlier factor, which forgives a row for lying in a sparse region.
        softened = np.hypot(gaps, _SMALL_GAP)
        oddness = softened / np.sqrt(softened[neighbors].mean(axis=1))
        self.oddness = oddness / np.median(oddness)
        low, high = np.quantile(oddness, [0.25, 0.75])
        found = np.flatnonzero((oddness > high * (high / low) ** _FENCE) & (gaps > _WIDE_GAP))
        self.positions = found[np.argsort(-oddness[found], kind="stable")]

    def reason(self, row: int) -> str:
        """The columns that set the row at this position apart from its neighbours, in words."""
        data = self._data
        why = views.why(data.metric, data.rows[[row]], data.rows[self._neighbors[row]])
        shares, encoding = np.median(why.shares, axis=0), views.encoding(data.metric)
        shares /= shares.sum() or 1
        embedded = [s.name for s in encoding.steps if isinstance(s, Embedded)] if encoding else []

        def worded(j: int) -> str:
            if (name := why.columns[j]) in embedded:
                return f"unusual {name}"
            # The neighbour that differs by the median amount stands for them all.
            pair = np.argsort(why.shares[:, j] * why.distances**2)[len(why.distances) // 2]
            cells = next(each for each in why.differences(pair) if each.column == name)
            return f"{name} {cells.first or 'blank'} (similar rows: {cells.second or 'blank'})"

        order = np.argsort(-shares, kind="stable")[:_MOST_REASONS]
        if shares[order[0]] == 0:
            return ""
        if shares[order[0]] < _LEAST_SHARE:
            return f"many columns, such as {worded(order[0])}"
        return "; ".join(worded(j) for j in order if shares[j] >= _LEAST_SHARE)

    def to_frame(self, top: int | None = None) -> pl.DataFrame:
        """The rows that stand out, or the `top` of them: ``row``, ``oddness`` and ``reason``."""
        import polars as pl

        rows = self.positions[:top]
        reasons = pl.Series([self.reason(row) for row in rows], dtype=pl.String)
        names = self._ids[rows].tolist()
        return pl.DataFrame({"row": names, "oddness": self.oddness[rows], "reason": reasons})

    def __repr__(self) -> str:
        lines = [f"row {row}: {odd:.1f}, {why}" for row, odd, why in self.to_frame(10).iter_rows()]
        count = f"Odd rows: {len(self.positions):,} of {len(self.oddness):,}"
        return "\n  ".join([count, *lines])


def odd_rows(
    X: RowsLike,
    metric: Any = None,
    *,
    encoder: TableEncoder | None = None,
    ids: Any = None,
    n_jobs: int | None = None,
) -> OddRows:
    """Score each row by how far it lies from its neighbours, and find those that stand out.

    A row can be odd through one wild cell, or through ordinary cells that never go together.

    Parameters
    ----------
    X : table, list of texts or pictures, array or sparse matrix
    metric : Metric or fitted learner, optional
        Read the columns as this does. Its weights are not used, since a slip is a slip even in a
        column that counts for little.
    encoder : TableEncoder, optional
        How to read a table, in place of a metric.
    ids : array of shape (n_rows,), optional
        What the result calls the rows. By default, their positions.
    n_jobs : int, optional

    Examples
    --------
    >>> area = [50 + 2 * i for i in range(40)]
    >>> rooms = [size // 20 for size in area]
    >>> rooms[3] = 6
    >>> odd_rows({"area": area, "rooms": rooms}).positions
    array([3])
    """
    data = MeasuredRows.read(X, metric, encoder)
    data, n = replace(data, metric=_unweighted(data)), len(data.rows)
    ids, k = row_names(ids, n), int(np.clip(n // 4, 1, _NEIGHBORS))
    reference = np.sort(np.random.default_rng(0).permutation(n)[:_REFERENCE_ROWS])
    with block_threads(n_jobs):
        data = replace(data, metric=_whitened(data, reference, k))
        points = views.coordinates(data.metric, data.features)
        found = nearest(points, points[reference], k, exclude=(np.arange(n), reference))
    gaps = np.sqrt(found.squared).mean(axis=1) / _radius(points[reference])
    return OddRows(data, ids, gaps, reference[found.indices])


def _radius(points: Features) -> float:
    """A typical row's distance from the middle. Sparse rows are all of length one."""
    if sparse.issparse(points):
        return 1.0
    squared = squared_norms(points - np.median(points, axis=0))
    # The median is zero where most rows are copies of one.
    return float(np.sqrt(np.median(squared) or squared.mean() or 1))


def _unweighted(data: MeasuredRows) -> Metric:
    """A metric that reads the rows as theirs does, and under which all columns count alike."""
    moments, encoding = column_moments(data.features), views.encoding(data.metric)
    if sparse.issparse(data.features):
        return Metric.from_diagonal(np.ones(len(moments.mean)), cosine=True)
    if encoding is None:
        return revised(views.standardised(data.features), feature_names=data.metric.feature_names)
    gains = encoding.gains(moments.spread)
    for step, span in zip(encoding.steps, encoding.spans, strict=True):
        # A wild value's excess is damped so that it cannot sway a learner. Here it is the point.
        if isinstance(step, Measured) and step.tail:
            gains[span.stop - 1] = gains[span.start]
    return revised(Metric.from_diagonal(gains**2, center=moments.mean), encoding=encoding)


def _whitened(data: MeasuredRows, reference: np.ndarray, k: int) -> Metric:
    """The metric under which ordinary rows differ from their neighbours equally in all directions.

    Where columns move together, neighbours seldom differ across that trend, so a row that breaks
    it is then far from them all.
    """
    d = data.features.shape[1]
    if sparse.issparse(data.features) or d > min(
        len(reference) / _ROWS_A_FEATURE, _MOST_WHITENED_FEATURES
    ):
        return data.metric
    points = views.coordinates(data.metric, data.features[reference])
    residuals = points - points[nearest(points, None, k).indices].mean(axis=1)
    sizes = squared_norms(residuals)
    ordinary = residuals[sizes <= np.quantile(sizes, 0.95)]  # Faults must not set the standard.
    variances, axes = eigh_descending(ordinary.T @ ordinary)
    variances = variances / (variances.mean() or 1) + _SHRINKAGE
    return revised(data.metric, form=Factor((axes / np.sqrt(variances)).T @ data.metric.components))
