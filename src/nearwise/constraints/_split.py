"""Folds of tuples, for when folds of rows would keep too few of them."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from nearwise._core.checks import as_generator, check_number
from nearwise.constraints._convert import as_quadruplets
from nearwise.constraints._folds import row_folds
from nearwise.constraints._tuples import Pairs, Tuples, pair_keys

T = TypeVar("T", bound=Tuples)

# Folds of rows must hold out this many tuples of the rarer kind. With fewer, the noise in their
# score would matter more than the leak between folds of tuples.
_ENOUGH_TO_TEST = 30


def split_tuples(tuples: T, n_splits: int = 5, *, random_state: Any = 0) -> Iterator[tuple[T, T]]:
    """Yield (train, test) tuples over the same rows. Each tuple is tested once.

    Repeats, mirror images and reversals of a tuple share its fold, so none leaks. Rows do occur
    on both sides: this measures new judgements about known rows. For new rows, split the rows.
    """
    check_number("n_splits", n_splits, at_least=2, integer=True)
    n, alike = tuples.n_samples, np.zeros(tuples.n_tuples, bool)
    if isinstance(tuples, Pairs):
        keys, alike = pair_keys(tuples.indices, n)[:, None], tuples.is_similar
    else:
        halves = np.hsplit(as_quadruplets(tuples).indices, 2)
        keys = np.sort(np.column_stack([pair_keys(half, n) for half in halves]), axis=1)
    _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    if len(first) < n_splits:
        raise ValueError(f"{len(first)} distinct tuples cannot fill {n_splits} folds. Use fewer.")
    order = as_generator(random_state).permutation(len(first))
    order = order[np.argsort(alike[first][order], kind="stable")]  # Deals each kind out evenly.
    fold = (np.argsort(order) % n_splits)[inverse.ravel()]
    return ((tuples.select(fold != k), tuples.select(fold == k)) for k in range(n_splits))


def tuple_folds(
    tuples: T, n_splits: int, groups: Any, random_state: Any
) -> list[tuple[np.ndarray, T, np.ndarray, T]]:
    """(Rows, tuples) to train on, then to test on, for validation inside a fit.

    They are folds of rows, the stricter test, unless too few tuples would lie within a fold, or
    the tuples share so few rows that little can leak between them.
    """
    n, rng = tuples.n_samples, as_generator(random_state)
    shared = tuples.indices.size >= 2 * len(np.unique(tuples.indices))
    if groups is not None or (shared and n >= n_splits):
        rows = row_folds(n, n_splits, None, groups, rng)
        folds = [(train, tuples[train], test, tuples[test]) for train, test in rows]
        if groups is not None or sum(_rarer_kind(fold[3]) for fold in folds) >= _ENOUGH_TO_TEST:
            return folds
    every = np.arange(n)
    return [(every, a, every, b) for a, b in split_tuples(tuples, n_splits, random_state=rng)]


def _rarer_kind(tuples: Tuples) -> int:
    if isinstance(tuples, Pairs):
        return min(len(tuples.similar), len(tuples.dissimilar))
    return tuples.n_tuples
