"""LFDA and DMLMJ: two local scatters, and the directions along which they differ most."""

import numpy as np

from nearwise._core.blocks import map_blocks, row_slices
from nearwise._core.linalg import EPS, squared_norms
from nearwise._core.nearest import class_members
from nearwise._solvers.whitening import Whitening, whiten

EMBEDDINGS = ("weighted", "orthonormalized", "plain")
# Distances held at a time. A larger tile makes fewer calls, but falls out of the cache.
_TILE_CELLS = 2**16


def _affinity_scatter(X: np.ndarray, k: int) -> np.ndarray:
    """``Σ_{i<j} A_ij (x_i − x_j)(x_i − x_j)ᵀ`` over centred rows, with locally scaled A."""
    n, norms = len(X), squared_norms(X)
    k = min(k, n - 1)
    blocks = row_slices(n, max(16, _TILE_CELLS // n))

    def distances(rows: slice) -> np.ndarray:
        tile = X[rows] @ X.T
        tile *= -2
        tile += norms
        tile += norms[rows, None]
        return np.maximum(tile, 0, out=tile)

    only = distances(blocks[0]) if len(blocks) == 1 else None
    kth = np.empty(n)
    for rows in blocks:
        kth[rows] = np.partition(distances(rows) if only is None else only, k)[:, k]
    # A row with k copies has no width of its own. Copies add nothing, and others get no affinity.
    inverse = 1 / np.sqrt(np.maximum(kth, 1e3 * EPS * (norms.max() or 1.0)))
    pulled = np.empty_like(X)
    for rows in blocks:
        tile = distances(rows) if only is None else only
        tile *= inverse
        tile *= -inverse[rows, None]
        np.exp(tile, out=tile)
        pulled[rows] = tile.sum(axis=1)[:, None] * X[rows] - tile @ X
    return X.T @ pulled


def local_fisher_scatters(
    X: np.ndarray, labels: np.ndarray, k: int, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The local within-class and between-class scatters of Sugiyama (2007)."""
    n, X = len(X), X - X.mean(axis=0)
    within, between = np.zeros((X.shape[1],) * 2), X.T @ X

    def of_class(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        members = X[rows] - X[rows].mean(axis=0)
        local = _affinity_scatter(members, k)
        # All pairs are in `between` at weight 1/n, so this class's own are taken out again.
        own = members.T @ members * (len(rows) / n)
        return local / len(rows), own + local * (1 / len(rows) - 1 / n)

    classes = [rows for rows in class_members(labels) if len(rows) > 1]
    for part in row_slices(len(classes), 16):
        for local, own in map_blocks(of_class, classes[part], n_jobs if n > 2000 else 1):
            within += local
            between -= own
    return (within + within.T) / 2, (between + between.T) / 2


def fisher_axes(
    within: np.ndarray, between: np.ndarray, n_rows: int, n_features: int, shrinkage: float | str
) -> tuple[np.ndarray, Whitening]:
    """Solve ``between v = λ within v``: λ, largest first, and the v as rows that whiten `within`.

    `n_features` is the width of the data, which the scatters may cover only the span of.
    """
    # A column that is constant in each class is left with rounding error, not to be whitened.
    varies = np.diag(within) > 1e3 * EPS * np.diag(between)
    within = within * np.outer(varies, varies)
    found = whiten(
        within,
        n_rows,
        shrinkage=shrinkage,
        order_by=between,
        n_features=n_features,
        # In whitened data the few tight directions look like noise to the estimate.
        most_shrinkage=(n_features / (n_features + n_rows)) ** 2,
    )
    values = ((found.components @ between) * found.components).sum(axis=1)
    return np.maximum(values, 0), found


def embed(values: np.ndarray, axes: np.ndarray, embedding: str) -> np.ndarray:
    """LFDA's map: the axes times √λ, made orthonormal in order, or as they are."""
    if embedding == "weighted":
        return axes * np.sqrt(values)[:, None]
    return np.linalg.qr(axes.T)[0].T if embedding == "orthonormalized" else axes


def jeffrey_axes(
    near: np.ndarray, far: np.ndarray, n_rows: int, n_features: int, shrinkage: float | str
) -> Whitening:
    """The map of Nguyen, Morell and De Baets (2017): whiten `near`, and order by ``λ + 1/λ``."""
    values, (axes, shrinkage) = fisher_axes(near, far, n_rows, n_features, shrinkage)
    # Shrink `far` alike, or directions that neither set has seen would rank first, with λ = 0.
    level = np.trace(far) / n_features
    values = np.maximum((1 - shrinkage) * values + shrinkage * level * squared_norms(axes), EPS)
    return Whitening(axes[np.argsort(-(values + 1 / values), kind="stable")], shrinkage)
