"""The rows that AutoMetric learns from, and the folds that it validates on."""

from typing import Any, NamedTuple

import numpy as np

from nearwise._learners.shared.training import Training
from nearwise._objectives.softmax_batches import make_batches
from nearwise._selection.tasks import LabelTask, Task, TupleTask
from nearwise.constraints._folds import row_folds
from nearwise.constraints._split import tuple_folds

# More folds train on more of the sample each, and take longer.
_FOLDS = 4
_ENOUGH_HELD_OUT = 500  # Rows. More folds than hold this many cost time and change little.
# More tuples than this for each row add time, and say little that is new.
_TUPLES_PER_ROW = 20


class ValidationFold(NamedTuple):
    """Rows of the sample, and their supervision, on each side."""

    train: np.ndarray
    known: Task  # The supervision of the training rows.
    test: np.ndarray
    held_out: Any  # A task of the same kind.


def task_of(data: Training, goal: str) -> Task:
    """The supervision of all of `data`'s rows."""
    if data.constraints is not None:
        return TupleTask(data.constraints)
    if data.targets is not None:
        return LabelTask.of_targets(data.targets)
    return LabelTask(np.asarray(data.labels, dtype=np.intp), retrieval=goal == "retrieval")


def subsample(task: Task, most: int, rng: np.random.Generator) -> tuple[np.ndarray, Task]:
    """About `most` rows at most, in which classes keep several rows and tuples stay whole."""
    if isinstance(task, LabelTask):
        rows = make_batches(task.labels, most, rng)[0]
        return rows, task[rows]
    tuples = task.tuples
    if tuples.n_tuples > _TUPLES_PER_ROW * most:
        tuples = tuples.select(np.sort(rng.permutation(tuples.n_tuples)[: _TUPLES_PER_ROW * most]))
    if tuples.n_samples <= most:
        return np.arange(tuples.n_samples), TupleTask(tuples)
    mentioned = tuples.indices[rng.permutation(tuples.n_tuples)].ravel()
    first = np.sort(np.unique(mentioned, return_index=True)[1])
    rows = np.sort(mentioned[first[:most]])
    return rows, TupleTask(tuples[rows])


def make_folds(task: Task, groups: Any, rng: np.random.Generator) -> list[ValidationFold]:
    """The folds that leave something to learn and something to test; none if data is tiny."""
    if groups is not None and len(np.unique(groups)) < 2:
        raise ValueError("groups has one value, so no group can be held out. Leave groups out.")
    most = _FOLDS if groups is None else min(_FOLDS, len(np.unique(groups)))
    if isinstance(task, LabelTask):
        n = len(task.labels)
        rows = row_folds(n, min(most, n), task.labels, groups, rng)
        folds = [ValidationFold(train, task[train], test, task[test]) for train, test in rows]
        folds = folds[: max(2, -(-_ENOUGH_HELD_OUT * len(folds) // n))]
    elif task.tuples.n_tuples < 2 * _FOLDS:
        return []
    else:
        # Fewer folds, since a fold of rows keeps only the tuples that lie wholly inside it.
        parts = tuple_folds(task.tuples, min(most, 3), groups, rng)
        folds = [
            ValidationFold(a, TupleTask(s), b, TupleTask(t)) for a, s, b, t in parts if t.n_tuples
        ]
    return [fold for fold in folds if fold.known.learnable]
