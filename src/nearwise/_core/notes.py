"""Telling the user of a guess or an adjustment that the data forced."""

import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

from nearwise._core.messages import Message
from nearwise.exceptions import DataWarning

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_MOST_EXAMPLES = 5  # Enough to show a pattern, and few enough to fit on a line.


@dataclass(frozen=True)
class Note:
    """One thing to say.

    A `routine` note, such as a list of the columns' kinds, goes to the logger "nearwise". Any
    other is a `DataWarning`. A note about some cells keeps their number and a few examples, so
    that the notes of a file's chunks can be added up.
    """

    text: str
    routine: bool = False
    cells: int = 0
    examples: tuple[str, ...] = ()

    @classmethod
    def of_cells(
        cls,
        template: str,
        cells: int,
        examples: Iterable[str] = (),
        *,
        routine: bool = False,
        **values: Any,
    ) -> Self:
        """A note whose `Message` template may have the fields ``{cells}`` and ``{examples}``."""
        examples = tuple(dict.fromkeys(examples))[:_MOST_EXAMPLES]
        count = f"{cells:,} {'cell' if cells == 1 else 'cells'}"
        text = Message(template, cells=count, examples="; ".join(examples), **values)
        return cls(text, routine, cells, examples)

    def __str__(self) -> str:
        return str(self.text)


_collector: ContextVar[list[Note] | None] = ContextVar("notes", default=None)


def note(message: str | Note) -> None:
    """Tell the caller, unless `collected` is gathering this thread's notes."""
    told = Note(message) if isinstance(message, str) else message
    if (notes := _collector.get()) is not None:
        notes.append(told)
    elif told.routine:
        logging.getLogger("nearwise").info(told.text)
    else:
        warn(told.text)


def tell(notes: Iterable[Note]) -> None:
    """Pass on the notes that a function returned."""
    for told in notes:
        note(told)


def inform(text: str) -> None:
    """Say something routine, which the command prints and Python users see only in their log."""
    note(Note(text, routine=True))


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's own line, however deep in the library the cause arose."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(category(message), stacklevel=level)


@contextmanager
def collected() -> Iterator[list[Note]]:
    """Gather the notes of many fits or chunks, to say each once. Each thread gathers its own."""
    notes: list[Note] = []
    token = _collector.set(notes)
    try:
        yield notes
    finally:
        _collector.reset(token)


@contextmanager
def collected_notes() -> Iterator[list[Message]]:
    """Gather this thread's warnings and routine notes about the data, in place of showing them.

    The list is filled, with each note once, when the block ends.
    """
    messages: list[Message] = []
    with collected() as notes:
        yield messages
    messages += [Message.of(told.text) for told in merged(notes)]


def merged(notes: Iterable[Note]) -> list[Note]:
    """Each note once, with the cells of all its repeats added up."""
    totals: dict[str, Note] = {}
    for told in notes:
        if not told.cells:
            totals.setdefault(told.text, told)
            continue
        message = Message.of(told.text)
        values = {k: v for k, v in message.values.items() if k not in ("cells", "examples")}
        subject = f"{message.template}{values}"
        earlier = totals.get(subject, Note(""))
        cells, examples = earlier.cells + told.cells, earlier.examples + told.examples
        totals[subject] = Note.of_cells(
            message.template, cells, examples, routine=told.routine, **values
        )
    return list(totals.values())
