"""The global trend: what all the rows say together, and the nearest alone cannot.

Three stages each fit what the one before leaves over. An additive model gives each number a curve
and each of a category's values an effect, however many there are. On very many rows a small neural
network adds smooth interactions. Boosted trees add the rest.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from nearwise._core.blocks import map_blocks, row_slices
from nearwise._core.checks import Features
from nearwise._predict.basis import LONGEST_RAMPED_COLUMN, ramps_along
from nearwise._predict.trees import BoostedTrees, boost
from nearwise._solvers.additive import (
    CurveBasis,
    cross_fitted_effects,
    effects_from_all_rows,
    fit_additive,
)
from nearwise._solvers.network import fit_network, network_outputs
from nearwise.tables._encoding import Encoding
from nearwise.tables.kinds.category import Category, ManyValued

# More numbers than this are pixels or embeddings, which trees fit slowly and poorly. Many rows
# raise the limit, since the distance alone then sees too few of them.
_MOST_NUMBERS, _MOST_NUMBERS_IF_MANY_ROWS, _ROWS_FOR_A_NUMBER = 128, 512, 40
_MOST_CLASSES = 32  # Each class needs trees of its own.
_KNOTS_IN_ALL, _MOST_KNOTS = 400, 16  # The curves' cost grows with the cube of all their knots.
_SAMPLE_ROWS = 40_000  # Enough to place the knots.
# Trees may split a category by its values if each has this many rows. With fewer they overfit.
_ROWS_FOR_A_VALUE = 200
# On fewer rows the network is worse than the trees, and adds only its cost.
_FEWEST_NETWORK_ROWS, _MOST_NETWORK_STEPS, _ROWS_FOR_A_STEP = 60_000, 6000, 50
_LEAST_NETWORK_GAIN = 0.01
_BLOCK_ROWS = 16_384


class TrendRows(NamedTuple):
    """Rows as a trend reads them."""

    numbers: np.ndarray  # Each number's place among its knots, from 0 up.
    codes: np.ndarray  # Each category's value. The values of all categories are numbered in turn.


@dataclass(frozen=True, eq=False)
class TrendColumns:
    """The features that a trend reads as numbers, and the steps that it reads as categories."""

    encoding: Encoding | None
    numbers: np.ndarray
    knots: list[np.ndarray]
    categories: np.ndarray

    @cached_property
    def _steps(self) -> list[tuple[Category, slice]]:
        pairs = zip(self.encoding.steps, self.encoding.spans, strict=True) if self.encoding else ()
        return [
            (step, span)
            for place, (step, span) in enumerate(pairs)
            if place in self.categories and isinstance(step, Category)
        ]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of each category's codes, of which the last is for an unknown value."""
        return np.array([len(step.categories) + 1 for step, _ in self._steps], np.intp)

    @cached_property
    def many_valued(self) -> np.ndarray:
        """Which categories have too many values for a feature each."""
        return np.flatnonzero([isinstance(step, ManyValued) for step, _ in self._steps])

    @cached_property
    def _decoders(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Along a random direction each value's features have a position of their own.

        So a value is told from its features, and rows need no second reading of their cells.
        """
        decoders = []
        for (step, span), end in zip(self._steps, np.cumsum(self.sizes), strict=True):
            direction = np.random.default_rng(0).normal(size=span.stop - span.start)
            positions = step.lookup() @ direction
            order = np.argsort(positions)
            between = (positions[order[1:]] + positions[order[:-1]]) / 2
            decoders.append((direction, between, end - len(order) + order))
        return decoders

    def read(self, features: np.ndarray) -> TrendRows:
        """The rows that have these features."""
        numbers = np.empty((len(features), len(self.numbers)), np.float32)
        for place, (feature, knots) in enumerate(zip(self.numbers, self.knots, strict=True)):
            numbers[:, place] = np.interp(features[:, feature], knots, np.arange(len(knots)))
        codes = np.empty((len(features), len(self._steps)), np.intp)
        for place, (direction, between, sorted_codes) in enumerate(self._decoders):
            positions = features[:, self._steps[place][1]] @ direction
            codes[:, place] = sorted_codes[np.searchsorted(between, positions)]
        return TrendRows(numbers, codes)

    @cached_property
    def knot_ends(self) -> np.ndarray:
        """Where each number's knots begin among all, and where the last one's end."""
        return np.cumsum([0, *map(len, self.knots)], dtype=np.int32)

    def interpolation(self, numbers: np.ndarray) -> sparse.csr_array:
        """Each row's weight on each knot. A number lies between two, and shares itself out."""
        (n, width), ends = numbers.shape, self.knot_ends
        below = np.minimum(numbers.astype(np.int32), np.diff(ends) - 2)
        share = numbers - below.astype(np.float32)
        weights, knots = np.dstack([1 - share, share]), np.dstack([below, below + 1])
        knots += ends[:-1, None]
        starts = np.arange(n + 1, dtype=np.int32 if knots.size < 2**31 else np.int64) * 2 * width
        return sparse.csr_array((weights.ravel(), knots.ravel(), starts), (n, ends[-1]))

    def smooth(self, numbers: np.ndarray) -> np.ndarray:
        """The numbers on a linear scale, from −1 at the first knot to 1 at the last."""
        values = np.empty(numbers.shape, np.float32)
        for place, knots in enumerate(self.knots):
            levels = 2 * (knots - knots[0]) / np.ptp(knots) - 1
            values[:, place] = np.interp(numbers[:, place], np.arange(len(knots)), levels)
        return values


class TrendFold(NamedTuple):
    """The three stages, as they were fitted to one fold's training rows."""

    intercept: np.ndarray
    heights: np.ndarray
    effects: np.ndarray
    counts: np.ndarray  # The number of each value's rows, which says how sure its effect is.
    split_by_value: np.ndarray  # The categories that the trees get as such.
    layers: list[np.ndarray]  # Empty if there is no network.
    trees: BoostedTrees | None


@dataclass(frozen=True, eq=False)
class Trend:
    """The mean of some folds' predictions: of the quantity, or of each class's probability."""

    columns: TrendColumns
    folds: list[TrendFold]

    def predict(self, features: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """The trend at some rows of features."""
        columns = self.columns

        def of_block(at: slice) -> np.ndarray:
            rows, found = columns.read(features[at]), []
            interpolation = columns.interpolation(rows.numbers)
            for fold in self.folds:
                effects = fold.effects[rows.codes]
                values = fold.intercept + interpolation @ fold.heights + effects.sum(axis=1)
                effects = effects[:, columns.many_valued]
                if fold.layers:
                    values += network_outputs(fold.layers, _network_inputs(columns, rows, effects))
                if fold.trees is not None:
                    inputs = _tree_inputs(columns, fold, rows, effects, values)
                    values = fold.trees.predict(inputs, values)
                found.append(values)
            return np.asarray(np.mean(found, axis=0))

        nothing = np.empty((0, len(self.folds[0].intercept)))
        blocks = row_slices(len(features), _BLOCK_ROWS)
        return np.vstack([nothing, *map_blocks(of_block, blocks, n_jobs)])

    def curve(self, feature: int, values: np.ndarray) -> np.ndarray:
        """The additive effect of one feature on the first output, at some of its values."""
        columns = self.columns
        if feature not in columns.numbers:
            return np.zeros(len(values))
        place = columns.numbers.tolist().index(feature)
        own = slice(*columns.knot_ends[place : place + 2])
        heights = np.mean([fold.heights[own, 0] for fold in self.folds], axis=0)
        return np.asarray(np.interp(values, columns.knots[place], heights))


class TrendLearner:
    """Fits folds of a trend to the same rows, which it reads once."""

    def __init__(
        self, columns: TrendColumns, ramps: list[np.ndarray], features: np.ndarray
    ) -> None:
        self.columns, self._rows = columns, columns.read(features)
        # A number's first ramp is its slope, and has a variance apart from that of its steps.
        families = [2 * j + (k > 0) for j, each in enumerate(ramps) for k in range(each.shape[1])]
        self._curves = CurveBasis(
            columns.interpolation(self._rows.numbers),
            block_diag(np.empty((0, 0)), *ramps),
            np.array(families, np.intp),
        )

    @classmethod
    def of(
        cls, features: Features, encoding: Encoding | None, counted: np.ndarray, n_outputs: int
    ) -> TrendLearner | None:
        """A learner from the features that the mask `counted` marks, if a trend suits them."""
        if sparse.issparse(features) or n_outputs > _MOST_CLASSES:
            return None
        sample = features[:: len(features) // _SAMPLE_ROWS + 1]
        is_number, categories = counted & (np.ptp(sample, axis=0) > 0), []
        for place, span in enumerate(encoding.spans if encoding else ()):
            is_category = encoding is not None and isinstance(encoding.steps[place], Category)
            if is_category and is_number[span].any():
                categories.append(place)
            is_number[span] &= not is_category and span.stop - span.start <= LONGEST_RAMPED_COLUMN
        numbers = np.flatnonzero(is_number)
        most = np.clip(
            len(features) / _ROWS_FOR_A_NUMBER, _MOST_NUMBERS, _MOST_NUMBERS_IF_MANY_ROWS
        )
        if len(numbers) > most or len(numbers) + len(categories) == 0:
            return None
        count = int(np.clip(_KNOTS_IN_ALL // max(len(numbers), 1), 1, _MOST_KNOTS))
        knots, ramps = [], []
        for feature in numbers.tolist():
            *_, scales, low, high = np.transpose(ramps_along(feature, sample[:, feature], count))
            knots.append(np.unique([low, high]))
            ramps.append(scales * np.clip((knots[-1][:, None] - low) / (high - low), 0, 1))
        columns = TrendColumns(encoding, numbers, knots, np.array(categories, np.intp))
        return cls(columns, ramps, features)

    def fit(
        self, outputs: np.ndarray, weights: np.ndarray, held: np.ndarray, rng: np.random.Generator
    ) -> tuple[TrendFold, np.ndarray, np.ndarray]:
        """A fold for new rows, and its values at all rows: without the `held` labels, and with.

        For the first values, the `held` rows only say when a stage should stop.
        """
        columns, rows, own_weights = self.columns, self._rows, np.where(held, 0, weights)
        n_values = int(columns.sizes.sum())
        fit = fit_additive(self._curves, rows.codes, n_values, outputs, own_weights)
        # A rare value's effect holds much of its own rows' labels. The later stages must see it as
        # they will for new rows, or they would trust it too far.
        values = outputs - fit.residuals
        effects = np.empty((len(values), len(columns.many_valued), outputs.shape[1]))
        for at, place in enumerate(columns.many_valued):
            codes = rows.codes[:, place]
            effects[:, at] = cross_fitted_effects(fit, place, codes, own_weights, rng)
            values += effects[:, at] - fit.effects[codes]

        layers: list[np.ndarray] = []
        if (n_rows := int(np.sum(~held))) >= _FEWEST_NETWORK_ROWS and len(columns.numbers):
            inputs, residuals = _network_inputs(columns, rows, effects), outputs - values
            layers = _network(inputs, residuals, weights, held, rng)
            values += _in_blocks(layers, inputs) if layers else 0

        counts = np.bincount(rows.codes[~held].ravel(), minlength=n_values)
        by_value = n_rows >= _ROWS_FOR_A_VALUE * columns.sizes
        by_value[np.setdiff1d(np.arange(len(by_value)), columns.many_valued)] = True
        fold = TrendFold(*fit[:3], counts, np.flatnonzero(by_value), layers, None)
        inputs = _tree_inputs(columns, fold, rows, effects, values)
        trees, values = boost(inputs, int(by_value.sum()), values, outputs, weights, held)

        # A rare value needs every row that it has, so new rows get the effects from all of them.
        many = rows.codes[:, columns.many_valued]
        all_effects = effects_from_all_rows(fit, columns.many_valued, many, weights)
        counts = np.bincount(rows.codes.ravel(), minlength=n_values)
        fold = fold._replace(effects=all_effects, counts=counts, trees=trees)
        return fold, values, values + np.sum(all_effects[many] - effects, axis=1)


def _network_inputs(columns: TrendColumns, rows: TrendRows, effects: np.ndarray) -> np.ndarray:
    """The numbers, and the effects of the many-valued categories."""
    flat = effects.reshape(len(effects), -1)
    return np.hstack([columns.smooth(rows.numbers), flat], dtype=np.float32)


def _network(
    inputs: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    held: np.ndarray,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """The layers of a network for the residuals, or none if it gains little on the held rows."""
    middles, spreads = inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float) + 0.02
    size = float(residuals.std()) or 1.0
    X, Y = ((inputs - middles) / spreads).astype(np.float32), (residuals / size).astype(np.float32)
    n_steps = min(_MOST_NETWORK_STEPS, int(np.sum(~held)) // _ROWS_FOR_A_STEP)
    layers = fit_network(X, Y, np.where(held, 0, weights), n_steps, rng)
    remaining = Y[held] - _in_blocks(layers, X[held])
    if np.sum(remaining**2) > (1 - _LEAST_NETWORK_GAIN) * np.sum(Y[held] ** 2):
        return []
    # The first and last layers take over the scaling.
    layers[0][:-1] /= spreads[:, None]
    layers[0][-1] -= middles @ layers[0][:-1]
    layers[-1] *= size
    return layers


def _in_blocks(layers: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    blocks = row_slices(len(inputs), _BLOCK_ROWS)
    return np.vstack([network_outputs(layers, inputs[at]) for at in blocks])


def _tree_inputs(
    columns: TrendColumns, fold: TrendFold, rows: TrendRows, effects: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """The categories come first. The last inputs are what the earlier stages predict."""
    codes = (rows.codes - np.cumsum(columns.sizes) + columns.sizes)[:, fold.split_by_value]
    counts = fold.counts[rows.codes[:, columns.many_valued]]
    if values.shape[1] == 2:  # One of two classes says all.
        effects, values = effects[..., 1:], values[:, 1:]
    parts = codes, rows.numbers, counts, effects.reshape(len(values), -1), values
    return np.hstack(parts, dtype=np.float32)
