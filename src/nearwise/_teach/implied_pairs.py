"""What a person's answers imply, and how well a distance agrees with it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from nearwise._core.linalg import pair_scatter

# The share of answers that are taken to be slips. It bounds the pull of any one pair.
_ERROR_RATE = 0.08
# How fast the odds of "alike" fall as the logarithm of the squared distance grows. A steeper
# slope attends only to the pairs near the threshold.
SLOPE = 2.5
# Added to squared distances of about one, so that copies of a row have a logarithm.
_FLOOR = 0.01
# A row's candidates imply pairs in batches of this many, so that they stay linear in number.
_BATCH_SIZE = 12


class LossAndGradients(NamedTuple):
    """A loss, and its gradients with respect to each argument of `ImpliedPairs.loss`."""

    value: float
    lengths: np.ndarray
    products: np.ndarray
    threshold: float


@dataclass(frozen=True)
class ImpliedPairs:
    """Weighted pairs. `first` and `second` are places in `rows`, the rows that were judged."""

    rows: np.ndarray
    first: np.ndarray
    second: np.ndarray
    alike: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_answers(cls, pairs: np.ndarray, alike: np.ndarray) -> Self:
        """Follow "alike" for one step, from pairs that are sorted by their first row.

        The candidates that are like a row are like each other, and unlike those that differ from
        it. Longer chains are not followed, since one slip would then join two whole groups.
        """
        verdicts = dict(zip(map(frozenset, pairs.tolist()), alike.tolist(), strict=True))
        found = []
        starts = np.flatnonzero(np.diff(pairs[:, 0])) + 1
        for screen in np.split(np.arange(len(pairs)), starts):
            for batch in np.array_split(screen, -(-len(screen) // _BATCH_SIZE)):
                group = [int(pairs[batch[0], 0]), *pairs[batch[alike[batch]], 1].tolist()]
                others = pairs[batch[~alike[batch]], 1].tolist()
                # A group's pairs grow with its square, so each weighs less in a larger group.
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

    def loss(
        self, lengths: np.ndarray, products: np.ndarray, threshold: float, cosine: bool
    ) -> LossAndGradients:
        """Minus the log-likelihood of the verdicts, which does not depend on the rows' scale.

        A space enters through each row's squared length and each pair's inner product. A pair
        is as likely to be alike as not where the logarithm of its squared distance is `threshold`.
        """
        squared, scale = self._squared(lengths, products, cosine)
        signs = np.where(self.alike, SLOPE, -SLOPE)
        fit = expit(signs * (threshold - np.log(squared + _FLOOR)))
        likelihood = _ERROR_RATE + (1 - 2 * _ERROR_RATE) * fit
        # Each by_x is the loss's derivative with respect to x.
        by_threshold = -self.weights * (1 - 2 * _ERROR_RATE) * fit * (1 - fit) * signs / likelihood
        by_squared = -by_threshold / (squared + _FLOOR)
        if cosine:
            by_lengths = self._by_row(by_squared * products / scale) / (lengths + 1e-100)
        else:
            by_lengths = (self._by_row(by_squared) - by_squared @ squared / len(lengths)) / scale
        value = -self.weights @ np.log(likelihood)
        return LossAndGradients(
            float(value), by_lengths, -2 * by_squared / scale, float(by_threshold.sum())
        )

    def typical_threshold(self, lengths: np.ndarray, products: np.ndarray, cosine: bool) -> float:
        """A `threshold` in the middle of the pairs, from which to start."""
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
