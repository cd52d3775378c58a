"""What the learners of pairs and comparisons share: their tuples and their prior."""

import warnings
from typing import Any

import numpy as np
from sklearn.covariance import ledoit_wolf

from nearwise._checks import check_choice
from nearwise._learners.space import Space
from nearwise._learners.training import Training
from nearwise._linalg import EPS, eigh_descending
from nearwise._memory import ensure_fits
from nearwise.constraints._convert import as_pairs
from nearwise.constraints._sampling import sample_pairs
from nearwise.constraints._tuples import Pairs
from nearwise.exceptions import DataWarning

_LEAST_SHRINKAGE = 1e-6


def ensure_dense_fit(Z: np.ndarray) -> None:
    """Refuse at once a fit whose d × d matrices, L-BFGS's history among them, cannot be held."""
    n, d = Z.shape
    ensure_fits(
        8 * d * (32 * d + 5 * n),
        f"A full metric on {d:,} features",
        "Reduce the features first, or use SDML.",
    )


def sample_size(n_constraints: int | None, n_rows: int) -> int:
    """How many tuples to draw from labels."""
    return n_constraints or int(np.clip(3 * n_rows, 1000, 100_000))


def training_pairs(data: Training, n_constraints: int | None, rng: np.random.Generator) -> Pairs:
    """The user's constraints as pairs, or a sample of each kind from the labels."""
    if data.constraints is not None:
        return as_pairs(data.constraints)
    return sample_pairs(data.labels, sample_size(n_constraints, data.X.shape[0]), random_state=rng)


def separable(Z: np.ndarray, pairs: np.ndarray, similar: np.ndarray) -> np.ndarray:
    """A mask without the dissimilar pairs of identical rows, which are counted in a warning."""
    # Rows that differ have different projections on a random direction, up to a second check.
    key = (Z * np.random.default_rng(0).standard_normal(Z.shape[1])).sum(axis=1)
    gap = np.abs(key[pairs[:, 0]] - key[pairs[:, 1]])
    size = np.abs(Z).max(axis=0)
    same = ~similar & (gap <= 1e-10 * size.sum())
    same[same] = (np.abs(Z[pairs[same, 0]] - Z[pairs[same, 1]]) <= 1e-12 * size).all(axis=1)
    if same.any():
        warnings.warn(
            f"{same.sum()} of {(~similar).sum()} dissimilar pairs join identical rows. No metric "
            "can separate them, so they were left out.",
            DataWarning,
            stacklevel=4,
        )
    return ~same


def prior_factor(prior: Any, space: Space, Z: np.ndarray) -> tuple[np.ndarray | None, float]:
    """The prior's factor in `space` (None for the identity), and the shrinkage that it took."""
    if not isinstance(prior, str):
        M = space.matrix(prior, "prior")
        spread = np.sqrt(np.diag(M))
        if spread.min() == 0 or np.linalg.eigvalsh(M / np.outer(spread, spread))[0] <= len(M) * EPS:
            raise ValueError("prior must be positive definite. Add a little to its diagonal.")
        return np.linalg.cholesky(M).T, 0.0
    check_choice("prior", prior, ("identity", "covariance"))
    if prior == "identity":
        return None, 0.0
    covariance, shrinkage = ledoit_wolf(Z)
    values, vectors = eigh_descending(covariance)
    values += _LEAST_SHRINKAGE * values.mean()
    return (vectors / np.sqrt(values)).T, float(shrinkage) + _LEAST_SHRINKAGE
