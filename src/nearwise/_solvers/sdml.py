"""SDML as a graphical lasso on ``P = M0⁻¹ + a S − b D``.

S and D are the mean scatters of similar and dissimilar differences. The work is done in
coordinates where ``M0⁻¹`` has a unit diagonal. Columns that do not interact have an infinite
penalty off the diagonal, so that their part of M is ``1 / diag P``.

This departs from the paper (Qi et al. 2009) in four places:

- A minimum exists only if a positive definite matrix lies within λ of P, and not always.
- The paper's start, ``P + λI``, would penalise the diagonal, which its objective does not.
- Soft thresholding is ``sign(x) · max(|x| − t, 0)``. The paper takes the sign of ``|x| − t``.
- In its semidefinite form, U and V are non-negative entry by entry, and not semidefinite.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from nearwise._core.linalg import eigh_descending, fix_signs
from nearwise._objectives.pair_statistics import Differences, PairStatistics
from nearwise._solvers.glasso.certificate import BlockSolution
from nearwise._solvers.glasso.dense import StoppingRule
from nearwise._solvers.glasso.from_matrix import solve
from nearwise._solvers.glasso.result import GraphicalLassoResult
from nearwise._solvers.sdml_prior import Prior
from nearwise.exceptions import UnboundedProblemError

# The values that "auto" chooses among, from nearly whitening the similar pairs to nearly the prior.
REGULARIZATIONS = np.geomspace(0.03, 10, 12)


class ScatterWeights(NamedTuple):
    """The a and b of ``P = M0⁻¹ + a S − b D``."""

    similar: float
    dissimilar: float


class SDMLSolution(NamedTuple):
    """M on raw features: ``gain_i gain_j`` times the result's precision on `columns`, and
    ``gain_i²`` on the rest of the diagonal.
    """

    result: GraphicalLassoResult
    columns: np.ndarray
    gain: np.ndarray

    @property
    def matrix(self) -> sparse.csr_array:
        block, d = sparse.coo_array(self.result.precision), len(self.gain)
        alone = np.setdiff1d(np.arange(d), self.columns)
        i, j = (np.append(self.columns[places], alone) for places in block.coords)
        values = np.append(block.data, np.ones(len(alone))) * (self.gain[i] * self.gain[j])
        return sparse.csr_array((values, (i, j)), shape=(d, d))

    def factor(self) -> np.ndarray:
        """L of the interacting block, on raw features."""
        return linalg.cholesky(self.result.precision, check_finite=False) * self.gain[self.columns]


class SDMLProblem:
    """The pairs and the prior, with the decompositions that all settings share."""

    def __init__(self, statistics: PairStatistics, prior: Prior) -> None:
        self.statistics, self.prior = statistics, prior
        self._gain = 1 / prior.deviation
        self._alone = np.ones(len(self._gain), bool)
        self._alone[statistics.columns] = False
        self._S, self._D = map(self._scaled, (statistics.similar, statistics.dissimilar))
        size = len(statistics.columns)
        self._C = np.eye(size) if prior.correlation is None else prior.correlation

    def _scaled(self, kind: Differences) -> Differences:
        """In the prior's units, with `diagonal` cut to the columns outside the block."""
        gain = self._gain * (self.statistics.moments.spread > 0)
        inner = gain[self.statistics.columns]
        block = (kind.block + kind.block.T) / 2 * np.outer(inner, inner)
        return kind._replace(diagonal=(kind.diagonal * gain**2)[self._alone], block=block)

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Along axes that whiten the prior and diagonalise S: the eigenvalues of S, and D."""
        driver = "evd" if self.prior.correlation is None else "gvd"
        values, axes = linalg.eigh(self._S.block, self.prior.correlation, driver=driver)
        return np.maximum(values, 0), axes.T @ self._D.block @ axes

    @cached_property
    def _typical(self) -> float:
        """The size of S along a typical direction that matters."""
        own = np.append(self._S.block.diagonal(), self._S.diagonal)
        other = np.append(self._D.block.diagonal(), self._D.diagonal)
        total = self._spectrum[0].sum() + self._S.diagonal.sum()
        if own.sum() <= 1e-12 * other.sum():  # Classes are points, apart from rounding.
            return 0.0
        return float(total * (own / own.sum()) @ (own / own.sum()))

    def best_regularization(self, alpha: float = 0.0) -> float:
        """The one under which dissimilar distances stand furthest out from similar ones.

        For Gaussian differences, a similar pair's squared distance has the variance
        ``2 tr((M S)²)``, and a dissimilar pair's is larger by ``tr(M (D − S))`` on average.
        """
        if not self._typical or not self._D.weight:
            return 1.0
        S = np.append(self._spectrum[0], self._S.diagonal)
        D = np.append(self._spectrum[1].diagonal(), self._D.diagonal)
        # As features come to outnumber rows, S is too small along the directions it has not seen,
        # and the model would overfit. Far past that point whitening is benign again, if exact.
        crowding = len(self._C) / min(self.statistics.moments.n_rows, self._S.n_pairs)
        least = 0.0 if crowding > 4 and alpha == 0 else min(crowding, 1) ** 4
        options = REGULARIZATIONS[least <= REGULARIZATIONS]
        M = 1 / (S + options[:, None] * self._typical)
        return float(options[np.argmax(M @ (D - S) / np.linalg.norm(M * S, axis=1))])

    def _steepest(self, a: float, pull: float, push: float) -> float:
        """The top eigenvalue of ``push D − pull S`` against ``M0⁻¹ + a S``; 0 if not above it."""
        values, D = self._spectrum
        root = (1 + a * values) ** -0.5
        block = (push * D - np.diag(pull * values)) * np.outer(root, root)
        alone = (push * self._D.diagonal - pull * self._S.diagonal) / (1 + a * self._S.diagonal)
        top = _top_eigenvalue(block)
        return float(alone.max(initial=max(top, 0)))

    def eta_max(self, ratio: float) -> float:
        """The η below which ``M0⁻¹ + η (Σ_S − ratio Σ_D)`` is positive definite."""
        steepest = self._steepest(0, self._S.weight, ratio * self._D.weight)
        return 1 / steepest if steepest > 0 else np.inf

    def absolute_weights(self, eta: float, ratio: float) -> ScatterWeights:
        """The weights of ``P = M0⁻¹ + η (Σ_S − ratio Σ_D)``."""
        return ScatterWeights(eta * self._S.weight, eta * ratio * self._D.weight)

    def per_pair(self, weights: ScatterWeights) -> tuple[float, float]:
        """The weights of the sums Σ_S and Σ_D, in place of the means."""
        return weights[0] / (self._S.weight or 1), weights[1] / (self._D.weight or 1)

    def safe_weights(
        self, regularization: float, strength: float, ratio: float | None
    ) -> ScatterWeights:
        """Weights that leave P positive definite, whatever the data.

        Without a `ratio`, `regularization` sets a, and b is the share `strength` of its limit.
        With one, η is that share of its limit, and `regularization` only caps it.
        """
        a = 1 / (regularization * self._typical) if self._typical else 0.0
        if ratio is None:
            steepest = self._steepest(a, 0, 1)
            return ScatterWeights(a, strength / steepest if steepest > 0 else 0.0)
        eta = min(
            strength * self.eta_max(ratio) if strength else 0.0, a / self._S.weight if a else np.inf
        )
        return self.absolute_weights(eta if np.isfinite(eta) else 0.0, ratio)

    def _pseudo_covariance(self, weights: ScatterWeights) -> tuple[np.ndarray, np.ndarray]:
        """P's block at a unit diagonal, and what each raw column is multiplied by to get there."""
        a, b = weights
        columns = self.statistics.columns
        P = self._C + a * self._S.block - b * self._D.block
        diagonal = np.empty(len(self._gain))
        diagonal[columns] = P.diagonal()
        diagonal[self._alone] = 1 + a * self._S.diagonal - b * self._D.diagonal
        if (diagonal <= 0).any():
            raise UnboundedProblemError(f"P's diagonal is not positive at {diagonal.argmin()}.")
        P /= np.outer(*[np.sqrt(diagonal[columns])] * 2)
        np.fill_diagonal(P, 1)
        return P, self._gain / np.sqrt(diagonal)

    def solve(
        self,
        weights: ScatterWeights,
        alpha: float,
        stop: StoppingRule,
        *,
        unit: np.ndarray | None = None,
        warm: SDMLSolution | None = None,
        n_jobs: int | None = None,
    ) -> SDMLSolution:
        """Penalise P's correlations by `alpha`; or, given `unit`, M on columns divided by it."""
        (P, gain), columns = self._pseudo_covariance(weights), self.statistics.columns
        penalty: Any = alpha if unit is None else alpha * np.outer(*[(gain * unit)[columns]] * 2)
        start = warm and BlockSolution(warm.result.precision, warm.result.covariance, np.inf)
        return SDMLSolution(solve(P, penalty, stop, n_jobs, start), columns, gain)

    def unpenalised(self, weights: ScatterWeights) -> tuple[np.ndarray, np.ndarray]:
        """A solution's `factor` and `gain` at an alpha of 0, in a quarter of a solve's time."""
        P, gain = self._pseudo_covariance(weights)
        inverse = lapack.dtrtri(linalg.cholesky(P, lower=True, check_finite=False), lower=True)[0]
        return inverse * gain[self.statistics.columns], gain


