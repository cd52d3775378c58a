"""What stands behind each answer, as plain values for a page, a workbook or a JSON file."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.atomic import atomic_write
from nearwise._core.blocks import row_slices
from nearwise._core.labels import as_column
from nearwise._core.linalg import dense
from nearwise._core.notes import collected
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.io._write import write_table
from nearwise.report._html import picture_name
from nearwise.tables._names import find_columns
from nearwise.tables._rows import Matrix, RowsLike, in_memory
from nearwise.tables._table import Table
from nearwise.tables._text import readable

if TYPE_CHECKING:
    import polars as pl

# Appraisers show three to six comparables. Classes get fewer cases, since each class has its own.
_COMPARABLES, _CASES = 5, 3
# Cases are shown for the two likeliest classes, and for any other that is at least this likely.
_LIKELY = 0.2
# The adjustments of so many queries are held at once.
_AT_ONCE = 200
# Enough to tell apart two amounts with cents, and few enough to hide the noise of arithmetic.
_CELL_DIGITS = 9

Grid = dict[str, Any]


def write_grids(
    path: str | os.PathLike[str],
    predictor: Any,
    X: RowsLike,
    *,
    ids: Any = None,
    where: str | None = None,
) -> None:
    """Write, for every query, the lines that add up to its answer.

    For a quantity they are its comparables' adjustment grid. For classes they are the base rates
    and each column's push. Like the page, the file holds cells and labels of training rows.

    Parameters
    ----------
    path : str or path
        A name that ends in .json gives a list with an object for each query. One that ends in
        .xlsx, .csv, .tsv or .parquet gives one table, with the grids below each other.
    predictor : Predictor, or a fitted NeighborClassifier or NeighborRegressor
    X
        The queries.
    ids : sequence, optional
        The queries' names. By default, their positions.
    where : str, optional
        Which training rows may be shown, as in `NeighborIndex.search`.
    """
    rows, pictures = in_memory(X), picture_columns(predictor.metric_)
    ids = np.arange(len(rows)) if ids is None else as_column(ids, len(rows), "ids")
    each = (_without_folders(grid, pictures) for grid in grids(predictor, rows, ids, where))
    if Path(path).suffix.lower() != ".json":
        label = predictor.metric_.provenance.layout.label or "value"
        write_table(path, _table(each, label) if predictor.is_regressor else _push_table(each))
        return
    with atomic_write(path) as file:
        file.write(json.dumps(list(each), indent=1, default=str, allow_nan=False).encode())


def picture_columns(metric: Metric) -> list[str]:
    """The columns whose cells are paths of pictures."""
    kinds = metric.schema.kinds if metric.schema else {}
    return [name for name, kind in kinds.items() if kind == "picture"]


def grids(
    predictor: Any, rows: Table | Matrix, ids: np.ndarray, where: str | None, also: Any = None
) -> Iterator[Grid]:
    """Each row's grid. For classes, cases of the class `also` are shown however unlikely it is."""
    regression, cells = predictor.is_regressor, _CellTexts(predictor.metric_)
    for part in row_slices(len(rows), _AT_ONCE):
        # Counts of cells among these few rows would be taken for those of the whole file.
        with collected():
            evidence = predictor.explain(
                rows[part], _COMPARABLES if regression else _CASES, where=where
            )
        found = _of_quantity(evidence, cells) if regression else _of_classes(evidence, cells, also)
        asked = cells.frame(rows[part])
        for query, (name, (columns, grid)) in enumerate(
            zip(ids[part].tolist(), found, strict=True)
        ):
            yield {"row": name, "cells": cells.texts(asked[query], columns)[0]} | grid


class _CellTexts:
    """Cells for a person to read, under the names that the evidence has for their columns."""

    def __init__(self, metric: Metric) -> None:
        self._metric, self._encoding = metric, views.encoding(metric)
        steps = self._encoding.steps if self._encoding else ()
        self._sources = {step.title: step.sources for step in steps}
        self._pictures = picture_columns(metric)

    def frame(self, rows: Table | Matrix) -> "pl.DataFrame":
        """The queries, with their columns named as the training rows' are."""
        import polars as pl

        if isinstance(rows, Table) and self._encoding is not None:
            return self._encoding.select(rows).frame
        features = dense(views.features(self._metric, rows)[0])
        return pl.from_numpy(features, list(views.feature_names(self._metric)), orient="row")

    def texts(self, frame: "pl.DataFrame", columns: list[str]) -> list[dict[str, str]]:
        """Each row's pictures, and its cells in these columns."""
        import polars as pl

        # A float32 has fewer digits than are shown, and its own shortest text has no others.
        frame = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
        sources = {name: self._sources.get(name, (name,)) for name in self._pictures + columns}
        wanted = list(chain(*sources.values()))
        own_name = dict(zip(wanted, find_columns(wanted, frame.columns), strict=True))
        return [
            {
                name: ", ".join(
                    readable(row.get(own_name[part] or ""), _CELL_DIGITS) for part in parts
                )
                for name, parts in sources.items()
            }
            for row in frame.iter_rows(named=True)
        ]

    def cases(self, evidence: Any, query: int, columns: list[str]) -> list[dict[str, Any]]:
        """The id and the cells of each training row that was found for a query."""
        ids = evidence.ids[query][evidence.found[query]].tolist()
        texts = self.texts(evidence.table(query), columns) if ids else []
        return [{"id": id_, "cells": cells} for id_, cells in zip(ids, texts, strict=True)]


