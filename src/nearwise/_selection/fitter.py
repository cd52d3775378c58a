"""How each candidate is fitted. Candidates with the same training rows share what work they can."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.checks import Features
from nearwise._core.linalg import column_moments, eigh_descending, principal_axes, squared_norms
from nearwise._metric.value import Metric
from nearwise._objectives.pair_statistics import PairStatistics
from nearwise._selection.projections import (
    DIMENSIONS,
    Projection,
    center_for,
    column_metric,
    once,
    principal_metric,
)
from nearwise._selection.sampling import subsample
from nearwise._selection.tasks import Task
from nearwise._solvers.glasso.dense import StoppingRule
from nearwise._solvers.gradients import gradient_axes
from nearwise._solvers.sdml import SDMLProblem, SDMLSolution
from nearwise._solvers.sdml_prior import named_prior
from nearwise._solvers.softmax import fit_factor
from nearwise._solvers.softmax_start import neighbor_gap, relevance
from nearwise._solvers.whitening import discriminants

# These four limits each trade a candidate's accuracy for the time of the race. The features that
# may interact in SDML cost cubically, as do the rows of the kernel model. The rows that select
# columns cost quadratically, and the probe rows that set a bandwidth linearly.
_SDML_FEATURES = 128
_KERNEL_ROWS = 1500
_SELECTION_ROWS = 1000
_PROBES = 96


class CandidateFit(NamedTuple):
    """Rows are mapped by the projection, then by the matrix or number `A`."""

    projection: Projection
    A: Any

    def project(self, Z: Features) -> Any:
        """Rows of the projection, in the candidate's space."""
        return Z @ self.A.astype(np.float32) if np.ndim(self.A) else Z * np.float32(self.A)


