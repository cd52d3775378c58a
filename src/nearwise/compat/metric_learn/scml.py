"""Sparse compositional metric learning."""

from typing import Any, Self

import numpy as np

from nearwise._core.blocks import block_threads
from nearwise._core.checks import as_matrix, check_choice, check_number
from nearwise._core.linalg import dense
from nearwise._solvers.scml import compose, difference_bases, local_fisher_bases, solve_scml
from nearwise.compat.metric_learn._inputs import adjusted, class_codes, generator, indexed
from nearwise.compat.metric_learn._tuple_learners import ComparisonLearner
from nearwise.compat.metric_learn.base_metric import MahalanobisMixin, _PointLearner
from nearwise.compat.metric_learn.constraints import Constraints

__all__ = ["SCML", "SCML_Supervised"]

_TOL = 1e-4


class _SCML(MahalanobisMixin):
    _tuple_size = 3

    def __init__(
        self,
        beta: float = 1e-5,
        basis: Any = "triplet_diffs",
        n_basis: int | None = None,
        gamma: float = 5e-3,
        max_iter: int = 10000,
        output_iter: int = 500,
        batch_size: int = 10,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.beta = beta
        self.basis = basis
        self.n_basis = n_basis
        self.gamma = gamma
        self.max_iter = max_iter
        self.output_iter = output_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state

    def _bases(
        self, X: np.ndarray, comparisons: np.ndarray, codes: np.ndarray | None
    ) -> np.ndarray:
        check_number("n_basis", self.n_basis, at_least=1, integer=True, optional=True)
        d, rng = X.shape[1], generator(self.random_state)
        if not isinstance(self.basis, str):
            bases = dense(as_matrix(self.basis, "basis"))
            if bases.shape[1] != d or len(bases) == 0:
                raise ValueError(f"basis must have shape (n_basis, {d}); got {bases.shape}.")
            return bases
        check_choice("basis", self.basis, ("triplet_diffs",) + ("lda",) * (codes is not None))
        if codes is not None and self.basis == "lda":
            if self.n_basis is not None and self.n_basis <= codes.max():
                adjusted(
                    f"n_basis={self.n_basis} is less than the number of classes, and may be too "
                    "few to tell them apart. Raise it."
                )
            return local_fisher_bases(X[codes >= 0], codes[codes >= 0], self.n_basis or 20 * d, rng)
        return difference_bases(X, comparisons, self.n_basis or 80 * d, rng)

    def _solve(self, X: np.ndarray, triplets: np.ndarray, codes: np.ndarray | None = None) -> None:
        check_number("beta", self.beta, at_least=0)
        check_number("gamma", self.gamma, above=0)
        check_number("max_iter", self.max_iter, at_least=0, integer=True)
        for name in ("output_iter", "batch_size"):
            check_number(name, getattr(self, name), at_least=1, integer=True)
        comparisons = triplets[:, [0, 1, 0, 2]]
        bases = self._bases(X, comparisons, codes)
        solution = solve_scml(
            X,
            comparisons,
            np.ones(len(triplets)),
            bases,
            alpha=self.beta,
            max_iter=self.max_iter,
            tol=_TOL,
            progress=self._progress(),
        )
        self._record(solution)
        self.components_ = compose(bases, solution.x)
        if (kept := len(self.components_)) < X.shape[1]:
            adjusted(
                f"Fewer bases are in use than there are features, so the map reduces the dimension "
                f"from {X.shape[1]} to {kept}. To keep more, raise n_basis or lower beta."
            )


class SCML(_SCML, ComparisonLearner):
    """A sparse mix of rank-one metrics under which ``d(a, b) < d(a, c)`` holds by a margin.

    Parameters
    ----------
    beta : float
        The ℓ1 penalty on the weights of the bases.
    basis : "triplet_diffs" or array of shape (n_basis, n_features)
        The directions to mix.
    n_basis : int, optional
        Most directions to make; by default, 80 for each feature.
    max_iter : int
        Most steps of the solver.
    gamma, output_iter, batch_size
        Not used: this solver takes every triplet at each step, and finds its own step size.
    verbose : bool
        Report progress on standard error.
    preprocessor : array or callable, optional
        Turns indices into points.
    random_state : int, RandomState or None
        The seed of whatever is drawn at random.
    """

    @block_threads(None)
    def fit(self, triplets: Any) -> Self:
        """Learn from triplets ``(a, b, c)``."""
        self._solve(*indexed(self._training_tuples(triplets)))
        return self

    def decision_function(self, triplets: Any) -> np.ndarray:
        """``d(a, c) − d(a, b)``, which is positive where the order is right."""
        return self._margins(triplets)

    def predict(self, triplets: Any) -> np.ndarray:
        """+1 where the order is right, and −1 elsewhere."""
        return np.where(self._margins(triplets) > 0, 1, -1)

    def score(self, triplets: Any) -> float:
        """The share in the right order."""
        return (self._margins(triplets) > 0).mean()


class SCML_Supervised(_SCML, _PointLearner):
    """`SCML` on each row's `k_genuine` nearest classmates and `k_impostor` nearest other rows.

    The "lda" basis takes the discriminant directions of local regions, by default 20 for each
    feature. A negative label marks an unlabelled row.
    """

    def __init__(
        self,
        k_genuine: int = 3,
        k_impostor: int = 10,
        beta: float = 1e-5,
        basis: Any = "lda",
        n_basis: int | None = None,
        gamma: float = 5e-3,
        max_iter: int = 10000,
        output_iter: int = 500,
        batch_size: int = 10,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            beta,
            basis,
            n_basis,
            gamma,
            max_iter,
            output_iter,
            batch_size,
            verbose,
            preprocessor,
            random_state,
        )
        self.k_genuine = k_genuine
        self.k_impostor = k_impostor

    @block_threads(None)
    def fit(self, X: Any, y: Any) -> Self:
        """Find the triplets from the labels, and learn from them."""
        X = self._training_points(X)
        codes = class_codes(y, len(X), partial=True)
        triplets = Constraints(codes).generate_knntriplets(X, self.k_genuine, self.k_impostor)
        self._solve(X, triplets, codes)
        return self
