"""Reading Parquet files and folders with PyArrow, a batch at a time."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from nearwise._core.memory import ensure_fits
from nearwise._core.optional import require
from nearwise._io.columns import typed_columns
from nearwise._io.layout import distinct_names
from nearwise._io.table import Reading, Table, chunk_rows, objects
from nearwise._metric.cells import as_text, shown


def read_parquet(source: IO[bytes] | Path, reading: Reading) -> Iterator[Table]:
    """Chunks of one file, or of a folder's files in the order of their names."""
    arrow = require("pyarrow", "parquet")
    try:
        total, batches = _folder(source) if isinstance(source, Path) else _file(source)
        start = 0
        for batch in filter(len, batches):
            table = batch_table(batch, reading, np.arange(start, start := start + len(batch)) + 1)
            yield replace(table, done=start / max(total, start))
    except MemoryError:
        raise
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"this is not sound Parquet ({error}). Export it again.") from error


def batch_table(batch: Any, reading: Reading, rows: np.ndarray) -> Table:
    """An Arrow record batch, whose rows have these numbers."""
    types = require("pyarrow", "parquet").types
    names = distinct_names([*map(as_text, batch.schema.names)], reading)
    as_typed = typed_columns(names, reading)
    columns: dict[str, np.ndarray] = {}
    categorical = set()
    for name, array in zip(names, batch.columns, strict=True):
        if types.is_dictionary(array.type):
            array = array.dictionary_decode()
            categorical.add(name)
        columns |= _columns(types, name, array, name in as_typed)
    return Table(columns, rows, categorical=frozenset(categorical))


def _file(stream: IO[bytes]) -> tuple[int, Iterator[Any]]:
    file = require("pyarrow.parquet", "parquet").ParquetFile(
        stream, buffer_size=2**16, pre_buffer=False
    )
    about = file.metadata
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    largest = max((group.total_byte_size for group in groups), default=0)
    ensure_fits(largest / 8, "One row group", "Write the file with smaller row groups.")
    # One row shows the width, vectors included. Asking a damaged column's metadata can abort.
    first = next(file.iter_batches(1, use_threads=False), None)
    return about.num_rows, file.iter_batches(_batch_size(first), use_threads=False)


def _batch_size(row: Any) -> int:
    width = 0 if row is None else len(batch_table(row, Reading(), np.arange(len(row))).columns)
    return chunk_rows(width)


def _folder(path: Path) -> tuple[int, Iterator[Any]]:
    data = require("pyarrow.dataset", "parquet").dataset(path, partitioning="hive")
    size = _batch_size(next(iter(data.head(1).to_batches()), None))
    batches = (
        batch
        for part in sorted(data.get_fragments(), key=lambda part: natural_order(part.path))
        for batch in part.to_batches(schema=data.schema, batch_size=size, batch_readahead=1)
    )
    return data.count_rows(), batches


def natural_order(path: str) -> list[Any]:
    """A sort key that puts part.2 before part.10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def _columns(types: Any, name: str, array: Any, as_typed: bool) -> dict[str, np.ndarray]:
    kind = array.type
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        if types.is_floating(kind.value_type):
            lengths = set(array.value_lengths().to_pylist())
            if len(lengths) > 1 or None in lengths:
                raise ValueError(f"the vectors in column {shown(name)} differ in length.")
            values = array.flatten().to_numpy(zero_copy_only=False).reshape(len(array), -1)
            return {f"{name}[{j}]": cells for j, cells in enumerate(values.T)}
    elif types.is_floating(kind) or (types.is_integer(kind) and not as_typed):
        return {name: array.to_numpy(zero_copy_only=False)}
    elif types.is_decimal(kind) and not as_typed:
        return {name: array.cast("float64").to_numpy(zero_copy_only=False)}
    elif types.is_timestamp(kind):
        array = array.cast("string")
    return {name: objects([as_text(cell) for cell in array.to_pylist()])}
