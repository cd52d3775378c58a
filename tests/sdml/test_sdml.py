import itertools
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from nearwise.exceptions import DataWarning, TooLargeError, UnboundedProblemError

pytestmark = pytest.mark.filterwarnings("error", "ignore:Solution may be inaccurate")


def blobs(n=40, d=5, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    X = rng.normal(size=(n, d)) + 0.8 * rng.normal(size=(n, 1))
    X[:, :2] += 3 * np.array([[0, 0], [1, 0], [0, 1]])[y]
    return X, y


def every_pair(y):
    pairs = np.array(list(itertools.combinations(range(len(y)), 2)))
    return nw.Pairs.from_labeled(pairs, y[pairs[:, 0]] == y[pairs[:, 1]], n_samples=len(y))


def pseudo_covariance(X, pairs, prior_inverse, a, b):
    P = np.array(prior_inverse, dtype=float)
    for (i, j), alike, weight in zip(pairs.indices, pairs.is_similar, pairs.weights, strict=True):
        P += (a if alike else -b) * weight * np.outer(X[i] - X[j], X[i] - X[j])
    return P


def matrix(X, y=None, **parameters):
    return nw.SDML(**parameters).fit(X, y).metric_.matrix()


@pytest.mark.parametrize("prior", ["identity", "covariance", "matrix", "diagonal"])
@pytest.mark.parametrize("share", [0.5, 1.02])
def test_the_papers_problem_agrees_with_cvxpy(prior, share):
    X, y = blobs()
    M0 = {
        "identity": np.eye(5),
        "covariance": np.linalg.inv(np.cov(X.T, bias=True)),
        "matrix": np.eye(5) + 0.3,
        "diagonal": np.diag(np.arange(1.0, 6)),
    }[prior]
    prior = {"matrix": M0, "diagonal": np.diag(M0)}.get(prior, prior)
    options = {"prior": prior, "alpha": 0.3, "scale": False, "shrinkage": 0}
    limit = nw.SDML(eta=0, **options).fit(X, y).eta_max_
    eta, pairs = share * limit, every_pair(y)
    P = pseudo_covariance(X, pairs, np.linalg.inv(M0), eta, eta)
    assert (np.linalg.eigvalsh(P)[0] > 0) == (share < 1)
    M = cp.Variable((5, 5), PSD=True)
    cost = cp.trace(P @ M) - cp.log_det(M) + 0.3 * cp.sum(cp.multiply(1 - np.eye(5), cp.abs(M)))
    cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)
    for supervision in (y, pairs):
        assert_allclose(matrix(X, supervision, eta=eta, **options), M.value, atol=2e-3, rtol=2e-3)


def test_an_infeasible_eta_gives_the_largest_safe_one():
    X, y = blobs()
    with pytest.raises(UnboundedProblemError, match="unbounded") as caught:
        nw.SDML(eta=1, scale=False).fit(X, y)
    safe = float(str(caught.value).split("below ")[1].split()[0])
    P = pseudo_covariance(X, every_pair(y), np.eye(5), safe, safe)
    assert np.linalg.eigvalsh(P)[0] == pytest.approx(0, abs=1e-5)
    learner = nw.SDML(dissimilar_weight=1, strength=0.9, prior="identity", scale=False).fit(X, y)
    assert_allclose(learner.pair_weights_, 0.9 * safe, rtol=1e-5)


@pytest.mark.parametrize("ratio", [None, 0.25])
def test_weighted_pairs_solve_the_stated_problem(ratio):
    X, y = blobs()
    rng, some = np.random.default_rng(0), every_pair(y).select(slice(None, None, 7))
    weights = rng.uniform(0, 3, some.n_tuples)
    pairs = nw.Pairs.from_labeled(some.indices, some.is_similar, n_samples=40, weights=weights)
    learner = nw.SDML(prior="identity", alpha=0.1, dissimilar_weight=ratio).fit(X, pairs)
    a, b = learner.pair_weights_
    P = pseudo_covariance(X, pairs, np.diag(X.var(axis=0)), a, b)
    expected = nw.graphical_lasso(P, 0.1 * np.sqrt(np.outer(np.diag(P), np.diag(P)))).precision
    assert_allclose(learner.metric_.matrix(), expected, atol=1e-4 * expected.max())
    if ratio is None:
        edge = pseudo_covariance(X, pairs, np.diag(X.var(axis=0)), a, b / 0.7)
        assert np.linalg.eigvalsh(edge)[0] == pytest.approx(0, abs=1e-9)


def test_local_pairs_are_each_rows_nearest():
    X, y = blobs()
    D, rows = cdist(*[X / X.std(axis=0)] * 2) + np.diag(np.full(40, np.inf)), np.arange(40)
    near, far = (
        np.column_stack([np.repeat(rows, 3), np.argsort(np.where(kind, D, np.inf))[:, :3].ravel()])
        for kind in (y[:, None] == y, y[:, None] != y)
    )
    expected = matrix(X, nw.Pairs(near, far, n_samples=40), prior="identity")
    assert_allclose(matrix(X, y, pairs="local", n_neighbors=3, prior="identity"), expected)


