"""The one place that maps work over blocks of rows, on threads or on Dask."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from nearwise._checks import check_number, is_dask

T = TypeVar("T")
R = TypeVar("R")

_BLOCK_VALUES = 2**18  # 2 MB of float64: a block's temporaries stay in cache.
_lock = threading.Lock()
_holders = 0
_limiter: Any = None


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before the search.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_count(n_jobs: int | None) -> int:
    """Threads to use. None follows BLAS, so it honours OMP_NUM_THREADS and threadpoolctl."""
    check_number("n_jobs", n_jobs, integer=True, optional=True)
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0. Use 1 for one thread, or -1 for all cores.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    if n_jobs is None and (libraries := _blas().lib_controllers):
        return max(1, min(library.num_threads for library in libraries))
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


def row_slices(n_rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` rows."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def block_rows(n_columns: int) -> int:
    """Rows in a block of dense data. It ignores the thread count, so results do too."""
    return max(256, _BLOCK_VALUES // max(n_columns, 1))


def iter_blocks(function: Callable[[T], R], items: Iterable[T], n_jobs: int | None) -> Iterator[R]:
    """Yield ``function(item)`` in order, with only a few results in memory at a time."""
    items = list(items)
    threads = min(thread_count(n_jobs), len(items))
    if threads <= 1:
        yield from map(function, items)
        return
    with serial_blas():
        pool = ThreadPoolExecutor(threads)
        try:
            running: deque[Future[R]] = deque()
            for item in items:
                running.append(pool.submit(function, item))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def map_blocks(function: Callable[[T], R], items: Iterable[T], n_jobs: int | None) -> list[R]:
    """``[function(item) for item in items]`` on threads."""
    return list(iter_blocks(function, items, n_jobs))


def reduce_rows(
    function: Callable[..., R],
    merge: Callable[[R, R], R],
    X: Any,
    *aligned: Any,
    n_jobs: int | None = None,
    size: int | None = None,
) -> R:
    """Merge ``function(X[rows], *(a[rows] for a in aligned))`` over blocks, in row order."""
    if is_dask(X):
        raise NotImplementedError
    blocks = row_slices(X.shape[0], size or block_rows(X.shape[1]))
    results = iter_blocks(lambda rows: function(*(a[rows] for a in (X, *aligned))), blocks, n_jobs)
    return functools.reduce(merge, results)
