"""Scores in words, alike on the terminal and on the page."""

from collections.abc import Mapping
from typing import Any

from nearwise.tables._text import readable

# Each score's name, and what it means to a reader who has not met it.
_WORDS = {
    "knn_accuracy": (
        "{n_neighbors}-NN accuracy",
        "How often the vote of a row's {n_neighbors} nearest rows names its class",
    ),
    "knn_r2": (
        "{n_neighbors}-NN R²",
        "How well the mean of a row's {n_neighbors} nearest rows gives its value: 1 is perfect, "
        "and 0 is no better than the mean of all",
    ),
    "tuple_accuracy": ("triplets in order", "How often the row that should be nearer is nearer"),
    "kernel_accuracy": (
        "kernel accuracy",
        "The same vote, among all rows, with nearer ones counting more",
    ),
    "precision_at_1": ("precision@1", "How often the nearest row is of the same class"),
    "precision_at_k": ("precision@{k}", "The share of the {k} nearest rows that are of that class"),
    "recall_at_k": ("recall@{k}", "The share of the whole class that is among the {k} nearest"),
    "hit_rate_at_k": ("hit rate@{k}", "How often any of the {k} nearest is of that class"),
    "map_at_r": ("MAP@R", "How early the whole class comes: 1 if it comes before every other row"),
    "mrr": ("MRR", "1 if the first row of the class is the nearest, ½ if second, and so on"),
    "ndcg_at_k": ("nDCG@{k}", "Like precision@{k}, with the first places counting more"),
    "pair_auc": (
        "pair AUC",
        "How often two rows that belong together are nearer than two that do not: 0.5 is chance",
    ),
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
    "median_ratio": ("median ratio", "Predicted over true value; 1 is unbiased"),
    "cod": ("COD", "How far ratios lie from their median, in percent"),
    "prd": ("PRD", "Above 1, low values are overrated against high ones"),
    "prb": ("PRB", "How ratios change as the value doubles; 0 is even"),
}
_IN_OWN_UNITS = ("rmse", "mae", "interval_width", "cod")


def describe_scores(
    scores: Mapping[str, float], *, n_neighbors: int = 3, k: int = 10
) -> dict[str, tuple[str, str, str]]:
    """For each score, as the command and the pages show it: its name, value and meaning.

    `scores` are an `Evaluation`'s ``mean``, or the ``scores`` of `evaluation.prediction_scores`.
    `n_neighbors` and `k` are those that they were computed with.
    """
    described = {}
    for key, value in scores.items():
        name, meaning = (t.format(n_neighbors=n_neighbors, k=k) for t in _WORDS.get(key, (key, "")))
        shown = readable(value, 3) if key in _IN_OWN_UNITS else f"{value:z.3f}"
        described[key] = name, shown, meaning
    return described


def describe_predictions(result: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """A table of what `evaluation.prediction_scores` gave, with a column for each kind of test.

    Returns
    -------
    headings : list of str
        What was tested, such as "new patient_id", "known patient_id" and "later rows".
    lines : list of list of str
        For each score, its name, its value under each heading, and its meaning.
    """
    tests = {"random folds" if "later_rows" in result else "score": result}
    if (column := result.get("group_column")) is not None:
        tests = {f"new {column}": result, f"known {column}": result["known_groups"]}
    if "later_rows" in result:
        tests["later rows"] = result["later_rows"]
    columns = [describe_scores(each["scores"]) for each in tests.values()]
    return list(tests), [
        [name, *(each[key][1] if key in each else "" for each in columns), meaning]
        for key, (name, _, meaning) in columns[0].items()
    ]
