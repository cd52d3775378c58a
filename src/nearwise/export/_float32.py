"""Rounding to float32, in which other systems work. What would change neighbours is refused."""

from collections.abc import Iterator

import numpy as np

from nearwise._core.blocks import block_rows, blocks_in_memory
from nearwise._core.checks import Features
from nearwise._core.linalg import dense
from nearwise._core.messages import Message
from nearwise._core.nearest import nearest
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.tables.kinds.number import Number

_ROUNDING = float(np.finfo(np.float32).eps) / 2
# The rounding error that is accepted: as a share of the distance to a row's tenth neighbour or,
# without rows to measure that on, of their whole spread. Either swaps only near ties. Lower limits
# would refuse ordinary columns, such as years.
_SHARE_OF_NEIGHBOR, _SHARE_OF_SPREAD = 0.01, 1e-3
_PROBES = 200  # More rows measure the typical error more steadily, and cost a search each.
_SQUARABLE = 1e17  # Beyond this, or below its inverse, float32 cannot sum squares.


def single(values: np.ndarray, what: str) -> np.ndarray:
    """`values` in float32, if their squares are within its range."""
    largest = float(np.abs(values).max(initial=0))
    if largest and not 1 / _SQUARABLE < largest < _SQUARABLE:
        raise ValueError(
            f"{what} reach {largest:.3g}, whose square float32 cannot hold. Rescale the features "
            "and fit again."
        )
    return np.ascontiguousarray(values, np.float32)


def blocks(metric: Metric, features: Features) -> Iterator[Features]:
    """What `Metric.encode` gave, in memory, a block of rows at a time."""
    return blocks_in_memory(features, 4 * block_rows(metric.n_components))


def transformed_blocks(metric: Metric, features: Features) -> Iterator[np.ndarray]:
    """The `blocks` in the learned space, and in float32."""
    for block in blocks(metric, features):
        yield single(dense(views.coordinates(metric, block)), "The transformed rows")


def check_rounding(exact: np.ndarray, rounded: np.ndarray, remedy: str) -> None:
    """Raise if rows move, from their `exact` coordinates, by much of the way to a neighbour."""
    # Under a cosine metric, rounding gives a row of zeros a direction, which the exports ignore.
    probes = np.flatnonzero(exact.any(axis=1))[:: len(exact) // _PROBES + 1]
    found = nearest(exact[probes], exact, min(11, len(exact)))
    reach = np.sqrt(found.squared.max(axis=1, initial=0))
    errors = np.linalg.norm(rounded[probes] - exact[probes], axis=1)
    # A row among many copies of itself says nothing of the scale.
    if reach.any() and np.median(errors[reach > 0] / reach[reach > 0]) > _SHARE_OF_NEIGHBOR:
        text = (
            "The rows lie so far from zero that float32 cannot tell them apart, as with Unix "
            "times, so the export would find other neighbours."
        )
        raise ValueError(Message.joined(text, remedy))


def check_offsets(metric: Metric, remedy: str) -> None:
    """The same without rows, from where the training rows lay and how far they spread."""
    if (spread := views.spread(metric)) is None:
        return
    middle = _middle(metric)
    errors = _ROUNDING * np.abs(middle) * views.unit_weights(metric) * (spread > 0)
    if np.linalg.norm(errors) > _SHARE_OF_SPREAD * np.linalg.norm(metric.feature_weights()):
        worst = int(errors.argmax())
        name = worst if metric.feature_names is None else repr(metric.feature_names[worst])
        text = (
            f"Column {name} lies near {middle[worst]:.3g}, where float32 is too coarse for its "
            "spread, so the export would find other neighbours."
        )
        raise ValueError(Message.joined(text, remedy))


def _middle(metric: Metric) -> np.ndarray:
    """Where the training rows lay, as far as the metric knows."""
    if (center := views.offset(metric)) is not None:
        return center[: metric.n_features]  # The features come first among a feature map's outputs.
    middle = np.zeros(metric.n_features)
    if (encoding := views.encoding(metric)) is not None:
        for step, span in zip(encoding.steps, encoding.spans, strict=True):
            middle[span.start] = step.fill if isinstance(step, Number) else 0
    return middle
