"""Finding groups: many quick clusterings, weighed by the hints, and their consensus."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from nearwise._core.checks import Features
from nearwise._core.linalg import squared_norms
from nearwise._solvers.grouping.graph import NeighborGraph
from nearwise._solvers.grouping.hints import Hints
from nearwise._solvers.grouping.runs import kmeans, kmeans_from, seeded_map
from nearwise._solvers.grouping.spaces import FeatureColumns, TrialSpace, trial_spaces

# A clustering's weight is exp(_SHARPNESS × the hints' evidence) ÷ cut ** _CUT_POWER. Sharper
# weights follow the best clustering more closely, and also its luck with these particular hints.
_SHARPNESS, _CUT_POWER = 0.4, 2
# What a clustering's log-weight loses each time that it learns from the hints that then judge it.
_OPTIMISM = 0.5
# The hints' part in the steered embeddings: as much as the graph's, and nearly all.
_TRUSTS = (0.5, 0.9)
# A mixture gains most in its first steps, and each costs as much as a run of k-means.
_MIXTURE_STEPS = 6
# A smaller resample makes small groups look less stable than they are, and a larger one is so like
# the whole that even chance groups come back.
_RESAMPLED_SHARE = 0.7


class Consensus(NamedTuple):
    """Each row's group, the `votes` that it had for each group, and the best clustering's space."""

    labels: np.ndarray
    votes: np.ndarray
    space: TrialSpace


def find_groups(
    X: Features,
    columns: FeatureColumns | None,
    hints: Hints,
    n_groups: int,
    rng: np.random.Generator,
) -> Consensus:
    """Divide the rows into so many groups. Hints steer them here, and may still be broken."""
    spaces = trial_spaces(X, columns, hints, n_groups, rng)
    if n_groups == 1:
        return Consensus(np.zeros(X.shape[0], int), np.ones((X.shape[0], 1)), spaces[0])
    trials = seeded_map(lambda space, rng: _clusterings(space, hints, n_groups, rng), spaces, rng)
    graphs, found = zip(*trials, strict=True)
    clusterings, scores, origins = [], [], []
    for space, own in zip(spaces, found, strict=True):
        for labels, is_steered in own:
            score = _SHARPNESS * hints.evidence(labels) - _OPTIMISM * (space.is_hinted + is_steered)
            # Groups are plausible in themselves if they are well separated under any distance.
            scores.append(score - _CUT_POWER * np.log(min(each.cut(labels) for each in graphs)))
            clusterings.append(labels)
            origins.append(space)
    labels, votes = _consensus(np.array(clusterings), softmax(scores), n_groups)
    return Consensus(labels, votes, origins[int(np.argmax(scores))])


def _clusterings(
    space: TrialSpace, hints: Hints, k: int, rng: np.random.Generator
) -> tuple[NeighborGraph, list[tuple[np.ndarray, bool]]]:
    """The graph; and round, connected and elliptic groups, each with whether hints steered it."""
    graph = NeighborGraph(space.smoothed, max(3 * k, 30))
    found = [(kmeans(each, k, rng), False) for each in (space.points, graph.embedding(k))]
    for trust in _TRUSTS if hints.n_pairs else (0,):
        found.append((kmeans(graph.steered(k, hints, trust), k, rng), trust > 0))
    labels, is_steered = found[2]
    return graph, [*found, (_mixture(space.smoothed, labels, k), is_steered)]


def _mixture(points: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """A few steps of a Gaussian mixture from these labels, which lets groups differ in shape.

    Unlike scikit-learn's, each covariance is shrunk toward the pooled one, as if that had been
    seen in one more row for each dimension. So a group may have fewer rows than dimensions.
    """
    (n, d), shares = points.shape, np.eye(k)[labels]
    floor = 1e-6 * (points.var() or 1)
    for _ in range(_MIXTURE_STEPS):
        sizes = shares.sum(axis=0) + 1e-9
        means = shares.T @ points / sizes[:, None]
        pooled = (points.T @ points - (means.T * sizes) @ means) / n
        pooled += (0.01 * np.trace(pooled) / d + floor) * np.eye(d)
        log_density = np.empty((n, k))
        for group, mean in enumerate(means):
            rows = shares[:, group] > 1e-3
            centred = points[rows] - mean
            scatter = (centred.T * shares[rows, group]) @ centred
            root = np.linalg.cholesky((scatter + d * pooled) / (sizes[group] + d))
            whitened = (points - mean) @ solve_triangular(root, np.eye(d), lower=True).T
            log_density[:, group] = -squared_norms(whitened) / 2 - np.log(np.diag(root)).sum()
        shares = softmax(log_density, axis=1)
    return np.asarray(shares.argmax(axis=1))


def _consensus(
    clusterings: np.ndarray, weights: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The groups that agree best with weighted clusterings, and each row's votes for each group.

    This is k-means on the clusterings' 0/1 memberships (Topchy et al. 2005), from the best one.
    """
    used = np.flatnonzero(weights > 0.01 * weights.max())
    memberships = np.hstack([np.eye(k)[clusterings[j]] * np.sqrt(weights[j]) for j in used])

    def centres(labels: np.ndarray) -> np.ndarray:
        members = np.eye(k)[labels]
        return np.asarray(members.T @ memberships / np.maximum(members.sum(axis=0), 1)[:, None])

    labels = kmeans_from(memberships, centres(clusterings[weights.argmax()]))[0]
    return labels, memberships @ centres(labels).T


def hinted_sample(n: int, size: int, hints: Hints, rng: np.random.Generator) -> np.ndarray:
    """So many of `n` rows, sorted. Up to half of them are hinted rows, in whole pairs."""
    hinted = hints.shuffled_rows(rng)[: size // 2]
    others = rng.permutation(np.delete(np.arange(n), hinted))
    return np.sort(np.r_[hinted, others][:size])


def stability(
    X: Features,
    columns: FeatureColumns | None,
    hints: Hints,
    labels: np.ndarray,
    k: int,
    n_resamples: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """How well each of `k` groups is found again in random parts of the rows, from 0 to 1.

    It is the mean Jaccard overlap with the most similar group of each part (Hennig 2007).
    """
    n = len(labels)
    size = int(_RESAMPLED_SHARE * n)
    if n_resamples == 0 or size <= k:
        return np.full(k, np.nan)

    def resample(_: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        rows = hinted_sample(n, size, hints, rng)
        again = find_groups(X[rows], columns, hints.among(rows), k, rng).labels
        shared = np.eye(k)[labels[rows]].T @ np.eye(k)[again]
        either = shared.sum(axis=1)[:, None] + shared.sum(axis=0) - shared
        return (shared / np.maximum(either, 1)).max(axis=1), shared.any(axis=1)

    overlaps, times_seen = np.sum(list(seeded_map(resample, range(n_resamples), rng)), axis=0)
    return np.asarray(overlaps / np.maximum(times_seen, 1))
