"""The Dask graphs behind `blocks`. Import it only once a Dask array has been seen.

Nothing is scattered from the client, so every piece can be computed again if its worker dies.
"""

import functools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

# The results that one task merges. More make fewer tasks, which each need more memory.
_FAN_IN = 8
# In bytes. Larger chunks make fewer tasks, and take more of a worker's memory.
_LARGEST_CHUNK = 2**27


def by_rows(X: Any) -> Any:
    """`X` in chunks of whole rows, with known sizes."""
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()  # It works in place, and the array is the caller's.
    if X.ndim == 2 and len(X.chunks[1]) > 1:
        most = max(1, _LARGEST_CHUNK // (X.shape[1] * X.dtype.itemsize))
        X = X.rechunk({0: most, 1: -1} if max(X.chunks[0]) > most else {1: -1})
    return X


def map_chunks(function: Callable[[Any, int], Any], X: Any, n_columns: int, dtype: Any) -> Any:
    """A lazy array of ``function(chunk, number of its first row)``."""
    X = by_rows(X)
    starts = np.cumsum((0, *X.chunks[0][:-1]))
    return da.map_blocks(
        functools.partial(_call_at, function),
        X,
        da.from_array(starts[:, None], chunks=1),
        chunks=(X.chunks[0], (n_columns,)),
        meta=np.empty((0, 0), dtype),
        # A random name: hashing the function would pickle all that it holds.
        name=f"nearwise-rows-{uuid.uuid4().hex}",
    )


def _call_at(function: Callable[[Any, int], Any], chunk: Any, start: np.ndarray) -> Any:
    return function(chunk, int(start[0, 0]))


def reduce_chunks(
    function: Callable[..., Any], merge: Callable[..., Any], X: Any, aligned: Sequence[Any]
) -> Any:
    """Merge ``function(chunk, *aligned chunks)`` on the workers; only the result travels."""
    X = by_rows(X)
    columns = [_pieces(array, X.chunks[0]) for array in (X, *aligned)]
    task = _task(function)
    parts = [task(*row) for size, *row in zip(X.chunks[0], *columns, strict=True) if size]
    return merge_tasks(merge, parts)


def _pieces(array: Any, sizes: tuple[int, ...]) -> list[Any]:
    if isinstance(array, da.Array):
        array = by_rows(array)
        array = array if array.chunks[0] == sizes else array.rechunk({0: sizes})
        # Unoptimised, so that arrays with a common source read it once.
        return list(array.to_delayed(optimize_graph=False).ravel())
    ends = np.cumsum(sizes)
    return [array[end - size : end] for size, end in zip(sizes, ends, strict=True)]


def _task(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like ``delayed(function)``, but one copy of the function serves all its calls."""
    shared = dask.delayed(_Opaque(function), pure=False, traverse=False)
    return functools.partial(dask.delayed(_call, pure=False), shared)


class _Opaque:
    """Keeps Dask from looking inside a value for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(function: _Opaque, *arguments: Any) -> Any:
    return function.value(*(a.value if isinstance(a, _Opaque) else a for a in arguments))


def merge_tasks(merge: Callable[..., Any], parts: list[Any]) -> Any:
    """Compute the parts and merge them in order, as a tree."""
    task = _task(functools.partial(_fold, merge))
    while len(parts) > 1:
        parts = [task(*parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    return parts[0].compute()


def _fold(merge: Callable[..., Any], *parts: Any) -> Any:
    return functools.reduce(merge, parts)


def hold_groups(
    pack: Callable[..., Any], X: Any, groups: list[np.ndarray], extras: list[Any]
) -> list[Any]:
    """Bring each group of rows to one worker, and keep ``pack(rows, extra)`` there."""
    sizes = tuple(len(rows) for rows in groups)
    taken = by_rows(X)[np.concatenate(groups)].rechunk((sizes, -1))
    task = _task(pack)
    held = [
        task(rows, _Opaque(extra))
        for rows, extra in zip(_pieces(taken, sizes), extras, strict=True)
    ]
    return list(dask.persist(*held))


def call_each(function: Callable[..., Any], held: list[Any], *extras: Sequence[Any]) -> list[Any]:
    """A task ``function(group, *its extras)`` for each held group."""
    task = _task(function)
    return [task(group, *map(_Opaque, own)) for group, *own in zip(held, *extras, strict=True)]


def call_on(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """A task ``function(item)`` for each small item."""
    return call_each(function, [_Opaque(item) for item in items])


def compute(tasks: list[Any]) -> list[Any]:
    """The tasks' results, on the client."""
    return list(dask.compute(*tasks))
