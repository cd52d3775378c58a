"""Numbers whose scale is not taken on trust: each also gives its rank and its effect."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from nearwise._core.linalg import fix_signs, principal_axes
from nearwise.tables._cells import Cells
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.number import Number

_PIECES = 16  # More would follow finer shapes, with fewer rows behind each.
_MOST_EFFECTS = 2  # Features for a column's effect on many classes. A third is mostly noise.
_STIFFNESS = 30  # A step in the effect needs about this many rows behind it to be half believed.
_MOST_ROWS = 20_000  # More rows cost time, and sixteen pieces have no use for them.
_FOLDS = 5  # More would bring a training row's effect closer to a new row's, at more solves.
_VALUE_GAIN, _EFFECT_GAIN = 0.5, 2.0  # Beside a rank of variance one.


@dataclass(frozen=True, eq=False, kw_only=True)
class Shaped(Number):
    """A number, then its rank and its effect, which is how the mean label moves with it.

    The rank spreads out a skewed column. The effect lets a linear metric see a threshold, or that
    low and high values behave alike. Both are straight between the `knots`, where `heights` gives
    their values, and level beyond them.
    """

    kind = "shaped"

    knots: np.ndarray
    heights: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        aligned = self.heights.ndim == 2 and self.knots.shape == self.heights.shape[:1]
        finite = np.isfinite(self.knots).all() and np.isfinite(self.heights).all()
        if not (aligned and finite and self.heights.size and (np.diff(self.knots) > 0).all()):
            raise ValueError(f"the shape of column {shown(self.name)} is malformed")

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        return False  # It is chosen by AutoMetric, or by name.

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Number:
        number = Number.fit(cells, context)
        return cls.of(number, number.transform(cells)[:, 0], context)

    @classmethod
    def of(cls, number: Number, values: np.ndarray, context: Context) -> Number:
        """A fitted `number` with the shapes of its training `values`, if they have any."""
        ordered = np.sort(values)
        knots = np.unique(np.quantile(ordered, np.linspace(0, 1, _PIECES + 1), method="nearest"))
        if len(knots) < 3:
            return number
        # Equal values share the middle of their ranks.
        below, through = (np.searchsorted(ordered, knots, side) for side in ("left", "right"))
        heights = (below + through)[:, None] / (2 * len(values))
        if context.outputs is not None:
            heights = np.hstack([heights, _effects(knots, values, context)[0]])
        plain = {each.name: getattr(number, each.name) for each in fields(Number)}
        return cls(**plain, knots=knots, heights=heights)

    @property
    def feature_names(self) -> tuple[str, ...]:
        effects = (f"{self.name} (effect {j})" for j in range(1, self.heights.shape[1]))
        return (*super().feature_names, f"{self.name} (rank)", *effects)

    def transform(self, cells: Cells) -> np.ndarray:
        plain = super().transform(cells)
        return np.hstack([plain, _between(plain[:, 0], self.knots, self.heights)])

    def for_learning(self, cells: Cells, context: Context) -> np.ndarray:
        features = self.transform(cells)
        if context.outputs is None or context.labelled is None:
            return features
        # An effect that includes a row's own label would look more telling than it will be.
        values = features[:, 0]
        for fold, heights in enumerate(_effects(self.knots, values, context)[1:]):
            rows = context.labelled[_learned_from(context)[fold::_FOLDS]]
            first = features.shape[1] - heights.shape[1]
            features[rows, first:] = _between(values[rows], self.knots, heights)
        return features

    def typical(self) -> tuple[np.ndarray, np.ndarray]:
        # The middle of each piece stands for the rows in it, whose share its ranks show.
        values = (self.knots[1:] + self.knots[:-1]) / 2
        plain = np.zeros((len(values), len(super().feature_names)))
        plain[:, 0] = values
        features = np.hstack([plain, _between(values, self.knots, self.heights)])
        return features, np.diff(self.heights[:, 0])

    def gains(self, spread: np.ndarray) -> np.ndarray:
        rank = len(spread) - self.heights.shape[1]
        plain = _VALUE_GAIN * super().gains(spread[:rank])
        # An effect is in the label's standard deviations, so a weak one stays small.
        effects = np.full(self.heights.shape[1] - 1, _EFFECT_GAIN)
        return np.concatenate([plain, [1 / (spread[rank] or 1.0)], effects])


def _between(values: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(values, knots, own) for own in heights.T])


def _learned_from(context: Context) -> np.ndarray:
    """The places, among the labelled rows, of a shuffled sample of them."""
    assert context.labelled is not None
    return np.random.default_rng(0).permutation(len(context.labelled))[:_MOST_ROWS]


def _effects(knots: np.ndarray, values: np.ndarray, context: Context) -> np.ndarray:
    """The effects at the knots: from all labelled rows, and then without each fold of them."""
    assert context.labelled is not None and context.outputs is not None
    sample = _learned_from(context)
    outputs = context.outputs[sample] - context.outputs[sample].mean(axis=0)
    outputs /= np.linalg.norm(outputs) / np.sqrt(len(outputs)) or 1.0
    # Ridge regression on ramps, each of which rises from one knot to the next.
    ramps_at_knots = np.tri(len(knots), len(knots) - 1, -1)
    ramps = _between(values[context.labelled[sample]], knots, ramps_at_knots)
    mean = ramps.mean(axis=0)
    ramps -= mean
    gram, moments = ramps.T @ ramps + _STIFFNESS * np.eye(len(mean)), ramps.T @ outputs
    steps = [np.linalg.solve(gram, moments)]
    for fold in range(_FOLDS):
        out = ramps[fold::_FOLDS]
        steps.append(np.linalg.solve(gram - out.T @ out, moments - out.T @ outputs[fold::_FOLDS]))
    # Many classes move in a few ways at most along one column.
    axes = principal_axes(ramps @ steps[0])[1][:, :_MOST_EFFECTS]
    return (ramps_at_knots - mean) @ np.array(steps) @ fix_signs(axes.T).T
