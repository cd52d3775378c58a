"""Large-margin nearest neighbours."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearwise._core.checks import check_choice, check_number
from nearwise._core.linalg import eigh_descending
from nearwise._core.nearest import class_neighbors
from nearwise._learners.shared.basis import given_factor
from nearwise._learners.shared.classic import IterativeLearner, dense_rows
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._objectives.margin import ComparisonLoss, ImpostorLoss
from nearwise._solvers.lmnn import scale_to_margin, solve_lmnn
from nearwise.constraints._convert import as_quadruplets


@dataclass(eq=False, repr=False, kw_only=True)
class LMNN(IterativeLearner):
    """Pull each row's nearest classmates in, and push other classes a margin beyond them.

    The method of Weinberger and Saul (2009). Constraints are read as comparisons: each near pair
    is a target, and each far pair its impostor.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to keep. The full metric is learned and cut to them, then learned further.
    n_neighbors : int, default=3
        Targets of each row. A small class gives as many as it has.
    push : float, default=0.5
        The paper's μ, in (0, 1]: the weight of the impostors, against ``1 − push`` for the targets.
    regularization : float, default=10
        Pull toward the start. It fades as rows are added; 0 gives the paper's problem.
    init : "identity" or array of shape (n_components, n_features), default="identity"
        The starting map, under which the targets are chosen.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    max_iter : int, default=500
        Most L-BFGS steps.
    tol : float, default=1e-3
        Stop when steps gain less than this share of the loss.
    n_jobs : int, optional
        Threads. By default, as many as BLAS uses.
    verbose : bool, default=False
        Report progress on standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    n_iter_, converged_, history_
        Steps taken, whether `tol` was met, and the loss after each step.
    """

    n_neighbors: int = 3
    push: float = 0.5
    regularization: float = 10.0
    init: Any = "identity"
    n_jobs: int | None = None

    def _learn(self, data: Training) -> Metric:
        check_number("push", self.push, above=0, at_most=1)
        space, Z = dense_rows(data, self.scale, self.n_jobs)
        if isinstance(self.init, str):
            check_choice("init", self.init, ("identity",))
            L, seen = np.eye(Z.shape[1]), Z
        else:
            L = given_factor(space, self.init, "init")
            seen = Z @ L.T
        loss = self._loss(data, Z, seen)
        L = self._solve(loss, scale_to_margin(loss, L))
        if self.n_components is not None and self.n_components < len(L):
            # A low-rank L has local minima, so it starts from the principal axes of the full one.
            T = Z @ L.T
            L = self._solve(loss, eigh_descending(T.T @ T)[1][:, : self.n_components].T @ L)
        return space.metric(L, Z, self.n_components)

    def _loss(
        self, data: Training, Z: np.ndarray, seen: np.ndarray
    ) -> ImpostorLoss | ComparisonLoss:
        if data.labels is not None:
            k = min(self.n_neighbors, np.bincount(data.labels).max() - 1)
            targets = class_neighbors(seen, data.labels, k, 0, n_jobs=self.n_jobs)[0]
            return ImpostorLoss(Z, data.labels, targets.indices, self.push, self.n_jobs)
        assert data.constraints is not None
        comparisons = as_quadruplets(data.constraints)
        return ComparisonLoss(Z, comparisons.indices, comparisons.weights, self.push)

    def _solve(self, loss: ImpostorLoss | ComparisonLoss, start: np.ndarray) -> np.ndarray:
        solution = solve_lmnn(loss, start, regularization=self.regularization, **self._stopping())
        self._record(solution)
        return solution.x
