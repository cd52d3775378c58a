"""Fitting a predictor, from the user's arguments to calibrated answers."""

from typing import Any

import numpy as np

from nearwise._core.checks import LARGEST_SQUARABLE, check_finite
from nearwise._core.labels import as_column
from nearwise._core.notes import collected, inform
from nearwise._learners.shared.base import MetricLearner
from nearwise._metric import views
from nearwise._metric.value import Metric, revised
from nearwise._predict.copies import originals
from nearwise._predict.crossing import Crossed, cross
from nearwise._predict.file import Fitted
from nearwise._predict.probabilities import Probabilities
from nearwise._predict.quantities import Quantities, Ranges
from nearwise._predict.relearning import fit_metric, learner_behind, relearner
from nearwise._predict.rows import Rows, as_features, as_groups, as_weights
from nearwise._predict.sources import GivenDistance, OwnDistance, Source
from nearwise._predict.unusual import Familiar
from nearwise.tables._encoder import TableEncoder, encode_for_learning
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
    _check_settings(X, metric, encoder)
    X = X if is_table(X) else as_features(X)
    as_column(target.values, X.shape[0])
    weights = as_weights(sample_weight, target)
    _check_labels(target, weights > 0)
    groups = as_groups(groups, weights > 0)
    ids = None if ids is None else as_column(ids, len(target), "ids")

    learner = None
    if isinstance(metric, MetricLearner):
        learner, metric = metric, fit_metric(metric, X, target, groups, encoder or metric.encoder)
    elif metric is not None:
        learner = learner_behind(metric, target)
    encoding, features = _encode(X, metric, encoder)
    with collected():
        table = encoding.select(X) if encoding is not None and is_table(X) else None

    first = originals(features, target.values, weights > 0)
    if copies := np.count_nonzero(first != np.arange(len(first))):
        inform(f"Rows that repeat another, and only add to its weight: {copies:,}.")
    weights = np.bincount(first, weights, len(first))
    groups = as_groups(groups, weights > 0)
    rows = Rows(features, table, ids, target, weights / weights[weights > 0].mean(), groups)
    known, scales = rows.known()
    examples = rows.examples(known.outputs)

    source: Source
    if metric is None:
        gains = encoder._feature_weights(encoding) if encoder else np.ones(features.shape[1])
        source = OwnDistance(known, examples, encoding, gains, rng)
    else:
        relearn = None if learner is None else relearner(learner, metric, rows)
        source = GivenDistance(known, examples, metric, relearn)
    crossed = cross(source, known, target.values, rng, n_jobs)
    if metric is None:
        crossed.smoother.metric = revised(crossed.smoother.metric, encoding=encoding)
    # A row that took no part is answered as a new one, and a copy as its original.
    if len(idle := np.flatnonzero(weights[first] == 0)):
        crossed.sums.put(idle, crossed.smoother.sums(features[idle], n_jobs))
    return _calibrated(rows, crossed, scales, first)


def _check_settings(X: Any, metric: Any, encoder: Any) -> None:
    if not isinstance(metric, Metric | MetricLearner | None):
        raise ValueError(
            f"metric must be None, a Metric or one of nearwise's learners; got {metric!r}."
        )
    if not isinstance(encoder, TableEncoder | None):
        raise ValueError(f"encoder must be a TableEncoder or None; got {encoder!r}.")
    if encoder is not None and not is_table(X):
        raise ValueError("encoder reads the columns of a table. Pass X as a DataFrame.")
    if encoder is not None and isinstance(metric, Metric):
        raise ValueError("A Metric carries its own encoder. Leave out encoder, or the metric.")


def _check_labels(target: Target, used: np.ndarray) -> None:
    if (count := used.sum()) < 2:
        rows = "1 sample" if count else "no rows (0 samples)"
        raise ValueError(f"X has {rows} to learn from, and a predictor needs at least two.")
    values = target.values[used]
    if target.regression:
        check_finite(np.nan_to_num(target.values)[:, None], "y", largest=LARGEST_SQUARABLE)
    elif values.min() == values.max():
        raise ValueError("y has only one class, and a classifier needs at least two.")
    elif len(np.unique(values)) == count > 20:
        raise ValueError(
            f"y has {count:,} values in as many rows, so it looks like ids or a quantity, and not "
            "like classes. For a quantity, use NeighborRegressor."
        )


def _encode(X: Any, metric: Metric | None, encoder: Any) -> tuple[Encoding | None, Any]:
    if metric is not None:
        return views.encoding(metric), as_features(metric.encode(X))
    if not is_table(X):
        return None, X
    # No column is encoded by its labels, which could then never be left out.
    encoded = encode_for_learning(encoder, X, None)
    check_finite(encoded.features, "X", encoded.encoding.feature_names, largest=LARGEST_SQUARABLE)
    return encoded.encoding, np.ascontiguousarray(encoded.features)


def _calibrated(rows: Rows, crossed: Crossed, scales: np.ndarray, first: np.ndarray) -> Fitted:
    """The predictor whose answers suit the rows that its metrics did not learn from."""
    smoother, sums, unseen = crossed
    outputs, labels, judges = smoother.known.outputs, rows.target.values, np.flatnonzero(unseen)
    evidence = sums.take(judges), outputs, labels[judges], rows.weights[judges]
    ranges = None
    if rows.target.regression:
        head: Any = Quantities.fit(*evidence, scales)
        centres, output = head.centres(sums, outputs), outputs[:, head.column]
        centres = np.where(rows.weights > 0, centres, 0)
        ranges = Ranges.fit(sums, centres, output, judges)
        usual = np.quantile(np.abs(ranges.scores), 0.9) * ranges.expected(sums, centres, output)
        doubts = ranges.errors / np.maximum(_SUSPECT_ERROR * usual, 1e-3)
        answers = head.predict(sums, outputs)
    else:
        head = Probabilities.fit(*evidence)
        answers = head.predict(sums, outputs)
        own = np.maximum(answers[np.arange(len(labels)), labels], 1e-12)
        doubts = scales[labels, 1] / (_SUSPECT_ODDS * own) * (answers.argmax(axis=1) != labels)
    familiar = Familiar.fit(rows.features, sums.gaps[judges])
    doubts = np.where(rows.weights > 0, doubts, 0.0)
    return Fitted(rows, smoother, familiar, head, ranges, answers[first], doubts[first])
