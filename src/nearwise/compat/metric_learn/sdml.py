"""Sparse distance metric learning."""

from typing import Any, Self

import numpy as np

from nearwise._core.blocks import block_threads
from nearwise._core.checks import check_number
from nearwise._core.linalg import pair_scatter
from nearwise._solvers.glasso import graphical_lasso
from nearwise.compat.metric_learn._inputs import UNSET, adjusted
from nearwise.compat.metric_learn._starts import metric_factor
from nearwise.compat.metric_learn._tuple_learners import PairLearner, PairSampler
from nearwise.compat.metric_learn.base_metric import MahalanobisMixin
from nearwise.exceptions import UnboundedProblemError

__all__ = ["SDML", "SDML_Supervised"]

_SAFE_SHARE = 0.9  # Of the largest balance at which the pseudo-covariance is positive definite.


class _SDML(MahalanobisMixin):
    def __init__(
        self,
        balance_param: float = 0.5,
        sparsity_param: float = 0.01,
        prior: Any = "identity",
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.balance_param = balance_param
        self.sparsity_param = sparsity_param
        self.prior = prior
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state

    def _solve(self, X: np.ndarray, pairs: np.ndarray, similar: np.ndarray) -> None:
        check_number("balance_param", self.balance_param, at_least=0)
        check_number("sparsity_param", self.sparsity_param, at_least=0)
        prior = metric_factor(self.prior, X, self.random_state, "prior")
        inverse = np.linalg.inv(prior)
        scatter = pair_scatter(X, pairs, np.where(similar, 1.0, -1.0))

        def solve(balance: float) -> Any:
            P = inverse @ inverse.T + balance * scatter
            return graphical_lasso(P, self.sparsity_param, verbose=self.verbose)

        try:
            result = solve(self.balance_param)
        except UnboundedProblemError:
            safe = _SAFE_SHARE / -np.linalg.eigvalsh(prior @ scatter @ prior.T)[0]
            adjusted(
                f"With balance_param={self.balance_param} the problem has no minimum, so "
                f"{safe:.3g} was used. Pass that value, or a lower one, to accept this."
            )
            result = solve(safe)
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        self.components_ = np.linalg.cholesky(result.precision).T


class SDML(_SDML, PairLearner):
    """A metric near a prior, with few non-zero entries off its diagonal.

    Parameters
    ----------
    balance_param : float
        The weight of the pairs against the prior. If the problem has no minimum at this value, it
        is lowered, with a warning.
    sparsity_param : float
        The ℓ1 penalty on the entries off the diagonal.
    prior : "identity", "covariance", "random" or array of shape (n_features, n_features)
        The positive definite metric to stay near.
    verbose : bool
        Report progress on standard error.
    preprocessor : array or callable, optional
        Turns indices into points.
    random_state : int, RandomState or None
        The seed of whatever is drawn at random.
    """


class SDML_Supervised(_SDML, PairSampler):
    """`SDML` on `n_constraints` random pairs of each kind; by default ``20 · classes²``.

    A negative label marks an unlabelled row.
    """

    _old_names = ("num_constraints",)

    def __init__(
        self,
        balance_param: float = 0.5,
        sparsity_param: float = 0.01,
        prior: Any = "identity",
        n_constraints: int | None = None,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        num_constraints: Any = UNSET,
    ) -> None:
        super().__init__(balance_param, sparsity_param, prior, verbose, preprocessor, random_state)
        self.n_constraints = n_constraints
        self.num_constraints = num_constraints
        self._move_old_names()

    @block_threads(None)
    def fit(self, X: Any, y: Any) -> Self:
        """Draw constraints from the labels, and learn from them."""
        self._solve(*self._sample(X, y))
        return self
