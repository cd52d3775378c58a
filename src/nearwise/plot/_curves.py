"""Curves of scores and of penalties."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from nearwise.plot._style import COLORS, MARKERS, axes_or_new, legend, open_frame

# More lines than this hide the strong ones, which are what a path is read for.
_MOST_ENTRIES = 40


def retrieval_curves(results: Mapping[str, Any], *, ax: Any = None) -> Any:
    """Precision against rank, with a band of one standard deviation over the folds.

    Parameters
    ----------
    results : mapping of name to Evaluation or array
        As from `evaluation.compare`. An array is one curve, as from `evaluation.precision_curve`,
        or has a curve for each fold.
    ax : matplotlib Axes, optional
    """
    curves = [np.atleast_2d(getattr(r, "precision_curves", r)) for r in results.values()]
    if not curves or not all(folds.size for folds in curves):
        raise ValueError("There is no precision curve to draw. Only class labels give one.")
    ax = axes_or_new(ax, (5.6, 4))
    lines = []
    for k, folds in enumerate(curves):
        ranks, mean = np.arange(1, folds.shape[1] + 1), folds.mean(axis=0)
        color, marker = COLORS[k % len(COLORS)], MARKERS[k % len(MARKERS)]
        lines += ax.plot(ranks, mean, color=color, marker=marker, markersize=4)
        if len(folds) > 1:
            spread = folds.std(axis=0, ddof=1)
            band = np.clip([mean - spread, mean + spread], 0, 1)
            ax.fill_between(ranks, *band, color=color, alpha=0.4 / (1 + len(curves)), linewidth=0)
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "columnspacing": 1}
    legend(ax, lines, list(results), ncols=min(3, len(lines)), **below)
    ax.set(title="Neighbours of the same class", xlabel="nearest k rows", ylabel="precision")
    ax.locator_params(axis="x", integer=True)
    ax.grid(axis="y", alpha=0.25)
    return open_frame(ax)


def regularization_path(path: Any, *, ax: Any = None) -> Any:
    """How the ℓ1 penalty thins out the matrix.

    Parameters
    ----------
    path : fitted SDMLCV, or the results of `graphical_lasso_path`
        For results, the 40 strongest partial correlations are drawn against the penalty. For
        `SDMLCV`, the validation score is, with the chosen setting marked.
    ax : matplotlib Axes, optional
    """
    if hasattr(path, "get_params"):
        return _validated_path(path, ax)
    results = sorted(path, key=lambda result: np.max(result.alpha))
    if not results:
        raise ValueError("The path is empty. Pass the results of graphical_lasso_path.")
    ax = axes_or_new(ax, (5.6, 4))
    alphas = [float(np.max(result.alpha)) for result in results]
    matrices = [_partial_correlations(result.precision) for result in results]
    total = sparse.coo_array(sum(abs(matrix) for matrix in matrices))
    for k in np.argsort(-total.data, kind="stable")[:_MOST_ENTRIES]:
        values = [matrix[total.row[k], total.col[k]] for matrix in matrices]
        ax.plot(alphas, values, color=COLORS[int(values[0] < 0)], linewidth=1, alpha=0.7)
    ax.axhline(0, color="black", linewidth=0.8)
    return _penalty_axes(ax, alphas, "partial correlation", [f"{m.nnz:,}" for m in matrices])


def _validated_path(search: Any, ax: Any) -> Any:
    if not hasattr(search, "path_scores_"):
        raise TypeError(f"Pass a fitted SDMLCV, or graphical_lasso_path's results; got {search!r}.")
    ax = axes_or_new(ax, (5.6, 4))
    alphas, scores = search.alphas_, search.path_scores_
    mean, error = scores.mean(axis=1), scores.std(axis=1) / np.sqrt(max(scores.shape[1] - 1, 1))
    ax.fill_between(alphas, mean - error, mean + error, color=COLORS[0], alpha=0.15, linewidth=0)
    lines = ax.plot(alphas, mean, color=COLORS[0], marker="o", markersize=4)
    lines.append(ax.axvline(search.alpha_, color=COLORS[1], linestyle="--"))
    legend(ax, lines, ["mean ± standard error", "chosen"])
    densities = [f"{share:.0%}" for share in search.path_density_.mean(1)]
    return _penalty_axes(ax, alphas, "validation score", densities)


def _partial_correlations(precision: Any) -> sparse.csr_array:
    scale = precision.diagonal() ** -0.5
    upper = sparse.csr_array(sparse.triu(sparse.csr_array(precision), 1) * scale[:, None] * -scale)
    upper.eliminate_zeros()
    return upper


def _penalty_axes(ax: Any, alphas: Any, ylabel: str, densities: list[str]) -> Any:
    """Mark the penalties below the plot, and above it how dense each leaves the matrix."""
    # Penalties span decades, but a logarithmic axis has no place for a penalty of zero.
    if min(alphas) > 0:
        ax.set_xscale("log")
    elif max(alphas) > 0:
        least = min(alpha for alpha in alphas if alpha > 0)
        ax.set_xscale("symlog", linthresh=least, linscale=0.4)
        ax.set_xlim(-0.15 * least, 1.15 * max(alphas))
    if len(alphas) <= 7:
        ax.set_xticks(alphas)
    ax.xaxis.set_major_formatter("{x:.2g}")
    ax.minorticks_off()
    ax.set(xlabel="penalty α", ylabel=ylabel)
    # As text, since a secondary axis does not follow a scale that is linear near zero.
    above = {"xytext": (0, 2), "textcoords": "offset points", "ha": "center", "va": "bottom"}
    for k in np.unique(np.linspace(0, len(alphas) - 1, 6).round().astype(int)):
        ax.annotate(densities[k], (alphas[k], 1), xycoords=ax.get_xaxis_transform(), **above)
    ax.set_title("pairs of features that interact", fontsize="medium", pad=20)
    return open_frame(ax)
