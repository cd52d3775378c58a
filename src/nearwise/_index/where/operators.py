"""What each allowed node of sqlglot's tree means. Any node that is not listed here is refused.

The meanings are DuckDB's, against which they are tested. No text ever reaches Polars' own SQL, so
a condition cannot open a file.
"""

from __future__ import annotations

import datetime
import decimal
import math
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
from sqlglot import exp

from nearwise._index.where.terms import (
    DAYS,
    DURATION,
    TIMESTAMP,
    RefusalError,
    Term,
    apply,
    as_kind,
    common,
    unified,
)

_ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_EQUALITIES: dict[str, Any] = {"eq": operator.eq, "neq": operator.ne}
_EQUALITIES |= {"nullsafeeq": pl.Expr.eq_missing, "nullsafeneq": pl.Expr.ne_missing}
# These take and give floats. Where the result is not a number, it is blank.
_OF_FLOATS: dict[str, Callable[..., pl.Expr]] = {
    name: getattr(pl.Expr, name)
    for name in ("sqrt", "exp", "sin", "cos", "tan", "radians", "degrees")
} | {
    "asin": pl.Expr.arcsin,
    "acos": pl.Expr.arccos,
    "atan": pl.Expr.arctan,
    "atan2": pl.arctan2,
    "pow": lambda x, power: x**power,
    "ln": lambda x: x.log(),
    # sqlglot writes log2(x) as log(2, x), and a lone argument has the base 10.
    "log": lambda base, x=None: base.log10() if x is None else x.log10() / base.log10(),
}
_OF_TEXTS: dict[str, Callable[..., pl.Expr]] = {
    "lower": lambda x: x.str.to_lowercase(),
    "upper": lambda x: x.str.to_uppercase(),
    "length": lambda x: x.str.len_chars().cast(pl.Int64),
    "startswith": lambda x, start: x.str.starts_with(start),
    "endswith": lambda x, end: x.str.ends_with(end),
    "contains": lambda x, part: x.str.contains(part, literal=True),
    "regexplike": lambda x, pattern: x.str.contains(pattern),
    "regexpilike": lambda x, pattern: x.str.contains("(?i)" + pattern),
    "dpipe": lambda x, more: x + more,
    "concat": lambda *texts: pl.concat_str(texts, ignore_nulls=True),
}
_AGGREGATES = {"avg": "mean", "stddev": "std"} | {n: n for n in ("min", "max", "median", "sum")}
_DATE_PARTS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    name: lambda x, name=name: getattr(x.dt, name)()  # type: ignore[misc]
    for name in ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
}
_DATE_PARTS |= dict.fromkeys(("dow", "dayofweek"), lambda x: x.dt.weekday() % 7)
_DATE_PARTS |= dict.fromkeys(("isodow", "dayofweekiso"), lambda x: x.dt.weekday())
_DATE_PARTS |= dict.fromkeys(("doy", "dayofyear"), lambda x: x.dt.ordinal_day())
# Each unit of an INTERVAL as months, days and seconds, which the calendar keeps apart.
_UNITS = {"year": (12, 0, 0), "quarter": (3, 0, 0), "month": (1, 0, 0), "week": (0, 7, 0)}
_UNITS |= {"day": (0, 1, 0), "hour": (0, 0, 3600), "minute": (0, 0, 60), "second": (0, 0, 1)}
_AMOUNT = re.compile(rf"(\d+) *({'|'.join(_UNITS)})s?[, ]*")


class UnknownNodeError(RefusalError):
    """A piece of SQL that a filter does not have."""


def term_of(node: Any, child: Callable[[Any], Term]) -> Term:
    """The term for a node that is not a column. `child` gives the terms of its operands."""
    name = node.name.lower() if node.key == "anonymous" else node.key
    if name in _OF_NODES:
        term = _OF_NODES[name](node, child)
    elif name in _OF_TERMS:
        keys = ["expressions"] if node.key == "anonymous" else node.arg_types
        given = [node.args.get(key) for key in keys]
        nodes = [each for value in given for each in (value if type(value) is list else [value])]
        terms = [child(each) for each in nodes if hasattr(each, "key")]
        try:
            term = _OF_TERMS[name](*terms)
        except TypeError:
            raise RefusalError("the function has too many arguments, or too few.") from None
    else:
        raise UnknownNodeError
    return apply(operator.inv, term) if node.args.get("negate") else term


def _constant(*values: Any, dtype: Any = None) -> Term:
    return Term.of(pl.Series(values, dtype=dtype))


