"""SDML as a graphical lasso on ``P = M0⁻¹ + a S − b D``.

S and D are the mean scatters of similar and dissimilar differences. The work is done in
coordinates where ``M0⁻¹`` has a unit diagonal. Columns that do not interact have an infinite
penalty off the diagonal, so that their part of M is ``1 / diag P``.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from nearwise._linalg import eigh_descending, fix_signs
from nearwise._objectives.pair_statistics import Differences, PairStatistics
from nearwise._solvers.glasso.certificate import Answer
from nearwise._solvers.glasso.dense import Stop
from nearwise._solvers.glasso.from_matrix import solve
from nearwise._solvers.glasso.result import GraphicalLassoResult
from nearwise._solvers.sdml_prior import Prior
from nearwise.exceptions import UnboundedProblemError

_REGULARIZATIONS = np.geomspace(0.03, 10, 12)


class Weights(NamedTuple):
    """The a and b of ``P = M0⁻¹ + a S − b D``."""

    similar: float
    dissimilar: float


class Fit(NamedTuple):
    """M on raw features, and the graphical lasso's result for its interacting block."""

    matrix: sparse.csr_array
    result: GraphicalLassoResult


class Problem:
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
        return Differences(kind.count, (kind.diagonal * gain**2)[self._alone], block)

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

    def best_regularization(self, ratio: float | None = None) -> float:
        """The one under which dissimilar distances stand furthest out from similar ones.

        For Gaussian differences, a similar pair's squared distance has the variance
        ``2 tr((M S)²)``, and a dissimilar pair's is larger by ``tr(M (D − S))`` on average.
        Under a `ratio` it is only a cap, so it is the least.
        """
        if ratio is not None:
            return float(_REGULARIZATIONS[0])
        if not self._typical or not self._D.count:
            return 1.0
        S = np.append(self._spectrum[0], self._S.diagonal)
        D = np.append(self._spectrum[1].diagonal(), self._D.diagonal)
        M = 1 / (S + _REGULARIZATIONS[:, None] * self._typical)
        return float(_REGULARIZATIONS[np.argmax(M @ (D - S) / np.linalg.norm(M * S, axis=1))])

    def _steepest(self, a: float, pull: float, push: float) -> float:
        """The top eigenvalue of ``push D − pull S`` against ``M0⁻¹ + a S``; 0 if not above it."""
        values, D = self._spectrum
        root = (1 + a * values) ** -0.5
        block = (push * D - np.diag(pull * values)) * np.outer(root, root)
        alone = (push * self._D.diagonal - pull * self._S.diagonal) / (1 + a * self._S.diagonal)
        top = linalg.eigvalsh(block, subset_by_index=[len(block) - 1] * 2)[0]
        return float(alone.max(initial=max(top, 0)))

    def eta_max(self, ratio: float) -> float:
        """The η below which ``M0⁻¹ + η (Σ_S − ratio Σ_D)`` is positive definite."""
        steepest = self._steepest(0, self._S.count, ratio * self._D.count)
        return 1 / steepest if steepest > 0 else np.inf

    def absolute_weights(self, eta: float, ratio: float) -> Weights:
        """The weights of ``P = M0⁻¹ + η (Σ_S − ratio Σ_D)``."""
        return Weights(eta * self._S.count, eta * ratio * self._D.count)

    def per_pair(self, weights: Weights) -> tuple[float, float]:
        """The weights of the sums Σ_S and Σ_D, in place of the means."""
        return weights[0] / (self._S.count or 1), weights[1] / (self._D.count or 1)

    def safe_weights(self, regularization: float, strength: float, ratio: float | None) -> Weights:
        """Weights that leave P positive definite, whatever the data.

        Without a `ratio`, `regularization` sets a, and b is the share `strength` of its limit.
        With one, η is that share of its limit, and `regularization` only caps it.
        """
        a = 1 / (regularization * self._typical) if self._typical else 0.0
        if ratio is None:
            steepest = self._steepest(a, 0, 1)
            return Weights(a, strength / steepest if steepest > 0 else 0.0)
        eta = min(
            strength * self.eta_max(ratio) if strength else 0.0, a / self._S.count if a else np.inf
        )
        return self.absolute_weights(eta if np.isfinite(eta) else 0.0, ratio)

    def solve(
        self,
        weights: Weights,
        alpha: float,
        stop: Stop,
        *,
        unit: np.ndarray | None = None,
        warm: Fit | None = None,
        n_jobs: int | None = None,
    ) -> Fit:
        """Penalise P's correlations by `alpha`; or, given `unit`, M on columns divided by it."""
        a, b = weights
        columns = self.statistics.columns
        P = self._C + a * self._S.block - b * self._D.block
        diagonal = np.empty(len(self._gain))
        diagonal[columns] = P.diagonal()
        diagonal[self._alone] = 1 + a * self._S.diagonal - b * self._D.diagonal
        if (diagonal <= 0).any():
            raise UnboundedProblemError(
                f"The problem is unbounded: P's diagonal is not positive at column "
                f"{int(diagonal.argmin())}."
            )
        root = np.sqrt(diagonal[columns])
        P /= np.outer(root, root)
        np.fill_diagonal(P, 1)
        gain = self._gain[columns] / root
        penalty: Any = alpha if unit is None else alpha * np.outer(*[gain * unit[columns]] * 2)
        start = warm and Answer(warm.result.precision, warm.result.covariance, np.inf)
        result = solve(P, penalty, stop, n_jobs, start)

        i, j = np.nonzero(result.precision)
        alone = np.flatnonzero(self._alone)
        values = result.precision[i, j] * (gain[i] * gain[j]), (self._gain**2 / diagonal)[alone]
        ends = np.append(columns[i], alone), np.append(columns[j], alone)
        return Fit(sparse.csr_array((np.append(*values), ends), shape=(len(diagonal),) * 2), result)


def leading_components(M: sparse.csr_array, statistics: PairStatistics, k: int) -> np.ndarray:
    """The k rows of a factor of M that keep most of the dissimilar pairs' distances."""
    moments, columns, kind = statistics.moments, statistics.columns, statistics.dissimilar
    if not kind.count:
        kind = Differences(1, moments.squares, statistics.total)
    block = M[columns][:, columns].toarray()
    live = np.flatnonzero(block.diagonal())
    both = np.ix_(live, live)
    factor = linalg.cholesky(block[both])
    kept, axes = eigh_descending(factor @ kind.block[both] @ factor.T)
    own = M.diagonal()
    own[columns] = 0
    alone = np.flatnonzero(own)
    order = np.argsort(-np.append(kept, (own * kind.diagonal)[alone]), kind="stable")[:k]
    L = np.zeros((k, len(own)))
    mixed, single = np.flatnonzero(order < len(live)), np.flatnonzero(order >= len(live))
    L[np.ix_(mixed, columns[live])] = axes[:, order[mixed]].T @ factor
    picked = alone[order[single] - len(live)]
    L[single, picked] = np.sqrt(own[picked])
    return fix_signs(L, moments.spread)
