"""Learning a distance, and answering for each training row as if it had not been seen."""

from typing import NamedTuple

import numpy as np

from nearwise._core.blocks import map_blocks
from nearwise._predict.cells import cell_rows, cut
from nearwise._predict.smoother import Known, Smoother, Sums, placed
from nearwise._predict.sources import Source, Space

_FOLDS = 3
# Past this many rows times the square of a cell's, one held-out part stands in for the folds.
_MOST_CROSSED_WORK = 2e11
_HELD_SHARE, _MOST_HELD_ROWS = 0.2, 10_000


class Crossed(NamedTuple):
    """A smoother for new rows, and the sums of each training row without its own group."""

    smoother: Smoother
    sums: Sums
    judges: np.ndarray  # The rows whose sums come from a metric that did not learn from them.


def cross(
    source: Source, known: Known, labels: np.ndarray, rng: np.random.Generator, n_jobs: int | None
) -> Crossed:
    """Fit on all rows, and answer for each of them from the others."""
    n = len(labels)
    size, sums = cell_rows(known.features), Sums.empty(*known.outputs.shape)
    everyone, nobody = np.ones(n, bool), np.zeros(n, bool)

    def solved(space: Space, held: np.ndarray) -> Smoother:
        metric, features, unit, kernel, _ = space
        cells = cut(lambda rows: placed(metric, features[rows]), n, size, n_jobs)
        smoother = Smoother(known._replace(features=features), metric, unit, kernel, cells)
        smoother.solve(held, sums, n_jobs)
        return smoother

    if n * size**2 > _MOST_CROSSED_WORK:
        count = max(round(1 / _HELD_SHARE), round(n / _MOST_HELD_ROWS))
        held = _deal(labels, known.groups, count, rng) == 0
        space = source.without(held, rng, n_jobs)
        smoother, final = solved(space, everyone), source.final([space])
        if final.metric != space.metric:
            smoother = solved(final, nobody)
        return Crossed(smoother, sums, np.flatnonzero(held))

    folds = _deal(labels, known.groups, _FOLDS, rng)

    def one_fold(task: tuple[int, np.random.Generator]) -> Space:
        held = folds == task[0]
        space = source.without(held, task[1], n_jobs)
        solved(space, held)
        return space

    spaces = map_blocks(one_fold, enumerate(rng.spawn(folds.max() + 1)), n_jobs)
    return Crossed(solved(source.final(spaces), nobody), sums, np.arange(n))


def _deal(
    labels: np.ndarray, groups: np.ndarray | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's fold. Whole groups are dealt in the order of their mean labels."""
    units = np.arange(len(labels)) if groups is None else groups
    means = np.bincount(units, labels) / np.bincount(units)
    order = np.lexsort([rng.random(len(means)), means])
    return (np.argsort(order) % count)[units]
