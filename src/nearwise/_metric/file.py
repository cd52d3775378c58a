"""The metric file: a ZIP of one JSON header and NPY arrays. See docs/file-format.md."""

import json
import math
import os
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.lib import format as npy

from nearwise._core.atomic import atomic_write
from nearwise._core.memory import ensure_fits, format_bytes
from nearwise._metric.state import State
from nearwise.exceptions import MetricFileError, TooLargeError

FORMAT = "nearwise-metric"
VERSION = 1
_HEADER = "metric.json"
_DEFLATE_RATIO = 1032  # The most that deflate can expand.
_REMEDY = "Copy it again from its source, or fit and save the metric again."
# What zipfile, NumPy and the checks of State raise on bytes that are not as they were written.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write(state: State, path: str | os.PathLike[str]) -> None:
    """Write `state` atomically. Equal states give equal bytes."""
    arrays = state.arrays()
    shapes = {name: array.shape for name, array in arrays.items()}
    header = {"format": FORMAT, "version": VERSION, **state.header(), "arrays": shapes}
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1, allow_nan=False))
        for name, array in arrays.items():
            large = array.nbytes > 2**30
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=large) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def read(path: str | os.PathLike[str]) -> State:
    """The state in a file, or an error that says what is wrong with the file."""
    with open(path, "rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        if size == 0:
            raise MetricFileError(f"{path} is empty, so it holds no metric. {_REMEDY}")
        if stream.read(2) != b"PK":
            raise _foreign(path)
        try:
            with zipfile.ZipFile(stream) as archive:
                if _HEADER not in archive.namelist():
                    raise _foreign(path)
                _check_sizes(archive, size, path)
                header = _read_header(archive, path)
                shapes = dict(header["arrays"])
                arrays = {name: _read_array(archive, name, shapes[name]) for name in shapes}
            return State.from_parts(header, arrays)
        except (MetricFileError, TooLargeError):
            raise
        except _DAMAGE as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise MetricFileError(f"{path} is truncated or damaged ({cause}). {_REMEDY}") from None


def _foreign(path: object) -> MetricFileError:
    return MetricFileError(
        f"{path} is not a nearwise metric file. Give one that `nearwise fit` or Metric.save wrote."
    )


def _check_sizes(archive: zipfile.ZipFile, size: int, path: object) -> None:
    for member in archive.infolist():
        ratio = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: _DEFLATE_RATIO}
        if member.compress_type not in ratio:
            raise ValueError(f"{member.filename!r} has an unknown compression")
        if member.file_size > ratio[member.compress_type] * min(member.compress_size, size):
            raise ValueError(
                f"{member.filename!r} declares {format_bytes(member.file_size)}, more than a "
                f"file of {format_bytes(size)} can hold"
            )
    total = sum(member.file_size for member in archive.infolist())
    ensure_fits(3 * total, f"Loading {path}", "Load it where there is more memory.")


def _read_header(archive: zipfile.ZipFile, path: object) -> dict[str, Any]:
    header = json.loads(archive.read(_HEADER))
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise _foreign(path)
    version = header["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its version is {version!r}")
    if version > VERSION:
        raise MetricFileError(
            f"{path} has format version {version}, newer than the {VERSION} that this nearwise "
            "reads. Upgrade nearwise."
        )
    return header


def _read_array(archive: zipfile.ZipFile, name: str, expected: list[int]) -> np.ndarray:
    member = archive.getinfo(f"{name}.npy")
    if (declared := 8 * math.prod(map(int, expected))) > member.file_size:
        raise ValueError(
            f"{name!r} declares {format_bytes(declared)} and holds {format_bytes(member.file_size)}"
        )
    # Reading it whole verifies its CRC before anything is parsed. Only the last bytes are data:
    # the shape comes from the JSON, so a pickle or a strange NPY header is never interpreted.
    content = archive.read(member)
    dtype = "<i8" if name in ("indices", "indptr") else "<f8"
    start = len(content) - declared
    preamble = content[:start]
    wanted = (f"'{dtype}'", "'fortran_order': False", str(tuple(expected)))
    if start != 10 + int.from_bytes(content[8:10], "little") or not all(
        word.encode() in preamble for word in wanted
    ):
        raise ValueError(f"{name!r} is not a {np.dtype(dtype)} array of shape {tuple(expected)}")
    return np.frombuffer(content, dtype, offset=start).reshape(expected)
