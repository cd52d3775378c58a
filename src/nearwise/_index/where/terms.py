"""`Term`: a typed piece of a condition. Two terms are brought to one type before they meet.

Polars alone would compare nearly anything: a duration with a number of microseconds, or a date with
the result of 2024-02-01, which is 2021. Here each pair of types has a meaning, or is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from nearwise._index.where.columns import TypedColumn, is_text
from nearwise.tables._schema import Column, Schema
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, shown

Side = Literal["constant", "rows", "query", "both"]

DURATION, TIMESTAMP = pl.Duration("us"), pl.Datetime("us")
# The difference of two dates is in days to a number, and a duration to an INTERVAL. No other term
# is in milliseconds, so this type keeps it apart on its way through functions such as abs().
DAYS = pl.Duration("ms")

# How to write a value of each kind. Of two terms, the one of the earlier kind is converted.
_HOW_TO_WRITE = {
    "blank": "NULL",
    "text": "text in single quotes",
    "boolean": "true or false",
    "duration": "a duration as INTERVAL '30 days'",
    "number": "a number as 1200.5",
    "date": "a date as '2024-12-31', in quotes",
    "time": "a time of day as '18:30'",
    "list": "a test of a list as list_contains(tags, 'new')",
}
_KIND_OF_TYPE = {"Null": "blank", "String": "text", "Enum": "text", "Boolean": "boolean"}
_KIND_OF_TYPE |= {"Duration": "duration", "Date": "date", "Datetime": "date", "Time": "time"}


class RefusalError(Exception):
    """Why a piece of a condition has no right answer. The filter adds which piece it is."""


@dataclass(frozen=True, eq=False)
class Term:
    """Values for each row, for each query, or for none in particular.

    A term that depends on both sides has no values yet. It is an expression of its `inputs`, which
    is evaluated for one query at a time, so all that can be worked out beforehand is.
    """

    side: Side
    dtype: Any
    expr: pl.Expr
    values: pl.Series = field(default_factory=pl.Series)
    inputs: dict[str, pl.Series] = field(default_factory=dict)
    # The column that the term is, if it is a bare one.
    origin: TypedColumn | None = None
    # For times with a zone, the same times as their own clocks showed them.
    wall_clock: Term | None = None
    # For an INTERVAL, its steps in the calendar as Polars writes them, such as "1mo2d".
    offset: str = ""
    # For a condition, pairs of a row's and a query's values that must be equal for it to hold.
    keys: tuple[tuple[pl.Series, pl.Series], ...] = ()

    @classmethod
    def of(cls, values: pl.Series, side: Side = "constant") -> Term:
        """A term whose values are known."""
        if side == "constant":
            return cls(side, values.dtype, pl.lit(values).first(), values)
        name = f"{side}{id(values)}"
        return cls(side, values.dtype, pl.col(name), values, {name: values})

    @classmethod
    def of_column(cls, column: TypedColumn, side: Side) -> Term:
        """A column, in the one type that stands for all the ways to store its kind."""
        values, dtype = column.values, column.values.dtype
        if dtype.is_integer():
            values = values.cast(pl.Int128 if dtype in (pl.UInt64, pl.Int128) else pl.Int64)
        elif dtype.is_float():
            values = values.fill_nan(None)  # Polars would rank NaN above every number.
        elif dtype == pl.Duration:
            values = values.cast(DURATION)
        elif dtype == pl.Datetime and column.wall_clock is None:
            # pandas has no type for dates, so times that are all at midnight are dates.
            days = values.dt.date()
            values = days if days.cast(dtype).equals(values) else values
        clock = None if column.wall_clock is None else cls.of(column.wall_clock, side)
        return replace(cls.of(values, side), origin=column, wall_clock=clock)

    @property
    def kind(self) -> str:
        """A key of `_HOW_TO_WRITE`."""
        name = self.dtype.base_type().__name__
        return "number" if self.dtype.is_numeric() else _KIND_OF_TYPE.get(name, "list")

    @property
    def is_blank(self) -> bool:
        """Whether it has no value at all, and so could be of any kind."""
        return self.dtype == pl.Null or (self.side != "both" and self.values.count() == 0)

    @property
    def is_zoned(self) -> bool:
        return bool(getattr(self.dtype, "time_zone", None))

    def cast(self, dtype: Any) -> Term:
        """The same values in another type."""
        if self.dtype == dtype:
            return self
        if self.is_blank:
            return Term.of(pl.Series(dtype=dtype).clear(len(self.values)), self.side)
        if self.dtype.is_decimal() and dtype.is_float():
            # Only by way of its digits does a decimal become the very float that they name.
            return apply(lambda x: x.cast(pl.String).cast(dtype), self)
        return apply(lambda x: x.cast(dtype), self)

    def local(self) -> Term:
        """Times as their own clocks showed them, without a zone."""
        if self.wall_clock is None and self.is_zoned:
            return apply(lambda x: x.dt.replace_time_zone(None), self)
        return self.wall_clock or self

    def as_typed(self) -> Term | None:
        """The texts that a column's numbers, dates or answers were read from, if there are any."""
        if self.origin is None or not is_text(self.origin.cells):
            return None
        return Term.of(self.origin.cells.cast(pl.String).str.strip_chars(), self.side)


