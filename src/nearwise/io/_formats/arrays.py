"""Reading NPY, NPZ and svmlight files. Nothing is unpickled, and no header is taken on trust."""

import io
import math
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from nearwise._core import sparse
from nearwise._core.memory import ensure_fits, format_bytes
from nearwise._core.messages import Message
from nearwise.io._chunks import chunk_rows, in_chunks
from nearwise.io._formats.text import batch_of
from nearwise.io._options import ReadOptions
from nearwise.tables._names import numbered
from nearwise.tables._rows import as_table
from nearwise.tables._table import Source, Table
from nearwise.tables._text import listed

_SUBSET = "Use fewer rows, or a machine with more memory."
_SPARSE_PARTS = {"format", "shape", "data", "indices", "indptr", "row", "col", "offsets", "coords"}


class _Header(NamedTuple):
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype


def _header(stream: IO[bytes], size: int) -> _Header:
    """Read an array's header, and check it against the bytes that follow."""
    formats = np.lib.format
    try:
        old = formats.read_magic(stream) == (1, 0)
        read = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
        header = _Header(*read(stream))
    except Exception as error:  # NumPy passes on whatever Python's tokenizer raises.
        raise ValueError("an array's header is damaged. Save the file again.") from error
    if header.dtype.hasobject:
        raise ValueError(
            "the file holds pickled Python objects, which could run code when loaded. "
            "Save numbers with .astype(float) and text with .astype(str)."
        )
    needed, held = math.prod(header.shape) * max(header.dtype.itemsize, 1), size - stream.tell()
    if needed > held or min(header.shape, default=0) < 0:
        raise ValueError(
            f"an array declares the shape {header.shape}, which needs {format_bytes(needed)}, but "
            f"only {format_bytes(held)} follow. The file is cut short or damaged: save it again."
        )
    return header


def _read(stream: IO[bytes], header: _Header, shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape) * header.dtype.itemsize
    ensure_fits(2 * size, "Reading the array", _SUBSET)
    if len(data := stream.read(size)) < size:
        raise ValueError("an array is cut short. Save the file again.")
    return np.frombuffer(data, header.dtype).reshape(shape, order="F" if header.by_column else "C")


def read_npy(stream: IO[bytes], size: int) -> Iterator[Table]:
    """Chunks of a matrix, of a record array, or of a vector as one column."""
    header = _header(stream, size)
    if len(header.shape) not in (1, 2) or header.shape[1:] == (0,):
        raise ValueError(f"the array has the shape {header.shape}. Reshape it to rows by features.")
    n, *rest = header.shape
    # In a column-major file the cells of one row lie far apart, so it cannot be streamed.
    whole = _read(stream, header, header.shape) if header.by_column else None
    step = chunk_rows(math.prod(rest))
    for start in range(0, n, step):
        stop = min(start + step, n)
        block = _read(stream, header, (stop - start, *rest)) if whole is None else whole[start:stop]
        yield _as_table(block, np.arange(start, stop) + 1).with_source(done=stop / n)


def _as_table(block: np.ndarray, rows: np.ndarray) -> Table:
    if block.ndim == 1 and block.dtype.names:
        return Table(_frame({name: block[name] for name in block.dtype.names}), rows)
    if block.ndim == 2 and block.dtype.kind in "biuf":
        matrix = block.astype(block.dtype.newbyteorder("="), order="C")
        return Table(pl.DataFrame(), rows, matrix, source=Source(has_header=False))
    columns = block.reshape(len(block), -1).T
    frame = _frame({numbered(j): column for j, column in enumerate(columns)})
    return Table(frame, rows, source=Source(has_header=False))


def _frame(vectors: Mapping[str, np.ndarray]) -> pl.DataFrame:
    columns = {}
    for name, cells in vectors.items():
        if cells.ndim > 1 or cells.dtype.kind not in "biufUSMm":
            raise ValueError(f"the array holds {cells.dtype}, and not real numbers, dates or text.")
        # Polars has neither long doubles nor another machine's byte order.
        is_long = cells.dtype.kind == "f" and cells.dtype.itemsize > 8
        columns[name] = cells.astype(np.float64 if is_long else cells.dtype.newbyteorder("="))
    return as_table(columns).frame


