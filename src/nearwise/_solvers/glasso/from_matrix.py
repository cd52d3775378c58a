"""The graphical lasso on a given matrix."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from nearwise._core.blocks import map_blocks
from nearwise._core.checks import as_matrix, check_number
from nearwise._core.linalg import dense
from nearwise._core.memory import ensure_fits
from nearwise._core.progress import reporter
from nearwise._solvers.glasso.certificate import BlockSolution, log_det
from nearwise._solvers.glasso.dense import BYTES_PER_ENTRY, StoppingRule, solve_scaled
from nearwise._solvers.glasso.result import GraphicalLassoResult, summarise, warn_if_unfinished
from nearwise._solvers.glasso.screening import blocks, dense_components, separate
from nearwise.exceptions import UnboundedProblemError

# A component with this share of the variables is solved together with the rest. Copying it out and
# back would cost more than sweeping over them.
_NEARLY_ALL = 0.95


def graphical_lasso(
    P: Any,
    alpha: Any = 0.1,
    *,
    init: Any = None,
    tol: float | None = None,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> GraphicalLassoResult:
    """Minimise ``tr(P M) − log det M + Σ_{i≠j} alpha_ij |M_ij|`` over positive definite M.

    Parameters
    ----------
    P : array of shape (d, d)
        A symmetric matrix, usually a covariance or correlation. It may be singular or indefinite.
    alpha : float or array of shape (d, d), default=0.1
        The penalty, in P's units. The diagonal is never penalised. Infinity forces a zero.
    init : GraphicalLassoResult or array of shape (d, d), optional
        A nearby solution, or its precision, to start from.
    tol : float, optional
        Stop once the duality gap is at most ``tol * d``. The default demands 1e-8, and sweeps on
        to about 1e-11, which makes the entries right to about six digits.
    max_iter : int, default=1000
        The most sweeps over the columns.
    n_jobs : int, optional
        Threads, over independent components. None uses as many as BLAS may.
    verbose : bool, default=False
        Report progress on standard error.

    Returns
    -------
    GraphicalLassoResult
        With dense matrices. If it has not converged, a `ConvergenceWarning` says so.

    Raises
    ------
    nearwise.exceptions.UnboundedProblemError
        If the objective has no minimum.
    """
    stop = StoppingRule.of(tol, max_iter, reporter(verbose, "graphical_lasso"))
    P = _checked_matrix(P)
    result = solve(P, _checked_penalty(alpha, len(P)), stop, n_jobs, _checked_init(init, len(P)))
    warn_if_unfinished(result, stop.tol, max_iter)
    return result


def graphical_lasso_path(
    P: Any,
    alphas: int | Sequence[Any] | np.ndarray = 10,
    *,
    tol: float | None = None,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> list[GraphicalLassoResult]:
    """Solve for several penalties, from the largest down, each started from the last.

    Parameters
    ----------
    P : array of shape (d, d)
        As in `graphical_lasso`.
    alphas : int or sequence, default=10
        The penalties, or how many to space geometrically from the least that gives a diagonal
        solution down to a twentieth of that.
    tol, max_iter, n_jobs, verbose
        As in `graphical_lasso`.

    Returns
    -------
    list of GraphicalLassoResult
        In the order of `alphas`.
    """
    stop = StoppingRule.of(tol, max_iter, reporter(verbose, "graphical_lasso"))
    P = _checked_matrix(P)
    if isinstance(alphas, Integral):
        check_number("alphas", alphas, at_least=1, integer=True)
        alphas = np.abs(np.triu(P, 1)).max() * np.geomspace(1, 0.05, int(alphas))
    if not np.iterable(alphas) or len(alphas) == 0:
        raise ValueError(f"alphas must be a count or a list of penalties; got {alphas!r}.")
    penalties = [_checked_penalty(alpha, len(P)) for alpha in alphas]
    remedy = "Use fewer alphas, or loop over graphical_lasso(P, alpha, init=last)."
    ensure_fits(16 * P.size * len(penalties), "Keeping the whole path", remedy)
    results, last = {}, None
    for i in np.argsort([-np.minimum(alpha, 1e30).mean() for alpha in penalties], kind="stable"):
        results[i] = result = solve(P, penalties[i], stop, n_jobs, last)
        warn_if_unfinished(result, stop.tol, max_iter)
        last = BlockSolution(result.precision, result.covariance, result.gap)
    return [results[i] for i in range(len(penalties))]


def solve(
    P: np.ndarray,
    alpha: Any,
    stop: StoppingRule,
    n_jobs: int | None = None,
    warm: BlockSolution | None = None,
) -> GraphicalLassoResult:
    """`graphical_lasso` on checked arguments, without the warning."""
    from nearwise._core.kernels.glasso_passes import copy_block

    d, variances = len(P), P.diagonal()
    if (variances <= 0).any():
        i = int((variances <= 0).argmax())
        raise UnboundedProblemError(
            f"The problem is unbounded: the diagonal entry P[{i}, {i}] = {variances[i]:.6g} is not "
            "positive, and no alpha can mend that. Drop that variable, or add to P's diagonal."
        )
    linked = (alpha < P) | (-alpha > P)
    np.fill_diagonal(linked, False)
    labels = dense_components(linked)
    whole = np.bincount(labels).max() > max(_NEARLY_ALL * d, 1)
    groups = [np.arange(d)] if whole else list(blocks(labels))
    size = len(groups[0]) if groups else 0
    ensure_fits(BYTES_PER_ENTRY * size**2, f"A component of {size:,} variables", "Raise alpha.")

    def solve_block(members: np.ndarray) -> BlockSolution:
        def part(A: np.ndarray) -> np.ndarray:
            return A if whole else separate(_block(A, members), labels[members])

        penalty = _block(alpha, members) if np.ndim(alpha) else alpha
        start = warm and BlockSolution(part(warm.precision), part(warm.covariance), warm.gap)
        try:
            return solve_scaled(part(P), penalty, stop, start)
        except UnboundedProblemError as error:
            raise UnboundedProblemError(f"{error}{_worst_pair(P, alpha)}") from None

    solutions = map_blocks(solve_block, groups, n_jobs)
    if whole:
        return summarise(
            solutions[0].precision, solutions[0].covariance, alpha, solutions, stop.tol
        )
    precision, covariance = np.diag(1 / variances), np.diag(variances)
    for members, solution in zip(groups, solutions, strict=True):
        copy_block(solution.precision, np.arange(len(members)), precision, members)
        copy_block(solution.covariance, np.arange(len(members)), covariance, members)
    return summarise(precision, covariance, alpha, solutions, stop.tol)


def _block(A: np.ndarray, members: np.ndarray) -> np.ndarray:
    from nearwise._core.kernels.glasso_passes import copy_block

    block = np.empty((len(members), len(members)))
    copy_block(np.require(A, float, ["C", "W"]), members, block, np.arange(len(members)))
    return block


def _worst_pair(P: np.ndarray, alpha: Any) -> str:
    """A sentence on an entry that alone makes the problem unbounded, if there is one."""
    spread = np.sqrt(P.diagonal())
    excess = np.triu((np.abs(P) - alpha) / np.outer(spread, spread), 1)
    i, j = np.unravel_index(excess.argmax(), P.shape)
    if excess[i, j] < 1 - 1e-12:
        return ""
    least = max(abs(P[i, j]) - spread[i] * spread[j], 0)
    return f" P[{i}, {j}] = {P[i, j]:.6g} alone needs an alpha above {least:.6g}."


def _symmetric(A: np.ndarray, name: str, spread: np.ndarray | None = None) -> np.ndarray:
    """`A` without its rounding asymmetry, which is judged against the spreads, or else itself."""
    from nearwise._core.kernels.glasso_passes import symmetrise

    A, mean = np.require(A, requirements=["C", "W"]), np.empty(A.shape)
    i, j = symmetrise(A, np.empty(0) if spread is None else spread, 1e-6, mean)
    if i >= 0:
        raise ValueError(
            f"{name} must be symmetric, but {name}[{i}, {j}] = {A[i, j]:.6g} and "
            f"{name}[{j}, {i}] = {A[j, i]:.6g}. Pass ({name} + {name}.T) / 2."
        )
    return mean


def _checked_matrix(P: Any, name: str = "P") -> np.ndarray:
    P = as_matrix(P, name)
    if P.shape[0] != P.shape[1] or P.shape[0] == 0:
        raise ValueError(
            f"{name} must be square and not empty; got shape {P.shape}. For rows of data, use "
            "graphical_lasso_from_data."
        )
    ensure_fits(24 * P.shape[0] ** 2, "A dense solution", "Use graphical_lasso_from_data.")
    A = dense(P)
    return _symmetric(A, name, np.sqrt(np.abs(A.diagonal())))


def _checked_penalty(alpha: Any, d: int) -> Any:
    try:
        penalty = dense(alpha)
    except (TypeError, ValueError):
        penalty = np.array(np.nan)
    if not (penalty >= 0).all():
        got = f"; got {alpha!r}" if penalty.ndim == 0 else ""
        raise ValueError(f"alpha must be a number, or a matrix of numbers, at least 0{got}.")
    if penalty.ndim == 0:
        return float(penalty)
    if penalty.shape != (d, d):
        raise ValueError(f"alpha must be a number or have P's shape {(d, d)}; got {penalty.shape}.")
    return _symmetric(penalty, "alpha")


def _checked_init(init: Any, d: int) -> BlockSolution | None:
    if init is None:
        return None
    given = isinstance(init, GraphicalLassoResult)
    M = _checked_matrix(init.precision if given else init, "init")
    if len(M) != d:
        raise ValueError(f"init must have P's shape {(d, d)}; got {M.shape}.")
    if not given and log_det(M) == -np.inf:
        raise ValueError("init must be positive definite. Pass an earlier result, or None.")
    W = dense(init.covariance) if given else np.linalg.inv(M)
    return BlockSolution(M, W if given else (W + W.T) / 2, np.inf)
