"""A Parquet folder as pieces that workers read and write, on a file system that they share."""

import secrets
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from nearwise._core.optional import require
from nearwise._io.parquet import batch_table, natural_order
from nearwise._io.table import Reading, Table, joined

R = TypeVar("R")

_PIECE_CELLS = 2**23  # 64 MB of float64. Small row groups of one file are joined up to this.
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Piece:
    """Some row groups of one file. It is small, so it travels in place of the rows."""

    fragment: Any
    schema: Any
    reading: Reading
    first_row: int
    n_rows: int

    def read(self, rows: np.ndarray | None = None, *, only: str | None = None) -> Table:
        """All its rows or those at these places, numbered as in the whole folder.

        With `only`, the other columns may be left unread.
        """
        arrow, columns, reading = require("pyarrow", "dask"), None, self.reading
        if only is not None and only in self.schema.names:
            columns, reading = [only], replace(reading, text=(only,))
        try:
            stored = self.fragment.to_table(schema=self.schema, columns=columns, use_threads=False)
            stored = stored if rows is None else stored.take(rows)
            (batch,) = stored.combine_chunks().to_batches()
        except MemoryError:
            raise
        except (arrow.ArrowException, OSError) as error:
            raise ValueError(
                f"cannot read {self.fragment.path} ({error}). Every worker must see the folder "
                "at this path, and its files must have the same columns."
            ) from error
        numbers = self.first_row + 1 + (np.arange(self.n_rows) if rows is None else rows)
        return batch_table(batch, reading, numbers)


class Folder:
    """The rows of a Parquet folder or file, in the order of the files' names."""

    def __init__(self, path: str, reading: Reading) -> None:
        arrow, datasets = require("pyarrow", "dask"), require("pyarrow.dataset", "dask")
        self.pieces: list[Piece] = []
        self.n_rows = 0
        try:
            data = datasets.dataset(Path(path).resolve(), partitioning="hive")
            for file in sorted(data.get_fragments(), key=lambda part: natural_order(part.path)):
                for groups in _runs(file.row_groups, _PIECE_CELLS // max(_width(file), 1)):
                    part = file.subset(row_group_ids=[group.id for group in groups])
                    size = sum(group.num_rows for group in groups)
                    self.pieces.append(Piece(part, data.schema, reading, self.n_rows, size))
                    self.n_rows += size
        except arrow.ArrowException as error:
            raise ValueError(
                f"--scheduler needs a folder of Parquet files, and this is not one ({error})."
            ) from error
        if self.n_rows == 0:
            raise ValueError("there are no rows in any Parquet file here.")

    def map(self, function: Callable[[Piece], R]) -> list[R]:
        """Each piece's result, computed on the workers."""
        from nearwise._core import dask_graphs

        return dask_graphs.compute(dask_graphs.call_on(function, self.pieces))

    def sample(self) -> Table:
        """Every row of a small folder, or else random rows from all over it."""
        share = _SAMPLE_ROWS / self.n_rows
        return joined([part for part in self.map(partial(_sampled, share)) if part is not None])

    def array(
        self, function: Callable[[Piece], np.ndarray], sizes: Sequence[int], empty: np.ndarray
    ) -> Any:
        """A lazy stack of the pieces' results, which have `sizes` rows and are like `empty`."""
        from nearwise._core import dask_graphs

        da = require("dask.array", "dask")
        tasks = zip(dask_graphs.call_on(function, self.pieces), sizes, strict=True)
        shape = empty.shape[1:]
        return da.concatenate([da.from_delayed(t, (n, *shape), meta=empty) for t, n in tasks if n])

    def write(self, path: str, function: Callable[[Piece, str], R]) -> list[R]:
        """Have ``function(piece, file name)`` write each file of a new folder, all or none."""
        target = Path(path).resolve()
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise ValueError(f"Cannot write the folder {path}: it exists. Choose a new name.")
        if not target.parent.is_dir():
            raise ValueError(f"Cannot write {path}: create the folder {target.parent} first.")
        draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
        digits = len(str(self.n_rows))
        draft.mkdir()
        try:
            results = self.map(
                lambda piece: function(piece, f"{draft}/rows-{piece.first_row:0{digits}}.parquet")
            )
            for leftover in draft.glob(".*"):  # Drafts of workers that died.
                leftover.unlink()
            draft.replace(target)
        except BaseException:
            # Other tasks are still writing. Moved away, the folder can gain no more files.
            with suppress(OSError):
                draft.replace(draft.with_suffix(".old"))
            for folder in (draft, draft.with_suffix(".old")):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        return results


def _width(file: Any) -> int:
    """Values in a row, counting each element of a list."""
    if not file.metadata.num_row_groups:
        return 0
    group = file.metadata.row_group(0)
    values = sum(group.column(j).num_values for j in range(group.num_columns))
    return int(values // max(group.num_rows, 1))


def _runs(groups: list[Any], most: int) -> list[list[Any]]:
    runs: list[list[Any]] = []
    size = most
    for group in groups:
        if group.num_rows:
            if not runs or size + group.num_rows > most:
                runs.append([])
                size = 0
            runs[-1].append(group)
            size += group.num_rows
    return runs


def _sampled(share: float, piece: Piece) -> Table | None:
    if share >= 1:
        return piece.read()
    count = int((piece.first_row + piece.n_rows) * share) - int(piece.first_row * share)
    rows = np.random.default_rng(piece.first_row).choice(piece.n_rows, count, replace=False)
    return piece.read(np.sort(rows)) if count else None
