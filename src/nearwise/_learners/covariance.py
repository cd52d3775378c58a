"""`Covariance`: the classic Mahalanobis distance, and what it shares with RCA."""

from typing import Any

import numpy as np

from nearwise._core.checks import check_choice
from nearwise._core.linalg import varying_columns
from nearwise._learners.shared.classic import ShrinkageLearner, check_shrinkage, note_shrinkage
from nearwise._learners.shared.space import Space
from nearwise._learners.shared.streaming import StreamingLearner
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric, with_provenance
from nearwise._objectives.scatter import Scatters, class_scatters, merge
from nearwise._solvers.whitening import Whitening, whiten


class WhiteningLearner(ShrinkageLearner, StreamingLearner):
    """A metric that is the inverse of some shrunk covariance."""

    _takes_dask = True
    _needs_pair_scatters = False

    def _groups(self, data: Training) -> np.ndarray | None:
        """The code of each row's group, about whose mean it varies."""
        return None

    def _whiten(self, groups: Scatters, everything: Scatters, **options: Any) -> Whitening:
        raise NotImplementedError

    def _learn(self, data: Training) -> Metric:
        self._check_settings()
        labels, (n, d) = self._groups(data), data.X.shape
        if n < d and data.unlabeled is None and not data.distributed:
            # The span of the rows holds all that can be learned, without a d × d matrix.
            space, Z = Space.fit(data, scale=self.scale, n_jobs=self.n_jobs)
            return self._solve(space, class_scatters(Z, labels), class_scatters(Z), None)
        everything = groups = class_scatters(data.X, labels, n_jobs=self.n_jobs)
        # Rows in no chunklet still count towards the total scatter.
        if groups.n_samples < n:
            everything = class_scatters(data.X, n_jobs=self.n_jobs)
        if data.unlabeled is not None:
            extra = class_scatters(data.unlabeled, n_jobs=self.n_jobs)
            everything = merge(everything, extra, sizes=np.zeros(1))
        return self._from_scatters(groups, everything)

    def _from_scatters(self, scatters: Scatters, everything: Scatters | None = None) -> Metric:
        self._check_settings()
        everything = everything or scatters
        spread, columns = everything.spread, varying_columns(everything.spread)
        space = Space(everything.mean, spread, columns, np.ones(len(columns)))
        unit = spread[columns] if self.scale else None
        return self._solve(space, scatters.select(columns), everything.select(columns), unit)

    def _solve(
        self, space: Space, groups: Scatters, everything: Scatters, unit: np.ndarray | None
    ) -> Metric:
        L, self.shrinkage_ = self._whiten(
            groups, everything, shrinkage=self.shrinkage, unit=unit, n_features=len(space.columns)
        )
        note_shrinkage(self.shrinkage, self.shrinkage_)
        metric = space.metric(L, None, self.n_components)
        return with_provenance(metric, details={"shrinkage": self.shrinkage_})

    def _check_settings(self) -> None:
        check_choice("scale", self.scale, (True, False))
        check_shrinkage(self.shrinkage)


class Covariance(WhiteningLearner):
    """The Mahalanobis distance: ``M`` is the inverse of the covariance. It needs no labels.

    It reads X once, so X may be a memory map or a Dask array, or come through `partial_fit`.

    Parameters
    ----------
    n_components : int, optional
        Keep this many principal axes.
    shrinkage : float from 0 to 1, or "auto"
        The share of the covariance to replace with a sphere. "auto" is the oracle-approximating
        estimate of Chen et al. (2010), which fades as rows are added; 0 gives the plain inverse.
    scale : bool
        Measure that sphere in each column's standard deviation, so that units do not matter.
    n_jobs : int, optional
        Threads; by default, as many as BLAS may use.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
        The learned metric. Constant columns have no weight.
    shrinkage_ : float
        The shrinkage used.
    """

    _supervision = ()

    def _whiten(self, groups: Scatters, everything: Scatters, **options: Any) -> Whitening:
        n = everything.n_samples
        return whiten(everything.total / (n - 1), n, **options)
