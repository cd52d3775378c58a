"""What a linker learns: a distance between records, and how much a pair's rivals count.

A pair's score is the log of the odds that it is a match. It is a constant, less the distance, less
a penalty if either record has a better candidate. A rival may itself have a better partner
elsewhere, so scores are found in stages, each of which takes its rivals from the one before.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from nearwise._core.archive import Contents, Format
from nearwise._link.fields import Field
from nearwise._link.records import Compared, Records, field_of_differences

FILE = Format("linker", 1, "`nearwise link --save` or Linker.save")
N_PENALTIES = 4
# A few records say little about the share that has a match, so this many usual ones are added.
_USUAL_RECORDS = 20


class Standings:
    """Each record's best and second-best score among its candidates."""

    def __init__(self, records: Records, scores: np.ndarray) -> None:
        pairs, self._is_unordered = records.candidates.pairs, records.is_one_table
        own, other, scores = pairs.T.ravel(), pairs.T[::-1].ravel(), np.tile(scores, 2)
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

    compared: Compared
    scores: np.ndarray
    penalties: np.ndarray

    @classmethod
    def start(cls, compared: Compared) -> Scored:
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
        compared = Compared(*map(np.concatenate, zip(self.compared, other.compared, strict=True)))
        return Scored(compared, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))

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

    `typical` has each field's cost and then the rivals', for a match and for another candidate.
    `matched` is the share of the smaller table's records that had a match.
    """

    fields: tuple[Field, ...]
    words: tuple[str, ...]
    stages: tuple[Stage, ...]
    is_guess: bool
    typical: np.ndarray
    matched: float | None = None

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
        return sets[-1]._replace(scores=sets[-1].scores + self._shift(records, sets[0].scores))

    def _shift(self, records: Records, scores: np.ndarray) -> float:
        """The change of log-odds for tables in which more or fewer records have a match.

        This is the EM of Saerens et al. (2002). It gives 0 on the tables that were learned from.
        """
        if self.matched is None:
            return 0.0
        best, shift = best_scores(records, scores), 0.0
        for _ in range(50):
            expected = expit(best + shift).sum() + _USUAL_RECORDS * self.matched
            shift = logit(expected / (len(best) + _USUAL_RECORDS)) - logit(self.matched)
        return float(shift)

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
        """The model as it is saved, beside the linker's `settings`."""
        header = {"settings": settings, "fields": list(map(asdict, self.fields))}
        header |= {"vocabulary": self.words, "is_guess": self.is_guess, "matched": self.matched}
        arrays = dict(
            zip(Stage._fields, map(np.array, zip(*self.stages, strict=True)), strict=True)
        )
        return Contents(header, arrays | {"typical": self.typical})

    @classmethod
    def from_contents(cls, contents: Contents) -> Model:
        """The model that gave these `contents`."""
        header, arrays = contents.header, contents.arrays
        fields, words = (
            tuple(Field(**each) for each in header["fields"]),
            tuple(header["vocabulary"]),
        )
        n, matched = len(arrays["constant"]), header["matched"]
        widths = (), (len(field_of_differences(fields)),), (N_PENALTIES,), (len(words),)
        shapes = {name: (n, *width) for name, width in zip(Stage._fields, widths, strict=True)}
        for name, shape in (shapes | {"typical": (2, len(fields) + 1)}).items():
            if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name!r} does not fit the columns")
        if n == 0 or not (matched is None or 0 < matched < 1):
            raise ValueError("its weights are malformed")
        stages = tuple(map(Stage, *(arrays[name] for name in Stage._fields)))
        return cls(fields, words, stages, bool(header["is_guess"]), arrays["typical"], matched)


def best_scores(records: Records, scores: np.ndarray) -> np.ndarray:
    """The best score of each record of the smaller table, held within what is believable."""
    best = Standings(records, scores).best.clip(-10, 10)
    return best if records.is_one_table else min(np.split(best, [records.offset]), key=len)
