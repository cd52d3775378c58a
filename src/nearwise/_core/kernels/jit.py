"""The one way in which nearwise compiles a loop."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast, overload

import numba
import numba.extending
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

# Untyped, because Numba's own hints count the typing context as an argument.
intrinsic: Any = numba.extending.intrinsic


class _ForgivingCache(FunctionCache):
    """Numba's cache, except that a damaged file or a full disk costs only a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # A damaged pickle can raise almost anything.
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            # Numba writes the index first, so it may now point at an older version's code.
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile on first call, without the GIL, cached on disk where a cache can be written."""
    # NumPy's error model drops the zero test before each division, which blocks vectorisation.
    options = {"nogil": True, "error_model": "numpy", **options}

    def decorate(loop: F) -> F:
        compiled: Any = numba.njit(**options)(loop)
        # This is all that cache=True does, but Numba has no public way to choose the class.
        with suppress(RuntimeError):  # Numba found no writable folder for the cache.
            compiled._cache = _ForgivingCache(loop)
        return cast(F, compiled)

    return decorate if function is None else decorate(function)
