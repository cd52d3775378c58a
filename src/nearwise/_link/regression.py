"""Logistic regression of one stage, in which no difference may speak for a match."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit

from nearwise._link.model import N_PENALTIES, Scored, Stage

# How firmly each part is held to its starting value: the inverse of its prior variance.
_HOLD_CONSTANT, _HOLD_WEIGHT, _HOLD_RIVALS, _HOLD_WORD = 0.5, 1.0, 2.0, 6.0
_HOLD_SCALE = 4.0


class TrainingPairs(NamedTuple):
    """Pairs to learn from, whether each is marked as a match, and how many pairs it stands for.

    Where `known_share` is below 1, only that share of the true matches is marked, so that an
    unmarked pair may be a match all the same (Elkan and Noto 2008).
    """

    scored: Scored
    same: np.ndarray
    counts: np.ndarray
    known_share: np.ndarray

    @classmethod
    def of(
        cls, scored: Scored, same: Any, counts: Any = 1.0, known_share: float = 1.0
    ) -> TrainingPairs:
        """Training pairs, for all of which one value may be given."""
        n = len(scored.scores)
        return cls(scored, np.full(n, same), np.full(n, counts), np.full(n, known_share))

    def joined(self, other: TrainingPairs) -> TrainingPairs:
        """These examples, and then the other's."""
        marks = map(np.concatenate, zip(self[1:], other[1:], strict=True))
        return TrainingPairs(self.scored.joined(other.scored), *marks)


def fit_stage(
    start: Stage, examples: TrainingPairs, lacking: sparse.csr_array | None = None
) -> Stage:
    """The stage near `start` that best foretells the marks. `lacking` has a column a word."""
    scored, same, counts, known_share = examples
    X = np.hstack([scored.compared.differences(), scored.penalties], dtype=np.float32)
    lacking = sparse.csr_array((len(X), 0)) if lacking is None else lacking
    d, n_words = X.shape[1], lacking.shape[1]
    weights = np.append(start.weights, start.rivals)
    # The constant is held where pairs are in doubt, which leaves the weights free to grow.
    doubt = expit(-np.abs(start.constant - X @ weights)) + 1e-6
    centre = np.average(X, axis=0, weights=doubt * counts).astype(np.float32)
    X -= centre
    prior = np.concatenate([[start.constant - centre @ weights], weights, np.zeros(n_words)])
    sizes = [1, d - N_PENALTIES, N_PENALTIES, n_words]
    hold = np.repeat([_HOLD_CONSTANT, _HOLD_WEIGHT, _HOLD_RIVALS, _HOLD_WORD], sizes)
    # The weights are held far less firmly against all growing or shrinking together, which makes
    # the stage more or less sure of itself and leaves the line where it is.
    together = hold * prior / np.sqrt(_HOLD_SCALE + hold @ prior**2)
    with np.errstate(divide="ignore"):
        log_unmarked = np.where(same, 0, np.log1p(-known_share))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        scores = point[0] - X @ point[1 : d + 1].astype(np.float32) - lacking @ point[d + 1 :]
        hidden = scores + log_unmarked
        losses = np.logaddexp(0, scores) - np.where(same, scores, np.logaddexp(0, hidden))
        errors = counts * (expit(scores) - np.where(same, 1, expit(hidden)))
        slopes = [[errors.sum()], -errors.astype(np.float32) @ X, -errors @ lacking]
        pull = hold * (point - prior)
        pull -= together * (together @ (point - prior))
        return np.sum(counts * losses) + pull @ (point - prior) / 2, np.concatenate(slopes) + pull

    bounds = optimize.Bounds(np.repeat([-np.inf, 0, 0, -np.inf], sizes), np.inf)
    found = optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x
    constant = float(found[0] + centre @ found[1 : d + 1])
    return Stage(constant, *np.split(found[1:], [d - N_PENALTIES, d]))
