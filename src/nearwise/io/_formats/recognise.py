"""Opening a file or a pipe, and recognising its format from its content."""

import gzip
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple, cast

from nearwise._core.memory import format_bytes
from nearwise._core.messages import Message
from nearwise.io._formats.arff import read_arff
from nearwise.io._formats.arrays import read_npy, read_npz, read_svmlight
from nearwise.io._formats.delimited import split_lines
from nearwise.io._formats.folders import (
    PHONE_PICTURES,
    PICTURES,
    folder_contents,
    read_pictures,
    read_texts,
)
from nearwise.io._formats.json_lines import REMARKS, read_json_lines
from nearwise.io._formats.parquet import read_parquet
from nearwise.io._formats.text import batch_of, text_lines
from nearwise.io._formats.workbook import read_workbook
from nearwise.io._options import ReadOptions
from nearwise.io._sheets.body import cut_table
from nearwise.tables._table import Table

# Deflate can shrink nothing further than this, so a header that claims more is damaged.
_BEST_DEFLATE_RATIO = 1032
_ZIP, _PARQUET, _OLD_WORKBOOK = (b"PK\x03\x04", b"PK\x05\x06"), b"PAR1\x15", b"\xd0\xcf\x11\xe0"
_SVMLIGHT = re.compile(r"[+-]?\d[\d.,]*(\s+qid:\d+)?\s+\d+:[^\s,;:]+(\s+\d+:|\s*#|$)")
_FOREIGN = {
    b"\x80\x04\x95": "a pickle, which could run code when loaded. Save it as Parquet or NPZ",
    b"\x80\x05\x95": "a pickle, which could run code when loaded. Save it as Parquet or NPZ",
    b"%PDF": "a PDF document. Export the table as CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or pipe it in with - as the file",
    b"BZh91AY": "compressed with bzip2. Unpack it, or pipe it in with - as the file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or pipe it in with - as the file",
}


class OpenedFile(NamedTuple):
    """A file's chunks, and whether the format has no types, so that every cell is still text."""

    chunks: Iterator[Table]
    is_text: bool = False


def open_file(path: str, options: ReadOptions, stack: ExitStack) -> OpenedFile:
    """Start to read a file, a folder or "-". The `stack` closes whatever is opened."""
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise ValueError("nothing is piped in. Pipe a table in, or give a file's name.")
        return _file(_spooled(sys.stdin.buffer, stack), options, stack)
    place = Path(path)
    if place.is_dir():
        return OpenedFile(_folder(place, options))
    stream = stack.enter_context(place.open("rb"))
    if place.suffix.lower() in PICTURES:
        return OpenedFile(read_pictures(place.parent, [place]))
    if place.suffix.lower() in PHONE_PICTURES:
        raise ValueError("HEIC pictures cannot be read. Convert it to JPEG.")
    return _file(stream if place.is_file() else _spooled(stream, stack), options, stack)


def _folder(folder: Path, options: ReadOptions) -> Iterator[Table]:
    kind, paths = folder_contents(folder)
    if kind == "picture":
        return read_pictures(folder, paths)
    if kind == "text":
        return read_texts(folder, paths, options.encoding)
    return read_parquet(folder, paths)


def _spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """A seekable copy, on disk: encodings and archives cannot be recognised in one pass."""
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "input")
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return stack.enter_context(path.open("rb"))


