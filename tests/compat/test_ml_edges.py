"""Unusual settings and labels that metric-learn accepts, and the warnings that it gives."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from nearwise.compat import metric_learn as ml
from nearwise.exceptions import DataWarning
from tests.compat.ml_scenarios import problem

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

P = problem("iris")
START = np.random.default_rng(0).normal(size=(4, 4))


def components(name, **settings):
    return getattr(ml, name)(random_state=0, **settings).fit(P.X, P.y).components_


@pytest.mark.parametrize("rows", [np.arange(50), [0, 50, 100]], ids=["one class", "one row each"])
def test_nca_keeps_its_start_if_the_labels_tell_nothing(rows):
    with pytest.warns(DataWarning, match="starting one was kept"):
        learner = ml.NCA(init=START).fit(P.X[rows], P.y[rows])
    assert_array_equal(learner.components_, START)
    assert learner.n_iter_ == 0
    with pytest.raises(ValueError, match="class"):
        ml.NCA(init="lda", n_components=1).fit(P.X[rows], P.y[rows])


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        *((name, "max_iter") for name in ("NCA", "MLKR", "LMNN")),
        *((f"{name}_Supervised", "max_iter") for name in ("ITML", "LSML", "MMC")),
        ("LMNN", "min_iter"),
        ("RCA_Supervised", "n_chunks"),
    ],
)
def test_a_count_can_be_a_float(name, parameter):
    expected = components(name, **{parameter: 10})
    for count in (1e1, np.float32(10), 9.5):
        assert_array_equal(components(name, **{parameter: count}), expected)
    for count in (-1, np.nan, "10"):
        with pytest.raises(ValueError, match=parameter):
            components(name, **{parameter: count})


def test_counts_at_the_ends():
    assert ml.NCA(max_iter=np.inf).fit(P.X, P.y).converged_
    assert ml.Constraints(P.y).chunks(1e1).max() == 9
    with pytest.raises(ValueError, match="max_iter"):  # The original's SCML insists on integers.
        ml.SCML(max_iter=1e3).fit(P.triplets)


def test_only_the_square_of_beta_counts():
    learner = ml.MMC().fit(P.pairs, P.signs)

    def threshold(beta):
        return learner.calibrate_threshold(P.pairs, P.signs, "f_beta", beta=beta).threshold_

    assert threshold(-5) == threshold(5) > threshold(-0.1) == threshold(0.1)


def test_both_names_of_a_parameter_read_back_and_the_old_one_wins():
    def both():
        return ml.LMNN().set_params(n_neighbors=2, k=5)

    assert (both().n_neighbors, both().k) == (2, 5)
    with pytest.warns(FutureWarning, match="n_neighbors"):
        assert clone(both()).n_neighbors == 5
    with pytest.warns(FutureWarning, match="n_neighbors"):
        assert_array_equal(both().fit(P.X, P.y).components_, components("LMNN", n_neighbors=5))


def test_lfda_lowers_k_to_below_the_number_of_features():
    with warnings.catch_warnings(action="error"):
        expected = ml.LFDA(k=3).fit(P.X, P.y).components_
        assert_array_equal(ml.LFDA(k=3.5).fit(P.X, P.y).components_, expected)
        assert not np.allclose(ml.LFDA(k=2).fit(P.X, P.y).components_, expected)
    for k in (4, 10):
        with pytest.warns(DataWarning, match="so 3 was used"):
            assert_array_equal(ml.LFDA(k=k).fit(P.X, P.y).components_, expected)


def test_scml_says_when_it_drops_dimensions():
    with pytest.warns(DataWarning, match="reduces the dimension") as caught:
        L = components("SCML_Supervised", n_basis=3, basis="triplet_diffs")
    assert len(L) <= 3
    assert f"from 4 to {len(L)}" in str(caught[0].message)
    with pytest.warns(DataWarning, match="from 4 to 1"):
        ml.SCML(basis=np.eye(4)[3:]).fit(P.triplets)
    with pytest.warns(DataWarning) as caught:
        components("SCML_Supervised", n_basis=2)
    assert "number of classes" in str(caught[0].message)
    with warnings.catch_warnings(action="error"):
        assert components("SCML_Supervised").shape == (4, 4)


@pytest.mark.parametrize("learner", [ml.Covariance().fit(P.X), ml.ITML()], ids=["fitted", "new"])
def test_a_vector_set_by_hand_is_one_row(learner):
    learner.components_ = row = np.array([1.0, -2.0, 0.0, 3.0])
    expected = abs((P.pairs[:, 0] - P.pairs[:, 1]) @ row)
    assert learner.get_metric()(*P.pairs[0]) == pytest.approx(expected[0])
    assert_allclose(learner.pair_distance(P.pairs), expected)
    assert_allclose(learner.transform(P.X), P.X @ row[:, None])
    assert_allclose(learner.get_mahalanobis_matrix(), np.outer(row, row))
    learner.components_ = np.array([3.0])
    for u, v in [(5, 7), ([5], [7]), ([[5]], [[7]])]:
        assert learner.get_metric()(u, v) == 6


def test_diagonal_mmc_takes_its_size_from_the_diagonal_of_init():
    init, similar = START.T @ START, P.pairs[P.signs > 0]
    learner = ml.MMC(diagonal=True, init=init, diagonal_c=3).fit(P.pairs, P.signs)
    at_start = ((similar[:, 0] - similar[:, 1]) ** 2 @ np.diag(init)).sum()
    assert (learner.pair_distance(similar) ** 2).sum() == pytest.approx(1.5 * at_start)


def test_full_mmc_ignores_diagonal_c():
    assert_array_equal(components("MMC_Supervised", diagonal_c=0), components("MMC_Supervised"))
