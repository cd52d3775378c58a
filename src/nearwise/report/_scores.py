"""Scores in words, alike on the terminal and on the page."""

from collections.abc import Mapping
from typing import Any

from nearwise.tables._text import readable

_NAMES = {
    "knn_accuracy": "{k}-NN accuracy",
    "knn_r2": "{k}-NN R²",
    "tuple_accuracy": "triplets in order",
    "kernel_accuracy": "kernel accuracy",
    "precision_at_1": "precision@1",
    "precision_at_k": "precision@10",
    "recall_at_k": "recall@10",
    "hit_rate_at_k": "hit rate@10",
    "map_at_r": "MAP@R",
    "mrr": "MRR",
    "ndcg_at_k": "nDCG@10",
    "pair_auc": "pair AUC",
}
_PREDICTION_NAMES = {
    "accuracy": ("accuracy", "The share of answers that are right"),
    "balanced_accuracy": ("balanced accuracy", "The same, with every class counting equally"),
    "auc": ("AUC", "1 ranks every row of a class above all others; 0.5 is chance"),
    "brier": ("Brier score", "The probabilities' squared error; lower is better"),
    "log_loss": ("log loss", "Punishes sure but wrong answers; lower is better"),
    "calibration_error": ("calibration error", "How far stated odds are from true ones"),
    "r2": ("R²", "1 is perfect; 0 is no better than the mean"),
    "rmse": ("RMS error", "The root of the mean squared error"),
    "mae": ("mean error", "The mean size of an error"),
    "coverage": ("interval coverage", "The share of ranges that held the true value"),
    "interval_width": ("interval width", "The mean distance from low to high"),
}
_IN_OWN_UNITS = ("rmse", "mae", "interval_width")


def score_names(results: Mapping[str, Any], n_neighbors: int = 3) -> dict[str, str]:
    """The scores that `evaluation.compare` gave, the main one first, with their names in words."""
    keys = next(iter(results.values())).scores
    return {key: _NAMES.get(key, key).format(k=n_neighbors) for key in keys}


def prediction_lines(result: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each score of `evaluation.prediction_scores` in words: its name, value and meaning."""
    lines = []
    for key, value in result["scores"].items():
        name, meaning = _PREDICTION_NAMES[key]
        lines.append(
            (name, readable(value, 3) if key in _IN_OWN_UNITS else f"{value:.3f}", meaning)
        )
    return lines
