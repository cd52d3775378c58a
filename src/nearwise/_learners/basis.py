"""The directions that LDM and PGDM weight, and those from which a full metric starts."""

from typing import Any

import numpy as np
from scipy import sparse

from nearwise._learners.softmax_problem import Problem
from nearwise._learners.space import Space
from nearwise._metric.value import Metric
from nearwise._solvers.softmax_start import leading_axes

BASES = ("eigen", "pca", "features", "discriminant", "sdml")


def default_rank(problem: Problem) -> int:
    """Directions to keep of wide data. Weaker ones are mostly noise, which whitening amplifies."""
    return int(np.clip(problem.data.X.shape[0] // 32, 128, 512))


def given_factor(space: Space, value: Any, name: str) -> np.ndarray:
    """A user's rows or `Metric` on raw features, as rows in `space`."""
    L = space.factor(value.components if isinstance(value, Metric) else value, name)
    if not L.any():
        raise ValueError(f"{name} maps every row to one point. Pass a map that is not zero.")
    return L


def basis_frame(problem: Problem, basis: Any, n_components: int | None, scale: bool) -> np.ndarray:
    """The vectors of `basis` as rows; for the features themselves, a 1-D array of ones."""
    space, rank = problem.space, default_rank(problem)
    most = n_components or rank
    if not isinstance(basis, str):
        return given_factor(space, basis, "basis")
    if basis == "features":
        return np.ones(len(space.columns))
    if basis == "pca":
        return leading_axes(problem.pool, most)
    if basis == "eigen":
        return leading_axes(problem.pool, most, space.center[space.columns] / space.unit)
    if basis == "discriminant":
        return problem.discriminant_frame(max(most, rank))[:most]
    from nearwise._learners.sdml import SDML

    y = problem.y[problem.rows] if problem.pairs is None else problem.pairs
    metric = SDML(scale=scale, n_jobs=problem.n_jobs).fit(problem.sample, y).metric_
    L = metric.truncate(min(most, metric.n_components), problem.pool).components
    return L[L.any(axis=1)]


def weighted_metric(
    problem: Problem, frame: np.ndarray, weights: np.ndarray, n_components: int | None
) -> tuple[Metric, Any]:
    """The metric ``Σ weight · v vᵀ`` of a frame's vectors v, and those vectors on raw features."""
    space, root = problem.space, np.sqrt(weights)
    shape = len(frame), len(space.center)
    if frame.ndim == 2:
        vectors = np.zeros(shape)
        vectors[:, space.columns] = frame / space.unit
        return space.metric(root[:, None] * frame, problem.sample, n_components), vectors
    features = sparse.csr_array((1 / space.unit, (np.arange(len(frame)), space.columns)), shape)
    if n_components is None:
        return space.diagonal_metric(weights), features
    strongest = np.argsort(-weights * problem.sample.var(axis=0), kind="stable")[:n_components]
    L = np.zeros((len(strongest), len(frame)))
    L[np.arange(len(L)), strongest] = root[strongest]
    return space.metric(L, None, n_components), features
