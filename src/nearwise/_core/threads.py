"""Standing threads that share out work, at whatever depth it arises.

Starting threads for each call would cost more than a millisecond's work saves. And where calls are
nested, as blocks of rows are within folds, a thread that has finished can help those that have not.
"""

import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# The calls of `share` that the running code is a part of, outermost first.
_calls = contextvars.ContextVar[tuple[object, ...]]("calls", default=())
# Set while the running code is one of the items of `in_turns`.
_turns = contextvars.ContextVar["_Turns | None"]("turns", default=None)


def share(function: Callable[[T], R], items: Sequence[T], threads: int, ahead: int) -> Iterator[R]:
    """Yield ``function(item)`` in order, with up to `ahead` items under way at a time.

    The caller is one of the `threads`. It takes items from the front and the others from the back,
    so busy threads seldom hold it up.
    """
    if threads == 1 or len(items) == 1:
        yield from map(function, items)
        return
    team, calls = _team(threads, os.getpid()), (*_calls.get(), object())
    tasks = deque(_Task(function, item, calls) for item in items[:ahead])
    later = (_Task(function, item, calls) for item in items[ahead:])
    team.offer(*tasks)
    try:
        while tasks:
            team.work_until(tasks[0])
            finished = tasks.popleft()
            if finished.error is not None:
                raise finished.error
            if (following := next(later, None)) is not None:
                tasks.append(following)
                team.offer(following)
            yield finished.result
    finally:
        team.withdraw(tasks)


def in_turns(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """``function(item)`` for a few long items that cannot be split, `threads` of them at a time.

    Two threads would take as long over three such items as over four. So every item is begun, and
    a running one lets a waiting one go on whenever it calls `give_way`.
    """
    if threads == 1 or threads >= len(items):
        return list(share(function, items, threads, len(items)))
    turns = _Turns(threads)

    def run(item: T) -> R:
        _turns.set(turns)
        try:
            turns.take()
            return function(item)
        finally:
            turns.leave()

    return list(share(run, items, len(items), len(items)))


def give_way() -> None:
    """Within `in_turns`, go to the back of the line. Elsewhere, do nothing."""
    if (turns := _turns.get()) is not None:
        turns.leave()
        turns.take()


class _Turns:
    """A semaphore that serves in order. Python's lets the thread that released it take it back."""

    def __init__(self, count: int) -> None:
        self._free, self._changed = count, threading.Condition()
        self._line: list[int] = []

    def take(self) -> None:
        with self._changed:
            self._line.append(own := threading.get_ident())
            try:
                self._changed.wait_for(lambda: self._line.index(own) < self._free)
            finally:  # Ctrl-C must not leave the line blocked.
                self._line.remove(own)
                self._free -= 1

    def leave(self) -> None:
        with self._changed:
            self._free += 1
            self._changed.notify_all()


def once_for_all(results: dict[Any, Any], key: Any, compute: Callable[[], R], threads: int) -> R:
    """``compute()``, which only the first thread to ask for `key` calls. The others help it."""
    mine = _Task(lambda _: compute(), None, (*_calls.get(), object()))
    task, team = results.setdefault(key, (mine, _team(threads, os.getpid())))
    if task is mine:
        team.run(task)
    team.work_until(task)
    if task.error is not None:
        raise task.error
    value: R = task.result
    return value


class _Task:
    """One item's call, in the context of the code that asked for it."""

    def __init__(self, function: Callable[[T], Any], item: T, calls: tuple[object, ...]) -> None:
        self.calls, self.done = calls, False
        self.result: Any = None
        self.error: BaseException | None = None
        self._context = contextvars.copy_context()
        self._context.run(_calls.set, calls)
        self._call = functools.partial(function, item)

    def run(self) -> None:
        try:
            self.result = self._context.run(self._call)
        except BaseException as error:
            self.error = error
        # A kept result must not keep its inputs alive.
        del self._call


class _Team:
    """The tasks that nobody has begun, and the threads that wait for them."""

    def __init__(self, helpers: int) -> None:
        self._waiting: list[_Task] = []
        self._changed = threading.Condition()
        for _ in range(helpers):
            threading.Thread(target=self._serve, name="nearwise", daemon=True).start()

    def offer(self, *tasks: _Task) -> None:
        with self._changed:
            self._waiting += tasks
            self._changed.notify_all()

    def withdraw(self, tasks: Sequence[_Task]) -> None:
        """Drop the tasks that have not begun, and wait for the others."""
        with self._changed:
            begun = [task for task in tasks if task not in self._waiting]
            self._waiting = [task for task in self._waiting if task not in tasks]
            self._changed.wait_for(lambda: all(task.done for task in begun))

    def work_until(self, goal: _Task) -> None:
        """Run the `goal` or, if another thread has it, whatever else its call needs done."""
        while not goal.done:
            with self._changed:
                # Other calls' tasks are left alone, since they may need a lock that is held here.
                useful = [task for task in self._waiting if goal.calls[-1] in task.calls]
                if not useful:
                    if not goal.done:
                        self._changed.wait()
                    continue
                task = self._take([goal] if goal in useful else useful)
            self.run(task)
            if isinstance(task.error, KeyboardInterrupt | SystemExit):
                raise task.error

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                task = self._take(self._waiting)
            self.run(task)
            del task  # An idle thread must not keep a finished task's arrays alive.

    def _take(self, tasks: list[_Task]) -> _Task:
        """The last of the outermost tasks, which are the largest and so the cheapest to share."""
        task = min(reversed(tasks), key=lambda task: len(task.calls))
        self._waiting.remove(task)
        return task

    def run(self, task: _Task) -> None:
        """Run a task that no other thread has, and wake those that wait for it."""
        try:
            task.run()
        finally:
            with self._changed:
                task.done = True
                self._changed.notify_all()


@functools.cache
def _team(threads: int, process: int) -> _Team:
    """Threads do not survive a fork, so each process has its own."""
    return _Team(threads - 1)