def apply(function: Callable[..., pl.Expr], *terms: Term) -> Term:
    """The term that a function of Polars expressions makes of other terms."""
    sides = {term.side for term in terms} - {"constant"}
    if not sides:
        return Term.of(pl.select(function(*(pl.lit(term.values) for term in terms))).to_series())
    inputs = {name: values for term in terms for name, values in term.inputs.items()}
    expr = function(*(term.expr for term in terms))
    if sides in ({"rows"}, {"query"}):
        return Term.of(pl.DataFrame(inputs).select(expr).to_series(), sides.pop())
    types = {name: values.dtype for name, values in inputs.items()}
    (dtype,) = pl.LazyFrame(schema=types).select(expr).collect_schema().dtypes()
    return Term("both", dtype, expr, inputs=inputs)


def as_kind(term: Term, kind: str, like: Term | None = None) -> Term:
    """A term as the `kind` that an operator needs. Text is read as the column `like` is."""
    if term.kind == kind:
        return term.cast(pl.String) if kind == "text" else term
    if term.is_blank:
        types = {"text": pl.String, "boolean": pl.Boolean, "date": pl.Date, "time": pl.Time}
        return term.cast((types | {"duration": DURATION}).get(kind, pl.Int64))
    if kind == "text" and (typed := term.as_typed()):
        return typed
    if kind == "text" and (term.dtype.is_integer() or term.dtype == pl.Date):
        return term.cast(pl.String)
    if kind == "number" and term.dtype == DAYS:
        return apply(lambda x: x.dt.total_days(), term)
    if kind == "number" and term.kind == "boolean":
        return term.cast(pl.Int64)
    if term.kind == "text" and term.side != "both" and kind != "list":
        return _read(term, kind, like)
    raise RefusalError(f"it has {_named(term.kind)} where {_named(kind)} belongs. {_hint(kind)}")


def unified(terms: Sequence[Term]) -> list[Term]:
    """Any number of terms in one type."""
    first = terms[0]
    for term in terms[1:]:
        first = common(first, term)[0]
    return [common(first, term)[1] for term in terms]


