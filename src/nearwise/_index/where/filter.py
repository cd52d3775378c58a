"""`Filter`: sqlglot parses the condition, only listed nodes pass, and Polars evaluates it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import Note
from nearwise._index.where.columns import TypedColumns
from nearwise.tables._names import find_columns, require_column
from nearwise.tables._text import shown

if TYPE_CHECKING:
    import polars as pl

_LONGEST = 100_000
_EXAMPLE = "beds >= 3 AND city = query.city"
# Polars' SQL opens files only as the tables of a subquery, which none of these nodes can hold.
_ALLOWED = {
    *("column", "identifier", "literal", "boolean", "null", "paren", "interval", "var"),
    *("and", "or", "not", "eq", "neq", "lt", "lte", "gt", "gte", "nullsafeeq", "nullsafeneq"),
    *("is", "in", "between", "like", "ilike", "regexplike", "case", "if", "cast", "datatype"),
    *("add", "sub", "mul", "div", "mod", "neg", "dpipe", "abs", "ceil", "floor", "round", "pow"),
    *("sqrt", "exp", "ln", "sin", "cos", "asin", "radians", "least", "greatest", "coalesce"),
    *("lower", "upper", "length", "trim", "left", "right", "substring", "startswith", "endswith"),
    *("extract", "avg", "min", "max", "median", "stddev", "sum"),
}
# Text of these shapes stands for a date or a time, beside a column that holds such.
_TIMES = {
    r"(\d{4}-\d\d-\d\d)": r"DATE '\1'",
    r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d)": r"TIMESTAMP '\1 \2:00'",
    r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:[\d.]+)": r"TIMESTAMP '\1 \2'",
    r"(\d\d:\d\d)": r"TIME '\1:00'",
    r"(\d\d:\d\d:[\d.]+)": r"TIME '\1'",
}


class Filter:
    """A condition on the columns of `rows`, and on those of `queries` as ``query.name``."""

    def __init__(self, text: str, rows: TypedColumns, queries: TypedColumns) -> None:
        import polars as pl
        from sqlglot import exp

        self.notes: list[Note] = []
        self._n_rows, self._n_queries = rows.count, queries.count
        tree = _parsed(text)
        values: dict[str, dict[str, pl.Series]] = {"": {}, "query": {}}
        self._types = []
        for column in list(tree.find_all(exp.Column)):
            side = column.table.lower()
            columns, whose = (queries, "query's") if side else (rows, "indexed rows'")
            name = _find(column.name, columns, whose)
            series, notes = columns.read(name)
            self.notes += notes
            stored = columns.fetch(name)[name]
            says_yes = (
                series.dtype == pl.Boolean
                and not stored.cast(str).str.contains("(?i)true|false").any()
            )
            if stored.dtype == pl.Boolean or says_yes or (notes and not side):
                series = stored
            series = _widened(series)
            self._types.append(f"{shown(name)} is {series.dtype.base_type()}")
            alias = f"_{side}{columns.names.index(name)}"
            values[side][alias] = series
            column.set("table", None)
            column.set("this", exp.to_identifier(alias))
        self._rows, self._asked = pl.DataFrame(values[""]), pl.DataFrame(values["query"])
        has_times = any(t.is_temporal() for t in (*self._rows.dtypes, *self._asked.dtypes))
        for literal in [each for each in tree.find_all(exp.Literal) if each.is_string]:
            if isinstance(literal.parent, exp.EQ | exp.NEQ | exp.In):
                literal.set("this", literal.this.strip())  # Cells lose their outer spaces too.
            for shape, typed in _TIMES.items():
                match = re.fullmatch(shape, literal.this)
                if match and has_times and not isinstance(literal.parent, exp.Cast):
                    literal.replace(exp.Var(this=match.expand(typed)))
        self._sql = tree.sql("postgres")

    def masks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each set of queries that the filter cannot tell apart, and the rows that pass for it."""
        import polars as pl

        rows = self._rows if self._rows.width else pl.select(pl.int_range(self._n_rows))
        asked, groups = self._asked, [np.arange(self._n_queries)]
        if asked.width:
            members = asked.with_row_index().group_by(asked.columns).agg("index")["index"]
            groups = [group.to_numpy() for group in members]
        for group in groups:
            values = [pl.lit(column.slice(int(group[0]), 1)).first() for column in asked]
            try:
                passed = rows.with_columns(values).select(pl.sql_expr(self._sql)).to_series()
            except pl.exceptions.PolarsError as error:
                cause, types = str(error).splitlines()[0], ", ".join(self._types)
                raise _error(f"cannot be applied: {cause}. Here {types}.") from None
            if passed.dtype not in (pl.Boolean, pl.Null) or len(passed) not in (1, self._n_rows):
                raise _error(f'must be true or false for each row, as "{_EXAMPLE}" is.')
            mask = passed.cast(bool).fill_null(False).to_numpy()
            yield group, np.broadcast_to(mask, self._n_rows)


def _parsed(text: str) -> Any:
    import sqlglot

    if not isinstance(text, str) or not 0 < len(text.strip()) <= _LONGEST:
        raise _error(f'must be text of up to {_LONGEST:,} characters, such as "{_EXAMPLE}".')
    if text.count("(") > 500:
        raise _error("has too many operators. List values with IN.")
    try:
        tree: Any = sqlglot.parse_one(text, read="postgres")
    except RecursionError:
        raise _error("has too many operators. List values with IN.") from None
    except sqlglot.TokenError:
        raise _error("has a quote that is never closed. Inside text, write it twice.") from None
    except sqlglot.ParseError:
        raise _error(f'cannot be read. Write one SQL condition, such as "{_EXAMPLE}".') from None
    if tree.key == "alias":  # SQL takes a last stray word as a name for the result.
        raise _error("has a stray word at its end. Put text in single quotes.")
    for node in tree.walk():
        if (
            node.key not in _ALLOWED
            or node.comments
            or node.text("table").lower() not in ("", "query")
        ):
            raise _error(
                f"cannot hold {shown(node.sql())}. It is one condition on the columns, such as "
                f'"{_EXAMPLE}", with no statements, subqueries or files.'
            )
    return tree


def _find(wanted: str, columns: TypedColumns, whose: str) -> str:
    if (name := find_columns([wanted], columns.names)[0]) is not None:
        return name
    if not columns.names or whose == "query's":
        raise _error(f"reads the {whose} column {shown(wanted)}, which is not there.")
    try:
        return require_column("where", wanted, columns.names)
    except ValueError as error:
        raise ValueError(Message.joined(Message.of(error), "Text goes in single quotes.")) from None


def _widened(column: pl.Series) -> pl.Series:
    """Polars would let differences of small integers wrap, and compares no zoned time with text."""
    import polars as pl

    if column.dtype.is_integer() and column.dtype not in (pl.UInt64, pl.Int128):
        return column.cast(pl.Int64)
    if getattr(column.dtype, "time_zone", None):
        return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return column


def _error(problem: str) -> ValueError:
    return ValueError(Message("{where=} {problem}", problem=problem))
