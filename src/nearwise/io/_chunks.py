"""How large a chunk of a table is, and how chunks are put together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nearwise._core import sparse
from nearwise.tables._table import Table

# Large enough to outweigh the cost of each column, and small enough to stream.
CHUNK_BYTES = 2**22


def chunk_rows(width: int) -> int:
    """How many rows of this many numbers make a chunk."""
    return max(CHUNK_BYTES // (8 * max(width, 4)), 1)


def in_chunks(table: Table, width: int) -> Iterator[Table]:
    """A table that had to be read whole, in chunks that suit rows of `width` numbers."""
    for start in range(0, len(table), step := chunk_rows(width)):
        yield table[start : start + step].with_source(done=min((start + step) / len(table), 1))


def joined(chunks: Sequence[Table]) -> Table:
    """Chunks that have the same columns, as one table."""
    import polars as pl

    last = chunks[-1]
    if len(chunks) == 1:
        return last
    matrix, blocks = None, [chunk.matrix for chunk in chunks]
    if sparse.issparse(last.matrix):
        # A chunk of svmlight is only as wide as its own last feature.
        width = max(block.shape[1] for block in blocks)
        blocks = [
            sparse.csr_array((block.data, block.indices, block.indptr), (block.shape[0], width))
            for block in blocks
        ]
        matrix = sparse.vstack(blocks, format="csr")
    elif last.matrix is not None:
        matrix = np.concatenate(blocks)
    frame = pl.concat([chunk.frame for chunk in chunks], how="diagonal")
    rows = np.concatenate([chunk.rows for chunk in chunks])
    return replace(last, frame=frame, rows=rows, matrix=matrix)


def n_bytes(table: Table, is_text: bool) -> int:
    """Roughly the memory that a chunk holds."""
    size = int(table.frame.estimated_size()) + table.rows.nbytes
    if is_text:  # Polars leaves out the 16 bytes that locate each text, and hold a short one.
        size += 12 * len(table) * table.frame.width
    if table.matrix is not None:  # A sparse value takes 8 bytes, and its column's number 4.
        size += 12 * table.matrix.nnz if sparse.issparse(table.matrix) else 8 * table.matrix.size
    return size
