"""Sparse compositional metric learning."""

from dataclasses import dataclass
from typing import Any

from nearwise._core.checks import as_generator, check_choice, check_number
from nearwise._core.linalg import unit_rows
from nearwise._learners.shared.classic import IterativeLearner, dense_rows
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._solvers.scml import compose, difference_bases, local_fisher_bases, solve_scml
from nearwise.constraints._convert import as_quadruplets
from nearwise.constraints._sampling import mine_triplets


@dataclass(eq=False, repr=False, kw_only=True)
class SCML(IterativeLearner):
    """A sparse, non-negative mix of rank-one metrics that puts triplets in order by a margin.

    The global method of Shi, Bellet and Sha (2014). Quadruplets and pairs serve as triplets do.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to keep: those that hold most of the learned distances.
    alpha : float, default=1e-2
        The ℓ1 penalty on the weights: more leaves fewer bases.
    basis : "auto" or array of shape (n_bases, n_features), default="auto"
        The directions to mix. From labels, "auto" takes the discriminant directions of local
        regions; from constraints, those along which far pairs spread more than near ones.
    n_bases : int, default=400
        Most directions for "auto" to make.
    n_neighbors, n_negatives : int, default=3 and 10
        From labels, each row's nearest classmates are compared with its nearest other rows.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    max_iter : int, default=1000
        Most steps of the solver.
    tol : float, default=1e-3
        Stop when steps gain less than this share of the loss.
    random_state : int, Generator or None, default=0
        Seed for the bases.
    verbose : bool, default=False
        Report progress on standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    basis_weights_ : array of shape (n_bases,)
        The weight of each basis at unit length; most are zero.
    n_iter_, converged_, history_
        Steps taken, whether `tol` was met, and the loss after each step.
    """

    alpha: float = 1e-2
    basis: Any = "auto"
    n_bases: int = 400
    n_neighbors: int = 3
    n_negatives: int = 10
    max_iter: int = 1000
    random_state: Any = 0

    def _learn(self, data: Training) -> Metric:
        check_number("alpha", self.alpha, at_least=0)
        check_number("n_bases", self.n_bases, at_least=1, integer=True)
        rng = as_generator(self.random_state)
        space, Z = dense_rows(data, self.scale)
        tuples = data.constraints
        if tuples is None:
            tuples = mine_triplets(
                Z, data.labels, n_neighbors=self.n_neighbors, n_negatives=self.n_negatives
            )
        comparisons = as_quadruplets(tuples)
        if not isinstance(self.basis, str):
            bases = unit_rows(space.factor(self.basis, "basis"))
        else:
            check_choice("basis", self.basis, ("auto",))
            if data.labels is not None:
                bases = local_fisher_bases(Z, data.labels, self.n_bases, rng)
            else:
                bases = difference_bases(Z, comparisons.indices, self.n_bases, rng)
        solution = solve_scml(
            Z, comparisons.indices, comparisons.weights, bases, alpha=self.alpha, **self._stopping()
        )
        self._record(solution)
        self.basis_weights_ = solution.x
        return space.metric(compose(bases, solution.x), Z, self.n_components)
