"""A fitted predictor as one immutable value, and the answers that it gives."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.checks import Features
from nearwise._index.index import NeighborIndex
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._metric.why import feature_spans
from nearwise._predict.ensemble import Ensemble, Estimates
from nearwise._predict.labels import LabelScale
from nearwise._predict.probabilities import Probabilities
from nearwise._predict.quantities import ErrorSizes, Quantities, Ranges, difficulty_signs
from nearwise._predict.training import TrainingRows
from nearwise._predict.unusual import CellReader
from nearwise.tables._drift import OrdinaryValues
from nearwise.tables._rows import Matrix

# A class is suspect if the other rows make it this many times less likely than its share of all.
_SUSPECT_ODDS = 5
# A quantity is suspect if its error is this many times one that nine rows in ten stay within.
_SUSPECT_ERROR = 2.5
# The known rows that stand for all, where a query lacks a cell or its pushes are measured. More
# would give smoother results, and each costs a prediction.
_DONORS = 24


class Calibration(NamedTuple):
    """What turns estimates into answers, for rows within the known period or for later ones."""

    head: Quantities | Probabilities
    ranges: Ranges | None = None


class RowResults(NamedTuple):
    """What was found of each training row."""

    out_of_fold: np.ndarray  # Its answer, from models that did not see its label.
    doubts: np.ndarray  # How wrong its label looks. From 1 up, it is suspect.
    errors: np.ndarray  # The size of a quantity's error, on the scale of the outputs.
    trend_values: np.ndarray  # These have no columns if there is no trend.


@dataclass(frozen=True, eq=False)
class PredictorState:
    """Everything that a predictor needs to answer. A change of rows makes a new one."""

    rows: TrainingRows
    results: RowResults
    ensemble: Ensemble
    scale: LabelScale | None  # None for classes, like `error_sizes`.
    error_sizes: ErrorSizes | None
    usual: Calibration
    later: Calibration
    widest_gap: float  # Hardly any known row lies farther than this from its nearest.

    @property
    def metric(self) -> Metric:
        """The distance."""
        return self.ensemble.smoother.space.metric

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def index(self) -> NeighborIndex:
        """The labelled rows, for an exact search."""
        return NeighborIndex(
            self.metric, self.rows.features[self.rows.target.known], keep_rows=False
        )

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """Each column's features."""
        encoding = views.encoding(self.metric)
        return encoding.spans if encoding else tuple(feature_spans(self.metric.n_features))

    @cached_property
    def column_of_feature(self) -> np.ndarray:
        """Each feature's place among the `spans`."""
        return np.repeat(np.arange(len(self.spans)), [s.stop - s.start for s in self.spans])

    @property
    def time_column(self) -> int | None:
        """The place among the `spans` of the column that holds the time."""
        feature = self.ensemble.time_feature
        return None if feature is None else int(self.column_of_feature[feature])

    @cached_property
    def reader(self) -> CellReader:
        """What tells which cells of a query are blank, unknown or out of range."""
        return CellReader(self.metric)

    @cached_property
    def ordinary(self) -> OrdinaryValues:
        """The range of each column's known numbers."""
        return OrdinaryValues.of(self.reader.read(self.rows.shown(), self.rows.features).numbers)

    @cached_property
    def has_new_categories(self) -> np.ndarray:
        """For each column, whether added rows have brought a category that the distance lacks."""
        cells = self.reader.read(Matrix(self.rows.features), self.rows.features)
        return np.asarray(cells.absent.any(axis=0))

    @cached_property
    def _influences(self) -> dict[int, float]:
        return {}

    def influence(self, column: int) -> float:
        """How far answers move over the range of a column of numbers, in typical errors."""
        if column not in self._influences:
            feature, ends = self.spans[column].start, []
            known = self.ensemble.smoother.known.features[:, feature]
            for end in (self.ordinary.low[column], self.ordinary.high[column]):
                moved = self.donors.copy()
                moved[:, feature] = np.clip(end, known.min(), known.max())
                ends.append(self.smooth_answers(moved, np.zeros(_DONORS)))
            truth = self.ensemble.labels if self.scale is None else self.rows.labels
            errors = self.results.out_of_fold[self.rows.cases.positions] - truth
            ratio = np.mean((ends[1] - ends[0]) ** 2) / (np.mean(errors**2) + 1e-300)
            self._influences[column] = float(np.sqrt(ratio))
        return self._influences[column]

    def answers(self, values: np.ndarray, horizons: np.ndarray) -> np.ndarray:
        """The quantities or the probabilities, from `Estimates.values`."""
        found = self._predicted(self.usual, values)
        if (later := horizons > 0).any():
            found[later] = self._predicted(self.later, values[later])
        return found

    def smooth_answers(self, features: Features, horizons: np.ndarray) -> np.ndarray:
        """The answers without the vote, whose differences show what a cell does."""
        return self.answers(self.ensemble.smooth_values(features), horizons)

    def _predicted(self, calibration: Calibration, values: np.ndarray) -> np.ndarray:
        if isinstance(head := calibration.head, Probabilities):
            return head.predict(values)
        assert self.scale is not None
        return np.clip(head.predict(values, self.scale), *self.rows.bounds)

    def centres(self, values: np.ndarray, horizons: np.ndarray) -> np.ndarray:
        """A quantity's blended estimates, on the scale of the outputs."""
        blends = np.where(horizons[:, None] > 0, self.later.head.blend, self.usual.head.blend)
        return np.asarray(np.vecdot(values[:, 0], blends))

    def expected_errors(self, features: Features, found: Estimates) -> np.ndarray:
        """The size of a quantity's errors, on the scale of the outputs, within the known period."""
        assert self.error_sizes is not None
        centres, outputs = self.centres(found.values, found.horizons), self.ensemble.labels[:, 0]
        blanks = self.reader.blank_flags(features)
        signs = difficulty_signs(found, centres, outputs, self._case_errors, blanks)
        return self.error_sizes.expected(signs)

    @cached_property
    def _case_errors(self) -> np.ndarray:
        return self.results.errors[self.rows.cases.positions]

    @cached_property
    def donors(self) -> Features:
        """The features of a few cases, spread evenly over the answers that the cases get."""
        answers = self.results.out_of_fold[positions := self.rows.cases.positions]
        keys = [answers] if answers.ndim == 1 else [answers.max(axis=1), answers.argmax(axis=1)]
        places = ((np.arange(_DONORS) + 0.5) / _DONORS * len(answers)).astype(int)
        return self.rows.features[positions[np.lexsort(keys)[places]]]

    def results_of(self, features: Features, found: Estimates, labels: np.ndarray) -> RowResults:
        """The results of rows whose labels did not go into these estimates. Some may have none."""
        answers, n = self.answers(found.values, found.horizons), len(labels)
        trend_values = found.values[:, :, 2] if self.ensemble.trend else np.empty((n, 0))
        if self.scale is None:
            shares = self.ensemble.labels.T @ self.rows.cases.weights / len(self.ensemble.labels)
            own = np.maximum(answers[np.arange(n), labels], 1e-12)
            is_wrong = (answers.argmax(axis=1) != labels) & (labels >= 0)
            doubts = is_wrong * shares[labels] / (_SUSPECT_ODDS * own)
            return RowResults(answers, doubts, np.zeros(n), trend_values)
        assert self.usual.ranges is not None
        errors = self.scale.outputs(labels) - self.centres(found.values, found.horizons)
        errors = np.abs(np.nan_to_num(errors))
        usual = np.quantile(np.abs(self.usual.ranges.scores), 0.9)
        allowed = _SUSPECT_ERROR * usual * self.expected_errors(features, found)
        return RowResults(answers, errors / np.maximum(allowed, 1e-3), errors, trend_values)
