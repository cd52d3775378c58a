"""`NeighborClassifier` and `NeighborRegressor`."""

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from nearwise._core.checks import check_number
from nearwise._predict.base import NeighborPredictor
from nearwise._predict.checks import as_quantities
from nearwise._predict.evidence import AdjustmentGrid, ClassEvidence
from nearwise._predict.quantities import Quantities
from nearwise.tables._rows import RowsLike, in_memory
from nearwise.tables._target import Target


class NeighborClassifier(ClassifierMixin, NeighborPredictor):
    """Classes and calibrated probabilities, from the training rows near each query.

    An answer blends a global trend with kernel ridge regression and a vote of the nearest rows.
    `explain` shows those rows, and how each column pushes the probabilities.

    Parameters
    ----------
    metric : Metric or learner, optional
        The distance. By default the predictor learns a non-linear one of its own, and a trend.
    encoder : TableEncoder, optional
        Overrules the kinds of a table's columns, ignores some, or weights them.
    time : str or False, optional
        The column that says which rows are later, which may hold plain years. By default it is
        the table's date or, of several, the latest. False treats time as any other column.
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
        return np.asarray(self._fitted.rows.target.classes)

    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Each class's probability."""
        return self._answer(X, lambda asked: asked.answers, width=len(self.classes_))

    def predict(self, X: RowsLike) -> np.ndarray:
        """The likeliest class."""
        classes = self.classes_
        return self._answer(X, lambda asked: classes[asked.answers.argmax(axis=1)], classes.dtype)

    def predict_columns(self, X: RowsLike) -> dict[str, np.ndarray]:
        """At once: ``prediction``, ``probability``, ``p(CLASS)``, ``unusual``, ``why_unusual``."""
        asked, classes = self._asked(in_memory(X), self.n_jobs), self.classes_
        shares = asked.answers
        return {
            "prediction": classes[shares.argmax(axis=1)],
            "probability": shares.max(axis=1),
            **{f"p({name})": share for name, share in zip(classes, shares.T, strict=True)},
            "unusual": asked.unusual,
            "why_unusual": asked.why_unusual(),
        }

    def explain(
        self, X: RowsLike, n_rows: int | None = 5, *, where: str | None = None
    ) -> ClassEvidence:
        """Each row's `n_rows` nearest cases, and each column's push on its probabilities.

        `where` is a SQL condition that a case must meet, as in `NeighborIndex.search`.
        """
        return ClassEvidence(*self._explained(X, n_rows, where))


class NeighborRegressor(RegressorMixin, NeighborPredictor):
    """A quantity and a range around it, from the training rows near each query.

    An answer blends a global trend with kernel ridge regression and a vote of the nearest rows.
    `explain` gives an adjustment grid of those rows, which adds up to the answer.

    Parameters
    ----------
    metric : Metric or learner, optional
        The distance. By default the predictor learns a non-linear one of its own, and a trend.
    encoder : TableEncoder, optional
        Overrules the kinds of a table's columns, ignores some, or weights them.
    time : str or False, optional
        The column that says which rows are later, which may hold plain years. By default it is
        the table's date or, of several, the latest. False treats time as any other column.
    random_state : int, Generator or None, default=0
    n_jobs : int, optional
        Threads. By default, as many as BLAS uses.

    Attributes
    ----------
    metric_ : Metric
    out_of_fold_ : array of shape (n_samples,)
        Each training row's prediction, without its own value, its copies or its group.
    power_, gain_ : float
        The models predict ``y ** power_``, and their answer is restored and multiplied by
        ``gain_``. Both are 1 unless the quantity is skewed, and a root of it predicts better.
    """

    _regression = True

    def _target(self, y: np.ndarray) -> Target:
        return super()._target(as_quantities(y))

    @property
    def power_(self) -> float:
        """The power of the quantity that the models predict."""
        scale = self._fitted.scale
        assert scale is not None
        return scale.power

    @property
    def gain_(self) -> float:
        """What makes up for averaging a root."""
        head = self._fitted.usual.head
        assert isinstance(head, Quantities)
        return head.gain

    def predict(self, X: RowsLike) -> np.ndarray:
        """The quantities."""
        return self._answer(X, lambda asked: asked.answers)

    def predict_interval(self, X: RowsLike, coverage: float = 0.9) -> np.ndarray:
        """Each row's low and high end, between which its quantity lies with the odds `coverage`.

        The ranges are conformal. They are wider where the answer is harder, where a cell is blank
        or unknown, and the later a row is than the training rows.
        """
        check_number("coverage", coverage, above=0, below=1)
        return self._answer(X, lambda asked: asked.ranges(coverage), width=2)

    def predict_columns(self, X: RowsLike, coverage: float = 0.9) -> dict[str, np.ndarray]:
        """At once: ``prediction``, ``low``, ``high``, ``unusual`` and ``why_unusual``."""
        check_number("coverage", coverage, above=0, below=1)
        asked = self._asked(in_memory(X), self.n_jobs)
        low, high = asked.ranges(coverage).T
        columns = {"prediction": asked.answers, "low": low, "high": high}
        return columns | {"unusual": asked.unusual, "why_unusual": asked.why_unusual()}

    def explain(
        self, X: RowsLike, n_rows: int | None = 5, *, where: str | None = None
    ) -> AdjustmentGrid:
        """Each row's `n_rows` comparables, with adjustments that add up to its prediction.

        `where` is a SQL condition that a comparable must meet, as in `NeighborIndex.search`. It
        chooses what is shown, and changes no prediction.
        """
        return AdjustmentGrid(*self._explained(X, n_rows, where))
