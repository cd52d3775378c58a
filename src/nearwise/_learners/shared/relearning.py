"""Learning a metric again from other rows, so that its training rows can be scored honestly."""

import importlib

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from nearwise._learners.shared.base import MetricLearner
from nearwise._metric.value import Metric
from nearwise.tables._encoder import TableEncoder
from nearwise.tables._rows import RowsLike
from nearwise.tables._target import Target


def learner_behind(metric: Metric) -> MetricLearner | None:
    """An unfitted learner like the one that made `metric`, if its provenance names one."""
    provenance = metric.provenance
    kind = getattr(importlib.import_module("nearwise"), str(provenance.learner), None)
    is_learner = isinstance(kind, type) and issubclass(kind, MetricLearner)
    if kind is None or not is_learner or provenance.parameters is None:
        return None
    # An array or an object among the settings was recorded only by its type, as "<ndarray>".
    accepted = kind().get_params()
    settings = {
        name: value
        for name, value in provenance.parameters.items()
        if name in accepted and not str(value).startswith("<")
    }
    learner: MetricLearner = kind(**settings)
    return learner


def fit_metric(
    learner: MetricLearner,
    X: RowsLike,
    y: Target,
    groups: np.ndarray | None,
    encoder: TableEncoder | None,
) -> Metric:
    """The metric of a copy of `learner`, which gets the `groups` if it has a use for them."""
    takes_groups = groups is not None and has_fit_parameter(learner, "groups")
    learner = clone(learner).set_params(encoder=encoder)
    return learner.fit(X, y, **({"groups": groups} if takes_groups else {})).metric_
