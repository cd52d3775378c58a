"""From the estimates of each class's share to calibrated probabilities."""

from typing import NamedTuple

import numpy as np

from nearwise._core.statistics import softmax
from nearwise._predict.ensemble import best_blend, starting_blend

# Normal priors keep a few rows' probabilities near their shares. These are the precisions.
_SLOPE_PRIOR, _OFFSET_PRIOR = 0.05, 2.0
_LEAST_SHARE = 0.02  # A class with no weight near a query is unlikely, but not impossible.


class Probabilities(NamedTuple):
    """A softmax of each class's blended share, and of that share's logarithm.

    The first alone is Platt scaling, which sharpens. The second alone keeps the shares as they are.
    """

    blend: np.ndarray
    coefficients: np.ndarray  # The two slopes, and then an offset for each class.

    @classmethod
    def fit(
        cls, estimates: np.ndarray, labels: np.ndarray, weights: np.ndarray, later: bool = False
    ) -> "Probabilities":
        """The one that suits some held-out rows, which may be `later` than the training rows."""
        n_rows, n_classes, n_estimates = estimates.shape
        truth = labels[:, None] == np.arange(n_classes)
        found = cls(starting_blend(n_estimates, later), _as_they_are(n_classes))
        if n_rows == 0:
            return found

        def calibrated(blend: np.ndarray) -> Probabilities:
            return cls(blend, _likeliest(_terms(estimates @ blend), truth, weights, found[1]))

        def error(blend: np.ndarray) -> float:
            probabilities = found._replace(blend=blend).predict(estimates)
            return float(np.sum(weights @ (probabilities - truth) ** 2))

        # The blend and the calibration depend on each other, so they are fitted in turn.
        found = calibrated(found.blend)
        for _ in range(2):
            found = calibrated(best_blend(error, n_estimates, n_rows, later))
        return found

    def predict(self, estimates: np.ndarray) -> np.ndarray:
        """Each class's probability."""
        logits = _logits(_terms(estimates @ self.blend), self.coefficients)
        return softmax(logits)


def _terms(shares: np.ndarray) -> np.ndarray:
    return np.array([shares, np.log(np.maximum(shares, 0) + _LEAST_SHARE)])


def _as_they_are(n_classes: int) -> np.ndarray:
    return np.append([0, 1.0], np.zeros(n_classes))


def _logits(terms: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    return np.asarray(coefficients[0] * terms[0] + coefficients[1] * terms[1] + coefficients[2:])


def _likeliest(
    terms: np.ndarray, truth: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """The coefficients under which the labels are likeliest."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    # As if one more row had any label: classes that part perfectly must not give certainty.
    doubt = 1 / (len(truth) + 1)
    truth = (1 - doubt) * truth + doubt / truth.shape[1]
    priors = np.repeat([_SLOPE_PRIOR, _OFFSET_PRIOR], [2, truth.shape[1]])
    # Steps in a coefficient are scaled by its curvature, so that few are needed.
    units = (np.append(weights.sum() * terms.var(axis=(1, 2)), weights @ truth) + 1.0) ** -0.5

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = scaled * units
        logarithms = log_softmax(_logits(terms, coefficients), axis=1)
        errors = (np.exp(logarithms) - truth) * weights[:, None]
        apart = coefficients - _as_they_are(truth.shape[1])
        value = (priors * apart) @ apart / 2 - weights @ np.vecdot(truth, logarithms)
        gradient = np.append(np.tensordot(terms, errors), errors.sum(axis=0)) + priors * apart
        return float(value), gradient * units

    bounds = [(0, None)] * 2 + [(None, None)] * truth.shape[1]
    found = minimize(loss, start / units, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
    return np.asarray(found.x * units)
