"""Scores in words, alike on the terminal and on the page."""

from collections.abc import Mapping
from typing import Any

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


def score_names(results: Mapping[str, Any], n_neighbors: int = 3) -> dict[str, str]:
    """The scores that `evaluation.compare` gave, the main one first, with their names in words."""
    keys = next(iter(results.values())).scores
    return {key: _NAMES.get(key, key).format(k=n_neighbors) for key in keys}
