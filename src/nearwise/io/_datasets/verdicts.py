"""Reading a person's verdicts on pairs of records, for a `Deduplicator`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from nearwise.io._errors import FilePath, naming
from nearwise.io._pairs.answers import read_answers
from nearwise.io._pairs.ids import IdLookup, NamedRows, columns_by_role, read_id_table
from nearwise.io._pairs.tuples import VERDICT, check_columns, judged_rows
from nearwise.io._saved import saved_kind

if TYPE_CHECKING:  # Reading a file must not wait for scikit-learn to be imported.
    from nearwise._dedupe.deduplicator import Deduplicator


def read_verdicts(
    path: FilePath, records: NamedRows | Deduplicator
) -> tuple[np.ndarray, np.ndarray]:
    """Read verdicts as `Deduplicator.judge` takes them: ``(pairs of ids, same)``.

    The file is a review sheet with yes or no in the column "same", or any table of two ids and
    perhaps a verdict, or the answers that ``nearwise teach`` keeps. `records` is a fitted
    deduplicator, or what `read_records` gave.
    """
    ids = records.ids
    if saved_kind(path) == "answers":
        if not isinstance(records, NamedRows):
            records = NamedRows(records._state.table, records.id_column)
        positions, same = read_answers(path, records)
        return ids[positions], same
    with naming(path):
        table = read_id_table(path, IdLookup(ids.tolist()))
        # The other columns of a sheet are only there for the person to read.
        names, _ = columns_by_role(table, {"left"}, {"right"}, VERDICT)
        check_columns(table, names, [], 2, "two ids")
        same = np.ones(len(table), bool)
        if len(names) == 3:
            table, same = judged_rows(table, names[2])
    return np.column_stack([table.texts(name) for name in names[:2]]), same
