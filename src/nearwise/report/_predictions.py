"""The page about some predictions: each query, its answer, and the known rows behind it."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearwise._core.labels import as_column
from nearwise._metric import views
from nearwise.report._html import write_page
from nearwise.report._scores import describe_scores
from nearwise.tables._rows import RowsLike, in_memory
from nearwise.tables._text import readable

_MOST_QUERIES, _COMPARABLES, _MOST_COLUMNS, _MOST_CLASSES = 200, 5, 12, 4


def write_predictions(
    path: str | os.PathLike[str],
    predictor: Any,
    X: RowsLike,
    *,
    ids: Any = None,
    coverage: float = 0.9,
    title: str = "Predictions",
    notes: Sequence[str] = (),
) -> None:
    """Write an HTML page with each query's answer, beside the training rows that weigh most in it.

    The page has no scripts and loads nothing, so it can be mailed. It holds cells, ids and labels
    of those training rows.

    Parameters
    ----------
    path : str or path
    predictor : fitted NeighborClassifier or NeighborRegressor
    X
        The queries, of which the first 200 are shown.
    ids : sequence, optional
        The queries' names. By default, their positions.
    coverage : float
        The share of quantities that the ranges should hold.
    title, notes
        The page's heading, and remarks to show under it.
    """
    from sklearn.base import is_regressor

    from nearwise.evaluation._predictions import out_of_fold_scores

    rows, regression = in_memory(X), is_regressor(predictor)
    n = len(rows)
    ids = np.arange(n) if ids is None else as_column(ids, n, "ids")
    shown = rows[np.arange(min(n, _MOST_QUERIES))]
    options = {"coverage": coverage} if regression else {}
    found = predictor.predict_columns(shown, **options)
    evidence = predictor.explain(shown, _COMPARABLES)
    columns = list(views.column_weights(predictor.metric_))
    queries = [
        {"name": str(ids[query]), "unusual": unusual}
        | (_quantity(found, query) if regression else _classes(found, query, predictor.classes_))
        | _comparables(evidence, query, columns[:_MOST_COLUMNS])
        for query, unusual in enumerate(found["unusual"])
    ]
    validation = out_of_fold_scores(predictor)
    write_page(
        path,
        "predictions.html",
        name=title,
        label=predictor.metric_.provenance.layout.label or ("value" if regression else "class"),
        regression=regression,
        coverage=f"{100 * coverage:.4g}%",
        n_queries=n,
        n_known=validation["rows"],
        n_columns=len(columns),
        most_columns=_MOST_COLUMNS,
        queries=queries,
        scores=describe_scores(validation["scores"]).values(),
        calibration=validation["calibration"],
        notes=notes,
    )


def _quantity(found: dict[str, np.ndarray], query: int) -> dict[str, Any]:
    """The answer and its range, with only as many digits as the range's width warrants."""
    low, middle, high = (float(found[name][query]) for name in ("low", "prediction", "high"))
    decimals = 2 - int(np.floor(np.log10(high - low or abs(middle) or 1)))
    low, middle, high = (round(value, decimals) for value in (low, middle, high))
    return {"answer": readable(middle, 12), "range": f"{readable(low, 12)} to {readable(high, 12)}"}


def _classes(found: dict[str, np.ndarray], query: int, classes: np.ndarray) -> dict[str, Any]:
    """The answer, and the likeliest classes with their probabilities."""
    shares = np.array([found[f"p({name})"][query] for name in classes])
    likeliest = np.argsort(-shares, kind="stable")[:_MOST_CLASSES]
    chances = [(readable(classes[each]), _percent(shares[each])) for each in likeliest]
    return {"answer": chances[0][0], "chance": chances[0][1], "others": chances[1:]}


def _percent(share: float) -> str:
    """Rounding must not turn a probability into a certainty."""
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def _comparables(evidence: Any, query: int, columns: list[str]) -> dict[str, Any]:
    """The query's heaviest training rows, and a line of everybody's cells for each column."""
    why = evidence.why(query)
    pairs = [{d.column: d for d in why.differences(pair)} for pair in range(len(why.distances))]
    return {
        "ids": [str(name) for name in evidence.ids[query]],
        "targets": [readable(target) for target in evidence.targets[query]],
        "weights": [f"{weight:.0%}" for weight in evidence.weights[query]],
        "lines": [
            (column, pairs[0][column].first, [pair[column].second for pair in pairs])
            for column in columns
        ],
    }
