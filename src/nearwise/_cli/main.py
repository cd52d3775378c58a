"""The entry point: it runs a command, and turns a refusal into one line."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from nearwise._cli import commands, console  # noqa: F401  Importing the commands adds them.
from nearwise._cli.app import app as app
from nearwise._cli.app import run
from nearwise._cli.interrupts import stop_at_once
from nearwise._cli.wording import worded


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and exit with its status."""
    if arguments is None:  # The process is then the command's own, and not a test's.
        _collect_garbage_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that lacks one of a cell's characters must not stop the whole result.
        sys.stdout.reconfigure(errors="backslashreplace")
    with stop_at_once(), console.showing_notes():
        try:
            run(arguments)
        # These are the library's refusals. Anything else is a bug, and keeps its traceback.
        except (ValueError, OSError, MemoryError, ImportError) as error:
            if os.environ.get("NEARWISE_TRACEBACK"):
                raise
            console.message(f"Error: {_explained(error)}")
            sys.exit(1)


def _collect_garbage_seldom() -> None:
    """Searching the imported libraries for garbage would take a third of a short command's time."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the name and the folder."
    # TooLargeError is a ValueError too, and has a remedy of its own.
    if isinstance(error, MemoryError) and not isinstance(error, ValueError):
        detail = f" ({error})" if str(error) else ""
        return f"Out of memory{detail}. Use fewer rows or columns, or a machine with more memory."
    return worded(error)
