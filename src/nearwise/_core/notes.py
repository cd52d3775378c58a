"""Telling the user of a guess or an adjustment that the data forced."""

import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from nearwise._core.messages import Message
from nearwise.exceptions import DataWarning

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_MOST_EXAMPLES = 5


@dataclass(frozen=True)
class Note:
    """One thing to say.

    A `routine` note, such as a list of the columns' kinds, goes to the logger "nearwise". Any
    other is a `DataWarning`. In `text`, ``{cells}`` and ``{examples}`` stand for the two fields
    that differ from one chunk or column to the next.
    """

    text: str
    routine: bool = False
    cells: int = 0
    examples: tuple[str, ...] = ()

    @property
    def message(self) -> Message:
        """The text, with the count and the examples filled in."""
        if not self.cells:
            return Message.of(self.text)
        cells = f"{self.cells:,} {'cell' if self.cells == 1 else 'cells'}"
        text = self.text.replace("{cells}", cells).replace("{examples}", "; ".join(self.examples))
        return Message.of(text)

    def __str__(self) -> str:
        return str(self.message)


_collector: ContextVar[list[Note] | None] = ContextVar("notes", default=None)


def note(message: str | Note) -> None:
    """Tell the caller, unless `collected` is gathering this thread's notes."""
    told = Note(message) if isinstance(message, str) else message
    if (notes := _collector.get()) is not None:
        notes.append(told)
    elif told.routine:
        logging.getLogger("nearwise").info(told.message)
    else:
        warn(told.message)


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's own line, however deep in the library the cause arose."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(category(message), stacklevel=level)


def inform(text: str) -> None:
    """Say something routine, which the command prints and Python users see only in their log."""
    note(Note(text, routine=True))


@contextmanager
def collected() -> Iterator[list[Note]]:
    """Gather notes in a list, to be passed on or dropped. Each thread gathers its own."""
    notes: list[Note] = []
    token = _collector.set(notes)
    try:
        yield notes
    finally:
        _collector.reset(token)


def merged(notes: Iterable[Note]) -> list[Note]:
    """Each note once, with the cells of all its repeats added up."""
    totals: dict[str, Note] = {}
    for told in notes:
        if (first := totals.setdefault(told.text, told)) is not told:
            examples = tuple(dict.fromkeys(first.examples + told.examples))[:_MOST_EXAMPLES]
            totals[told.text] = replace(first, cells=first.cells + told.cells, examples=examples)
    return list(totals.values())
