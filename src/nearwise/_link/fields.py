"""Which columns of two tables are compared, and their cells in one form for both."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.notes import collected, inform, note
from nearwise.tables._cells import Cells
from nearwise.tables._names import find_columns, name_key, require_column
from nearwise.tables._table import Table
from nearwise.tables._text import is_missing, listed
from nearwise.tables.kinds import KINDS

if TYPE_CHECKING:
    import polars as pl

_MOST_FIELDS = 100
_LARGEST_EXACT = 2**53  # Larger whole numbers are codes, whose last digits a float would lose.
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|sku|key|ref)$|^id[\W_])|[a-z](Id|ID)$")
_MEASURED = ("boolean", "date", "duration", "number")
_DATES = ("date", "dmy", "mdy")
_STATED = ("text", "number", "boolean", *_DATES, "duration")


@dataclass(frozen=True)
class Field:
    """Columns of the left table, and those of the right one that hold the same thing.

    Cells are compared by their spelling if `is_spelled`, as names, dates and whole numbers are. If
    `scale` is set, they are also compared by the gap between their values, and it is a usual gap.
    """

    columns: tuple[Sequence[str], Sequence[str]]
    kinds: tuple[str, str] = ("text", "text")
    is_spelled: bool = True
    scale: float | None = None

    @property
    def name(self) -> str:
        """What the results call the field."""
        return " + ".join(self.columns[0])

    def read(self, table: Table, side: int) -> tuple[pl.Series, np.ndarray]:
        """The cells as text, which is empty for a blank, and as values, which may be NaN."""
        import polars as pl

        wanted, kind = self.columns[side], self.kinds[side]
        names = find_columns(wanted, table.columns)
        if lacking := [name for name, found in zip(wanted, names, strict=True) if found is None]:
            raise ValueError(
                f"The {('left', 'right')[side]} table lacks {listed(lacking)}, which the linker "
                f"compares. Its columns are {listed(table.columns, 12)}."
            )
        columns = [Cells(table, str(name)) for name in names]
        texts = pl.select(pl.concat_str(list(map(_texts, columns)), separator=" ")).to_series()
        if kind == "text":
            return texts, np.full(len(table), np.nan)
        values = _measure(columns[0], kind)
        # A value has one spelling, however each table wrote it. An unreadable cell keeps its own.
        usual = pl.Series(values).fill_nan(None)
        if kind in _DATES:
            usual = usual.floor().cast(pl.Int32, strict=False).cast(pl.Date)
        # A value that is compared only by its size has an empty spelling.
        dropped = r"\.0$" if self.is_spelled else ".+"
        usual = usual.cast(pl.String).str.replace(dropped, "")
        return usual.fill_null(texts), values


def choose_fields(
    tables: Sequence[Table], columns: Any, ignore: Collection[Any], kinds: Mapping[Any, str]
) -> tuple[Field, ...]:
    """Pair up the columns of one or two tables as `columns` says, and the others by name."""
    left, right = tables[0], tables[-1]
    names = list(dict.fromkeys(left.columns + right.columns))
    stated = {name_key(require_column("kinds", name, names)): k for name, k in kinds.items()}
    if unknown := sorted(set(stated.values()) - set(_STATED)):
        raise ValueError(f"kinds= has the kind {unknown[0]!r}. Choose from: {', '.join(_STATED)}.")
    if not isinstance(columns, Mapping):
        raise ValueError("columns must be a dict from left columns to right ones.")
    paired = [(_columns(a, left), _columns(b, right)) for a, b in columns.items()]
    ignored = {name_key(require_column("ignore", name, names)) for name in ignore}
    free = []
    for side, table in enumerate((left, right)):
        taken = {name for pair in paired for name in pair[side]}
        free.append([n for n in table.columns if n not in taken and name_key(n) not in ignored])
    namesakes = {a: b for a, b in zip(free[0], find_columns(*free), strict=True) if b is not None}
    ids = [
        a
        for a, b in namesakes.items()
        if name_key(a) not in stated and _numbers_rows(Cells(left, a), Cells(right, b))
    ]
    paired += [((a,), (b,)) for a, b in namesakes.items() if a not in ids]
    if not paired:
        raise ValueError(
            f"There are no columns to compare. The left table has {listed(left.columns)}, and the "
            f"right one has {listed(right.columns)}. Pair them up with columns=."
        )
    if len(paired) > _MOST_FIELDS:
        raise ValueError(f"At most {_MOST_FIELDS} columns are compared. Drop some with ignore=.")
    if ids:
        inform(f"Not compared, as it names the rows: {listed(ids)}. To compare it, use columns=.")
    alone = [a for a in free[0] if a not in namesakes]
    alone += [b for b in free[1] if b not in namesakes.values()]
    if alone:
        note(
            f"Not compared, as only one table has it: {listed(alone, 12)}. Pair it up with "
            "columns=, or confirm with ignore=."
        )
    return tuple(_field(pair, (left, right), stated) for pair in paired)


def _columns(wanted: Any, table: Table) -> tuple[str, ...]:
    several = wanted if isinstance(wanted, list | tuple) and wanted else [wanted]
    return tuple(require_column("columns", name, table.columns) for name in several)


def _numbers_rows(a: Cells, b: Cells) -> bool:
    """Whether a column is each table's own key, and not one that they share, like a tax number."""
    if _is_counter(a) and _is_counter(b):
        return True
    is_shared = a.table is not b.table and not set(a.distinct[0]).isdisjoint(b.distinct[0])
    return is_key(a) and is_key(b) and (name_key(a.name) == "id" or not is_shared)


