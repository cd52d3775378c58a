"""Scores of a predictor: how near its answers are, and whether its odds and ranges are honest."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.metrics import r2_score, roc_auc_score

from nearwise._core.checks import check_number
from nearwise._core.labels import as_column
from nearwise._core.notes import collected, note
from nearwise.evaluation._splits import make_splits, notes_of_fold
from nearwise.tables._rows import RowsLike, in_memory
from nearwise.tables._target import Target
from nearwise.tables._text import listed

# More bands of probability would show finer faults, but leave each band too few rows to trust.
_BINS = 10
_COVERAGES = (0.5, 0.8, 0.9, 0.95)
# One sure but wrong answer would otherwise make the log loss infinite.
_LEAST_PROBABILITY = 1e-12


def prediction_scores(
    predictor: Any,
    X: RowsLike,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    coverage: float = 0.9,
    random_state: Any = 0,
) -> dict[str, Any]:
    """Score a `NeighborClassifier` or `NeighborRegressor` on rows that it did not learn from.

    Parameters
    ----------
    predictor : NeighborClassifier or NeighborRegressor
    X, y
        The rows and their labels.
    cv : int, splitter, iterable of (train, test) rows, or None
        A copy of the predictor is fitted in each fold, and all folds' answers are scored together.
        With None, a fitted predictor is scored as it is, so give it new rows.
    groups : array of shape (n_samples,), optional
        A group's rows are never on both sides of a fold. Nor, by default, are a row's copies.
    coverage : float
        The share of quantities that the ranges should hold.

    Returns
    -------
    dict
        ``rows`` is the number scored. For classes, ``scores`` has ``accuracy``,
        ``balanced_accuracy``, ``auc``, ``brier``, ``log_loss`` and ``calibration_error``. For a
        quantity it has ``r2``, ``rmse``, ``mae``, ``coverage`` and ``interval_width``.
        ``calibration`` lists what was ``stated`` beside what was ``observed``, and on how many
        ``rows``: for bands of probability, or for ranges of several coverages.
    """
    check_number("coverage", coverage, above=0, below=1)
    target = Target.of(y, regression=is_regressor(predictor))
    rows = in_memory(X)
    as_column(target.values, len(rows))
    coverages = sorted({*_COVERAGES, coverage})

    def answers(model: Any, test: np.ndarray) -> np.ndarray:
        if not target.regression:
            return _in_order(model.predict_proba(rows[test]), model.classes_, target.classes)
        with collected():  # Ranges that fall short for want of rows will show it in their scores.
            ends = [model.predict_interval(rows[test], each) for each in coverages]
        return np.column_stack([model.predict(rows[test]), *ends])

    if cv is None:
        tested = np.flatnonzero(target.known)
        found = answers(predictor, tested)
        if target.classes is not None and (new := set(target.classes) - set(predictor.classes_)):
            note(f"The predictor never saw the class {listed(sorted(map(str, new)))}.")
    else:
        groups = None if groups is None else as_column(groups, len(target), "groups")
        splits, parts = make_splits(rows, target, cv, groups, random_state), []
        for number, (train, y_train, test, _) in enumerate(splits):
            with notes_of_fold(number):
                own_groups = None if groups is None else groups[train]
                model = clone(predictor).fit(rows[train], y_train, groups=own_groups)
            with collected():  # Test rows often have a category that the training rows lack.
                parts.append(answers(model, test))
        tested, found = np.concatenate([split.test for split in splits]), np.vstack(parts)
    if target.regression:
        return _of_quantities(found, target.values[tested], coverages, coverage)
    return _of_classes(found, target.values[tested])


def out_of_fold_scores(predictor: Any) -> dict[str, Any]:
    """`prediction_scores` of a fitted predictor's `out_of_fold_`, which has no ranges."""
    rows = predictor._fitted.rows
    score = _of_values if rows.target.regression else _of_classes
    return score(predictor.out_of_fold_[rows.cases], rows.labels)


def _in_order(shares: np.ndarray, theirs: np.ndarray, ours: Any) -> np.ndarray:
    """Probabilities with a column for each of our classes, and then for any others of theirs."""
    places = {name: place for place, name in enumerate(dict.fromkeys([*ours, *theirs]))}
    ordered = np.zeros((len(shares), len(places)))
    ordered[:, [places[name] for name in theirs]] = shares
    return ordered


def _of_classes(shares: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """`prediction_scores` of probabilities, for labels that are places among their columns."""
    truth = labels[:, None] == np.arange(shares.shape[1])
    right, present = shares.argmax(axis=1) == labels, np.unique(labels)
    # With two classes one probability says all. With more, that of the answer given is judged.
    is_binary = shares.shape[1] == 2
    stated, observed = (shares[:, 1], truth[:, 1]) if is_binary else (shares.max(axis=1), right)
    bands = np.minimum(stated * _BINS, _BINS - 1).astype(int)
    calibration = [
        _line(stated[bands == band].mean(), observed[bands == band]) for band in np.unique(bands)
    ]
    gaps = [line["rows"] * abs(line["stated"] - line["observed"]) for line in calibration]
    areas = (roc_auc_score(truth[:, each], shares[:, each]) for each in present)
    scores = {
        "accuracy": right.mean(),
        "balanced_accuracy": np.mean([right[labels == each].mean() for each in present]),
        "auc": np.mean(list(areas)) if len(present) > 1 else np.nan,
        "brier": ((shares - truth) ** 2).sum(axis=1).mean() / (2 if is_binary else 1),
        "log_loss": -np.log(
            np.maximum(
                shares[
                    truth
                ],  # One sure but wrong answer would otherwise make the log loss infinite.
                _LEAST_PROBABILITY,
            )
        ).mean(),
        "calibration_error": sum(gaps) / len(labels),
    }
    return _result(len(labels), scores, calibration)


def _of_values(predicted: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    """`prediction_scores` of quantities that have no ranges."""
    errors = predicted - values
    scores = {"r2": r2_score(values, predicted), "rmse": np.sqrt(np.mean(errors**2))}
    return _result(len(values), scores | {"mae": np.abs(errors).mean()}, [])


def _of_quantities(
    found: np.ndarray, values: np.ndarray, coverages: list[float], coverage: float
) -> dict[str, Any]:
    """`found` has the predictions, and then the low and high ends for each of the `coverages`."""
    low, high, asked = found[:, 1::2].T, found[:, 2::2].T, coverages.index(coverage)
    inside = (low <= values) & (values <= high)
    scores = _of_values(found[:, 0], values)["scores"]
    scores |= {"coverage": inside[asked].mean(), "interval_width": np.mean((high - low)[asked])}
    return _result(len(values), scores, list(map(_line, coverages, inside)))


def _line(stated: float, hits: np.ndarray) -> dict[str, Any]:
    return {"stated": float(stated), "observed": float(hits.mean()), "rows": len(hits)}


def _result(n_rows: int, scores: dict[str, Any], calibration: list[Any]) -> dict[str, Any]:
    plain = {name: float(value) for name, value in scores.items()}
    return {"rows": n_rows, "scores": plain, "calibration": calibration}
