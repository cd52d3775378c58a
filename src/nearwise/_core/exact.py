"""The exact search, in tiles: memory is linear in the rows.

Matrix products in float32 or int16 give each squared distance to within a known error. That rules
out nearly every row, and the rest are measured by their differences, in float64. So the result is
that of measuring all rows directly, at any offset, and equally near rows come in their order.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import block_rows, map_blocks, row_slices, thread_count
from nearwise._core.linalg import dense, squared_norms
from nearwise._core.optional import SlowImport
from nearwise._core.threads import share

# The queries in a block. More reuse each tile of rows better, but make the tiles narrower.
_QUERIES = 512
_FEW_QUERIES = 8  # Up to here, threads share out the rows, and not the queries.
_TILE = 2**17  # Entries of a tile of products, which should stay in cache.
_WIDEST = 2**16  # For a few queries, wider tiles cost more in fresh memory than they save in calls.
_SHARED_TILE = 2**21  # Entries of the rows that a thread takes at a time.
_DEEP_TILE = 2**21  # Entries of a tile of products where many neighbours are wanted.
_ROUNDING = float(np.finfo(np.float32).eps)
_HUGE, _TINY = 1e30, 1e-30  # Squares between these are safe from float32's overflow and underflow.
# The layout of packed rows, which is part of a saved index's format. They lie in panels of so many
# rows, and each row is so many steps long. That leaves room below 2**15 for the length's own error,
# and keeps the product of two rows below 2**31.
PANEL, STEPS = 16, 32_000
# Importing Numba and loading the loops takes about half a second, even if they are compiled.
_NUMBA = SlowImport("numba", seconds=0.4)

# Which reference rows some queries may find: a row of booleans for each query, or one for all.
Allowed = Callable[[slice, slice], np.ndarray]


def packed_shape(n_rows: int, n_features: int, size: int = PANEL) -> tuple[int, int, int, int]:
    """The shape of the panels, of `size` rows each, that hold a matrix."""
    return -(-n_rows // size), -(-n_features // 2), size, 2


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first. Missing ones have index −1, at infinity."""

    indices: np.ndarray
    squared: np.ndarray

    @classmethod
    def absent(cls, n: int, k: int) -> "Neighbors":
        """Room for `k` neighbours of `n` queries."""
        return cls(np.full((n, k), -1), np.full((n, k), np.inf))

    def without(self, own: np.ndarray) -> "Neighbors":
        """One neighbour fewer: each query loses its `own` row or, failing that, its farthest.

        A row is among its own nearest, but may come behind copies of it.
        """
        others = np.argsort(self.indices == own[:, None], axis=1, kind="stable")[:, :-1]
        return Neighbors(*(np.take_along_axis(each, others, axis=1) for each in self))

    def pairs(self) -> np.ndarray:
        """The (query, neighbour) pairs that exist."""
        rows, places = np.nonzero(self.indices >= 0)
        return np.column_stack([rows, self.indices[rows, places]])


