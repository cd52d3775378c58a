"""The training rows of a predictor: as they were given, and as the cases that it learns from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearwise._core.linalg import column_moments
from nearwise._core.memory import ensure_fits
from nearwise._predict.quantities import powers_for
from nearwise._predict.smoother import Known
from nearwise._solvers.leave_one_out import KernelTargets
from nearwise.tables._table import Table
from nearwise.tables._target import Target

_LEAST_CLASS_SHARE = 0.2  # Of an even share. Rarer classes are drawn more often.


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """What a predictor keeps of its training rows.

    A *case* is a row that counts: it has a label and a weight, and is no copy of an earlier one.
    """

    features: Any
    table: Table | None  # The columns that the metric reads, unless the features are those.
    ids: np.ndarray | None
    target: Target
    cases: np.ndarray  # Their positions among the rows.
    weights: np.ndarray  # Each case's, with its copies' added. The mean is one.
    groups: np.ndarray | None  # Each case's.

    @property
    def labels(self) -> np.ndarray:
        """Each case's quantity, or its place among the classes."""
        return self.target.values[self.cases]

    def shown(self, positions: np.ndarray) -> Any:
        """Some rows as the user gave them."""
        return self.features[positions] if self.table is None else self.table[positions]

    def names(self, positions: np.ndarray) -> np.ndarray:
        """Some rows' ids, or else their positions."""
        return positions if self.ids is None else self.ids[positions]

    def known(self) -> tuple[Known, np.ndarray]:
        """The cases for a smoother, and the power, middle and spread of each of its outputs."""
        labels, classes = self.labels, self.target.classes
        if classes is None:
            powers = powers_for(labels)
            outputs = labels[:, None] ** powers
        else:
            powers = np.ones(count := len(classes))
            remedy = "If y is a quantity, use NeighborRegressor. Otherwise merge rare classes."
            ensure_fits(48 * len(labels) * count, f"Predicting {count:,} classes", remedy)
            outputs = (labels[:, None] == np.arange(count)).astype(np.float64)
        middles, spreads = np.average(outputs, axis=0, weights=self.weights), outputs.std(axis=0)
        if classes is not None:
            spreads[:] = np.sqrt(np.mean(spreads**2))
        spreads[spreads == 0] = 1.0
        outputs = ((outputs - middles) / spreads).astype(np.float32)
        known = Known(self.features[self.cases], outputs, self.weights, self.groups)
        return known, np.column_stack([powers, middles, spreads])

    def examples(self, outputs: np.ndarray) -> KernelTargets:
        """The cases as the distance learns from them."""
        chances = np.ones(len(outputs))
        if self.target.classes is None:
            # A wild label must not decide the distance.
            outputs = np.clip(outputs[:, :1], *np.quantile(outputs[:, 0], [0.002, 0.998]))
        else:
            counts = np.bincount(self.labels, minlength=outputs.shape[1])
            chances = np.maximum(_LEAST_CLASS_SHARE * counts.mean() / counts[self.labels], 1)
            outputs = outputs[:, :1] if len(counts) == 2 else outputs
        spread = np.sqrt(outputs.var(axis=0).mean()) or 1.0
        outputs, weights = (a.astype(np.float32) for a in (outputs / spread, self.weights))
        return KernelTargets(outputs, weights, self.groups, chances)


def in_own_order(features: Any, labels: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """The `cases` sorted by their content, so that shuffling a table changes no answer."""
    features = features[cases]
    spread = column_moments(features).spread
    direction = np.random.default_rng(0).normal(size=len(spread)) / np.where(spread > 0, spread, 1)
    # BLAS may round equal rows differently, according to where they stand.
    is_dense = isinstance(features, np.ndarray)
    positions = np.einsum("ij,j->i", features, direction) if is_dense else features @ direction
    return cases[np.lexsort([labels[cases], positions])]
