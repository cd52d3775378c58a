"""A saved folder: files that never change, and one JSON file that lists them.

A writer adds files, replaces the list in one step, and only then deletes what is no longer listed.
So a reader takes no lock: it opens the files of one list, or starts again with the next. An index
is saved so, and so are a deduplicator's entities.
"""

import hashlib
import io
import json
import os
import re
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

from nearwise._core.atomic import atomic_write
from nearwise._core.notes import warn
from nearwise.exceptions import MetricFileError, StaleFileError, TooLargeError

_LOCK = "nearwise.lock"
_OWN_FILE = re.compile(r"[0-9a-f]{16}\.[a-z.]+|\.\w+\.json\.\w+\.tmp")
# What reading a file of the right size but with other contents can raise.
_DAMAGE = (ArithmeticError, EOFError, LookupError, RuntimeError, TypeError, ValueError)

Writer = Callable[[IO[bytes]], object]
# What each folder held when an object last read or wrote it.
Revisions = Mapping[Path, str]
_Saved = TypeVar("_Saved")


@dataclass(frozen=True)
class FolderFormat:
    """One kind of saved folder. `writers` names what writes it, for messages."""

    kind: str
    version: int
    writers: str

    def save(
        self, folder: Path, entries: dict[str, Any], writers: dict[str, Writer], seen: Revisions
    ) -> Revisions:
        """Write the files that the folder lacks, unless it has moved on from the one `seen`."""
        from filelock import FileLock

        self._claim(folder)
        with FileLock(folder / _LOCK):
            if self.is_stale(folder, seen):
                raise StaleFileError(
                    f"{folder} was changed by another writer after this copy was read, and saving "
                    "would undo that. Load it again, and repeat the change."
                )
            try:
                self._sweep(folder)  # A writer that was killed may have left files.
                revision = self._write(folder, entries, writers)
            except OSError as error:
                cause = error.strerror or error
                raise OSError(
                    error.errno, f"Cannot save {folder}: {cause}. It is as it was."
                ) from error
            finally:
                left = self._sweep(folder)
        if left:
            warn(
                f"{folder} is saved, but old files such as {left[0]} could not be deleted, and may "
                "hold removed rows. Close the programs that have it open, and save it again."
            )
        return {**seen, folder.resolve(): revision}

    def load(
        self, folder: Path, read: Callable[[dict[str, Any], dict[str, Path]], _Saved]
    ) -> tuple[_Saved, Revisions]:
        """What `read` makes of the list and of its files, all of which it must open at once."""
        while True:
            listing = self._listing(folder)
            try:
                for name, size in listing["files"].items():
                    if not _OWN_FILE.fullmatch(name) or (folder / name).stat().st_size != size:
                        raise ValueError(f"{name} is not as it was written")
                saved = read(listing, {name: folder / name for name in listing["files"]})
                return saved, {folder.resolve(): listing["revision"]}
            except TooLargeError:
                raise
            except (FileNotFoundError, *_DAMAGE) as error:
                # A writer may have deleted the files of this list, and then the next list is tried.
                if self._listing(folder)["revision"] == listing["revision"]:
                    raise _damaged(folder, error) from None

    def is_stale(self, folder: Path, seen: Revisions) -> bool:
        """Whether another writer has saved to a folder since it was `seen`."""
        current, revision = self._listing_or_none(folder), seen.get(folder.resolve())
        return current is not None and revision not in (None, current["revision"])

    def _list_in(self, folder: Path) -> Path:
        return folder / f"{self.kind}.json"

    def _claim(self, folder: Path) -> None:
        """Make the folder, or make sure that it is of this kind or empty."""
        if not folder.parent.is_dir():
            raise FileNotFoundError(
                f"Cannot write {folder}: create the folder {folder.parent} first."
            )
        if folder.exists() and not folder.is_dir():
            raise FileExistsError(
                f"Cannot write {folder}: it must be a folder, and this is a file."
            )
        folder.mkdir(exist_ok=True)
        names = os.listdir(folder)
        # A lock with no list shows a first save that was cut short, unless another kind has a list.
        has_other_list = (
            any(name.endswith(".json") for name in names) and not self._list_in(folder).exists()
        )
        if has_other_list or (
            names and _LOCK not in names and self._listing_or_none(folder) is None
        ):
            raise FileExistsError(
                f"Cannot write {folder}: it holds other files. Choose a new name."
            )
        (folder / _LOCK).touch()

    def _listing(self, folder: Path) -> dict[str, Any]:
        if not folder.exists():
            raise FileNotFoundError(f"There is no {self.kind} folder at {folder}.")
        foreign = MetricFileError(
            f"{folder} is not a nearwise {self.kind} folder. Give one that {self.writers} wrote."
        )
        if not self._list_in(folder).is_file():
            raise foreign
        try:
            listing = json.loads(self._list_in(folder).read_bytes())
            ours = isinstance(listing, dict) and listing.get("format") == f"nearwise-{self.kind}"
            newer = ours and listing["version"] > self.version
            if ours and not newer:
                listing["revision"], listing["files"] = (
                    str(listing["revision"]),
                    dict(listing["files"]),
                )
        except _DAMAGE as error:
            raise _damaged(folder, error) from None
        if not ours:
            raise foreign
        if newer:
            raise MetricFileError(
                f"{folder} has format version {listing['version']}, newer than the {self.version} "
                "that this nearwise reads. Upgrade nearwise."
            )
        return listing

    def _listing_or_none(self, folder: Path) -> dict[str, Any] | None:
        with suppress(MetricFileError, FileNotFoundError):
            return self._listing(folder)
        return None

    def _sweep(self, folder: Path) -> list[str]:
        """Delete the files that are not listed, and give those that Windows keeps while in use."""
        listing, left = self._listing_or_none(folder), []
        if listing is not None or not self._list_in(folder).exists():
            unlisted = set(os.listdir(folder)).difference(listing["files"] if listing else ())
            for name in filter(_OWN_FILE.fullmatch, unlisted):
                try:
                    (folder / name).unlink(missing_ok=True)
                except OSError:
                    left.append(name)
        return left

    def _write(self, folder: Path, entries: dict[str, Any], writers: dict[str, Writer]) -> str:
        written = (self._listing_or_none(folder) or {}).get("files", {})
        for name, writer in writers.items():
            path = folder / name
            if not (path.exists() and path.stat().st_size == written.get(name)):
                path.unlink(
                    missing_ok=True
                )  # A reader may have mapped it, so it is not overwritten.
                with path.open("xb") as stream:
                    writer(stream)
                    stream.flush()
                    os.fsync(stream.fileno())
        listing = {
            "format": f"nearwise-{self.kind}",
            "version": self.version,
            "revision": (revision := secrets.token_hex(8)),
            **entries,
            "files": {name: (folder / name).stat().st_size for name in writers},
        }
        _sync(folder)
        with atomic_write(self._list_in(folder)) as stream:
            stream.write(json.dumps(listing, indent=1).encode())
        _sync(folder)
        return revision


def named_by_contents(ending: str, writer: Writer) -> str:
    """A file's name that changes only if its contents do, so that an equal file is kept."""
    writer(stream := io.BytesIO())
    return f"{hashlib.sha256(stream.getvalue()).hexdigest()[:16]}.{ending}"


def _damaged(folder: Path, error: Exception) -> MetricFileError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else error
    return MetricFileError(
        f"{folder} is truncated or damaged ({cause}). Copy it again, or build it again."
    )


def _sync(folder: Path) -> None:
    """Make the folder's entries outlast a power cut, on the systems that offer it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
