"""From the weighted sums of class indicators to calibrated probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nearwise._predict.smoother import BLENDS, Sums

# Normal priors keep a few rows' probabilities near their shares. These are the precisions.
_SLOPE_PRIOR, _OFFSET_PRIOR = 0.05, 2.0
_LEAST_SHARE = 0.02  # A class with no weight near a query is unlikely, but not impossible.


class Probabilities(NamedTuple):
    """A softmax of each class's share of the weights, and of that share's logarithm.

    The first alone is Platt scaling, which sharpens. The second alone keeps the shares as they are.
    """

    blend: float
    middles: np.ndarray  # With the spreads, these turn the smoother's outputs back into shares.
    spreads: np.ndarray
    coefficients: np.ndarray  # The two slopes, and then an offset for each class.

    @classmethod
    def fit(
        cls,
        sums: Sums,
        outputs: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        scales: np.ndarray,
    ) -> "Probabilities":
        """The one with the least squared error on some rows, from their left-out `sums`.

        `scales` has each output's power, middle and spread.
        """
        truth = labels[:, None] == np.arange(outputs.shape[1])
        each = cls(0.0, scales[:, 1], scales[:, 2], _as_they_are(len(scales)))
        if len(labels) == 0:
            return each._replace(blend=0.5)
        found = []
        for blend in BLENDS:
            each = each._replace(blend=blend)
            terms = each._terms(sums, outputs)
            each = each._replace(coefficients=_likeliest(terms, truth, weights, each.coefficients))
            errors = (softmax(_logits(terms, each.coefficients), axis=1) - truth) ** 2
            found.append((weights @ errors.sum(axis=1), each))
        return min(found, key=lambda pair: pair[0])[1]

    def predict(self, sums: Sums, outputs: np.ndarray) -> np.ndarray:
        """Each class's probability."""
        return np.asarray(softmax(_logits(self._terms(sums, outputs), self.coefficients), axis=1))

    def _terms(self, sums: Sums, outputs: np.ndarray) -> np.ndarray:
        shares = self.middles + self.spreads * sums.mixed(outputs, self.blend)
        return np.array([shares, np.log(np.maximum(shares, 0) + _LEAST_SHARE)])


def _as_they_are(n_classes: int) -> np.ndarray:
    return np.append([0, 1.0], np.zeros(n_classes))


def _logits(terms: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    return np.asarray(coefficients[0] * terms[0] + coefficients[1] * terms[1] + coefficients[2:])


def _likeliest(
    terms: np.ndarray, truth: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """The coefficients under which the labels are likeliest."""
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
