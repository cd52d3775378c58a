"""Filters: one SQL condition on the indexed rows' columns, and on the query's.

Polars parses and evaluates the condition. Its SQL opens files only as the tables of a subquery, but
it does so while it parses. So the text is first split into tokens and written out afresh, with
made-up names for the columns and with no word that could begin a query.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nearwise.tables._names import find_columns, require_column
from nearwise.tables._text import shown

if TYPE_CHECKING:
    import polars as pl

_LONGEST = 100_000
_MOST_OPERATORS = 500  # Polars follows each level of an expression with a level of recursion.
_TOKEN = re.compile(
    r"""'(?:[^']|'')*' | "(?:[^"]|"")*" | `[^`]*`
    | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w) | \w+
    | <> | [<>!=]= | \|\| | :: | -- | /\* | \S""",
    re.VERBOSE,
)
_LITERAL = re.compile(r"'.*'|[0-9.]*[0-9][0-9.]*(?:[eE][-+]?[0-9]+)?", re.DOTALL)
_SIGNS = {*"()[],+-*/%<>=~", "<>", "<=", ">=", "!=", "==", "||", "::"}
_EQUALITIES = {"=", "==", "<>", "!="}
_QUERY_WORDS = {"select", "with", "from", "join", "table", "values", "exists", "columns"}
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "true", "false", "like", "ilike", "between"}
_KEYWORDS |= {"case", "when", "then", "else", "as", "distinct"}
_EXAMPLE = "beds >= 3 AND city = query.city"
# Text of these shapes stands for a date or a time, beside a column that holds such.
_TIMES = {
    r"'(\d{4}-\d\d-\d\d)'": r"DATE '\1'",
    r"'(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d)'": r"TIMESTAMP '\1 \2:00'",
    r"'(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:[\d.]+)'": r"TIMESTAMP '\1 \2'",
    r"'(\d\d:\d\d)'": r"TIME '\1:00'",
    r"'(\d\d:\d\d:[\d.]+)'": r"TIME '\1'",
}


class Filter:
    """A parsed ``where=``, given the names of the indexed rows' columns and of the queries'."""

    def __init__(self, text: str, names: Sequence[str], query_names: Sequence[str]) -> None:
        if not isinstance(text, str) or not 0 < len(text.strip()) <= _LONGEST:
            raise ValueError(
                f'where= must be text of up to {_LONGEST:,} characters, such as "{_EXAMPLE}".'
            )
        # The made-up name of each column that is used.
        self.row_columns: dict[str, str] = {}
        self.query_columns: dict[str, str] = {}
        self.tokens: list[str] = []
        tokens = _TOKEN.findall(text)
        operators = (_SIGNS | _KEYWORDS) - set(",)")
        if sum(token.lower() in operators for token in tokens) > _MOST_OPERATORS:
            raise ValueError(f"where= has over {_MOST_OPERATORS} operators. List values with IN.")
        at, tokens = 0, list(_with_trimmed_texts(tokens))
        while at < len(tokens):
            if tokens[at].lower() == "query" and tokens[at + 1 : at + 2] == ["."]:
                name = _find(_unquoted("".join(tokens[at + 2 : at + 3])), query_names, "query's")
                alias = f"_query{len(self.query_columns)}"
                self.tokens.append(self.query_columns.setdefault(name, alias))
                at += 3
            else:
                self.tokens.append(self._rewritten(tokens, at, names))
                at += 1
        aliases = {*self.row_columns.values(), *self.query_columns.values()}
        for unknown in self._parse(self.tokens).meta.root_names():
            if unknown not in aliases:
                _find(unknown, [name for name in names if name != unknown], "indexed rows'")

    def _rewritten(self, tokens: list[str], at: int, names: Sequence[str]) -> str:
        token, word = tokens[at], tokens[at].lower()
        before = ["", "", "", *(earlier.lower() for earlier in tokens[max(at - 3, 0) : at])]
        after = tokens[at + 1] if at + 1 < len(tokens) else " "
        if token in _SIGNS or word in _KEYWORDS or _LITERAL.fullmatch(token):
            return token
        if word == "from" and (before[-1] == "distinct" or before[-3:-1] == ["extract", "("]):
            return token
        if re.fullmatch(r'".*"|`.*`', token, re.S):
            name = _find(_unquoted(token), names, "indexed rows'")
            return self.row_columns.setdefault(name, f"_row{len(self.row_columns)}")
        if not re.fullmatch(r"\w+", token):
            raise _refusal(token)
        # The word "date" may be a column, a function, a type, or the start of DATE '2024-12-31'.
        is_syntax = after[0] in "('" or before[-1] in ("as", "::")
        is_syntax |= before[-2:] == ["extract", "("] or (
            word == "end" and "case" in map(str.lower, tokens)
        )
        if not is_syntax and (found := find_columns([token], names)[0]) is not None:
            return self.row_columns.setdefault(found, f"_row{len(self.row_columns)}")
        if word in _QUERY_WORDS or word.startswith("read_"):
            raise _refusal(token)
        if not re.fullmatch(r"[A-Za-z]\w*", token, re.ASCII):  # To SQL, 3select is two words.
            raise ValueError(f"where= has {shown(token)}, which is neither a column nor SQL.")
        return token

    def _parse(self, tokens: list[str]) -> pl.Expr:
        import polars as pl

        try:
            condition = pl.sql_expr(" ".join(tokens))
        except pl.exceptions.PolarsError as error:
            raise self._error(
                "cannot be read", error, f'Write one SQL condition, such as "{_EXAMPLE}".'
            ) from None
        # SQL takes a last stray word as a name for the result.
        is_named = not condition.meta.eq(condition.meta.undo_aliases())
        if is_named and condition.meta.output_name() == tokens[-1]:
            remedy = "Put text in single quotes, and a name that has spaces in double quotes."
            raise self._error("has a stray word at its end", tokens[-1], remedy)
        return condition

    def masks(
        self,
        n_rows: int,
        n_queries: int,
        of_rows: Callable[[str], pl.Series],
        of_queries: Callable[[str], pl.Series],
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each set of queries that the filter cannot tell apart, and the rows that pass for it."""
        import polars as pl

        rows = pl.DataFrame({alias: of_rows(name) for name, alias in self.row_columns.items()})
        rows = rows if rows.width else pl.select(pl.int_range(n_rows))
        asked = pl.DataFrame({alias: of_queries(n) for n, alias in self.query_columns.items()})
        schema = {
            name: dtype for name, dtype in (rows.schema | asked.schema).items() if name[0] == "_"
        }
        tokens = self.tokens
        if any(dtype.is_temporal() for dtype in schema.values()):
            tokens = [_as_time(*pair) for pair in zip(["", *tokens], tokens, strict=False)]
        condition, groups = self._parse(tokens), [np.arange(n_queries)]
        if asked.width:
            members = asked.with_row_index().group_by(asked.columns).agg("index")["index"]
            groups = [group.to_numpy() for group in members]
        types = ", ".join(f"{alias} is {dtype.base_type()}" for alias, dtype in schema.items())
        for group in groups:
            values = [pl.lit(column.slice(int(group[0]), 1)).first() for column in asked]
            try:
                passed = rows.lazy().with_columns(values).select(condition).collect().to_series()
            except pl.exceptions.PolarsError as error:
                raise self._error("cannot be applied", error, f"Here {types}.") from None
            if passed.dtype not in (pl.Boolean, pl.Null) or len(passed) not in (1, n_rows):
                raise ValueError(f'where= must be true or false for each row, as "{_EXAMPLE}" is.')
            yield group, np.broadcast_to(passed.cast(bool).fill_null(False).to_numpy(), n_rows)

    def _error(self, problem: str, cause: object, remedy: str) -> ValueError:
        names = {alias: shown(name) for name, alias in self.row_columns.items()}
        names |= {alias: f"query.{name}" for name, alias in self.query_columns.items()}
        text = f"where= {problem}: {str(cause).splitlines()[0].rstrip('. ')}. {remedy}"
        return ValueError(re.sub(r"_(row|query)\d+", lambda m: names.get(m[0], m[0]), text))


