"""Folds of tuples, for when folds of rows would keep too few of them."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from nearwise._checks import as_generator, check_number
from nearwise.constraints._convert import as_quadruplets
from nearwise.constraints._tuples import Pairs, Tuples, pair_keys

T = TypeVar("T", bound=Tuples)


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
