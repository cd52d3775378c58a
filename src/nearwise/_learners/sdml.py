"""Sparse distance metric learning (Qi, Tang, Zha, Chua and Zhang, 2009)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearwise._core.checks import check_choice, check_number
from nearwise._core.messages import Message
from nearwise._learners.shared.classic import check_auto
from nearwise._learners.shared.sdml_base import BaseSDML, is_full_matrix
from nearwise._learners.shared.streaming import StreamingLearner
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._objectives import pair_statistics
from nearwise._objectives.pair_statistics import PairStatistics
from nearwise._objectives.scatter import Scatters
from nearwise._solvers.glasso.dense import StoppingRule
from nearwise._solvers.sdml import REGULARIZATIONS, SDMLProblem, SDMLSolution, usual_alpha
from nearwise.exceptions import UnboundedProblemError


@dataclass(eq=False, repr=False, kw_only=True)
class SDML(BaseSDML, StreamingLearner):
    """A sparse metric, from the graphical lasso on ``P = M0⁻¹ + a Σ_S − b Σ_D``.

    ``M0`` is the prior; ``Σ_S`` and ``Σ_D`` are the scatters of the differences of similar and of
    dissimilar pairs. Unless `eta` is given, a and b are chosen so that a solution always exists.

    Parameters
    ----------
    n_components : int, optional
        Keep only this many directions, as a dense factor. By default M stays sparse.
    alpha : float or "auto", default="auto"
        The ℓ1 penalty on M's off-diagonal, with P scaled to a unit diagonal: 0 gives a full M,
        and 1 a diagonal one. With `eta`, it is the paper's absolute λ. "auto" is 0.03 where up
        to 300 features interact, and 0 where more do.
    pairs : {"all", "local"}, default="all"
        The pairs that labels stand for: all of them, which are never formed, or each row's
        `n_neighbors` nearest rows of its own class and of others, among at most 10,000 rows.
    n_neighbors : int, default=5
        For ``pairs="local"``.
    prior : {"auto", "relevance", "identity", "covariance"}, array or Metric, default="auto"
        ``M0``. "relevance" weights each feature by how well it alone tells the classes apart.
        "covariance" is the inverse covariance. An array is ``M0`` on raw features, or its
        diagonal. "auto" is "relevance", or with `eta`, "identity".
    regularization : float or "auto", default="auto"
        The prior's weight against the similar pairs. "auto" takes the one that best separates
        similar from dissimilar distances under a Gaussian model; for text, 10.
    strength : float in [0, 1), default=0.7
        The dissimilar pairs' weight, as a share of the most that keeps P positive definite.
    dissimilar_weight : float, optional
        Fix ``b / a``; the paper has 1. Then ``a = strength × eta_max_``, capped by
        `regularization`.
    eta : float, optional
        The paper's absolute η, which is a. The problem may then be unbounded.
    scale : bool, default=True
        Standardise the features, so that their units change no neighbour.
    shrinkage : float or "auto", default="auto"
        Of the covariance prior, toward its diagonal.
    cosine : bool or "auto", default="auto"
        Compare the directions of rows, not their lengths. "auto" does so for text: X in
        memory, with over 1,000 columns, and under 5% of it not zero.
    max_features : int, None or "auto", default="auto"
        How many features, the most relevant, may interact. Others get only a weight. None is
        all. "auto" is 1,000, or 300 for text, or all with `eta` or a full prior.
    max_iter : int, default=1000
        The most sweeps of the graphical lasso.
    tol : float, optional
        Its tolerance; see `graphical_lasso`.
    random_state : int, Generator or None, default=0
        Picks the rows for ``pairs="local"`` when there are over 10,000.
    n_jobs : int, optional
        Threads. None uses as many as BLAS may.
    verbose : bool, default=False
        Report progress on standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    alpha_ : float
        The one that was used.
    pair_weights_ : (float, float)
        The a and b that were used.
    regularization_ : float or None
        The one that was used; None with `eta`.
    eta_max_ : float or None
        With `eta` or `dissimilar_weight`, the η below which P is positive definite.
    shrinkage_ : float
        Of the covariance prior; 0 for other priors.
    cosine_ : bool
    gap_, converged_, n_iter_, history_
        As in `GraphicalLassoResult`.
    """

    alpha: float | str = "auto"
    pairs: str = "all"
    prior: Any = "auto"
    regularization: float | str = "auto"
    strength: float = 0.7
    dissimilar_weight: float | None = None
    eta: float | None = None

    def _check_settings(self) -> StoppingRule:
        check_auto("alpha", self.alpha, at_least=0)
        check_choice("pairs", self.pairs, ("all", "local"))
        check_auto("regularization", self.regularization, above=0)
        check_number("strength", self.strength, at_least=0, below=1)
        check_number("dissimilar_weight", self.dissimilar_weight, at_least=0, optional=True)
        check_number("eta", self.eta, at_least=0, optional=True)
        return self._check_shared()

    def _block_size(self) -> int:
        return self._limit(whole=self.eta is not None or is_full_matrix(self.prior))

    def _learn(self, data: Training) -> Metric:
        stop = self._check_settings()
        data = self._normalised(data)
        return self._solve(self._statistics(data, self._block_size()), stop, data)

    def _from_scatters(self, scatters: Scatters) -> Metric:
        stop = self._check_settings()
        if self.pairs == "local" or self.cosine not in ("auto", False):
            raise ValueError("partial_fit needs pairs='all' and no cosine. Otherwise use fit.")
        self.cosine_ = self._text = False
        statistics = pair_statistics.from_scatters(scatters, self._block_size())
        return self._solve(statistics, stop, Training(None))

    def _solve(self, statistics: PairStatistics, stop: StoppingRule, data: Training) -> Metric:
        name = self.prior
        if isinstance(name, str) and name == "auto":
            name = "relevance" if self.eta is None else "identity"
        problem = self._problem(data, statistics, name, self.pairs)
        self.alpha_ = usual_alpha(statistics) if isinstance(self.alpha, str) else self.alpha
        if self.eta is None:
            fit = self._solve_safely(problem, stop)
        else:
            fit = self._solve_as_given(problem, self.eta, stop)
        self._report(fit, problem.prior)
        return self._metric(fit, problem.statistics, data.X)

    def _solve_safely(self, problem: SDMLProblem, stop: StoppingRule) -> SDMLSolution:
        ratio, regularization = self.dissimilar_weight, self.regularization
        if isinstance(regularization, str):
            # With a ratio it is only a cap. Word counts are too far from Gaussian to be modelled.
            fixed = REGULARIZATIONS[0] if ratio is not None else REGULARIZATIONS[-1]
            modelled = ratio is None and not self._text
            regularization = problem.best_regularization(self.alpha_) if modelled else float(fixed)
        weights = problem.safe_weights(regularization, self.strength, ratio)
        self.regularization_: float | None = regularization
        self.eta_max_ = None if ratio is None else problem.eta_max(ratio)
        self.pair_weights_ = problem.per_pair(weights)
        return problem.solve(weights, self.alpha_, stop, n_jobs=self.n_jobs)

    def _solve_as_given(self, problem: SDMLProblem, eta: float, stop: StoppingRule) -> SDMLSolution:
        ratio = 1.0 if self.dissimilar_weight is None else self.dissimilar_weight
        self.regularization_, self.eta_max_ = None, problem.eta_max(ratio)
        self.pair_weights_ = (eta, eta * ratio)
        spread = problem.statistics.moments.spread
        unit = np.where(self.scale & (spread > 0), spread, 1)
        weights = problem.absolute_weights(eta, ratio)
        try:
            return problem.solve(weights, self.alpha_, stop, unit=unit, n_jobs=self.n_jobs)
        except UnboundedProblemError:
            text = (
                "{learner:SDML}'s problem is unbounded at eta={eta:.6g} and alpha={alpha:.6g}: the "
                "dissimilar pairs outweigh the prior. Any eta below {safe:.6g} is safe. Or leave "
                "eta unset, and the weights are chosen safely."
            )
            message = Message(text, eta=eta, alpha=self.alpha_, safe=self.eta_max_)
            raise UnboundedProblemError(message) from None
