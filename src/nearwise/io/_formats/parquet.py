"""Reading Parquet files and folders with Polars, as pieces that one machine or many can read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from nearwise._core.notes import note
from nearwise.io import _chunks
from nearwise.io._formats.stored_types import restored
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, listed

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class _File:
    """One file, with the values that its path gives it, as in year=2024/part-0.parquet."""

    path: Path
    partitions: dict[str, str | int | None]

    def read(self, start: int, n_rows: int, only: str | None = None) -> pl.DataFrame:
        scan = self.scan().slice(start, n_rows)
        if only is not None and only in scan.collect_schema():
            scan = scan.select(pl.nth(scan.collect_schema().names().index(only)))
        about = json.loads(pl.read_parquet_metadata(self.path).get("pandas", "{}"))
        frame = restored(scan.collect(), about.get("columns", []))
        return frame.with_columns(
            pl.Series(name, [value]).new_from_index(0, len(frame))
            for name, value in self.partitions.items()
            if name not in frame
        )

    def scan(self) -> pl.LazyFrame:
        # A name with * or [ is no pattern, and the partitions are read from the path above.
        return pl.scan_parquet(self.path, glob=False, hive_partitioning=False)


@dataclass(frozen=True)
class Piece:
    """Some rows of one file. It is small, so it travels to a worker in place of the rows."""

    first_row: int
    n_rows: int
    _file: _File
    _start: int
    schema: pl.Schema

    def read(self, only: str | None = None) -> Table:
        """Its rows, numbered as in the whole folder. With `only`, other columns may be left out."""
        schema = {only: self.schema[only]} if only and only in self.schema else self.schema
        with _explained(self._file.path):
            frame = self._file.read(self._start, self.n_rows, only if len(schema) == 1 else None)
            if len(frame) != self.n_rows:
                raise OSError("it has fewer rows than it declares")
            if frame.schema != schema:  # Other files have more columns, or wider types.
                stored, blank = frame.to_dict(), pl.Series([None] * self.n_rows)
                frame = pl.DataFrame(
                    {name: _cast(stored.get(name, blank), dtype) for name, dtype in schema.items()}
                )
        return Table(frame, self.first_row + 1 + np.arange(self.n_rows))


def _cast(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    # Polars would take whole numbers for the codes of categories, and not for their names.
    return (column.cast(pl.String) if dtype == pl.Categorical else column).cast(dtype)


def read_parquet(root: Path, paths: list[Path]) -> Iterator[Table]:
    """Chunks of these files, which are under the folder `root`."""
    # Each piece decodes a little more than it needs, so pieces are larger than other chunks.
    pieces = find_pieces(root, paths, _chunks.CHUNK_BYTES // 2)
    total = sum(piece.n_rows for piece in pieces)
    for piece in pieces:
        yield piece.read().with_source(done=(piece.first_row + piece.n_rows) / total)


def find_pieces(root: Path, paths: list[Path], most_cells: int) -> list[Piece]:
    """Divide the files into pieces that all have the same columns and types."""
    files = [_File(path, _partitions(path.relative_to(root))) for path in paths]
    sizes, samples = [], []
    for file in files:
        with _explained(file.path):
            sizes.append(file.scan().select(pl.len()).collect().item())
            samples.append(file.read(0, 8))
    schema = _common_schema(samples)
    pieces, first_row = [], 0
    for file, size, sample in zip(files, sizes, samples, strict=True):
        # The sample's size in memory counts the numbers in its vectors, too.
        width = max(sample.width, int(sample.estimated_size()) // (8 * max(len(sample), 1)), 1)
        step = max(most_cells // width, 1)
        for start in range(0, size, step):
            pieces.append(Piece(first_row + start, min(step, size - start), file, start, schema))
        first_row += size
    return pieces


def _partitions(path: Path) -> dict[str, str | int | None]:
    pairs = [folder.split("=", 1) for folder in path.parts[:-1] if "=" in folder]
    return {unquote(key): _partition_value(unquote(text)) for key, text in pairs}


def _partition_value(text: str) -> str | int | None:
    if text == _NO_PARTITION:
        return None
    # A code such as 007 stays text, as does a number that is too long for 64 bits.
    is_number = text.removeprefix("-").isdecimal() and len(text) < 19 and str(int(text)) == text
    return int(text) if is_number else text


def _common_schema(samples: list[pl.DataFrame]) -> pl.Schema:
    """Every column of any file, each with a type that can hold its values in all of them."""
    categories = {c.name for sample in samples for c in sample if c.dtype == pl.Categorical}
    empty = [sample.clear().cast({pl.Categorical: pl.String}) for sample in samples]
    try:
        schema = pl.concat(empty, how="diagonal_relaxed").schema
    except pl.exceptions.PolarsError as error:
        raise ValueError(
            f"the files disagree on a column's type ({_first_line(error)}). "
            "Write them with the same types."
        ) from error
    schema.update(dict.fromkeys(categories, pl.Categorical()))
    everywhere = set(schema).intersection(*(sample.columns for sample in samples if len(sample)))
    if partial := [name for name in schema if name not in everywhere]:
        note(f"Only some of the files have {listed(partial)}. The others' rows are blank there.")
    return schema


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ValueError(
            f"cannot read {path}. Every worker must see the folder at this path."
        ) from error
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        json.JSONDecodeError,
        OSError,
    ) as error:
        raise ValueError(
            f"{path.name} is not sound Parquet ({_first_line(error)}). Export it again."
        ) from error


def _first_line(error: BaseException) -> str:
    return as_text(str(error).partition("\n")[0])[:200]
