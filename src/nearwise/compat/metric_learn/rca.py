"""Relevant component analysis."""

from typing import Any, Self

import numpy as np

from nearwise._objectives.scatter import class_scatters
from nearwise._solvers.whitening import whiten_within
from nearwise.compat.metric_learn._inputs import UNSET, adjusted, as_count, class_codes
from nearwise.compat.metric_learn._starts import output_width
from nearwise.compat.metric_learn.base_metric import _PointLearner
from nearwise.compat.metric_learn.constraints import Constraints, possible_chunks

__all__ = ["RCA", "RCA_Supervised"]


class RCA(_PointLearner):
    """Whiten the differences within chunks of points that are known to be alike.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to learn; by default, all.
    preprocessor : array or callable, optional
        Turns indices into points.
    """

    def __init__(self, n_components: int | None = None, preprocessor: Any = None) -> None:
        self.n_components = n_components
        self.preprocessor = preprocessor

    def fit(self, X: Any, chunks: Any) -> Self:
        """Learn from each point's chunk, where −1 means none."""
        X = self._training_points(X)
        return self._solve(X, class_codes(chunks, len(X), partial=True))

    def _solve(self, X: np.ndarray, chunks: np.ndarray) -> Self:
        k = output_width(self.n_components, X.shape[1])
        if np.bincount(chunks[chunks >= 0], minlength=1).max() < 2:
            raise ValueError("No chunk has two points, so there is nothing to learn. Enlarge some.")
        scatters = class_scatters(X, chunks)
        total = scatters.total
        spread = np.sqrt(np.diag(total) / scatters.n_samples)
        L, shrinkage = whiten_within(scatters, total, shrinkage=0, unit=spread + (spread == 0))
        if shrinkage:
            adjusted(
                f"The chunks' covariance is singular, so it has a shrinkage of {shrinkage:.3g}."
            )
        if k == len(L):  # Rotate to the symmetric root, which is what the original returns.
            left, _, right = np.linalg.svd(L)
            L = (left @ right).T @ L
        self.components_ = L[:k]
        return self


class RCA_Supervised(RCA):
    """`RCA` on `n_chunks` random chunks of `chunk_size` classmates, or on as many as exist.

    A negative label marks an unlabelled row.
    """

    _old_names = ("num_chunks",)

    def __init__(
        self,
        n_components: int | None = None,
        n_chunks: int = 100,
        chunk_size: int = 2,
        preprocessor: Any = None,
        random_state: Any = None,
        num_chunks: Any = UNSET,
    ) -> None:
        super().__init__(n_components, preprocessor)
        self.n_chunks = n_chunks
        self.chunk_size = chunk_size
        self.random_state = random_state
        self.num_chunks = num_chunks
        self._move_old_names()

    def fit(self, X: Any, y: Any) -> Self:
        """Draw chunks from the labels, and learn from them."""
        X = self._training_points(X)
        wanted = as_count("n_chunks", self.n_chunks, at_least=1)
        codes = class_codes(y, len(X), partial=True)
        count = min(wanted, possible_chunks(codes, self.chunk_size))
        if count == 0:
            raise ValueError(f"No class has {self.chunk_size} rows. Lower chunk_size.")
        if count < wanted:
            adjusted(f"The labels allow {count} chunks, not {self.n_chunks}, so those were used.")
        return self._solve(X, Constraints(codes).chunks(count, self.chunk_size, self.random_state))
