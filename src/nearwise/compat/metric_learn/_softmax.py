"""What NCA and MLKR share: L-BFGS on the exact loss, from the start that was asked for."""

from typing import Self

import numpy as np

from nearwise._objectives.softmax import Loss, SoftmaxObjective
from nearwise._solvers.lbfgs import minimize
from nearwise.compat.metric_learn._inputs import as_count
from nearwise.compat.metric_learn.base_metric import _PointLearner

_DEFAULT_TOL = 2.2e-9  # SciPy's, which the original uses for ``tol=None``.


class SoftmaxLearner(_PointLearner):
    """A learner whose points pick neighbours with probability proportional to ``exp(−d²)``."""

    max_iter: int
    tol: float | None
    verbose: bool

    def _solve(self, X: np.ndarray, y: np.ndarray, loss: Loss, start: np.ndarray) -> Self:
        solution = minimize(
            SoftmaxObjective(X, y, loss, dtype=np.float64, n_jobs=None),
            start,
            max_iter=as_count("max_iter", self.max_iter),
            tol=_DEFAULT_TOL if self.tol is None else self.tol,
            progress=self._progress(),
        )
        # With no penalty the loss often has no minimum, and `max_iter` is the intended stop.
        self._record(solution, warn=self.verbose)
        self.components_ = solution.x
        return self
