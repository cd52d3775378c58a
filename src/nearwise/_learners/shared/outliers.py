"""Keeping a few wild values, in an array's columns or in a quantity, from deciding a whole fit.

One slip of 1,000,000 would otherwise be nearly all of its column's variance, and the column would
count for nothing among the other rows. A table's encoding sees to that itself.
"""

from dataclasses import replace

import numpy as np

from nearwise._core.blocks import take_rows
from nearwise._core.checks import Features, listed
from nearwise._core.linalg import column_moments, dense
from nearwise._core.memory import ensure_fits
from nearwise._core.notes import inform
from nearwise._learners.shared.training import Training
from nearwise.tables.kinds.measured import ordinary_range

# A column is searched for wild values if its variance is this many times that of a sample without
# its extremes. A lower ratio would search ordinary columns, at the cost of a pass over each.
_SUSPECT_RATIO = 2
_SAMPLE_ROWS = 256  # Enough for a variance to within a fifth, and quick to sort.
# The standard errors beyond chance by which a column must explain wild targets. With more, real
# large values would be taken for slips. With fewer, slips would be learned from.
_MARGIN = 2


def winsorised(data: Training) -> Training:
    """`data`, where wild values are the nearest ordinary ones.

    That is only for learning. The metric stays linear in the values as they are, so a row that is
    truly large stays far from the rest, and near to rows like it.
    """
    return _with_ordinary_targets(_with_ordinary_columns(data))


def _with_ordinary_columns(data: Training) -> Training:
    """An array in a file or on Dask cannot be copied, and a sparse one has no ordinary range."""
    X = data.X
    if data.encoded is not None or not isinstance(X, np.ndarray) or _is_mapped(X):
        return data
    limits = {int(j): ordinary_range(X[:, j].astype(np.float64)) for j in _suspects(X)}
    if not (limits := {j: ends for j, ends in limits.items() if ends != (None, None)}):
        return data
    inform(
        f"In learning, wild values count as the nearest ordinary ones, in column {listed(limits)}."
    )
    ensure_fits(
        X.nbytes, "A copy of X without its wild values", "Correct them, or pass fewer rows."
    )
    X = X.copy()
    for j, (low, high) in limits.items():
        X[:, j] = np.clip(X[:, j], low, high)
    return replace(data, X=X)


def _is_mapped(X: object) -> bool:
    return isinstance(X, np.memmap) or (isinstance(X, np.ndarray) and _is_mapped(X.base))


def _suspects(X: np.ndarray) -> np.ndarray:
    sample = np.sort(X[:: len(X) // _SAMPLE_ROWS + 1].astype(np.float64), axis=0)
    skipped = min(max(1, len(sample) // 20), (len(sample) - 1) // 2)
    usual = np.clip(sample, sample[skipped], sample[-1 - skipped]).var(axis=0)
    # Raw moments take a fraction of the time of centred ones. Where they cancel, under a large
    # offset, their rounding stands for the variance, so that the column is searched.
    squares = np.einsum("ij,ij->j", X, X, dtype=np.float64, casting="unsafe") / len(X)
    mean = np.einsum("ij->j", X, dtype=np.float64, casting="unsafe") / len(X)
    inflated = np.maximum(squares - mean**2, 1e-13 * squares) > _SUSPECT_RATIO * usual
    # In a column that is mostly one value, such as a pixel at a picture's edge, the rare values are
    # the data. Without them it would seem to vary so little that they would outweigh all else.
    varied = sample[len(sample) // 4] < sample[-1 - len(sample) // 4]
    return np.flatnonzero(inflated & varied)


def _with_ordinary_targets(data: Training) -> Training:
    """Wild targets that no column explains are slips, and would be most of a squared error."""
    if data.targets is None:
        return data
    low, high = ordinary_range(data.targets)
    within = np.clip(data.targets, -np.inf if low is None else low, high)
    for wild in (data.targets > within, data.targets < within):
        if wild.sum() > 1 and _stand_out_together(data.X, np.flatnonzero(wild)):
            within[wild] = data.targets[wild]
    return replace(data, targets=within)


def _stand_out_together(X: Features, rows: np.ndarray) -> bool:
    """Whether most of these rows lie on one side of some column, farther than chance allows."""
    moments = column_moments(X)
    z = (dense(take_rows(X, rows)) - moments.mean) / np.where(
        moments.spread, moments.spread, np.inf
    )
    # Of an even number of rows the median nearer to zero counts, so one row is never enough.
    above, below = (np.quantile(side, 0.5, axis=0, method="lower") for side in (z, -z))
    by_chance = np.sqrt(2 * np.log(2 * X.shape[1]))  # The largest of so many normal deviates.
    return bool(np.maximum(above, below).max() * np.sqrt(len(rows)) > by_chance + _MARGIN)
