"""Refusing work that cannot fit in memory, before it starts."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from nearwise._core.messages import Message
from nearwise.exceptions import TooLargeError

# Smaller requests are not checked, since asking the system would cost more than the work.
_ALWAYS_FITS = 32 * 2**20
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def available_bytes() -> float:
    """What this process may still allocate: the least that any known limit leaves."""
    import psutil

    process = psutil.Process()
    used, total = process.memory_info(), psutil.virtual_memory().total
    if sys.platform != "linux":
        return max(total - used.rss, 0)
    # The pages of a mapped file are given up when memory is short, so they don't count.
    left = [limit - (used.rss - used.shared) for limit in (total, *_group_limits())]
    for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            left.append(limit - taken)
    return max(min(left), 0)


def _group_limits() -> Iterator[int]:
    """The limits of this process's control group and of those above it, which psutil omits."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):  # Version 2 of cgroups names no controller.
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # A group without a limit says "max".
                yield int((_ALL_GROUPS / controllers / group / name).read_text())


def format_bytes(size: float) -> str:
    """A size in the unit that suits it."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def ensure_fits(n_bytes: float, what: str, remedy: str) -> None:
    """Raise `TooLargeError` if `what` needs more memory than is left."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (left := available_bytes()):
        shortage = f"needs about {format_bytes(n_bytes)} of memory, and {format_bytes(left)} is"
        raise TooLargeError(Message.joined(what, shortage, "available.", remedy))
