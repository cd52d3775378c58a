"""`NeighborClassifier` and `NeighborRegressor`: predictors that are scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from nearwise._core.blocks import block_threads, thread_count
from nearwise._core.checks import as_generator
from nearwise._core.labels import as_column, check_present
from nearwise._core.version import __version__
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.relearning import fit_metric
from nearwise._metric import views
from nearwise._metric.provenance import training_hashes
from nearwise._metric.value import Metric, with_provenance
from nearwise._predict import checks, preparing
from nearwise._predict.fitting import fit_predictor
from nearwise._predict.predictor import ClassPredictor, Predictor, QuantityPredictor
from nearwise._predict.state import PredictorState
from nearwise.tables._encoder import TableEncoder
from nearwise.tables._rows import Partitions, RowsLike, as_rows
from nearwise.tables._target import Target

# On fewer rows, threads lose more in waiting for Python's lock than they gain.
_THREADED_ROWS = 400


class NeighborEstimator(Predictor, BaseEstimator):
    """The settings and the fit that the classifier and the regressor share."""

    def __init__(
        self,
        metric: Metric | MetricLearner | None = None,
        *,
        encoder: TableEncoder | None = None,
        time: str | bool | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.encoder = encoder
        self.time = time
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _target(self, y: np.ndarray) -> Target:
        check_present(y, "Input y")
        return Target.of(y, regression=self.is_regressor)

    def fit(
        self, X: RowsLike, y: Any, sample_weight: Any = None, *, groups: Any = None, ids: Any = None
    ) -> Self:
        """Learn the distance, keep the rows, and calibrate.

        Parameters
        ----------
        X : table, array or sparse matrix of shape (n_samples, n_features)
            The rows as they are. A table may have categories, dates, text and blanks.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            How much each row counts, relative to the others.
        groups : array of shape (n_samples,), optional
            Rows of one group, such as a patient's visits, never validate each other.
        ids : array of shape (n_samples,), optional
            Names for the rows in `explain`, `suspects` and `remove`. By default, their positions.
        """
        self.__dict__.pop("metric_", None)  # A failed fit must not leave the last one's answers.
        name = type(self).__name__
        if y is None:
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        thread_count(self.n_jobs)
        if isinstance(rows := as_rows(X), Partitions):
            raise ValueError(
                "A predictor keeps its training rows in memory. Call X.compute() first."
            )
        if not isinstance(y, Target):
            y = column_or_1d(y, warn=True) if np.asarray(y).shape[1:] == (1,) else y
            y = self._target(as_column(y, None))
        if y.regression != self.is_regressor:
            other = "NeighborRegressor" if y.regression else "NeighborClassifier"
            raise ValueError(f"{name} cannot predict this kind of label. Use {other}.")
        preparing.check_settings(rows, self.metric, self.encoder)
        as_column(y.values, len(rows))
        weights, rng = checks.as_weights(sample_weight, y), as_generator(self.random_state)
        checks.check_labels(y, weights > 0)
        groups = checks.as_groups(groups, weights > 0)

        metric, learner = self.metric, None
        if isinstance(metric, MetricLearner):
            learner = metric
            metric = fit_metric(learner, rows, y, groups, self.encoder or learner.encoder)
        encoding, features = preparing.encoded(rows, y, metric, self.encoder)
        time_feature = preparing.find_time_feature(self.time, encoding)
        training = preparing.training_rows(rows, y, encoding, features, weights, groups, ids)
        # Whoever gives a metric wants answers from that distance alone, so it gets no trend.
        gains = np.full(features.shape[1], float(metric is None))
        if metric is None and self.encoder is not None and encoding is not None:
            gains = self.encoder._feature_weights(encoding)
        with block_threads(1 if len(y) < _THREADED_ROWS else self.n_jobs):
            distance = preparing.distance_for(rows, training, metric, learner, encoding, gains, rng)
            state = fit_predictor(training, distance, encoding, gains > 0, time_feature, rng)
        if metric is None:
            metric = with_provenance(
                state.metric,
                learner=name,
                n_samples=int(y.known.sum()),
                supervision="quantity" if y.regression else "classes",
                version=__version__,
                hashes=training_hashes(views.space(state.metric), rows, y.known),
            )
        return self._keep(state, metric, rows.columns)

    @property
    def _fitted(self) -> PredictorState:
        check_is_fitted(self, "metric_")
        return self._state

    @classmethod
    def _restored(cls, state: PredictorState, columns: list[str] | None) -> Predictor:
        kind = NeighborRegressor if state.rows.target.regression else NeighborClassifier
        model = kind()._keep(state, state.metric, columns)
        model.time = model.time_
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return "metric_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class NeighborClassifier(ClassifierMixin, ClassPredictor, NeighborEstimator):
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

    def _target(self, y: np.ndarray) -> Target:
        target = super()._target(y)
        if y.dtype.kind == "f" and len(y):
            check_classification_targets(y)
        return target


class NeighborRegressor(RegressorMixin, QuantityPredictor, NeighborEstimator):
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

    def _target(self, y: np.ndarray) -> Target:
        return super()._target(checks.as_quantities(y))
