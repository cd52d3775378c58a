"""Inputs that broke other libraries, on every learner that each can reach.

The comments name the public reports. Those about the graphical lasso are tested with it.
"""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler, scale

import nearwise as nw
from nearwise import constraints
from nearwise._core.nearest import class_neighbors
from nearwise.compat import metric_learn as ml
from nearwise.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

X, Y = load_iris(return_X_y=True)
DIGITS, DIGIT_LABELS = (part[:400] for part in load_digits(return_X_y=True))

NATIVE = [
    *("SDML", "SDMLCV", "LDM", "PGDM", "NCA", "MLKR", "LMNN", "ITML", "MMC", "LFDA", "RCA"),
    *("LSML", "SCML", "DMLMJ", "Covariance", "EmbeddingAdapter", "AutoMetric"),
]
COMPAT = [
    *("ml.Covariance", "ml.LFDA", "ml.LMNN", "ml.MLKR", "ml.NCA"),
    *(f"ml.{name}_Supervised" for name in ("ITML", "LSML", "MMC", "RCA", "SCML", "SDML")),
]
EVERY = NATIVE + COMPAT
FROM_TUPLES = [name for name in NATIVE if name not in ("MLKR", "LFDA", "Covariance")]


def make(name, **settings):
    if not name.startswith("ml."):
        return getattr(nw, name)(**settings)
    learner = getattr(ml, name[3:])(**settings)
    quick = {"random_state": 0, "max_iter": 30}
    return learner.set_params(**{k: v for k, v in quick.items() if hasattr(learner, k)})


def assert_finite(learner, rows):
    """All that one column allows, since every metric of it ranks the rows alike."""
    L = learner.components_
    assert L.dtype == np.float64
    assert np.isfinite(L).all()
    assert pdist(learner.transform(rows)).max() > 0


def assert_usable(learner, rows, y=None, start=scale):
    """The metric is no unlearned distance, and parts the classes `y` better than its `start`."""
    assert_finite(learner, rows)
    learned = pdist(learner.transform(rows))
    for unlearned in (pdist(rows), pdist(scale(rows))):
        assert np.std(learned / learned.mean() - unlearned / unlearned.mean()) > 0.001
    if y is not None:
        apart = pdist(y[:, None]) > 0
        assert roc_auc_score(apart, learned) > roc_auc_score(apart, pdist(start(rows)))


def labels_for(name, y):
    """The labels that a learner is answerable for: none if it never sees them."""
    return None if name.endswith("Covariance") else y


@pytest.mark.parametrize("standardise", [False, True])
@pytest.mark.parametrize(("rows", "y"), [(X, Y), (DIGITS, DIGIT_LABELS), (DIGITS, None)])
def test_an_unlearned_distance_is_not_usable(rows, y, standardise):
    L = np.diag(1 / StandardScaler().fit(rows).scale_) if standardise else np.eye(rows.shape[1])
    unlearned = SimpleNamespace(components_=L, transform=lambda rows: rows @ L)
    assert_finite(unlearned, rows)
    with pytest.raises(AssertionError):
        assert_usable(unlearned, rows, y)


def point_pairs(rows, pairs):
    return rows[pairs.indices], np.where(pairs.is_similar, 1, -1)


def test_sdml_is_positive_definite_on_sampled_pairs():  # metric-learn 154, 190
    pairs = constraints.sample_pairs(Y, 100)
    learners = [nw.SDML().fit(X, pairs), nw.SDMLCV().fit(X, pairs)]
    with pytest.warns(DataWarning, match="balance_param"):
        learners.append(ml.SDML().fit(*point_pairs(X, pairs)))
    with pytest.warns(DataWarning, match="balance_param"):
        learners.append(ml.SDML_Supervised(n_constraints=200, random_state=0).fit(X, Y))
    for learner in learners:
        assert np.linalg.matrix_rank(learner.components_) == 4


@pytest.mark.parametrize("name", EVERY)
def test_one_column_with_many_ties(name):  # metric-learn 177
    learner = make(name).fit(X[:, :1], Y)
    assert learner.components_.shape == (1, 1)
    assert_finite(learner, X[:, :1])


@pytest.mark.parametrize("name", [*FROM_TUPLES, "ml.ITML", "ml.MMC", "ml.SDML"])
def test_dissimilar_pairs_of_identical_rows(name, recwarn):  # metric-learn 177
    column, pairs = X[:, :1], constraints.sample_pairs(Y, 300)
    count = np.sum(np.ptp(column[pairs.dissimilar], axis=1) == 0)
    assert count > 0
    learner = make(name).fit(*point_pairs(column, pairs) if "." in name else (column, pairs))
    assert_finite(learner, column)
    if name.endswith(("ITML", "MMC")):  # These two have to leave such pairs out.
        assert str(recwarn.pop(DataWarning).message).startswith(f"{count} of 300 dissimilar")


