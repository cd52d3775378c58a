"""Sending rows of results to a file, a pipe or a terminal."""

import sys
from collections.abc import Iterable, Iterator

import numpy as np

from nearwise._cli import console
from nearwise._cli.interrupts import unwind_first
from nearwise._io.read import display_name
from nearwise._io.table import Table
from nearwise._io.write import Columns, write_table


def deliver(output: str, chunks: Iterable[Columns], as_json: bool) -> None:
    """Write the chunks. With a file as `output`, JSON on standard output describes that file."""
    count, names = 0, list[str]()

    def counted() -> Iterator[Columns]:
        nonlocal count, names
        for chunk in chunks:
            names = list(chunk)
            count += len(chunk[names[0]])
            yield chunk

    with unwind_first():
        write_table(output, counted(), as_json=as_json and output == "-")
    if output != "-":
        console.message(f"Wrote {count:,} row{'s' * (count != 1)} to {output}.")
        if as_json:
            console.print_json({"output": output, "rows": count, "columns": names})


def with_progress(chunks: Iterable[Table], path: str, output: str) -> Iterator[Table]:
    """The chunks, with a count of rows on the terminal unless the result itself goes there."""
    count = 0
    busy = output == "-" and sys.stdout.isatty()
    with console.working(f"Working through {display_name(path)}", quiet=busy) as show:
        for chunk in chunks:
            yield chunk
            count += len(chunk)
            show(f"{count:,} rows" + f", {chunk.done:.0%}" * bool(chunk.done))


def side_by_side(*parts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The columns of all parts. A user's column that has one of our names gets underscores."""
    taken, columns = set(parts[-1]), {}
    for part in parts[:-1]:
        for name, cells in part.items():
            while name in taken:
                name += "_"
            taken.add(name)
            columns[name] = cells
    return columns | parts[-1]
