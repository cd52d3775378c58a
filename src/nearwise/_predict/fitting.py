"""Fitting a predictor, from checked rows to calibrated answers.

Each of three folds learns a distance and a trend without a third of the cases, and estimates
those. Their errors decide the blend and calibrate it. The predictor is the mean of the folds.
If the rows have a time, two more folds learn from early rows and estimate later ones.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearwise._core.blocks import map_blocks
from nearwise._metric.value import revised
from nearwise._predict.distance import FoldDistance, GivenDistance, OwnDistance
from nearwise._predict.ensemble import Ensemble, Estimates, with_residuals
from nearwise._predict.labels import LabelScale
from nearwise._predict.probabilities import Probabilities
from nearwise._predict.quantities import ErrorSizes, Quantities, Ranges, difficulty_signs
from nearwise._predict.smoother import Known, Smoother
from nearwise._predict.state import Calibration, PredictorState, RowResults
from nearwise._predict.training import TrainingRows
from nearwise._predict.trend import Trend, TrendFold, TrendLearner
from nearwise._predict.unusual import CellReader, widest_gap
from nearwise.tables._encoding import Encoding

_FOLDS = 3  # More folds learn from more rows each, and cost more.
# A row's estimates cost a search among all rows. Past this many pairs only a sample calibrates.
_MOST_SEARCHED_PAIRS, _FEWEST_CALIBRATING_ROWS = 6e8, 6000
_STAND_IN_ROWS = 5000  # The others are answered by the trend, or else from this many rows.
_SCALE_ROWS = 2000  # Enough to tell which root of a quantity predicts best.
# The shares of the rows, in time order, that the forward folds learn from and end at. The first
# tests a horizon as long as the history, and the second the most recent conditions.
_FORWARD_FOLDS = ((0.5, 0.85), (0.75, 1.0))
_MOST_PAST_ROWS, _MOST_LATER_ROWS, _FEWEST_FORWARD_ROWS = 30_000, 2000, 10
_STOPPING_PARTS = 6  # A forward fold holds out one of these to stop its boosting.

Distance = OwnDistance | GivenDistance


class _FoldResult(NamedTuple):
    trend: TrendFold | None
    trend_values: np.ndarray | None  # At every case.
    estimates: Estimates  # Of its held cases that calibrate.
    others: np.ndarray  # The estimates' values for its other held cases.


def fit_predictor(
    rows: TrainingRows,
    distance: Distance,
    encoding: Encoding | None,
    counted: np.ndarray,
    time_feature: int | None,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> PredictorState:
    """Fit on the rows' cases. The trend may read the features that the mask `counted` marks."""
    labels, known = rows.labels, rows.known(np.empty(0))
    n, folds = len(labels), _dealt(labels, known.groups, _FOLDS, rng)
    numbers = range(folds.max() + 1)

    # The distances come first, because they say on which scale a quantity is best predicted.
    tasks = zip(numbers, rng.spawn(len(numbers)), strict=True)
    distances = map_blocks(
        lambda task: distance.learn(np.flatnonzero(folds != task[0]), task[1], n_jobs),
        tasks,
        n_jobs,
    )
    space = distance.final(distances)
    if isinstance(distance, OwnDistance):
        space = space._replace(metric=revised(space.metric, encoding=encoding))
    scale = _best_scale(labels, known, distances[0]) if rows.target.regression else None
    known = known._replace(outputs=rows.outputs(scale))

    learner = TrendLearner.of(known.features, encoding, counted, known.outputs.shape[1])
    # The cases are in a scattered order, so the first are a fair sample.
    n_calibrating = min(n, max(int(_MOST_SEARCHED_PAIRS / n), _FEWEST_CALIBRATING_ROWS))

    def fit_fold(task: tuple[int, np.random.Generator]) -> _FoldResult:
        number, own_rng = task
        return _fold(known, folds == number, n_calibrating, distances[number], learner, own_rng)

    results = map_blocks(fit_fold, zip(numbers, rng.spawn(len(numbers)), strict=True), n_jobs)
    trend, trend_values = None, None
    if learner is not None:
        trend = Trend(learner.columns, [each.trend for each in results if each.trend])
        trend_values = np.mean(np.array([each.trend_values for each in results]), axis=0)
    ensemble = Ensemble.solved(known, space, trend, trend_values, time_feature)

    def in_order(some: np.ndarray) -> np.ndarray:
        """What puts rows that come fold by fold back into their own order."""
        return np.argsort(np.argsort(some, kind="stable"))

    found = Estimates.joined([each.estimates for each in results])
    found = found.take(in_order(folds[:n_calibrating]))
    others = np.concatenate([each.others for each in results])[in_order(folds[n_calibrating:])]
    state = _calibrated(rows, ensemble, scale, found, others, trend_values, n_jobs)
    if time_feature is None:
        return state
    return _with_later_calibration(state, known, distance, encoding, counted, rng, n_jobs)


