"""Learning a given metric again from fewer rows, so that the others can judge it fairly."""

import importlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from nearwise._core.notes import collected, note
from nearwise._learners.shared.base import MetricLearner
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._predict.rows import Rows
from nearwise.tables._target import Target
from nearwise.tables.kinds.base import Context


def fit_metric(learner: MetricLearner, X: Any, y: Target, groups: Any, encoder: Any) -> Metric:
    """The metric of a copy of `learner`."""
    extra = (
        {"groups": groups} if groups is not None and has_fit_parameter(learner, "groups") else {}
    )
    learner = clone(learner).set_params(encoder=encoder)
    return learner.fit(X, y, **extra).metric_


def learner_behind(metric: Metric, target: Target) -> MetricLearner | None:
    """An unfitted learner like the one that made `metric`, if it seems to have seen these rows."""
    info = metric.info
    if info.get("n_samples") not in (int(target.known.sum()), len(target)):
        return None
    name, parameters = str(info.get("learner")), info.get("parameters")
    kind: Any = getattr(importlib.import_module("nearwise"), name, None)
    if isinstance(kind, type) and issubclass(kind, MetricLearner) and isinstance(parameters, dict):
        if not kind._supervision:
            return None
        # An array or an object among the settings was recorded only by its type, as "<ndarray>".
        known = kind().get_params()
        plain = {k: v for k, v in parameters.items() if k in known and not str(v).startswith("<")}
        return kind(**plain)
    _warn_of_flattery()
    return None


def relearner(
    learner: MetricLearner, metric: Metric, rows: Rows
) -> Callable[[np.ndarray], tuple[Metric, Any]]:
    """A function from some cases to a metric like `metric`, and all cases' features for it."""
    features, encoding, target = rows.features, views.encoding(metric), rows.target
    if encoding is not None and rows.table is not None and learner._takes(target):
        # Some kinds of column are encoded by their labels, and must hide each row's own.
        context = Context(labelled=np.flatnonzero(target.known), outputs=target._outputs())
        with collected(), suppress(ValueError):  # The metric may have learned other labels.
            features = encoding.for_learning(rows.table, context)
    features, target = features[rows.cases], target[rows.cases]

    def relearn(some: np.ndarray) -> tuple[Metric, Any]:
        groups = None if rows.groups is None else rows.groups[some]
        try:
            with collected():
                return fit_metric(learner, features[some], target[some], groups, None), features
        except ValueError:  # A fold can be too small, or the learner may have taken tuples.
            _warn_of_flattery()
            return metric, rows.features[rows.cases]

    return relearn


def _warn_of_flattery() -> None:
    note(
        "The metric seems to have learned from these rows, and cannot be learned again without "
        "some of them. Probabilities and ranges may be too confident. Give no metric to be safe."
    )
