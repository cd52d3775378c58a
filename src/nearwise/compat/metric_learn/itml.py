"""Information-theoretic metric learning."""

from typing import Any, ClassVar, Self

import numpy as np

from nearwise._core.blocks import block_threads
from nearwise._core.checks import check_number
from nearwise._objectives.pair_distances import PairDistances
from nearwise._solvers.itml import itml_by_descent, itml_by_projections, squared_percentiles
from nearwise._solvers.result import Solution
from nearwise.compat.metric_learn._inputs import UNSET, adjusted, as_count
from nearwise.compat.metric_learn._starts import metric_factor, near_prior
from nearwise.compat.metric_learn._tuple_learners import PairLearner, PairSampler, apart
from nearwise.compat.metric_learn.base_metric import MahalanobisMixin

__all__ = ["ITML", "ITML_Supervised"]

_EXACT_BOUNDS = 3000  # With more points than this, the percentiles are those of a sample.
_TIGHTER = 1e-4  # A `tol` on the dual variables is far stricter than the same on the objective.


def _default_bounds(X: np.ndarray) -> np.ndarray:
    from sklearn.metrics.pairwise import euclidean_distances

    rng = np.random.default_rng(0)
    X = X if len(X) <= _EXACT_BOUNDS else rng.choice(X, _EXACT_BOUNDS, replace=False)
    bounds = np.percentile(euclidean_distances(X - X.mean(axis=0)), [5, 95], overwrite_input=True)
    if bounds[0] > 0:
        return bounds
    adjusted("The 5th percentile of the distances is zero, so the bounds leave zeros out.")
    return np.sqrt(squared_percentiles(X, rng))


def _checked_bounds(given: Any) -> np.ndarray:
    bounds = np.array(given, dtype=np.float64).ravel()
    if len(bounds) != 2 or not (np.isfinite(bounds) & (bounds >= 0)).all():
        raise ValueError(f"bounds must be two numbers, neither negative; got {given!r}.")
    return np.where(bounds == 0, 1e-9, bounds)


class _ITML(MahalanobisMixin):
    _old_names: ClassVar[tuple[str, ...]] = ("convergence_threshold",)

    def __init__(
        self,
        gamma: float = 1.0,
        max_iter: int = 1000,
        tol: float = 1e-3,
        prior: Any = "identity",
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        convergence_threshold: Any = UNSET,
    ) -> None:
        self.gamma = gamma
        self.max_iter = max_iter
        self.tol = tol
        self.prior = prior
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.convergence_threshold = convergence_threshold
        self._move_old_names()

    def _solve(
        self, X: np.ndarray, pairs: np.ndarray, similar: np.ndarray, bounds: Any = None
    ) -> None:
        if not (hard := self.gamma == np.inf):
            check_number("gamma", self.gamma, above=0)
        prior = metric_factor(self.prior, X, self.random_state, "prior")
        pairs, similar = apart(pairs, similar)
        self.bounds_ = _default_bounds(X) if bounds is None else _checked_bounds(bounds)

        def solve(Z: np.ndarray) -> Solution:
            # As in the original, the bounds are compared with squared distances.
            return (itml_by_projections if hard else itml_by_descent)(
                PairDistances(Z, pairs),
                np.where(similar, 1.0, -1.0),
                np.where(similar, *self.bounds_),
                np.full(len(pairs), float(self.gamma)),
                max_iter=as_count("max_iter", self.max_iter),
                tol=self.tol if hard else self.tol * _TIGHTER,
                progress=self._progress(),
            )

        self._record(solution := near_prior(solve, X, prior))
        self.components_ = solution.x


class ITML(_ITML, PairLearner):
    """The metric nearest a prior that keeps similar pairs close and dissimilar pairs far.

    Parameters
    ----------
    gamma : float
        The cost of slack in a constraint; infinity allows none.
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
    def fit(self, pairs: Any, y: Any, bounds: Any = None, calibration_params: Any = None) -> Self:  # type: ignore[override]
        """Learn from pairs labelled +1 (similar) or −1, and calibrate the threshold on them.

        `bounds` are the squared distances that similar pairs should stay below, and dissimilar
        pairs above. By default they are the 5th and 95th percentiles of the points' distances.
        """
        return self._fit_pairs(pairs, y, calibration_params, bounds=bounds)


class ITML_Supervised(_ITML, PairSampler):
    """`ITML` on `n_constraints` random pairs of each kind; by default ``20 · classes²``.

    A negative label marks an unlabelled row.
    """

    _old_names = ("num_constraints", "convergence_threshold")

    def __init__(
        self,
        gamma: float = 1.0,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_constraints: int | None = None,
        prior: Any = "identity",
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        num_constraints: Any = UNSET,
        convergence_threshold: Any = UNSET,
    ) -> None:
        super().__init__(gamma, max_iter, tol, prior, verbose, preprocessor, random_state)
        self.n_constraints = n_constraints
        self.num_constraints = num_constraints
        self.convergence_threshold = convergence_threshold
        self._move_old_names()

    @block_threads(None)
    def fit(self, X: Any, y: Any, bounds: Any = None) -> Self:
        """Draw constraints from the labels, and learn from them."""
        self._solve(*self._sample(X, y), bounds)
        return self
