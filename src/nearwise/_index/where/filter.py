"""`Filter`: a SQL condition that sqlglot parses, the schema types, and Polars evaluates."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.messages import Argument, Message
from nearwise._core.notes import Note
from nearwise._index.where.columns import TypedColumns
from nearwise.tables._names import find_columns
from nearwise.tables._text import listed, shown

if TYPE_CHECKING:
    import polars as pl

    from nearwise._index.where.terms import Term

# Each operator costs a pass over the rows. The values of an IN list cost none, so the text is long.
_LONGEST, _MOST_OPERATORS = 100_000, 500
_MOST_PAIRS = 20_000_000  # So many pairs of rows take about a gigabyte to test.
_EXAMPLE = "beds >= 3 AND city = query.city"


class Filter:
    """A condition on the columns of `rows`, and on those of `queries` as ``query.name``.

    Messages call it by the name of its `argument`. `notes` tell of cells that count as blank.

    Examples
    --------
    >>> from nearwise.tables._rows import as_table
    >>> from nearwise.tables._schema import Schema
    >>> rows = TypedColumns.of(Schema(), as_table({"price": ["$9", "$10", "$1,200.00"]}))
    >>> [mask.tolist() for _, mask in Filter("price < query.price", rows, rows.take([1])).masks()]
    [[True, False, False]]
    """

    def __init__(
        self, text: str, rows: TypedColumns, queries: TypedColumns, argument: str = "where"
    ) -> None:
        import polars as pl

        from nearwise._index.where.terms import RefusalError, as_kind

        self.notes: list[Note] = []
        self._rows, self._queries, self._argument = rows, queries, Argument(argument)
        if not isinstance(text, str) or not 0 < len(text.strip()) <= _LONGEST:
            raise self._error(
                f'must be text of up to {_LONGEST:,} characters, such as "{_EXAMPLE}".'
            )
        try:
            self._condition = condition = as_kind(self._term(self._parsed(text)), "boolean")
        except RecursionError:
            raise self._error("nests its operators too deeply. List values with IN.") from None
        except RefusalError:
            raise self._error(f'must be true or false for each row, as "{_EXAMPLE}" is.') from None
        self._test = condition.expr.fill_null(False)
        self._of_rows, self._of_queries = (
            pl.DataFrame({name: x for name, x in condition.inputs.items() if name.startswith(side)})
            for side in ("rows", "query")
        )

    def masks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each set of queries that the filter cannot tell apart, and the rows that pass for it."""
        import polars as pl

        asked, groups = self._of_queries, [np.arange(self._queries.count)]
        if asked.width and len(asked) != 1:
            members = asked.with_row_index().group_by(asked.columns).agg("index")["index"]
            groups = [group.to_numpy() for group in members]
        # A condition on the query alone is worked out for one row, and then holds for all.
        rows = (self._of_rows if self._of_rows.width else pl.select(row=0)).lazy()
        for group in groups:
            values = [pl.lit(column.slice(int(group[0]), 1)).first() for column in asked]
            passed = self._passed(rows.with_columns(values))
            yield group, np.broadcast_to(passed, self._rows.count)

    def holds(self, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """Whether the condition is true of each row and the query at the same place."""
        import polars as pl

        sides = ((self._of_rows, rows), (self._of_queries, queries))
        paired = pl.LazyFrame([column.gather(at) for frame, at in sides for column in frame])
        return np.broadcast_to(self._passed(paired), len(rows))

    def pairs(self) -> np.ndarray:
        """The positions of every row and query of which the condition is true.

        They are found by a join, so the condition must demand that some values are equal.
        """
        import polars as pl

        if not (keys := self._condition.keys):
            raise self._error(
                'must demand that a column agrees, as "tax = query.tax" does. In place of OR, '
                "give several rules."
            )
        names = [f"key{j}" for j in range(len(keys))]
        rows, queries = (
            pl.DataFrame(dict(zip(names, values, strict=True))).with_row_index(side)
            for side, values in zip(("row", "query"), zip(*keys, strict=True), strict=True)
        )
        counts = rows.group_by(names).len("rows").join(queries.group_by(names).len(), names)
        sizes = counts["rows"].cast(pl.Int64) * counts["len"]
        if sizes.sum() > _MOST_PAIRS:
            value, *_, count, _ = counts.row(sizes.arg_max() or 0)
            raise self._error(
                f"would pair too many rows, as {count:,} have the value {shown(value)}. Leave that "
                "value out in the condition."
            )
        found = rows.join(queries, names).select("row", "query").sort("row", "query")
        pairs = found.to_numpy().astype(np.int64)
        return pairs[self.holds(*pairs.T)]

    def _passed(self, inputs: pl.LazyFrame) -> np.ndarray:
        with self._blaming("the condition"):
            return inputs.select(self._test).collect().to_series().to_numpy()

    def _parsed(self, text: str) -> Any:
        from sqlglot.errors import ParseError, TokenError

        try:
            tree = _syntax_tree(text)
        except TokenError:
            raise self._error(
                "has a quote that is never closed. Inside text, write it twice."
            ) from None
        except ParseError as error:
            if text.count("(") > _MOST_OPERATORS:  # This is how sqlglot reports too deep a nest.
                raise RecursionError from None
            word = error.errors[0].get("highlight") if error.errors else None
            raise self._error(
                f"cannot be read{f' at {shown(word)}' if word else ''}. Write one SQL condition, "
                f'such as "{_EXAMPLE}". A name that is a word of SQL goes in double quotes.'
            ) from None
        if tree.key == "alias":  # SQL takes a last stray word as a name for the result.
            raise self._error(
                f"has the stray word {shown(tree.alias)} at its end. Put text in single quotes, "
                "and a name that has spaces in double quotes."
            )
        nodes = list(tree.walk())
        if (
            sum(node.key not in ("literal", "column", "identifier") for node in nodes)
            > _MOST_OPERATORS
        ):
            raise self._error(f"has over {_MOST_OPERATORS} operators. List values with IN.")
        for node in nodes:
            # The comment in "x > y--1" would silently cut the condition short.
            if node.comments or node.key in ("select", "subquery", "table"):
                raise self._unknown(node)
        return tree

    def _term(self, node: Any) -> Term:
        from nearwise._index.where.operators import UnknownNodeError, term_of

        with self._blaming(node):
            try:
                return self._column(node) if node.key == "column" else term_of(node, self._term)
            except UnknownNodeError:
                raise self._unknown(node) from None

    def _column(self, node: Any) -> Term:
        from nearwise._index.where.terms import Term

        if node.db or node.table.lower() not in ("", "query"):
            raise self._error(
                f"has {shown(node.sql())}. A name with a point goes in double quotes."
            )
        columns, whose = (self._queries, "query's ") if node.table else (self._rows, "")
        (name,) = find_columns([node.name], columns.names)
        if name is None:
            if close := difflib.get_close_matches(node.name, columns.names, 1):
                hint = f"Did you mean {shown(close[0])}?"
            else:
                hint = f"Text goes in single quotes. There are {listed(columns.names) or 'none'}."
            raise self._error(
                f"names the {whose}column {shown(node.name)}, which is not there. {hint}"
            )
        column = columns.read(name)
        self.notes += [note for note in column.notes if note not in self.notes]
        return Term.of_column(column, "query" if node.table else "rows")

    @contextmanager
    def _blaming(self, piece: Any) -> Iterator[None]:
        """Turn a failure into an error that quotes the `piece` of the condition that failed."""
        import polars as pl

        from nearwise._index.where.terms import RefusalError

        try:
            yield
        except (RefusalError, OverflowError, pl.exceptions.PolarsError) as error:
            text = piece if isinstance(piece, str) else piece.sql("duckdb")[:80]
            raise self._error(f"cannot answer {text}: {str(error).splitlines()[0]}") from None

    def _unknown(self, node: Any) -> ValueError:
        return self._error(
            f"cannot hold {shown(node.sql('duckdb'))}. It is one condition on the columns, such as "
            f'"{_EXAMPLE}", with the usual functions and no statements, subqueries or files.'
        )

    def _error(self, problem: str) -> ValueError:
        return ValueError(Message("{argument} {problem}", argument=self._argument, problem=problem))


@lru_cache(64)
def _syntax_tree(text: str) -> Any:
    """sqlglot's tree, which is never changed. A server is asked the same few conditions often."""
    import sqlglot

    return sqlglot.parse_one(text, read="duckdb")
