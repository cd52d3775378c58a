"""Noticing rows that would give away each other's labels: copies, or one patient's visits."""

from numbers import Integral
from typing import Any

import numpy as np

from nearwise._core.copies import originals
from nearwise._core.messages import Message
from nearwise._core.notes import inform, note
from nearwise.constraints._folds import row_folds
from nearwise.tables._rows import Matrix
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import shown

# Fewer groups than this can share their labels by chance.
_FEWEST_GROUPS = 10
# Every column is sorted, so more rows would cost time, and a leak shows in far fewer.
_MOST_ROWS = 20_000


def warn_of_label_leakage(table: Table, target: Target) -> None:
    """Suggest groups if some column has many values, and each value's rows have one label."""
    rows = np.flatnonzero(target.known)[:_MOST_ROWS]
    # Copies share every column, and `folds_with_copies` already keeps them together.
    first = originals(_cell_numbers(table[rows]), target.values[rows], np.ones(len(rows), bool))
    rows = rows[np.unique(first)]
    labels = np.unique(target.values[rows], return_inverse=True)[1]
    chance = float(np.sum((np.bincount(labels) / len(labels)) ** 2))
    fewest = _FEWEST_GROUPS if target.regression else max(_FEWEST_GROUPS, 2 * labels.max() + 3)
    for column in table.frame[rows]:
        if column.dtype.is_nested() or not fewest <= column.n_unique() <= 0.75 * len(rows):
            continue
        values = column.rank("dense").fill_null(0).to_numpy()
        order = np.argsort(values, kind="stable")
        same_value = (np.diff(values[order]) == 0) & (values[order][1:] > 0)
        agree = (np.diff(labels[order]) == 0)[same_value]
        # Labels follow a measurement in long runs, but they jump from one name to the next.
        changes = (np.diff(labels[order]) != 0)[~same_value]
        is_name = not column.dtype.is_numeric() or changes.mean() > (1 - chance) / 2
        if is_name and len(agree) >= _FEWEST_GROUPS and 1 - agree.mean() <= (1 - chance) / 20:
            text = (
                "Rows with the same {name} have the same label, so a fold's rows can find their "
                "own twins, and the scores may be too good. To keep such rows in one fold, name "
                "that column with {groups=}."
            )
            note(Message(text, name=shown(column.name)))
            return


def folds_with_copies(rows: Table | Matrix, target: Target, cv: Any, random_state: Any) -> Any:
    """Folds of the labelled rows in which each row stays with its copies.

    It is `cv` itself if no row was entered twice, or if the caller has chosen the folds.
    """
    if not isinstance(cv, Integral):
        return cv
    values = _cell_numbers(rows) if isinstance(rows, Table) else rows.values
    first = originals(values, target.values, target.known)[target.known]
    distinct, which = np.unique(first, return_inverse=True)
    if not int(cv) <= len(distinct) < len(first):
        return cv
    inform(f"Rows that repeat another, and stay in its fold: {len(first) - len(distinct):,}.")
    classes = None if target.regression else target.values[distinct]
    folds = row_folds(len(distinct), int(cv), classes, None, random_state)
    return [[np.flatnonzero(np.isin(which, side)) for side in fold] for fold in folds]


def _cell_numbers(table: Table) -> np.ndarray:
    """Numbers that are equal where cells are. Ids are left out, since a copy may have its own."""
    ids = Schema.infer(table)[0].named("id")
    columns = [column for column in table.frame if column.name not in ids] or list(table.frame)
    return np.column_stack([column.hash().rank("dense").to_numpy() for column in columns])
