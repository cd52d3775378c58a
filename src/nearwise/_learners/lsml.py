"""Least squared-residual metric learning."""

from typing import Any

import numpy as np

from nearwise._checks import check_number
from nearwise._learners.base import MetricLearner
from nearwise._learners.space import Space
from nearwise._learners.training import Training
from nearwise._learners.tuple_inputs import ensure_dense_fit, prior_factor, sample_size
from nearwise._metric.value import Metric
from nearwise._solvers.lsml import solve_lsml
from nearwise.constraints._convert import as_quadruplets
from nearwise.constraints._sampling import sample_quadruplets


class LSML(MetricLearner):
    """The metric nearest a prior under which comparisons of distances are least broken.

    The method of Liu, Guo, Zhang, Jojic and Wang (2012), for quadruplets. Triplets and pairs are
    read as quadruplets.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to keep: those that hold most of the learned distances.
    regularization : float, default=1
        The weight of the prior against a comparison of weight one. Those drawn from labels
        weigh as much in all as one for each row.
    prior : "identity", "covariance" or array of shape (n_features, n_features), default="identity"
        The metric to stay near. "covariance" is the inverse of the Ledoit–Wolf estimate.
    n_constraints : int, optional
        Quadruplets to draw from labels. By default three a row, from 1,000 to 100,000.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    max_iter : int, default=500
        Most steps of the solver.
    tol : float, default=1e-3
        Stop when steps gain less than this share of the loss.
    random_state : int, Generator or None, default=0
        Seed for the quadruplets.
    verbose : bool, default=False
        Report progress on standard error.

    Attributes
    ----------
    metric_ : Metric
    shrinkage_ : float
        The shrinkage of a covariance prior; 0 for the others.
    n_iter_, converged_, history_
        Steps taken, whether `tol` was met, and the loss after each step.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        regularization: float = 1.0,
        prior: Any = "identity",
        n_constraints: int | None = None,
        scale: bool = True,
        max_iter: int = 500,
        tol: float = 1e-3,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.regularization = regularization
        self.prior = prior
        self.n_constraints = n_constraints
        self.scale = scale
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def _learn(self, data: Training) -> Metric:
        check_number("regularization", self.regularization, above=0)
        space, Z = Space.fit(data, scale=self.scale)
        ensure_dense_fit(Z)
        factor, self.shrinkage_ = prior_factor(self.prior, space, Z)
        if data.constraints is not None:
            comparisons = as_quadruplets(data.constraints)
            weights = comparisons.weights
        else:
            count = sample_size(self.n_constraints, len(Z))
            comparisons = sample_quadruplets(data.labels, count, random_state=self.random_state)
            weights = np.full(count, len(Z) / count)
        solution = solve_lsml(
            Z if factor is None else Z @ factor.T,
            comparisons.indices,
            weights / self.regularization,
            max_iter=self.max_iter,
            tol=self.tol,
            progress=self._progress(),
        )
        self._record(solution)
        L = solution.x if factor is None else solution.x @ factor
        return space.metric(L, Z, self.n_components)
