"""A metric's transform as an ONNX graph."""

import functools
import json
import os
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.atomic import atomic_write
from nearwise._core.memory import format_bytes
from nearwise._core.messages import Message
from nearwise._core.optional import require
from nearwise._metric import views
from nearwise._metric.feature_map import FeatureMap
from nearwise._metric.value import as_metric
from nearwise.exceptions import TooLargeError
from nearwise.export._float32 import check_offsets, single
from nearwise.export._onnx_columns import from_columns, from_numbers
from nearwise.export._onnx_graph import OnnxGraph

_PROTOBUF_LIMIT = 2**31 - 2**24  # Less some room for names and the centre.


def to_onnx(
    metric: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    dtype: Any = "float32",
    encode: bool = False,
) -> Any:
    """An ``onnx.ModelProto`` that computes `Metric.transform`, as its output ``Z``.

    Its input ``X`` is a matrix: the columns of a numeric table, with NaN for blanks, or else the
    features that `Metric.encode` gives. The metadata's ``feature_names`` has their order.

    Parameters
    ----------
    metric : Metric or fitted learner
        The distance.
    path : str or path, optional
        Also write the model there.
    dtype : "float32" or "float64"
        The type of the input, the weights and the output. "float32" is refused if it is too coarse
        for a column, such as one of Unix times.
    encode : bool
        Include the table's encoding. The graph then has an input for each column, under its name:
        numbers for a number or half a place, and strings for a category or a yes-or-no column.
    """
    onnx, metric = require("onnx", "onnx"), as_metric(metric)
    if dtype not in ("float32", "float64", np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64'; got {dtype!r}.")
    dtype, L = np.dtype(dtype), views.factor(metric)
    size = L.nnz * (dtype.itemsize + 16) if sparse.issparse(L) else L.size * dtype.itemsize
    if size > _PROTOBUF_LIMIT:
        raise TooLargeError(
            f"The graph needs {format_bytes(size)}, and an ONNX file holds at most 2 GB. "
            "Use Metric.truncate first."
        )
    if dtype == np.float32:
        single(L.data if sparse.issparse(L) else L, "The metric's components")
        check_offsets(metric, Message("Export with {dtype='float64'}."))

    graph, encoding, names = OnnxGraph(onnx, dtype), views.encoding(metric), metric.feature_names
    if encode and encoding is None:
        raise ValueError("This metric was learned from a matrix, so it has no encoding to include.")
    if encoding is not None and (encode or encoding.is_numeric):
        value, names = (from_columns if encode else from_numbers)(graph, encoding), encoding.columns
    else:
        value = graph.input("X", metric.n_features)
    if (step := views.feature_map(metric)) is not None:
        value = _feature_map(graph, value, step)
    if (offset := views.offset(metric)) is not None:
        value = graph.node("Sub", value, offset)
    if sparse.issparse(L):
        value = _sparse_product(graph, value, sparse.coo_array(L))
    else:
        value = graph.node("MatMul", value, L.T)
    if metric.cosine:
        squared = graph.node("ReduceSum", graph.node("Mul", value, value), np.array([1]))
        # The floor keeps a row of zeros at zero.
        squared = graph.node("Max", squared, np.array(np.finfo(dtype).tiny))
        graph.node("Div", value, graph.node("Sqrt", squared))

    model = graph.model(metric.n_components)
    if names is not None:
        onnx.helper.set_model_props(model, {"feature_names": json.dumps(names)})
    if path is not None:
        with atomic_write(path) as file:
            file.write(model.SerializeToString())
    return model


def _feature_map(graph: OnnxGraph, X: str, step: FeatureMap) -> str:
    """`FeatureMap.apply`."""
    parts = [X]
    if len(step.columns):
        rise = graph.node("Sub", graph.node("Gather", X, step.columns, axis=1), step.low)
        heights = graph.node("Div", rise, step.high - step.low)
        parts.append(graph.node("Min", graph.node("Max", heights, 0.0), 1.0))
    if len(step.centres):
        # Expanding the square cancels digits, which float32 cannot spare.
        exactly = functools.partial(graph.constant, dtype=np.float64)
        centres = step.centres - step.middle
        positions = graph.node("MatMul", graph.cast(X, np.float64), exactly(step.axes))
        positions = graph.node("Sub", positions, exactly(step.middle))
        lengths = graph.node("ReduceSum", graph.node("Mul", positions, positions), np.array([1]))
        lengths = graph.node("Add", lengths, exactly((centres**2).sum(axis=1)))
        products = graph.node("MatMul", positions, exactly(2 * centres.T))
        squared = graph.node("Max", graph.cast(graph.node("Sub", lengths, products)), 0.0)
        parts.append(graph.node("Exp", graph.node("Neg", graph.node("Sqrt", squared))))
    return graph.node("Concat", *parts, axis=1)


def _sparse_product(graph: OnnxGraph, X: str, L: sparse.coo_array) -> str:
    """``X Lᵀ`` for a square sparse L. ONNX has no sparse product, so gather, scale and add."""
    diagonal = graph.node("Mul", X, L.diagonal())
    if not (off := L.row != L.col).any():
        return diagonal
    terms = graph.node("Mul", graph.node("Gather", X, L.col[off], axis=1), L.data[off])
    places = graph.node("Expand", L.row[off], graph.node("Shape", terms))
    return graph.node("ScatterElements", diagonal, places, terms, axis=1, reduction="add")
