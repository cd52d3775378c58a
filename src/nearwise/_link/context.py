"""What the rest of the table says about a pair, given the last estimate of all pairs."""

from __future__ import annotations

import re

import numpy as np
from scipy import sparse
from scipy.special import expit

from nearwise._link.candidates import CandidatePairs
from nearwise._link.fields import DATES
from nearwise._link.postings import row_dots
from nearwise._link.rates import Rates, Standings, cosine_bins, count_rates, patterns_of, score_bins
from nearwise._link.records import Records
from nearwise._link.similarity import BLANK, DIFFERENT, EQUAL, N_LEVELS, SLIP, Similarities
from nearwise._link.tokens import rarities

# A pair with lower log odds keeps them, and is left out of later rounds. Most pairs are, which
# saves time and loses the rare match that only its neighbours could have shown.
HOPELESS = -6.5
# A pair with lower log odds says little about its neighbours, and is not worth a look at them.
_UNLIKELY = -3.3
# The networks have seen no larger or wider tables than these, so they are told of none.
_MOST_RECORDS, _MOST_FIELDS = 3000, 12
WORDS, DIGITS, RARITY, FIRST_NAME = 0, 2, 3, 8  # Some columns of what `describe_fields` gives.
# A header may suggest that its column is what tells relatives, branches or models apart. The cells
# alone cannot show that a first name which often differs matters more than a genre which does.
_HINTS = (
    r"first|given|forename|fname|vorname|pr[eé]nom|voornaam",
    r"name|title|label|^nom|naam|tit[eu]l|titre",
    r"model|sku|isbn|mpn|serial|invoice|tax|ssn|passport",
)
# A column of first names is also known by its cells, if this share of them is among these names.
_SHARE_OF_COMMON_NAMES = 0.08
_COMMON_NAMES = """
    alice amanda ana andrea andrew ann anna anne antonio barbara carlos charles chloe chris daniel
    david elizabeth emily emma eva francesco george hannah hans helen ivan jack james jan jane jean
    jennifer jessica john jose joseph joshua juan julia karen laura linda luis marco maria marie
    mark mary matthew michael mohammed muhammad olivia patricia paul peter pierre richard robert
    ruth sara sarah sofia sophie susan thomas william
"""


