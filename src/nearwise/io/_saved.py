"""Telling what nearwise has saved from a user's own data."""

import re
from pathlib import Path

from nearwise.io._errors import FilePath

_ARCHIVES = ("metric", "predictor", "linker", "groups")
_FOLDERS = ("entities", "index")


def saved_kind(path: FilePath) -> str | None:
    """What nearwise saved at `path`, judged without loading it.

    Returns
    -------
    str or None
        "metric", "predictor", "linker", "index", "entities", "groups" or "answers". It is None
        for data, for a pipe, which a look would consume, and for a path at which there is nothing.
    """
    place = Path(path)
    if place.is_dir():
        for kind in _FOLDERS:
            listing = place / f"{kind}.json"
            if listing.is_file() and f'"nearwise-{kind}"'.encode() in listing.read_bytes():
                return kind
    if path == "-" or not place.is_file():
        return None
    with place.open("rb") as stream:
        start = stream.read(1000)
    for kind in _ARCHIVES:
        # A ZIP file names its first member after 30 bytes. A file that is too damaged for that
        # is known by its extension, so that its loader can say what is wrong with it.
        if re.match(rb"(?s)PK.{28}%b\.json" % kind.encode(), start) or place.suffix == f".{kind}":
            return kind
    # A spreadsheet may have saved the answers as UTF-16, which puts a zero byte after each letter.
    return "answers" if b"_left_key" in start.replace(b"\0", b"").lower() else None
