"""A metric's non-linear step, against a transform that is written out row by row."""

import io
import pickle

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise._metric import views
from nearwise._metric.feature_map import FeatureMap
from nearwise.export import to_faiss, to_onnx

rng = np.random.default_rng(0)
X = (rng.normal(size=(60, 4)) + 10).astype(np.float32).astype(float)
RAMPS = np.array([0, 0, 2]), np.array([9.0, 10, 9.5]), np.array([10.0, 11, 10.5])
AXES = rng.normal(size=(4, 3)) / 2
BUMPS = AXES, X[:5] @ AXES


@pytest.fixture(params=["ramps", "kernel", "both", "cosine"])
def case(request):
    """A non-linear metric, and its transform by another route."""
    ramps = None if request.param == "kernel" else RAMPS
    kernel_features = None if request.param == "ramps" else BUMPS

    def hidden(x):
        steps = [np.interp(x[j], [a, b], [0, 1]) for j, a, b in zip(*RAMPS, strict=True)]
        hills = [np.exp(-np.linalg.norm(x @ AXES - centre)) for centre in BUMPS[1]]
        return np.array([*x, *(steps if ramps else []), *(hills if kernel_features else [])])

    center = np.mean([hidden(x) for x in X], axis=0)
    L = np.random.default_rng(1).normal(size=(6, len(center)))
    cosine = request.param == "cosine"

    def transform(rows):
        Z = np.array([L @ (hidden(x) - center) for x in rows])
        return Z / np.linalg.norm(Z, axis=1, keepdims=True) if cosine else Z

    linear = nw.Metric(L, center=center, cosine=cosine)
    return views.with_feature_map(
        linear, FeatureMap(4, ramps=ramps, kernel=kernel_features), X
    ), transform


def test_coordinates_and_distances(case):
    metric, transform = case
    Z = transform(X)
    assert (metric.linear, metric.n_features, metric.n_components) == (False, 4, 6)
    for rows in (X, sparse.csr_array(X), da.from_array(X, chunks=25)):
        np.testing.assert_allclose(np.asarray(metric.transform(rows)), Z, atol=1e-6)
    np.testing.assert_allclose(metric.pairwise(X[:9], X), cdist(Z[:9], Z), atol=1e-6)
    paired = np.linalg.norm(Z[:30] - Z[30:], axis=1)
    np.testing.assert_allclose(metric.paired(X[:30], X[30:]), paired, atol=1e-6)
    np.testing.assert_allclose(metric.explain(X[:30], X[30:]).sum(axis=1), paired, atol=1e-6)
    found = nw.NeighborIndex(metric, X[9:]).search(X[:9], 3)
    np.testing.assert_array_equal(found.ids, np.argsort(cdist(Z[:9], Z[9:]))[:, :3])
    np.testing.assert_allclose(metric.truncate(6, X).pairwise(X), cdist(Z, Z), atol=1e-6)


@pytest.mark.parametrize("case", ["ramps", "kernel", "both"], indirect=True)
def test_a_share_is_what_exchanging_that_column_does(case):
    metric, transform = case
    a, b = X[10], X[11].copy()
    b[3] = a[3]
    moved = np.zeros(4)
    for j in range(4):
        for row, other in ((a, b), (b, a)):
            changed = np.where(np.arange(4) == j, other, row)
            moved[j] += np.sum(np.diff(transform([row, changed]), axis=0) ** 2)
    np.testing.assert_allclose(metric.why(a, b).shares[0], moved / moved.sum(), atol=1e-6)


def test_weights_show_the_features_that_count():
    L = np.zeros((1, 7))
    L[0, [4, 6]] = 1, 10
    metric = views.with_feature_map(nw.Metric(L), FeatureMap(4, ramps=RAMPS), X)
    weights = metric.feature_weights()
    assert weights[2] > 5 * weights[0] > 0 == weights[1] == weights[3]
    without = views.weighted(metric, np.array([2, 1, 0, 1]))
    np.testing.assert_allclose(without.transform(X)[:, 0], 2 * np.clip(X[:, 0] - 9, 0, 1))


def test_saving_keeps_every_number(case):
    metric, _ = case
    metric.save(stream := io.BytesIO())
    for again in (nw.load(io.BytesIO(stream.getvalue())), pickle.loads(pickle.dumps(metric))):
        assert again == metric
        np.testing.assert_array_equal(again.transform(X), metric.transform(X))


@pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-4), ("float64", 1e-6)])
def test_onnx_gives_the_same_coordinates(case, dtype, atol):
    runtime = pytest.importorskip("onnxruntime")
    metric, transform = case
    session = runtime.InferenceSession(to_onnx(metric, dtype=dtype).SerializeToString())
    np.testing.assert_allclose(
        session.run(None, {"X": X.astype(dtype)})[0], transform(X), atol=atol
    )


def test_what_needs_a_matrix_says_so(case):
    metric, _ = case
    asked = [metric.matrix, lambda: metric.components, lambda: to_faiss(metric)]
    asked.append(lambda: nw.NCA(init=metric).fit(X, np.arange(60) % 2))
    for ask in asked:
        with pytest.raises(ValueError, match="linear=True"):
            ask()


@pytest.mark.parametrize(
    "parts",
    [
        {"ramps": ([4], [0.0], [1.0])},
        {"ramps": ([0], [1.0], [1.0])},
        {"ramps": ([0, 1], [0.0], [1.0])},
        {"kernel": (AXES, np.full((2, 3), np.nan))},
        {"kernel": (AXES, np.ones((2, 2)))},
    ],
)
def test_a_malformed_feature_map_is_refused(parts):
    with pytest.raises(ValueError, match=r"ramp|kernel"):
        FeatureMap(4, **parts)