def describe_fields(records: Records) -> np.ndarray:
    """A row for each field: how long, numeric, varied and complete it is, and its sort."""
    words, n = records.bags("words"), len(records.distinct)
    n_words, n_letters = np.diff(words.shares.indptr), records.spellings[1]
    digits = words.shares @ words.vocabulary.str.contains(r"^\d").to_numpy().astype(np.float32)
    names = words.shares @ words.vocabulary.is_in(_COMMON_NAMES.split()).to_numpy()
    sample, rows = records.distinct[:: n // 20_000 + 1], []
    for f, field in enumerate(records.fields):
        filled = sample[~records.is_blank[sample, f]]
        codes, rarity = records.codes[filled, f], records.rarity[filled, f]
        traits = [np.log1p(n_words[codes]) / 2, np.log1p(n_letters[codes]) / 3, digits[codes]]
        traits += [rarity, rarity > rarities(np.array(1.5), n)]
        means = np.sum(traits, axis=1) / max(len(filled), 1)
        kind = [field.kind in DATES, not field.is_spelled]
        kind += [bool(re.search(hint, field.name.lower())) for hint in _HINTS]
        kind[2] |= np.sum(names[codes] > 0.99) > max(2, _SHARE_OF_COMMON_NAMES * len(codes))
        rows.append([*means, len(filled) / len(sample), *kind, _size(records)])
    return np.array(rows, np.float32)


def _size(records: Records) -> float:
    return np.log(min(len(records.distinct), _MOST_RECORDS)) / 8


class PairContext:
    """The inputs of a network. Each is scaled to lie roughly between −1 and 1.

    `similar` and `scores` are all the candidates, and their log odds so far.
    """

    def __init__(
        self,
        candidates: CandidatePairs,
        similar: Similarities,
        scores: np.ndarray,
        fitted: Rates | None,
    ) -> None:
        self._candidates, records = candidates, candidates.records
        is_open = scores > HOPELESS
        self._standings = Standings(records, similar.pairs[is_open], scores[is_open])
        edges = np.flatnonzero(scores > _UNLIKELY)
        ends = tuple(similar.pairs[edges].T)
        graph = sparse.csr_array((expit(scores[edges]), ends), (records.count,) * 2)
        self._graph = graph + graph.T
        self._degrees = self._graph.sum(axis=1)
        self.rates = count_rates(candidates, similar, scores, self._standings, self._degrees)
        self.rates = self.rates if fitted is None else self.rates.topped_up(fitted)
        self._by_score, self._by_cosine = self.rates.densities()
        self._by_pattern = self.rates.by_pattern()

    def of_fields(self, traits: np.ndarray) -> np.ndarray:
        """For each field and level: the level, how usual it is, and what sort of field this is."""
        shares, n_fields = self.rates.shares(), len(traits)
        matches, near_misses, sure, beaten = shares
        evidence = np.log1p(self.rates.levels[0, :, :BLANK].sum(axis=1).clip(max=500)) / 5
        own = [traits, matches[:, [EQUAL, SLIP, DIFFERENT]], near_misses[:, EQUAL], evidence]
        own += [np.log(matches[:, [EQUAL, DIFFERENT]]) / 4, sure[:, EQUAL], beaten[:, EQUAL]]
        own += [np.tile(matches[:, [EQUAL, SLIP]].mean(axis=0), (n_fields, 1))]
        by_level = (
            np.tile(np.eye(N_LEVELS), (n_fields, 1, 1)),
            np.log(shares.transpose(1, 2, 0)) / 4,
        )
        by_field = np.column_stack(own)[:, None].repeat(N_LEVELS, axis=1)
        return np.concatenate([*by_level, by_field], axis=2, dtype=np.float32)

    def of_pairs(self, similar: Similarities, scores: np.ndarray) -> np.ndarray:
        """A row for each pair: its records' rivals and shared matches, and then the table."""
        pairs, cosines = similar.pairs, similar.cosines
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
        alike = np.zeros(pairs.shape, np.float32)
        p, side = np.nonzero(np.minimum(rival_scores, score) > _UNLIKELY)
        alike[p, side] = self._candidates.cosines(
            np.column_stack([pairs[p, 1 - side], rivals[p, side]])
        )
        threat = expit(rival_scores)
        others = (self._degrees[pairs] - chance * (score > _UNLIKELY)).clip(0)
        shared = row_dots(self._graph, self._graph, *pairs.T)[:, None]
        by_record = [runner_up, *crowd, np.tanh(10 * (cosine - runner_up))]
        by_record += [rival_scores / 6, np.tanh((rival_scores - score) / 3)]
        by_record += [threat * (1 - alike), 3 * threat * (alike - cosine) * (score > _UNLIKELY)]
        by_record += [np.log1p(others) / 2, shared / (others + 0.5)]
        # Taking the lesser and the greater makes the order of the two records irrelevant.
        rows = [pick(*both.T) for both in by_record for pick in (np.fmin, np.fmax)]
        rows += [each[:, 0] for each in (cosine, score / 6, chance, np.log1p(shared) / 2)]
        rows += [*self._by_score[:, score_bins(scores)], *self._by_cosine[:, cosine_bins(cosines)]]
        rows += [*self._by_pattern[:, patterns_of(similar.levels)]]
        rows += [np.broadcast_to(each, len(pairs)) for each in self._of_table()]
        return np.nan_to_num(np.array(rows, np.float32).T, copy=False)

    def _of_table(self) -> list[float]:
        records, (shares, others) = self._candidates.records, np.split(self.rates.table, [9])
        # Each three are the shares of records with a possible, an expected and a sure match.
        sure = (shares[2::3] + 1e-3) / (shares[::3] + 2e-3)
        shape = (
            records.is_one_table,
            _size(records),
            np.log(min(len(records.fields), _MOST_FIELDS)) / 2,
        )
        return [*np.log(shares + 0.002) / 4, *others, *sure, *shape]
