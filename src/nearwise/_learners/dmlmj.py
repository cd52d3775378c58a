"""Distance metric learning through maximisation of the Jeffrey divergence."""

from dataclasses import dataclass

from nearwise._core.linalg import pair_scatter
from nearwise._learners.shared.classic import (
    ShrinkageLearner,
    check_shrinkage,
    dense_rows,
    local_pairs,
    note_shrinkage,
)
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._solvers.discriminant import jeffrey_axes


@dataclass(eq=False, repr=False, kw_only=True)
class DMLMJ(ShrinkageLearner):
    """Whiten the differences to near classmates, and rank directions by how other classes differ.

    The closed form of Nguyen, Morell and De Baets (2017). With constraints, the similar and the
    dissimilar pairs give the two sets of differences.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to keep: those with the largest Jeffrey divergence between the two sets.
    n_neighbors : int, default=5
        Neighbours of each kind for each row.
    shrinkage : float or "auto", default="auto"
        How far to blend both scatters toward a multiple of the identity, from 0 (the
        paper) to 1. "auto" is the oracle-approximating estimate, at most (d / (d + n))².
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

    n_neighbors: int = 5

    def _learn(self, data: Training) -> Metric:
        check_shrinkage(self.shrinkage)
        space, Z = dense_rows(data, self.scale, self.n_jobs)
        pairs = local_pairs(data, Z, self.n_neighbors, self.n_jobs)
        near, far = (
            pair_scatter(Z, pairs.indices[kind], pairs.weights[kind] / pairs.weights[kind].sum())
            for kind in (pairs.is_similar, ~pairs.is_similar)
        )
        n, d = min(len(Z), len(pairs.similar)), len(space.columns)
        axes, shrinkage = jeffrey_axes(near, far, n, d, self.shrinkage)
        self.shrinkage_ = note_shrinkage(self.shrinkage, shrinkage)
        return space.metric(axes, None, self.n_components)
