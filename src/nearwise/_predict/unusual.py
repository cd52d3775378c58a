"""Telling a query that is unlike the training rows, and saying how."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nearwise._core import sparse
from nearwise._core.checks import Features
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.tables._drift import OrdinaryValues
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table
from nearwise.tables._text import readable
from nearwise.tables.kinds.category import Category
from nearwise.tables.kinds.date import Date
from nearwise.tables.kinds.measured import Measured

# A row is lonely beyond the gap that this share of known rows stays within, with some leeway. The
# second pair limits that gap, which a few slips among the known rows would otherwise decide.
_LONELIEST, _LEEWAY, _LONELY, _MOST_LEEWAY = 0.995, 1.2, 0.97, 3.0


class QueryCells(NamedTuple):
    """Some rows' cells, with a column for each of the user's."""

    numbers: np.ndarray  # A measured cell's own number, and otherwise NaN.
    absent: np.ndarray  # Whether a cell is blank or unknown, as hardly any known row's is.


class CellReader:
    """Reads what a metric's features hide: a blank that was filled, or a value that was clipped."""

    def __init__(self, metric: Metric) -> None:
        self._encoding, names = views.encoding(metric), views.feature_names(metric)
        steps = self._encoding.steps if self._encoding else ()
        self.names = [step.title for step in steps] or list(names)
        self.dates = [place for place, step in enumerate(steps) if isinstance(step, Date)]
        self._unknown = {
            place: step.lookup()[-1]
            for place, step in enumerate(steps)
            if isinstance(step, Category)
        }
        self._flags = [j for j, name in enumerate(names) if steps and name.endswith("=(blank)")]

    def blank_flags(self, features: Features) -> np.ndarray:
        """The features that mark a blank cell, in the columns where the known rows have some."""
        return features[:, self._flags] if self._flags else np.empty((features.shape[0], 0))

    def read(self, rows: Table | Matrix, features: Features) -> QueryCells:
        """The cells of some rows, which have these features."""
        encoding, n = self._encoding, len(rows)
        if sparse.issparse(features):  # A new word, or a word used more often, is not unusual.
            return QueryCells(np.empty((n, 0)), np.empty((n, 0), bool))
        if encoding is None:
            return QueryCells(features, np.zeros(features.shape, bool))
        numbers = np.full((n, len(encoding.steps)), np.nan)
        absent, cells = np.zeros(numbers.shape, bool), None
        for place, (step, span) in enumerate(zip(encoding.steps, encoding.spans, strict=True)):
            if isinstance(step, Category):
                absent[:, place] = (features[:, span] == self._unknown[place]).all(axis=1)
            elif isinstance(step, Measured):
                numbers[:, place] = features[:, span.start]
                # Only a feature that equals one of these can differ from its cell.
                hiding = [np.ravel(step.fill)[0], step.low, step.high]
                if isinstance(rows, Table) and any((numbers[:, place] == v).any() for v in hiding):
                    cells = cells or encoding.cells(encoding.select(rows))
                    numbers[:, place] = step.measure(cells[step.name])[:, 0]
                    absent[:, place] = np.isnan(numbers[:, place]) & (not step.flags_blanks)
        return QueryCells(numbers, absent)

    def describe(self, place: int, number: float, known: OrdinaryValues) -> str:
        """Why a number in one column is out of range."""
        low, high = known.low[place], known.high[place]
        texts = [
            str(np.datetime64(int(each), "D")) if place in self.dates else readable(each)
            for each in (number, low, high)
        ]
        side = "below" if number < low else "above"
        return f"{self.names[place]} is {texts[0]}, far {side} the known {texts[1]} to {texts[2]}"


def widest_gap(gaps: np.ndarray) -> float:
    """The distance to the nearest row beyond which a query is lonely, from held-out rows' gaps."""
    loneliest, lonely = np.quantile(gaps, [_LONELIEST, _LONELY], method="higher")
    return float(min(_LEEWAY * loneliest, _MOST_LEEWAY * lonely or np.inf)) + 1e-3
