"""Reading the data and writing rows of results, with progress and a closing line."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.options import JudgedFlags

Columns = Mapping[str, Any]

# A longer result is written as CSV even to a terminal, and a longer text is cut short there.
_MOST_ROWS_SHOWN, _LONGEST_SHOWN = 500, 300


def read(path: str, *flags: Any, **options: Any) -> Any:
    """`read_dataset`, with the arguments that some groups of flags give, and then `options`."""
    with console.working(f"Reading {_name(path)}") as show:
        return nw.io.read_dataset(
            path, progress=lambda done: show(f"{done:.0%}"), **_arguments(flags) | options
        )


def read_collection(path: str, judged: JudgedFlags, *flags: Any, **options: Any) -> Any:
    """`read_collection`, with arguments as for `read`."""
    with console.working(f"Reading {path}"):
        options = _arguments(flags) | options
        return nw.io.read_collection(path, judged.queries, judged.judgements, **options)


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Work on the cluster that --scheduler names, if it names one."""
    if scheduler is None:
        yield
        return
    with unwind_first(), nw.io.connect(scheduler):
        yield


def stream(
    function: Callable[[Any], Columns],
    path: str,
    output: str,
    as_json: bool,
    *flags: Any,
    **options: Any,
) -> None:
    """`map_dataset`: write `function` of each piece of the file at `path`."""
    with unwind_first(), working(f"Working through {_name(path)}", output) as show:
        count, names = nw.io.map_dataset(
            function,
            path,
            output,
            as_json=as_json and output == "-",
            progress=lambda rows, done: show(f"{rows:,} rows" + (f", {done:.0%}" if done else "")),
            **_arguments(flags) | options,
        )
    _announce(output, count, names, as_json)


def deliver(
    output: str, chunks: Iterable[Columns], as_json: bool, n_rows: int | None = None
) -> None:
    """Write the chunks. `n_rows`, if it is known, lets a format refuse too many rows at once."""
    with unwind_first():
        to_json = as_json and output == "-"
        count, names = nw.io.write_table(output, chunks, as_json=to_json, n_rows=n_rows)
    _announce(output, count, names, as_json)


def fits_the_screen(output: str, as_json: bool, n_rows: int) -> bool:
    """Whether a result goes to a terminal, and is short enough to be read there."""
    return output == "-" and not as_json and sys.stdout.isatty() and n_rows <= _MOST_ROWS_SHOWN


def show(chunks: Sequence[Columns]) -> None:
    """Print the chunks for a person: aligned, with rounded numbers."""
    columns = {name: [cell for part in chunks for cell in part[name]] for name in chunks[0]}
    are_texts = (any(isinstance(cell, str) for cell in cells) for cells in columns.values())
    sides = "".join("l" if is_text else "r" for is_text in are_texts)
    rows = zip(*(map(_for_reading, cells) for cells in columns.values()), strict=True)
    console.print_table(list(columns), rows, sides)


def _for_reading(cell: Any) -> Any:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 1000 <= abs(cell) < 1e15 else f"{cell:.4g}"
    is_long = isinstance(cell, str) and len(cell) > _LONGEST_SHOWN
    return cell[:_LONGEST_SHOWN] + "…" if is_long else cell


def working(what: str, output: str) -> Any:
    """A spinner, unless the result itself is going to the terminal."""
    return console.working(what, quiet=output == "-" and sys.stdout.isatty())


@contextmanager
def writing(what: str, path: str, remark: str = "") -> Iterator[None]:
    """Show that a file is being written, remove it if that is interrupted, and say when it is."""
    with console.working(f"Writing the {what}"), unwind_first():
        yield
    console.message(f"Wrote the {what} to {path}. {remark}")


def side_by_side(*parts: Columns) -> dict[str, Any]:
    """The columns of all parts. A user's column that has one of the last part's names gets "_"."""
    taken, columns = set(parts[-1]), {}
    for part in parts[:-1]:
        for name, cells in part.items():
            while name in taken:
                name += "_"
            taken.add(name)
            columns[name] = cells
    return {**columns, **parts[-1]}


def _announce(output: str, count: int, names: list[str], as_json: bool) -> None:
    """With a file as `output`, JSON on standard output describes that file."""
    if output != "-":
        console.message(f"Wrote {count:,} row{'s' * (count != 1)} to {output}.")
        if as_json:
            console.print_json({"output": output, "rows": count, "columns": names})


def _arguments(flags: Iterable[Any]) -> dict[str, Any]:
    return {name: value for group in flags for name, value in group.arguments().items()}


def _name(path: str) -> str:
    return "standard input" if path == "-" else path
