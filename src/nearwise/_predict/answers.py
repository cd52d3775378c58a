"""The answers to some queries: their values, their ranges, and whether to trust them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from nearwise._core.blocks import row_slices
from nearwise._core.checks import Features
from nearwise._metric import views
from nearwise._predict.ensemble import Estimates
from nearwise._predict.state import PredictorState
from nearwise._predict.unusual import QueryCells
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table

_ERRORS_A_DONOR = 40  # So many quantiles of the usual error stand for all of it.
# A value that lies ten times its column's range away is a slip, even if the column matters little.
_LEAST_INFLUENCE = 0.1
_BLOCK_ROWS = 64


class Asked:
    """Some queries to one state of a predictor. Each result is worked out when first wanted."""

    def __init__(
        self, state: PredictorState, rows: Table | Matrix, features: Features, n_jobs: int | None
    ) -> None:
        self.state, self.rows, self.features, self._n_jobs = state, rows, features, n_jobs
        self.estimates = state.ensemble.estimates(features, n_jobs)

    @cached_property
    def _cells(self) -> QueryCells:
        return self.state.reader.read(self.rows, self.features)

    @cached_property
    def answers(self) -> np.ndarray:
        """The quantities, or each class's probability."""
        answers = self.state.answers(self.estimates.values, self.estimates.horizons)
        if answers.ndim == 1 or not self._cells.absent.any():
            return answers
        # A filled-in cell would make a probability surer than it is, where a quantity has its range
        # to say so. But added rows of a new category lie just where its queries do, and must count.
        for rows, _, found in self._completed(self._cells.absent & ~self.state.has_new_categories):
            each = self.state.answers(found.values, found.horizons)
            answers[rows] = each.reshape(len(rows), -1, answers.shape[1]).mean(axis=1)
        return answers

    def ranges(self, coverage: float) -> np.ndarray:
        """Each quantity's low and high end."""
        state, horizons = self.state, self.estimates.horizons
        scale, usual, later = state.scale, state.usual.ranges, state.later.ranges
        assert scale is not None and usual is not None and later is not None
        expected = state.expected_errors(self.features, self.estimates)
        limits = np.tile(usual.limits(coverage), (len(expected), 1))
        if (is_later := horizons > 0).any():
            widened = (1 + later.growth * horizons[is_later, None]) * later.limits(coverage)
            # Later rows are never taken to be easier than those within the known period.
            limits[is_later] = _union(limits[is_later], widened)
        ends = state.centres(self.estimates.values, horizons)[:, None] + expected[:, None] * limits

        # An absent cell could be any known row's, so the range must hold for a mixture of those.
        tails = (1 - coverage) / 2, (1 + coverage) / 2
        for rows, completed, found in self._completed(self._cells.absent):
            scores = np.quantile(usual.scores, (np.arange(_ERRORS_A_DONOR) + 0.5) / _ERRORS_A_DONOR)
            outcomes = np.outer(state.expected_errors(completed, found), scores)
            outcomes += state.centres(found.values, found.horizons)[:, None]
            mixture = np.quantile(outcomes.reshape(len(rows), -1), tails, axis=1).T
            ends[rows] = _union(ends[rows], mixture)
        ends = np.clip(scale.restore(ends), *state.rows.bounds)
        return _union(ends, self.answers[:, None].repeat(2, axis=1))

    def _completed(self, absent: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, Estimates]]:
        """Blocks of the rows that lack cells, with their completions and the estimates of those.

        Each such row is completed by each of the donors in turn.
        """
        state, lacking = self.state, np.flatnonzero(absent.any(axis=1))
        for rows in (lacking[at] for at in row_slices(len(lacking), _BLOCK_ROWS)):
            borrowed = absent[rows][:, None, state.column_of_feature]
            completed = np.where(borrowed, state.donors, self.features[rows][:, None])
            completed = completed.reshape(-1, completed.shape[2])
            yield rows, completed, state.ensemble.estimates(completed, self._n_jobs)

    @cached_property
    def _harms(self) -> np.ndarray:
        """For each cell out of range, how many typical errors the answer may be off by."""
        state = self.state
        excess = state.ordinary.excess(self._cells.numbers)
        # New rows are expected to be later, and their ranges allow for as long again as is known.
        times = [place for place in (*state.reader.dates, state.time_column) if place is not None]
        excess[:, times] = np.maximum(excess[:, times] - 1, 0)
        for column in np.flatnonzero(excess.any(axis=0)).tolist():
            excess[:, column] *= max(state.influence(column), _LEAST_INFLUENCE)
        return excess

    @cached_property
    def unusual(self) -> np.ndarray:
        """Whether each query is far from every known row, or far beyond them in what matters."""
        is_lonely = self.estimates.gaps > self.state.widest_gap
        return np.asarray(is_lonely | (self._harms >= 1).any(axis=1))

    def why_unusual(self) -> np.ndarray:
        """A phrase that names the column for each unusual row, and "" for the others."""
        state, reasons = self.state, np.full(len(self.unusual), "", object)
        is_beyond = (self._harms >= 1).any(axis=1)
        for row in np.flatnonzero(is_beyond):
            place = int(self._harms[row].argmax())
            number = self._cells.numbers[row, place]
            reasons[row] = state.reader.describe(place, number, state.ordinary)
        lonely = np.flatnonzero(self.unusual & ~is_beyond)
        for rows in (lonely[at] for at in row_slices(len(lonely), _BLOCK_ROWS)):
            nearest = state.rows.cases.positions[self.estimates.voters[rows, 0]]
            why = views.why(state.metric, self.rows[rows], state.rows.shown(nearest))
            for pair, row in enumerate(rows):
                reasons[row] = (
                    f"no known row is like it; against the nearest: {why.summary(pair, 2)}"
                )
        return reasons


def _union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The ranges that hold both of each row's."""
    low, high = np.minimum(first[:, 0], second[:, 0]), np.maximum(first[:, 1], second[:, 1])
    return np.column_stack([low, high])
