"""Cells as bags of tokens, in which a rare token counts for more than a common one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from nearwise._core.blocks import iter_blocks, row_slices

if TYPE_CHECKING:
    import polars as pl

# Both limits trade the ends of long cells for time and memory.
_LONGEST_CELL, _LETTERS_EDITED = 1000, 24
_SKETCHED = 4  # More letters at each end of a text make rarer keys, which more slips spoil.
# Unicode does not count these letters as accented, but people type them as if they were.
_PLAIN_LETTERS = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "ς": "σ"}
# Signs such as those of "C++" and "★★★" set things apart as digits do. Punctuation does not.
SIGN = r"[\p{Sm}\p{So}--|~®©°�]"
_PUNCTUATION = rf"[^\p{{L}}\p{{M}}\p{{N}}{SIGN} ]+"
_NUMBER = rf"[1-9]\d*|0\b|{SIGN}+"
# Where a character is a sign in one place and punctuation in another, its place decides.
_SIGNS_BY_PLACE = {
    r"(\pL)#": "$1♯",  # "C#", but not "#12".
    r"\b(\pL{1,2})-($|[ ,;)])": "$1−$2",  # "AB-", but not "micro- and".
    r"(^|[ (])-(\d)": "$1−$2",  # "-5", but not "KT-5".
    r"(^|[ (])\+([\d ])": "$1$2",  # Neither "+44" nor "salt + pepper" has a sign that matters.
}


@dataclass(frozen=True)
class View:
    """One way to cut a text into tokens: the matches of `pattern`, or their n-grams.

    The characters that match `dropped` are taken out first.
    """

    pattern: str
    dropped: str = ""
    n: int = 0
    padded: bool = False

    def tokens(self, texts: pl.Series) -> tuple[pl.Series, sparse.csr_array]:
        """The distinct tokens, and a matrix that says which texts have which."""
        import polars as pl

        if self.dropped:
            texts = texts.str.replace_all(self.dropped, "")
        found, matrix = _tally(texts.str.extract_all(self.pattern))
        if not self.n:
            return found, matrix
        # Words recur, so cutting up each distinct word once is far quicker than cutting each text.
        words = (" " + found + " " if self.padded else found).to_frame("word").with_row_index()
        count = (pl.col("word").str.len_chars().cast(pl.Int32) - self.n + 1).clip(1)
        grams = words.with_columns(at=pl.int_ranges(count, dtype=pl.Int32)).explode("at")
        grams = grams.select("index", pl.col("word").str.slice(pl.col("at"), self.n))
        distinct, codes = factorised(grams["word"])
        shape = len(found), len(distinct)
        return distinct, matrix @ incidence(grams["index"].to_numpy(), codes, shape)


VIEWS = {
    "words": View(rf"\p{{Han}}|[\p{{L}}\p{{M}}]+|{_NUMBER}"),
    "spelling": View(r"\S+", _PUNCTUATION, n=3, padded=True),
    "letters": View(r"\S+", rf"{_PUNCTUATION}| ", n=4),
    "numbers": View(_NUMBER),
    "codes": View(r"\S*\d\S*", _PUNCTUATION, n=3),
}


def plain(texts: pl.Series) -> pl.Series:
    """Texts without case or accents, and with single spaces."""
    texts = texts.str.slice(0, _LONGEST_CELL).str.normalize("NFKD").str.to_lowercase()
    texts = texts.str.replace_all("[\u0300-\u036f]", "").str.replace_many(_PLAIN_LETTERS)
    texts = texts.str.replace_all(r"\s{2,}|[\s-- ]", " ")
    for pattern, sign in _SIGNS_BY_PLACE.items():
        texts = texts.str.replace_all(pattern, sign)
    return texts


def spelled_out(texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The code points of each plain text's first letters and digits, and how many it has in all."""
    squeezed = texts.str.replace_all(VIEWS["letters"].dropped, "")
    starts = np.array(squeezed.str.slice(0, _LETTERS_EDITED).to_list(), f"U{_LETTERS_EDITED}")
    lengths = squeezed.str.len_chars().to_numpy().astype(np.int32)
    return starts.view(np.uint32).reshape(-1, _LETTERS_EDITED), lengths


