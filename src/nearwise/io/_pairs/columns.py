"""What every table of ids has in common: a header that may be absent, and words for verdicts."""

from dataclasses import replace

import numpy as np

from nearwise._core.notes import note
from nearwise.io._errors import FilePath
from nearwise.io._pairs.ids import Ids
from nearwise.io._read import read_table
from nearwise.io._sheets.names import distinct_names
from nearwise.tables._names import name_key
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, shown

FIRST_COLUMNS = range(1, 21)
"""The positions of the columns that are kept as typed, so that the id 007 does not become 7."""

_SIMILAR = {"1", "+1", "1.0", "true", "yes", "y", "same", "similar", "alike", "match"}
_DIFFERENT = {"0", "-1", "0.0", "-1.0", "false", "no", "n", "different", "dissimilar"}
_VERDICTS = {"similar", "issimilar", "same", "alike", "match", "ismatch", "label", "y"}
_OPPOSITE = {"different", "isdifferent", "dissimilar", "isdissimilar"}


def read_id_table(path: FilePath, known: Ids) -> Table:
    """Ids look like anything, so the first row is taken as the header unless it holds ids."""
    table = read_table(path, header=False, text=FIRST_COLUMNS)
    if table.matrix is not None:
        return table.as_columns()
    if table.source.has_header or len(table) == 1:
        return table
    first = first_row(table)
    # pandas writes the header 0,1,2, which could also be a triplet of row numbers from 0.
    is_count = first == [str(i) for i in range(len(first))] and "0" not in known
    if is_count and known.are_places:
        raise ValueError("the first row, 0,1,2, could be names or data. Name the columns.")
    if not is_count and any(cell in known or cell.isdecimal() for cell in first):
        return table
    return with_header(table)


def first_row(table: Table) -> list[str]:
    """The cells that may turn out to be a header."""
    return [as_text(cell) for cell in table.frame.row(0)]


def with_header(table: Table) -> Table:
    """The table less its first row, which now names the columns."""
    names = dict(zip(table.columns, distinct_names(first_row(table)), strict=True))
    return replace(table, frame=table.frame.rename(names)).with_source(has_header=True)[1:]


def columns_to_read(table: Table) -> list[str]:
    """A name that starts with an underscore marks a column of the writer's own records."""
    return [name for name in table.columns if not name.startswith("_")]


def names_verdicts(name: str) -> bool:
    """Whether a column's name, such as "same" or "different", says that it holds verdicts."""
    return name_key(name) in _VERDICTS | _OPPOSITE


def read_verdicts(table: Table, verdict: str) -> tuple[Table, np.ndarray]:
    """The rows that have a verdict, and whether each says "alike"."""
    judged = table.texts(verdict) != ""
    if not judged.any():
        raise ValueError(f"no pair has a verdict in the column {shown(verdict)}.")
    if not judged.all():
        note(f"Pairs without a verdict were passed over: {(~judged).sum():,}.")
        table = table[judged]
    marks = [text.casefold() for text in table.texts(verdict)]
    for row, mark in zip(table.rows, marks, strict=True):
        if mark not in _SIMILAR and mark not in _DIFFERENT:
            raise ValueError(
                f"row {row}, column {shown(verdict)}: {shown(mark)} is not a verdict. Write 1, "
                "yes or similar for rows that are alike, and 0, -1, no or different for others."
            )
    alike = np.array([mark in _SIMILAR for mark in marks])
    if name_key(verdict) in _OPPOSITE:
        alike = ~alike
    return table, alike
