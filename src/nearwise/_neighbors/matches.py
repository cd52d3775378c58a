"""What every search takes and gives, in this library or in a database."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.checks import listed
from nearwise._core.labels import as_column, missing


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
    # As objects, since NumPy would pad text to one width and round large integers among others.
    column = as_column(
        np.array(ids, object) if isinstance(ids, list | tuple) else ids, n_rows, "ids"
    )
    if (absent := missing(column)).any():
        raise ValueError(f"The id of row {absent.argmax()} is missing. Give each row an id.")
    values = [id_.item() if isinstance(id_, np.generic) else id_ for id_ in column.tolist()]
    if len(set(values)) < n_rows:
        repeated = [value for value, count in Counter(values).items() if count > 1]
        raise ValueError(f"These ids occur more than once: {listed(repeated)}. Make them unique.")
    whole = all(type(value) is int and -(2**63) <= value < 2**63 for value in values)
    return np.array(values, dtype=np.int64 if whole else object)
