import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, load_wine, make_friedman1
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

import nearwise as nw
from nearwise._selection import auto, blend, racing, sampling, tasks
from nearwise._selection.candidates import CANDIDATES
from nearwise._selection.fitter import Fitter
from nearwise._selection.tasks import LabelTask
from nearwise._solvers.gradients import gradient_axes
from nearwise.constraints import sample_pairs
from nearwise.evaluation import retrieval_scores
from nearwise.exceptions import DataWarning


def chequerboard(n, d, seed):
    """Only two columns matter, and neither says anything alone."""
    X = np.random.default_rng(seed).normal(size=(n, d))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


@pytest.mark.parametrize("n_outputs", [1, 20])
def test_gradient_axes_agree_with_finite_differences_of_kernel_ridge(n_outputs):
    rng = np.random.default_rng(0)
    Z, Y = rng.normal(size=(30, 3)), rng.normal(size=(30, n_outputs))
    width = cdist(Z, Z).mean()
    model = KernelRidge(0.1, kernel="precomputed").fit(np.exp(-cdist(Z, Z) / width), Y - Y.mean(0))

    def predict(rows):
        return model.predict(np.exp(-cdist(rows, Z) / width)).ravel()

    J = np.array([(predict(Z + step) - predict(Z - step)) / 2e-6 for step in 1e-6 * np.eye(3)])
    values, vectors = gradient_axes(Z, Y)
    assert_allclose(vectors * values @ vectors.T / width**2, J @ J.T, rtol=1e-5)


@pytest.mark.parametrize("shape", [(60, 6), (20, 50)])
def test_the_blend_is_the_weighted_sum_of_its_candidates(shape):
    X, y = chequerboard(*shape, 0)
    named = {"raw": 0.2, "SDML (alpha 0.2)": 0.3, "LDM": 0.4, "whitened": 0.1}
    weights = {c: named[c.name] for c in CANDIDATES if c.name in named}
    fitter = Fitter(X, LabelTask(y), None)
    expected = sum(w * pdist(c.fit(fitter)[1]) ** 2 for c, w in weights.items())
    metric = blend.fit_blend(weights, Fitter, False, X, LabelTask(y))
    assert_allclose(pdist(metric.transform(X)) ** 2, expected, rtol=1e-4)


def test_a_record_says_whether_its_matrix_is_sparse():
    X, y = chequerboard(40, 4, 0)
    fitter = Fitter(X, LabelTask(y), None)
    for candidate in CANDIDATES:
        assert candidate.fit(fitter)[0].projection.metric.is_sparse == candidate.sparse


@pytest.mark.parametrize("n_components", [None, 2])
def test_it_finds_columns_that_matter_only_together(n_components):
    model = nw.AutoMetric(n_components).fit(*chequerboard(500, 15, 0))
    assert model.score(*chequerboard(500, 15, 1)) > 0.9
    assert set(np.argsort(model.metric_.feature_weights())[-2:]) == {0, 1}
    assert model.improved_ and model.summary_.startswith("Learning beat")
    board = model.leaderboard_
    assert {row["candidate"] for row in board} == {c.name for c in CANDIDATES}
    assert sum(row["weight"] for row in board) == pytest.approx(1)
    assert board[0]["gain"] > 0 and board[-1]["folds"] < board[0]["folds"]


@pytest.mark.parametrize("seed", range(3))
def test_it_says_so_when_labels_are_noise(seed):
    rng = np.random.default_rng(seed)
    model = nw.AutoMetric().fit(rng.normal(size=(150, 8)), rng.integers(2, size=150))
    assert not model.improved_
    assert model.summary_.startswith("Nothing")


def test_a_perfect_baseline_is_not_made_worse():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 3)) + 50 * y[:, None]
    model = nw.AutoMetric().fit(X[:100], y[:100])
    assert model.summary_.startswith("Nothing beat standardised")
    assert model.score(X[100:], y[100:]) == 1


def test_groups_stop_it_from_learning_who_a_row_came_from():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    y = rng.integers(2, size=60)[groups]
    X = np.hstack([rng.normal(size=(60, 6))[groups], rng.normal(size=(240, 30))])
    assert nw.AutoMetric().fit(X, y).improved_
    assert not nw.AutoMetric().fit(X, y, groups=groups).improved_
    y[:8] = 9
    marked = nw.AutoMetric().fit(X, y, groups=groups, unlabeled=9)
    assert_allclose(
        marked.components_, nw.AutoMetric().fit(X[8:], y[8:], groups=groups[8:]).components_
    )


@pytest.mark.parametrize("goal", ["classification", "retrieval"])
def test_groups_that_are_classes_validate_on_unseen_classes(goal):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(80), 5)
    X = np.hstack([4 * rng.normal(size=(80, 4))[y], np.zeros((400, 12))]) + rng.normal(
        size=(400, 16)
    )
    X /= X.std(axis=0)
    model = nw.AutoMetric(goal=goal).fit(X[:200], y[:200], groups=y[:200])
    assert model.improved_
    assert (
        model.score(X[200:], y[200:]) > retrieval_scores(X[200:], y[200:])["precision_at_1"] + 0.3
    )


