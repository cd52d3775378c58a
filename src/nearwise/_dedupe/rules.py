"""`Rules`: conditions under which two records are never, or always, of one thing."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nearwise._core.notes import merged, tell
from nearwise._dedupe.entities import Entities, no_pairs
from nearwise._index.where import Filter, TypedColumn, TypedColumns
from nearwise._link.fields import are_placeholders

if TYPE_CHECKING:
    import polars as pl

Conditions = str | Sequence[str] | None

_PAIRS_AT_ONCE = 2**20  # More are tested no faster, and take more memory.


def as_list(given: str | Collection[str] | None) -> list[str]:
    """A setting that may hold one text, several or none."""
    return [given] if isinstance(given, str) else list(given or ())


class Rules:
    """Filters in which ``query.born`` is the other record's cell, whichever of the two that is."""

    def __init__(self, state: Entities, never: Conditions, always: Conditions) -> None:
        def read(name: str) -> TypedColumn:
            # Two records whose tax numbers are both "unknown" neither agree nor differ.
            column = TypedColumn.read(state.schema, state.table, name)
            blank = np.flatnonzero(placeholders(column.cells) | placeholders(column.values))
            return column._replace(values=column.values.clone().scatter(blank, None))

        columns = TypedColumns(len(state), state.table.columns, read)
        self._never, self._always = (
            [Filter(text, columns, columns, name) for text in as_list(given)]
            for name, given in (("never", never), ("always", always))
        )
        tell(merged(dict.fromkeys(n for rule in self._never + self._always for n in rule.notes)))

    def forbid(self, pairs: np.ndarray) -> np.ndarray:
        """Whether a "never" rule holds for each pair."""
        forbidden = np.zeros(len(pairs), bool)
        for rule in self._never:
            forbidden |= rule.holds(*pairs.T) | rule.holds(*pairs.T[::-1])
        return forbidden

    def forbidden_between(self, groups: np.ndarray, group_pairs: np.ndarray) -> np.ndarray:
        """The forbidden pairs of records between some pairs of groups, or within a group."""
        batches = _record_pairs(groups, group_pairs) if self._never else ()
        return np.vstack([no_pairs(), *(pairs[self.forbid(pairs)] for pairs in batches)])

    def demanded(self) -> np.ndarray:
        """The pairs for which an "always" rule holds. Most come twice, once each way round."""
        pairs = np.vstack([no_pairs(), *(rule.pairs() for rule in self._always)])
        return pairs[pairs[:, 0] != pairs[:, 1]]


def placeholders(cells: pl.Series) -> np.ndarray:
    """Which cells stand for no value, as "unknown", 000-000-0000 and 1900-01-01 do."""
    import polars as pl

    if cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Binary):
        return np.zeros(len(cells), bool)
    texts = (cells.dt.date() if cells.dtype == pl.Datetime else cells).cast(pl.String)
    return are_placeholders(texts.fill_null("").str.strip_chars()).to_numpy()


def _record_pairs(groups: np.ndarray, group_pairs: np.ndarray) -> Iterator[np.ndarray]:
    """Each record of one group with each of another, a batch at a time."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts, (first, second) = np.cumsum(sizes) - sizes, group_pairs.T
    ends = np.append(0, np.cumsum(sizes[first] * sizes[second]))
    for begin in range(0, ends[-1], _PAIRS_AT_ONCE):
        numbers = np.arange(begin, min(begin + _PAIRS_AT_ONCE, ends[-1]))
        which = ends.searchsorted(numbers, "right") - 1
        i, j = np.divmod(numbers - ends[which], sizes[second[which]])
        pairs = order[np.column_stack([starts[first[which]] + i, starts[second[which]] + j])]
        yield pairs[pairs[:, 0] != pairs[:, 1]]
