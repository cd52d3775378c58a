"""What every search takes and gives, here or in a database. Ids come back as they were given."""

import json
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from nearwise._core.checks import listed
from nearwise._core.labels import as_column, missing

# The types that JSON lacks, with their ways to and from text. A subclass stands before its base.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "datetime64": (np.datetime64, str, np.datetime64),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "path": (PurePath, str, Path),
}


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
    column = as_column(_objects(values), n_rows, "ids")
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


def ids_to_json(ids: np.ndarray) -> bytes:
    """Ids that are objects, as a JSON list."""
    return json.dumps([_to_json(id_) for id_ in ids]).encode()


def ids_from_json(content: bytes) -> np.ndarray:
    """The ids that gave this JSON."""
    return _objects(json.loads(content, object_hook=_from_json))


def _objects(values: list[Any]) -> np.ndarray:
    # NumPy's own choice would pad text, round large integers, and spread tuples over columns.
    return np.fromiter(values, object, len(values))


def _to_json(id_: Any) -> Any:
    if isinstance(id_, str | int | float):
        return id_
    if isinstance(id_, tuple):
        return {"tuple": [_to_json(each) for each in id_list(id_)]}
    for name, (kind, to_text, from_text) in _AS_TEXT.items():
        if isinstance(id_, kind) and from_text(text := to_text(id_)) == id_:
            return {name: text}
    raise ValueError(f"The id {id_!r} cannot be saved. Use text or whole numbers as ids.")


def _from_json(tagged: dict[str, Any]) -> Any:
    ((name, value),) = tagged.items()
    return tuple(value) if name == "tuple" else _AS_TEXT[name][2](value)
