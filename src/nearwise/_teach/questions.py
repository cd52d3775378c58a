"""Choosing what to ask.

A row's very nearest are nearly all alike, and random rows nearly all different, so neither says
much. The questions come from the ring between, in as many directions as possible.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from nearwise._core.linalg import squared_norms, unit_rows
from nearwise._teach.gauge import N_NEIGHBORS
from nearwise._teach.lesson import Answers

# The ring moves until this share of its candidates is judged alike. Answers that could go either
# way teach most, and alike pairs imply more further pairs than different ones do.
_TARGET_SHARE_ALIKE = 0.55
# This share of a screen comes from the row's nearest. They teach less, but the gauge is about them.
_SHARE_NEAREST = 0.25
# More would spread the questions more widely, but ask more often about outliers.
_ROWS_COMPARED = 3
# The ring is sampled down to this size, which bounds the time to choose varied candidates.
_MOST_IN_RING = 300


def squared_distances(points: np.ndarray, row: int) -> np.ndarray:
    """From one of some centred or unit-length points to all."""
    lengths = squared_norms(points)
    return np.asarray(np.maximum(lengths - 2 * (points @ points[row]) + lengths[row], 0))


def rows_to_ask(points: np.ndarray, answers: Answers, rng: np.random.Generator) -> Iterator[int]:
    """Every row. The first is the farthest from earlier questions among a random few.

    The farthest of all would be an outlier.
    """
    order = rng.permutation(len(points))
    # Rows that were asked about come last, or a resumed lesson would repeat its first questions.
    asked = {row for row, _ in answers}
    order = order[np.argsort(np.isin(order, list(asked)), kind="stable")]
    covered = asked | {pair[1] for pair, alike in answers.items() if alike}
    if covered:
        known = points[sorted(covered)]
        few = order[:_ROWS_COMPARED]
        yield int(max(few, key=lambda row: squared_norms(known - points[row]).min()))
    yield from order.tolist()


def ring_end(answers: Answers, n_rows: int) -> int:
    """The rank, among a row's neighbours, at which the ring ends."""
    # Before any answer, a group of alike rows is taken to hold about √n of them.
    rank = 1.4 * np.sqrt(n_rows)
    for _, screen in groupby(answers.items(), lambda item: item[0][0]):
        verdicts = [alike for _, alike in screen if alike is not None]
        # A full screen can move the ring by about half, and a single answer far less.
        rank *= np.exp(
            (sum(verdicts) - _TARGET_SHARE_ALIKE * len(verdicts)) / max(len(verdicts), 9)
        )
        rank = max(min(rank, n_rows / 2), 10)
    return int(rank)


def candidates(
    points: np.ndarray, row: int, seen: np.ndarray, n: int, end: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `n` rows that were not `seen`: a few of the nearest, and the rest from the ring.

    The ring ends at the rank `end`.
    """
    squared = squared_distances(points, row)
    # Copies of the row teach nothing, so they come last.
    squared[squared <= 1e-12 * (points[row] @ points[row])] = np.inf
    order = np.argsort(squared, kind="stable")
    order = order[~np.isin(order, [row, *seen])]
    close = rng.permutation(order[:N_NEIGHBORS])[: int(_SHARE_NEAREST * n)]
    order, n = order[~np.isin(order, close)], n - len(close)
    start = max(min(end // 4, len(order) - n), 0)
    ring = rng.permutation(order[start : max(end + 3, start + n)])[: max(_MOST_IN_RING, n)]
    if len(ring) > n:
        ring = ring[_varied(unit_rows(points[ring] - points[row]), n)]
    # They are shuffled, so that a candidate's place does not hint at the answer.
    return rng.permutation(np.r_[close, ring])


def _varied(directions: np.ndarray, n: int) -> list[int]:
    """The places of `n` directions, of which each is the least like those before it."""
    chosen, overlap = [0], np.full(len(directions), -np.inf)
    while len(chosen) < n:
        overlap = np.maximum(overlap, directions @ directions[chosen[-1]])
        overlap[chosen[-1]] = np.inf
        chosen.append(int(overlap.argmin()))
    return chosen
