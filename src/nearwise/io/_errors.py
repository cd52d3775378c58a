"""Naming a file in the errors about its content."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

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
        if not str(error).startswith(f"{name}: "):
            error.args = (f"{name}: {error}",)
        raise
