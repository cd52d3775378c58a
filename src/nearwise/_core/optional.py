"""Importing the libraries that only some features need."""

import importlib
import sys
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which could not be imported ({error}). "
            f'In the nearwise folder, run: pip install ".[{extra}]"'
        ) from error


class SlowImport:
    """A fast library that is slow to import, for work that NumPy can do as well, but slower.

    NumPy gets the work until it has taken about `seconds` in all. So a short command never imports
    the library, and a long program loses only that much. Both ways must give the same result.
    """

    def __init__(self, module: str, seconds: float) -> None:
        self._module, self._seconds_left = module, seconds

    def can_wait(self, seconds: float) -> bool:
        """Whether NumPy should do a piece of work that it needs about these `seconds` for."""
        self._seconds_left -= seconds
        return self._seconds_left >= 0 and self._module not in sys.modules
