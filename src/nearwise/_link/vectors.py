"""Records as sparse vectors, in which those of one thing share some rare columns."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks
from nearwise._link.records import Records

# The shares of a cell's weight. Trigrams survive slips, while words and whole cells are rarer and
# so still single out a record in a very large table.
_WORDS, _TRIGRAMS, _WHOLE_CELL = 0.2, 0.5, 0.3
# Amounts have no spelling, so they are searched by bands of this many neighbouring values.
_BAND_WIDTHS, _BAND_WEIGHT = (1, 6, 36), 0.06
_KEYED_FIELDS = 6  # The number of keys grows with the square of this.
_MOST_WITH_A_KEY = 100  # A key that more records have says too little to be worth its time.
_FILTER_BITS = 20  # A larger table of wanted keys lets fewer others through, and fits no cache.


class TokenVectors:
    """A unit tf-idf vector for each record, which is worked out only when it is asked for.

    Their squares are the product of two matrices: records by cells, and cells by tokens.
    """

    def __init__(self, records: Records) -> None:
        words, trigrams, n = records.bags("words"), records.bags("spelling"), records.count
        whole = sparse.diags_array((words.mass > 0).astype(np.float32), format="csr")
        views = [_WORDS * words.shares, _TRIGRAMS * trigrams.shares, _WHOLE_CELL * whole]
        tokens = sparse.hstack(views, "csr")
        # A long cell counts for more than a short one, but far less than in proportion to its size.
        weights = [np.maximum(0.8 * (words.mass**0.4)[records.codes], records.rarity)]
        codes, n_cells = [records.codes], len(words.mass)
        for f, field in enumerate(records.fields):
            for width in () if field.is_spelled else _BAND_WIDTHS:
                weights.append(_BAND_WEIGHT * ~np.isnan(records.values[:, [f]]))
                codes.append(n_cells + records.ranks[:, [f]].astype(np.int32) // width)
                n_cells += n // width + 1
        # Each band counts as one more cell, with a token of its own.
        n_bands = n_cells - tokens.shape[0]
        ends = np.arange(1, n_bands + 1, dtype=np.int32)
        self._tokens = sparse.csr_array(
            (
                np.append(tokens.data, np.ones(n_bands, np.float32)),
                np.append(tokens.indices, tokens.shape[1] + ends - 1),
                np.append(tokens.indptr, tokens.indptr[-1] + ends),
            ),
            (n_cells, tokens.shape[1] + n_bands),
        )
        weight, code = np.hstack(weights, dtype=np.float32), np.hstack(codes)
        weight /= (weight * self._tokens.sum(axis=1)[code]).sum(axis=1, keepdims=True).clip(1e-9)
        starts = np.arange(0, weight.size + 1, weight.shape[1], dtype=np.int32)
        self._cells = sparse.csr_array((weight.ravel(), code.ravel(), starts), (n, n_cells))
        uses = np.bincount(code[records.distinct].ravel(), minlength=n_cells)
        self._counts = np.bincount(self._tokens.indices, uses.repeat(np.diff(self._tokens.indptr)))

    def of(self, rows: np.ndarray | None) -> sparse.csr_array:
        """The vectors of all records. With `rows`, those of the others are left empty."""
        cells = self._cells
        if rows is not None:
            wanted = np.bincount(rows, minlength=cells.shape[0]).astype(bool)
            cells = sparse.diags_array(wanted.astype(np.float32), format="csr") @ cells
        return _roots(cells @ self._tokens)

    def rare(self, most: int, rows: np.ndarray | None) -> sparse.csr_array:
        """All vectors, cut down to the tokens that at most `most` records have, the rarest first.

        With `rows`, only the tokens of those records are kept.
        """
        kept = np.flatnonzero((self._counts > 1) & (self._counts <= most))
        if rows is not None:
            kept = np.intersect1d(kept, self._tokens[self._cells[rows].indices].indices)
        kept = kept[np.argsort(self._counts[kept], kind="stable")]
        return _roots(self._cells @ self._tokens[:, kept])


def _roots(X: sparse.csr_array) -> sparse.csr_array:
    np.sqrt(X.data, out=X.data)
    return X


def key_vectors(records: Records, rows: np.ndarray | None) -> sparse.csr_array:
    """A vector for each original, over the keys that a few records share.

    A key joins the sketches of two cells. In a large table many records have any one first name,
    surname or town, and a person who has moved is less like their old record than their new
    neighbours are. But few records agree in two such cells. With `rows`, only their keys are kept.
    """
    worth = records.rarity.mean(axis=0) * [field.is_spelled for field in records.fields]
    fields = np.argsort(-worth, kind="stable")[:_KEYED_FIELDS]
    codes = records.codes[records.distinct][:, fields].T
    own = None if rows is None else records.distinct.searchsorted(rows)

    def shared(kind: int) -> sparse.csr_array:
        # A product ignores the order of its factors, so cells that were swapped give the same key.
        if kind < len(records.sketches):
            keys = (a * b for a, b in combinations(records.sketches[kind][codes], 2))
        else:  # One rare cell, such as a birth date, is a key as well.
            keys = (records.sketches[0][each] * records.sketches[1][each] for each in codes)
        return _shared(keys, records, own)

    return sparse.hstack(map_blocks(shared, range(len(records.sketches) + 1), None), "csr")


def _shared(
    columns: Iterable[np.ndarray], records: Records, own: np.ndarray | None
) -> sparse.csr_array:
    """Which records have which keys. Each of the `columns` has a key, or 0, for each original."""
    # The record's number takes the place of the key's last bits, so that one sort groups them.
    bits, numbers = records.count.bit_length(), records.distinct.astype(np.uint64)
    parts = [numbers[:0]]
    if own is not None:
        columns, is_wanted = list(columns), np.zeros(2**_FILTER_BITS, bool)
        for keys in columns:
            is_wanted[keys[own] >> (64 - _FILTER_BITS)] = True
    for keys in columns:
        is_kept = keys > 0
        if own is not None:
            is_kept &= is_wanted[(keys >> (64 - _FILTER_BITS)).view(np.int64)]
        parts.append(keys[is_kept] >> bits << bits | numbers[is_kept])
    entries = np.concatenate(parts)
    entries.sort()
    keys = entries >> bits
    is_first = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    sizes = np.diff(np.flatnonzero(is_first), append=len(keys))
    is_useful = (sizes > 1) & (sizes <= _MOST_WITH_A_KEY)
    holders, sizes = entries[is_useful.repeat(sizes)] & (2**bits - 1), sizes[is_useful]
    # Two records' dot product then gains 1 / √(others) for a key that so many others have.
    weights = ((sizes - 1) ** -0.25).astype(np.float32).repeat(sizes)
    starts = np.append(0, np.cumsum(sizes)).astype(np.int32)
    shape = records.count, len(sizes)
    return sparse.csc_array((weights, holders.astype(np.int32), starts), shape).tocsr()
