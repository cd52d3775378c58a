import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
from nearwise._learners.shared.adaptation import judgements_of
from nearwise._objectives import contrastive_batches
from nearwise._objectives.contrastive import ContrastiveObjective
from nearwise._objectives.contrastive_batches import judgement_batches, label_batches
from nearwise.constraints import sample_pairs, sample_triplets
from nearwise.evaluation import retrieval_scores

pytestmark = pytest.mark.filterwarnings("error")


def embeddings(n=400, d=24, n_classes=10, seed=0):
    """Topics in six directions, under a stronger style in four others."""
    y = np.arange(n) % n_classes
    X = 0.3 * (rng := np.random.default_rng(seed)).normal(size=(n, d))
    X[:, :6] += np.random.default_rng(99).normal(size=(n_classes, 6))[y]
    X[:, 6:10] += 2 * rng.normal(size=(n, 4))
    return X, y


def quality(metric, d=24):
    X, y = embeddings(d=d, seed=1)
    return retrieval_scores(metric.transform(X), y)["map_at_r"]


def scores(X, L, cosine):
    Z = X @ L.T
    Z = Z / np.linalg.norm(Z, axis=1, keepdims=True) if cosine else Z
    return -cdist(Z, Z, "sqeuclidean") / (2 * 0.7)


def assert_gradient(objective, L):
    step = 1e-6 * np.random.default_rng(1).normal(size=L.shape)
    slope = (objective(L + step)[0] - objective(L - step)[0]) / 2
    assert np.vdot(objective(L)[1], step) == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("cosine", [True, False])
def test_the_loss_from_labels_is_supervised_contrastive(cosine, monkeypatch):
    rng = np.random.default_rng(0)
    X, y, L = rng.normal(size=(30, 5)), np.arange(30) % 4, rng.normal(size=(3, 5)) / 3
    S = scores(X, L, cosine)
    np.fill_diagonal(S, -np.inf)
    expected = sum(
        logsumexp(S[i]) - S[i, (y == y[i]) & (np.arange(30) != i)].mean() for i in range(30)
    )
    settings = {"temperature": 0.7, "cosine": cosine}
    objective = ContrastiveObjective(X, label_batches(X, y, 2, rng, 1), **settings)
    assert (objective(L)[0], objective.n_terms) == (pytest.approx(expected), 30)
    monkeypatch.setattr(contrastive_batches, "_ANCHORS", 10)
    assert_gradient(ContrastiveObjective(X, label_batches(X, y, 2, rng, 1), **settings), L)


@pytest.mark.parametrize("cosine", [True, False])
def test_the_loss_from_judgements_is_weighted_info_nce(cosine):
    rng = np.random.default_rng(0)
    X, L = rng.normal(size=(7, 5)), rng.normal(size=(3, 5)) / 3
    pairs = nw.Pairs(
        [[0, 2], [0, 3], [1, 4]],
        [[0, 5], [1, 6]],
        n_samples=7,
        similar_weights=[2, 1, 1],
        dissimilar_weights=[3, 1],
    )
    batches = judgement_batches(X, judgements_of(pairs, np.arange(2, 7)), 0, rng, 1)
    objective = ContrastiveObjective(X, batches, temperature=0.7, cosine=cosine)
    S = scores(X, L, cosine)
    first = logsumexp(S[0, 2:], b=[1, 1, 1, 1.5, 1])
    second = logsumexp(S[1, 2:], b=[1, 1, 1, 1, 0.5])
    expected = (first - S[0, 2]) + (first - S[0, 3]) / 2 + (second - S[1, 4]) / 2
    assert objective(L)[0] == pytest.approx(expected)
    assert_gradient(objective, L)


def test_batches_hold_each_rows_hardest_negative_and_hide_its_other_positives(monkeypatch):
    monkeypatch.setattr(contrastive_batches, "_ANCHORS", 16)
    (X, y), rng = embeddings(200, n_classes=50), np.random.default_rng(0)
    hardest = np.where(y[:, None] == y, np.inf, cdist(X, X)).argmin(axis=1)
    pairs = nw.Pairs(np.argwhere(np.triu(y[:, None] == y, 1)), n_samples=200)
    for batches in (
        label_batches(X, y, 1, rng, 1),
        judgement_batches(X, judgements_of(pairs), 1, rng, 1),
    ):
        assert sum(batch.targets(X.dtype).sum() for batch in batches) == pytest.approx(200)
        for batch in batches:
            assert len(batch.candidates) <= 4 * len(batch.anchors)
            assert np.isin(hardest[batch.anchors], batch.candidates).all()
            negative = (batch.targets(X.dtype) == 0) & np.isfinite(batch.bias.toarray())
            assert_array_equal(negative, y[batch.anchors, None] != y[batch.candidates])


