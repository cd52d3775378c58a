"""Scores of pairs, triplets and quadruplets."""

from typing import Any

import numpy as np

from nearwise._core.checks import Features, as_matrix
from nearwise._objectives import scores
from nearwise.constraints._tuples import Pairs, Quadruplets, Triplets
from nearwise.tables._rows import RowsLike


def tuple_score(Z: RowsLike, tuples: Pairs | Triplets | Quadruplets) -> float:
    """Pair AUC, or the share of triplets or quadruplets that hold, in the transformed rows `Z`.

    Weights count, and a tie counts half.
    """
    return scores.tuple_score(_rows(Z, tuples, (Pairs, Triplets, Quadruplets)), tuples)


def tuple_margins(Z: RowsLike, tuples: Triplets | Quadruplets) -> np.ndarray:
    """For each comparison, the far distance less the near one: positive where it holds."""
    return scores.margins(_rows(Z, tuples, (Triplets, Quadruplets)), tuples)


def _rows(Z: RowsLike, tuples: Any, kinds: tuple[type, ...]) -> Features:
    if not isinstance(tuples, kinds):
        raise TypeError(f"tuples must be nearwise.{' or '.join(k.__name__ for k in kinds)}.")
    return as_matrix(Z, "Z")
