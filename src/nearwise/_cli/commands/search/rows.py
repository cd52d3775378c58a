"""The rows that a search is among or for: those of a file, of a saved index, or typed in.

Each kind has its own keys for its rows, and the same methods for turning keys into names and cells.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

import nearwise as nw
from nearwise._cli.options import typed_ids


class FileRows:
    """A file's rows, to search among or for. Their keys are places from 1, as ids may repeat."""

    def __init__(self, data: Any, target: Any) -> None:
        """`target` is the metric, or the saved index that these rows are queries for."""
        self._data, self._target = data, target
        self._whole = data.rows_for(target)
        self.id, self.label = data.id, data.label

    @cached_property
    def index(self) -> Any:
        return nw.NeighborIndex(self._target, self._whole, ids=range(1, len(self._data) + 1))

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
    """The rows of a saved index, whose keys are its ids."""

    def __init__(self, index: Any, label: str | None) -> None:
        self.index, self.id, self.label = index, index.id_column, None
        if label is not None:
            self.label = index.rows([]).find(label, "label")
        elif usual := index.metric.provenance.layout.label:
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
    """Texts that were typed as queries, whose keys are their positions."""

    def __init__(self, texts: list[str], metric: Any) -> None:
        import numpy as np
        import polars as pl

        kinds = {} if metric.schema is None else metric.schema.kinds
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
