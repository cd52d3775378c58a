"""`Encoding`: how a table's columns become the features of a metric, as a value."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._core.notes import Note, merged
from nearwise.tables._cells import Cells, Spelling
from nearwise.tables._names import find_columns, numbered
from nearwise.tables._schema import Column, Schema
from nearwise.tables._table import Table, select_columns
from nearwise.tables._text import shown
from nearwise.tables.kinds import KINDS
from nearwise.tables.kinds.base import ColumnEncoder, Context
from nearwise.tables.kinds.embedded import Embedded
from nearwise.tables.kinds.number import Number
from nearwise.tables.kinds.vector import holds_vectors, vectors

_FEWER_ROWS = Message("Pass fewer rows at a time, or leave out some columns with {ignore=}.")


class Encoded(NamedTuple):
    """A table as a learner gets it. `cells` has its parsed columns, for any further encoding."""

    table: Table
    context: Context
    encoding: Encoding
    features: np.ndarray
    cells: dict[str, Cells]
    notes: list[Note]


@dataclass(frozen=True, eq=False)
class Encoding:
    """The `schema` reads cells as values, and the `steps` turn those into features.

    Numbers keep their own units.
    """

    schema: Schema
    steps: tuple[ColumnEncoder, ...]

    @classmethod
    def fit(cls, table: Table, schema: Schema, context: Context) -> Encoded:
        """Fit a step to each column that the schema learns from, in the table's order."""
        steps, cells, done = [], {}, set[str]()
        for name in table.columns:
            if name in context.kinds and name not in done:
                own = Cells(table, name, schema[name].spelling)
                steps.append(step := KINDS[schema[name].kind].fit(own, context))
                cells[step.name] = (
                    own if step.name == name else Cells(table, step.name, own.spelling)
                )
                done.update(step.sources)
        if not steps:
            text = (
                "no column is left to learn from. Check the table and {ignore=}, or give a column "
                "its kind with {kinds=}."
            )
            raise ValueError(Message(text))
        encoding, while_fitting = cls(schema, tuple(steps)), set(_notes_of(cells.values()))
        features = encoding._stack(
            len(table), cells, lambda step, own: step.for_learning(own, context)
        )
        # Warnings from encoding are about cells unlike the training rows, which these cannot be.
        notes = [n for n in _notes_of(cells.values()) if n.routine or n in while_fitting]
        return Encoded(table, context, encoding, features, cells, notes)

    def with_steps(self, steps: Iterable[ColumnEncoder]) -> Encoding:
        """An encoding of the same columns by other steps."""
        return replace(self, steps=tuple(steps))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that are used."""
        return tuple(name for step in self.steps for name in step.sources)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The features' names, such as ``height`` and ``colour=red``."""
        return tuple(name for step in self.steps for name in step.feature_names)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """For each step, its features' place among all."""
        ends = np.cumsum([0, *(len(step.feature_names) for step in self.steps)]).tolist()
        return tuple(map(slice, ends[:-1], ends[1:]))

    @cached_property
    def is_numeric(self) -> bool:
        """Whether each step's first feature is a column itself, and any others derive from it."""
        return all(type(step) is Number for step in self.steps)

    @cached_property
    def changes_numbers(self) -> bool:
        """Whether the features of a table of finite numbers can differ from those numbers."""
        return not all(
            type(step) is Number and not step.flags_blanks and step.low is step.high is None
            for step in self.steps
        )

    def describe(self) -> dict[str, str]:
        """How each column is read, in a few words."""
        return {step.title: step.describe(self.schema[step.name].spelling) for step in self.steps}

    def features(self, table: Table) -> tuple[np.ndarray, list[Note]]:
        """The features of any table, whose columns are matched by name, and notes on its cells."""
        table = self.select(table)
        if not self.changes_numbers and (numbers := self._plain_numbers(table)) is not None:
            return numbers, []
        # A server encodes one row at a time, for which setting up a column costs more than its
        # one cell. Ordinary numbers are their own features, and need no setting up.
        ready = self._ordinary_numbers(table.frame.row(0, named=True)) if len(table) == 1 else {}
        cells = self.cells(table, without=ready)
        features = self._stack(len(table), cells, lambda step, own: step.transform(own))
        for feature, number in ready.values():
            features[0, feature] = number
        return features, _notes_of(cells.values())

    def _ordinary_numbers(self, row: Mapping[str, Any]) -> dict[str, tuple[int, float]]:
        """Each cell that is a number within its column's limits, with the place of its feature."""
        return {
            name: (feature, row[name])
            for name, feature, low, high in self._number_limits
            if type(row[name]) in (float, int) and low < row[name] < high
        }

    @cached_property
    def _number_limits(self) -> list[tuple[str, int, float, float]]:
        return [
            (step.name, span.start, *step.limits)
            for step, span in zip(self.steps, self.spans, strict=True)
            if type(step) is Number and self.schema[step.name].spelling.sign != "%"
        ]

    def for_learning(self, table: Table, context: Context) -> np.ndarray:
        """The features of the table that this was fitted on, none of which saw its row's label."""
        cells = self.cells(self.select(table))
        return self._stack(len(table), cells, lambda step, own: step.for_learning(own, context))

    def identity(self, table: Table) -> np.ndarray:
        """Numbers that are equal for equal rows. They are far cheaper to make than features."""
        table = self.select(table)
        if self.is_numeric and (numbers := self._plain_numbers(table)) is not None:
            return numbers
        cells = self.cells(table)
        return np.hstack([step.identity(cells[step.name]) for step in self.steps])

    def _plain_numbers(self, table: Table) -> np.ndarray | None:
        """Thousands of plain columns need not pay for being read one by one."""
        numbers = None if self._has_percentages else table.numbers()
        return None if numbers is None else numbers.astype(np.float64, copy=False)

    @cached_property
    def _has_percentages(self) -> bool:
        return any(column.spelling.sign == "%" for column in self.schema.columns)

    def cells(self, table: Table, without: Container[str] = ()) -> dict[str, Cells]:
        """The cells that each step reads, from a table that has been through `select`."""
        names = (step.name for step in self.steps if step.name not in without)
        return {name: Cells(table, name, self.schema[name].spelling) for name in names}

    def _stack(
        self,
        n_rows: int,
        cells: Mapping[str, Cells],
        encode: Callable[[ColumnEncoder, Cells], np.ndarray],
    ) -> np.ndarray:
        shape = n_rows, len(self.feature_names)
        ensure_fits(8 * shape[0] * shape[1], "The encoded table", _FEWER_ROWS)
        features = np.zeros(shape, order="F")
        for step, span in zip(self.steps, self.spans, strict=True):
            if n_rows and step.name in cells:
                features[:, span] = encode(step, cells[step.name])
        return features

    def gains(self, spread: np.ndarray) -> np.ndarray:
        """What to multiply features of this spread by, to give each column a variance of one."""
        gains = np.empty(len(spread))
        for step, span in zip(self.steps, self.spans, strict=True):
            own = step.gains(spread[span])
            gains[span] = own / (np.linalg.norm(own * spread[span]) or 1.0)
        return gains

    def select(self, table: Table) -> Table:
        """The columns that are used, under the names that they had in training."""
        if tuple(table.columns) == self.columns:
            return table
        table = _with_expected_names(table, self.columns)
        return select_columns(self._with_stand_ins(table), self.columns)

    def _with_stand_ins(self, table: Table) -> Table:
        """The table, where columns that have no real name take the place of absent ones.

        A list, or a Series, is the metric's only column. A folder's column "text" or "picture" is
        the metric's only one of that kind.
        """
        found = dict(zip(self.columns, find_columns(self.columns, table.columns), strict=True))
        if not (absent := [step for step in self.steps if found[step.name] is None]):
            return table
        spare = [name for name in table.columns if name not in found.values()]
        kinds, types = [step.kind for step in self.steps], table.frame.dtypes
        is_list = not table.source.path and [dtype.to_python() for dtype in types] == [str]
        if is_list and len(self.columns) == 1 and absent[0].reads_text:
            names = {spare[0]: absent[0].name}
        else:
            embedded = (step for step in absent if isinstance(step, Embedded))
            names = {
                s.kind: s.name for s in embedded if s.kind in spare and kinds.count(s.kind) == 1
            }
        return replace(table, frame=table.frame.rename(names))

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON values and named arrays, for a file."""
        entries, arrays = [], dict[str, np.ndarray]()
        for position, step in enumerate(self.steps):
            state = step.state()
            own = [key for key, value in state.items() if isinstance(value, np.ndarray)]
            arrays |= {f"column{position}.{key}": state.pop(key) for key in own}
            entries.append(state)
        return {"schema": self.schema.to_json(), "columns": entries}, arrays

    @classmethod
    def from_parts(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Encoding:
        """The encoding that gave these parts, in a file of any version."""
        states = [dict(entry) for entry in header["columns"]]
        for name, array in arrays.items():
            owner, _, key = name.partition(".")
            if owner.startswith("column"):
                states[int(owner.removeprefix("column"))][key] = array
        if unknown := [state["kind"] for state in states if state["kind"] not in KINDS]:
            raise ValueError(f"it has a column of the unknown kind {shown(unknown[0])}")
        schema = Schema.from_json(header["schema"]) if "schema" in header else _take_schema(states)
        encoding = cls(schema, tuple(KINDS[state["kind"]].from_state(state) for state in states))
        if not 0 < len(encoding.columns) == len(set(encoding.columns)):
            raise ValueError("its table has no columns, or names one twice")
        if not all(name in schema for name in encoding.columns):
            raise ValueError("its schema lacks a column that it encodes")
        return encoding


def _notes_of(columns: Iterable[Cells]) -> list[Note]:
    return merged(told for cells in columns for told in cells.notes)


def _take_schema(states: list[dict[str, Any]]) -> Schema:
    """Versions 1 and 2 kept each column's spelling in its step. This moves it into a schema."""
    columns, keys = [], [each.name for each in fields(Spelling)]
    for state in states:
        spelling = Spelling(**{key: state.pop(key) for key in keys if key in state})
        if state["kind"] == "date":
            spelling = replace(spelling, last_year=2068)  # The century that it learned by.
        names = [state[key] for key in ("name", "longitude") if key in state]
        columns += [Column(name, state["kind"], spelling=spelling) for name in names]
    return Schema(tuple(columns))


def _with_expected_names(table: Table, wanted: tuple[str, ...]) -> Table:
    """The table, where its columns are known to a metric under other names."""
    import polars as pl

    frame = table.frame
    if frame.columns[:1] == ["0"] and "0" not in wanted:
        # pandas numbers unnamed columns from 0. In a file without a header, we number them from 1.
        unnamed = [name for name in frame.columns if name.isdecimal()]
        if len(unnamed) == frame.width == len(wanted):
            frame = frame.rename(dict(zip(unnamed, wanted, strict=True)))
        else:
            frame = frame.rename({name: numbered(int(name)) for name in unnamed})
    # A file of version 1 knows a column of vectors as the numbers name[0], name[1], and so on.
    for name in {name[:-3] for name in wanted if name.endswith("[0]")}.intersection(frame.columns):
        if f"{name}[0]" not in frame.columns and holds_vectors(cells := Cells(table, name)):
            parts = {f"{name}[{j}]": values for j, values in enumerate(vectors(cells).T)}
            frame = frame.hstack(pl.DataFrame(parts))
    return replace(table, frame=frame)
