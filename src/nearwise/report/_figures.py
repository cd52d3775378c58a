"""The page's pictures, as images inside it."""

import base64
import io
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from nearwise import plot
from nearwise._metric.value import Metric
from nearwise.evaluation import Evaluation
from nearwise.plot._style import COLORS, label, open_frame
from nearwise.tables._target import Target

# Narrow enough that the lettering is still legible on a phone.
_WIDTH = 4.4


class Picture(NamedTuple):
    """An SVG image as a data address, and what it shows."""

    address: str
    caption: str


def _figure(height: float) -> Figure:
    return Figure((_WIDTH, height), layout="constrained")


def _picture(figure: Figure, caption: str) -> Picture:
    image = io.BytesIO()
    # The browser sets the text, so it may use scripts that matplotlib's font lacks.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(image, format="svg", metadata={"Date": None}, dpi=200)
    return Picture(
        f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}", caption
    )


def of_scores(results: Mapping[str, Evaluation], key: str, name: str) -> list[Picture]:
    """The main score fold by fold, and the precision curves if there are any."""
    curves = next(iter(results.values())).precision_curves.size
    figure = _figure(max(3.7 if curves else 2.2, 1 + 0.3 * len(results)))
    ax = figure.subplots()
    for place, result in enumerate(results.values()):
        folds, color = result.scores[key], COLORS[place % len(COLORS)]
        heights = place + np.linspace(-0.15, 0.15, len(folds))  # Equal scores stay countable.
        ax.scatter(folds, heights, color=color, alpha=0.6, s=24, linewidths=0)
        ax.vlines(folds.mean(), place - 0.3, place + 0.3, color=color, linewidth=2.5)
    ax.set_yticks(range(len(results)), [label(each) for each in results])
    ax.set(ylim=(len(results) - 0.5, -0.5), xlabel=name, title="Fold by fold")
    ax.grid(axis="x", alpha=0.25)
    open_frame(ax)
    pictures = [_picture(figure, "Each dot is a held-out fold, and the bar is their mean.")]
    if curves:
        plot.retrieval_curves(results, ax=(figure := _figure(3.7)).subplots())
        caption = "The share of a held-out row's nearest rows that are of its class."
        pictures.append(_picture(figure, caption))
    return pictures


def of_rows(metric: Metric, X: Any, target: Target | None) -> list[Picture]:
    """Before and after, apart, so that a phone can stack them."""
    figures = [_figure(3.7), _figure(3.7)]
    y = None if target is None else np.asarray(target)
    regression = target is not None and target.regression
    plot.projection(metric, X, y, regression=regression, axes=[f.subplots() for f in figures])
    captions = (
        "The rows on their two principal axes, with every column standardised.",
        "The same rows in the learned space. Rows that were learned from separate better than "
        "new ones will.",
    )
    return list(map(_picture, figures, captions))


def of_metric(metric: Metric) -> list[Picture]:
    """The weights, the matrix and, if it is sparse, its pattern."""
    weights, matrix = _figure(min(4.0, 1.3 + 0.25 * metric.n_features)), _figure(4.0)
    plot.feature_weights(metric, max_features=15, ax=weights.subplots())
    pictures = [_picture(weights, "How far a typical difference in one feature alone moves a row.")]
    if not metric.linear:
        return pictures
    plot.matrix(metric, max_features=20, ax=matrix.subplots())
    caption = "Blue: differences in the same direction partly cancel. Red: they add."
    pictures.append(_picture(matrix, caption))
    if metric.is_sparse and metric.n_features > 20:
        plot.sparsity(metric, ax=(pattern := _figure(4.0)).subplots())
        pictures.append(_picture(pattern, "The pairs of features that interact."))
    return pictures
