"""A file's rows, with the roles that the flags give its columns."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._cli import console
from nearwise._cli.labels import USUAL_NAMES, Labels, labels_from_file, read_labels, usual_label
from nearwise._cli.options import Files, Roles, Task
from nearwise._cli.paths import reading
from nearwise._core.memory import ensure_fits
from nearwise._io.infer import Features, find_features
from nearwise._io.read import display_name, naming, read_table
from nearwise._io.table import Reading, Table, check_matrix, column_for, locate, objects
from nearwise._io.tuples import RowIds, read_pairs, read_triplets
from nearwise._metric.cells import shown
from nearwise._metric.recipe import Gaps, Recipe
from nearwise.constraints._tuples import Tuples


@dataclass(frozen=True)
class Dataset:
    """Rows and their supervision. `source` is a table still to be encoded, or a matrix."""

    name: str
    source: Any
    ids: np.ndarray
    labels: Labels | None
    tuples: Tuples | None
    groups: np.ndarray | None
    record: dict[str, Any]  # What a saved metric keeps, to read other files alike.

    @property
    def known(self) -> np.ndarray:
        """The rows that supervise."""
        return np.arange(len(self.ids)) if self.labels is None else self.labels.known

    @property
    def y(self) -> Any:
        """The supervision of the rows `known`."""
        return self.tuples if self.labels is None else self.labels.values

    @property
    def regression(self) -> bool:
        """Whether the labels are quantities."""
        return self.labels is not None and self.labels.classes is None

    @property
    def is_table(self) -> bool:
        """Whether the source needs a recipe."""
        return isinstance(self.source, Features)

    def recipe(self, rows: np.ndarray) -> Recipe | None:
        """The encoding that these rows call for, if the source needs one."""
        return self.source.recipe(rows) if self.is_table else None

    def encode(self, rows: np.ndarray, recipe: Recipe | None) -> Any:
        """Some rows, in ascending order, as a matrix."""
        whole = len(rows) == len(self.ids)
        if recipe is None:
            return self.source if whole else self.source[rows]
        size = 8 * len(rows) * len(recipe.sources)
        ensure_fits(size, "The encoded table", "--ignore the columns that have many categories.")
        table = self.source.table
        return recipe.encode((table if whole else table.take(rows)).columns, gaps=Gaps())


def fingerprint(X: Any) -> str:
    """Tells whether a metric is later scored on the rows that it was learned from."""
    sample = X[:: max(1, X.shape[0] // 100)]
    values = np.asarray(sample.data if sparse.issparse(X) else sample, "<f4", order="C")
    return hashlib.sha256(f"{X.shape}".encode() + values.tobytes()).hexdigest()[:16]


def read_all(path: str, options: Reading) -> Table:
    """A whole file, with progress."""
    with console.working(f"Reading {display_name(path)}") as show:
        return read_table(path, options, lambda done: show(f"{done:.0%}" if done else "..."))


def split_names(given: list[str] | None) -> list[str]:
    """The values of a flag that can be repeated, and each part of those that have commas."""
    return [part.strip() for value in given or [] for part in {value, *value.split(",")}]


def columns_for(flag: str, given: list[str] | None, table: Table) -> list[str]:
    """The columns that such a flag names. A column's own name may contain a comma."""
    names = list(table.columns)
    parts = [[value] if locate(value, names) else value.split(",") for value in given or []]
    return [column_for(flag, part.strip(), table) for each in parts for part in each if part]


def row_ids(table: Table, column: str | None, first: int = 1) -> np.ndarray:
    """A column as typed, or else the rows' places."""
    return np.arange(first, first + len(table)) if column is None else table.texts(column)


def id_finder(ids: np.ndarray, column: str | None) -> RowIds:
    """Looks rows up by `row_ids`."""
    return RowIds([str(value) for value in ids.tolist()], column)


def with_columns(table: Table, roles: Roles) -> Table:
    """A dense matrix as a table, if the flags point at columns inside it."""
    wanted = [None if roles.labels else roles.label, roles.id, *split_names(roles.ignore)]
    inside = any(name and not locate(name, list(table.columns)) for name in wanted)
    return table.spread() if inside and not table.columns and _is_dense(table) else table


def _is_dense(table: Table) -> bool:
    return isinstance(table.matrix, np.ndarray)


