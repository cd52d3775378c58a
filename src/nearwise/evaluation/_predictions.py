"""Scores of a predictor: how near its answers are, and whether its odds and ranges are honest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor

from nearwise._core.checks import check_number
from nearwise._core.labels import as_column
from nearwise._core.notes import collected, note
from nearwise._metric.value import Metric
from nearwise._objectives import answer_scores
from nearwise.evaluation._relearning import beyond_chance, fair_test, learner_of, unseen_only
from nearwise.evaluation._splits import Holdout, Split, notes_of_fit
from nearwise.tables._rows import Matrix, RowsLike, in_memory
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import listed

_COVERAGES = (0.5, 0.8, 0.9, 0.95)


def prediction_scores(
    predictor: Any,
    X: RowsLike,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    coverage: float = 0.9,
    random_state: Any = 0,
) -> dict[str, Any]:
    """Score a `NeighborClassifier` or `NeighborRegressor` on rows that it did not learn from.

    Parameters
    ----------
    predictor : NeighborClassifier or NeighborRegressor
    X, y
        The rows and their labels.
    cv : int, splitter, iterable of (train, test) rows, or None
        A copy of the predictor is fitted in each fold, and all folds' answers are scored together.
        With None, a fitted predictor is scored as it is, on the rows that it does not hold. If
        those are too few, it is cross-validated.
    groups : array of shape (n_samples,), optional
        A group's rows are never on both sides of a fold. Nor, by default, are a row's copies, or
        the rows of a group that could leak its label.
    coverage : float
        The share of quantities that the ranges should hold.

    Returns
    -------
    dict
        ``rows`` is the number scored. For classes, ``scores`` has ``accuracy``,
        ``balanced_accuracy``, ``auc``, ``brier``, ``log_loss`` and ``calibration_error``. For a
        quantity it has ``r2``, ``rmse``, ``mae``, ``coverage`` and ``interval_width``; and if every
        value is positive, the assessors' ``median_ratio``, ``cod``, ``prd`` and ``prb``.
        ``calibration`` lists what was ``stated`` beside what was ``observed``, and on how many
        ``rows``: for bands of probability, or for ranges of several coverages.

        If a ``group_column`` could leak, those scores are for new groups, and ``known_groups`` has
        the same three keys for known ones. If there is a ``time_column``, ``later_rows`` has them
        for the last quarter of the rows, as predicted from the earlier ones.
    """
    check_number("coverage", coverage, above=0, below=1)
    target = Target.of(y, regression=is_regressor(predictor))
    rows = in_memory(X)
    as_column(target.values, len(rows))
    scoring = _PredictionScoring(rows, target, coverage)
    if cv is None:
        tested = np.flatnonzero(target.known)
        whole = Holdout([Split(tested[:0], None, tested, target[tested])])
        if (unseen := unseen_only(whole, _held(predictor, rows, target))) is not None:
            return scoring.as_fitted(predictor, unseen.tested)
        note(
            "The predictor holds these rows, so its own scores would be too good. These are the "
            "scores of one like it, fitted again in each fold."
        )
        cv, predictor = 5, _relearning(predictor, learner_of(predictor.metric_, rows))
    holdout = Holdout.of(rows, target, cv, groups, random_state)
    seen = np.zeros(len(rows), bool)
    if isinstance(metric := predictor.metric, Metric):
        before = holdout.tested
        learner, holdout, _ = fair_test(metric, rows, target, holdout)
        seen[np.setdiff1d(before, holdout.tested)] = True
        predictor = predictor if learner is metric else _relearning(predictor, learner)
    result, model = scoring.in_folds(predictor, holdout, leads=True)
    if holdout.known_groups is not None:
        known = scoring.in_folds(predictor, holdout.known_groups)[0]
        result |= {"group_column": holdout.group_column, "known_groups": known}
    later = None if model.time_ is None else Holdout.later(model.times(rows), target)
    if later is not None and (later := later.without(seen)):
        result |= {"time_column": model.time_, "later_rows": scoring.in_folds(predictor, later)[0]}
    return result


def _held(predictor: Any, rows: Table | Matrix, target: Target) -> np.ndarray:
    """Which of the rows a fitted predictor holds."""
    held = predictor.holds(rows)
    if target.regression:  # Equal cells with a value that it never had are another case.
        return np.asarray(held & np.isin(target.values, predictor.labels_))
    return beyond_chance(held, predictor.metric_, rows, len(predictor.ids_))


def _relearning(predictor: Any, learner: Any) -> Any:
    """A copy of the predictor that learns its distance as `learner` does, from the same columns."""
    is_own = learner is None or hasattr(learner, "predict_columns")
    encoder = getattr(learner, "encoder", None)
    return clone(predictor).set_params(metric=None if is_own else learner, encoder=encoder)


@dataclass(frozen=True)
class _PredictionScoring:
    """The rows, their labels, and the share of them that ranges should hold."""

    rows: Table | Matrix
    target: Target
    coverage: float

    @property
    def coverages(self) -> list[float]:
        return sorted({*_COVERAGES, self.coverage})

    def as_fitted(self, model: Any, tested: np.ndarray) -> dict[str, Any]:
        """The scores of a fitted predictor on some of the rows."""
        classes = self.target.classes
        if classes is not None and (new := set(classes) - set(model.classes_)):
            note(f"The predictor never saw the class {listed(sorted(map(str, new)))}.")
        return self._scored(self._answers(model, tested), tested)

    def in_folds(
        self, predictor: Any, holdout: Holdout, *, leads: bool = False
    ) -> tuple[dict[str, Any], Any]:
        """The scores of all folds' answers together, and the last fold's predictor."""
        parts = []
        for number, (train, y_train, test, _) in enumerate(holdout.splits):
            with notes_of_fit(leads and number == 0):
                groups = None if holdout.groups is None else holdout.groups[train]
                model = clone(predictor).fit(self.rows[train], y_train, groups=groups)
            with collected():  # Test rows often have a category that the training rows lack.
                parts.append(self._answers(model, test))
        tested = np.concatenate([split.test for split in holdout.splits])
        return self._scored(np.vstack(parts), tested), model

    def _answers(self, model: Any, tested: np.ndarray) -> np.ndarray:
        """Probabilities; or predictions, and then the low and high ends for each coverage."""
        rows = self.rows[tested]
        if not self.target.regression:
            return _in_order(model.predict_proba(rows), model.classes_, self.target.classes)
        with collected():  # Ranges that fall short for want of rows will show it in their scores.
            ends = [model.predict_interval(rows, each) for each in self.coverages]
        return np.column_stack([model.predict(rows), *ends])

    def _scored(self, answers: np.ndarray, tested: np.ndarray) -> dict[str, Any]:
        truth = self.target.values[tested]
        if not self.target.regression:
            return answer_scores.of_classes(answers, truth)
        low, high = answers[:, 1::2].T, answers[:, 2::2].T
        inside, asked = (low <= truth) & (truth <= high), self.coverages.index(self.coverage)
        ranges = {"coverage": inside[asked].mean(), "interval_width": np.mean((high - low)[asked])}
        calibration = list(map(answer_scores.calibration_line, self.coverages, inside))
        return answer_scores.of_quantities(answers[:, 0], truth, ranges, calibration)


def _in_order(shares: np.ndarray, theirs: np.ndarray, ours: Any) -> np.ndarray:
    """Probabilities with a column for each of our classes, and then for any others of theirs."""
    places = {name: place for place, name in enumerate(dict.fromkeys([*ours, *theirs]))}
    ordered = np.zeros((len(shares), len(places)))
    ordered[:, [places[name] for name in theirs]] = shares
    return ordered
