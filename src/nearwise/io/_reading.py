"""What every reader shares: the caller's options, the size of a chunk, and names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nearwise._core.notes import note
from nearwise.tables._names import locate, name_key, numbered
from nearwise.tables._numbers import readings
from nearwise.tables._text import as_text, listed

# Large enough to outweigh the cost of each column, and small enough to stream.
CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Reading:
    """The options of `read_table`. Whatever is None is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int = 0
    sheet: str | None = None
    pad: bool = False
    text: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()

    def as_typed(self, names: Sequence[str]) -> set[str]:
        """Those of these columns that must not become numbers."""
        return {name for wanted in self.text if (name := locate(wanted, names)) is not None}

    def known_names(self) -> set[str]:
        """The keys of the names that a header may hold. A position is not a name."""
        return {name_key(name) for name in self.text + self.expected if not readings(name)}


def as_names(names: Any) -> tuple[str, ...]:
    """One name or position, or several, as a tuple of texts."""
    return tuple(map(as_text, [names] if isinstance(names, str | int) else names))


def chunk_rows(width: int) -> int:
    """How many rows of this many numbers make a chunk."""
    return max(CHUNK_BYTES // (8 * max(width, 4)), 1)


def natural_order(name: str) -> tuple[list[Any], str]:
    """A sort key that puts part.2 before part.10."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if part.isdecimal() else part for part in parts], name


def distinct_names(cells: Sequence[str]) -> list[str]:
    """Name the unnamed columns, and number repeated names as pandas does."""
    taken, repeats = set(cells), Counter[str]()
    names: dict[str, None] = {}
    for position, cell in enumerate(cells):
        name = base = cell or numbered(position)
        while name in names or (name != cell and name in taken):
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    if repeats:
        note(f"The header repeats {listed(repeats)}. Later columns of one name get '.1', '.2'...")
    return list(names)
