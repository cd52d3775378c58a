"""The graphical lasso from rows of data, without ever holding d × d."""

from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks
from nearwise._core.checks import check_number
from nearwise._core.linalg import column_moments
from nearwise._core.memory import ensure_fits
from nearwise._core.progress import reporter
from nearwise._solvers.glasso.certificate import BlockSolution
from nearwise._solvers.glasso.columns import ColumnCorrelations
from nearwise._solvers.glasso.dense import BYTES_PER_ENTRY, StoppingRule, solve_scaled
from nearwise._solvers.glasso.giant import WATCHED, solve_giant
from nearwise._solvers.glasso.result import GraphicalLassoResult, summarise, warn_if_unfinished
from nearwise._solvers.glasso.screening import blocks, separate
from nearwise.exceptions import UnboundedProblemError
from nearwise.tables._features import FeatureSpace
from nearwise.tables._rows import RowsLike, in_memory

# Larger components try the sparse solver first, which needs far less memory than the dense one.
_GIANT = 3000


def graphical_lasso_from_data(
    X: RowsLike,
    alpha: float = 0.1,
    *,
    scale: bool = True,
    tol: float | None = None,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> GraphicalLassoResult:
    """The graphical lasso on the correlations of X's columns, for very many columns.

    Correlations are screened a tile at a time, so memory follows the size of the solution.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, d)
        The data. Sparse data is never densified.
    alpha : float, default=0.1
        The penalty, above 0. Unrelated columns reach correlations of about
        ``2 * sqrt(log(d) / n_samples)``, so a sparse solution needs about that much.
    scale : bool, default=True
        Whether P is the correlation matrix. If not, it is the covariance, divided by n_samples.
    tol, max_iter, n_jobs, verbose
        As in `graphical_lasso`.

    Returns
    -------
    GraphicalLassoResult
        With `precision` and `covariance` as CSR arrays.

    Raises
    ------
    nearwise.exceptions.UnboundedProblemError
        If a column is constant.
    nearwise.exceptions.TooLargeError
        If `alpha` leaves a solution that cannot fit in memory.
    """
    from scipy.sparse.csgraph import connected_components

    stop = StoppingRule.of(tol, max_iter, reporter(verbose, "graphical_lasso"))
    check_number("alpha", alpha, above=0)
    rows = in_memory(X)
    values = FeatureSpace(rows.shape[1]).read(rows)[0]
    n, d = values.shape
    if n < 2 or d == 0:
        raise ValueError(f"X needs at least two rows and one column; got shape {(n, d)}.")
    ensure_fits(
        24 * values.size, "Standardising X", "Use graphical_lasso on the correlation matrix."
    )
    moments = column_moments(values, n_jobs)
    if not moments.spread.all():
        raise UnboundedProblemError(
            f"The problem is unbounded: column {int(moments.spread.argmin())} of X is constant. "
            "Drop such columns first, for example with sklearn's VarianceThreshold."
        )
    columns = ColumnCorrelations.of(values, moments.mean, moments.spread)
    units = np.ones(d) if scale else moments.spread
    reach = np.sqrt(alpha) / units  # The penalty on a correlation is reach_i × reach_j.

    i, j = columns.above(reach * np.sqrt(WATCHED), n_jobs)
    linked = np.abs(columns.entries(i, j)) > reach[i] * reach[j]
    graph = sparse.csr_array((np.ones(linked.sum(), bool), (i[linked], j[linked])), shape=(d, d))
    labels = connected_components(graph, directed=False)[1]

    def solve_block(members: np.ndarray) -> BlockSolution:
        part, size = columns.take(members), len(members)
        if size > _GIANT:
            inside = (labels[i] == labels[members[0]]) & (labels[i] == labels[j])
            first, second = np.searchsorted(members, (i[inside], j[inside]))
            if (solution := solve_giant(part, reach[members], first, second, stop)) is not None:
                return solution
        ensure_fits(BYTES_PER_ENTRY * size**2, f"A component of {size:,} variables", "Raise alpha.")
        penalty = alpha if scale else np.outer(reach[members], reach[members])
        M, W, gap, history = solve_scaled(separate(part.matrix(), labels[members]), penalty, stop)
        return BlockSolution(sparse.csr_array(M), sparse.csr_array(W), gap, history)

    groups = list(blocks(labels))
    solutions = map_blocks(solve_block, groups, n_jobs)
    precision = _assemble(groups, [solution.precision for solution in solutions], 1 / units)
    covariance = _assemble(groups, [solution.covariance for solution in solutions], units)
    result = summarise(precision, covariance, alpha, solutions, stop.tol)
    warn_if_unfinished(result, stop.tol, max_iter)
    return result


def _assemble(groups: list[np.ndarray], parts: list[Any], units: np.ndarray) -> sparse.csr_array:
    """The blocks in their places, with ones on the rest of the diagonal, times ``units unitsᵀ``."""
    d = len(units)
    alone = np.setdiff1d(np.arange(d), np.concatenate([np.zeros(0, int), *groups]))
    order = np.concatenate([*groups, alone])
    whole = sparse.block_diag([*parts, sparse.eye_array(len(alone))], format="csr")
    whole.indices = order.astype(whole.indices.dtype)[whole.indices]
    whole = sparse.csr_array(whole[np.argsort(order)])
    whole.sort_indices()
    if (units != 1).any():
        whole.data *= np.repeat(units, np.diff(whole.indptr)) * units[whole.indices]
    return whole