def common(a: Term, b: Term, purpose: str = "value") -> tuple[Term, Term]:
    """Two terms in one type, for a test of "equality" or "order", or else for a new value."""
    kinds = list(_HOW_TO_WRITE)
    if not a.is_blank and (b.is_blank or kinds.index(a.kind) > kinds.index(b.kind)):
        return common(b, a, purpose)[::-1]
    if "mo" in a.offset + b.offset:
        raise RefusalError("months and years differ in length. Add them to a date, or use days.")
    if a.is_blank:
        return a.cast(b.dtype), b
    if b.kind == "text":
        return _common_text(a, b, purpose)
    if purpose == "equality" and (texts := _as_codes(a, b)):
        return _common_text(*texts, purpose)
    if b.kind == "number" and a.kind == "duration" and a.dtype != DAYS:
        raise RefusalError(f"it compares a duration with a number. {_hint('duration')}")
    if b.kind == "number" and a.kind == "boolean" and a.side != "constant" and not a.origin:
        raise RefusalError("it compares a test with a number. For 1 < x < 3, write BETWEEN or AND.")
    if purpose != "value" and a.kind == b.kind == "number":
        _check_percent(*((a, b) if a.origin else (b, a)))
    a = as_kind(a, b.kind, like=b)
    if b.kind == "number":
        dtype = _common_number(a, b)
    elif b.kind == "date":
        return _common_date(a, b)
    else:
        dtype = a.dtype if a.dtype == b.dtype else DURATION if b.kind == "duration" else b.dtype
    return a.cast(dtype), b.cast(dtype)


def _check_percent(column: Term, number: Term) -> None:
    """Refuse 20 for 20%, since the cells of such a column are read as fractions."""
    entry = column.origin and column.origin.column
    if entry and entry.spelling.sign == "%" and number.side == "constant":
        limit = max(1, 2 * column.values.abs().cast(float).fill_null(0).to_numpy().max())
        if (number.values.cast(float).abs() > limit).any():
            raise RefusalError("the column holds percentages. Write 20% as '20%' or as 0.2.")


def _read(text: Term, kind: str, like: Term | None) -> Term:
    """Texts as values of a kind, by the schema's own reader."""
    cells = text.values.cast(pl.String).alias("text")
    if kind == "duration" and text.side == "constant" and cells.str.contains(r"^-?\d+:\d+$").any():
        raise RefusalError("a duration with one colon may be hours or minutes. Write '01:30:00'.")
    model = like.origin.column if like and like.origin else None
    column = Column("text", kind, spelling=model.spelling) if model else Column("text", kind)
    table = Table(cells.to_frame(), np.arange(len(cells)))
    try:
        read = TypedColumn.read(Schema((column,)), table, "text")
    except ValueError:  # The text has two meanings, as 01/02/2024 does.
        read = TypedColumn(cells.clear(len(cells)), cells)
    unread = cells.filter(read.values.is_null()).drop_nulls()
    # Among a column's cells, but not in the condition itself, a word such as "NA" is a blank.
    if len(unread) and (read.notes or read.column is None or text.side == "constant"):
        raise RefusalError(f"{shown(unread[0])} is not clearly {_named(kind)}. {_hint(kind)}")
    return Term.of_column(read, text.side)


def _as_codes(a: Term, b: Term) -> tuple[Term, Term] | None:
    """Both terms as text, where their equality is a matter of spelling and not of value."""
    if a.kind != "text":
        return None
    first, second = a.cast(pl.String), b.as_typed()
    if second and a.side == "constant":
        try:
            as_kind(a, b.kind, like=b)
        except RefusalError:  # It may be a word that stands among the values, as in price = 'tbc'.
            if a.values.str.strip_chars().is_in(second.values.implode()).any():
                return first, second
    if b.kind != "number" or a.side not in ("rows", "query"):
        return None
    # A file's reader takes the code 01234 for the number 1234, which stands for that one code.
    codes = first.values.unique().sort()
    is_whole = b.dtype.is_integer() and not codes.str.contains(r"^[-+\d]*\.\d*$").any()
    dtype = pl.Int128 if is_whole else pl.Float64
    numbers = codes.cast(dtype, strict=False)
    if len(shared := numbers.filter(numbers.is_duplicated()).drop_nulls()):
        both = " and ".join(map(shown, codes.filter(numbers == shared[0])[:2]))
        raise RefusalError(f"the texts {both} are one number. Give the value as text, in quotes.")
    codes = codes.filter(numbers.is_not_null())
    if len(codes) == 0 and b.side == "constant":
        return None  # The column has nothing to do with numbers, so this is a mistake.

    def spelled(number: pl.Expr) -> pl.Expr:
        return number.replace_strict(codes.cast(dtype), codes, default=number.cast(pl.String))

    return first, apply(spelled, b.cast(dtype))


