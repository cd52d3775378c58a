"""What the rest of the table says about a pair, given the last estimate of all pairs."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from nearwise._link.candidates import CandidatePairs
from nearwise._link.fields import DATES
from nearwise._link.postings import row_dots
from nearwise._link.records import Records
from nearwise._link.similarity import BLANK, DIFFERENT, EQUAL, N_LEVELS, SLIP, Similarities
from nearwise._link.tokens import rarities

# The shares of the levels that few pairs cannot overrule, among matches and among near misses.
_USUAL_LEVELS = np.array([[0.6, 0.12, 0.08, 0.03, 0.07, 0.1], [0.15, 0.03, 0.05, 0.05, 0.12, 0.6]])
# A new table with fewer matches or records than these borrows the rest from the fitted one. Higher
# values steady a small batch, and let it be misjudged if it is unlike the fitted table.
_ENOUGH_MATCHES, _ENOUGH_RECORDS = 200, 50
# The networks have seen no larger or wider tables than these, so they are told of none.
_MOST_RECORDS, _MOST_FIELDS = 3000, 12
N_TABLE_RATES = 8
WORDS, DIGITS, FIRST_NAME = 0, 2, 8  # Some columns of what `describe_fields` gives.
# A header may suggest that its column is what tells relatives, branches or models apart. The cells
# alone cannot show that a first name which often differs matters more than a genre which does.
_HINTS = (
    r"first|given|forename|fname|vorname|pr[eé]nom|voornaam",
    r"name|title|label|^nom|naam|tit[eu]l|titre",
    r"model|sku|isbn|mpn|serial|invoice|tax|ssn|passport",
)


class Standings:
    """Each record's two best candidates. Exact copies count as one, and so are never rivals."""

    def __init__(self, records: Records, pairs: np.ndarray, scores: np.ndarray) -> None:
        self._originals = records.originals
        # Each pair is listed twice, once for each of its records.
        own, other = pairs.T.ravel(), records.originals[pairs.T[::-1].ravel()]
        scores = np.tile(scores, 2)
        self.scores = np.full((2, records.count), -np.inf, scores.dtype)
        self._partners = np.full((2, records.count), -1)
        for best, partners in zip(self.scores, self._partners, strict=True):
            np.maximum.at(best, own, scores)
            leads = scores == best[own]
            partners[own[leads]] = other[leads]
            scores = np.where(partners[own] == other, -np.inf, scores)

    def rivals(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For both records of each pair, the score of the best other candidate, and which it is."""
        place = (self._partners[0, pairs] == self._originals[pairs[:, ::-1]]).astype(np.intp)
        return self.scores[place, pairs], self._partners[place, pairs]


class Rates(NamedTuple):
    """How a table's matches behave, by the last estimate of which pairs they are.

    `levels` counts each field's levels among matches and among near misses, as the m and u of
    Fellegi and Sunter do. `table` says how many of `n_records` have a match, and how many each.
    """

    levels: np.ndarray
    table: np.ndarray
    n_records: float

    def topped_up(self, fitted: Rates) -> Rates:
        """These rates, with those of the fitted table making up for any shortage of evidence."""
        own, known = (each.levels[0, 0].sum() for each in (self, fitted))
        borrowed = max(0, min(known, _ENOUGH_MATCHES) - own) / max(known, 1e-9)
        part = max(0, 1 - self.n_records / min(fitted.n_records, _ENOUGH_RECORDS))
        table = self.table + part * (fitted.table - self.table)
        return Rates(self.levels + borrowed * fitted.levels, table, self.n_records)

    def shares(self) -> np.ndarray:
        """Each level's smoothed share: of all pairs for blanks, and of filled pairs otherwise."""
        filled, blank = np.split(self.levels, [BLANK], axis=2)
        pooled = filled.sum(axis=1, keepdims=True) + 5 * _USUAL_LEVELS[:, None]
        usual = (pooled / pooled.sum(axis=2, keepdims=True) + _USUAL_LEVELS[:, None]) / 2
        filled = (filled + 3 * usual) / (filled.sum(axis=2, keepdims=True) + 3)
        blank = (blank + 0.3) / (self.levels.sum(axis=2, keepdims=True) + 3)
        return np.concatenate([filled, blank], axis=2).clip(1e-3)


def describe_fields(records: Records) -> np.ndarray:
    """A row for each field: how long, numeric, varied and complete it is, and its sort."""
    words, n = records.bags("words"), len(records.distinct)
    n_words, n_letters = np.diff(words.shares.indptr), records.spellings[1]
    digits = words.shares @ words.vocabulary.str.contains(r"^\d").to_numpy().astype(np.float32)
    sample, rows = records.distinct[:: n // 20_000 + 1], []
    for f, field in enumerate(records.fields):
        filled = sample[~records.is_blank[sample, f]]
        codes, rarity = records.codes[filled, f], records.rarity[filled, f]
        traits = [np.log1p(n_words[codes]) / 2, np.log1p(n_letters[codes]) / 3, digits[codes]]
        traits += [rarity, rarity > rarities(np.array(1.5), n)]
        means = np.sum(traits, axis=1) / max(len(filled), 1)
        kind = [field.kind in DATES, not field.is_spelled]
        kind += [bool(re.search(hint, field.name.lower())) for hint in _HINTS]
        rows.append([*means, len(filled) / len(sample), *kind, _size(records)])
    return np.array(rows, np.float32)


def _size(records: Records) -> float:
    return np.log(min(len(records.distinct), _MOST_RECORDS)) / 8


class PairContext:
    """The inputs of a network. Each is scaled to lie roughly between −1 and 1.

    `similar` and `scores` are the pairs that may be matches, and their log odds so far.
    """

    def __init__(
        self,
        candidates: CandidatePairs,
        similar: Similarities,
        scores: np.ndarray,
        fitted: Rates | None,
    ) -> None:
        self._candidates, records = candidates, candidates.records
        self._standings = Standings(records, similar.pairs, scores)
        chances = expit(scores)
        graph = sparse.csr_array((chances, tuple(similar.pairs.T)), (records.count,) * 2)
        self._graph = graph + graph.T
        self._degrees = self._graph.sum(axis=1)
        weights = chances, (1 - chances) * similar.cosines**2
        levels = [[np.bincount(each, w, N_LEVELS) for each in similar.levels.T] for w in weights]
        rows = slice(None) if candidates.rows is None else candidates.rows
        best, degrees = expit(self._standings.scores[0, rows]), self._degrees[rows]
        sides = [best] if records.is_one_table else np.split(best, [records.offset])
        # Where the few high scores are only the tail of the non-matches, hardly any is a sure one.
        matched = [[np.mean(each > 0.1), each.mean(), np.mean(each > 0.95)] for each in sides]
        group_size = best @ np.log1p(degrees) / (best.sum() + 1)
        likeness = chances @ similar.cosines / (chances.sum() + 1e-3)
        table = np.array([*max(matched), *min(matched), group_size, likeness], float)
        self.rates = Rates(np.array(levels, float), table, min(map(len, sides)))
        self.rates = self.rates if fitted is None else self.rates.topped_up(fitted)

    def of_fields(self, traits: np.ndarray) -> np.ndarray:
        """For each field and level: the level, how usual it is, and what sort of field this is."""
        shares = self.rates.shares()
        matches, n_fields = shares[0], len(traits)
        evidence = np.log1p(self.rates.levels[0, :, :BLANK].sum(axis=1).clip(max=500)) / 5
        own = [traits, matches[:, [EQUAL, SLIP, DIFFERENT]], shares[1, :, EQUAL], evidence]
        own += [np.log(matches[:, [EQUAL, DIFFERENT]]) / 4]
        own += [np.tile(matches[:, [EQUAL, SLIP]].mean(axis=0), (n_fields, 1))]
        by_level = (
            np.tile(np.eye(N_LEVELS), (n_fields, 1, 1)),
            np.log(shares.transpose(1, 2, 0)) / 4,
        )
        by_field = np.column_stack(own)[:, None].repeat(N_LEVELS, axis=1)
        return np.concatenate([*by_level, by_field], axis=2, dtype=np.float32)

    def of_pairs(self, pairs: np.ndarray, cosines: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """A row for each pair: its records' rivals and shared matches, and then the table."""
        cosine, chance, score = (
            cosines[:, None],
            expit(scores)[:, None],
            scores.clip(-8, 8)[:, None],
        )
        first, second, *crowd = self._candidates.nearest[pairs].transpose(2, 0, 1)
        runner_up = np.where(cosine >= first - 1e-6, second, first)
        rival_scores, rivals = self._standings.rivals(pairs)
        rival_scores = rival_scores.clip(-8, 8)
        # A rival that is much like the pair's other record is a further duplicate, and no rival.
        alike, (p, side) = np.zeros(pairs.shape, np.float32), np.nonzero(rival_scores > -4)
        alike[p, side] = self._candidates.cosines(
            np.column_stack([pairs[p, 1 - side], rivals[p, side]])
        )
        threat, others = expit(rival_scores), (self._degrees[pairs] - chance).clip(0)
        shared = row_dots(self._graph, self._graph, *pairs.T)[:, None]
        by_record = [runner_up, *crowd, np.tanh(10 * (cosine - runner_up))]
        by_record += [rival_scores / 6, np.tanh((rival_scores - score) / 3)]
        by_record += [threat * (1 - alike), 3 * threat * (alike - cosine)]
        by_record += [np.log1p(others) / 2, shared / (others + 0.5)]
        # Taking the lesser and the greater makes the order of the two records irrelevant.
        rows = [pick(*both.T) for both in by_record for pick in (np.fmin, np.fmax)]
        rows += [each[:, 0] for each in (cosine, score / 6, chance, np.log1p(shared) / 2)]
        rows += [np.broadcast_to(each, len(pairs)) for each in self._of_table()]
        return np.nan_to_num(np.array(rows, np.float32).T, copy=False)

    def _of_table(self) -> list[float]:
        records, table = self._candidates.records, self.rates.table
        sure = (table[2] + 1e-3) / (table[0] + 2e-3)
        shape = (
            records.is_one_table,
            _size(records),
            np.log(min(len(records.fields), _MOST_FIELDS)) / 2,
        )
        return [*np.log(table[:6] + 0.002) / 4, *table[6:], sure, *shape]