def find_labels(table: Table, roles: Roles, column: str | None) -> Labels | None:
    """The labels of `--labels`, or of a column."""
    if roles.labels is not None:
        return labels_from_file(roles.labels, len(table), roles)
    return None if column is None else read_labels(table, column, roles)


def supervised(
    path: str,
    table: Table,
    task: Task,
    label: str | None,
    prepare: Callable[[], tuple[Any, str | None]],
) -> Dataset:
    """Attach labels, tuples and groups. `prepare` gives the source and the id column."""
    if sum(map(bool, (task.label or task.labels, task.pairs, task.triplets))) > 1:
        if task.pairs and task.triplets:
            raise ValueError("Give --pairs or --triplets, not both.")
        raise ValueError("Learn from labels or from tuples. Pass the label column to --ignore.")
    weak = task.pairs or task.triplets
    with naming(path):
        labels = None if weak else find_labels(table, task, label)
        source, id_column = prepare()
        groups = None
        if task.group is not None:
            groups = _groups(table, column_for("--group", task.group, table))
    ids, tuples = row_ids(table, id_column), None
    if weak:
        read = read_pairs if task.pairs else read_triplets
        tuples = read(weak, id_finder(ids, id_column), Reading(note=console.note))
    record: dict[str, Any] = {"id": id_column, "label": label, "columns": list(table.columns)}
    if labels is not None:
        record |= {"regression": labels.classes is None, "unlabeled": task.unlabeled}
    return Dataset(display_name(path), source, ids, labels, tuples, groups, record)


def _groups(table: Table, column: str) -> np.ndarray:
    texts = table.texts(column)
    if blank := int((texts == "").sum()):
        console.note(f"Rows with a blank {shown(column)} are each a group of their own: {blank:,}.")
    keys = objects([text or f"\0{i}" for i, text in enumerate(texts.tolist())])
    return np.unique(keys, return_inverse=True)[1]


def load_dataset(
    path: str, task: Task, files: Files, *, regression: bool | None = None, optional: bool = False
) -> Dataset:
    """The rows to learn from. Unless supervision is `optional`, its absence is an error."""
    text = (task.label, task.id, task.group, *split_names(task.categorical))
    options = reading(files, *text, *(USUAL_NAMES[:3] if task.label is None else ()))
    return as_dataset(path, read_all(path, options), task, regression=regression, optional=optional)


def as_dataset(
    path: str, table: Table, task: Task, *, regression: bool | None, optional: bool
) -> Dataset:
    """`load_dataset` for rows that have been read."""
    table = with_columns(table, task)
    with naming(path):
        if task.categorical and _is_dense(table):
            table = table.spread()
        ignored = columns_for("--ignore", task.ignore, table)
        named = {
            flag: column_for(flag, name, table)
            for flag, name in {
                "--label": task.label,
                "--id": task.id,
                "--group": task.group,
            }.items()
            if name is not None and not (flag == "--label" and task.labels)
        }
        label = named.get("--label")
        if label is not None and label in (named.get("--id"), *ignored):
            raise ValueError(f"column {shown(label)} is the label, so not for --id or --ignore.")
        if not (label or task.pairs or task.triplets or task.labels):
            free = {n: c for n, c in table.columns.items() if n not in [*ignored, *named.values()]}
            if (label := usual_label(replace(table, columns=free))) is None and not optional:
                raise ValueError(
                    "there is nothing to learn from. Name the column of classes with --label, "
                    "or give --labels, --pairs or --triplets."
                )
    # svmlight files count their features from 0 or from 1, and do not say which.
    first_index = int(table.open_ended and not (table.matrix.indices == 0).any())

    def prepare() -> tuple[Any, str | None]:
        if table.matrix is not None:
            check_matrix(table)
            return table.matrix[:, 1:] if first_index else table.matrix, named.get("--id")
        taken = {label, *ignored, *named.values()}
        features = find_features(
            table,
            [name for name in table.columns if name not in taken],
            console.note,
            numeric=columns_for("--numeric", task.numeric, table),
            categorical=columns_for("--categorical", task.categorical, table),
        )
        if "--id" in named or not features.ids:
            return features, named.get("--id")
        console.note(f"Rows are named by column {shown(features.ids[0])}; --id names another.")
        return features, features.ids[0]

    if task.regression is None:
        task = replace(task, regression=regression)
    data = supervised(path, table, task, label, prepare)
    return replace(data, record=data.record | {"first_index": first_index})
