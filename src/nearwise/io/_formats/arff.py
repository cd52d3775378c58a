"""Reading Weka's ARFF with liac-arff. SciPy's reader refuses strings, accents and sparse rows.

The library splits each row, dense or sparse, and undoes its quoting. It has no dates and would
cut 1.5 to 1 in an integer attribute, so it is told that every attribute is a string, and Polars
applies the declared types.
"""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

import arff
import numpy as np
import polars as pl

from nearwise.io._chunks import chunk_rows
from nearwise.io._options import ReadOptions
from nearwise.io._sheets.cells import distinct_names
from nearwise.tables._table import Source, Table
from nearwise.tables._text import as_text, is_missing, shown

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_VALUE = rf"{_QUOTED}|[^\s,{{}}]+"
# A name, a type, and then a date's format or the first of a nominal attribute's values.
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_VALUE})\s*(numeric|real|integer|string|date|\{{)\s*({_VALUE})?", re.I
)
_WEIGHT = re.compile(r"(?<=.)\{\s*(\d*\.?\d+(?:[eE][+-]?\d+)?)\s*\}$")
_JAVA_DATES = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "dd": "%d"}
_JAVA_DATES |= {"HH": "%H", "mm": "%M", "ss": "%S", "SSS": "%3f", "'T'": "T"}


class _Attribute(NamedTuple):
    name: str
    kind: str  # "numeric", "nominal", "string" or "date".
    omitted: str = "?"  # The value that a sparse row leaves out, as the file would spell it.
    date_format: str | None = None


def read_arff(lines: Iterator[str], options: ReadOptions) -> Iterator[Table]:
    """Chunks of the rows, with the types that the attributes declare."""
    numbered = ((number, _without_comment(line)) for number, line in enumerate(lines, 1))
    content = (each for each in numbered if each[1])
    _, *declarations = takewhile(lambda each: not each[1].lower().startswith("@data"), content)
    attributes = [_attribute(*each) for each in declarations]
    names = distinct_names([attribute.name for attribute in attributes])
    as_typed = options.as_typed(names)
    kinds = ["string" if n in as_typed else a.kind for n, a in zip(names, attributes, strict=True)]
    weights = set[float]()
    while batch := list(islice(content, chunk_rows(4 * len(names)))):
        for number, line in batch:
            weights.add(
                float(found[1]) if line[-1] == "}" and (found := _WEIGHT.search(line)) else 1
            )
            # Every learner counts each row alike, so it would learn something that was not meant.
            if len(weights) > 1:
                raise ValueError(
                    f"row {number} has another weight than the rows above it, and rows cannot be "
                    "weighted. Remove the weights, which stand in braces at the ends of the rows. "
                    "To make a row count more, repeat it."
                )
        numbers = np.array([number for number, _ in batch])
        columns = zip(names, kinds, attributes, *_rows(batch, attributes), strict=True)
        typed = [
            _typed(pl.Series(name, cells, pl.String), kind, attribute.date_format, numbers)
            for name, kind, attribute, *cells in columns
        ]
        yield Table(pl.DataFrame(typed), numbers, source=Source(decimal="."))


def _without_comment(line: str) -> str:
    return (re.sub(rf"({_QUOTED})|%.*", r"\1", line) if "%" in line else line).strip()


def _attribute(number: int, line: str) -> _Attribute:
    # The library's own pattern for this line can run for hours on a mistyped list of values.
    if not (found := _ATTRIBUTE.match(line)):
        raise ValueError(
            f"line {number} ({shown(line)}) is not a numeric, nominal, string or date attribute. "
            "Correct it, or export the data as CSV."
        )
    name = as_text(re.sub(r"""^['"]|['"]$|\\(.)""", r"\1", found[1]))
    kind, detail = found[2].lower(), found[3]
    if kind == "{":
        return _Attribute(name, "nominal", detail or "?")
    if kind not in ("string", "date"):
        return _Attribute(name, "numeric", "0")
    java = re.sub(r"""^['"]|['"]$|\\""", "", detail or "yyyy-MM-dd'T'HH:mm:ss")
    pattern = re.sub("|".join(_JAVA_DATES), lambda letters: _JAVA_DATES[letters[0]], java)
    # A pattern with rarer letters stays text, which the encoder may still read as dates.
    is_known = "%d" in pattern and not re.search("(?<![%3])[A-SU-Za-z']", pattern)
    return _Attribute(name, kind if is_known else "string", "?", pattern)


def _rows(batch: list[tuple[int, str]], attributes: list[_Attribute]) -> Iterator[list[str | None]]:
    """Each line's cells, with None for a missing value."""
    # The library gives "0" for whatever a sparse row leaves out. So each such row is made to start
    # with the right values for the attributes that are not numeric, and its own then replace them.
    omitted = [f"{j} {each.omitted}" for j, each in enumerate(attributes) if each.omitted != "0"]
    header = ["@relation r", *(f"@attribute a{j} string" for j in range(len(attributes))), "@data"]
    lines = header + [_standard(line, omitted) for _, line in batch]
    rows = arff.load(lines, return_type=arff.DENSE_GEN)["data"]
    for number, _ in batch:
        try:
            yield next(rows)
        except (arff.ArffException, ValueError):
            raise ValueError(
                f"row {number} does not have one value for each of the {len(attributes)} "
                "attributes, nor is it a sparse row of them. Write ? for a missing value, and "
                "quote a value that has a space or a % in it."
            ) from None


def _standard(line: str, omitted: list[str]) -> str:
    """A row as the library takes it. Weka also allows a weight, and spaces between values."""
    line = _WEIGHT.sub("", line).rstrip(", \t") if line.endswith(("}", ",")) else line
    if line.startswith("{") and line.endswith("}"):
        return "{" + ",".join(filter(None, [*omitted, line[1:-1].strip()])) + "}"
    if " " in line or "\t" in line:
        line = re.sub(rf"({_QUOTED})|\s*,\s*|\s+", lambda found: found[1] or ",", line)
    return line or "?"


def _typed(cells: pl.Series, kind: str, date_format: str | None, numbers: np.ndarray) -> pl.Series:
    if kind == "date":
        column = cells.str.to_datetime(date_format, time_unit="us", strict=False)
    else:
        dtype = {"numeric": pl.Float64, "nominal": pl.Categorical, "string": pl.String}[kind]
        column = cells.cast(dtype, strict=False)
    for i in (column.is_null() & cells.is_not_null()).arg_true():
        if not is_missing(cells[i]):
            raise ValueError(
                f"row {numbers[i]}, column {shown(cells.name)}: {shown(cells[i])} does "
                f"not suit a {kind} attribute. Correct it, or write ? there."
            )
    return column
