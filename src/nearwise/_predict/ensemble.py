"""The four estimates that an answer blends, and how they reach beyond the known dates.

The first two are the smoother's sums of the labels: ridge regression, and the vote. The third is
the trend. The fourth is the trend, corrected by the ridge regression of what it misses in the rows
near the query. A predictor without a trend has the first two alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearwise._core.checks import Features
from nearwise._predict.smoother import KernelSpace, Known, Smoother, Sums
from nearwise._predict.trend import Trend

# The blends to start from, by the number of estimates. The vote serves later rows poorly.
_USUAL_BLENDS = {2: (0.8, 0.2), 4: (0.4, 0.1, 0.25, 0.25)}
_LATER_BLENDS = {2: (0.8, 0.2), 4: (1 / 3, 0, 1 / 3, 1 / 3)}
# So many rows weigh as much as the starting blend. Later rows share their period's luck, so all of
# them together weigh only that much.
_ROWS_FOR_THE_PRIOR = 25
# The trend does not follow added rows, so the other estimates always keep a share.
_MOST_TREND = 0.8


class Estimates(NamedTuple):
    """The estimates for some queries, and what the smoother found near them."""

    values: np.ndarray  # (n_queries, n_outputs, n_estimates)
    voters: np.ndarray
    votes: np.ndarray
    gaps: np.ndarray
    horizons: np.ndarray  # How far each query's time lies beyond those of the known rows.

    @classmethod
    def of(cls, sums: Sums, labels: np.ndarray, trend: np.ndarray | None) -> Estimates:
        """From the smoother's sums, its known rows' `labels`, and the trend at the queries."""
        vote = np.einsum("ij,ijk->ik", sums.votes, labels[sums.voters])
        return cls(_stacked(sums.ridge, vote, trend), *sums[1:], np.zeros(len(vote)))

    @classmethod
    def joined(cls, parts: list[Estimates]) -> Estimates:
        """Several parts as one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Estimates:
        """Those of some queries."""
        return Estimates(*(values[rows] for values in self))


def _stacked(ridge: np.ndarray, vote: np.ndarray | None, trend: np.ndarray | None) -> np.ndarray:
    """Without a `vote`, the ridge regression takes its place."""
    of_labels, *of_residuals = np.split(ridge, 1 if trend is None else 2, axis=1)
    from_trend = [] if trend is None else [trend, trend + of_residuals[0]]
    return np.dstack([of_labels, of_labels if vote is None else vote, *from_trend])


def with_residuals(known: Known, trend_values: np.ndarray | None) -> Known:
    """The known rows, with what the trend misses of each output as further outputs."""
    if trend_values is None:
        return known
    return known._replace(outputs=np.hstack([known.outputs, known.outputs - trend_values]))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A smoother, a trend if the table suits one, and the feature that holds the time, if any."""

    smoother: Smoother
    trend: Trend | None
    time_feature: int | None

    @classmethod
    def solved(
        cls,
        known: Known,
        space: KernelSpace,
        trend: Trend | None,
        trend_values: np.ndarray | None,
        time_feature: int | None,
    ) -> Ensemble:
        """An ensemble that is ready for queries. `trend_values` are those at the known rows."""
        return cls(Smoother.solved(with_residuals(known, trend_values), space), trend, time_feature)

    @cached_property
    def labels(self) -> np.ndarray:
        """The known rows' outputs, without the residuals."""
        return np.split(self.smoother.known.outputs, 1 if self.trend is None else 2, axis=1)[0]

    @cached_property
    def period(self) -> tuple[float, float]:
        """The first and the last time among the known rows."""
        times = self.smoother.known.features[:, self.time_feature]
        return float(times.min()), float(times.max())

    def estimates(self, features: Features, n_jobs: int | None) -> Estimates:
        """The estimates for new rows of features."""
        inside, horizons, drift = self.within_period(features)
        trend = None if self.trend is None else self.trend.predict(inside, n_jobs)
        found = Estimates.of(self.smoother.sums(inside, n_jobs), self.labels, trend)
        return found._replace(values=found.values + drift[:, None, None], horizons=horizons)

    def smooth_values(self, features: Features) -> np.ndarray:
        """`Estimates.values` without the vote, which jumps as one voter replaces another."""
        inside, _, drift = self.within_period(features)
        trend = None if self.trend is None else self.trend.predict(inside, 1)
        return _stacked(self.smoother.ridge(inside), None, trend) + drift[:, None, None]

    def within_period(self, features: Features) -> tuple[Features, np.ndarray, np.ndarray]:
        """The rows moved to the nearest known time, how far that is, and the drift since then.

        Only a quantity's long-run slope in time carries on. The rest of what dates taught is held
        as it last was, and the season and the weekday stay the query's own.
        """
        feature, nothing = self.time_feature, np.zeros(features.shape[0])
        if feature is None:
            return features, nothing, nothing
        times, inside = features[:, feature], np.array(features)
        inside[:, feature] = np.clip(times, *self.period)
        drift = nothing
        if self.trend is not None and self.labels.shape[1] == 1:
            drift = self.trend.curve(feature, times) - self.trend.curve(feature, inside[:, feature])
        return inside, np.abs(times - inside[:, feature]), drift


def starting_blend(n_estimates: int, later: bool) -> np.ndarray:
    """The shares that the estimates have until the rows show better ones."""
    return np.array((_LATER_BLENDS if later else _USUAL_BLENDS)[n_estimates])


def best_blend(
    error: Callable[[np.ndarray], float], n_estimates: int, n_rows: int, later: bool
) -> np.ndarray:
    """The shares, which sum to one, with a low `error` on some held-out rows."""
    from scipy.optimize import minimize

    start = starting_blend(n_estimates, later)
    evidence, unit = 1.0 if later else n_rows / _ROWS_FOR_THE_PRIOR, error(start) + 1e-300

    def loss(blend: np.ndarray) -> float:
        penalty = np.sum((blend - start) ** 2) / evidence
        return float(np.log(error(blend) / unit + 1e-9) + penalty)

    bounds = [(0, 1), (0, 1), (0, _MOST_TREND), (0, 1)][:n_estimates]
    sums_to_one = {"type": "eq", "fun": lambda blend: blend.sum() - 1, "jac": np.ones_like}
    found = minimize(loss, start, method="SLSQP", bounds=bounds, constraints=sums_to_one, tol=1e-9)
    return np.asarray(found.x / found.x.sum())
