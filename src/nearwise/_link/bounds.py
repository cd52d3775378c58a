"""Limits that plain counting sets to the networks' odds.

A network can be confidently wrong about a table unlike any that it was trained on. These three
arguments hold for any table, so they have the last word.
"""

import re

import numpy as np
from scipy.special import expit, logit

from nearwise._link.candidates import CandidatePairs
from nearwise._link.context import DIGITS, FIRST_NAME, WORDS, Rates
from nearwise._link.similarity import BLANK, DIFFERENT, EQUAL, PARTLY, SLIP, Similarities
from nearwise._link.tokens import rarities

_WHOLE_NAME = re.compile(r"((full|customer|contact|person)[\W_]?)?name", re.IGNORECASE)
# Names may be replaced this many times as often as other cells are mistyped. A higher figure
# forgives more nicknames, and merges more relatives.
_REPLACED_NAMES = 2.0
_RARE_CELL = 3.0  # What a cell that hardly recurs says beyond its count, in log odds.
_ONE_SLIP = 1.5  # The least log odds of records that differ by one slip in a long word.


class Bounds:
    """The limits for one table, whose candidates are `similar` and have these `scores`."""

    def __init__(
        self,
        candidates: CandidatePairs,
        traits: np.ndarray,
        rates: Rates,
        similar: Similarities,
        scores: np.ndarray,
    ) -> None:
        self._candidates, records = candidates, candidates.records
        self._is_wordy = (traits[:, DIGITS] < 0.2) & [f.kind == "text" for f in records.fields]
        is_name = [bool(_WHOLE_NAME.fullmatch(field.name)) for field in records.fields]
        is_name = self._is_wordy & (traits[:, WORDS] < np.log1p(3.2) / 2) & is_name
        is_name |= self._is_wordy & (traits[:, FIRST_NAME] > 0)
        # Duplicates whose names conflict are some fraction of those whose names agree, and a small
        # one in a tidy table. Any beyond that are relatives.
        counts = rates.levels[0, :, :BLANK]
        agree, conflict = counts[:, :PARTLY].sum(axis=1), counts[:, PARTLY:].sum(axis=1)
        untidiness = (counts[:, SLIP:].sum() - conflict) / (counts.sum() - conflict + 1e-9)
        plausible = _REPLACED_NAMES * untidiness * agree + 0.5
        self._name_shares = np.where(is_name, plausible / np.maximum(conflict, plausible), 1)

        n, n_left = records.count, records.offset
        n_pairs = n * (n - 1) / 2 if records.is_one_table else n_left * (n - n_left)
        looked_at = 1 if candidates.rows is None else len(candidates.rows) / n
        self._base_odds = np.log((expit(scores).sum() + 1) / (n_pairs * looked_at + 1))
        # A blank on one side speaks against a match, if sure matches have few such blanks.
        likely = similar.take(np.flatnonzero(scores > 0)[:20_000])
        sure = likely.levels[self._base_odds + self._information(likely) > 3]
        blank = records.is_blank.mean(axis=0)
        by_chance = 2 * blank * (1 - blank) + 1e-9
        expected = len(sure) * by_chance
        self._blank_odds = np.log(((sure == BLANK).sum(axis=0) + 1) / (expected + 1)).clip(-2, 0)

    def _information(self, similar: Similarities) -> np.ndarray:
        """At most how much less likely strangers are to agree so far, as a logarithm."""
        n, commoner = len(self._candidates.records.distinct), similar.measures[..., 13] / 255
        amounts = commoner * np.log(n + 2) + _RARE_CELL * (commoner > rarities(np.array(3.5), n))
        return np.sum(amounts * (similar.levels < DIFFERENT), axis=1)

    def applied(self, similar: Similarities, scores: np.ndarray) -> np.ndarray:
        """The log odds of any pairs, within the limits."""
        # The limits concern only likely pairs and nearly equal ones, which are few.
        places = np.flatnonzero((scores > -3) | (similar.levels <= SLIP).all(axis=1))
        part, result = similar.take(places), scores.copy()
        levels, own = part.levels, scores[places].astype(float)

        conflicts = (levels >= PARTLY) & (levels < BLANK)
        share = np.where(conflicts, self._name_shares, 1).min(axis=1)
        own = np.where(share < 1, logit(share * expit(own)), own)

        # Records with gaps may agree in all that is left by chance. Fellegi and Sunter's odds take
        # the fields as independent, which overstates them, and so they are an upper limit.
        most = self._base_odds + self._information(part) + (levels == BLANK) @ self._blank_odds
        own = np.where((levels >= BLANK).any(axis=1), np.minimum(own, most), own)

        # Two long words one edit apart, of which one occurs nowhere else, are no coincidence.
        n, M = len(self._candidates.records.distinct), part.measures
        is_slip = (M[..., 10] < 64) & (M[..., 11] <= 255 / 7) & (M[..., 3] == 0) & self._is_wordy
        is_slip &= (levels == SLIP) & (M[..., 14] > 255 * rarities(np.array(1.5), n))
        is_nearest = part.cosines >= self._candidates.nearest[part.pairs, 0].max(axis=1) - 1e-6
        one_slip = (is_slip.sum(axis=1) == 1) & (is_slip | (levels == EQUAL)).all(axis=1)
        result[places] = np.where(one_slip & is_nearest, own.clip(min=_ONE_SLIP), own)
        return result
