"""Sparse compositional metric learning (Shi, Bellet and Sha 2014), in its global form.

    minimise  mean of max(1 + d²(near) − d²(far), 0) + α Σ w_k,    M = Σ w_k b_k b_kᵀ,  w ≥ 0

The paper stores a vector over the bases for each triplet, and samples them. Going through M
instead makes a pass over all triplets so cheap that a deterministic solver can be used.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from nearwise._core.linalg import EPS, ratio, unit_rows
from nearwise._core.nearest import class_members, nearest
from nearwise._core.notes import warn
from nearwise._core.progress import Progress, silent
from nearwise._objectives.pair_distances import PairDistances, compared_pairs
from nearwise._solvers.lbfgs import minimize
from nearwise._solvers.result import Solution

_REGION_SIZES = (10, 20, 50)  # Rows of each class about a centre, as in the paper.
_REGION_CLASSES = 32  # A region holds its nearest classes only.
# A region has few rows, so its scatter needs a ridge. More of it gives steadier, blunter bases.
_SHRINKAGE = 0.1
# More steps of k-means spread the centres more evenly, and take longer.
_LLOYD_STEPS = 3
_MAGNIFY = 1e6  # L-BFGS-B's tolerance is relative only above one, and this loss can be tiny.
# The width of the hinge's corner, in margins. A wider one converges sooner, and is less exact.
_ROUNDING = 0.05


def _centres(X: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A few steps of k-means: the centres only have to spread over the data."""
    centres = X[rng.choice(len(X), count, replace=False)]
    for _ in range(_LLOYD_STEPS):
        owner = nearest(X, centres, 1, n_jobs=1).indices[:, 0]
        for rows in class_members(owner):
            centres[owner[rows[0]]] = X[rows].mean(axis=0)
    return centres


def _fisher_directions(groups: list[np.ndarray]) -> np.ndarray:
    """Discriminant directions as rows, by an eigenproblem the size of the number of groups."""
    sizes = np.array([len(group) for group in groups])
    rows = np.concatenate(groups)
    means = np.add.reduceat(rows, np.cumsum(sizes) - sizes) / sizes[:, None]
    rows -= np.repeat(means, sizes, axis=0)
    means = (means - sizes @ means / len(rows)) * np.sqrt(sizes)[:, None]
    within = rows.T @ rows
    within.flat[:: len(within) + 1] += _SHRINKAGE * np.trace(within) / len(within) or 1.0
    solved = linalg.cho_solve(linalg.cho_factor(within, check_finite=False), means.T)
    values, vectors = np.linalg.eigh(means @ solved)
    return (solved @ vectors[:, values > values[-1] * np.sqrt(EPS)]).T[::-1]


def local_fisher_bases(
    X: np.ndarray, labels: np.ndarray, n_bases: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `n_bases` unit rows: the discriminant directions of regions of the data."""
    members = class_members(labels)
    each = len(_REGION_SIZES) * min(len(members) - 1, _REGION_CLASSES - 1, X.shape[1])
    centres = _centres(X, min(-(-n_bases // each), len(X)), rng)
    found = [
        nearest(centres, X[rows], min(len(rows), max(_REGION_SIZES)), n_jobs=1) for rows in members
    ]
    closest = np.argsort([near.squared[:, 0] for near in found], axis=0)[:_REGION_CLASSES]
    bases = [
        _fisher_directions([X[members[c][found[c].indices[region, :size]]] for c in classes])
        for region, classes in enumerate(closest.T)
        for size in _REGION_SIZES
    ]
    return _completed(np.concatenate(bases)[:n_bases], X.shape[1])


def difference_bases(
    X: np.ndarray, quadruplets: np.ndarray, n_bases: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `n_bases` unit rows, along which samples of far pairs spread more than near ones."""
    d, bases, count = X.shape[1], [], 0
    for _ in range(2 * n_bases):
        a, b, c, e = quadruplets[rng.integers(len(quadruplets), size=min(d, len(quadruplets)))].T
        near, far = X[a] - X[b], X[c] - X[e]
        values, vectors = np.linalg.eigh(far.T @ far - near.T @ near)
        bases.append(vectors[:, values > np.abs(values).max() * np.sqrt(EPS)].T[::-1])
        count += len(bases[-1])
        if count >= n_bases:
            break
    return _completed(np.concatenate(bases)[:n_bases], d)


def _completed(bases: np.ndarray, d: int) -> np.ndarray:
    return unit_rows(bases) if len(bases) else np.eye(d)


def compose(bases: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An L with ``LᵀL = Σ w b bᵀ``, and no more rows than there are features or bases in use."""
    used = weights > 0
    L = bases[used] * np.sqrt(weights[used])[:, None]
    if len(L) > L.shape[1]:
        return np.asarray(np.linalg.qr(L, mode="r"))
    return L if len(L) else np.zeros((1, bases.shape[1]))


def solve_scml(
    X: np.ndarray,
    quadruplets: np.ndarray,
    weights: np.ndarray,
    bases: np.ndarray,
    *,
    alpha: float,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """The weight of each basis, by L-BFGS-B. The hinge's corner is slightly rounded."""
    pairs, near, far = compared_pairs(quadruplets)
    distances, weights = PairDistances(X, pairs), weights / weights.sum()
    # Each weight is measured in units of its own basis's spread, which evens the curvature.
    spread = ((bases @ distances.scatter(np.full(len(pairs), 1 / len(pairs)))) * bases).sum(axis=1)
    units = ratio(np.ones(len(bases)), spread)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        squared = distances.squared(compose(bases, x * units))
        excess = 1 + squared[near] - squared[far]
        slope = np.clip(excess / _ROUNDING + 0.5, 0, 1)
        force = weights * slope
        value = force @ (excess + _ROUNDING / 2 * (1 - slope)) + alpha * (x @ units)
        net = np.bincount(near, force, len(pairs)) - np.bincount(far, force, len(pairs))
        gradient = ((bases @ distances.scatter(net)) * bases).sum(axis=1) + alpha
        return _MAGNIFY * float(value), _MAGNIFY * gradient * units

    def solve() -> Solution:
        found = minimize(
            objective,
            np.full(len(bases), 4 / len(bases)),
            max_iter=max_iter,
            tol=tol,
            bounds=(0, np.inf),
            progress=lambda step, value: progress(step, value / _MAGNIFY),
        )
        return replace(found, x=found.x * units, history=[v / _MAGNIFY for v in found.history])

    found = solve()
    if alpha and not found.x.any():
        warn(f"An ℓ1 penalty of {alpha:g} removes every basis at this scale, so none was applied.")
        alpha = 0.0
        found = solve()
    if not found.x.any():
        raise ValueError(
            "No basis puts more of the comparisons in order than out of it. Check their order "
            "(near before far), or pass another basis."
        )
    return found