def _of_quantity(evidence: Any, cells: _CellTexts) -> Iterator[tuple[list[str], Grid]]:
    """For each query, the columns that bear on its answer, and its grid."""
    adjusted, remainders = evidence.adjusted, evidence.remainder.tolist()
    for query, prediction in enumerate(evidence.predictions.tolist()):
        columns = list(compress(evidence.columns, evidence.adjustments[query].any(axis=0)))
        comparables = cells.cases(evidence, query, columns)
        for place, comparable in enumerate(comparables):
            amounts = zip(
                evidence.columns, evidence.adjustments[query, place].tolist(), strict=True
            )
            comparable |= {
                "value": float(evidence.targets[query, place]),
                "adjustments": {column: amount for column, amount in amounts if amount},
                "adjusted": float(adjusted[query, place]),
                "weight": float(evidence.weights[query, place]),
            }
        yield (
            columns,
            {"prediction": prediction, "comparables": comparables, "remainder": remainders[query]},
        )


def _of_classes(evidence: Any, cells: _CellTexts, also: Any) -> Iterator[tuple[list[str], Grid]]:
    """For each query, the columns that push its answer, and its likely classes."""
    classes = evidence.classes.tolist()
    # A class's cases are searched for all queries at once, and only if some query shows them.
    of_class = cache(evidence.of_class)
    for query, shares in enumerate(evidence.probabilities):
        likeliest = np.argsort(-shares, kind="stable").tolist()
        shown = [
            j for j in likeliest if j in likeliest[:2] or shares[j] >= _LIKELY or classes[j] == also
        ]
        pushing = evidence.pushes[query].any(axis=1)
        columns, pushes = list(compress(evidence.columns, pushing)), evidence.pushes[query, pushing]
        likely = [
            {
                "class": classes[j],
                "base_rate": float(evidence.base_rates[j]),
                "pushes": dict(zip(columns, pushes[:, j].tolist(), strict=True)),
                "probability": float(shares[j]),
                "cases": cells.cases(of_class(classes[j]), query, columns),
            }
            for j in shown
        ]
        yield columns, {"prediction": classes[likeliest[0]], "classes": likely}


def adjusted_columns(grid: Grid) -> list[str]:
    """The columns in which some comparable is adjusted, those that move the answer most first."""
    sizes: dict[str, float] = defaultdict(float)
    for comparable in grid["comparables"]:
        for column, amount in comparable["adjustments"].items():
            sizes[column] += comparable["weight"] * abs(amount)
    return sorted(sizes, key=lambda column: -sizes[column])


def _without_folders(grid: Grid, pictures: list[str]) -> Grid:
    """A picture goes by its file's name, since its folder is the sender's own affair."""
    cases = [case for each in grid.get("classes", []) for case in each["cases"]]
    for each in (grid, *grid.get("comparables", []), *cases):
        each["cells"] |= {name: picture_name(each["cells"][name]) for name in pictures}
    return grid


def _table(each: Iterable[Grid], label: str) -> "pl.DataFrame":
    """The grids below each other. Every comparable has a column of cells, and one of amounts."""
    import polars as pl

    lines = []
    for grid in each:
        comparables = grid["comparables"]
        shares = [one["weight"] * one["adjusted"] for one in comparables]
        # Each line has its name, the query's cell, every comparable's cell and amount, and a total.
        parts: list[tuple[Any, ...]] = [
            (label, None, [(str(one["id"]), one["value"]) for one in comparables], None),
            *(
                (
                    column,
                    grid["cells"][column],
                    [(one["cells"][column], one["adjustments"].get(column)) for one in comparables],
                    None,
                )
                for column in adjusted_columns(grid)
            ),
            ("adjusted", None, [(None, one["adjusted"]) for one in comparables], None),
            ("weight", None, [(None, one["weight"]) for one in comparables], None),
            ("weighted", None, [(None, share) for share in shares], float(sum(shares))),
            ("remainder", None, [], grid["remainder"]),
            ("prediction", None, [], grid["prediction"]),
        ]
        for name, cell, pairs, total in parts:
            pairs = pairs + [(None, None)] * (_COMPARABLES - len(pairs))
            lines.append((str(grid["row"]), name, cell, *chain(*pairs), total))
    schema: dict[str, Any] = {"row": str, "line": str, "this row": str}
    for number in range(1, _COMPARABLES + 1):
        schema |= {f"comparable {number}": str, f"amount {number}": float}
    return pl.DataFrame(lines, schema | {"total": float}, orient="row")


def _push_table(each: Iterable[Grid]) -> "pl.DataFrame":
    """For each row and likely class, the base rate and the pushes, which sum to the probability."""
    import polars as pl

    lines = []
    for grid in each:
        for one in grid["classes"]:
            pushes = sorted(one["pushes"].items(), key=lambda item: -abs(item[1]))
            parts = [
                ("base rate", None, one["base_rate"]),
                *((column, grid["cells"][column], push) for column, push in pushes if push),
                ("probability", None, one["probability"]),
            ]
            lines += [(str(grid["row"]), str(one["class"]), *part) for part in parts]
    schema = {"row": str, "class": str, "line": str, "this row": str, "amount": float}
    return pl.DataFrame(lines, schema, orient="row")
