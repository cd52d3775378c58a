"""Opening a picture as a person sees it, whatever the camera or the editor wrote."""

from __future__ import annotations

import base64
import io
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
_ORIENTATION, _BITS_PER_SAMPLE, _PHOTOMETRIC = 274, 258, 262  # Tags of EXIF and TIFF.
# For each EXIF orientation from 2 to 8, the `Image.Transpose` that turns the picture upright.
_TO_UPRIGHT = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
# The depths at which cameras and scanners fill a 16-bit file.
_SENSOR_BITS = (8, 10, 12, 14, 16)


def is_data_uri(source: str | os.PathLike[str]) -> bool:
    """Whether a text is the picture itself, as in ``data:image/png;base64,...``."""
    return isinstance(source, str) and source.startswith("data:image/")


def are_picture_names(texts: Sequence[str]) -> bool:
    """Whether most of the texts end as the names of pictures do, or are pictures themselves."""
    count = sum(is_data_uri(text) or text.lower().endswith(SUFFIXES) for text in texts)
    return 2 * count > len(texts)


def read_picture(path: str | os.PathLike[str], side: int | None = None) -> Image:
    """Open a picture upright and in RGB, with anything transparent laid over white.

    Parameters
    ----------
    path : path
        A JPEG, PNG, GIF, BMP, TIFF, WebP, AVIF or PPM file, or its base64 data URI. An animation
        gives its first frame.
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
    from PIL import Image

    Image.init()
    name = "The picture in a data URI" if (is_inline := is_data_uri(path)) else os.fspath(path)
    if not (is_inline or os.path.isfile(path)):
        raise ValueError(f"{name} is not there.")
    try:
        source = io.BytesIO(base64.b64decode(str(path).partition(",")[2])) if is_inline else path
        with Image.open(source, formats=[each for each in _FORMATS if each in Image.OPEN]) as file:
            if least is not None:
                file.draft(None, (least, least))
            file.load()
            picture = _in_rgb(file)
            # Pillow's exif_transpose also rewrites the other tags, and fails on one of a wrong
            # type. A picture whose tags cannot be read at all is sound all the same.
            with suppress(Exception):
                return picture.transpose(Image.Transpose[_TO_UPRIGHT[file.getexif()[_ORIENTATION]]])
            return picture
    except Image.DecompressionBombError:
        cause = f"has too many pixels (the limit is {2 * (Image.MAX_IMAGE_PIXELS or 0):,})"
    except Image.UnidentifiedImageError:
        cause = "is damaged, or is not a JPEG, PNG, GIF, BMP, TIFF, WebP, AVIF or PPM picture"
    except PermissionError as error:
        cause = f"cannot be opened ({error.strerror})"
    except Exception as error:  # Pillow's decoders raise errors of many types on damaged files.
        cause = f"is damaged ({error})"
    raise ValueError(f"{name} {cause}.")


def _in_rgb(picture: Image) -> Image:
    from PIL import Image

    if picture.mode.startswith("I") or picture.mode == "F":
        picture = Image.fromarray(_eight_bit_greys(picture))
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(paper, picture.convert("RGBA"))
    return picture.convert("RGB")


def _eight_bit_greys(picture: Image) -> np.ndarray:
    """Deep greys on a scale to 255. Pillow would clip them there, which turns a scan white."""
    values = np.nan_to_num(np.asarray(picture, np.float32)).clip(0)
    tags, brightest = getattr(picture, "tag_v2", {}), float(values.max())
    if picture.mode == "F":
        white = max(brightest, 1.0)
    elif tags.get(_BITS_PER_SAMPLE) == (12,):
        white = 4095
    elif picture.format == "PPM" or (brightest < 2**16 and not (values % 257).any()):
        # Pillow stretches a PGM to 16 bits, and multiples of 257 are 8-bit greys so stretched.
        white = 65535
    else:
        # Few files say how many of their bits are used, so the brightest pixel has to.
        white = next((2**bits - 1 for bits in _SENSOR_BITS if brightest < 2**bits), brightest)
    greys = np.rint(values * (255 / white)).astype(np.uint8)
    # Pillow inverts a WhiteIsZero TIFF only if it has 8 bits or fewer.
    return 255 - greys if tags.get(_PHOTOMETRIC) == 0 else greys
