"""Folds of rows, stratified by class, that never divide a group."""

import warnings
from typing import Any

import numpy as np

from nearwise._core.checks import as_generator, check_number
from nearwise._core.labels import as_column, encode

Split = tuple[np.ndarray, np.ndarray]


def row_folds(
    n_rows: int, n_splits: int, labels: np.ndarray | None, groups: Any, random_state: Any
) -> list[Split]:
    """Shuffled (train, test) rows. A class smaller than `n_splits` is spread as far as it goes."""
    check_number("The number of folds", n_splits, at_least=2, integer=True)
    rng = as_generator(random_state)
    units = np.arange(n_rows)
    if groups is not None:
        units = encode(as_column(groups, n_rows, "groups"), "groups")[1]
    if (n_units := int(units.max(initial=-1)) + 1) < n_splits:
        kind = "rows" if groups is None else "groups"
        raise ValueError(f"{n_units} {kind} cannot fill {n_splits} folds. Use fewer folds.")
    order = rng.permutation(n_units)
    if labels is not None and groups is None:
        order = order[np.argsort(labels[order], kind="stable")]
    fold = (np.argsort(order) % n_splits)[units]
    if labels is not None and groups is not None and np.bincount(labels).max() >= n_splits:
        balanced = _stratified_groups(labels, order[units], n_splits)
        fold = balanced if len(np.unique(balanced)) == n_splits else fold
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_splits)]


def _stratified_groups(labels: np.ndarray, groups: np.ndarray, n_splits: int) -> np.ndarray:
    from sklearn.model_selection import StratifiedGroupKFold

    fold = np.empty(len(labels), int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for k, (_, test) in enumerate(StratifiedGroupKFold(n_splits).split(labels, labels, groups)):
            fold[test] = k
    return fold
