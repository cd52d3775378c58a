"""The page about a search: each query with its nearest rows, before and after learning."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.linalg import column_moments
from nearwise._index.index import NeighborIndex
from nearwise._index.matches import Matches, as_objects, id_list
from nearwise._index.rows import StoredRows
from nearwise._index.search import Queries, as_queries
from nearwise._metric import views
from nearwise._metric.value import Metric, revised
from nearwise.report._html import Thumbnail, thumbnail, write_page
from nearwise.tables._cells import Cells
from nearwise.tables._names import find_columns, require_column
from nearwise.tables._rows import as_rows, in_memory
from nearwise.tables._table import Table
from nearwise.tables._target import read_target
from nearwise.tables._text import as_text, is_missing, readable
from nearwise.tables.kinds.picture import picture_paths

# With more of these, a page is too long to read and too large to mail.
_MOST_QUERIES, _MOST_NEIGHBORS, _MOST_COLUMNS = 30, 50, 30


class _ShownRow(NamedTuple):
    """A row as the page shows it."""

    name: str
    label: str
    pictures: list[Thumbnail]
    cells: list[str]
    # Only a match under the learned metric has these.
    distance: str = ""
    reasons: str = ""


def write_matches(
    path: str | os.PathLike[str],
    index: NeighborIndex,
    X: Queries | None = None,
    n_neighbors: int = 5,
    *,
    ids: Any = None,
    where: str | None = None,
    id: str | None = None,
    label: str | None = None,
    names: Sequence[Any] | None = None,
    title: str = "Nearest rows",
) -> None:
    """Write an HTML page of queries with their nearest rows, before and after learning.

    Before learning, every column that the metric uses counts equally. The page holds the rows'
    pictures and cells, and the columns that set each match apart. It loads nothing.

    Parameters
    ----------
    path : str or path
    index : NeighborIndex
    X, n_neighbors, ids, where
        As in `NeighborIndex.search`. Of more than 30 queries, 30 evenly spaced ones are shown.
    id : column, optional
        What names the rows on the page. By default, their ids in the index do.
    label : column, optional
        A class or a quantity to show with each row. Matches of another class are marked.
    names : sequence, optional
        What to call each row of `X` that has no `id`.
    title : str
        The page's heading.
    """
    if X is not None and ids is not None:
        raise ValueError("Give the queries as X or as ids, not both.")
    if n_neighbors > _MOST_NEIGHBORS:
        raise ValueError(f"A page has room for {_MOST_NEIGHBORS} matches a query. Ask for fewer.")
    metric, rows = index.metric, index.rows()
    id = index.id_column if id is None else require_column("id", id, rows.columns)
    label = None if label is None else require_column("label", label, rows.columns)
    if X is None:
        keys = index.ids if ids is None else as_objects(id_list(ids))
    else:
        queries = StoredRows.of(in_memory(as_queries(X))).table()
        keys = np.arange(1, len(queries) + 1) if names is None else as_objects(id_list(names))
    shown = np.linspace(0, len(keys) - 1, min(len(keys), _MOST_QUERIES)).astype(int)
    queries = index.rows(keys[shown]) if X is None else queries[shown]
    asked: dict[str, Any] = {"ids": keys[shown]} if X is None else {"X": queries}

    after = index.search(**asked, n_neighbors=n_neighbors, where=where)
    features, _ = views.features(metric, as_rows(rows))
    plain = NeighborIndex(_unlearned(metric, features), rows, ids=index.ids)
    before = plain.search(**asked, n_neighbors=n_neighbors, where=where)
    has_classes = label is not None and _holds_classes(rows, label, metric)
    cards = _RowShower(metric, id, label)
    sides = {
        "Before": cards.of_matches(index, before),
        "After": cards.of_matches(index, after, queries),
    }
    subjects = cards.of_rows(queries, keys[shown])
    write_page(
        path,
        "matches.html",
        name=title,
        n_rows=len(index),
        n_queries=len(keys),
        are_learned=metric.learned_from(queries)
        or (X is None and metric.provenance.hashes is None),
        where=where,
        label=label,
        has_classes=has_classes,
        columns=cards.columns,
        n_columns=cards.n_columns,
        has_pictures=bool(cards.pictures),
        queries=subjects,
        sides=sides,
        agreement=_agreement(subjects, sides) if has_classes else {},
    )


def _unlearned(metric: Metric, features: Any) -> Metric:
    """The distance that one would use on the same features with nothing to learn from."""
    if (encoding := views.encoding(metric)) is None:
        weights = views.standardised(features).feature_weights()
    else:
        weights = encoding.gains(column_moments(features).spread)
    if metric.cosine:  # It is meant for embeddings, whose features share a scale already.
        weights = np.ones(metric.n_features)
    names = metric.feature_names
    plain = Metric.from_diagonal(weights**2, cosine=metric.cosine, feature_names=names)
    return revised(plain, encoding=encoding)


def _holds_classes(rows: Table, label: str, metric: Metric) -> bool:
    layout = metric.provenance.layout
    regression = layout.regression if layout.label == label else None
    try:
        return not read_target(Cells(rows, label), regression, None).regression
    except ValueError:  # Any column can be shown, even one that nothing could be learned from.
        return False


def _agreement(
    queries: list[_ShownRow], sides: dict[str, list[list[_ShownRow]]]
) -> dict[str, float]:
    """For each side, the share of the labelled queries' matches that have their query's label."""
    same = {
        side: [
            match.label == query.label
            for query, matches in zip(queries, lists, strict=True)
            for match in matches
            if query.label and match.label
        ]
        for side, lists in sides.items()
    }
    return {side: float(np.mean(each)) for side, each in same.items()} if all(same.values()) else {}


class _RowShower:
    """Makes the cards of rows. They show the pictures, the texts, and the weightiest columns."""

    def __init__(self, metric: Metric, id: str | None, label: str | None) -> None:
        self._metric, self._id, self._label = metric, id, label
        encoding = views.encoding(metric)
        steps = {step.title: step for step in encoding.steps} if encoding else {}
        weightiest = [steps[name] for name in views.column_weights(metric) if name in steps]
        self.pictures = [step.name for step in weightiest if step.kind == "picture"]
        texts = [step.name for step in weightiest if step.kind == "text"]
        others = (step for step in weightiest if step.kind not in ("picture", "text", "vector"))
        columns = texts + [name for step in others for name in step.sources]
        self.columns = columns[:_MOST_COLUMNS]
        self.n_columns = len(columns) if encoding else metric.n_features
        self._features = [] if encoding else views.strongest(metric, _MOST_COLUMNS).tolist()
        self.columns += [views.feature_names(metric)[j] for j in self._features]

    def of_matches(
        self, index: NeighborIndex, found: Matches, queries: Table | None = None
    ) -> list[list[_ShownRow]]:
        """For each query, the cards of its matches. Given the `queries`, they have reasons."""
        exist = np.isfinite(found.distances)
        rows = index.rows(found.ids[exist])
        cards = self.of_rows(rows, found.ids[exist])
        if queries is not None and cards:
            why = views.why(self._metric, in_memory(queries[np.nonzero(exist)[0]]), in_memory(rows))
            # Where there is only one column, or a picture's path, naming it explains nothing.
            has_reasons = len(why.columns) > 1 and not self.pictures
            cards = [
                card._replace(
                    distance=readable(why.distances[j], 3), reasons=why.summary(j) * has_reasons
                )
                for j, card in enumerate(cards)
            ]
        remaining = iter(cards)
        return [list(islice(remaining, count)) for count in exist.sum(axis=1).tolist()]

    def of_rows(self, rows: Table, names: np.ndarray) -> list[_ShownRow]:
        """The cards of some rows, under these names unless their id column has others."""
        if len(rows) == 0:
            return []
        own_names, labels = _texts(rows, self._id, as_text), _texts(rows, self._label)
        if (encoding := views.encoding(self._metric)) is not None and rows.matrix is None:
            rows = encoding.select(rows)
        pictures = [_thumbnails(rows, name) for name in self.pictures]
        if self._features:
            features, _ = views.features(self._metric, as_rows(rows))
            cells = [[readable(features[i, j]) for i in range(len(rows))] for j in self._features]
        else:
            cells = [_texts(rows, name) for name in self.columns]
        return [
            _ShownRow(
                own_names[i] or as_text(name),
                labels[i],
                [each for column in pictures if isinstance(each := column[i], Thumbnail)],
                [column[i] for column in cells],
            )
            for i, name in enumerate(names)
        ]


def _texts(rows: Table, name: str | None, form: Callable[[Any], str] = readable) -> list[str]:
    """A column's cells for a person to read. Those of a column that is not there are blank."""
    if name is None or (found := find_columns([name], rows.columns)[0]) is None:
        return [""] * len(rows)
    return [form(cell) for cell in rows[found].to_list()]


def _thumbnails(rows: Table, name: str) -> list[Thumbnail | str]:
    """Each row's picture, or an empty text if it has none."""
    cells = Cells(rows, require_column("picture", name, rows.columns))
    (texts, places), paths = cells.distinct, picture_paths(cells)
    pictures = ["" if is_missing(text) else thumbnail(paths[text]) for text in texts]
    return [pictures[place] for place in places]
