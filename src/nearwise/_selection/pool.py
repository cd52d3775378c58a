"""How each candidate is fitted. Those of one set of training rows share what work they can."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.linalg import column_moments, eigh_descending, principal_axes, squared_norms
from nearwise._metric.value import Metric
from nearwise._selection.sampling import subsample
from nearwise._selection.tasks import Task
from nearwise._selection.views import (
    DIMENSIONS,
    View,
    center_for,
    column_metric,
    computed_once,
    once,
    principal_metric,
)
from nearwise._solvers.glasso.dense import Stop
from nearwise._solvers.gradients import gradient_axes
from nearwise._solvers.sdml import Fit, Problem
from nearwise._solvers.sdml_prior import named_prior
from nearwise._solvers.softmax import fit_factor
from nearwise._solvers.softmax_start import neighbor_gap, relevance
from nearwise._solvers.whitening import discriminants

_SDML_FEATURES = 128
_KERNEL_ROWS = 1500
_SELECTION_ROWS = 1000
_PROBES = 96


class Fitted(NamedTuple):
    """Rows are mapped by the view, then by the matrix or number `A`."""

    view: View
    A: Any

    def project(self, Z: Any) -> Any:
        """Rows of the view, in the candidate's space."""
        return Z @ self.A.astype(np.float32) if np.ndim(self.A) else Z * np.float32(self.A)


