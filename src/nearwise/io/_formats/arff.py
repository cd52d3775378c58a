"""Reading Weka's ARFF. SciPy's reader refuses strings, accents and sparse rows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from nearwise._core.notes import note
from nearwise.io._chunks import chunk_rows
from nearwise.io._options import Reading
from nearwise.io._sheets.names import distinct_names
from nearwise.tables._table import Source, Table
from nearwise.tables._text import as_text, is_missing, shown

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
# Commas and spaces both separate values, and a comment runs to the end of its line.
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,%{{}}]+")
_SPECIAL = re.compile(r"""['"%{]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATES = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "dd": "%d"}
_JAVA_DATES |= {"HH": "%H", "mm": "%M", "ss": "%S", "SSS": "%3f"}


class _Attribute(NamedTuple):
    name: str
    kind: str  # "numeric", "nominal", "string" or "date".
    zero: str = "0"  # The value that a sparse row leaves out.
    date_format: str | None = None


def read_arff(lines: Iterator[str], reading: Reading) -> Iterator[Table]:
    """Chunks of the rows, with the types that the attributes declare."""
    stripped = ((number, line.strip()) for number, line in enumerate(lines, 1))
    content = ((number, line) for number, line in stripped if line and line[0] != "%")
    attributes = []
    for number, line in content:
        if line.lower().startswith("@data"):
            break
        if not line.lower().startswith("@relation"):
            attributes.append(_attribute(number, line))
    names = distinct_names([attribute.name for attribute in attributes])
    as_typed = reading.as_typed(names)
    attributes = [
        _Attribute(name, "string", each.zero) if name in as_typed else each._replace(name=name)
        for name, each in zip(names, attributes, strict=True)
    ]
    zeros = [attribute.zero for attribute in attributes]
    step, is_weighted = chunk_rows(4 * len(names)), False
    numbers, rows = [], []
    for number, line in content:
        cells, has_weight = _row(number, line, zeros)
        is_weighted |= has_weight
        numbers.append(number)
        rows.append(cells)
        if len(rows) == step:
            yield _table(attributes, rows, np.array(numbers))
            numbers, rows = [], []
    if rows:
        yield _table(attributes, rows, np.array(numbers))
    if is_weighted:
        note("Some rows have a weight in braces. The weights are not used: each row counts once.")


def _tokens(line: str) -> list[str]:
    return [token for token in _TOKEN.findall(line) if token[0] != "%"]


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])


def _attribute(number: int, line: str) -> _Attribute:
    keyword, name, kind, detail, *_ = [*map(_unquoted, _tokens(line)), "", "", "", ""]
    name, kind = as_text(name), kind.lower()
    if keyword.lower() == "@attribute":
        if kind in ("numeric", "real", "integer"):
            return _Attribute(name, "numeric")
        if kind == "{":
            return _Attribute(name, "nominal", zero=detail)
        if kind == "string":
            return _Attribute(name, "string")
        if kind == "date":
            pattern = (detail or "yyyy-MM-dd'T'HH:mm:ss").replace("'T'", "T")
            # A pattern with rarer letters stays text, which the encoder may still read as dates.
            if re.search("[A-SU-Za-z']", re.sub("|".join(_JAVA_DATES), "", pattern)):
                return _Attribute(name, "string")
            pattern = re.sub("|".join(_JAVA_DATES), lambda found: _JAVA_DATES[found[0]], pattern)
            return _Attribute(name, "date" if "%d" in pattern else "string", "", pattern)
    raise ValueError(
        f"line {number} ({shown(line)}) is not a numeric, nominal, string or date attribute. "
        "Correct it, or export the data as CSV."
    )


def _row(number: int, line: str, zeros: list[str]) -> tuple[list[str], bool]:
    """A row's cells, in which "" is a missing value, and whether the row has a weight."""
    if not _SPECIAL.search(line) and line.count(",") == len(zeros) - 1:
        return ["" if (text := cell.strip()) == "?" else text for cell in line.split(",")], False
    tokens = _tokens(line)
    has_weight = len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}"
    # Only a bare question mark is a missing value.
    cells = ["" if token == "?" else _unquoted(token) for token in tokens]
    if has_weight:
        del cells[-3:]
    if tokens[:1] == ["{"]:
        places, values = cells[1:-1:2], cells[2:-1:2]
        fit = all(place.isdecimal() and int(place) < len(zeros) for place in places)
        if not fit or len(places) != len(values) or cells[-1] != "}":
            raise ValueError(f"row {number} is not a sparse row of these attributes.")
        cells = zeros.copy()
        for place, value in zip(places, values, strict=True):
            cells[int(place)] = value
    if len(cells) != len(zeros):
        raise ValueError(
            f"row {number} has {len(cells)} cells, but there are {len(zeros)} attributes. "
            "Write ? for a missing value, and quote a value that has a space or a % in it."
        )
    return cells, has_weight


def _table(attributes: list[_Attribute], rows: list[list[str]], numbers: np.ndarray) -> Table:
    columns = []
    for attribute, cells in zip(attributes, zip(*rows, strict=True), strict=True):
        column = pl.Series(attribute.name, [cell or None for cell in cells], pl.String)
        if attribute.kind == "nominal":
            column = column.cast(pl.Categorical)
        elif attribute.kind == "numeric":
            column = column.cast(pl.Float64, strict=False)
        elif attribute.kind == "date":
            column = column.str.to_datetime(attribute.date_format, time_unit="us", strict=False)
        if column.null_count() > cells.count(""):
            for i in column.is_null().arg_true():
                if not is_missing(cells[i]):
                    raise ValueError(
                        f"row {numbers[i]}, column {shown(attribute.name)}: {shown(cells[i])} does "
                        f"not suit a {attribute.kind} attribute. Correct it, or write ? there."
                    )
        columns.append(column)
    return Table(pl.DataFrame(columns), numbers, source=Source(decimal="."))
