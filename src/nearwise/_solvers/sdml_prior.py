"""SDML's prior, as the covariance ``M0⁻¹``."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from nearwise._objectives.pair_statistics import PairStatistics
from nearwise._solvers.whitening import oas_shrinkage

PRIORS = ("relevance", "identity", "covariance")


class Prior(NamedTuple):
    """``M0⁻¹`` in raw units: standard deviations, and the interacting columns' correlations.

    An infinite deviation gives its column no weight. No correlation means the identity.
    """

    deviation: np.ndarray
    correlation: np.ndarray | None = None
    shrinkage: float = 0.0


def named_prior(
    name: str, statistics: PairStatistics, scale: bool, shrinkage: float | str = "auto"
) -> Prior:
    """One of `PRIORS`. Under `scale`, a constant column has no unit and so gets no weight."""
    spread = np.where(statistics.moments.spread > 0, statistics.moments.spread, np.inf)
    unit = spread if scale else np.ones(len(spread))
    if name != "covariance":
        return Prior(unit / np.sqrt(statistics.relevance) if name == "relevance" else unit)
    n, inner = statistics.moments.n_rows, spread[statistics.columns]
    R = statistics.total / n / np.outer(inner, inner)
    np.fill_diagonal(R, 1)

    def shrunk(amount: float) -> Prior:
        return Prior(spread, (1 - amount) * R + amount * np.eye(len(R)), amount)

    if not isinstance(shrinkage, str) and _definite(shrunk(shrinkage).correlation):
        return shrunk(shrinkage)
    return shrunk(max(oas_shrinkage(R, n, len(R)), 1e-6))


def given_prior(M: np.ndarray) -> Prior:
    """A user's symmetric ``M0`` on raw features, or its diagonal."""
    diagonal = M if M.ndim == 1 else M.diagonal()
    if M.ndim == 1 and (diagonal >= 0).all() and diagonal.any():
        with np.errstate(divide="ignore"):
            return Prior(diagonal**-0.5)
    if (diagonal > 0).all():
        root = np.sqrt(diagonal)
        if _definite(unit := M / np.outer(root, root)):
            C = linalg.cho_solve(linalg.cho_factor(unit), np.eye(len(M)))
            deviation = np.sqrt(C.diagonal())
            return Prior(deviation / root, (C + C.T) / 2 / np.outer(deviation, deviation))
    raise ValueError("prior must be positive definite. Add a little to its diagonal.")


def _definite(R: np.ndarray | None) -> bool:
    return bool(linalg.eigvalsh(R, subset_by_index=[0, 0])[0] > 1e-10)
