"""What there is to know about a metric, as plain values."""

from typing import Any

import numpy as np

from nearwise._core.checks import check_number
from nearwise._metric import views
from nearwise._metric.value import Metric, as_metric

_RECORDED = ("parameters", "summary", "leaderboard")


def describe(metric: Any, top: int = 10) -> dict[str, Any]:
    """A metric's settings and weights, as ``nearwise inspect --json`` gives them.

    Parameters
    ----------
    metric : Metric or fitted learner
    top : int
        How many of the strongest interactions between features to list.

    Returns
    -------
    dict
        ``columns`` has each of the user's columns, with the distance that a typical difference in
        it makes and how it is read. It starts with the largest.
    """
    metric = as_metric(metric)
    check_number("top", top, at_least=1, integer=True)
    origin, names, encoding = metric.provenance, views.feature_names(metric), views.encoding(metric)
    read_as = encoding.describe() if encoding else {}
    recorded = {"parameters": origin.parameters, **origin.details}
    return {
        "learner": origin.learner,
        "rows": origin.n_samples,
        "features": metric.n_features,
        "components": metric.n_components,
        "form": _form(metric),
        "cosine": metric.cosine,
        **{key: recorded[key] for key in _RECORDED if recorded.get(key) is not None},
        "columns": [
            {"column": name, "weight": weight, "read_as": read_as.get(name, "")}
            for name, weight in views.column_weights(metric).items()
        ],
        "interactions": [
            {"features": [names[i], names[j]], "strength": float(value)}
            for i, j, value in views.interactions(metric, top)
        ],
    }


def _form(metric: Metric) -> str:
    if not metric.linear:
        return "non-linear"
    if not metric.is_sparse:
        return "full" if metric.n_components >= metric.n_features else "low rank"
    M, d = metric.matrix(sparse=True), metric.n_features
    # M is symmetric, so each interacting pair is stored twice.
    links = (M.nnz - np.count_nonzero(M.diagonal())) // 2
    return f"sparse: {links:,} of {d * (d - 1) // 2:,} pairs interact" if links else "diagonal"