class Reference(NamedTuple):
    """Rows that are ready to be searched, any number of times.

    `coarse` holds ``(rows − origin) · scale``, rounded, and `norms` its rows' squared lengths.
    It is in float32 or, for rows that will be searched many times, packed as int16.
    """

    rows: Any
    origin: np.ndarray | None
    scale: float
    coarse: Any
    norms: np.ndarray

    @classmethod
    def of(cls, rows: Any, *, packed: bool = False) -> "Reference":
        """Prepare a dense or sparse matrix that has at least one row."""
        if sparse.issparse(rows):
            rows = sparse.csr_array(rows, dtype=np.float64)
            scale = _scale(np.abs(rows.data[:: rows.nnz // 64 + 1]))
            coarse, norms = _coarsen(rows, None, scale)
            return cls(rows, None, scale, coarse, norms)
        rows = _floats(rows)
        # The error grows with the rows' lengths, so they are measured from their middle.
        some = rows[:: len(rows) // 16 + 1]
        origin = np.sort(some, axis=0)[len(some) // 2]
        scale = _scale(np.abs(some - origin).max(axis=1, initial=0))
        if not packed:
            return cls(rows, origin, scale, *_coarsen(rows, origin, scale))
        from nearwise._core.kernels.packed import pack

        (m, d), norms = rows.shape, np.empty(len(rows), np.float32)
        panels = np.zeros(packed_shape(m, d), np.int16)
        for part in row_slices(m, block_rows(4 * d) // PANEL * PANEL):
            coarse, norms[part] = _coarsen(rows[part], origin, scale)
            pack(coarse, norms[part], panels[part.start // PANEL :])
        return cls(rows, origin, scale, panels, norms)

    @property
    def is_packed(self) -> bool:
        """Whether `coarse` is in int16."""
        return bool(self.coarse.dtype == np.int16)

    def rounded(self, queries: Any) -> tuple[Any, np.ndarray]:
        """Other rows in the units of `coarse`, and their squared lengths."""
        return _coarsen(queries, self.origin, self.scale)

    def search(
        self, queries: Any, k: int, allowed: Allowed | None = None, n_jobs: int | None = None
    ) -> Neighbors:
        """The `k` nearest allowed rows of each query."""
        n, m, is_sparse = queries.shape[0], len(self.norms), sparse.issparse(self.rows)
        found = Neighbors.absent(n, k)
        if min(n, k) == 0:
            return found
        # NumPy's time goes on each query, on each product, and on rounding the rows.
        d = queries.shape[1]
        seconds = 1e-9 * (n * (50_000 + m * (6 + d / 30) + 10 * k * d) + 4 * m * d)
        if not is_sparse and _NUMBA.can_wait(seconds):
            self._search_with_numpy(_doubles(queries), allowed, found)
            return found
        groups = _groups(k, m)
        threads = thread_count(n_jobs)
        portion = max(32, -(-n // threads))
        size = min(n, portion, max(_QUERIES, _TILE // m), _DEEP_TILE // groups + 1)
        width = min(_TILE // size * (4 if is_sparse else 1), _WIDEST)
        if (row_threads := threads if self.is_packed and n <= _FEW_QUERIES else 1) > 1:
            width = min(width, _SHARED_TILE // queries.shape[1])
        tiles = self._tiles(max(width, 2 * groups))
        width = tiles[0][0].stop

        def search_block(rows: slice) -> None:
            block = queries[rows]
            block = sparse.csr_array(block, dtype=np.float64) if is_sparse else _doubles(block)
            best = Neighbors(found.indices[rows], found.squared[rows])
            scan = _Scan(self, block, best, width)
            multiplied = share(scan.multiply, tiles, row_threads, ahead=32 * row_threads)
            for number, (part, products) in enumerate(multiplied):
                scan.read(number, part, products, None if allowed is None else allowed(rows, part))
            scan.settle(last=True)

        map_blocks(search_block, row_slices(n, size), threads)
        return found

    def _search_with_numpy(
        self, queries: np.ndarray, allowed: Allowed | None, found: Neighbors
    ) -> None:
        """Fill in `found` with just what the compiled loops would find."""
        (m, d), k = self.rows.shape, min(found.indices.shape[1], len(self.norms))
        (coarse, norms), error = self.rounded(queries), _product_error(d)
        products = np.empty((len(queries), m), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for part in row_slices(m, block_rows(4 * d)):
                rows = self.rounded(self.rows[part])[0] if self.is_packed else self.coarse[part]
                products[:, part] = (coarse * np.float32(-2)) @ rows.T
            lowest, highest = (1 - error) * self.norms, (1 + error) * self.norms
            for i, query in enumerate(queries):
                wanted = np.True_ if allowed is None else allowed(slice(i, i + 1), slice(0, m))[0]
                ceilings = np.where(wanted, products[i] + highest, np.inf)
                limit = np.partition(ceilings, k - 1)[k - 1] + (2 * error * norms[i] + _TINY)
                # A bound that is NaN rules nothing out.
                near = np.flatnonzero(wanted & ~(products[i] + lowest > limit))
                squared = _summed_squares(query - self.rows[near])
                best = np.argsort(squared, kind="stable")[:k]
                found.indices[i, : len(best)] = near[best]
                found.squared[i, : len(best)] = squared[best]

    def _tiles(self, width: int) -> list[tuple[slice, Any]]:
        """About `width` rows at a time: their places, and the form in which they are multiplied."""
        count = 2 * -(-width // (2 * PANEL))  # The shortlist reads two panels at a time.
        parts = row_slices(len(self.norms), count * PANEL)
        if sparse.issparse(self.coarse):
            return [(part, self.coarse[part].T.tocsr()) for part in parts]
        if not self.is_packed:
            return [(part, self.coarse[part].T) for part in parts]
        panels = _read_only(self.coarse)
        return [(part, panels[part.start // PANEL :][:count]) for part in parts]


def pair_distances(queries: Any, rows: Any, pairs: np.ndarray) -> np.ndarray:
    """The squared distances of (query, row) pairs, from differences, which keep all digits."""
    if not sparse.issparse(rows):
        if _NUMBA.can_wait(1e-8 * len(pairs) * rows.shape[1]):
            return _summed_squares(_doubles(queries)[pairs[:, 0]] - rows[pairs[:, 1]])
        from nearwise._core.kernels.smallest import squared_differences

        queries = _read_only(_doubles(queries))
        return squared_differences(queries, _read_only(_floats(rows)), np.ascontiguousarray(pairs))
    squared = np.empty(len(pairs))
    for part in row_slices(len(pairs), 2**13):
        differences = queries[pairs[part, 0]] - rows[pairs[part, 1]]
        differences.data **= 2
        squared[part] = differences.sum(axis=1)
    return squared


def _summed_squares(differences: np.ndarray) -> np.ndarray:
    """Each row's squared length, added up in the order of the kernel `squared_differences`."""
    n, d = differences.shape
    with np.errstate(over="ignore"):
        grouped, rest = np.split(differences**2, [d - d % 4], axis=1)
        # Unlike a sum, a cumulative sum goes strictly in order.
        totals = grouped.reshape(n, d // 4, 4).cumsum(axis=1)[:, -1] if d >= 4 else grouped
        return np.asarray(np.hstack([totals, rest]).cumsum(axis=1)[:, -1] if d else np.zeros(n))


def _product_error(terms: int) -> float:
    """A squared distance in float32 is off by at most this share of the two rows' squared lengths.

    The product and the lengths each round once for each term, and other steps a few times.
    """
    return math.expm1((terms + 10) * _ROUNDING)


def _doubles(rows: Any) -> np.ndarray:
    return np.ascontiguousarray(dense(rows))


def _floats(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else np.float64)


def _scale(sizes: np.ndarray) -> float:
    """The power of two that brings a typical size near one. Multiplying by it rounds nothing."""
    sizes = np.sort(sizes[sizes > 0])
    exponent = int(np.frexp(sizes[len(sizes) // 2])[1]) if len(sizes) else 0
    return 2.0 ** -min(max(exponent, -500), 500)


def _coarsen(rows: Any, origin: np.ndarray | None, scale: float) -> tuple[Any, np.ndarray]:
    """Rows in float32, and their squared lengths. A row too long for that has the length NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        coarse = ((rows if origin is None else rows - origin) * scale).astype(
            np.float32, copy=False
        )
        norms = squared_norms(coarse)
    norms[~(norms < _HUGE)] = np.nan
    return coarse, norms


def _read_only(array: np.ndarray) -> np.ndarray:
    """A view like that of a mapped file, so that Numba compiles a loop once for both."""
    view = array.view()
    view.flags.writeable = False
    return view


def _groups(k: int, m: int) -> int:
    """Enough that the `k` nearest rarely share one. An odd count avoids the period of most data."""
    return min(m, max(3 * k, 32) | 1)


class _Scan:
    """One block of queries on its way through the reference rows.

    The rows are dealt out to groups, and `bounds` keeps each group's least upper bound. At least k
    rows lie within the k-th least of those, so a row whose lower bound is beyond it is ruled out.
    All bounds leave out the query's own squared length, which they share.
    """

    def __init__(self, reference: Reference, queries: Any, best: Neighbors, width: int) -> None:
        from nearwise._core.kernels.packed import pack

        self.reference, self.queries, self.best = reference, queries, best
        self.row_norms = _read_only(reference.norms)
        n, self.k = best.indices.shape
        coarse, self.norms = reference.rounded(queries)
        terms = queries.shape[1]
        if sparse.issparse(queries):
            terms = max(np.diff(rows.indptr).max() for rows in (queries, reference.rows))
        self.error = _product_error(terms)
        if reference.is_packed:  # Each entry of both rows is also off by up to half a step.
            self.error += 1.04 * math.sqrt(terms) / STEPS
            self.coarse = np.zeros(packed_shape(n, terms, 1), np.int16)
            pack(coarse, self.norms, self.coarse)
        else:
            with np.errstate(over="ignore"):
                self.coarse = coarse * np.float32(-2)
        self.bounds = np.full((n, _groups(self.k, len(reference.norms))), np.inf, np.float32)
        self.limits = np.full(n, np.inf, np.float32)
        self.everything = np.ones((1, width), bool)
        self.count, self.most = 0, n * min(16 * self.k + 64, len(reference.norms))
        self.pairs = np.empty((self.most + n * width, 2), np.int64)
        self.floors = np.empty(len(self.pairs), np.float32)

    def multiply(self, tile: tuple[slice, Any]) -> tuple[slice, np.ndarray]:
        """A tile's places, and −2 times the products of the queries with its rows."""
        from nearwise._core.kernels.packed import multiply

        part, rows = tile
        if self.reference.is_packed:
            return part, multiply(self.coarse, self.norms, rows, self.row_norms[part])
        with np.errstate(over="ignore", invalid="ignore"):
            return part, np.ascontiguousarray(dense(self.coarse @ rows, np.float32))

    def read(self, number: int, part: slice, products: np.ndarray, allowed: Any) -> None:
        """Shortlist the rows of one more tile."""
        from nearwise._core.kernels.smallest import seed_bounds, shortlist

        if self.count > self.most:  # Many rows tie, or float32 cannot tell them apart.
            self.settle(last=False)
        norms = self.row_norms[part]
        allowed = self.everything if allowed is None else allowed
        if number == 0:
            seed_bounds(products, norms, self.error, allowed, self.bounds)
        if number == 0 or (number > 1 and number.bit_count() == 1):  # The rows seen have doubled.
            self._tighten()
        free = self.pairs[self.count :], self.floors[self.count :]
        self.count += shortlist(
            products, norms, self.error, allowed, part.start, self.limits, self.bounds, *free
        )

    def settle(self, *, last: bool) -> None:
        """Measure the shortlisted rows that are still in the running, and keep the best."""
        from nearwise._core.kernels.smallest import keep_smallest

        self._tighten()
        pairs = self.pairs[: self.count]
        pairs = pairs.compress(~(self.floors[: self.count] > self.limits[pairs[:, 0]]), axis=0)
        squared = pair_distances(self.queries, self.reference.rows, pairs)
        keep_smallest(pairs, squared, self.best.squared, self.best.indices, last)
        self.count = 0
        if not last:
            worst = self.best.squared[:, 0]
            with np.errstate(over="ignore"):
                limits = worst * self.reference.scale**2 - (1 - self.error) * self.norms + _TINY
                # No later row can displace k copies of the query.
                np.minimum(self.limits, np.where(worst > 0, limits, -np.inf), out=self.limits)

    def _tighten(self) -> None:
        if self.k <= self.bounds.shape[1]:
            kth = np.partition(self.bounds, self.k - 1, axis=1)[:, self.k - 1]
            np.minimum(self.limits, kth + (2 * self.error * self.norms + _TINY), out=self.limits)
