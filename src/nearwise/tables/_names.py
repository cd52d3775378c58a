"""Finding columns by name, as people type names."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from nearwise._core.messages import Argument, Message
from nearwise.tables._text import as_text, listed, shown


def numbered(position: int) -> str:
    """The name of a column that has none."""
    return f"column{position + 1}"


def name_key(name: Any) -> str:
    """A column's name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_]+|-(?!\d)", "", unicodedata.normalize("NFKC", as_text(name)).casefold())


def find_columns(wanted: Iterable[str], names: Sequence[str]) -> list[str | None]:
    """For each wanted name, the column of that name, or else the one that is spelled like it."""
    wanted, present = list(wanted), set(names)
    if present.issuperset(wanted):
        return list(wanted)
    alike = defaultdict[str, list[str]](list)
    # A column that one wanted name matches exactly must not stand in for another.
    for name in sorted(present.difference(wanted)):
        alike[name_key(name)].append(name)
    found: list[str | None] = []
    for name in wanted:
        matches = [name] if name in present else alike.get(name_key(name), [])
        if len(matches) > 1:
            raise ValueError(
                f"Several columns could be {shown(name)}: {listed(matches)}. Rename all but one."
            )
        if matches and name not in present and matches[0] in found:
            raise ValueError(
                f"Column {shown(matches[0])} could be any of several of the metric's columns. "
                "Give each its exact name."
            )
        found.append(matches[0] if matches else None)
    return found


def locate(wanted: Any, names: Sequence[str]) -> str | None:
    """The column that a user means by a name, a position from 1, "first" or "last"."""
    text = as_text(wanted)
    (name,) = find_columns([text], names)
    if name is not None or not names:
        return name
    if text.isdecimal() and 1 <= int(text) <= len(names):
        return names[int(text) - 1]
    return {"first": names[0], "last": names[-1]}.get(text.lower())


def require_column(argument: str, wanted: Any, names: Sequence[str]) -> str:
    """Like `locate`, but an absent column is an error that names the argument."""
    if (name := locate(wanted, names)) is not None:
        return name
    if close := difflib.get_close_matches(as_text(wanted), names, 1):
        hint = f"Did you mean {shown(close[0])}?"
    elif not names:
        hint = Message("The file holds only a matrix; labels can come from a file, with {labels=}.")
    elif names[0] == numbered(0) and names[-1] == numbered(len(names) - 1):
        hint = f"The table has no header, so give a position from 1 to {len(names)}, or 'last'."
    elif len(names) <= 12:
        hint = f"The columns are {listed(names, 12)}."
    else:
        hint = f"The columns are {listed(names[:8], 8)}, ..., {listed(names[-3:])}."
    text = "{argument} names the column {name}, which is not there. {hint}"
    raise ValueError(Message(text, argument=Argument(argument), name=shown(wanted), hint=hint))
