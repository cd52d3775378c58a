"""`TypedColumns`: the columns that a filter can name, each read at most once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from nearwise._core.notes import Note
from nearwise.tables._names import find_columns
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table

if TYPE_CHECKING:
    import polars as pl


class TypedColumns:
    """Some rows as values that compare as a person expects: "$9" is less than "$10".

    `fetch` gives a table that holds one of the `names`, so rows on disk need not be loaded whole.
    Keep this object for as long as its rows stay the same, and later filters read nothing again.
    """

    def __init__(
        self, schema: Schema, count: int, names: Sequence[str], fetch: Callable[[str], Table]
    ) -> None:
        self.schema, self.count, self.names, self.fetch = schema, count, names, fetch
        self._read: dict[str, tuple[pl.Series, list[Note]]] = {}

    @classmethod
    def of(cls, schema: Schema, table: Table) -> TypedColumns:
        """The columns of a table in memory. Those that the schema lacks show their own kind."""
        return cls(schema, len(table), table.columns, lambda _: table)

    def read(self, name: str) -> tuple[pl.Series, list[Note]]:
        """A column's values, and notes on any cells that count as blank."""
        if name not in self._read:
            table, schema = self.fetch(name), self.schema
            (known,) = find_columns([name], [column.name for column in schema.columns])
            if known is None:
                others = [other for other in table.columns if other != name]
                schema, known = Schema.infer(table, ignore=others)[0], name
            is_empty = known not in schema
            self._read[name] = (
                (table[name].clear(len(table)), []) if is_empty else schema.read(table, known)
            )
        return self._read[name]
