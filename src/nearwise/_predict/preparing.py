"""From the arguments of `fit` to training rows, and to what will learn their distance."""

from __future__ import annotations

from typing import Any

import numpy as np

from nearwise._core.checks import LARGEST_SQUARABLE, Features, check_finite
from nearwise._core.labels import as_column
from nearwise._core.messages import Message
from nearwise._core.notes import inform, tell
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.relearning import learner_behind
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._predict import checks
from nearwise._predict.basis import widened
from nearwise._predict.distance import (
    GivenDistance,
    OwnDistance,
    RelearnedDistance,
    by_rarity,
    kernel_targets,
)
from nearwise._predict.labels import LabelScale
from nearwise._predict.training import Cases, TrainingRows, kept_cells, next_number, note_slips
from nearwise.tables._encoder import TableEncoder, encode_for_learning
from nearwise.tables._encoding import Encoding
from nearwise.tables._names import require_column
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import shown
from nearwise.tables.kinds.date import Date
from nearwise.tables.kinds.number import Number

# A metric that saw a smaller share of the rows is used as it is. A few equal rows meet by chance,
# and refitting the metric would then calibrate for a worse one than will answer.
_LEAST_LEAK = 0.02


def check_settings(X: Table | Matrix, metric: Any, encoder: Any) -> None:
    """Refuse a `metric` or an `encoder` that cannot be used."""
    if not isinstance(metric, Metric | MetricLearner | None):
        raise ValueError(
            f"metric must be None, a Metric or one of nearwise's learners; got {metric!r}."
        )
    if not isinstance(encoder, TableEncoder | None):
        raise ValueError(f"encoder must be a TableEncoder or None; got {encoder!r}.")
    if encoder is not None and isinstance(X, Matrix):
        raise ValueError("encoder reads the columns of a table. Pass X as a DataFrame.")
    if encoder is not None and isinstance(metric, Metric):
        raise ValueError("A Metric carries its own encoder. Leave out encoder, or the metric.")


def encoded(
    X: Table | Matrix, target: Target, metric: Metric | None, encoder: TableEncoder | None
) -> tuple[Encoding | None, Features]:
    """The given metric's encoding or a new one, and the rows' features."""
    if metric is not None:
        return views.encoding(metric), checks.as_features(metric.encode(X))
    if isinstance(X, Matrix):
        return None, checks.as_features(X.values)
    # No column is encoded by its labels, which could then never be left out.
    found = encode_for_learning(encoder, X, target, by_label=False)
    tell(found.notes)
    check_finite(found.features, "X", found.encoding.feature_names, largest=LARGEST_SQUARABLE)
    return widened(found.encoding, X, found.features)


def training_rows(
    X: Table | Matrix,
    target: Target,
    encoding: Encoding | None,
    features: Features,
    weights: np.ndarray,
    groups: np.ndarray | None,
    ids: Any,
) -> TrainingRows:
    """The rows as a predictor keeps them, with notes on those that are no cases."""
    n = len(target)
    names = np.arange(n) if ids is None else as_column(ids, n, "ids").copy()
    cases = Cases.among(features, target, weights)
    note_slips(names[cases.slips])
    if copies := np.count_nonzero(cases.originals != np.arange(n)):
        inform(f"Rows that repeat another, and only add to its weight: {copies:,}.")
    table, schema = kept_cells(X, encoding)
    return TrainingRows(
        features, table, schema, names, next_number(names), target, weights, groups, cases
    )


def find_time_feature(time: Any, encoding: Encoding | None) -> int | None:
    """The feature that holds each row's time: the one that `time` names, or else a date's."""
    if time is False or (time is None and encoding is None):
        return None
    if encoding is None:
        raise ValueError(
            Message("{time=} names a column, so X must be a table with named columns.")
        )
    starts = {step: span.start for step, span in zip(encoding.steps, encoding.spans, strict=True)}
    if time is not None:
        name = require_column("time", time, [column.name for column in encoding.schema.columns])
        for step, start in starts.items():
            if step.name == name and isinstance(step, Date | Number):
                return start
        text = (
            "{time=} names the column {name}, which is not learned from as a date or a number. "
            "Give it one of those kinds with {kinds=}."
        )
        raise ValueError(Message(text, name=shown(name)))
    if not (dates := [step for step in starts if isinstance(step, Date)]):
        return None
    # Of several dates, such as a birth and a sale, the latest is when the label came about.
    latest = max(dates, key=lambda step: np.ravel(step.fill)[0])
    text = "Later rows are validated forward in time, by {name}; {time=} names another column."
    inform(Message(text, name=shown(latest.name)))
    return starts[latest]


def distance_for(
    X: Table | Matrix,
    rows: TrainingRows,
    metric: Metric | None,
    learner: MetricLearner | None,
    encoding: Encoding | None,
    gains: np.ndarray,
    rng: np.random.Generator,
) -> OwnDistance | GivenDistance:
    """What learns the distance in each fold. A `learner` is one that has just made `metric`."""
    scales = (
        LabelScale.candidates(rows.labels, rows.cases.weights) if rows.target.regression else [None]
    )
    features, outputs, weights, groups = rows.known(rows.outputs(scales[0]))
    targets = kernel_targets(outputs, weights, groups)
    if metric is None:
        if (metric := by_rarity(features)) is None:
            return OwnDistance(features, targets, encoding, gains, rng)
    elif learner is not None or _has_seen(metric, X, rows.target):
        learner = learner_behind(metric) if learner is None else learner
        if learner is None or learner._supervision:
            # A metric that was taught by tuples is not made again from labels.
            learner = None if metric.provenance.supervision == "tuples" else learner
            return RelearnedDistance(features, targets, metric, learner, rows)
    return GivenDistance(features, targets, metric)


def _has_seen(metric: Metric, X: Table | Matrix, target: Target) -> bool:
    """Whether a metric learned from enough of these rows to make their answers look too good."""
    provenance, learned = metric.provenance, metric.learned_rows(X)
    if learned is None or provenance.hashes is None:
        # Without hashes nothing rules it out, unless the metric was never learned at all.
        return provenance.n_samples is not None
    # Only a sample of many training rows is hashed.
    sampled = min(len(provenance.hashes) / (provenance.n_samples or 1), 1)
    return bool(learned[target.known].mean() > _LEAST_LEAK * sampled)
