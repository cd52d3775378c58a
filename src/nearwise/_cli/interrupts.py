"""Ctrl-C: immediate while computing, and tidy while a file is being written."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


def stop_at_once() -> AbstractContextManager[None]:
    """Let the system end the process: Python would wait for a LAPACK call to return."""
    return _handled(signal.SIG_DFL, signal.SIGINT)


def unwind_first() -> AbstractContextManager[None]:
    """Stop by an exception, so that a half-written file is removed."""
    return _handled(_leave, signal.SIGINT, signal.SIGTERM)


def _leave(number: int, frame: Any) -> None:
    raise SystemExit(128 + number)  # The status that a shell gives a process killed by a signal.


@contextmanager
def _handled(handler: Any, *signals: signal.Signals) -> Iterator[None]:
    before = {}
    # Python lets only the main thread set a handler.
    if threading.current_thread() is threading.main_thread():
        for number in signals:
            # A background job ignores Ctrl-C, and must go on ignoring it.
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                before[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
