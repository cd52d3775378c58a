"""Telling a query that is unlike any training row."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_LONELIEST, _LEEWAY = 0.995, 1.2
_MARGIN = 0.25  # Of a feature's range.


class Familiar(NamedTuple):
    """How far training rows lie from their nearest, and the range of each feature.

    Both are needed, since a learned distance may stop growing at the end of a column's range.
    """

    gap: float
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, features: Any, gaps: np.ndarray) -> "Familiar":
        """From the training rows' features and left-out gaps."""
        gap = _LEEWAY * float(np.quantile(gaps, _LONELIEST, method="higher")) + 1e-3
        if sparse.issparse(features):  # A new word, or a word used more often, is not unusual.
            return cls(gap, np.empty(0), np.empty(0))
        low, high = features.min(axis=0), features.max(axis=0)
        # Among many features or few rows, some value is bound to pass the ends by a little.
        margin = np.where(high > low, high - low, np.inf)
        margin *= _MARGIN + min(10 * len(low) / len(features), 2)
        return cls(gap, low - margin, high + margin)

    def unusual(self, features: Any, gaps: np.ndarray) -> np.ndarray:
        """Whether each query is far from every training row, or has a value far beyond theirs."""
        found = gaps > self.gap
        if len(self.low):
            features = features.toarray() if sparse.issparse(features) else features
            found |= ((features < self.low) | (features > self.high)).any(axis=1)
        return np.asarray(found)
