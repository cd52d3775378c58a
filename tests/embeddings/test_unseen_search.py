import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise._learners.shared import held_out
from nearwise._learners.shared.adaptation import judged_pairs, judgements_of
from nearwise._learners.shared.held_out import Topics
from nearwise._objectives.contrastive_batches import Judgements
from nearwise.constraints import sample_pairs
from nearwise.evaluation import retrieval_scores

pytestmark = pytest.mark.filterwarnings("error")
RAW = nw.Metric(np.eye(96), cosine=True)


def catalogue(seed, n):
    """60 documents, and queries that miss each one in a way that says nothing of the others."""
    rng, about = np.random.default_rng(seed), np.arange(n) % 60
    documents, habits = rng.normal(size=(2, 60, 96))
    noise = np.random.default_rng([seed, n]).normal(size=(n, 96))
    return (documents + 2.5 * habits)[about] + 2.5 * noise, documents, about


def recall(metric, seed):
    """Recall@1 of new queries, on the first 30 documents and on the others."""
    queries, documents, about = catalogue(seed, 12_000)
    right = metric.pairwise(queries, documents).argmin(axis=1) == about
    return np.array([right[about < 30].mean(), right[about >= 30].mean()])


def fitted(seed=0, **settings):
    queries, documents, about = catalogue(seed, 2400)
    relevant = np.column_stack([np.arange(2400), about])[about < 30]
    return nw.EmbeddingAdapter(**settings).fit_queries(queries, documents, relevant)


@pytest.mark.parametrize("seed", range(4))
def test_unseen_documents_are_kept_where_a_closed_fit_loses_them(seed):
    raw, learner = recall(RAW, seed), fitted(seed)
    default = recall(learner.metric_, seed) - raw
    closed = recall(fitted(seed, closed=True).metric_, seed) - raw
    assert closed[1] < -0.1
    # The fit aims at one point, and its estimate from 30 documents can be two points out.
    assert default[1] > -0.03
    assert closed[0] > default[0] > 0.4 * closed[0]

    # What the fit says of itself is near what new queries find.
    for side, change in zip(("seen", "unseen"), default, strict=True):
        said = learner.validation_[side]["precision_at_1"]
        assert said["after"] - said["before"] == pytest.approx(change, abs=0.06)
        words = f"precision@1 went from {said['before']:.3f} to "
        assert f"{words}{said['after']:.3f}." in learner.metric_.info["summary"]


def test_a_number_is_used_as_it_is_and_closed_means_four():
    fixed, closed = fitted(regularization=4), fitted(closed=True)
    assert_array_equal(fixed.components_, closed.components_)
    assert (closed.regularization_, closed.validation_) == (4, {})
    assert "not measured" in closed.summary_
    assert fitted(regularization=50).regularization_ == 50


def test_what_carries_over_to_unseen_documents_is_learned_in_full():
    rng = np.random.default_rng(0)
    documents = rng.normal(size=(600, 96))
    queries = documents + np.where(np.arange(96) < 20, 6, 1) * rng.normal(size=(600, 96))
    learner = nw.EmbeddingAdapter().fit_queries(queries[:400], documents, np.c_[:400, :400])
    before, after = (
        (metric.pairwise(queries[400:], documents).argmin(axis=1) == range(400, 600)).mean()
        for metric in (RAW, learner.metric_)
    )
    assert after > before + 0.3
    assert list(learner.validation_) == ["unseen"]
    assert "too few examples" in learner.summary_


def test_an_embedding_that_any_change_harms_is_kept():
    # Only the angle from the origin matters here, and every strength moves the origin.
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 1.5, 60)
    documents = np.c_[np.cos(angles), np.sin(angles)]
    queries = documents * rng.uniform(0.2, 5, (60, 1))
    learner = nw.EmbeddingAdapter().fit_queries(queries, documents, np.c_[:60, :60])
    assert learner.regularization_ == np.inf
    expected = np.sqrt(2 * cdist(documents, documents[:1] + 1, "cosine"))
    assert_allclose(learner.metric_.pairwise(documents, documents[:1] + 1), expected, atol=1e-6)
    assert "kept as it is" in learner.summary_


def test_too_few_classes_are_said_not_to_be_validated():
    X, _, y = catalogue(0, 600)
    learner = nw.EmbeddingAdapter().fit(X[y < 3], y[y < 3])
    assert (learner.regularization_, learner.validation_) == (4, {})
    assert "too few separate classes" in learner.summary_


def kinds_of_relevance(rng):
    y = rng.integers(25, size=200)
    yield y
    yield judgements_of(sample_pairs(y, 300, random_state=0))
    for per_query in (1, 4):  # With four, all the queries are linked through their documents.
        judged = np.unique(
            np.c_[np.repeat(range(150), per_query), rng.integers(40, size=150 * per_query)], axis=0
        )
        pairs = judged_pairs(judged, [[0, 45]], None, (150, 50))
        yield judgements_of(pairs, np.arange(150, 200))


@pytest.mark.parametrize("most", [5, 64])
@pytest.mark.parametrize("seed", range(5))
def test_no_fold_learns_from_what_it_is_scored_on(seed, most, monkeypatch):
    monkeypatch.setattr(held_out, "_QUERIES_A_TOPIC", most)
    for relevance in kinds_of_relevance(rng := np.random.default_rng(seed)):
        for fold in Topics(relevance).folds(rng):
            askers = sought = fold.rows
            if isinstance(fold.relevance, Judgements):
                askers, sought = fold.relevance.positive.nonzero()
            new = fold.unseen.searched[(fold.unseen.marks > 0).nonzero()[1]]
            assert min(len(new), len(fold.seen.queries), len(askers)) > 0
            assert not np.isin(new, sought).any()
            for searches in (fold.seen, fold.unseen):
                assert not np.isin(searches.queries, [*askers, *sought]).any()


def test_validation_scores_are_the_usual_ones():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 3)), np.arange(120) % 9
    searches = Topics(y).folds(rng)[0].unseen
    expected = [
        retrieval_scores(X[[q]], y[[q]], np.delete(X, q, 0), np.delete(y, q))
        for q in searches.queries
    ]
    expected = [[each["precision_at_1"], each["map_at_r"]] for each in expected]
    assert_allclose(searches.scores(X[searches.rows], 1), expected)


def test_the_command_says_both_figures(run, beir):
    said = run("fit beir -o s.metric").out
    figures = run("fit beir -o s.metric --json").json()["validation"]
    for side in ("seen", "unseen"):
        assert f"On {side} documents" in said
        assert f"{figures[side]['precision_at_1']['after']:.3f}" in said
    assert "fixed at 4" in run("fit beir -o s.metric --set closed=True").out
