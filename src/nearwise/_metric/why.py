"""Why two rows are as far apart as they are, in terms of the user's own columns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nearwise._core.checks import Features
from nearwise._core.linalg import dense, squared_norms
from nearwise._metric.feature_map import FeatureMap
from nearwise._metric.state import State
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table
from nearwise.tables._text import aligned, readable

# What a printed explanation shows, so that it fits on a screen.
_SHOWN_PAIRS, _SHOWN_COLUMNS = 3, 8
_WIDEST = 32


class Difference(NamedTuple):
    """One column of a pair of rows: both cells as text, and the column's share of the distance."""

    column: str
    first: str
    second: str
    share: float

    def __str__(self) -> str:
        return f"{self.column} {_short(self.first)} vs {_short(self.second)} ({self.share:.0%})"


class Explanation:
    """What `Metric.why` found. Print it to see the rows side by side.

    A column's share is in proportion to the squared distance that its difference would make if
    the rows were otherwise equal. So no share is negative, and equal cells have none.

    Attributes
    ----------
    columns : tuple of str
    shares : array of shape (n_pairs, n_columns)
        Each row sums to one, or to zero if the pair's distance is zero.
    distances : array of shape (n_pairs,)
    """

    def __init__(
        self,
        columns: tuple[str, ...],
        shares: np.ndarray,
        distances: np.ndarray,
        cells: Callable[[int, int], tuple[str, str]],
    ) -> None:
        self.columns, self.shares, self.distances, self._cells = columns, shares, distances, cells

    def differences(self, pair: int = 0, top: int | None = None) -> list[Difference]:
        """One pair's `top` columns, the largest share first.

        Each has the fields ``column``, ``first``, ``second`` and ``share``.
        """
        shares = self.shares[pair]
        return [
            Difference(self.columns[j], *self._cells(int(pair), int(j)), float(shares[j]))
            for j in np.argsort(-shares, kind="stable")[:top]
        ]

    def summary(self, pair: int = 0, top: int = 3) -> str:
        """One pair's largest differences in a line: ``area 120 vs 95 (61%); ...``."""
        return "; ".join(str(each) for each in self.differences(pair, top) if each.share >= 0.005)

    def __repr__(self) -> str:
        lines = []
        for pair, distance in enumerate(self.distances[:_SHOWN_PAIRS]):
            rows = [(f"distance {readable(distance, 4)}", "first", "second", "share")]
            shown = self.differences(pair, _SHOWN_COLUMNS)
            rows += [(d.column, _short(d.first), _short(d.second), f"{d.share:.0%}") for d in shown]
            if others := len(self.columns) - len(shown):
                rest = self.shares[pair].sum() - sum(each.share for each in shown)
                rows.append((f"{others:,} more", "", "", f"{abs(rest):.0%}"))
            lines += [*aligned(rows), ""]
        if len(self.distances) > _SHOWN_PAIRS:
            lines.append(f"... and {len(self.distances) - _SHOWN_PAIRS:,} more pairs")
        return "\n".join(lines).strip()


def _short(text: str) -> str:
    text = " ".join(text.split()) or "(blank)"
    return text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"


def column_spans(state: State) -> dict[str, slice]:
    """The features of each of the user's columns. Without a table, each feature is a column."""
    if (encoding := state.encoding) is not None:
        return {step.title: span for step, span in zip(encoding.steps, encoding.spans, strict=True)}
    features = state.feature_names or [f"x{j}" for j in range(state.n_features)]
    if len(set(features)) < len(features):
        features = [f"{name} ({j})" for j, name in enumerate(features)]
    return {name: slice(j, j + 1) for j, name in enumerate(features)}


def explain_by_column(
    state: State,
    rows: Sequence[Table | Matrix],
    features: Sequence[Features],
    distances: np.ndarray,
) -> Explanation:
    """The explanation of pairs, from both sides' `rows` and their `features`."""
    spans = column_spans(state)
    shares = shares_of(
        squared_alone(state, features[0], features[1], list(spans.values())), distances
    )
    first, second = (_cell_reader(state, *side) for side in zip(rows, features, strict=True))
    return Explanation(tuple(spans), shares, distances, lambda i, j: (first(i, j), second(i, j)))


def _cell_reader(
    state: State, rows: Table | Matrix, features: Features
) -> Callable[[int, int], str]:
    """A function that gives a cell as text. Only the cells that are shown are ever formatted."""
    if state.encoding is None or isinstance(rows, Matrix):
        starts = [span.start for span in column_spans(state).values()]
        return lambda i, j: readable(features[i, starts[j]])
    steps, frame = state.encoding.steps, state.encoding.select(rows).frame
    return lambda i, j: ", ".join(readable(frame[i, name]) for name in steps[j].sources)


def feature_spans(n_features: int) -> list[slice]:
    """Each feature as a column of its own."""
    return [slice(j, j + 1) for j in range(n_features)]


def shares_of(alone: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Each row scaled to sum to one, or to zero where the pair's distance is zero."""
    totals = alone.sum(axis=1, keepdims=True)
    return alone * (distances[:, None] > 0) / np.where(totals > 0, totals, 1)


def squared_alone(
    state: State, first: Features, second: Features, spans: Sequence[slice]
) -> np.ndarray:
    """For each pair of rows and span of features, the squared distance if nothing else differed."""
    first, second = dense(first), dense(second)
    if state.feature_map is not None:
        return _alone_under_map(state.feature_map, state.form.factor, first, second, spans)
    delta, diagonal = first - second, state.form.diagonal()
    alone = np.empty((len(delta), len(spans)))
    for j, span in enumerate(spans):
        if span.stop - span.start == 1:
            alone[:, j] = delta[:, span.start] ** 2 * diagonal[span.start]
        else:
            alone[:, j] = state.form.squared_within(span, delta[:, span])
    return alone


def _alone_under_map(
    mapping: FeatureMap,
    L: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    spans: Sequence[slice],
) -> np.ndarray:
    """A column's effect depends on the rest of the row, so it is averaged over both rows."""
    delta = np.hstack([second - first, mapping.ramps(second) - mapping.ramps(first)])
    sources, kernel_part = mapping.sources, L[:, mapping.first_kernel_feature :].T
    ends = [(first @ mapping.axes, 1), (second @ mapping.axes, -1)]
    kernels = [mapping.kernel_features(position) for position, _ in ends]
    alone = np.zeros((len(delta), len(spans)))
    for j, span in enumerate(spans):
        own = np.flatnonzero((sources >= span.start) & (sources < span.stop))
        move = delta[:, own] @ L[:, own].T
        if not len(mapping.centres):
            alone[:, j] = squared_norms(move)
            continue
        # Each row in turn takes the other's value in this column, and keeps the rest of its own.
        step = delta[:, span] @ mapping.axes[span]
        for (position, sign), before in zip(ends, kernels, strict=True):
            change = mapping.kernel_features(position + sign * step) - before
            alone[:, j] += squared_norms(sign * move + change @ kernel_part) / 2
    return alone
