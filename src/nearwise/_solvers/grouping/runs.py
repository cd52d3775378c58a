"""Runs of k-means, and running many random trials side by side."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from nearwise._core.blocks import iter_blocks
from nearwise._core.linalg import squared_norms

T = TypeVar("T")
R = TypeVar("R")

# Later steps move only a few rows at the boundaries, and the ensemble evens those out.
_MOST_STEPS = 30


def seeded_map(
    function: Callable[[T, np.random.Generator], R], items: Sequence[T], rng: np.random.Generator
) -> Iterator[R]:
    """``function(item, rng)`` on threads. Each gets its own generator, so timing plays no part."""
    seeded = zip(
        items, map(np.random.default_rng, rng.integers(2**63, size=len(items))), strict=True
    )
    return iter_blocks(lambda both: function(*both), seeded, None, ahead=3)


def kmeans(points: np.ndarray, k: int, rng: np.random.Generator, n_init: int = 3) -> np.ndarray:
    """Each row's group under the best of `n_init` runs of k-means."""
    from nearwise._core.kernels.kmeans import spread_centres

    points = np.ascontiguousarray(points, float)
    norms, draws = squared_norms(points), rng.random((n_init, k, 2 + int(np.log(k))))
    runs = [kmeans_from(points, points[spread_centres(points, norms, each)]) for each in draws]
    return min(runs, key=lambda run: run[1])[0]


def kmeans_from(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, float]:
    """The groups that k-means reaches from these `centres`, and their sum of squared errors."""
    from nearwise._core.kernels.kmeans import lloyd_steps

    points, centres = np.ascontiguousarray(points, float), np.array(centres, float, order="C")
    labels = np.full(len(points), -1)
    return labels, lloyd_steps(points, squared_norms(points), centres, labels, _MOST_STEPS)
