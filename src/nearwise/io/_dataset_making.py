"""From a table and its roles to a `Dataset`: one to learn from, or one for a saved metric."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.notes import Note, inform, note
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.io._dataset import Dataset, recorded
from nearwise.io._dataset_roles import Roles, usual_label
from nearwise.io._titles import with_titles
from nearwise.tables._cells import Cells
from nearwise.tables._encoding import Encoding
from nearwise.tables._names import find_columns, name_key, numbered
from nearwise.tables._survey import Survey, survey
from nearwise.tables._table import Table
from nearwise.tables._text import listed, shown


def to_learn_from(table: Table, roles: Roles) -> Dataset:
    """The rows, with each column's kind settled once for every fold and method."""
    table = table._spread() if roles.reach_into(table) else table
    roles = roles.resolved(table.columns)
    if roles.label is None and roles.labels is None and not roles.has_tuples:
        roles = replace(roles, label=usual_label(table, [roles.id, roles.group, *roles.ignore]))
    if table.matrix is not None:
        X = _finite_matrix(table)
        counts_from_one = table._open_ended and not (X.indices == 0).any()
        return Dataset(table, X[:, 1:] if counts_from_one else X, roles)

    from nearwise.tables._encoder import TableEncoder

    roles = replace(roles, id=roles.id or _file_column(table))
    X = table if roles.label_column is None else table.drop(roles.label_column)
    ignore = [name for name in (*roles.ignore, roles.id, roles.group) if name in X.columns]
    kinds = {name: kind for name, kind in roles.kinds.items() if name in X.columns}
    found = survey(X, kinds, list(filter(None, ignore)), prefer_numbers=True)
    naming = _naming_column(X, found) if roles.id is None else None
    found.report(besides=naming)
    if naming is not None:
        unused = ", which is not learned from" if naming in found.left_out else ""
        inform(f"Rows are named by column {shown(naming)}{unused}; id= names another.")
        roles = replace(roles, id=naming)
    encoder = TableEncoder(
        found.kinds,
        ignore=[*ignore, *found.left_out],
        weights=roles.weights,
        text_model=roles.text_model,
        image_model=roles.image_model,
    )
    pictures = [name for name, kind in found.kinds.items() if kind == "picture"]
    return Dataset(table, X, roles, encoder, pictures=pictures)


def _file_column(table: Table) -> str | None:
    """The column of file names, if the table is a folder of pictures or texts."""
    return "file" if table.columns[:2] in (["file", "picture"], ["file", "text"]) else None


def _naming_column(table: Table, found: Survey) -> str | None:
    """A column in which every row has a text of its own: an id, or else a name or a title."""
    ids = [name for name, reason in found.left_out.items() if reason == "id"]
    # Beside other columns, a title or a path names its row even though it is learned from.
    naming = ("distinct", "text", "picture") if len(found.kinds) > 1 else ("distinct",)
    seen_as = found.kinds | found.left_out
    for name in ids + [name for name in table.columns if seen_as.get(name) in naming]:
        if len(set(Cells(table, name).distinct[0]) - {""}) == len(table):
            return name
    return None


def reading_for(metric: Metric, roles: Roles) -> dict[str, Any]:
    """The reader's `text` and `expected` for a file that this metric is to be applied to."""
    encoding = views.encoding(metric)
    text = [recorded(metric, "id", str), recorded(metric, "label", str), *roles.as_typed()]
    text += [step.name for step in encoding.steps if step.reads_text] if encoding else []
    expected = encoding.columns if encoding else metric.feature_names or ()
    return {"text": list(filter(None, text)), "expected": list(expected)}


def for_metric(table: Table, roles: Roles, metric: Metric, first_place: int = 1) -> Dataset:
    """The rows as a saved metric takes them. Its own file's id and label are the defaults."""
    if recorded(metric, "titled", bool):
        table = with_titles(table)
    encoding = views.encoding(metric)
    bare = isinstance(table.matrix, np.ndarray) and not table.columns
    if roles.reach_into(table) or (bare and encoding is not None):
        table = table._spread()
    if encoding is not None and not table._has_header and table.matrix is None:
        table = _with_training_names(table, metric, encoding)
    roles = _completed(roles.resolved(table.columns), table, metric)
    if table.matrix is not None:
        X = _svmlight(table, metric) if table._open_ended else _finite_matrix(table)
    elif encoding is not None:
        X = _blanked(table, roles, encoding)
        wanted = [step.name for step in encoding.steps if step.kind == "picture"]
        pictures = list(filter(None, find_columns(wanted, table.columns)))
        return Dataset(table, X, roles, first_place=first_place, pictures=pictures)
    elif metric.feature_names is not None and table._has_header:
        X = table
        if roles.ignore:
            note("ignore= has no effect, since this metric finds its columns by their names.")
    else:
        others = (roles.id, roles.label_column, roles.group, *roles.ignore, *roles.keep)
        X = table.drop(*filter(None, others))
    by_position = table.matrix is not None or X is not table
    takes = {metric.n_features, len(encoding.columns) if encoding else metric.n_features}
    if by_position and X.shape[1] not in takes:
        raise ValueError(
            f"there are {X.shape[1]:,} columns of features, but the metric was learned on "
            f"{metric.n_features:,}. Give the same columns, and pass any others to ignore=."
        )
    return Dataset(table, X, roles, first_place=first_place)