def usual_alpha(statistics: PairStatistics) -> float:
    """A light penalty, or none for a large block: there even 0.005 costs accuracy."""
    return 0.03 if len(statistics.columns) <= 300 else 0.0


def _top_eigenvalue(A: np.ndarray) -> float:
    # Lanczos iteration is quicker for a large matrix. If it does not converge, LAPACK takes over.
    if len(A) > 200 and A.any():
        from scipy.sparse.linalg import ArpackError, eigsh

        start = np.random.default_rng(0).standard_normal(len(A))
        with suppress(ArpackError):
            return float(eigsh(A, 1, which="LA", v0=start, maxiter=10, tol=1e-12)[0][0])
    return float(linalg.eigvalsh(A)[-1])


def leading_components(fit: SDMLSolution, statistics: PairStatistics, k: int) -> np.ndarray:
    """The k rows of a factor of M that keep most of the dissimilar pairs' distances."""
    kind, factor, size = statistics.dissimilar, fit.factor(), len(fit.columns)
    if not kind.diagonal.any():
        kind = Differences(1, statistics.moments.squares, statistics.total)
    kept, axes = eigh_descending(factor @ kind.block @ factor.T)
    alone = np.setdiff1d(np.arange(len(fit.gain)), fit.columns)
    order = np.argsort(-np.append(kept, (fit.gain**2 * kind.diagonal)[alone]), kind="stable")[:k]
    mixed, single = np.flatnonzero(order < size), np.flatnonzero(order >= size)
    L = np.zeros((k, len(fit.gain)))
    L[np.ix_(mixed, fit.columns)] = axes[:, order[mixed]].T @ factor
    picked = alone[order[single] - size]
    L[single, picked] = fit.gain[picked]
    return fix_signs(L, statistics.moments.spread)