def test_rca_with_fewer_chunked_rows_than_columns():  # metric-learn 49
    chunks = ml.Constraints(DIGIT_LABELS).chunks(50, random_state=0)
    assert_usable(nw.RCA().fit(DIGITS, chunks, unlabeled=-1), DIGITS, DIGIT_LABELS)
    for learner, y in ((ml.RCA(), chunks), (ml.RCA_Supervised(n_chunks=50), DIGIT_LABELS)):
        with pytest.warns(DataWarning, match="shrinkage of"):
            assert_usable(learner.fit(DIGITS, y), DIGITS, DIGIT_LABELS)


@pytest.mark.parametrize("name", ["SDML", "ITML", "LSML"])
def test_covariance_prior_with_constant_columns(name):  # metric-learn 65, 276
    learner = make(name, prior="covariance").fit(DIGITS, DIGIT_LABELS)
    assert_usable(learner, DIGITS, DIGIT_LABELS, nw.Covariance().fit_transform)
    assert 0 < learner.shrinkage_ < 1


@pytest.mark.parametrize("name", ["SDML", "ITML", "LSML", "MMC"])
def test_covariance_prior_with_constant_columns_in_compat(name):  # metric-learn 65, 276
    learner = make(f"ml.{name}_Supervised", **{"init" if name == "MMC" else "prior": "covariance"})
    with pytest.warns(DataWarning, match="shrinkage of"):
        learner.fit(DIGITS, DIGIT_LABELS)
    assert_usable(learner, DIGITS, DIGIT_LABELS, nw.Covariance().fit_transform)


@pytest.mark.parametrize("name", EVERY)
def test_constant_and_redundant_columns(name):  # metric-learn 107, 54
    for rows, y in ((DIGITS, DIGIT_LABELS), make_classification(random_state=0)):
        assert_usable(make(name).fit(rows, y), rows, labels_for(name, y))


@pytest.mark.parametrize("name", EVERY)
def test_the_same_fit_twice(name):  # metric-learn 211
    settings = {"n_components": 2} if hasattr(make(name), "n_components") else {}
    assert_array_equal(*(make(name, **settings).fit(X, Y).components_ for _ in range(2)))


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("name", EVERY)
def test_a_class_with_too_few_rows(name, size):  # metric-learn 353, shogun 3975
    y = np.where(np.arange(150) < size, 3, Y)
    assert_usable(make(name).fit(X, y), X, labels_for(name, y))


def test_a_row_is_never_its_own_neighbour():  # shogun 3975
    rows, y = np.vstack([X[:3], X[:3], X[60:61]]), np.array([0, 0, 0, 1, 1, 1, 2])
    targets = class_neighbors(rows, y, 3, 0)[0].indices
    assert (targets >= 0).sum(axis=1).tolist() == [2, 2, 2, 2, 2, 2, 0]
    assert not (targets == np.arange(7)[:, None]).any()
    for triplets in (
        constraints.mine_triplets(rows, y).indices,
        ml.Constraints(y).generate_knntriplets(rows, 3, 3),
    ):
        assert (triplets[:, 0] != triplets[:, 1]).all()


