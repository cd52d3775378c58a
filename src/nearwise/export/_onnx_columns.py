"""A table's encoding as ONNX operations, so that a graph can take rows as they are."""

from collections.abc import Sequence

import numpy as np

from nearwise._core.notes import note
from nearwise.export._onnx_graph import OnnxGraph
from nearwise.tables._encoding import Encoding
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import ColumnEncoder
from nearwise.tables.kinds.boolean import VALUES, Boolean
from nearwise.tables.kinds.category import Category
from nearwise.tables.kinds.measured import Measured
from nearwise.tables.kinds.number import Number
from nearwise.tables.kinds.place import EARTH_RADIUS, Place
from nearwise.tables.kinds.shaped import Shaped


def from_numbers(graph: OnnxGraph, encoding: Encoding) -> str:
    """The features of a numeric table, from the one input ``X`` that holds its columns."""
    steps = [step for step in encoding.steps if isinstance(step, Number)]
    X = graph.input("X", len(steps))
    blank = graph.node("IsNaN", X)
    values = _tamed(graph, graph.node("Where", blank, [float(s.fill) for s in steps], X), steps)
    if not any(step.flags_blanks for step in steps):
        return values
    # Each flag follows its own column's value.
    places = [[j, len(steps) + j] if step.flags_blanks else [j] for j, step in enumerate(steps)]
    both = graph.node("Concat", values, graph.cast(blank), axis=1)
    return graph.node("Gather", both, np.concatenate(places), axis=1)


def from_columns(graph: OnnxGraph, encoding: Encoding) -> str:
    """The features of any table, from an input for each column."""
    return graph.node("Concat", *(_features(graph, step) for step in encoding.steps), axis=1)


def _features(graph: OnnxGraph, step: ColumnEncoder) -> str:
    if isinstance(step, Number):
        plain = _filled(graph, step, graph.node("Unsqueeze", graph.input(step.name), [1]))
        return _with_shapes(graph, step, plain) if isinstance(step, Shaped) else plain
    if isinstance(step, Category):
        return _looked_up(graph, step.name, step.categories, step.lookup())
    if isinstance(step, Boolean):
        words = {case(w): v for w, v in VALUES.items() for case in (str, str.upper, str.title)}
        table = np.array([*words.values(), np.nan])[:, None]
        return _filled(graph, step, _looked_up(graph, step.name, list(words), table))
    if isinstance(step, Place):
        return _filled(graph, step, _kilometres(graph, step))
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


def _looked_up(graph: OnnxGraph, name: str, keys: Sequence[str], table: np.ndarray) -> str:
    """The row of `table` for each text of a new input. Its last row is for unknown texts."""
    codes = graph.node(
        "LabelEncoder",
        graph.input(name, dtype=object),
        domain="ai.onnx.ml",
        keys_strings=list(keys),
        values_int64s=list(range(len(keys))),
        default_int64=len(keys),
    )
    return graph.node("Gather", table, codes, axis=0)


def _filled(graph: OnnxGraph, step: Measured, values: str) -> str:
    blank = graph.node("IsNaN", graph.node("Gather", values, [0], axis=1))
    values = graph.node("Where", blank, np.atleast_1d(step.fill).astype(float), values)
    values = _tamed(graph, values, [step])
    return graph.node("Concat", values, graph.cast(blank), axis=1) if step.flags_blanks else values


def _tamed(graph: OnnxGraph, values: str, steps: Sequence[Measured]) -> str:
    """The steps' values, each first one held within its step's limits."""
    low, high = [], []
    for step in steps:
        others = len(step.parts) - 1
        low += [-np.inf if step.low is None else step.low] + [-np.inf] * others
        high += [np.inf if step.high is None else step.high] + [np.inf] * others
    if np.isinf(low + high).all():
        return values
    return graph.node("Min", graph.node("Max", values, low), high)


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
