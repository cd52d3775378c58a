"""`TypedColumns`: the columns that a filter can name, each read at most once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearwise._core.notes import Note
from nearwise.tables._names import find_columns
from nearwise.tables._schema import Column, Schema
from nearwise.tables._table import Table

if TYPE_CHECKING:
    import polars as pl


class TypedColumn(NamedTuple):
    """A column's `values`, and the `cells` that they were read from.

    Times with a zone also have a `wall_clock`: what each cell's own clock showed. `notes` tell of
    cells that count as blank, and `column` is the schema's entry, unless all cells are blank.
    """

    values: pl.Series
    cells: pl.Series
    wall_clock: pl.Series | None = None
    column: Column | None = None
    notes: Sequence[Note] = ()

    @classmethod
    def read(cls, schema: Schema, table: Table, name: str) -> TypedColumn:
        """Read a column as the schema says or, if the schema lacks it, as its cells suggest."""
        import polars as pl

        cells = table[name]
        (known,) = find_columns([name], [column.name for column in schema.columns])
        if known is None:
            others = [other for other in table.columns if other != name]
            schema, known = Schema.infer(table, ignore=others)[0], name
        if known not in schema:
            return cls(pl.Series(name).clear(len(table)), cells)
        values, notes = schema.read(table, known)
        if values.dtype == pl.String and not is_text(cells) and cells.dtype != pl.Binary:
            # To a metric, store 12 is a category. To SQL it is still a number, and more than 9.
            values = cells
        elif is_text(cells) and values.dtype.is_float() and (values.abs() >= 2**53).any():
            # As floats, whole numbers of over 15 digits would lose their last ones.
            whole = cells.cast(str).str.strip_chars().cast(pl.Int128, strict=False)
            values = whole if whole.count() == values.count() else values
        is_zoned = getattr(values.dtype, "time_zone", None)
        wall_clock = schema.read(table, known, local=True)[0] if is_zoned else None
        return cls(values, cells, wall_clock, schema[known], notes)


class TypedColumns:
    """Some rows as values that compare as a person expects: "$9" is less than "$10".

    Keep this object for as long as its rows stay the same, and later filters read nothing again.
    """

    def __init__(
        self, count: int, names: Sequence[str], read: Callable[[str], TypedColumn]
    ) -> None:
        self.count, self.names, self.read = count, names, cache(read)

    @classmethod
    def of(cls, schema: Schema, table: Table) -> TypedColumns:
        """The columns of a table in memory."""
        return cls(len(table), table.columns, lambda name: TypedColumn.read(schema, table, name))

    def take(self, positions: np.ndarray) -> TypedColumns:
        """Some of the rows, whose cells mean just what they do among all."""

        def read(name: str) -> TypedColumn:
            values, cells, clock, column, _ = self.read(name)
            clock = None if clock is None else clock.gather(positions)
            return TypedColumn(values.gather(positions), cells.gather(positions), clock, column)

        return TypedColumns(len(positions), self.names, read)


def is_text(cells: pl.Series) -> bool:
    """Whether cells are stored as text, in any of Polars' three ways."""
    return cells.dtype.base_type().__name__ in ("String", "Categorical", "Enum")
