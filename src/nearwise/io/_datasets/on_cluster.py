"""A `Dataset` whose rows stay in a Parquet folder, for Dask's workers to read."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from nearwise._core.messages import LearnerName, Message
from nearwise._metric.value import Metric
from nearwise._selection.auto import AutoMetric
from nearwise.io._datasets.dataset import Dataset
from nearwise.io._datasets.for_learning import to_learn_from
from nearwise.io._datasets.parquet_folder import Folder
from nearwise.io._datasets.roles import Roles
from nearwise.io._errors import FilePath, display_name, naming
from nearwise.io._formats.parquet import Piece
from nearwise.io._options import as_names
from nearwise.tables._cells import Cells
from nearwise.tables._partitions import sample
from nearwise.tables._table import Table
from nearwise.tables._target import Target, blank_labels, sorted_classes
from nearwise.tables.kinds.number import Number


class FolderDataset(Dataset):
    """The data set holds a sample, which settles the columns' kinds. `fit` learns from all rows."""

    def __init__(self, path: FilePath, roles: Roles) -> None:
        for argument in ("labels", "group", "pairs", "triplets"):
            if getattr(roles, argument) is not None:
                told = "{" + argument + "=} does not work with {distributed=True}. Leave one out."
                raise ValueError(Message(told))
        with naming(path):
            self._folder = Folder(path)
            table = sample(self._folder.rows(Piece.read)).with_source(path=display_name(path))
            local = to_learn_from(table, roles)
        super().__init__(local.table, local.X, local._roles, local.encoder)

    def _learn(self, learner: Any, y: Target | None) -> Metric:
        if not learner._takes_dask:
            told = (
                "{name} does not work with {distributed=True}. Use {learner:AutoMetric}, "
                "{learner:SDML} or {learner:LDM}."
            )
            raise ValueError(Message(told, name=LearnerName(type(learner).__name__)))
        encoder: Any = learner.encoder or self.encoder
        # The encoder leaves out the label, since the workers hand over each piece whole.
        ignore = [*as_names(encoder.ignore), *filter(None, [self.label])]
        whole = clone(encoder).set_params(ignore=ignore)
        rows = self._folder.rows(Piece.read)
        with naming(self.name):
            if y is None or self.label is None or not learner._accepted():
                return learner.set_params(encoder=whole).fit(rows).metric_
            labels = _LabelReader(self.label, y.regression, self._roles.unlabeled)
            counts, seen = zip(*self._folder.map(labels.survey), strict=True)
        if isinstance(learner, AutoMetric):
            # It learns from a sample in any case, and needs the table to choose an encoding.
            table = self.table
            if len(table) < len(rows):
                table = sample(self._folder.rows(labels.labelled, counts))
            roles = replace(self._roles, regression=y.regression)
            local = Dataset(table, table.drop(self.label), roles, encoder)
            return local._learn(learner, local.y if table is not self.table else y)
        classes = sorted_classes(set().union(*seen))
        values = self._folder.array(partial(labels.values, classes), y.values.dtype)
        # Classes can stay on the workers, unless the learner must set unlabelled rows apart.
        if y.regression or sum(counts) < len(rows):
            values = Target(values.compute(), None if y.regression else np.array(classes, object))
        return learner.set_params(encoder=whole).fit(rows, values).metric_


@dataclass(frozen=True)
class _LabelReader:
    """How workers read the label column. Only that column is decoded, wherever it is enough."""

    column: str
    regression: bool
    markers: Collection[str] | None

    def labelled(self, piece: Piece, only: str | None = None) -> Table:
        """A piece's rows that have a label."""
        table = piece.read(only)
        texts, places = Cells(table, self.column).distinct
        blank = blank_labels(texts, self.markers)
        return table[np.array([text not in blank for text in texts])[places]]

    def survey(self, piece: Piece) -> tuple[int, set[str]]:
        """The number of labelled rows, and their classes."""
        cells = Cells(self.labelled(piece, self.column), self.column)
        return len(cells), set() if self.regression else set(cells.distinct[0])

    def values(self, classes: list[str], piece: Piece) -> np.ndarray:
        """The labels as a `Target` holds them."""
        cells = Cells(self.labelled(piece, self.column), self.column)
        values = np.full(piece.n_rows, np.nan if self.regression else -1)
        known = cells.table.rows - piece.first_row - 1
        if self.regression:
            values[known] = Number.numbers_as_spelled(cells)
        else:
            code_of = {text: code for code, text in enumerate(classes)}
            texts, places = cells.distinct
            values[known] = np.array([code_of[text] for text in texts], np.int64)[places]
        return values
