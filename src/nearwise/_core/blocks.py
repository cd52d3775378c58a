"""The one place that maps work over blocks of rows, on threads or on Dask."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from nearwise._core.checks import as_matrix, check_finite, check_number, is_dask
from nearwise._core.memory import ensure_fits
from nearwise._core.threads import share

T = TypeVar("T")
R = TypeVar("R")

_BLOCK_VALUES = 2**18  # 2 MB of float64: a block's temporaries stay in cache.
# Small batches share a Dask task up to this many rows, which saves the scheduler's overhead, as
# long as that leaves enough tasks to keep the workers busy.
_TASK_ROWS = 2**17
_FEWEST_TASKS = 16
_lock = threading.Lock()
_holders = 0
_limiter: Any = None
# What n_jobs=None means while BLAS is held to one thread.
_granted = ContextVar[int | None]("granted", default=None)


def _blas() -> Any:
    """The BLAS libraries that are loaded. SciPy brings its own, which a search does not need."""
    return _find_blas("scipy.linalg._fblas" in sys.modules)


@functools.cache
def _find_blas(has_scipy: bool) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_count(n_jobs: int | None) -> int:
    """Threads to use. None follows BLAS, so it honours OMP_NUM_THREADS and threadpoolctl."""
    check_number("n_jobs", n_jobs, integer=True, optional=True)
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0. Use 1 for one thread, or -1 for all cores.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    if n_jobs is None and (granted := _granted.get()):
        return granted
    if n_jobs is None and (libraries := _blas().lib_controllers):
        # The most, since some packages load a BLAS of their own that has no threads.
        return max(1, *(library.num_threads for library in libraries))
    if n_jobs is None and (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(1, int(asked))  # threadpoolctl cannot see Apple's BLAS, Accelerate.
    from joblib import cpu_count

    return max(1, cpu_count() + 1 + (n_jobs or -1))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last to leave restores it."""
    global _holders, _limiter
    with _lock:
        if _holders == 0:
            _limiter = _blas().limit(limits=1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limiter.restore_original_limits()


@contextmanager
def block_threads(n_jobs: int | None) -> Iterator[None]:
    """Give all threads to the blocks, and none to BLAS.

    NumPy and SciPy each bring a BLAS whose idle threads spin. In a loop of small products they
    fight each other and the blocks for the cores, and make a fit several times slower.
    """
    import scipy.linalg  # noqa: F401  A BLAS that was loaded later would escape the limit.

    before = _granted.set(thread_count(n_jobs))
    try:
        with serial_blas():
            yield
    finally:
        _granted.reset(before)


def row_slices(n_rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` rows."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def block_rows(n_columns: int) -> int:
    """Rows in a block of dense data. It ignores the thread count, so results do too."""
    return max(256, _BLOCK_VALUES // max(n_columns, 1))


def iter_blocks(
    function: Callable[[T], R], items: Iterable[T], n_jobs: int | None, ahead: int = 2
) -> Iterator[R]:
    """Yield ``function(item)`` in order, with about `ahead` results a thread in memory at a time.

    BLAS rounds differently on different numbers of threads. It is therefore held to one even
    when the blocks run in turn, so that `n_jobs` changes no bit of any result.
    """
    items, threads = list(items), thread_count(n_jobs)
    if len(items) <= 1:  # One block runs alike for every n_jobs, so BLAS may keep its threads.
        yield from map(function, items)
        return
    with serial_blas():
        yield from share(function, items, threads, ahead * threads)


def map_blocks(function: Callable[[T], R], items: Iterable[T], n_jobs: int | None) -> list[R]:
    """``[function(item) for item in items]`` on threads."""
    return list(iter_blocks(function, items, n_jobs, ahead=16))


def run_both(
    first: Callable[[], T], second: Callable[[], R], n_jobs: int | None = None
) -> tuple[T, R]:
    """The results of two independent steps of a fit, on two threads if it has them."""
    steps: list[Callable[[], Any]] = [first, second]
    one, other = map_blocks(lambda step: step(), steps, n_jobs)
    return one, other


def reduce_rows(
    function: Callable[..., R],
    merge: Callable[[R, R], R],
    X: Any,
    *aligned: Any,
    n_jobs: int | None = None,
    size: int | None = None,
) -> R:
    """Merge ``function(X[rows], *(a[rows] for a in aligned))`` over blocks, in row order.

    On a Dask array each chunk is reduced the same way where it lies, and `aligned` may be Dask too.
    """
    if is_dask(X):
        from nearwise._core import dask_graphs

        local = functools.partial(reduce_rows, function, merge, n_jobs=1, size=size)
        return dask_graphs.reduce_chunks(functools.partial(_in_task, local), merge, X, aligned)
    blocks = row_slices(X.shape[0], size or block_rows(X.shape[1]))
    results = iter_blocks(lambda rows: function(*(a[rows] for a in (X, *aligned))), blocks, n_jobs)
    return functools.reduce(merge, results)


def _in_task(function: Callable[..., R], *arguments: Any) -> R:
    with block_threads(1):  # Dask already runs a task on every core.
        return function(*arguments)


def checked_rows(X: Any, name: str = "X", columns: Sequence[str] | None = None) -> Any:
    """A Dask array in chunks of whole rows, which refuses NaN and infinity as it is read.

    Checking on the way saves a pass over data that may have to be fetched or generated again.
    """
    from nearwise._core import dask_graphs

    X = dask_graphs.by_rows(X)
    return dask_graphs.map_chunks(
        functools.partial(_checked, name, columns), X, X.shape[1], X.dtype
    )


def _checked(name: str, columns: Sequence[str] | None, chunk: Any, first_row: int) -> Any:
    chunk = as_matrix(chunk, name, finite=False)
    check_finite(chunk, name, columns, first_row)
    return chunk


def map_rows(
    function: Callable[[Any], np.ndarray],
    X: Any,
    *,
    n_columns: int,
    dtype: Any = np.float64,
    n_jobs: int | None = None,
) -> Any:
    """Stack the dense ``function(X[rows])`` over blocks; for a Dask array, lazily."""
    if is_dask(X):
        from nearwise._core import dask_graphs

        X = dask_graphs.by_rows(X)
        local = functools.partial(map_rows, function, n_columns=n_columns, dtype=dtype, n_jobs=1)
        return dask_graphs.map_chunks(lambda chunk, _: _in_task(local, chunk), X, n_columns, dtype)
    stacked = np.empty((X.shape[0], n_columns), dtype)

    def fill(rows: slice) -> None:
        stacked[rows] = function(X[rows])

    map_blocks(fill, row_slices(X.shape[0], block_rows(X.shape[1])), n_jobs)
    return stacked


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """``X[rows]`` in memory. Only those rows of a Dask array reach the client."""
    return X[rows].compute() if is_dask(X) else X[rows]


def mentioned_rows(X: Any, pairs: np.ndarray) -> tuple[Any, np.ndarray]:
    """Rows in memory, and the `pairs` as positions among them. Only a Dask array is cut down."""
    if not is_dask(X):
        return X, pairs
    used, places = np.unique(pairs, return_inverse=True)
    ensure_fits(16 * len(used) * X.shape[1], "Fetching the paired rows", "Use fewer pairs.")
    return take_rows(X, used), places.reshape(pairs.shape)


def blocks_in_memory(X: Any, size: int) -> Iterator[Any]:
    """The rows in order and in memory, `size` at a time, or about a chunk of a Dask array."""
    if not is_dask(X):
        return (X[rows] for rows in row_slices(X.shape[0], size))
    return (X[rows].compute() for rows in row_slices(X.shape[0], max(*X.chunks[0], 1)))


class Batches:
    """Sets of rows that are gathered once and worked on many times, on threads or on Dask.

    A function is called as ``function(X[rows], *(a[rows] for a in aligned))`` for each set. The
    rows of a Dask array stay on the workers; `aligned` arrays are in memory.
    """

    def __init__(self, X: Any, rows: Sequence[np.ndarray], *aligned: np.ndarray) -> None:
        self._remote = is_dask(X)
        others = [tuple(array[batch] for array in aligned) for batch in rows]
        if not self._remote:
            self._groups = [[(X[batch], *rest)] for batch, rest in zip(rows, others, strict=True)]
            self._slices = row_slices(len(rows), 1)
            return
        from nearwise._core import dask_graphs

        # Small batches share a task, since the scheduler charges by the task.
        per_task = max(1, min(_TASK_ROWS // max(map(len, rows)), len(rows) // _FEWEST_TASKS))
        self._slices = row_slices(len(rows), per_task)
        self._groups = dask_graphs.hold_groups(
            _split_group,
            X,
            [np.concatenate(rows[part]) for part in self._slices],
            [([len(batch) for batch in rows[part]], others[part]) for part in self._slices],
        )

    def map(
        self, function: Callable[..., R], n_jobs: int | None = None, *, each: Sequence[Any] = ()
    ) -> list[R]:
        """Each batch's result. `each` may give one more argument for each batch."""
        extras = [each[part] for part in self._slices]
        run = functools.partial(_map_group, function)
        if self._remote:
            from nearwise._core import dask_graphs

            tasks = dask_graphs.call_each(functools.partial(_in_task, run), self._groups, extras)
            results = dask_graphs.compute(tasks)
        else:
            results = map_blocks(
                lambda both: run(*both), zip(self._groups, extras, strict=True), n_jobs
            )
        return [result for group in results for result in group]

    def reduce(
        self, function: Callable[..., R], merge: Callable[[R, R], R], n_jobs: int | None = None
    ) -> R:
        """The batches' results, merged in order."""

        def run(group: list[tuple[Any, ...]]) -> R:
            return functools.reduce(merge, (function(*batch) for batch in group))

        if not self._remote:
            return functools.reduce(merge, iter_blocks(run, self._groups, n_jobs))
        from nearwise._core import dask_graphs

        tasks = dask_graphs.call_each(functools.partial(_in_task, run), self._groups)
        return dask_graphs.merge_tasks(merge, tasks)


def _split_group(X: Any, layout: tuple[list[int], list[tuple[Any, ...]]]) -> list[tuple[Any, ...]]:
    sizes, others = layout
    ends = np.cumsum(sizes)
    return [
        (X[end - size : end], *rest) for size, end, rest in zip(sizes, ends, others, strict=True)
    ]


def _map_group(
    function: Callable[..., R], group: list[tuple[Any, ...]], each: Sequence[Any]
) -> list[R]:
    return [function(*batch, *each[at : at + 1]) for at, batch in enumerate(group)]
