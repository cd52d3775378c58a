import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
from nearwise import evaluation
from nearwise._core.nearest import neighbor_means
from nearwise.evaluation._ties import vote_accuracy


@pytest.mark.parametrize("seed", range(6))
def test_scores_are_their_means_over_every_order_of_the_rows(seed):
    rng, k = np.random.default_rng(seed), 2 + seed % 3
    known, y = rng.integers(0, 3, (6, 1)), rng.permutation([0, 0, 0, 1, 1, 2])
    queries, truth = np.array([[0.0], [1], [2]]), rng.permutation(3)
    scores, votes, means = [], [], []
    for order in map(list, itertools.permutations(range(6))):
        for query, label in zip(queries, truth, strict=True):
            near = y[order][np.argsort(abs(known[order, 0] - query), kind="stable")]
            hits, gain = near == label, 1 / np.log2(np.arange(k) + 2)
            R, top = hits.sum(), hits[:k]
            average = sum(hits[: r + 1].mean() for r in range(R) if hits[r]) / R
            ranking = [average, 1 / (hits.argmax() + 1), top @ gain / gain[:R].sum()]
            scores.append([hits[0], top.mean(), top.sum() / R, top.any(), *ranking])
            votes.append(np.bincount(near[:k]).argmax() == label)
            means.append(near[:k].mean())
    found = evaluation.retrieval_scores(queries, truth, known, y, k=k)
    assert_allclose(list(found.values()), np.mean(scores, axis=0), atol=1e-12)
    assert vote_accuracy(queries, truth, known, y, k, 1) == pytest.approx(np.mean(votes))
    assert_allclose(neighbor_means(queries, known, y, k), np.reshape(means, (-1, 3)).mean(axis=0))


@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_tied_rows_changes_no_score(step):
    Z, y = np.repeat(np.eye(4), 30, axis=0)[::step], np.tile([0] * 25 + [1] * 5, 4)[::step]
    expected = (25 * 24 + 5 * 4) / (30 * 29)
    assert evaluation.retrieval_scores(Z, y)["precision_at_1"] == pytest.approx(expected)
    assert_allclose(evaluation.precision_curve(Z, y), expected)


@pytest.mark.parametrize("step", [1, -1])
def test_cross_validation_votes_over_all_tied_rows(step):
    Z, y = np.repeat(np.eye(4), 30, axis=0)[::step], np.tile([0] * 25 + [1] * 5, 4)[::step]
    scores = evaluation.cross_validate(nw.Baseline("euclidean"), Z, y, n_neighbors=1).mean
    assert scores["knn_accuracy"] == pytest.approx(scores["precision_at_1"])


def test_under_cosine_zero_rows_are_not_everyones_neighbours():
    # Rows of one class are at a cosine of 0.2, so the sphere's centre is nearer to them.
    y = np.repeat([0, 1, 2], 20)
    X = np.hstack([np.eye(3)[y], 2 * np.eye(60)]) * (y > 0)[:, None]
    assert evaluation.cross_validate(nw.Baseline("cosine"), X, y).mean["knn_accuracy"] == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gap", [1e4, 1e9])
def test_far_groups_cost_no_precision(dtype, gap):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 4)).astype(dtype)
    Z[:, 0], y = np.arange(200) // 20 * gap, Z[:, 1] > 0
    squared = ((Z[:, None].astype(float) - Z) ** 2).sum(axis=2) + np.diag([np.inf] * 200)
    expected = np.mean(y[squared.argmin(axis=1)] == y)
    assert evaluation.retrieval_scores(Z, y)["precision_at_1"] == pytest.approx(expected)


def test_large_labels_of_two_types_stay_apart():
    Z, labels = np.array([[0.0], [1]]), np.array([2**60, 2**60 + 1])
    scores = evaluation.retrieval_scores(Z, labels.astype(np.uint64), Z, labels[::-1])
    assert scores["precision_at_1"] == 0


def test_columns_of_two_tables_match_by_name():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 3)), columns=list("abc"))
    ours, theirs, y = frame[:40], frame[40:], frame["a"] > 0
    expected = evaluation.retrieval_scores(ours.to_numpy(), y[:40], theirs.to_numpy(), y[40:])
    assert evaluation.retrieval_scores(ours, y[:40], theirs[list("cba")], y[40:]) == expected
    with pytest.raises(ValueError, match="'c', 'd'"):
        evaluation.retrieval_scores(ours, y[:40], theirs.rename(columns={"c": "d"}), y[40:])
