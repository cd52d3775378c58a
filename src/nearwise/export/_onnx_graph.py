"""Building an ONNX graph one operation at a time."""

from typing import Any

import numpy as np

import nearwise

# Fixed, since onnx would stamp its newest versions, which runtimes refuse until they catch up.
# Each has the opsets and their IR version. Only a graph that reads strings needs the later ones.
_USUAL_VERSIONS, _TEXT_VERSIONS = ({"": 17}, 8), ({"": 20, "ai.onnx.ml": 3}, 9)


class OnnxGraph:
    """Inputs, and nodes in order. The last node gives the output."""

    def __init__(self, onnx: Any, dtype: np.dtype) -> None:
        self.onnx, self.dtype = onnx, dtype
        self.inputs: list[Any] = []
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def input(self, name: str, *shape: int, dtype: Any = None) -> str:
        """Add an input that has any number of rows of this shape, and return its name."""
        kind = self._element(dtype or self.dtype)
        self.inputs.append(self.onnx.helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        return name

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operation on named values and constants, and return its result's name."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = f"nearwise/step{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def constant(self, values: Any, dtype: Any = None) -> str:
        """Add an array, by default in the graph's own precision, and return its name."""
        array = np.asarray(values)
        array = array.astype(dtype or (self.dtype if array.dtype.kind == "f" else np.int64))
        name = f"nearwise/constant{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def cast(self, value: str, dtype: Any = None) -> str:
        """A value in another type, by default the graph's own."""
        return self.node("Cast", value, to=self._element(dtype or self.dtype))

    def _element(self, dtype: Any) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def model(self, n_components: int) -> Any:
        """The finished model, whose output is ``Z``."""
        helper = self.onnx.helper
        output = "Z"
        while any(each.name == output for each in self.inputs):
            output += "_"
        self.nodes[-1].output[0] = output
        Z = helper.make_tensor_value_info(output, self._element(self.dtype), ["rows", n_components])
        reads_text = any(node.op_type == "RegexFullMatch" for node in self.nodes)
        opsets, ir_version = _TEXT_VERSIONS if reads_text else _USUAL_VERSIONS
        return helper.make_model(
            helper.make_graph(self.nodes, "metric", self.inputs, [Z], self.constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
            ir_version=ir_version,
            producer_name="nearwise",
            producer_version=nearwise.__version__,
        )
