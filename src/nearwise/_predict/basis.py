"""The columns that a predictor weighs to make its distance: ramps along numbers, and the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearwise._core import sparse
from nearwise._core.linalg import column_moments, dense
from nearwise._metric import views
from nearwise._metric.feature_map import FeatureMap
from nearwise._metric.value import Metric, revised
from nearwise._metric.why import feature_spans
from nearwise._solvers.leave_one_out import BasisWeights
from nearwise.tables._encoding import Encoding
from nearwise.tables._table import Table
from nearwise.tables.kinds.category import Category, ManyValued

# More ramps follow a number's effect more closely, and slow every distance in proportion.
_RAMPS_IN_ALL, _FEWEST_RAMPS, _MOST_RAMPS = 400, 3, 16
_MOST_RAMPED_FEATURES = 128  # More numbers than this are pixels or genes, and too many to ramp.
# A column with more features than this is a text, a picture or a vector, whose geometry is kept.
LONGEST_RAMPED_COLUMN = 16
_SLOPE_REACH = 4.0  # In standard deviations. Beyond it a wild value moves a row no farther.
_SMOOTHING = 1.5  # The weights of ramps this many places apart are still closely related.
# A feature for each of a category's values makes rows with equal values near, and costs time and
# memory. These limit the features in all, and the features times the rows.
_MOST_WIDENED_FEATURES, _MOST_WIDENED_VALUES = 750, 2**22
_FEWEST_ROWS = 3  # A rarer value has too few neighbours to gain from a feature of its own.
_AS_IT_IS, _SLOPE, _STEP = range(3)


class BasisColumn(NamedTuple):
    """One column of a basis: a feature as it is, or a ramp along it."""

    feature: int
    role: int
    scale: float
    low: float = 0.0
    high: float = 0.0


class Basis:
    """Columns whose squared distance is, before learning, about Gower's distance on ranks.

    Each number gets one long ramp, its slope, and short ones from quantile to quantile, its
    steps. Two rows differ in the steps between their values, so weighting the steps says where
    along the number a difference matters.
    """

    def __init__(self, sample: Any, encoding: Encoding | None) -> None:
        self._sample, d = sample, sample.shape[1]
        spans = feature_spans(d) if encoding is None else encoding.spans
        owners = np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans])
        parts = _parts(sample, encoding)
        ramps = [part for part in parts if part.role != _AS_IT_IS]
        features, roles, self._scales, low, high = map(np.array, zip(*parts, strict=True))
        ramped = roles != _AS_IT_IS
        self._feature_map = (
            FeatureMap(d, ramps=(features[ramped], low[ramped], high[ramped])) if ramps else None
        )
        self._outputs = np.where(ramped, d + np.cumsum(ramped) - 1, features)
        moments = column_moments(self._mapped(sample))
        self._center = moments.mean
        self._scales /= 2**0.5 * np.linalg.norm(moments.spread[self._outputs] * self._scales) or 1.0
        self.families = _families(owners[features], features, roles)
        self.details = _details(features, roles)

    def _mapped(self, features: Any) -> Any:
        return features if self._feature_map is None else self._feature_map.apply(dense(features))

    def columns(self, features: Any) -> np.ndarray:
        """The centred float32 columns of some rows. Their squared distances average one."""
        chosen = dense(self._mapped(features)).take(self._outputs, axis=1)
        chosen -= self._center[self._outputs]
        chosen *= self._scales
        return chosen.astype(np.float32)

    def metric(self, found: Sequence[BasisWeights]) -> Metric:
        """The metric whose squared distance is the mean of those that were learned."""
        scales = self._scales * np.sqrt(np.mean([each.scales**2 for each in found], axis=0))
        mixtures = np.hstack([each.mixtures for each in found]) / len(found) ** 0.5
        center = (
            None if sparse.issparse(self._sample) and self._feature_map is None else self._center
        )
        if mixtures.size:
            L = np.zeros((len(scales) + mixtures.shape[1], len(self._center)))
            L[:, self._outputs] = np.vstack([np.diag(scales), mixtures.T * self._scales])
            linear = Metric(L, center=center)
        else:
            diagonal = np.bincount(self._outputs, scales**2, len(self._center))
            linear = Metric.from_diagonal(diagonal, center=center)
        if self._feature_map is None:
            return revised(linear, spread=column_moments(self._sample).spread)
        return views.with_feature_map(linear, self._feature_map, self._sample)


def _parts(sample: Any, encoding: Encoding | None) -> list[BasisColumn]:
    d, spread = sample.shape[1], column_moments(sample).spread
    scales, numbers = np.ones(d), np.ones(d, bool)
    for step, span in zip(encoding.steps, encoding.spans, strict=True) if encoding else ():
        length = span.stop - span.start
        if isinstance(step, Category):
            # Two categories differ in two features, unless a single one tells them apart.
            numbers[span], scales[span] = False, 0.5**0.5 if length > 1 else 1.0
        elif length > LONGEST_RAMPED_COLUMN:
            gains = step.gains(spread[span])
            size = np.linalg.norm(gains * spread[span]) or 1.0
            numbers[span], scales[span] = False, gains / size
    numbers &= spread > 0
    if numbers.sum() > _MOST_RAMPED_FEATURES:
        scales[numbers] = _wide_scales(spread[numbers], sparse.issparse(sample))
        numbers[:] = False
    # A sample may miss a rare word or category, which is no reason to ignore it.
    varies = (spread > 0) | sparse.issparse(sample)
    parts = [
        BasisColumn(j, _AS_IT_IS, scales[j]) for j in np.flatnonzero(~numbers & varies).tolist()
    ]
    count = int(np.clip(_RAMPS_IN_ALL // max(numbers.sum(), 1), _FEWEST_RAMPS, _MOST_RAMPS))
    for j in np.flatnonzero(numbers).tolist():
        parts += ramps_along(j, dense(sample[:, [j]]).ravel(), count)
    return parts or [BasisColumn(0, _AS_IT_IS, 1.0)]


def _wide_scales(spread: np.ndarray, is_sparse: bool) -> np.ndarray:
    """Many numbers keep their geometry if they seem to share a unit, as pixels or counts do."""
    narrow, broad = np.quantile(spread, [0.25, 0.98])
    if is_sparse or broad < 10 * narrow:
        return np.full(len(spread), 0.5 / np.sqrt(np.mean(spread**2)))
    return 0.5 / spread


def ramps_along(feature: int, values: np.ndarray, count: int) -> list[BasisColumn]:
    """The slope of a number that is not constant, and at most `count` steps."""
    knots, repeats = np.unique(values, return_counts=True)
    if len(knots) == 2:
        return [BasisColumn(feature, _AS_IT_IS, 1 / (knots[1] - knots[0]), *knots)]
    tame = np.clip(values, *np.quantile(values, [0.002, 0.998]))
    middle, deviation = (tame.mean(), tame.std()) if np.ptp(tame) else (values.mean(), values.std())
    ends = middle - _SLOPE_REACH * deviation, middle + _SLOPE_REACH * deviation
    # A slope weighs half as much as the same column's ranks, whose variance is 1/12.
    slopes = (
        [BasisColumn(feature, _SLOPE, 2 * _SLOPE_REACH / 24**0.5, *ends)]
        if ends[0] < ends[1]
        else []
    )
    ranks = (np.cumsum(repeats) - repeats / 2) / len(values)
    if len(knots) > count + 1:
        # One common value, such as zero, must leave some steps for all the others.
        places = 0.7 * (ranks - ranks[0]) / np.ptp(ranks) + 0.3 * np.linspace(0, 1, len(knots))
        chosen = np.searchsorted(places, np.linspace(0, 1, count + 1) - 1e-9)
        knots, ranks = knots[np.unique(chosen)], ranks[np.unique(chosen)]
    steps = zip(np.sqrt(np.diff(ranks)), knots, knots[1:], strict=False)
    return slopes + [BasisColumn(feature, _STEP, *step) for step in steps]


def _families(owners: np.ndarray, features: np.ndarray, roles: np.ndarray) -> sparse.csr_array:
    """Which columns share a role, a column of the table, or a role in one ramped feature."""

    def members(keys: np.ndarray) -> sparse.csr_array:
        places = np.unique(keys, return_inverse=True)[1]
        return sparse.csr_array((np.ones(len(keys)), (np.arange(len(keys)), places)))

    within = np.where(roles == _AS_IT_IS, -1 - owners, 3 * features + roles)
    return sparse.hstack([2 * members(roles), members(owners), members(within)], format="csr")


def _details(features: np.ndarray, roles: np.ndarray) -> sparse.csr_array:
    """Each column's own part of its weight, which is smoothed over a feature's steps."""
    steps = np.flatnonzero(roles == _STEP)
    first, second = (steps[at] for at in np.nonzero(features[steps, None] == features[steps]))
    others = np.flatnonzero(roles != _STEP)
    rows, columns = np.append(first, others), np.append(second, others)
    closeness = np.exp(-np.abs(rows - columns) / _SMOOTHING)
    closeness /= np.sqrt(np.bincount(rows, closeness**2))[rows]
    return sparse.csr_array((closeness, (rows, columns)), shape=(len(roles), len(roles)))


def widened(encoding: Encoding, table: Table, features: np.ndarray) -> tuple[Encoding, np.ndarray]:
    """The encoding with features for as many values as there is room for, the commonest first.

    The usual encoding leans on each value's mean label. A predictor's distance cannot, because a
    row's label could then never be left out.
    """
    steps, blocks = list(encoding.steps), [features[:, span] for span in encoding.spans]
    many = {place: step for place, step in enumerate(steps) if isinstance(step, ManyValued)}
    room = min(_MOST_WIDENED_FEATURES - features.shape[1], _MOST_WIDENED_VALUES // len(table))
    # A value that has a feature already has no code, and so a single entry that is not zero.
    candidates = sorted(
        (-share, place, code)
        for place, step in many.items()
        for code, share in enumerate(step.shares)
        if round(share * len(table)) >= _FEWEST_ROWS and np.count_nonzero(step.vectors[code]) > 1
    )
    for place, step in many.items():
        codes = sorted(code for _, owner, code in candidates[: max(room, 0)] if owner == place)
        own = np.arange(len(step.categories))[:, None] == np.array(codes, np.intp)
        vectors = np.hstack([step.vectors * ~own.any(axis=1, keepdims=True), own])
        names = (f"{step.name}={step.categories[code] or '(blank)'}" for code in codes)
        steps[place] = replace(step, vectors=vectors, names=(*step.names, *names))
        blocks[place] = steps[place].transform(encoding.cells(table)[step.name])
    return encoding.with_steps(steps), np.ascontiguousarray(np.hstack(blocks))
