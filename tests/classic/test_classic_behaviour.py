"""LMNN's active set, and the settings and errors of the classic learners."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
from nearwise._core.nearest import class_neighbors
from nearwise._objectives import margin
from nearwise.constraints import sample_pairs, sample_quadruplets, sample_triplets
from nearwise.exceptions import DataWarning

ITERATIVE = ["LMNN", "ITML", "MMC", "LSML", "SCML"]
ALL = [*ITERATIVE, "LFDA", "DMLMJ"]
X, Y = load_wine(return_X_y=True)


def noisy_classes(n, seed=0):
    """Two columns that tell three classes apart, and eight of noise."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    Z = rng.normal(size=(n, 10)) + 3.5 * np.eye(3, 10, -1)[y]
    return Z / Z.std(axis=0), y


@pytest.mark.parametrize("stored", [0, 2000, 2**25])
@pytest.mark.parametrize("apart", [0, 1e4])  # Far clusters need the search in double precision.
@pytest.mark.parametrize("seed", range(3))
def test_impostor_loss_equals_the_sum_over_all_triples(monkeypatch, stored, apart, seed):
    monkeypatch.setattr(margin, "_STORED_CANDIDATES", stored)
    monkeypatch.setattr(margin, "_BLOCK_ROWS", 32)
    monkeypatch.setattr(margin, "_PART_ROWS", 60)
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(range(5), [1, 2, 40, 110, 97]))
    Z = rng.normal(size=(250, 4)) + apart * rng.integers(2, size=(250, 1))
    targets, L = class_neighbors(Z, y, 3, 0)[0].indices, rng.normal(size=(3, 4))

    def naive(L):
        D = cdist(Z @ L.T, Z @ L.T, "sqeuclidean")
        i, t = np.nonzero(targets >= 0)
        near = D[i, targets[i, t]]
        return (
            0.3 * near.sum()
            + 0.7 * (np.maximum(1 + near[:, None] - D[i], 0) * (y[i, None] != y)).sum()
        )

    loss = margin.ImpostorLoss(Z, y, targets, 0.7, n_jobs=2)
    loss.refresh(L)
    value, gradient = loss(L)
    assert value == pytest.approx(naive(L), rel=1e-9)
    step = 1e-7 * rng.normal(size=L.shape)
    assert 2 * np.vdot(gradient, step) == pytest.approx(naive(L + step) - naive(L - step), rel=1e-3)


def test_lmnn_does_not_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr(margin, "_PART_ROWS", 100)
    one, two = (nw.LMNN(n_jobs=n_jobs).fit(*noisy_classes(600)) for n_jobs in (1, 2))
    assert_array_equal(one.components_, two.components_)


@pytest.mark.parametrize("name", ALL)
def test_two_components_find_the_informative_columns(name):
    learner = getattr(nw, name)(2).fit(*noisy_classes(400))
    assert (learner.components_[:, :2] ** 2).sum() > 0.8 * (learner.components_**2).sum()
    assert learner.score(*noisy_classes(400, seed=1)) > 0.85


@pytest.mark.parametrize("sample", [sample_pairs, sample_triplets, sample_quadruplets])
@pytest.mark.parametrize("name", [*ITERATIVE, "DMLMJ"])
def test_constraints_of_each_kind_beat_euclidean_distance(name, sample):
    (Z, y), (new, labels) = noisy_classes(300), noisy_classes(300, seed=1)
    held_out = sample_triplets(labels, 2000)
    a, b, c = new[held_out.indices.T]
    before = np.mean(np.linalg.norm(a - b, axis=1) < np.linalg.norm(a - c, axis=1))
    assert getattr(nw, name)().fit(Z, sample(y, 500)).score(new, held_out) > before + 0.01


@pytest.mark.parametrize("name", ITERATIVE)
def test_an_unfinished_fit_warns_and_reports(name, capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        learner = getattr(nw, name)(max_iter=2, verbose=True).fit(X, Y)
    assert (learner.converged_, learner.n_iter_) == (False, 2)
    assert learner.history_[-1] < learner.history_[0]
    assert name in capsys.readouterr().err


@pytest.mark.parametrize("name", ["ITML", "LSML"])
def test_strong_regularization_returns_the_prior(name):
    prior = np.linalg.inv(np.cov(X.T))
    learner = getattr(nw, name)(prior=prior, regularization=1e9).fit(X, Y)
    assert_allclose(pdist(learner.transform(X)), pdist(X, "mahalanobis", VI=prior), rtol=1e-4)


def test_lmnn_starts_from_the_users_map():
    init = np.eye(13)[[6, 9]]
    learner = nw.LMNN(init=init, regularization=1e9).fit(X, Y)
    assert np.corrcoef(pdist(learner.transform(X)), pdist(X @ init.T))[0, 1] > 0.9999


def test_itml_bounds_are_percentiles_of_squared_distances():
    expected = np.percentile(pdist(X / X.std(axis=0), "sqeuclidean"), [5, 95])
    assert_allclose(nw.ITML().fit(X, Y).bounds_, expected, rtol=0.05)


@pytest.mark.parametrize("name", ["LFDA", "DMLMJ"])
def test_a_singular_scatter_is_shrunk_openly(name):
    with pytest.warns(DataWarning, match="singular"):
        learner = getattr(nw, name)(shrinkage=0).fit(np.c_[X, Y], Y)
    assert learner.shrinkage_ > 0


@pytest.mark.parametrize("diagonal", [False, True])
def test_unbounded_mmc_says_so(diagonal):
    with pytest.raises(nw.UnboundedProblemError, match="regularization"):
        nw.MMC(regularization=0, diagonal=diagonal).fit(np.c_[X, Y], Y)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LMNN", {"push": 0}),
        ("LMNN", {"init": "pca"}),
        ("LMNN", {"init": np.zeros((2, 13))}),
        ("LMNN", {"n_neighbors": None}),
        ("LMNN", {"regularization": "auto"}),
        ("ITML", {"regularization": 0}),
        ("ITML", {"bounds": (0, 1)}),
        ("ITML", {"bounds": 3}),
        ("ITML", {"solver": "newton"}),
        ("ITML", {"n_constraints": "all"}),
        ("ITML", {"prior": np.ones((13, 13))}),
        ("LSML", {"regularization": 0}),
        ("LSML", {"prior": "random"}),
        ("LSML", {"tol": None}),
        ("MMC", {"diagonal": "yes"}),
        ("MMC", {"max_iter": None}),
        ("SCML", {"alpha": -1}),
        ("SCML", {"basis": np.eye(3)}),
        ("SCML", {"basis": np.zeros((3, 13))}),
        ("SCML", {"n_bases": 0}),
        ("LFDA", {"embedding": "best"}),
        ("LFDA", {"shrinkage": 2}),
        ("DMLMJ", {"shrinkage": "some"}),
        ("DMLMJ", {"n_neighbors": "3"}),
    ],
)
def test_a_bad_setting_is_named(name, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        getattr(nw, name)(**settings).fit(X, Y)


def test_scml_says_when_its_penalty_removes_every_basis():
    with pytest.warns(DataWarning, match="every basis"):
        learner = nw.SCML(alpha=1e3).fit(X, Y)
    assert_array_equal(learner.components_, nw.SCML(alpha=0).fit(X, Y).components_)


@pytest.mark.parametrize("name", ["LMNN", "MMC", "LSML", "SCML", "DMLMJ"])
def test_one_kind_of_pair_is_not_enough(name):
    with pytest.raises(ValueError, match="both similar and dissimilar"):
        getattr(nw, name)().fit(X, nw.Pairs([[0, 1], [2, 3]], n_samples=len(X)))
