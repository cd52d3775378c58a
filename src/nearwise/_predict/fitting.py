"""Fitting a predictor, from checked rows to calibrated answers.

Each of three folds learns a distance and a trend without a third of the cases, and estimates
those. Their errors decide the blend and calibrate it. The predictor is the mean of the folds.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nearwise._core.blocks import map_blocks, row_slices, run_both, thread_count
from nearwise._core.checks import Features
from nearwise._core.nearest import class_members
from nearwise._core.threads import in_turns
from nearwise._metric.value import revised
from nearwise._predict.distance import FoldDistance, GivenDistance, OwnDistance
from nearwise._predict.ensemble import Ensemble, Estimates, with_residuals
from nearwise._predict.forward import calibrated_for_later_rows
from nearwise._predict.labels import LabelScale
from nearwise._predict.probabilities import Probabilities
from nearwise._predict.quantities import ErrorSizes, Quantities, Ranges, difficulty_signs
from nearwise._predict.smoother import Known, Smoother
from nearwise._predict.state import Calibration, PredictorState, RowResults
from nearwise._predict.training import TrainingRows
from nearwise._predict.trend import Trend
from nearwise._predict.trend_learning import TrendLearner
from nearwise._predict.unusual import CellReader, widest_gap
from nearwise.tables._encoding import Encoding

_FOLDS = 3  # More folds learn from more rows each, and cost more.
# A row's estimates cost a search among all rows. Past this many pairs only a sample calibrates.
_MOST_SEARCHED_PAIRS, _FEWEST_CALIBRATING_ROWS = 6e8, 6000
_LEAST_CLASS_SHARE = 0.5  # Of an even share of that sample, so that rare classes count too.
_STAND_IN_ROWS = 5000  # The other rows are answered by the trend, or else from so many rows.
_SCALE_ROWS = 2000  # Enough to tell which root of a quantity predicts best.


def fit_predictor(
    rows: TrainingRows,
    distance: OwnDistance | GivenDistance,
    encoding: Encoding | None,
    counted: np.ndarray,
    time_feature: int | None,
    rng: np.random.Generator,
) -> PredictorState:
    """Fit on the rows' cases. The trend may read the features that the mask `counted` marks."""
    labels, known = rows.labels, rows.known(np.empty(0))
    folds = _dealt(labels, known.groups, _FOLDS, rng)
    numbers = range(folds.max() + 1)

    # The distances come first, because they say on which scale a quantity is best predicted.
    tasks = zip(numbers, rng.spawn(len(numbers)), strict=True)
    distances = map_blocks(
        lambda task: distance.learn(np.flatnonzero(folds != task[0]), task[1]),
        tasks,
        None,
    )
    space, scale = run_both(
        lambda: distance.final(distances),
        lambda: _best_scale(labels, known, distances[0]) if rows.target.regression else None,
    )
    if isinstance(distance, OwnDistance):
        space = space._replace(metric=revised(space.metric, encoding=encoding))
    known = known._replace(outputs=rows.outputs(scale))

    def trend_learner(features: Features) -> TrendLearner | None:
        return TrendLearner.of(features, encoding, counted, known.outputs.shape[1])

    helds, rngs = [folds == number for number in numbers], rng.spawn(len(numbers))
    trend, trend_values, held_out_values = None, None, [None] * len(numbers)
    if (learner := trend_learner(known.features)) is not None:
        trends = in_turns(
            lambda number: learner.fit(known.outputs, known.weights, helds[number], rngs[number]),
            numbers,
            thread_count(None),
        )
        trend_folds, held_out_values, final_values = map(list, zip(*trends, strict=True))
        trend, trend_values = Trend(learner.columns, trend_folds), np.mean(final_values, axis=0)

    counts = _calibrating(rows)
    is_sampled = counts > 0
    results = map_blocks(
        lambda fold: _estimated(known, is_sampled, *fold),
        zip(helds, distances, held_out_values, strict=True),
        None,
    )

    # The results come fold by fold, and are put back into the order of the cases.
    order = np.argsort(folds, kind="stable")
    found = Estimates.joined([estimates for estimates, _ in results])
    found = found.take(np.argsort(order[is_sampled[order]]))
    values = np.empty((len(labels), *found.values.shape[1:]))
    values[is_sampled] = found.values
    values[order[~is_sampled[order]]] = np.concatenate([others for _, others in results])

    # Calibrating reads the ensemble's rows but not its solution, so it need not wait for that.
    unsolved = Ensemble(Smoother(with_residuals(known, trend_values), space), trend, time_feature)
    ensemble, state = run_both(
        lambda: Ensemble.solved(known, space, trend, trend_values, time_feature),
        lambda: _calibrated(rows, unsolved, scale, values, found, counts),
    )
    state = replace(state, ensemble=ensemble)
    results_of_rows = _row_results(state, values, found, is_sampled, trend_values)
    state = replace(state, results=results_of_rows)
    if time_feature is None:
        return state
    return calibrated_for_later_rows(state, known, distance, trend_learner, rng)


