"""From the probabilities of pairs to one match for each record, or to clusters."""

from collections import defaultdict

import numpy as np


def keep_one_each(pairs: np.ndarray) -> np.ndarray:
    """Which of the pairs remain if each, in turn, uses up its two records."""
    used: set[int] = set()
    kept = np.zeros(len(pairs), bool)
    for place, pair in enumerate(pairs.tolist()):
        if used.isdisjoint(pair):
            used.update(pair)
            kept[place] = True
    return kept


def clusters(
    n_records: int, pairs: np.ndarray, chances: np.ndarray, threshold: float, reach: int
) -> np.ndarray:
    """A cluster for each record, numbered from 0 by first appearance. `pairs` come best first.

    Two clusters join only if the pairs between them reach the threshold on average, so one bad
    link cannot chain them. A pair that is not listed counts as 0. But a record has only so many
    candidates, so no more than `reach` pairs are expected of it. A huge chance forces a join,
    and a hugely negative one forbids it.
    """
    likely = pairs[chances >= threshold]
    relevant = np.isin(pairs, likely).all(axis=1)
    between: dict[int, dict[int, list[float]]] = defaultdict(dict)
    for (a, b), chance in zip(pairs[relevant].tolist(), chances[relevant].tolist(), strict=True):
        between[a][b] = between[b][a] = [chance, 1]
    cluster = list(range(n_records))
    members = {record: [record] for record in between}
    for i, j in likely.tolist():
        small, large = sorted((cluster[i], cluster[j]), key=lambda each: len(members[each]))
        if small == large:
            continue
        total, count = between[small][large]
        if total < threshold * max(count, len(members[small]) * min(len(members[large]), reach)):
            continue
        for other, (chance, n) in between.pop(small).items():
            del between[other][small]
            if other != large:
                sums = between[other][large] = between[large].setdefault(other, [0.0, 0])
                sums[:] = sums[0] + chance, sums[1] + n
        for record in members[small]:
            cluster[record] = large
        members[large] += members.pop(small)
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(each, len(numbers)) for each in cluster], np.int64)
