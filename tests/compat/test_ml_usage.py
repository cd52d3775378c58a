"""The compatibility layer as scripts use it: tuples, preprocessors, thresholds and searches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.metrics import fbeta_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import nearwise as nw
from nearwise.compat import metric_learn as ml
from nearwise.compat.metric_learn.constraints import wrap_pairs
from nearwise.exceptions import DataWarning
from tests.compat.ml_scenarios import problem
from tests.test_conformance import odd

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

P = problem("iris")
ON_POINTS = ["Covariance", "LFDA", "LMNN", "MLKR", "NCA", "RCA"]
ON_POINTS += [name for name in ml.__all__ if name.endswith("_Supervised")]
A, B, C, D = ml.Constraints(P.y).positive_negative_pairs(60, random_state=0)
ON_TUPLES = {
    **dict.fromkeys(("ITML", "MMC", "SDML"), (P.indices, P.signs)),
    "LSML": (np.column_stack([A, B, C, D]),),
    "SCML": (ml.Constraints(P.y).generate_knntriplets(P.X, 1, 1),),
}


def make(name, **settings):
    learner = getattr(ml, name)(**settings)
    return learner.set_params(random_state=0) if hasattr(learner, "random_state") else learner


@pytest.mark.parametrize("name", [*ON_POINTS, *ON_TUPLES])
def test_indices_with_a_preprocessor_equal_points(name):
    indices, *labels = ON_TUPLES.get(name, (np.arange(150), P.y))
    expected = make(name).fit(P.X[indices], *labels)
    for source in (P.X, P.X.tolist(), pd.DataFrame(P.X), sparse.csr_array(P.X), lambda i: P.X[i]):
        learner = clone(make(name, preprocessor=source)).fit(indices, *labels)
        assert_allclose(learner.transform([3, 5]), expected.transform(P.X[[3, 5]]), atol=1e-6)
        assert_allclose(learner.pair_distance(P.indices), expected.pair_distance(P.pairs), 1e-6)


@pytest.mark.parametrize("name", [*ON_POINTS, *ON_TUPLES])
def test_every_view_of_the_metric_agrees(name):
    indices, *labels = ON_TUPLES.get(name, (np.arange(150), P.y))
    learner = pickle.loads(pickle.dumps(make(name, preprocessor=P.X).fit(indices, *labels)))
    u, v = P.pairs[:, 0], P.pairs[:, 1]
    expected = np.sqrt(((u - v) @ learner.get_mahalanobis_matrix() * (u - v)).sum(axis=1))
    assert_allclose(np.linalg.norm(learner.transform(u) - learner.transform(v), axis=1), expected)
    assert_allclose(learner.pair_score(P.pairs), -expected)
    with pytest.warns(FutureWarning):
        assert_allclose(learner.score_pairs(P.pairs), expected)
    metric = learner.get_metric()
    learner.components_ *= 0
    assert metric(u[0], v[0]) == pytest.approx(expected[0])
    assert metric(u[0], v[0], squared=True) == pytest.approx(expected[0] ** 2)
    assert not hasattr(clone(learner), "components_")


@pytest.mark.parametrize("name", ON_POINTS)
def test_point_learners_in_a_pipeline(name):
    model = make_pipeline(make(name), KNeighborsClassifier(3))
    assert cross_val_score(model, pd.DataFrame(P.X), P.y, cv=3, error_score="raise").mean() > 0.85


@pytest.mark.parametrize("name", ON_TUPLES)
def test_tuple_learners_in_a_search(name):
    scorings = [None, "roc_auc", "f1"] if len(ON_TUPLES[name]) == 2 else [None]
    for scoring in scorings:
        learner = make(name, preprocessor=P.X)
        search = GridSearchCV(learner, {"verbose": [False]}, scoring=scoring, error_score="raise")
        assert search.fit(*ON_TUPLES[name]).best_score_ > 0.7


@pytest.mark.parametrize(
    "kind",
    [
        *("wide", "constant columns", "collinear columns", "duplicate rows", "one-member class"),
        *("four rows", "label among the features", "classes are points", "booleans"),
    ],
)
@pytest.mark.parametrize("name", ON_POINTS)
def test_odd_data(name, kind):
    X, y = odd(kind)
    X = X[:, :40]
    for settings in ({}, {"n_components": 1}) if hasattr(make(name), "n_components") else ({},):
        Z = make(name, **settings).fit_transform(X, y)
        assert np.isfinite(Z).all()
        assert pdist(Z).max() > 0


@pytest.mark.parametrize("factors", [1e-8, 1e8, np.logspace(-8, 8, 4)])
@pytest.mark.parametrize("name", ON_POINTS)
def test_extreme_units(name, factors):
    Z = make(name).fit_transform(P.X * factors, P.y)
    assert np.isfinite(Z).all()
    assert pdist(Z).max() > 0


def test_wide_data_is_solved_in_its_span_without_loss():
    X = np.random.default_rng(0).normal(size=(8, 12))
    pairs = nw.Pairs([[0, 1], [2, 3]], [[4, 5], [6, 7], [0, 7]], n_samples=8)
    learner = ml.ITML(tol=1e-7).fit(X[pairs.indices], pairs.is_similar, bounds=[2, 60])
    # More rows, which are in no pair, keep the native learner in all twelve dimensions.
    padded = nw.Pairs(pairs.similar, pairs.dissimilar, n_samples=20)
    L = (
        nw.ITML(bounds=(2, 60), scale=False, tol=1e-11)
        .fit(np.r_[X, np.eye(12)], padded)
        .components_
    )
    assert_allclose(learner.get_mahalanobis_matrix(), L.T @ L, atol=1e-4)


@pytest.mark.parametrize("strategy", ["accuracy", "f_beta", "max_tpr", "max_tnr"])
def test_no_threshold_beats_the_calibrated_one(strategy):
    settings = {"strategy": strategy, "min_rate": 0.97, "beta": 2}
    learner = ml.ITML().fit(P.pairs, P.signs, calibration_params=settings)
    distances, similar = learner.pair_distance(P.pairs), P.signs > 0

    def quality(accepted):
        tpr, tnr = accepted[similar].mean(), 1 - accepted[~similar].mean()
        if strategy == "f_beta":
            return fbeta_score(similar, accepted, beta=2)
        return {
            "accuracy": (accepted == similar).mean(),
            "max_tpr": tpr * (tnr >= 0.97),
            "max_tnr": tnr * (tpr >= 0.97),
        }[strategy]

    best = max(quality(distances <= cut) for cut in distances)
    assert quality(learner.predict(P.pairs) > 0) == pytest.approx(best)
    assert learner.score(P.pairs, P.signs) == roc_auc_score(P.signs, -distances)
    assert (learner.set_threshold(1e9).predict(P.pairs) == 1).all()


def test_comparisons_are_scored_by_their_margin():
    scml, lsml = make("SCML").fit(P.triplets), make("LSML").fit(P.quadruplets)
    for learner, tuples, far in ((scml, P.triplets, [0, 2]), (lsml, P.quadruplets, [2, 3])):
        margins = learner.pair_distance(tuples[:, far]) - learner.pair_distance(tuples[:, :2])
        assert_allclose(learner.decision_function(tuples), margins)
        assert_array_equal(learner.predict(tuples), np.sign(margins))
        assert learner.score(tuples) == pytest.approx((margins > 0).mean())
    assert scml.predict(P.triplets[:1, [0, 1, 1]]) == -1
    assert lsml.predict(P.quadruplets[:1, [0, 1, 0, 1]]) == 0


def test_a_weight_of_two_is_a_repeated_quadruplet():
    weights = np.arange(len(P.quadruplets)) % 3
    weighted = ml.LSML(prior=9 * np.eye(4)).fit(P.quadruplets, weights)
    repeated = ml.LSML(prior=9 * np.eye(4)).fit(np.repeat(P.quadruplets, weights, axis=0))
    assert_allclose(weighted.components_, repeated.components_, atol=1e-4)
    assert_allclose(weighted.w_, weights / weights.sum())


@pytest.mark.parametrize("name", ["ITML", "MMC", "SDML"])
def test_a_supervised_twin_is_its_learner_on_drawn_pairs(name):
    drawn = ml.Constraints(P.y).positive_negative_pairs(180, random_state=0)
    expected = make(name).fit(*wrap_pairs(P.X, drawn)).components_
    assert_allclose(make(f"{name}_Supervised").fit(P.X, P.y).components_, expected)


def test_lfda_is_the_native_learner_without_scaling_or_shrinkage():
    expected = nw.LFDA(n_neighbors=3, shrinkage=0, scale=False).fit(P.X, P.y).components_
    assert_allclose(abs(ml.LFDA().fit(P.X, P.y).components_) * np.sqrt(150), abs(expected), 1e-6)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("LMNN", "k", "n_neighbors"),
        ("RCA_Supervised", "num_chunks", "n_chunks"),
        *((name, "convergence_threshold", "tol") for name in ("ITML", "MMC", "MMC_Supervised")),
        *(
            (f"{name}_Supervised", "num_constraints", "n_constraints")
            for name in ON_TUPLES
            if name != "SCML"
        ),
    ],
)
def test_old_names_still_work_and_warn(name, old, new):
    with pytest.warns(FutureWarning, match=new):
        learner = make(name, **{old: 5})
    assert getattr(clone(learner), new) == 5
    with pytest.warns(FutureWarning, match=new):
        assert getattr(clone(learner.set_params(**{old: 6})), new) == 6


def test_constraints_give_all_that_exist_and_follow_the_global_seed():
    small = ml.Constraints([0, 0, -1, 1, 1])
    with pytest.warns(UserWarning, match="Only"):
        assert [len(part) for part in small.positive_negative_pairs(9)] == [4, 4, 8, 8]
        assert [len(part) for part in small.positive_negative_pairs(9, True)] == [4] * 4
    with pytest.warns(FutureWarning):
        assert sorted(small.chunks(num_chunks=2)) == [-1, 0, 0, 1, 1]
    draws = []
    for _ in range(2):
        np.random.seed(1)  # noqa: NPY002
        draws.append(ml.Constraints(P.y).positive_negative_pairs(20))
    assert_array_equal(*draws)


def test_unbounded_mmc_is_regularised_openly():
    with pytest.warns(DataWarning, match="no optimum"):
        learner = make("MMC_Supervised").fit(np.c_[P.X, P.y], P.y)
    assert np.linalg.matrix_rank(learner.components_) == 5