class Fitter:
    """One set of training rows, with a method for each kind of candidate."""

    def __init__(
        self,
        X: Features,
        task: Task,
        n_components: int | None = None,
        scale: np.ndarray | None = None,
    ) -> None:
        """`scale` standardises the features. By default it gives each a variance of one."""
        self.X, self.task, self.n_components = X, task, n_components
        self.moments = column_moments(X)
        spread = self.moments.spread
        self._scale = 1 / np.where(spread > 0, spread, 1) if scale is None else scale
        self._last_sdml: SDMLSolution | None = None

    def finish(self, fitted: CandidateFit) -> tuple[CandidateFit, Any]:
        """A metric cut to `n_components`, and the rows in its space.

        Both are scaled so that the rows have a mean squared length of one.
        """
        projection, A = fitted
        k = self.n_components
        if k is not None and projection.metric.is_sparse and k < projection.metric.n_components:
            projection = Projection(projection.metric.truncate(k, self.X), self.X, self.task)
        elif k is not None and np.ndim(A) and k < A.shape[1]:
            axes = principal_axes(projection.Z @ A)[1][:, :k]
            A = A @ axes if axes.size else A[:, :k]
        Z = CandidateFit(projection, A).project(projection.Z)
        unit = np.float32((squared_norms(Z).mean() or 1) ** -0.5)
        return CandidateFit(projection, A * unit), Z * unit

    @once
    def _statistics(self) -> PairStatistics:
        return self.task.statistics(self.X, _SDML_FEATURES)

    def _columns(self, scaling: str) -> Metric:
        gain = np.ones(len(self._scale)) if scaling == "raw" else self._scale.copy()
        if scaling == "weighted":
            gain *= np.sqrt(self._statistics().relevance + 0.5)
        elif scaling == "selected":
            gain *= self._selection()
        return column_metric(self.X, self.moments, gain)

    @property
    def _is_tall(self) -> bool:
        """With fewer rows than this, a fitted weight for each column overfits."""
        return bool(min(self.X.shape[0], _SELECTION_ROWS) >= 2 * self.X.shape[1])

    @once
    def _selection(self) -> np.ndarray:
        """Column weights that all but drop the useless ones: fitted together, or scored singly."""
        alone = self._statistics().relevance
        if not self._is_tall:
            return alone
        rows, task = subsample(self.task, _SELECTION_ROWS, np.random.default_rng(0))
        Z = self._columns("weighted").transform(self.X[rows])
        Z /= np.sqrt(neighbor_gap(Z, probes=_PROBES))
        if (objective := task.objective(Z)).n_terms == 0:
            return alone
        return np.sqrt(alone + 0.5) * relevance(objective, Z.var(axis=0))

    @once
    def projection(self, scaling: str) -> Projection:
        """The leading principal axes of the scaled columns."""
        most = max(DIMENSIONS, self.n_components or 0)
        metric = principal_metric(self.X, self.moments, self._columns(scaling), most)
        return Projection(metric, self.X, self.task)

    def columns(self, scaling: str) -> CandidateFit:
        """A weight for each column, and no interactions."""
        return CandidateFit(Projection(self._columns(scaling), self.X, self.task), 1.0)

    def whitened(self, scaling: str) -> CandidateFit:
        """The Mahalanobis distance, with a floor so that tiny variances are not blown up."""
        projection = self.projection(scaling)
        variances = projection.Z.var(axis=0, dtype=np.float64)
        return CandidateFit(projection, np.diag((variances + 0.01 * variances.mean()) ** -0.5))

    def local(self, scaling: str, shrinkage: float, power: float = 1.0) -> CandidateFit:
        """Discriminants of the differences to near neighbours, stretched by their gains."""
        projection = self.projection(scaling)
        gains, axes = discriminants(*projection.local(), shrinkage)
        return CandidateFit(projection, axes.T * gains ** (power / 2))

    def overall(self, scaling: str, shrinkage: float) -> CandidateFit:
        """Fisher's discriminants. The other directions keep a little weight, `rest`."""
        projection = self.projection(scaling)
        gains, axes = discriminants(*projection.overall(), shrinkage)
        # Gains saturate, since a direction that parts classes already needs no more stretching.
        rest = 0.03 if self.task.refinable else 0.001
        return CandidateFit(projection, axes.T * np.sqrt(gains / (1 + gains) + rest))

    def gradients(self, scaling: str, shrinkage: float) -> CandidateFit:
        """The directions in which a kernel model's predictions change."""
        projection, outputs = self.projection(scaling), self.task.outputs()
        assert outputs is not None
        A = discriminants(*projection.local(), shrinkage)[1].T
        rows = np.random.default_rng(0).permutation(len(outputs))[:_KERNEL_ROWS]
        gains, axes = gradient_axes(
            CandidateFit(projection, A).project(projection.Z[rows]), outputs[rows]
        )
        return CandidateFit(projection, A @ axes * np.sqrt(gains / (gains[0] or 1) + 1e-6))

    def ldm(self, scaling: str) -> CandidateFit:
        """A few steps of LDM from the local discriminants."""
        # Columns of wide data are selected one at a time, which is too harsh a start for LDM.
        projection, A = self.local(scaling if self._is_tall else "weighted", 0.2)
        steps = refine(
            projection.Z @ A, self.task, self.n_components, sharpness=3, regularization=3
        )
        return CandidateFit(projection, A @ steps.T)

    @once
    def _sdml(self) -> tuple[SDMLProblem, Any]:
        problem = SDMLProblem(
            self._statistics(), named_prior("relevance", self._statistics(), True)
        )
        return problem, problem.safe_weights(problem.best_regularization(0.03), 0.7, None)

    def sdml(self, _scaling: str, alpha: float) -> CandidateFit:
        """SDML standardises the columns itself."""
        problem, weights = self._sdml()
        # A loose gap is enough: validation judges the matrix as it stands.
        self._last_sdml = problem.solve(
            weights, alpha, StoppingRule.of(1e-3, 50), warm=self._last_sdml
        )
        M = self._last_sdml.matrix
        M = sparse.csr_array(M / (M.diagonal() @ self.moments.spread**2))
        metric = Metric.from_matrix(M, center=center_for(self.X, self.moments))
        return CandidateFit(Projection(metric, self.X, self.task), 1.0)


MakeFitter = Callable[[Features, Task], Fitter]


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
