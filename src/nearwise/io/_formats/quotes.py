"""Putting quoted cells, however a program wrote them, in the form of the CSV standard."""

import re
from io import StringIO

import polars as pl

# On a tie the earlier wins: "1,5;2,5" splits as evenly at its commas as at its semicolon.
SEPARATORS = "\t;|,"


def quote_mark(lines: list[str]) -> str:
    """The double quotation mark, unless most lines have cells in single ones."""

    def lines_quoted_with(mark: str) -> int:
        cell = re.compile(rf"(^|[{SEPARATORS}]) *{mark}[^{mark}]*{mark} *($|[{SEPARATORS}])")
        return sum(bool(cell.search(line)) for line in lines)

    return "'" if lines_quoted_with("'") > max(lines_quoted_with('"'), len(lines) / 2) else '"'


def escapes_by_backslash(text: str, quote: str) -> bool:
    """Whether a backslash escapes a quote, as Spark, MySQL and R write, or only ends a path.

    The right reading is the one that leaves fewer quotation marks outside whole quoted cells.
    """

    def n_stray(inside: str) -> int:
        cell = rf"(?<![^\n {SEPARATORS}]){quote}(?:{inside})*+{quote}(?![^\n {SEPARATORS}])"
        return re.sub(cell, "", text, flags=re.DOTALL).count(quote)

    if f"\\{quote}" not in text:
        return False
    return n_stray(rf"[^{quote}\\]|\\.") < n_stray(f"[^{quote}]|{quote}{quote}")


def unescaped(line: str, quote: str) -> str:
    """A line whose backslashes escape, as the standard writes it. Other backslashes are text."""
    return re.sub(rf"\\([\\\n])|\\({quote})", r"\1\2\2", line) if "\\" in line else line


def with_bare_quotes_doubled(batch: list[str], separator: str, quote: str) -> list[str]:
    """Lines in which cells such as ``"Pipe 3" steel"`` and ``"Jaws" review`` keep their quotes."""
    if quote not in (text := "".join(batch)):
        return batch
    q, end = quote, rf"\u{ord(separator):04x}\n"
    # Many programs never quote between tabs. If all lines have equally many, each line is a row,
    # and a quotation mark that a cell does not close is text.
    is_plain = separator == "\t" and len({line.count("\t") for line in batch}) == 1
    inside = f"(?:[^{q}{end if is_plain else ''}]|{q}{q})*"
    # Polars matches many times faster than Python, and nearly every batch needs no change.
    cell = rf" *({q}{inside}{q} *|[^{q}{end} ][^{end}]*)?"
    if pl.Series([text + "\n"]).str.contains(rf"\A({cell}[{end}])*\z").item():
        return batch

    def mended(found: re.Match[str]) -> str:
        typed = (found[1] or "").rstrip()
        content = typed[1:-1] if typed[1:].endswith(q) else typed
        return q + content.replace(q, q + q) + q if typed else found[0]

    # A sound cell is matched too, so that nothing inside it is taken for the start of another.
    sound = rf"{q}{inside}+{q} *(?![^{end}])" + ("" if is_plain else rf"|{q}{inside}+\Z")
    bare = f"{q}[^{end}]*" if is_plain else f"{q}[^{q}{end}]*{q}[^{end}]*"
    pattern = rf"(?<![^{end}]) *(?:{sound}|({bare}))"
    return StringIO(re.sub(pattern, mended, text)).readlines()
