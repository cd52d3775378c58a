"""`NeighborClassifier` and `NeighborRegressor`."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from nearwise._core.checks import check_number
from nearwise._predict.base import NeighborPredictor
from nearwise._predict.smoother import Sums
from nearwise.tables._rows import RowsLike
from nearwise.tables._target import Target


class NeighborClassifier(ClassifierMixin, NeighborPredictor):
    """Classes and calibrated probabilities, from the training rows near each query.

    Each class's score is a weighted sum of the training labels: kernel ridge regression, mixed
    with a vote of the nearest rows. `explain` shows the weights.

    Parameters
    ----------
    metric : Metric or learner, optional
        The distance. By default the predictor learns a non-linear one of its own.
    encoder : TableEncoder, optional
        Overrules the kinds of a table's columns, ignores some, or weights them.
    random_state : int, Generator or None, default=0
    n_jobs : int, optional
        Threads. By default, as many as BLAS uses.

    Attributes
    ----------
    metric_ : Metric
    classes_ : array of shape (n_classes,)
    out_of_fold_ : array of shape (n_samples, n_classes)
        Each training row's probabilities, without its own label, its copies or its group.

    Examples
    --------
    >>> plants = {"height": [1, 2, 3, 4, 11, 12, 13, 14], "soil": ["clay", "sand"] * 4}
    >>> model = NeighborClassifier().fit(plants, ["moss"] * 4 + ["fern"] * 4)
    >>> model.predict({"height": [12.5], "soil": ["clay"]}).tolist()
    ['fern']
    """

    _regression = False

    def _target(self, y: np.ndarray) -> Target:
        target = super()._target(y)
        if y.dtype.kind == "f" and len(y):
            check_classification_targets(y)
        return target

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`'s columns."""
        check_is_fitted(self, "metric_")
        return np.asarray(self._fitted.rows.target.classes)

    def _probabilities(self, features: Any, sums: Sums) -> np.ndarray:
        return np.asarray(self._fitted.head.predict(sums, self._fitted.smoother.known.outputs))

    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Each class's probability."""
        return self._answer(X, self._probabilities, width=len(self.classes_))

    def predict(self, X: RowsLike) -> np.ndarray:
        """The likeliest class."""
        classes = self.classes_
        return self._answer(
            X, lambda *both: classes[self._probabilities(*both).argmax(axis=1)], classes.dtype
        )

    def predict_columns(self, X: RowsLike) -> dict[str, np.ndarray]:
        """At once, each row's ``prediction``, ``probability``, ``p(CLASS)`` and ``unusual``."""
        features, sums = self._summed(X, self.n_jobs)
        shares, classes = self._probabilities(features, sums), self.classes_
        return {
            "prediction": classes[shares.argmax(axis=1)],
            "probability": shares.max(axis=1),
            **{f"p({name})": share for name, share in zip(classes, shares.T, strict=True)},
            "unusual": self._unusual(features, sums),
        }


class NeighborRegressor(RegressorMixin, NeighborPredictor):
    """A quantity and a range around it, from the training rows near each query.

    The prediction is a weighted sum of the training values, or of a root of them: kernel ridge
    regression, mixed with a vote of the nearest rows. `explain` shows the weights.

    Parameters
    ----------
    metric : Metric or learner, optional
        The distance. By default the predictor learns a non-linear one of its own.
    encoder : TableEncoder, optional
        Overrules the kinds of a table's columns, ignores some, or weights them.
    random_state : int, Generator or None, default=0
    n_jobs : int, optional
        Threads. By default, as many as BLAS uses.

    Attributes
    ----------
    metric_ : Metric
    out_of_fold_ : array of shape (n_samples,)
        Each training row's prediction, without its own value, its copies or its group.
    power_, gain_ : float
        A prediction is ``gain_ * (weights @ targets ** power_) ** (1 / power_)``. Both are 1
        unless the quantity is skewed, as prices are, and a root of it predicts better.
    """

    _regression = True

    def _target(self, y: np.ndarray) -> Target:
        try:
            y = y.astype(np.float64)
        except (TypeError, ValueError):
            raise ValueError(
                "y must hold a number for every row. For classes, use NeighborClassifier."
            ) from None
        return super()._target(y)

    @property
    def power_(self) -> float:
        """The power of the quantity that is averaged."""
        check_is_fitted(self, "metric_")
        return float(self._fitted.head.power)

    @property
    def gain_(self) -> float:
        """What makes up for averaging a root."""
        check_is_fitted(self, "metric_")
        return float(self._fitted.head.gain)

    def predict(self, X: RowsLike) -> np.ndarray:
        """The quantities."""
        return self._answer(X, self._quantities)

    def predict_interval(self, X: RowsLike, coverage: float = 0.9) -> np.ndarray:
        """Each row's low and high end, between which its quantity lies with the odds `coverage`.

        The ranges are conformal, and wider where the answer is harder. They keep their promise
        on average, over rows that are drawn as the training rows were.
        """
        limits = self._limits(coverage)
        return self._answer(X, lambda _, sums: self._ends(sums, limits), width=2)

    def predict_columns(self, X: RowsLike, coverage: float = 0.9) -> dict[str, np.ndarray]:
        """In one pass, each row's ``prediction``, ``low``, ``high`` and ``unusual``."""
        limits = self._limits(coverage)
        features, sums = self._summed(X, self.n_jobs)
        low, high = self._ends(sums, limits).T
        columns = {"prediction": self._quantities(features, sums), "low": low, "high": high}
        return columns | {"unusual": self._unusual(features, sums)}

    def _quantities(self, features: Any, sums: Sums) -> np.ndarray:
        return np.asarray(self._fitted.head.predict(sums, self._fitted.smoother.known.outputs))

    def _limits(self, coverage: float) -> np.ndarray:
        check_is_fitted(self, "metric_")
        check_number("coverage", coverage, above=0, below=1)
        return np.asarray(self._fitted.ranges.limits(coverage))

    def _ends(self, sums: Sums, limits: np.ndarray) -> np.ndarray:
        head, outputs = self._fitted.head, self._fitted.smoother.known.outputs
        centres = head.centres(sums, outputs)
        expected = self._fitted.ranges.expected(sums, centres, outputs[:, head.column])
        low, high = (head.restore(centres + limit * expected) for limit in limits)
        middle = head.gain * head.restore(centres)
        return np.column_stack([np.minimum(low, middle), np.maximum(high, middle)])
