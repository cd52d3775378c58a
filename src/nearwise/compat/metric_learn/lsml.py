"""Least squared-residual metric learning."""

from typing import Any, Self

import numpy as np

from nearwise._core.blocks import block_threads
from nearwise._solvers.lsml import solve_lsml
from nearwise._solvers.result import Solution
from nearwise.compat.metric_learn._inputs import UNSET, as_count, indexed
from nearwise.compat.metric_learn._starts import metric_factor, near_prior
from nearwise.compat.metric_learn._tuple_learners import ComparisonLearner, PairSampler
from nearwise.compat.metric_learn.base_metric import MahalanobisMixin

__all__ = ["LSML", "LSML_Supervised"]

_TIGHTER = 1e-3  # A `tol` on the gradient is far stricter than the same on the objective.


class _LSML(MahalanobisMixin):
    _tuple_size = 4

    def __init__(
        self,
        tol: float = 1e-3,
        max_iter: int = 1000,
        prior: Any = "identity",
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.tol = tol
        self.max_iter = max_iter
        self.prior = prior
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state

    def _solve(self, X: np.ndarray, quadruplets: np.ndarray, weights: Any) -> None:
        n = len(quadruplets)
        weights = np.ones(n) if weights is None else np.asarray(weights, dtype=np.float64)
        if weights.shape != (n,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise ValueError(f"weights must be {n} numbers: none negative, and not all zero.")
        self.w_ = weights / weights.sum()
        prior = metric_factor(self.prior, X, self.random_state, "prior")

        def solve(Z: np.ndarray) -> Solution:
            return solve_lsml(
                Z,
                quadruplets,
                self.w_,
                max_iter=as_count("max_iter", self.max_iter),
                tol=self.tol * _TIGHTER,
                progress=self._progress(),
            )

        self._record(solution := near_prior(solve, X, prior))
        self.components_ = solution.x


class LSML(_LSML, ComparisonLearner):
    """The metric nearest a prior under which ``d(a, b) < d(c, d)`` is least broken.

    Parameters
    ----------
    max_iter : int
        Most steps of the solver.
    tol : float
        Smaller values solve more exactly.
    prior : "identity", "covariance", "random" or array of shape (n_features, n_features)
        The positive definite metric to stay near.
    verbose : bool
        Report progress on standard error.
    preprocessor : array or callable, optional
        Turns indices into points.
    random_state : int, RandomState or None
        The seed of whatever is drawn at random.
    """

    @block_threads(None)
    def fit(self, quadruplets: Any, weights: Any = None) -> Self:
        """Learn from quadruplets ``(a, b, c, d)``, with optional relative `weights`."""
        self._solve(*indexed(self._training_tuples(quadruplets)), weights)
        return self

    def decision_function(self, quadruplets: Any) -> np.ndarray:
        """``d(c, d) − d(a, b)``, which is positive where the order is right."""
        return self._margins(quadruplets)

    def predict(self, quadruplets: Any) -> np.ndarray:
        """+1 where the order is right, −1 where it is wrong, and 0 for a tie."""
        return np.sign(self._margins(quadruplets))

    def score(self, quadruplets: Any) -> float:
        """The share in the right order; a tie counts half."""
        return (self.predict(quadruplets).mean() + 1) / 2


class LSML_Supervised(_LSML, PairSampler):
    """`LSML` on `n_constraints` random quadruplets, with optional `weights`.

    The default number is ``20 · classes²``. A negative label marks an unlabelled row.
    """

    _old_names = ("num_constraints",)

    def __init__(
        self,
        tol: float = 1e-3,
        max_iter: int = 1000,
        prior: Any = "identity",
        n_constraints: int | None = None,
        weights: Any = None,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        num_constraints: Any = UNSET,
    ) -> None:
        super().__init__(tol, max_iter, prior, verbose, preprocessor, random_state)
        self.n_constraints = n_constraints
        self.weights = weights
        self.num_constraints = num_constraints
        self._move_old_names()

    @block_threads(None)
    def fit(self, X: Any, y: Any) -> Self:
        """Draw constraints from the labels, and learn from them."""
        X, pairs, similar = self._sample(X, y, same_length=True)
        self._solve(X, np.hstack([pairs[similar], pairs[~similar]]), self.weights)
        return self
