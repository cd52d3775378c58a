"""The search, the edit count and the clustering, against plain versions of each."""

import functools
import itertools

import numpy as np
import pytest
from scipy import sparse

from benchmarks.linking_prior import gradient, untrained
from nearwise._core.kernels.edits import count_edits
from nearwise._link.groups import doubtful, group
from nearwise._link.postings import row_dots, shortlists
from nearwise._link.prior import Network, pooling_weights
from nearwise._link.similarity import Similarities


def sparse_rows(n, seed):
    rng = np.random.default_rng(seed)
    return (rng.random((n, 60)) * (rng.random((n, 60)) < 0.08)).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_postings_find_the_greatest_dot_products(seed):
    queries, reference = sparse_rows(40, seed), sparse_rows(30, seed + 10)
    dots = queries @ reference.T
    best = np.argsort(-dots, axis=1)[:, :8]
    best[np.take_along_axis(dots, best, axis=1) == 0] = -1
    A, B = sparse.csr_array(queries), sparse.csr_array(reference)
    assert (shortlists(A, sparse.csr_array(B.T), 8, 2000)[0] == best).all()
    i, j = np.random.default_rng(seed).integers(30, size=(2, 200))
    assert row_dots(A, B, i, j) == pytest.approx(dots[i, j], abs=1e-6)


@functools.cache
def edits(a, b):
    if not a or not b:
        return len(a + b)
    ways = [edits(a[1:], b) + 1, edits(a, b[1:]) + 1, edits(a[1:], b[1:]) + (a[0] != b[0])]
    if len(a) > 1 and a[1::-1] == b[:2]:
        ways.append(edits(a[2:], b[2:]) + 1)
    return min(ways)


def test_edits_are_counted_as_by_recursion():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abж"), n)) for n in rng.integers(8, size=50)]
    letters = np.array(texts, "U8").view(np.uint32).reshape(-1, 8)
    i, j = rng.integers(50, size=(2, 300))
    counts = count_edits(letters, np.array(list(map(len, texts)), np.int64), i, j)
    assert counts.tolist() == [edits(texts[a], texts[b]) for a, b in zip(i, j, strict=True)]


def test_one_bad_link_does_not_chain_two_clusters():
    pairs = np.array([(0, 1), (0, 2), (1, 2), (3, 4), (3, 5), (4, 5), (2, 3)])
    chances = np.array([0.99] * 6 + [0.95])
    assert group(7, pairs, chances).tolist() == [0, 0, 0, 1, 1, 1, 2]


def plain_average_linkage(chances, apart):
    groups = [[record] for record in range(len(chances))]
    while True:
        options = [
            (chances[np.ix_(a, b)].mean(), a, b)
            for a, b in itertools.combinations(groups, 2)
            if not any({i, j} <= {*a, *b} for i, j in apart)
        ]
        if not options or max(options)[0] < 0.5:
            return sorted(map(sorted, groups))
        _, a, b = max(options)
        groups = [each for each in groups if each not in (a, b)] + [a + b]


@pytest.mark.parametrize("seed", range(10))
def test_groups_are_those_of_plain_average_linkage(seed):
    rng, pairs = np.random.default_rng(seed), np.transpose(np.triu_indices(12, 1))
    chances = np.triu(rng.random((12, 12)), 1)
    apart = rng.permutation(pairs)[: seed % 4].tolist()
    labels = group(12, pairs, chances[*pairs.T], apart=apart)
    found = [np.flatnonzero(labels == label).tolist() for label in range(labels.max() + 1)]
    assert found == plain_average_linkage(chances + chances.T, apart)


def test_standing_groups_grow_and_obey_verdicts():
    pairs, chances = np.array([(0, 1), (0, 2), (1, 2), (3, 4)]), np.array([0, 0.9, 0.8, 0.9])
    start = np.array([7, 7, 1, 2, 3])
    assert group(5, pairs, chances, start=start).tolist() == [0, 0, 0, 1, 1]
    forced = group(5, pairs, chances, together=[(2, 3), (3, 4)], apart=[(2, 4), (0, 3)])
    assert forced[2] == forced[3] and forced[3] not in (forced[4], forced[0])
    assert group(3, pairs[:0], chances[:0], together=[(0, 1), (1, 2)]).tolist() == [0, 0, 0]


def test_one_doubtful_pair_stands_for_two_groups():
    pairs = np.array([(0, 1), (0, 2), (1, 2), (3, 4), (4, 5)])
    chances = np.array([0.99, 0.45, 0.35, 0.2, 0.01])
    first, *others = doubtful(pairs, chances, np.array([0, 0, 1, 2, 3, 4]))
    assert first in (1, 2) and others == [3]


def test_training_takes_the_gradient_of_the_network_that_scores():
    rng = np.random.default_rng(0)
    net = Network._make(part.astype(float) for part in untrained(5, 4, rng))
    levels, measures = rng.integers(8, size=(6, 3)), rng.integers(256, size=(6, 3, 18), dtype="u1")
    fields, pairs, same = rng.normal(size=(3, 8, 5)), rng.normal(size=(6, 4)), np.arange(6) % 2

    def loss(shift):
        moved = Network._make(a + shift * b for a, b in zip(net, direction, strict=True))
        scores = moved.scores(Similarities(None, None, levels, measures), fields, pairs)
        return np.mean(np.logaddexp(0, scores) - same * scores)

    direction = [rng.normal(size=part.shape) for part in net]
    pooling = sparse.block_diag(pooling_weights(measures)[:, None])
    cells = measures.reshape(18, 18) / 255, fields[np.arange(3), levels].reshape(18, 5)
    slopes = gradient(net, *cells, pooling, pairs, same, 1)
    slope = sum(np.sum(a * b) for a, b in zip(slopes, direction, strict=True))
    assert slope == pytest.approx((loss(1e-4) - loss(-1e-4)) / 2e-4, rel=0.02)
