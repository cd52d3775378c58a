"""Opening a file or a pipe, recognising its format from its content, and reading it."""

import gzip
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, cast

from nearwise._core.memory import ensure_fits, format_bytes
from nearwise._io.arff import read_arff
from nearwise._io.arrays import read_npy, read_npz, read_svmlight
from nearwise._io.columns import to_tables
from nearwise._io.decoding import text_lines
from nearwise._io.delimited import split_rows
from nearwise._io.excel import read_workbook
from nearwise._io.layout import find_layout
from nearwise._io.parquet import read_parquet
from nearwise._io.table import Reading, Table, joined

_BEST_DEFLATE_RATIO = 1032
_SVMLIGHT = re.compile(r"[+-]?\d[\d.,]*(\s+qid:\d+)?\s+\d+:[^\s,;:]+(\s+\d+:|\s*#|$)")
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook. Save it as xlsx or CSV",
    b"\x80\x04\x95": "a pickle, which could run code when loaded. Save it as Parquet or NPZ",
    b"\x80\x05\x95": "a pickle, which could run code when loaded. Save it as Parquet or NPZ",
    b"%PDF": "a PDF document. Export the table as CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or pipe it in with - as the file",
    b"BZh91AY": "compressed with bzip2. Unpack it, or pipe it in with - as the file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or pipe it in with - as the file",
}


def display_name(path: str) -> str:
    """What messages call a file."""
    return "standard input" if path == "-" else path


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Put the file's name before the message of any error about its content."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        UnicodeDecodeError,
    ) as error:
        raise ValueError(
            f"{display_name(path)}: the file is cut short or damaged ({error}). Copy it again."
        ) from error
    except ValueError as error:
        if not str(error).startswith(f"{display_name(path)}: "):
            error.args = (f"{display_name(path)}: {error}",)
        raise


def read_chunks(path: str, reading: Reading) -> Iterator[Table]:
    """The rows of a file, a Parquet folder or "-", in chunks of bounded size."""
    with naming(path), ExitStack() as stack:
        if path != "-" and Path(path).is_dir():
            chunks = read_parquet(Path(path), reading)
        else:
            chunks = _chunks(_open(path, stack), reading, stack)
        first = next(chunks, None)
        if first is None:
            raise ValueError("the table has no rows of data.")
        yield first
        del first
        yield from chunks


def read_table(
    path: str, reading: Reading, progress: Callable[[float], None] | None = None
) -> Table:
    """All the rows, unless the first of them show that they cannot fit in memory."""
    chunks, held = [], 0
    for chunk in read_chunks(path, reading):
        chunks.append(chunk)
        held += chunk.n_bytes()
        total = held / (chunk.done or 1)
        # Joining the chunks doubles them, and later their encoding takes their place.
        ensure_fits(
            2 * total - held,
            f"Holding all of {display_name(path)}",
            "Fit on a sample of the rows: `nearwise transform` streams a file of any size.",
        )
        if progress:
            progress(chunk.done)
    return joined(chunks)


def _open(path: str, stack: ExitStack) -> IO[bytes]:
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise ValueError("nothing is piped in. Pipe a table in, or give a file's name.")
        return _spooled(sys.stdin.buffer, stack)
    stream = stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    return stream if Path(path).is_file() else _spooled(stream, stack)


def _spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """A seekable copy, on disk: encodings and archives cannot be recognised in one pass."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def _start(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(8)
    stream.seek(0)
    return start


def _chunks(raw: IO[bytes], reading: Reading, stack: ExitStack) -> Iterator[Table]:
    stream, size = raw, raw.seek(0, 2)
    if _start(raw).startswith(b"\x1f\x8b"):
        stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=raw, mode="rb")))
        if _start(stream).startswith((b"PK\x03\x04", b"PAR1")):
            stream = _spooled(stream, stack)
    start = _start(stream)
    for magic, what in _FOREIGN.items():
        if start.startswith(magic):
            raise ValueError(f"this is {what}.")
    if start.startswith(b"\x93NUMPY"):
        return read_npy(stream, size if stream is raw else size * _BEST_DEFLATE_RATIO)
    if start.startswith(b"PAR1\x15"):
        return read_parquet(stream, reading)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _archive(stream, reading)
    return _text(text_lines(stream, reading), reading, lambda: raw.closed or raw.tell() / size)


def _archive(stream: IO[bytes], reading: Reading) -> Iterator[Table]:
    size = stream.seek(0, 2)
    try:
        with zipfile.ZipFile(stream) as archive:
            parts = archive.infolist()
    except NotImplementedError as error:
        raise zipfile.BadZipFile(error) from error
    if not all(0 <= part.header_offset < size for part in parts):
        raise zipfile.BadZipFile("a member lies outside the archive")
    plain = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if any(part.flag_bits & 0x61 or part.compress_type not in plain for part in parts):
        raise ValueError("the archive is encrypted or unusually compressed. Save it again.")
    declared = sum(part.file_size for part in parts)
    if declared > size * _BEST_DEFLATE_RATIO:
        raise ValueError(
            f"the archive declares {format_bytes(declared)}, which its {format_bytes(size)} "
            "cannot hold. It is damaged: save it again."
        )
    names = [part.filename for part in parts]
    if any(name.startswith("xl/") and name.endswith(".xml") for name in names):
        return read_workbook(stream, reading)
    if names and all(name.endswith(".npy") for name in names):
        return read_npz(stream, reading)
    if "metric.json" in names:
        raise ValueError("this is a metric file, where a table belongs. Check the order.")
    raise ValueError("this archive is neither xlsx nor NPZ. Unpack it, or save it as one of those.")


def _text(lines: Iterator[str], reading: Reading, done: Callable[[], float]) -> Iterator[Table]:
    seen, content = [], []
    for line in islice(lines, 2000):
        seen.append(line)
        if line.strip() and not line.lstrip().startswith(("%", "#")):
            content.append(line.strip())
            if len(content) == 3:
                break
    lines = chain(seen, lines)
    first = content[0] if content else ""
    if first.lower().startswith("@relation"):
        return read_arff(lines, reading, done)
    # A row of zeros is a bare label.
    if any(map(_SVMLIGHT.match, content)) and re.match(r"[\d.+-][\d.eE+,-]*(\s|$)", first):
        return read_svmlight(lines, done)
    if re.match(r'\[?\s*\{\s*("|$)|\[$|<\?xml|<!doctype|<html', first, re.IGNORECASE):
        raise ValueError("this is JSON or markup, and not a table. Export it as CSV.")
    separator, rows = split_rows(lines, reading)
    return to_tables(find_layout(rows, reading), reading, done, usually_point=separator in ", |")
