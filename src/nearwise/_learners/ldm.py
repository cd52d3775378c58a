"""Local distance metric learning."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nearwise._core.checks import check_choice, check_number
from nearwise._core.linalg import dense
from nearwise._core.memory import ensure_fits
from nearwise._learners.shared.basis import BASES, LIKELIHOOD_FLOOR, basis_frame, weighted_metric
from nearwise._learners.shared.softmax import SoftmaxLearner
from nearwise._learners.shared.softmax_problem import pair_objective
from nearwise._learners.shared.training import Training, supervise
from nearwise._metric.value import Metric
from nearwise._objectives.softmax import Loss, Objective, SoftmaxObjective
from nearwise._objectives.softmax_pairs import PairObjective
from nearwise._solvers.bound import maximize_bounds
from nearwise._solvers.result import Solution
from nearwise._solvers.softmax import fit_weights
from nearwise.constraints._convert import as_pairs
from nearwise.tables._rows import RowsLike


@dataclass(eq=False, repr=False, kw_only=True)
class LDM(SoftmaxLearner):
    """Maximise the leave-one-out likelihood of the kernel nearest-neighbour classifier.

    The method of Yang, Jin, Sukthankar and Liu (2006). Only nearby pairs carry weight, so a class
    may have several modes. The default learns a full metric from a discriminant start. The paper's
    own method is ``LDM(basis="eigen", solver="bound", regularization=0, scale=False)``.

    The paper has slips, which are corrected here. Equation 4 should maximise the likelihood.
    In equation 7, φ should be the plain softmax, as the bound requires. Equation 8's first term
    should be negative. Equations 9 and 10 should make near pairs, not far ones, likely to be
    similar. Figure 2 starts from random weights, where the text and this class use equal ones.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to learn. By default all, or the leading 128 to 512 of wide data.
    basis : str, array of shape (k, n_features) or Metric, default="auto"
        "full" learns every entry of L. Anything else learns one weight for each of some fixed
        directions: "eigen" (the paper's, of the uncentred second moment), "pca", "features",
        "discriminant", "sdml", or the given rows. "auto" is "full", or "eigen" with "bound".
    solver : {"lbfgs", "bound"}, default="lbfgs"
        L-BFGS-B, or the paper's bound optimisation with projected Newton steps.
    init : "auto", "identity", array of shape (k, n_features) or Metric, default="auto"
        The start, up to a bandwidth. "auto" whitens the differences between near classmates.
        Only for the full form: a basis starts with equal weights.
    regularization : float, optional
        Pull toward the start, which keeps the metric finite on separable data. It fades as rows
        are added. By default 10 for the full form, and 0.3 with a basis.
    floor : float, optional
        Each row adds ``log(p + floor)``, so that a mislabelled one has bounded influence.
        By default 0.2 for the full form, and the paper's 0 with a basis.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    batch_size : int, optional
        Rows that are each other's neighbours. By default all of them up to 4,096 rows, and beyond
        that random batches of 2,048, enlarged if they fail a check against the exact loss.
    max_iter : int, default=200
        Most steps of the solver.
    tol : float, default=1e-4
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
    batch_size_, exact_gain_
        The size of the batches used, and the fall in the exact loss of a row that they achieved,
        measured on a probe of rows. The gain is None if the fit was exact.
    basis_, weights_
        With a basis: its vectors v, as rows on raw features, and the γ in ``M = Σ γ v vᵀ``.
    """

    basis: Any = "auto"
    solver: str = "lbfgs"
    init: Any = "auto"
    floor: float | None = None

    def _learn(self, data: Training) -> Metric:
        check_choice("solver", self.solver, ("lbfgs", "bound"))
        check_number("floor", self.floor, at_least=0, optional=True)
        basis, bound = self.basis, self.solver == "bound"
        if isinstance(basis, str):
            check_choice("basis", basis, ("auto", "full", *BASES))
            if basis == "auto":
                basis = "eigen" if bound else "full"
        full = isinstance(basis, str) and basis == "full"
        if bound and (full or self.floor):
            raise ValueError(
                "solver='bound' needs a basis and floor=0, for which the paper's bound holds. "
                "Use solver='lbfgs', or leave basis and floor at their defaults."
            )
        self.basis_: Any = None
        self.weights_: np.ndarray | None = None
        if full:
            floor = LIKELIHOOD_FLOOR if self.floor is None else self.floor
            return self._learn_factor(data, Loss(floor=floor), self.init, self._options(10.0))
        if not (isinstance(self.init, str) and self.init == "auto"):
            raise ValueError("init applies to basis='full' only. Pass the directions as basis.")
        return self._learn_weights(data, Loss(floor=self.floor or 0.0), basis)

    def _learn_weights(self, data: Training, loss: Loss, basis: Any) -> Metric:
        problem, options = self._problem(data), self._options(0.3)
        vectors = basis_frame(problem, basis, self.n_components, self.scale)
        sharpness = problem.kernel_scale(vectors, loss)
        frame, k = np.sqrt(sharpness) * vectors, len(vectors)

        def solve(objective: Objective) -> Solution:
            if self.solver == "lbfgs":
                variances = problem.first_batch(frame).var(axis=0)
                return fit_weights(objective, variances, **options)
            ensure_fits(48 * k**2, "Newton's method on this basis", "Use solver='lbfgs'.")
            return maximize_bounds(objective, k, **options)

        solution = self._solve(problem, frame, loss, np.ones(k), solve)
        self._record(solution)
        self.weights_ = weights = sharpness * solution.x
        metric, self.basis_ = weighted_metric(problem, vectors, weights, self.n_components)
        return metric

    def pair_weights(
        self, X: RowsLike, y: Any = None, *, constraints: Any = None, min_weight: float = 1e-4
    ) -> sparse.csr_array:
        """The paper's φ: how each row shares its weight among the rows similar to it.

        Parameters
        ----------
        X, y, constraints
            As in `fit`; usually the training data.
        min_weight : float, default=1e-4
            Smaller weights are left out, so that the result is sparse.

        Returns
        -------
        CSR array of shape (n_samples, n_samples)
            A row sums to one, less what was left out. A row that has no term is empty.
        """
        check_is_fitted(self, "metric_")
        check_number("min_weight", min_weight, at_least=0, at_most=1)
        Z = dense(self.metric_.transform(X))
        data = supervise(Training(Z), y, constraints, None, self._supervision, "LDM")
        objective: SoftmaxObjective | PairObjective
        if data.labels is not None:
            objective = SoftmaxObjective(Z, data.labels, Loss(), dtype=np.float64)
        else:
            assert data.constraints is not None
            objective = pair_objective(Z, as_pairs(data.constraints), Loss())
        strips = objective.weights(np.ones(Z.shape[1]), Loss("similar"))
        kept = [strip.select(strip.values > min_weight) for strip in strips]
        first, second, values = map(np.concatenate, zip(*kept, strict=True))
        return sparse.csr_array((values, (first, second)), shape=(len(Z), len(Z)))
