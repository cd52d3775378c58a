"""Keeping each row's smallest values while tiles of a distance matrix go by."""

import numpy as np

from nearwise._core.kernels.jit import kernel


@kernel
def keep_smallest(
    tile: np.ndarray, bias: np.ndarray, start: int, values: np.ndarray, indices: np.ndarray
) -> None:
    """Merge ``tile + bias`` into the sorted rows of `values`; ties keep the earlier column."""
    last = values.shape[1] - 1
    width = tile.shape[1]
    for i in range(tile.shape[0]):
        row = tile[i]
        worst = values[i, last]
        for first in range(0, width, 32):
            stop = min(first + 32, width)
            # Most runs hold nothing new, and this test of a whole run vectorises.
            hits = 0
            for u in range(np.uint64(first), np.uint64(stop)):
                hits += row[u] + bias[u] < worst
            if hits == 0:
                continue
            for j in range(first, stop):
                value = row[j] + bias[j]
                if value < worst:
                    place = last
                    while place > 0 and values[i, place - 1] > value:
                        values[i, place] = values[i, place - 1]
                        indices[i, place] = indices[i, place - 1]
                        place -= 1
                    values[i, place] = value
                    indices[i, place] = start + j
                    worst = values[i, last]
