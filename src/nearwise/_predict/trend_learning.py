"""Fitting the stages of a trend, each to what the one before leaves over."""

from __future__ import annotations

import numpy as np
from scipy.linalg import block_diag

from nearwise._core import sparse
from nearwise._core.blocks import row_slices
from nearwise._core.checks import Features
from nearwise._predict.basis import LONGEST_RAMPED_COLUMN, ramps_along
from nearwise._predict.trees import boost
from nearwise._predict.trend import TrendColumns, TrendFold, network_inputs, tree_inputs
from nearwise._solvers.additive import (
    CurveBasis,
    cross_fitted_effects,
    effects_from_all_rows,
    fit_additive,
)
from nearwise._solvers.network import fit_network, network_outputs
from nearwise.tables._encoding import Encoding
from nearwise.tables.kinds.category import Category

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
            inputs, residuals = network_inputs(columns, rows, effects), outputs - values
            layers = _network(inputs, residuals, weights, held, rng)
            values += _in_blocks(layers, inputs) if layers else 0

        counts = np.bincount(rows.codes[~held].ravel(), minlength=n_values)
        by_value = n_rows >= _ROWS_FOR_A_VALUE * columns.sizes
        by_value[np.setdiff1d(np.arange(len(by_value)), columns.many_valued)] = True
        fold = TrendFold(*fit[:3], counts, np.flatnonzero(by_value), layers, None)
        inputs = tree_inputs(columns, fold, rows, effects, values)
        trees, values = boost(inputs, int(by_value.sum()), values, outputs, weights, held)

        # A rare value needs every row that it has, so new rows get the effects from all of them.
        many = rows.codes[:, columns.many_valued]
        all_effects = effects_from_all_rows(fit, columns.many_valued, many, weights)
        counts = np.bincount(rows.codes.ravel(), minlength=n_values)
        fold = fold._replace(effects=all_effects, counts=counts, trees=trees)
        return fold, values, values + np.sum(all_effects[many] - effects, axis=1)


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
