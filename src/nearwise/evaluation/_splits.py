"""The folds that every learner of a comparison shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.checks import as_generator
from nearwise._core.notes import collected, note, tell
from nearwise.constraints._folds import row_folds
from nearwise.constraints._split import split_tuples
from nearwise.constraints._tuples import Tuples
from nearwise.evaluation._leaks import folds_with_copies
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table
from nearwise.tables._target import Target

# With fewer test tuples than this, a fold's score is mostly noise. Asking for more would give up
# the stricter test, of new rows, more often.
_TUPLES_PER_FOLD = 30


class Split(NamedTuple):
    """One fold: the positions of each side's rows, and each side's `Target` or tuples."""

    train: np.ndarray
    y_train: Any
    test: np.ndarray
    y_test: Any


@contextmanager
def notes_of_fold(number: int) -> Iterator[None]:
    """Every fold's fit would say much the same, so only the first is heard.

    Its routine counts of cells are left out, since they would be taken for the whole table's.
    """
    with collected() as notes:
        yield
    tell(told for told in notes if number == 0 and not (told.routine and told.cells))


def _fair_split(y: Target | Tuples, cv: Any, groups: Any) -> str:
    """Whether to hold out "rows", which is the stricter test, or "tuples"."""
    if not isinstance(y, Tuples) or groups is not None or not isinstance(cv, Integral):
        return "rows"
    # A tuple is tested only if all its rows fall in the test fold.
    if y.n_tuples / int(cv) ** y.indices.shape[1] >= _TUPLES_PER_FOLD:
        return "rows"
    note(
        "There are too few tuples to hold out whole rows, so tuples are held out: the scores are "
        "for new judgements about these rows, and may be lower on new rows."
    )
    return "tuples"


def make_splits(
    rows: Table | Matrix,
    y: Target | Tuples,
    cv: Any,
    groups: np.ndarray | None,
    random_state: Any,
    split: str = "rows",
) -> list[Split]:
    """The folds that `cv` asks for. Each row is on one side only, with its group or its copies."""
    if split == "auto":
        split = _fair_split(y, cv, groups)
    if isinstance(y, Target) and groups is None:
        cv = folds_with_copies(rows, y, cv, random_state)
    everything, rng = np.arange(len(y)), as_generator(random_state)
    if split == "tuples":
        if isinstance(y, Target) or groups is not None:
            raise ValueError("split='tuples' needs tuples as y, and takes no groups.")
        halves = split_tuples(y, cv, random_state=rng)
        return [Split(everything, train, everything, test) for train, test in halves]
    # A splitter, and any folds that the caller lists, number the labelled rows only.
    known = np.flatnonzero(y.known) if isinstance(y, Target) else everything
    known_groups = None if groups is None else groups[known]
    if isinstance(cv, Integral):
        classes = y.values[known] if isinstance(y, Target) and not y.regression else None
        cv = row_folds(len(known), int(cv), classes, known_groups, rng)
    elif hasattr(cv, "split"):
        cv = cv.split(known, np.asarray(y[known]) if isinstance(y, Target) else None, known_groups)
    folds = [(known[train], known[test]) for train, test in cv]
    if not folds:
        raise ValueError("cv gave no folds. Pass a number, a splitter or (train, test) rows.")
    units = everything if groups is None else groups
    if any(np.isin(units[test], units[train]).any() for train, test in folds):
        kind = "row" if groups is None else "group"
        raise ValueError(f"cv puts a {kind} on both sides of a fold. Pass a number of folds.")
    # Rows without a label are never tested, but every fold may learn from them.
    if len(unlabelled := np.setdiff1d(everything, known)):
        folds = [(np.union1d(train, unlabelled), test) for train, test in folds]
    return [Split(train, y[train], test, y[test]) for train, test in folds]
