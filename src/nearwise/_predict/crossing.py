"""Learning a distance, and answering for each training row as if it had not been seen."""

from typing import NamedTuple

import numpy as np

from nearwise._core.blocks import map_blocks
from nearwise._metric import views
from nearwise._objectives.leave_one_out import Kernel
from nearwise._predict.cells import cell_rows, cut
from nearwise._predict.smoother import Known, Smoother, Sums
from nearwise._predict.sources import Source, Space
from nearwise._solvers.leave_one_out import mean_kernel

_FOLDS = 3
# Past this many rows times the square of a cell's, one held-out part stands in for the folds.
_MOST_CROSSED_WORK = 2e11
_HELD_SHARE, _MOST_HELD_ROWS = 0.2, 10_000


class Crossed(NamedTuple):
    """A smoother for new rows, and the sums of each training row without its own group."""

    smoother: Smoother
    sums: Sums
    unseen: np.ndarray  # The rows whose sums come from a metric that did not learn from them.


def cross(
    source: Source, known: Known, labels: np.ndarray, rng: np.random.Generator, n_jobs: int | None
) -> Crossed:
    """Fit on all rows, and answer for each of them from the others."""
    used = known.weights > 0
    n = int(used.sum())
    size = cell_rows(n, known.features.shape[1])
    sums = Sums.empty(*known.outputs.shape)

    def solved(space: Space, held: np.ndarray) -> Smoother:
        metric, features, unit, kernel = space
        cells = cut(lambda rows: views.coordinates(metric, features[rows]), used, size, n_jobs)
        smoother = Smoother(known._replace(features=features), metric, unit, kernel, cells)
        smoother.solve(held, sums, n_jobs)
        return smoother

    if n * size**2 > _MOST_CROSSED_WORK:
        count = max(round(1 / _HELD_SHARE), round(n / _MOST_HELD_ROWS))
        held = _deal(labels, used, known.groups, count, rng) == 0
        space = source.without(held, rng)
        final = source.final(space.kernel)
        if final.metric == space.metric:
            return Crossed(solved(space, used), sums, held)
        solved(space, used)
        return Crossed(solved(final, np.zeros_like(used)), sums, held)

    folds = _deal(labels, used, known.groups, _FOLDS, rng)

    def one_fold(task: tuple[int, np.random.Generator]) -> Kernel:
        held = folds == task[0]
        return solved(source.without(held, task[1]), held).kernel

    kernels = map_blocks(one_fold, enumerate(rng.spawn(folds.max() + 1)), n_jobs)
    return Crossed(solved(source.final(mean_kernel(kernels)), np.zeros_like(used)), sums, used)


def _deal(
    labels: np.ndarray,
    used: np.ndarray,
    groups: np.ndarray | None,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each used row's fold, or −1. Whole groups are dealt in the order of their mean labels."""
    rows, folds = np.flatnonzero(used), np.full(len(used), -1)
    units = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    means = np.bincount(units, labels[rows]) / np.bincount(units)
    order = np.lexsort([rng.random(len(means)), means])
    folds[rows] = (np.argsort(order) % count)[units]
    return folds
