"""Dot products of sparse rows: of given pairs, and with the rows that share a rare column.

The callers make all arrays, since Numba takes longer to compile that than the loops.
"""

import numpy as np

from nearwise._core.kernels.jit import if_supported, kernel

CSR = tuple[np.ndarray, np.ndarray, np.ndarray]  # A CSR matrix's indptr, indices and data.

_BATCH, _VALUES_A_LINE = 32, 16  # A batch of rows must fit in the cache, whose lines have 64 bytes.
_PLAIN = if_supported(_nrt=False, no_cfunc_wrapper=True)  # What is left out need not be compiled.


@kernel(fastmath={"reassoc"}, **_PLAIN)
def paired_dots(
    a: CSR, b: CSR, i: np.ndarray, j: np.ndarray, spread: np.ndarray, dots: np.ndarray
) -> None:
    """Write the dot product of ``a[i[p]]`` and ``b[j[p]]`` for each p. A sorted `i` is quicker.

    `spread` has a zero for each column, and `dots` has one spare place.
    """
    (a_starts, a_columns, a_values), (b_starts, b_columns, b_values) = a, b
    for p in range(len(i)):
        # The rows of `b` lie anywhere in memory. Touching a batch of them first lets the processor
        # fetch them side by side. The sum goes to a spare place, so that it is not optimised away.
        for ahead in range(p, min(p + _BATCH, len(j)) if p % _BATCH == 0 else p):
            for u in range(b_starts[j[ahead]], b_starts[j[ahead] + 1], _VALUES_A_LINE):
                dots[-1] += b_values[u] + np.float32(b_columns[u])
        if p == 0 or i[p] != i[p - 1]:
            for v in range(a_starts[i[p]], a_starts[i[p] + 1]):
                spread[a_columns[v]] = a_values[v]
        total = np.float32(0)
        for v in range(b_starts[j[p]], b_starts[j[p] + 1]):
            total += spread[b_columns[v]] * b_values[v]
        dots[p] = total
        if p + 1 == len(i) or i[p] != i[p + 1]:
            for v in range(a_starts[i[p]], a_starts[i[p] + 1]):
                spread[a_columns[v]] = 0


@kernel(**_PLAIN)
def read_postings(
    queries: CSR,
    postings: CSR,
    scores: np.ndarray,
    touched: np.ndarray,
    found: np.ndarray,
    best: np.ndarray,
) -> None:
    """Write each query's best rows by the dot product over its first columns, and those products.

    `postings` lists each column's rows, and `scores` has a zero for each row. A query reads fewer
    entries than `touched` has places.
    """
    (starts, columns, values), (list_starts, rows, weights) = queries, postings
    last = found.shape[1] - 1
    for q in range(len(found)):
        count, unspent = 0, len(touched) - 1
        for v in range(starts[q], starts[q + 1]):
            first, end = list_starts[columns[v]], list_starts[columns[v] + 1]
            unspent -= np.int64(end - first)
            if unspent < 0:
                break
            for u in range(first, end):
                row = rows[u]
                touched[count] = row
                count += scores[row] == 0
                scores[row] += values[v] * weights[u]
        for place in range(count):
            row = touched[place]
            score, scores[row] = scores[row], 0
            if score > best[q, last]:
                at = last
                while at > 0 and best[q, at - 1] < score:
                    best[q, at], found[q, at] = best[q, at - 1], found[q, at - 1]
                    at -= 1
                best[q, at], found[q, at] = score, row
