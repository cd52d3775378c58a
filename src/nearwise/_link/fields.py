"""Which columns of two tables are compared, and their cells in one form for both."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import inform, note
from nearwise.tables._cells import Cells
from nearwise.tables._names import find_columns, name_key, require_column
from nearwise.tables._schema import Column, Schema
from nearwise.tables._table import Table
from nearwise.tables._text import MISSING, listed

if TYPE_CHECKING:
    import polars as pl

_MOST_FIELDS = 100  # Time and memory grow with the fields, and no record needs more to be known.
_LARGEST_EXACT = 2**53  # Larger whole numbers are codes, whose last digits a float would lose.
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|sku|key|ref)$|^id[\W_])|[a-z](Id|ID)$")
DATES = ("date", "dmy", "mdy")
_KINDS = ("text", "number", "boolean", *DATES, "duration")


@dataclass(frozen=True)
class Field:
    """Columns of the left table, and those of the right one that hold the same thing.

    Cells are compared by their spelling if `is_spelled`, as names, dates and whole numbers are. If
    `scale` is set, they are also compared by the gap between their values, and it is a usual gap.
    """

    schemas: tuple[Schema, ...]  # For the left table and the right one, only this field's columns.
    is_spelled: bool = True
    scale: float | None = None

    @property
    def columns(self) -> list[list[str]]:
        """The names of the left columns, and of the right ones."""
        return [[column.name for column in schema.columns] for schema in self.schemas]

    @property
    def name(self) -> str:
        """What the results call the field."""
        return " + ".join(self.columns[0])

    @property
    def kind(self) -> str:
        """The kind of the left cells. That of the right ones differs at most in a date's order."""
        return self.schemas[0].columns[0].kind

    def select(self, table: Table, side: int) -> Table:
        """The field's columns of the left (0) or the right (1) table, under the field's names."""
        wanted = self.columns[side]
        names = find_columns(wanted, table.columns)
        if lacking := [name for name, found in zip(wanted, names, strict=True) if found is None]:
            raise ValueError(
                f"The {('left', 'right')[side]} table lacks {listed(lacking)}, which the linker "
                f"compares. Its columns are {listed(table.columns, 12)}."
            )
        found = {name: table.frame[str(own)] for name, own in zip(wanted, names, strict=True)}
        return replace(table, frame=table.frame.select(**found))

    def read(self, table: Table, side: int) -> tuple[pl.Series, np.ndarray]:
        """The cells as text, which is empty for a blank, and as values, which may be NaN."""
        import polars as pl

        table = self.select(table, side)
        parts = [_texts(table, name) for name in table.columns]
        texts = pl.select(pl.concat_str(parts, separator=" ")).to_series()
        if self.kind == "text":
            return texts, np.full(len(table), np.nan)
        values = _values(self.schemas[side], table)
        # A value has one spelling, however each table wrote it. An unreadable cell keeps its own.
        usual = pl.Series(values).fill_nan(None)
        if self.kind in DATES:
            usual = usual.floor().cast(pl.Int32, strict=False).cast(pl.Date)
        # A value that is compared only by its size has an empty spelling.
        dropped = r"\.0$" if self.is_spelled else ".+"
        return usual.cast(pl.String).str.replace(dropped, "").fill_null(texts), values

    def to_json(self) -> dict[str, Any]:
        """The field as JSON values."""
        return vars(self) | {"schemas": [schema.to_json() for schema in self.schemas]}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Field:
        """The field that gave these values. Version 1 had names and kinds in place of schemas."""
        if "schemas" in saved:
            schemas = tuple(map(Schema.from_json, saved["schemas"]))
        else:
            schemas = tuple(map(_schema_of, saved["columns"], saved["kinds"]))
        return cls(schemas, saved["is_spelled"], saved["scale"])


def choose_fields(
    tables: Sequence[Table], columns: Any, ignore: Collection[Any], kinds: Mapping[Any, str]
) -> tuple[Field, ...]:
    """Pair up the columns of one or two tables as `columns` says, and the others by name."""
    left, right = sides = tables[0], tables[-1]
    names = list(dict.fromkeys(left.columns + right.columns))
    stated = {name_key(require_column("kinds", name, names)): k for name, k in kinds.items()}
    if unknown := sorted(set(stated.values()) - set(_KINDS)):
        text = "{kinds=} has the kind {kind!r}. Choose from: {known}."
        raise ValueError(Message(text, kind=unknown[0], known=", ".join(_KINDS)))
    if not isinstance(columns, Mapping):
        raise ValueError(Message("{columns=} must be a dict from left columns to right ones."))
    paired = [(_named(a, left), _named(b, right)) for a, b in columns.items()]
    ignored = {name_key(require_column("ignore", name, names)) for name in ignore}
    free = []
    for side, table in enumerate(sides):
        taken = {name for pair in paired for name in pair[side]}
        free.append([n for n in table.columns if n not in taken and name_key(n) not in ignored])
    namesakes = {a: b for a, b in zip(free[0], find_columns(*free), strict=True) if b is not None}
    # The schema's notes are about what a metric would learn from, so they are not passed on.
    schemas = [Schema.infer(table)[0] for table in tables]
    ids = [
        a
        for a, b in namesakes.items()
        if name_key(a) not in stated and _is_own_id(tables, schemas, (a, b))
    ]
    paired += [((a,), (b,)) for a, b in namesakes.items() if a not in ids]
    if not paired:
        text = (
            "There are no columns to compare. The left table has {left}, and the right one has "
            "{right}. Pair them up with {columns=}."
        )
        raise ValueError(Message(text, left=listed(left.columns), right=listed(right.columns)))
    if len(paired) > _MOST_FIELDS:
        text = "At most {most} columns are compared. Drop some with {ignore=}."
        raise ValueError(Message(text, most=_MOST_FIELDS))
    if ids:
        text = "Not compared, as it names the rows: {names}. To compare it, use {columns=}."
        inform(Message(text, names=listed(ids)))
    alone = [a for a in free[0] if a not in namesakes]
    alone += [b for b in free[1] if b not in namesakes.values()]
    if alone:
        text = (
            "Not compared, as only one table has it: {names}. Pair it up with {columns=}, or "
            "confirm with {ignore=}."
        )
        note(Message(text, names=listed(alone, 12)))
    return tuple(_field(pair, sides, (schemas[0], schemas[-1]), stated) for pair in paired)


