"""The compatibility layer against what metric-learn 0.7.0 answered to the same calls."""

import importlib
import json

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.spatial.distance import cdist
from sklearn.datasets import make_spd_matrix

from nearwise.compat import metric_learn as ml
from tests.compat.ml_scenarios import ERRORS, FITS, RECORD, error_name, problem, signatures

ORIGINAL = json.loads(RECORD.read_text())


@pytest.fixture(params=["iris", "wine"])
def both(request):
    """Run a scenario: the problem, this package's learner, and the original's attributes."""
    p = problem(request.param)

    def run(name):
        ours, theirs = FITS[name](ml, p), ORIGINAL[request.param][name]
        assert set(theirs["attributes"].split()) <= set(vars(ours))
        return p, ours, {key: np.array(value) for key, value in theirs.items()}

    return run


def squared(L, tuples, i=0, j=1):
    return (((tuples[:, i] - tuples[:, j]) @ L.T) ** 2).sum(axis=1)


def divergence(L, prior):
    ratio = L.T @ L @ np.linalg.inv(prior)
    return np.trace(ratio) - np.linalg.slogdet(ratio)[1] - len(ratio)


def inverse_covariance(tuples):
    return np.linalg.inv(np.cov(np.unique(np.vstack(tuples), axis=0).T))


def assert_no_worse(objective, ours, theirs):
    mine, other = objective(ours.components_), objective(theirs["components_"])
    assert mine <= other + 1e-5 * abs(other)


@pytest.mark.parametrize("name", ORIGINAL["signatures"])
def test_methods_parameters_and_defaults(name):
    ours = signatures(getattr(ml, name))
    if name == "Constraints":  # Here the old name, num_constraints, can be passed alone.
        ours = {
            key: text.replace("n_constraints=None", "n_constraints") for key, text in ours.items()
        }
    assert ours == ORIGINAL["signatures"][name]
    module = importlib.import_module(f"{ml.__name__}.{name.split('_')[0].lower()}")
    assert getattr(module, name) is getattr(ml, name)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ERRORS)
def test_exception_types(name):
    assert ORIGINAL["errors"][name] is not None
    assert error_name(ERRORS[name], ml, problem("iris")) == ORIGINAL["errors"][name]


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("Covariance", 1e-7), ("RCA", 1e-7), ("SDML", 1e-3), ("ITML exact", 1e-3)],
)
def test_same_components(both, name, tolerance):
    p, ours, theirs = both(name)
    expected = theirs["components_"] * p.X.std(axis=0)
    assert ours.components_ * p.X.std(axis=0) == pytest.approx(
        expected, abs=tolerance * expected.max()
    )
    if "threshold_" in theirs:
        assert ours.threshold_ == pytest.approx(theirs["threshold_"], rel=tolerance)


@pytest.mark.parametrize("name", ["Covariance singular", "RCA 2", "NCA", "NCA random", "MLKR"])
def test_same_matrix(both, name):
    _, ours, theirs = both(name)
    expected = theirs["components_"].T @ theirs["components_"]
    assert ours.components_.shape == theirs["components_"].shape
    assert ours.get_mahalanobis_matrix() == pytest.approx(expected, abs=1e-4 * expected.max())


@pytest.mark.parametrize("name", ["ITML", "ITML random"])
def test_itml_objective(both, name):
    p, ours, theirs = both(name)
    d = p.X.shape[1]
    prior = np.eye(d) if name == "ITML" else make_spd_matrix(d, random_state=0)
    assert ours.bounds_ == pytest.approx(theirs["bounds_"], rel=1e-6)

    def objective(L):
        ratio = squared(L, p.pairs) / np.where(p.signs > 0, *theirs["bounds_"])
        broken = ratio[p.signs * (ratio - 1) > 0]
        return divergence(L, prior) + (broken - np.log(broken) - 1).sum()

    assert_no_worse(objective, ours, theirs)


@pytest.mark.parametrize("name", ["LSML", "LSML covariance"])
def test_lsml_objective(both, name):
    p, ours, theirs = both(name)
    prior = np.eye(p.X.shape[1]) if name == "LSML" else inverse_covariance(p.quadruplets)

    def objective(L):
        excess = np.sqrt(squared(L, p.quadruplets)) - np.sqrt(squared(L, p.quadruplets, 2, 3))
        return divergence(L, prior) + (np.maximum(excess, 0) ** 2).mean()

    assert_no_worse(objective, ours, theirs)


@pytest.mark.parametrize("name", ["MMC", "MMC diagonal"])
def test_mmc_objective(both, name):
    p, ours, theirs = both(name)

    def sums(L):
        return squared(L, p.pairs[p.signs > 0]).sum(), np.sqrt(
            squared(L, p.pairs[p.signs < 0])
        ).sum()

    if name == "MMC":
        assert sums(ours.components_)[0] == pytest.approx(sums(theirs["components_"])[0], rel=0.02)
    assert_no_worse(lambda L: sums(L)[0] / sums(L)[1] ** 2, ours, theirs)


def test_a_threshold_from_the_original_suits_diagonal_mmc_on_iris():
    p, saved = problem("iris"), ORIGINAL["iris"]["MMC diagonal"]["threshold_"]
    learner = FITS["MMC diagonal"](ml, p)
    assert learner.threshold_ == pytest.approx(saved, rel=0.25)
    assert (learner.set_threshold(saved).predict(p.pairs) == p.signs).mean() > 0.85


def test_scml_objective(both):
    p, ours, theirs = both("SCML")
    outers = np.einsum("ki,kj->ijk", p.bases, p.bases).reshape(-1, len(p.bases))

    def objective(L):
        weights = nnls(outers, (L.T @ L).ravel())[0]
        excess = 1 + squared(L, p.triplets) - squared(L, p.triplets, 0, 2)
        return np.maximum(excess, 0).mean() + 1e-5 * weights.sum()

    assert_no_worse(objective, ours, theirs)


@pytest.mark.parametrize(("name", "k", "pull"), [("LMNN", 3, 0.5), ("LMNN pull", 2, 0.8)])
def test_lmnn_objective(both, name, k, pull):
    p, ours, theirs = both(name)
    same = p.y[:, None] == p.y
    targets = np.argsort(np.where(same, cdist(p.X, p.X), np.inf))[:, 1 : k + 1]

    def objective(L):
        D = cdist(p.X @ L.T, p.X @ L.T, "sqeuclidean")
        near = np.take_along_axis(D, targets, axis=1)
        hinges = np.maximum(1 + near[:, :, None] - D[:, None], 0) * ~same[:, None]
        return pull * near.sum() + (1 - pull) * hinges.sum()

    assert_no_worse(objective, ours, theirs)