@pytest.mark.parametrize("cosine", [True, False])
@pytest.mark.parametrize(
    "supervise", [lambda y: y, lambda y: sample_pairs(y, 600), lambda y: sample_triplets(y, 600)]
)
def test_held_out_retrieval_improves(cosine, supervise):
    X, y = embeddings()
    learner = nw.EmbeddingAdapter(cosine=cosine).fit(X, supervise(y))
    assert quality(nw.Metric(np.eye(24), cosine=True)) < 0.3
    assert quality(learner.metric_) > 0.7
    assert learner.converged_
    assert (np.diff(learner.history_) <= 0).all()


def test_queries_learn_to_find_their_items():
    def task(seed):
        rng = np.random.default_rng(seed)
        items = rng.normal(size=(300, 16))
        queries = items + 0.2 * rng.normal(size=items.shape)
        queries[:, :6] = 3 * rng.normal(size=(300, 6))
        return (pd.DataFrame(rows, columns=list("abcdefghijklmnop")) for rows in (queries, items))

    def found(metric):
        queries, items = task(1)
        return (nw.NeighborIndex(metric, items).search(queries, 1).ids[:, 0] == range(300)).mean()

    relevant = np.column_stack([np.arange(200)] * 2)
    learner = nw.EmbeddingAdapter().fit_queries(*task(0), relevant, irrelevant=[[0, 1], [250, 3]])
    assert found(nw.Metric(np.eye(16), cosine=True)) < 0.3
    assert found(learner.metric_) > 0.9
    assert learner.metric_.feature_names[0] == "a"


def test_strong_regularization_keeps_the_embedding():
    X, y = embeddings()
    metric = nw.EmbeddingAdapter(regularization=1e9, cosine=False).fit(X, y).metric_
    assert_allclose(metric.matrix(), np.eye(24), atol=1e-4)


def test_directions_outside_few_rows_are_kept_as_they_are():
    X, y = embeddings(40, 100)
    metric = nw.EmbeddingAdapter().fit(X, y).metric_
    outside = np.linalg.svd(X)[2][45:]
    assert_allclose(outside @ metric.matrix(), outside, atol=1e-4)
    assert quality(metric, 100) > quality(nw.Metric(np.eye(100), cosine=True), 100) + 0.2


def test_the_first_components_lose_least():
    X, y = embeddings()
    full = nw.EmbeddingAdapter(cosine=False).fit(X, y).metric_
    short = nw.EmbeddingAdapter(6, cosine=False).fit(X, y).metric_
    assert_array_equal(short.components, full.truncate(6).components)
    assert_allclose(pdist(short.transform(X)), pdist(full.truncate(6, X).transform(X)), atol=1e-5)


def test_threads_change_nothing_and_stopping_early_warns():
    X, y = embeddings(1200)
    with pytest.warns(ConvergenceWarning):
        fits = [nw.EmbeddingAdapter(max_iter=3, n_jobs=n).fit(X, y) for n in (1, 2)]
    assert_allclose(fits[0].components_, fits[1].components_, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "judgements", "cause"),
    [
        ({}, {"relevant": [[0, 5]]}, r"relevant\[0\] = \[0, 5\] is out of range"),
        ({}, {"relevant": [[3, 0]]}, "3 queries and 5 items"),
        ({}, {"relevant": [0, 1]}, r"shape \(n, 2\)"),
        ({}, {"relevant": [], "irrelevant": [[0, 0]]}, "relevant items"),
        ({}, {"relevant": [[0, 1]], "irrelevant": [[0, 1]]}, r"\[0, 1\] is both"),
        ({"temperature": 0}, {"relevant": [[0, 1]]}, "temperature"),
        ({"n_negatives": -1}, {"relevant": [[0, 1]]}, "n_negatives"),
    ],
)
def test_bad_input_is_named(settings, judgements, cause):
    X = embeddings(8)[0]
    with pytest.raises(ValueError, match=cause):
        nw.EmbeddingAdapter(**settings).fit_queries(X[:3], X[3:], **judgements)


def test_a_querys_copy_among_the_items_is_no_negative():
    X = np.random.default_rng(0).normal(size=(7, 4))
    X[3] = X[0]
    judged = judgements_of(nw.Pairs([[0, 2], [1, 3]], n_samples=7), np.arange(2, 7))
    (batch,) = judgement_batches(X, judged, 3, np.random.default_rng(0), 1)
    hidden = np.argwhere(np.isinf(batch.bias.toarray()))
    assert [(batch.anchors[i], batch.candidates[j]) for i, j in hidden] == [(0, 3)]
