"""Smooth scores of held-out rows, which separate metrics that accuracy would tie."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.checks import Features
from nearwise._core.nearest import nearest

# Farther neighbours would get next to no vote, and slow the search.
_NEIGHBORS = 15


def vote_score(Z_train: Features, y_train: Any, Z_test: Features, y_test: Any) -> float:
    """One less the squared error of the true class's kernel vote, at the best of 3 bandwidths."""
    if not sparse.issparse(Z_train):
        Z_train, Z_test = Z_train.astype(np.float32), Z_test.astype(np.float32)
    found = nearest(Z_test, Z_train, min(_NEIGHBORS, len(y_train)), n_jobs=1)
    beyond = (found.squared - found.squared[:, :1]).astype(np.float64)
    beyond /= beyond.mean() or 1
    misses = y_train[found.indices] != y_test[:, None]
    return 1 - float(kernel_errors(misses, beyond, (1, 2.5, 6)).mean())


def vote_errors(misses: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Each row's squared error, from how far each neighbour misses and what its vote weighs."""
    return ((misses * votes).sum(axis=1) / votes.sum(axis=-1)) ** 2


def kernel_errors(misses: np.ndarray, beyond: np.ndarray, sharpness: Sequence[float]) -> np.ndarray:
    """The same for votes of ``exp(−s · beyond)``, at the s that suits the rows best overall."""
    return min((vote_errors(misses, np.exp(-s * beyond)) for s in sharpness), key=np.sum)


def average_precision(relevant: np.ndarray, ranks: np.ndarray, R: np.ndarray) -> np.ndarray:
    """Each query's MAP@R, from which of its neighbours are `relevant`, and their `ranks` from 1."""
    hits = relevant & (ranks <= R[:, None])
    return (hits * np.cumsum(hits, axis=1) / ranks).sum(axis=1) / R
