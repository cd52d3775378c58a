"""`Lesson`: the answers so far, and the model that was learned from them."""

import os
from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from nearwise._core.checks import as_generator, check_number
from nearwise._core.notes import note

Model = TypeVar("Model")
# For each (row, candidate): True for alike, False for different, and None for skipped.
Answers = dict[tuple[int, int], bool | None]

# With fewer answers than the first number, the gauge would be mostly chance. With fewer than the
# second, a lucky run of them could end a lesson that still has much to gain.
_FEWEST_TO_GAUGE, _FEWEST_TO_STOP = 30, 150
# A hundred answers take about five minutes, which a smaller gain than this would not repay.
_WORTHWHILE_GAIN = 0.01


class Progress(NamedTuple):
    """How well a lesson is going, as estimated from its answers.

    Attributes
    ----------
    before, after : float
        The quality at the start and now, from 0 to 1. For a metric, it is the share of each row's
        ten nearest that would be judged alike. For a linker, it is the F1 score of the links.
    is_enough : bool
        Whether a hundred more answers are expected to add less than 0.01.
    missing : int
        How many more answers an estimate needs. Until that is 0, the qualities are NaN.
    """

    before: float
    after: float
    is_enough: bool
    missing: int = 0


class Change(NamedTuple):
    """One thing as it was at the start, and as it is after the answers."""

    before: Any
    after: Any


