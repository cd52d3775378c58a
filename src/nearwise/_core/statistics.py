"""The few statistics that applying a saved file needs. SciPy's would take a second to import."""

import math

import numpy as np

# Up to this size of the smaller sample, a Kolmogorov-Smirnov test is exact. Its cost grows with the
# product of the sizes, and beyond this the limiting distribution is close enough.
_MOST_EXACT = 50


def softmax(scores: np.ndarray) -> np.ndarray:
    """The exponentials of `scores`, scaled to sum to one along the last axis."""
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def area_under_roc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """How often a positive case scores above a negative one. A tie counts half."""
    if is_positive.all() or not is_positive.any():
        return math.nan
    positive, negative = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    below = negative.searchsorted(positive, "left") + negative.searchsorted(positive, "right")
    return float(below.mean() / (2 * len(negative)))


def r_squared(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The share of the variance that is explained. For a constant truth it is 1 or else 0."""
    if len(truth) < 2:
        return math.nan
    error, variance = np.mean((truth - predicted) ** 2), np.var(truth)
    return float(1 - error / variance if variance else error == 0)


def beta_binomial_tail(count: int, n: int, a: float, b: float) -> float:
    """The chance of `count` or more successes in `n` trials, at a rate drawn from Beta(a, b)."""
    k = np.arange(n)
    # Each count's probability is that of the count before it times this ratio.
    ratios = (n - k) * (k + a) / ((k + 1) * (n - k - 1 + b))
    return float(softmax(np.append(0, np.log(ratios).cumsum()))[count:].sum())


def chi_squared_p_value(table: np.ndarray) -> float:
    """Pearson's test that two rows of counts share a distribution, with Yates's correction."""
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    degrees = table.shape[1] - 1
    gaps = np.maximum(np.abs(table - expected) - (0.5 if degrees == 1 else 0), 0)
    if (half := float(np.sum(gaps**2 / expected)) / 2) == 0:
        return 1.0
    # For whole degrees of freedom, the tail of the distribution is a finite series.
    powers = np.arange(degrees / 2 - 1, -0.25, -1)
    series = sum(math.exp(p * math.log(half) - half - math.lgamma(p + 1)) for p in powers)
    return series + (math.erfc(half**0.5) if degrees % 2 else 0)


def ks_statistic(first: np.ndarray, second: np.ndarray) -> float:
    """The largest gap between two samples' cumulative distributions (Kolmogorov and Smirnov)."""
    # The largest gap lies at, or just below, one of the smaller sample's values.
    few, many = sorted((np.sort(first), np.sort(second)), key=len)
    gaps = [
        few.searchsorted(few, side) / len(few) - many.searchsorted(few, side) / len(many)
        for side in ("left", "right")
    ]
    return float(np.abs(gaps).max())


def ks_p_value(statistic: float, n: int, m: int) -> float:
    """The chance of so large a `ks_statistic`, if samples of `n` and `m` share a distribution."""
    n, m = sorted((n, m))
    if n > _MOST_EXACT:
        # The first term of the limiting series, with Stephens's correction for the size.
        root = math.sqrt(n * m / (n + m))
        return min(2 * math.exp(-2 * ((root + 0.12 + 0.11 / root) * statistic) ** 2), 1)
    # Each order of the pooled samples is a path through a grid. Count those with smaller gaps.
    steps = np.arange(m + 1)
    paths = (steps == 0).astype(float)
    for taken in range(n + 1):
        is_near = np.abs(taken * m - steps * n) < round(statistic * n * m)
        paths = np.cumsum(paths * is_near) * is_near
    return max(1 - float(paths[-1]) / math.comb(n + m, n), 0)
