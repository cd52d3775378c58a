"""`Records`: one or two tables, their likely pairs, and the ways in which a pair differs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks, row_slices
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._link.fields import Field
from nearwise._link.postings import search_postings
from nearwise._link.tokens import VIEWS, Bags, plain, squeezed
from nearwise.tables._table import Table

_SEARCHED_VIEWS = ("words", "spelling", "letters")
_LETTERS_EDITED = 24
_GAP_SCALES = (1, 0.1, 0.01, 0.001)
# How many differences `_spelling_differences` and `_gaps` give for a field.
_N_SPELLED, _N_GAPS = 4 * len(VIEWS) + 3, len(_GAP_SCALES) + 3
# What blanks cost before anything is learned, as shares of a wholly different cell: any blank, one
# whose counterpart is nowhere in the record, and a blank on both sides.
_BLANK_COSTS = (0.2, 0.1, 0.1)
_MASS_OF_A_NUMBER = 0.15
_WEIGHT_OF_A_BAND = 0.1
_BLOCK = 2**14
_STEPS = 255


class Differences(NamedTuple):
    """Pairs of record numbers, and their differences, each from 0 to 1 and kept in a byte."""

    pairs: np.ndarray
    steps: np.ndarray

    def take(self, which: np.ndarray | slice) -> Differences:
        """Some of the pairs."""
        return Differences(self.pairs[which], self.steps[which])

    def differences(self) -> np.ndarray:
        """One row for each pair."""
        return self.steps / np.float32(_STEPS)

    def dot(self, weights: np.ndarray) -> np.ndarray:
        """``differences() @ weights``, a block at a time."""
        result = np.empty((len(self.pairs), *weights.shape[1:]))
        for rows in row_slices(len(result), 1024):
            result[rows] = self.steps[rows] @ (weights / _STEPS)
        return result


def field_of_differences(fields: Sequence[Field]) -> np.ndarray:
    """For each kind of difference, the field that it is about."""
    counts = [_n_filled(field) + len(_BLANK_COSTS) for field in fields]
    return np.repeat(np.arange(len(fields)), counts)


def _n_filled(field: Field) -> int:
    return _N_SPELLED * field.is_spelled + _N_GAPS * (field.scale is not None)


class Records:
    """The records are numbered through both tables, so the right table's start at `offset`."""

    def __init__(self, fields: Sequence[Field], tables: Sequence[Table], n_candidates: int) -> None:
        import polars as pl

        self.fields, self.n_candidates = fields, n_candidates
        # A frame may share its memory with the caller's, who may go on to change it.
        self.tables = [replace(table, frame=table.frame[np.arange(len(table))]) for table in tables]
        self.is_one_table = len(tables) == 1
        self.offset = 0 if self.is_one_table else len(tables[0])
        self.count = sum(map(len, tables))
        read = [field.read(table, side) for field in fields for side, table in enumerate(tables)]
        # The cells were read a field at a time, but are kept a record at a time.
        by_record = np.arange(len(fields) * self.count).reshape(len(fields), -1).T.ravel()
        texts = plain(pl.concat([texts for texts, _ in read])[by_record])
        remedy = Message("Leave out long columns with {ignore=}, or link the tables in parts.")
        ensure_fits(150 * int(texts.str.len_bytes().cast(pl.Int64).sum()), "Linking", remedy)
        self.bags = {name: Bags(view, texts, len(fields)) for name, view in VIEWS.items()}
        starts = squeezed(texts).str.slice(0, _LETTERS_EDITED)
        letters = np.array(starts.to_list(), f"U{_LETTERS_EDITED}")
        self._letters = letters.view(np.uint32).reshape(-1, _LETTERS_EDITED)
        self._lengths = starts.str.len_chars().to_numpy().astype(np.int64)
        self._values = np.concatenate([values for _, values in read]).reshape(len(fields), -1).T
        self._is_blank = (self._lengths == 0).reshape(self._values.shape) & np.isnan(self._values)

    def holds(self, tables: Sequence[Table], n_candidates: int) -> bool:
        """Whether these are the records of such tables."""
        if (len(tables), n_candidates) != (len(self.tables), self.n_candidates):
            return False
        return all(a.frame.equals(b.frame) for a, b in zip(tables, self.tables, strict=True))

    def numbered(self, positions: np.ndarray) -> np.ndarray:
        """Pairs of positions in the tables as pairs of record numbers, the lower one first."""
        return np.sort(positions + np.array([0, self.offset]), axis=1)

    def keys(self, pairs: np.ndarray) -> np.ndarray:
        """One integer for each pair of record numbers."""
        return pairs[:, 0] * self.count + pairs[:, 1]

    @cached_property
    def candidates(self) -> Differences:
        """Each record with the most alike of the other table, or of its own. They are sorted."""
        parts = [self.bags[name].vectors() for name in _SEARCHED_VIEWS]
        for field, values in zip(self.fields, self._values.T, strict=True):
            if field.scale is not None and not field.is_spelled:
                parts += [_bands(values / (field.scale * factor)) for factor in _GAP_SCALES[1:]]
        vectors = sparse.hstack(parts, "csr")
        del parts
        if self.is_one_table:
            found = _pairs(search_postings(vectors, vectors, self.n_candidates + 1))
            found = found[found[:, 0] != found[:, 1]]
        else:
            left, right = vectors[: self.offset], vectors[self.offset :]
            forth = _pairs(search_postings(left, right, self.n_candidates))
            back = _pairs(search_postings(right, left, self.n_candidates))
            found = np.vstack([forth, back[:, ::-1]])
        keys = np.unique(self.keys(self.numbered(found)))
        return self.compare(np.column_stack(np.divmod(keys, self.count)))

    def compare(self, pairs: np.ndarray) -> Differences:
        """The differences of any pairs of record numbers."""
        shape = len(pairs), len(field_of_differences(self.fields))
        remedy = Message("Drop columns with {ignore=}.")
        ensure_fits(shape[0] * shape[1], "Comparing the pairs", remedy)
        steps = np.empty(shape, np.uint8)

        def fill(rows: slice) -> None:
            steps[rows] = np.rint(self._differences(*pairs[rows].T) * _STEPS).T

        map_blocks(fill, row_slices(len(pairs), _BLOCK), None)
        return Differences(pairs, steps)

    def starting_weights(self) -> np.ndarray:
        """Weights under which wholly different records are 1 apart. Rare words count for more."""
        mass = self.bags["words"].mass.reshape(self.count, -1)
        usual = mass.sum(axis=0) / np.count_nonzero(mass, axis=0).clip(1)
        shares = np.sqrt(np.where(usual > 0, usual, _MASS_OF_A_NUMBER))
        weights = []
        for field, share in zip(self.fields, shares / shares.sum(), strict=True):
            weights += [share / _n_filled(field)] * _n_filled(field)
            weights += [share * cost for cost in _BLANK_COSTS]
        return np.array(weights)

    def _differences(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """One row for each kind of difference, and one column for each pair."""
        missing = {
            name: np.array([bags.missing(i, j), bags.missing(j, i)], np.float32)
            for name, bags in self.bags.items()
        }
        spelled = self._spelling_differences(i, j, missing)
        # A blank is less of a doubt if the other record's value turns up in another column.
        nowhere = np.nan_to_num(np.fmin(*missing["spelling"]), nan=1)
        rows = []
        for f, field in enumerate(self.fields):
            a, b = self._is_blank[i, f], self._is_blank[j, f]
            own = [difference[:, f] for difference in spelled] if field.is_spelled else []
            if field.scale is not None:
                own += _gaps(self._values[i, f], self._values[j, f], field.scale)
            rows += [np.nan_to_num(np.array(own, np.float32), nan=1) * ~(a | b)]
            rows += [a | b, (a ^ b) * nowhere[:, f], a & b]
        return np.vstack(rows, dtype=np.float32)

    def _spelling_differences(
        self, i: np.ndarray, j: np.ndarray, missing: dict[str, np.ndarray]
    ) -> list[np.ndarray]:
        from nearwise._core.kernels.edits import count_edits

        differences = []
        for both_ways in missing.values():
            # A cell with no digits has no codes or numbers, so its spelling stands in for them.
            both_ways = np.where(np.isnan(both_ways), missing["spelling"], both_ways)
            # The lesser share is 0 if one cell only says less than the other.
            for share in (np.fmin(*both_ways), np.fmax(*both_ways)):
                # 1 − (1 − share)⁴ rises steeply, so it flags even a small mismatch.
                differences += [share, 1 - np.square(np.square(1 - share))]
        words = self.bags["words"]
        cells = np.array([words.cells_of(i), words.cells_of(j)])
        # To agree on a common name says less than to agree on a rare one.
        shared = np.nan_to_num((1 - missing["words"]) * words.mass[cells]).min(axis=0)
        edits = count_edits(self._letters, self._lengths, *cells.reshape(2, -1))
        edits, longest = edits.reshape(shared.shape), self._lengths[cells].max(axis=0).clip(1)
        return [*differences, np.exp(-2 * shared), edits / longest, np.minimum(edits / 3, 1)]


def _gaps(a: np.ndarray, b: np.ndarray, scale: float) -> list[np.ndarray]:
    """Whether values differ at all, on each of several scales, and in proportion to their size."""
    gap = np.abs(a - b)
    relative = gap / np.maximum(np.abs(a) + np.abs(b), 1e-300)
    scaled = [gap / (gap + scale * factor) for factor in _GAP_SCALES]
    return [np.sign(gap), *scaled, relative, relative / (relative + 0.1)]


def _bands(values: np.ndarray) -> sparse.csr_array:
    """A column for each band of width 1, so that amounts with no spelling can be searched too."""
    rows = np.flatnonzero(~np.isnan(values))
    bands, columns = np.unique(np.floor(values[rows]), return_inverse=True)
    weights = np.full(len(rows), _WEIGHT_OF_A_BAND, np.float32)
    return sparse.csr_array((weights, (rows, columns)), (len(values), len(bands)))


def _pairs(found: np.ndarray) -> np.ndarray:
    rows, places = np.nonzero(found >= 0)
    return np.column_stack([rows, found[rows, places]])
