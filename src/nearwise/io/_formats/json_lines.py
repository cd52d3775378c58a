"""Reading JSON Lines: one object a line, whose keys name the columns."""

import json
import tempfile
from collections.abc import Iterator

import numpy as np
import polars as pl

from nearwise.io._formats.stored_types import restored
from nearwise.io._formats.text import batch_of
from nearwise.tables._table import Source, Table

REMARKS = ("#", "//", "```")


def read_json_lines(lines: Iterator[str]) -> Iterator[Table]:
    """Chunks that all have a column for each key of any line."""
    lines = ("\n" if line.startswith(REMARKS) else line for line in lines)
    # A key may first appear on the last line, so the lines wait on disk while the keys are found.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as copy:
        empty, n_lines, n_rows = pl.DataFrame(), 0, 0
        while batch := batch_of(lines):
            try:
                batch, frame = _readable(batch, n_lines + 1)
                empty = pl.concat([empty, frame.clear()], how="diagonal_relaxed")
            except pl.exceptions.PolarsError as error:
                raise _mixed_types(error) from error
            copy.writelines(batch)
            n_lines += len(batch)
            n_rows += len(frame)
        inner = [getattr(dtype, "inner", dtype) for dtype in empty.dtypes]
        if n_rows == 1 and all(dtype == pl.Struct for dtype in inner):
            raise ValueError(
                "this is one JSON document, and not a row on each line. Export it as JSON Lines: "
                'in pandas, with to_json(orient="records", lines=True).'
            )
        copy.seek(0)
        done = 0
        while batch := batch_of(copy):
            numbers = [number for number, line in enumerate(batch, done + 1) if line.strip()]
            done += len(batch)
            try:
                frame = restored(_parsed(batch, empty.schema), [])
            except pl.exceptions.PolarsError as error:
                raise _mixed_types(error) from error
            if len(frame):
                yield Table(frame, np.array(numbers), source=Source(done=done / n_lines))


def _parsed(batch: list[str], schema: pl.Schema | None = None) -> pl.DataFrame:
    text = "".join(line for line in batch if line.strip())
    if not text:
        return pl.DataFrame()
    return pl.read_ndjson(text.encode(), schema=schema, infer_schema_length=None)


def _readable(batch: list[str], first: int) -> tuple[list[str], pl.DataFrame]:
    """The lines, rewritten if Polars refuses them as they are, and their frame."""
    try:
        return batch, _parsed(batch)
    except pl.exceptions.PolarsError:
        batch = [_standard(line, number) for number, line in enumerate(batch, first)]
        return batch, _parsed(batch)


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


def _mixed_types(error: Exception) -> ValueError:
    return ValueError(
        f"a key's values do not fit in one column ({str(error).splitlines()[0][:200]}). "
        "Give each key lists, objects or single values on every line, and not a mixture."
    )
