"""Limits that plain counting sets to the networks' odds.

A network can be confidently wrong about a table unlike any that it was trained on. The arguments
here hold for any table, so they have the last word.
"""

import re

import numpy as np
from scipy.special import expit, logit

from nearwise._link.candidates import CandidatePairs
from nearwise._link.context import DIGITS, FIRST_NAME, RARITY, WORDS
from nearwise._link.rates import Rates
from nearwise._link.similarity import (
    BLANK,
    DIFFERENT,
    EQUAL,
    PARTLY,
    SHORTER,
    SLIP,
    Similarities,
    conflicts,
)
from nearwise._link.tokens import SIGN, rarities

_WHOLE_NAME = re.compile(r"((full|customer|contact|person)[\W_]?)?name", re.IGNORECASE)
# Names may be replaced this many times as often as other cells are mistyped. A higher figure
# forgives more nicknames, and merges more relatives.
_REPLACED_NAMES = 2.0
_RARE_CELL = 3.0  # What a cell that hardly recurs says beyond its count, in log odds.
_ONE_SLIP = 1.5  # The least log odds of records that differ by one slip in a long word.
_FOR_REVIEW = -1.0  # The log odds of a pair that only a person can decide.
_RARITY_OF_NAMES = 0.45  # A column of commoner texts holds categories, which name nothing.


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
        is_text = np.array([field.kind == "text" for field in records.fields])
        self._has_names = np.any(is_text & (traits[:, RARITY] > _RARITY_OF_NAMES))
        self._is_wordy = is_text & (traits[:, DIGITS] < 0.2)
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
        likely = np.flatnonzero(scores > 0)
        some = similar.take(likely[:: len(likely) // 20_000 + 1])
        sure = some.levels[self._base_odds + self._information(some) > 3]
        blank = records.is_blank.mean(axis=0)
        expected = len(sure) * 2 * blank * (1 - blank)
        self._blank_odds = np.log(((sure == BLANK).sum(axis=0) + 1) / (expected + 1)).clip(-2, 0)
        n_conflicts = conflicts(some.levels).sum(axis=0)
        self._conflict_odds = np.log((n_conflicts + 1) / (len(some.levels) + 1))

    def applied(self, similar: Similarities, scores: np.ndarray) -> np.ndarray:
        """The log odds of any pairs, within the limits."""
        # The limits concern only likely pairs and nearly equal ones, which are few.
        places = np.flatnonzero((scores > -3) | (similar.levels <= SLIP).all(axis=1))
        part, result = similar.take(places), scores.copy()
        levels, own = part.levels, scores[places].astype(float)

        is_replaced = (levels >= PARTLY) & (levels < BLANK)
        share = np.where(is_replaced, self._name_shares, 1).min(axis=1)
        own = np.where(share < 1, logit(share * expit(own)), own)

        # Records that differ in some cells may agree in the rest by chance, as namesakes do.
        # Fellegi and Sunter's odds overstate agreement, by taking the fields as independent. With
        # only the worst conflict counted against a pair, they are an upper limit.
        most = self._base_odds + self._information(part) + (levels == BLANK) @ self._blank_odds
        most += (conflicts(levels) * self._conflict_odds).min(axis=1)
        own = np.where((levels > SHORTER).any(axis=1), np.minimum(own, most), own)

        if not self._has_names:
            # Among measurements and categories, many things resemble another in most columns.
            n_differences = np.sum((levels > SLIP) & (levels < BLANK), axis=1)
            own = np.where(n_differences > 1, own.clip(max=_FOR_REVIEW * n_differences), own)

        own = np.where(self._differ_by_one_slip(part), own.clip(min=_ONE_SLIP), own)
        result[places] = np.where(self._differ_by_signs(part), own.clip(max=_FOR_REVIEW), own)
        return result

    def _information(self, similar: Similarities) -> np.ndarray:
        """At most how much less likely strangers are to agree so far, as a logarithm."""
        n, M = len(self._candidates.records.distinct), similar.measures
        rarity = M[..., 13] / 255
        # Texts that agree only in part can say no more than the words that they share.
        shared = 3.0 * M[..., 8] / (256 - M[..., 8].astype(float))
        is_partial = (similar.levels > SHORTER) & (M[..., 15] == 0)
        rarity = np.where(is_partial, shared, rarity)
        amounts = rarity * np.log(n + 2) + _RARE_CELL * (rarity > rarities(np.array(3.5), n))
        return np.sum(amounts * (similar.levels < np.where(is_partial, BLANK, DIFFERENT)), axis=1)

    def _differ_by_one_slip(self, similar: Similarities) -> np.ndarray:
        """Two long words one edit apart, of which one occurs nowhere else, are no coincidence."""
        n, (pairs, cosines, levels, M) = len(self._candidates.records.distinct), similar
        is_slip = (M[..., 10] < 64) & (M[..., 11] <= 255 / 7) & (M[..., 3] == 0) & self._is_wordy
        is_slip &= (levels == SLIP) & (M[..., 14] > 255 * rarities(np.array(1.5), n))
        is_nearest = cosines >= self._candidates.nearest[pairs, 0].max(axis=1) - 1e-6
        return is_nearest & (is_slip.sum(axis=1) == 1) & (is_slip | (levels == EQUAL)).all(axis=1)

    def _differ_by_signs(self, similar: Similarities) -> np.ndarray:
        """A sign, as in "C++" or "−5", is as small as a slip, but is nearly always meant."""
        records, result = self._candidates.records, np.zeros(len(similar.pairs), bool)
        differs = (similar.levels > EQUAL) & (similar.levels < BLANK)
        differs &= differs.sum(axis=1, keepdims=True) == 1
        # The measures count a sign among the unexplained numbers.
        p, f = np.nonzero(differs & (similar.measures[..., 5] > 0))
        a, b = (
            records.texts.gather(records.codes[own, f]).str.replace_all(f"{SIGN}| ", "")
            for own in similar.pairs[p].T
        )
        result[p] = (a == b).to_numpy()
        return result