def test_local_pairs_of_many_rows_come_from_a_seeded_sample(monkeypatch):
    monkeypatch.setattr("nearwise._learners.shared.sdml_base._LOCAL_ROWS", 100)
    X, y = blobs(600)
    first, again, other = (matrix(X, y, pairs="local", random_state=seed) for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_iris_with_200_sampled_pairs_gives_a_definite_metric():
    X, y = load_iris(return_X_y=True)
    indices = np.random.default_rng(0).integers(150, size=(200, 2))
    pairs = nw.Pairs.from_labeled(indices, y[indices[:, 0]] == y[indices[:, 1]], n_samples=150)
    learner = nw.SDML().fit(X, constraints=pairs)
    assert np.linalg.eigvalsh(learner.metric_.matrix())[0] > 0
    assert learner.score(X, y) > 0.93


@pytest.mark.parametrize("ratio", [None, 1])
@pytest.mark.parametrize("kind", ["similar", "dissimilar"])
def test_one_kind_of_pair_is_enough(kind, ratio):
    X, y = blobs(60)
    pairs = nw.Pairs(**{kind: getattr(every_pair(y), kind)}, n_samples=60)
    M = matrix(X, pairs, dissimilar_weight=ratio, prior="identity") * X.var(axis=0)
    assert np.diag(M)[:2].min() > np.diag(M)[2:].max()


def test_a_covariance_prior_on_constant_columns_states_its_shrinkage():
    X, y = load_digits(return_X_y=True)
    assert 0 < nw.SDML(prior="covariance").fit(X[:400], y[:400]).shrinkage_ < 1
    with pytest.warns(DataWarning, match="singular at shrinkage=0"):
        assert nw.SDML(prior="covariance", shrinkage=0).fit(X[:30], y[:30]).shrinkage_ > 0


def test_unlabelled_rows_shape_the_covariance_prior():
    X, y = blobs(60)
    learner = nw.SDML(eta=0, alpha=0, prior="covariance", shrinkage=0)
    M = learner.fit(X[:20], y[:20], X_unlabeled=X[20:] + 1).metric_.matrix()
    assert_allclose(M, np.linalg.inv(np.cov(np.vstack([X[:20], X[20:] + 1]).T, bias=True)))


def test_the_default_finds_the_few_features_that_matter():
    X, y = blobs(600, 400)
    learned, standardised = (
        make_pipeline(step, KNeighborsClassifier(3)).fit(X[:200], y[:200]).score(X[200:], y[200:])
        for step in (nw.SDML(), StandardScaler())
    )
    assert learned > 0.8 > 0.6 > standardised


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("as_pairs", [False, True])
def test_features_that_do_not_interact_have_an_infinite_penalty(container, as_pairs):
    X, y = blobs(40, 12)
    X = np.maximum(X, 0) + 1e9 * (np.arange(12) == 7)
    pairs = every_pair(y)
    learner = nw.SDML(max_features=4, prior="identity", alpha=0.01)
    M = learner.fit(container(X), pairs if as_pairs else y).metric_.matrix()
    linked = np.count_nonzero(M, axis=0) > 1
    assert linked.sum() == 4
    assert linked[:2].all()
    P = pseudo_covariance(X, pairs, np.diag(X.var(axis=0)), *learner.pair_weights_)
    alpha = 0.01 * np.sqrt(np.outer(np.diag(P), np.diag(P)))
    expected = nw.graphical_lasso(P, np.where(np.outer(linked, linked), alpha, np.inf)).precision
    assert_allclose(M, expected, atol=1e-4 * expected.max())


def test_sparsity_grows_with_alpha_and_survives_the_file(tmp_path):
    X, y = load_wine(return_X_y=True)
    metrics = [nw.SDML(alpha=alpha).fit(X, y).metric_ for alpha in (0, 0.1, 1)]
    counts = [metric.matrix(sparse=True).nnz for metric in metrics]
    assert counts[0] == 169 > counts[1] > counts[2] == 13
    metrics[1].save(tmp_path / "m.metric")
    assert nw.load(tmp_path / "m.metric").matrix(sparse=True).nnz == counts[1]


@pytest.mark.parametrize("max_features", [None, 3])
def test_components_are_ordered_and_add_up_to_the_metric(max_features):
    X, y = blobs(60, 6)
    X[:, 4] = 2
    L = nw.SDML(6, max_features=max_features).fit(X, y).components_
    assert_allclose(L.T @ L, matrix(X, y, max_features=max_features), atol=1e-12)
    far = every_pair(y).dissimilar
    kept = (((X[far[:, 0]] - X[far[:, 1]]) @ L.T) ** 2).sum(axis=0)
    assert (np.diff(kept) <= 1e-9).all()


def documents(n=600, d=30_000, seed=0):
    """Three topics of 20 words each, among many words that say nothing, in uneven lengths."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    rows = np.repeat(np.arange(n), rng.integers(30, 200, n))
    topical = rng.random(len(rows)) < 0.1
    words = np.where(topical, 20 * y[rows] + rng.integers(20, size=len(rows)), 60)
    words += ~topical * (rng.random(len(rows)) ** 4 * (d - 60)).astype(int)
    return sparse.csr_array((np.ones(len(rows)), (rows, words)), shape=(n, d)), y


@pytest.mark.parametrize("pairs", ["all", "local"])
def test_text_is_never_densified(pairs):
    X, y = documents()
    nw.SDML(pairs=pairs).fit(X[:30], y[:30])
    tracemalloc.start()
    learner = nw.SDML(pairs=pairs).fit(X[:450], y[:450])
    Z = learner.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 450 * 30_000 * 8 / 3
    assert sparse.issparse(Z)
    assert learner.cosine_
    assert learner.score(X[450:], y[450:]) > 0.9


def test_text_ignores_units_lengths_and_its_container():
    X, y = documents(90, 4000)
    expected = nw.SDML().fit(X, y).metric_.pairwise(X)
    for same in (X * np.logspace(-8, 8, 4000), X.toarray().astype(np.uint8)):
        assert_allclose(nw.SDML().fit(same, y).metric_.pairwise(same), expected, atol=1e-4)
    assert_allclose(nw.SDML().fit(X, y).metric_.pairwise(3 * X, X), expected, atol=1e-6)
    assert not nw.SDML(cosine=False).fit(X, y).metric_.cosine


def test_batches_memory_maps_and_dask_give_the_same_metric(tmp_path):
    da = pytest.importorskip("dask.array")
    X, y = blobs(200, 8)
    np.save(tmp_path / "X.npy", X)
    for options in ({}, {"max_features": 3}, {"prior": "covariance", "n_components": 2}):
        expected, streamed = matrix(X, y, **options), nw.SDML(**options)
        for rows in np.array_split(np.argsort(y), 7):
            streamed.partial_fit(X[rows], y[rows])
        assert_allclose(streamed.metric_.matrix(), expected, atol=1e-7)
        assert_allclose(matrix(np.load(tmp_path / "X.npy", "r"), y, **options), expected)
        lazy = da.from_array(X, chunks=(64, 3)), da.from_array(y, chunks=50)
        assert_allclose(matrix(*lazy, **options), expected, atol=1e-7)
    for supervision, options in [
        (y, {"pairs": "local"}),
        (y, {"cosine": True}),
        (every_pair(y), {}),
    ]:
        expected = matrix(X, supervision, **options)
        assert_allclose(matrix(lazy[0], supervision, **options), expected, atol=1e-7)
    with pytest.raises(ValueError, match="pairs='all'"):
        nw.SDML(pairs="local").partial_fit(X, y)


@pytest.mark.parametrize("seed", range(60))
def test_no_setting_fails_on_awkward_data(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([4, 9, 60]), rng.choice([3, 8, 40])
    X, y = rng.normal(size=(n, d)), np.arange(n) % rng.choice([2, 3])
    X[:, 0] = rng.choice([y, X[:, 1], np.ones(n), 2 * X[:, 1] - X[:, 2]])
    X[-1] = X[0]
    X = X * 10.0 ** rng.integers(-8, 9, d) if seed % 2 else X + 1e9
    choices = {
        "pairs": ["all", "local"],
        "prior": ["relevance", "identity", "covariance"],
        "alpha": ["auto", 0, 1e-3, 0.5],
        "regularization": ["auto", 1e-3, 100],
        "strength": [0, 0.7, 0.999],
        "dissimilar_weight": [None, None, 0, 1],
        "scale": [True, False],
        "max_features": ["auto", 2],
        "n_components": [None, 2],
    }
    learner = nw.SDML(**{name: of[rng.integers(len(of))] for name, of in choices.items()})
    distances = pdist(learner.fit_transform(X, y))
    assert np.isfinite(distances).all()
    assert distances.max() > 0


def test_an_unfinished_fit_warns():
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        learner = nw.SDML(max_iter=1, regularization=0.03).fit(*blobs(30, 40))
    assert not learner.converged_
    assert np.linalg.eigvalsh(learner.metric_.matrix())[0] > 0


def test_a_block_that_cannot_fit_is_refused_at_once():
    X = sparse.eye_array(4, 2_000_000, format="csr")
    with pytest.raises(TooLargeError, match="max_features"):
        nw.SDML(max_features=None).fit(X, [0, 0, 1, 1])


@pytest.mark.parametrize(
    "bad",
    [
        *({"alpha": -1}, {"alpha": "none"}, {"pairs": "some"}, {"strength": 1}, {"eta": -1}),
        *({"regularization": 0}, {"dissimilar_weight": -1}, {"shrinkage": 2}, {"cosine": "yes"}),
        *({"max_features": 0}, {"prior": "random"}, {"prior": np.eye(4)}, {"prior": None}),
        *({"prior": np.ones((5, 5))}, {"prior": -np.ones(5)}, {"n_neighbors": None}),
    ],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        nw.SDML(**bad).fit(*blobs())
