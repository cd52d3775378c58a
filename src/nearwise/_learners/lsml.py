"""Least squared-residual metric learning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearwise._core.checks import check_number
from nearwise._learners.shared.classic import (
    IterativeLearner,
    by_contrast,
    dense_rows,
    prior_factor,
)
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._solvers.lsml import solve_lsml
from nearwise.constraints._convert import as_quadruplets
from nearwise.constraints._sampling import mine_triplets


@dataclass(eq=False, repr=False, kw_only=True)
class LSML(IterativeLearner):
    """The metric nearest a prior under which comparisons of distances are least broken.

    The method of Liu, Guo, Zhang, Jojic and Wang (2012), for quadruplets. Triplets and pairs are
    read as quadruplets.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to keep: those in which far pairs differ most from near ones.
    regularization : float, default=3
        The weight of the prior against a comparison of weight one.
    prior : "identity", "covariance" or array of shape (n_features, n_features), default="identity"
        The metric to stay near. "covariance" is the inverse of the shrunk covariance.
    n_neighbors : int, default=3
        From labels, each row is joined to this many of its nearest classmates and nearest other
        rows. For random tuples, as in the paper, pass them as constraints.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    max_iter : int, default=500
        Most steps of the solver.
    tol : float, default=1e-2
        Stop when steps gain less than this share of the loss. It is loose because solving further
        does not improve the neighbours.
    n_jobs : int, optional
        Threads for the neighbour search. By default, as many as BLAS uses.
    verbose : bool, default=False
        Report progress on standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    shrinkage_ : float
        The shrinkage of a covariance prior; 0 for the others.
    n_iter_, converged_, history_
        Steps taken, whether `tol` was met, and the loss after each step.
    """

    regularization: float = 3.0
    prior: Any = "identity"
    n_neighbors: int = 3
    tol: float = 1e-2
    n_jobs: int | None = None

    def _learn(self, data: Training) -> Metric:
        check_number("regularization", self.regularization, above=0)
        space, Z = dense_rows(data, self.scale)
        factor, self.shrinkage_ = prior_factor(self.prior, space, Z)
        tuples, k = data.constraints, self.n_neighbors
        if tuples is None:
            tuples = mine_triplets(Z, data.labels, n_neighbors=k, n_negatives=k, n_jobs=self.n_jobs)
        comparisons = as_quadruplets(tuples)
        solution = solve_lsml(
            Z if factor is None else Z @ factor.T,
            comparisons.indices,
            comparisons.weights / self.regularization,
            **self._stopping(),
        )
        self._record(solution)
        L = solution.x if factor is None else solution.x @ factor
        signed = np.outer(comparisons.weights, [-1, 1]).ravel()
        L = by_contrast(L, Z, comparisons.indices.reshape(-1, 2), signed)
        return space.metric(L, None, self.n_components)
