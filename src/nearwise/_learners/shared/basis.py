"""The directions that LDM and PGDM weight, and those from which a full metric starts."""

from typing import Any

import numpy as np
from scipy import sparse

from nearwise._learners.shared.softmax_problem import SoftmaxProblem
from nearwise._learners.shared.space import Space
from nearwise._metric.value import Metric
from nearwise._objectives.softmax import Loss
from nearwise._solvers.softmax_start import (
    class_frame,
    class_weights,
    contrast_weights,
    leading_axes,
    pair_frame,
    relevance,
)

BASES = ("eigen", "pca", "features", "discriminant", "sdml")
# A higher floor bounds the pull of a mislabelled row more, and also that of a hard one.
LIKELIHOOD_FLOOR = 0.2


def default_rank(problem: SoftmaxProblem) -> int:
    """Directions to keep of wide data. Weaker ones are mostly noise, which whitening amplifies."""
    return int(np.clip(problem.data.X.shape[0] // 64, 128, 512))


def given_factor(space: Space, value: Any, name: str) -> np.ndarray:
    """A user's rows or `Metric` on raw features, as rows in `space`."""
    L = space.factor(value.components if isinstance(value, Metric) else value, name)
    if not L.any():
        raise ValueError(f"{name} maps every row to one point. Pass a map that is not zero.")
    return L


def discriminant_frame(problem: SoftmaxProblem, most: int) -> np.ndarray:
    """Up to `most` directions that tell nearby rows apart, the best first."""
    Z, pairs = problem.sample, problem.pairs
    if pairs is None:
        labels = problem.strata[problem.rows]
        weights, evidence = class_weights(Z, labels), len(problem.batches[0])
    else:
        similar = pairs.similar, pairs.similar_weights
        dissimilar = pairs.dissimilar, pairs.dissimilar_weights
        weights = contrast_weights(Z, similar, dissimilar)
        evidence = len(np.intersect1d(pairs.similar, pairs.dissimilar))
    if evidence >= 2 * len(weights):  # With fewer rows, a weight for each column overfits.
        loss = Loss(floor=LIKELIHOOD_FLOOR) if problem.data.targets is None else Loss("squared")
        frame = weights * np.sqrt(problem.kernel_scale(weights, loss, fixed=1.0))
        variances = problem.first_batch(frame).var(axis=0)
        weights = weights * relevance(problem.first_objective(frame, loss), variances)
    axes = leading_axes(problem.pool * weights, most) * weights
    if pairs is None:
        return class_frame(Z @ axes.T, labels, problem.n_jobs) @ axes
    return pair_frame(Z @ axes.T, similar, dissimilar) @ axes


def basis_frame(
    problem: SoftmaxProblem, basis: Any, n_components: int | None, scale: bool
) -> np.ndarray:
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
        return discriminant_frame(problem, max(most, rank))[:most]
    # Imported here, so that the other bases do not load the graphical lasso.
    from nearwise._learners.sdml import SDML

    y = problem.y[problem.rows] if problem.pairs is None else problem.pairs
    metric = SDML(scale=scale, n_jobs=problem.n_jobs).fit(problem.sample, y).metric_
    L = metric.truncate(min(most, metric.n_components), problem.pool).components
    return L[L.any(axis=1)]


def weighted_metric(
    problem: SoftmaxProblem, frame: np.ndarray, weights: np.ndarray, n_components: int | None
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
