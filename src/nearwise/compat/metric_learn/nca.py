"""Neighbourhood components analysis."""

from typing import Any, Self

from nearwise._core.blocks import block_threads
from nearwise._objectives.softmax import Loss
from nearwise.compat.metric_learn._inputs import adjusted, class_codes, label_problem
from nearwise.compat.metric_learn._softmax import SoftmaxLearner
from nearwise.compat.metric_learn._starts import starting_map

__all__ = ["NCA"]


class NCA(SoftmaxLearner):
    """Maximise the expected number of points that pick a neighbour of their own class.

    Parameters
    ----------
    init : "auto", "pca", "lda", "identity", "random" or array of shape (n_components, n_features)
        The starting map.
    n_components : int, optional
        Dimensions to learn; by default, all.
    max_iter : int
        Most steps of the solver.
    tol : float
        Smaller values solve more exactly.
    verbose : bool
        Report progress on standard error.
    preprocessor : array or callable, optional
        Turns indices into points.
    random_state : int, RandomState or None
        The seed of whatever is drawn at random.
    """

    def __init__(
        self,
        init: Any = "auto",
        n_components: int | None = None,
        max_iter: int = 100,
        tol: float | None = None,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.init = init
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state

    @block_threads(None)
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from class labels. If they tell nothing, the result is `init`, with a warning."""
        X = self._training_points(X)
        codes = class_codes(y, len(X))
        start = starting_map(self.init, self.n_components, X, codes, self.random_state)
        if problem := label_problem(codes):
            adjusted(f"{problem} All maps are equally good, so the starting one was kept.")
            self.components_, self.n_iter_, self.converged_ = start, 0, True
            return self
        return self._solve(X, codes, Loss("linear"), start)
