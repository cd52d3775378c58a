"""LFDA and DMLMJ: two local scatters, and the directions along which they differ most."""

import numpy as np
from scipy import linalg

from nearwise._blocks import map_blocks, row_slices
from nearwise._checks import check_choice, check_number
from nearwise._linalg import EPS, squared_norms
from nearwise._nearest import class_members
from nearwise.exceptions import UnboundedProblemError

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


def choose_shrinkage(shrinkage: float | str, n_rows: int, n_features: int) -> float:
    """The user's number, or for "auto" the weight of the identity as if it were d rows of data."""
    if isinstance(shrinkage, str):
        check_choice("shrinkage", shrinkage, ("auto",))
        return n_features / (n_features + n_rows)
    check_number("shrinkage", shrinkage, at_least=0, at_most=1)
    return float(shrinkage)


def shrunk(scatter: np.ndarray, shrinkage: float) -> np.ndarray:
    """A blend of a scatter with the multiple of the identity that has its trace."""
    blend = (1 - shrinkage) * scatter
    blend.flat[:: len(blend) + 1] += shrinkage * (np.trace(scatter) / len(scatter) or 1.0)
    return blend


def generalized_axes(A: np.ndarray, B: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solutions of ``A v = λ B v`` with ``vᵀ B v = 1``, as rows, the largest λ first."""
    try:
        # Each pivot is the part of a column that earlier ones leave unexplained.
        singular = (np.diag(np.linalg.cholesky(B)) ** 2 <= 1e-11 * np.diag(B)).any()
    except np.linalg.LinAlgError:
        singular = True
    if singular:
        raise UnboundedProblemError(
            "Rows of one class do not differ along some direction, which would be stretched "
            "without end. Raise shrinkage, or leave it at 'auto'."
        )
    values, vectors = linalg.eigh(A, B, check_finite=False)
    return np.maximum(values[::-1], 0), vectors.T[::-1]


def embed(values: np.ndarray, axes: np.ndarray, embedding: str) -> np.ndarray:
    """LFDA's map: the axes times √λ, made orthonormal in order, or as they are."""
    if embedding == "weighted":
        return axes * np.sqrt(values)[:, None]
    return np.linalg.qr(axes.T)[0].T if embedding == "orthonormalized" else axes


def jeffrey_axes(near: np.ndarray, far: np.ndarray) -> np.ndarray:
    """The map of Nguyen, Morell and De Baets (2017): whiten `near`, and order by ``λ + 1/λ``."""
    values, axes = generalized_axes(far, near)
    values = np.maximum(values, EPS)
    return axes[np.argsort(-(values + 1 / values), kind="stable")]