def _common_text(a: Term, b: Term, purpose: str) -> tuple[Term, Term]:
    if purpose != "value":
        # Cells are read without their outer spaces, so a text that is compared loses its too.
        a, b = (_tidied(each) if each.side == "constant" else each for each in (a, b))
    if purpose == "equality" and any(x.side == "constant" and "" in x.values for x in (a, b)):
        a, b = a.as_typed() or a, b.as_typed() or b  # As values, the empty cells are null.
    levels = next((each.dtype for each in (a, b) if each.dtype == pl.Enum), None)
    if levels is not None and purpose != "equality":
        known = levels.categories
        others = [
            text
            for each in (a, b)
            for text in each.values.drop_nulls().unique()
            if text not in known
        ]
        if not others:
            return a.cast(levels), b.cast(levels)
        if purpose == "order":
            raise RefusalError(
                f"{shown(others[0])} has no place in the order {', '.join(known[:8])}."
            )
    a, b = a.cast(pl.String), b.cast(pl.String)
    if purpose == "order" and "both" not in (a.side, b.side):
        # A file's categories 9 and 10 are kept as text, and must be in the same order as a frame's.
        columns = [each for each in (a, b) if each.origin]
        is_counted = all(
            each.values.str.contains(r"^(0|-?[1-9]\d{0,14})$").all() for each in (a, b)
        )
        if len(columns) == 2 and is_counted:
            return a.cast(pl.Int64), b.cast(pl.Int64)
    return a, b


def _tidied(text: Term) -> Term:
    return Term.of(pl.Series([as_text(each) for each in text.values], dtype=pl.String))


def _common_number(a: Term, b: Term) -> Any:
    types = {a.dtype, b.dtype}
    if types == {pl.Float32, pl.Float64}:
        # The 0.1 of a query or of the condition means the 0.1 that the rows could store.
        single, double = (a, b) if a.dtype == pl.Float32 else (b, a)
        columns = [each.origin and each.origin.column for each in (single, double)]
        is_given = double.side == "constant" or (
            columns[0] is not None and columns[0] == columns[1]
        )
        return pl.Float32 if is_given and single.side == "rows" else pl.Float64
    if floats := [dtype for dtype in types if dtype.is_float()]:
        return floats[0] if len(floats) == 1 else pl.Float64
    if scales := [dtype.scale for dtype in types if dtype.is_decimal()]:
        return pl.Decimal(38, max(scales))
    return a.dtype if len(types) == 1 else pl.Int128


def _common_date(a: Term, b: Term) -> tuple[Term, Term]:
    if a.is_zoned and b.is_zoned:
        return a, apply(lambda x: x.dt.convert_time_zone(a.dtype.time_zone), b)
    zoned, plain = (a, b) if a.is_zoned else (b, a)
    is_open = zoned.is_zoned and (plain.side, plain.dtype) == ("rows", TIMESTAMP)
    # Such rows may be in UTC or in the given zone, which matters unless those are the same.
    if (
        is_open
        and zoned.side != "rows"
        and not zoned.values.cast(TIMESTAMP).equals(zoned.local().values)
    ):
        raise RefusalError("the rows' times have no zone. Give the other time without one.")
    # A time without a zone is on the clock of the time that has one.
    a, b = a.local(), b.local()
    return (a, b) if a.dtype == b.dtype else (a.cast(TIMESTAMP), b.cast(TIMESTAMP))


def _named(kind: str) -> str:
    return {"text": "text", "boolean": "a yes or no", "time": "a time of day"}.get(
        kind, f"a {kind}"
    )


def _hint(kind: str) -> str:
    return f"Write {_HOW_TO_WRITE[kind]}."
