"""`Schema`: each column's kind, spelling and role, decided once from the cells and then saved."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import Note
from nearwise.tables._cells import Cells, Spelling
from nearwise.tables._ids import has_row_index_name, naming_role
from nearwise.tables._names import find_columns, require_column
from nearwise.tables._table import Table, select_columns
from nearwise.tables._text import listed, shown
from nearwise.tables.kinds import KINDS
from nearwise.tables.kinds.date import Date
from nearwise.tables.kinds.media.picture_files import are_picture_names
from nearwise.tables.kinds.number import Number

if TYPE_CHECKING:
    import polars as pl

Role = Literal["feature", "id", "group", "time", "label", "ignored"]

_REASONS = {
    "id": "Left out because it looks like an id: {names}. Confirm with {ignore=}, or learn from "
    "it with {kinds=}.",
    "distinct": "Left out as an id or a name, because most cells differ: {names}. Confirm with "
    "{ignore=}, or learn from it with {kinds=}.",
    "empty": "Left out as empty: {names}.",
    "constant": "Left out because every row has the same text: {names}.",
}


@dataclass(frozen=True)
class Column:
    """What one column is. `kind` is a key of `KINDS`, and `learned` says if it gives features."""

    name: str
    kind: str
    role: Role = "feature"
    spelling: Spelling = field(default_factory=Spelling)
    learned: bool = True

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"it has a column of the unknown kind {shown(self.kind)}")
        if not isinstance(self.name, str) or self.role not in get_args(Role):
            raise ValueError(f"the name or the role of column {shown(self.name)} is malformed")


@dataclass(frozen=True)
class Schema:
    """The columns of a table. Whatever reads cells as values does so through this.

    Columns that the user ignored are not in it. Nor are empty ones, whose kind is still open.
    `key` is the column that names the rows, if one was asked for and found.
    """

    columns: tuple[Column, ...] = ()
    key: str | None = None

    @classmethod
    def infer(
        cls,
        table: Table,
        kinds: Mapping[Any, str] | None = None,
        ignore: Collection[Any] = (),
        roles: Mapping[str, Role] | None = None,
        *,
        prefer_numbers: bool = False,
        find_key: bool = False,
    ) -> tuple[Schema, list[Note]]:
        """The schema that a table's cells suggest, and notes on what was decided.

        Parameters
        ----------
        kinds, roles : mapping from column
            What the user stated. A column with a stated role, other than time, gives no features.
        prefer_numbers : bool
            Let a table of nothing but numbers stay one wherever that is harmless, so that its
            metric can be applied to the raw columns by a product of matrices.
        find_key : bool
            Look for a column that names the rows, unless `roles` has an id.
        """
        names, roles = table.columns, roles or {}
        ignored = {require_column("ignore", name, names) for name in ignore}
        stated = {require_column("kinds", n, names): _checked(k) for n, k in (kinds or {}).items()}
        # The user's order pairs the halves of a place, so stated columns come first.
        wanted = [name for name in dict.fromkeys([*stated, *names]) if name not in ignored]
        cells = {name: Cells(table, name) for name in wanted}
        guesses = {name: _guess(each, stated.get(name)) for name, each in cells.items()}
        # A column of times says when each row was, and is learned from all the same.
        free = [name for name in wanted if roles.get(name, "time") == "time"]
        guesses |= _only_column_of_names({name: guesses[name] for name in free}, cells)
        used = {name for name in free if guesses[name].reason is None}
        if prefer_numbers and all(_can_stay_a_number(cells[n], guesses[n].kind) for n in used):
            guesses |= {name: _Guess("number") for name in used if name not in stated}
        columns = [
            Column(
                name, kind, roles.get(name, role), KINDS[kind].spelling(cells[name]), name in used
            )
            for name, (kind, role, reason) in guesses.items()
            if reason != "empty"
        ]
        columns = _with_one_date_order(columns)
        schema = cls(tuple(columns), next((n for n, role in roles.items() if role == "id"), None))
        unasked = {
            n: guess.reason for n, guess in guesses.items() if guess.reason and n not in roles
        }
        if not find_key or schema.key or (key := _find_key(schema, cells, unasked)) is None:
            return schema, _notes(schema, unasked)
        unused = ", which is not learned from" if unasked.pop(key, None) else ""
        text = "Rows are named by column {name}{unused}; {id=} names another."
        on_key = Note(Message(text, name=shown(key), unused=unused), routine=True)
        return replace(schema, key=key), [*_notes(schema, unasked), on_key]

    def extended(self, table: Table) -> Schema:
        """This schema, with those of the table's columns that it lacks. They give no features."""
        known = [name for name in find_columns(list(self._by_name), table.columns) if name]
        return self.joined(Schema.infer(table, ignore=known)[0])

    def joined(self, other: Schema) -> Schema:
        """This schema, with those of another's columns that it lacks. They give no features."""
        added = (replace(c, learned=False) for c in other.columns if c.name not in self)
        return Schema((*self.columns, *added), self.key or other.key)

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name]

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each column that gives features."""
        return {column.name: column.kind for column in self.columns if column.learned}

    def named(self, role: Role) -> list[str]:
        """The columns that have a role."""
        return [column.name for column in self.columns if column.role == role]

    def read(self, table: Table, name: str, *, local: bool = False) -> tuple[pl.Series, list[Note]]:
        """A column's values, and notes on any cells that cannot be read.

        They are numbers, Boolean, Datetime, Time, Duration or text, according to the column's
        kind, and keep the type that they are stored in. A blank or unreadable cell is null. With
        `local`, a time that has a zone is given as its own clock showed it.
        """
        column = self[name]
        table = table if name in table.frame else select_columns(table, [name], "This")
        cells, kind = Cells(table, name, column.spelling), KINDS[column.kind]
        values = kind.wall_clock(cells) if local and issubclass(kind, Date) else kind.read(cells)
        return (values.fill_nan(None) if values.dtype.is_float() else values), cells.notes

    def to_json(self) -> dict[str, Any]:
        """The schema as JSON values. Of a spelling, only what the cells showed is written."""
        blank = asdict(Spelling())
        columns = []
        for column in self.columns:
            spelling = {k: v for k, v in vars(column.spelling).items() if v != blank[k]}
            columns.append(vars(column) | {"spelling": spelling})
        return {"columns": columns, "key": self.key}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Schema:
        """The schema that gave these values."""
        columns = (each | {"spelling": Spelling(**each["spelling"])} for each in saved["columns"])
        return cls(tuple(Column(**each) for each in columns), saved["key"])


def _checked(kind: str) -> str:
    if kind not in KINDS:
        text = "{kinds=} has the kind {kind!r}. Choose from: {known}."
        raise ValueError(Message(text, kind=kind, known=", ".join(KINDS)))
    return kind


class _Guess(NamedTuple):
    """What a column seems to be. If it should give no features, `reason` is in `_REASONS`."""

    kind: str
    role: Role = "feature"
    reason: str | None = None


def _guess(cells: Cells, stated: str | None) -> _Guess:
    """A column's kind and role, as far as its own name and cells show them."""
    # No kind suits a column of names, which nearly all differ.
    kind = stated or next((kind for kind, encoder in KINDS.items() if encoder.suits(cells)), "")
    naming = naming_role(cells, kind)
    if stated:
        return _Guess(stated, "group" if naming == "group" else "feature")
    if _is_empty(cells):
        return _Guess("text", "ignored", "empty")
    if naming == "id":
        return _Guess(kind or "text", "id", "id")
    if naming == "group" and kind not in ("date", "picture"):
        kind = "category"
    # A constant number stays, so that a numeric table keeps one feature for each column.
    is_numbers = kind == "number" or cells.dtype.is_nested() or cells.has_type("Boolean")
    if not is_numbers and (naming or not cells.is_numeric) and len(cells.distinct[0]) == 1:
        return _Guess(kind or "text", "ignored", "constant")
    if not kind:
        return _Guess("text", "ignored", "distinct")
    return _Guess(kind, naming or "feature")


