"""From the probabilities of pairs to groups, to one match a record, and to pairs worth a look."""

import heapq
from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike

# A pair that was no candidate is probably no match, but a large group also crowds true pairs out of
# its records' lists. So such a pair counts as this share of a non-match, and a record is expected
# to have no more than `_REACH` pairs with one group. Higher values split more, and chain less.
_UNLISTED, _REACH = 0.15, 15
_DOUBTFUL = 0.05, 0.95  # Outside these probabilities, a person's time is better spent elsewhere.


def group(
    n_records: int,
    pairs: np.ndarray,
    probabilities: np.ndarray,
    threshold: float = 0.5,
    together: ArrayLike = (),
    apart: ArrayLike = (),
    start: np.ndarray | None = None,
) -> np.ndarray:
    """A group for each record, numbered from 0 by first appearance.

    This is average linkage: the two groups whose pairs are likeliest on average join, for as long
    as that average reaches `threshold`. So one bad link cannot chain two groups.

    Parameters
    ----------
    pairs, probabilities : arrays of shapes (m, 2) and (m,)
        All candidate pairs. The unlikely ones are what keeps groups apart.
    together, apart : pairs of records
        Those `together` join first, in order. Those `apart` never share a group.
    start : array of shape (n_records,), optional
        Groups that already stand. They may grow, and are never split.
    """
    forced, forbidden = (np.asarray(each, np.int64).reshape(-1, 2) for each in (together, apart))
    labels = np.arange(n_records) if start is None else _renumbered(start)
    ends = labels[pairs]
    # Most groups have no likely pair. Leaving them out keeps the loops below short.
    is_active = np.zeros(n_records, bool)
    is_active[ends[probabilities >= threshold]] = is_active[labels[forced]] = True
    linkage = _Linkage(labels, np.flatnonzero(is_active[labels]))
    relevant = is_active[ends].all(axis=1)
    for (a, b), chance in zip(
        ends[relevant].tolist(), probabilities[relevant].tolist(), strict=True
    ):
        linkage.add(a, b, chance, 1)
    for a, b in labels[forbidden].tolist():
        linkage.add(a, b, -np.inf, 1)
    for i, j in forced.tolist():
        linkage.join(linkage.labels[i], linkage.labels[j])
    linkage.join_likeliest(threshold)
    return _renumbered(np.array(linkage.labels))


class _Linkage:
    """Groups as they grow, with the sum and the count of the probabilities between each two."""

    def __init__(self, labels: np.ndarray, active: np.ndarray) -> None:
        self.labels: list[int] = labels.tolist()
        self._between: dict[int, dict[int, list[float]]] = defaultdict(dict)
        self._members: dict[int, list[int]] = {}
        for record in active.tolist():
            self._members.setdefault(self.labels[record], []).append(record)

    def add(self, a: int, b: int, total: float, count: float) -> None:
        """Count more pairs between two groups. A `total` of −∞ keeps them apart for good."""
        if a != b and a in self._members and b in self._members:
            sums = self._between[a][b] = self._between[b].setdefault(a, [0.0, 0])
            sums[0] += total
            sums[1] += count

    def join(self, a: int, b: int) -> list[tuple[int, int]]:
        """Make two groups one unless that is forbidden, and list the averages that changed."""
        if a == b or self._between[a].get(b, [0.0])[0] == -np.inf:
            return []
        small, large = sorted((a, b), key=lambda each: len(self._members[each]))
        for record in self._members[small]:
            self.labels[record] = large
        self._members[large] += self._members.pop(small)
        neighbours = self._between.pop(small, {})
        for other, sums in neighbours.items():
            del self._between[other][small]
            self.add(large, other, *sums)
        return [(large, other) for other in neighbours if other != large]

    def join_likeliest(self, threshold: float) -> None:
        """Join groups, the likeliest two first, until no average reaches `threshold`."""
        queue: list[tuple[float, int, int]] = []
        changed = [(a, b) for a, others in self._between.items() for b in others if a < b]
        while changed or queue:
            for a, b in changed:
                if (average := self._average(a, b)) >= threshold:
                    heapq.heappush(queue, (-average, a, b))
            changed = []
            if queue:
                queued, a, b = heapq.heappop(queue)
                if a in self._members and b in self._members:
                    # An average that has fallen since it was queued goes back in at its new place.
                    changed = [(a, b)] if self._average(a, b) < -queued else self.join(a, b)

    def _average(self, a: int, b: int) -> float:
        total, count = self._between[a][b]
        small, large = sorted((len(self._members[a]), len(self._members[b])))
        return total / (count + _UNLISTED * max(0, small * min(large, _REACH) - count))


def _renumbered(labels: np.ndarray) -> np.ndarray:
    _, first, places = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[places]


def doubtful(pairs: np.ndarray, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The places of the pairs that a person should judge, the most useful first.

    One answer settles all the pairs between two groups, or within one, so only the most typical of
    them is listed. It is the more useful the more it settles, and the nearer their average is to ½.
    """
    # Most pairs are between groups that have no doubtful pair at all, and need no average.
    is_unsure = (probabilities >= _DOUBTFUL[0]) & (probabilities <= _DOUBTFUL[1])
    has_doubt = (np.bincount(labels[pairs[is_unsure]].ravel(), minlength=len(labels)) > 0)[labels]
    kept = np.flatnonzero(has_doubt[pairs[:, 0]] & has_doubt[pairs[:, 1]])
    pairs, probabilities = pairs[kept], probabilities[kept]
    keys = np.sort(labels[pairs], axis=1) @ [len(labels), 1]
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    averages = (np.bincount(places, probabilities) / counts)[places]
    is_open = np.minimum(averages, probabilities) >= _DOUBTFUL[0]
    is_open &= np.maximum(averages, probabilities) <= _DOUBTFUL[1]
    found = np.flatnonzero(is_open)
    found = found[np.argsort(np.abs(probabilities - averages)[found], kind="stable")]
    found = found[np.unique(places[found], return_index=True)[1]]
    use = averages[found] * (1 - averages[found]) * np.log1p(counts[places[found]])
    return kept[found[np.argsort(-use, kind="stable")]]


def keep_one_each(pairs: np.ndarray) -> np.ndarray:
    """Which of the pairs remain if each, in turn, uses up its two records."""
    used: set[int] = set()
    kept = np.zeros(len(pairs), bool)
    for place, pair in enumerate(pairs.tolist()):
        if used.isdisjoint(pair):
            used.update(pair)
            kept[place] = True
    return kept
