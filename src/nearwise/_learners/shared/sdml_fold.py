"""Scoring SDML's settings on one fold."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._learners.shared.sdml_base import BaseSDML
from nearwise._learners.shared.training import Training
from nearwise._objectives.scores import tuple_score
from nearwise._objectives.vote import vote_score
from nearwise._solvers.glasso.dense import Stop
from nearwise._solvers.sdml import Fit


class Setting(NamedTuple):
    """`prior` is a position in the list of priors."""

    pairs: str
    prior: int
    regularization: float
    strength: float
    alpha: float


class Fold:
    """It keeps its last problem and fit, so that the next setting starts warm."""

    def __init__(
        self,
        learner: BaseSDML,
        train: Training,
        test: Training,
        priors: list,
        limit: int,
        stop: Stop,
    ) -> None:
        self._learner, self._priors, self._stop = learner, priors, stop
        self._train, self._test, self._renumbered = train, test, train
        self._family: tuple | None = None
        self._fit: Fit | None = None
        if train.labels is not None:  # A class may be missing from the fold.
            self._renumbered = Training(train.X, np.unique(train.labels, return_inverse=True)[1])
        self.usable = False
        if train.labels is not None and np.ptp(train.labels) == 0:
            return
        try:
            self._statistics = learner._statistics(self._renumbered, limit)
            if test.constraints is not None:
                tuple_score(np.zeros((len(test.constraints), 1)), test.constraints)
            self.usable = True
        except MemoryError:
            raise
        except ValueError:  # Too few rows or tuples fell on one side.
            return

    def score(self, setting: Setting) -> tuple[float, float]:
        """The held-out score, and the density of M's interacting block."""
        learner, X = self._learner, self._train.X
        if setting[:2] != self._family:
            prior = self._priors[setting.prior]
            self._problem = learner._problem(
                self._renumbered, self._statistics, prior, setting.pairs
            )
            self._family, self._fit = setting[:2], None
        problem = self._problem
        weights = problem.safe_weights(setting.regularization, setting.strength, None)
        # Dense rows need no Metric, whose sparse matrix can cost more than the solve.
        plain = not (learner.n_components or learner.cosine_ or sparse.issparse(X))
        if plain and setting.alpha == 0:
            return self._judge(partial(self._transform, *problem.unpenalised(weights))), 1.0
        self._fit = fit = problem.solve(
            weights, setting.alpha, self._stop, warm=self._fit, n_jobs=1
        )
        M = fit.result.precision
        density = (np.count_nonzero(M) - len(M)) / max(M.size - len(M), 1)
        if plain:
            return self._judge(partial(self._transform, fit.factor(), fit.gain)), density
        return self._judge(learner._metric(fit, problem.statistics, X).transform), density

    def _transform(self, factor: np.ndarray, gain: np.ndarray, X: np.ndarray) -> np.ndarray:
        Z, columns = X - self._statistics.moments.mean, self._problem.statistics.columns
        mixed = Z[:, columns] @ factor.T
        Z *= gain
        Z[:, columns] = mixed
        return Z

    def _judge(self, transform: Callable[[Any], Any]) -> float:
        train, test = self._train, self._test
        if test.constraints is not None:
            return tuple_score(transform(test.X), test.constraints)
        return vote_score(transform(train.X), train.labels, transform(test.X), test.labels)
