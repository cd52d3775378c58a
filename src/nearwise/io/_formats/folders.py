"""A folder as a table: its pictures or its texts, one a row, or else its Parquet files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearwise._core.messages import Message
from nearwise._core.notes import collected, note
from nearwise.io import _chunks
from nearwise.io._formats.text import file_lines
from nearwise.tables._table import Source, Table
from nearwise.tables._text import listed
from nearwise.tables.kinds.media.picture_files import SUFFIXES

PICTURES = set(SUFFIXES)
PHONE_PICTURES = {".heic", ".heif"}
TEXTS = {".txt", ".text", ".md", ".rst", ".eml"}
_ABOUT_THE_FOLDER = {"readme", "license", "licence"}
_OF_PROGRAMS = {"__MACOSX", "_temporary", "_delta_log", "_spark_metadata"}


def folder_contents(folder: Path) -> tuple[str, list[Path]]:
    """What a folder holds, "parquet", "picture" or "text", and those files in natural order."""
    paths = _walk(folder)
    kinds = [_kind(path) for path in paths]
    # Pictures and tables often come with notes or captions, so a text counts for less.
    weights = {"parquet": 1, "picture": 1, "text": 0.4}
    kind = max(weights, key=lambda each: weights[each] * kinds.count(each))
    names = {path: path.relative_to(folder).as_posix() for path in paths}
    strays = [path for path, each in zip(paths, kinds, strict=True) if each != kind]
    phone = [
        path for path in strays if path.suffix.lower() in PHONE_PICTURES and not _is_hidden(path)
    ]
    # Passing over them would leave a search without some of the user's pictures.
    converted = {
        path.with_suffix("") for path, each in zip(paths, kinds, strict=True) if each == kind
    }
    if unread := [names[path] for path in phone if path.with_suffix("") not in converted]:
        raise ValueError(
            f"HEIC pictures cannot be read. Convert these to JPEG, or move them: {listed(unread)}."
        )
    if kind not in kinds:
        raise ValueError(
            "the folder holds no pictures, text files or Parquet files"
            + (f", but {listed(names.values(), 3)}. Name one file." if paths else ".")
        )
    if kind == "parquet":  # Spark's markers and checksums are expected there.
        strays = [path for path in strays if path.name[0] not in "._"]
        _check_delta_log(folder)
    if others := [names[path] for path in strays]:
        note(f"These are hidden or not {kind} files, and were passed over: {listed(others)}.")
    return kind, [path for path, each in zip(paths, kinds, strict=True) if each == kind]


def _check_delta_log(folder: Path) -> None:
    """A Delta table keeps the files of deleted and overwritten rows, and only its log tells."""
    if any(b'{"remove"' in log.read_bytes() for log in folder.glob("_delta_log/*.json")):
        raise ValueError(
            "this is a Delta table, whose files still hold rows that were deleted or replaced. "
            "Export it as plain Parquet."
        )


def _walk(folder: Path) -> list[Path]:
    """The files under a folder, and the hidden folders, which are not entered."""
    paths = []
    for path in sorted(folder.iterdir(), key=lambda path: _natural_order(path.name)):
        if path.is_dir() and not _is_hidden(path):
            paths += [] if _leads_back(path) else _walk(path)
        else:
            paths.append(path)
    return paths


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in _OF_PROGRAMS


def _natural_order(name: str) -> tuple[list[Any], str]:
    """A sort key that puts part.2 before part.10."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if part.isdecimal() else part for part in parts], name


def _leads_back(path: Path) -> bool:
    """Whether a folder is a link to one that it is in, so that following it would never end."""
    return path.is_symlink() and any(map(path.samefile, Path(os.path.abspath(path)).parents))


def _kind(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in PICTURES and not _is_hidden(path):
        return "picture"
    if _is_hidden(path) or not path.is_file() or path.stem.lower() in _ABOUT_THE_FOLDER:
        return None
    if suffix in TEXTS:
        return "text"
    if path.name.startswith("_"):
        return None
    with path.open("rb") as stream:
        start = stream.read(512)
    if suffix in (".parquet", ".parq", ".pq") or start.startswith(b"PAR1"):
        return "parquet"
    # Collections of messages often name their files by a number alone.
    return "text" if (not suffix or suffix[1:].isdecimal()) and b"\0" not in start else None


def read_pictures(folder: Path, paths: list[Path]) -> Iterator[Table]:
    """The pictures' paths. They are opened only when they are encoded."""
    table = _listing(folder, paths)
    table.frame.insert_column(1, pl.Series("picture", [os.path.abspath(path) for path in paths]))
    yield table


def read_texts(folder: Path, paths: list[Path], encoding: str | None) -> Iterator[Table]:
    """Chunks of the files' texts."""
    listing = _listing(folder, paths)
    texts, size, guessed = [], 0, []
    for count, (path, name) in enumerate(zip(paths, listing["file"], strict=True), 1):
        try:
            with collected() as notes:
                texts.append("".join(file_lines(path, encoding)))
        except ValueError as error:
            raise ValueError(Message.joined(name, Message.of(error), separator=": ")) from None
        if notes:  # One note names all such files, in place of a note for each.
            guessed.append(name)
        size += len(texts[-1])
        if size >= _chunks.CHUNK_BYTES or count == len(paths):
            part = listing[count - len(texts) : count]
            frame = part.frame.insert_column(1, pl.Series("text", texts, pl.String))
            yield Table(frame, part.rows, source=Source(done=count / len(paths)))
            texts, size = [], 0
    if guessed:
        note(
            Message(
                "These are not UTF-8, and were read as Western European: {names}. "
                "If their letters look wrong, name their encoding with {encoding=}.",
                names=listed(guessed),
            )
        )


def _listing(folder: Path, paths: list[Path]) -> Table:
    """Each file's name within the folder and, if there are subfolders, the one that it is in."""
    places = [path.relative_to(folder) for path in paths]
    try:
        frame = pl.DataFrame({"file": [place.as_posix().encode() for place in places]})
    except UnicodeEncodeError as error:
        raise ValueError(f"the name {error.object!a} is not valid text. Rename it.") from None
    if any(labels := [place.parts[0] if len(place.parts) > 1 else None for place in places]):
        frame = frame.with_columns(label=pl.Series(labels))
    return Table(frame.cast(pl.String), np.arange(len(paths)) + 1)
