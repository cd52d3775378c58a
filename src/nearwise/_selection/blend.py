"""From weighted candidates to one metric."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import lapack

from nearwise._core import cholesky
from nearwise._core.blocks import map_rows
from nearwise._core.checks import Features
from nearwise._core.linalg import dense, eigh_descending, fix_signs, gram, product, psd_factor
from nearwise._metric.value import Metric, revised
from nearwise._metric.views import factor
from nearwise._metric.views import times as times_matrix
from nearwise._selection.candidates import Candidate, map_candidates
from nearwise._selection.fitter import CandidateFit, MakeFitter, refine
from nearwise._selection.projections import DIMENSIONS, Projection, transformed
from nearwise._selection.tasks import Task

# The most dimensions of a blend. More keep more of wide data, at a cubic cost in time.
MOST_COMPONENTS = 1024
# The final steps use a sharp kernel and a firm pull, so they mend only the closest calls.
_SHARPNESS, _REGULARIZATION = 8, 10


def fit_blend(
    weights: Mapping[Candidate, float],
    make_fitter: MakeFitter,
    learned: bool,
    X: Features,
    task: Task,
) -> Metric:
    """Fit the candidates on all of `X`, add up their matrices, and refine the sum if `learned`."""
    fitter = make_fitter(X, task)
    n_components = fitter.n_components
    metrics = map_candidates(lambda candidate: candidate.fit(fitter)[0], weights)
    fitted = [(metrics[candidate], weight) for candidate, weight in weights.items()]
    first = fitted[0][0].projection.metric
    alone = len(fitted) == 1 and first.is_sparse and n_components is None
    # A sparse metric of many rows and columns has no faithful dense factor of modest size.
    if alone and (not learned or min(X.shape) > MOST_COMPONENTS):
        return revised(first, spread=fitter.moments.spread)
    L = _sum(fitted, X, fitter.moments.mean)
    # Rotate to the principal axes, so that the first components are those worth refining or
    # keeping.
    Z = transformed(Metric(L, center=fitter.moments.mean), X)
    axes = eigh_descending(gram(Z))[1]
    L, Z = product(axes.T, L), product(Z, axes)
    if learned and task.refinable:
        head = min(len(L), max(DIMENSIONS, n_components or 0))
        A = refine(Z[:, :head], task, n_components, _SHARPNESS, _REGULARIZATION)
        L, Z = np.vstack([A @ L[:head], L[head:]]), np.hstack([Z[:, :head] @ A.T, Z[:, head:]])
        L, Z = L[:n_components], Z[:, :n_components]
        L = product(eigh_descending(gram(Z))[1].T, L)
    full = np.zeros((n_components or len(L), X.shape[1]))
    full[: len(L)] = L[: len(full)]
    spread = fitter.moments.spread
    metric = Metric(fix_signs(full, spread), center=fitter.moments.mean)
    return revised(metric, spread=spread, ordered=True)


def _sum(fitted: list[tuple[CandidateFit, float]], X: Features, mean: np.ndarray) -> np.ndarray:
    """A factor of ``Σ weight · M``; for wide data, of its part that the training rows span."""
    # Metrics that share a projection are added up in its few coordinates.
    matrices: dict[Projection, Any] = {}
    for (projection, A), weight in fitted:
        matrices[projection] = matrices.get(projection, 0) + weight * np.dot(A, np.transpose(A))

    def times(rows: np.ndarray) -> np.ndarray:
        total = np.zeros_like(rows)
        for projection, inner in matrices.items():
            if np.ndim(inner):
                L = factor(projection.metric)
                total += rows @ L.T @ inner @ L
            else:
                total += inner * times_matrix(projection.metric, rows)
        return total

    n, d = X.shape
    if d <= min(n, MOST_COMPONENTS):
        L = psd_factor(map_rows(times, np.eye(d), n_columns=d))
        return L[L.any(axis=1)]
    # Nyström's approximation from a sample of rows, which avoids the d × d matrix.
    rows = dense(X[np.sort(np.random.default_rng(0).permutation(n)[:MOST_COMPONENTS])]) - mean
    image = map_rows(times, rows, n_columns=d)
    inner = product(image, rows.T)
    # Pivoting finds the rank as eigenvalues would, in a tenth of the time.
    lower, order, rank, _ = lapack.dpstrf(inner, 1e-10 * inner.diagonal().max(), lower=True)
    return product(cholesky.invert(np.tril(lower[:rank, :rank])), image[order[:rank] - 1])
