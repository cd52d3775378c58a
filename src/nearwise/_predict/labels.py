"""What a quantity's labels say by themselves: their scale, their bounds, and which are slips."""

from math import comb
from typing import NamedTuple

import numpy as np

from nearwise._core import sparse
from nearwise._core.checks import Features
from nearwise.tables.kinds.measured import ordinary_range

# Prices and counts are better averaged as roots. A milder skew than this gains nothing by it.
_ROOTS, _LEAST_SKEW = (0.3, 0.65, 1.0), 1.0
# So many labels that equal the least or the greatest show a bound, as on a scale from 1 to 5.
_FEWEST_AT_BOUND, _LEAST_SHARE_AT_BOUND = 5, 0.01
# So many different values within this factor of each other are no slips, which seldom agree.
_FEWEST_AGREEING, _AGREEMENT = 3, 1.5
# How often chance may bring wild rows as close together in some feature as they are. A higher
# value lets two rare cases be learned from a smaller table, and keeps more pairs of slips.
_MOST_CHANCE = 0.1


class LabelScale(NamedTuple):
    """The models predict ``(label ** power − middle) / spread``, which keeps the label's sign."""

    power: float
    middle: float
    spread: float

    @classmethod
    def candidates(cls, values: np.ndarray, weights: np.ndarray) -> list["LabelScale"]:
        """The scales that are worth trying, the strongest root first."""
        deviations = (values - values.mean()) / (values.std() or 1.0)
        skewed = values.min() >= 0 and np.mean(deviations**3) > _LEAST_SKEW
        roots = {power: values**power for power in (_ROOTS if skewed else (1.0,))}
        return [
            cls(power, float(np.average(each, weights=weights)), float(each.std()) or 1.0)
            for power, each in roots.items()
        ]

    def outputs(self, values: np.ndarray) -> np.ndarray:
        """Labels on this scale."""
        return (_signed_power(values, self.power) - self.middle) / self.spread

    def restore(self, outputs: np.ndarray) -> np.ndarray:
        """Outputs in the label's own units."""
        return _signed_power(self.middle + self.spread * outputs, 1 / self.power)


def _signed_power(values: np.ndarray, power: float) -> np.ndarray:
    return values if power == 1 else np.sign(values) * np.abs(values) ** power


def possible_range(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest answer that labels like these allow."""
    least, most = float(values.min()), float(values.max())
    low, high = 0.0 if least >= 0 else -np.inf, 0.0 if most <= 0 else np.inf
    if least >= 0 and 0.9 < most <= 1:  # Such labels are shares.
        high = 1.0
    enough = max(_FEWEST_AT_BOUND, _LEAST_SHARE_AT_BOUND * len(values))
    return (
        least if np.sum(values == least) >= enough else low,
        most if np.sum(values == most) >= enough else high,
    )


def slips(values: np.ndarray, features: Features, rows: np.ndarray) -> np.ndarray:
    """Those of the `rows` whose label lies far from all ordinary ones, with nothing to back it.

    A wild label is data if others agree with it, or if a feature singles out its row.
    """
    values, (low, high) = values[rows], ordinary_range(values[rows])
    if low is None and high is None:
        return rows[:0]
    wild = np.flatnonzero(np.clip(values, low, high) != values)
    # Equal values count once, because 99999 in many rows is a code for "unknown".
    distinct, places = np.unique(values[wild] - np.median(values), return_inverse=True)
    ends = np.sort([distinct / _AGREEMENT, distinct * _AGREEMENT], axis=0)
    agreeing = np.searchsorted(distinct, ends[1], "right") - np.searchsorted(distinct, ends[0])
    backed = agreeing[places] >= _FEWEST_AGREEING
    for column in () if sparse.issparse(features) else features.T:
        backed |= _singled_out(column[rows], values, wild, features.shape[1])
    return rows[wild[~backed]]


def _singled_out(
    column: np.ndarray, values: np.ndarray, wild: np.ndarray, n_features: int
) -> np.ndarray:
    """Which of the `wild` rows one feature explains."""
    ordered, order = np.sort(column), np.argsort(column[wild], kind="stable")
    own, explained = column[wild][order], np.zeros(len(wild), bool)
    # Wild rows that are next to each other along the feature, with few others between.
    for size in range(2, min(len(wild), 4) + 1):
        starts, stops = own[: 1 - size], own[size - 1 :]
        between = np.searchsorted(ordered, stops, "right") - np.searchsorted(ordered, starts)
        chances = n_features * size * comb(len(wild), size) * (between / len(column)) ** (size - 1)
        for start in np.flatnonzero(chances < _MOST_CHANCE ** (size - 1)):
            explained[order[start : start + size]] = True
    # A mansion is alone in its price, but also in its area, which goes with the price elsewhere.
    ordinary = np.delete(column, wild)
    if (width := np.ptp(ordinary)) > 0 and np.ptp(others := np.delete(values, wild)) > 0:
        beyond = np.maximum(column[wild] - ordinary.max(), ordinary.min() - column[wild]) > width
        explained |= beyond & (abs(np.corrcoef(ordinary, others)[0, 1]) > 0.3)
    return explained
