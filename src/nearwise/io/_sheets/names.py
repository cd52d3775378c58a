"""Making the cells of a header into names that differ."""

from collections import Counter
from collections.abc import Sequence

from nearwise._core.notes import note
from nearwise.tables._names import numbered
from nearwise.tables._text import listed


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
