"""The many fine ways in which two records differ, whose costs are learned from judged pairs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from nearwise._core.blocks import row_slices
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._link.fields import Field
from nearwise._link.postings import only_rows, row_dots
from nearwise._link.records import Records
from nearwise._link.tokens import VIEWS
from nearwise._link.work import Work

_GAP_SCALES = (1, 0.1, 0.01, 0.001)
# How many differences a field has for its spelling, for its gaps and for its blanks. Saved linkers
# have a weight for each, so their order and meaning belong to the file format.
_N_SPELLED, _N_GAPS, _N_BLANKS = 4 * len(VIEWS) + 3, len(_GAP_SCALES) + 3, 3
STEPS = 255  # A difference goes from 0 to 1, and is kept in a byte.


def field_of_differences(fields: Sequence[Field]) -> np.ndarray:
    """For each kind of difference, the field that it is about."""
    counts = [_N_SPELLED * f.is_spelled + _N_GAPS * (f.scale is not None) for f in fields]
    return np.repeat(np.arange(len(fields)), np.add(counts, _N_BLANKS))


def weighed(differences: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of each pair's differences. Blocks spare a copy of them all as floats."""
    result = np.empty((len(differences), *weights.shape[1:]))
    for rows in row_slices(len(result), 1024):
        result[rows] = differences[rows] @ (weights / STEPS)
    return result


class Comparer:
    """Compares records under every view. A token counts as found in any field of the other."""

    def __init__(self, records: Records, work: Work, rows: np.ndarray | None = None) -> None:
        """With `rows`, only those records can be compared, which takes far less to prepare."""
        self._records, self._work, self.words = records, work, records.bags("words")
        holders = records.holders(np.arange(records.count))
        holders = holders if rows is None else only_rows(holders, rows)
        # For each view, 1 where a record has a token.
        self._held = {
            view: (holders @ records.bags(view).shares.astype(bool)).astype(np.float32)
            for view in VIEWS
        }

    def differences(self, pairs: np.ndarray) -> np.ndarray:
        """A row of bytes for each pair of record numbers."""
        size = len(pairs) * len(field_of_differences(self._records.fields))
        ensure_fits(size, "Comparing the pairs", Message("Drop columns with {ignore=}."))
        return self._work.map("Comparing pairs in detail", self._block, pairs, 2**14)[0]

    def lacking(self, pairs: np.ndarray) -> sparse.csr_array:
        """For each pair and word, how many cells have it while the other record does not."""
        total = sparse.csr_array((len(pairs), len(self.words.vocabulary)), dtype=np.float32)
        for i, j in (pairs.T, pairs.T[::-1]):
            counts = sum(self.words.shares[texts].sign() for texts in self._records.codes[i].T)
            total += counts - counts * self._held["words"][j]
        return total

    def word_costs(self, pairs: np.ndarray, words: Sequence[str], costs: np.ndarray) -> np.ndarray:
        """For each pair and field, the summed `costs` of the `words` that one record lacks."""
        import polars as pl

        result = np.zeros((len(pairs), len(self._records.fields)))
        if not costs.any():
            return result
        own = self.words.vocabulary.replace_strict(words, costs, default=0, return_dtype=pl.Float32)
        priced = self.words.shares.copy()
        priced.data = own.to_numpy()[priced.indices].copy()
        priced.eliminate_zeros()
        totals = priced.sum(axis=1)
        for i, j in (pairs.T, pairs.T[::-1]):
            result += totals[self._records.codes[i]] - self._found("words", priced, i, j)
        return result

    def _found(
        self, view: str, texts: sparse.csr_array, i: np.ndarray, j: np.ndarray
    ) -> np.ndarray:
        """For each cell of record i[p], the sum of its row of `texts` over the tokens of j[p]."""
        codes = self._records.codes[i]
        found = row_dots(self._held[view], texts, j.repeat(codes.shape[1]), codes.ravel())
        return found.reshape(codes.shape)

    def _missing(self, view: str, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The share of each cell of record i[p] that is nowhere in record j[p]. NaN if empty."""
        bags = self._records.bags(view)
        shares = (1 - self._found(view, bags.shares, i, j)).clip(0)
        return np.where(bags.mass[self._records.codes[i]] > 0, shares, np.nan)

    def _block(self, pairs: np.ndarray) -> tuple[np.ndarray]:
        records, (i, j) = self._records, pairs.T
        missing = {
            view: np.array([self._missing(view, i, j), self._missing(view, j, i)], np.float32)
            for view in VIEWS
        }
        spelled = self._spelling_differences(records.codes[pairs.T], missing)
        # A blank is less of a doubt if the other record's value turns up in another column.
        nowhere = np.nan_to_num(np.fmin(*missing["spelling"]), nan=1)
        rows = []
        for f, field in enumerate(records.fields):
            a, b = records.is_blank[i, f], records.is_blank[j, f]
            own = [difference[:, f] for difference in spelled] if field.is_spelled else []
            if field.scale is not None:
                own += _gaps(records.values[i, f], records.values[j, f], field.scale)
            rows += [np.nan_to_num(np.array(own, np.float32), nan=1) * ~(a | b)]
            rows += [a | b, (a ^ b) * nowhere[:, f], a & b]
        return (np.rint(np.vstack(rows, dtype=np.float32) * STEPS).astype(np.uint8).T,)

    def _spelling_differences(
        self, codes: np.ndarray, missing: dict[str, np.ndarray]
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
        # To agree on a common name says less than to agree on a rare one.
        shared = np.nan_to_num((1 - missing["words"]) * self.words.mass[codes]).min(axis=0)
        letters, lengths = self._records.spellings
        lengths = lengths.clip(max=letters.shape[1])
        edits = count_edits(letters, lengths, codes[0].ravel(), codes[1].ravel())
        edits, longest = edits.reshape(shared.shape), lengths[codes].max(axis=0).clip(1)
        return [*differences, np.exp(-2 * shared), edits / longest, np.minimum(edits / 3, 1)]


def _gaps(a: np.ndarray, b: np.ndarray, scale: float) -> list[np.ndarray]:
    """Whether values differ at all, on each of several scales, and in proportion to their size."""
    gap = np.abs(a - b)
    relative = gap / np.maximum(np.abs(a) + np.abs(b), 1e-300)
    scaled = [gap / (gap + scale * factor) for factor in _GAP_SCALES]
    return [np.sign(gap), *scaled, relative, relative / (relative + 0.1)]
