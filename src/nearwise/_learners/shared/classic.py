"""What the classic learners share: their parameters, tuples, prior and shrinkage."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearwise._core.checks import check_choice, check_number
from nearwise._core.linalg import EPS, eigh_descending
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._core.nearest import class_neighbors
from nearwise._core.notes import warn
from nearwise._learners.shared.space import ScaledLearner, Space
from nearwise._learners.shared.training import Training
from nearwise._objectives.pair_distances import PairDistances
from nearwise._solvers.whitening import whiten
from nearwise.constraints._convert import as_pairs
from nearwise.constraints._tuples import Pairs


def ensure_dense_fit(Z: np.ndarray) -> None:
    """Refuse at once a fit whose d × d matrices, L-BFGS's history among them, cannot be held."""
    n, d = Z.shape
    ensure_fits(
        8 * d * (32 * d + 5 * n),
        f"A full metric on {d:,} features",
        Message("Reduce the features first, or use {learner:SDML}."),
    )


@dataclass(eq=False, repr=False, kw_only=True)
class ShrinkageLearner(ScaledLearner):
    """A closed form that whitens some scatter, after shrinking it towards a sphere."""

    shrinkage: float | str = "auto"
    n_jobs: int | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class IterativeLearner(ScaledLearner):
    """A learner whose solver takes steps until they gain less than `tol`."""

    max_iter: int = 500
    tol: float = 1e-3
    verbose: bool = False

    def _stopping(self) -> dict[str, Any]:
        """The arguments that every such solver takes."""
        return {"max_iter": self.max_iter, "tol": self.tol, "progress": self._progress()}


def dense_rows(data: Training, scale: bool, n_jobs: int | None = None) -> tuple[Space, np.ndarray]:
    """`Space.fit`, for a learner of a full matrix."""
    space, Z = Space.fit(data, scale=scale, n_jobs=n_jobs)
    ensure_dense_fit(Z)
    return space, Z


def local_pairs(data: Training, Z: np.ndarray, k: int, n_jobs: int | None) -> Pairs:
    """The user's constraints as pairs, or each row with its `k` nearest rows of either kind."""
    if data.labels is not None:
        k = min(k, len(Z))
        same, other = class_neighbors(Z, data.labels, k, k, n_jobs=n_jobs)
        return Pairs(same.pairs(), other.pairs(), n_samples=len(Z))
    assert data.constraints is not None
    pairs = as_pairs(data.constraints)
    if pairs.is_similar.all() or not pairs.is_similar.any():
        raise ValueError(
            "This learner needs both similar and dissimilar pairs. Add the other kind."
        )
    return pairs


def separable(Z: np.ndarray, given: Pairs) -> Pairs:
    """The pairs without the dissimilar ones of identical rows, which are counted in a warning."""
    pairs, similar = given.indices, given.is_similar
    # Rows that differ have different projections on a random direction, up to a second check.
    key = (Z * np.random.default_rng(0).standard_normal(Z.shape[1])).sum(axis=1)
    gap = np.abs(key[pairs[:, 0]] - key[pairs[:, 1]])
    size = np.abs(Z).max(axis=0)
    same = ~similar & (gap <= 1e-10 * size.sum())
    same[same] = (np.abs(Z[pairs[same, 0]] - Z[pairs[same, 1]]) <= 1e-12 * size).all(axis=1)
    if same.any():
        warn(
            f"{same.sum()} of {(~similar).sum()} dissimilar pairs join identical rows. No metric "
            "can separate them, so they were left out."
        )
    return given.select(~same)


def by_contrast(L: np.ndarray, Z: np.ndarray, pairs: np.ndarray, signed: np.ndarray) -> np.ndarray:
    """`L` rotated so that far pairs (positive weights) outspread near ones most in its first rows.

    A metric learned from neighbours can be nearly round, and its widest directions then mere noise.
    """
    far = signed > 0
    weights = signed / np.where(far, signed[far].sum(), -signed[~far].sum())
    return eigh_descending(L @ PairDistances(Z, pairs).scatter(weights) @ L.T)[1].T @ L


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
    return whiten(Z.T @ Z / len(Z), len(Z), n_features=len(space.columns))


def check_auto(name: str, value: Any, **bounds: Any) -> None:
    """Raise unless `value` is "auto" or a number within the bounds."""
    if not (isinstance(value, str) and value == "auto"):
        check_number(f"{name}, unless 'auto',", value, **bounds)


def check_shrinkage(shrinkage: Any) -> None:
    """Raise unless it is "auto" or a share."""
    if isinstance(shrinkage, str):
        check_choice("shrinkage", shrinkage, ("auto",))
    else:
        check_number("shrinkage", shrinkage, at_least=0, at_most=1)


def note_shrinkage(asked: float | str, used: float) -> float:
    """Warn if a singular scatter overrode the user's number, and return the one used."""
    if asked not in ("auto", used):
        warn(
            f"The covariance is singular at shrinkage={asked}, so {used:.3g} was used. "
            "Pass shrinkage='auto' to accept that."
        )
    return used
