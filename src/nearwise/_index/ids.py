"""The ids of one part of an index. Reading or finding a few of them never touches the rest."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

import numpy as np

from nearwise._index.matches import as_objects, id_list
from nearwise.exceptions import MetricFileError

_LONGEST = 4096  # In a file, every id takes the room of the longest.
_JSON = json.JSONEncoder(ensure_ascii=False)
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


class Ids:
    """Ids as int64 or as objects. In a file, each object is its JSON, in an array of bytes.

    Numbers and bytes are found by bisection, in the `order` that sorts them.
    """

    def __init__(self, values: np.ndarray, order: np.ndarray | None = None) -> None:
        self.values, self.order = values, order
        self.are_integers = values.dtype == np.int64
        if values.dtype == object:
            self._positions = _positions_of(values)
        elif order is None:
            self.order = np.argsort(values, kind="stable")

    def at(self, positions: Any) -> np.ndarray:
        """The ids at these positions."""
        values = self.values[positions]
        if values.dtype.kind != "S":
            return values
        try:
            ids = json.loads(b"[%b]" % b",".join(values.tolist()), object_hook=_from_json)
            return as_objects(ids).reshape(len(values))
        except (ArithmeticError, LookupError, TypeError, ValueError):
            raise MetricFileError("The index's ids are damaged. Build it again.") from None

    def find(self, ids: list[Any]) -> np.ndarray:
        """The position of each id, or −1."""
        if self.are_integers:
            valid = np.array([_is_int64(id_) for id_ in ids], bool)
            keys = np.array([id_ if ok else 0 for id_, ok in zip(ids, valid, strict=True)], "i8")
        elif self.order is not None and all(type(id_) is str for id_ in ids):
            # Other types can be equal and yet differ as JSON, as 1 and 1.0 do.
            texts = [_encoded(id_) for id_ in ids]
            valid = np.array([len(text) <= self.values.itemsize for text in texts], bool)
            keys = np.array(texts, self.values.dtype)
        else:
            return np.array([self._positions.get(id_, -1) for id_ in ids], np.int64)
        assert self.order is not None
        found = self.order.take(self.values.searchsorted(keys, sorter=self.order), mode="clip")
        return np.where(valid & (self.values[found] == keys), found, -1)

    def as_saved(self) -> Ids:
        """The same ids in the form that a file holds."""
        return self._as_bytes if self.values.dtype == object else self

    @cached_property
    def _as_bytes(self) -> Ids:
        texts = [_encoded(id_) for id_ in self.values]
        if (longest := max(map(len, texts))) > _LONGEST:
            raise ValueError(
                f"An id of {longest:,} bytes cannot be saved: the limit is {_LONGEST:,}. Use "
                "shorter ids."
            )
        return Ids(np.array(texts))

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return _positions_of(self.at(slice(None)))


def _positions_of(ids: np.ndarray) -> dict[Any, int]:
    return dict(zip(ids, range(len(ids)), strict=True))


def _is_int64(id_: Any) -> bool:
    return isinstance(id_, int | float) and -(2**63) <= id_ < 2**63 and id_ == int(id_)


def _encoded(id_: Any) -> bytes:
    return _JSON.encode(_to_json(id_)).encode(errors="surrogatepass")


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
