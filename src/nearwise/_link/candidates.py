"""`CandidatePairs`: the pairs of records that are worth comparing."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np
from scipy import sparse

from nearwise._core.checks import check_number
from nearwise._core.messages import Message
from nearwise._link.differences import Comparer
from nearwise._link.postings import row_dots, shortlists
from nearwise._link.records import Records
from nearwise._link.similarity import Similarities, similarities
from nearwise._link.tokens import incidence, rarities
from nearwise._link.work import Work

# The shares of a cell's weight. Trigrams survive slips, while words and whole cells are rarer and
# so still single out a record in a very large table.
_WORDS, _TRIGRAMS, _WHOLE_CELL = 0.2, 0.5, 0.3
# Amounts have no spelling, so they are searched by bands of this many neighbouring values.
_BAND_WIDTHS, _BAND_WEIGHT = (1, 6, 36), 0.06
_ENTRIES_A_CANDIDATE = 60  # How much of the index a search reads, which trades time for recall.
_SHORTLIST = 3  # How many records are ranked exactly, for each candidate that is asked for.
# A record's nearest third are always candidates, and the rest of `n_candidates` if their cosine is
# above the first figure. Above the second, all of the shortlist is, as a large group needs.
_LEAST_COSINE, _COSINE_OF_A_GROUP = 0.1, 0.3
_RANKS = [0, 1, 3, 9, 24]  # The neighbours whose cosines say how crowded it is around a record.
# Time grows with the square of a long list's length, so only small tables may have such lists.
_LONG_LIST, _MOST_IN_LONG_LISTS = 100, 2_000_000


class CandidatePairs:
    """Each record with the most alike of the other table, or of its own.

    With `rows`, only those records and their neighbours are looked up, which is quick.

    Attributes
    ----------
    pairs : array of shape (n_pairs, 2)
        Record numbers, sorted.
    nearest : array of shape (n_records, 5)
        Each record's cosines with its neighbours of the `_RANKS`. NaN if it was not looked up.
    """

    def __init__(
        self, records: Records, n_candidates: int, work: Work, rows: np.ndarray | None = None
    ) -> None:
        check_number("n_candidates", n_candidates, at_least=1, at_most=1000, integer=True)
        most = max(_LONG_LIST, _MOST_IN_LONG_LISTS // records.count)
        if n_candidates > most:
            text = "For {count:,} records, {n_candidates=} can be at most {most:,}; got {asked:,}."
            raise ValueError(Message(text, count=records.count, most=most, asked=n_candidates))
        self.records, self.n_candidates, self.work, self.rows = records, n_candidates, work, rows
        self.vectors = _vectors(records)
        self.nearest = np.full((records.count, len(_RANKS)), np.nan, np.float32)
        left, right = records.by_table(records.distinct)
        postings = self._postings(right)
        found = [self._look_up(left if rows is None else records.originals[rows], postings, right)]
        if rows is not None:  # Their neighbours' neighbours show rivals and groups.
            found.append(self._look_up(np.setdiff1d(found[0][:, 1], rows), postings, right))
        del postings  # It is as large as the vectors.
        if records.is_one_table:  # A record's exact copies are its candidates too.
            looked_up = left[~np.isnan(self.nearest[left, 0]) & ~records.is_blank[left].all(axis=1)]
            found.append(np.column_stack([looked_up, looked_up]))
        else:
            found.append(self._look_up(right, self._postings(left), left))
        self.nearest = self.nearest[records.originals]
        self.pairs = records.with_copies(records.unique(np.vstack(found)), n_candidates)

    def _postings(self, among: np.ndarray) -> sparse.csr_array:
        """The inverted index of some records, with a row for each token."""
        postings = sparse.csr_array(self.vectors[among].T)
        lengths = np.diff(postings.indptr)
        # Without this, a shortlist fills up with records that share many trigrams of one cell,
        # such as a street, and leaves out the one that shares a rare cell, such as a birth date.
        postings.data *= np.repeat(rarities(lengths, len(among)) ** 4, lengths)
        return postings

    def _look_up(
        self, rows: np.ndarray, postings: sparse.csr_array, among: np.ndarray
    ) -> np.ndarray:
        """The pairs of these records and their candidates. It also fills in their `nearest`."""
        search = partial(_search, self.vectors, postings, among, max(10, self.n_candidates))
        neighbours, cosines = self.work.map("Finding candidates", search, rows, 4096)
        self.nearest[rows] = cosines[:, _RANKS]
        rank = np.arange(cosines.shape[1]) / self.n_candidates
        least = np.select([rank < 1 / 3, rank < 1], [0, _LEAST_COSINE], _COSINE_OF_A_GROUP)
        i, place = np.nonzero(cosines > least)
        return np.column_stack([rows[i], neighbours[i, place]])

    def cosines(self, pairs: np.ndarray) -> np.ndarray:
        """How alike the two records of each pair are as a whole, from 0 to 1."""
        return row_dots(self.vectors, self.vectors, *pairs.T)

    def compare(self, pairs: np.ndarray) -> Similarities:
        """The similarities of any pairs of record numbers."""
        return similarities(self.records, self.vectors, pairs, self.work)

    @cached_property
    def comparer(self) -> Comparer:
        """What gives the finer differences, which only a linker with judged pairs needs."""
        return Comparer(self.records, self.work)

    @cached_property
    def differences(self) -> np.ndarray:
        """Those of the candidate pairs."""
        return self.comparer.differences(self.pairs)


def _search(
    vectors: sparse.csr_array,
    postings: sparse.csr_array,
    among: np.ndarray,
    k: int,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The shortlist of each of these records, nearest first, and its cosines, padded with 0."""
    found = shortlists(vectors[rows], postings, _SHORTLIST * k, _ENTRIES_A_CANDIDATE * k)
    found = np.where(found < 0, rows[:, None], among[found])
    i, place = np.nonzero(found != rows[:, None])
    cosines = np.zeros(found.shape, np.float32)
    cosines[i, place] = row_dots(vectors, vectors, rows[i], found[i, place])
    order = np.argsort(-cosines, axis=1, kind="stable")
    return np.take_along_axis(found, order, axis=1), np.take_along_axis(cosines, order, axis=1)


