"""Counting the typing slips between two short texts."""

import numpy as np

from nearwise._core.kernels.jit import kernel


@kernel
def count_edits(
    letters: np.ndarray, lengths: np.ndarray, i: np.ndarray, j: np.ndarray
) -> np.ndarray:
    """How many letters must be added, dropped, replaced or swapped to turn text i[p] into j[p].

    Each row of `letters` holds the code points of one text.
    """
    size = letters.shape[1] + 1
    counts = np.zeros(len(i), np.float32)
    table = np.zeros((size, size), np.int32)
    table[0, :] = table[:, 0] = np.arange(size)
    for p in range(len(i)):
        a, b, m, n = letters[i[p]], letters[j[p]], lengths[i[p]], lengths[j[p]]
        for u in range(m):
            for v in range(n):
                least = min(table[u, v + 1] + 1, table[u + 1, v] + 1, table[u, v] + (a[u] != b[v]))
                if u and v and a[u] == b[v - 1] and a[u - 1] == b[v]:
                    least = min(least, table[u - 1, v - 1] + 1)
                table[u + 1, v + 1] = least
        counts[p] = table[m, n]
    return counts
