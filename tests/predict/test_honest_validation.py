"""Copies, groups, rare classes and given metrics must not make a predictor look too good."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

import nearwise as nw
from nearwise._core.copies import originals
from nearwise.evaluation import cross_validate, prediction_scores
from nearwise.exceptions import DataWarning


def noise(n, width=6, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, width)), rng.permutation(n) % 2


def test_repeated_rows_give_about_the_same_answers(classifier, patients):
    (X, y, _), new = patients(600, 0), patients(1000, 1)[0]
    again = np.r_[:600, :200]
    repeated = nw.NeighborClassifier().fit(X[again], y[again])
    before, after = classifier.predict_proba(new), repeated.predict_proba(new)
    assert np.abs(after - before).mean() < 0.04
    assert (after > 0.99).sum() <= (before > 0.99).sum() + 30
    np.testing.assert_array_equal(repeated.out_of_fold_[600:], repeated.out_of_fold_[:200])


def test_equal_rows_of_a_small_grid_are_evidence_and_not_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(400, 2))
    y = rng.random(400) < np.where(X[:, 0], 0.9, 0.2)
    shares = nw.NeighborClassifier().fit(X, y).predict_proba([[0, 0], [1, 0]])[:, 1]
    np.testing.assert_allclose(shares, [0.2, 0.9], atol=0.07)


@pytest.mark.parametrize("random_labels", [False, True])
def test_rows_of_a_few_categories_that_meet_by_chance_are_no_copies(random_labels):
    rng = np.random.default_rng(0)
    codes = rng.integers(5, size=(400, 5 if random_labels else 3))
    y = rng.integers(2, size=400) if random_labels else codes[:, 0] % 2
    first = originals(np.eye(5)[codes].reshape(400, -1), y, np.ones(400, bool))
    assert len(np.unique(codes, axis=0)) < 390
    assert (first == np.arange(400)).all()


def test_copies_do_not_narrow_the_kernel_classifiers_bandwidth(patients):
    (X, y, _), again = patients(300, 0), np.r_[:300, :300]
    once, twice = (nw.KernelKNNClassifier().fit(X[r], y[r]) for r in (again[:300], again))
    assert twice.bandwidth_ == pytest.approx(once.bandwidth_)


def test_cross_validation_keeps_copies_in_one_fold():
    X, y = noise(100)
    frame = pd.DataFrame(np.tile(X, (3, 1))).add_prefix("x").assign(id=np.arange(300))
    learner = nw.Baseline(encoder=nw.TableEncoder(ignore=["id"]))
    assert cross_validate(learner, frame, np.tile(y, 3)).mean["precision_at_1"] < 0.65
    scores = prediction_scores(nw.NeighborClassifier(), np.tile(X, (3, 1)), np.tile(y, 3), cv=2)
    assert scores["scores"]["auc"] < 0.65


def test_a_patients_visits_do_not_validate_each_other():
    X, y = noise(40)
    groups = np.arange(200) // 5
    visits, y = X[groups] + noise(200, seed=1)[0] / 50, y[groups]
    leaky = nw.NeighborClassifier().fit(visits, y)
    fair = nw.NeighborClassifier().fit(visits, y, groups=groups)
    assert metrics.brier_score_loss(y, leaky.out_of_fold_[:, 1]) < 0.05
    assert metrics.brier_score_loss(y, fair.out_of_fold_[:, 1]) > 0.18


@pytest.mark.parametrize("given", ["nothing", "learner", "metric"])
def test_a_distance_that_memorised_random_labels_gives_no_confidence(given):
    X, y = noise(120, 60)
    metric = {"nothing": None, "learner": nw.NCA(), "metric": nw.NCA().fit(X, y).metric_}[given]
    model = nw.NeighborClassifier(metric).fit(X, y)
    assert model.predict_proba(noise(200, 60, 1)[0]).max(axis=1).mean() < 0.68


def test_a_metric_is_known_to_have_seen_rows_by_their_contents():
    X, y = noise(120, 60)
    model = nw.NeighborClassifier(nw.LFDA().fit(X, y).metric_).fit(X[:0:-1], y[:0:-1])
    assert np.mean(model.out_of_fold_.argmax(axis=1) == y[:0:-1]) < 0.62
    assert model.predict_proba(noise(200, 60, 1)[0]).max(axis=1).mean() < 0.68
    assert model.holds(X[:3]).tolist() == [False, True, True]


def test_a_metric_that_cannot_be_learned_again_gives_no_confidence_either():
    X, y = noise(120, 60)
    pairs = nw.Pairs(
        np.argwhere(np.triu(y[:, None] == y, 1)), np.argwhere(y[:, None] < y), n_samples=120
    )
    metric = nw.SDML().fit(X, pairs).metric_
    assert np.mean(nw.NeighborClassifier(metric).fit(X, y).out_of_fold_.argmax(axis=1) == y) < 0.62


def test_a_rare_class_is_found_and_keeps_its_rate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = rng.random(3000) < 0.6 * (X[:, 0] > 1.7)
    shares = nw.NeighborClassifier().fit(X[:700], y[:700]).predict_proba(X[700:])[:, 1]
    assert metrics.roc_auc_score(y[700:], shares) > 0.95
    assert shares.mean() == pytest.approx(y[:700].mean(), rel=0.3)


def test_swapped_labels_are_the_suspects():
    X = noise(200)[0]
    y = X[:, 0] > 0
    swapped = np.flatnonzero(np.abs(X[:, 0]) > 1)[:5]
    y[swapped] ^= True
    suspects = nw.NeighborClassifier().fit(X, y).suspects()
    assert set(suspects["row"][:5]) == set(swapped)
    assert (suspects["label"] != suspects["expected"]).all()
    assert len(suspects) < 10


@pytest.mark.parametrize("slips", [[7], [7, 90, 200]])
def test_wild_labels_that_nothing_explains_are_set_aside_and_listed(slips):
    X = noise(300, 2)[0]
    y = np.where(np.isin(np.arange(300), slips), 99999, X[:, 0])
    with pytest.warns(DataWarning, match="set aside, in the rows? '7'"):
        model = nw.NeighborRegressor().fit(X, y)
    assert model.score(X + 0.01, X[:, 0]) > 0.99
    assert set(model.suspects()["row"][: len(slips)]) == set(slips)


@pytest.mark.parametrize("fires", [[48_000, 51_000, 50_500, 53_000], [20_000, 80_000]])
def test_rare_large_labels_that_a_column_explains_are_learned(fires):
    rng = np.random.default_rng(0)
    x, is_fire = rng.uniform(0, 10, 400), np.arange(400) < len(fires)
    X = pd.DataFrame({"x": x, "kind": np.where(is_fire, "fire", "glass")})
    y = np.r_[fires, (200 + 20 * x + rng.normal(0, 10, 400))[len(fires) :]]
    model = nw.NeighborRegressor().fit(X, y)
    assert model.predict({"x": [5.0], "kind": ["fire"]})[0] == pytest.approx(50_000, rel=0.35)
    glass = model.predict_columns({"x": np.arange(1.0, 10), "kind": ["glass"] * 9})
    np.testing.assert_allclose(glass["prediction"], 200 + 20 * np.arange(1, 10), rtol=0.1)
    assert np.median(glass["high"] - glass["low"]) < 100


def test_a_lone_large_label_is_kept_if_its_row_is_as_large():
    rng = np.random.default_rng(0)
    area = np.r_[2000, rng.uniform(50, 150, 99)]
    model = nw.NeighborRegressor().fit(area[:, None], 1000 * area + rng.normal(0, 3000, 100))
    assert model.predict([[2000], [100]]) == pytest.approx([2e6, 1e5], rel=0.2)


def test_classes_of_one_row_can_still_be_predicted():
    X = np.eye(6)
    model = nw.NeighborClassifier().fit(X, list("abcdef"))
    assert model.predict(0.9 * X).tolist() == list("abcdef")


def test_scores_match_scikit_learns(classifier, regressor, patients, houses):
    new, y, _ = patients(500, 2)
    shares, found = classifier.predict_proba(new), prediction_scores(classifier, new, y, cv=None)
    expected = {
        "accuracy": classifier.score(new, y),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, classifier.predict(new)),
        "auc": metrics.roc_auc_score(y, shares[:, 1]),
        "brier": metrics.brier_score_loss(y == "well", shares[:, 1]),
        "log_loss": metrics.log_loss(y, shares),
    }
    assert {name: found["scores"][name] for name in expected} == pytest.approx(expected)
    observed, stated = calibration_curve(y == "well", shares[:, 1], n_bins=10, strategy="uniform")
    lines = pd.DataFrame(found["calibration"])
    np.testing.assert_allclose(lines[["observed", "stated"]].T, [observed, stated])

    new, price = houses(500, 2)
    scores = prediction_scores(regressor, new, price, cv=None, coverage=0.7)["scores"]
    low, high = regressor.predict_interval(new, 0.7).T
    assert scores["r2"] == pytest.approx(regressor.score(new, price))
    assert scores["coverage"] == np.mean((low <= price) & (price <= high))
