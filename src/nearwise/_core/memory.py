"""Refusing work that cannot fit in memory, before it starts."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from nearwise.exceptions import TooLargeError

_ALWAYS_FITS = 32 * 2**20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> float:
    """What this process may still allocate: the least that any known limit leaves."""
    limits = [float("inf")]
    if sys.platform == "win32":
        return limits[0]
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    mapped = resident = data = 0
    with suppress(OSError, ValueError):
        pages = [int(count) * page for count in Path("/proc/self/statm").read_text().split()]
        mapped, resident, data = pages[0], pages[1] - pages[2], pages[5]
    with suppress(OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * page - resident)
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()) - resident)
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        cap = resource.getrlimit(kind)[0]
        if cap != resource.RLIM_INFINITY:
            limits.append(cap - used)
    return max(min(limits), 0)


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
        raise TooLargeError(
            f"{what} needs about {format_bytes(n_bytes)} of memory, "
            f"and {format_bytes(left)} is available. {remedy}"
        )