def _is_empty(cells: Cells) -> bool:
    if cells.dtype.is_nested() or cells.has_type("Boolean"):
        return cells.series.null_count() == len(cells)
    if not cells.is_numeric:
        return not cells.counts()
    values = cells.series.cast(float).to_numpy()
    # The first cell usually settles it, which saves a pass over the rest.
    return bool(np.isnan(values[:1]).all() and np.isnan(values).all())


def _only_column_of_names(
    guesses: Mapping[str, _Guess], cells: Mapping[str, Cells]
) -> dict[str, _Guess]:
    """With nothing else to learn from, even names are text, and absent pictures are an error."""
    left = [name for name, guess in guesses.items() if guess.reason in (None, "distinct")]
    if len(left) != 1 or not guesses[left[0]].reason or not cells[left[0]].has_type("String"):
        return {}
    return {left[0]: _Guess("picture" if are_picture_names(cells[left[0]].examples()) else "text")}


def _can_stay_a_number(cells: Cells, kind: str) -> bool:
    if kind == "place" and cells.is_numeric:
        # Degrees serve as coordinates, until longitudes span so much that they may wrap round.
        degrees = Number.numbers(cells)
        return bool(np.nanmax(degrees) - np.nanmin(degrees) <= 180)
    return kind != "category" and (cells.is_numeric or cells.has_type("Boolean"))


def _with_one_date_order(columns: list[Column]) -> list[Column]:
    """A table's dates come from one program, so one column can show the order for the others."""
    orders = {column.spelling.day_first for column in columns} - {None}
    if len(orders) != 1:
        return columns
    (order,) = orders
    return [
        replace(c, spelling=replace(c.spelling, day_first=order)) if c.kind == "date" else c
        for c in columns
    ]


def _find_key(schema: Schema, cells: Mapping[str, Cells], reasons: Mapping[str, str]) -> str | None:
    """A column in which every row has a text of its own: an id, or else a name or a title."""
    kinds = schema.kinds
    # Beside other columns, a title or a path names its row even though it is learned from.
    titles = ("text", "picture") if len(kinds) > 1 else ()
    names = [n for n in cells if reasons.get(n) == "distinct" or kinds.get(n) in titles]
    ids = sorted(schema.named("id"), key=lambda name: has_row_index_name(cells[name]))
    for name in ids + names:
        if len(set(cells[name].distinct[0]) - {""}) == len(cells[name]):
            return name
    return None


def _notes(schema: Schema, reasons: Mapping[str, str]) -> list[Note]:
    """Which columns were left out unasked, and which are not read as numbers."""
    # A separator at the end of every line makes an empty column that nobody meant.
    meant = ((n, r) for n, r in reasons.items() if r != "empty" or not re.match(r"column\d+$", n))
    notes = [
        Note(Message(_REASONS[reason], names=listed(names, 12)))
        for reason, names in _grouped(meant).items()
    ]
    others = _grouped((name, kind) for name, kind in schema.kinds.items() if kind != "number")
    if parts := [f"{kind}: {listed(names, 8)}" for kind, names in others.items()]:
        notes.append(Note(f"Read as {'; as '.join(parts)}.", routine=True))
    return notes


def _grouped(names_with_values: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, value in names_with_values:
        groups[value].append(name)
    return groups
