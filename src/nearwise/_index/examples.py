"""Look-alikes: the rows that are near any of some liked examples, and far from disliked ones.

Examples are often of several sorts, as customers leave for several reasons. Their mean then lies
among quite ordinary rows, so each row is measured against the examples that are nearest to it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearwise._core.blocks import row_slices
from nearwise._core.checks import Features
from nearwise._core.exact import Neighbors
from nearwise._core.nearest import nearest
from nearwise._index.store import Store
from nearwise.tables._rows import as_rows

# Beside disliked examples, a row's distance to each set is the mean over this many examples. More
# evens out a stray example, and fewer keeps a rare sort of example in view.
_NEAREST_EXAMPLES = 3
_ROWS_AT_ONCE = 2**16


def as_examples(store: Store, given: Any) -> tuple[Features, np.ndarray]:
    """Some examples, transformed; and their places, if they are ids and not raw rows."""
    if isinstance(given, list | tuple):
        are_ids = not any(isinstance(each, list | np.ndarray) for each in given)
    else:
        are_ids = len(getattr(given, "shape", ())) < 2 and not isinstance(given, Mapping)
    if not are_ids:
        return store.embed(as_rows(given)), np.empty(0, np.int64)
    places = np.unique(store.find([] if given is None else given))
    return store.vectors_at(places), places


def nearest_to_any(found: Neighbors, k: int) -> Neighbors:
    """The `k` nearest among all the examples' neighbours, each at its least distance."""
    order = np.lexsort((found.indices.ravel(), found.squared.ravel()))
    places, squared = found.indices.ravel()[order], found.squared.ravel()[order]
    first = np.sort(np.unique(places, return_index=True)[1])[:k]
    return _one_row(places[first], squared[first], k)


def by_relative_distance(
    store: Store,
    liked: Features,
    disliked: Features,
    places: np.ndarray,
    k: int,
    n_jobs: int | None,
) -> Neighbors:
    """The `k` of these places whose distance to the liked is the least share of that to both."""
    shares = np.empty(len(places))
    for block in row_slices(len(places), _ROWS_AT_ONCE):
        rows = store.vectors_at(places[block])
        near, far = (
            np.sqrt(
                nearest(rows, each, min(_NEAREST_EXAMPLES, each.shape[0]), n_jobs=n_jobs).squared
            ).mean(axis=1)
            for each in (liked, disliked)
        )
        # A row that equals both a liked and a disliked example is as near to one as to the other.
        shares[block] = np.divide(
            near, near + far, out=np.full(len(near), 0.5), where=near + far > 0
        )
    best = np.argsort(shares, kind="stable")[:k]
    return _one_row(places[best], shares[best] ** 2, k)


def _one_row(places: np.ndarray, squared: np.ndarray, k: int) -> Neighbors:
    row = Neighbors.absent(1, k)
    row.indices[0, : len(places)], row.squared[0, : len(places)] = places, squared
    return row
