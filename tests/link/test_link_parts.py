"""The search, the edit count and the clustering, against plain versions of each."""

import functools

import numpy as np
import pytest
from scipy import sparse

from nearwise._core.kernels.edits import count_edits
from nearwise._link.groups import group
from nearwise._link.postings import row_dots, search_postings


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
    assert (search_postings(A, B, 8) == best).all()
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
