"""The one way in which nearwise compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
import numba.extending

F = TypeVar("F", bound=Callable[..., Any])

# Untyped, because Numba's own hints count the typing context as an argument.
intrinsic: Any = numba.extending.intrinsic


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
            return cast(F, numba.njit(cache=True, **options)(loop))
        except RuntimeError:  # Numba found no writable folder for the cache.
            return cast(F, numba.njit(**options)(loop))

    return decorate if function is None else decorate(function)
