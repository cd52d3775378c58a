"""Whitening by a shrunk covariance: the heart of Covariance, RCA and every discriminant."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from nearwise._core.linalg import EPS, eigh_descending, squared_norms
from nearwise._objectives.scatter import Scatters


class Whitening(NamedTuple):
    """A square L with ``LᵀL`` the inverse of the shrunk covariance, and the shrinkage used."""

    components: np.ndarray
    shrinkage: float


def oas_shrinkage(covariance: np.ndarray, n_samples: int, n_features: int) -> float:
    """The oracle-approximating shrinkage (Chen et al. 2010), which needs no second pass."""
    # The mean square of the eigenvalues over their squared mean: 1 for a sphere.
    unevenness = n_features * float(np.sum((covariance / np.trace(covariance)) ** 2))
    excess = (n_samples + 1) * (unevenness - 1)
    return (unevenness + n_features) / max(excess, unevenness + n_features)


def whiten(
    covariance: np.ndarray,
    n_samples: int,
    *,
    shrinkage: float | str = "auto",
    unit: np.ndarray | None = None,
    order_by: np.ndarray | None = None,
    n_features: int | None = None,
    most_shrinkage: float = 1.0,
) -> Whitening:
    """Whiten `covariance`, shrunk toward a sphere in which each column is measured in `unit`.

    If the `shrinkage` asked for leaves it singular, "auto" is used: compare the result's. The
    first components keep most of the scatter `order_by`, or are the principal axes. Where the
    matrix covers only the span of wider data, `n_features` gives the full width.
    `most_shrinkage` caps "auto".
    """
    d, width = len(covariance), n_features or len(covariance)
    unit = np.ones(d) if unit is None else unit
    covariance = covariance / np.outer(unit, unit)
    if not (level := np.trace(covariance) / width) > 0:
        covariance, level, shrinkage = np.zeros((d, d)), 1.0, 1.0

    def decompose(amount: float) -> np.ndarray | None:
        return _inverse_root((1 - amount) * covariance + amount * level * np.eye(d))

    if isinstance(shrinkage, str) or (L := decompose(shrinkage)) is None:
        estimate = min(oas_shrinkage(covariance, n_samples, width), most_shrinkage)
        shrinkage = max(estimate, 1e3 * d * d * EPS)
        L = decompose(shrinkage)
        assert L is not None  # The floor on the shrinkage is above the test for singularity.
    # The principal axes are those that whitening stretches least, hence the minus sign.
    scatter = -np.eye(d) if order_by is None else order_by / np.outer(unit, unit)
    return Whitening(_rotate(L, scatter)[1] / unit, float(shrinkage))


def discriminants(
    within: np.ndarray, between: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """The variances of `between`, largest first, along rows that whiten `within`; and those rows.

    `ridge` times the mean eigenvalue of `within` is added to its diagonal first.
    """
    d = len(within)
    # A little of `between` keeps the ridge positive where each class is a single point.
    level = (max(np.trace(within), 0) + 1e-6 * abs(np.trace(between))) / d or 1.0
    L = _inverse_root(within + ridge * level * np.eye(d))
    assert L is not None  # The ridge is far above the test for singularity.
    gains, axes = _rotate(L, between)
    return np.maximum(gains, EPS), axes


def _inverse_root(covariance: np.ndarray) -> np.ndarray | None:
    """An L with ``LᵀL`` the inverse of `covariance`, or None if that is nearly singular."""
    # At unit diagonal, so that columns of very different sizes all keep their digits.
    if not (root := np.sqrt(np.maximum(np.diag(covariance), 0))).all():
        return None
    factor, failed = lapack.dpotrf(covariance / root / root[:, None], lower=True, overwrite_a=True)
    if failed:
        return None
    inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    # The inverse's largest diagonal entry is within a factor of d of its largest eigenvalue.
    is_regular = squared_norms(inverse.T).max() < 1 / (100 * len(root) * EPS)
    return inverse / root if is_regular else None


def _rotate(L: np.ndarray, scatter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of `scatter` in the space of L, and L turned to lie along their axes."""
    values, vectors = eigh_descending(L @ scatter @ L.T)
    return values, vectors.T @ L


def whiten_within(chunks: Scatters, total: np.ndarray | None = None, **options: Any) -> Whitening:
    """RCA (Bar-Hillel et al. 2003): whiten the covariance within chunklets.

    The first components are Fisher's directions against the `total` scatter, by default that of
    the chunklets' rows. `options` are those of `whiten`.
    """
    n, d = chunks.n_samples - len(chunks.counts), options.get("n_features") or len(chunks.within)
    return whiten(
        chunks.within / chunks.n_samples,
        n,
        order_by=chunks.total if total is None else total,
        # In whitened data the estimate takes the few tight directions for noise, and erases them.
        most_shrinkage=(d / (d + n)) ** 2,
        **options,
    )


def chunklets(similar: np.ndarray, n_samples: int) -> np.ndarray:
    """A code for each set of rows that similar pairs connect, and −1 for rows in no pair."""
    graph = sparse.coo_array((np.ones(len(similar)), tuple(similar.T)), (n_samples, n_samples))
    component = connected_components(graph, directed=False)[1]
    joined = np.bincount(component) > 1
    return np.where(joined, np.cumsum(joined) - 1, -1)[component]
