"""How alike two cells are, in terms that mean the same in any column of any table.

Each pair of cells gets a level, and these measures. "Lesser" and "greater" are over the two cells,
and a word counts by its rarity.

====== =====================================================================================
0, 1   The lesser and greater share of words that the other record lacks
2, 3   The same, forgiving slips and abbreviations: the words that are unexplained
4, 5   How many numbers are unexplained
6, 7   How much information is unexplained
8      How much information is shared
9      The share of the cell that no other column of its record repeats
10, 11 The edits between the cells, as a count and as a share of their length
12     How much information is in shared numbers
13, 14 The rarity of the commoner whole cell, and of the rarer
15-17  For numbers and dates, the gap: by rank, against a usual gap, and against their size
====== =====================================================================================
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._link.postings import row_dots
from nearwise._link.records import Records
from nearwise._link.tokens import spelled_out
from nearwise._link.work import Work

EQUAL, SLIP, SHORTER, OTHER_NUMBER, PARTLY, DIFFERENT, BLANK, BOTH_BLANK = range(8)
N_LEVELS, N_MEASURES = 8, 18
OWN_SHARE = 9
# For an amount, the largest gap of each level, in usual gaps. The levels only sort pairs roughly,
# so that rates can be counted. The measures keep the detail.
_GAPS = {EQUAL: 0, SLIP: 0.003, SHORTER: 0.03, PARTLY: 0.2}


class Similarities(NamedTuple):
    """Pairs of record numbers, their cosines, and each field's level and measures, in bytes."""

    pairs: np.ndarray
    cosines: np.ndarray
    levels: np.ndarray
    measures: np.ndarray

    def take(self, which: np.ndarray | slice) -> Similarities:
        """Some of the pairs."""
        return Similarities._make(part[which] for part in self)


def conflicts(levels: np.ndarray) -> np.ndarray:
    """Where both cells are filled, and each says something that the other does not."""
    return (levels > SHORTER) & (levels < BLANK)


def similarities(
    records: Records, vectors: sparse.csr_array, pairs: np.ndarray, work: Work
) -> Similarities:
    """Compare the cells of each pair of records."""
    from nearwise._core.kernels import edits

    remedy = Message("Drop columns with {ignore=}, or lower {n_candidates=}.")
    ensure_fits(len(pairs) * (100 + 20 * len(records.fields)), "Comparing the pairs", remedy)
    words = records.bags("words")
    letters, lengths = spelled_out(words.vocabulary)
    lexicon = np.empty((len(letters), 4), np.int32)
    lexicon[:, edits.ALPHABET] = np.bitwise_or.reduce((letters > 0) << (letters % 31), axis=1)
    lexicon[:, edits.LENGTH] = lengths.clip(max=letters.shape[1])
    lexicon[:, edits.IS_NUMBER] = ~words.vocabulary.str.contains(r"^\pL").to_numpy()
    lexicon[:, edits.RARITY] = words.rarity * edits.RARITY_UNITS
    contents = words.shares.indptr.astype(np.int32), words.shares.indices.astype(np.int32)
    compare = partial(_compare, records, vectors, (*contents, lexicon, letters))
    return Similarities(pairs, *work.map("Comparing pairs", compare, pairs, 2**14))


def _compare(
    records: Records, vectors: sparse.csr_array, words: tuple, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from nearwise._core.kernels.edits import compare_texts

    i, j = pairs.T
    M = np.zeros((len(pairs), len(records.fields), N_MEASURES), np.uint8)
    compare_texts(records.codes, records.spellings, words, np.ascontiguousarray(pairs), M)
    a, b = 255 * records.rarity[i], 255 * records.rarity[j]
    M[..., 13], M[..., 14] = np.minimum(a, b), np.maximum(a, b)
    lesser, greater, numbers, edits, edited = (M[..., k].copy() for k in (2, 3, 4, 10, 11))
    # Each test overrules those before it. In bytes, one edit is 63 and a share of 60% is 153.
    levels = np.where(lesser < 153, np.where(numbers, OTHER_NUMBER, PARTLY), DIFFERENT)
    # A long text that has four fifths of its words in the other is no conflict either.
    levels[(lesser == 0) | ((lesser < 51) & (M[..., 8] > 175))] = SHORTER
    levels[(greater == 0) | ((edits < 64) & (edited < 77))] = SLIP
    levels[edits == 0] = EQUAL
    for f, field in enumerate(records.fields):
        if field.scale is None:
            continue
        a, b, n = records.values[i, f], records.values[j, f], len(records.distinct)
        gap = np.abs(a - b)
        between = np.where(np.isnan(gap), n, np.abs(records.ranks[i, f] - records.ranks[j, f]))
        M[:, f, 15] = 255 * np.log1p(between) / np.log1p(n)
        M[:, f, 16] = 255 * np.log1p(1e4 * np.fmin(gap / field.scale, 1)) / np.log1p(1e4)
        M[:, f, 17] = 255 * np.sqrt(np.nan_to_num(gap / (np.abs(a) + np.abs(b) + 1e-300)))
        near = np.select(
            [gap <= most * field.scale for most in _GAPS.values()], [*_GAPS], DIFFERENT
        )
        if field.is_spelled:  # Close dates and codes are no slip, but are not wholly different.
            levels[:, f] = np.minimum(levels[:, f], np.maximum(near, PARTLY))
        else:  # Only cells that are no amounts have a spelling, and two such are compared by it.
            levels[:, f] = np.where(np.isnan(a) & np.isnan(b), levels[:, f], near)
            M[:, f, OWN_SHARE] = 255
    blanks = records.is_blank[i].astype(np.uint8) + records.is_blank[j]
    levels = np.where(blanks, DIFFERENT + blanks, levels).astype(np.uint8)
    return row_dots(vectors, vectors, i, j), levels, M
