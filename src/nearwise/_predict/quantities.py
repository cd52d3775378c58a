"""From the estimates of a quantity to a prediction, and a conformal range around it."""

from typing import NamedTuple

import numpy as np

from nearwise._core.notes import note
from nearwise._predict.ensemble import Estimates, best_blend
from nearwise._predict.labels import LabelScale

# How many times its first width a range may have gained at the farthest horizon that was tested.
# The least is above zero, because a history without surprises does not rule them out.
_GROWTHS = np.array([0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3, 5])
_N_SIGNS = 5  # Those of `difficulty_signs`, before the blanks.
_LARGEST_COUNTED = 0.98


class Quantities(NamedTuple):
    """A prediction is the blend of the estimates, back in the label's units and times a gain."""

    blend: np.ndarray
    gain: float  # A mean of roots runs low, and this makes up for it.

    @classmethod
    def fit(
        cls,
        estimates: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        scale: LabelScale,
        gain: float | None = None,
    ) -> "Quantities":
        """The one that suits some held-out rows.

        Later rows come with the `gain` of the others, as their own holds their period's luck.
        """

        # A few very large labels would set the gain of all the others, unless they counted less.
        sizes = scale.restore(estimates[:, 0].mean(axis=1)).clip(1e-300)
        counts = weights * np.minimum(np.quantile(sizes, _LARGEST_COUNTED) / sizes, 1)

        def with_gain(blend: np.ndarray) -> Quantities:
            if gain is not None or scale.power == 1:
                return cls(blend, gain or 1.0)
            guesses = cls(blend, 1.0).predict(estimates, scale).clip(1e-300)
            return cls(blend, float(np.clip(counts @ values / (counts @ guesses), 0.1, 10)))

        def error(blend: np.ndarray) -> float:
            return float(weights @ (with_gain(blend).predict(estimates, scale) - values) ** 2)

        return with_gain(best_blend(error, estimates.shape[2], len(values), gain is not None))

    def centres(self, estimates: np.ndarray) -> np.ndarray:
        """The blend, on the scale of the outputs."""
        return np.asarray(estimates[:, 0] @ self.blend)

    def predict(self, estimates: np.ndarray, scale: LabelScale) -> np.ndarray:
        """The quantities."""
        return self.gain * scale.restore(self.centres(estimates))


def difficulty_signs(
    found: Estimates,
    centres: np.ndarray,
    outputs: np.ndarray,
    errors: np.ndarray,
    blanks: np.ndarray,
) -> np.ndarray:
    """What tells of a hard case: its level, its neighbours' errors and discord, its solitude.

    `outputs` and `errors` are those of the known rows. `blanks` marks the queries' blank cells.
    """
    floor = 0.05 * errors.mean() + 1e-9
    # A plain mean, since the nearest row's error partly mirrors a training row's own.
    nearby = errors[found.voters].mean(axis=1)
    discord = np.vecdot(found.votes, np.abs(outputs[found.voters] - centres[:, None]))
    logarithms = np.log([nearby + floor, discord + floor, found.gaps + 0.02])
    return np.column_stack([np.ones(len(centres)), np.clip(centres, -3, 3), *logarithms, blanks])


class ErrorSizes(NamedTuple):
    """The size of error to expect, whose logarithm is linear in the `difficulty_signs`."""

    coefficients: np.ndarray
    least: np.ndarray  # Of each sign. Few rows lie below it, so nothing is known there.

    @classmethod
    def fit(cls, signs: np.ndarray, errors: np.ndarray) -> "ErrorSizes":
        """From the signs and the errors of some held-out rows."""
        from scipy.optimize import minimize

        least = np.quantile(signs, 0.02, axis=0)
        signs, sizes = (
            np.maximum(signs, least),
            np.abs(errors) + 0.01 * np.abs(errors).mean() + 1e-9,
        )
        n_blanks = signs.shape[1] - _N_SIGNS
        start = np.r_[np.log(sizes.mean()) - 0.5 * signs[:, 2].mean(), 0, 0.5, [0] * (2 + n_blanks)]
        # A blank may be rare and yet matter greatly, so its prior is the weaker.
        precisions = np.r_[0, [10] * (_N_SIGNS - 1), [1] * n_blanks]

        def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            # The likelihood of Laplace errors, which a few wild ones sway less than normal errors.
            logarithms, apart = signs @ coefficients, coefficients - start
            ratios = sizes * np.exp(-np.clip(logarithms, -30, 30))
            value = np.sum(ratios + logarithms) + precisions @ apart**2 / 2
            return float(value), (1 - ratios) @ signs + precisions * apart

        bounds = [(None, None)] * 2 + [(0, None)] * (signs.shape[1] - 2)
        return cls(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x, least)

    def expected(self, signs: np.ndarray) -> np.ndarray:
        """The expected size of each error."""
        return np.asarray(np.exp(np.maximum(signs, self.least) @ self.coefficients))


class Ranges(NamedTuple):
    """Conformal ranges: the errors of held-out rows, each over the size that was expected of it."""

    scores: np.ndarray  # With their signs, in ascending order.
    growth: float = 0.0  # The share by which errors grow for each unit of the horizon.

    @classmethod
    def of_later_rows(cls, scores: np.ndarray, horizons: np.ndarray) -> "Ranges":
        """From the scores of rows that lay these distances in time beyond their training rows."""
        growths = _GROWTHS / horizons.max()
        widths = 1 + growths[:, None] * horizons
        # The likelihood of Laplace errors, at the best overall scale for each growth.
        losses = np.log(np.mean(np.abs(scores) / widths, axis=1) + 1e-9) + np.log(widths).mean(
            axis=1
        )
        best = losses.argmin()
        # The last period's rows may all have run high. The next period's may as well run low.
        sizes = np.abs(scores) / widths[best]
        return cls(np.sort(np.append(-sizes, sizes))[::2], float(growths[best]))

    def limits(self, coverage: float) -> np.ndarray:
        """The scores that a new row's lies between, with a probability of at least `coverage`."""
        n = len(self.scores)
        outside = max(int((n + 1) * (1 - coverage) + 1e-9), 2)
        limits = self.scores[[outside // 2 - 1, n - (outside - outside // 2)]]
        if (reach := (n - 1) / (n + 1)) >= coverage - 1e-9:
            return np.asarray(limits)
        # The rows are too few to show so rare an error, so the tails are taken to be exponential.
        note(
            f"Ranges that cover {100 * coverage:.4g}% of cases need at least "
            f"{np.ceil(2 / (1 - coverage) - 1 - 1e-9):,.0f} rows to calibrate on, and there are "
            f"{n:,}. So these are widened by a guess at the rarer errors."
        )
        beyond = np.abs(self.scores).mean() * np.log((1 - reach) / (1 - coverage))
        return np.asarray(limits + np.array([-beyond, beyond]))
