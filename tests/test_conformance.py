"""The standard that every learner meets: scikit-learn's contract, odd data and bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import nearwise as nw
from nearwise._objectives.scores import tuple_score
from nearwise.constraints import mine_pairs, sample_quadruplets, sample_triplets

LEARNERS = [
    *("SDML", "SDMLCV", "LDM", "PGDM", "NCA", "MLKR", "LMNN", "ITML", "MMC", "LFDA", "RCA"),
    *("LSML", "SCML", "DMLMJ", "Covariance", "EmbeddingAdapter", "AutoMetric"),
]
SUPERVISED = [name for name in LEARNERS if name != "Covariance"]
FROM_PAIRS = ["SDML", "SDMLCV", "LDM", "PGDM", "ITML", "MMC", "RCA", "LSML", "SCML"]
FROM_PAIRS += ["EmbeddingAdapter", "AutoMetric"]
# These two treat the given units as information: an embedding's geometry, or the raw baseline.
UNIT_FREE = [name for name in LEARNERS if name not in ("EmbeddingAdapter", "AutoMetric")]
# On `hidden_classes`: the accuracy of 3-NN, and the share of triplets in the right order.
LEARNED_ACCURACY, LEARNED_ORDER = 0.8, 0.65


def make(name, **parameters):
    return getattr(nw, name)(**parameters)


def blobs(n=90, d=5, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    X = rng.normal(size=(n, d))
    X[:, :2] += 3 * np.array([[0, 0], [1, 0], [0, 1]])[y]
    return X, y


def hidden_classes(n, seed):
    """Three classes along one oblique direction, which three louder ones drown."""
    y = np.arange(n) % 3
    X = np.random.default_rng(seed).normal(size=(n, 5)) * [0.3, 0.3, 6, 6, 6]
    X[:, 0] += 2 * y
    return X @ np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0], y


def target(name, y):
    return y + 0.5 if name == "MLKR" else y


def distances(name, X, y, **parameters):
    Z = make(name, **parameters).fit(X, target(name, y)).transform(X)
    assert np.isfinite(Z).all()
    return pdist(Z)


def assert_same_geometry(a, b, tolerance=0.02):
    assert np.linalg.norm(a / a.mean() - b / b.mean()) < tolerance * np.sqrt(len(a))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LEARNERS)
def test_scikit_learn_checks(name):
    results = check_estimator(make(name), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LEARNERS)
def test_fit_is_quiet_repeatable_and_saved_whole(name, tmp_path):
    X, y = blobs()
    X.flags.writeable = False
    first, second = (make(name).fit(X, target(name, y)) for _ in range(2))
    assert_array_equal(first.components_, second.components_)
    Z = first.transform(X)
    if not first.metric_.cosine:
        assert_allclose(pdist(Z), pdist(X @ first.components_.T), atol=1e-9)
    first.metric_.save(tmp_path / "m.metric")
    assert_array_equal(nw.load(tmp_path / "m.metric").transform(X), Z)
    assert_array_equal(pickle.loads(pickle.dumps(first)).transform(X), Z)
    assert first.metric_.info["learner"] == name


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [name for name in LEARNERS if hasattr(make(name), "n_jobs")])
def test_threads_change_no_bit(name):
    X, y = blobs(1100, 12)  # Enough rows for several blocks.
    quick = {"max_iter": 2} if hasattr(make(name), "max_iter") else {}
    with threadpool_limits(2):
        one, three = (make(name, n_jobs=n, **quick).fit(X, target(name, y)) for n in (1, 3))
    assert_array_equal(one.components_, three.components_)


def odd(kind):
    X, y = blobs()
    if kind == "wide":
        X, y = blobs(18, 300)
    elif kind == "constant columns":
        X = np.column_stack([X, np.full(len(X), 0.1), np.zeros(len(X))])
    elif kind == "collinear columns":
        X = np.column_stack([X, X[:, 0], X[:, 1] - 2 * X[:, 2]])
    elif kind == "duplicate rows":
        X, y = np.vstack([X[:30]] * 3), np.concatenate([y[:30], y[:30], np.roll(y[:30], 1)])
    elif kind == "one-member class":
        y[0] = 7
    elif kind == "one feature":
        X = X[:, :1]
    elif kind == "four rows":
        X, y = X[:4], np.array([0, 0, 1, 1])
    elif kind == "label among the features":
        X = np.column_stack([X, y])
    elif kind == "classes are points":
        X = np.eye(3)[y]
    elif kind == "booleans":
        X = X > 0.5
    return X, y


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize(
    "kind",
    [
        *("wide", "constant columns", "collinear columns", "duplicate rows", "one-member class"),
        *("one feature", "four rows", "label among the features", "classes are points", "booleans"),
    ],
)
@pytest.mark.parametrize("name", LEARNERS)
def test_odd_data_gives_a_finite_metric_that_separates_rows(name, kind):
    assert distances(name, *odd(kind)).max() > 0


@pytest.mark.parametrize("name", UNIT_FREE)
def test_units_change_nothing(name):
    X, y = blobs()
    assert_same_geometry(distances(name, X, y), distances(name, X * np.logspace(-8, 8, 5), y))


@pytest.mark.parametrize("factor", [1e-8, 1e8])
@pytest.mark.parametrize("name", LEARNERS)
def test_one_unit_for_all_columns_changes_nothing(name, factor):
    X, y = blobs()
    assert_same_geometry(distances(name, X, y), distances(name, X * factor, y))


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "EmbeddingAdapter"])
def test_an_offset_changes_nothing(name):
    X, y = blobs()
    assert_same_geometry(distances(name, X, y), distances(name, X + 1e9, y))


@pytest.mark.parametrize("name", LEARNERS)
def test_containers_and_dtypes_change_nothing(name):
    X, y = blobs()
    X = np.round(20 * X - 20 * X.min())
    expected = distances(name, X, y)
    for same in (X.astype(np.uint8), np.asfortranarray(X, np.float32), X.tolist(), pd.DataFrame(X)):
        assert_same_geometry(distances(name, same, y), expected)
    assert_same_geometry(distances(name, sparse.coo_matrix(X), y), expected)


@pytest.mark.parametrize("name", [name for name in SUPERVISED if name != "MLKR"])
def test_labels_may_be_text_or_minus_one(name):
    X, y = blobs()
    expected = distances(name, X, y)
    assert_allclose(distances(name, X, np.array(["a", "b", "c"])[y]), expected)
    assert_allclose(distances(name, X, y - 1), expected)


@pytest.mark.parametrize("name", SUPERVISED)
def test_marked_rows_are_unlabelled_rows(name):
    X, y = blobs()
    y = target(name, y).astype(float)
    apart = make(name).fit(X[:60], y[:60], X_unlabeled=X[60:])
    y[60:] = np.nan
    assert_allclose(make(name).fit(X, y, unlabeled=np.nan).components_, apart.components_)


@pytest.mark.parametrize("name", LEARNERS)
def test_n_components_sets_the_width(name):
    if "n_components" not in make(name).get_params():
        assert make(name).fit(*blobs()).metric_.truncate(2).n_components == 2
        return
    X, y = blobs()
    assert make(name, n_components=2).fit_transform(X, target(name, y)).shape == (len(X), 2)
    with pytest.raises(ValueError, match="n_components"):
        make(name, n_components=6).fit(X, target(name, y))


@pytest.mark.parametrize("standardise", [False, True])
def test_an_unlearned_distance_misses_both_thresholds(standardise):
    (X, y), (X_new, y_new) = hidden_classes(90, 0), hidden_classes(150, 1)
    if standardise:
        X, X_new = X / X.std(axis=0), X_new / X.std(axis=0)
    assert KNeighborsClassifier(3).fit(X, y).score(X_new, y_new) < LEARNED_ACCURACY - 0.05
    assert tuple_score(X_new, sample_triplets(y_new, 500, random_state=1)) < LEARNED_ORDER - 0.05


@pytest.mark.parametrize("name", LEARNERS)
def test_pipeline_with_named_columns(name):
    (X, y), (X_new, y_new) = hidden_classes(90, 0), hidden_classes(150, 1)
    table, new = (pd.DataFrame(rows, columns=list("abcde")) for rows in (X, X_new))
    model = make_pipeline(make(name), KNeighborsClassifier(3)).set_output(transform="pandas")
    assert model.fit(table, y).score(new, y_new) > LEARNED_ACCURACY
    assert model[0].metric_.feature_names == tuple("abcde")
    assert model[0].transform(table).columns[0] == f"{name.lower()}0"
    with pytest.raises(ValueError, match="feature names"):
        model[0].transform(table.rename(columns={"a": "z"}))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", FROM_PAIRS)
def test_tuples_of_every_kind_are_learned_from(name):
    (X, y), (X_new, y_new) = hidden_classes(90, 0), hidden_classes(150, 1)
    pairs = mine_pairs(X, y, n_neighbors=10, n_negatives=10)
    held_out = sample_triplets(y_new, 500, random_state=1)
    for tuples in (pairs, sample_triplets(y, 300), sample_quadruplets(y, 300)):
        assert make(name).fit(X, constraints=tuples).score(X_new, held_out) > LEARNED_ORDER
    search = GridSearchCV(make_pipeline(make(name)), {}, cv=2, error_score="raise").fit(X, pairs)
    assert 0 < search.best_score_ <= 1
    with pytest.raises(TypeError, match="leak"):
        make(name).fit(X, constraints=pairs.similar)


@pytest.mark.parametrize("name", LEARNERS)
def test_bad_rows_are_named(name):
    X, y = blobs()
    with pytest.raises(NotFittedError):
        make(name).transform(X)
    fitted = make(name).fit(X, y)
    with pytest.raises(ValueError, match=r"4 features.*expecting 5"):
        fitted.transform(X[:, :4])
    with pytest.raises(ValueError, match="no rows"):
        make(name).fit(X[:0], y[:0])
    with pytest.raises(ValueError, match="constant"):
        make(name).fit(np.ones_like(X), y)
    for value, word in ((np.nan, "NaN"), (-np.inf, "infinity")):
        X[7, 3] = value
        for rows in (X, sparse.csr_array(X)):
            with pytest.raises(ValueError, match=f"{word} at row 7, column 3"):
                make(name).fit(rows, y)
            with pytest.raises(ValueError, match=f"{word} at row 7, column 3"):
                fitted.transform(rows)


@pytest.mark.parametrize("name", SUPERVISED)
def test_bad_labels_are_named(name):
    X, y = blobs()
    for bad, cause in [
        (np.zeros(len(X)), "one class"),
        (y[1:], "90 rows but y has 89"),
        (np.where(np.arange(len(X)) == 4, np.nan, y), "row 4"),
        (None, "requires y"),
    ]:
        with pytest.raises(ValueError, match=cause):
            make(name).fit(X, bad)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_bad_setting_is_named(name):
    X, y = blobs(30)
    for parameter in sorted(set(make(name).get_params()) - {"verbose"}):
        with pytest.raises(ValueError, match=parameter.removesuffix("s")):
            make(name, **{parameter: "nonsense"}).fit(X, y)
