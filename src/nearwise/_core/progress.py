"""Progress of long fits: solvers report it, and `verbose` decides where it goes."""

import sys
import time
from collections.abc import Callable

Progress = Callable[[int, float], None]
"""Called with the number of steps done and the current value of what is being minimised."""

_SECONDS_BETWEEN_LINES = 0.5


def silent(step: int, value: float) -> None:
    """Ignore progress."""


def reporter(verbose: bool | int, name: str) -> Progress:
    """A `Progress` that writes to standard error if `verbose`, at most twice a second."""
    if not verbose:
        return silent
    started = time.monotonic()
    shown = -float("inf")

    def report(step: int, value: float) -> None:
        nonlocal shown
        now = time.monotonic()
        if now - shown >= _SECONDS_BETWEEN_LINES:
            shown = now
            line = f"{name}: step {step}, loss {value:.6g}, {now - started:.1f} s"
            print(line, file=sys.stderr, flush=True)

    return report
