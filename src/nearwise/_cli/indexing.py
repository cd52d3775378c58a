"""Between files and `NeighborIndex`: the rows that it takes, and ids as people type them."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import nearwise as nw


def is_index(path: str) -> bool:
    """Whether a path is a saved index, and not some other folder."""
    listing = Path(path) / "index.json"
    return listing.is_file() and b'"nearwise-index"' in listing.read_bytes()


def whole_rows(data: Any, metric: Any) -> Any:
    """A data set as one table: what the metric takes, with all of the file's columns to filter."""
    if data.X is data.table:
        return data.table
    return replace(data.table, matrix=metric.encode(data.X))


def refuse_blanking(data: Any) -> None:
    """Saved rows and later queries must be read alike, so neither may lose a column."""
    if data.X is not data.table and getattr(data.X, "columns", None) == data.table.columns:
        raise ValueError(
            "A saved index uses all of its metric's columns. To leave one out, fit with --ignore, "
            "or search the metric and the file in place of an index."
        )


def typed_ids(index: Any, texts: list[str]) -> list[Any]:
    """The index's ids that are written so, whatever their type. Other texts stay as they are."""
    if not texts:
        return []
    known = {str(id_): id_ for id_ in index.ids.tolist()}
    return [known.get(text, text) for text in map(str.strip, texts)]


class FileRows:
    """A file's rows, to search among or for. Their keys are positions, as its ids may repeat."""

    def __init__(self, data: Any, metric: Any) -> None:
        self._data, self._metric = data, metric

    @cached_property
    def index(self) -> Any:
        return nw.NeighborIndex(self._metric, self._whole)

    @cached_property
    def _whole(self) -> Any:
        return whole_rows(self._data, self._metric)

    def everyone(self) -> Any:
        import numpy as np

        return np.arange(len(self._data))

    def find(self, texts: list[str]) -> Any:
        return self._data.find(texts) if texts else self.everyone()[:0]

    def names(self, keys: Any) -> Any:
        return self._data.ids[keys]

    def whole(self, keys: Any) -> Any:
        """Some rows as an index takes them."""
        return self._whole[keys]

    def X(self, keys: Any) -> Any:
        """Some rows as the metric explains them."""
        return self._data.X[keys]

    def labels(self, keys: Any) -> dict[str, Any]:
        label = self._data.label
        return {} if label is None else {label: self._data.table[keys].texts(label)}


class SavedRows:
    """The same for the rows of a saved index, whose keys are its ids."""

    def __init__(self, index: Any, label: str | None) -> None:
        self.index, self._label = index, None
        if label is not None:
            table = index.rows([])
            try:
                self._label = table[label].name
            except ValueError as error:
                raise ValueError(str(error).replace("key=", "label=", 1)) from None
        elif usual := index.metric.info.get("table", {}).get("label"):
            with suppress(ValueError):  # These rows may lack the column that was learned from.
                self._label = index.rows([])[usual].name

    def everyone(self) -> Any:
        return self.index.ids

    def find(self, texts: list[str]) -> Any:
        import numpy as np

        return np.fromiter(typed_ids(self.index, texts), object, len(texts))

    def names(self, keys: Any) -> Any:
        return keys

    def X(self, keys: Any) -> Any:
        rows = self.index.rows(keys)
        return rows if rows.matrix is None else rows.matrix

    def labels(self, keys: Any) -> dict[str, Any]:
        label = self._label
        return {} if label is None else {label: self.index.rows(keys).texts(label)}
