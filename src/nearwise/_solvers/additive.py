"""An additive model: a curve for each number, and a random effect for each category's value.

Every curve and every category has a variance of its own, which empirical Bayes estimates (MacKay's
updates). So a column that says nothing shrinks to zero, and a straight effect stays straight.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import row_slices
from nearwise._solvers.kernel_ridge import KernelRidgeSystem

# Passes over the curves and the categories. More would part correlated categories a little better.
_SWEEPS = 8
# The variances to start from, as shares of the outputs'. Each pass forgets most of the start.
_CURVE_START, _EFFECT_START = 0.2, 0.05
# A row's cross-fitted effect comes from all other parts. With more parts it rests on more rows,
# but trees can then work out the row's own label from how its effect differs from its siblings'.
_PARTS = 8
_BLOCK_ROWS = 4096


class CurveBasis(NamedTuple):
    """Piecewise linear curves: their values at all the knots are ``ramps @ coefficients``."""

    interpolation: sparse.csr_array  # (n_rows, n_knots): each row's weight on each knot.
    ramps: np.ndarray  # (n_knots, n_ramps)
    families: np.ndarray  # Ramps of one family share a variance.


class AdditiveFit(NamedTuple):
    """The model is ``intercept + interpolation @ heights + effects[codes].sum(axis=1)``."""

    intercept: np.ndarray
    heights: np.ndarray  # (n_knots, n_outputs)
    effects: np.ndarray  # (n_values, n_outputs), for the values of all categories in turn.
    shrinkage: np.ndarray  # For each category, the rows that a value needs to get half its mean.
    residuals: np.ndarray


def fit_additive(
    curves: CurveBasis, codes: np.ndarray, n_values: int, outputs: np.ndarray, weights: np.ndarray
) -> AdditiveFit:
    """Fit by backfitting. `codes` has a column for each category, and no two share a code.

    Rows of weight zero take no part, and get residuals all the same.
    """
    interpolation, ramps, families = curves
    total, n_rows = weights.sum(), np.count_nonzero(weights)
    intercept = weights @ outputs / total
    residuals = outputs - intercept
    noise = spread = float(np.mean(weights @ residuals**2) / total) or 1.0
    # Sums over the rows need double precision. Centring cancels most of their digits, and among
    # hundreds of thousands of rows single precision would leave this matrix indefinite.
    middles = (weights @ interpolation) @ ramps / total
    gram = ramps.T @ _gram(interpolation, weights) @ ramps - total * np.outer(middles, middles)
    curve_variances = np.full(len(families), _CURVE_START * spread)
    effect_variances = np.full(codes.shape[1], _EFFECT_START * spread)
    heights = np.zeros((len(ramps), outputs.shape[1]), np.float32)
    effects, offset = np.zeros((n_values, outputs.shape[1])), np.zeros(outputs.shape[1])
    shrinkage, on_curves = np.zeros(codes.shape[1]), np.zeros(outputs.shape)

    for _ in range(_SWEEPS):
        used = 0.0  # The degrees of freedom that the fit takes from the noise.
        if len(families):
            # Numbers are often strongly correlated, so their curves are solved for together.
            residuals += on_curves
            weighted = weights[:, None] * residuals
            moments = ramps.T @ (interpolation.T @ weighted)
            ridge = noise / curve_variances + 1e-5 * gram.diagonal().clip(0)
            covariance = KernelRidgeSystem(gram.copy, ridge).solve(np.eye(len(gram)))
            coefficients = covariance @ (moments - np.outer(middles, weighted.sum(axis=0)))
            heights, offset = (ramps @ coefficients).astype(np.float32), middles @ coefficients
            on_curves = interpolation @ heights - offset
            residuals -= on_curves
            determined = np.bincount(families, 1 - covariance.diagonal() * ridge).clip(1e-9)
            squares = np.bincount(families, np.mean(coefficients**2, axis=1))
            curve_variances = np.maximum(squares / determined, 1e-9 * spread)[families]
            used += determined.sum()
        for place, column in enumerate(codes.T):
            shrinkage[place] = noise / effect_variances[place]
            own, counts = _refit_effects(effects, residuals, column, weights, shrinkage[place])
            determined = np.sum(counts / (counts + shrinkage[place]))
            squares = np.sum(own**2) / outputs.shape[1]
            effect_variances[place] = max(squares / determined, 1e-9 * spread)
            used += determined
        shift = weights @ residuals / total
        intercept, residuals = intercept + shift, residuals - shift
        noise = max(np.mean(weights @ residuals**2) / max(n_rows - used, 1), 1e-6 * spread)
    return AdditiveFit(intercept - offset, heights, effects, shrinkage, residuals)


def cross_fitted_effects(
    fit: AdditiveFit, place: int, column: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each row's effect in one category, estimated without the row's own outputs."""
    keys = (column - column.min()) * _PARTS + rng.integers(_PARTS, size=len(column))
    weighted = weights[:, None] * (fit.residuals + fit.effects[column])
    totals = _sums(
        keys, np.column_stack([weights, weighted]), keys.max() // _PARTS * _PARTS + _PARTS
    )
    by_part = totals.reshape(-1, _PARTS, totals.shape[1])
    others = (by_part.sum(axis=1, keepdims=True) - by_part).reshape(totals.shape)[keys]
    effects = others[:, 1:] / (others[:, :1] + fit.shrinkage[place])
    return np.where(weights[:, None] > 0, effects, fit.effects[column])


def effects_from_all_rows(
    fit: AdditiveFit, places: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The effects, with those of the categories at `places` fitted again under other `weights`."""
    effects, residuals = fit.effects.copy(), fit.residuals.copy()
    for _ in range(_SWEEPS // 2):  # They start near their end.
        for column, shrinkage in zip(codes.T, fit.shrinkage[places], strict=True):
            _refit_effects(effects, residuals, column, weights, shrinkage)
    return effects


def _refit_effects(
    effects: np.ndarray,
    residuals: np.ndarray,
    column: np.ndarray,
    weights: np.ndarray,
    ridge: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Update one category's effects and the residuals in place. Give its effects and counts."""
    own = slice(column.min(), column.max() + 1)
    residuals += effects[column]
    counts = np.bincount(column, weights)[own]
    effects[own] = _sums(column, weights[:, None] * residuals)[own] / (counts + ridge)[:, None]
    residuals -= effects[column]
    return effects[own], counts


def _sums(codes: np.ndarray, values: np.ndarray, size: int = 0) -> np.ndarray:
    """The sum of the rows of `values` that have each code."""
    return np.column_stack([np.bincount(codes, column, size) for column in values.T])


def _gram(interpolation: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    """``Hᵀ diag(weights) H``. Dense blocks multiply several times faster than sparse ones."""
    gram, rows = np.zeros((interpolation.shape[1],) * 2), np.flatnonzero(weights)
    for at in row_slices(len(rows), _BLOCK_ROWS):
        block = interpolation[rows[at]].toarray() * np.sqrt(weights[rows[at], None])
        gram += block.T @ block
    return gram
