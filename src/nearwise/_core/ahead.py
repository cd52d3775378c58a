"""Sharing out a millisecond's work, which is too little to start threads for."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(function: Callable[[T], R], items: Sequence[T], threads: int) -> Iterator[R]:
    """Yield ``function(item)`` in order, while standing threads work back from the last item.

    The caller takes each item that no thread has begun, so busy threads seldom hold it up.
    """
    if threads == 1 or len(items) == 1:
        yield from map(function, items)
        return
    pool = _pool(threads - 1, os.getpid())
    futures = [pool.submit(function, item) for item in reversed(items)]
    for item in items:
        future = futures.pop()
        yield function(item) if future.cancel() else future.result()


@functools.cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(size, "nearwise")
