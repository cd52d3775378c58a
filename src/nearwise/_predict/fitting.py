"""Fitting a predictor, from the user's arguments to calibrated answers."""

from typing import Any

import numpy as np

from nearwise._core.blocks import map_blocks
from nearwise._core.checks import LARGEST_SQUARABLE, check_finite
from nearwise._core.copies import originals
from nearwise._core.labels import as_column
from nearwise._core.notes import inform, tell
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.relearning import fit_metric, learner_behind
from nearwise._metric import views
from nearwise._metric.value import Metric, revised
from nearwise._predict import checks
from nearwise._predict.categories import widened
from nearwise._predict.cells import cell_rows, cut
from nearwise._predict.distance import (
    GivenDistance,
    KernelSpace,
    OwnDistance,
    by_rarity,
    relearner,
    warn_of_label_leakage,
)
from nearwise._predict.file import PredictorState
from nearwise._predict.probabilities import Probabilities
from nearwise._predict.quantities import Quantities, Ranges
from nearwise._predict.smoother import Known, Smoother, Sums, placed
from nearwise._predict.training import TrainingRows, in_own_order
from nearwise._predict.unusual import Familiar
from nearwise.tables._encoder import encode_for_learning
from nearwise.tables._encoding import Encoding
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table
from nearwise.tables._target import Target

_FOLDS = 3  # More folds learn from more rows each, and cost more.
# Past this many rows times the square of a cell's, one held-out part stands in for the folds.
_MOST_CROSSED_WORK = 2e11
_HELD_SHARE, _MOST_HELD_ROWS = 0.2, 10_000
# A class is suspect if the other rows make it this many times less likely than its share of all.
_SUSPECT_ODDS = 5
# A quantity is suspect if its error is this many times one that nine rows in ten stay within.
_SUSPECT_ERROR = 2.5


def fit_predictor(
    X: Table | Matrix,
    target: Target,
    metric: Any,
    encoder: Any,
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    sample_weight: Any,
    groups: Any,
    ids: Any,
) -> PredictorState:
    """Fit on `X`. `metric` is None, a `Metric` or a learner."""
    checks.check_settings(X, metric, encoder)
    X = X if isinstance(X, Table) else Matrix(checks.as_features(X.values))
    n = len(as_column(target.values, X.shape[0]))
    weights = checks.as_weights(sample_weight, target)
    checks.check_labels(target, weights > 0)
    checks.as_groups(groups, n, np.flatnonzero(weights))
    ids = None if ids is None else as_column(ids, n, "ids")
    wild = checks.wild_labels(target, weights > 0, ids)
    weights[wild] = 0

    learner = None
    if isinstance(metric, MetricLearner):
        learner, metric = metric, fit_metric(metric, X, target, groups, encoder or metric.encoder)
    elif metric is not None and metric.provenance.n_samples in (int(target.known.sum()), n):
        if (learner := learner_behind(metric)) is None:
            warn_of_label_leakage()
        elif not learner._supervision:
            learner = None
    encoding, features = _encode(X, target, metric, encoder)
    table = None
    if encoding is not None and encoding.changes_numbers and isinstance(X, Table):
        table = encoding.select(X)

    first = originals(features, target.values, weights > 0)
    if copies := np.count_nonzero(first != np.arange(n)):
        inform(f"Rows that repeat another, and only add to its weight: {copies:,}.")
    weights = np.bincount(first, weights, n)
    cases = in_own_order(features, target.values, np.flatnonzero(weights))
    weights, groups = weights[cases] / weights[cases].mean(), checks.as_groups(groups, n, cases)
    rows = TrainingRows(features, table, ids, target, cases, weights, groups)
    known, scales = rows.known()
    examples = rows.examples(known.outputs)

    source: OwnDistance | GivenDistance
    metric = by_rarity(known.features) if metric is None else metric
    if metric is None:
        gains = encoder._feature_weights(encoding) if encoder else np.ones(features.shape[1])
        source = OwnDistance(known.features, examples, encoding, gains, rng)
    else:
        relearn = None if learner is None else relearner(learner, metric, rows)
        source = GivenDistance(known.features, examples, metric, relearn)
    smoother, sums, calibration_rows = _cross_fit(source, known, rows.labels, rng, n_jobs)
    if metric is None:
        smoother.metric = revised(smoother.metric, encoding=encoding)
    return _for_all_rows(
        _calibrated(rows, smoother, sums, calibration_rows, scales), first, wild, n_jobs
    )


def _encode(
    X: Table | Matrix, target: Target, metric: Metric | None, encoder: Any
) -> tuple[Encoding | None, Any]:
    if metric is not None:
        return views.encoding(metric), checks.as_features(metric.encode(X))
    if isinstance(X, Matrix):
        return None, X.values
    # No column is encoded by its labels, which could then never be left out.
    encoded = encode_for_learning(encoder, X, target, by_label=False)
    tell(encoded.notes)
    check_finite(encoded.features, "X", encoded.encoding.feature_names, largest=LARGEST_SQUARABLE)
    return widened(encoded.encoding, X, encoded.features)


