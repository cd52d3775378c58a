"""A smooth score of held-out rows, which separates metrics that accuracy would tie."""

from typing import Any

import numpy as np
from scipy import sparse

from nearwise._nearest import nearest

_NEIGHBORS = 15


def vote_score(Z_train: Any, y_train: Any, Z_test: Any, y_test: Any) -> float:
    """One less the squared error of the true class's kernel vote, at the best of 3 bandwidths."""
    if not sparse.issparse(Z_train):
        Z_train, Z_test = Z_train.astype(np.float32), Z_test.astype(np.float32)
    found = nearest(Z_test, Z_train, min(_NEIGHBORS, len(y_train)), n_jobs=1)
    beyond = (found.squared - found.squared[:, :1]).astype(np.float64)
    beyond /= beyond.mean() or 1
    right = y_train[found.indices] == y_test[:, None]
    votes = (np.exp(-sharpness * beyond) for sharpness in (1, 2.5, 6))
    return 1 - min(
        float(np.mean((1 - (v * right).sum(axis=1) / v.sum(axis=1)) ** 2)) for v in votes
    )
