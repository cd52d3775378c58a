"""One record for each entity, in which every cell comes from one of its own records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import tell
from nearwise._dedupe.entities import Entities
from nearwise._dedupe.rules import placeholders
from nearwise._index.where import TypedColumn
from nearwise._index.where.columns import is_text
from nearwise.tables._text import shown

if TYPE_CHECKING:
    import polars as pl

# What each rule prefers a cell to have most of. Later measures settle ties, and then the earlier
# record wins. "votes" counts a value in any letter case, and "copies" counts its very spelling.
_PREFERENCES = {
    "commonest": ("votes", "length", "copies"),
    "fullest": ("length", "votes", "copies"),
    "newest": ("date", "arrival"),
    "oldest": ("-date",),
    "largest": ("value",),
    "smallest": ("-value",),
}


def checked_rules(
    state: Entities, merge: Mapping[str, str] | None, dated_by: str | None
) -> dict[str, str]:
    """The rule of every column."""
    table = state.table
    rules = {table.find(name, "merge"): rule for name, rule in (merge or {}).items()}
    if unknown := [rule for rule in rules.values() if rule not in _PREFERENCES]:
        text = "{merge=} has the rule {rule}. Choose from: {known}."
        raise ValueError(Message(text, rule=shown(unknown[0]), known=", ".join(_PREFERENCES)))
    if dated_by is not None:
        dates = TypedColumn.read(state.schema, table, table.find(dated_by, "dated_by")).values
        if is_text(dates):
            text = (
                "{dated_by=} needs dates or numbers, but column {name} reads as text. See {kinds=}."
            )
            raise ValueError(Message(text, name=shown(dated_by)))
    return dict.fromkeys(table.columns, "commonest") | rules


def chosen_records(
    state: Entities, rules: Mapping[str, str], dated_by: str | None
) -> dict[str, np.ndarray]:
    """For each column, the record that gives each entity its cell. Entities are in order of id."""
    import polars as pl

    _, first, places, sizes = np.unique(
        state.entity, return_index=True, return_inverse=True, return_counts=True
    )
    # Most entities have one record, and so nothing to choose.
    shared = np.flatnonzero(sizes[places] > 1)
    records = pl.DataFrame({"entity": places[shared], "arrival": shared})
    dates = (
        records["arrival"]
        if dated_by is None
        else _values(state, state.table.find(dated_by, "dated_by"))[shared]
    )
    text = pl.col("text")
    measures = {
        "votes": pl.len().over("entity", text.str.to_lowercase()),
        "copies": pl.len().over("entity", text),
        "length": text.str.len_chars(),
    }
    chosen = {name: first.copy() for name in rules}
    table = state.table[shared]
    for name, rule in rules.items():
        keys = _PREFERENCES[rule]
        cells = records.with_columns(
            text=pl.Series(table.texts(name), dtype=pl.String),
            stated=pl.Series(~placeholders(table[name])),
            date=dates,
            value=_values(state, name)[shared] if "value" in keys[0] else 0,
        ).with_columns(**measures, filled=text != "")
        # A blank, or a placeholder such as "unknown", is chosen only where there is nothing else.
        order = ["filled", "stated", *keys, "-arrival"]
        best = cells.sort(
            [key.lstrip("-") for key in order],
            descending=[key[0] != "-" for key in order],
            nulls_last=True,
        ).unique("entity", keep="first")
        chosen[name][best["entity"].to_numpy()] = best["arrival"].to_numpy()
    return chosen


def _values(state: Entities, name: str) -> pl.Series:
    column = TypedColumn.read(state.schema, state.table, name)
    tell(column.notes)
    return column.values


def beside(own: Mapping[str, pl.Series | np.ndarray], users: pl.DataFrame) -> pl.DataFrame:
    """Our `own` columns, and then the user's. One of those that has a name of ours gets a "_"."""
    import polars as pl

    columns = dict(own)
    for column in users:
        name = column.name
        while name in columns or (name != column.name and name in users.columns):
            name += "_"
        columns[name] = column
    return pl.DataFrame(columns)
