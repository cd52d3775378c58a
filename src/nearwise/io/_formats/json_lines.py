"""Reading JSON Lines: one object a line, whose keys name the columns."""

import json
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from nearwise.io._formats.stored_types import restored
from nearwise.io._formats.text import batch_of
from nearwise.tables._table import Source, Table

REMARKS = ("#", "//", "```")


def read_json_lines(lines: Iterator[str]) -> Iterator[Table]:
    """Chunks that all have a column for each key of any line."""
    try:
        # A key may first appear on the last line, so the lines wait on disk until all are known.
        with tempfile.TemporaryFile("w+", encoding="utf-8") as copy:
            schema, n_lines = _survey(lines, copy)
            copy.seek(0)
            done = 0
            while batch := batch_of(copy):
                numbers = [number for number, line in enumerate(batch, done + 1) if line.strip()]
                done += len(batch)
                if len(frame := restored(_parsed(batch, schema), [])):
                    yield Table(frame, np.array(numbers), source=Source(done=done / n_lines))
    except pl.exceptions.PolarsError as error:
        raise ValueError(
            f"a key's values do not fit in one column ({str(error).splitlines()[0][:200]}). "
            "Give each key lists, objects or single values on every line, and not a mixture."
        ) from error


def _survey(lines: Iterator[str], copy: IO[str]) -> tuple[pl.Schema, int]:
    """The type of each key, and the number of lines. The lines go to `copy`, fit for Polars."""
    # A comment becomes an empty line, so that the other lines keep their numbers.
    lines = ("\n" if line.startswith(REMARKS) else line for line in lines)
    empty, n_lines, n_rows = pl.DataFrame(), 0, 0
    while batch := batch_of(lines):
        try:
            frame = _parsed(batch)
        except pl.exceptions.PolarsError:
            batch = [_standard(line, number) for number, line in enumerate(batch, n_lines + 1)]
            frame = _parsed(batch)
        empty = pl.concat([empty, frame.clear()], how="diagonal_relaxed")
        copy.writelines(batch)
        n_lines, n_rows = n_lines + len(batch), n_rows + len(frame)
    if n_rows == 1 and all(getattr(each, "inner", each) == pl.Struct for each in empty.dtypes):
        raise ValueError(
            "this is one JSON document, and not a row on each line. Export it as JSON Lines: "
            'in pandas, with to_json(orient="records", lines=True).'
        )
    return empty.schema, n_lines


def _parsed(batch: list[str], schema: pl.Schema | None = None) -> pl.DataFrame:
    text = "".join(line for line in batch if line.strip())
    if not text:
        return pl.DataFrame()
    return pl.read_ndjson(text.encode(), schema=schema, infer_schema_length=None)


def _standard(line: str, number: int) -> str:
    """A line that Polars can read. It refuses the NaN that Python writes, and names no line."""
    if not line.strip():
        return line
    try:
        record = json.loads(line, parse_constant=lambda word: None if word == "NaN" else word)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise ValueError(
            f"line {number} is not a whole JSON object. JSON Lines has one {{...}} on each line."
        )
    return json.dumps(record) + "\n"
