"""A metric's transform as an ONNX graph."""

import json
import os
from typing import Any

import numpy as np
from scipy import sparse

import nearwise
from nearwise._core.atomic import atomic_write
from nearwise._core.memory import format_bytes
from nearwise._core.optional import require
from nearwise._neighbors.matches import as_metric
from nearwise.exceptions import TooLargeError
from nearwise.export._single import single, warn_of_offsets

# Fixed, since onnx would stamp its newest versions, which runtimes refuse until they catch up.
_OPSET, _IR_VERSION = 17, 8
_PROTOBUF_LIMIT = 2**31 - 2**24  # Less some room for names and the centre.


def to_onnx(
    metric: Any, path: str | os.PathLike[str] | None = None, *, dtype: Any = "float32"
) -> Any:
    """An ``onnx.ModelProto`` that computes `Metric.transform`.

    Its input ``X`` has the shape (rows, n_features), and its output ``Z`` (rows, n_components).
    The metadata holds the feature names, if any, in their order.

    Parameters
    ----------
    metric : Metric or fitted learner
        The distance.
    path : str or path, optional
        Also write the model there.
    dtype : "float32" or "float64"
        The type of the input, the weights and the output.
    """
    onnx, metric = require("onnx", "onnx"), as_metric(metric)
    if dtype not in ("float32", "float64", np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64'; got {dtype!r}.")
    dtype, L = np.dtype(dtype), metric._state.form.factor
    size = L.nnz * (dtype.itemsize + 16) if sparse.issparse(L) else L.size * dtype.itemsize
    if size > _PROTOBUF_LIMIT:
        raise TooLargeError(
            f"The graph needs {format_bytes(size)}, and an ONNX file holds at most 2 GB. "
            "Use Metric.truncate first."
        )
    if dtype == np.float32:
        single(L.data if sparse.issparse(L) else L, "The metric's components")
        warn_of_offsets(metric, "Export with dtype='float64'.")

    graph, value = _Graph(onnx, dtype), "X"
    if metric.center is not None:
        value = graph.node("Sub", value, metric.center)
    if sparse.issparse(L):
        value = _sparse_product(graph, value, sparse.coo_array(L))
    else:
        value = graph.node("MatMul", value, L.T)
    if metric.cosine:
        squared = graph.node("ReduceSum", graph.node("Mul", value, value), np.array([1]))
        # The floor keeps a row of zeros at zero.
        squared = graph.node("Max", squared, np.array(np.finfo(dtype).tiny))
        graph.node("Div", value, graph.node("Sqrt", squared))

    model = graph.model(metric.n_features, metric.n_components)
    if metric.feature_names is not None:
        onnx.helper.set_model_props(model, {"feature_names": json.dumps(metric.feature_names)})
    if path is not None:
        with atomic_write(path) as file:
            file.write(model.SerializeToString())
    return model


class _Graph:
    """Nodes in order; the last one gives the output."""

    def __init__(self, onnx: Any, dtype: np.dtype) -> None:
        self.onnx, self.dtype = onnx, dtype
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add an operation on named values and constant arrays, and return its result's name."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = f"step{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, array: np.ndarray) -> str:
        array = array.astype(self.dtype if array.dtype.kind == "f" else np.int64)
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def model(self, n_features: int, n_components: int) -> Any:
        helper = self.onnx.helper
        self.nodes[-1].output[0] = "Z"
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        X = helper.make_tensor_value_info("X", element, ["rows", n_features])
        Z = helper.make_tensor_value_info("Z", element, ["rows", n_components])
        return helper.make_model(
            helper.make_graph(self.nodes, "metric", [X], [Z], self.constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="nearwise",
            producer_version=nearwise.__version__,
        )


def _sparse_product(graph: _Graph, X: str, L: sparse.coo_array) -> str:
    """``X Lᵀ`` for a square sparse L. ONNX has no sparse product, so gather, scale and add."""
    diagonal = graph.node("Mul", X, L.diagonal())
    if not (off := L.row != L.col).any():
        return diagonal
    terms = graph.node("Mul", graph.node("Gather", X, L.col[off], axis=1), L.data[off])
    places = graph.node("Expand", L.row[off], graph.node("Shape", terms))
    return graph.node("ScatterElements", diagonal, places, terms, axis=1, reduction="add")