class Pool:
    """One set of training rows, with a method for each kind of candidate."""

    def __init__(
        self, X: Any, task: Task, n_components: int | None = None, scale: np.ndarray | None = None
    ) -> None:
        """`scale` standardises the features. By default it gives each a variance of one."""
        self.X, self.task, self.n_components = X, task, n_components
        self.moments = column_moments(X)
        spread = self.moments.spread
        self._scale = 1 / np.where(spread > 0, spread, 1) if scale is None else scale
        self._last_sdml: Fit | None = None

    def finish(self, fitted: Fitted) -> tuple[Fitted, Any]:
        """A metric cut to `n_components`, and the rows in its space.

        Both are scaled so that the rows have a mean squared length of one.
        """
        view, A = fitted
        k = self.n_components
        if k is not None and view.metric.is_sparse and k < view.metric.n_components:
            view = View(view.metric.truncate(k, self.X), self.X, self.task)
        elif k is not None and np.ndim(A) and k < A.shape[1]:
            axes = principal_axes(view.Z @ A)[1][:, :k]
            A = A @ axes if axes.size else A[:, :k]
        Z = Fitted(view, A).project(view.Z)
        unit = np.float32((squared_norms(Z).mean() or 1) ** -0.5)
        return Fitted(view, A * unit), Z * unit

    @once
    def _statistics(self) -> Any:
        return self.task.statistics(self.X, _SDML_FEATURES)

    def _columns(self, scaling: str) -> Metric:
        gain = np.ones(len(self._scale)) if scaling == "raw" else self._scale.copy()
        if scaling == "weighted":
            gain *= np.sqrt(self._statistics.relevance + 0.5)
        elif scaling == "selected":
            gain *= self._selection
        return column_metric(self.X, self.moments, gain)

    @property
    def _is_tall(self) -> bool:
        """With fewer rows than this, a fitted weight for each column overfits."""
        return bool(min(self.X.shape[0], _SELECTION_ROWS) >= 2 * self.X.shape[1])

    @once
    def _selection(self) -> np.ndarray:
        """Column weights that all but drop the useless ones: fitted together, or judged singly."""
        alone = self._statistics.relevance
        if not self._is_tall:
            return alone
        rows, task = subsample(self.task, _SELECTION_ROWS, np.random.default_rng(0))
        Z = self._columns("weighted").transform(self.X[rows])
        Z /= np.sqrt(neighbor_gap(Z, probes=_PROBES))
        if (objective := task.objective(Z)).n_terms == 0:
            return alone
        return np.sqrt(alone + 0.5) * relevance(objective, Z.var(axis=0))

    def view(self, scaling: str) -> View:
        """The leading principal axes of the scaled columns."""

        def make() -> View:
            most = max(DIMENSIONS, self.n_components or 0)
            metric = principal_metric(self.X, self.moments, self._columns(scaling), most)
            return View(metric, self.X, self.task)

        return computed_once(self, f"_view of {scaling}", make)

    def columns(self, scaling: str) -> Fitted:
        return Fitted(View(self._columns(scaling), self.X, self.task), 1.0)

    def whitened(self, scaling: str) -> Fitted:
        view = self.view(scaling)
        variances = view.Z.var(axis=0, dtype=np.float64)
        return Fitted(view, np.diag((variances + 0.01 * variances.mean()) ** -0.5))

    def local(self, scaling: str, shrinkage: float, power: float = 1.0) -> Fitted:
        view = self.view(scaling)
        gains, axes = discriminants(*view.local, shrinkage)
        return Fitted(view, axes.T * gains ** (power / 2))

    def overall(self, scaling: str, shrinkage: float) -> Fitted:
        view = self.view(scaling)
        gains, axes = discriminants(*view.overall, shrinkage)
        # Gains saturate, since a direction that parts classes already needs no more stretching.
        rest = 0.03 if self.task.refinable else 0.001
        return Fitted(view, axes.T * np.sqrt(gains / (1 + gains) + rest))

    def gradients(self, scaling: str, shrinkage: float) -> Fitted:
        view, outputs = self.view(scaling), self.task.outputs()
        assert outputs is not None
        A = discriminants(*view.local, shrinkage)[1].T
        rows = np.random.default_rng(0).permutation(len(outputs))[:_KERNEL_ROWS]
        gains, axes = gradient_axes(Fitted(view, A).project(view.Z[rows]), outputs[rows])
        return Fitted(view, A @ axes * np.sqrt(gains / (gains[0] or 1) + 1e-6))

    def ldm(self, scaling: str) -> Fitted:
        # Columns of wide data are selected one at a time, which is too harsh a start for LDM.
        view, A = self.local(scaling if self._is_tall else "weighted", 0.2)
        steps = refine(view.Z @ A, self.task, self.n_components, sharpness=3, regularization=3)
        return Fitted(view, A @ steps.T)

    @once
    def _sdml(self) -> tuple[Problem, Any]:
        problem = Problem(self._statistics, named_prior("relevance", self._statistics, True))
        return problem, problem.safe_weights(problem.best_regularization(0.03), 0.7, None)

    def sdml(self, _scaling: str, alpha: float) -> Fitted:
        """SDML standardises the columns itself."""
        problem, weights = self._sdml
        # A loose gap is enough: validation judges the matrix as it stands.
        self._last_sdml = problem.solve(weights, alpha, Stop.of(1e-3, 50), warm=self._last_sdml)
        M = self._last_sdml.matrix
        M = sparse.csr_array(M / (M.diagonal() @ self.moments.spread**2))
        metric = Metric.from_matrix(M, center=center_for(self.X, self.moments))
        return Fitted(View(metric, self.X, self.task), 1.0)


MakePool = Callable[[Any, Task], Pool]


def refine(
    Z: np.ndarray, task: Task, k: int | None, sharpness: float, regularization: float
) -> np.ndarray:
    """A few steps of LDM (or MLKR) from the top `k` axes of `Z`. Stopping early is the intent."""
    start = np.eye(Z.shape[1])
    if k is not None and k < len(start):
        start = eigh_descending(Z.T @ Z)[1][:, :k].T
    objective = task.objective(Z * np.sqrt(sharpness / neighbor_gap(Z @ start.T)))
    if objective.n_terms == 0:
        return start
    return fit_factor(objective, start, regularization=regularization, max_iter=10, tol=1e-4).x
