"""From the weighted sums of a quantity to a prediction, and a conformal range around it."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from nearwise._core.notes import note
from nearwise._predict.smoother import BLENDS, Sums

_ROOTS, _LEAST_SKEW = (0.3, 0.65, 1.0), 1.0


def powers_for(values: np.ndarray) -> np.ndarray:
    """The powers of a quantity that are worth averaging. Prices and counts do better as roots."""
    deviations = (values - values.mean()) / (values.std() or 1.0)
    skewed = values.min() >= 0 and np.mean(deviations**3) > _LEAST_SKEW
    return np.array(_ROOTS if skewed else (1.0,))


class Quantities(NamedTuple):
    """A prediction is ``gain · (middle + spread · sum) ** (1 / power)``, for one of the outputs."""

    column: int
    blend: float
    power: float
    middle: float
    spread: float
    gain: float = 1.0  # A mean of roots runs low, and this makes up for it.

    @classmethod
    def fit(
        cls,
        sums: Sums,
        outputs: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        scales: np.ndarray,
    ) -> "Quantities":
        """The one with the least squared error on some rows, from their left-out `sums`.

        `scales` has each output's power, middle and spread.
        """
        found = []
        for column, (power, middle, spread) in enumerate(scales.tolist()):
            for blend in BLENDS:
                each = cls(column, blend, power, middle, spread)
                guesses = each.predict(sums, outputs)
                if power != 1 and weights @ guesses > 0:
                    each = each._replace(gain=float(weights @ values / (weights @ guesses)))
                found.append((weights @ (each.gain * guesses - values) ** 2, each))
        return min(found)[1]

    def centres(self, sums: Sums, outputs: np.ndarray) -> np.ndarray:
        """The weighted sums, in the units of the chosen output."""
        return sums.mixed(outputs, self.blend)[:, self.column]

    def restore(self, centres: np.ndarray) -> np.ndarray:
        """Values of the chosen output in the quantity's own units."""
        values = self.middle + self.spread * centres
        return values if self.power == 1 else np.maximum(values, 0) ** (1 / self.power)

    def predict(self, sums: Sums, outputs: np.ndarray) -> np.ndarray:
        """The quantities."""
        return self.gain * self.restore(self.centres(sums, outputs))


class Ranges(NamedTuple):
    """Conformal ranges. An error is judged against the size that its row's surroundings suggest."""

    errors: np.ndarray  # The size of each training row's left-out error.
    coefficients: np.ndarray  # Of the logarithm of the expected error, on `_signs`.
    least: np.ndarray  # Of each sign. Few rows lie below it, so nothing is known there.
    scores: np.ndarray  # Errors over expected errors, with their signs, in ascending order.

    @classmethod
    def fit(cls, sums: Sums, centres: np.ndarray, output: np.ndarray, rows: np.ndarray) -> "Ranges":
        """From all training rows' left-out sums, of which those of `rows` calibrate."""
        errors = np.abs(output - centres)
        signs = _signs(sums.take(rows), centres[rows], output, errors)
        least = np.quantile(signs, 0.02, axis=0)
        signs = np.maximum(signs, least)
        sizes = errors[rows] + 0.01 * errors[rows].mean() + 1e-9

        def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            # The likelihood of Laplace errors, which a few wild ones sway less than normal errors.
            logarithms = signs @ coefficients
            ratios = sizes * np.exp(-np.clip(logarithms, -30, 30))
            apart = (coefficients - start) * [0, 1, 1, 1, 1]
            value = np.sum(ratios + logarithms) + 5 * apart @ apart
            return float(value), (1 - ratios) @ signs + 10 * apart

        start = np.array([np.log(sizes.mean()) - 0.5 * signs[:, 2].mean(), 0, 0.5, 0, 0])
        bounds = [(None, None)] * 2 + [(0, None)] * 3
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        scores = np.sort((output - centres)[rows] / np.exp(signs @ found))
        return cls(errors, found, least, scores)

    def expected(self, sums: Sums, centres: np.ndarray, output: np.ndarray) -> np.ndarray:
        """The expected size of each error."""
        signs = np.maximum(_signs(sums, centres, output, self.errors), self.least)
        return np.asarray(np.exp(signs @ self.coefficients))

    def limits(self, coverage: float) -> np.ndarray:
        """The scores that a new row's lies between, with a probability of at least `coverage`."""
        n = len(self.scores)
        outside = int((n + 1) * (1 - coverage) + 1e-9)
        if outside < 2:
            note(
                f"Ranges that cover {100 * coverage:.4g}% of cases need at least "
                f"{np.ceil(2 / (1 - coverage) - 1 - 1e-9):,.0f} rows to calibrate on, and there "
                f"are {n:,}. So these cover only about {100 * (n - 1) / (n + 1):.4g}%. Ask for "
                "less coverage, or label more rows."
            )
            outside = 2
        return self.scores[[outside // 2 - 1, n - (outside - outside // 2)]]


def _signs(sums: Sums, centres: np.ndarray, output: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """What tells of a hard case: its level, its neighbours' errors and discord, its solitude."""
    floor = 0.05 * errors.mean() + 1e-9
    # A plain mean, since the nearest row's error partly mirrors a training row's own.
    nearby = errors[sums.voters].mean(axis=1)
    discord = np.vecdot(sums.votes, np.abs(output[sums.voters] - centres[:, None]))
    logarithms = np.log([nearby + floor, discord + floor, sums.gaps + 0.02])
    return np.column_stack([np.ones(len(centres)), np.clip(centres, -3, 3), *logarithms])
