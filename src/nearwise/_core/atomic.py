"""Writing a file so that it is either complete or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block ends well."""
    given = Path(path)
    if given.is_dir():
        raise IsADirectoryError(f"Cannot write {given}: it is a folder. Give a file name.")
    if given.exists() and not given.is_file():  # A pipe or a device must not be replaced.
        with given.open("wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(given))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {given}: create the folder {given.parent} first.")
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
        # Opened again because a wrapper around the stream may have closed it.
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except PermissionError as error:
        raise PermissionError(f"Cannot write {given}: choose a writable place.") from error
    finally:
        draft.unlink(missing_ok=True)
