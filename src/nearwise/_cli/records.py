"""The tables that are to be linked, and the flags that say how their columns correspond."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o

LINKING = "Linking records"
_KINDS = "Read as text, number, boolean, date, dmy, mdy or duration. Repeatable."
_MATCH = "Compare these, as in name=first+last. Others pair up by name. Repeatable."

Match = Annotated[o.Texts, o.flag("--match", "LEFT=RIGHT", _MATCH, LINKING)]
RightId = Annotated[o.Text, o.flag("--right-id", "COLUMN", "RIGHT's id, if not --id.", LINKING)]


@dataclass
class Compared:
    """Which columns are compared, and which name the rows."""

    id: o.Id = None
    right_id: RightId = None
    match: Match = None
    ignore: o.Ignore = None
    kind: Annotated[o.Texts, o.flag("--kind", "COLUMNS=KIND", _KINDS, o.COLUMNS)] = None

    def ids(self, saved: Any = None) -> tuple[o.Text, o.Text]:
        """Each table's id. What no flag gives is taken from a saved linker's `id`."""
        left, right = saved if isinstance(saved, list | tuple) else (saved, saved)
        return self.id or left, self.right_id or self.id or right

    def linker(self, sides: list[Any]) -> Any:
        """A new linker for the tables that `read_sides` gave."""
        columns = {}
        for text in self.match or []:
            left, sign, right = text.partition("=")
            if not (left and sign and right):
                raise ValueError(f"--match takes LEFT=RIGHT, such as name=title; got {text!r}.")
            columns[split_names([left], sides, "+")] = split_names([right], sides, "+")
        kinds: dict[str, str] = {}
        for given, kind in o.kinds_of(self.kind).items():
            kinds |= dict.fromkeys(split_names([given], sides), kind)
        # An id that was found by its name may still be worth comparing, if both tables have it.
        names = [name.casefold() for rows in sides for name in rows.table.columns]
        own_ids = [rows.id for rows in sides if rows.id and names.count(rows.id.casefold()) == 1]
        return nw.Linker(
            columns,
            id=self.ids(),
            ignore=[*split_names(self.ignore, sides), *own_ids],
            kinds=kinds,
        )


def read_sides(left: str, right: o.Text, ids: tuple[o.Text, o.Text], files: o.Files) -> list[Any]:
    """The data set of each table that is given."""
    sides = []
    for path, id in zip((left, right), ids, strict=True):
        if path is not None:
            with console.working(f"Reading {path}"):
                sides.append(nw.io.read_records(path, id=id, **files.arguments()))
    return sides


@contextmanager
def linking(what: str) -> Iterator[None]:
    """A spinner, and a line that explains the wait if the loops have to be compiled first."""
    from numba.core import event

    class Compiling(event.Listener):
        is_told = not console.shows_progress()

        def on_start(self, _: Any) -> None:
            if not self.is_told:
                console.message("Compiling for this machine. Only the first run waits for that.")
            self.is_told = True

        def on_end(self, _: Any) -> None:
            pass

    with console.working(what), event.install_listener("numba:compile", Compiling()):
        yield


def split_names(given: o.Texts, sides: list[Any], mark: str = ",") -> tuple[str, ...]:
    """The columns in texts such as "a,b", which names two unless a column has that very name."""
    known = {name for rows in sides for name in rows.table.columns}
    parts = ([text] if text in known else text.split(mark) for text in given or [])
    return tuple(name.strip() for names in parts for name in names if name.strip())
