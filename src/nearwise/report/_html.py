"""Filling in a page's template, so that users' text stays text."""

import os
from typing import Any

import nearwise
from nearwise._core.atomic import atomic_write
from nearwise.io._write import printable


def write_page(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    """Write one of this folder's templates, whole or not at all."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nearwise", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(version=nearwise.__version__, **values)
    with atomic_write(path) as file:
        file.write(page.encode("utf-8", "backslashreplace"))
