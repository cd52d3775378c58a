"""`Rates`: how a table's matches behave, counted under the last estimate of which they are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearwise._link.candidates import CandidatePairs
from nearwise._link.records import Records
from nearwise._link.similarity import BLANK, N_LEVELS, Similarities, conflicts

# The shares of the levels that few pairs cannot overrule, among matches and among near misses.
_USUAL_LEVELS = np.array(
    [[0.6, 0.12, 0.08, 0.03, 0.07, 0.1], [0.15, 0.03, 0.05, 0.05, 0.12, 0.6]] * 2
)
# A new table with fewer matches or records than these borrows the rest from the fitted one. Higher
# values steady a small batch, and let it be misjudged if it is unlike the fitted table.
_ENOUGH_MATCHES, _ENOUGH_RECORDS = 200, 50
_MOST_COUNTED = 30_000  # More pairs would hardly change the shares, and would take longer.
_PATTERN_BITS = 8  # In a wider table, fields share the bits. More bits leave fewer pairs a pattern.
N_PATTERNS = 2**_PATTERN_BITS
N_KINDS, N_TABLE_RATES, N_HISTOGRAMS, N_BINS = 4, 11, 5, 48
_LOWEST_SCORE, _BINS_A_UNIT = -9, 2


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
    """What is counted in one round.

    Attributes
    ----------
    levels : array of shape (N_KINDS, n_fields, N_LEVELS)
        Each field's levels among matches and among near misses, which are the m and u of Fellegi
        and Sunter. Then the same among sure matches, and among the pairs that those have beaten.
    table : array of shape (N_TABLE_RATES,)
        How many of the `n_records` have a match or a second one, and how alike matches are.
    histograms : array of shape (N_HISTOGRAMS, N_BINS)
        The records by their best score and by their second best, by the cosine of their nearest
        neighbour and of the next, and those with a match by the cosine of their nearest.
    patterns : array of shape (2, N_PATTERNS)
        The matches, and all candidates, by the set of fields in which their records conflict.
    """

    levels: np.ndarray
    table: np.ndarray
    histograms: np.ndarray
    patterns: np.ndarray
    n_records: float

    def topped_up(self, fitted: Rates) -> Rates:
        """These rates, with those of the fitted table making up for any shortage of evidence."""
        own, known = (each.levels[0, 0].sum() for each in (self, fitted))
        borrowed = max(0, min(known, _ENOUGH_MATCHES) - own) / max(known, 1e-9)
        part = max(0, 1 - self.n_records / min(fitted.n_records, _ENOUGH_RECORDS))
        return Rates(
            self.levels + borrowed * fitted.levels,
            self.table + part * (fitted.table - self.table),
            self.histograms + borrowed * fitted.histograms,
            self.patterns + borrowed * fitted.patterns,
            self.n_records,
        )

    def shares(self) -> np.ndarray:
        """Each level's smoothed share: of all pairs for blanks, and of filled pairs otherwise."""
        filled, blank = np.split(self.levels, [BLANK], axis=2)
        pooled = filled.sum(axis=1, keepdims=True) + 5 * _USUAL_LEVELS[:, None]
        usual = (pooled / pooled.sum(axis=2, keepdims=True) + _USUAL_LEVELS[:, None]) / 2
        filled = (filled + 3 * usual) / (filled.sum(axis=2, keepdims=True) + 3)
        blank = (blank + 0.3) / (self.levels.sum(axis=2, keepdims=True) + 3)
        return np.concatenate([filled, blank], axis=2).clip(1e-3)

    def densities(self) -> tuple[np.ndarray, np.ndarray]:
        """What the histograms say about a pair in each bin of scores, and in each bin of cosines.

        Matches and other pairs form two hills. The slope at a pair shows to which it belongs, even
        where all scores are too high or too low for this table.
        """
        bins = np.arange(N_BINS)
        blur = np.exp(-0.5 * ((bins[:, None] - bins) / 1.5) ** 2)
        best, second, nearest, runner_up, matched = self.histograms @ blur
        total = np.log(self.histograms[0].sum() + 1)
        matched = (matched + 0.5) / (nearest + 1)
        best, second, nearest, runner_up = np.log(np.array([best, second, nearest, runner_up]) + 2)
        by_score = [best.take(bins + step, mode="clip") - best for step in (-6, -3, 3, 6)]
        by_score += [second - best, (best - total) / 3]
        by_cosine = [nearest.take(bins + step, mode="clip") - nearest for step in (-5, 5)]
        by_cosine += [runner_up - nearest, (nearest - total) / 3, 2 * matched]
        return np.array(by_score, np.float32) / 2, np.array(by_cosine, np.float32) / 2

    def by_pattern(self) -> np.ndarray:
        """How common each pattern of conflicts is, and how much of that mistakes would explain.

        Mistakes strike the fields independently. So a pattern that is far commoner than they would
        make it is that of things which differ, as relatives do in first name and birth date.
        """
        matches, pairs = self.patterns
        has_bit = (np.arange(N_PATTERNS)[:, None] >> np.arange(_PATTERN_BITS)) & 1
        # A conflict that no candidate has cannot be expected of a match.
        chances = (matches @ has_bit + 0.3) / (matches.sum() + 3) * (pairs @ has_bit > 0)
        expected = matches.sum() * np.where(has_bit, chances, 1 - chances).prod(axis=1)
        rows = [np.log((expected + 1) / (pairs + 1)), np.log((matches + 1) / (pairs + 1))]
        rows += [np.log((pairs + 1) / (matches.sum() + 3)), np.log1p(pairs.clip(max=100))]
        return np.array(rows, np.float32).clip(-6, 6) / 4


