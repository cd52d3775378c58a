"""Scores in words, alike on the terminal and on the page."""

from collections.abc import Mapping

from nearwise.tables._text import readable

_NAMES = {
    "knn_accuracy": "{n_neighbors}-NN accuracy",
    "knn_r2": "{n_neighbors}-NN R²",
    "tuple_accuracy": "triplets in order",
    "kernel_accuracy": "kernel accuracy",
    "precision_at_1": "precision@1",
    "precision_at_k": "precision@{k}",
    "recall_at_k": "recall@{k}",
    "hit_rate_at_k": "hit rate@{k}",
    "map_at_r": "MAP@R",
    "mrr": "MRR",
    "ndcg_at_k": "nDCG@{k}",
    "pair_auc": "pair AUC",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "brier": "Brier score",
    "log_loss": "log loss",
    "calibration_error": "calibration error",
    "r2": "R²",
    "rmse": "RMS error",
    "mae": "mean error",
    "coverage": "interval coverage",
    "interval_width": "interval width",
}
_MEANINGS = {
    "accuracy": "The share of answers that are right",
    "balanced_accuracy": "The same, with every class counting equally",
    "auc": "1 ranks every row of a class above all others; 0.5 is chance",
    "brier": "The probabilities' squared error; lower is better",
    "log_loss": "Punishes sure but wrong answers; lower is better",
    "calibration_error": "How far stated odds are from true ones",
    "r2": "1 is perfect; 0 is no better than the mean",
    "rmse": "The root of the mean squared error",
    "mae": "The mean size of an error",
    "coverage": "The share of ranges that held the true value",
    "interval_width": "The mean distance from low to high",
}
_IN_OWN_UNITS = ("rmse", "mae", "interval_width")


def describe_scores(
    scores: Mapping[str, float], *, n_neighbors: int = 3, k: int = 10
) -> dict[str, tuple[str, str, str]]:
    """For each score, as the command and the pages show it: its name, value and any meaning.

    `scores` are an `Evaluation`'s ``mean``, or the ``scores`` of `evaluation.prediction_scores`.
    `n_neighbors` and `k` are those that they were computed with.
    """
    described = {}
    for key, value in scores.items():
        name = _NAMES.get(key, key).format(n_neighbors=n_neighbors, k=k)
        shown = readable(value, 3) if key in _IN_OWN_UNITS else f"{value:.3f}"
        described[key] = name, shown, _MEANINGS.get(key, "")
    return described
