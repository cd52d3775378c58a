"""What a person's answers imply, and how well a distance agrees with it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from nearwise._core.linalg import pair_scatter

# The share of answers that are taken to be slips. It bounds the pull of any one pair.
_SLIPS = 0.08
# How fast the odds of "alike" fall as the logarithm of the squared distance grows.
_SLOPE = 2.5
# Added to squared distances of about one, so that copies of a row have a logarithm.
_FLOOR = 0.01
# A row's candidates imply pairs in lots of this many, so that the pairs stay linear in number.
_LOT = 12


class Loss(NamedTuple):
    """A loss, and its gradients with respect to each argument of `Evidence.loss`."""

    value: float
    lengths: np.ndarray
    products: np.ndarray
    cut: float


@dataclass(frozen=True)
class Evidence:
    """Weighted pairs. `first` and `second` are places in `rows`, the rows that were judged."""

    rows: np.ndarray
    first: np.ndarray
    second: np.ndarray
    alike: np.ndarray
    weights: np.ndarray

    @classmethod
    def implied_by(cls, pairs: np.ndarray, alike: np.ndarray) -> Self:
        """Follow "alike" for one step, from pairs that are sorted by their first row.

        The candidates that are like a row are like each other, and unlike those that differ from
        it. Longer chains are not followed, since one slip would then join two whole groups.
        """
        verdicts = dict(zip(map(frozenset, pairs.tolist()), alike.tolist(), strict=True))
        found = []
        starts = np.flatnonzero(np.diff(pairs[:, 0])) + 1
        for screen in np.split(np.arange(len(pairs)), starts):
            for lot in np.array_split(screen, -(-len(screen) // _LOT)):
                group = [int(pairs[lot[0], 0]), *pairs[lot[alike[lot]], 1].tolist()]
                others = pairs[lot[~alike[lot]], 1].tolist()
                for place, member in enumerate(group):
                    found += [(member, b, True, 1 / len(group)) for b in group[place + 1 :]]
                    found += [(member, b, False, 1 / len(group)) for b in others]
        # What the person said of a pair outranks what other answers imply.
        found = [pair for pair in found if verdicts.get(frozenset(pair[:2]), pair[2]) == pair[2]]
        first, second, is_alike, weights = map(np.array, zip(*found, strict=True))
        rows, places = np.unique([first, second], return_inverse=True)
        first, second = places.reshape(2, -1)
        return cls(rows, first, second, is_alike, weights)

    def scatter(self, judged: np.ndarray, *, alike: bool) -> tuple[np.ndarray, float]:
        """The scatter of the differences in pairs with one verdict, and those pairs' weight."""
        chosen = self.alike == alike
        pairs = np.column_stack([self.first, self.second])[chosen]
        return pair_scatter(judged, pairs, self.weights[chosen]), float(self.weights[chosen].sum())

    def loss(self, lengths: np.ndarray, products: np.ndarray, cut: float, cosine: bool) -> Loss:
        """Minus the log-likelihood of the verdicts, which does not depend on the rows' scale.

        A space enters through each row's squared length and each pair's inner product. A pair
        is as likely to be alike as not where the logarithm of its squared distance is `cut`.
        """
        squared, scale = self._squared(lengths, products, cosine)
        signs = np.where(self.alike, _SLOPE, -_SLOPE)
        fit = expit(signs * (cut - np.log(squared + _FLOOR)))
        likelihood = _SLIPS + (1 - 2 * _SLIPS) * fit
        by_cut = -self.weights * (1 - 2 * _SLIPS) * fit * (1 - fit) * signs / likelihood
        by_squared = -by_cut / (squared + _FLOOR)
        if cosine:
            by_lengths = self._by_row(by_squared * products / scale) / (lengths + 1e-100)
        else:
            by_lengths = (self._by_row(by_squared) - by_squared @ squared / len(lengths)) / scale
        value = -self.weights @ np.log(likelihood)
        return Loss(float(value), by_lengths, -2 * by_squared / scale, float(by_cut.sum()))

    def typical_cut(self, lengths: np.ndarray, products: np.ndarray, cosine: bool) -> float:
        """A `cut` in the middle of the pairs, from which to start."""
        return float(np.log(self._squared(lengths, products, cosine)[0] + _FLOOR).mean())

    def _squared(
        self, lengths: np.ndarray, products: np.ndarray, cosine: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pairs' squared distances between rows of about unit length, and their divisors."""
        a, b = lengths[self.first], lengths[self.second]
        if cosine:
            scale = np.sqrt(a * b) + 1e-100
            return 2 - 2 * products / scale, scale
        scale = lengths.mean() + 1e-100
        return (a + b - 2 * products) / scale, scale

    def _by_row(self, by_pair: np.ndarray) -> np.ndarray:
        n = len(self.rows)
        return np.bincount(self.first, by_pair, n) + np.bincount(self.second, by_pair, n)
