"""`MetricClustering`: groups that follow hints, and the distance under which they are groups."""

import io
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from nearwise._core.archive import Contents, Format, Place
from nearwise._core.blocks import block_threads
from nearwise._core.checks import Features, as_generator, check_number, check_seed
from nearwise._core.linalg import column_moments, dense
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._core.nearest import nearest
from nearwise._core.notes import note
from nearwise._group.description import Description, describe
from nearwise._group.hints import read_hints, warn_of_broken
from nearwise._group.measuring import MeasuredRows, row_names
from nearwise._metric import views
from nearwise._metric.forms import Factor
from nearwise._metric.value import Metric, load, revised, with_provenance
from nearwise._solvers.grouping.counting import count_groups, is_clustered
from nearwise._solvers.grouping.ensemble import Consensus, find_groups, hinted_sample, stability
from nearwise._solvers.grouping.hints import Hints, keep_hints
from nearwise._solvers.grouping.spaces import learn_distance
from nearwise.tables._encoder import TableEncoder
from nearwise.tables._rows import RowsLike, in_memory
from nearwise.tables._target import Target
from nearwise.tables._text import as_text

_FILE = Format("groups", 1, "`nearwise explore --save` or MetricClustering.save")
# Groups are found in a sample, and other rows follow their neighbours in it, which keeps the time
# linear. A larger sample finds smaller groups, but its own time grows faster than it does.
_SAMPLE_ROWS, _SAMPLE_ROWS_A_GROUP = 3000, 50
# The ensemble holds a number for each sampled row, group and clustering.
_MOST_CLUSTERS = 200
_VOTERS = 10


