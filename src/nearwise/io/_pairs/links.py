"""Reading the pairs of records that are known to match, or known not to."""

import numpy as np

from nearwise._core.notes import note
from nearwise.io._errors import FilePath, naming
from nearwise.io._pairs.answers import is_answer_file, read_answers
from nearwise.io._pairs.columns import columns_to_read, names_verdicts, read_id_table, read_verdicts
from nearwise.io._pairs.ids import Ids, NamedRows, find_places
from nearwise.tables._names import name_key
from nearwise.tables._table import Table
from nearwise.tables._text import listed


def read_links(
    path: FilePath, left: NamedRows, right: NamedRows | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Read known pairs of records as `Linker.fit` takes them: ``(pairs, same)``.

    `left` and `right` come from `read_records`. Each row of the file has a left id, a right id,
    and 1 or 0 for a match or not. If there are only two columns, all are matches. Records without
    ids are named by their row numbers, as in `read_pairs`. The answers that `nearwise teach` keeps
    are such a file.
    """
    if is_answer_file(path):
        return read_answers(path, left, right)
    sides = left, left if right is None else right
    with naming(path):
        table = read_id_table(path, Ids([*sides[0].ids, *sides[1].ids]))
        names, verdict = _columns(table)
        same = np.ones(len(table), bool)
        if verdict is not None:
            table, same = read_verdicts(table, verdict)
        known = {name: Ids(side._ids_or_count) for name, side in zip(names, sides, strict=True)}
        return find_places(table, known, "pairs", [side.name for side in sides]), same


def _columns(table: Table) -> tuple[list[str], str | None]:
    """The columns of left and right ids, and that of the verdicts if there is one."""
    # A column of verdicts that nobody filled in must not turn all its pairs into matches.
    names = [n for n in columns_to_read(table) if names_verdicts(n) or any(table.texts(n))]
    if len(names) < 2:
        raise ValueError(f"the columns are {listed(table.columns)}, but each row needs two ids.")
    verdict = next(filter(names_verdicts, names), names[2]) if len(names) > 2 else None
    left, right, *unread = (name for name in names if name != verdict)
    if unread:
        note(f"Only two ids and a verdict are read from the pairs, so not {listed(unread)}.")
    if "right" in name_key(left) and "left" in name_key(right):
        left, right = right, left
    return [left, right], verdict
