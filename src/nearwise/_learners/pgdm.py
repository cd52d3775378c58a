"""Probabilistic global distance metric learning."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from nearwise._core.checks import check_choice
from nearwise._learners.shared.basis import BASES, basis_frame, weighted_metric
from nearwise._learners.shared.softmax import SoftmaxLearner
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._objectives.softmax import Loss
from nearwise._solvers.softmax import fit_logistic
from nearwise.tables._rows import RowsLike

_STARTING_DISTANCE = 4.0  # The mean d² at the start: the logistic curve's own scale.


@dataclass(eq=False, repr=False, kw_only=True)
class PGDM(SoftmaxLearner):
    """Fit ``Pr(similar) = σ(threshold − d²)`` to all pairs: a convex, global counterpart of `LDM`.

    The baseline of Yang, Jin, Sukthankar and Liu (2006), whose own setting is
    ``PGDM(basis="eigen", regularization=0, scale=False)``.

    Parameters
    ----------
    n_components : int, optional
        Directions to weight. By default all, or the leading 128 to 512 of wide data.
    basis : str, array of shape (k, n_features) or Metric, default="pca"
        The directions: "eigen", "pca", "features", "discriminant", "sdml", or the given rows.
    regularization : float, default=0.1
        Pull toward equal weights, which keeps the metric finite on separable data.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    batch_size : int, optional
        Rows that are each other's neighbours. By default all of them up to 4,096 rows, and beyond
        that random batches of 2,048.
    max_iter : int, default=500
        Most steps of the solver.
    tol : float, default=1e-7
        Stop when a step lowers the mean loss of a row by less than this.
    dtype : {"float32", "float64"}, optional
        Precision of the pairwise work. By default float32, where that is safe and saves time.
    random_state : int, default=0
        Seed of the batches.
    n_jobs : int, optional
        Threads. By default, as many as BLAS uses.
    verbose : bool, default=False
        Report progress on standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    n_iter_, converged_, history_
        Steps taken, whether `tol` was met, and a row's mean penalised loss after each step.
    threshold_ : float
        The squared distance at which a pair is as likely similar as not.
    basis_, weights_
        The basis vectors v as rows on raw features, and their weights γ in ``M = Σ γ v vᵀ``.
    """

    basis: Any = "pca"
    regularization: float = 0.1
    max_iter: int = 500
    tol: float = 1e-7

    def _learn(self, data: Training) -> Metric:
        if isinstance(self.basis, str):
            check_choice("basis", self.basis, BASES)
        problem = self._problem(data)
        vectors = basis_frame(problem, self.basis, self.n_components, self.scale)
        # The threshold would not hold for a metric that is cut after the fit.
        if self.n_components is not None and (
            vectors.ndim == 1 or len(vectors) > self.n_components
        ):
            raise ValueError(
                "n_components cannot cut this basis. Leave it out, or pass the directions to keep."
            )
        variances = problem.first_batch(vectors).var(axis=0)
        sharpness = _STARTING_DISTANCE / (2 * variances.sum() or 1.0)
        objective = problem.objective(np.sqrt(sharpness) * vectors, Loss("logistic"), self.dtype)
        if problem.pairs is None:
            ordered_pairs = sum(len(rows) * (len(rows) - 1) for rows in problem.batches)
        else:
            ordered_pairs = 2 * problem.pairs.n_tuples
        solution = fit_logistic(
            objective,
            sharpness * variances,
            pairs_per_row=ordered_pairs / objective.n_terms,
            **self._options(),
        )
        self._record(solution)
        self.weights_, self.threshold_ = sharpness * solution.x[:-1], float(solution.x[-1])
        metric, self.basis_ = weighted_metric(problem, vectors, self.weights_, self.n_components)
        return metric

    def pair_probability(self, X: RowsLike, Y: RowsLike) -> np.ndarray:
        """The probability that each row of `X` is similar to the same row of `Y`."""
        check_is_fitted(self, "metric_")
        return expit(self.threshold_ - self.metric_.paired(X, Y, squared=True))
