"""`Baseline`: the distances that somebody would use without learning."""

from typing import Any

import numpy as np

from nearwise._core.checks import check_choice
from nearwise._core.linalg import column_moments
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric, revised
from nearwise._metric.views import standardised


class Baseline(MetricLearner):
    """An unlearned distance, which can be fitted, scored and saved like any learner's.

    Parameters
    ----------
    distance : {"standardised", "euclidean", "cosine"}, default="standardised"
        "standardised" gives each column a variance of one.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    """

    _supervision = ()
    _takes_dask = True

    def __init__(self, distance: str = "standardised", *, encoder: Any = None) -> None:
        self.distance = distance
        self.encoder = encoder

    def _learn(self, data: Training) -> Metric:
        check_choice("distance", self.distance, ("standardised", "euclidean", "cosine"))
        moments = column_moments(data.X)
        if self.distance != "standardised":
            weights = np.ones(data.X.shape[1])
            metric = Metric.from_diagonal(weights, cosine=self.distance == "cosine")
        elif data.encoded is None:
            metric = standardised(data.X)
        else:
            # Standardising each feature would let a rare category outweigh all other columns.
            gains = data.encoded.encoding.gains(moments.spread)
            metric = Metric.from_diagonal(gains**2, center=moments.mean)
        return revised(metric, spread=moments.spread)
