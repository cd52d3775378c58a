"""Labels that stay on the workers, so that the client's memory does not grow with the rows."""

from functools import partial
from typing import Any

import numpy as np

from nearwise._core.blocks import reduce_rows
from nearwise._core.labels import as_column, encode, missing


def encode_lazily(y: Any, n_rows: int) -> tuple[np.ndarray, Any]:
    """As `encode`, for a Dask array: the sorted classes, and a lazy array of places among them."""
    from nearwise._core.dask_graphs import by_rows

    y = by_rows(y)
    y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    as_column(np.broadcast_to(0, y.shape), n_rows)  # Checks the shape without reading anything.
    numbers = y.map_blocks(_row_numbers, meta=np.empty(0, np.int64))
    classes = reduce_rows(_classes, _union, y, numbers, size=2**20)
    dtype = np.min_scalar_type(-len(classes))
    return classes, y.map_blocks(partial(_places, classes, dtype), meta=np.empty(0, dtype))


def _row_numbers(chunk: Any, block_info: Any = None) -> np.ndarray:
    return np.arange(*block_info[0]["array-location"][0])


def _classes(labels: Any, rows: np.ndarray) -> np.ndarray:
    labels = np.asarray(labels)
    if (bad := ~np.isfinite(labels) if labels.dtype.kind == "f" else missing(labels)).any():
        raise ValueError(
            f"y contains NaN, infinity or a missing value at row {rows[bad.argmax()]}. "
            "Drop such rows, or pass them as X_unlabeled."
        )
    return encode(labels)[0]


def _union(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return encode(np.concatenate([a, b]))[0]


def _places(classes: np.ndarray, dtype: Any, labels: Any) -> np.ndarray:
    return np.searchsorted(classes, np.asarray(labels)).astype(dtype)
