"""`Records`: the cells of one or two tables, in the one form in which they are compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks, row_slices
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._link.fields import Field
from nearwise._link.tokens import (
    VIEWS,
    Bags,
    factorised,
    firsts,
    numbered,
    plain,
    rarities,
    sketches,
    spelled_out,
)
from nearwise.tables._table import Table

if TYPE_CHECKING:
    import polars as pl

_BYTES_A_LETTER = 50  # What the tokens, their index and the candidates take for each letter.


class Records:
    """The records are numbered through both tables, so the right table's start at `offset`.

    Attributes
    ----------
    texts : polars.Series
        The distinct plain texts of all cells. Each is cut up and spelled out only once.
    codes, values, is_blank : arrays of shape (count, n_fields)
        Each cell's place in `texts`, its value or NaN, and whether it has neither.
    spellings, sketches
        What the functions `spelled_out` and `sketches` give, with a row for each text.
    rarity, ranks : arrays of shape (count, n_fields)
        How rare each whole cell is in its field, and how many of the field's values are lower.
    originals : array of shape (count,)
        For each record, the first of its table that has the very same cells.
    distinct : array
        The originals, in order. Only they are counted, so that copies cannot make a name common.
    """

    texts: pl.Series
    codes: np.ndarray
    values: np.ndarray
    spellings: tuple[np.ndarray, np.ndarray]
    sketches: np.ndarray

    def __init__(
        self, fields: Sequence[Field], tables: Sequence[Table], earlier: Records | None = None
    ) -> None:
        """If one table begins with the rows of `earlier` records, only the rest is read."""
        import polars as pl

        self.fields, self.is_one_table = fields, len(tables) == 1
        # A frame may share its memory with the caller's, who may go on to change it.
        self.tables = [replace(table, frame=table.frame[np.arange(len(table))]) for table in tables]
        self.offset = 0 if self.is_one_table else len(tables[0])
        self.count = sum(map(len, tables))
        if earlier and not (self.is_one_table and earlier.holds([tables[0][: earlier.count]])):
            earlier = None
        self._read(tables if earlier is None else [tables[0][earlier.count :]], earlier)
        lengths = self.spellings[1][self.codes]
        remedy = Message("Leave out long columns with {ignore=}, or link the tables in parts.")
        ensure_fits(_BYTES_A_LETTER * int(lengths.sum(dtype=np.int64)), "Linking", remedy)
        self.is_blank = (lengths == 0) & np.isnan(self.values)

        numbers = np.arange(self.count)
        cells = pl.DataFrame([*self.codes.T, *self.values.T])
        # Few records have an exact copy, and a hash shows much sooner which ones may.
        suspects = cells.hash_rows().is_duplicated().arg_true().to_numpy()
        sides = pl.Series("side", suspects < self.offset)
        self._contents, self.originals = numbers.copy(), numbers.copy()
        self._contents[suspects] = suspects[firsts(cells[suspects])]
        self.originals[suspects] = suspects[firsts(cells[suspects].with_columns(sides))]
        self.distinct = np.flatnonzero(self.originals == numbers)
        self.rarity, self.ranks = np.zeros((2, *self.codes.shape), np.float32)
        for f in range(len(fields)):
            self.rarity[:, f], self.ranks[:, f] = self._frequencies(f)
        self._bags: dict[str, Bags] = {}
        if earlier is not None:
            holders = self.holders(self.distinct[len(earlier.distinct) :])
            for view, bags in earlier._bags.items():
                self._bags[view] = Bags(VIEWS[view], self.texts, holders, bags)

    def _read(self, tables: Sequence[Table], earlier: Records | None) -> None:
        """Set the texts and the cells, which are those of `earlier` and then of the `tables`."""
        import polars as pl

        columns = [
            (field, table, side) for field in self.fields for side, table in enumerate(tables)
        ]
        texts, places, values = zip(
            *map_blocks(lambda each: _cells(*each), columns, None), strict=True
        )
        self.texts, codes = factorised(pl.concat(texts), earlier.texts if earlier else None)
        own = np.split(codes, np.cumsum(list(map(len, texts))))
        shape = len(self.fields), sum(map(len, tables))
        self.codes = np.concatenate(list(map(np.take, own, places))).reshape(shape).T.copy()
        self.values = np.concatenate(values).reshape(shape).T
        parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        if earlier is not None:
            self.codes = np.vstack([earlier.codes, self.codes])
            self.values = np.vstack([earlier.values, self.values])
            parts = [(*earlier.spellings, earlier.sketches)]
        new = self.texts[len(earlier.texts) if earlier else 0 :]
        parts += map_blocks(_spelled, [new[rows] for rows in row_slices(len(new), 2**15)], None)
        letters, lengths, self.sketches = map(np.concatenate, zip(*parts, strict=True))
        self.spellings = letters, lengths

    def _frequencies(self, f: int) -> tuple[np.ndarray, np.ndarray]:
        codes, values, ranks = (
            self.codes[:, f].astype(np.intp),
            self.values[:, f],
            np.zeros(self.count),
        )
        n = len(self.distinct)
        counts = np.bincount(codes[self.distinct])
        rarity = rarities(np.arange(counts.max() + 1), n)[counts[codes]]
        if self.fields[f].scale is not None:
            places = np.unique(values, return_inverse=True)[1]
            totals = np.bincount(places[self.distinct])
            rarity = np.where(np.isnan(values), rarity, rarities(totals, n)[places])
            ranks = (np.cumsum(totals) - totals / 2)[places]
        return rarity * ~self.is_blank[:, f], ranks

    def holds(self, tables: Sequence[Table]) -> bool:
        """Whether these are the records of such tables."""
        both = zip(tables, self.tables, strict=False)
        return len(tables) == len(self.tables) and all(a.frame.equals(b.frame) for a, b in both)

    def by_table(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The left ones of some records, and the right ones. In one table, all are both."""
        return rows if self.is_one_table else rows[rows < self.offset], rows[rows >= self.offset]

    def are_identical(self, pairs: np.ndarray) -> np.ndarray:
        """Which pairs have the very same cells, of which at most a quarter are blank."""
        is_full = self.is_blank.mean(axis=1) <= 0.25
        return np.equal(*self._contents[pairs.T]) & is_full[pairs[:, 0]]

    def twins(self, rows: np.ndarray) -> np.ndarray:
        """Pairs of some originals and the left ones with the same cells, unless all are blank.

        In one table each is its own twin, which `with_copies` turns into the pairs of its copies.
        """
        rows = self.by_table(rows[~self.is_blank[rows].all(axis=1)])[1]
        pairs = np.column_stack([self._contents[rows], rows])
        return pairs if self.is_one_table else pairs[pairs[:, 0] < self.offset]

    def holders(self, rows: np.ndarray) -> sparse.csr_array:
        """Which of these records have which texts."""
        codes = self.codes[rows].ravel()
        starts = np.arange(0, len(codes) + 1, len(self.fields), dtype=np.int32)
        return sparse.csr_array(
            (np.ones(len(codes), bool), codes, starts), (len(rows), len(self.texts))
        )

    def bags(self, view: str) -> Bags:
        """The texts' tokens under one of the `VIEWS`. They are found when first asked for."""
        if view not in self._bags:
            self._bags[view] = Bags(VIEWS[view], self.texts, self.holders(self.distinct))
        return self._bags[view]

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A hash of each record's cells, which is the same in any table and on any machine."""
        import polars as pl

        cells = [self.texts.gather(codes) for codes in self.codes.T]
        cells += [pl.Series(values).cast(pl.String) for values in self.values.T]
        lines = pl.select(pl.concat_str(cells, separator="\n")).to_series()
        digests = (blake2b(line.encode(), digest_size=8).digest() for line in lines)
        return np.frombuffer(b"".join(digests), "<i8")

    def numbered(self, positions: np.ndarray) -> np.ndarray:
        """Pairs of positions in the tables as pairs of record numbers, the lower one first."""
        return np.sort(positions + np.array([0, self.offset]), axis=1)

    def keys(self, pairs: np.ndarray) -> np.ndarray:
        """One integer for each pair of record numbers."""
        return pairs[:, 0] * self.count + pairs[:, 1]

    def unique(self, pairs: np.ndarray) -> np.ndarray:
        """Each pair once, with its lower record first, and sorted."""
        keys = np.sort(np.minimum(*pairs.T) * self.count + np.maximum(*pairs.T))
        return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], self.count))

    def with_copies(self, pairs: np.ndarray, most: int) -> np.ndarray:
        """Pairs of originals, as pairs of all their copies, with up to `most` for each copy."""
        sizes = np.bincount(self.originals, minlength=self.count)
        members, starts = np.argsort(self.originals, kind="stable"), np.cumsum(sizes) - sizes
        has_copies = (sizes[pairs[:, 0]] > 1) | (sizes[pairs[:, 1]] > 1)
        parts = [pairs.compress(~has_copies & (pairs[:, 0] != pairs[:, 1]), axis=0)]
        for a, b in (pairs[has_copies].T, pairs[has_copies].T[::-1]):
            widths = np.minimum(sizes[b], most)
            counts = sizes[a] * widths
            remedy = Message("Lower {n_candidates=}, or drop the rows that are exact copies.")
            ensure_fits(100 * len(self.fields) * int(counts.sum()), "Pairing the copies", remedy)
            pair = np.repeat(np.arange(len(a)), counts)
            u, v = np.divmod(
                np.arange(len(pair)) - (np.cumsum(counts) - counts)[pair], widths[pair]
            )
            found = members[np.column_stack([starts[a[pair]] + u, starts[b[pair]] + v])]
            parts.append(found[found[:, 0] != found[:, 1]])
        return self.unique(np.vstack(parts))


def _cells(field: Field, table: Table, side: int) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """A field's plain texts, each row's place among them, and each row's value."""
    selected = field.select(table, side)
    is_plain = not any(kind.is_object() or kind.is_nested() for kind in selected.frame.dtypes)
    distinct, places = numbered(firsts(selected.frame) if is_plain else np.arange(len(table)))
    texts, values = field.read(selected[distinct], side)
    return plain(texts), places, values[places]


def _spelled(texts: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    letters, lengths = spelled_out(texts)
    return letters, lengths, sketches(letters, lengths).T