class Lesson(ABC, Generic[Model]):
    """Asks about pairs, and learns from the answers. A subclass says what is learned.

    The answers and the model are replaced and never changed in place. So one thread may run
    `learn` while another asks and tells.
    """

    def __init__(
        self,
        start: Model,
        *,
        n_rows: int,
        n_candidates: int | None = None,
        random_state: Any = 0,
    ) -> None:
        """`n_candidates` is the length of a second table, if the candidates come from one."""
        self._start = start
        self._n_rows = n_rows
        self._n_candidates = n_rows if n_candidates is None else n_candidates
        self._one_table = n_candidates is None
        self._rng = as_generator(random_state)
        self._answers: Answers = {}
        self._learned: tuple[Answers, Model] = (self._answers, start)
        self._gauged: tuple[Answers | None, Progress | None] = (None, None)

    def ask(self, n_candidates: int = 9, *, wait: bool = True) -> tuple[int, np.ndarray]:
        """The position of a row, and the positions of up to `n_candidates` to compare with it.

        No pair that was answered or skipped comes again, so in the end there are no candidates.
        With ``wait=False``, the choice rests on what was last learned, and takes no fit.
        """
        check_number("n_candidates", n_candidates, at_least=1, integer=True)
        row, candidates = self._choose(self._model(wait), n_candidates) or (0, ())
        return int(row), np.asarray(candidates, dtype=np.intp)

    def tell(self, row: int, alike: Any = (), different: Any = (), skipped: Any = ()) -> None:
        """Record which candidates are like `row`, and which are not. All are positions.

        Any pair may be told, whether it was asked or not, and its latest answer counts. A skipped
        pair teaches nothing.
        """
        row = self._row(row)
        verdicts: dict[int, bool | None] = dict.fromkeys(self._candidates(skipped, "skipped"))
        yes, no = self._candidates(alike, "alike"), self._candidates(different, "different")
        verdicts |= dict.fromkeys(yes, True) | dict.fromkeys(no, False)
        if both := sorted(set(yes) & set(no)):
            note(f"{both} are given as both alike and different, so they count as skipped.")
            verdicts |= dict.fromkeys(both)
        if self._one_table and verdicts.pop(row, None) is False:
            note(f"Row {row} cannot differ from itself, so that answer is left out.")
        told = {(row, candidate): verdict for candidate, verdict in verdicts.items()}
        self._answers = self._without(row, list(verdicts)) | told

    def forget(self, row: int, candidates: Any) -> None:
        """Take back the answers about these pairs, so that they may be asked again."""
        self._answers = self._without(self._row(row), self._candidates(candidates, "candidates"))

    def learn(self) -> None:
        """Learn from any new answers now. Whatever needs the result does this by itself."""
        self._current()

    def foresee(self, row: int, candidates: Any, *, wait: bool = True) -> Change:
        """Each candidate's chance of being judged like `row`, as ``(before, after)``."""
        row = self._row(row)
        others = np.array(self._candidates(candidates, "candidates"), dtype=np.intp)
        return Change(*(self._chances(model, row, others) for model in self._both(wait)))

    def neighbors(self, row: int, n_neighbors: int = 10, *, wait: bool = True) -> Change:
        """The positions of the candidates nearest to `row`, as ``(before, after)``."""
        row = self._row(row)
        check_number("n_neighbors", n_neighbors, at_least=1, integer=True)
        return Change(*(self._nearest(model, row, n_neighbors) for model in self._both(wait)))

    def shares(self, *, wait: bool = True) -> Change:
        """How much each column counts, as ``(before, after)``: dicts whose values sum to one."""
        return Change(*map(self._shares, self._both(wait)))

    def progress(self, *, wait: bool = True) -> Progress | None:
        """Estimate the quality at the start and now, and whether more answers would help.

        This takes a few fits. With ``wait=False``, it gives the last estimate, or None.
        """
        answers = self._answers
        pairs, alike = judged(answers)
        if (count := len(pairs)) < _FEWEST_TO_GAUGE:
            return Progress(np.nan, np.nan, False, _FEWEST_TO_GAUGE - count)
        known, progress = self._gauged
        if wait and known is not answers:
            before, after, gain = self._gauge(self._current(), pairs, alike)
            is_enough = count >= _FEWEST_TO_STOP and gain * 100 / count < _WORTHWHILE_GAIN
            self._gauged = answers, (progress := Progress(before, after, is_enough))
        return progress

    @abstractmethod
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what has been learned from all the answers."""

    @abstractmethod
    def _fit(self, pairs: np.ndarray, alike: np.ndarray) -> Model:
        """A new model from one or more (row, candidate) pairs, which may all have one verdict."""

    @abstractmethod
    def _gauge(self, model: Model, pairs: np.ndarray, alike: np.ndarray) -> tuple[float, ...]:
        """The quality of the start and of the `model`, and what twice the answers would add."""

    @abstractmethod
    def _choose(self, model: Model, n: int) -> tuple[int, np.ndarray] | None:
        """A row and up to `n` candidates that are not `_seen` with it, or None if there is none."""

    @abstractmethod
    def _chances(self, model: Model, row: int, candidates: np.ndarray) -> np.ndarray:
        """Each candidate's chance of being like `row`."""

    @abstractmethod
    def _nearest(self, model: Model, row: int, k: int) -> np.ndarray:
        """Up to `k` candidates, the most like `row` first."""

    @abstractmethod
    def _shares(self, model: Model) -> dict[str, float]:
        """How much each column counts."""

    def _current(self) -> Model:
        """The model of all the answers."""
        answers = self._answers
        known, model = self._learned
        # Every change makes a new dict, so identity says whether the model is up to date.
        if known is not answers:
            pairs, alike = judged(answers)
            model = self._fit(pairs, alike) if len(pairs) else self._start
            self._learned = answers, model
        return model

    def _model(self, wait: bool) -> Model:
        return self._current() if wait else self._learned[1]

    def _both(self, wait: bool) -> tuple[Model, Model]:
        return self._start, self._model(wait)

    def _seen(self, row: int) -> np.ndarray:
        """The candidates that were answered or skipped with `row`."""
        seen = [second for first, second in self._answers if first == row]
        if self._one_table:
            seen += [first for first, second in self._answers if second == row]
        return np.array(seen, dtype=np.intp)

    def _without(self, row: int, candidates: list[int]) -> Answers:
        answers = dict(self._answers)
        for candidate in candidates:
            answers.pop((row, candidate), None)
            if self._one_table:  # A pair is then the same in either order.
                answers.pop((candidate, row), None)
        return answers

    def _row(self, row: Any) -> int:
        check_number("row", row, at_least=0, at_most=self._n_rows - 1, integer=True)
        return int(row)

    def _candidates(self, given: Any, name: str) -> list[int]:
        positions = np.ravel(list(given) if isinstance(given, set) else given)
        if positions.size == 0:
            return []
        if positions.dtype.kind not in "iu":
            raise ValueError(
                f"{name} must hold row positions, which are whole numbers; got {positions.dtype}. "
                "With a mask, pass candidates[mask]."
            )
        if outside := [p for p in positions.tolist() if not 0 <= p < self._n_candidates]:
            last = self._n_candidates - 1
            raise ValueError(f"{name} has {outside[0]}, but positions go from 0 to {last}.")
        return list(positions.tolist())


def judged(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that were not skipped, and whether each is alike.

    They are sorted, so that the same answers give the same model in whatever order they came.
    """
    pairs = sorted(pair for pair, verdict in answers.items() if verdict is not None)
    alike = np.array([answers[pair] for pair in pairs], dtype=bool)
    return np.array(pairs, dtype=np.intp).reshape(-1, 2), alike
