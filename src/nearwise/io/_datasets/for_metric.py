"""A `Dataset` for a saved metric, whose columns are matched to those that it learned from."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.checks import Features
from nearwise._core.messages import Message
from nearwise._core.notes import Note, inform, note
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.io._datasets.dataset import Dataset
from nearwise.io._datasets.roles import Roles, file_column, usual_label
from nearwise.io._options import as_names
from nearwise.tables._cells import Cells
from nearwise.tables._encoding import Encoding
from nearwise.tables._ids import has_row_index_name
from nearwise.tables._names import find_columns, name_key, numbered
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table
from nearwise.tables._text import listed
from nearwise.tables.kinds import KINDS


def reading_for(metric: Metric, roles: Roles, options: dict[str, Any]) -> dict[str, Any]:
    """The reader's `options`, completed for a file that this metric is to be applied to."""
    layout, kinds = metric.provenance.layout, metric.schema.kinds if metric.schema else {}
    text = ["id", layout.id, layout.label, *roles.as_typed(), *as_names(options.get("text", ()))]
    text += [name for name, kind in kinds.items() if KINDS[kind].reads_text]
    return {"expected": _inputs(metric)} | options | {"text": list(filter(None, text))}


def _inputs(metric: Metric) -> list[str]:
    """The columns that a metric finds by their names. One of a bare matrix has none."""
    encoding = views.encoding(metric)
    return list(encoding.columns if encoding else metric.feature_names or ())


def for_metric(
    table: Table, roles: Roles, metric: Metric, first_place: int = 1, *, find_id: bool = True
) -> Dataset:
    """The rows as a saved metric takes them. Its own file's label is the default.

    The chunks of one file must agree, so all but the first are told their id and do not `find_id`.
    """
    if metric.provenance.layout.titled:
        table = with_titles(table)
    encoding = views.encoding(metric)
    # An NPY file's columns are taken for the table's, as those of a CSV file without a header are.
    is_bare = isinstance(table.matrix, np.ndarray) and not table.columns
    if roles.reach_into(table) or (is_bare and encoding is not None):
        table = table.as_columns()
    if encoding is not None and not table.source.has_header and table.matrix is None:
        table = _with_training_names(table, metric)
    roles = _with_label(roles.resolved(table.columns), table, metric)
    if find_id and roles.id is None:
        roles = replace(roles, id=_id_column(table, roles, metric))
    if table.matrix is not None:
        X = _svmlight_for(table, metric) if table.source.open_ended else finite_matrix(table)
    elif encoding is not None:
        X = _blanked(table, roles, encoding)
        wanted = [step.name for step in encoding.steps if step.kind == "picture"]
        pictures = list(filter(None, find_columns(wanted, table.columns)))
        return Dataset(table, X, roles, first_place=first_place, pictures=pictures)
    elif metric.feature_names is not None and table.source.has_header:
        X = table
        if used := set(find_columns(metric.feature_names, table.columns)) & set(roles.ignore):
            told = "the metric needs {names}, and has no value for a blank. Fit it with {ignore=}."
            raise ValueError(Message(told, names=listed(used)))
    else:
        others = (roles.id, roles.label_column, roles.group, *roles.ignore, *roles.keep)
        X = table.drop(*filter(None, others))
    by_position = table.matrix is not None or X is not table
    if by_position and X.shape[1] not in (metric.n_features, len(_inputs(metric))):
        told = (
            "there are {given:,} columns of features, but the metric was learned on {wanted:,}. "
            "Give the same columns, and pass any others to {ignore=}."
        )
        raise ValueError(Message(told, given=X.shape[1], wanted=metric.n_features))
    return Dataset(table, X, roles, first_place=first_place)


def _id_column(table: Table, roles: Roles, metric: Metric) -> str | None:
    """The column that names the rows. Numbering them instead would give 5 to some other row."""
    layout, inputs = metric.provenance.layout, _inputs(metric)
    free = [name for name in table.columns if name != roles.label_column]
    plain, recorded = (
        find_columns([name], free)[0] if name else None for name in ("id", layout.id)
    )
    # The metric's choice stands against a column called id only if it was made in sight of one.
    if plain and "id" not in map(name_key, layout.columns):
        return plain
    # The index that pandas saves only counts the rows, so any real id goes before it.
    is_index = recorded is not None and has_row_index_name(Cells(table, recorded))
    if named := (None if is_index else recorded) or plain or file_column(table):
        return named
    # A metric that goes by position needs every column of a table that is just wide enough.
    if not inputs and table.matrix is None and len(free) <= metric.n_features:
        return None
    taken = [*filter(None, find_columns(inputs, free)), *set(table.columns) - set(free)]
    schema, _ = Schema.infer(table, ignore=taken, find_key=True)
    return schema.key if schema.key in schema.named("id") else recorded


