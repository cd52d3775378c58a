"""Cells as bags of tokens, in which a rare token counts for more than a common one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from nearwise._link.postings import row_dots

if TYPE_CHECKING:
    import polars as pl

_LONGEST_CELL = 1000
# Unicode does not count these letters as accented, but people type them as if they were.
_PLAIN_LETTERS = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "ς": "σ"}
_PUNCTUATION = r"[^\p{L}\p{M}\p{N} ]+"


@dataclass(frozen=True)
class View:
    """One way to cut a text into tokens: the matches of `pattern`, or their n-grams.

    The characters that match `dropped` are taken out first.
    """

    pattern: str
    dropped: str = ""
    n: int = 0
    padded: bool = False

    def tokens(self, texts: pl.Series) -> pl.DataFrame:
        """The tokens of each text, in the columns "cell" and "token"."""
        import polars as pl

        token = pl.col("token")
        if self.dropped:
            texts = texts.str.replace_all(self.dropped, "")
        found = texts.str.extract_all(self.pattern).to_frame("token").with_row_index("cell")
        found = found.explode("token").drop_nulls()
        if self.padded:
            found = found.with_columns(token=" " + token + " ")
        if self.n:
            count = (token.str.len_chars().cast(pl.Int32) - self.n + 1).clip(1)
            found = found.with_columns(at=pl.int_ranges(count, dtype=pl.Int32)).explode("at")
            found = found.select("cell", token.str.slice(pl.col("at"), self.n))
        return found


VIEWS = {
    "words": View(r"\p{Han}|[\p{L}\p{M}]+|[1-9]\d*|0\b"),
    "spelling": View(r"\S+", _PUNCTUATION, n=3, padded=True),
    "letters": View(r"\S+", rf"{_PUNCTUATION}| ", n=4),
    "numbers": View(r"[1-9]\d*|0\b"),
    "codes": View(r"\S*\d\S*", _PUNCTUATION, n=3),
}


def plain(texts: pl.Series) -> pl.Series:
    """Texts without case or accents, and with single spaces."""
    texts = texts.str.slice(0, _LONGEST_CELL).str.normalize("NFKD").str.to_lowercase()
    texts = texts.str.replace_all("[\u0300-\u036f]", "").str.replace_many(_PLAIN_LETTERS)
    return texts.str.replace_all(r"\s+", " ")


def squeezed(texts: pl.Series) -> pl.Series:
    """Plain texts with nothing but their letters and digits."""
    return texts.str.replace_all(VIEWS["letters"].dropped, "")


class Bags:
    """The tokens of every cell under one view. Cell f of record r is row ``r * n_fields + f``.

    Attributes
    ----------
    vocabulary : polars.Series
        The tokens, sorted.
    counts : array of shape (n_tokens,)
        How many records have each token.
    mass : array of shape (n_records * n_fields,)
        Each cell's sum of squared rarities. A token that only one record has adds about 1.
    cells : sparse array of shape (n_records * n_fields, n_tokens)
        Each token's share of its cell, by squared rarity.
    records : sparse array of shape (n_records, n_tokens)
        1 where a record has a token, in any field.
    """

    def __init__(self, view: View, texts: pl.Series, n_fields: int) -> None:
        import polars as pl

        found, n_records = view.tokens(texts), len(texts) // n_fields
        self.n_fields, self.vocabulary = n_fields, found["token"].unique().sort()
        rows = found["cell"].to_numpy().astype(np.int32)
        tokens = found["token"].cast(pl.Enum(self.vocabulary)).to_physical().to_numpy()
        self.cells = self._ones(rows, tokens, len(texts))
        self.records = self._ones(rows // n_fields, tokens, n_records)
        self.counts = np.bincount(self.records.indices, minlength=len(self.vocabulary))
        rarity = np.log((n_records + 2) / (self.counts + 0.5)) / np.log(n_records + 2)
        self.cells.data = np.square(rarity, dtype=np.float32)[self.cells.indices]
        self.mass = self.cells.sum(axis=1)
        self.cells.data /= np.repeat(self.mass, np.diff(self.cells.indptr))

    def _ones(self, rows: np.ndarray, tokens: np.ndarray, n_rows: int) -> sparse.csr_array:
        places = rows, tokens.astype(np.int32)
        shape = n_rows, len(self.vocabulary)
        return sparse.csr_array((np.ones(len(rows), bool), places), shape).astype(np.float32)

    def cells_of(self, records: np.ndarray) -> np.ndarray:
        """The rows of these records' cells, with one column a field."""
        return records[:, None] * self.n_fields + np.arange(self.n_fields)

    def missing(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The share of each cell of record i[p] that is nowhere in record j[p]. NaN if empty."""
        cells = self.cells_of(i)
        found = row_dots(self.records, self.cells, j.repeat(self.n_fields), cells.ravel())
        return np.where(self.mass[cells] > 0, (1 - found.reshape(cells.shape)).clip(0), np.nan)

    def cost(self, pairs: np.ndarray, tokens: Sequence[str], weights: np.ndarray) -> np.ndarray:
        """For each pair and field, the summed `weights` of the `tokens` that one record lacks."""
        import polars as pl

        costs = np.zeros((len(pairs), self.n_fields))
        if not weights.any():
            return costs
        own = self.vocabulary.replace_strict(tokens, weights, default=0, return_dtype=pl.Float32)
        cells = self.cells.copy()
        cells.data = own.to_numpy()[cells.indices].copy()
        cells.eliminate_zeros()
        totals = cells.sum(axis=1)
        for i, j in (pairs.T, pairs.T[::-1]):
            rows = self.cells_of(i)
            found = row_dots(self.records, cells, j.repeat(self.n_fields), rows.ravel())
            costs += totals[rows] - found.reshape(rows.shape)
        return costs

    def lacking(self, pairs: np.ndarray) -> sparse.csr_array:
        """For each pair and token, how many cells have it while the other record does not."""
        total = sparse.csr_array((len(pairs), len(self.vocabulary)), dtype=np.float32)
        for i, j in (pairs.T, pairs.T[::-1]):
            counts = sum(self.cells[rows].sign() for rows in self.cells_of(i).T)
            total += counts - counts * self.records[j]
        return total

    def vectors(self) -> sparse.csr_array:
        """A unit tf-idf vector for each record, in which a long cell cannot drown the others."""
        cells = self.cells.sqrt()
        cells.data *= np.repeat(self.mass**0.25, np.diff(cells.indptr))
        shape = self.records.shape
        joined = sparse.csr_array(
            (cells.data, cells.indices.copy(), cells.indptr[:: self.n_fields].copy()), shape
        )
        joined.sum_duplicates()
        joined.data /= np.repeat(np.sqrt(joined.power(2).sum(axis=1)), np.diff(joined.indptr))
        return joined
