"""Whether the rows fall into groups at all, and into how many.

This is the gap statistic (Tibshirani et al. 2001), with cuts of the neighbour graph in place of
squared errors, so that groups need not be round. The reference is one Gaussian cloud with the
rows' covariance. A division's relative cut is 1 if it cuts as many edges as the best division of
that cloud does, and 0 if it cuts none.
"""

from collections.abc import Iterator

import numpy as np

from nearwise._core.blocks import map_blocks
from nearwise._core.checks import Features
from nearwise._solvers.grouping.graph import NeighborGraph
from nearwise._solvers.grouping.hints import Hints
from nearwise._solvers.grouping.runs import kmeans, seeded_map
from nearwise._solvers.grouping.spaces import FeatureColumns, TrialSpace, trial_spaces

# More than 30 groups are too many to read about, and each count tried costs several k-means.
_MOST_GROUPS, _FEWEST_ROWS_A_GROUP = 30, 8
# Rows without groups come down to about this relative cut when they are skewed or have sharp
# edges. A higher limit would accept more groups that overlap, and more that are not there.
_CUT_OF_NOISE = 0.72
# Halving a single cloud adds about 1 to the sum of the groups' relative cuts. A split that adds
# less than this has found two groups. Any higher, and long or curved groups are chopped up.
_CHEAP_SPLIT = 0.6
# The hints must bring this much evidence to double or halve the count that the rows suggest.
_EVIDENCE_TO_DOUBLE = 5


def is_clustered(
    X: Features, columns: FeatureColumns | None, hints: Hints, rng: np.random.Generator
) -> bool:
    """Whether some division of the rows is clearly better separated than noise would allow."""
    if (n := X.shape[0]) < 2 * _FEWEST_ROWS_A_GROUP:
        return True  # So few rows could never pass, so they get the benefit of the doubt.
    spaces = _two_spaces(X, columns, hints, rng)
    cuts = (each for space in spaces for each in _cuts(space, _counts(n, 2), rng))
    # About n × cut rows lie at a boundary. The square root of such a count has a standard error
    # of a half, whatever the count, so this asks for two standard errors.
    return any(np.sqrt(n * _CUT_OF_NOISE * cloud) - np.sqrt(n * own) > 1 for own, cloud in cuts)


def count_groups(
    X: Features, columns: FeatureColumns | None, hints: Hints, fewest: int, rng: np.random.Generator
) -> int:
    """The best number of groups, from `fewest` up, which is two or more."""
    spaces, counts = _two_spaces(X, columns, hints, rng), _counts(X.shape[0], fewest)
    relative = np.array([own / max(cloud, 1e-9) for own, cloud in _cuts(spaces[0], counts, rng)])
    # The cleanest division is often a coarse one. So from there, split for as long as it is cheap.
    at, costs = int(relative.argmin()), np.diff(counts * relative)
    while at < len(costs) and costs[at] < _CHEAP_SPLIT:
        at += 1
    scores = -_EVIDENCE_TO_DOUBLE * np.abs(np.log2(counts / counts[at]))
    # A finer division can always be bent to fit the hints that steer it. So half of them steer,
    # the other half judge, and then they change places.
    halves = [hints.within(rows) for rows in np.array_split(hints.shuffled_rows(rng), 2)]

    def evidence(half: int, rng: np.random.Generator) -> np.ndarray:
        steering, judging = halves[half], halves[1 - half]
        found = []
        for space in _two_spaces(X, columns, steering, rng):
            graph = NeighborGraph(space.smoothed, counts[-1] + 10)
            steered = (kmeans(graph.steered(k, steering, 0.5), k, rng, 1) for k in counts)
            found.append([judging.evidence(labels) for labels in steered])
        return np.asarray(np.max(found, axis=0))

    if hints.n_pairs:
        scores += sum(seeded_map(evidence, range(2), rng))
    return int(counts[scores.argmax()])


def _two_spaces(
    X: Features, columns: FeatureColumns | None, hints: Hints, rng: np.random.Generator
) -> list[TrialSpace]:
    """The space that suits most tables, and the one that hints change most, if there is one."""
    first, *others = trial_spaces(X, columns, hints, 2, rng)
    return [first, *others[-1:]]


def _counts(n_rows: int, fewest: int) -> np.ndarray:
    most = min(_MOST_GROUPS, n_rows // _FEWEST_ROWS_A_GROUP)
    return np.arange(fewest, max(most, fewest) + 1)


def _cuts(
    space: TrialSpace, counts: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[float, float]]:
    """For each count, the normalised cut of the rows' best division, and that of the cloud's."""
    n, spreads = len(space.smoothed), np.linalg.svd(space.smoothed, compute_uv=False)
    # A small cloud is more often lucky or unlucky, so more of them are drawn.
    clouds = [rng.normal(size=(n, len(spreads))) * spreads for _ in range(1 if n > 1000 else 3)]
    own, *others = map_blocks(
        lambda points: NeighborGraph(points, counts[-1]), [space.smoothed, *clouds], None
    )

    def cuts(k: int, rng: np.random.Generator) -> tuple[float, float]:
        # Any division of a cloud is much like another, so one run of k-means will do for it.
        expected = [each.normalized_cut(kmeans(each.embedding(k), k, rng, 1)) for each in others]
        return own.normalized_cut(kmeans(own.embedding(k), k, rng)), float(np.mean(expected))

    return seeded_map(cuts, counts.tolist(), rng)
