"""Neighbours that are equally near. A score is its mean over all the orders they could come in."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nearwise._core.checks import Features
from nearwise._core.nearest import ranked


class Ties(NamedTuple):
    """For each rank of each query, where its run of equally near rows starts and stops."""

    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def of(cls, squared: np.ndarray) -> "Ties":
        """The runs in sorted distances."""
        n, depth = squared.shape
        edge, ranks = np.ones((n, depth + 1), bool), np.arange(depth + 1)
        edge[:, 1:-1] = squared[:, 1:] != squared[:, :-1]
        # Carry each edge forward to find where a run starts, and backward to find where it stops.
        start = np.maximum.accumulate(np.where(edge, ranks, 0), axis=1)
        stop = np.minimum.accumulate(np.where(edge, ranks, depth)[:, ::-1], axis=1)[:, ::-1]
        return cls(start[:, :-1], stop[:, 1:])

    def sums(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each rank, the sums of `values` before its run and within it."""
        running = np.pad(np.cumsum(values, axis=1), ((0, 0), (1, 0)))
        before = np.take_along_axis(running, self.start, axis=1)
        return before, np.take_along_axis(running, self.stop, axis=1) - before


def vote_accuracy(
    Z: Features,
    labels: np.ndarray,
    Z_known: Features,
    known: np.ndarray,
    k: int,
    n_jobs: int | None,
) -> float:
    """How often the commonest class of the `k` nearest known rows is right; classes are numbers.

    An even vote goes to the lowest class, as in scikit-learn.
    """
    k, right = min(k, len(known)), 0.0
    for rows, found in ranked(Z, Z_known, np.arange(len(labels)), k, n_jobs):
        votes, boundary = known[found.indices], found.squared[:, k - 1, None]
        nearer, tied = found.squared < boundary, found.squared == boundary
        # Most queries have exactly k voters. For the rest, the last places are drawn by lot.
        plain = (nearer | tied).sum(axis=1) == k
        right += np.sum(_majority(votes[plain, :k]) == labels[rows[plain]])
        for i in np.flatnonzero(~plain):
            classes, codes = np.unique(votes[i, nearer[i] | tied[i]], return_inverse=True)
            if labels[rows[i]] in classes:
                sure, pool = (
                    tuple(np.bincount(some, minlength=len(classes)).tolist())
                    for some in np.split(codes, [nearer[i].sum()])
                )
                right += _chance_to_win(int(classes.searchsorted(labels[rows[i]])), sure, pool, k)
    return float(right / len(labels))


def _majority(votes: np.ndarray) -> np.ndarray:
    votes = np.sort(votes, axis=1)
    counts = np.column_stack([(votes == vote[:, None]).sum(axis=1) for vote in votes.T])
    return votes[np.arange(len(votes)), counts.argmax(axis=1)]


@lru_cache(maxsize=4096)
def _chance_to_win(truth: int, sure: tuple[int, ...], pool: tuple[int, ...], k: int) -> float:
    """The chance that class `truth` wins, when the `sure` votes are made up to `k` from `pool`.

    Both hold a count for each class. Drawing some voters at random is the same as letting each in
    independently, given the right total; and then the classes' counts are independent.
    """
    from scipy.stats import binom

    drawn = k - sum(sure)
    rate = drawn / sum(pool)
    chances = binom.pmf(np.arange(drawn + 1), np.array(pool)[:, None], rate)
    total = 0.0
    for ours in range(drawn + 1):
        # The chance of each number of other voters, with no other class winning.
        losing = np.zeros(drawn - ours + 1)
        losing[0] = 1
        for other, votes in enumerate(sure):
            if other != truth:
                most = sure[truth] + ours - votes - (other < truth)
                within = chances[other] * (np.arange(drawn + 1) <= most)
                losing = np.convolve(losing, within)[: len(losing)]
        total += chances[truth, ours] * losing[-1]
    return float(total / binom.pmf(drawn, sum(pool), rate))