def _vectors(records: Records) -> sparse.csr_array:
    """A unit tf-idf vector for each record, less the tokens that no other record has."""
    words, trigrams, n = records.bags("words"), records.bags("spelling"), records.count
    whole = sparse.diags_array((words.mass > 0).astype(np.float32), format="csr")
    views = [_WORDS * words.shares, _TRIGRAMS * trigrams.shares, _WHOLE_CELL * whole]
    # A long cell counts for more than a short one, but far less than in proportion to its length.
    weights = np.maximum(0.8 * (words.mass**0.4)[records.codes], records.rarity)
    starts = np.arange(0, weights.size + 1, len(records.fields), dtype=np.int32)
    cells = sparse.csr_array((weights.ravel(), records.codes.ravel(), starts), (n, len(words.mass)))
    parts = [cells @ sparse.hstack(views, "csr")]
    for f, field in enumerate(records.fields):
        rows = np.flatnonzero(~np.isnan(records.values[:, f]))
        for width in () if field.is_spelled else _BAND_WIDTHS:
            bands = incidence(rows, records.ranks[rows, f] // width, (n, n // width + 1))
            parts.append(bands * np.float32(_BAND_WEIGHT))
    X = sparse.hstack(parts, "csr") if len(parts) > 1 else parts[0]
    # So far the values are squared weights, which add up over the cells that repeat a token.
    X.data /= np.repeat(X.sum(axis=1), np.diff(X.indptr))
    X.data[(np.bincount(X.indices) == 1)[X.indices]] = 0
    X.eliminate_zeros()
    np.sqrt(X.data, out=X.data)
    return X