def _calibrating(rows: TrainingRows) -> np.ndarray:
    """How many cases each one stands for in the calibration. Those outside the sample have zero."""
    n = len(rows.labels)
    share = max(_MOST_SEARCHED_PAIRS / n, _FEWEST_CALIBRATING_ROWS) / n
    strata = [np.arange(n)] if rows.target.regression else class_members(rows.labels)
    counts, fewest = np.zeros(n), _LEAST_CLASS_SHARE * share * n / len(strata)
    for members in strata:
        # The cases are in a scattered order, so the first are a fair sample.
        chosen = members[: int(np.ceil(max(share * len(members), fewest)))]
        counts[chosen] = len(members) / len(chosen)
    return counts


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
    sums = Smoother(sample, distance.space).held_out_sums(np.flatnonzero(everyone), everyone, None)

    def error(place: int) -> float:
        guesses = scales[place].restore(sums.ridge[:, place]).clip(0)
        gain = weights @ values / (weights @ guesses or 1.0)
        return float(weights @ (gain * guesses - values) ** 2)

    return scales[min(range(len(scales)), key=error)]


def _estimated(
    known: Known,
    is_sampled: np.ndarray,
    held: np.ndarray,
    distance: FoldDistance,
    values: np.ndarray | None,
) -> tuple[Estimates, np.ndarray]:
    """The estimates of the `held` cases that calibrate, and the estimates' values for the others.

    No case's own label takes part. `values` are those of the fold's trend, at every case.
    """
    asked, others = np.flatnonzero(held & is_sampled), np.flatnonzero(held & ~is_sampled)
    own = with_residuals(known._replace(features=distance.features), values)
    sums = Smoother(own, distance.space).held_out_sums(asked, held, None)
    estimates = Estimates.of(sums, known.outputs, None if values is None else values[asked])
    if len(others) == 0:
        rest = estimates.values[:0]
    elif values is not None:
        rest = values[others, :, None].repeat(estimates.values.shape[2], axis=2)
    else:
        few = Smoother(own.take(np.flatnonzero(~held)[:_STAND_IN_ROWS]), distance.space)
        rest = Ensemble(few, None, None).estimates(own.features[others], None).values
    return estimates, rest


def _calibrated(
    rows: TrainingRows,
    ensemble: Ensemble,
    scale: LabelScale | None,
    values: np.ndarray,
    found: Estimates,
    counts: np.ndarray,
) -> PredictorState:
    """The predictor whose answers suit `found`, the held-out estimates of the sampled cases.

    `values` are those of every case's estimates. Of the rows' results, only the errors are set.
    """
    known, sample = ensemble.smoother.known, np.flatnonzero(counts)
    labels, weights = rows.labels[sample], (known.weights * counts / counts[sample].mean())[sample]
    errors, error_sizes = np.zeros(len(rows)), None
    if scale is None:
        fair = _has_kin(rows.labels, known.groups)[sample]
        usual = Calibration(Probabilities.fit(found.values[fair], labels[fair], weights[fair]))
    else:
        head, outputs = Quantities.fit(found.values, labels, weights, scale), ensemble.labels[:, 0]
        centres = head.centres(values)
        errors[rows.cases.positions] = np.abs(misses := outputs - centres)
        blanks = CellReader(ensemble.smoother.space.metric).blank_flags(known.features[sample])
        signs = difficulty_signs(found, centres[sample], outputs, np.abs(misses), blanks)
        error_sizes = ErrorSizes.fit(signs, misses[sample])
        usual = Calibration(head, Ranges(np.sort(misses[sample] / error_sizes.expected(signs))))
    results = RowResults(np.empty(0), np.empty(0), errors, np.empty(0))
    gap = widest_gap(found.gaps)
    return PredictorState(rows, results, ensemble, scale, error_sizes, usual, usual, gap)


def _row_results(
    state: PredictorState,
    values: np.ndarray,
    found: Estimates,
    is_sampled: np.ndarray,
    trend_values: np.ndarray | None,
) -> RowResults:
    """Every row's out-of-fold answer, and how wrong its label looks."""
    rows, known, parts = state.rows, state.ensemble.smoother.known, []
    # A case outside the sample has no neighbours on record. It borrows the difficulty of the
    # sampled case whose first estimate is next to its own.
    by_level = np.argsort(found.values[:, 0, 0])
    alike = by_level.take(
        np.searchsorted(found.values[by_level, 0, 0], values[:, 0, 0]), mode="clip"
    )
    alike[is_sampled] = np.arange(len(by_level))
    for at in row_slices(len(values), len(by_level)):
        estimates = found.take(alike[at])._replace(values=values[at])
        parts.append(state.results_of(known.features[at], estimates, rows.labels[at]))
    # A row that took no part is answered as a new one, and a copy as its original.
    idle = np.flatnonzero(~np.isin(rows.cases.originals, rows.cases.positions))
    estimates = state.ensemble.estimates(rows.features[idle], None)
    parts.append(state.results_of(rows.features[idle], estimates, rows.target.values[idle]))
    results = RowResults(*map(np.concatenate, zip(*parts, strict=True)))
    if state.scale is None:
        results.doubts[: len(values)] *= _has_kin(rows.labels, known.groups)
    if trend_values is not None:
        results.trend_values[: len(values)] = trend_values
    places = np.zeros(len(rows), np.intp)
    places[np.append(rows.cases.positions, idle)] = np.arange(len(results.errors))
    return RowResults(*(each[places[rows.cases.originals]] for each in results))


def _has_kin(labels: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Whether each case's class occurs outside its group. If not, no answer could be right."""
    units = np.arange(len(labels)) if groups is None else groups
    classes_of_units = np.unique(labels * len(units) + units) // len(units)
    return np.asarray(np.bincount(classes_of_units)[labels] > 1)
