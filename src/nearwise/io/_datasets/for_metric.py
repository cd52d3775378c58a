"""A `Dataset` for a saved metric, whose columns are matched to those that it learned from."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._core.notes import inform, note
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.io._datasets.dataset import Dataset, recorded
from nearwise.io._datasets.matrices import finite_matrix, svmlight_for
from nearwise.io._datasets.roles import Roles, file_column, usual_label
from nearwise.io._datasets.titles import with_titles
from nearwise.tables._encoding import Encoding
from nearwise.tables._names import find_columns, name_key, numbered
from nearwise.tables._table import Table
from nearwise.tables._text import listed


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
        table = table.as_columns()
    if encoding is not None and not table.source.has_header and table.matrix is None:
        table = _with_training_names(table, metric, encoding)
    roles = _completed(roles.resolved(table.columns), table, metric)
    if table.matrix is not None:
        X = svmlight_for(table, metric) if table.source.open_ended else finite_matrix(table)
    elif encoding is not None:
        X = _blanked(table, roles, encoding)
        wanted = [step.name for step in encoding.steps if step.kind == "picture"]
        pictures = list(filter(None, find_columns(wanted, table.columns)))
        return Dataset(table, X, roles, first_place=first_place, pictures=pictures)
    elif metric.feature_names is not None and table.source.has_header:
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

    roles = replace(roles, id=roles.id or same_column("id") or file_column(table))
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
    for names in (original, unlabelled, list(encoding.columns)):
        if len(set(names)) == len(names) == len(table.columns):
            if names[0] != numbered(0):
                note(f"The columns are taken to be, in order, {listed(names, 12)}.")
            frame = table.frame.rename(dict(zip(table.columns, names, strict=True)))
            return replace(table, frame=frame).with_source(has_header=True)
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