class MetricClustering(ClusterMixin, BaseEstimator):
    """Find groups in a table, texts or pictures, following any hints about which rows belong.

    It learns the groups and a distance together, from the hints and from all the other rows.
    Hints that can all be kept are all kept.

    Parameters
    ----------
    n_clusters : int, optional
        At most 200. By default it is chosen, up to 30, and is 1 if the rows show no groups.
    metric : Metric or fitted learner, optional
        Find the groups under this distance, and learn none.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.
    n_resamples : int, default=3
        How many random parts of the rows are grouped again to measure `stability_`.
    random_state : int, Generator or None, default=0
    n_jobs : int, optional
        Threads, whose number changes no result. By default, as many as BLAS has.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Each row's group, from 0. Groups with labelled rows come first, in the order of their
        labels, and then the others from the largest.
    n_clusters_ : int
    metric_ : Metric
    stability_ : array of shape (n_clusters_,)
        Each group's overlap with the closest group of a resample. Above 0.75, it is stable.
    is_clustered_ : bool
        Whether the rows have real groups. If not, any groups are slices of one cloud.
    broken_hints_ : (together, apart)
        The pairs that could not be kept, as two arrays of shape (n_pairs, 2).

    Examples
    --------
    >>> table = {"height": [150, 152, 151, 190, 188, 191], "weight": [50, 53, 52, 95, 91, 97]}
    >>> groups = MetricClustering(2).fit(table, together=[(0, 1)], apart=[(0, 3)])
    >>> groups.predict({"height": [153], "weight": [55]}) == groups.labels_[0]
    array([ True])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: Any = None,
        encoder: TableEncoder | None = None,
        n_resamples: int = 3,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.encoder = encoder
        self.n_resamples = n_resamples
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: RowsLike,
        y: Any = None,
        *,
        together: Any = None,
        apart: Any = None,
        ids: Any = None,
    ) -> Self:
        """Find the groups.

        Parameters
        ----------
        X : table, list of texts or pictures, array or sparse matrix
        y : array of shape (n_samples,) or Pairs, optional
            Labels for some rows, with None, NaN, "" or −1 for the others. Rows with one label
            share a group, and rows with different labels do not.
        together, apart : arrays of shape (n_pairs, 2), optional
            Positions, from 0, of rows that must share a group, and of rows that must not.
        ids : array of shape (n_samples,), optional
            What messages and descriptions call the rows. By default, their positions.
        """
        self.__dict__.pop("metric_", None)  # A failed fit must not leave the last one's groups.
        bounds: dict[str, Any] = {"at_least": 1, "at_most": _MOST_CLUSTERS, "optional": True}
        check_number("n_clusters", self.n_clusters, integer=True, **bounds)
        check_number("n_resamples", self.n_resamples, at_least=0, integer=True)
        check_seed(self.random_state)
        data, rng = MeasuredRows.read(X, self.metric, self.encoder), as_generator(self.random_state)
        if (self.n_clusters or 1) > (n := len(data.rows)):
            text = "There are only {n} rows for {k} groups. Lower {n_clusters=}."
            raise ValueError(Message(text, n=n, k=self.n_clusters))
        ids, (hints, target) = row_names(ids, n), read_hints(n, y, together, apart, rng)
        if target is not None and (count := target.values.max() + 1) > _MOST_CLUSTERS:
            raise ValueError(
                f"The labels have {count:,} classes, and at most {_MOST_CLUSTERS} groups can be "
                "found. Label fewer, or give pairs."
            )
        with block_threads(self.n_jobs):
            self._find(data, hints, target, ids, rng)
        self.n_features_in_ = data.rows.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if data.rows.columns is not None:
            self.feature_names_in_ = np.array(data.rows.columns, dtype=object)
        return self

    def fit_predict(self, X: RowsLike, y: Any = None, **hints: Any) -> np.ndarray:
        """`fit`, and then `labels_`."""
        return self.fit(X, y, **hints).labels_

    def predict(self, X: RowsLike) -> np.ndarray:
        """The group of each row, by a vote of the known rows nearest to it."""
        check_is_fitted(self, "metric_")
        rows = in_memory(X)
        if rows.columns is None and rows.shape[1] not in (
            self.n_features_in_,
            self.metric_.n_features,
        ):
            raise ValueError(
                f"X has {rows.shape[1]} features, but MetricClustering is expecting "
                f"{self.n_features_in_} features as input."
            )
        points = dense(self.metric_.transform(rows))
        with block_threads(self.n_jobs):
            return np.asarray(_votes(points, self._anchors, self._anchor_labels).argmax(axis=1))

    def describe(self) -> Description:
        """Each group's size, stability and typical rows, and what sets it apart from the rest."""
        check_is_fitted(self, "metric_")
        return self._description

    def save(self, path: Place) -> None:
        """Write the groups for `load`. **The file holds the coordinates of some training rows.**"""
        check_is_fitted(self, "metric_")
        self.metric_.save(metric := io.BytesIO())
        columns = getattr(self, "feature_names_in_", None)
        header = {
            "groups": self._description.to_dicts(),
            "is_clustered": self.is_clustered_,
            "n_columns": self.n_features_in_,
            "columns": None if columns is None else columns.tolist(),
        }
        arrays = {"anchors": self._anchors, "anchor_labels": self._anchor_labels}
        arrays |= {"labels": self.labels_, **self.broken_hints_._asdict()}
        _FILE.write(Contents(header, arrays, {"metric": metric.getvalue()}), path)

    @classmethod
    def load(cls, path: Place) -> "MetricClustering":
        """Read a file that `save` wrote. Nothing in it is executed."""

        def build(contents: Contents) -> MetricClustering:
            header, arrays = contents.header, contents.arrays
            self = cls(len(header["groups"]))
            self.metric_ = load(io.BytesIO(contents.files["metric"]))
            self._anchors, self._anchor_labels = arrays["anchors"], arrays["anchor_labels"]
            if self._anchors.shape != (len(self._anchor_labels), self.metric_.n_components):
                raise ValueError("its rows do not fit its metric")
            self._description = Description.from_dicts(header["groups"])
            self.labels_, self.is_clustered_ = arrays["labels"].copy(), header["is_clustered"]
            self.broken_hints_ = Hints(arrays["together"], arrays["apart"])
            self.n_features_in_ = header["n_columns"]
            if header["columns"] is not None:
                self.feature_names_in_ = np.array(header["columns"], dtype=object)
            return self

        return _FILE.read(path, build)

    @property
    def n_clusters_(self) -> int:
        return len(self.describe())

    @property
    def stability_(self) -> np.ndarray:
        return np.array([group.stability for group in self.describe()], dtype=float)

    def _find(
        self,
        data: MeasuredRows,
        hints: Hints,
        target: Target | None,
        ids: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        n, fewest = len(ids), 2 if target is None else max(target.values.max() + 1, 2)
        size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_GROUP * (self.n_clusters or fewest))
        sample = hinted_sample(n, size, hints, rng)
        X, columns, own_hints = data.features[sample], None, hints.among(sample)
        if self.metric is None:
            columns = data.feature_columns()
        else:
            remedy = "Keep the metric's strongest directions, with its truncate(200, X)."
            ensure_fits(32 * n * data.metric.n_components, "The rows' coordinates", remedy)
            X = dense(views.coordinates(data.metric, X))

        self.is_clustered_ = is_clustered(X, columns, own_hints, rng)
        k = self.n_clusters or 1
        if self.n_clusters is None and (self.is_clustered_ or len(hints.apart)):
            k = count_groups(X, columns, own_hints, fewest, rng)

        # The anchors are the rows whose groups are settled here. All other rows follow them.
        anchors = np.union1d(sample, hints.rows)
        while True:
            found = find_groups(X, columns, own_hints, k, rng)
            metric = data.metric if columns is None else _learned(data, X, found, hints)
            points = dense(views.coordinates(metric, data.features))
            support = _support(points[anchors], points[sample], found)
            settled, is_crowded = keep_hints(support, hints.among(anchors))
            if not is_crowded or self.n_clusters is not None or k == _MOST_CLUSTERS:
                break
            k += 1
        labels, others = np.empty(n, np.int64), np.delete(np.arange(n), anchors)
        labels[others] = _votes(points[others], points[anchors], settled).argmax(axis=1)
        labels[anchors] = settled

        labels, names = _numbered(labels, target)
        stable = stability(X, columns, own_hints, labels[sample], len(names), self.n_resamples, rng)
        self._description = describe(data, points, labels, names, stable, ids)
        self._anchors, self._anchor_labels = points[anchors], labels[anchors]
        self.labels_, self.broken_hints_, self.metric_ = labels, hints.broken_by(labels), metric
        if self.broken_hints_.n_pairs:
            warn_of_broken(hints, self.broken_hints_, is_crowded, ids)
        self._warn_of_weak_groups(k)

    def _warn_of_weak_groups(self, wanted: int) -> None:
        if self.n_clusters_ < wanted:
            note(f"The rows and any hints allow only {self.n_clusters_} of the {wanted} groups.")
        if self.is_clustered_ or self.n_clusters == 1:
            return
        fate = "The groups are slices of one cloud."
        if wanted == 1:
            fate = Message("They are left as one group. To divide them anyway, give {n_clusters=}.")
        text = "The rows have no real groups: no division separates them clearly. {fate}"
        note(Message(text, fate=fate))

    def __sklearn_is_fitted__(self) -> bool:
        return "metric_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _learned(data: MeasuredRows, X: Features, found: Consensus, hints: Hints) -> Metric:
    """The metric that holds the groups of the sample `X` together. It reads rows as `data` did."""
    factor, cosine = Factor(learn_distance(X, found.labels, found.space).T), found.space.cosine
    center = None if sparse.issparse(X) else column_moments(X).mean
    metric = revised(data.metric, form=factor, center=center, cosine=cosine)
    supervision = "tuples" if hints.n_pairs else None
    parameters = {"n_clusters": found.votes.shape[1]}
    return with_provenance(
        metric, learner="MetricClustering", parameters=parameters, supervision=supervision
    )


