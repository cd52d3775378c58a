"""Dot products of sparse rows: of given pairs, and with the rows that share a rare column."""

import numpy as np

from nearwise._core.kernels.jit import kernel

CSR = tuple[np.ndarray, np.ndarray, np.ndarray]  # A CSR matrix's indptr, indices and data.


@kernel
def paired_dots(a: CSR, b: CSR, width: int, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The dot product of ``a[i[p]]`` and ``b[j[p]]`` for each p. Sorting `i` makes it quicker."""
    (a_starts, a_columns, a_values), (b_starts, b_columns, b_values) = a, b
    dots = np.zeros(len(i), np.float32)
    spread = np.zeros(width, np.float32)
    for p in range(len(i)):
        if p == 0 or i[p] != i[p - 1]:
            for u in range(a_starts[i[p]], a_starts[i[p] + 1]):
                spread[a_columns[u]] = a_values[u]
        total = 0.0
        for u in range(b_starts[j[p]], b_starts[j[p] + 1]):
            total += spread[b_columns[u]] * b_values[u]
        dots[p] = total
        if p + 1 == len(i) or i[p] != i[p + 1]:
            for u in range(a_starts[i[p]], a_starts[i[p] + 1]):
                spread[a_columns[u]] = 0
    return dots


@kernel
def read_postings(queries: CSR, postings: CSR, n_rows: int, budget: int, k: int) -> np.ndarray:
    """Each query's `k` best rows by the dot product over its rarest columns, padded with −1.

    `postings` lists each column's rows. A query reads at most `budget` of those entries.
    """
    (starts, columns, values), (list_starts, rows, weights) = queries, postings
    found = np.full((len(starts) - 1, k), -1, np.int64)
    scores = np.zeros(n_rows, np.float32)
    touched = np.empty(budget + 1, np.int64)
    best = np.empty(k, np.float32)
    for q in range(len(found)):
        own = columns[starts[q] : starts[q + 1]]
        lengths = list_starts[own + 1] - list_starts[own]
        count, unspent = 0, budget
        for place in np.argsort(lengths, kind="mergesort"):
            first, value = list_starts[own[place]], values[starts[q] + place]
            length = min(lengths[place], unspent)
            unspent -= length
            for u in range(first, first + length):
                row = rows[u]
                touched[count] = row
                count += scores[row] == 0
                scores[row] += value * weights[u]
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
