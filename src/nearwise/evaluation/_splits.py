"""The folds that every learner of a comparison shares."""

from numbers import Integral
from typing import Any

import numpy as np

from nearwise._core.checks import as_generator
from nearwise._core.notes import note
from nearwise.constraints._folds import row_folds
from nearwise.constraints._split import split_tuples
from nearwise.constraints._tuples import Tuples

# The rows and the supervision of the training side, then of the test side.
Split = tuple[np.ndarray, Any, np.ndarray, Any]

_TUPLES_PER_FOLD = 30


def fair_split(y: Any, cv: Any, groups: Any) -> str:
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


def make_splits(y: Any, cv: Any, groups: Any, split: str, random_state: Any) -> list[Split]:
    """The folds of a `Target` or of tuples."""
    everything, rng = np.arange(len(y)), as_generator(random_state)
    has_tuples = isinstance(y, Tuples)
    if split == "tuples":
        if not has_tuples or groups is not None:
            raise ValueError("split='tuples' needs tuples as y, and takes no groups.")
        return [(everything, a, everything, b) for a, b in split_tuples(y, cv, random_state=rng)]
    known = everything if has_tuples else np.flatnonzero(y.known)
    known_groups = None if groups is None else groups[known]
    if isinstance(cv, Integral):
        classes = None if has_tuples or y.regression else y.values[known]
        cv = row_folds(len(known), int(cv), classes, known_groups, rng)
    elif hasattr(cv, "split"):
        cv = cv.split(known, None if has_tuples else np.asarray(y[known]), known_groups)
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
    return [(train, y[train], test, y[test]) for train, test in folds]
