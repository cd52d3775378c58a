"""Keeping hints, against a search of every possible grouping."""

from itertools import product

import numpy as np
import pytest

from nearwise._solvers.grouping.hints import Hints, keep_hints


def hints(together=(), apart=()):
    return Hints(*(np.array(pairs, int).reshape(-1, 2) for pairs in (together, apart)))


@pytest.mark.parametrize("seed", range(25))
def test_the_best_grouping_that_keeps_every_hint_is_found(seed):
    rng, n, k = np.random.default_rng(seed), 7, 2 + seed % 2
    hidden, pairs = rng.integers(k, size=n), rng.integers(n, size=(9, 2))
    alike = hidden[pairs[:, 0]] == hidden[pairs[:, 1]]
    support = rng.dirichlet(np.ones(k), n)  # It knows nothing of the hidden groups.
    every = np.array(list(product(range(k), repeat=n)))
    possible = every[((every[:, pairs[:, 0]] == every[:, pairs[:, 1]]) == alike).all(axis=1)]
    best = possible[np.log(support)[np.arange(n), possible].sum(axis=1).argmax()]

    labels, is_crowded = keep_hints(support, hints(pairs[alike], pairs[~alike]))
    assert labels.tolist() == best.tolist()
    assert not is_crowded


def test_of_contradictory_hints_only_the_least_supported_is_dropped():
    support = np.array([[9, 1], [9, 1], [9, 1], [1, 9], [1, 9.0]])
    given = hints([(0, 1), (1, 2), (2, 3), (3, 4)], [(0, 4)])
    labels, is_crowded = keep_hints(support, given)
    assert [pairs.tolist() for pairs in given.broken_by(labels)] == [[[2, 3]], []]
    assert not is_crowded


def test_many_right_hints_outvote_the_wrong_ones_among_them():
    rng, true = np.random.default_rng(0), np.arange(200) % 2
    guess = true ^ (rng.random(200) < 0.25)
    pairs = rng.integers(200, size=(900, 2))
    alike = (true[pairs[:, 0]] == true[pairs[:, 1]]) ^ (rng.random(900) < 0.1)
    labels, _ = keep_hints(np.eye(2)[guess] + 0.05, hints(pairs[alike], pairs[~alike]))
    assert (labels == true).mean() > 0.95


def test_three_rows_cannot_be_kept_apart_in_two_groups():
    given = hints(apart=[(0, 1), (1, 2), (0, 2)])
    labels, is_crowded = keep_hints(np.array([[9, 1], [9, 1], [8, 2.0]]), given)
    assert is_crowded
    assert given.broken_by(labels).n_pairs == 1


def test_one_huge_group_gets_no_credit_for_keeping_rows_together():
    true, huge = np.arange(100) // 25, np.r_[np.zeros(97, int), 1, 2, 3]
    given = hints([(i, i + 1) for i in range(0, 90, 3)])  # The true groups break one of them.
    assert given.broken_by(huge).n_pairs < given.broken_by(true).n_pairs
    assert given.evidence(true) > given.evidence(huge) + 20
