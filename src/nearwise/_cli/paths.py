"""The files that a command names: checked before the work starts, and "-" as a pipe."""

from __future__ import annotations

import importlib.util
import io
import os
import sys
from pathlib import Path

import nearwise as nw
from nearwise._cli.interrupts import unwind_first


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
        if path.suffix.lower() == ".xlsx":
            check_installed(f"Writing {path}", "openpyxl", "excel")
        taken.append(path)


def check_installed(what: str, module: str, extra: str) -> None:
    """Refuse now, without importing it, if the library that a result needs is missing."""
    if importlib.util.find_spec(module) is None:
        raise ImportError(
            f'{what} needs {module}. In the nearwise folder: pip install ".[{extra}]"'
        )


def _same(first: Path, second: Path) -> bool:
    both = first.exists() and second.exists()
    return first.samefile(second) if both else first.resolve() == second.resolve()


def load_metric(path: str) -> nw.Metric:
    """A metric from a file or a pipe."""
    return nw.load(sys.stdin.buffer if path == "-" else path)


def save_metric(metric: nw.Metric, path: str) -> None:
    """Write a metric to a file or a pipe."""
    with unwind_first():
        if path != "-":
            metric.save(path)
            return
        # Written straight to a pipe, the archive would have other bytes than the file has.
        metric.save(content := io.BytesIO())
        sys.stdout.buffer.write(content.getvalue())
        sys.stdout.buffer.flush()
