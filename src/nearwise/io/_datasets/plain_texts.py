"""A plain text file as rows for a metric of texts: one document, or one text a line."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nearwise._metric.value import Metric
from nearwise.io._errors import FilePath, display_name, naming
from nearwise.io._formats.text import batch_of, file_lines
from nearwise.tables._names import find_columns
from nearwise.tables._rows import as_table
from nearwise.tables._table import Source, Table


def is_plain_text(path: FilePath, metric: Metric, encoding: str | None) -> bool:
    """Whether the metric reads only a text, and the file is text with no header that names it."""
    from nearwise.io._formats.folders import TEXTS  # It loads Polars, which is slow to import.

    kinds, file = metric.schema.kinds if metric.schema else {}, Path(path)
    if list(kinds.values()) != ["text"] or file.suffix.lower() not in TEXTS or not file.is_file():
        return False
    with naming(path):
        first = next(file_lines(file, encoding), None)
        if first is None:
            raise ValueError("the file is empty.")
    cells = [cell.strip("\"' \n") for cell in re.split(r"[,;|\t]", first)]
    return find_columns(kinds, cells) == [None]


def plain_texts(path: FilePath, metric: Metric, encoding: str | None) -> Iterator[Table]:
    """Chunks of rows. The file is one row if the metric learned from a folder of such files."""
    lines, source, done = file_lines(Path(path), encoding), Source(display_name(path)), 0
    with naming(path):
        if metric.provenance.layout.columns[:2] == ["file", "text"]:
            document = as_table({"file": [Path(path).name], "text": ["".join(lines)]})
            yield Table(document.frame, np.array([1]), source=source)
        while batch := batch_of(lines):
            texts = as_table({"text": [line.rstrip("\n") for line in batch]})
            yield Table(texts.frame, texts.rows + done + 1, source=source)
            done += len(texts)