def _literals(nodes: list[Any]) -> Term:
    """Texts, or numbers, as one term. Numbers are exact, so that 100 * 1.1 is 110."""
    texts = [node.this for node in nodes]
    if nodes[0].is_string:
        return _constant(*texts, dtype=pl.String)
    if all(re.fullmatch(r"\d{1,30}", text) for text in texts):
        whole = list(map(int, texts))
        return _constant(*whole, dtype=pl.Int64 if max(whole) < 2**63 else pl.Int128)
    if all(re.fullmatch(r"\d{0,18}\.?\d{0,12}", text) for text in texts):
        scale = max(len(text.partition(".")[2]) for text in texts)
        return _constant(*map(decimal.Decimal, texts), dtype=pl.Decimal(38, scale))
    return _constant(*map(float, texts))


def _value(term: Term, kind: type) -> Any:
    """An argument that must be written out in the condition."""
    if term.side != "constant" or type(value := term.values[0]) is not kind:
        raise RefusalError(f"an argument must be {'a text' if kind is str else 'a whole number'}.")
    return value


def _compared(name: str, a: Term, b: Term) -> Term:
    a, b = common(a, b, "order" if name in _ORDERS else "equality")
    result = apply((_ORDERS | _EQUALITIES)[name], a, b)
    by_side = {a.side: a.values, b.side: b.values}
    if name == "eq" and by_side.keys() == {"rows", "query"}:
        return replace(result, keys=((by_side["rows"], by_side["query"]),))
    return result


def _all(*terms: Term) -> Term:
    result = apply(pl.all_horizontal, *(as_kind(term, "boolean") for term in terms))
    return replace(result, keys=tuple(key for term in terms for key in term.keys))


def _any(*terms: Term) -> Term:
    return apply(pl.any_horizontal, *(as_kind(term, "boolean") for term in terms))


def _in(node: Any, child: Callable[[Any], Term]) -> Term:
    items = node.expressions
    if not items:
        raise UnknownNodeError  # It has a subquery in place of a list.
    value = child(node.this)
    # Literals are looked up together, so that a list may be thousands long. But each time may
    # have a zone of its own, or none.
    alone = [item for item in items if item.key != "literal" or value.is_zoned]
    tests = [_compared("eq", value, child(item)) for item in alone]
    literals = [] if value.is_zoned else [item for item in items if item.key == "literal"]
    for are_texts in (True, False):
        if chosen := [item for item in literals if item.is_string == are_texts]:
            own, listed = common(value, _literals(chosen), "equality")
            tests.append(apply(partial(pl.Expr.is_in, other=listed.values.implode()), own))
    return _any(*tests)


def _between(node: Any, child: Callable[[Any], Term]) -> Term:
    value, low, high = (child(node.args[key]) for key in ("this", "low", "high"))
    bounds = [(low, high), (high, low)] if node.args.get("symmetric") else [(low, high)]
    return _any(*(_all(_compared("gte", value, a), _compared("lte", value, b)) for a, b in bounds))


def _like(node: Any, child: Callable[[Any], Term], escape: str = "") -> Term:
    wildcards = {"%": ".*", "_": "."}
    if escape := pl.escape_regex(escape):
        wildcards = {escape + sign: sign for sign in ("%", "_", escape)} | wildcards
    start = "(?si)^" if node.key == "ilike" else "(?s)^"

    def as_regex(pattern: pl.Expr) -> pl.Expr:
        return start + pattern.str.escape_regex().str.replace_many(wildcards, leftmost=True) + "$"

    text, pattern = (as_kind(child(each), "text") for each in (node.this, node.expression))
    return apply(_OF_TEXTS["regexplike"], text, apply(as_regex, pattern))


def _escaped_like(node: Any, child: Callable[[Any], Term]) -> Term:
    if node.this.key not in ("like", "ilike"):
        raise UnknownNodeError
    term = _like(node.this, child, _value(child(node.expression), str))
    return apply(operator.inv, term) if node.this.args.get("negate") else term


def _case(node: Any, child: Callable[[Any], Term]) -> Term:
    branches = [node] if node.key == "if" else node.args["ifs"]
    otherwise = node.args.get("default") or node.args.get("false") or exp.Null()
    result, *results = unified([child(otherwise), *(child(each.args["true"]) for each in branches)])
    for branch, value in zip(branches[::-1], results[::-1], strict=True):
        test = child(branch.this)
        if node.key == "case" and node.this is not None:
            test = _compared("eq", child(node.this), test)
        result = _chosen(as_kind(test, "boolean"), value, result)
    return result


