"""``nearwise inspect``."""

import textwrap
from typing import Any

import numpy as np

from nearwise._cli import console
from nearwise._cli.paths import load_metric
from nearwise._metric import views
from nearwise._metric.cells import listed
from nearwise._metric.recipe import CategoryColumn
from nearwise._metric.value import Metric

_LEADERS = 8
_BOARD = {
    "candidate": "candidate",
    "loss": "loss",
    "gain": "gain",
    "standard_error": "±",
    "weight": "weight",
    "folds": "folds",
}


def run(path: str, top: int, as_json: bool) -> None:
    """Describe a saved metric."""
    metric = load_metric(path)
    info, names, recipe = metric.info, views.feature_names(metric), metric._state.recipe
    weights, pairs = metric.feature_weights(), views.interactions(metric, top)
    about = {
        "learner": info.get("learner"),
        "rows": info.get("n_samples"),
        "features": metric.n_features,
        "components": metric.n_components,
        "form": _form(metric),
        "cosine": metric.cosine,
    }
    if as_json:
        ranked = views.strongest(metric, metric.n_features)
        console.print_json(
            about
            | {key: info[key] for key in ("parameters", "summary", "leaderboard") if key in info}
            | {
                "weights": [{"feature": names[j], "weight": weights[j]} for j in ranked],
                "interactions": [
                    {"features": [names[i], names[j]], "strength": value} for i, j, value in pairs
                ],
                "recipe": None if recipe is None else recipe.to_json(),
            }
        )
        return
    parameters = info.get("parameters")
    settings = parameters.items() if isinstance(parameters, dict) else ()
    facts = [fact for fact in about.items() if fact[1]]
    lines = textwrap.wrap(", ".join(f"{name}={value}" for name, value in settings), 66)
    facts += [("settings" * (not i), line) for i, line in enumerate(lines)]
    console.print_table(["metric", path], facts, "ll")
    console.say()
    print_leaderboard(metric, then_blank=True)
    shares = weights / (weights.max() or 1)
    console.print_table(
        ["feature", "weight", ""],
        (
            [names[j], f"{weights[j]:.3g}", "#" * round(24 * shares[j])]
            for j in views.strongest(metric, top)
        ),
        "lrl",
    )
    console.say()
    if pairs:
        rows = ([names[i], names[j], f"{value:+.3f}"] for i, j, value in pairs)
        console.print_table(["interaction of", "with", "strength"], rows, "llr")
        console.say(
            "Negative: differences in the same direction partly cancel. Positive: they add."
        )
    else:
        console.say("No features interact.")
    if recipe is not None:
        steps = sorted(recipe.steps, key=lambda step: not isinstance(step, CategoryColumn))
        console.say()
        console.print_table(["column", "read as"], ([s.name, _step(s)] for s in steps[:top]), "ll")
        if len(steps) > top:
            console.say(f"... and {len(steps) - top:,} more; see --top or --json.")


def _form(metric: Metric) -> str:
    if not metric.is_sparse:
        return "full" if metric.n_components >= metric.n_features else "low rank"
    M, d = metric.matrix(sparse=True), metric.n_features
    links = (M.nnz - np.count_nonzero(M.diagonal())) // 2
    return f"sparse: {links:,} of {d * (d - 1) // 2:,} pairs interact" if links else "diagonal"


def _step(step: Any) -> str:
    if isinstance(step, CategoryColumn):
        return f"category: {listed(step.categories, 4)}"
    return f"number{f' in {step.unit}' * bool(step.unit)}; a missing cell is {step.fill:.6g}"


def print_leaderboard(metric: Metric, *, then_blank: bool = False) -> None:
    """The best of AutoMetric's candidates, and its verdict, if the metric records them."""
    board = metric.info.get("leaderboard")
    if not (isinstance(board, list) and board and all(isinstance(row, dict) for row in board)):
        return
    keys = [key for key in _BOARD if key in board[0]]
    rows = ([_cell(row.get(key)) for key in keys] for row in board[:_LEADERS])
    console.print_table([_BOARD[key] for key in keys], rows)
    if len(board) > _LEADERS:
        console.say(f"... and {len(board) - _LEADERS:,} more; --json lists all.")
    console.say(str(metric.info.get("summary", "")))
    if then_blank:
        console.say()


def _cell(value: Any) -> str:
    return f"{value:.3f}" if isinstance(value, float) else views.short(value)
