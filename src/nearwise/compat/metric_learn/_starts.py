"""Priors and starting maps, by the names that metric-learn gives them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from nearwise._core.checks import as_matrix, check_choice, check_number
from nearwise._core.linalg import EPS, column_moments, dense, principal_axes, psd_factor
from nearwise._learners.shared.classic import ensure_dense_fit
from nearwise._metric.forms import check_symmetric
from nearwise._objectives.scatter import class_scatters
from nearwise._solvers.result import Solution
from nearwise._solvers.whitening import whiten, whiten_within
from nearwise.compat.metric_learn._inputs import adjusted, require_classes
from nearwise.compat.metric_learn.exceptions import NonPSDError


def column_units(X: np.ndarray) -> np.ndarray:
    """Each column's spread, and one for a constant column."""
    spread = column_moments(X).spread
    return np.where(spread > 0, spread, 1.0)


def triangular(L: np.ndarray) -> np.ndarray:
    """The Cholesky factor of ``LᵀL``, which is the form of the original's ``components_``."""
    R = np.asarray(np.linalg.qr(L, mode="r"))
    return R * np.where(np.diag(R) < 0, -1.0, 1.0)[:, None]


def metric_factor(
    given: Any, X: np.ndarray, random_state: Any, name: str, *, definite: bool = True
) -> np.ndarray:
    """A square factor of the Mahalanobis matrix that a `prior` or `init` stands for."""
    n, d = X.shape
    if isinstance(given, str):
        check_choice(name, given, ("identity", "covariance", "random"))
        if given == "identity":
            return np.eye(d)
        if given == "covariance":
            covariance = class_scatters(X).total / max(n - 1, 1)
            L, shrinkage = whiten(covariance, n, shrinkage=0, unit=column_units(X))
            if shrinkage:
                adjusted(
                    f"The covariance is singular, so {name} has a shrinkage of {shrinkage:.3g}."
                )
            return L
        from sklearn.datasets import make_spd_matrix

        given = make_spd_matrix(d, random_state=check_random_state(random_state))
    M = dense(as_matrix(given, name))
    if M.shape != (d, d):
        raise ValueError(f"{name} must have shape {(d, d)}, to match the features; got {M.shape}.")
    try:
        M = check_symmetric(M)
    except ValueError:
        raise ValueError(f"{name} is not symmetric. Pass (M + M.T) / 2.") from None
    try:
        L = psd_factor(M, name)
    except ValueError as error:
        raise NonPSDError(str(error)) from None
    root = np.sqrt(np.abs(np.diag(M)))
    if definite and (not root.all() or np.linalg.eigvalsh(M / np.outer(root, root))[0] <= d * EPS):
        raise np.linalg.LinAlgError(
            f"{name} must be strictly positive definite. Add a little to its diagonal."
        )
    return L


def near_prior(
    solve: Callable[[np.ndarray], Solution], X: np.ndarray, prior: np.ndarray
) -> Solution:
    """Run a solver whose prior is the identity on rows mapped by `prior`, and map its L back."""
    Z = (X - X.mean(axis=0)) @ prior.T
    # Outside the span of the rows, the answer is the prior.
    axes = principal_axes(Z)[1] if 1 < len(Z) < Z.shape[1] else None
    Z = Z if axes is None else Z @ axes
    ensure_dense_fit(Z)
    found = solve(Z)
    if axes is None:
        return replace(found, x=triangular(found.x @ prior))
    change = axes @ (found.x - np.eye(len(found.x))) @ (axes.T @ prior)
    return replace(found, x=triangular(prior + change))


def output_width(n_components: Any, n_features: int) -> int:
    """`n_components`, checked; by default, all the features."""
    check_number(
        "n_components", n_components, at_least=1, at_most=n_features, integer=True, optional=True
    )
    return n_components or n_features


def starting_map(
    init: Any, n_components: Any, X: np.ndarray, codes: np.ndarray | None, random_state: Any
) -> np.ndarray:
    """The L that an `init` stands for. `codes` is None for regression, which has no "lda"."""
    n, d = X.shape
    k = output_width(n_components, d)
    if not isinstance(init, str):
        L = dense(as_matrix(init, "init"))
        if L.shape[1] != d or not 0 < len(L) <= d or len(L) != (n_components or len(L)):
            raise ValueError(f"init must have shape (n_components, {d}); got {L.shape}.")
        return L.copy()
    choices = ("auto", "pca", "identity", "random")
    check_choice("init", init, choices if codes is None else (*choices, "lda"))
    n_classes = 1 if codes is None else int(codes.max()) + 1
    if init == "auto":
        init = "lda" if k < n_classes else "pca" if k < min(n, d) else "identity"
    if init == "identity":
        return np.eye(k, d)
    if init == "random":
        return check_random_state(random_state).standard_normal((k, d))
    if init == "pca" or codes is None:
        from sklearn.decomposition import PCA

        found = PCA(min(k, n), random_state=random_state).fit(X).components_
    else:
        require_classes(codes)
        classes = class_scatters(X, codes)
        found = whiten_within(classes, shrinkage=0, unit=column_units(X)).components
        found = found[: min(k, n_classes - 1)] * np.sqrt(1 - n_classes / n)
    if len(found) == k:
        return found
    # Rows of zeros would have no gradient, and stay zero.
    adjusted(
        f"init={init!r} gives {len(found)} of {k} rows; the rest start at right angles to them."
    )
    rest = np.linalg.svd(found)[2][len(found) : k]
    return np.vstack([found, rest * 0.01 * (np.linalg.norm(found) or 1.0)])
