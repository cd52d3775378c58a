"""The rows that a search is among or for: those of a file, of a saved index, or typed in."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import nearwise as nw


@dataclass(frozen=True, eq=False)
class KeyedRows:
    """Some rows under `keys`: an index's ids, or else places from 1, since a file's ids may repeat.

    Each function takes an array of keys, except `find`, which turns typed ids into one.
    """

    keys: Callable[[], Any]
    find: Callable[[list[str]], Any]
    names: Callable[[Any], Any]
    whole: Callable[[Any], Any]  # With every column, as an index takes them.
    compared: Callable[[Any], Any]  # As the metric explains them, with ignored columns blank.
    id: str | None = None
    label: str | None = None
    # Whoever types a text wants to read the texts that match it.
    columns_to_show: tuple[str, ...] = ()


def kept_as_text(saved: "nw.NeighborIndex | nw.Deduplicator") -> list[str]:
    """The columns of an index or of entities that a new file must keep as typed, such as 3.10."""
    return [column.name for column in saved.schema.columns if column.kind in ("text", "category")]


def file_rows(data: "nw.io.Dataset", target: "nw.Metric | nw.NeighborIndex") -> KeyedRows:
    """A file's rows. `target` is the metric, or the saved index that they are queries for."""
    import numpy as np

    whole = data.rows_for(target)
    return KeyedRows(
        keys=lambda: np.arange(len(data)) + 1,
        find=lambda texts: data.find(texts) + 1,
        names=lambda keys: data.ids[keys - 1],
        whole=lambda keys: whole[keys - 1],
        compared=lambda keys: data.X[keys - 1],
        id=data.id,
        label=data.label,
    )


def saved_rows(index: "nw.NeighborIndex", label: str | None) -> KeyedRows:
    """The rows of a saved index."""
    import numpy as np

    if label is not None:
        label = index.rows([]).find(label, "label")
    elif usual := index.metric.provenance.layout.label:
        with suppress(ValueError):  # These rows may lack the column that was learned from.
            label = index.rows([])[usual].name
    return KeyedRows(
        keys=lambda: index.ids,
        find=lambda texts: np.fromiter(index.ids_written_as(texts), object),
        names=lambda keys: keys,
        whole=index.rows,
        compared=index.rows,
        id=index.id_column,
        label=label,
    )


def typed_rows(texts: list[str], metric: "nw.Metric") -> KeyedRows:
    """Texts that were typed as queries, each of which is its own name."""
    import numpy as np
    import polars as pl

    kinds = {} if metric.schema is None else metric.schema.kinds
    if "text" not in kinds.values():
        raise ValueError("--text needs a metric that was learned from text. Give a file.")
    if others := [name for name, kind in kinds.items() if kind != "text"]:
        raise ValueError(
            f"The metric also compares {others[0]!r}, which --text cannot give. Put the query "
            "in a file with the metric's columns."
        )
    if not all(map(str.strip, texts)):
        raise ValueError("--text is empty. Type the words to search for.")
    places = np.arange(len(texts)) + 1
    table = nw.io.Table(pl.DataFrame(dict.fromkeys(kinds, texts)), places)
    return KeyedRows(
        keys=lambda: places,
        find=lambda _: places,
        names=lambda keys: np.array(texts, object)[keys - 1],
        whole=lambda keys: table[keys - 1],
        compared=lambda keys: table[keys - 1],
        columns_to_show=tuple(kinds),
    )
