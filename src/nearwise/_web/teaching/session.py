"""One sitting at the page: the screens, what was marked on them, and the way back."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from nearwise.io import Answer, AnswerFile


@contextmanager
def reserved(answers: str) -> Iterator[None]:
    """Keep a second server away from these answers. The system frees the lock if this one dies."""
    path = Path(answers).resolve()
    try:
        lock = filelock.FileLock(path.with_name(f".{path.name}.lock")).acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(
            f"Another `nearwise teach` is keeping its answers in {answers}. Use its page, stop it, "
            "or give --answers another file."
        ) from None
    with lock:
        yield


class Screen(NamedTuple):
    """A row, and for each candidate the chance of "alike" by the start and by the latest model."""

    number: int
    row: int
    chances: dict[int, tuple[float, float]]


class Step(NamedTuple):
    """One action, as the earlier answer of each candidate that it touched."""

    screen: Screen
    earlier: dict[int, Answer | None]


class Session:
    """Keeps the answers' file and a lesson in step, and has the lesson learn in the background.

    Each tab says which screen it shows, so its marks reach the rows that the person saw.
    """

    def __init__(
        self, lesson: Any, file: AnswerFile, save: Callable[[], None], n_candidates: int
    ) -> None:
        """`save` learns from all the answers, and writes the result."""
        self.lesson, self.file, self._save = lesson, file, save
        self.screens: dict[int, Screen] = {}
        self.trouble: str | None = None
        self.was_told = False
        self._n_candidates = n_candidates
        self.steps: list[Step] = []
        self._lock = threading.Lock()
        self._news, self._closed = threading.Event(), False
        self._resume()
        self.latest = self._ask(wait=True)
        self._learner = threading.Thread(target=self._keep_learning, daemon=True)
        self._learner.start()

    def marks(self, screen: Screen) -> dict[int, bool | None]:
        """The verdict of each candidate that has one. None is a skip."""
        answers = {each: self.file.get(screen.row, each) for each in screen.chances}
        return {each: answer.verdict for each, answer in answers.items() if answer}

    def mark(self, screen: Screen, candidate: int, verdict: bool | None) -> None:
        """Answer for one candidate."""
        with self._lock:
            self._step(screen, [candidate], verdict)

    def reject_rest(self, screen: Screen) -> None:
        """Mark the candidates that have no answer as different."""
        with self._lock:
            if unmarked := self._unmarked(screen):
                self._step(screen, unmarked, False)

    def advance(self, screen: Screen) -> Screen:
        """Skip the candidates that have no answer, and give the screen to show next."""
        with self._lock:
            self._step(screen, self._unmarked(screen), None)
            if screen.number == self.latest.number:
                self.latest = self._ask(wait=False)
            return self.latest

    def undo(self) -> Screen:
        """Take back the last action, and give the screen on which it was made."""
        with self._lock:
            if not self.steps:
                return self.latest
            self._record(*self.steps[-1])
            return self.steps.pop().screen

    def close(self) -> None:
        """Wait until what the last answers teach has been saved."""
        self._closed = True
        self._news.set()
        self._learner.join()

    def _resume(self) -> None:
        """Replay the answers of earlier sittings, so that they teach and can be undone."""
        for row, group in groupby(self.file.answers, lambda answer: answer.row):
            answers = {answer.candidate: answer for answer in group}
            chances = {each: (answer.before, answer.after) for each, answer in answers.items()}
            screen = self._add_screen(row, chances)
            self.steps += [Step(screen, {candidate: None}) for candidate in answers]
            self._tell(row, answers)

    def _ask(self, *, wait: bool) -> Screen:
        row, candidates = self.lesson.ask(self._n_candidates, wait=wait)
        chances = zip(*self.lesson.foresee(row, candidates, wait=wait), strict=True)
        return self._add_screen(row, dict(zip(candidates.tolist(), chances, strict=True)))

    def _add_screen(self, row: int, chances: dict[int, tuple[float, float]]) -> Screen:
        screen = Screen(len(self.screens) + 1, row, chances)
        self.screens[screen.number] = screen
        return screen

    def _unmarked(self, screen: Screen) -> list[int]:
        return [each for each in screen.chances if self.file.get(screen.row, each) is None]

    def _step(self, screen: Screen, candidates: list[int], verdict: bool | None) -> None:
        earlier = {each: self.file.get(screen.row, each) for each in candidates}
        answers = [Answer(screen.row, each, verdict, *screen.chances[each]) for each in candidates]
        self._record(screen, dict(zip(candidates, answers, strict=True)))
        self.steps.append(Step(screen, earlier))

    def _record(self, screen: Screen, answers: Mapping[int, Answer | None]) -> None:
        # The disk comes first: if it fails, nothing has changed.
        if answers:
            self.file.update(screen.row, answers)
            self._tell(screen.row, answers)

    def _tell(self, row: int, answers: Mapping[int, Answer | None]) -> None:
        verdicts = {each: answer.verdict for each, answer in answers.items() if answer}
        self.lesson.forget(row, [each for each in answers if each not in verdicts])
        self.lesson.tell(
            row,
            alike=[each for each, verdict in verdicts.items() if verdict],
            different=[each for each, verdict in verdicts.items() if verdict is False],
            skipped=[each for each, verdict in verdicts.items() if verdict is None],
        )
        self.was_told = True
        self._news.set()

    def _keep_learning(self) -> None:
        closed = False
        while not closed:
            self._news.wait()
            self._news.clear()
            # Read before saving, so that an answer given during the last save gets one more.
            closed = self._closed
            if not self.was_told:
                continue
            try:
                self._save()
                self.trouble = None
            except Exception as error:  # The page shows it, and the next answer tries again.
                self.trouble = str(error)
