"""The distance at or below which a pair counts as similar."""

import numpy as np

from nearwise._core.checks import check_choice, check_number
from nearwise._core.linalg import ratio

# Each "min_" strategy keeps that rate at or above `min_rate`, and is the best that does so.
STRATEGIES = ("accuracy", "f_beta", "min_precision", "min_recall", "min_specificity")


def check_strategy(strategy: str, beta: float, min_rate: float | None) -> None:
    """Raise unless the settings name a threshold."""
    check_choice("strategy", strategy, STRATEGIES)
    if strategy == "f_beta":
        check_number("beta", beta, at_least=0)
    if strategy.startswith("min_"):
        check_number(f"With strategy={strategy!r}, min_rate", min_rate, at_least=0, at_most=1)


def best_threshold(
    distances: np.ndarray,
    is_similar: np.ndarray,
    strategy: str = "accuracy",
    *,
    weights: np.ndarray | None = None,
    beta: float = 1.0,
    min_rate: float | None = None,
) -> float:
    """The best cut for ``distance <= threshold``, midway between the distances beside it."""
    check_strategy(strategy, beta, min_rate)
    weights = np.ones(len(distances)) if weights is None else weights
    levels, place = np.unique(distances, return_inverse=True)
    true, false = (
        np.concatenate([[0], np.cumsum(np.bincount(place, weights * kind, len(levels)))])
        for kind in (is_similar, ~is_similar)
    )
    if true[-1] == 0 or false[-1] == 0:
        raise ValueError("A threshold needs both similar and dissimilar pairs. Add the other kind.")
    cuts = np.concatenate([[-1.0], (levels[1:] + levels[:-1]) / 2, levels[-1:]])
    if strategy == "accuracy":
        return float(cuts[np.argmax(true - false)])
    if strategy == "f_beta":
        return float(cuts[np.argmax(ratio(true, beta**2 * true[-1] + true + false))])
    rate = {
        "min_precision": ratio(true, true + false),
        "min_recall": true / true[-1],
        "min_specificity": 1 - false / false[-1],
    }[strategy]
    allowed = np.flatnonzero(rate >= (min_rate or 0) - 1e-12)
    if len(allowed) == 0:
        raise ValueError(
            f"No threshold reaches a precision of {min_rate}; the best is {rate.max():.3g}. "
            "Lower min_rate, or learn from more pairs."
        )
    keys = (-true, false) if strategy == "min_recall" else (false, -true)
    return float(cuts[allowed[np.lexsort([key[allowed] for key in keys])[0]]])
