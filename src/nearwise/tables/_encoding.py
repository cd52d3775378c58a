"""`Encoding`: the fitted columns that a metric carries, as a value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearwise._core.linalg import dense
from nearwise._core.memory import ensure_fits
from nearwise._core.notes import collected, note
from nearwise.tables._cells import Cells
from nearwise.tables._frames import as_table
from nearwise.tables._names import find_columns, numbered
from nearwise.tables._table import Table
from nearwise.tables._text import listed, shown
from nearwise.tables.kinds import KINDS
from nearwise.tables.kinds.base import ColumnEncoder, Context
from nearwise.tables.kinds.embedded import Embedded
from nearwise.tables.kinds.number import Number
from nearwise.tables.kinds.vector import holds_vectors, vectors


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a table's columns become features. Numbers keep their own units."""

    steps: tuple[ColumnEncoder, ...]

    @classmethod
    def fit(cls, table: Table, context: Context) -> Encoding:
        """Fit each column of `context.kinds`, in the table's order."""
        steps, done = [], set[str]()
        for name in table.columns:
            if name in context.kinds and name not in done:
                steps.append(KINDS[context.kinds[name]].fit(Cells(table, name), context))
                done.update(steps[-1].sources)
        if not steps:
            raise ValueError(
                "no column is left to learn from. Check the table and ignore=, or give a column "
                "its kind with kinds=."
            )
        return cls(tuple(steps))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that are used."""
        return tuple(name for step in self.steps for name in step.sources)

    @cached_property
    def required(self) -> tuple[str, ...]:
        """Those of `columns` that a table must have."""
        return tuple(name for step in self.steps if step.required for name in step.sources)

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
        """Whether each step's first feature is a column itself, and any other marks its blanks."""
        return all(type(step) is Number for step in self.steps)

    @cached_property
    def changes_numbers(self) -> bool:
        """Whether the features of a table of finite numbers can differ from those numbers."""
        return not all(
            type(step) is Number and not step.flags_blanks and step.low is step.high is None
            for step in self.steps
        )

    def transform(self, X: Any) -> np.ndarray:
        """The features of any table, whose columns are matched by name."""
        is_pandas = hasattr(X, "iloc") and X.ndim == 2
        if is_pandas and not self.changes_numbers and tuple(X.columns) == self.columns:
            # A frame of thousands of plain columns need not pay for reading each on its own.
            plain = all(dtype.kind in "fiu" for dtype in set(X.dtypes))
            if plain and np.isfinite(values := X.to_numpy(np.float64, na_value=np.nan)).all():
                return values
        table = self.select(as_table(X))
        return self._stack(table, lambda step, cells: step.transform(cells))

    def from_numbers(self, X: Any) -> np.ndarray:
        """`transform` of a matrix that holds the columns of a numeric table, in their order."""
        return self.transform(dict(zip(self.columns, dense(X).T, strict=True)))

    def for_learning(self, table: Table, context: Context) -> np.ndarray:
        """The features of the table that this was fitted on, none of which saw its row's label."""
        with collected() as notes:
            features = self._stack(table, lambda step, cells: step.for_learning(cells, context))
        # What is not routine was said while fitting.
        for told in notes:
            if told.routine:
                note(told)
        return features

    def _stack(self, table: Table, encode: Any) -> np.ndarray:
        shape = len(table), len(self.feature_names)
        remedy = "Pass fewer rows at a time, or leave out some columns with ignore=."
        ensure_fits(8 * shape[0] * shape[1], "The encoded table", remedy)
        features = np.empty(shape, order="F")
        if len(table):
            for step, span in zip(self.steps, self.spans, strict=True):
                features[:, span] = encode(step, Cells(table, step.name))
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
        import polars as pl

        frame = _with_expected_names(table, self.columns)
        found = dict(zip(self.columns, find_columns(self.columns, frame.columns), strict=True))
        found |= self._stand_ins(table, found)
        if absent := [name for name in self.required if found[name] is None]:
            raise table.error(
                f"The metric needs the column{'s' * (len(absent) > 1)} {listed(absent)}, but the "
                f"table's feature names are {listed(frame.columns)}. Add or rename the columns."
            )
        if absent := [name for name, source in found.items() if source is None]:
            if len(absent) == len(found):
                raise table.error(
                    f"The table has none of the metric's columns, {listed(absent)}. It has "
                    f"{listed(frame.columns)}. Add or rename the columns."
                )
            note(f"The table lacks {listed(absent)}, so those cells count as blank.")
        blank = pl.Series([], dtype=pl.String).extend_constant(None, len(table))
        columns = {name: blank if at is None else frame[at] for name, at in found.items()}
        return replace(table, frame=pl.DataFrame(columns))

    def _stand_ins(self, table: Table, found: Mapping[str, str | None]) -> dict[str, str]:
        """The table's columns that take the place of absent ones, since they have no real name.

        A list, or a Series, is the metric's only column. A folder's column "text" or "picture" is
        the metric's only one of that kind.
        """
        spare = [name for name in table.columns if name not in found.values()]
        absent = [step for step in self.steps if found[step.name] is None]
        is_list = not table.source.path and [dtype.to_python() for dtype in table.frame.dtypes] == [
            str
        ]
        if is_list and spare and len(self.columns) == len(absent) == 1 and absent[0].reads_text:
            return {absent[0].name: spare[0]}
        kinds = [step.kind for step in self.steps]
        return {
            step.name: step.kind
            for step in absent
            if isinstance(step, Embedded) and step.kind in spare and kinds.count(step.kind) == 1
        }

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON values and named arrays, for a file."""
        entries, arrays = [], dict[str, np.ndarray]()
        for position, step in enumerate(self.steps):
            state = step.state()
            own = [key for key, value in state.items() if isinstance(value, np.ndarray)]
            arrays |= {f"column{position}.{key}": state.pop(key) for key in own}
            entries.append(state)
        return {"columns": entries}, arrays

    @classmethod
    def from_parts(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Encoding:
        """The encoding that gave these parts."""
        states = [dict(entry) for entry in header["columns"]]
        for name, array in arrays.items():
            owner, _, key = name.partition(".")
            if owner.startswith("column"):
                states[int(owner.removeprefix("column"))][key] = array
        if unknown := [state["kind"] for state in states if state["kind"] not in KINDS]:
            raise ValueError(f"it has a column of the unknown kind {shown(unknown[0])}")
        encoding = cls(tuple(KINDS[state["kind"]].from_state(state) for state in states))
        if not 0 < len(encoding.columns) == len(set(encoding.columns)):
            raise ValueError("its table has no columns, or names one twice")
        return encoding


def _with_expected_names(table: Table, wanted: tuple[str, ...]) -> Any:
    """The table's frame, where its columns are known to a metric under other names."""
    import polars as pl

    frame = table.frame
    if frame.columns[:1] == ["0"] and "0" not in wanted:
        # pandas numbers unnamed columns from 0. In a file without a header, we number them from 1.
        unnamed = [name for name in frame.columns if name.isdecimal()]
        if len(unnamed) == frame.width == len(wanted):
            frame = frame.rename(dict(zip(unnamed, wanted, strict=True)))
        else:
            frame = frame.rename({name: numbered(int(name)) for name in unnamed})
    # Format 1 knew a column of vectors as the numbers name[0], name[1], and so on.
    for name in {name[:-3] for name in wanted if name.endswith("[0]")}.intersection(frame.columns):
        if f"{name}[0]" not in frame.columns and holds_vectors(cells := Cells(table, name)):
            parts = {f"{name}[{j}]": values for j, values in enumerate(vectors(cells).T)}
            frame = frame.hstack(pl.DataFrame(parts))
    return frame
