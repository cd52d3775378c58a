"""Dot products of sparse rows: of given pairs, and with the rows that share a rare column."""

import numpy as np

from nearwise._core.kernels.jit import kernel

CSR = tuple[np.ndarray, np.ndarray, np.ndarray]  # A CSR matrix's indptr, indices and data.

_BATCH, _VALUES_A_LINE = 32, 16  # A batch of rows must fit in the cache, whose lines have 64 bytes.


@kernel(fastmath={"reassoc"})
def paired_dots(a: CSR, b: CSR, width: int, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The dot product of ``a[i[p]]`` and ``b[j[p]]`` for each p. Sorting `i` makes it quicker."""
    (a_starts, a_columns, a_values), (b_starts, b_columns, b_values) = a, b
    dots = np.zeros(len(i) + 1, np.float32)
    spread = np.zeros(width, np.float32)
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
    return dots[:-1]


@kernel
def read_postings(queries: CSR, postings: CSR, n_rows: int, budget: int, k: int) -> np.ndarray:
    """Each query's `k` best rows by the dot product over its rarest columns, padded with −1.

    `postings` lists each column's rows. A query reads at most `budget` of those entries.
    """
    (starts, columns, values), (list_starts, rows, weights) = queries, postings
    found = np.full((len(starts) - 1, k), -1, np.int64)
    scores = np.zeros(n_rows, np.float32)
    touched = np.empty(budget + 1, np.uint32)
    best = np.empty(k, np.float32)
    for q in range(len(found)):
        own, own_values = columns[starts[q] : starts[q + 1]], values[starts[q] : starts[q + 1]]
        lengths = (list_starts[1:][own] - list_starts[own]).astype(np.int64)
        count, unspent = 0, budget
        for _ in range(len(own)):
            if unspent == 0:
                break
            # A few lists use up the budget, so picking each in turn is quicker than sorting all.
            place = lengths.argmin()
            first, length = list_starts[own[place]], min(lengths[place], unspent)
            lengths[place], unspent = n_rows + 1, unspent - length
            for u in range(np.uint64(first), np.uint64(first + length)):
                row = rows[u]
                touched[count] = row
                count += scores[row] == 0
                scores[row] += own_values[place] * weights[u]
        best[:] = 0
        for row in touched[:count]:
            score, scores[row] = scores[row], 0
            if score > best[k - 1]:
                at = k - 1
                while at > 0 and best[at - 1] < score:
                    best[at], found[q, at] = best[at - 1], found[q, at - 1]
                    at -= 1
                best[at], found[q, at] = score, row
    return found
