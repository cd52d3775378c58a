"""The page about a table's groups: a map of the rows, a card for each group, and the odd rows."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import block_rows, row_slices
from nearwise._core.nearest import nearest
from nearwise._metric import views
from nearwise.report._html import Thumbnail, thumbnail, write_page
from nearwise.tables._rows import Matrix, RowsLike, as_table, in_memory
from nearwise.tables._schema import Column, Schema
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, readable
from nearwise.tables.kinds.picture import with_full_paths

if TYPE_CHECKING:
    import polars as pl

    from nearwise._group.clustering import MetricClustering
    from nearwise._group.measuring import MeasuredRows
    from nearwise._group.odd import OddRows

# These keep the page below about 10 MB, which mail servers accept.
_MOST_ROWS, _MOST_PICTURES, _PICTURE_SIDE = 20_000, 2000, 112
_MOST_COLUMNS, _MOST_CELLS, _LONGEST_TEXT = 80, 600_000, 300
_NEIGHBORS, _REASONS, _LISTED = 5, 2, 30


def write_groups(
    path: str | os.PathLike[str],
    groups: MetricClustering,
    X: RowsLike,
    *,
    ids: Any = None,
    beside: Mapping[str, Any] | None = None,
    coordinates: np.ndarray | None = None,
    odd: OddRows | None = None,
    suspects: pl.DataFrame | None = None,
    title: str = "Groups",
    notes: Sequence[str] = (),
) -> None:
    """Write an HTML page with a map of the rows, a card for each group, and the odd rows.

    **The page holds the rows' cells**: those of up to 20,000 rows, or 2,000 with pictures. It has
    one script of its own, and loads nothing.

    Parameters
    ----------
    path : str or path
    groups : fitted MetricClustering
    X : table, array or sparse matrix
        The rows that it was fitted on. Only the columns that its metric reads are shown.
    ids : array of shape (n_rows,), optional
        What the page calls the rows. By default, their positions.
    beside : mapping of name to column, optional
        More columns to show, search and colour by, such as a label.
    coordinates, odd : optional
        The results of `map_coordinates` and `odd_rows`, if they are at hand already.
    suspects : Polars frame, optional
        Labels that look wrong, from the ``suspects()`` of a predictor with the same `ids`.
    title : str
    notes : sequence of str
        Remarks for the foot of the page.
    """
    from jinja2.utils import htmlsafe_json_dumps

    from nearwise._group.layout import map_coordinates  # These load scikit-learn, which is slow.
    from nearwise._group.measuring import MeasuredRows, row_names
    from nearwise._group.odd import odd_rows

    description, metric, rows = groups.describe(), groups.metric_, in_memory(X)
    if (n := len(rows)) != len(groups.labels_):
        raise ValueError(f"X has {n:,} rows. Pass the {len(groups.labels_):,} that were grouped.")
    names = [as_text(name) for name in row_names(ids, n).tolist()]
    odd = odd_rows(rows, metric) if odd is None else odd
    coordinates = map_coordinates(rows, metric) if coordinates is None else coordinates
    odd_listed = odd.positions[:_LISTED].tolist()
    doubted = [] if suspects is None else suspects.head(_LISTED).rows(named=True)
    position = {name: row for row, name in enumerate(names)}
    doubted_rows = [position[as_text(each["row"])] for each in doubted]

    listed = [row for group in description for row in group.typical] + odd_listed + doubted_rows
    shown = _sample(n, listed, metric.schema)
    data = MeasuredRows(rows[shown], metric, views.features(metric, rows[shown])[0])
    columns = _columns(data, None if not beside else as_table(beside)[shown])
    place = {row: at for at, row in enumerate(shown.tolist())}
    span = np.ptp(coordinates, axis=0).max() or 1
    # Four digits place a point within a pixel, even at ten times the size.
    points = (coordinates[shown] - coordinates.min(axis=0)) / span * 9999
    drawn = {
        "names": [names[row] for row in shown],
        "points": points.astype(int).T.tolist(),
        "titles": [group.title for group in description],
        "groups": groups.labels_[shown].tolist(),
        "oddness": odd.oddness[shown].round(1).tolist(),
        "odd": [place[row] for row in odd.positions.tolist() if row in place],
        "columns": columns,
        **_neighbors(data, columns),
    }
    script = files(__package__).joinpath("groups.js").read_text(encoding="utf-8")
    write_page(
        path,
        "groups.html",
        name=title,
        n_rows=n,
        n_columns=len(data.spans),
        groups=description,
        is_clustered=groups.is_clustered_,
        n_broken=groups.broken_hints_.n_pairs,
        place=place,
        odd=[(row, odd.oddness[row], odd.reason(row)) for row in odd_listed],
        n_odd=len(odd.positions),
        suspects=[
            (row, readable(each["label"]), readable(each["expected"]))
            for row, each in zip(doubted_rows, doubted, strict=True)
        ],
        n_suspects=None if suspects is None else len(suspects),
        notes=notes,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=drawn,
        data_json=htmlsafe_json_dumps(drawn, separators=(",", ":")),
    )


def _sample(n: int, listed: list[int], schema: Schema | None) -> np.ndarray:
    """The rows on the map: those that the page lists, and as many others as there is room for."""
    n_pictures = 0 if schema is None else list(schema.kinds.values()).count("picture")
    most = _MOST_PICTURES // n_pictures if n_pictures else _MOST_ROWS
    others = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(n), listed))
    return np.union1d(listed, others[: max(most - len(set(listed)), 0)]).astype(int)


def _columns(data: MeasuredRows, beside: Table | None) -> list[dict[str, Any]]:
    """The columns on the page: those from beside the rows, and then the metric's weightiest."""
    most, found = min(_MOST_COLUMNS, _MOST_CELLS // len(data.rows)), []
    encoding, table = views.encoding(data.metric), None
    if encoding is not None and isinstance(data.rows, Table):
        table = encoding.select(data.rows)
    if beside is not None:
        shown_already = set(beside.columns) & set(encoding.columns if encoding else ())
        schema, _ = Schema.infer(beside, ignore=shown_already)
        for each in schema.columns[: most // 2]:
            found.append(_column(each, schema.read(beside, each.name)[0].alias(each.name), beside))
    for name in list(views.column_weights(data.metric))[: most - len(found)]:
        found += [_column(*each, table) | {"source": name} for each in data.values(name)]
    return found


def _column(column: Column, values: pl.Series, table: Table | None) -> dict[str, Any]:
    """A column as its different `cells`, in the order of their values, and a code for each row.

    The cells are shown as they were typed, with their units. A blank has the code −1.
    """
    from nearwise._group.description import is_amount

    if column.kind == "picture" and table is not None:
        table = with_full_paths(table, values.name)
    typed = values if table is None else table.frame[values.name]
    codes = values.rank("dense").fill_null(0).to_numpy().astype(int) - 1
    distinct, firsts = np.unique(codes, return_index=True)
    cells = [readable(cell, 10) for cell in typed.gather(firsts[distinct >= 0])]
    common = {"name": values.name, "codes": codes.tolist()}
    if column.kind == "picture":
        drawn = [thumbnail(cell, _PICTURE_SIDE) if cell else "" for cell in cells]
        addresses = [each.address if isinstance(each, Thumbnail) else "" for each in drawn]
        names = [each.name if isinstance(each, Thumbnail) else each for each in drawn]
        return common | {"kind": "picture", "cells": names, "pictures": addresses}
    kind = "amount" if is_amount(column, values) else "text" if column.kind == "text" else "value"
    cut = [cell if len(cell) <= _LONGEST_TEXT else cell[:_LONGEST_TEXT] + "…" for cell in cells]
    return common | {"kind": kind, "cells": cut}


def _neighbors(data: MeasuredRows, columns: list[dict[str, Any]]) -> dict[str, Any]:
    """Each row's nearest rows, and for each of those the columns that differ most, with shares."""
    features, metric, n = data.features, data.metric, len(data.rows)
    found = nearest(views.coordinates(metric, features), None, min(_NEIGHBORS, n - 1)).indices
    own = {name: j for j, name in enumerate(data.spans)}
    shown = np.array([at for at, column in enumerate(columns) if "source" in column], int)
    reasons = []
    # One column explains nothing, and among thousands of sparse ones no few explain much.
    if len(shown) > 1 and not sparse.issparse(features):
        firsts, seconds = np.arange(n).repeat(found.shape[1]), found.ravel()
        for part in row_slices(len(firsts), 8 * block_rows(features.shape[1])):
            why = views.why(metric, Matrix(features[firsts[part]]), Matrix(features[seconds[part]]))
            shares = why.shares[:, [own[columns[at]["source"]] for at in shown]]
            top = np.argsort(-shares, axis=1, kind="stable")[:, :_REASONS]
            percent = np.rint(100 * np.take_along_axis(shares, top, axis=1)).astype(int)
            reasons += np.stack([shown[top], percent], axis=2).tolist()
    return {"neighbors": found.tolist(), "reasons": reasons}
