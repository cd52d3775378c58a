"""Opening a picture as a person sees it, whatever the camera or the editor wrote."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".gif", ".bmp"),
    *(".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm"),
)
# Pillow would hand some other formats, such as EPS, to an outside program.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "PPM")


def are_picture_names(texts: Sequence[str]) -> bool:
    """Whether most of the texts end as the names of pictures do."""
    return 2 * sum(text.lower().endswith(SUFFIXES) for text in texts) > len(texts)


def read_picture(path: str | os.PathLike[str], side: int | None = None) -> Image:
    """Open a picture upright and in RGB, with anything transparent laid over white.

    Parameters
    ----------
    path : path
        A JPEG, PNG, GIF, BMP, TIFF, WebP, AVIF or PPM file. An animation gives its first frame.
    side : int, optional
        Shrink the picture until neither of its sides is longer than this.

    Returns
    -------
    PIL.Image.Image
    """
    with large_pictures_allowed():
        picture = open_upright(path, side)
    if side is not None:
        picture.thumbnail((side, side))
    return picture


def large_pictures_allowed() -> AbstractContextManager[Any]:
    """Silence Pillow's warning at half of its limit, which a good camera's pictures pass."""
    from PIL.Image import DecompressionBombWarning

    return warnings.catch_warnings(action="ignore", category=DecompressionBombWarning)


def open_upright(path: str | os.PathLike[str], least: int | None) -> Image:
    """`read_picture`, but a JPEG may be decoded smaller, as long as each side keeps `least`."""
    from PIL import Image, ImageOps

    Image.init()
    if not os.path.isfile(path):
        raise ValueError(f"{os.fspath(path)} is not there.")
    try:
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as file:
            if least is not None:
                file.draft(None, (least, least))
            file.load()
            # A picture whose EXIF notes cannot be read is sound all the same.
            with suppress(SyntaxError):
                ImageOps.exif_transpose(file, in_place=True)
            return _in_rgb(file)
    except Image.DecompressionBombError:
        cause = f"has too many pixels (the limit is {2 * (Image.MAX_IMAGE_PIXELS or 0):,})"
    except Image.UnidentifiedImageError:
        cause = "is damaged, or is not a JPEG, PNG, GIF, BMP, TIFF, WebP, AVIF or PPM picture"
    except PermissionError as error:
        cause = f"cannot be opened ({error.strerror})"
    except Exception as error:  # Pillow's decoders raise errors of many types on damaged files.
        cause = f"is damaged ({error})"
    raise ValueError(f"{os.fspath(path)} {cause}.")


def _in_rgb(picture: Image) -> Image:
    from PIL import Image

    if picture.mode.startswith("I") or picture.mode == "F":
        # Pillow would clip deep greys at 255, which turns a 16-bit scan white.
        values = np.nan_to_num(np.asarray(picture, np.float32)).clip(0)
        is_deep_pgm = picture.format == "PPM" and picture.mode == "I"  # It has 16 bits, too.
        white = 65535 if picture.mode.startswith("I;16") or is_deep_pgm else values.max() or 1
        picture = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(paper, picture.convert("RGBA"))
    return picture.convert("RGB")
