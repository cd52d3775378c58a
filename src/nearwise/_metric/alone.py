"""The distance that a column's difference would make if two rows were otherwise equal."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearwise._core.linalg import dense, squared_norms
from nearwise._metric.feature_map import FeatureMap
from nearwise._metric.state import State


def feature_spans(n_features: int) -> list[slice]:
    """Each feature as a column of its own."""
    return [slice(j, j + 1) for j in range(n_features)]


def squared_alone(state: State, first: Any, second: Any, spans: Sequence[slice]) -> np.ndarray:
    """For each pair of rows of features and each span of them, that squared distance."""
    first, second = dense(first), dense(second)
    if state.bend is not None:
        return _under_bend(state.bend, state.form.factor, first, second, spans)
    delta, diagonal = first - second, state.form.diagonal()
    alone = np.empty((len(delta), len(spans)))
    for j, span in enumerate(spans):
        if span.stop - span.start == 1:
            alone[:, j] = delta[:, span.start] ** 2 * diagonal[span.start]
        else:
            alone[:, j] = state.form.squared_within(span, delta[:, span])
    return alone


def shares_of(alone: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Each row scaled to sum to one, or to zero where the pair's distance is zero."""
    totals = alone.sum(axis=1, keepdims=True)
    return alone * (distances[:, None] > 0) / np.where(totals > 0, totals, 1)


def _under_bend(
    bend: FeatureMap, L: Any, first: np.ndarray, second: np.ndarray, spans: Sequence[slice]
) -> np.ndarray:
    """A column's effect depends on the rest of the row, so it is averaged over both rows."""
    delta = np.hstack([second - first, bend.ramps(second) - bend.ramps(first)])
    sources, of_bumps = bend.sources, L[:, bend.first_kernel_feature :].T
    ends = [(first @ bend.axes, 1), (second @ bend.axes, -1)]
    heights = [bend.kernel_features(position) for position, _ in ends]
    alone = np.empty((len(delta), len(spans)))
    for j, span in enumerate(spans):
        own = np.flatnonzero((sources >= span.start) & (sources < span.stop))
        move = delta[:, own] @ L[:, own].T
        if not len(bend.centres):
            alone[:, j] = squared_norms(move)
            continue
        step = delta[:, span] @ bend.axes[span]
        seen = [
            squared_norms(
                sign * move + (bend.kernel_features(position + sign * step) - height) @ of_bumps
            )
            for (position, sign), height in zip(ends, heights, strict=True)
        ]
        alone[:, j] = np.mean(seen, axis=0)
    return alone
