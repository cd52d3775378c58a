"""A Dask DataFrame, whose partitions are read and encoded where they lie."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearwise._core.notes import inform
from nearwise.tables._encoding import Encoding
from nearwise.tables._frames import as_table, is_plain_numbers
from nearwise.tables._table import Table

SAMPLE_ROWS = 20_000


class Partitions:
    """One pass over the frame counts its rows, and finds whether it needs an encoding."""

    def __init__(self, frame: Any) -> None:
        from nearwise._core import dask_graphs

        self._parts = frame.to_delayed()
        found = dask_graphs.compute(dask_graphs.call_each(_survey, self._parts))
        self.sizes = [size for size, _ in found]
        self.is_plain = all(plain for _, plain in found)

    def sample(self) -> Table:
        """Rows from all over the frame, from which to judge its columns."""
        import pandas as pd

        from nearwise._core import dask_graphs

        n_rows = sum(self.sizes)
        share = SAMPLE_ROWS / max(n_rows, SAMPLE_ROWS)
        parts, rows = zip(*dask_graphs.compute(self._tasks(partial(_some, share))), strict=True)
        # Partitions may list different categories, which pandas would join as plain values.
        categories = dict.fromkeys(parts[0].select_dtypes("category"), "category")
        table = replace(as_table(pd.concat(parts).astype(categories)), rows=np.concatenate(rows))
        return as_stand_in(table, n_rows)

    def features(self, encoding: Encoding) -> Any:
        """A lazy array of the rows' features."""
        import dask.array as da

        no_rows = np.empty((0, len(encoding.feature_names)))
        tasks = zip(self._tasks(partial(_encoded, encoding)), self.sizes, strict=True)
        width = no_rows.shape[1]
        return da.concatenate([da.from_delayed(t, (n, width), meta=no_rows) for t, n in tasks])

    def _tasks(self, function: Callable[[Any, int], Any]) -> list[Any]:
        """A task ``function(partition, number of its first row)`` for each partition."""
        from nearwise._core import dask_graphs

        starts = np.cumsum([0, *self.sizes[:-1]]).tolist()
        return dask_graphs.call_each(function, self._parts, starts)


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
        f"The columns' kinds, medians and categories come from {len(sample):,} of the "
        f"{n_rows:,} rows, as do the counts below."
    )
    # A column that counts rows passes for an id only without the gaps that sampling leaves.
    counters = [
        column.rank("ordinal") + column[0] - 1
        for column in sample.frame
        if column.dtype.is_integer() and np.ptp(column.to_numpy() - sample.rows) == 0
    ]
    return replace(sample, frame=sample.frame.with_columns(counters))


def _survey(part: Any) -> tuple[int, bool]:
    return len(part), is_plain_numbers(part)


def _some(share: float, part: Any, first_row: int) -> tuple[Any, np.ndarray]:
    rows = sampled_rows(share, first_row, len(part))
    return part.iloc[rows], first_row + rows


def _encoded(encoding: Encoding, part: Any, first_row: int) -> np.ndarray:
    return encoding.transform(replace(as_table(part), rows=first_row + np.arange(len(part))))
