import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearwise.evaluation import graded_scores, retrieval_scores


@pytest.mark.parametrize("k", [1, 10, 200])
@pytest.mark.parametrize("seed", range(4))
def test_scores_are_those_of_trec_eval(seed, k, trec_eval):
    rng = np.random.default_rng(seed)
    queries, documents = rng.normal(size=(30, 4)), rng.normal(size=(120, 4))
    # Some queries have no judgement or no relevant one, and some documents are not in the corpus.
    chosen = np.argwhere(rng.random((30, 130)) < rng.choice([0, 0.01, 0.3], (30, 1)))
    grades = rng.integers(-1, 4, len(chosen))
    judged = np.where(chosen < 120, chosen, -1)

    expected = trec_eval(-cdist(queries, documents), chosen, grades, k)
    scores = graded_scores(queries, documents, judged, grades, k=k)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_tied_documents_give_the_mean_over_their_orders(trec_eval):
    judged, grades = np.array([[0, 1], [0, 3], [0, 4]]), [3, 1, 2]
    orders = [[9, *order, 0] for order in itertools.permutations([1, 2, 3])]
    each = [trec_eval(np.array([order], float), judged, grades, 3) for order in orders]
    scores = graded_scores([[0.0]], [[1.0], [2], [-2], [2], [5]], judged, grades, k=3)
    for name in each[0]:
        assert scores[name] == pytest.approx(np.mean([one[name] for one in each]))


def test_classes_as_judgements_give_the_scores_of_classes():
    Z, y = np.random.default_rng(0).integers(3, size=(90, 3)), np.arange(90) % 4
    judged = np.argwhere(y[:30, None] == y[30:])
    expected = retrieval_scores(Z[:30], y[:30], Z[30:], y[30:])
    assert graded_scores(Z[:30], Z[30:], judged) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("judged", "grades", "cause"),
    [
        ([[0, 3]], None, "2 queries and 3 documents"),
        ([[-1, 0]], None, "numbered from 0"),
        ([[0, 1], [0, 1]], None, "twice"),
        ([0, 1], None, r"shape \(n, 2\)"),
        ([[0, 1]], [np.nan], "finite"),
    ],
)
def test_bad_judgements_are_named(judged, grades, cause):
    with pytest.raises(ValueError, match=cause):
        graded_scores(np.eye(3)[:2], np.eye(3), judged, grades)


@pytest.mark.parametrize("seed", range(3))
def test_an_excluded_document_is_ranked_as_if_it_were_not_there(seed, trec_eval):
    rng = np.random.default_rng(seed)
    documents = rng.normal(size=(60, 3))
    # Each query is a document too, as in BEIR's ArguAna, and so would be its own top hit.
    queries, own = documents[:20], np.where(np.arange(20) % 5, np.arange(20), -1)
    judged = np.argwhere((rng.random((20, 60)) < 0.1) & (np.arange(60) != own[:, None]))
    similarities = np.where(np.arange(60) == own[:, None], -1e9, -cdist(queries, documents))
    expected = trec_eval(similarities, judged, np.ones(len(judged), int), 5)
    scores = graded_scores(queries, documents, judged, k=5, exclude=own)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert scores["mrr"] > graded_scores(queries, documents, judged, k=5)["mrr"]
