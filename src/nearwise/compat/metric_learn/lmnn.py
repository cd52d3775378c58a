"""Large-margin nearest neighbours."""

from typing import Any, Self

import numpy as np

from nearwise._core.blocks import block_threads
from nearwise._core.checks import check_number
from nearwise._core.nearest import class_neighbors
from nearwise._learners.shared.classic import ensure_dense_fit
from nearwise._objectives.margin import ImpostorLoss
from nearwise._solvers.lmnn import scale_to_margin, solve_lmnn
from nearwise.compat.metric_learn._inputs import (
    UNSET,
    adjusted,
    as_count,
    class_codes,
    require_classes,
)
from nearwise.compat.metric_learn._starts import starting_map
from nearwise.compat.metric_learn.base_metric import _PointLearner

__all__ = ["LMNN"]

_RELATIVE_TOL = 1e-6  # For sums so large that `convergence_tol` is lost in their last digits.


class LMNN(_PointLearner):
    """Pull each point's nearest classmates in, and push other classes a margin beyond them.

    Parameters
    ----------
    init : "auto", "pca", "lda", "identity", "random" or array of shape (n_components, n_features)
        The starting map.
    n_neighbors : int
        Targets of each point. A small class gives as many as it has.
    min_iter, max_iter : int
        Limits on the steps of the solver.
    learn_rate : float
        Not used: a line search finds each step's length.
    regularization : float
        The weight of the pull, from 0 to below 1. The push has the rest.
    convergence_tol : float
        Stop when steps lower the objective by less than this.
    n_components : int, optional
        Dimensions to learn; by default, all.
    verbose : bool
        Report progress on standard error.
    preprocessor : array or callable, optional
        Turns indices into points.
    random_state : int, RandomState or None
        The seed of whatever is drawn at random.
    """

    _old_names = ("k",)

    def __init__(
        self,
        init: Any = "auto",
        n_neighbors: int = 3,
        min_iter: int = 50,
        max_iter: int = 1000,
        learn_rate: float = 1e-7,
        regularization: float = 0.5,
        convergence_tol: float = 1e-3,
        verbose: bool = False,
        preprocessor: Any = None,
        n_components: int | None = None,
        random_state: Any = None,
        k: Any = UNSET,
    ) -> None:
        self.init = init
        self.n_neighbors = n_neighbors
        self.min_iter = min_iter
        self.max_iter = max_iter
        self.learn_rate = learn_rate
        self.regularization = regularization
        self.convergence_tol = convergence_tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.n_components = n_components
        self.random_state = random_state
        self.k = k
        self._move_old_names()

    @block_threads(None)
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from class labels."""
        check_number("regularization", self.regularization, at_least=0, below=1)
        check_number("convergence_tol", self.convergence_tol, at_least=0)
        X = self._training_points(X)
        check_number("n_neighbors", self.n_neighbors, at_least=1, integer=True)
        require_classes(codes := class_codes(y, len(X)))
        ensure_dense_fit(X)
        start = starting_map(self.init, self.n_components, X, codes, self.random_state)
        sizes = np.bincount(codes)
        if small := np.count_nonzero(sizes <= self.n_neighbors):
            adjusted(
                f"{small} classes are too small for n_neighbors={self.n_neighbors}, so their rows "
                "use the neighbours that exist."
            )
        targets = class_neighbors(X, codes, min(self.n_neighbors, sizes.max() - 1), 0)[0]
        loss = ImpostorLoss(X, codes, targets.indices, 1 - self.regularization)
        solution = solve_lmnn(
            loss,
            scale_to_margin(loss, start),
            max_iter=as_count("max_iter", self.max_iter),
            tol=min(_RELATIVE_TOL, self.convergence_tol),
            atol=self.convergence_tol,
            min_iter=as_count("min_iter", self.min_iter),
            progress=self._progress(),
        )
        self._record(solution)
        self.labels_, self.components_ = np.arange(len(sizes)), solution.x
        return self