def _chosen(test: Term, value: Term, otherwise: Term) -> Term:
    return apply(lambda t, x, y: pl.when(t).then(x).otherwise(y), test, value, otherwise)


def _numbers(*terms: Term) -> list[Term]:
    """Numbers in one type, in which sums and products of whole numbers cannot wrap round."""
    numbers = unified([as_kind(term, "number") for term in terms])
    return [each.cast(pl.Int128) if each.dtype.is_integer() else each for each in numbers]


def _floats(function: Callable[..., pl.Expr], *terms: Term) -> Term:
    floats = (as_kind(term, "number").cast(pl.Float64) for term in terms)
    return apply(lambda *xs: function(*xs).fill_nan(None), *floats)


def _sum(sign: int, a: Term, b: Term) -> Term:
    function = operator.add if sign > 0 else operator.sub
    if sign > 0 and b.kind == "date":
        a, b = b, a
    if a.kind == "text" and b.kind in ("date", "duration"):
        a = as_kind(a, "date", like=b)
    if a.kind == "date" and b.kind in ("duration", "number"):
        return _shifted(a, b, sign)
    if "duration" in (a.kind, b.kind) or (sign < 0 and {a.kind, b.kind} & {"date", "time"}):
        a, b = common(a, b)
        result = apply(function, a, b)
        return result.cast(
            DAYS if a.dtype in (pl.Date, DAYS) else DURATION if a.kind != "number" else a.dtype
        )
    return apply(function, *_numbers(a, b))


def _shifted(time: Term, span: Term, sign: int) -> Term:
    """A date or a time, later or earlier by a span."""
    if span.kind == "number":
        if time.dtype != pl.Date or not span.dtype.is_integer():
            raise RefusalError("only whole days can be added to a date. Write INTERVAL '30 days'.")
        return apply(
            lambda x, days: (x.cast(pl.Int64) + sign * days).cast(pl.Date),
            time,
            span.cast(pl.Int64),
        )
    start = time.cast(TIMESTAMP) if time.dtype == pl.Date else time
    if span.offset:
        steps = span.offset.removeprefix("-")
        backwards = (sign < 0) != span.offset.startswith("-")
        moved = apply(lambda x: x.dt.offset_by("-" * backwards + steps), start)
    else:
        moved = apply(operator.add if sign > 0 else operator.sub, start, span.cast(DURATION))
    # A named zone knows its own clock changes. Text with an offset has only its wall clock.
    keeps_offset = time.wall_clock is not None and time.dtype.time_zone == "UTC"
    return replace(moved, wall_clock=_shifted(time.local(), span, sign) if keeps_offset else None)


def _product(a: Term, b: Term) -> Term:
    if b.kind == "duration":
        a, b = b, a
    if a.kind == "duration" and a.dtype != DAYS:
        return _scaled(operator.mul, a, b)
    a, b = as_kind(a, "number"), as_kind(b, "number")
    # Polars rounds a product to the decimals of its factors, so they get enough for all of it.
    scale = sum(getattr(each.dtype, "scale", 0) for each in (a, b))
    a, b = _numbers(a, b)
    dtype = pl.Decimal(38, scale) if a.dtype.is_decimal() else a.dtype
    return apply(operator.mul, a.cast(dtype), b.cast(dtype))


def _quotient(a: Term, b: Term) -> Term:
    if a.kind == "duration" and a.dtype != DAYS:
        return _scaled(operator.truediv, a, b)
    a, b = _numbers(a, b)
    dtype = a.dtype if a.dtype.is_float() else pl.Float64
    # Polars divides by a lone number by multiplying with its inverse, which can miss a bound by a
    # rounding. So the divisor is made as long as the dividend.
    return apply(
        lambda x, y: (x / (y + 0 * x.is_null().cast(dtype))).fill_nan(None),
        a.cast(dtype),
        b.cast(dtype),
    )


def _scaled(function: Callable[..., pl.Expr], span: Term, factor: Term) -> Term:
    span, _ = common(span, _constant(0, dtype=DURATION))  # This refuses months.
    return _floats(function, span.cast(pl.Int64), factor).cast(pl.Int64).cast(DURATION)


def _remainder(a: Term, b: Term) -> Term:
    def function(x: pl.Expr, y: pl.Expr) -> pl.Expr:
        # SQL's remainder has the sign of the dividend, and Polars' that of the divisor.
        size = x.abs() % pl.when(y != 0).then(y.abs())
        return pl.when(x < 0).then(0 - size).otherwise(size)

    return apply(function, *_numbers(a, b))


