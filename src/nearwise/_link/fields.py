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
from nearwise.tables._ids import has_row_index_name, is_id
from nearwise.tables._names import find_columns, name_key, require_column
from nearwise.tables._schema import Column, Schema
from nearwise.tables._table import Table
from nearwise.tables._text import MISSING, listed

if TYPE_CHECKING:
    import polars as pl

_MOST_FIELDS = 100  # Time and memory grow with the fields, and no record needs more to be known.
_LARGEST_EXACT = 2**53  # Larger whole numbers are codes, whose last digits a float would lose.
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|sku|key|ref)$|^id[\W_])|[a-z](Id|ID)$")
_SAMPLE = 2000  # Rows that decide a column's kind. More would rarely change it, and are slow.
# What people type when a form will not take a blank. Any other filler is so common that it counts
# for little, but these would mislead even where only a few records have them.
_PLACEHOLDER = (
    r"^[\[(<]?(unknown|unk|missing|undefined|unspecified|no data|tb[acd]|x{3,}|#\w+[!?]"
    r"|not (known|given|available|applicable|provided|specified)|[0 ()+/-]{5,}|[9 ()+/-]{8,}"
    r"|1900-01-01|1899-12-3[01]|0001-01-01|1970-01-01|9999-12-31)[\])>]?$"
)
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
        texts, values = self.as_typed(table), np.full(len(table), np.nan)
        if self.kind != "text":
            values = _values(self.schemas[side], table)
            # A value has one spelling, however it was written. An unreadable cell keeps its own.
            usual = pl.Series(values).fill_nan(None)
            if self.kind in DATES:
                usual = usual.floor().cast(pl.Int32, strict=False).cast(pl.Date)
            # A value that is compared only by its size has an empty spelling.
            dropped = r"\.0$" if self.is_spelled else ".+"
            texts = usual.cast(pl.String).str.replace(dropped, "").fill_null(texts)
        is_blank = are_placeholders(texts)
        return texts.set(is_blank, ""), np.where(is_blank.to_numpy(), np.nan, values)

    @staticmethod
    def as_typed(selected: Table) -> pl.Series:
        """The cells of what `select` gave as text, with spaces between several columns."""
        import polars as pl

        parts = []
        for name in selected.columns:
            distinct, places = Cells(selected, name).distinct
            parts.append(pl.Series(distinct, dtype=pl.String).gather(places))
        return pl.select(pl.concat_str(parts, separator=" ").str.strip_chars()).to_series()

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
    paired += [((a,), (b,)) for a, b in namesakes.items()]
    ids = [
        a
        for a, b in namesakes.items()
        if name_key(a) not in stated and _is_own_id(tables, (a, b), paired)
    ]
    paired = [pair for pair in paired if pair[0][0] not in ids]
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
    # The schema's notes are about what a metric would learn from, so they are not passed on.
    samples = [table[:: len(table) // _SAMPLE + 1] for table in tables]
    schemas = [
        Schema.infer(sample, ignore=[n for n in sample.columns if name_key(n) in stated])[0]
        for sample in samples
    ]
    return tuple(_field(pair, sides, (schemas[0], schemas[-1]), stated) for pair in paired)


def are_placeholders(texts: pl.Series) -> pl.Series:
    """Which texts stand for "no value", and so say nothing about a record. Dates are ISO dates."""
    lowered = texts.str.to_lowercase()
    return lowered.is_in(MISSING - {""}) | lowered.str.contains(_PLACEHOLDER)


def is_key(cells: Cells) -> bool:
    """Whether a column is named as a record's key, and has a text of its own in every row."""
    return bool(_KEY_NAME.search(cells.name)) and len(cells.counts()) == len(cells)


def _named(wanted: Any, table: Table) -> tuple[str, ...]:
    several = wanted if isinstance(wanted, list | tuple) and wanted else [wanted]
    return tuple(require_column("columns", name, table.columns) for name in several)


def _is_own_id(tables: Sequence[Table], names: Sequence[str], paired: Sequence[tuple]) -> bool:
    """Whether a column is each table's own key, and not one that they share, like a tax number."""
    own = [(table, name, table.frame[name]) for table, name in zip(tables, names, strict=False)]
    if any(cells.n_unique() < len(cells) for *_, cells in own):
        return False
    are_counters = all(_is_counter(table, name) for table, name, _ in own)
    if not (are_counters or all(is_key(Cells(table, name)) for table, name, _ in own)):
        return False
    if len(tables) == 1 or name_key(names[0]) == "id":
        return True
    keys = (table.texts(name).astype(str) for table, name, _ in own)
    _, i, j = np.intersect1d(*keys, return_indices=True)
    if len(i) == 0 or not are_counters:
        return len(i) == 0
    # Any two counters have numbers in common. They are one key only if the rows with the same
    # number also agree in some other column, at least halfway from chance to always.
    left, right = tables[0][i[:_SAMPLE]], tables[1][j[:_SAMPLE]]
    others = [(a[0], b[0]) for a, b in paired if a[0] != names[0]]
    for a, b in others:
        one, other = (t.texts(name).astype(str) for t, name in ((left, a), (right, b)))
        by_chance = np.mean(one == np.random.default_rng(0).permutation(other))
        if np.mean(np.char.lower(one) == np.char.lower(other)) > (1 + by_chance) / 2:
            return False
    return bool(others)


def _is_counter(table: Table, name: str) -> bool:
    """Whether a column of distinct cells counts the rows, or is a frame's saved index."""
    cells = Cells(table, name)
    if not (cells.is_numeric or cells.has_type("String")):
        return False
    # Ids with wide gaps, such as phone numbers, belong to the thing and not to the table.
    span = np.ptp(cells.series.cast(float, strict=False).to_numpy())  # NaN, given a word.
    return (span < 1.25 * len(cells) or has_row_index_name(cells)) and is_id(cells, "number")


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
    try:
        both = zip(own, (a, b), kinds, strict=True)
        typed = tuple(Schema.infer(table, {name: str(kind)})[0] for table, name, kind in both)
        values = np.concatenate(list(map(_values, typed, own)))
    except ValueError:
        if any(given):
            raise
        return as_text  # Cells such as 01/02/03 have no sure value, but still have a spelling.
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


def _values(schema: Schema, table: Table) -> np.ndarray:
    """The one column of `schema` as floats: dates in days, and durations in seconds."""
    import polars as pl

    # An unreadable cell is compared by its spelling, so the notes that call it blank do not hold.
    values, _ = schema.read(table, schema.columns[0].name)
    if values.dtype == pl.Duration:
        return values.dt.total_microseconds().cast(float).to_numpy() / 1e6
    days = 86_400e6 if values.dtype == pl.Datetime else 1
    return values.to_physical().cast(float).to_numpy() / days
