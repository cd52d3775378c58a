"""Fitting a predictor, from the user's arguments to calibrated answers."""

from typing import Any

import numpy as np

from nearwise._core.checks import LARGEST_SQUARABLE, check_finite
from nearwise._core.copies import originals
from nearwise._core.labels import as_column
from nearwise._core.notes import collected, inform, tell
from nearwise._learners.shared.base import MetricLearner
from nearwise._metric import views
from nearwise._metric.value import Metric, revised
from nearwise._predict import checks
from nearwise._predict.categories import widened
from nearwise._predict.crossing import Crossed, cross
from nearwise._predict.file import Fitted
from nearwise._predict.probabilities import Probabilities
from nearwise._predict.quantities import Quantities, Ranges
from nearwise._predict.relearning import fit_metric, learner_behind, relearner
from nearwise._predict.rows import Rows, in_own_order
from nearwise._predict.sources import GivenDistance, OwnDistance, Source, by_rarity
from nearwise._predict.unusual import Familiar
from nearwise.tables._encoder import encode_for_learning
from nearwise.tables._encoding import Encoding
from nearwise.tables._frames import is_table
from nearwise.tables._target import Target

# A class is suspect if the other rows make it this many times less likely than its share of all.
_SUSPECT_ODDS = 5
# A quantity is suspect if its error is this many times one that nine rows in ten stay within.
_SUSPECT_ERROR = 2.5


def fit_predictor(
    X: Any,
    target: Target,
    metric: Any,
    encoder: Any,
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    sample_weight: Any,
    groups: Any,
    ids: Any,
) -> Fitted:
    """Fit on `X`, which is a `Table` or a matrix. `metric` is None, a `Metric` or a learner."""
    checks.check_settings(X, metric, encoder)
    X = X if is_table(X) else checks.as_features(X)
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
    elif metric is not None:
        learner = learner_behind(metric, target)
    encoding, features = _encode(X, target, metric, encoder)
    table = None
    if encoding is not None and encoding.changes_numbers and is_table(X):
        with collected():
            table = encoding.select(X)

    first = originals(features, target.values, weights > 0)
    if copies := np.count_nonzero(first != np.arange(n)):
        inform(f"Rows that repeat another, and only add to its weight: {copies:,}.")
    weights = np.bincount(first, weights, n)
    cases = in_own_order(features, target.values, np.flatnonzero(weights))
    weights, groups = weights[cases] / weights[cases].mean(), checks.as_groups(groups, n, cases)
    rows = Rows(features, table, ids, target, cases, weights, groups)
    known, scales = rows.known()
    examples = rows.examples(known.outputs)

    source: Source
    metric = by_rarity(known.features) if metric is None else metric
    if metric is None:
        gains = encoder._feature_weights(encoding) if encoder else np.ones(features.shape[1])
        source = OwnDistance(known.features, examples, encoding, gains, rng)
    else:
        relearn = None if learner is None else relearner(learner, metric, rows)
        source = GivenDistance(known.features, examples, metric, relearn)
    crossed = cross(source, known, rows.labels, rng, n_jobs)
    if metric is None:
        crossed.smoother.metric = revised(crossed.smoother.metric, encoding=encoding)
    return _for_all_rows(_calibrated(rows, crossed, scales), first, wild, n_jobs)


def _encode(
    X: Any, target: Target, metric: Metric | None, encoder: Any
) -> tuple[Encoding | None, Any]:
    if metric is not None:
        return views.encoding(metric), checks.as_features(metric.encode(X))
    if not is_table(X):
        return None, X
    # No column is encoded by its labels, which could then never be left out.
    encoded = encode_for_learning(encoder, X, target, by_label=False)
    tell(encoded.notes)
    check_finite(encoded.features, "X", encoded.encoding.feature_names, largest=LARGEST_SQUARABLE)
    with collected():  # Encoding these cells has said what there was to say.
        return widened(encoded.encoding, X, encoded.features)


def _calibrated(rows: Rows, crossed: Crossed, scales: np.ndarray) -> Fitted:
    """The predictor whose answers suit the cases that its metrics did not learn from."""
    smoother, sums, judges = crossed
    outputs, labels = smoother.known.outputs, rows.labels

    def evidence(cases: np.ndarray) -> tuple[Any, ...]:
        return sums.take(cases), outputs, labels[cases], rows.weights[cases], scales

    ranges = None
    if rows.target.regression:
        head: Any = Quantities.fit(*evidence(judges))
        answers = head.predict(sums, outputs)
        centres, output = head.centres(sums, outputs), outputs[:, head.column]
        ranges = Ranges.fit(sums, centres, output, judges)
        usual = np.quantile(np.abs(ranges.scores), 0.9) * ranges.expected(sums, centres, output)
        doubts = ranges.errors / np.maximum(_SUSPECT_ERROR * usual, 1e-3)
    else:
        has_kin = _has_kin(labels, rows.groups)
        head = Probabilities.fit(*evidence(judges[has_kin[judges]]))
        answers = head.predict(sums, outputs)
        own = np.maximum(answers[np.arange(len(labels)), labels], 1e-12)
        shares = scales[labels, 1]
        doubts = shares / (_SUSPECT_ODDS * own) * ((answers.argmax(axis=1) != labels) & has_kin)
    familiar = Familiar.fit(smoother.known.features, sums.gaps[judges])
    return Fitted(rows, smoother, familiar, head, ranges, answers, doubts)


def _has_kin(labels: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Whether each case's class occurs outside its group. If not, no answer could be right."""
    units = np.arange(len(labels)) if groups is None else groups
    classes_of_units = np.unique(labels * len(units) + units) // len(units)
    return np.asarray(np.bincount(classes_of_units)[labels] > 1)


def _for_all_rows(
    fitted: Fitted, first: np.ndarray, wild: np.ndarray, n_jobs: int | None
) -> Fitted:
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
