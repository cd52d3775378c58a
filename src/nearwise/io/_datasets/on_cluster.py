"""A `Dataset` whose rows stay in a Parquet folder, for Dask's workers to read."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nearwise._core.notes import collected
from nearwise._metric import views
from nearwise._metric.value import Metric, revised
from nearwise._selection.auto import AutoMetric
from nearwise.io._chunks import joined
from nearwise.io._datasets.dataset import Dataset
from nearwise.io._datasets.for_learning import to_learn_from
from nearwise.io._datasets.parquet_folder import Folder
from nearwise.io._datasets.roles import Roles
from nearwise.io._errors import FilePath, display_name, naming
from nearwise.io._formats.parquet import Piece
from nearwise.tables._cells import Cells
from nearwise.tables._encoder import encode_for_learning
from nearwise.tables._encoding import Encoding
from nearwise.tables._partitions import SAMPLE_ROWS, as_stand_in, sampled_rows
from nearwise.tables._table import Table
from nearwise.tables._target import Target, blank_labels, sorted_classes
from nearwise.tables.kinds.number import Number


class FolderDataset(Dataset):
    """The columns' kinds, medians and categories come from a sample, and the metric from all."""

    def __init__(self, path: FilePath, roles: Roles) -> None:
        for argument in ("labels", "group", "pairs", "triplets"):
            if getattr(roles, argument) is not None:
                raise ValueError(f"{argument}= does not work with distributed=True. Leave one out.")
        with naming(path):
            self._folder = Folder(path)
            sample = _sample(self._folder, SAMPLE_ROWS / self._folder.n_rows, None)
            sample = as_stand_in(sample, self._folder.n_rows)
            local = to_learn_from(sample.with_source(path=display_name(path)), roles)
        super().__init__(local.table, local.X, local._roles, local.encoder)

    def _learn(self, learner: Any, y: Target | None) -> Metric:
        if not learner._takes_dask:
            raise ValueError(
                f"{type(learner).__name__} does not work with distributed=True. "
                "Use AutoMetric, SDML or LDM."
            )
        labels = None
        if y is not None and self.label is not None and learner._accepted():
            labels = _Labels(self.label, y.regression, self._roles.unlabeled)
        encoder = learner.encoder or self.encoder
        if labels is not None and isinstance(learner, AutoMetric):
            # It learns from a sample in any case, and needs the table to choose an encoding.
            if len(self) == self._folder.n_rows:
                return super()._learn(learner, y)
            labelled = sum(count for count, _ in self._folder.map(labels.survey))
            sample = _sample(self._folder, SAMPLE_ROWS / labelled, labels)
            roles = replace(self._roles, regression=labels.regression)
            local = Dataset(sample, sample.drop(labels.column), roles, encoder)
            return local._learn(learner, local.y)
        encoding = encode_for_learning(encoder, self.X, None).encoding
        with naming(self.name):
            X, extra = _arrays(self._folder, encoding, labels)
        metric = learner.set_params(encoder=None).fit(X, **extra).metric_
        metric = views.weighted(metric, encoder._feature_weights(encoding))
        return revised(metric, encoding=encoding)


@dataclass(frozen=True)
class _Labels:
    """How workers read the label column."""

    column: str
    regression: bool
    markers: Any

    def known(self, table: Table) -> np.ndarray:
        texts, places = Cells(table, self.column).distinct
        blank = blank_labels(texts, self.markers)
        return np.array([text not in blank for text in texts])[places]

    def cells(self, piece: Piece) -> Cells:
        table = piece.read(only=self.column)
        return Cells(table[self.known(table)], self.column)

    def survey(self, piece: Piece) -> tuple[int, set[str]]:
        """The number of labelled rows, and their classes."""
        cells = self.cells(piece)
        return len(cells), set() if self.regression else set(cells.distinct[0])

    def values(self, codes: dict[str, int], piece: Piece) -> np.ndarray:
        cells = self.cells(piece)
        if self.regression:
            return Number.numbers_as_spelled(cells)
        texts, places = cells.distinct
        return np.array([codes[text] for text in texts], np.int64)[places]


def _sample(folder: Folder, share: float, labels: _Labels | None) -> Table:
    """About this share of the rows, or of the labelled rows, from all over the folder."""
    return joined([part for part in folder.map(partial(_some, share, labels)) if part is not None])


def _some(share: float, labels: _Labels | None, piece: Piece) -> Table | None:
    rows = sampled_rows(share, piece.first_row, piece.n_rows)
    if labels is not None:
        rows = rows[labels.known(piece.read(only=labels.column))[rows]]
    return piece.read(rows) if len(rows) else None


def _arrays(
    folder: Folder, encoding: Encoding, labels: _Labels | None
) -> tuple[Any, dict[str, Any]]:
    """X as a Dask array, and the other arguments of a learner's ``fit``."""
    sizes = np.array([piece.n_rows for piece in folder.pieces])
    no_rows = np.empty((0, len(encoding.feature_names)))
    if labels is None:
        return folder.array(partial(_encoded, encoding, None, True), sizes.tolist(), no_rows), {}
    counts, seen = zip(*folder.map(labels.survey), strict=True)
    codes = {text: code for code, text in enumerate(sorted_classes(set().union(*seen)))}
    X = folder.array(partial(_encoded, encoding, labels, True), counts, no_rows)
    no_labels = np.empty(0, np.float64 if labels.regression else np.int64)
    y = folder.array(partial(labels.values, codes), counts, no_labels)
    extra = {"y": Target(y.compute()) if labels.regression else y}
    if (rest := sizes - counts).any():
        unlabelled = partial(_encoded, encoding, labels, False)
        extra["X_unlabeled"] = folder.array(unlabelled, rest.tolist(), no_rows)
    return X, extra


def _encoded(encoding: Encoding, labels: _Labels | None, known: bool, piece: Piece) -> np.ndarray:
    table = piece.read()
    with collected():  # The sample has shown what there is to say about the cells.
        return encoding.features(table if labels is None else table[labels.known(table) == known])[
            0
        ]
