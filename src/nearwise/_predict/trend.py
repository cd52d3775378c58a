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

from nearwise._core import sparse
from nearwise._core.blocks import block_rows, map_blocks, row_slices
from nearwise._predict.trees import BoostedTrees
from nearwise._solvers.network import network_outputs
from nearwise.tables._encoding import Encoding
from nearwise.tables.kinds.category import Category, ManyValued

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

    def knot_weights(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weights, and the knots that get them. A number is shared between two knots."""
        (n, width), ends = numbers.shape, self.knot_ends
        below = np.minimum(numbers.astype(np.int32), np.diff(ends) - 2)
        share = numbers - below.astype(np.float32)
        weights, knots = np.dstack([1 - share, share]), np.dstack([below, below + 1])
        knots += ends[:-1, None]
        return weights.reshape(n, 2 * width), knots.reshape(n, 2 * width)

    def interpolation(self, numbers: np.ndarray) -> sparse.csr_array:
        """The `knot_weights` as a matrix, with a column for each knot."""
        weights, knots = self.knot_weights(numbers)
        starts = np.arange(len(knots) + 1, dtype=np.int32 if knots.size < 2**31 else np.int64)
        entries = weights.ravel(), knots.ravel(), starts * knots.shape[1]
        return sparse.csr_array(entries, (len(knots), self.knot_ends[-1]))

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
            weights, knots = columns.knot_weights(rows.numbers)
            for fold in self.folds:
                effects = fold.effects[rows.codes]
                curves = np.einsum("ij,ijk->ik", weights, fold.heights.take(knots, 0), dtype=float)
                values = fold.intercept + curves + effects.sum(axis=1)
                effects = effects[:, columns.many_valued]
                if fold.layers:
                    values += network_outputs(fold.layers, network_inputs(columns, rows, effects))
                if fold.trees is not None:
                    inputs = tree_inputs(columns, fold, rows, effects, values)
                    values = fold.trees.predict(inputs, values)
                found.append(values)
            return np.asarray(np.mean(found, axis=0))

        nothing = np.empty((0, len(self.folds[0].intercept)))
        heights_a_row = 2 * len(columns.numbers) * nothing.shape[1]
        blocks = row_slices(len(features), min(_BLOCK_ROWS, 4 * block_rows(heights_a_row)))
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


def network_inputs(columns: TrendColumns, rows: TrendRows, effects: np.ndarray) -> np.ndarray:
    """The numbers, and the effects of the many-valued categories."""
    flat = effects.reshape(len(effects), -1)
    return np.hstack([columns.smooth(rows.numbers), flat], dtype=np.float32)


def tree_inputs(
    columns: TrendColumns, fold: TrendFold, rows: TrendRows, effects: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """The categories come first. The last inputs are what the earlier stages predict."""
    codes = (rows.codes - np.cumsum(columns.sizes) + columns.sizes)[:, fold.split_by_value]
    counts = fold.counts[rows.codes[:, columns.many_valued]]
    if values.shape[1] == 2:  # One of two classes says all.
        effects, values = effects[..., 1:], values[:, 1:]
    parts = codes, rows.numbers, counts, effects.reshape(len(values), -1), values
    return np.hstack(parts, dtype=np.float32)