def _support(points: np.ndarray, sampled: np.ndarray, found: Consensus) -> np.ndarray:
    """How well each row suits each group.

    A sampled row, and any copy of one, suits its consensus group best. Its next choices matter if
    a hint moves it, and come from the ensemble's other clusterings and from its neighbours.
    """
    closest = nearest(points, sampled, 1).indices[:, 0]
    around = nearest(points, sampled, min(_VOTERS, len(sampled))).indices
    k = found.votes.shape[1]
    own = 2 * _votes(points, sampled, found.labels, k) + found.votes[closest] / 2
    return np.asarray(own + found.votes[around].mean(axis=1) + 0.01)


def _votes(points: np.ndarray, anchors: np.ndarray, labels: np.ndarray, k: int = 0) -> np.ndarray:
    """Each group's share of a vote among the nearest anchors, which a copy of the row decides."""
    found = nearest(points, anchors, min(_VOTERS, len(anchors)))
    weights = 1 / (found.squared + 1e-12 * (anchors.var() or 1))
    votes = np.zeros((len(points), max(k, labels.max() + 1)))
    for voters, weight in zip(found.indices.T, weights.T, strict=True):
        votes[np.arange(len(points)), labels[voters]] += weight
    return votes / votes.sum(axis=1, keepdims=True)


def _numbered(labels: np.ndarray, target: Target | None) -> tuple[np.ndarray, list[str]]:
    """The groups renumbered for people, without any empty ones, and each one's name."""
    sizes = np.bincount(labels)
    held: list[dict[int, str]] = [{} for _ in sizes]  # The classes of each group's labelled rows.
    if target is not None and target.classes is not None:
        for group, code in np.unique(np.c_[labels, target.values][target.known], axis=0).tolist():
            held[group][code] = as_text(target.classes[code])
    order = sorted(np.flatnonzero(sizes), key=lambda g: (min(held[g], default=np.inf), -sizes[g]))
    numbers = np.zeros(len(sizes), np.int64)
    numbers[order] = np.arange(len(order))
    return numbers[labels], [", ".join(held[group].values()) for group in order]
