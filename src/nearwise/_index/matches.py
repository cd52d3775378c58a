"""What every search takes and gives, here or in a database. Ids come back as they were given."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.checks import listed
from nearwise._core.labels import as_column, missing
from nearwise.tables._text import as_text


class Matches(NamedTuple):
    """One row for each query, nearest first.

    Where a query has too few candidates, the distance is infinite and the id is −1, or None if
    ids are not integers.
    """

    ids: np.ndarray
    distances: np.ndarray


def as_ids(ids: Any, n_rows: int, first: int = 0) -> np.ndarray:
    """Distinct ids, as int64 or else as objects. By default rows are numbered from `first`."""
    if ids is None:
        return np.arange(first, first + n_rows, dtype=np.int64)
    values = id_list(ids)
    column = as_column(as_objects(values), n_rows, "ids")
    whole = all(type(value) is int and -(2**63) <= value < 2**63 for value in values)
    if not whole and (absent := missing(column)).any():
        raise ValueError(f"The id of row {absent.argmax()} is missing. Give each row an id.")
    if len(set(values)) < n_rows:
        repeated = [value for value, count in Counter(values).items() if count > 1]
        raise ValueError(f"These ids occur more than once: {listed(repeated)}. Make them unique.")
    return column.astype(np.int64) if whole else column


def id_list(ids: Any) -> list[Any]:
    """One id, or any sequence of them, as a list of Python's own values."""
    if isinstance(ids, str | bytes) or not hasattr(ids, "__iter__"):
        ids = [ids]
    elif hasattr(ids, "to_list") or hasattr(ids, "to_pylist"):
        ids = ids.to_list() if hasattr(ids, "to_list") else ids.to_pylist()
    elif hasattr(ids, "__array__") or (isinstance(ids, list) and ids and type(ids[0]) is list):
        ids = as_column(np.array(ids, object) if isinstance(ids, list) else ids, None, "ids")
        if ids.dtype.kind not in "mMO":
            return ids.tolist()
    # Python has no type for NumPy's finest times, and `item` would turn them into integers.
    plain = (np.number, np.bool_, np.character)
    return [
        id_.item() if isinstance(id_, plain) and not isinstance(id_, np.timedelta64) else id_
        for id_ in ids
    ]


def ids_written_as(texts: Iterable[str], owner: Any, example: Any = None) -> list[Any]:
    """The ids of `owner` that are written so, whatever their type. Other texts stay as they are.

    An `example` of its ids that is text or a whole number saves a search through all of them.
    """
    texts = [text.strip() for text in texts]
    if type(example) is str:
        return texts
    ids = [int(text) if text.isdecimal() and text not in owner else text for text in texts]
    if type(example) is int or all(id_ in owner for id_ in ids):
        return ids
    known = {str(id_): id_ for id_ in owner.ids.tolist()}
    return [known.get(text, text) for text in texts]


def ids_like(ids: Any, known: Any) -> list[Any]:
    """A column's ids as text if the `known` id is text, and as whole numbers if it is one.

    Row 7 is then one row, whether it comes from CSV, Parquet or JSON.
    """
    ids = id_list(ids)
    if type(known) is str:
        return [(as_text(id_) or None) if type(id_) in (int, float) else id_ for id_ in ids]
    if type(known) is int:
        are_whole = (
            isinstance(id_, str | float) and re.fullmatch(r"-?\d+", as_text(id_)) for id_ in ids
        )
        return [int(id_) if whole else id_ for id_, whole in zip(ids, are_whole, strict=True)]
    return ids


def as_objects(values: list[Any]) -> np.ndarray:
    """An array of the very values. NumPy's own would pad text, round integers and split tuples."""
    return np.fromiter(values, object, len(values))