def _signed(function: Callable[[pl.Expr], pl.Expr], term: Term) -> Term:
    """A function of a number or a duration."""
    if term.kind == "duration":
        return apply(function, common(term, term)[0])
    return apply(function, as_kind(term, "number"))


def _rounded(function: Callable[[pl.Expr], pl.Expr], term: Term) -> Term:
    number = as_kind(term, "number")
    return number if number.dtype.is_integer() else apply(function, number)


def _round(term: Term, decimals: Term | None = None) -> Term:
    places = 0 if decimals is None else _value(decimals, int)
    if places < 0:
        unit = _constant(10.0**-places)
        return _product(_round(_quotient(term, unit)), unit)
    return _rounded(lambda x: x.round(places, "half_away_from_zero"), term)


def _aggregate(method: str, term: Term) -> Term:
    if term.side != "rows":
        raise RefusalError("only the searched rows' own columns can be summed up.")
    term = term if method in ("min", "max") else _numbers(term)[0]
    return Term.of(getattr(term.values.to_frame(), method)().to_series())


def _substring(text: Term, start: Term, length: Term | None = None) -> Term:
    first, count = _value(start, int), None if length is None else _value(length, int)
    if first < 1 or (count or 0) < 0:
        raise RefusalError("a substring starts at 1 or later. For a text's end, use right().")
    return apply(lambda x: x.str.slice(first - 1, count), as_kind(text, "text"))


def _trim(node: Any, child: Callable[[Any], Term]) -> Term:
    ends = {"LEADING": "_start", "TRAILING": "_end"}.get(node.args.get("position"), "")
    signs = " " if node.expression is None else _value(child(node.expression), str)
    text = as_kind(child(node.this), "text")
    return apply(lambda x: getattr(x.str, f"strip_chars{ends}")(signs), text)


def _replace(text: Term, old: Term, new: Term) -> Term:
    before, after = _value(old, str), _value(new, str)
    if len(after) > len(before):  # Nested calls could otherwise fill the memory.
        raise RefusalError("the new text must be no longer than the old one.")
    return apply(lambda x: x.str.replace_all(before, after, literal=True), as_kind(text, "text"))


def _list_contains(items: Term, item: Term) -> Term:
    if items.dtype not in (pl.List, pl.Array):
        raise RefusalError("its first argument must be a column of lists.")
    inner = items.dtype.inner
    items, item = items.cast(pl.List(inner)), as_kind(item, Term.of(pl.Series(dtype=inner)).kind)
    return apply(lambda x, y: x.list.contains(y), items, item)


def _interval(node: Any, child: Callable[[Any], Term]) -> Term:
    if node.this is None or node.this.key != "literal":
        raise RefusalError("its amount must be written out. Or multiply: n * INTERVAL '1 day'.")
    text = f"{node.name} {node.text('unit')}".strip().lower()
    sign, steps = ("-", text[1:]) if text.startswith("-") else ("", text)
    if not steps or _AMOUNT.sub("", steps):
        return as_kind(_constant(text), "duration")  # Such as '1.5 hours' or '01:30:00'.
    amounts = _AMOUNT.findall(steps)
    months, days, seconds = (sum(int(n) * _UNITS[unit][j] for n, unit in amounts) for j in range(3))
    span = datetime.timedelta(days, seconds) * (-1 if sign else 1)
    offset = sign + f"{months}mo" * bool(months) + f"{days}d{seconds}s"
    return replace(_constant(span, dtype=DURATION), offset=offset)


def _date_part(part: str, time: Term) -> Term:
    if (function := _DATE_PARTS.get(part.lower())) is None:
        raise RefusalError(f"the parts of a date are {', '.join(_DATE_PARTS)}.")
    time = time if time.kind == "time" else as_kind(time, "date").local().cast(TIMESTAMP)
    return apply(function, time).cast(pl.Int64)


def _truncated(node: Any, child: Callable[[Any], Term]) -> Term:
    if (steps := _UNITS.get(node.text("unit").lower())) is None:
        raise RefusalError(f"a date can be truncated to a {', '.join(_UNITS)}.")
    every = (
        "1w"
        if steps[1] == 7
        else "".join(f"{n}{u}" for n, u in zip(steps, ("mo", "d", "s"), strict=True) if n)
    )
    time = as_kind(child(node.this), "date").local().cast(TIMESTAMP)
    return apply(lambda x: x.dt.truncate(every), time)


