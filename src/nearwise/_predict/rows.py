"""The training rows of a predictor: checked, encoded, and with their copies folded together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearwise._core.checks import LARGEST_SQUARABLE, as_matrix, check_finite, is_dask, lazy_array
from nearwise._core.labels import as_column, encode
from nearwise._core.memory import ensure_fits
from nearwise._predict.quantities import powers_for
from nearwise._predict.smoother import Known
from nearwise._solvers.leave_one_out import Examples
from nearwise.tables._table import Table
from nearwise.tables._target import Target

_LEAST_CLASS_SHARE = 0.2  # Of an even share. Rarer classes are drawn more often.


@dataclass(frozen=True, eq=False)
class Rows:
    """What a predictor keeps of its training rows, in their given order."""

    features: Any
    table: Table | None  # The columns that the metric reads, if it reads a table.
    ids: np.ndarray | None
    target: Target
    weights: np.ndarray  # A copy's weight has gone to its original. The others' mean is one.
    groups: np.ndarray | None

    def shown(self, positions: np.ndarray) -> Any:
        """Some rows as the user gave them."""
        return self.features[positions] if self.table is None else self.table[positions]

    def names(self, positions: np.ndarray) -> np.ndarray:
        """Some rows' ids, or else their positions."""
        return positions if self.ids is None else self.ids[positions]

    def known(self) -> tuple[Known, np.ndarray]:
        """The rows for a smoother, and the power, middle and spread of each of its outputs."""
        used, values = self.weights > 0, self.target.values
        if self.target.classes is None:
            powers = powers_for(values[used])
            outputs = np.where(used, values, 0.0)[:, None] ** powers
        else:
            powers = np.ones(count := len(self.target.classes))
            remedy = "If y is a quantity, use NeighborRegressor. Otherwise merge rare classes."
            ensure_fits(48 * len(values) * count, f"Predicting {count:,} classes", remedy)
            outputs = (values[:, None] == np.arange(count)).astype(np.float64)
        middles = self.weights @ outputs / self.weights.sum()
        outputs -= middles
        spreads = outputs[used].std(axis=0)
        if self.target.classes is not None:
            spreads[:] = np.sqrt(np.mean(spreads**2))
        spreads[spreads == 0] = 1.0
        outputs = (outputs / spreads * used[:, None]).astype(np.float32)
        known = Known(self.features, outputs, self.weights, self.groups)
        return known, np.column_stack([powers, middles, spreads])

    def examples(self, outputs: np.ndarray) -> Examples:
        """The rows as the distance learns from them."""
        used, chances = self.weights > 0, np.ones(len(outputs))
        if self.target.classes is None:
            # A wild label must not decide the distance.
            outputs = np.clip(outputs[:, :1], *np.quantile(outputs[used, 0], [0.002, 0.998]))
        else:
            counts = np.bincount(self.target.values[used], minlength=outputs.shape[1])
            least = _LEAST_CLASS_SHARE * counts.mean()
            chances = np.maximum(least / np.maximum(counts, 1), 1)[self.target.values]
            outputs = outputs[:, :1] if len(counts) == 2 else outputs
        spread = np.sqrt(outputs[used].var(axis=0).mean()) or 1.0
        outputs, weights = (a.astype(np.float32) for a in (outputs / spread, self.weights))
        return Examples(outputs, weights, self.groups, chances)


def as_features(X: Any) -> Any:
    """A matrix to learn from, in memory."""
    if is_dask(lazy_array(X)):
        raise ValueError("A predictor keeps its training rows in memory. Call X.compute() first.")
    features = as_matrix(X.matrix if isinstance(X, Table) else X, finite=False)
    check_finite(features, largest=LARGEST_SQUARABLE)
    if features.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={features.shape}) while a minimum of 1 is required."
        )
    return features.astype(np.float64)


def as_weights(sample_weight: Any, target: Target) -> np.ndarray:
    """Each row's weight, which is zero if it has no label."""
    if sample_weight is None:
        return target.known.astype(np.float64)
    weights = as_column(sample_weight, len(target), "sample_weight").astype(np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite, and not negative.")
    if not (weights * target.known).any():
        raise ValueError("sample_weight is zero for every row. Give some rows a positive weight.")
    # A row that weighs next to nothing would only overflow its noise.
    return np.where(weights > 1e-12 * weights.max(), weights, 0) * target.known


def as_groups(groups: Any, used: np.ndarray) -> np.ndarray | None:
    """A number for each row's group, or None if no two rows share one."""
    if groups is None:
        return None
    codes = encode(as_column(groups, len(used), "groups"), "groups")[1]
    count = len(np.unique(codes[used]))
    if count < 2:
        raise ValueError("groups has one group, so no row can be held out. Give at least two.")
    return None if count == used.sum() else codes
