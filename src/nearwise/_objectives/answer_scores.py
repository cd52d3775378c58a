"""Scores of a predictor's answers, in the form that `evaluation.prediction_scores` gives."""

from typing import Any

import numpy as np

from nearwise._core.statistics import area_under_roc, r_squared

# More bands of probability would show finer faults, but leave each band too few rows to trust.
_BINS = 10
# One sure but wrong answer would otherwise make the log loss infinite.
_LEAST_PROBABILITY = 1e-12


def out_of_fold_scores(predictor: Any, event: Any = None) -> dict[str, Any]:
    """`prediction_scores` of a fitted predictor's `out_of_fold_`, which has no ranges.

    With an `event`, the calibration is that of this class's probability.
    """
    scored = predictor.validation_rows_
    answers, labels = predictor.out_of_fold_[scored], predictor.labels_[scored]
    if predictor.is_regressor:
        return of_quantities(answers, labels, {}, [])
    places = {name: place for place, name in enumerate(predictor.classes_)}
    return of_classes(answers, np.array([places[name] for name in labels]), places.get(event))


def of_classes(shares: np.ndarray, labels: np.ndarray, event: int | None = None) -> dict[str, Any]:
    """`prediction_scores` of probabilities, for labels that are places among their columns."""
    truth = labels[:, None] == np.arange(shares.shape[1])
    right, present = shares.argmax(axis=1) == labels, np.unique(labels)
    # With two classes one probability says all. With more, that of the answer given is judged.
    is_binary = shares.shape[1] == 2
    event = 1 if is_binary and event is None else event
    stated, observed = (
        (shares.max(axis=1), right) if event is None else (shares[:, event], truth[:, event])
    )
    bands = np.minimum(stated * _BINS, _BINS - 1).astype(int)
    calibration = [
        calibration_line(stated[bands == band].mean(), observed[bands == band])
        for band in np.unique(bands)
    ]
    gaps = [line["rows"] * abs(line["stated"] - line["observed"]) for line in calibration]
    areas = (area_under_roc(truth[:, each], shares[:, each]) for each in present)
    scores = {
        "accuracy": right.mean(),
        "balanced_accuracy": np.mean([right[labels == each].mean() for each in present]),
        "auc": np.mean(list(areas)) if len(present) > 1 else np.nan,
        "brier": ((shares - truth) ** 2).sum(axis=1).mean() / (2 if is_binary else 1),
        "log_loss": -np.log(np.maximum(shares[truth], _LEAST_PROBABILITY)).mean(),
        "calibration_error": sum(gaps) / len(labels),
    }
    return _result(len(labels), scores, calibration)


def of_quantities(
    predicted: np.ndarray, truth: np.ndarray, of_ranges: dict[str, Any], calibration: list[Any]
) -> dict[str, Any]:
    """`prediction_scores` of quantities, given the scores and the calibration of their ranges."""
    errors = predicted - truth
    rmse, mae = np.sqrt(np.mean(errors**2)), np.abs(errors).mean()
    scores = {"r2": r_squared(truth, predicted), "rmse": rmse, "mae": mae}
    return _result(len(truth), scores | of_ranges | _ratio_study(predicted, truth), calibration)


def _ratio_study(predicted: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """The measures of the IAAO's Standard on Ratio Studies, untrimmed, for a positive quantity."""
    if truth.min() <= 0 or np.ptp(truth) == 0:
        return {}
    ratios = predicted / truth
    if (median := np.median(ratios)) <= 0:
        return {}
    deviations = ratios / median - 1
    # Against the true value alone, noise in it would pass for bias. So PRB is the slope against a
    # value that is half true and half predicted. A prediction below zero adds nothing to it.
    doublings = np.log2((np.maximum(predicted, 0) / median + truth) / 2)
    return {
        "median_ratio": median,
        "cod": 100 * np.abs(deviations).mean(),
        "prd": ratios.mean() / (predicted.sum() / truth.sum()),
        "prb": np.cov(doublings, deviations)[0, 1] / doublings.var(ddof=1),
    }


def calibration_line(stated: float, hits: np.ndarray) -> dict[str, Any]:
    """A stated chance, beside how often it came true."""
    return {"stated": float(stated), "observed": float(hits.mean()), "rows": len(hits)}


def _result(n_rows: int, scores: dict[str, Any], calibration: list[Any]) -> dict[str, Any]:
    plain = {name: float(value) for name, value in scores.items()}
    return {"rows": n_rows, "scores": plain, "calibration": calibration}
