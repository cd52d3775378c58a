"""`RCA`: relevant component analysis."""

from typing import Any

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import warn
from nearwise._learners.covariance import WhiteningLearner
from nearwise._learners.shared.training import Training
from nearwise._objectives.scatter import Scatters
from nearwise._solvers.whitening import Whitening, chunklets, whiten_within
from nearwise.constraints._convert import as_pairs


class RCA(WhiteningLearner):
    """Relevant component analysis: play down the directions in which alike rows differ.

    ``M`` is the inverse of the covariance within chunklets, which are sets of rows known to be
    alike (Bar-Hillel, Hertz, Shental and Weinshall 2003). Give each row's chunklet or class as
    `y`, with ``unlabeled=-1`` if −1 marks rows in none. From constraints, chunklets are the rows
    that similar pairs connect; weights and dissimilar pairs play no part.

    X may be a memory map or a Dask array, or come through `partial_fit`.

    Parameters
    ----------
    n_components : int, optional
        Keep the directions in which chunklets are tightest, relative to all rows.
    shrinkage : float from 0 to 1, or "auto"
        The share of that covariance to replace with a sphere. "auto" is the oracle-approximating
        estimate of Chen et al. (2010), kept below (d / (d + n))²; 0 gives the paper's method.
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

    def _groups(self, data: Training) -> np.ndarray | None:
        if data.constraints is None:
            return data.labels
        pairs = as_pairs(data.constraints)
        groups = chunklets(pairs.similar, pairs.n_samples)
        if groups.max() < 0:
            raise ValueError(
                Message("{learner:RCA} learns from similar pairs, and there are none. Add some.")
            )
        first, second = groups[pairs.dissimilar.T]
        if clashes := int(((first == second) & (first >= 0)).sum()):
            warn(
                Message(
                    "{clashes} dissimilar pairs are joined by chains of similar pairs, so "
                    "{learner:RCA} treats them as alike. {learner:SDML} and {learner:ITML} weigh "
                    "each pair on its own.",
                    clashes=clashes,
                )
            )
        return groups

    def _whiten(self, groups: Scatters, everything: Scatters, **options: Any) -> Whitening:
        return whiten_within(groups, everything.total, **options)
