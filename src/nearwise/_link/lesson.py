"""`LinkLesson`: asking a person about the pairs of records that a linker doubts."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from nearwise._link import learning
from nearwise._link.marks import Pieces, marked_cells
from nearwise._link.model import Model
from nearwise._link.prior import PriorOdds
from nearwise._teach.lesson import Lesson

_MOST_SHOWN = 4  # More candidates on a screen are quicker to judge, and each teaches less.


class ScoredModel(NamedTuple):
    """A model, and the scores that it gives the candidates."""

    model: Model
    scores: np.ndarray


class LinkLesson(Lesson[ScoredModel]):
    """What `Linker.lesson` gives. It has the methods of `Teacher`, and "alike" means a match.

    Attributes
    ----------
    columns : dict
        For each thing that is compared, by name: its left columns, and its right ones.
    """

    def __init__(self, prior: PriorOdds, as_linker: Callable[[Model], Any]) -> None:
        self._prior, self._as_linker = prior, as_linker
        self._records = records = prior.records
        self._pairs = prior.candidates.pairs
        self.columns = {field.name: tuple(field.columns) for field in records.fields}
        super().__init__(
            self._scored(learning.learn(prior, self._pairs[:0], np.zeros(0, bool))),
            n_rows=len(records.tables[0]),
            n_candidates=None if records.is_one_table else len(records.tables[1]),
        )

    @property
    def linker_(self) -> Any:
        """A fitted `Linker`, which has learned from all the answers."""
        return self._as_linker(self._current().model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `linker_`."""
        self.linker_.save(path)

    def differences(self, row: int, candidate: int) -> dict[str, tuple[Pieces, Pieces]]:
        """For each of the `columns`, both cells as typed, in pieces that say whether they differ.

        Case, accents, punctuation, word order and words in another column are no differences.
        """
        (other,) = self._candidates([candidate], "candidate")
        return marked_cells(self._records, self._row(row), other)

    def _scored(self, model: Model) -> ScoredModel:
        return ScoredModel(model, model.scores(self._prior))

    def _fit(self, pairs: np.ndarray, alike: np.ndarray) -> ScoredModel:
        pairs = self._records.numbered(pairs)
        return self._scored(learning.learn(self._prior, pairs, alike, asked=True))

    def _gauge(self, model: ScoredModel, pairs: np.ndarray, alike: np.ndarray) -> tuple[float, ...]:
        chances = expit(model.scores)

        def expected_f1(other: ScoredModel) -> float:
            """The latest model is the best judge of any model's links."""
            linked = other.scores > 0
            return float(2 * chances[linked].sum() / max(linked.sum() + chances.sum(), 1))

        # Doubling the answers is taken to gain as much as doubling them last did.
        half, after = self._fit(pairs[::2], alike[::2]), expected_f1(model)
        return expected_f1(self._start), after, after - expected_f1(half)

    def _choose(self, model: ScoredModel, n: int) -> tuple[int, np.ndarray] | None:
        records, pairs = self._records, self._pairs
        seen = records.numbered(np.array(list(self._answers), np.int64).reshape(-1, 2))
        unseen = np.flatnonzero(~np.isin(records.keys(pairs), records.keys(seen)))
        if len(unseen) == 0:
            return None
        # Chance plays a part, so that pairs about which the model is wrongly sure come up too.
        doubt = self._rng.gumbel(size=len(unseen)) - np.abs(model.scores[unseen])
        doubtful = unseen[doubt.argmax()]
        row = pairs[doubtful, 0]
        others = unseen[(pairs[unseen] == row).any(axis=1) & (unseen != doubtful)]
        others = others[np.argsort(-model.scores[others], kind="stable")]
        shown = np.append(doubtful, others)[: min(n, _MOST_SHOWN)]
        return int(row), self._partners(model, row, shown)

    def _partners(self, model: ScoredModel, row: int, places: np.ndarray) -> np.ndarray:
        """The positions of the other records of these candidate pairs, the likeliest first."""
        places = places[np.argsort(-model.scores[places], kind="stable")]
        first, second = self._pairs[places].T
        return np.where(first == row, second, first) - self._records.offset

    def _chances(self, model: ScoredModel, row: int, candidates: np.ndarray) -> np.ndarray:
        records = self._records
        pairs = records.numbered(np.column_stack([np.full(len(candidates), row), candidates]))
        keys, wanted = records.keys(self._pairs), records.keys(pairs)
        if np.isin(wanted, keys).all():
            return expit(model.scores[np.searchsorted(keys, wanted)])
        return expit(model.model.scores(self._prior, pairs))

    def _nearest(self, model: ScoredModel, row: int, k: int) -> np.ndarray:
        own = np.flatnonzero((self._pairs == row).any(axis=1))
        return self._partners(model, row, own)[:k]

    def _shares(self, model: ScoredModel) -> dict[str, float]:
        return model.model.shares()
