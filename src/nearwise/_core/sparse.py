"""`scipy.sparse`, imported only once a sparse matrix is made.

Most rows are dense, and importing SciPy would take a fifth of a short command's time. Code that
applies a saved file imports this module in its place.
"""

import importlib
import sys
from typing import Any


def issparse(X: Any) -> bool:
    """Whether `X` is a SciPy sparse array or matrix. None can exist before SciPy is imported."""
    # Another thread may be part of the way through importing it.
    test = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return test is not None and bool(test(X))


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # Python and its tools look for such names on every module.
        raise AttributeError(name)
    return getattr(importlib.import_module("scipy.sparse"), name)
