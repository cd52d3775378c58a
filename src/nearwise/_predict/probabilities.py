"""From the weighted sums of class indicators to calibrated probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nearwise._predict.smoother import BLENDS, Sums

_OFFSET_PRIOR = 0.1


class Probabilities(NamedTuple):
    """A softmax of the sums, which is Platt scaling for any number of classes."""

    blend: float
    slope: float
    offsets: np.ndarray

    @classmethod
    def fit(
        cls, sums: Sums, outputs: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> "Probabilities":
        """The one with the least squared error on some rows, from their left-out `sums`."""
        truth, vote = np.eye(outputs.shape[1])[labels], sums.vote(outputs)
        best, least = None, np.inf
        start = np.append(1.0, np.log((weights @ truth + 0.5) / weights.sum()))
        for blend in BLENDS:
            scores = (1 - blend) * sums.ridge + blend * vote
            start = _platt(scores, truth, weights, start)
            error = weights @ ((softmax(start[0] * scores + start[1:], 1) - truth) ** 2).sum(axis=1)
            if best is None or error < least:
                best, least = cls(blend, float(start[0]), start[1:]), error
        assert best is not None
        return best

    def predict(self, sums: Sums, outputs: np.ndarray) -> np.ndarray:
        """Each class's probability."""
        return np.asarray(softmax(self.slope * sums.mixed(outputs, self.blend) + self.offsets, 1))


def _platt(
    scores: np.ndarray, truth: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """The slope, and then the offsets, under which the labels are likeliest."""
    # As if one more row had any label: classes that part perfectly must not give certainty.
    doubt = 1 / (len(truth) + 1)
    truth = (1 - doubt) * truth + doubt / truth.shape[1]
    # Steps in a parameter are scaled by its curvature, so that few are needed.
    units = np.append(weights.sum() * scores.var(), weights @ truth) + 1.0
    units **= -0.5

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        slope, offsets = scaled[0] * units[0], scaled[1:] * units[1:]
        logarithms = log_softmax(slope * scores + offsets, axis=1)
        errors = (np.exp(logarithms) - truth) * weights[:, None]
        apart = offsets - offsets.mean()
        value = _OFFSET_PRIOR * apart @ apart / 2 - weights @ np.vecdot(truth, logarithms)
        gradient = np.append(np.vdot(errors, scores), errors.sum(axis=0) + _OFFSET_PRIOR * apart)
        return float(value), gradient * units

    bounds = [(0, None)] + [(None, None)] * truth.shape[1]
    found = minimize(loss, start / units, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
    return np.asarray(found.x * units)
