"""A Parquet folder as pieces that workers read and write, on a file system that they share."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nearwise._core.optional import require
from nearwise.tables._rows import Partitions
from nearwise.tables._table import Table

if TYPE_CHECKING:
    from nearwise.io._formats.parquet import Piece

R = TypeVar("R")

# 64 MB of float64: enough to outweigh a task's overhead, with room for several on each worker.
_PIECE_CELLS = 2**23


class Folder:
    """The rows of a Parquet folder or file, in the order of the files' names."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        from nearwise.io._formats.folders import folder_contents
        from nearwise.io._formats.parquet import find_pieces

        root = Path(path).resolve(strict=True)
        if root.is_dir():
            kind, paths = folder_contents(root)
            if kind != "parquet":
                raise ValueError(f"a cluster reads a folder of Parquet files, not of {kind} files.")
        else:
            root, paths = root.parent, [root]
        self.pieces = find_pieces(root, paths, _PIECE_CELLS)
        self.n_rows = sum(piece.n_rows for piece in self.pieces)
        if self.n_rows == 0:
            raise ValueError("there are no rows in any Parquet file here.")

    def map(self, function: Callable[[Piece], R]) -> list[R]:
        """Each piece's result, computed on the workers."""
        from nearwise._core import dask_graphs

        return dask_graphs.compute(dask_graphs.call_on(function, self.pieces))

    def rows(self, read: Callable[[Piece], Table], sizes: Sequence[int] = ()) -> Partitions:
        """What `read` gives of each piece, left on the workers: all its rows, or else `sizes`."""
        from nearwise._core import dask_graphs

        sizes = sizes or [piece.n_rows for piece in self.pieces]
        parts = dask_graphs.call_on(read, self.pieces)
        return Partitions(parts, list(self.pieces[0].schema), sizes)

    def array(self, function: Callable[[Piece], np.ndarray], dtype: np.dtype) -> Any:
        """A Dask array of the pieces' results, which have one value for each row."""
        from nearwise._core import dask_graphs

        da = require("dask.array", "dask")
        tasks = zip(dask_graphs.call_on(function, self.pieces), self.pieces, strict=True)
        return da.concatenate([da.from_delayed(task, (p.n_rows,), dtype) for task, p in tasks])

    def write(self, path: str | os.PathLike[str], function: Callable[[Piece, str], R]) -> list[R]:
        """Have ``function(piece, file name)`` write each file of a new folder, all or none."""
        target = Path(path).resolve()
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise ValueError(f"Cannot write the folder {path}: it exists. Choose a new name.")
        if not target.parent.is_dir():
            raise ValueError(f"Cannot write {path}: create the folder {target.parent} first.")
        draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
        # The names are padded with zeros, so that any program lists the files in the rows' order.
        digits = len(str(self.n_rows))
        draft.mkdir()
        try:
            results = self.map(
                lambda piece: function(piece, f"{draft}/rows-{piece.first_row:0{digits}}.parquet")
            )
            for leftover in draft.glob(".*"):  # Drafts of workers that died.
                leftover.unlink()
            if target.exists():  # Windows cannot rename onto a folder, even an empty one.
                target.rmdir()
            draft.replace(target)
        except BaseException:
            # Other tasks are still writing. Moved away, the folder can gain no more files.
            with suppress(OSError):
                draft.replace(draft.with_suffix(".old"))
            for folder in (draft, draft.with_suffix(".old")):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        return results
