"""Deciding whether two rows match."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted

from nearwise._core.checks import as_matrix
from nearwise._learners.shared.row_weights import refuses_row_weights
from nearwise._metric.value import Metric
from nearwise._objectives.scores import pair_distances
from nearwise._solvers.threshold import best_threshold, check_strategy
from nearwise.constraints._split import tuple_folds
from nearwise.constraints._tuples import Pairs
from nearwise.tables._rows import RowsLike, subset


class PairClassifier(BaseEstimator):
    """Calls two rows similar when their learned distance is at most a calibrated threshold.

    Parameters
    ----------
    learner : estimator, Metric or None
        A learner is fitted on all the pairs. Its threshold comes from cross-validated distances,
        because training pairs look better than new ones. A `Metric`, or None for Euclidean
        distance, is used as it is.
    strategy : {"accuracy", "f_beta", "min_precision", "min_recall", "min_specificity"}
        What the threshold is best at. The last three keep that rate at `min_rate` or above.
    beta : float
        For "f_beta": how many times more recall matters than precision.
    min_rate : float
        The required rate, from 0 to 1.
    cv : int
        Folds of rows or, where few pairs would be left or few share a row, of pairs.
    random_state : int, Generator or None
        Seed of the folds.

    Attributes
    ----------
    learner_ : the fitted learner, the Metric or None
    threshold_ : float
    """

    def __init__(
        self,
        learner: Any = None,
        *,
        strategy: str = "accuracy",
        beta: float = 1.0,
        min_rate: float | None = None,
        cv: int = 3,
        random_state: Any = 0,
    ) -> None:
        self.learner = learner
        self.strategy = strategy
        self.beta = beta
        self.min_rate = min_rate
        self.cv = cv
        self.random_state = random_state

    @refuses_row_weights
    def fit(self, X: RowsLike, y: Pairs) -> Self:
        """Learn the metric and the threshold from the `Pairs` `y`."""
        check_strategy(self.strategy, self.beta, self.min_rate)
        pairs = _marked(y)
        if self.learner is None or isinstance(self.learner, Metric):
            self.learner_ = self.learner
            return self.calibrate(X, pairs)
        self.learner_ = clone(self.learner).fit(X, pairs)
        typical = self.distances(X, pairs).mean()
        held_out = []
        for train, known, test, tested in tuple_folds(pairs, self.cv, None, self.random_state):
            Z = as_matrix(clone(self.learner).fit(subset(X, train), known).transform(X))
            # Each fit has its own overall scale, which the same pairs' mean distance reveals.
            unit = pair_distances(Z, pairs.indices).mean() or 1.0
            distances = pair_distances(Z[test], tested.indices) * (typical / unit)
            held_out.append((distances, tested.is_similar, tested.weights))
        return self._calibrate(*map(np.concatenate, zip(*held_out, strict=True)))

    def calibrate(self, X: RowsLike, y: Pairs) -> Self:
        """Set the threshold and the probabilities again, from pairs new to the metric."""
        return self._calibrate(self.distances(X, _marked(y)), y.is_similar, y.weights)

    def _calibrate(self, distances: np.ndarray, alike: np.ndarray, weights: np.ndarray) -> Self:
        self.threshold_ = best_threshold(
            distances,
            alike,
            self.strategy,
            weights=weights,
            beta=self.beta,
            min_rate=self.min_rate,
        )
        # A unit of a tenth of the spread makes the default penalty a hundred times weaker. The
        # argument that sets the penalty has different names in scikit-learn 1.9 and 1.10.
        middle, unit = distances.mean(), (distances.std() or 1.0) / 10
        scaled = ((distances - middle) / unit)[:, None]
        curve = LogisticRegression().fit(scaled, alike, weights / weights.mean())
        slope = curve.coef_[0, 0] / unit
        self._logit = (slope, curve.intercept_[0] - slope * middle)
        return self

    def distances(self, X: RowsLike, pairs: Any) -> np.ndarray:
        """Learned distances of `pairs`: row numbers of shape (n, 2), or `Pairs`' ``indices``."""
        check_is_fitted(self, "learner_")
        Z = as_matrix(X if self.learner_ is None else self.learner_.transform(X))
        if not isinstance(pairs, Pairs):
            pairs = Pairs(pairs, n_samples=Z.shape[0])
        pairs._check_rows(Z.shape[0])
        return pair_distances(Z, pairs.indices)

    def decision_function(self, X: RowsLike, pairs: Any) -> np.ndarray:
        """The threshold less the distance: not negative for a similar pair."""
        return -self.distances(X, pairs) + self.threshold_

    def predict(self, X: RowsLike, pairs: Any) -> np.ndarray:
        """Whether each pair is similar."""
        return self.decision_function(X, pairs) >= 0

    def predict_proba(self, X: RowsLike, pairs: Any) -> np.ndarray:
        """Probabilities of (dissimilar, similar), from a logistic curve of the distance."""
        logit = self.distances(X, pairs) * self._logit[0] + self._logit[1]
        return np.column_stack([expit(-logit), expit(logit)])

    def score(self, X: RowsLike, y: Pairs) -> float:
        """The weighted share of pairs classified rightly."""
        return float(np.average(self.predict(X, _marked(y)) == y.is_similar, weights=y.weights))


def _marked(y: Any) -> Pairs:
    if not isinstance(y, Pairs):
        raise TypeError(
            "y must be nearwise.Pairs. Make them with Pairs.from_labeled, or from class labels "
            "with nearwise.constraints.sample_pairs."
        )
    if not y.weights.any():
        raise ValueError("There are no pairs with a positive weight.")
    return y
