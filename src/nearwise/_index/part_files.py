"""The files of one part of a saved index: NPY arrays, Parquet cells and a FAISS graph."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.exact import Reference, packed_shape
from nearwise._core.optional import require
from nearwise._index.folder import Writer
from nearwise._index.ids import Ids
from nearwise._index.part import Part
from nearwise._index.rows import StoredRows
from nearwise.tables._table import Source

_SPARSE = ("data", "indices", "indptr")


def _npy_writer(array: np.ndarray) -> Writer:
    """A function that writes the array to a stream."""

    def write(stream: IO[bytes]) -> None:
        # NumPy's own writer would not say why a write fell short.
        ordered = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        header = np.lib.format.header_data_from_array_1_0(ordered)
        np.lib.format.write_array_header_1_0(stream, header)
        stream.write(ordered.reshape(-1).view(np.uint8).data)

    return write


def part_entry(part: Part) -> dict[str, Any]:
    """What the list of files says about a part."""
    rows = part.rows or StoredRows(0)
    return {
        "name": part.name,
        "shape": part.reference.rows.shape,
        "scale": part.reference.scale,
        "matrix_shape": None if rows.matrix is None else rows.matrix.shape,
        "source": source_entry(rows.source),
    }


def source_entry(source: Source) -> dict[str, Any]:
    """The fields of a source on which the meaning of cells depends. A file's path is private."""
    return {key: getattr(source, key) for key in ("decimal", "usually_point", "has_header")}


def part_writers(part: Part) -> Iterator[tuple[str, Writer]]:
    """The end of each file's name, and a function that writes it."""
    reference, rows, ids = part.reference, part.rows, part.ids.as_saved()
    arrays = {"vectors": reference.rows, "matrix": None if rows is None else rows.matrix}
    arrays |= {"ids": ids.values, "order": ids.order}
    if not sparse.issparse(reference.rows):
        arrays |= {"origin": reference.origin, "packed": reference.coarse, "norms": reference.norms}
    for key, array in arrays.items():
        if sparse.issparse(array):
            yield from (
                (f"{key}.{piece}.npy", _npy_writer(getattr(array, piece))) for piece in _SPARSE
            )
        elif array is not None:
            yield f"{key}.npy", _npy_writer(array)
    if rows is not None and (frame := rows.frame) is not None:
        yield "rows.parquet", parquet_writer(frame)
    if part.graph is not None:
        yield "faiss", lambda s: s.write(require("faiss", "faiss").serialize_index(part.graph))


def parquet_writer(frame: Any) -> Writer:
    """A function that writes a lazy frame to a stream."""

    def write(stream: IO[bytes]) -> None:
        # Small row groups let a search read its few matches without the rest. The stream gets
        # plain bytes, since Polars would hide the cause of a failed write, such as a full disk.
        frame.collect().write_parquet(content := io.BytesIO(), row_group_size=2**14)
        stream.write(content.getbuffer())

    return write


def read_part(entry: dict[str, Any], paths: dict[str, Path], keeps_rows: bool) -> Part:
    """Open all of a part's files now, since a writer may delete them later."""
    name, (m, d) = entry["name"], entry["shape"]
    own = {key.partition(".")[2]: path for key, path in paths.items() if key.startswith(name)}

    def array(key: str, shape: Any = None, dtype: Any = None) -> Any:
        if f"{key}.data.npy" in own:
            matrix = sparse.csr_array(tuple(array(f"{key}.{p}") for p in _SPARSE), tuple(shape))
            matrix.check_format()
            return matrix
        mapped = np.asarray(np.load(own[f"{key}.npy"], mmap_mode="r", allow_pickle=False))
        # The compiled loops check no bounds, so they must get what they expect.
        fits = mapped.shape == tuple(shape or mapped.shape) and mapped.flags.c_contiguous
        if not fits or mapped.dtype != (dtype or mapped.dtype):
            raise ValueError(f"{name}.{key}.npy has another shape or type than it should")
        return mapped

    if sparse.issparse(vectors := array("vectors", (m, d), np.float64)):
        reference = Reference.of(vectors)
    else:
        origin, norms = array("origin", (d,), np.float64), array("norms", (m,), np.float32)
        packed = array("packed", packed_shape(m, d), np.int16)
        reference = Reference(vectors, origin, float(entry["scale"]), packed, norms)
    ids = Ids(array("ids", (m,)), array("order", (m,), np.int64))
    if not ids.are_integers and ids.values.dtype.kind != "S":
        raise ValueError(f"{name}.ids.npy holds neither whole numbers nor text")
    rows = graph = None
    if keeps_rows:
        matrix = entry["matrix_shape"] and array("matrix", entry["matrix_shape"])
        frame = scan_parquet(own["rows.parquet"], m) if "rows.parquet" in own else None
        rows = StoredRows(m, frame, matrix, Source(**entry["source"]))
    if "faiss" in own:
        faiss = require("faiss", "faiss")
        graph = faiss.read_index(str(own["faiss"]), faiss.IO_FLAG_MMAP_IFC)
        if (graph.ntotal, graph.d) != (m, d):
            raise ValueError(f"{name}.faiss holds other rows")
    return Part(reference, ids, rows, graph, name)


def scan_parquet(path: Path, count: int) -> Any:
    """A lazy frame of a file that should have `count` rows."""
    import polars as pl

    try:
        # Given an open file, Polars keeps it open, and so can read it after a writer deletes it.
        with path.open("rb") as stream:
            frame = pl.scan_parquet(stream)
        if frame.select(pl.len()).collect().item() != count:
            raise ValueError(f"{path.name} holds other rows")
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{path.name} is not sound Parquet") from error
    return frame
