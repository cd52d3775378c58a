"""`Field`: columns of two tables that are compared, and their cells in one form for both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise.tables._cells import Cells
from nearwise.tables._names import find_columns
from nearwise.tables._schema import Column, Schema
from nearwise.tables._table import Table
from nearwise.tables._text import INVISIBLE, MISSING, NO_VALUE, listed

if TYPE_CHECKING:
    import polars as pl

# What people type when a form will not take a blank. Any other filler is so common that it counts
# for little, but these would mislead even where only a few records have them.
_PLACEHOLDER = (
    rf"^[\[(<]?({NO_VALUE}|unk|x{{3,}}|#\w+[!?]|[0 ()+/-]{{5,}}|[9 ()+/-]{{8,}}"
    r"|1900-01-01|1899-12-3[01]|0001-01-01|1970-01-01|9999-12-31)[\])>]?$"
)
DATES = ("date", "dmy", "mdy")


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
            values = values_of(self.schemas[side], table)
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
            if (cells := selected.frame[name]).dtype == pl.String:  # This spares a loop in Python.
                cells = cells.fill_null("").str.replace_all(INVISIBLE.pattern, "")
                parts.append(cells.str.replace_all("\xa0", " ", literal=True).str.strip_chars())
            else:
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
            schemas = tuple(map(schema_of, saved["columns"], saved["kinds"]))
        return cls(schemas, saved["is_spelled"], saved["scale"])


def are_placeholders(texts: pl.Series) -> pl.Series:
    """Which texts stand for "no value", and so say nothing about a record. Dates are ISO dates."""
    lowered = texts.str.to_lowercase()
    return lowered.is_in(MISSING - {""}) | lowered.str.contains(_PLACEHOLDER)


def schema_of(names: Sequence[str], kind: str) -> Schema:
    """A schema of columns that have one kind, and whose spelling is still open."""
    return Schema(tuple(Column(name, kind) for name in names))


def values_of(schema: Schema, table: Table) -> np.ndarray:
    """The one column of `schema` as floats: dates in days, and durations in seconds."""
    import polars as pl

    # An unreadable cell is compared by its spelling, so the notes that call it blank do not hold.
    values, _ = schema.read(table, schema.columns[0].name)
    if values.dtype == pl.Duration:
        return values.dt.total_microseconds().cast(float).to_numpy() / 1e6
    days = 86_400e6 if values.dtype == pl.Datetime else 1
    return values.to_physical().cast(float).to_numpy() / days
