"""A saved index: a folder of files that never change, and one JSON file that lists them.

A writer adds files, replaces the list in one step, and only then deletes what is no longer listed.
So a reader takes no lock: it opens the files of one list, or starts again with the next.
"""

import hashlib
import io
import json
import os
import re
import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearwise._core.atomic import atomic_write
from nearwise._index.part_files import (
    DAMAGE,
    Writer,
    damaged,
    npy_writer,
    part_entry,
    part_writers,
    read_part,
)
from nearwise._index.store import Store
from nearwise._index.updates import with_schema
from nearwise._metric.value import load
from nearwise.exceptions import MetricFileError, TooLargeError
from nearwise.tables._schema import Schema

_FORMAT, _VERSION = "nearwise-index", 2
_LIST, _LOCK = "index.json", "nearwise.lock"
_OWN_FILE = re.compile(r"[0-9a-f]{16}\.[a-z.]+|\.index\.json\.\w+\.tmp")


def save_store(store: Store, folder: Path, based_on: str | None) -> str:
    """Write the store, unless the folder has moved on from `based_on`. Give the new revision."""
    from filelock import FileLock

    _claim(folder)
    with FileLock(folder / _LOCK):
        current = _listing_or_none(folder)
        if current and based_on not in (None, current["revision"]):
            raise ValueError(
                f"{folder} was changed by another writer after this copy was read, and saving "
                "would undo that. Load the index again, and repeat the change."
            )
        try:
            _sweep(folder)  # A writer that was killed may have left files.
            return _write(store, folder, current["files"] if current else {})
        except OSError as error:
            cause = error.strerror or error
            raise OSError(
                error.errno, f"Cannot save {folder}: {cause}. It is as it was."
            ) from error
        finally:
            _sweep(folder)


def load_store(folder: Path) -> tuple[Store, str]:
    """The store in a folder, and its revision. The large files are mapped, not read."""
    while True:
        listing = _listing(folder)
        try:
            return _read(folder, listing), listing["revision"]
        except TooLargeError:
            raise
        except (FileNotFoundError, *DAMAGE) as error:
            # A writer may have deleted the files of this list, and then the next list is tried.
            if _listing(folder)["revision"] == listing["revision"]:
                raise damaged(folder, error) from None


def _claim(folder: Path) -> None:
    """Make the folder, or make sure that it is an index or empty."""
    if not folder.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {folder}: create the folder {folder.parent} first.")
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"Cannot write {folder}: an index is a folder, and this is a file.")
    folder.mkdir(exist_ok=True)
    names = os.listdir(folder)
    if names and _LOCK not in names and _listing_or_none(folder) is None:
        raise FileExistsError(f"Cannot write {folder}: it holds other files. Choose a new name.")
    (folder / _LOCK).touch()


def _listing(folder: Path) -> dict[str, Any]:
    if not folder.exists():
        raise FileNotFoundError(f"There is no index at {folder}.")
    foreign = MetricFileError(
        f"{folder} is not a nearwise index. Give a folder that `nearwise index` or "
        "NeighborIndex.save wrote."
    )
    if not (folder / _LIST).is_file():
        raise foreign
    try:
        listing = json.loads((folder / _LIST).read_bytes())
        ours = isinstance(listing, dict) and listing.get("format") == _FORMAT
        newer = ours and listing["version"] > _VERSION
        if ours and not newer:
            listing["revision"], listing["files"] = str(listing["revision"]), dict(listing["files"])
    except DAMAGE as error:
        raise damaged(folder, error) from None
    if not ours:
        raise foreign
    if newer:
        raise MetricFileError(
            f"{folder} has format version {listing['version']}, newer than the {_VERSION} that "
            "this nearwise reads. Upgrade nearwise."
        )
    return listing


def _listing_or_none(folder: Path) -> dict[str, Any] | None:
    with suppress(MetricFileError):
        return _listing(folder)
    return None


def _sweep(folder: Path) -> None:
    """Delete the files that are not listed. Windows keeps those in use, until a later sweep."""
    listing = _listing_or_none(folder)
    if listing is not None or not (folder / _LIST).exists():
        for name in set(os.listdir(folder)).difference(listing["files"] if listing else ()):
            if _OWN_FILE.fullmatch(name):
                with suppress(OSError):
                    (folder / name).unlink()


def _write(store: Store, folder: Path, written: dict[str, int]) -> str:
    # The metric and the removed places are named by their contents, so equal ones are kept.
    small: dict[str, Writer] = {
        "metric": store.metric.save,
        "removed.npy": npy_writer(store.removed),
    }
    names = {key: f"{_checksum(writer)}.{key}" for key, writer in small.items()}
    writers = {names[key]: small[key] for key in small}
    for part in store.parts:
        writers |= {f"{part.name}.{key}": writer for key, writer in part_writers(part)}
    for name, writer in writers.items():
        path = folder / name
        if not (path.exists() and path.stat().st_size == written.get(name)):
            path.unlink(missing_ok=True)  # A reader may have mapped it, so it is not overwritten.
            with path.open("xb") as stream:
                writer(stream)
                stream.flush()
                os.fsync(stream.fileno())
    listing = {
        "format": _FORMAT,
        "version": _VERSION,
        "revision": (revision := secrets.token_hex(8)),
        "metric": names["metric"],
        "removed": names["removed.npy"],
        **{
            key: getattr(store, key)
            for key in ("approximate", "keeps_rows", "id_column", "next_id")
        },
        "schema": store.schema.to_json(),
        "parts": [part_entry(part) for part in store.parts],
        "files": {name: (folder / name).stat().st_size for name in writers},
    }
    _sync(folder)
    with atomic_write(folder / _LIST) as stream:
        stream.write(json.dumps(listing, indent=1).encode())
    _sync(folder)
    return revision


def _checksum(writer: Writer) -> str:
    writer(stream := io.BytesIO())
    return hashlib.sha256(stream.getvalue()).hexdigest()[:16]


def _sync(folder: Path) -> None:
    """Make the folder's entries outlast a power cut, on the systems that offer it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _read(folder: Path, listing: dict[str, Any]) -> Store:
    paths = {}
    for name, size in listing["files"].items():
        if not _OWN_FILE.fullmatch(name) or (folder / name).stat().st_size != size:
            raise ValueError(f"{name} is not as it was written")
        paths[name] = folder / name
    metric, keeps_rows = load(paths[listing["metric"]]), bool(listing["keeps_rows"])
    if listing["version"] == 1:
        for entry in listing["parts"]:
            entry["source"] = {key.lstrip("_"): value for key, value in entry["habits"].items()}
    parts = tuple(read_part(entry, paths, keeps_rows) for entry in listing["parts"])
    removed = np.load(paths[listing["removed"]], allow_pickle=False).astype(np.int64)
    if any(part.reference.rows.shape[1] != metric.n_components + metric.cosine for part in parts):
        raise ValueError("its rows do not fit its metric")
    if (np.diff([-1, *removed, sum(map(len, parts))]) <= 0).any():
        raise ValueError("its list of removed rows is out of order")
    settings = listing["id_column"], listing["next_id"]
    store = Store(metric, bool(listing["approximate"]), keeps_rows, parts, removed, *settings)
    if listing["version"] == 1:
        return with_schema(store)
    return replace(store, schema=Schema.from_json(listing["schema"]))
