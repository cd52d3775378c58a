"""Noticing that rows come in groups which share their label, such as one patient's visits."""

from numbers import Integral
from typing import Any

import numpy as np

from nearwise._core.checks import as_matrix
from nearwise._core.notes import collected, inform, note
from nearwise._predict.copies import originals
from nearwise.tables._frames import as_table, is_table
from nearwise.tables._survey import survey
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import shown

_FEWEST_GROUPS = 10
_MOST_ROWS = 20_000


def warn_of_leaks(table: Table, target: Target) -> None:
    """Suggest groups if some column has many values, and each value's rows have one label."""
    rows = np.flatnonzero(target.known)[:_MOST_ROWS]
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
            note(
                f"Rows with the same {shown(column.name)} have the same label, so a fold's rows "
                "can find their own twins, and the scores may be too good. To keep such rows in "
                "one fold, name that column with groups=."
            )
            return


def copy_groups(X: Any, target: Target, cv: Any) -> np.ndarray | None:
    """Groups that keep each row in one fold with its copies, if any row was entered twice.

    Folds that the caller has chosen are left as they are.
    """
    if not isinstance(cv, Integral):
        return None
    values = _cell_numbers(as_table(X)) if is_table(X) else as_matrix(X, finite=False)
    first = originals(values, target.values, target.known)
    copies = np.count_nonzero(first != np.arange(len(first)))
    if copies == 0 or target.known.sum() - copies < int(cv):
        return None
    inform(f"Rows that repeat another, and stay in its fold: {copies:,}.")
    return first


def _cell_numbers(table: Table) -> np.ndarray:
    """Numbers that are equal where cells are. Ids are left out, since a copy may have its own."""
    with collected():
        ids = [name for name, reason in survey(table).left_out.items() if reason == "id"]
    columns = [column for column in table.frame if column.name not in ids] or list(table.frame)
    return np.column_stack([column.hash().rank("dense").to_numpy() for column in columns])