def _with_label(roles: Roles, table: Table, metric: Metric) -> Roles:
    """The roles, with what the caller left unsaid of the label taken from the metric's file."""
    layout, inputs = metric.provenance.layout, _inputs(metric)
    if roles.labels is not None or roles.has_tuples:
        return roles
    label = roles.label or (
        find_columns([layout.label], table.columns)[0] if layout.label else None
    )
    # A metric that goes by position needs every column of a table that is just wide enough.
    if label is None and (inputs or table.shape[1] != metric.n_features):
        label = usual_label(table, [roles.id, *inputs, *roles.ignore])
    if label is None or name_key(label) != name_key(layout.label):
        return replace(roles, label=label)
    regression = layout.regression if roles.regression is None else roles.regression
    unlabeled = roles.unlabeled or layout.unlabeled
    return replace(roles, label=label, regression=regression, unlabeled=unlabeled)


def _with_training_names(table: Table, metric: Metric) -> Table:
    """Give the training file's names to columns that have none. Their number tells which."""
    layout, inputs = metric.provenance.layout, _inputs(metric)
    unlabelled = [name for name in layout.columns if name != layout.label]
    for names in (layout.columns, unlabelled, inputs):
        if len(set(names)) == len(names) == len(table.columns):
            if names[0] != numbered(0):
                note(f"The columns are taken to be, in order, {listed(names, 12)}.")
            frame = table.frame.rename(dict(zip(table.columns, names, strict=True)))
            return replace(table, frame=frame).with_source(has_header=True)
    raise ValueError(
        f"the file has no header and {len(table.columns)} columns, but the metric uses "
        f"{len(inputs)} of the training file's {len(layout.columns or inputs)}. Add a header."
    )


def _blanked(table: Table, roles: Roles, encoding: Encoding) -> Table:
    """The table with its ignored columns blank, so that they set no two of its rows apart."""
    if not roles.ignore:
        return table
    used = set(find_columns(encoding.columns, table.columns))
    if unused := [name for name in roles.ignore if name not in used]:
        inform(
            Message(
                "The metric does not use {names}, so {ignore=} changes nothing there.",
                names=listed(unused),
            )
        )
    if not (names := [name for name in roles.ignore if name in used]):
        return table
    note(f"The metric was learned with {listed(names)}. Being ignored, all those cells are blank.")
    blanks = [table.frame[name].clear(len(table)) for name in names]
    return replace(table, frame=table.frame.with_columns(blanks))


def has_titles(table: Table) -> bool:
    """Whether the table has the two columns of BEIR's documents."""
    return {"title", "text"} <= set(table.columns)


def with_titles(table: Table) -> Table:
    """The table with each title put before its text, if it has titles."""
    import polars as pl

    # Queries have no titles, so a title can be searched only as the start of its text.
    if not has_titles(table):
        return table
    both = pl.concat_str("title", "text", separator=" ", ignore_nulls=True)
    return replace(table, frame=table.frame.with_columns(text=both.str.strip_chars()))


def _svmlight_for(table: Table, metric: Metric) -> Features:
    """The matrix at the metric's width, if it counts its features as the training file did."""
    layout = metric.provenance.layout
    X, first, d = finite_matrix(table), layout.first_index, metric.n_features
    if not layout.columns:
        raise ValueError(
            "svmlight does not say whether it counts features from 0 or 1, and this metric was "
            "not learned from such a file. Convert the file to sparse NPZ."
        )
    has_zero = bool((X.indices == 0).any())
    # A file that counts from 1 lacks feature 0, and may reach one feature beyond the metric's.
    seems_from_one = not has_zero and X.shape[1] == d + 1
    if (first == 1 and has_zero) or (first != 1 and seems_from_one):
        raise ValueError(
            f"the features seem to count from {1 - first}, but the training file's counted from "
            f"{first}. Write both files with the same first index."
        )
    # The file is only as wide as its own last feature, which may be short of the metric's.
    width = max(X.shape[1], d + first)
    widened = sparse.csr_array((X.data, X.indices, X.indptr), (len(table), width))
    kept = widened[:, first : d + first]
    if X.nnz > kept.nnz:
        note(Note.of_cells("Features beyond the metric's are unused: {cells}.", X.nnz - kept.nnz))
    return kept


def finite_matrix(table: Table) -> Features:
    """The table's matrix. Its first NaN or infinity is an error, by its row in the file."""
    X = table.matrix
    values = X.data if sparse.issparse(X) else X
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return X
    first = int(np.isfinite(values).argmin())
    if sparse.issparse(X):
        row = int(np.searchsorted(X.indptr, first, "right")) - 1
        column = X.indices[first] - table.source.open_ended
    else:
        row, column = divmod(first, values.shape[1])
    kind = "NaN" if np.isnan(values.flat[first]) else "infinite"
    raise ValueError(
        f"row {table.rows[row]}, column {column + 1} is {kind}. Replace it: only the missing "
        "cells of a table, such as CSV or Parquet, are filled in."
    )
