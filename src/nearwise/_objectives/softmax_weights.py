"""Softmax weights of single pairs, and the curvature that they give the paper's bound."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.blocks import block_rows, row_slices


class PairWeights(NamedTuple):
    """Weights of pairs of rows, in order of `first`. The indices broadcast against the values."""

    first: np.ndarray
    second: np.ndarray
    values: np.ndarray

    def select(self, mask: np.ndarray) -> "PairWeights":
        """The pairs where `mask` holds, as flat arrays."""
        return PairWeights(*(np.broadcast_to(array, mask.shape)[mask] for array in self))


def weighted_covariance(X: np.ndarray, pairs: PairWeights) -> np.ndarray:
    """Σᵢ of the covariance of the squared differences (xᵢ − xⱼ)² over row i's weighted pairs."""
    d = X.shape[1]
    rows, owner = np.unique(pairs.first, return_inverse=True)
    values = pairs.values / np.bincount(owner, pairs.values)[owner]
    moment, means = np.zeros((d, d)), np.zeros((len(rows), d))
    for part in row_slices(len(values), block_rows(d)):
        root = np.sqrt(values[part])
        squares = (X[pairs.first[part]] - X[pairs.second[part]]) ** 2 * root[:, None]
        moment += squares.T @ squares
        low, high = owner[part][[0, -1]]
        adder = sparse.csr_array((root, (owner[part] - low, np.arange(len(root)))))
        means[low : high + 1] += adder @ squares
    return moment - means.T @ means
