"""The files that a command names: checked before the work starts, and "-" as a pipe."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from nearwise._cli import console
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.options import Files
from nearwise._io.table import Reading
from nearwise._metric.value import Metric, load

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


def reading(files: Files, *text: str | None, expected: tuple[str, ...] = ()) -> Reading:
    """The reader's options, with the columns that must stay as typed."""
    separator = _SEPARATORS.get(files.separator or "", files.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator takes one character, or tab; got {separator!r}.")
    return Reading(
        separator=separator,
        decimal=None if files.decimal is None else {"point": ".", "comma": ","}[files.decimal],
        encoding=files.encoding,
        header=files.header,
        skip=files.skip,
        sheet=files.sheet,
        pad=files.pad,
        text=tuple(name for name in text if name),
        expected=expected,
        note=console.note,
    )


def check_paths(inputs: list[str | None], outputs: list[str | None]) -> None:
    """Refuse now what would fail, or destroy an input, after a long fit."""
    if inputs.count("-") > 1:
        raise ValueError("Only one input can be a pipe (-). Give the others as files.")
    taken = [Path(name) for name in inputs if name and name != "-"]
    for path in taken:
        path.stat()
    for path in (Path(name) for name in outputs if name is not None and name != "-"):
        if path.exists() and not (path.is_file() or path.is_dir()):
            continue  # A pipe or a device.
        if any(_same(path, other) for other in taken):
            raise ValueError(f"Writing {path} would replace another of the files. Rename it.")
        if path.is_dir():
            raise ValueError(f"Cannot write {path}: it is a folder. Give a file name.")
        if not path.parent.is_dir():
            raise ValueError(f"Cannot write {path}: create the folder {path.parent} first.")
        if not os.access(path.parent, os.W_OK):
            raise ValueError(f"Cannot write {path}: choose a writable place.")
        taken.append(path)


def _same(first: Path, second: Path) -> bool:
    both = first.exists() and second.exists()
    return first.samefile(second) if both else first.resolve() == second.resolve()


def load_metric(path: str) -> Metric:
    """A metric from a file or a pipe."""
    if path != "-":
        return load(path)
    with unwind_first(), tempfile.TemporaryDirectory() as folder:
        with (copy := Path(folder, "standard input")).open("wb") as stream:
            shutil.copyfileobj(sys.stdin.buffer, stream)
        return load(copy)


def save_metric(metric: Metric, path: str) -> None:
    """Write a metric to a file or a pipe."""
    with unwind_first():
        if path != "-":
            metric.save(path)
            return
        with tempfile.TemporaryDirectory() as folder:
            metric.save(copy := Path(folder, "metric"))
            sys.stdout.buffer.write(copy.read_bytes())
            sys.stdout.buffer.flush()
