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

if TYPE_CHECKING:
    from nearwise.io._formats.parquet import Piece

R = TypeVar("R")

_PIECE_CELLS = 2**23  # 64 MB of float64.


class Folder:
    """The rows of a Parquet folder or file, in the order of the files' names.

    Parquet stores each column's type, so the columns named in `text` are as typed already.
    """

    def __init__(self, path: str | os.PathLike[str], text: Sequence[str] = ()) -> None:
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

    def array(
        self, function: Callable[[Piece], np.ndarray], sizes: Sequence[int], empty: np.ndarray
    ) -> Any:
        """A lazy stack of the pieces' results, which have `sizes` rows and are like `empty`."""
        from nearwise._core import dask_graphs

        da = require("dask.array", "dask")
        tasks = zip(dask_graphs.call_on(function, self.pieces), sizes, strict=True)
        shape = empty.shape[1:]
        return da.concatenate([da.from_delayed(t, (n, *shape), meta=empty) for t, n in tasks if n])

    def write(self, path: str | os.PathLike[str], function: Callable[[Piece, str], R]) -> list[R]:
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
