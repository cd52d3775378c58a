"""What the command says: results on standard output, everything else on standard error."""

import io
import json
import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any

from nearwise._cli.wording import worded
from nearwise.exceptions import Message

notes: list[str] = []
"""This run's notes, which JSON results and reports repeat."""

_progress: list[Any] = []  # The spinner on show, if there is one.


def _one_line(text: str) -> str:
    """Text that cannot act on a terminal: a cell may hold line breaks or escape sequences."""
    spaced = " ".join(text.split())
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in spaced)


def message(text: str) -> None:
    """One line on standard error."""
    if _progress:  # The spinner's own console writes above it, and does not tear its line.
        _progress[-1].console.out(_one_line(text), highlight=False)
    else:
        print(_one_line(text), file=sys.stderr, flush=True)


def note(said: BaseException | str) -> None:
    """Say, once, something that the user should know about the result."""
    if (text := worded(said)) not in notes:
        notes.append(text)
        message(f"Note: {text}")


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # getMessage would turn a Message into a plain string, which has lost its template.
        note(record.msg if isinstance(record.msg, Message) else record.getMessage())


@contextmanager
def showing_notes() -> Iterator[None]:
    """Show the library's warnings and routine remarks as notes."""
    notes.clear()
    logger, handler = logging.getLogger("nearwise"), _NoteHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda warning, *place, **more: note(warning)
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def say(text: str = "") -> None:
    """One line of the result."""
    print(_one_line(text))


def print_json(result: dict[str, Any]) -> None:
    """The result, with the notes, as strict JSON."""
    # Python writes NaN, which is not JSON. Reading the text back turns each one into null.
    loose = json.dumps({**result, "notes": notes}, default=lambda array: array.tolist())
    print(json.dumps(json.loads(loose, parse_constant=lambda nan: None), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], align: str = "l") -> None:
    """Aligned columns. `align` has "l" or "r" for the first columns; the rest go right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, side in zip(header, align.ljust(len(header), "r"), strict=False):
        justify: Any = "left" if side == "l" else "right"
        table.add_column(Text(_one_line(name)), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(Text(_one_line(str(cell))) for cell in row))  # Text is never markup.
    # A pipe has no width, and Rich's default of 80 would fold most tables.
    screen = Console(width=None if sys.stdout.isatty() else 160)
    with screen.capture() as drawn:
        screen.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


class _ProgressLines(io.TextIOBase):
    """Takes a verbose learner's lines, to show each in place of the last."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show

    def write(self, text: str) -> int:
        if text.strip():
            self._show(text)
        return len(text)


def shows_progress() -> bool:
    """Whether somebody is watching."""
    return bool(_progress) or sys.stderr.isatty()


@contextmanager
def working(what: str, *, quiet: bool = False) -> Iterator[Callable[[str], None]]:
    """A spinner, on a terminal only. Yields a function that shows a detail beside it."""
    if quiet or _progress or not shows_progress():
        yield lambda detail: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    screen, spinner = Console(file=sys.stderr), Spinner("line", Text(_one_line(what)))

    def show(detail: str) -> None:
        spinner.update(text=Text(_one_line(f"{what}: {detail}")))

    live = Live(spinner, console=screen, transient=True, redirect_stdout=False)
    with live, redirect_stderr(_ProgressLines(show)):
        screen.show_cursor()  # Ctrl-C leaves no chance to restore it.
        _progress.append(live)
        try:
            yield show
        finally:
            _progress.pop()
