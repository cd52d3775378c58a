import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise.exceptions import TooLargeError
from nearwise.export import _onnx, to_onnx

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def run(model, X):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(["Z"], {"X": X})[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-4), (np.float64, 1e-12)])
def test_onnxruntime_gives_the_transform(case, assert_nearest, dtype, error, tmp_path):
    metric, X, queries = case
    to_onnx(metric, tmp_path / "m.onnx", dtype=dtype)
    model = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(model, full_check=True)
    Z, Z_queries, none = (run(model, rows.astype(dtype)) for rows in (X, queries, X[:0]))
    assert (Z.dtype, none.shape) == (dtype, (0, metric.n_components))
    assert_allclose(Z, metric.transform(X), atol=error)
    distances = cdist(Z_queries, Z)
    assert_nearest(metric, X, queries, distances.argsort()[:, :5], np.sort(distances)[:, :5])
    if metric.n_features == 600:
        assert model.ByteSize() < 100_000  # Sparse stays sparse.


def test_a_zero_row_stays_zero_and_names_are_kept():
    model = to_onnx(nw.Metric(np.eye(2), cosine=True, feature_names=["a", "é"]))
    assert_allclose(run(model, np.float32([[0, 0], [3, 4]])), [[0, 0], [0.6, 0.8]])
    assert json.loads(model.metadata_props[0].value) == ["a", "é"]


def test_large_offsets_need_float64():
    X = np.random.default_rng(0).normal(size=(50, 3)) + 1e9
    learner = nw.Covariance().fit(X)
    with pytest.raises(ValueError, match="dtype='float64'"):
        to_onnx(learner)
    assert_allclose(run(to_onnx(learner, dtype="float64"), X), learner.transform(X), atol=1e-12)


def test_limits_are_named(monkeypatch):
    for dtype in ("float16", "nonsense", None):
        with pytest.raises(ValueError, match="dtype"):
            to_onnx(nw.Metric(np.eye(2)), dtype=dtype)
    monkeypatch.setattr(_onnx, "_PROTOBUF_LIMIT", 10)
    with pytest.raises(TooLargeError, match="2 GB"):
        to_onnx(nw.Metric(np.eye(2)))
