"""What a linker learns: a distance between records, and how much a pair's rivals count.

A pair's score is the log of the odds that it is a match. It is a constant, less the distance, less
a penalty if either record has a better candidate. A rival may itself have a better partner
elsewhere, so scores are found in stages, each of which takes its rivals from the one before.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from nearwise._core.archive import Contents, Format
from nearwise._link.fields import Field
from nearwise._link.records import Differences, Records, field_of_differences

FILE = Format("linker", 2, "`nearwise link --save` or Linker.save")
N_PENALTIES = 4
# A few records say little about the share that has a match, so this many matches are added to
# both those found and those expected.
_USUAL_MATCHES = 10


class Standings:
    """Each record's best and second-best score among its candidates."""

    def __init__(self, records: Records, scores: np.ndarray) -> None:
        pairs, self._is_unordered = records.candidates.pairs, records.is_one_table
        # Each pair is listed twice, once for each of its records.
        own, other = np.vstack([pairs, pairs[:, ::-1]]).T
        scores = np.tile(scores, 2)
        self.best, self.second = np.full((2, records.count), -np.inf)
        np.maximum.at(self.best, own, scores)
        self.partner, leads = np.full(records.count, -1), scores == self.best[own]
        self.partner[own[leads]] = other[leads]
        np.maximum.at(self.second, own, np.where(self.partner[own] == other, -np.inf, scores))

    def deficits(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """How far each pair is behind the best other candidate of each of its two records."""
        leads = self.partner[pairs] == pairs[:, ::-1]
        behind = np.where(leads, self.second[pairs], self.best[pairs]) - scores[:, None]
        return np.sort(behind, axis=1) if self._is_unordered else behind

    def penalties(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Two forms of each deficit: one that goes on growing, and one that levels off."""
        behind = self.deficits(pairs, scores)
        return np.hstack([np.logaddexp(0, behind), 4 * expit(behind)])


class Stage(NamedTuple):
    """The weights of the differences, of the penalties, and of words that one record lacks."""

    constant: float
    weights: np.ndarray
    rivals: np.ndarray
    words: np.ndarray


class Scored(NamedTuple):
    """Pairs, their scores at some stage, and the penalties that went into them."""

    compared: Differences
    scores: np.ndarray
    penalties: np.ndarray

    @classmethod
    def start(cls, compared: Differences) -> Scored:
        """The pairs before the first stage, which has no rivals."""
        n = len(compared.pairs)
        return cls(compared, np.zeros(n), np.zeros((n, N_PENALTIES)))

    def take(self, which: np.ndarray) -> Scored:
        """Some of the pairs."""
        return Scored(self.compared.take(which), self.scores[which], self.penalties[which])

    def without(self, records: Records, pairs: np.ndarray) -> Scored:
        """All but these pairs."""
        return self.take(~np.isin(records.keys(self.compared.pairs), records.keys(pairs)))

    def joined(self, other: Scored) -> Scored:
        """These pairs, and then the other's."""
        pairs = np.concatenate([self.compared.pairs, other.compared.pairs])
        steps = np.concatenate([self.compared.steps, other.compared.steps])
        scores = np.concatenate([self.scores, other.scores])
        return Scored(
            Differences(pairs, steps), scores, np.vstack([self.penalties, other.penalties])
        )

    def against(self, standings: Standings) -> Scored:
        """The pairs with the penalties for the next stage."""
        return self._replace(penalties=standings.penalties(self.compared.pairs, self.scores))

    def under(self, stage: Stage, records: Records, words: tuple[str, ...]) -> Scored:
        """The pairs with the scores that `stage` gives."""
        distances = self.compared.dot(stage.weights)
        distances += records.bags["words"].cost(self.compared.pairs, words, stage.words).sum(axis=1)
        return self._replace(scores=stage.constant - distances - self.penalties @ stage.rivals)


@dataclass(frozen=True, eq=False)
class Model:
    """The stages, with what is needed to apply them to other tables and to explain them.

    Where nearly every record has a match, the last stage learns to trust any best candidate. So
    `wary` is a last stage for tables with few matches, and `matched` has the share of the left and
    of the right records that had a match when the model was learned. `typical` has each field's
    cost and then the rivals', for a match and for another candidate.
    """

    fields: tuple[Field, ...]
    words: tuple[str, ...]
    stages: tuple[Stage, ...]
    wary: Stage
    is_guess: bool
    typical: np.ndarray
    matched: np.ndarray

    def score(self, records: Records, pairs: np.ndarray | None = None) -> Scored:
        """The scores of the candidates, or of any pairs. Rivals are always candidates."""
        sets = [Scored.start(records.candidates)]
        if pairs is not None:
            sets.append(Scored.start(records.compare(pairs)))
        for place, stage in enumerate(self.stages):
            if place:
                standings = Standings(records, sets[0].scores)
                sets = [each.against(standings) for each in sets]
            sets = [each.under(stage, records, self.words) for each in sets]
        return sets[-1]

    def suited_to(self, records: Records) -> Model:
        """The model for other records, which is the warier the fewer of them have a match."""
        chances = self.chances_of_a_match(records, self.score(records))
        found = np.array([each.sum() for each in chances])
        expected = self.matched * [len(each) for each in chances]
        ratio = np.min((found + _USUAL_MATCHES) / (expected + _USUAL_MATCHES))
        # The wary stage takes over wholly when half of the expected matches are missing.
        part = np.clip(2 * (1 - ratio), 0, 1)
        both = zip(self.stages[-1], self.wary, strict=True)
        last = Stage._make((1 - part) * usual + part * wary for usual, wary in both)
        return replace(self, stages=(*self.stages[:-1], last))

    def chances_of_a_match(self, records: Records, candidates: Scored) -> list[np.ndarray]:
        """For the left records and for the right ones, each one's best chance by the wary stage."""
        scores = candidates.under(self.wary, records, self.words).scores
        best = expit(Standings(records, scores).best)
        return [best, best] if records.is_one_table else np.split(best, [records.offset])

    def costs(self, records: Records, scored: Scored) -> np.ndarray:
        """What each field, and then the rivals, took from each pair's score."""
        stage, owners = self.stages[-1], field_of_differences(self.fields)
        by_field = stage.weights[:, None] * (owners[:, None] == np.arange(len(self.fields)))
        costs = scored.compared.dot(by_field)
        costs += records.bags["words"].cost(scored.compared.pairs, self.words, stage.words)
        return np.column_stack([costs, scored.penalties @ stage.rivals])

    def shares(self) -> dict[str, float]:
        """Each field's share in what sets matches apart from the other candidates."""
        gaps = (self.typical[1] - self.typical[0])[:-1].clip(1e-9)
        return {f.name: float(gap) for f, gap in zip(self.fields, gaps / gaps.sum(), strict=True)}

    def contents(self, settings: dict) -> Contents:
        """The model as it is saved, beside the linker's `settings`. The wary stage comes last."""
        header: dict[str, Any] = {
            "settings": settings,
            "fields": [f.to_json() for f in self.fields],
        }
        header |= {"vocabulary": self.words, "is_guess": self.is_guess}
        parts = zip(*self.stages, self.wary, strict=True)
        arrays = {name: np.array(part) for name, part in zip(Stage._fields, parts, strict=True)}
        return Contents(header, arrays | {"typical": self.typical, "matched": self.matched})

    @classmethod
    def from_contents(cls, contents: Contents) -> Model:
        """The model that gave these `contents`."""
        header, arrays = contents.header, contents.arrays
        fields = tuple(map(Field.from_json, header["fields"]))
        words, n = tuple(header["vocabulary"]), max(2, len(arrays["constant"]))
        shapes = {
            "constant": (n,),
            "weights": (n, len(field_of_differences(fields))),
            "rivals": (n, N_PENALTIES),
            "words": (n, len(words)),
            "typical": (2, len(fields) + 1),
            "matched": (2,),
        }
        for name, shape in shapes.items():
            if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name!r} does not fit the columns")
        *stages, wary = map(Stage, *(arrays[name] for name in Stage._fields))
        usual = arrays["typical"], arrays["matched"]
        return cls(fields, words, tuple(stages), wary, bool(header["is_guess"]), *usual)
