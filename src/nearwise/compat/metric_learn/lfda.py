"""Local Fisher discriminant analysis."""

from typing import Any, Self

import numpy as np

from nearwise._core.blocks import block_threads
from nearwise._core.checks import check_choice, check_number
from nearwise._core.linalg import fix_signs
from nearwise._solvers.discriminant import EMBEDDINGS, embed, fisher_axes, local_fisher_scatters
from nearwise.compat.metric_learn._inputs import adjusted, class_codes, require_classes
from nearwise.compat.metric_learn._starts import column_units, output_width
from nearwise.compat.metric_learn.base_metric import _PointLearner

__all__ = ["LFDA"]


class LFDA(_PointLearner):
    """Discriminant analysis that only draws nearby classmates together.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to learn; by default, all.
    k : int, optional
        The classmate whose distance sets the width of a point's affinities. By default the 7th.
        It is lowered to one less than the number of features.
    embedding_type : {"weighted", "orthonormalized", "plain"}
        The directions times the roots of their eigenvalues, made orthonormal, or as they are.
    preprocessor : array or callable, optional
        Turns indices into points.
    """

    def __init__(
        self,
        n_components: int | None = None,
        k: int | None = None,
        embedding_type: str = "weighted",
        preprocessor: Any = None,
    ) -> None:
        check_choice("embedding_type", embedding_type, EMBEDDINGS)  # As early as the original.
        self.n_components = n_components
        self.k = k
        self.embedding_type = embedding_type
        self.preprocessor = preprocessor

    @block_threads(None)
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from class labels."""
        check_choice("embedding_type", self.embedding_type, EMBEDDINGS)
        check_number("k", self.k, at_least=1, optional=True)
        X = self._training_points(X)
        (n, d), unit = X.shape, column_units(X)
        width = output_width(self.n_components, d)
        require_classes(codes := class_codes(y, n))
        scatters = local_fisher_scatters(X, codes, self._neighbor(d))
        within, between = (scatter / np.outer(unit, unit) for scatter in scatters)
        values, (axes, shrinkage) = fisher_axes(within, between, n, d, 0.0)
        if shrinkage:
            adjusted(f"The classes' scatter is singular, so it has a shrinkage of {shrinkage:.3g}.")
        self.components_ = fix_signs(embed(values, axes / unit, self.embedding_type)[:width])
        return self

    def _neighbor(self, n_features: int) -> int:
        most = max(n_features - 1, 1)
        if self.k is None:
            return min(7, most)
        if int(self.k) > most:
            adjusted(f"k={self.k} is too large for {n_features} features, so {most} was used.")
        return min(int(self.k), most)
