"""Saved files: a ZIP of one JSON header, NPY arrays and nested files. Nothing is pickled."""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from tokenize import TokenError
from typing import IO, Any, TypeVar

import numpy as np
from numpy.lib import format as npy

from nearwise._core.atomic import atomic_write
from nearwise._core.memory import ensure_fits, format_bytes
from nearwise.exceptions import MetricFileError, TooLargeError

T = TypeVar("T")
Place = str | os.PathLike[str] | IO[bytes]

_MOST_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
# What zipfile, NumPy and a value's own checks raise on bytes that are not as they were written.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, EOFError, OSError),
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
)


@dataclass(frozen=True)
class Contents:
    """JSON values, arrays of numbers, and whole files such as a nested metric."""

    header: dict[str, Any]
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Format:
    """One kind of saved file, such as "metric", at the `version` that this release writes."""

    kind: str
    version: int
    written_by: str

    def write(self, contents: Contents, place: Place) -> None:
        """Write to a stream, or atomically to a path. Equal contents give equal bytes."""
        header = {"format": f"nearwise-{self.kind}", "version": self.version, **contents.header}
        header["arrays"] = {name: array.shape for name, array in contents.arrays.items()}
        text = json.dumps(header, indent=1, allow_nan=False)
        with ExitStack() as stack:
            if isinstance(place, str | os.PathLike):
                place = stack.enter_context(atomic_write(place))
            archive = stack.enter_context(zipfile.ZipFile(place, "w"))
            archive.writestr(zipfile.ZipInfo(f"{self.kind}.json"), text)
            for name, array in contents.arrays.items():
                little_endian = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
                entry, large = zipfile.ZipInfo(f"{name}.npy"), array.nbytes > 2**30
                with archive.open(entry, "w", force_zip64=large) as member:
                    npy.write_array(member, little_endian, version=(1, 0), allow_pickle=False)
            for name, content in contents.files.items():
                archive.writestr(zipfile.ZipInfo(name), content)

    def read(self, place: Place, build: Callable[[Contents], T]) -> T:
        """`build` of a file's contents, or an error that says what is wrong with the file."""
        stream: IO[bytes]
        with ExitStack() as stack:
            if isinstance(place, str | os.PathLike):
                name, stream = os.fspath(place), stack.enter_context(open(place, "rb"))
            else:  # A pipe cannot seek, which reading a ZIP file needs.
                name, stream = getattr(place, "name", "The stream"), io.BytesIO(place.read())
            try:
                return build(self._contents(stream, name))
            except (MetricFileError, TooLargeError):
                raise
            except _DAMAGE as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else error
                raise self._error(f"{name} is truncated or damaged ({cause})") from None

    def _contents(self, stream: IO[bytes], name: str) -> Contents:
        if (size := stream.seek(0, os.SEEK_END)) == 0:
            raise self._error(f"{name} is empty, so it holds no {self.kind}")
        stream.seek(0)
        if stream.read(2) != b"PK":
            raise self._foreign(name)
        with zipfile.ZipFile(stream) as archive:
            if f"{self.kind}.json" not in archive.namelist():
                raise self._foreign(name)
            _check_sizes(archive, size, name)
            header = self._header(archive, name)
            shapes = dict(header.pop("arrays"))
            own = {f"{self.kind}.json", *(f"{key}.npy" for key in shapes)}
            return Contents(
                header,
                {key: _read_array(archive, key, shape) for key, shape in shapes.items()},
                {key: archive.read(key) for key in archive.namelist() if key not in own},
            )

    def _header(self, archive: zipfile.ZipFile, name: str) -> dict[str, Any]:
        header = json.loads(archive.read(f"{self.kind}.json"))
        if not isinstance(header, dict) or header.get("format") != f"nearwise-{self.kind}":
            raise self._foreign(name)
        version = header["version"]
        if type(version) is not int or version < 1:
            raise ValueError(f"its version is {version!r}")
        if version > self.version:
            raise MetricFileError(
                f"{name} has format version {version}, newer than the {self.version} that this "
                "nearwise reads. Upgrade nearwise."
            )
        return header

    def _error(self, problem: str) -> MetricFileError:
        remedy = f"Copy it again from its source, or fit and save the {self.kind} again."
        return MetricFileError(f"{problem}. {remedy}")

    def _foreign(self, name: str) -> MetricFileError:
        return MetricFileError(
            f"{name} is not a nearwise {self.kind} file. Give one that {self.written_by} wrote."
        )


def _check_sizes(archive: zipfile.ZipFile, size: int, name: str) -> None:
    for member in archive.infolist():
        if member.compress_type not in _MOST_EXPANSION:
            raise ValueError(f"{member.filename!r} has an unknown compression")
        held = _MOST_EXPANSION[member.compress_type] * min(member.compress_size, size)
        if member.file_size > held:
            raise ValueError(
                f"{member.filename!r} declares {format_bytes(member.file_size)}, more than a "
                f"file of {format_bytes(size)} can hold"
            )
    total = sum(member.file_size for member in archive.infolist())
    ensure_fits(3 * total, f"Loading {name}", "Load it where there is more memory.")


def _read_array(archive: zipfile.ZipFile, name: str, expected: list[int]) -> np.ndarray:
    # Reading the member whole verifies its checksum before anything is parsed.
    content = archive.read(f"{name}.npy")
    npy.read_magic(stream := io.BytesIO(content))
    shape, by_column, dtype = npy.read_array_header_1_0(stream)
    if dtype.kind not in "biuf" or by_column:
        raise ValueError(f"{name!r} is not an array of numbers")
    declared = dtype.itemsize * math.prod(map(int, expected))
    if shape != tuple(expected) or declared != len(content) - stream.tell():
        raise ValueError(
            f"{name!r} declares {format_bytes(declared)} and holds {format_bytes(len(content))}"
        )
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape)
