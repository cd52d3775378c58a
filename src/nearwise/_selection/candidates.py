"""The metrics that AutoMetric chooses among. Each is fitted on demand, sharing what it can."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks
from nearwise._core.linalg import column_moments, eigh_descending, principal_axes, squared_norms
from nearwise._metric.value import Metric
from nearwise._selection.sampling import subsample
from nearwise._selection.tasks import Task
from nearwise._selection.views import (
    DIMENSIONS,
    View,
    center_for,
    column_metric,
    once,
    principal_metric,
)
from nearwise._solvers.glasso.dense import Stop
from nearwise._solvers.gradients import gradient_axes
from nearwise._solvers.sdml import Fit, Problem
from nearwise._solvers.sdml_prior import named_prior
from nearwise._solvers.softmax import fit_factor
from nearwise._solvers.softmax_start import neighbor_gap, relevance

R = TypeVar("R")

BASELINES = ("standardised", "raw", "whitened")
_SDML_FEATURES = 128
_KERNEL_ROWS = 1500
_SELECTION_ROWS = 1000
_PROBES = 96


class Candidate(NamedTuple):
    """Rows are mapped by the view, then by the matrix or number `A`."""

    view: View
    A: Any

    def project(self, Z: Any) -> Any:
        """Rows of the view, in the candidate's space."""
        return Z @ self.A.astype(np.float32) if np.ndim(self.A) else Z * np.float32(self.A)


class Pool:
    """All candidates for one set of training rows."""

    def __init__(self, X: Any, task: Task, n_components: int | None) -> None:
        self.X, self.task, self.n_components = X, task, n_components
        self.moments = column_moments(X)
        self._views: dict[str, View] = {}
        self._last_sdml: Fit | None = None

    def each(self, function: Callable[[str], R], names: Iterable[str]) -> dict[str, R]:
        """`function` of each name, in order, with a thread for each family that shares work."""
        families: dict[str, list[str]] = {}
        for name in (names := list(names)):
            own = name if name != "LDM" else "selected" if self._is_tall else "weighted"
            family = next((word for word in ("weighted", "selected") if word in own), "others")
            families.setdefault(family, []).append(name)
        parts = map_blocks(lambda part: {n: function(n) for n in part}, families.values(), None)
        results = ChainMap(*parts)
        return {name: results[name] for name in names}

    def fit(self, name: str) -> tuple[Candidate, Any]:
        """The named candidate and the rows in its space, scaled to a mean squared length of one."""
        view, A = CANDIDATES[name](self)
        k = self.n_components
        if k is not None and view.metric.is_sparse and k < view.metric.n_components:
            view = View(view.metric.truncate(k, self.X), self.X, self.task)
        elif k is not None and np.ndim(A) and k < A.shape[1]:
            axes = principal_axes(view.Z @ A)[1][:, :k]
            A = A @ axes if axes.size else A[:, :k]
        Z = Candidate(view, A).project(view.Z)
        unit = np.float32((squared_norms(Z).mean() or 1) ** -0.5)
        return Candidate(view, A * unit), Z * unit

    @once
    def _statistics(self) -> Any:
        return self.task.statistics(self.X, _SDML_FEATURES)

    def _columns(self, scaling: str) -> Metric:
        spread = self.moments.spread
        gain = np.ones(len(spread)) if scaling == "raw" else 1 / np.where(spread > 0, spread, 1)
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

    def _view(self, scaling: str) -> View:
        if scaling not in self._views:
            most = max(DIMENSIONS, self.n_components or 0)
            metric = principal_metric(self.X, self.moments, self._columns(scaling), most)
            self._views[scaling] = View(metric, self.X, self.task)
        return self._views[scaling]

    def columns(self, scaling: str) -> Candidate:
        return Candidate(View(self._columns(scaling), self.X, self.task), 1.0)

    def whitened(self) -> Candidate:
        view = self._view("standardised")
        variances = view.Z.var(axis=0, dtype=np.float64)
        return Candidate(view, np.diag((variances + 0.01 * variances.mean()) ** -0.5))

    def local(self, scaling: str, shrinkage: float, power: float = 1.0) -> Candidate:
        view = self._view(scaling)
        gains, A = view.local.discriminants(shrinkage)
        return Candidate(view, A * gains ** (power / 2))

    def overall(self, scaling: str, shrinkage: float) -> Candidate:
        view = self._view(scaling)
        gains, A = view.overall.discriminants(shrinkage)
        # Gains saturate, since a direction that parts classes already needs no more stretching.
        rest = 0.03 if self.task.refinable else 0.001
        return Candidate(view, A * np.sqrt(gains / (1 + gains) + rest))

    def gradients(self, scaling: str, shrinkage: float) -> Candidate:
        view, outputs = self._view(scaling), self.task.outputs()
        assert outputs is not None
        A = view.local.whiten(shrinkage)
        rows = np.random.default_rng(0).permutation(len(outputs))[:_KERNEL_ROWS]
        gains, axes = gradient_axes(Candidate(view, A).project(view.Z[rows]), outputs[rows])
        return Candidate(view, A @ axes * np.sqrt(gains / (gains[0] or 1) + 1e-6))

    def ldm(self) -> Candidate:
        view, A = self.local("selected" if self._is_tall else "weighted", 0.2)
        return Candidate(view, A @ refine(view.Z @ A, self.task, self.n_components, 3, 3).T)

    @once
    def _sdml(self) -> tuple[Problem, Any]:
        problem = Problem(self._statistics, named_prior("relevance", self._statistics, True))
        return problem, problem.safe_weights(problem.best_regularization(0.03), 0.7, None)

    def sdml(self, alpha: float) -> Candidate:
        problem, weights = self._sdml
        # A loose gap is enough: validation judges the matrix as it stands.
        self._last_sdml = problem.solve(weights, alpha, Stop.of(1e-3, 50), warm=self._last_sdml)
        M = self._last_sdml.matrix
        M = sparse.csr_array(M / (M.diagonal() @ self.moments.spread**2))
        metric = Metric.from_matrix(M, center=center_for(self.X, self.moments))
        return Candidate(View(metric, self.X, self.task), 1.0)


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


