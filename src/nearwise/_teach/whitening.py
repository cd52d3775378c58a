"""Discriminant analysis without classes: the unjudged rows' neighbourhoods stand in for them."""

import numpy as np
from scipy import sparse

from nearwise._core.linalg import unit_rows
from nearwise._core.nearest import nearest
from nearwise._teach.evidence import Evidence

_NEIGHBORS = 8
_ROUNDS = 2
# Scatters are scaled to a mean eigenvalue of one, and these are on that scale.
_RIDGE, _SMALL_SHARE = 0.25, 0.3
# Pairs of this much weight count as much as all the unjudged rows. A screen weighs about two.
_ALIKE_WEIGHT, _DIFFERENT_WEIGHT = 100, 33
# Directions that separate groups are stretched by this power of their variance.
_STRETCH = 0.2


def whitening(
    sample: np.ndarray, judged: np.ndarray, evidence: Evidence, cosine: bool
) -> np.ndarray:
    """A map that shrinks what differs among alike rows, and stretches what differs among groups."""
    within, weight = evidence.scatter(judged, alike=True)
    within = _unit(within) * weight / _ALIKE_WEIGHT
    between, weight = evidence.scatter(judged, alike=False)
    between = _unit(between) * weight / _DIFFERENT_WEIGHT
    centred = sample - sample.mean(axis=0)
    total = _unit(centred.T @ centred)
    mapping = _discriminant(within + _SMALL_SHARE * np.eye(len(total)), between + total)
    # Better neighbours give a better map, which gives better neighbours.
    for _ in range(_ROUNDS):
        walk = _random_walk(unit_rows(sample @ mapping) if cosine else sample @ mapping)
        smooth = walk @ (walk @ (walk @ centred))
        rough = centred - smooth
        mapping = _discriminant(
            within + _unit(rough.T @ rough),
            between + _unit(smooth.T @ smooth) + _SMALL_SHARE * total,
        )
    return mapping


def power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    """A power of a positive semi-definite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 0) ** exponent) @ vectors.T)


def _discriminant(within: np.ndarray, between: np.ndarray) -> np.ndarray:
    whiten = power(within + _RIDGE * np.eye(len(within)), -0.5)
    return whiten @ power(whiten @ between @ whiten, _STRETCH)


def _random_walk(points: np.ndarray) -> sparse.csr_array:
    """The chances of stepping from a row to each neighbour. Mutual neighbours are the likeliest."""
    n = len(points)
    pairs = nearest(points.astype(np.float32), None, min(_NEIGHBORS, n - 1), n_jobs=1).pairs()
    graph = sparse.csr_array((np.ones(len(pairs)), pairs.T), shape=(n, n))
    graph = graph * graph.T + 0.2 * (graph + graph.T)
    return sparse.diags_array(1 / graph.sum(axis=1)) @ graph


def _unit(scatter: np.ndarray) -> np.ndarray:
    return np.asarray(scatter * len(scatter) / (np.trace(scatter) or 1.0))