def patterns_of(levels: np.ndarray) -> np.ndarray:
    """For each pair, a number whose bits say which of its fields conflict."""
    patterns = np.zeros(len(levels), np.uint8)
    for f, own in enumerate(levels.T):
        patterns |= conflicts(own).view(np.uint8) << f % _PATTERN_BITS
    return patterns


def score_bins(scores: np.ndarray) -> np.ndarray:
    """The bin of the histograms in which each score lies."""
    return ((scores - _LOWEST_SCORE) * _BINS_A_UNIT).clip(0, N_BINS - 1).astype(np.intp)


def cosine_bins(cosines: np.ndarray) -> np.ndarray:
    """The bin of the histograms in which each cosine lies."""
    return (np.nan_to_num(cosines) * N_BINS).clip(0, N_BINS - 1).astype(np.intp)


def count_rates(
    candidates: CandidatePairs,
    similar: Similarities,
    scores: np.ndarray,
    standings: Standings,
    degrees: np.ndarray,
) -> Rates:
    """The rates of these pairs. `degrees` has the number of matches that each record expects."""
    records = candidates.records
    # The likely pairs may be few among very many, so they are sampled apart from the others.
    parts = [np.flatnonzero(scores > -4), np.flatnonzero(scores <= -4)]
    steps = [len(part) // _MOST_COUNTED + 1 for part in parts]
    parts = [part[::step] for part, step in zip(parts, steps, strict=True)]
    places, counts = np.concatenate(parts), np.repeat(steps, list(map(len, parts)))
    own, cosines, found = scores[places], similar.cosines[places], similar.levels[places]
    chances, rival = counts * expit(own), standings.rivals(similar.pairs[places])[0].max(axis=1)
    weights = [chances, (counts - chances) * cosines**2, counts * expit(own - 3) * (own >= rival)]
    weights += [counts * expit(rival - 2) * (own < rival) * cosines**2]
    levels = [[np.bincount(each, w, N_LEVELS) for each in found.T] for w in weights]
    own_patterns = patterns_of(found)
    patterns = [np.bincount(own_patterns, w, N_PATTERNS) for w in (chances, counts)]

    rows = slice(None) if candidates.rows is None else candidates.rows
    best, second = standings.scores[:, rows]
    matched, twice = expit(best), expit(second)
    sides = [matched] if records.is_one_table else np.split(matched, [records.offset])
    by_side = list(map(_shares_matched, sides))
    group_size = matched @ np.log1p(degrees[rows]) / (matched.sum() + 1)
    likeness = chances @ cosines / (chances.sum() + 1e-3)
    table = [*max(by_side), *min(by_side), *_shares_matched(twice), group_size, likeness]

    nearest, runner_up = cosine_bins(candidates.nearest[rows, :2]).T
    counted = score_bins(best), score_bins(second), nearest, runner_up
    histograms = [np.bincount(each, minlength=N_BINS) for each in counted]
    histograms += [np.bincount(nearest, matched, N_BINS)]
    n_records = min(map(len, sides))
    return Rates(
        np.array(levels), np.array(table), np.array(histograms), np.array(patterns), n_records
    )


def _shares_matched(chances: np.ndarray) -> list[float]:
    # Where the few high scores are only the tail of the non-matches, hardly any is a sure one.
    return [float(np.mean(each)) for each in (chances > 0.1, chances, chances > 0.95)]