def test_regression_targets():
    X, y = make_friedman1(800, n_features=20, noise=0.5, random_state=0)

    def r2(model):
        Z = model.fit(X[:400], y[:400]).transform(X)
        return KNeighborsRegressor().fit(Z[:400], y[:400]).score(Z[400:], y[400:])

    assert r2(nw.AutoMetric()) > 0.8 > 0.6 > r2(StandardScaler())
    y = np.round(y)
    assert r2(nw.AutoMetric(goal="regression")) > 0.8


def test_the_retrieval_goal_ranks_whole_classes():
    X, y = load_wine(return_X_y=True)

    def map_at_r(model):
        Z = model.fit(X[::2], y[::2]).transform(X[1::2])
        return retrieval_scores(Z, y[1::2])["map_at_r"]

    assert map_at_r(nw.AutoMetric(goal="retrieval")) > map_at_r(StandardScaler()) + 0.15


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("row", "value"), [(0, -3.4e38), (100, -3.4e38), (5, 1e140)])
def test_one_wild_cell_does_not_stop_the_learning(row, value, container):
    X, y = load_wine(return_X_y=True)
    wild = X.copy()
    wild[row, 3] = value
    model = nw.AutoMetric().fit(container(wild), y)
    assert np.isfinite([entry["loss"] for entry in model.leaderboard_]).all()
    assert model.improved_ and model.score(X, y) > 0.98  # Standardised distance scores 0.955.


@pytest.mark.parametrize(("budget", "fewest", "most"), [(1, 2, 2), (60, 3, 15)])
def test_a_time_budget_cuts_the_search_and_says_so(budget, fewest, most, monkeypatch):
    ticks = itertools.count()
    clock = type("Clock", (), {"monotonic": lambda: next(ticks)})
    for module in (auto, racing):
        monkeypatch.setattr(module, "time", clock)
    model = nw.AutoMetric(time_budget=budget, n_jobs=1).fit(*chequerboard(100, 4, 0))
    assert fewest <= len(model.leaderboard_) <= most
    assert "time budget" in model.summary_


@pytest.mark.parametrize("pairs", [False, True])
def test_many_rows_are_sampled_openly(pairs, monkeypatch):
    monkeypatch.setattr(auto, "_VALIDATION_ROWS", 100)
    monkeypatch.setattr(auto, "_TRAINING_ROWS", 150)
    X, y = load_wine(return_X_y=True)
    model = nw.AutoMetric().fit(X, sample_pairs(y, 1000) if pairs else y)
    assert "of the 178 rows" in model.summary_
    assert model.score(X, y) > 0.93


def test_wide_sparse_rows(monkeypatch):
    for module in (auto, blend):
        monkeypatch.setattr(module, "MOST_COMPONENTS", 100)
    monkeypatch.setattr(sampling, "_ENOUGH_HELD_OUT", 1)
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    signal = sparse.csr_array(rng.poisson(0.05 + 0.6 * (np.arange(20) % 2 == y[:, None])))
    X = sparse.hstack([signal, sparse.random_array((400, 1500), density=0.02, rng=rng)]).tocsr()
    assert nw.AutoMetric().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.9


def test_a_few_pairs_do_not_ruin_good_neighbours(monkeypatch):
    X, y = (part[:800] for part in load_digits(return_X_y=True))
    X = StandardScaler().fit_transform(X)

    def precision(Z):
        found = NearestNeighbors(n_neighbors=10).fit(Z).kneighbors(return_distance=False)
        return np.mean(y[found] == y[:, None])

    def learned():
        draws = (sample_pairs(y, 20, random_state=seed) for seed in range(5))
        return np.mean([precision(nw.AutoMetric().fit_transform(X, pairs)) for pairs in draws])

    assert learned() > precision(X) - 0.01
    monkeypatch.setattr(tasks, "_EVEN_TUPLES", 0)
    assert learned() < precision(X) - 0.02


def test_too_few_tuples_to_validate_warn():
    pairs = nw.Pairs([[0, 1]], [[0, 2]], n_samples=3)
    with pytest.warns(DataWarning, match="Too little to validate"):
        model = nw.AutoMetric().fit([[0, 0], [1, 20], [2, 10]], constraints=pairs)
    assert_allclose(*model.metric_.feature_weights())


def test_row_weights_are_refused_with_a_remedy():
    X, y = chequerboard(40, 3, 0)
    with pytest.raises(TypeError, match=r"AutoMetric .* no sample_weight\. Leave out"):
        nw.AutoMetric().fit(X, y, sample_weight=np.ones(40))
    assert (
        nw.AutoMetric().fit(X, y, sample_weight=None).metric_ == nw.AutoMetric().fit(X, y).metric_
    )
    assert not has_fit_parameter(nw.AutoMetric(), "sample_weight")


def test_progress_goes_to_standard_error(capsys):
    nw.AutoMetric(verbose=True).fit(*chequerboard(40, 3, 0))
    captured = capsys.readouterr()
    assert captured.out == "" and "AutoMetric: step" in captured.err