def _with_trimmed_texts(tokens: list[str]) -> Iterator[str]:
    """Cells are compared without their outer spaces, so a text that is to equal one loses its."""
    in_list = False
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        in_list = before.lower() == "in" or (in_list and token != ")")
        is_compared = in_list or not _EQUALITIES.isdisjoint((before, after))
        if is_compared and "||" not in (before, after) and len(token) > 1 and token[0] == "'":
            token = f"'{token[1:-1].strip()}'"
        yield token


def _unquoted(token: str) -> str:
    return token[1:-1].replace('""', '"') if token.startswith(('"', "`")) else token


def _find(wanted: str, names: Sequence[str], whose: str) -> str:
    if (name := find_columns([wanted], names)[0]) is not None:
        return name
    if not names:
        raise ValueError(f"where= reads the {whose} column {shown(wanted)}, but there are none.")
    try:
        return require_column("where", wanted, names)
    except ValueError as error:
        message = str(error).replace("the column", f"the {whose} column", 1)
        hint = " Text goes in single quotes." * ("Did you mean" not in message)
        raise ValueError(message + hint) from None


def _refusal(token: str) -> ValueError:
    if token in "'\"`":
        return ValueError(
            f"where= has a {token} that is never closed. Inside text, write it twice."
        )
    return ValueError(
        f"where= cannot hold {shown(token)}. It is one condition on the columns, such as "
        f'"{_EXAMPLE}", with no statements, subqueries or files.'
    )


def _as_time(previous: str, token: str) -> str:
    if previous.lower() not in ("date", "timestamp", "datetime", "time", "interval"):
        for shape, typed in _TIMES.items():
            if match := re.fullmatch(shape, token):
                return match.expand(typed)
    return token
