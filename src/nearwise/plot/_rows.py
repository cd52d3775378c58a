"""Pictures of rows under a metric."""

from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.checks import Features, check_number
from nearwise._core.labels import as_column, encode, looks_continuous
from nearwise._core.linalg import dense
from nearwise._core.optional import require
from nearwise._metric.value import as_metric
from nearwise._metric.views import standardised
from nearwise.plot._style import COLORS, GREY, MARKERS, axes_or_new, label, legend
from nearwise.tables._rows import RowsLike

# With more cells to a side, a single large weight would be too small to see.
_MOST_CELLS = 150
# A legend of more classes would crowd out the points.
_MOST_NAMES = 12


def projection(
    metric: Any,
    X: RowsLike,
    y: Any = None,
    *,
    max_rows: int = 2000,
    regression: bool | None = None,
    axes: Any = None,
) -> Any:
    """The rows on their two principal axes: standardised, and in the learned space.

    Parameters
    ----------
    metric : Metric or fitted learner
    X : array, DataFrame or sparse matrix
    y : labels or regression targets, optional
        They colour the points.
    max_rows : int
        Of more rows, a fixed random sample is drawn.
    regression : bool, optional
        Whether `y` is a quantity. By default it is if it holds fractions.
    axes : two matplotlib Axes, optional
    """
    metric = as_metric(metric)
    check_number("max_rows", max_rows, at_least=2, integer=True)
    features = metric.encode(X)
    if (n := features.shape[0]) < 2:
        raise ValueError("A projection needs at least two rows.")
    # Shuffled, so that the last class does not cover the others.
    rows = np.random.default_rng(0).permutation(n)[:max_rows]
    y = None if y is None else as_column(y, n)[rows]
    axes = axes_or_new(axes, (9, 4.4), 2)
    views = {"Before: standardised": standardised(features), "After: learned": metric}
    for ax, (title, view) in zip(axes, views.items(), strict=True):
        points = _plane(view.transform(features[rows]))
        # Dots shrink as they multiply, so that about the same area is covered.
        style = {"s": np.clip(7000 / len(rows), 8, 26), "alpha": 0.75, "linewidths": 0}
        if y is None:
            ax.scatter(*points.T, color=COLORS[0], **style)
        elif looks_continuous(y) if regression is None else regression:
            dots = ax.scatter(*points.T, c=y, cmap="viridis", **style)
            if view is metric:
                ax.figure.colorbar(dots, ax=ax, shrink=0.8, label="target")
        else:
            _by_class(ax, points, y, style, with_legend=view is metric)
        ax.set(title=title, xticks=[], yticks=[])
        ax.set_aspect("equal", adjustable="datalim")
        ax.spines[:].set_color(GREY)
    return axes


def _plane(Z: Features) -> np.ndarray:
    from sklearn.decomposition import PCA

    points = np.zeros((Z.shape[0], 2))
    # PCA of sparse rows uses ARPACK, which fails on a matrix with only a few rows or columns.
    Z = Z if sparse.issparse(Z) and min(Z.shape) > 50 else dense(Z)
    with np.errstate(invalid="ignore", divide="ignore"):  # Identical rows explain 0 of 0.
        found = PCA(min(2, *Z.shape), random_state=0).fit_transform(Z)
    points[:, : found.shape[1]] = np.asarray(found)
    return points


def _by_class(
    ax: Any, points: np.ndarray, y: np.ndarray, style: dict[str, Any], *, with_legend: bool
) -> None:
    classes, codes = encode(y)
    # Colours and markers cycle at different paces, so that up to 60 classes look different.
    looks = codes % (len(COLORS) * len(MARKERS))
    handles = [
        ax.scatter(
            *points[looks == k].T,
            color=COLORS[k % len(COLORS)],
            marker=MARKERS[(k + k // len(COLORS)) % len(MARKERS)],
            **style,
        )
        for k in range(looks.max() + 1)
    ]
    if with_legend and len(classes) <= _MOST_NAMES:
        longest = max(len(label(name)) for name in classes)
        placement = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "handletextpad": 0.1}
        # About 56 small letters fit under the axes, and a marker with its gap takes four.
        placement |= {"ncols": min(len(classes), 56 // (longest + 4)), "columnspacing": 0.8}
        legend(ax, handles, list(classes), markerscale=(36 / style["s"]) ** 0.5, **placement)


def pair_weights(weights: Any, y: Any = None, *, ax: Any = None) -> Any:
    """LDM's φ: how each row shares its weight among the rows similar to it.

    Parameters
    ----------
    weights : array or sparse matrix of shape (n_samples, n_samples)
        From `LDM.pair_weights`. Beyond 150 rows, a cell shows the largest weight in its block.
    y : labels, optional
        With them, the rows are grouped by class.
    ax : matplotlib Axes, optional
    """
    phi = sparse.coo_array(weights)
    if phi.ndim != 2 or phi.shape[0] != phi.shape[1] or not phi.shape[0]:
        raise ValueError(f"weights must be square, as from LDM.pair_weights; got {phi.shape}.")
    ax = axes_or_new(ax, (5.6, 4.8))
    n = phi.shape[0]
    place, size = np.arange(n), min(n, _MOST_CELLS)
    if y is not None:
        classes, codes = encode(as_column(y, n))
        place = np.argsort(np.argsort(codes, kind="stable"))
    cells = np.zeros((size, size))
    np.maximum.at(cells, (place[phi.row] * size // n, place[phi.col] * size // n), phi.data)
    # A few weights are near 1 and most are small, so a linear scale would show only the few.
    scale = require("matplotlib.colors", "plot").PowerNorm(0.5, 0, cells.max() or 1)
    image = ax.imshow(cells, cmap="Blues", norm=scale, extent=(0, n, n, 0), interpolation="none")
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="φ")
    ax.set(title="Pair weights φ", xlabel="similar row", ylabel="row")
    if y is not None and len(classes) <= 30:
        counts = np.bincount(codes)
        ends, names = np.cumsum(counts), [label(name, 12) for name in classes]
        ax.set_xticks(ends - counts / 2, names, rotation=90 * (len("".join(names)) > 30))
        ax.set_yticks(ends - counts / 2, names)
        ax.tick_params(length=0, labelsize="small")
        ax.hlines(ends[:-1], 0, n, color=GREY, linewidth=0.5)
        ax.vlines(ends[:-1], 0, n, color=GREY, linewidth=0.5)
    return ax
