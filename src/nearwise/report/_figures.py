"""The page's plots, as images inside it."""

import io
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from nearwise import plot
from nearwise._core.checks import Features
from nearwise._metric.value import Metric
from nearwise.evaluation import Evaluation
from nearwise.plot._style import COLORS, label, open_frame
from nearwise.report._html import data_address
from nearwise.tables._target import Target

# Narrow enough that the lettering is still legible on a phone.
_WIDTH = 4.4


class Plot(NamedTuple):
    """An SVG image as a data address, and what it shows."""

    address: str
    caption: str


def new_figure(height: float) -> Figure:
    """A figure that pyplot does not know of, so that no window opens and nothing is kept."""
    return Figure((_WIDTH, height), layout="constrained")


def as_plot(figure: Figure, caption: str) -> Plot:
    """The figure as an image. A fixed salt and no date make equal figures give equal bytes."""
    image = io.BytesIO()
    # The browser sets the text, so it may use scripts that matplotlib's font lacks.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(image, format="svg", metadata={"Date": None}, dpi=200)
    return Plot(data_address(image.getvalue(), "image/svg+xml"), caption)


def of_scores(results: Mapping[str, Evaluation], key: str, name: str) -> list[Plot]:
    """The main score fold by fold, and the precision curves if there are any."""
    curves = next(iter(results.values())).precision_curves.size
    figure = new_figure(max(3.7 if curves else 2.2, 1 + 0.3 * len(results)))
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
    plots = [as_plot(figure, "Each dot is a held-out fold, and the bar is their mean.")]
    if curves:
        plot.retrieval_curves(results, ax=(figure := new_figure(3.7)).subplots())
        caption = "The share of a held-out row's nearest rows that are of its class."
        plots.append(as_plot(figure, caption))
    return plots


def of_rows(metric: Metric, X: Features, target: Target | None) -> list[Plot]:
    """Before and after, apart, so that a phone can stack them."""
    figures = [new_figure(3.7), new_figure(3.7)]
    y = None if target is None else np.asarray(target)
    regression = target is not None and target.regression
    plot.projection(metric, X, y, regression=regression, axes=[f.subplots() for f in figures])
    captions = (
        "Each dot is a row, seen along the two directions in which the rows differ most. Here "
        "every column counts equally.",
        "The same rows in the learned space. Rows that were learned from separate better than "
        "new ones will.",
    )
    return list(map(as_plot, figures, captions))


def of_metric(metric: Metric) -> list[Plot]:
    """The weights, the matrix and, if it is sparse, its pattern."""
    weights, matrix = new_figure(min(4.0, 1.3 + 0.25 * metric.n_features)), new_figure(4.0)
    plot.feature_weights(metric, max_features=15, ax=weights.subplots())
    plots = [as_plot(weights, "How far a typical difference in one column alone moves a row.")]
    if not metric.linear:
        return plots
    plot.matrix(metric, max_features=20, ax=matrix.subplots())
    caption = (
        "How columns work in pairs. Blue: two differences in the same direction partly cancel. "
        "Red: they add."
    )
    plots.append(as_plot(matrix, caption))
    if metric.is_sparse and metric.n_features > 20:
        plot.sparsity(metric, ax=(pattern := new_figure(4.0)).subplots())
        plots.append(as_plot(pattern, "The pairs of features that interact."))
    return plots
