"""Pictures of the matrix M."""

from typing import Any

import numpy as np

from nearwise._core.checks import check_number
from nearwise._core.linalg import dense
from nearwise._metric import views
from nearwise._metric.value import as_metric
from nearwise.plot._style import COLORS, axes_or_new, label, open_frame

# Beyond these, a cell would be smaller than a pixel, and the names along an axis would overlap.
_MOST_CELLS = 300
_MOST_NAMES = 30


def matrix(metric: Any, *, max_features: int = 60, ax: Any = None) -> Any:
    """A heat map of ``M``, per standard deviation of each feature, so that units do not show.

    Parameters
    ----------
    metric : Metric or fitted learner
    max_features : int
        Of a wider metric, only the features with the largest weights are drawn.
    ax : matplotlib Axes, optional
    """
    metric = as_metric(metric)
    check_number("max_features", max_features, at_least=1, integer=True)
    ax = axes_or_new(ax, (5.6, 4.8))
    features = np.sort(views.strongest(metric, max_features))
    M = dense(views.block(metric, features))
    M = M / (M.max() or 1)
    # A strong diagonal would wash out the interactions, so it may run off the scale.
    limit = np.abs(M - np.diag(M.diagonal())).max()
    limit = limit if limit > 1e-9 else 1.0
    image = ax.imshow(M, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="none")
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.8, extend="max" if limit < 1 else "neither")
    bar.set_label("share of the largest entry")
    names = views.feature_names(metric)
    ticks = np.arange(0, len(features), -(-len(features) // _MOST_NAMES))
    labels = [label(names[j], 16) for j in features[ticks]]
    size = "small" if len(ticks) <= 15 else "x-small"
    ax.set_xticks(ticks, labels, rotation=90, fontsize=size)
    ax.set_yticks(ticks, labels, fontsize=size)
    whole = len(features) == metric.n_features
    ax.set_title("The matrix M" if whole else f"M, top {len(features)} of {len(names):,} features")
    return ax


def sparsity(metric: Any, *, ax: Any = None) -> Any:
    """Where ``M`` is not zero. Beyond 300 features, a cell is shaded by how full its block is.

    Parameters
    ----------
    metric : Metric or fitted learner
    ax : matplotlib Axes, optional
    """
    metric = as_metric(metric)
    ax = axes_or_new(ax, (4.8, 4.8))
    d, M = metric.n_features, metric.matrix(sparse=True).tocoo()
    M.eliminate_zeros()
    span = (-0.5, d - 0.5)
    counts = np.histogram2d(M.row, M.col, min(d, _MOST_CELLS), (span, span))[0]
    # A block with a single entry must still be visible, so the shades start well above white.
    shade = np.where(counts > 0, 0.35 + 0.65 * counts / max(counts.max(), 1), 0)
    ax.imshow(shade, cmap="Blues", vmin=0, vmax=1, extent=span + span[::-1], interpolation="none")
    share = np.count_nonzero(M.row != M.col) / max(d * (d - 1), 1)
    ax.set_title(f"{100 * share:.3g}% of M's off-diagonal is not zero")
    ax.set(xlabel="feature", ylabel="feature")
    ax.locator_params(integer=True)
    return ax


def feature_weights(metric: Any, *, max_features: int = 20, ax: Any = None) -> Any:
    """Bars of `Metric.feature_weights`, largest first. A table's column gets one bar in all.

    Parameters
    ----------
    metric : Metric or fitted learner
    max_features : int
        The number of bars.
    ax : matplotlib Axes, optional
    """
    metric = as_metric(metric)
    check_number("max_features", max_features, at_least=1, integer=True)
    weights = views.column_weights(metric)
    names = list(weights)[:max_features]
    ax = axes_or_new(ax, (5.6, 1.3 + 0.22 * len(names)))
    places = np.arange(len(names))
    ax.barh(places, [weights[name] for name in names], color=COLORS[0])
    ax.set_yticks(places, [label(name) for name in names], fontsize="small")
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    step = "unit" if views.spread(metric) is None else "standard deviation"
    ax.set_xlabel(f"distance per {step}")
    whole = len(names) == len(weights)
    ax.set_title("Feature weights" if whole else f"Top {len(names)} of {len(weights):,} weights")
    return open_frame(ax)
