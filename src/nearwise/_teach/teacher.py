"""`Teacher`: a metric from a person's answers, with no labels."""

import os
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from nearwise._core.blocks import block_threads
from nearwise._core.checks import check_choice
from nearwise._core.linalg import dense, squared_norms
from nearwise._core.memory import ensure_fits
from nearwise._core.notes import tell
from nearwise._core.version import __version__
from nearwise._learners.baseline import Baseline
from nearwise._metric import views
from nearwise._metric.feature_map import FeatureMap
from nearwise._metric.forms import Factor
from nearwise._metric.provenance import Provenance, training_hashes
from nearwise._metric.value import Metric, as_metric, revised
from nearwise._teach import gauge, questions
from nearwise._teach.differences import CellDifferences, Pieces
from nearwise._teach.implied_pairs import SLOPE, ImpliedPairs
from nearwise._teach.learning import (
    FeatureGroups,
    KernelStep,
    column_weights,
    kernel_step,
    linear_map,
)
from nearwise._teach.lesson import Lesson, judged
from nearwise.constraints._tuples import Pairs
from nearwise.tables._rows import RowsLike, in_memory

# The unjudged rows shape the metric through a sample, so that a fit takes no longer for more.
_SAMPLE_SIZE = 2000
# The gauge's cross-validation. With more folds it would lag less behind the answers, and be slower.
_FOLDS = 3


class TaughtMetric(NamedTuple):
    """A metric, where it puts the teacher's rows, and how much each column counts in it."""

    metric: Metric
    points: np.ndarray
    shares: dict[str, float]


