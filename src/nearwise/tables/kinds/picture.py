"""Paths of pictures: colour, edge and texture features, or the vectors of a pretrained model."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nearwise._core.blocks import map_blocks
from nearwise.tables._cells import Cells
from nearwise.tables._table import Table
from nearwise.tables._text import is_missing
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.embedded import Embedded
from nearwise.tables.kinds.media.cache import Embed, cache_file, cached_vectors, file_checksum
from nearwise.tables.kinds.media.models import Pretrained
from nearwise.tables.kinds.media.picture_features import GROUPS, SIDE, describe_picture
from nearwise.tables.kinds.media.picture_files import (
    are_picture_names,
    is_data_uri,
    large_pictures_allowed,
    open_upright,
)

if TYPE_CHECKING:
    from nearwise.tables.kinds.media.picture_model import PictureModel

# Pictures are cached a batch at a time. Larger batches write less often, and lose more at Ctrl-C.
_BATCH = 16
_MOST_NAMED = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class Picture(Embedded):
    """A relative path starts at the folder of the table's file, or else at the working one."""

    kind = "picture"

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        examples = cells.examples() if cells.has_type("String", "Object") else []
        # Names of files that are not here are only ids.
        paths = (_located([text], cells) for text in examples)
        return are_picture_names(examples) and any(
            is_data_uri(p) or os.path.isfile(p) for p in paths
        )

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Picture:
        if context.image_model is None:
            return cls(cells.name, blank=np.zeros(sum(GROUPS.values()))).fitted(cells)
        model = Pretrained.find(context.image_model, "image_model")
        blank = np.zeros(_loaded(model).width)
        return cls(cells.name, model=model, blank=blank).fitted(cells)

    @property
    def is_cached(self) -> bool:
        return True

    @property
    def feature_names(self) -> tuple[str, ...]:
        if self.model is not None or self.idle:
            return super().feature_names
        names = (f"{group} {j + 1}" for group, size in GROUPS.items() for j in range(size))
        return tuple(f"{self.name} ({name})" for name in names)

    def embed(self, texts: Sequence[str], cells: Cells) -> np.ndarray:
        path_of = picture_paths(cells)
        paths = [path_of[text] for text in texts]

        def prepare() -> Embed:
            model = None if self.model is None else _loaded(self.model)
            # A JPEG decodes far faster at a fraction of its size, but a little blurred.
            side = 2 * SIDE if model is None else model.preprocess.decoded_side

            def one(path: Path | str) -> np.ndarray:
                try:
                    picture = open_upright(path, side)
                except ValueError:
                    return np.full(self.width, np.nan)
                return (model or describe_picture)(picture)

            return lambda positions: np.array([one(paths[at]) for at in positions])

        def batches(positions: np.ndarray) -> list[np.ndarray]:
            return np.array_split(positions, -(-len(positions) // _BATCH))

        key = f"picture 2 {self.model.cache_key() if self.model else ''}"
        # A data URI is somebody's query, of which nothing should stay on the disk.
        contents = map_blocks(lambda p: b"" if is_data_uri(p) else _content(p), paths, None)
        with large_pictures_allowed():
            return cached_vectors(contents, key, self.width, prepare, batches, "pictures")

    def transform(self, cells: Cells) -> np.ndarray:
        features = super().transform(cells)
        if len(failed := np.flatnonzero(np.isnan(features[:, 0]))) == 0:
            return features
        (texts, places), path_of = cells.distinct, picture_paths(cells)
        paths = [path_of[texts[place]] for place in np.unique(places[failed])]
        parts = [_fault(path) for path in paths[:_MOST_NAMED]]
        if len(paths) > _MOST_NAMED:
            parts.append(f"{len(paths) - _MOST_NAMED:,} more pictures cannot be read.")
        parts.append(f"Replace or remove {'them' if len(paths) > 1 else 'it'}.")
        if len(failed) < len(cells) and cache_file() is not None:
            parts.append("The other pictures are cached, so their work is kept.")
        raise ValueError(" ".join(parts))

    def identity(self, cells: Cells) -> np.ndarray:
        # A picture stays the same when its folder moves, so its contents stand for it.
        path_of, (texts, places) = picture_paths(cells), cells.distinct
        checksums = b"".join(_content(path_of[text])[:4].ljust(4) for text in texts)
        return np.frombuffer(checksums, "<u2").reshape(-1, 2)[places]

    @property
    def recipe(self) -> str:
        return "colours, edges and textures"


def picture_paths(cells: Cells) -> dict[str, Path | str]:
    """The file that each of the cells' different texts names. A data URI stays as it is."""
    texts, places = cells.distinct
    # A cell's text is tidied, while a file's name must keep its very accents and spaces.
    typed = cells.series.gather(np.unique(places, return_index=True)[1]).to_list()
    return {
        text: _located([text, cell] if isinstance(cell, str) else [text], cells)
        for text, cell in zip(texts, typed, strict=True)
    }


def with_full_paths(table: Table, name: str) -> Table:
    """The table, with this column's paths no longer depending on where its file lies."""
    import polars as pl

    cells = Cells(table, name)
    paths = picture_paths(cells).items()
    full = [
        None if is_missing(text) else str(path.absolute() if isinstance(path, Path) else path)
        for text, path in paths
    ]
    column = pl.Series(name, full, pl.String).gather(cells.distinct[1])
    return replace(table, frame=table.frame.with_columns(column))


def _located(spellings: list[str], cells: Cells) -> Path | str:
    if is_data_uri(spellings[0]):
        return spellings[0]
    folders = os.path.dirname(cells.table.source.path), ""
    paths = [Path(folder, os.path.expanduser(name)) for folder in folders for name in spellings]
    return next(filter(os.path.isfile, paths), paths[0])


def _content(path: Path | str) -> bytes:
    """What identifies a file. One that cannot be read is never cached, so it needs nothing."""
    if isinstance(path, str):
        return hashlib.sha256(path.encode()).digest()
    try:
        return file_checksum(path) if path.is_file() else b""
    except OSError:
        return b""


def _fault(path: Path | str) -> str:
    try:
        with large_pictures_allowed():
            open_upright(path, SIDE)
    except ValueError as error:
        return str(error)
    return f"{'A picture' if is_data_uri(path) else path} gave features that are not numbers."


def _loaded(model: Pretrained) -> PictureModel:
    from nearwise.tables.kinds.media.picture_model import picture_model

    return picture_model(model)