def is_key(cells: Cells) -> bool:
    """Whether a column is named as a record's key, and has a text of its own in every row."""
    return bool(_KEY_NAME.search(cells.name)) and len(cells.counts()) == len(cells)


def _named(wanted: Any, table: Table) -> tuple[str, ...]:
    several = wanted if isinstance(wanted, list | tuple) and wanted else [wanted]
    return tuple(require_column("columns", name, table.columns) for name in several)


def _is_own_id(tables: Sequence[Table], schemas: Sequence[Schema], names: Sequence[str]) -> bool:
    """Whether a column is each table's own key, and not one that they share, like a tax number."""
    keys = []
    for table, schema, name in zip(tables, schemas, names, strict=False):
        keys.append(_texts(table, name))
        is_id = name in schema.named("id") or is_key(Cells(table, name))
        if not is_id or keys[-1].n_unique() < len(table):
            return False
    # Two tables that each count their rows have the same numbers, whatever the rows hold.
    numbers = [key.str.to_integer(strict=False).to_numpy() for key in keys]
    are_counters = all(np.ptp(each) < 1.25 * len(each) for each in numbers)
    is_shared = len(keys) == 2 and keys[0].is_in(keys[1].implode()).any()
    return are_counters or name_key(names[0]) == "id" or not is_shared


def _field(
    names: Sequence[Sequence[str]],
    tables: Sequence[Table],
    schemas: Sequence[Schema],
    stated: Mapping[str, str],
) -> Field:
    """The field of these columns: text, unless one column of each table has a measured kind."""
    as_text = Field(tuple(_schema_of(each, "text") for each in names))
    if max(map(len, names)) > 1:
        return as_text
    (a,), (b,) = names
    given = stated.get(name_key(a)), stated.get(name_key(b))
    kinds = [given[0] or given[1], given[1] or given[0]]
    if not any(given):
        found = {s[n].kind for s, n in zip(schemas, (a, b), strict=True) if n in s}
        found = {"number" if kind == "place" else kind for kind in found}
        # One table may write 1 and 0 where the other writes yes and no.
        found = {"boolean"} if found == {"boolean", "number"} else found
        kinds = [found.pop()] * 2 if len(found) == 1 else []
    if not kinds or not set(kinds) <= set(_KINDS[1:]):
        return as_text
    own = [as_text.select(table, side) for side, table in enumerate(tables)]
    typed = tuple(
        Schema.infer(table, {name: str(kind)})[0]
        for table, name, kind in zip(own, (a, b), kinds, strict=True)
    )
    values = np.concatenate(list(map(_values, typed, own)))
    values = np.sort(values[~np.isnan(values)])
    if np.abs(values).max(initial=0) > _LARGEST_EXACT:
        return as_text
    # A usual gap is that between a value of the lower half and its counterpart in the upper.
    half = len(values) // 2
    gap = float(np.median(values[-half:] - values[:half])) if half else 0.0
    is_spelled = kinds[0] in DATES or (kinds[0] == "number" and bool((values % 1 == 0).all()))
    return Field(typed, is_spelled, gap or 1.0)


def _schema_of(names: Sequence[str], kind: str) -> Schema:
    return Schema(tuple(Column(name, kind) for name in names))


def _texts(table: Table, name: str) -> pl.Series:
    """A column's cells as text, in which each usual way to write "no value" is empty."""
    import polars as pl

    texts = pl.Series(table.texts(name), dtype=pl.String)
    return texts.set(texts.str.to_lowercase().is_in(MISSING), "")


def _values(schema: Schema, table: Table) -> np.ndarray:
    """The one column of `schema` as floats: dates in days, and durations in seconds."""
    import polars as pl

    # An unreadable cell is compared by its spelling, so the notes that call it blank do not hold.
    values, _ = schema.read(table, schema.columns[0].name)
    if values.dtype == pl.Duration:
        return values.dt.total_microseconds().cast(float).to_numpy() / 1e6
    days = 86_400e6 if values.dtype == pl.Datetime else 1
    return values.to_physical().cast(float).to_numpy() / days
