"""What a fit needs to know of rows and labels that stay on Dask's workers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearwise._core.blocks import reduce_rows
from nearwise._core.checks import is_dask, lazy_array
from nearwise._core.labels import as_column, encode, missing
from nearwise._core.notes import inform
from nearwise.tables._ids import may_name_things
from nearwise.tables._rows import Partitions
from nearwise.tables._table import Table
from nearwise.tables.kinds.category import MOST_VALUES

if TYPE_CHECKING:
    import polars as pl

# A larger sample would cost the client time and memory, and hardly change a kind or a median.
SAMPLE_ROWS = 20_000


def sample(rows: Partitions) -> Table:
    """Rows from all over the partitions, and some for each rare category, to judge columns by."""
    from nearwise._core import dask_graphs

    if not len(rows):
        raise ValueError("X has no rows (0 samples), and a learner needs at least two.")
    share = SAMPLE_ROWS / max(len(rows), SAMPLE_ROWS)
    tasks = rows.tasks(partial(_sample_of_part, share))
    found = dask_graphs.merge_tasks(
        _merged, [t for t, n in zip(tasks, rows.sizes, strict=True) if n]
    )
    # The sample has the common values. A rare one gets into it through the rows that show it.
    is_new = np.zeros(len(found.examples), bool)
    for name in found.categorical:
        # In a part of a few rows even an id has few values, but nowhere do they recur.
        if not (_recurs(found.drawn.frame[name]) or _recurs(found.examples.frame[name])):
            continue
        seen = found.drawn.frame[name].drop_nulls().implode()
        is_new |= ~found.examples.frame[name].is_in(seen).fill_null(True).to_numpy()
    return as_stand_in(_stacked(found.drawn, found.examples[is_new]), len(rows))


class _Sample(NamedTuple):
    """Rows drawn at random, and rows that between them show each `categorical` column's values."""

    drawn: Table
    examples: Table
    categorical: frozenset[str]


def _sample_of_part(share: float, part: Table) -> _Sample:
    drawn = part[sampled_rows(share, int(part.rows[0]), len(part))]
    categorical = frozenset(
        column.name
        for column in part.frame
        if share < 1 and _could_be_categories(column) and (len(part) <= 10 or _recurs(column))
    )
    return _Sample(drawn, _examples(part, categorical), categorical)


def _recurs(column: pl.Series) -> bool:
    return column.n_unique() <= 0.8 * len(column)


def _could_be_categories(column: pl.Series) -> bool:
    if column.dtype.is_numeric():
        return may_name_things(column.name)
    return column.dtype.to_python() in (str, bool)


def _merged(first: _Sample, second: _Sample) -> _Sample:
    categorical = first.categorical | second.categorical
    examples = _examples(_stacked(first.examples, second.examples), categorical)
    return _Sample(_stacked(first.drawn, second.drawn), examples, categorical)


def _examples(table: Table, names: frozenset[str]) -> Table:
    """Two rows for each value of these columns. The second shows that the value recurs."""
    import polars as pl

    wanted = np.zeros(len(table), bool)
    for name in names:
        is_early = table.frame.select(pl.int_range(pl.len()).over(name) < 2).to_series()
        wanted[np.flatnonzero(is_early.to_numpy())[: 2 * MOST_VALUES]] = True
    return table[wanted]


def _stacked(top: Table, bottom: Table) -> Table:
    import polars as pl

    frame = pl.concat([top.frame, bottom.frame], how="vertical_relaxed")
    return replace(top, frame=frame, rows=np.concatenate([top.rows, bottom.rows]))


def sampled_rows(share: float, first_row: int, n_rows: int) -> np.ndarray:
    """A share of one part's positions. The parts' counts add up to that share of the whole."""
    if share >= 1:
        return np.arange(n_rows)
    count = int((first_row + n_rows) * share) - int(first_row * share)
    return np.sort(np.random.default_rng(first_row).choice(n_rows, count, replace=False))


def as_stand_in(sample: Table, n_rows: int) -> Table:
    """A sample of `n_rows` rows, ready to stand for them all when columns are judged."""
    if len(sample) == n_rows:
        return sample
    inform(
        f"The columns' kinds and medians come from {len(sample):,} of the {n_rows:,} rows, "
        "as do the counts below."
    )
    # A column that counts rows passes for an id only without the gaps that sampling leaves.
    counters = [
        column.rank("ordinal") + column[0] - 1
        for column in sample.frame
        if column.dtype.is_integer() and np.ptp(column.to_numpy() - sample.rows) == 0
    ]
    return replace(sample, frame=sample.frame.with_columns(counters))


def lazy_classes(y: Any, n_rows: int) -> tuple[np.ndarray, Any] | None:
    """The sorted classes of labels on Dask, and a lazy array of each row's place among them.

    The labels stay on the workers, so the client's memory does not grow with the rows. For labels
    that are in memory, it gives None.
    """
    if not is_dask(y := lazy_array(y)):
        return None
    from nearwise._core.dask_graphs import by_rows

    y = by_rows(y)
    y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    as_column(np.broadcast_to(0, y.shape), n_rows)  # Checks the shape without reading anything.
    numbers = y.map_blocks(_row_numbers, meta=np.empty(0, np.int64))
    classes = reduce_rows(_classes, _union, y, numbers, size=2**20)
    dtype = np.min_scalar_type(-len(classes))
    return classes, y.map_blocks(partial(_places, classes, dtype), meta=np.empty(0, dtype))


def _row_numbers(chunk: Any, block_info: Any = None) -> np.ndarray:
    return np.arange(*block_info[0]["array-location"][0])


def _classes(labels: Any, rows: np.ndarray) -> np.ndarray:
    labels = np.asarray(labels)
    if (bad := ~np.isfinite(labels) if labels.dtype.kind == "f" else missing(labels)).any():
        raise ValueError(
            f"y contains NaN, infinity or a missing value at row {rows[bad.argmax()]}. "
            "Drop such rows, or pass them as X_unlabeled."
        )
    return encode(labels)[0]


def _union(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return encode(np.concatenate([a, b]))[0]


def _places(classes: np.ndarray, dtype: Any, labels: Any) -> np.ndarray:
    return np.searchsorted(classes, np.asarray(labels)).astype(dtype)
