"""Why two rows are as far apart as they are, in terms of the user's own columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.notes import collected
from nearwise._metric.alone import shares_of, squared_alone
from nearwise._metric.state import State
from nearwise.tables._frames import as_table, is_table
from nearwise.tables._text import readable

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
            widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
            lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + [""]
        if len(self.distances) > _SHOWN_PAIRS:
            lines.append(f"... and {len(self.distances) - _SHOWN_PAIRS:,} more pairs")
        return "\n".join(lines).strip()


def _short(text: str) -> str:
    text = " ".join(text.split()) or "(blank)"
    return text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"


def column_spans(state: State) -> dict[str, slice]:
    """The features of each of the user's columns. Without a table, each feature is a column."""
    if (encoding := state.encoding) is not None:
        names = (", ".join(step.sources) for step in encoding.steps)
        return dict(zip(names, encoding.spans, strict=True))
    features = state.feature_names or [f"x{j}" for j in range(state.n_features)]
    if len(set(features)) < len(features):
        features = [f"{name} ({j})" for j, name in enumerate(features)]
    return {name: slice(j, j + 1) for j, name in enumerate(features)}


def explain_by_column(
    state: State, given: tuple[Any, Any], features: tuple[Any, Any], distances: np.ndarray
) -> Explanation:
    """The explanation of pairs of rows, from the rows as they were `given` and their features."""
    spans = column_spans(state)
    shares = shares_of(squared_alone(state, *features, list(spans.values())), distances)
    first, second = (_cell_reader(state, *side) for side in zip(given, features, strict=True))
    return Explanation(tuple(spans), shares, distances, lambda i, j: (first(i, j), second(i, j)))


def _cell_reader(state: State, rows: Any, features: Any) -> Callable[[int, int], str]:
    """A function that gives a cell as text. Only the cells that are shown are ever formatted."""
    if state.encoding is None or not is_table(rows):
        starts = [span.start for span in column_spans(state).values()]
        return lambda i, j: readable(features[i, starts[j]])
    steps = state.encoding.steps
    with collected():  # Encoding these rows has said what there was to say.
        frame = state.encoding.select(as_table(rows)).frame
    return lambda i, j: ", ".join(readable(frame[i, name]) for name in steps[j].sources)
