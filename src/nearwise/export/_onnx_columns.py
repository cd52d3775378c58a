"""A table's encoding as ONNX operations, so that a graph can take rows as they are."""

from collections.abc import Sequence

import numpy as np

from nearwise._core.notes import note
from nearwise.export._onnx_graph import OnnxGraph
from nearwise.export._onnx_strings import boolean_codes, category_codes
from nearwise.tables._encoding import Encoding
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import ColumnEncoder
from nearwise.tables.kinds.boolean import Boolean
from nearwise.tables.kinds.category import Category
from nearwise.tables.kinds.measured import Measured
from nearwise.tables.kinds.number import Number
from nearwise.tables.kinds.place import EARTH_RADIUS, Place
from nearwise.tables.kinds.shaped import Shaped


def from_numbers(graph: OnnxGraph, encoding: Encoding) -> str:
    """The features of a numeric table, from the one input ``X`` that holds its columns."""
    steps = [step for step in encoding.steps if isinstance(step, Number)]
    return _measured(graph, steps, graph.input("X", len(steps)))


def from_columns(graph: OnnxGraph, encoding: Encoding) -> str:
    """The features of any table, from an input for each column."""
    return graph.node("Concat", *(_features(graph, step) for step in encoding.steps), axis=1)


def _features(graph: OnnxGraph, step: ColumnEncoder) -> str:
    if isinstance(step, Number):
        plain = _measured(graph, [step], graph.node("Unsqueeze", graph.input(step.name), [1]))
        return _with_shapes(graph, step, plain) if isinstance(step, Shaped) else plain
    # The code −1, for a text that is not known, gathers a table's last row.
    if isinstance(step, Category):
        codes = category_codes(graph, graph.input(step.name, dtype=object), step)
        return graph.node("Gather", step.lookup(), codes, axis=0)
    if isinstance(step, Boolean):
        codes = boolean_codes(graph, graph.input(step.name, dtype=object))
        return _measured(graph, [step], graph.node("Gather", [[0], [1], [np.nan]], codes, axis=0))
    if isinstance(step, Place):
        return _measured(graph, [step], _kilometres(graph, step))
    note(
        f"ONNX cannot read the column {shown(step.name)}, so that input takes the column's "
        f"{len(step.feature_names)} features from Metric.encode."
    )
    return graph.input(step.name, len(step.feature_names))


def _with_shapes(graph: OnnxGraph, step: Shaped, plain: str) -> str:
    """ONNX cannot interpolate, so a shape is a sum of ramps from each knot to the next."""
    above = graph.node("Sub", graph.node("Gather", plain, [0], axis=1), step.knots[:-1])
    ramps = graph.node("Div", above, np.diff(step.knots))
    ramps = graph.node("Min", graph.node("Max", ramps, 0.0), 1.0)
    rise = graph.node("MatMul", ramps, np.diff(step.heights, axis=0))
    return graph.node("Concat", plain, graph.node("Add", rise, step.heights[0]), axis=1)


def _measured(graph: OnnxGraph, steps: Sequence[Measured], values: str) -> str:
    """`Measured.transform` of several steps at once, whose `values` stand side by side."""
    starts = np.cumsum([0, *(len(step.parts) for step in steps)])
    firsts, width = starts[:-1], starts[-1]
    blank = graph.node("IsNaN", values)
    values = graph.node("Where", blank, np.hstack([step.fill for step in steps]) * 1.0, values)
    low, high = np.full(width, -np.inf), np.full(width, np.inf)
    low[firsts], high[firsts] = np.array([step.limits for step in steps]).T
    within = graph.node("Min", graph.node("Max", values, low), high)
    beyond = graph.node("Gather", graph.node("Sub", values, within), firsts, axis=1)
    tails = np.array([step.tail or 1.0 for step in steps])
    sizes = graph.node("Add", graph.node("Div", graph.node("Abs", beyond), tails), 1.0)
    excess = graph.node("Mul", graph.node("Sign", beyond), graph.node("Log", sizes))
    # Every step's blank flag and excess are computed, and those that it has are then picked out.
    joined = graph.node(
        "Concat", within, graph.cast(blank), graph.node("Mul", excess, tails), axis=1
    )
    places: list[int] = []
    for j, step in enumerate(steps):
        places += range(starts[j], starts[j + 1])
        places += [width + starts[j]] * step.flags_blanks + [2 * width + j] * bool(step.tail)
    return graph.node("Gather", joined, places, axis=1)


def _kilometres(graph: OnnxGraph, place: Place) -> str:
    """`Place.measure`, in float64: the earth's radius would swamp float32's digits."""

    def exactly(values: np.ndarray | float) -> str:
        return graph.constant(values, np.float64)

    def sines(name: str, shifts: list[float]) -> str:
        degrees = graph.node("Unsqueeze", graph.cast(graph.input(name), np.float64), [1])
        shifted = graph.node("Add", degrees, exactly(np.array(shifts)))
        return graph.node("Sin", graph.node("Mul", shifted, exactly(np.pi / 180)))

    # A point is (cos·cos, cos·sin, sin·1) of its latitude and longitude, and a cosine is a sine
    # shifted by 90 degrees.
    around = graph.node("Mul", sines(place.longitude, [90, 0, 0]), exactly(np.array([1, 1, 0])))
    around = graph.node("Add", around, exactly(np.array([0, 0, 1])))
    points = graph.node("Mul", sines(place.name, [90, 90, 0]), around)
    local = graph.node("MatMul", points, exactly(EARTH_RADIUS * place.axes.T))
    return graph.cast(graph.node("Sub", local, exactly(np.array([0, 0, EARTH_RADIUS]))))