def is_key(cells: Cells) -> bool:
    """Whether a column is named as an id, and has a text of its own in every row."""
    return bool(_KEY_NAME.search(cells.name)) and len(cells.counts()) == len(cells)


def _is_counter(cells: Cells) -> bool:
    numbers = [int(text) for text in cells.distinct[0] if text.isdecimal() and len(text) < 19]
    enough = 2 if is_key(cells) else 20
    return enough <= len(numbers) == len(cells) and max(numbers) - min(numbers) < 1.25 * len(cells)


def _field(columns: tuple[Any, Any], tables: Sequence[Table], stated: Mapping[str, str]) -> Field:
    if max(map(len, columns)) > 1:
        return Field(columns)
    sides = [Cells(table, name) for table, (name,) in zip(tables, columns, strict=True)]
    given = [stated.get(name_key(cells.name)) for cells in sides]
    first, second = given[0] or given[1], given[1] or given[0]
    if first is None or second is None:
        found = {_kind_of(cells) for cells in sides if cells.counts()}
        # One table may write 1 and 0 where the other writes yes and no.
        found = {"boolean"} if found == {"boolean", "number"} else found
        first = second = found.pop() if len(found) == 1 else "text"
    if "text" in (first, second):
        return Field(columns)
    with collected():
        values = np.concatenate(list(map(_measure, sides, (first, second))))
    values = np.sort(values[~np.isnan(values)])
    if np.abs(values).max(initial=0) > _LARGEST_EXACT:
        return Field(columns)
    # A usual gap is that between a value of the lower half and its counterpart in the upper.
    half = len(values) // 2
    gap = float(np.median(values[-half:] - values[:half])) if half else 0.0
    is_spelled = first in _DATES or (first == "number" and bool((values % 1 == 0).all()))
    return Field(columns, (first, second), is_spelled, gap or 1.0)


def _kind_of(cells: Cells) -> str:
    return next((kind for kind in _MEASURED if KINDS[kind].suits(cells)), "text")


def _texts(cells: Cells) -> pl.Series:
    import polars as pl

    texts, places = cells.distinct
    return pl.Series(["" if is_missing(text) else text for text in texts], dtype=pl.String)[places]


def _measure(cells: Cells, kind: str) -> np.ndarray:
    """One number for each cell. Each table is read in its own format."""
    if not cells.counts():
        return np.full(len(cells), np.nan)
    cells = cells.spelled(KINDS[kind].spelling(cells))
    values = KINDS[kind].read(cells).to_physical().cast(float).to_numpy()
    return values / {"duration": 1e6, "number": 1, "boolean": 1}.get(kind, 86400e6)
