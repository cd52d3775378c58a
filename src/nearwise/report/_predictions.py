"""The page about some predictions: each answer, with the lines that add up to it."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from nearwise._core.checks import check_choice
from nearwise._core.labels import as_column
from nearwise._core.messages import Message
from nearwise._core.notes import collected
from nearwise._objectives.answer_scores import out_of_fold_scores
from nearwise.report._grids import Grid, adjusted_columns, grids, picture_columns
from nearwise.report._html import thumbnail, write_page
from nearwise.report._scores import describe_predictions
from nearwise.tables._rows import RowsLike, in_memory
from nearwise.tables._text import as_text, listed, shown

# More rows would make a page too heavy to mail: each takes about 20 kB, or 80 kB with pictures.
_MOST_ROWS, _MOST_WITH_PICTURES = 200, 60
# With more lines of adjustments or pushes, a row would not fit on one printed page.
_MOST_ADJUSTMENTS, _MOST_PUSHES, _MOST_CASE_COLUMNS = 24, 8, 5
# Of two classes, one with such a name is the event, however common it is.
_EVENTS = ("yes", "y", "true", "1")

_Shown = Callable[[dict[str, Any], str], Any]


def write_predictions(
    path: str | os.PathLike[str],
    predictor: Any,
    X: RowsLike,
    *,
    ids: Any = None,
    coverage: float = 0.9,
    where: str | None = None,
    target_class: Any = None,
    order: str | None = None,
    title: str = "Predictions",
    notes: Sequence[str] = (),
) -> None:
    """Write an HTML page of answers, each with the lines that add up to it.

    A quantity gets an adjustment grid. A class gets each column's push on its probability, and the
    nearest cases. The page has no scripts and loads nothing, so it can be mailed. It holds cells,
    ids and labels of some training rows.

    Parameters
    ----------
    path : str or path
    predictor : Predictor, or a fitted NeighborClassifier or NeighborRegressor
    X
        The queries. All are predicted, and the first 200 in the `order` are shown.
    ids : sequence, optional
        The queries' names. By default, their positions.
    coverage : float
        The share of quantities that the ranges should hold.
    where : str, optional
        Which training rows may be shown, as in `NeighborIndex.search`.
    target_class : optional
        The class whose probability is shown. By default it is "yes" or the like, or else the
        rarest class. Among three or more that are about equally common, it is each row's answer.
    order : {"highest", "lowest", "file"}, optional
        By default, quantities keep the order of `X`, a class's highest probabilities come first,
        and so do the least sure answers.
    title, notes
        The page's heading, and remarks to show on it.
    """
    rows, regression = in_memory(X), predictor.is_regressor
    ids = np.arange(len(rows)) if ids is None else as_column(ids, len(rows), "ids")
    if regression and target_class is not None:
        raise ValueError(Message("{target_class=} is for classes, but the label is a quantity."))
    event = None if regression else _event(predictor, target_class)
    order = order or ("file" if regression else "lowest" if event is None else "highest")
    check_choice("order", order, ("highest", "lowest", "file"))
    found = predictor.predict_columns(rows, **{"coverage": coverage} if regression else {})
    with collected():  # Predicting has told the notes on these cells.
        drift = predictor.drift(rows)
    key = found["prediction" if regression else "probability" if event is None else f"p({event})"]
    pictures, thumbnails = picture_columns(predictor.metric_), cache(thumbnail)
    sign = {"highest": -1, "lowest": 1, "file": 0}[order]
    first = np.argsort(sign * key, kind="stable")[: _MOST_WITH_PICTURES if pictures else _MOST_ROWS]

    def cell(row: dict[str, Any], column: str) -> Any:
        text = row["cells"][column]
        return thumbnails(text) if text and column in pictures else text

    queries = []
    for at, grid in zip(
        first, grids(predictor, rows[first], ids[first], where, event), strict=True
    ):
        if regression:
            query = _appraisal(grid, found["low"][at], found["high"][at], cell)
        else:
            query = _risk(grid, event, pictures, cell)
        queries.append(query | {"name": str(grid["row"]), "unusual": found["why_unusual"][at]})
    validation = out_of_fold_scores(predictor, event)
    write_page(
        path,
        "quantities.html" if regression else "classes.html",
        name=title,
        label=predictor.metric_.provenance.layout.label or ("value" if regression else "class"),
        coverage=f"{100 * coverage:.4g}%",
        event=None if event is None else str(event),
        expected=float(key.sum()),
        order=order,
        where=where,
        n_queries=len(rows),
        n_unusual=int(found["unusual"].sum()),
        queries=queries,
        shifts=drift.filter("shifted").select("column", "how").rows(),
        recurring=schema.named("group") if (schema := predictor.metric_.schema) else [],
        validation=validation,
        validation_table=describe_predictions(validation),
        notes=notes,
    )


def _event(predictor: Any, wanted: Any) -> Any:
    """The class that the page is about, or None if no class stands out."""
    classes = predictor.classes_.tolist()
    # The command gives text, and a file may spell "Yes" in any case.
    by_text = {as_text(name).casefold(): name for name in classes}
    if wanted in classes:
        return classes[classes.index(wanted)]
    if wanted is not None:
        if as_text(wanted).casefold() not in by_text:
            text = "{target_class=} names {name}, but the classes are {known}."
            raise ValueError(Message(text, name=shown(wanted), known=listed(classes, 12)))
        return by_text[as_text(wanted).casefold()]
    rates = predictor.out_of_fold_[predictor.validation_rows_].mean(axis=0)
    rarest = classes[rates.argmin()]
    if len(classes) == 2:
        # Classes that are numbered 1 and 2 do not say which is the event.
        named = [by_text[text] for text in _EVENTS if text in by_text and "2" not in by_text]
        return named[0] if named else rarest
    return rarest if rates.min() < rates.max() / 2 else None


def _appraisal(grid: Grid, low: float, high: float, cell: _Shown) -> dict[str, Any]:
    """A grid in the digits that the page shows, so that a calculator gives the same sums.

    Every total is made from the rounded figures above it, and the remainder takes up the rounding.
    """
    # Four digits of the range's width are more than the answer warrants, and hide no adjustment.
    width = high - low if 0 < high - low < np.inf else abs(grid["prediction"]) or 1
    digits = max(0, 3 - int(np.floor(np.log10(width))))
    columns = adjusted_columns(grid)
    listed_columns, others = columns[:_MOST_ADJUSTMENTS], columns[_MOST_ADJUSTMENTS:]
    weights = [round(each["weight"], 3) for each in grid["comparables"]]
    if weights:
        weights[int(np.argmax(weights))] += 1 - sum(weights)
    comparables: list[dict[str, Any]] = []
    for each, weight in zip(grid["comparables"], weights, strict=True):
        value, amounts = round(each["value"], digits), each["adjustments"]
        lines = [round(amounts.get(column, 0), digits) for column in listed_columns]
        rest = round(sum(amounts.get(column, 0) for column in others), digits)
        adjusted = value + sum(lines) + rest
        comparables.append(
            {"id": str(each["id"]), "value": value, "lines": lines, "rest": rest}
            | {"cells": [cell(each, column) for column in listed_columns], "adjusted": adjusted}
            | {"weight": weight, "share": round(weight * adjusted, digits)}
        )
    answer, total = round(grid["prediction"], digits), sum(each["share"] for each in comparables)
    return {
        "digits": digits,
        "answer": answer,
        "range": (low, high),
        "columns": [(column, cell(grid, column)) for column in listed_columns],
        "n_others": len(others),
        "comparables": comparables,
        "total": total,
        "remainder": answer - total,
    }


def _risk(grid: Grid, event: Any, pictures: list[str], cell: _Shown) -> dict[str, Any]:
    """One class's probability in percent, the pushes that add up to it, and the nearest cases."""
    about = next(each for each in grid["classes"] if event is None or each["class"] == event)
    # Rounding must not turn a probability into a certainty.
    chance = min(max(round(100 * about["probability"], 1), 0.1), 99.9)
    base = round(100 * about["base_rate"], 1)
    columns = sorted(about["pushes"], key=lambda column: -abs(about["pushes"][column]))
    pushes = [
        (column, cell(grid, column), points)
        for column in columns[:_MOST_PUSHES]
        if (points := round(100 * about["pushes"][column], 1))
    ]
    beside = list(dict.fromkeys(pictures + columns))[:_MOST_CASE_COLUMNS]
    # That class's cases come first, and then those of its likeliest rival.
    sides = [about, *[each for each in grid["classes"] if each is not about][:1]]
    return {
        "class": str(about["class"]),
        "chance": chance,
        "base": base,
        "pushes": pushes,
        "rest": round(chance - base - sum(points for _, _, points in pushes), 1),
        "columns": beside,
        "cells": [cell(grid, column) for column in beside],
        "cases": [
            [str(case["id"]), str(side["class"]), *(cell(case, column) for column in beside)]
            for side in sides
            for case in side["cases"]
        ],
    }
