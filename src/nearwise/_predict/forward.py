"""Calibrating for later rows, by folds that learn from early rows and estimate what follows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearwise._core.blocks import map_blocks
from nearwise._core.checks import Features
from nearwise._predict.distance import GivenDistance, OwnDistance
from nearwise._predict.ensemble import Ensemble, Estimates
from nearwise._predict.probabilities import Probabilities
from nearwise._predict.quantities import Quantities, Ranges
from nearwise._predict.smoother import Known
from nearwise._predict.state import Calibration, PredictorState
from nearwise._predict.trend import Trend
from nearwise._predict.trend_learning import TrendLearner

# The shares of the rows, in time order, that each fold learns from and ends at. One period may
# have been calm or stormy by luck, so there are two. Each more would cost another fit.
_FOLDS = ((0.5, 0.85), (0.75, 1.0))
# More past rows would show slightly smaller errors, at a cost in proportion.
_MOST_PAST_ROWS, _MOST_LATER_ROWS = 30_000, 2000
_FEWEST_ROWS = 10  # On either side. Fewer say nothing of how errors grow.
_STOPPING_PARTS = 6  # A fold holds out one of these to stop its boosting.


def calibrated_for_later_rows(
    state: PredictorState,
    known: Known,
    distance: OwnDistance | GivenDistance,
    trend_learner: Callable[[Features], TrendLearner | None],
    rng: np.random.Generator,
) -> PredictorState:
    """The predictor, with a blend and ranges of their own for rows beyond the known period."""
    time_feature = state.ensemble.time_feature
    times = known.features[:, time_feature]
    if not (splits := _splits(times, known.groups)):
        # With no history to go by, errors are taken to double over as long again as it spans.
        ranges, span = state.usual.ranges, np.ptp(times) or np.inf
        widening = None if ranges is None else ranges._replace(growth=float(1 / span))
        return replace(state, later=state.usual._replace(ranges=widening))

    def estimate(task: tuple[tuple[np.ndarray, np.ndarray], np.random.Generator]) -> Estimates:
        (past, later), own_rng = task
        space, features, _ = distance.learn(past, own_rng, quick=True)
        own, trend, values = known._replace(features=features).take(past), None, None
        if state.ensemble.trend and (learner := trend_learner(own.features)):
            held = np.arange(len(past)) % _STOPPING_PARTS == 0
            fold, _, values = learner.fit(own.outputs, own.weights, held, own_rng)
            trend = Trend(learner.columns, [fold])
        found = Ensemble.solved(own, space, trend, values, time_feature).estimates(
            features[later], None
        )
        if state.ensemble.trend and trend is None:
            # The early rows are too few or too alike for a trend, so ridge regression stands in.
            found = found._replace(values=found.values[..., [0, 1, 0, 0]])
        return found._replace(voters=past[found.voters])

    tasks = zip(splits, rng.spawn(len(splits)), strict=True)
    found = Estimates.joined(map_blocks(estimate, tasks, None))
    tested = np.concatenate([later for _, later in splits])
    labels, weights = state.rows.labels[tested], known.weights[tested]
    if state.scale is None or not isinstance(usual := state.usual.head, Quantities):
        probabilities = Probabilities.fit(found.values, labels, weights, later=True)
        return replace(state, later=Calibration(probabilities))
    head = Quantities.fit(found.values, labels, weights, state.scale, usual.gain)
    state = replace(state, later=Calibration(head))
    errors = known.outputs[tested, 0] - head.centres(found.values)
    scores = errors / state.expected_errors(known.features[tested], found)
    return replace(state, later=Calibration(head, Ranges.of_later_rows(scores, found.horizons)))


def _splits(times: np.ndarray, groups: np.ndarray | None) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each fold's past rows and later rows. The cases are scattered, so the first are a sample."""
    splits = []
    for shares in _FOLDS:
        origin, end = np.quantile(times, shares, method="lower")
        # With few distinct times, such as years, the last one must be left to be predicted.
        is_past = (times <= origin) & (times < end)
        is_later = ~is_past & (times <= end)
        if groups is not None:
            is_later &= ~np.isin(groups, groups[is_past])
        past, later = np.flatnonzero(is_past), np.flatnonzero(is_later)
        if min(len(past), len(later)) >= _FEWEST_ROWS:
            splits.append((past[:_MOST_PAST_ROWS], later[:_MOST_LATER_ROWS]))
    return splits
