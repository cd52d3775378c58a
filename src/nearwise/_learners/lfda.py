"""Local Fisher discriminant analysis."""

from dataclasses import dataclass

from nearwise._core.checks import check_choice
from nearwise._learners.shared.classic import (
    ShrinkageLearner,
    check_shrinkage,
    dense_rows,
    note_shrinkage,
)
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._solvers.discriminant import EMBEDDINGS, embed, fisher_axes, local_fisher_scatters


@dataclass(eq=False, repr=False, kw_only=True)
class LFDA(ShrinkageLearner):
    """Discriminant analysis that only draws nearby classmates together, so classes may be split.

    The closed form of Sugiyama (2007). It learns from labels. Two classmates have the affinity
    ``exp(−‖x_i − x_j‖² / (σ_i σ_j))``, where σ is the distance to the `n_neighbors`-th classmate.
    The components solve ``B v = λ W v`` for the between- and within-class scatters weighted by it.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to keep, the most discriminant first.
    n_neighbors : int, default=7
        The classmate whose distance sets the width of a row's affinities.
    embedding : {"weighted", "orthonormalized", "plain"}, default="weighted"
        The directions times the roots of their eigenvalues, made orthonormal, or as they are.
    shrinkage : float or "auto", default="auto"
        How far to blend the within-class scatter toward a multiple of the identity, from 0 (the
        paper) to 1. "auto" is the oracle-approximating estimate, at most (d / (d + n))². It
        helps on most data, but can blur the few tight directions of strongly correlated columns.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    n_jobs : int, optional
        Threads. By default, as many as BLAS uses.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    shrinkage_ : float
        The shrinkage used.
    """

    _supervision = ("labels",)

    n_neighbors: int = 7
    embedding: str = "weighted"

    def _learn(self, data: Training) -> Metric:
        check_choice("embedding", self.embedding, EMBEDDINGS)
        check_shrinkage(self.shrinkage)
        assert data.labels is not None
        space, Z = dense_rows(data, self.scale, self.n_jobs)
        within, between = local_fisher_scatters(Z, data.labels, self.n_neighbors, self.n_jobs)
        n, d = len(Z), len(space.columns)
        values, (axes, shrinkage) = fisher_axes(within / n, between / n, n, d, self.shrinkage)
        self.shrinkage_ = note_shrinkage(self.shrinkage, shrinkage)
        return space.metric(embed(values, axes, self.embedding), None, self.n_components)
