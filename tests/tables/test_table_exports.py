"""Exports of a metric that was learned from a table give its coordinates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
from nearwise.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore:Left out", "ignore:Wild", "ignore:Column 'meal'")


def session(metric, **options):
    pytest.importorskip("onnx")
    model = nw.export.to_onnx(metric, **options)
    return pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())


@pytest.fixture
def numbers(hotel):
    """A numeric table with blanks and a wild value, and its metric."""
    frame = hotel[0][["deposit", "nights", "latitude"]].astype(float)
    frame.loc[3, "nights"] = 99_999
    return frame, nw.AutoMetric().fit(frame, hotel[1]).metric_


@pytest.mark.parametrize("learner", [nw.LFDA(), nw.AutoMetric()])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-5), ("float32", 0.02)])
def test_onnx_can_take_numbers_and_categories_as_they_are(hotel, learner, dtype, tolerance):
    frame = hotel[0].drop(columns=["ref", "arrival"])
    metric = learner.fit(frame, hotel[1]).metric_
    frame.loc[0, "meal"] = "unheard of"
    inputs = {
        name: cells.to_numpy(dtype)
        if cells.dtype.kind in "if"
        else cells.astype(str).to_numpy(object)
        for name, cells in frame.items()
    }
    (Z,) = session(metric, encode=True, dtype=dtype).run(None, inputs)
    assert_allclose(Z, metric.transform(frame), atol=tolerance)


def test_a_column_that_onnx_cannot_read_takes_its_features(hotel):
    frame = hotel[0][["arrival", "meal"]]
    metric = nw.LFDA().fit(frame, hotel[1]).metric_
    with pytest.warns(DataWarning, match="cannot read the column 'arrival'"):
        graph = session(metric, encode=True, dtype="float64")
    inputs = {"arrival": metric.encode(frame)[:, :-3], "meal": frame.meal.to_numpy(object)}
    assert_allclose(graph.run(None, inputs)[0], metric.transform(frame), atol=1e-9)


def test_onnx_takes_a_numeric_tables_raw_columns(numbers):
    frame, metric = numbers
    assert metric.n_features == 5
    (Z,) = session(metric, dtype="float64").run(None, {"X": frame.to_numpy()})
    assert_allclose(Z, metric.transform(frame), atol=1e-9)


def test_faiss_takes_a_numeric_tables_raw_columns(numbers):
    pytest.importorskip("faiss")
    frame, metric = numbers
    queries = frame[4:].dropna()[:40]
    squared, found = nw.export.to_faiss(metric, frame).search(queries.to_numpy(np.float32), 3)
    expected = metric.pairwise(queries, frame, squared=True)
    assert_array_equal(found[:, 0], expected.argmin(axis=1))
    assert_allclose(squared, np.sort(expected)[:, :3], atol=1e-3)