def _cross_fit(
    source: OwnDistance | GivenDistance,
    known: Known,
    labels: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Smoother, Sums, np.ndarray]:
    """Fit on all rows, and answer for each of them from the others.

    The last result is the rows whose sums come from a metric that did not learn from them.
    """
    n = len(labels)
    size, sums = cell_rows(known.features), Sums.empty(*known.outputs.shape)
    everyone, nobody = np.ones(n, bool), np.zeros(n, bool)

    def solved(space: KernelSpace, held: np.ndarray) -> Smoother:
        metric, features, unit, kernel, _ = space
        cells = cut(lambda rows: placed(metric, features[rows]), n, size, n_jobs)
        smoother = Smoother(known._replace(features=features), metric, unit, kernel, cells)
        smoother.solve(held, sums, n_jobs)
        return smoother

    if n * size**2 > _MOST_CROSSED_WORK:
        count = max(round(1 / _HELD_SHARE), round(n / _MOST_HELD_ROWS))
        held = _deal(labels, known.groups, count, rng) == 0
        space = source.without(held, rng, n_jobs)
        smoother, final = solved(space, everyone), source.final([space])
        if final.metric != space.metric:
            smoother = solved(final, nobody)
        return smoother, sums, np.flatnonzero(held)

    folds = _deal(labels, known.groups, _FOLDS, rng)

    def one_fold(task: tuple[int, np.random.Generator]) -> KernelSpace:
        held = folds == task[0]
        space = source.without(held, task[1], n_jobs)
        solved(space, held)
        return space

    spaces = map_blocks(one_fold, enumerate(rng.spawn(folds.max() + 1)), n_jobs)
    return solved(source.final(spaces), nobody), sums, np.arange(n)


def _deal(
    labels: np.ndarray, groups: np.ndarray | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's fold. Whole groups are dealt in the order of their mean labels."""
    units = np.arange(len(labels)) if groups is None else groups
    means = np.bincount(units, labels) / np.bincount(units)
    order = np.lexsort([rng.random(len(means)), means])
    return (np.argsort(order) % count)[units]


def _calibrated(
    rows: TrainingRows,
    smoother: Smoother,
    sums: Sums,
    calibration_rows: np.ndarray,
    scales: np.ndarray,
) -> PredictorState:
    """The predictor whose answers suit the cases that its metrics did not learn from."""
    outputs, labels = smoother.known.outputs, rows.labels

    def evidence(cases: np.ndarray) -> tuple[Any, ...]:
        return sums.take(cases), outputs, labels[cases], rows.weights[cases], scales

    ranges = None
    if rows.target.regression:
        head: Any = Quantities.fit(*evidence(calibration_rows))
        answers = head.predict(sums, outputs)
        centres, output = head.centres(sums, outputs), outputs[:, head.column]
        ranges = Ranges.fit(sums, centres, output, calibration_rows)
        usual = np.quantile(np.abs(ranges.scores), 0.9) * ranges.expected(sums, centres, output)
        doubts = ranges.errors / np.maximum(_SUSPECT_ERROR * usual, 1e-3)
    else:
        has_kin = _has_kin(labels, rows.groups)
        head = Probabilities.fit(*evidence(calibration_rows[has_kin[calibration_rows]]))
        answers = head.predict(sums, outputs)
        own = np.maximum(answers[np.arange(len(labels)), labels], 1e-12)
        shares = scales[labels, 1]
        doubts = shares / (_SUSPECT_ODDS * own) * ((answers.argmax(axis=1) != labels) & has_kin)
    familiar = Familiar.fit(smoother.known.features, sums.gaps[calibration_rows])
    return PredictorState(rows, smoother, familiar, head, ranges, answers, doubts)


def _has_kin(labels: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Whether each case's class occurs outside its group. If not, no answer could be right."""
    units = np.arange(len(labels)) if groups is None else groups
    classes_of_units = np.unique(labels * len(units) + units) // len(units)
    return np.asarray(np.bincount(classes_of_units)[labels] > 1)


def _for_all_rows(
    fitted: PredictorState, first: np.ndarray, wild: np.ndarray, n_jobs: int | None
) -> PredictorState:
    """The cases' answers and doubts, spread over the rows. `first` is each row's original."""
    rows, smoother, n = fitted.rows, fitted.smoother, len(first)
    answers, doubts = np.zeros((n, *fitted.out_of_fold.shape[1:])), np.zeros(n)
    answers[rows.cases], doubts[rows.cases] = fitted.out_of_fold, fitted.doubts
    # A row that took no part is answered as a new one, and a copy as its original.
    idle = np.flatnonzero(~np.isin(first, rows.cases))
    sums = smoother.sums(rows.features[idle], n_jobs)
    answers[idle] = fitted.head.predict(sums, smoother.known.outputs)
    if len(wild):
        errors = np.abs(rows.target.values - answers)
        usual = np.quantile(errors[rows.cases], 0.9) + 1e-9 * errors[wild]
        doubts[wild] = errors[wild] / (_SUSPECT_ERROR * usual)
    return fitted._replace(out_of_fold=answers[first], doubts=doubts[first])
