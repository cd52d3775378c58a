"""One sitting at the page: the screens, what was marked on them, and the way back."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from nearwise.io import Answer, AnswerFile

# The gauge takes several fits, so it waits for a pause in the answers, or for this many new ones.
_PAUSE_SECONDS, _MOST_UNGAUGED = 0.5, 18


@contextmanager
def reserved(answers: str) -> Iterator[None]:
    """Keep a second server away from these answers. The system frees the lock if this one dies."""
    try:
        lock = filelock.FileLock(_hidden_beside(Path(answers), "lock")).acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(
            f"Another `nearwise teach` is keeping its answers in {answers}. Use its page, stop it, "
            "or give --answers another file."
        ) from None
    with lock:
        yield


def _hidden_beside(path: Path, suffix: str) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.{suffix}")


class Screen(NamedTuple):
    """A row, and for each candidate the chance of "alike" by the start and by the latest model."""

    number: int
    row: int
    chances: dict[int, tuple[float, float]]


class Step(NamedTuple):
    """One action in one tab: for each candidate that it touched, the answer before and after."""

    tab: str | None  # None for an earlier sitting.
    screen: Screen
    changes: dict[int, tuple[Answer | None, Answer]]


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
        self._was_told = False
        self._n_candidates = n_candidates
        self._steps: list[Step] = []
        # The answers' file has only the marked candidates, so this one names the rest of a screen.
        self._bookmark = _hidden_beside(file.path, "screen")
        self._lock, self._saving = threading.Lock(), threading.Lock()
        self._news, self._closed = threading.Event(), False
        self._resume()
        self.latest = self._unfinished() or self._ask(*lesson.ask(n_candidates))
        self._learner = threading.Thread(target=self._keep_learning, daemon=True)
        self._learner.start()

    @property
    def verdicts(self) -> list[bool]:
        """Whether each pair that was not skipped is alike."""
        return [answer.verdict for answer in self.file.answers if answer.verdict is not None]

    def marks(self, screen: Screen) -> dict[int, bool | None]:
        """The verdict of each candidate that has one. None is a skip."""
        answers = {each: self.file.get(screen.row, each) for each in screen.chances}
        return {each: answer.verdict for each, answer in answers.items() if answer}

    def mark(self, tab: str, screen: Screen, candidate: int, verdict: bool | None) -> None:
        """Answer for one candidate."""
        with self._lock:
            self._step(tab, screen, [candidate], verdict)

    def reject_rest(self, tab: str, screen: Screen, seen: Iterable[int]) -> None:
        """Mark the candidates that were `seen` and have no answer as different."""
        with self._lock:
            if unmarked := self._unmarked(screen, seen):
                self._step(tab, screen, unmarked, False)

    def advance(self, tab: str, screen: Screen, seen: Iterable[int]) -> Screen:
        """Skip the candidates that were `seen` and have no answer, and give the next screen."""
        with self._lock:
            self._step(tab, screen, self._unmarked(screen, seen), None)
            self._bookmark.unlink(missing_ok=True)
            if screen.number == self.latest.number:
                self.latest = self._ask(*self.lesson.ask(self._n_candidates, wait=False))
            return self.latest

    def last_step(self, tab: str) -> Step | None:
        """What a tab would undo: its own latest action, or else one of an earlier sitting."""
        return next((step for step in self._steps[::-1] if step.tab in (tab, None)), None)

    def undo(self, tab: str) -> Screen | None:
        """Take back the `last_step`, and give the screen on which it was made."""
        with self._lock:
            if (step := self.last_step(tab)) is None:
                return None
            # Where another tab has answered since, its answer stands.
            restored = {
                each: before
                for each, (before, after) in step.changes.items()
                if self.file.get(step.screen.row, each) is after
            }
            self._record(step.screen, restored)
            self._steps = [each for each in self._steps if each is not step]
            return step.screen

    def save(self) -> None:
        """Write what the answers so far teach, or note the `trouble`."""
        with self._saving, self._noting_trouble():
            if self._was_told:
                self._save()

    def close(self) -> None:
        """Wait until what the last answers teach has been saved, and gauged."""
        self._closed = True
        self._news.set()
        self._learner.join()

    @contextmanager
    def _noting_trouble(self) -> Iterator[None]:
        try:
            yield
            self.trouble = None
        except Exception as error:  # The page shows it, and the next answer tries again.
            self.trouble = str(error)

    def _resume(self) -> None:
        """Replay the answers of earlier sittings, so that they teach and can be undone."""
        for row, group in groupby(self.file.answers, lambda answer: answer.row):
            answers = {answer.candidate: answer for answer in group}
            chances = {each: (answer.before, answer.after) for each, answer in answers.items()}
            screen = self._add_screen(row, chances)
            self._steps += [Step(None, screen, {each: (None, answers[each])}) for each in answers]
            self._tell(row, answers)

    def _unfinished(self) -> Screen | None:
        """The screen on which the last sitting ended, unless its rows have moved since."""
        with suppress(OSError, ValueError, IndexError):
            row, *candidates = map(int, self._bookmark.read_text().split())
            last = self.file.answers[-1]
            if last.row == row and last.candidate in candidates:
                screen = self._ask(row, candidates)
                # Undo then stays on the whole screen, and not on its answered part.
                self._steps = [
                    step._replace(screen=screen)
                    if step.screen.row == row and step.changes.keys() <= screen.chances.keys()
                    else step
                    for step in self._steps
                ]
                return screen
        return None

    def _ask(self, row: int, candidates: Iterable[int]) -> Screen:
        candidates = list(map(int, candidates))
        chances = zip(*self.lesson.foresee(row, candidates, wait=False), strict=True)
        return self._add_screen(row, dict(zip(candidates, chances, strict=True)))

    def _add_screen(self, row: int, chances: dict[int, tuple[float, float]]) -> Screen:
        screen = Screen(len(self.screens) + 1, row, chances)
        self.screens[screen.number] = screen
        return screen

    def _unmarked(self, screen: Screen, candidates: Iterable[int]) -> list[int]:
        return [each for each in candidates if self.file.get(screen.row, each) is None]

    def _step(self, tab: str, screen: Screen, candidates: list[int], verdict: bool | None) -> None:
        row = screen.row
        answers = {each: Answer(row, each, verdict, *screen.chances[each]) for each in candidates}
        changes = {each: (self.file.get(row, each), answer) for each, answer in answers.items()}
        self._bookmark.write_text(" ".join(map(str, [row, *screen.chances])))
        self._record(screen, answers)
        self._steps.append(Step(tab, screen, changes))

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
        self._was_told = True
        self._news.set()

    def _keep_learning(self) -> None:
        closed, gauged = False, 0
        while not closed:
            self._news.wait()
            self._news.clear()
            # Read before saving, so that an answer given during the last save gets one more.
            closed = self._closed
            self.save()
            count = len(self.verdicts)
            is_due = closed or count - gauged >= _MOST_UNGAUGED
            if not self.trouble and (is_due or not self._news.wait(_PAUSE_SECONDS)):
                with self._noting_trouble():
                    self.lesson.progress()
                gauged = count
