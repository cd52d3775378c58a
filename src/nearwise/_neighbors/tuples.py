"""Deciding whether two rows match."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted

from nearwise._checks import as_generator, as_matrix, check_number
from nearwise._metric.value import Metric
from nearwise._objectives.scores import pair_distances
from nearwise._solvers.threshold import best_threshold, check_strategy
from nearwise.constraints._tuples import Pairs


class PairClassifier(BaseEstimator):
    """Calls two rows similar when their learned distance is at most a calibrated threshold.

    Parameters
    ----------
    learner : estimator, Metric or None
        A learner is fitted on most of the pairs, and the rest set the threshold, because
        training pairs look better than new ones. A `Metric`, or None for Euclidean distance, is
        used as it is, and all pairs set the threshold.
    strategy : {"accuracy", "f_beta", "min_precision", "min_recall", "min_specificity"}
        What the threshold is best at. The last three keep that rate at `min_rate` or above.
    beta : float
        For "f_beta": how many times more recall matters than precision.
    min_rate : float
        The required rate, from 0 to 1.
    validation_fraction : float
        About this share of the pairs is held out from a learner.
    random_state : int, Generator or None
        Chooses the held-out pairs.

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
        validation_fraction: float = 0.3,
        random_state: Any = 0,
    ) -> None:
        self.learner = learner
        self.strategy = strategy
        self.beta = beta
        self.min_rate = min_rate
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(self, X: Any, y: Pairs) -> Self:
        """Learn the metric and the threshold from the `Pairs` `y`."""
        check_strategy(self.strategy, self.beta, self.min_rate)
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        if self.learner is None or isinstance(self.learner, Metric):
            self.learner_ = self.learner
            return self.calibrate(X, y)
        held = self._held_out(_marked(y))
        self.learner_ = clone(self.learner).fit(X, y.select(~held))
        return self.calibrate(X, y.select(held))

    def calibrate(self, X: Any, y: Pairs) -> Self:
        """Set the threshold and the probabilities again, from pairs new to the metric."""
        distances, alike = self.distances(X, _marked(y)), y.is_similar
        self.threshold_ = best_threshold(
            distances,
            alike,
            self.strategy,
            weights=y.weights,
            beta=self.beta,
            min_rate=self.min_rate,
        )
        middle, unit = distances.mean(), distances.std() or 1.0
        standard = ((distances - middle) / unit)[:, None]
        curve = LogisticRegression(C=100).fit(standard, alike, y.weights / y.weights.mean())
        slope = curve.coef_[0, 0] / unit
        self._logit = (slope, curve.intercept_[0] - slope * middle)
        return self

    def distances(self, X: Any, pairs: Any) -> np.ndarray:
        """Learned distances of `pairs`: row numbers of shape (n, 2), or `Pairs`' ``indices``."""
        check_is_fitted(self, "learner_")
        Z = as_matrix(X if self.learner_ is None else self.learner_.transform(X))
        if not isinstance(pairs, Pairs):
            pairs = Pairs(pairs, n_samples=Z.shape[0])
        pairs._check_rows(Z.shape[0])
        return pair_distances(Z, pairs.indices)

    def decision_function(self, X: Any, pairs: Any) -> np.ndarray:
        """The threshold less the distance: not negative for a similar pair."""
        return -self.distances(X, pairs) + self.threshold_

    def predict(self, X: Any, pairs: Any) -> np.ndarray:
        """Whether each pair is similar."""
        return self.decision_function(X, pairs) >= 0

    def predict_proba(self, X: Any, pairs: Any) -> np.ndarray:
        """Probabilities of (dissimilar, similar), from a logistic curve of the distance."""
        logit = self.distances(X, pairs) * self._logit[0] + self._logit[1]
        return np.column_stack([expit(-logit), expit(logit)])

    def score(self, X: Any, y: Pairs) -> float:
        """The weighted share of pairs classified rightly."""
        return float(np.average(self.predict(X, _marked(y)) == y.is_similar, weights=y.weights))

    def _held_out(self, pairs: Pairs) -> np.ndarray:
        rng, alike = as_generator(self.random_state), pairs.is_similar
        if min(alike.sum(), (~alike).sum()) < 2:
            raise ValueError("A learner needs at least two similar and two dissimilar pairs.")
        # Holding out rows, with all their pairs, keeps the threshold honest for new rows.
        new = rng.random(pairs.n_samples) > np.sqrt(1 - self.validation_fraction)
        held = new[pairs.indices].any(axis=1)
        for kind in (alike, ~alike):
            if held[kind].all() or not held[kind].any():
                count = np.clip(round(self.validation_fraction * kind.sum()), 1, kind.sum() - 1)
                held[kind] = rng.permutation(kind.sum()) < count
        return held


def _marked(y: Any) -> Pairs:
    if not isinstance(y, Pairs):
        raise TypeError(
            "y must be nearwise.Pairs. Make them with Pairs.from_labeled, or from class labels "
            "with nearwise.constraints.sample_pairs."
        )
    if not y.weights.any():
        raise ValueError("There are no pairs with a positive weight.")
    return y
