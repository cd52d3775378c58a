"""Reading Parquet files and folders with Polars, as pieces that one machine or many can read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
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
class Piece:
    """Some rows of one file. It is small, so it travels to a worker in place of the rows."""

    path: Path
    root: Path  # The folder, below which a path such as year=2024/part-0.parquet gives columns.
    start: int  # The place of its first row in the file, and
    first_row: int  # among the rows of all the files.
    n_rows: int
    schema: pl.Schema  # The columns and types that all the files are given.

    def read(self, only: str | None = None) -> Table:
        """Its rows, numbered as in the whole folder. With `only`, other columns may be left out."""
        schema = {only: self.schema[only]} if only and only in self.schema else self.schema
        with _explained(self.path):
            frame = _stored_rows(self.path, self.root, self.start, self.n_rows, only)
            if len(frame) != self.n_rows:
                raise OSError("it has fewer rows than it declares")
            if frame.schema != schema:  # Other files have more columns, or wider types.
                stored, blank = frame.to_dict(), pl.Series([None] * self.n_rows)
                frame = pl.DataFrame(
                    {name: _cast(stored.get(name, blank), dtype) for name, dtype in schema.items()}
                )
        return Table(frame, self.first_row + 1 + np.arange(self.n_rows))


def _scan(path: Path) -> pl.LazyFrame:
    # A name with * or [ is no pattern, and Polars would turn the partition 007 into 7.
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _stored_rows(
    path: Path, root: Path, start: int, n_rows: int, only: str | None = None
) -> pl.DataFrame:
    scan = _scan(path).slice(start, n_rows)
    if only is not None and only in (names := scan.collect_schema().names()):
        scan = scan.select(pl.nth(names.index(only)))
    about = json.loads(pl.read_parquet_metadata(path).get("pandas", "{}"))
    frame = restored(scan.collect(), about.get("columns", []))
    pairs = [part.split("=", 1) for part in path.relative_to(root).parts[:-1] if "=" in part]
    return frame.with_columns(
        pl.Series(unquote(key), [_partition_value(unquote(text))]).new_from_index(0, len(frame))
        for key, text in pairs
        if unquote(key) not in frame
    )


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
    sizes, samples = [], []
    for path in paths:
        with _explained(path):
            sizes.append(_scan(path).select(pl.len()).collect().item())
            samples.append(_stored_rows(path, root, 0, 8))
    schema = _common_schema(samples)
    pieces = []
    for path, size, sample, first_row in zip(
        paths, sizes, samples, accumulate([0, *sizes]), strict=False
    ):
        # The sample's size in memory counts the numbers in its vectors, too.
        width = max(sample.width, int(sample.estimated_size()) // (8 * max(len(sample), 1)), 1)
        for start in range(0, size, step := max(most_cells // width, 1)):
            pieces.append(
                Piece(path, root, start, first_row + start, min(step, size - start), schema)
            )
    return pieces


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
