"""The Mahalanobis metric for clustering."""

from dataclasses import dataclass

import numpy as np

from nearwise._core.checks import check_choice
from nearwise._learners.shared.classic import (
    IterativeLearner,
    by_contrast,
    ensure_dense_fit,
    local_pairs,
    separable,
)
from nearwise._learners.shared.space import Space
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._objectives.pair_distances import PairDistances
from nearwise._solvers.mmc import solve_mmc


@dataclass(eq=False, repr=False, kw_only=True)
class MMC(IterativeLearner):
    """Draw similar pairs together while the dissimilar pairs, in sum, stay apart.

    The method of Xing, Ng, Jordan and Russell (2002). With s the sum of d² over similar pairs, and
    f the sum of d over dissimilar pairs, it minimises ``s(M) / s(I) + (f(I) / f(M))²``, plus
    ``regularization / n_features`` times the LogDet divergence of M from the identity.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to keep: those in which far pairs differ most from near ones.
    diagonal : bool, default=False
        Learn one weight for each feature.
    regularization : float, default=1
        Pull toward the identity. 0 gives the paper's problem, whose answer has very low rank.
    n_neighbors : int, default=3
        From labels, each row is joined to this many of its nearest classmates and nearest other
        rows. For random tuples, as in the paper, pass them as constraints.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    max_iter : int, default=500
        Most steps of the solver.
    tol : float, default=1e-5
        Stop when steps gain less than this share of the loss.
    n_jobs : int, optional
        Threads for the neighbour search. By default, as many as BLAS uses.
    verbose : bool, default=False
        Report progress on standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    n_iter_, converged_, history_
        Steps taken, whether `tol` was met, and the loss after each step.
    """

    diagonal: bool = False
    regularization: float = 1.0
    n_neighbors: int = 3
    tol: float = 1e-5
    n_jobs: int | None = None

    def _learn(self, data: Training) -> Metric:
        check_choice("diagonal", self.diagonal, (True, False))
        space, Z = Space.fit(data, scale=self.scale, rotate=not self.diagonal)
        if not self.diagonal:
            ensure_dense_fit(Z)
        pairs = separable(Z, local_pairs(data, Z, self.n_neighbors, self.n_jobs))
        d = Z.shape[1]
        solution = solve_mmc(
            PairDistances(Z, pairs.indices),
            pairs.is_similar,
            pairs.weights,
            np.ones(d) if self.diagonal else np.eye(d),
            regularization=self.regularization / d,
            **self._stopping(),
        )
        self._record(solution)
        if not self.diagonal:
            signed = np.where(pairs.is_similar, -pairs.weights, pairs.weights)
            L = by_contrast(solution.x, Z, pairs.indices, signed)
            return space.metric(L, None, self.n_components)
        metric = space.diagonal_metric(solution.x**2)
        return metric if self.n_components is None else metric.truncate(self.n_components)