def _named(method: Callable[..., Candidate], *settings: Any) -> Callable[[Pool], Candidate]:
    return lambda pool: method(pool, *settings)


# In the order tried, so that a short time budget is spent on those most often good.
CANDIDATES: dict[str, Callable[[Pool], Candidate]] = {
    "standardised": _named(Pool.columns, "standardised"),
    "raw": _named(Pool.columns, "raw"),
    "local discriminant (weighted, 0.2)": _named(Pool.local, "weighted", 0.2),
    "local discriminant (weighted, 0.02)": _named(Pool.local, "weighted", 0.02),
    "local discriminant (weighted, 2)": _named(Pool.local, "weighted", 2),
    "discriminant (weighted, 0.03)": _named(Pool.overall, "weighted", 0.03),
    "discriminant (weighted, 0.5)": _named(Pool.overall, "weighted", 0.5),
    "kernel gradients (weighted, 0.2)": _named(Pool.gradients, "weighted", 0.2),
    "kernel gradients (weighted, 0.02)": _named(Pool.gradients, "weighted", 0.02),
    "selected": _named(Pool.columns, "selected"),
    "discriminant (selected, 0.5)": _named(Pool.overall, "selected", 0.5),
    "kernel gradients (selected, 2)": _named(Pool.gradients, "selected", 2),
    "LDM": Pool.ldm,
    "SDML (alpha 0.2)": _named(Pool.sdml, 0.2),
    "SDML (alpha 0.03)": _named(Pool.sdml, 0.03),
    "whitened": Pool.whitened,
    "local discriminant (standardised, 0.2)": _named(Pool.local, "standardised", 0.2),
    "local whitening (standardised, 0.2)": _named(Pool.local, "standardised", 0.2, 0.5),
    "discriminant (standardised, 0.03)": _named(Pool.overall, "standardised", 0.03),
}


def is_sparse_candidate(name: str) -> bool:
    """Whether the candidate is a diagonal or sparse matrix."""
    return name in ("standardised", "raw", "selected") or name.startswith("SDML")


def candidate_names(task: Task) -> list[str]:
    """The candidates that this supervision allows."""
    has_outputs = task.outputs() is not None
    return [name for name in CANDIDATES if has_outputs or not name.startswith("kernel")]
