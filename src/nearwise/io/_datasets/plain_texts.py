"""A plain text file as rows for a metric of texts: one document, or one text a line."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.io._datasets.dataset import recorded
from nearwise.io._errors import FilePath, display_name, naming
from nearwise.io._formats.text import text_lines
from nearwise.tables._frames import as_table
from nearwise.tables._names import find_columns
from nearwise.tables._table import Source, Table

_LINES_AT_ONCE = 50_000


def is_plain_text(path: FilePath, metric: Metric, encoding: str | None) -> bool:
    """Whether the metric reads only a text, and the file is text with no header that names it."""
    from nearwise.io._formats.folders import TEXTS  # It loads Polars, which is slow to import.

    fitted, file = views.encoding(metric), Path(path)
    if fitted is None or [step.kind for step in fitted.steps] != ["text"]:
        return False
    if file.suffix.lower() not in TEXTS or not file.is_file():
        return False
    with naming(path), file.open("rb") as stream:
        first = next(text_lines(stream, encoding), "")
    cells = [cell.strip("\"' \n") for cell in re.split(r"[,;|\t]", first)]
    return find_columns(fitted.columns, cells) == [None]


def plain_texts(path: FilePath, metric: Metric, encoding: str | None) -> Iterator[Table]:
    """Chunks of rows. The file is one row if the metric learned from a folder of such files."""
    file = Path(path)
    with naming(path), file.open("rb") as stream:
        lines = text_lines(stream, encoding)
        if (first := next(lines, None)) is None:
            raise ValueError("the file is empty.")
        lines = chain([first], lines)
        if (recorded(metric, "columns", list) or [])[:2] == ["file", "text"]:
            document = as_table({"file": [file.name], "text": ["".join(lines)]})
            yield Table(document.frame, document.rows + 1, source=Source(path=display_name(path)))
            return
        done = 0
        while texts := [line.rstrip("\n") for line in islice(lines, _LINES_AT_ONCE)]:
            rows = np.arange(len(texts)) + done + 1
            yield Table(
                as_table({"text": texts}).frame, rows, source=Source(path=display_name(path))
            )
            done += len(texts)
