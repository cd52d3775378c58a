"""How good a taught metric's neighbours are, estimated from the answers alone.

The share of answers that a metric foresees would not do. Each question is asked where the metric
of the moment is in doubt, so any other metric, even a worse one, seems to foresee more.

Instead, a logistic regression gives the chance of "alike" from a candidate's rank under the start
and under a metric that never had that answer. Since questions are chosen by rank, their choice
does not bias a model that knows the rank. Its mean over a metric's nearest rows is their precision.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearwise._core.linalg import squared_norms
from nearwise._solvers.lbfgs import minimize

N_NEIGHBORS = 10
# The rows whose neighbours are scored. More would take longer, and the answers limit the accuracy.
_PROBES = 200
# The log-odds of "alike" fall with the logarithm of the rank plus this, so slowly at first.
# Among few rows they must fall sooner, so it is at most a fifteenth of their number.
_RANK_OFFSET = 10
# The prior means and precisions of the intercept, the slope, and the start's part in that slope.
# Looser priors make the gauge jump from screen to screen, and firmer ones hide a metric's faults.
_PRIOR, _PRECISIONS = np.array([0.0, 1.3, 0.2]), np.array([0.1, 4, 20])
# Doubling the answers gains about this many times the share of neighbours that a third of them
# decides, times p(1 − p) at the precision p. That was measured on the benchmark's kinds of data.
_GAIN_OF_DOUBLING = 0.5


class FoldPoints(NamedTuple):
    """The rows' `points` under a metric that had every answer but those that are `held_out`."""

    points: np.ndarray
    held_out: np.ndarray


def estimate(
    start: np.ndarray,
    latest: np.ndarray,
    folds: Sequence[FoldPoints],
    pairs: np.ndarray,
    alike: np.ndarray,
) -> tuple[float, float, float]:
    """The precision of the `start` and of the `latest` points, and the gain of twice the answers.

    The points are of the same rows, in a random order, and `pairs` are places among them.
    """
    rows, places = np.unique(pairs[:, 0], return_inverse=True)
    unlearned, learned = _ranks(start, rows)[places, pairs[:, 1]], np.empty(len(pairs))
    for points, held_out in folds:
        learned[held_out] = _ranks(points, rows)[places, pairs[:, 1]][held_out]
    design = _design(unlearned, learned, len(start))
    middle = np.array([0, design[:, 1].mean(), 0])
    weights = _regression(design - middle, alike)

    probes = np.arange(min(len(start), _PROBES))
    ranks = _ranks(start, probes), _ranks(latest, probes)
    chances = expit((_design(*ranks, len(start)) - middle) @ weights)
    before, after = (float(chances[_is_near(each)].mean()) for each in ranks)
    kept = np.mean([_is_near(_ranks(fold.points, probes))[_is_near(ranks[1])] for fold in folds])
    return before, after, float(_GAIN_OF_DOUBLING * (1 - kept) * after * (1 - after))


def _ranks(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Every point's rank by distance from each of the `rows`, whose own rank is 0."""
    squared = squared_norms(points) - 2 * points[rows] @ points.T
    squared[np.arange(len(rows)), rows] = -np.inf
    return squared.argsort(axis=1).argsort(axis=1)


def _is_near(ranks: np.ndarray) -> np.ndarray:
    return (ranks > 0) & (ranks <= N_NEIGHBORS)


def _design(unlearned: np.ndarray, learned: np.ndarray, n_rows: int) -> np.ndarray:
    offset = min(_RANK_OFFSET, n_rows / 15)
    old, new = -np.log(unlearned + offset), -np.log(learned + offset)
    return np.stack([np.ones_like(new), new, old - new], axis=-1)


def _regression(design: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """Logistic regression under the prior, which scikit-learn's cannot centre away from zero."""

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds, pull = design @ weights, _PRECISIONS * (weights - _PRIOR)
        value = (np.logaddexp(0, odds) - alike * odds).sum() + pull @ (weights - _PRIOR) / 2
        return value, (expit(odds) - alike) @ design + pull

    return minimize(objective, _PRIOR.copy(), max_iter=100, tol=1e-8).x
