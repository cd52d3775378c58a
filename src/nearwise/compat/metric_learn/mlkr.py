"""Metric learning for kernel regression."""

from typing import Any, Self

import numpy as np

from nearwise._core.blocks import block_threads
from nearwise._core.labels import as_column, check_present
from nearwise._objectives.softmax import Loss
from nearwise.compat.metric_learn._softmax import SoftmaxLearner
from nearwise.compat.metric_learn._starts import starting_map

__all__ = ["MLKR"]


class MLKR(SoftmaxLearner):
    """Minimise the leave-one-out squared error of kernel regression.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to learn; by default, all.
    init : "auto", "pca", "identity", "random" or array of shape (n_components, n_features)
        The starting map.
    max_iter : int
        Most steps of the solver.
    tol : float
        Smaller values solve more exactly.
    verbose : bool
        Report progress on standard error.
    preprocessor : array or callable, optional
        Turns indices into points.
    random_state : int, RandomState or None
        The seed of whatever is drawn at random.
    """

    def __init__(
        self,
        n_components: int | None = None,
        init: Any = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state

    @block_threads(None)
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from numeric targets."""
        X = self._training_points(X)
        check_present(targets := as_column(y, len(X)).astype(np.float64))
        start = starting_map(self.init, self.n_components, X, None, self.random_state)
        return self._solve(X, targets, Loss("squared"), start)
