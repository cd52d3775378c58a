"""`Dataset`: a file's rows, with their ids and whatever there is to learn from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.checks import Features
from nearwise._core.messages import Message
from nearwise._core.notes import note
from nearwise._index.index import NeighborIndex
from nearwise._metric.provenance import Layout
from nearwise._metric.value import Metric, as_metric, with_provenance
from nearwise.constraints._tuples import Pairs
from nearwise.io._datasets.roles import Roles, target_from_file
from nearwise.io._errors import FilePath, naming
from nearwise.io._pairs.answers import read_answers
from nearwise.io._pairs.ids import NamedRows
from nearwise.io._pairs.tuples import read_pairs, read_triplets
from nearwise.io._saved import saved_kind
from nearwise.tables._cells import Cells
from nearwise.tables._rows import RowsLike
from nearwise.tables._table import Table
from nearwise.tables._target import read_target
from nearwise.tables._text import shown
from nearwise.tables.kinds.picture import with_full_paths

if TYPE_CHECKING:
    from nearwise.tables._encoder import TableEncoder


class Dataset(NamedRows):
    """What `read_dataset` gives: ``learner.fit(data.X, data.y)`` is all that is left to do.

    Only the readers make one. Its constructor is private.

    Attributes
    ----------
    table : Table
        Every column of the file, with the paths of pictures in full.
    X : Table, array or sparse matrix
        What a learner or a metric takes.
    encoder : TableEncoder or None
        For a table to learn from: the kind of each column, and those to leave out.
    id, label : str or None
        The columns that name the rows, and that label them.
    ignored : list of str
        The columns that `ignore` named.
    """

    def __init__(
        self,
        table: Table,
        X: Table | Features,
        roles: Roles,
        encoder: TableEncoder | None = None,
        first_place: int = 1,
        pictures: Sequence[str] = (),
    ) -> None:
        super().__init__(table, roles.id, first_place)
        self.X: Any = X
        # A picture's path is relative to the table's file, of which a metric knows nothing.
        for name in pictures:
            self.table, self.X = with_full_paths(self.table, name), with_full_paths(self.X, name)
        self.encoder, self._roles = encoder, roles
        self.label, self.ignored = roles.label_column, list(roles.ignore)

    @property
    def kept(self) -> dict[str, np.ndarray]:
        """The columns that `keep` named, as they were typed."""
        return {name: self._typed.texts(name) for name in self._roles.keep}

    @cached_property
    def y(self) -> Any:
        """A `Target`, `Pairs` or `Triplets`. If there is none, the error says how to give one."""
        roles = self._roles
        if roles.pairs is not None:
            return self.read_pairs(roles.pairs)
        if roles.triplets is not None:
            return read_triplets(roles.triplets, self._ids_or_count)
        if roles.labels is not None:
            return target_from_file(roles, len(self))
        with naming(self.name):
            if self.label is None:
                raise ValueError(
                    Message(
                        "there are no labels. Name the column of classes or quantities with "
                        "{label=}, or give {labels=}, {pairs=} or {triplets=}."
                    )
                )
            return read_target(Cells(self.table, self.label), roles.regression, roles.unlabeled)

    def read_pairs(self, source: FilePath | RowsLike) -> Pairs:
        """Judged pairs of these rows, from a file or a frame of ids, or from taught answers."""
        if isinstance(source, str | os.PathLike) and saved_kind(source) == "answers":
            return Pairs.from_labeled(*read_answers(source, self), n_samples=len(self))
        return read_pairs(source, self._ids_or_count)

    @cached_property
    def groups(self) -> np.ndarray | None:
        """A number for each row's group, if there is a column of groups."""
        if (column := self._roles.group) is None:
            return None
        texts, groups = Cells(self.table, column).distinct
        if "" in texts:
            blank = np.flatnonzero(groups == texts.index(""))
            note(
                f"Rows with a blank {shown(column)} are each a group of their own: {len(blank):,}."
            )
            groups[blank] = len(texts) + np.arange(len(blank))
        return groups

    def fit(self, learner: Any) -> Metric:
        """Fit a copy of `learner` on these rows, and return its metric.

        The metric also records the file's layout, so that `read_dataset` finds the same id and
        label in other files, and can name the columns of one that has no header.
        """
        from sklearn.base import clone
        from sklearn.utils import get_tags

        learner = clone(learner)
        supervised = get_tags(learner).target_tags.required or self.label is not None
        y = self.y if supervised else None
        return self.with_layout(self._learn(learner, y), y)

    def with_layout(self, metric: Metric, y: Any = None) -> Metric:
        """A metric that was learned from these rows and perhaps `y`, with the record of `fit`."""
        layout = Layout(self.id, self.label, self.table.columns)
        if y is not None and not self._roles.has_tuples:
            markers = None if self._roles.unlabeled is None else list(self._roles.unlabeled)
            layout = replace(layout, regression=y.regression, unlabeled=markers)
        if self.table.source.open_ended:  # If the file counts from 1, X lacks its empty column 0.
            layout = replace(layout, first_index=self.table.matrix.shape[1] - self.X.shape[1])
        return with_provenance(metric, layout=layout)

    def _learn(self, learner: Any, y: Any) -> Metric:
        from sklearn.utils.validation import has_fit_parameter

        if self.encoder is not None and learner.encoder is None:
            learner.set_params(encoder=self.encoder)
        grouped = self.groups is not None and has_fit_parameter(learner, "groups")
        return learner.fit(self.X, y, **{"groups": self.groups} if grouped else {}).metric_

    def rows_for(self, target: Metric | NeighborIndex) -> Table:
        """These rows as a `NeighborIndex` takes them, with every column there for ``where=``.

        `target` is the metric of a new index, or the index that they are queries for.
        """
        if isinstance(target, NeighborIndex):
            return self._whole_rows(target.metric, may_blank=False)
        return self._whole_rows(as_metric(target), may_blank=True)

    def to_index(
        self, target: Metric | NeighborIndex, *, approximate: bool = False, replace: bool = False
    ) -> NeighborIndex:
        """Index these rows under their `ids`, as ``nearwise index`` does.

        `target` is the metric of a new index, which may be `approximate`. Or it is an index to
        add them to, in which they may `replace` the rows that have their ids.
        """
        if isinstance(target, NeighborIndex):
            if approximate:
                raise ValueError(
                    Message("{approximate=} applies only when an index is first built.")
                )
            rows, id_column = self._rows_to_index(target.metric)
            index = target.add(rows, ids=id_column, replace=replace)
        else:
            rows, id_column = self._rows_to_index(as_metric(target))
            ids = id_column or range(1, len(rows) + 1)
            index = NeighborIndex(target, rows, ids=ids, approximate=approximate)
        # A column that these rows ignore is dropped from any earlier rows too.
        return index.drop(*self.ignored)

    def _rows_to_index(self, metric: Metric) -> tuple[Table, str | None]:
        """The rows with their ids as text, so that 007 stays 007; and the column of those ids."""
        import polars as pl

        rows = self._whole_rows(metric, may_blank=False)
        if self.id is None or self.id in self.ignored:
            return rows, None
        ids = pl.Series(self.id, self.ids.tolist(), pl.String).replace("", None)
        return replace(rows, frame=rows.frame.with_columns(ids)), self.id

    def _whole_rows(self, metric: Metric, *, may_blank: bool) -> Table:
        """One table with all of the file's columns, which has the same features as `X`.

        `X` differs from the table if it is a matrix, or if ignore= has dropped or blanked columns.
        """
        if self.encoder is not None and metric.schema is not None:
            return self.table  # X lacks only the label, and the metric finds its columns by name.
        if isinstance(self.X, Table) and self.X.columns == self.table.columns:
            if self.X.frame.equals(self.table.frame):
                return self.table
            if not may_blank:  # Saved rows and later queries must be read alike.
                text = (
                    "A saved index uses all of its metric's columns. To leave one out, fit with "
                    "{ignore=}, or search the metric and the file in place of an index."
                )
                raise ValueError(Message(text))
        return replace(self.table, matrix=metric.encode(self.X))

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self):,} rows, id={self.id!r}, label={self.label!r})"
