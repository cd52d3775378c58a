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
    if _has_all_columns(data) and data.X.frame.equals(data.table.frame):
        return data.table
    return replace(data.table, matrix=metric.encode(data.X))


def refuse_blanking(data: Any) -> None:
    """Saved rows and later queries must be read alike, so neither may lose a column."""
    if _has_all_columns(data) and not data.X.frame.equals(data.table.frame):
        raise ValueError(
            "A saved index uses all of its metric's columns. To leave one out, fit with --ignore, "
            "or search the metric and the file in place of an index."
        )


def _has_all_columns(data: Any) -> bool:
    """Whether the metric takes the file's table, and finds its own columns there."""
    return bool(getattr(data.X, "columns", None) == data.table.columns)


def typed_ids(index: Any, texts: list[str]) -> list[Any]:
    """The index's ids that are written so, whatever their type. Other texts stay as they are."""
    texts = [text.strip() for text in texts]
    ids = [int(text) if text.isdecimal() and text not in index else text for text in texts]
    if all(id_ in index for id_ in ids):  # Text and numbers are found without reading every id.
        return ids
    known = {str(id_): id_ for id_ in index.ids.tolist()}
    return [known.get(text, text) for text in texts]


class FileRows:
    """A file's rows, to search among or for. Their keys are places from 1, as ids may repeat."""

    def __init__(self, data: Any, metric: Any) -> None:
        self._data, self._metric = data, metric
        self.id, self.label = data.id, data.label

    @cached_property
    def index(self) -> Any:
        return nw.NeighborIndex(self._metric, self._whole, ids=range(1, len(self._data) + 1))

    @cached_property
    def _whole(self) -> Any:
        return whole_rows(self._data, self._metric)

    def everyone(self) -> Any:
        import numpy as np

        return np.arange(len(self._data)) + 1

    def find(self, texts: list[str]) -> Any:
        return self._data.find(texts) + 1

    def names(self, keys: Any) -> Any:
        return self._data.ids[keys - 1]

    def whole(self, keys: Any) -> Any:
        """Some rows as an index takes them."""
        return self._whole[keys - 1]

    def X(self, keys: Any) -> Any:
        """Some rows as the metric explains them."""
        return self._data.X[keys - 1]

    def cells(self, keys: Any, columns: list[str]) -> dict[str, Any]:
        return _texts(self._data.table[keys - 1], columns) if columns else {}


class SavedRows:
    """The same for the rows of a saved index, whose keys are its ids."""

    def __init__(self, index: Any, label: str | None) -> None:
        self.index, self.id, self.label = index, index.id_column, None
        if label is not None:
            table = index.rows([])
            try:
                self.label = table[label].name
            except ValueError as error:
                raise ValueError(str(error).replace("key=", "label=", 1)) from None
        elif usual := index.metric.info.get("table", {}).get("label"):
            with suppress(ValueError):  # These rows may lack the column that was learned from.
                self.label = index.rows([])[usual].name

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

    def cells(self, keys: Any, columns: list[str]) -> dict[str, Any]:
        return _texts(self.index.rows(keys), columns) if columns else {}


class TypedRows:
    """The same for texts that were typed as queries, whose keys are their positions."""

    def __init__(self, texts: list[str], metric: Any) -> None:
        import numpy as np
        import polars as pl

        kinds = {} if metric.encoder is None else metric.encoder.kinds_
        self.columns = [name for name in kinds if kinds[name] == "text"]
        if not self.columns:
            raise ValueError("--text needs a metric that was learned from text. Give a file.")
        if others := [name for name in kinds if name not in self.columns]:
            raise ValueError(
                f"The metric also compares {others[0]!r}, which --text cannot give. Put the query "
                "in a file with the metric's columns."
            )
        if not all(map(str.strip, texts)):
            raise ValueError("--text is empty. Type the words to search for.")
        self._texts = np.array(texts, object)
        frame = pl.DataFrame(dict.fromkeys(self.columns, texts))
        self._table = nw.io.Table(frame, self.everyone() + 1)

    def everyone(self) -> Any:
        import numpy as np

        return np.arange(len(self._texts))

    def names(self, keys: Any) -> Any:
        return self._texts[keys]

    def whole(self, keys: Any) -> Any:
        return self._table[keys]

    X = whole


def _texts(table: Any, columns: list[str]) -> dict[str, Any]:
    return {name: table.texts(table[name].name) for name in columns}