def _dealt(
    labels: np.ndarray, groups: np.ndarray | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's fold. Whole groups are dealt in the order of their mean labels."""
    units = np.arange(len(labels)) if groups is None else groups
    means = np.bincount(units, labels) / np.bincount(units)
    order = np.lexsort([rng.random(len(means)), means])
    return (np.argsort(order) % count)[units]


def _best_scale(values: np.ndarray, known: Known, distance: FoldDistance) -> LabelScale:
    """The scale on which ridge regression best predicts each row from the others."""
    scales = LabelScale.candidates(values, known.weights)
    if len(scales) == 1:
        return scales[0]
    # Squared error is decided by the largest labels, so those are all in the sample.
    chosen = np.union1d(np.arange(len(values))[:_SCALE_ROWS], np.argsort(values)[-20:])
    weights = known.weights[chosen] * np.where(chosen < _SCALE_ROWS, 1, _SCALE_ROWS / len(values))
    outputs = np.column_stack([scale.outputs(values) for scale in scales])
    sample = known._replace(features=distance.features, outputs=outputs).take(chosen)
    everyone, values = np.ones(len(chosen), bool), values[chosen]
    sums = Smoother(sample, distance.space).held_out_sums(np.flatnonzero(everyone), everyone, 1)

    def error(place: int) -> float:
        guesses = scales[place].restore(sums.ridge[:, place]).clip(0)
        gain = weights @ values / (weights @ guesses or 1.0)
        return float(weights @ (gain * guesses - values) ** 2)

    return scales[min(range(len(scales)), key=error)]


def _fold(
    known: Known,
    held: np.ndarray,
    n_calibrating: int,
    distance: FoldDistance,
    learner: TrendLearner | None,
    rng: np.random.Generator,
) -> _FoldResult:
    """Fit a trend without the `held` cases, and estimate each of them without its own label."""
    asked, others = np.split(np.flatnonzero(held), [np.sum(held[:n_calibrating])])
    trend, values = None, None
    if learner is not None:
        trend, values = learner.fit(known.outputs, known.weights, held, rng)
    own = with_residuals(known._replace(features=distance.features), values)
    sums = Smoother(own, distance.space).held_out_sums(asked, held, 1)
    estimates = Estimates.of(sums, known.outputs, None if values is None else values[asked])
    if values is not None:
        return _FoldResult(trend, values, estimates, values[others, :, None].repeat(4, axis=2))
    stand_in = Ensemble(
        Smoother(own.take(np.flatnonzero(~held)[:_STAND_IN_ROWS]), distance.space), None, None
    )
    rest = (
        stand_in.estimates(own.features[others], 1).values if len(others) else estimates.values[:0]
    )
    return _FoldResult(None, None, estimates, rest)


def _calibrated(
    rows: TrainingRows,
    ensemble: Ensemble,
    scale: LabelScale | None,
    found: Estimates,
    others: np.ndarray,
    trend_values: np.ndarray | None,
    n_jobs: int | None,
) -> PredictorState:
    """The predictor whose answers suit the held-out estimates of the first cases, in `found`."""
    known, cases, n = ensemble.smoother.known, rows.cases, len(found.gaps)
    labels, weights, error_sizes = rows.labels[:n], cases.weights[:n], None
    values, errors = np.concatenate([found.values, others]), np.zeros(len(rows))
    has_kin = np.ones(len(values), bool)
    if scale is None:
        has_kin = _has_kin(rows.labels, known.groups)
        fair = np.flatnonzero(has_kin[:n])
        usual = Calibration(Probabilities.fit(values[fair], labels[fair], weights[fair]))
    else:
        head, outputs = Quantities.fit(found.values, labels, weights, scale), ensemble.labels[:, 0]
        centres = head.centres(values)
        errors[cases.positions] = np.abs(outputs - centres)
        blanks = CellReader(ensemble.smoother.space.metric).blank_flags(known.features[:n])
        signs = difficulty_signs(found, centres[:n], outputs, errors[cases.positions], blanks)
        error_sizes = ErrorSizes.fit(signs, outputs[:n] - centres[:n])
        scores = (outputs[:n] - centres[:n]) / error_sizes.expected(signs)
        usual = Calibration(head, Ranges(np.sort(scores)))
    unfinished = RowResults(errors, errors, errors, errors)
    state = PredictorState(
        rows, unfinished, ensemble, scale, error_sizes, usual, usual, widest_gap(found.gaps)
    )

    # A case outside the sample is judged as one with typical neighbours would be.
    parts = [state.results_of(known.features[:n], found, labels)]
    for start in range(n, len(values), n):
        at = slice(start, start + n)
        alike = found.take(np.arange(len(values[at])))._replace(values=values[at])
        parts.append(state.results_of(known.features[at], alike, rows.labels[at]))
    # A row that took no part is answered as a new one, and a copy as its original.
    idle = np.flatnonzero(~np.isin(cases.originals, cases.positions))
    estimates = ensemble.estimates(rows.features[idle], n_jobs)
    parts.append(state.results_of(rows.features[idle], estimates, rows.target.values[idle]))
    results = RowResults(*map(np.concatenate, zip(*parts, strict=True)))
    results.doubts[: len(values)] *= has_kin
    if trend_values is not None:
        results.trend_values[: len(values)] = trend_values
    places = np.zeros(len(rows), np.intp)
    places[np.append(cases.positions, idle)] = np.arange(len(results.errors))
    return replace(state, results=RowResults(*(each[places[cases.originals]] for each in results)))


def _has_kin(labels: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Whether each case's class occurs outside its group. If not, no answer could be right."""
    units = np.arange(len(labels)) if groups is None else groups
    classes_of_units = np.unique(labels * len(units) + units) // len(units)
    return np.asarray(np.bincount(classes_of_units)[labels] > 1)


def _with_later_calibration(
    state: PredictorState,
    known: Known,
    distance: Distance,
    encoding: Encoding | None,
    counted: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> PredictorState:
    """The predictor, with a blend and ranges for later rows from folds that run forward in time."""
    time_feature = state.ensemble.time_feature
    times, splits = known.features[:, time_feature], []
    for shares in _FORWARD_FOLDS:
        origin, end = np.quantile(times, shares, method="lower")
        # With few distinct times, such as years, the last one must be left to be predicted.
        origin = min(origin, times.max(where=times < end, initial=-np.inf))
        past = np.flatnonzero(times <= origin)[:_MOST_PAST_ROWS]
        later = np.flatnonzero((times > origin) & (times <= end))[:_MOST_LATER_ROWS]
        if min(len(past), len(later)) >= _FEWEST_FORWARD_ROWS:
            splits.append((past, later))
    if not splits:
        # With no history to go by, errors are taken to double over as long again as it spans.
        ranges, span = state.usual.ranges, np.ptp(times) or np.inf
        later_ranges = None if ranges is None else ranges._replace(growth=float(1 / span))
        return replace(state, later=state.usual._replace(ranges=later_ranges))

    def forward(task: tuple[tuple[np.ndarray, np.ndarray], np.random.Generator]) -> Estimates:
        (past, later), own_rng = task
        space, features, _ = distance.learn(past, own_rng, 1, quick=True)
        own, trend, values = known._replace(features=features).take(past), None, None
        if learner := TrendLearner.of(own.features, encoding, counted, own.outputs.shape[1]):
            held = np.arange(len(past)) % _STOPPING_PARTS == 0
            fold, values = learner.fit(own.outputs, own.weights, held, own_rng)
            trend = Trend(learner.columns, [fold])
        ensemble = Ensemble.solved(own, space, trend, values, time_feature)
        found = ensemble.estimates(features[later], 1)
        # The early rows may be too few, or too alike, for a trend that all rows allow.
        width = len(state.usual.head.blend)
        chosen = np.arange(width) if found.values.shape[2] >= width else [0, 1, 0, 0]
        return found._replace(values=found.values[..., chosen], voters=past[found.voters])

    tasks = zip(splits, rng.spawn(len(splits)), strict=True)
    found = Estimates.joined(map_blocks(forward, tasks, n_jobs))
    tested = np.concatenate([later for _, later in splits])
    labels, weights = state.rows.labels[tested], known.weights[tested]
    if state.scale is None or not isinstance(usual := state.usual.head, Quantities):
        head = Probabilities.fit(found.values, labels, weights, later=True)
        return replace(state, later=Calibration(head))
    quantities = Quantities.fit(found.values, labels, weights, state.scale, usual.gain)
    state = replace(state, later=Calibration(quantities))
    errors = known.outputs[tested, 0] - quantities.centres(found.values)
    scores = errors / state.expected_errors(known.features[tested], found)
    return replace(
        state, later=Calibration(quantities, Ranges.of_later_rows(scores, found.horizons))
    )
