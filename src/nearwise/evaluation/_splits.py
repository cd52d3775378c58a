"""The folds that every learner of a comparison shares."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.checks import as_generator
from nearwise._core.labels import as_column
from nearwise._core.messages import Message
from nearwise._core.notes import collected, inform, note
from nearwise.constraints._folds import row_folds
from nearwise.constraints._split import split_tuples
from nearwise.constraints._tuples import Tuples
from nearwise.evaluation._leaks import Leaks
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import shown

# With fewer test tuples than this, a fold's score is mostly noise. Asking for more would give up
# the stricter test, of new rows, more often.
_TUPLES_PER_FOLD = 30
# With fewer unseen rows than this, a saved model's score would be noisier than that of its method.
_FEWEST_UNSEEN = 50
# The share of the rows that stands for the future. More would leave less of the past to learn from.
_LATER_SHARE = 0.25


class Split(NamedTuple):
    """One fold: the positions of each side's rows, and each side's `Target` or tuples."""

    train: np.ndarray
    y_train: Any
    test: np.ndarray
    y_test: Any


@dataclass(frozen=True)
class Holdout:
    """Folds, and the `groups` that they keep whole.

    If those were found in a `group_column`, then `known_groups` has folds that divide them.
    """

    splits: list[Split]
    groups: np.ndarray | None = None
    group_column: str | None = None
    known_groups: Holdout | None = None

    @classmethod
    def of(
        cls,
        rows: Table | Matrix,
        y: Target | Tuples,
        cv: Any,
        groups: Any,
        random_state: Any,
        split: str = "rows",
    ) -> Holdout:
        """The folds that `cv` asks for. Unless the caller has chosen them, they avoid leaks."""
        groups = None if groups is None else as_column(groups, len(rows), "groups")
        if groups is not None or isinstance(y, Tuples) or not isinstance(cv, Integral):
            return cls(_splits(y, cv, groups, random_state, split), groups)
        leaks, n_folds = Leaks(rows, y), int(cv)
        folds = _folds_with_copies(leaks.originals, y, n_folds, random_state)
        plain = cls(_splits(y, folds, None, random_state, split))
        if (found := leaks.groups(n_folds)) is None:
            return plain
        name, groups = found
        text = (
            "Rows with the same {name} could give away each other's labels, so they stay in one "
            "fold. The scores for known ones stand beside. {groups=} names another column."
        )
        inform(Message(text, name=shown(name)))
        return cls(_splits(y, cv, groups, random_state, split), groups, name, plain)

    @classmethod
    def later(cls, times: np.ndarray, y: Target) -> Holdout | None:
        """One fold that tests about the last quarter of the rows, if time divides them so."""
        moments, counts = np.unique(times[y.known & ~np.isnan(times)], return_counts=True)
        # Rows of one moment stay together, so the cut goes where it comes nearest to that share.
        after = counts.sum() - np.cumsum(counts)
        cuts = np.flatnonzero((after >= 10) & (after <= counts.sum() / 2))
        if not len(cuts):
            return None
        last = moments[cuts[np.abs(after[cuts] / counts.sum() - _LATER_SHARE).argmin()]]
        train, test = np.flatnonzero(times <= last), np.flatnonzero(y.known & (times > last))
        return cls([Split(train, y[train], test, y[test])])

    @property
    def tested(self) -> np.ndarray:
        """The positions of the rows that some fold tests."""
        return np.unique(np.concatenate([split.test for split in self.splits]))

    def without(self, seen: np.ndarray) -> Holdout | None:
        """The same folds, less the test rows that `seen` marks; or None if too few are left."""
        if self.groups is not None:  # A patient is not new if one of the visits was seen.
            seen = np.isin(self.groups, self.groups[seen])
        tested, splits = self.tested, []
        for split in self.splits:
            kept = np.flatnonzero(~seen[split.test])
            splits.append(split._replace(test=split.test[kept], y_test=split.y_test[kept]))
        enough = np.count_nonzero(~seen[tested]) >= min(_FEWEST_UNSEEN, len(tested) / 2)
        if not enough or min(len(split.test) for split in splits) < 2:
            return None
        known_groups = self.known_groups and self.known_groups.without(seen)
        return replace(self, splits=splits, known_groups=known_groups)


@contextmanager
def notes_of_fit(is_first: bool) -> Iterator[None]:
    """Every fold's fit would say much the same, so only the first is heard.

    Its counts of cells are not those of the whole table. Routine ones are left out, and others say
    which rows they count.
    """
    with collected() as notes:
        yield
    for told in notes if is_first else ():
        if not told.cells:
            note(told)
        elif not told.routine:
            note(Message.joined("In the first fold's training rows:", told.text))


def _folds_with_copies(originals: np.ndarray, y: Target, n_folds: int, random_state: Any) -> Any:
    """Folds of the labelled rows that keep each with its copies; or `n_folds`, if it has none."""
    distinct, which = np.unique(originals, return_inverse=True)
    if not n_folds <= len(distinct) < len(originals):
        return n_folds
    inform(f"Rows that repeat another, and stay in its fold: {len(originals) - len(distinct):,}.")
    classes = None if y.regression else y.values[distinct]
    folds = row_folds(len(distinct), n_folds, classes, None, random_state)
    return [[np.flatnonzero(np.isin(which, side)) for side in fold] for fold in folds]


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


def _splits(
    y: Target | Tuples, cv: Any, groups: np.ndarray | None, random_state: Any, split: str
) -> list[Split]:
    if split == "auto":
        split = _fair_split(y, cv, groups)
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