def _cast(node: Any, child: Callable[[Any], Term]) -> Term:
    term, target = child(node.this), node.to.this
    if target in exp.DataType.TEXT_TYPES:
        return as_kind(term, "text")
    if target in exp.DataType.INTEGER_TYPES:
        number = as_kind(term, "number")
        mode: Any = "half_to_even" if number.dtype.is_float() else "half_away_from_zero"
        return _rounded(lambda x: x.round(0, mode), number).cast(pl.Int128)
    if target.name in ("FLOAT", "DOUBLE"):
        return as_kind(term, "number").cast(pl.Float32 if target.name == "FLOAT" else pl.Float64)
    if target.name == "BOOLEAN":
        return term.cast(pl.Boolean) if term.kind == "number" else as_kind(term, "boolean")
    if target.name == "TIME":
        return term.local().cast(pl.Time) if term.kind == "date" else as_kind(term, "time")
    if target.name == "DATE":
        return _date(term)
    if target.name in ("TIMESTAMP", "TIMESTAMPNTZ", "DATETIME", "TIMESTAMPTZ"):
        time = as_kind(term, "date")
        # A written time keeps the zone that it was given.
        keeps_zone = time.is_zoned and (target.name == "TIMESTAMPTZ" or time.side == "constant")
        return time if keeps_zone else time.local().cast(TIMESTAMP)
    raise RefusalError(
        "a value can be cast to INT, DOUBLE, TEXT, BOOLEAN, DATE, TIMESTAMP or TIME."
    )


def _date(term: Term) -> Term:
    return as_kind(term, "date").local().cast(pl.Date)


def _of_texts(function: Callable[..., pl.Expr], *terms: Term) -> Term:
    return apply(function, *(as_kind(term, "text") for term in terms))


def _text_end(method: str, text: Term, count: Term) -> Term:
    return apply(lambda x: getattr(x.str, method)(_value(count, int)), as_kind(text, "text"))


def _among(function: Callable[..., pl.Expr], *terms: Term) -> Term:
    return apply(function, *unified(terms))


# Operators that need no more than their operands' terms, in the order of sqlglot's arguments.
_OF_TERMS: dict[str, Callable[..., Term]] = {
    **{name: partial(_compared, name) for name in _ORDERS | _EQUALITIES},
    **{name: partial(_floats, function) for name, function in _OF_FLOATS.items()},
    **{name: partial(_of_texts, function) for name, function in _OF_TEXTS.items()},
    **{name: partial(_aggregate, method) for name, method in _AGGREGATES.items()},
    **{name: partial(_date_part, name) for name in _DATE_PARTS},
    "paren": lambda term: term,
    "null": lambda: _constant(None),
    "pi": lambda: _constant(math.pi),
    "currentdate": lambda: _constant(datetime.date.today()),
    "not": lambda term: apply(operator.inv, as_kind(term, "boolean")),
    "is": partial(_compared, "nullsafeeq"),
    "add": partial(_sum, 1),
    "sub": partial(_sum, -1),
    "mul": _product,
    "div": _quotient,
    "mod": _remainder,
    "neg": partial(_signed, lambda x: x * -1),
    "abs": partial(_signed, operator.abs),
    "sign": partial(_floats, pl.Expr.sign),
    "ceil": partial(_rounded, pl.Expr.ceil),
    "floor": partial(_rounded, pl.Expr.floor),
    "round": _round,
    "least": partial(_among, pl.min_horizontal),
    "greatest": partial(_among, pl.max_horizontal),
    "coalesce": partial(_among, pl.coalesce),
    "nullif": lambda a, b: _chosen(_compared("eq", a, b), _constant(None, dtype=a.dtype), a),
    "left": partial(_text_end, "head"),
    "right": partial(_text_end, "tail"),
    "substring": _substring,
    "replace": _replace,
    "arraycontains": _list_contains,
    "date": _date,
    "date_part": lambda part, time: _date_part(_value(part, str), time),
}
# Operators that look into their own node.
_OF_NODES: dict[str, Callable[[Any, Callable[[Any], Term]], Term]] = {
    "literal": lambda node, _: _literals([node]),
    "boolean": lambda node, _: _constant(node.this),
    "and": lambda node, child: _all(*map(child, node.flatten())),
    "or": lambda node, child: _any(*map(child, node.flatten())),
    "in": _in,
    "between": _between,
    "like": _like,
    "ilike": _like,
    "escape": _escaped_like,
    "case": _case,
    "if": _case,
    "trim": _trim,
    "cast": _cast,
    "interval": _interval,
    "extract": lambda node, child: _date_part(node.name, child(node.expression)),
    "timestamptrunc": _truncated,
    "datetrunc": _truncated,
}
