"""One command a file. Each parses its flags, calls the public library, and prints.

The library's names load on first use, so importing a command costs nothing and --help is quick.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