@pytest.mark.parametrize("name", [name for name in EVERY if name not in ("AutoMetric", "SDMLCV")])
def test_memory_is_not_quadratic_in_the_rows(name):  # metric-learn 3
    rows, y = make_classification(9000, 27, n_informative=10, n_classes=3, random_state=0)
    learner = make(name)
    learner.set_params(**{"max_iter": 1} if hasattr(learner, "max_iter") else {})
    learner.fit(rows[:60], y[:60])  # Compiling under the tracer would be slow.
    tracemalloc.start()
    try:
        learner.fit(rows, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 250e6  # One n × n matrix would take 324 MB, even in single precision.


def test_a_tiny_dense_matrix_keeps_its_digits():  # metric-learn 175
    M = 1e-9 * (1 + 0.1 * np.eye(4))
    L = nw.Metric.from_matrix(M).components
    assert_allclose(L.T @ L, M, rtol=1e-12)
    pairs = point_pairs(X, constraints.sample_pairs(Y, 50))
    for learner in (
        nw.ITML(prior=M, regularization=1e12).fit(X, Y),
        nw.LSML(prior=M, regularization=1e12).fit(X, Y),
        ml.ITML(prior=M, gamma=1e-12).fit(*pairs),
        ml.SDML(prior=M, balance_param=0, sparsity_param=0).fit(*pairs),
        ml.LSML_Supervised(prior=M, random_state=0).fit(X, Y),
    ):
        assert_allclose(learner.components_.T @ learner.components_, M, rtol=1e-6)


@pytest.mark.parametrize("diagonal", [True, False])
@pytest.mark.parametrize("name", ["MMC", "ml.MMC_Supervised"])
def test_mmc_on_huge_features(name, diagonal):  # metric-learn 297, 74
    rows = X + 0.01 * np.random.default_rng(0).normal(size=X.shape)  # No ties among neighbours.
    unit, *others = (
        pdist(make(name, diagonal=diagonal).fit(same, Y).transform(same))
        for same in (rows, rows * 1e8, rows + 1e8)
    )
    for other in others:
        assert_allclose(other / other.mean(), unit / unit.mean(), atol=1e-3)


@pytest.mark.parametrize("name", [*FROM_TUPLES, "ml.SCML", "ml.LSML"])
def test_fewer_triplets_than_features(name):  # metric-learn 348
    triplets = constraints.sample_triplets(DIGIT_LABELS, 10)
    points = DIGITS[triplets.indices]
    given = {"ml.SCML": [points], "ml.LSML": [points[:, [0, 1, 0, 2]]]}.get(
        name, [DIGITS, triplets]
    )
    assert_usable(make(name).fit(*given), DIGITS)


def test_indices_refer_to_the_original_rows():  # metric-learn 263
    y = np.where(np.arange(150) % 3 == 0, -1, Y)
    drawer = ml.Constraints(y)
    a, b, c, d = drawer.positive_negative_pairs(100, random_state=0)
    found = [np.column_stack([a, b, c, d]), drawer.generate_knntriplets(X, 2, 2)[:, [0, 1, 0, 2]]]
    found.append(constraints.sample_quadruplets(y, 100, unlabeled=-1).indices)
    for pairs in (
        constraints.sample_pairs(y, 100, unlabeled=-1),
        constraints.mine_pairs(X, y, unlabeled=-1),
    ):
        count = max(len(pairs.similar), len(pairs.dissimilar))
        found.append(
            np.hstack([np.resize(p, (count, 2)) for p in (pairs.similar, pairs.dissimilar)])
        )
    for triplets in (
        constraints.sample_triplets(y, 100, unlabeled=-1),
        constraints.mine_triplets(X, y, unlabeled=-1),
    ):
        found.append(triplets.indices[:, [0, 1, 0, 2]])
    labels = y[np.vstack(found)]
    assert labels.min() == 0
    assert (labels[:, 0] == labels[:, 1]).all()
    assert (labels[:, 2] != labels[:, 3]).all()
    chunks = drawer.chunks(20, 3, random_state=0)
    assert (chunks[y < 0] == -1).all()
    assert all(np.ptp(y[chunks == chunk]) == 0 for chunk in range(20))


@pytest.mark.parametrize("name", [name for name in COMPAT if name.endswith("_Supervised")])
def test_unlabelled_rows_are_in_no_constraint(name):  # metric-learn 263
    hidden = np.arange(150) % 3 == 0
    y, moved = np.where(hidden, -1, Y), X + 5 * hidden[:, None] * [1, -1, 0, 2]
    first, second = (make(name).fit(rows, y).get_mahalanobis_matrix() for rows in (X, moved))
    assert_allclose(first, second, atol=1e-3 * first.max())


@pytest.mark.parametrize("name", ["ml.ITML", "ml.MMC", "ml.SDML"])
def test_pair_labels_as_zeros_and_ones(name):  # metric-learn 164
    drawn = constraints.sample_pairs(Y, 50)
    pairs, signs = point_pairs(X, drawn)
    expected = make(name).fit(pairs, signs)
    for labels in (signs > 0, (signs > 0).astype(int)):
        learner = make(name).fit(pairs, labels)
        assert_array_equal(learner.components_, expected.components_)
        assert learner.score(pairs, labels) == expected.score(pairs, signs)
        native = nw.Pairs.from_labeled(drawn.indices, labels, n_samples=150)
        assert_array_equal(native.similar, drawn.similar)
    with pytest.raises(ValueError, match=r"\+1 and -1"):
        make(name).fit(pairs, signs + 1)


@pytest.mark.parametrize("name", [name for name in EVERY if not name.endswith("MLKR")])
def test_labels_as_text(name):
    text = make(name).fit(X, np.array(["a", "b", "c"])[Y])
    assert_array_equal(text.components_, make(name).fit(X, Y).components_)


def test_rca_with_more_chunks_asked_for_than_exist():
    with pytest.warns(DataWarning, match="75 chunks"):
        assert_usable(ml.RCA_Supervised().fit(X, Y), X, Y)