def sketches(letters: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Three hashes of each text that `spelled_out` gave, of which some outlast any one slip.

    They are of its first letters, of its last, and of the set of its letters. An empty text has 0.
    """
    texts, ends = np.arange(len(letters)), lengths.clip(_SKETCHED, letters.shape[1])
    found = np.zeros((3, len(letters)), np.uint64)
    for at in range(_SKETCHED):
        found[0] = found[0] << 16 ^ letters[:, at]
        found[1] = found[1] << 16 ^ letters[texts, ends - 1 - at]
    for column in letters.T:
        found[2] |= (column > 0).astype(np.uint64) << (column & 63)
    for _ in range(2):  # Multiplying and folding spreads each bit over the whole hash.
        found *= np.uint64(0x9E3779B97F4A7C15)
        found ^= found >> 32
    return (found | 1) * (lengths > 0)


def rarities(counts: np.ndarray, n_records: int) -> np.ndarray:
    """Inverse document frequency, as a share of the information that singles out one record."""
    return (np.log((n_records + 2) / (counts + 0.5)) / np.log(n_records + 2)).astype(np.float32)


def firsts(rows: pl.DataFrame) -> np.ndarray:
    """For each row, the position of the first that equals it."""
    import polars as pl

    # Polars would take a name such as "*" for a pattern, so the columns get plain ones.
    plain_names = {f"{place}": column for place, column in enumerate(rows)}
    first = (
        pl.DataFrame(plain_names).with_row_index().select(pl.col("index").min().over(*plain_names))
    )
    return first.to_series().to_numpy().astype(np.int32)


def numbered(first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From what `firsts` gives: where the distinct rows are, and each row's place among them."""
    is_first = first == np.arange(len(first))
    return np.flatnonzero(is_first), (np.cumsum(is_first, dtype=np.int32) - 1)[first]


def factorised(texts: pl.Series, known: pl.Series | None = None) -> tuple[pl.Series, np.ndarray]:
    """The distinct texts in order of appearance, after any `known` ones, and each text's place."""
    import polars as pl

    if known is None:
        rows, places = numbered(firsts(texts.to_frame("text")))
        return texts.gather(rows), places
    # The known texts may be millions, so they are only scanned for the few others.
    seen = known.is_in(texts.implode()).arg_true().to_numpy()
    distinct, places = factorised(pl.concat([known.gather(seen), texts]))
    numbers = np.append(seen, len(known) + np.arange(len(distinct) - len(seen))).astype(np.int32)
    return pl.concat([known, distinct[len(seen) :]]), numbers[places[len(seen) :]]


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """A Boolean matrix that is true at these places."""
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), bool), places), shape)


def _tally(lists: pl.Series) -> tuple[pl.Series, sparse.csr_array]:
    distinct, codes = factorised(lists.explode().drop_nulls())
    rows = np.repeat(np.arange(len(lists)), lists.list.len().to_numpy())
    return distinct, incidence(rows, codes, (len(lists), len(distinct)))


class Bags:
    """The tokens of every distinct text under one view.

    Attributes
    ----------
    vocabulary : polars.Series
        The tokens.
    counts, rarity : arrays of shape (n_tokens,)
        How many of the records have each token, and what that makes it worth.
    mass : array of shape (n_texts,)
        Each text's sum of squared rarities. A token that only one record has adds about 1.
    shares : sparse array of shape (n_texts, n_tokens)
        Each token's share of its text's mass.
    """

    counts: np.ndarray
    mass: np.ndarray
    shares: sparse.csr_array
    vocabulary: pl.Series
    _n_records: int

    def __init__(
        self, view: View, texts: pl.Series, holders: sparse.csr_array, earlier: Bags | None = None
    ) -> None:
        """`holders` says which records have which texts.

        Bags of `earlier` records spare cutting up their texts again. Those must be the first of
        `texts`, and `holders` must have only the later records.
        """
        n_texts = 0 if earlier is None else len(earlier.mass)
        self.vocabulary, found = view.tokens(texts[n_texts:])
        found, self._n_records = found.astype(np.float32), holders.shape[0]
        if earlier is not None:
            self.vocabulary, places = factorised(self.vocabulary, earlier.vocabulary)
            parts = (
                (earlier.shares.data, earlier.shares.indices, earlier.shares.indptr),
                (found.data, places[found.indices], found.indptr),
            )
            width = len(self.vocabulary)
            found = sparse.vstack([sparse.csr_array(p, (len(p[2]) - 1, width)) for p in parts])
            self._n_records += earlier._n_records

        def count(rows: slice) -> np.ndarray:
            return np.bincount((holders[rows] @ found).indices, minlength=found.shape[1])

        # All records' tokens at once would take as much memory as their vectors.
        self.counts = np.zeros(found.shape[1], np.int64)
        for part in iter_blocks(count, row_slices(holders.shape[0], 2**15), None):
            self.counts += part
        if earlier is not None:
            self.counts[: len(earlier.counts)] += earlier.counts
        self.rarity = rarities(self.counts, self._n_records)
        self.shares = found
        found.data = np.square(self.rarity)[found.indices]
        self.mass = found @ np.ones(len(self.rarity), np.float32)
        found.data /= np.repeat(self.mass, np.diff(found.indptr))