def _completed(roles: Roles, table: Table, metric: Metric) -> Roles:
    """The roles, with what the caller left unsaid taken from the metric's own file."""

    def same_column(role: str) -> str | None:
        name = recorded(metric, role, str)
        return None if name is None else find_columns([name], table.columns)[0]

    roles = replace(roles, id=roles.id or same_column("id") or _file_column(table))
    if roles.labels is not None or roles.has_tuples:
        return roles
    encoding = views.encoding(metric)
    features = encoding.columns if encoding else metric.feature_names or ()
    label = roles.label or same_column("label")
    if label is None and (features or table.shape[1] != metric.n_features):
        label = usual_label(table, [roles.id, *features, *roles.ignore])
    if label is None or name_key(label) != name_key(recorded(metric, "label", str)):
        return replace(roles, label=label)
    regression = recorded(metric, "regression", bool)
    return replace(
        roles,
        label=label,
        regression=regression if roles.regression is None else roles.regression,
        unlabeled=roles.unlabeled or recorded(metric, "unlabeled", list),
    )


def _with_training_names(table: Table, metric: Metric, encoding: Encoding) -> Table:
    """Give the training file's names to columns that have none."""
    original = [str(name) for name in recorded(metric, "columns", list) or []]
    unlabelled = [name for name in original if name != recorded(metric, "label", str)]
    required = [name for step in encoding.steps if step.required for name in step.sources]
    for names in (original, unlabelled, list(encoding.columns), required):
        if len(set(names)) == len(names) == len(table.columns):
            if names[0] != numbered(0):
                note(f"The columns are taken to be, in order, {listed(names, 12)}.")
            frame = table.frame.rename(dict(zip(table.columns, names, strict=True)))
            return replace(table, frame=frame, _has_header=True)
    raise ValueError(
        f"the file has no header and {len(table.columns)} columns, but the metric uses "
        f"{len(encoding.columns)} of the training file's {len(original or encoding.columns)}. "
        "Add a header."
    )


def _blanked(table: Table, roles: Roles, encoding: Encoding) -> Table:
    """The table with its ignored columns blank, so that they set no two of its rows apart."""
    if not roles.ignore:
        return table
    used = set(find_columns(encoding.columns, table.columns))
    if unused := [name for name in roles.ignore if name not in used]:
        inform(f"The metric does not use {listed(unused)}, so ignore= changes nothing there.")
    if not (names := [name for name in roles.ignore if name in used]):
        return table
    note(f"The metric was learned with {listed(names)}. Being ignored, all those cells are blank.")
    blanks = [table.frame[name].clear(len(table)) for name in names]
    return replace(table, frame=table.frame.with_columns(blanks))


def _svmlight(table: Table, metric: Metric) -> Any:
    """The matrix at the metric's width, if it counts its features as the training file did."""
    X, first, d = _finite_matrix(table), recorded(metric, "first_index", int), metric.n_features
    if first is None:
        raise ValueError(
            "svmlight does not say whether it counts features from 0 or 1, and this metric was "
            "not learned from such a file. Convert the file to sparse NPZ."
        )
    has_zero = bool((X.indices == 0).any())
    if has_zero if first == 1 else (not has_zero and X.shape[1] == d + 1):
        raise ValueError(
            f"the features seem to count from {1 - first}, but the training file's counted from "
            f"{first}. Write both files with the same first index."
        )
    width = max(X.shape[1], d + first)
    kept = sparse.csr_array((X.data, X.indices, X.indptr), (len(table), width))[
        :, first : d + first
    ]
    if X.nnz > kept.nnz:
        note(Note("Features beyond the metric's are unused: {cells}.", cells=X.nnz - kept.nnz))
    return kept


def _finite_matrix(table: Table) -> Any:
    """The table's matrix. Its first NaN or infinity is an error, by its row in the file."""
    X = table.matrix
    values = X.data if sparse.issparse(X) else X
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return X
    first = int(np.isfinite(values).argmin())
    if sparse.issparse(X):
        row = int(np.searchsorted(X.indptr, first, "right")) - 1
        column = X.indices[first] - table._open_ended
    else:
        row, column = divmod(first, values.shape[1])
    kind = "NaN" if np.isnan(values.flat[first]) else "infinite"
    raise ValueError(
        f"row {table.rows[row]}, column {column + 1} is {kind}. Replace it: only the missing "
        "cells of a table, such as CSV or Parquet, are filled in."
    )
