"""Distance metric learning through maximisation of the Jeffrey divergence."""

import numpy as np

from nearwise._learners.base import MetricLearner
from nearwise._learners.space import Space
from nearwise._learners.training import Training
from nearwise._learners.tuple_inputs import ensure_dense_fit
from nearwise._linalg import pair_scatter
from nearwise._metric.value import Metric
from nearwise._nearest import class_neighbors
from nearwise._solvers.discriminant import choose_shrinkage, jeffrey_axes, shrunk
from nearwise.constraints._convert import as_pairs


class DMLMJ(MetricLearner):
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
        paper) to 1. "auto" grows with the number of features for each row.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    n_jobs : int, optional
        Threads. By default, as many as BLAS uses.

    Attributes
    ----------
    metric_ : Metric
    shrinkage_ : float
        The shrinkage used.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_neighbors: int = 5,
        shrinkage: float | str = "auto",
        scale: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.shrinkage = shrinkage
        self.scale = scale
        self.n_jobs = n_jobs

    def _learn(self, data: Training) -> Metric:
        space, Z = Space.fit(data, scale=self.scale, n_jobs=self.n_jobs)
        ensure_dense_fit(Z)
        sets = self._differences(data, Z)
        informative = min(len(Z), len(sets[0][0]))
        self.shrinkage_ = choose_shrinkage(self.shrinkage, informative, len(space.columns))
        near, far = (
            shrunk(pair_scatter(Z, pairs, weights / weights.sum()), self.shrinkage_)
            for pairs, weights in sets
        )
        return space.metric(jeffrey_axes(near, far), None, self.n_components)

    def _differences(self, data: Training, Z: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The near pairs and the far pairs, with their weights."""
        if data.labels is not None:
            k = min(self.n_neighbors, len(Z))
            found = class_neighbors(Z, data.labels, k, k, n_jobs=self.n_jobs)
            return [(pairs, np.ones(len(pairs))) for pairs in (kind.pairs() for kind in found)]
        assert data.constraints is not None
        given = as_pairs(data.constraints)
        if given.is_similar.all() or not given.is_similar.any():
            raise ValueError("DMLMJ needs both similar and dissimilar pairs. Add the other kind.")
        return [
            (given.similar, given.similar_weights),
            (given.dissimilar, given.dissimilar_weights),
        ]
