"""Embedding in batches on all cores, and keeping each vector so that it is made only once."""

import functools
import hashlib
import os
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from time import monotonic

import numpy as np

from nearwise._core.blocks import iter_blocks
from nearwise._core.notes import note

Embed = Callable[[np.ndarray], np.ndarray]
"""Gives the vectors of the items at some positions, with a row of NaN for one that is unusable."""

# A longer wait for another process keeps the cache in use, and can hold up a fit for that long.
_SECONDS_TO_WAIT_FOR_A_WRITER = 60


def cached_vectors(
    contents: Sequence[bytes],
    recipe: str,
    width: int,
    prepare: Callable[[], Embed],
    batches: Callable[[np.ndarray], list[np.ndarray]],
    what: str,
) -> np.ndarray:
    """A vector for each of the `contents`, from the cache wherever `recipe` has made it before.

    The positions of the others are cut into `batches`. `prepare` is called only if there are any,
    because it may load a model. Each batch is stored at once, so an interruption loses little.
    An item with empty contents is never stored.
    """
    keys = [hashlib.sha256(recipe.encode() + b"\0" + content).digest() for content in contents]
    vectors = np.full((len(keys), width), np.nan, np.float32)
    with closing(_VectorCache()) as store:
        for position, key in enumerate(keys):
            if len(stored := store.get(key)) == vectors[position].nbytes:
                vectors[position] = np.frombuffer(stored, "<f4")
        missing = np.flatnonzero(np.isnan(vectors[:, 0]))
        if len(missing) == 0:
            return vectors
        parts, embed = batches(missing), prepare()
        with _progress(what, len(missing)) as advance:
            for part, made in zip(parts, iter_blocks(embed, parts, None), strict=True):
                vectors[part] = made
                usable = [at for at in part[np.isfinite(made).all(axis=1)] if contents[at]]
                store.put([(keys[at], vectors[at].astype("<f4").tobytes()) for at in usable])
                advance(len(part))
    return vectors


def cache_file() -> Path | None:
    """Where the vectors are kept, or None if the user has turned the cache off."""
    chosen = os.environ.get("NEARWISE_CACHE")
    if chosen == "off":
        return None
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nearwise")
    return Path(chosen or usual, "embeddings.sqlite")


def file_checksum(path: Path) -> bytes:
    """The SHA-256 of a file, which a process reads again only if it has changed."""
    status = path.stat()
    return _checksum(path, status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=2**17)
def _checksum(path: Path, *version: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


class _VectorCache:
    """The cache file. It only saves time, so if it fails the work goes on without it."""

    def __init__(self) -> None:
        self._path = cache_file()
        self._database: sqlite3.Connection | None = None
        if self._path is not None:
            with self._forgiving():
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._database = sqlite3.connect(self._path, timeout=_SECONDS_TO_WAIT_FOR_A_WRITER)
                self._database.execute(
                    "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
                )

    def get(self, key: bytes) -> bytes:
        if self._database is not None:
            with self._forgiving():
                query = "SELECT vector FROM vectors WHERE key = ?"
                if row := self._database.execute(query, (key,)).fetchone():
                    return row[0]
        return b""

    def put(self, rows: list[tuple[bytes, bytes]]) -> None:
        if self._database is not None:
            with self._forgiving(), self._database:
                self._database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.close()
            note(
                f"The cache {self._path} cannot be used ({error}), so embeddings are not kept. "
                "Delete it, or set NEARWISE_CACHE to a folder that can be written."
            )


@contextmanager
def _progress(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """Count on standard error, once the work has proved long. A log gets fewer lines."""
    in_place = sys.stderr is not None and sys.stderr.isatty()
    pause = 0.5 if in_place else 5.0
    done, line, due = 0, "", monotonic() + pause

    def advance(count: int) -> None:
        nonlocal done, line, due
        done += count
        if monotonic() >= due:
            line, due = f"Embedded {done:,} of {total:,} {what}", monotonic() + pause
            print(line, end="\r" if in_place else "\n", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        if in_place and line:
            print(" " * len(line), end="\r", file=sys.stderr, flush=True)