class Teacher(Lesson[TaughtMetric]):
    """Learn a metric by asking a person which rows are alike.

    It chooses the questions, and learns from the unjudged rows as well as from the answers.

    Parameters
    ----------
    X : table or array of shape (n_rows, n_features)
        The rows as they are, with no labels.
    metric : Metric or fitted learner, optional
        The distance to start from. By default, every column is standardised.
    encoder : TableEncoder, optional
        How to read a table, if no `metric` says so.
    linear : bool, default=False
        Learn only a matrix. Otherwise a non-linear step follows it, unless the table has
        categories or a `metric` is given.
    random_state : int, Generator or None, default=0
        Decides the questions. The metric depends only on the rows and the answers.

    Examples
    --------
    >>> teacher = Teacher(np.random.default_rng(0).normal(size=(100, 4)))
    >>> row, candidates = teacher.ask(9)
    >>> teacher.tell(row, alike=candidates[:2], different=candidates[2:])
    >>> teacher.pairs_
    Pairs(2 similar, 7 dissimilar, over 100 rows)
    """

    def __init__(
        self,
        X: RowsLike,
        metric: Any = None,
        *,
        encoder: Any = None,
        linear: bool = False,
        random_state: Any = 0,
    ) -> None:
        check_choice("linear", linear, (True, False))
        if metric is not None and encoder is not None:
            raise ValueError("A metric carries its own encoder. Pass either metric or encoder.")
        self._is_standardised = metric is None
        self._rows = rows = in_memory(X)
        if len(rows) < 2:
            raise ValueError(f"Teaching needs two rows or more to compare, and X has {len(rows)}.")
        metric = as_metric(Baseline(encoder=encoder).fit(rows) if metric is None else metric)
        features, notes = views.features(metric, rows)
        if not self._is_standardised:  # The baseline's fit has said all there is about these rows.
            tell(notes)
        # The features, and the points before and after learning with one spare, are all float64.
        # The non-linear step adds some coordinates.
        remedy = "Teach on fewer rows, or reduce the features first."
        ensure_fits(4 * 8 * len(rows) * (features.shape[1] + 30), "Teaching on these rows", remedy)
        self._features = dense(features)
        self._mean = self._features.mean(axis=0)
        super().__init__(self._taught(metric), n_rows=len(rows), random_state=random_state)
        self._sample = np.random.default_rng(0).permutation(len(rows))[:_SAMPLE_SIZE]
        self._is_mixed = _has_categories(self._features[self._sample], _columns(metric).starts)
        self._is_linear = linear or self._is_mixed or not self._is_standardised

    @property
    def metric_(self) -> Metric:
        """What all the answers so far teach. With none, it is the starting distance."""
        return self._current().metric

    @property
    def pairs_(self) -> Pairs:
        """The latest answer about each pair, in the form that every learner takes."""
        return Pairs.from_labeled(*judged(self._answers), n_samples=self._n_rows)

    def differences(self, row: int, candidate: int) -> dict[str, tuple[Pieces, Pieces]]:
        """For each of the first 100 plain columns, the cell of `row` and that of `candidate`.

        A cell is a list of ``(text, differs)``. Numbers differ if they are clearly apart.
        """
        return self._cells.between(self._row(row), self._row(candidate))

    @cached_property
    def _cells(self) -> CellDifferences:
        return CellDifferences(self._rows, self._start.metric.schema)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `metric_`, for `nearwise.load`."""
        self.metric_.save(path)

    @block_threads(1)  # The products are too small to share, and the page needs a core too.
    def _fit(self, pairs: np.ndarray, alike: np.ndarray) -> TaughtMetric:
        metric = self._learn(pairs, alike)
        provenance = self._provenance(np.unique(pairs), len(pairs))
        return self._taught(revised(metric, provenance=provenance))

    def _learn(self, pairs: np.ndarray, alike: np.ndarray) -> Metric:
        start, points, _ = self._start
        implied = ImpliedPairs.from_answers(pairs, alike)
        sample, judged = points[self._sample], points[implied.rows]
        weights, cosine = np.ones(points.shape[1]), start.cosine
        if self._is_standardised:
            weights, cosine = column_weights(judged, implied, _columns(start), mixed=self._is_mixed)
        # Neighbours always share a category, so whitening would make it count for nearly all.
        whiten = not self._is_mixed
        mapping = weights[:, None] * linear_map(
            sample * weights, judged * weights, implied, cosine, whiten, adjust=self._is_linear
        )
        metric = revised(start, cosine=cosine, ordered=False)
        if self._is_standardised:  # Angles are seen from the mean, for sparse rows too.
            metric = revised(metric, center=self._mean)
        if not self._is_linear:
            step = kernel_step(sample, judged, mapping, implied, cosine)
            return _followed_by(metric, step, sample)
        metric = revised(metric, form=Factor(mapping.T @ views.factor(start)))
        if (feature_map := views.feature_map(start)) is not None:
            # The columns' weights under a feature map are measured, so they are measured again.
            metric = views.with_feature_map(metric, feature_map, self._features[self._sample])
        return metric

    def _taught(self, metric: Metric) -> TaughtMetric:
        # Squared weights add up to the squared distance, so these are shares of it.
        weights = views.column_weights(metric)
        total = sum(weight**2 for weight in weights.values()) or 1.0
        shares = {name: weight**2 / total for name, weight in weights.items()}
        return TaughtMetric(metric, _points(metric, self._features), shares)

    def _provenance(self, judged_rows: np.ndarray, n_pairs: int) -> Provenance:
        """It has learned from the judged rows, and from any that taught the starting metric."""
        start = self._start.metric
        hashes = training_hashes(views.space(start), self._rows[judged_rows])
        if hashes is not None and not self._is_standardised:
            earlier = start.provenance.hashes
            hashes = None if earlier is None else np.union1d(hashes, earlier)
        return Provenance(
            "Teacher",
            n_samples=self._n_rows,
            supervision="tuples",
            version=__version__,
            details={"n_pairs": n_pairs},
            hashes=hashes,
        )

    @block_threads(1)
    def _gauge(
        self, model: TaughtMetric, pairs: np.ndarray, alike: np.ndarray
    ) -> tuple[float, ...]:
        rows = np.r_[self._sample, np.setdiff1d(pairs, self._sample)]
        order = np.argsort(rows)
        places = order[np.searchsorted(rows, pairs, sorter=order)]
        # A row's answers imply each other, so they are held out together wherever that can be.
        groups = np.unique(pairs[:, 0], return_inverse=True)[1]
        groups = groups if groups.max() + 1 >= _FOLDS else np.arange(len(pairs))
        folds = []
        for held_out in groups % _FOLDS == np.arange(_FOLDS)[:, None]:
            metric = self._learn(pairs[~held_out], alike[~held_out])
            folds.append(gauge.FoldPoints(_points(metric, self._features[rows]), held_out))
        return gauge.estimate(self._start.points[rows], model.points[rows], folds, places, alike)

    def _choose(self, model: TaughtMetric, n: int) -> tuple[int, np.ndarray] | None:
        end = questions.ring_end(self._answers, self._n_rows)
        for row in questions.rows_to_ask(model.points, self._answers, self._rng):
            found = questions.candidates(model.points, row, self._seen(row), n, end, self._rng)
            if len(found):
                return row, found
        return None

    def _chances(self, model: TaughtMetric, row: int, candidates: np.ndarray) -> np.ndarray:
        # Each model draws its line where it would call as many earlier pairs alike as were.
        pairs, alike = judged(self._answers)
        if not len(pairs):
            return np.full(len(candidates), 0.5)
        earlier = squared_norms(model.points[pairs[:, 0]] - model.points[pairs[:, 1]])
        line = np.quantile(earlier, alike.mean())
        squared = squared_norms(model.points[candidates] - model.points[row])
        return np.asarray(expit(SLOPE * (np.log(line + 1e-300) - np.log(squared + 1e-300))))

    def _nearest(self, model: TaughtMetric, row: int, k: int) -> np.ndarray:
        order = np.argsort(questions.squared_distances(model.points, row), kind="stable")
        return order[order != row][:k]

    def _shares(self, model: TaughtMetric) -> dict[str, float]:
        return dict(model.shares)

    def __repr__(self) -> str:
        return f"Teacher({self._n_rows:,} rows, {len(judged(self._answers)[0]):,} answers)"


def _points(metric: Metric, features: np.ndarray) -> np.ndarray:
    points = dense(views.coordinates(metric, features))
    if not metric.cosine:
        # Distances come from inner products, which lose their digits far from the origin.
        points -= points.mean(axis=0)
    return points


def _followed_by(start: Metric, step: KernelStep, sample: np.ndarray) -> Metric:
    """The metric that gives the `step` the coordinates of a linear `start`, such as `sample`."""
    scale, center, d = views.unit_weights(start), start.center, start.n_features
    axes = scale[:, None] * step.features.axes
    L = step.mapping.T * np.r_[scale, np.ones(len(step.center) - d)]
    # Measuring each feature's effect would take longer than the fit. So the weights that are shown
    # are those of the linear map that comes closest to the step.
    points = (step.features.apply(sample) - step.center) @ step.mapping
    closest = np.linalg.lstsq(sample @ step.features.axes, points, rcond=1e-6)[0]
    return revised(
        start,
        feature_map=FeatureMap(d, kernel=(axes, step.features.centres + center @ axes)),
        form=Factor(L),
        center=np.r_[center, step.center[d:]],
        reach=np.linalg.norm(axes @ closest, axis=1) * views.spread(start),
    )


def _has_categories(features: np.ndarray, starts: np.ndarray) -> bool:
    """Whether over a tenth of the columns that vary have only two-valued features."""
    low, high = features.min(axis=0), features.max(axis=0)
    varies = np.logical_or.reduceat(low < high, starts)
    has_more_values = np.logical_or.reduceat(((low < features) & (features < high)).any(0), starts)
    return bool((varies & ~has_more_values).sum() > 0.1 * varies.sum())


def _columns(metric: Metric) -> FeatureGroups:
    if (encoding := views.encoding(metric)) is None:
        return FeatureGroups(np.arange(metric.n_features), np.zeros(metric.n_features, dtype=bool))
    starts = np.array([span.start for span in encoding.spans])
    return FeatureGroups(starts, np.array([step.kind == "category" for step in encoding.steps]))
