"""The Mahalanobis metric for clustering."""

from typing import Any, ClassVar, Self

import numpy as np

from nearwise._core.blocks import block_threads
from nearwise._core.checks import check_number
from nearwise._learners.shared.classic import ensure_dense_fit
from nearwise._objectives.pair_distances import PairDistances
from nearwise._solvers.mmc import solve_mmc
from nearwise._solvers.result import Solution
from nearwise.compat.metric_learn._inputs import UNSET, adjusted, as_count
from nearwise.compat.metric_learn._starts import column_units, metric_factor, triangular
from nearwise.compat.metric_learn._tuple_learners import PairLearner, PairSampler, apart
from nearwise.compat.metric_learn.base_metric import MahalanobisMixin
from nearwise.exceptions import UnboundedProblemError

__all__ = ["MMC", "MMC_Supervised"]

_LOOSEST = 1e-6  # The original's `tol` bounds a step; this one bounds the gain in the objective.


class _MMC(MahalanobisMixin):
    _old_names: ClassVar[tuple[str, ...]] = ("convergence_threshold",)

    def __init__(
        self,
        max_iter: int = 100,
        max_proj: int = 10000,
        tol: float = 1e-3,
        init: Any = "identity",
        diagonal: bool = False,
        diagonal_c: float = 1.0,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        convergence_threshold: Any = UNSET,
    ) -> None:
        self.max_iter = max_iter
        self.max_proj = max_proj
        self.tol = tol
        self.init = init
        self.diagonal = diagonal
        self.diagonal_c = diagonal_c
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.convergence_threshold = convergence_threshold
        self._move_old_names()

    def _solve(self, X: np.ndarray, pairs: np.ndarray, similar: np.ndarray) -> None:
        if self.diagonal:
            check_number("diagonal_c", self.diagonal_c, above=0)
        init = metric_factor(self.init, X, self.random_state, "init", definite=False)
        pairs, similar = apart(pairs, similar)
        if similar.all() or not similar.any():
            raise ValueError("MMC needs both similar and dissimilar pairs of different points.")
        # The answer does not depend on the units or on the start, except for its overall size.
        unit = column_units(X)
        L = self._direction(X / unit, pairs, similar) / unit
        near = PairDistances(X, pairs[similar])
        if self.diagonal:
            # The paper's size is `diagonal_c / 2` alone. The original stalls near its start, and
            # thresholds that were chosen with it are of that order.
            size = near.squared(np.linalg.norm(init, axis=0)).sum() * self.diagonal_c / 2
        else:
            size = near.squared(init).sum() / 100
        L *= np.sqrt((size or 1.0) / (near.squared(L).sum() or 1.0))
        self.components_ = np.diag(np.abs(L)) if self.diagonal else triangular(L)
        self.A_ = self.get_mahalanobis_matrix()

    def _direction(self, Z: np.ndarray, pairs: np.ndarray, similar: np.ndarray) -> np.ndarray:
        def solve(Z: np.ndarray, regularization: float) -> Solution:
            d = Z.shape[1]
            return solve_mmc(
                PairDistances(Z, pairs),
                similar,
                np.ones(len(pairs)),
                np.ones(d) if self.diagonal else np.eye(d),
                regularization=regularization / d,
                max_iter=as_count("max_iter", self.max_iter),
                tol=min(self.tol, _LOOSEST),
                progress=self._progress(),
            )

        if not self.diagonal:
            ensure_dense_fit(Z)
        try:
            solution = solve(Z, 0.0)
        except UnboundedProblemError:
            adjusted(
                "Some direction separates dissimilar pairs and no similar pair, so MMC has no "
                "optimum. It was pulled toward standardised distance, with regularization=1."
            )
            solution = solve(Z, 1.0)
        self._record(solution)
        return solution.x


class MMC(_MMC, PairLearner):
    """Draw similar pairs together while the dissimilar pairs, in sum, stay apart.

    Parameters
    ----------
    max_iter : int
        Most steps of the solver.
    tol : float
        Smaller values solve more exactly.
    max_proj : int
        Not used: this solver needs no projections.
    init : "identity", "covariance", "random" or array of shape (n_features, n_features)
        Sets the metric's size: the similar pairs' squared distances sum to a share of their sum
        under `init`. For a full metric, the share is a hundredth.
    diagonal : bool
        Learn one weight for each feature.
    diagonal_c : float
        The weight of the dissimilar pairs for a diagonal metric, whose share is half of this.
    verbose : bool
        Report progress on standard error.
    preprocessor : array or callable, optional
        Turns indices into points.
    random_state : int, RandomState or None
        The seed of whatever is drawn at random.
    """


class MMC_Supervised(_MMC, PairSampler):
    """`MMC` on `n_constraints` random pairs of each kind; by default ``20 · classes²``.

    A negative label marks an unlabelled row.
    """

    _old_names = ("num_constraints", "convergence_threshold")

    def __init__(
        self,
        max_iter: int = 100,
        max_proj: int = 10000,
        tol: float = 1e-6,
        n_constraints: int | None = None,
        init: Any = "identity",
        diagonal: bool = False,
        diagonal_c: float = 1.0,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        num_constraints: Any = UNSET,
        convergence_threshold: Any = UNSET,
    ) -> None:
        super().__init__(
            max_iter, max_proj, tol, init, diagonal, diagonal_c, verbose, preprocessor, random_state
        )
        self.n_constraints = n_constraints
        self.num_constraints = num_constraints
        self.convergence_threshold = convergence_threshold
        self._move_old_names()

    @block_threads(None)
    def fit(self, X: Any, y: Any) -> Self:
        """Draw constraints from the labels, and learn from them."""
        self._solve(*self._sample(X, y))
        return self
