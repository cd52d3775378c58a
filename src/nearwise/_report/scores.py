"""Scores in words, alike on the terminal and on the page."""

from collections.abc import Mapping

from nearwise.evaluation import Evaluation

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


def score_names(results: Mapping[str, Evaluation], n_neighbors: int) -> dict[str, str]:
    """The scores that these results have, the main one first, each with its name in words."""
    keys = next(iter(results.values())).scores
    return {key: _NAMES.get(key, key).format(k=n_neighbors) for key in keys}


def headline(result: Evaluation) -> float:
    """The mean of the main score."""
    return next(iter(result.mean.values()))


def with_spread(result: Evaluation, key: str) -> str:
    """A score's mean and its standard deviation over the folds."""
    return f"{result.mean[key]:.3f} ± {result.std[key]:.3f}"
