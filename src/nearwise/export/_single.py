"""Rounding to float32, in which other systems work, without losing neighbours silently."""

from collections.abc import Iterator

import numpy as np

from nearwise._core.blocks import block_rows, blocks_in_memory
from nearwise._core.checks import Features
from nearwise._core.linalg import dense
from nearwise._core.notes import warn
from nearwise._metric import views
from nearwise._metric.value import Metric

_ROUNDING = float(np.finfo(np.float32).eps) / 2
_TOLERATED = 1e-3  # Rounding error, as a share of the rows' spread.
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


def warn_of_offsets(metric: Metric, remedy: str) -> None:
    """Warn if float32 cannot tell raw rows apart, since they lie far from zero."""
    center, spread = views.offset(metric), views.spread(metric)
    if center is None or spread is None:
        return
    center = center[: metric.n_features]  # The features come first among a step's outputs.
    errors = _ROUNDING * np.abs(center) * views.unit_weights(metric)
    errors[spread == 0] = 0
    if np.linalg.norm(errors) > _TOLERATED * np.linalg.norm(metric.feature_weights()):
        worst = int(errors.argmax())
        name = worst if metric.feature_names is None else repr(metric.feature_names[worst])
        message = (
            f"Column {name} lies near {center[worst]:.3g}, where float32 is too coarse for "
            f"its spread, so neighbours may change. {remedy}"
        )
        warn(message)


def transformed_blocks(metric: Metric, features: Features) -> Iterator[np.ndarray]:
    """What `Metric.encode` gave, in the learned space and in float32, a block at a time."""
    for number, block in enumerate(blocks_in_memory(features, 4 * block_rows(metric.n_components))):
        Z = dense(views.coordinates(metric, block))
        spread = float(np.ptp(Z, axis=0).max())
        if number == 0 and 0 < _TOLERATED * spread < _ROUNDING * np.abs(Z).max():
            message = (
                "The transformed rows lie so far from zero that float32 blurs them, so neighbours "
                "may change. Give the metric a center near the rows."
            )
            warn(message)
        if metric.cosine and not Z.any(axis=1).all():
            warn(
                "Some rows have no direction under this cosine metric. The export puts them at "
                "distance 1 from all others, where the metric has √2. Leave such rows out."
            )
        yield single(Z, "The transformed rows")