def read_npz(stream: IO[bytes], options: ReadOptions) -> Iterator[Table]:
    """Chunks of an archive's matrix, with each vector of the same length as a column."""
    with zipfile.ZipFile(stream) as archive:
        parts = {p.filename[:-4]: p for p in archive.infolist() if p.filename.endswith(".npy")}
        headers = {name: _header(archive.open(p), p.file_size) for name, p in parts.items()}

        def whole(name: str) -> np.ndarray:
            with archive.open(parts[name]) as member:
                return _read(member, _header(member, parts[name].file_size), headers[name].shape)

        if {"format", "shape", "data"} <= parts.keys():
            ensure_fits(2 * sum(p.file_size for p in parts.values()), "The matrix", _SUBSET)
            matrix, used = _sparse_matrix(stream, whole("shape")), _SPARSE_PARTS
            n = matrix.shape[0]
            table = Table(pl.DataFrame(), np.arange(n) + 1, matrix)
            chunks = in_chunks(table, matrix.nnz // max(n, 1))
        else:
            main = _main_array(headers, options)
            n = headers[main].shape[0]
            used = {main} if len(headers[main].shape) > 1 or headers[main].dtype.names else set()
            chunks = read_npy(archive.open(parts[main]), parts[main].file_size)
        vectors = {
            name: whole(name).ravel()
            for name, header in headers.items()
            if header.shape in ((n,), (n, 1)) and name not in used
        }
        for chunk in chunks:
            frame = _frame({name: cells[chunk.rows - 1] for name, cells in vectors.items()})
            yield (replace(chunk, frame=frame) if vectors else chunk).with_source(has_header=True)


def _main_array(headers: dict[str, _Header], options: ReadOptions) -> str:
    arrays = [name for name, header in headers.items() if header.shape]
    if options.sheet is not None:
        return options.named_sheet(arrays)
    matrices = [name for name in arrays if len(headers[name].shape) > 1]
    # The first of these rules that leaves one array decides.
    for candidates in (
        [name for name in matrices if name in ("X", "x")],
        [name for name in matrices if math.prod(headers[name].shape[1:]) > 1] or matrices,
        [name for name in arrays if name in (*options.text, "y") and not matrices][:1],
        arrays,
    ):
        if len(candidates) == 1:
            return candidates[0]
    raise ValueError(
        Message(
            "the archive holds {names}. Choose the features with {sheet=}.", names=listed(arrays)
        )
    )


def _sparse_matrix(stream: IO[bytes], shape: np.ndarray) -> Any:
    if shape.shape != (2,) or shape.dtype.kind not in "iu":
        raise ValueError("the sparse array is not a matrix of rows by features.")
    ensure_fits(
        16 * sum(shape.tolist()),
        f"A sparse matrix of {shape[0]:,} rows and {shape[1]:,} columns",
        "Check its shape, and drop its empty rows and columns.",
    )
    stream.seek(0)
    try:
        matrix = sparse.load_npz(stream)
        # SciPy trusts the indices that it loads, and a damaged one would crash the process.
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format(full_check=True)
        if matrix.dtype.kind not in "biuf":
            raise ValueError(f"it holds {matrix.dtype}")
        return sparse.csr_array(matrix)
    except (KeyError, TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(f"the sparse matrix is damaged ({error}). Save it again.") from error


def read_svmlight(lines: Iterator[str]) -> Iterator[Table]:
    """Chunks whose column j is the file's feature j, with the target as the column "y"."""
    first = 1
    while batch := batch_of(lines):
        stripped = enumerate((line.partition("#")[0].strip() for line in batch), first)
        if rows := [(number, line) for number, line in stripped if line]:
            yield _svmlight_chunk(rows)
        first += len(batch)


def _svmlight_chunk(batch: list[tuple[int, str]]) -> Table:
    from sklearn.datasets import load_svmlight_file

    text = io.BytesIO("\n".join(line for _, line in batch).encode())
    try:
        X, y, queries = load_svmlight_file(text, zero_based=True, query_id=True)
    except (ValueError, OverflowError) as error:
        if len(batch) > 1:  # scikit-learn does not say which line, so find it by halves.
            _svmlight_chunk(batch[: len(batch) // 2])
            _svmlight_chunk(batch[len(batch) // 2 :])
        raise ValueError(
            f"row {batch[0][0]} is not of the form 'label index:value ...' ({error})"
        ) from error
    columns = {"y": y, "qid": queries} if len(queries) == len(y) else {"y": y}
    rows = np.array([number for number, _ in batch])
    return Table(pl.DataFrame(columns), rows, sparse.csr_array(X), source=Source(open_ended=True))
