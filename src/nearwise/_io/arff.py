"""Reading Weka's ARFF: a list of attributes, then rows that the csv module splits.

SciPy's reader would refuse string attributes, accents and sparse rows, and cannot stream.
"""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from nearwise._io.columns import to_tables
from nearwise._io.layout import Layout, Row, distinct_names
from nearwise._io.table import Reading, Table
from nearwise._metric.cells import as_text, shown

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_SPARSE_CELL = re.compile(rf"\s*(\d{{1,9}})\s+({_QUOTED}|[^,]*?)\s*(?:,|$)")


def read_arff(lines: Iterator[str], reading: Reading, done: Callable[[], float]) -> Iterator[Table]:
    """Chunks of the rows, with nominal attributes marked as categories."""
    stripped = ((number, line.strip()) for number, line in enumerate(lines, 1))
    content = ((number, line) for number, line in stripped if line and line[0] != "%")
    names, zeros, nominal = [], [], []
    for number, line in content:
        if line.lower().startswith("@data"):
            break
        if (found := _ATTRIBUTE.match(line)) and not found[2].lower().startswith("relational"):
            names.append(as_text(_unquoted(found[1])))
            nominal.append(found[2].startswith("{"))
            # A sparse row leaves out zeros, and a nominal attribute's zero is its first value.
            zeros.append((_split(found[2].strip("{}")) or [""])[0] if nominal[-1] else "0")
        elif not line.lower().startswith("@relation"):
            raise ValueError(
                f"line {number} ({shown(line)}) is not a numeric, nominal, string or date "
                "attribute. Correct it, or export the data as CSV."
            )
    names = distinct_names(names, reading)
    categorical = frozenset(name for name, flag in zip(names, nominal, strict=True) if flag)
    layout = Layout(names, True, _rows(content, zeros))
    for table in to_tables(layout, replace(reading, decimal="."), done, usually_point=True):
        yield replace(table, categorical=categorical)


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text


def _split(line: str) -> list[str]:
    quote = found[1] if (found := re.search(r"""(?:^|,)\s*(['"])""", line)) else "'"
    separator = "\t" if "," not in line else ","
    reader = csv.reader(
        [line], delimiter=separator, quotechar=quote, escapechar="\\", skipinitialspace=True
    )
    return [_unquoted(cell) if cell.startswith(("'", '"')) else cell for cell in next(reader)]


def _rows(lines: Iterator[tuple[int, str]], zeros: list[str]) -> Iterator[Row]:
    for number, line in lines:
        if line[0] == "{" and line[-1] == "}":
            cells, position, inner = zeros.copy(), 0, line[1:-1].strip()
            while position < len(inner):
                found = _SPARSE_CELL.match(inner, position)
                if not found or int(found[1]) >= len(cells):
                    raise ValueError(f"row {number} is not a sparse row of these attributes.")
                cells[int(found[1])], position = _unquoted(found[2]), found.end()
        else:
            cells = _split(line.removesuffix(","))
        if len(cells) != len(zeros):
            raise ValueError(
                f"row {number} has {len(cells)} cells, but there are {len(zeros)} attributes. "
                "Complete the row, with ? for a missing value."
            )
        yield number, ["" if cell == "?" else cell for cell in cells]
