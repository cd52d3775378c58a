"""`CandidatePairs`: the pairs of records that are worth comparing."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np
from scipy import sparse

from nearwise._core.blocks import run_both
from nearwise._core.checks import check_number
from nearwise._core.messages import Message
from nearwise._link.differences import Comparer
from nearwise._link.postings import row_dots, shortlists
from nearwise._link.records import Records
from nearwise._link.similarity import Similarities, similarities
from nearwise._link.tokens import rarities
from nearwise._link.vectors import MOST_KEY_ENTRIES, TokenVectors, key_vectors
from nearwise._link.work import Work

_ENTRIES_A_CANDIDATE = 60  # How much of an index a search reads, which trades time for recall.
# How many records are ranked exactly, for each candidate that is asked for: by tokens, and by keys.
_BY_TOKENS, _BY_KEYS = 3, 1
# How much more a rare token counts in a search than in the cosine. Without that, a shortlist fills
# up with records that share many trigrams of a street, and lacks the one that shares a birth date.
_RARITY_POWER = 4
# In ranking, shared keys add at most the first figure to a cosine, and half of it at the second.
_KEY_BONUS, _HALF_BONUS = 1.2, 0.5
# A record's best third of `n_candidates` are always candidates. Up to twice `n_candidates` are, if
# their cosine is above the first figure and within the second of the nearest record's. So the time
# goes to records that have no clear match. Above the third figure all are, as a large group needs.
_LEAST_COSINE, _MOST_BEHIND, _COSINE_OF_A_GROUP = 0.1, 0.25, 0.3
# Among more records than this, so many strangers are that close that they would fill the memory.
# Then only `n_candidates` are kept, and more only above a higher cosine.
_VERY_MANY, _COSINE_AMONG_VERY_MANY = 400_000, 0.5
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
        self.nearest = np.full((records.count, len(_RANKS)), np.nan, np.float32)
        asked = records.distinct if rows is None else np.unique(records.originals[rows])
        found = [self._look_up(asked)]
        if rows is not None:
            # Their close neighbours' neighbours show rivals and groups. Tokens alone find those.
            cosines, nearest = self.cosines(found[0]), self.nearest[found[0][:, 0], 0]
            close = found[0][cosines >= np.minimum(nearest - 1e-6, _COSINE_OF_A_GROUP), 1]
            found.append(self._look_up(np.setdiff1d(close, asked), with_keys=False))
        found.append(records.twins(np.flatnonzero(~np.isnan(self.nearest[:, 0]))))
        self.nearest = self.nearest[records.originals]
        self.pairs = records.with_copies(records.unique(np.vstack(found)), n_candidates)
        if rows is not None:
            self.vectors = self._tokens.of(np.append(self.pairs, rows))
        del self._tokens  # Otherwise it would be sent to Dask's workers.

    @cached_property
    def _tokens(self) -> TokenVectors:
        return TokenVectors(self.records)

    def _look_up(self, rows: np.ndarray, with_keys: bool = True) -> np.ndarray:
        """The pairs of some sorted originals and their candidates. It fills in their `nearest`."""
        k, few = max(10, self.n_candidates), None if self.rows is None else rows
        budget = _ENTRIES_A_CANDIDATE * k

        def by_tokens() -> list[np.ndarray]:
            if few is None:
                self.vectors = self._tokens.of(None)
            X = self._tokens.rare(budget, few)
            return self._shortlists(X, rows, _BY_TOKENS * k, budget, _RARITY_POWER)

        def by_keys() -> list[np.ndarray]:
            none = sparse.csr_array((self.records.count, 0))
            X = key_vectors(self.records, few) if with_keys else none
            return self._shortlists(X, rows, _BY_KEYS * k, MOST_KEY_ENTRIES, 0)

        # Each search has steps that use one core, so they run side by side.
        threads = 1 if self.work.is_remote else None
        (found, _), (keyed, shared) = run_both(by_tokens, by_keys, threads)
        found = np.hstack([keyed, found])
        if few is not None:
            self.vectors = self._tokens.of(np.append(rows, found[found >= 0]))
        rank = partial(_ranked, self.vectors, rows, found, shared, self.n_candidates)
        places = np.arange(len(rows))
        is_chosen, self.nearest[rows] = self.work.map("Ranking candidates", rank, places, 4096)
        return np.column_stack([rows.repeat(is_chosen.sum(axis=1)), found[is_chosen]])

    def _shortlists(
        self, X: sparse.csr_array, rows: np.ndarray, k: int, budget: int, power: int
    ) -> list[np.ndarray]:
        """The `k` records whose rows of `X` are most like each of these, or −1, and how much.

        The higher the `power`, the more a rare column counts.
        """
        records, parts = self.records, []
        sides = zip(records.by_table(rows), records.by_table(records.distinct)[::-1], strict=True)
        for own, among in list(sides)[: len(records.tables)]:
            postings = sparse.csr_array(X[among].T)
            lengths = np.diff(postings.indptr)
            postings.data *= np.repeat(rarities(lengths, len(among)) ** power, lengths)
            search = partial(_search, X, postings, among, k + records.is_one_table, budget)
            parts.append(self.work.map("Finding candidates", search, own, 4096))
        return list(map(np.vstack, zip(*parts, strict=True)))

    def cosines(self, pairs: np.ndarray) -> np.ndarray:
        """How alike the two records of each pair are as a whole, from 0 to 1."""
        return row_dots(self.vectors, self.vectors, *pairs.T)

    def compare(self, pairs: np.ndarray) -> Similarities:
        """The similarities of any pairs of record numbers."""
        return similarities(self.records, self.vectors, pairs, self.work)

    @cached_property
    def comparer(self) -> Comparer:
        """What gives the finer differences, which only a linker with judged pairs needs."""
        rows = None if self.rows is None else np.append(self.pairs, self.rows)
        return Comparer(self.records, self.work, rows)

    @cached_property
    def differences(self) -> np.ndarray:
        """Those of the candidate pairs."""
        return self.comparer.differences(self.pairs)


def _search(
    X: sparse.csr_array,
    postings: sparse.csr_array,
    among: np.ndarray,
    k: int,
    budget: int,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    places, dots = shortlists(X[rows], postings, k, budget)
    found = among[places].astype(np.int32)
    found[(places < 0) | (found == rows[:, None])] = -1
    return found, dots


def _ranked(
    vectors: sparse.csr_array,
    rows: np.ndarray,
    found: np.ndarray,
    keys: np.ndarray,
    n_candidates: int,
    block: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the records `found` for a block of the `rows` are candidates, and their `nearest`.

    The first columns of `found` were found by keys, and `keys` says how much they share.
    """
    rows, found, keys, n_keyed = rows[block], found[block], keys[block], keys.shape[1]
    is_listed = found >= 0
    for column in found.T[:n_keyed]:
        is_listed[:, n_keyed:] &= found[:, n_keyed:] != column[:, None]
    cosines = np.zeros(found.shape, np.float32)
    cosines[is_listed] = row_dots(
        vectors, vectors, rows.repeat(is_listed.sum(axis=1)), found[is_listed]
    )
    merits = cosines.copy()
    merits[:, :n_keyed] += is_listed[:, :n_keyed] * _KEY_BONUS * keys / (keys + _HALF_BONUS)
    ranks, order = np.empty_like(merits), np.argsort(-merits, axis=1, kind="stable")
    np.put_along_axis(ranks, order, np.arange(found.shape[1]) / n_candidates, axis=1)
    nearest = -np.sort(-cosines, axis=1)[:, _RANKS]
    reach, least = 2, _COSINE_OF_A_GROUP
    if vectors.shape[0] > _VERY_MANY:
        reach, least = 1, _COSINE_AMONG_VERY_MANY
    close = np.clip(nearest[:, :1] - _MOST_BEHIND, _LEAST_COSINE, least)
    return cosines > np.select([ranks < 1 / 3, ranks < reach], [0, close], least), nearest
