"""What a linker learns from judged pairs: how to correct the prior odds.

A pair's score is the log of the odds that it is a match. It is a constant, plus the prior's score
as far as that is trusted, less the cost of the pair's differences, less a penalty if either record
has a better candidate. A rival may itself have a better partner elsewhere, so scores are found in
stages, each of which takes its rivals from the one before. With no judged pairs there is no stage.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from nearwise._core.archive import Contents, Format
from nearwise._link.differences import field_of_differences, weighed
from nearwise._link.fields import Field
from nearwise._link.prior import N_ROUNDS, PriorOdds
from nearwise._link.rates import (
    N_BINS,
    N_HISTOGRAMS,
    N_KINDS,
    N_PATTERNS,
    N_TABLE_RATES,
    Rates,
    Standings,
)
from nearwise._link.records import Records
from nearwise._link.similarity import N_LEVELS

FILE = Format("linker", 3, "`nearwise link --save` or Linker.save")
N_PENALTIES = 4
# A few records say little about the share that has a match, so this many matches are added to
# both those found and those expected.
_USUAL_MATCHES = 10
# The least log odds of two identical records. Nothing could tell them apart, and a table that has
# only a few distinct records gives the prior too little to go by.
_IDENTICAL = 2.5
_SUREST = 10  # In log odds. Beyond it the prior was never tested, and judged pairs may overrule it.


class Stage(NamedTuple):
    """The weights of the differences, the penalties, the prior, and words that one record lacks."""

    constant: float
    weights: np.ndarray
    rivals: np.ndarray
    trust: float
    words: np.ndarray


class Scored(NamedTuple):
    """Pairs, what a stage weighs about them, and their scores at some stage."""

    pairs: np.ndarray
    differences: np.ndarray
    penalties: np.ndarray
    prior: np.ndarray
    scores: np.ndarray

    @classmethod
    def start(cls, prior: PriorOdds, pairs: np.ndarray | None = None) -> Scored:
        """The candidates, or any pairs, before the first stage. That has no rivals."""
        candidates = prior.candidates
        if pairs is None:
            pairs, differences, scores = candidates.pairs, candidates.differences, prior.scores
        else:
            differences, scores = candidates.comparer.differences(pairs), prior.scores_of(pairs)
        penalties = np.zeros((len(pairs), N_PENALTIES))
        return cls(pairs, differences, penalties, scores.clip(-_SUREST, _SUREST), scores)

    def take(self, which: np.ndarray) -> Scored:
        """Some of the pairs."""
        return Scored._make(part[which] for part in self)

    def against(self, standings: Standings, records: Records) -> Scored:
        """The pairs with the penalties for the next stage."""
        behind = standings.rivals(self.pairs)[0] - self.scores[:, None]
        behind = np.sort(behind, axis=1) if records.is_one_table else behind
        # Each record's deficit has one form that goes on growing, and one that levels off.
        return self._replace(penalties=np.hstack([np.logaddexp(0, behind), 4 * expit(behind)]))

    def under(self, stage: Stage, prior: PriorOdds, words: Sequence[str]) -> Scored:
        """The pairs with the scores that `stage` gives."""
        costs = weighed(self.differences, stage.weights) + self.penalties @ stage.rivals
        costs += prior.candidates.comparer.word_costs(self.pairs, words, stage.words).sum(axis=1)
        return self._replace(scores=stage.constant + stage.trust * self.prior - costs)


@dataclass(frozen=True, eq=False)
class Model:
    """The stages, with what is needed to apply them to other tables and to explain them.

    Attributes
    ----------
    rates : for each round of the prior
        How the matches of the fitted tables behaved.
    stages : tuple
        The very last is not applied as it is. Where nearly every record has a match, the one before
        it learns to trust any best candidate, and so it is a wary stand-in for tables with few.
    matched : array of shape (2,)
        The share of the left and of the right records that had a match in the fitted tables.
    typical : array of shape (2, n_fields)
        Each field's mean cost for a match, and for another candidate.
    verdicts : array of shape (n, 3)
        The fingerprints of both records of each judged pair, and 1 if it is a match or else 0.
    """

    fields: tuple[Field, ...]
    rates: Sequence[Rates]
    is_guess: bool = True
    words: tuple[str, ...] = ()
    stages: tuple[Stage, ...] = ()
    matched: np.ndarray = field(default_factory=lambda: np.zeros(2))
    typical: np.ndarray = field(default_factory=lambda: np.zeros(0))
    verdicts: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.int64))

    def scores(self, prior: PriorOdds, pairs: np.ndarray | None = None) -> np.ndarray:
        """The log odds of the candidates, or of any pairs. Rivals are always candidates."""
        if self.stages:
            scores = self._scored(prior, pairs).scores
        else:
            scores = (prior.scores if pairs is None else prior.scores_of(pairs)).astype(float)
        identical = prior.records.are_identical(prior.candidates.pairs if pairs is None else pairs)
        return np.where(identical, scores.clip(min=_IDENTICAL), scores)

    def _scored(self, prior: PriorOdds, pairs: np.ndarray | None = None) -> Scored:
        sets = [Scored.start(prior)] + ([] if pairs is None else [Scored.start(prior, pairs)])
        for place, stage in enumerate(self.stages[:-1]):
            if place:
                standings = Standings(prior.records, sets[0].pairs, sets[0].scores)
                sets = [each.against(standings, prior.records) for each in sets]
            sets = [each.under(stage, prior, self.words) for each in sets]
        return sets[-1]

    def suited_to(self, prior: PriorOdds) -> Model:
        """The model for other records, which is the warier the fewer of them have a match."""
        if not self.stages:
            return self  # The prior has adapted already.
        chances = self._chances_of_a_match(prior)
        found = np.array([each.sum() for each in chances])
        expected = self.matched * [len(each) for each in chances]
        ratio = np.min((found + _USUAL_MATCHES) / (expected + _USUAL_MATCHES))
        # The wary stage takes over wholly when half of the expected matches are missing.
        part = np.clip(2 * (1 - ratio), 0, 1)
        *earlier, usual, wary = self.stages
        last = Stage._make((1 - part) * a + part * b for a, b in zip(usual, wary, strict=True))
        return replace(self, stages=(*earlier, last, wary))

    def _chances_of_a_match(self, prior: PriorOdds) -> list[np.ndarray]:
        """For the left records and for the right ones, each one's best chance by the wary stage."""
        records, scored = (
            prior.records,
            self._scored(prior).under(self.stages[-1], prior, self.words),
        )
        best = expit(Standings(records, scored.pairs, scored.scores).scores[0])
        best = best if prior.candidates.rows is None else best[prior.candidates.rows]
        return [best, best] if records.is_one_table else np.split(best, [records.offset])

    def with_what_is_usual(self, prior: PriorOdds) -> Model:
        """The model, with the `typical` costs and the `matched` shares of these tables."""
        chances = expit(self.scores(prior))
        sides = np.array([chances, 1 - chances])
        typical = sides @ self._costs(prior) / sides.sum(axis=1, keepdims=True).clip(1e-9)
        if not self.stages:
            return replace(self, typical=typical)
        matched = np.array([each.mean() for each in self._chances_of_a_match(prior)])
        return replace(self, typical=typical, matched=matched)

    def reasons(self, prior: PriorOdds, pairs: np.ndarray) -> np.ndarray:
        """What each field adds to each pair's score, beyond what it does for a doubtful pair."""
        return self.typical.mean(axis=0) - self._costs(prior, pairs)

    def _costs(self, prior: PriorOdds, pairs: np.ndarray | None = None) -> np.ndarray:
        """What each field takes from the score of each candidate, or of any pairs."""
        if not self.stages:
            return -prior.evidence(pairs)
        stage, scored = self.stages[-2], Scored.start(prior, pairs)
        is_own = field_of_differences(self.fields)[:, None] == np.arange(len(self.fields))
        costs = weighed(scored.differences, stage.weights[:, None] * is_own)
        costs += prior.candidates.comparer.word_costs(scored.pairs, self.words, stage.words)
        return costs - stage.trust * prior.evidence(pairs)

    def shares(self) -> dict[str, float]:
        """Each field's share in what sets matches apart from the other candidates."""
        gaps = (self.typical[1] - self.typical[0]).clip(1e-9)
        return {f.name: float(gap) for f, gap in zip(self.fields, gaps / gaps.sum(), strict=True)}

    def contents(self, settings: dict) -> Contents:
        """The model as it is saved, beside the linker's `settings`."""
        header: dict[str, Any] = {
            "settings": settings,
            "fields": [f.to_json() for f in self.fields],
        }
        header |= {"vocabulary": self.words, "is_guess": self.is_guess}
        arrays = {"typical": self.typical, "matched": self.matched, "verdicts": self.verdicts}
        for kind, parts in ((Stage, self.stages), (Rates, self.rates)):
            arrays |= {name: np.array([getattr(p, name) for p in parts]) for name in kind._fields}
        return Contents(header, arrays)

    @classmethod
    def from_contents(cls, contents: Contents) -> Model:
        """The model that gave these `contents`."""
        header, arrays = contents.header, dict(contents.arrays)
        fields, words = tuple(map(Field.from_json, header["fields"])), tuple(header["vocabulary"])
        n = len(arrays["constant"])
        if header["version"] == 1:  # It had no prior, and kept the rivals' typical cost as well.
            arrays |= {"trust": np.zeros(n), "typical": arrays["typical"][:, :-1]}
            arrays["verdicts"] = np.zeros((0, 3), int)
        if header["version"] < 3:  # Without rates, each table is judged by its own.
            arrays |= dict.fromkeys(Rates._fields, np.zeros(0))
        rounds = N_ROUNDS if len(arrays["levels"]) else 0
        shapes = {
            "constant": (n * (n > 1),),
            "weights": (n, len(field_of_differences(fields))),
            "rivals": (n, N_PENALTIES),
            "trust": (n,),
            "words": (n, len(words)),
            "levels": (rounds, N_KINDS, len(fields), N_LEVELS),
            "table": (rounds, N_TABLE_RATES),
            "histograms": (rounds, N_HISTOGRAMS, N_BINS),
            "patterns": (rounds, 2, N_PATTERNS),
            "n_records": (rounds,),
            "typical": (2, len(fields)),
            "matched": (2,),
            "verdicts": (len(arrays["verdicts"]), 3),
        }
        for name, shape in shapes.items():
            fits = arrays[name].shape == shape or len(arrays[name]) == shape[0] == 0
            if not (fits and np.isfinite(arrays[name]).all()):
                raise ValueError(f"{name!r} does not fit the columns")
        rates = tuple(map(Rates, *(arrays[name] for name in Rates._fields)))
        stages = tuple(map(Stage, *(arrays[name] for name in Stage._fields)))
        usual = arrays["matched"], arrays["typical"], arrays["verdicts"]
        return cls(fields, rates, bool(header["is_guess"]), words, stages, *usual)
