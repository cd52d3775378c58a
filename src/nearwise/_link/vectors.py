"""Records as sparse vectors, in which those of one thing share some rare columns."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, combinations

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks
from nearwise._link.postings import only_rows
from nearwise._link.records import Records
from nearwise._link.tokens import incidence

VIEWED = "words", "spelling"  # The views of the texts that the vectors are made of.
# The shares of a cell's weight that go to its words, to its trigrams and to it as a whole. Trigrams
# survive slips, while the others are rarer and so still single out a record in a very large table.
_SHARES = 0.2, 0.5, 0.3
# Amounts have no spelling, so they are searched by bands of this many neighbouring values.
_BAND_WIDTHS, _BAND_WEIGHT = (1, 6, 36), 0.06
_KEYED_FIELDS = 6  # The number of keys grows with the square of this.
_MOST_WITH_A_KEY = 50  # A key that more records have says too little to be worth its time.
MOST_KEY_ENTRIES = 2 * _KEYED_FIELDS**2 * _MOST_WITH_A_KEY  # Enough for all keys of a record.
_FILTER_BITS = 20  # A larger table of wanted keys lets fewer others through, and fits no cache.


class TokenVectors:
    """A unit tf-idf vector for each record, which is worked out only when it is asked for.

    Their squares are the product of two matrices: records by cells, and cells by tokens.
    """

    def __init__(self, records: Records) -> None:
        (words, trigrams), n = map_blocks(records.bags, VIEWED, None), records.count
        whole = sparse.diags_array((words.mass > 0).astype(np.float32), format="csr")
        self._views = [words.shares, trigrams.shares, whole]
        totals = np.dot(_SHARES, [np.diff(X.indptr) > 0 for X in self._views])
        # A long cell counts for more than a short one, but far less than in proportion to its size.
        weights = np.maximum((0.8 * words.mass**0.4)[records.codes], records.rarity)
        self._cells = records.holders(np.arange(n))
        self._cells.data = weights.ravel()
        bands = [sparse.csr_array((n, 0), dtype=np.float32)]
        for f in np.flatnonzero([not field.is_spelled for field in records.fields]):
            rows = np.flatnonzero(~np.isnan(records.values[:, f]))
            for width in _BAND_WIDTHS:
                found = incidence(rows, records.ranks[rows, f] // width, (n, n // width + 1))
                bands.append(found * np.float32(_BAND_WEIGHT))
        self._bands = sparse.hstack(bands, "csr")
        totals = (self._cells @ totals + self._bands.sum(axis=1)).clip(1e-9).astype(np.float32)
        for X in (self._cells, self._bands):
            X.data /= totals.repeat(np.diff(X.indptr))
        in_cells, in_bands = (
            np.bincount(X.indices, minlength=X.shape[1])
            for X in (self._cells[records.distinct], self._bands)
        )
        self._counts = [words.counts, trigrams.counts, in_cells, in_bands]

    def of(self, rows: np.ndarray | None) -> sparse.csr_array:
        """The vectors of all records. With `rows`, those of the others are left empty."""
        if rows is None:
            return self._product(self._cells, self._views, self._bands)
        cells, bands = only_rows(self._cells, rows), only_rows(self._bands, rows)
        return self._product(cells, [only_rows(X, cells.indices) for X in self._views], bands)

    def rare(self, most: int, rows: np.ndarray | None) -> sparse.csr_array:
        """All vectors, cut down to the tokens that at most `most` records have, the rarest first.

        With `rows`, only the tokens of those records are kept.
        """
        counts = np.concatenate(self._counts)
        is_kept = (counts > 1) & (counts <= most)
        if rows is not None:
            is_kept &= np.bincount(self.of(rows).indices, minlength=len(counts)) > 0
        columns = np.split(is_kept, np.cumsum(list(map(len, self._counts)))[:-1])
        both = zip([*self._views, self._bands], columns, strict=True)
        *views, bands = (X[:, np.flatnonzero(kept)] for X, kept in both)
        X = self._product(self._cells, views, bands)
        places = np.argsort(np.argsort(counts[is_kept], kind="stable")).astype(np.int32)
        return sparse.csr_array((X.data, places[X.indices], X.indptr), X.shape)

    def _product(
        self, cells: sparse.csr_array, views: Iterable[sparse.csr_array], bands: sparse.csr_array
    ) -> sparse.csr_array:
        shares = [share * X for share, X in zip(_SHARES, views, strict=True)]
        X = cells @ sparse.hstack(shares, "csr")
        X = sparse.hstack([X, bands], "csr") if bands.shape[1] else X
        np.sqrt(X.data, out=X.data)
        return X


def key_vectors(records: Records, rows: np.ndarray | None) -> sparse.csr_array:
    """A vector for each original, over the keys that a few records share.

    A key joins the sketches of two cells. In a large table many records have any one first name,
    surname or town, and a person who has moved is less like their old record than their new
    neighbours are. But few records agree in two such cells. With `rows`, only their keys are kept.
    """
    sample = records.rarity[:: records.count // 10_000 + 1]
    worth = sample.mean(axis=0) * [field.is_spelled for field in records.fields]
    fields = np.argsort(-worth, kind="stable")[:_KEYED_FIELDS]
    codes = records.codes.T[fields].take(records.distinct, axis=1)
    own = None if rows is None else records.distinct.searchsorted(rows)

    def shared(kind: int) -> sparse.csr_array:
        # A product ignores the order of its factors, so cells that were swapped give the same key.
        cells = records.sketches[:, kind].copy()[codes]
        keys: Iterable[np.ndarray] = (a * b for a, b in combinations(cells, 2))
        if kind == 0:  # One rare cell, such as a birth date, is a key by its two ends.
            keys = chain(keys, cells * records.sketches[:, 1].copy()[codes])
        return _shared(keys, records, own)

    return sparse.hstack(map_blocks(shared, range(records.sketches.shape[1]), None), "csr")


def _shared(
    columns: Iterable[np.ndarray], records: Records, own: np.ndarray | None
) -> sparse.csr_array:
    """Which records have which keys. Each of the `columns` has a key, or 0, for each original.

    With `own`, only the keys at those places are sure to be kept.
    """
    # The record's number takes the place of the key's last bits, so that one sort groups them.
    bits, numbers = records.count.bit_length(), records.distinct.astype(np.uint64)
    parts = [numbers[:0]]
    if own is not None:
        # A table of the wanted keys' first bits lets those through, and only a few others.
        columns, shift = list(columns), 64 - _FILTER_BITS
        is_wanted = np.zeros(2**_FILTER_BITS, bool)
        for keys in columns:
            is_wanted[keys[own] >> shift] = True
        is_wanted[0] = False  # That is the key of a blank.
    for keys in columns:
        at = np.flatnonzero(keys if own is None else is_wanted.take((keys >> shift).view(np.int64)))
        parts.append(keys[at] >> bits << bits | numbers[at])
    entries = np.concatenate(parts)
    entries.sort()
    keys = entries >> bits
    is_first = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    sizes = np.diff(np.flatnonzero(is_first), append=len(keys))
    is_useful = (sizes > 1) & (sizes <= _MOST_WITH_A_KEY)
    holders, sizes = entries[is_useful.repeat(sizes)] & (2**bits - 1), sizes[is_useful]
    # Two records' dot product then gains 1 / m for a key that each shares with m others.
    weights = ((sizes - 1) ** -0.5).astype(np.float32).repeat(sizes)
    starts = np.append(0, np.cumsum(sizes)).astype(np.int32)
    shape = records.count, len(sizes)
    return sparse.csc_array((weights, holders.astype(np.int32), starts), shape).tocsr()
