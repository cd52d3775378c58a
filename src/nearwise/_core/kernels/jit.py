"""The one way in which nearwise compiles a loop, and its only use of Numba's private names.

Those names are used only while they exist. Without them, kernels compile with plain
``cache=True`` and give the same results.
"""

import pkgutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast, overload

import numba
import numba.extending

F = TypeVar("F", bound=Callable[..., Any])

# Untyped, because Numba's own hints count the typing context as an argument.
intrinsic: Any = numba.extending.intrinsic


def if_supported(**options: Any) -> dict[str, Any]:
    """Those of some undocumented compiler options that this version of Numba knows."""
    try:
        known = pkgutil.resolve_name("numba.core.cpu:CPUTargetOptions")
    except (ImportError, AttributeError):
        return {}
    return {name: value for name, value in options.items() if hasattr(known, name)}


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile on first call, without the GIL, cached on disk where a cache can be written."""
    # NumPy's error model drops the zero test before each division, which blocks vectorisation.
    options = {"nogil": True, "error_model": "numpy", **options}

    def decorate(loop: F) -> F:
        try:
            compiled: Any = numba.njit(cache=True, **options)(loop)
        except RuntimeError:  # Numba found no writable folder for the cache.
            return cast(F, numba.njit(**options)(loop))
        # Numba raises if a cached file is damaged or the disk is full, though it could simply
        # compile. It has no public setting for that, so its private cache object is patched.
        with suppress(AttributeError):
            cache = compiled._cache
            cache.load_overload = _clearing_on_error(cache.load_overload, cache.flush)
            cache.save_overload = _clearing_on_error(cache.save_overload, cache.flush)
        return cast(F, compiled)

    return decorate if function is None else decorate(function)


def _clearing_on_error(access: Callable[..., Any], clear: Callable[[], None]) -> Callable[..., Any]:
    """Wrap a read or a write of the cache, so that a failure counts as a miss."""

    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return access(*args, **kwargs)
        except Exception:  # A damaged pickle can raise almost anything.
            # Numba writes the index first, so after a failed write it may point at older code.
            with suppress(OSError):
                clear()
            return None

    return guarded
