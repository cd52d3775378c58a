"""Naming a file in the errors about its content."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from nearwise._core.messages import Message

FilePath = str | os.PathLike[str]


def display_name(path: FilePath) -> str:
    """What messages call a file."""
    return "standard input" if path == "-" else os.fspath(path)


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Put the file's name before the message of any error about its content."""
    name = display_name(path)
    try:
        yield
    except (
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        UnicodeDecodeError,
    ) as error:
        raise ValueError(
            f"{name}: the file is cut short or damaged ({error}). Copy it again."
        ) from error
    except ValueError as error:
        cause = Message.of(error)
        # The error keeps its type, and a name that an inner block gave it is not given twice.
        if name not in cause.values.values():
            error.args = (Message("{path}: {cause}", path=name, cause=cause),)
        raise
