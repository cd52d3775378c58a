import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from nearwise import evaluation
from nearwise._core import nearest
from nearwise._solvers.threshold import best_threshold
from nearwise.constraints import sample_pairs, sample_triplets
from nearwise.evaluation import _retrieval

X, Y = load_wine(return_X_y=True)


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize("n_classes", [2, 25])
def test_retrieval_scores_agree_with_a_full_sort(own, n_classes, monkeypatch):
    monkeypatch.setattr(nearest, "_RANKED_AT_ONCE", 400)
    rng, k = np.random.default_rng(0), 5
    Z, y = rng.normal(size=(160, 3)), rng.integers(n_classes, size=160)
    arguments = (Z, y) if own else (Z[:40], y[:40], Z[40:], y[40:])
    rows = []
    for i in range(160 if own else 40):
        others = np.delete(np.arange(160), i) if own else np.arange(40, 160)
        distance, relevant = cdist(Z[[i]], Z[others])[0], y[others] == y[i]
        hits, R = relevant[np.argsort(distance)], relevant.sum()
        if R:
            average = sum(hits[: r + 1].mean() for r in range(R) if hits[r]) / R
            ndcg = metrics.ndcg_score([relevant], [-distance], k=k)
            top = hits[:k]
            first = 1 / (hits.argmax() + 1)
            rows.append([hits[0], top.mean(), top.sum() / R, top.any(), average, first, ndcg])
    expected = np.mean(rows, axis=0)
    assert_allclose(list(evaluation.retrieval_scores(*arguments, k=k).values()), expected)
    assert_allclose(evaluation.precision_curve(*arguments, k=k)[[0, -1]], expected[:2])


@pytest.mark.parametrize(("n", "tolerance"), [(100, 1e-12), (400, 0.01)])
def test_pair_auc_is_exact_or_a_close_sample(n, tolerance):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 2 * n, p=[0.7, 0.2, 0.1])
    Z = rng.normal(size=(2 * n, 2)) + y[:, None]
    exact = metrics.roc_auc_score((y[:n, None] == y[n:]).ravel(), -cdist(Z[:n], Z[n:]).ravel())
    assert abs(_retrieval.Ranking(Z[:n], y[:n], Z[n:], y[n:]).pair_auc() - exact) < tolerance


def test_cross_validation_agrees_with_scikit_learn():
    cv = StratifiedKFold(4, shuffle=True, random_state=0)
    result = evaluation.cross_validate(StandardScaler(), X, Y, cv=cv)
    peer = cross_val_score(make_pipeline(StandardScaler(), KNeighborsClassifier(3)), X, Y, cv=cv)
    assert_allclose(result.scores["knn_accuracy"], peer)
    assert result.std["knn_accuracy"] == pytest.approx(peer.std(ddof=1))
    assert result.precision_curves.shape == (4, 10)
    cv = KFold(3, shuffle=True, random_state=0)
    result = evaluation.cross_validate(None, X[:, 1:], X[:, 0], cv=cv)
    peer = cross_val_score(KNeighborsRegressor(3), X[:, 1:], X[:, 0], cv=cv)
    assert_allclose(result.scores["knn_r2"], peer)


class Spy(TransformerMixin, BaseEstimator):
    """Refuses a mix of rows from groups that it has and has not seen."""

    def fit(self, X, y, groups=None):
        assert_allclose(groups, X[:, 0])
        self.seen_ = groups
        return self

    def transform(self, X):
        known = np.isin(X[:, 0], self.seen_)
        assert not known.any() or len(X) == len(self.seen_)
        return X


def test_groups_stay_whole_and_reach_the_learner():
    groups = np.arange(len(X)) // 4
    rows = np.column_stack([groups, X])
    assert len(evaluation.cross_validate(Spy(), rows, Y, groups=groups).fit_seconds) == 5
    with pytest.raises(ValueError, match="group on both sides"):
        evaluation.cross_validate(None, rows, Y, groups=groups, cv=[([0, 60, 170], [1])])


@pytest.mark.parametrize("split", ["rows", "tuples"])
def test_random_marks_score_at_chance_and_real_ones_above(split):
    shuffled = np.random.default_rng(0).permutation(Y)
    learners = {"raw": None, "learned": nw.LDM()}
    for sample, name in ((sample_pairs, "pair_auc"), (sample_triplets, "tuple_accuracy")):
        real = evaluation.compare(learners, X, sample(Y, 2000), cv=3, split=split)
        assert real["learned"].mean[name] > real["raw"].mean[name] + 0.05
    noise = evaluation.cross_validate(nw.LDM(), X, sample_pairs(shuffled, 2000), split=split)
    assert abs(noise.mean["pair_auc"] - 0.5) < 0.06


def test_tuple_scores_by_hand():
    Z = [[0], [1], [3], [-1]]
    triplets = nw.Triplets([[0, 1, 2], [0, 2, 1], [0, 1, 3]], n_samples=4, weights=[2, 1, 1])
    assert evaluation.tuple_margins(Z, triplets).tolist() == [2, -2, 0]
    assert evaluation.tuple_score(Z, triplets) == 2.5 / 4
    assert evaluation.tuple_score(Z, nw.Pairs([[1, 2]], [[0, 1], [0, 2]], n_samples=4)) == 0.5


@pytest.mark.parametrize("seed", range(4))
def test_thresholds_are_the_best_of_all_cuts(seed):
    rng = np.random.default_rng(seed)
    alike = rng.random(60) < 0.4
    distances, weights = np.round(rng.random(60) + 0.5 * ~alike, 1), rng.random(60)

    def rates(cut):
        arguments, weighted = (alike, distances <= cut), {"sample_weight": weights}
        precision, recall, f, _ = metrics.precision_recall_fscore_support(
            *arguments, beta=2, average="binary", zero_division=0, **weighted
        )
        return {
            "accuracy": metrics.accuracy_score(*arguments, **weighted),
            "f_beta": f,
            "min_precision": recall if precision >= 0.8 else -1,
            "min_recall": -cut_above(cut) if recall >= 0.8 else -np.inf,
        }

    def cut_above(cut):
        return weights[~alike & (distances <= cut)].sum()

    every = [rates(cut) for cut in [-1, *np.unique(distances)]]
    for strategy in every[0]:
        cut = best_threshold(distances, alike, strategy, weights=weights, beta=2, min_rate=0.8)
        assert rates(cut)[strategy] == pytest.approx(max(rate[strategy] for rate in every))


def test_pair_classifier_holds_its_rate_on_new_rows():
    train, test = sample_pairs(Y[::2], 800), sample_pairs(Y[1::2], 800)
    model = nw.PairClassifier(nw.LDM(), strategy="min_recall", min_rate=0.9).fit(X[::2], train)
    assert model.predict(X[1::2], test.similar).mean() > 0.8
    assert model.score(X[1::2], test) > nw.PairClassifier().fit(X[::2], train).score(X[1::2], test)
    assert metrics.brier_score_loss(test.is_similar, model.predict_proba(X[1::2], test)[:, 1]) < 0.1
    grid = {"strategy": ["accuracy", "f_beta"]}
    search = GridSearchCV(nw.PairClassifier(), grid, cv=KFold(2, shuffle=True, random_state=0))
    assert search.fit(X[::2], train).best_score_ > 0.6


def test_an_unreachable_precision_is_refused():
    pairs = nw.Pairs([[0, 2]], [[0, 1]], n_samples=3)
    with pytest.raises(ValueError, match=r"the best is 0\.5"):
        nw.PairClassifier(strategy="min_precision", min_rate=0.9).fit([[0], [1], [2]], pairs)
