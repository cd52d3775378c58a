"""Writing a page that holds all it shows, and in which users' text stays text."""

import base64
import io
import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from nearwise._core.atomic import atomic_write
from nearwise._core.version import __version__
from nearwise.io._write import printable
from nearwise.tables.kinds.media.picture_files import is_data_uri, read_picture

# Twice the height at which a page shows a picture, so that it is sharp on a phone. It is then
# about 10 kB, which lets a page of several hundred pictures be mailed.
_THUMBNAIL_SIDE = 240


class Thumbnail(NamedTuple):
    """A small copy of a picture as a data address, and the name of its file."""

    address: str
    name: str


def thumbnail(path: str | os.PathLike[str], side: int = _THUMBNAIL_SIDE) -> Thumbnail | str:
    """What a page shows for a picture: never its folder, which is the sender's own affair.

    A saved index or predictor outlives its files, so a picture that is gone is shown by name.
    """
    try:
        read_picture(path, side).save(drawn := io.BytesIO(), "JPEG", quality=80)
    except (OSError, ValueError):
        return picture_name(path)
    return Thumbnail(data_address(drawn.getvalue(), "image/jpeg"), picture_name(path))


def picture_name(path: str | os.PathLike[str]) -> str:
    """A picture's file without its folder. One that was given as a data URI has no name."""
    return "a picture" if is_data_uri(path) else Path(path).name


def data_address(content: bytes, media_type: str) -> str:
    """An address that holds its own content."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def write_page(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    """Write one of this folder's templates, whole or not at all.

    A template extends ``base.html``, which needs a `name`, and draws on ``components.html``.
    """
    page = _templates().get_template(template).render(version=__version__, **values)
    with atomic_write(path) as file:
        # A file's name may hold a lone surrogate, which UTF-8 cannot encode.
        file.write(page.encode("utf-8", "backslashreplace"))


@cache
def _templates() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nearwise", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        # Escaping leaves control characters in. Markup, a subclass of str, is already finished.
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    return environment