def _start(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(16)
    stream.seek(0)
    return start


def _file(raw: IO[bytes], options: ReadOptions, stack: ExitStack) -> OpenedFile:
    stream, size = raw, raw.seek(0, 2)
    if _start(raw).startswith(b"\x1f\x8b"):
        stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=raw, mode="rb")))
        if _start(stream).startswith((*_ZIP, _PARQUET, _OLD_WORKBOOK)):
            stream = _spooled(stream, stack)
    start = _start(stream)
    for magic, what in _FOREIGN.items():
        if start.startswith(magic):
            raise ValueError(f"this is {what}.")
    if start.startswith(b"\x93NUMPY"):
        return OpenedFile(read_npy(stream, size if stream is raw else size * _BEST_DEFLATE_RATIO))
    if start.startswith(_PARQUET):
        path = Path(stream.name)
        return OpenedFile(read_parquet(path.parent, [path]))
    if start.startswith(_OLD_WORKBOOK):
        return OpenedFile(read_workbook(stream, options))
    if start.startswith(_ZIP):
        return OpenedFile(_archive(stream, options))
    chunks, is_text = _text(text_lines(stream, options.encoding), options)

    def with_progress(chunk: Table) -> Table:
        # The position is that in the file as stored, since its unpacked size is not known.
        done = 1.0 if raw.closed else raw.tell() / size
        return chunk.with_source(done=min(chunk.source.done, done))

    return OpenedFile(map(with_progress, chunks), is_text)


def _archive(stream: IO[bytes], options: ReadOptions) -> Iterator[Table]:
    size = stream.seek(0, 2)
    try:
        with zipfile.ZipFile(stream) as archive:
            parts = archive.infolist()
    except NotImplementedError as error:
        raise zipfile.BadZipFile(error) from error
    if not all(0 <= part.header_offset < size for part in parts):
        raise zipfile.BadZipFile("a member lies outside the archive")
    plain = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    # The bits 0x61 mark a member as encrypted, or as a patch.
    if any(part.flag_bits & 0x61 or part.compress_type not in plain for part in parts):
        raise ValueError("the archive is encrypted or unusually compressed. Save it again.")
    declared = sum(part.file_size for part in parts)
    if declared > size * _BEST_DEFLATE_RATIO:
        raise ValueError(
            f"the archive declares {format_bytes(declared)}, which its {format_bytes(size)} "
            "cannot hold. It is damaged: save it again."
        )
    names = [part.filename for part in parts]
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        return read_workbook(stream, options)
    if names and all(name.endswith(".npy") for name in names):
        return read_npz(stream, options)
    if "metric.json" in names:
        raise ValueError("this is a metric file, where a table belongs. Check the order.")
    raise ValueError("this archive is neither a workbook nor NPZ. Unpack it first.")


def _text(lines: Iterator[str], options: ReadOptions) -> OpenedFile:
    """The chunks of a text file, whose first three lines that are not comments tell its format."""
    seen = batch_of(islice(lines, 2000), least=3)
    lines = chain(seen, lines)
    content = [line.strip() for line in seen]
    content = [line for line in content if line and not line.startswith(("%", *REMARKS))][:3]
    # Text has next to no control characters, while about a tenth of random bytes are such.
    start = "".join(seen)[:4096]
    if len(re.findall("[\x00-\x08\x0e-\x1a]", start)) > len(start) / 25 + 2:
        raise ValueError(
            Message(
                "this is neither text nor a format that nearwise reads. "
                "Save it as CSV, xlsx, Parquet, NPY, NPZ, ARFF or svmlight. If it is UTF-16 text "
                "without a byte-order mark, name utf-16-le or utf-16-be with {encoding=}."
            )
        )
    first = content[0] if content else ""
    if first.lower().startswith("@relation"):
        return OpenedFile(read_arff(lines, options))
    # A row of zeros is a bare label.
    if any(map(_SVMLIGHT.match, content)) and re.match(r"[\d.+-][\d.eE+,-]*(\s|$)", first):
        return OpenedFile(read_svmlight(lines))
    if re.match(r'\{\s*".*\}$|\{\}$', first):
        return OpenedFile(read_json_lines(lines))
    if re.match(r'\[?\s*\{\s*("|$)|\[$|<\?xml|<!doctype|<html', first, re.IGNORECASE):
        raise ValueError(
            "this is JSON or markup, and not a table. Export it as CSV, or as JSON Lines, "
            "with one whole object on each line."
        )
    separator, batches = split_lines(lines, options)
    # Where the comma is the decimal mark, programs separate cells by semicolons or tabs.
    chunks = (
        chunk.with_source(usually_point=separator not in ";\t")
        for chunk in cut_table(batches, options)
    )
    return OpenedFile(chunks, is_text=True)
