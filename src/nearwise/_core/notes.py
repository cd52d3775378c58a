"""Telling the user of a guess or an adjustment that the data forced."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nearwise.exceptions import DataWarning

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_collector: ContextVar[list[DataWarning] | None] = ContextVar("notes", default=None)


def note(message: str | DataWarning) -> None:
    """Warn the caller, unless `collected` is gathering this thread's notes."""
    warning = DataWarning(message) if isinstance(message, str) else message
    if (notes := _collector.get()) is not None:
        notes.append(warning)
        return
    # The warning points at the user's own line, however deep in the library it arose.
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


@contextmanager
def collected() -> Iterator[list[DataWarning]]:
    """Gather notes in a list, to be passed on or dropped. Each thread gathers its own."""
    notes: list[DataWarning] = []
    token = _collector.set(notes)
    try:
        yield notes
    finally:
        _collector.reset(token)
