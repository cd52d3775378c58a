"""Information-theoretic metric learning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearwise._core.checks import as_generator, check_choice, check_number
from nearwise._learners.shared.classic import (
    IterativeLearner,
    dense_rows,
    prior_factor,
    separable,
)
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._objectives.pair_distances import PairDistances
from nearwise._solvers.itml import itml_by_descent, itml_by_projections, squared_percentiles
from nearwise.constraints._convert import as_pairs
from nearwise.constraints._sampling import sample_pairs
from nearwise.constraints._tuples import Pairs


@dataclass(eq=False, repr=False, kw_only=True)
class ITML(IterativeLearner):
    """The metric nearest a prior that keeps similar pairs close and dissimilar pairs far.

    The method of Davis, Kulis, Jain, Sra and Dhillon (2007), with slack on each constraint.
    Dissimilar pairs of identical rows are left out, and counted in a warning.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to keep: those that hold most of the learned distances.
    regularization : float, default=1
        The weight of the prior against a pair of weight one: the paper's 1/γ. Pairs drawn from
        labels weigh as much in all as one of each kind for each row. 0 allows no slack, and
        needs ``solver="projections"``.
    bounds : (float, float), optional
        The squared distances that similar pairs should stay below, and dissimilar pairs above.
        By default, the 5th and 95th percentiles of those between rows under the prior.
    prior : "identity", "covariance" or array of shape (n_features, n_features), default="identity"
        The metric to stay near. "covariance" is the inverse of the shrunk covariance.
    n_constraints : int, optional
        Pairs of each kind to draw from labels. By default three a row, from 1,000 to 100,000.
    solver : {"lbfgs", "projections"}, default="lbfgs"
        Both solve the same problem. The paper's Bregman projections need many more steps, and
        apply `tol` to the change of the dual variables.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    max_iter : int, default=1000
        Most steps of the solver.
    tol : float, default=1e-4
        Stop when steps gain less than this share of the loss.
    random_state : int, Generator or None, default=0
        Seed for the pairs.
    verbose : bool, default=False
        Report progress on standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    bounds_ : array of shape (2,)
        The bounds used.
    shrinkage_ : float
        The shrinkage of a covariance prior; 0 for the others.
    n_iter_, converged_, history_
        Steps taken, whether `tol` was met, and the loss after each step.
    """

    regularization: float = 1.0
    bounds: tuple[float, float] | None = None
    prior: Any = "identity"
    n_constraints: int | None = None
    solver: str = "lbfgs"
    max_iter: int = 1000
    tol: float = 1e-4
    random_state: Any = 0

    def _learn(self, data: Training) -> Metric:
        self._check_settings()
        rng = as_generator(self.random_state)
        space, Z = dense_rows(data, self.scale)
        factor, self.shrinkage_ = prior_factor(self.prior, space, Z)
        mapped = Z if factor is None else Z @ factor.T
        pairs = separable(Z, self._pairs(data, rng))
        similar, weights = pairs.is_similar, pairs.weights
        if data.labels is not None:
            # Each kind weighs as much as one pair a row, however many pairs were drawn.
            weights = len(Z) / np.where(similar, similar.sum(), (~similar).sum())
        bounds = squared_percentiles(mapped, rng) if self.bounds is None else self.bounds
        self.bounds_ = np.array(bounds, dtype=np.float64)
        solve = itml_by_descent if self.solver == "lbfgs" else itml_by_projections
        solution = solve(
            PairDistances(mapped, pairs.indices),
            np.where(similar, 1.0, -1.0),
            self.bounds_[np.where(similar, 0, 1)],
            weights / self.regularization if self.regularization else weights * np.inf,
            **self._stopping(),
        )
        self._record(solution)
        L = solution.x if factor is None else solution.x @ factor
        return space.metric(L, Z, self.n_components)

    def _pairs(self, data: Training, rng: np.random.Generator) -> Pairs:
        if data.constraints is not None:
            return as_pairs(data.constraints)
        count = self.n_constraints or int(np.clip(3 * data.X.shape[0], 1000, 100_000))
        return sample_pairs(data.labels, count, random_state=rng)

    def _check_settings(self) -> None:
        check_choice("solver", self.solver, ("lbfgs", "projections"))
        if self.regularization == 0 and self.solver == "lbfgs":
            raise ValueError("regularization=0 allows no slack, which needs solver='projections'.")
        if self.bounds is not None:
            if np.shape(self.bounds) != (2,):
                raise ValueError(f"bounds must be two squared distances; got {self.bounds!r}.")
            for bound in self.bounds:
                check_number("Each of bounds", bound, above=0)
