"""`AnswerFile`: the pairs that a person has judged, tied to the content of their rows."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.notes import collected, note
from nearwise.io._errors import FilePath, naming
from nearwise.io._pairs.fingerprints import fingerprints
from nearwise.io._pairs.ids import NamedRows
from nearwise.io._read import read_table
from nearwise.io._write import write_table
from nearwise.tables._text import shown

_COLUMNS = ("left", "right", "alike", "_left_key", "_right_key", "_before", "_after", "_set_aside")
_VERDICTS = {"1": True, "0": False, "": None}
_MARKS = {verdict: mark for mark, verdict in _VERDICTS.items()}


class Answer(NamedTuple):
    """Two positions, and True for alike, False for different or None for skipped.

    `before` and `after` are the chances of "alike" that the starting model and the latest one
    gave when the question was asked. They are NaN for a line that was added by hand.
    """

    row: int
    candidate: int
    verdict: bool | None
    before: float = np.nan
    after: float = np.nan


class AnswerFile:
    """The pairs file that `nearwise teach` keeps.

    Beside the ids, it holds a fingerprint of each row. So answers follow rows that have moved,
    and those about rows that have changed or gone are set aside until the rows come back.

    Parameters
    ----------
    path : str or path
        A CSV file, which need not exist yet.
    left, right : Dataset
        The rows, and the candidates if they come from a second table.

    Attributes
    ----------
    n_aside : int
        The number of answers that are set aside.
    """

    def __init__(self, path: FilePath, left: NamedRows, right: NamedRows | None = None) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() != ".csv":
            raise ValueError(f"Answers are kept as CSV, so end the name {self.path} in .csv.")
        self._sides = left, left if right is None else right
        keys = fingerprints(left.table)
        self._keys = keys, keys if right is None else fingerprints(right.table)
        self._answers: dict[tuple[int, int], Answer] = {}
        self._aside: list[dict[str, str]] = []
        self._stamp = self._current_stamp()
        if self._stamp is not None:
            self._read()
        self.n_aside = sum(line["_set_aside"] != "" for line in self._aside)
        self._report_aside()

    @property
    def answers(self) -> list[Answer]:
        """The latest answer about each pair, the oldest first."""
        return list(self._answers.values())

    def get(self, row: int, candidate: int) -> Answer | None:
        """The answer about a pair, if there is one."""
        return self._answers.get(self._pair(row, candidate))

    def update(self, row: int, answers: Mapping[int, Answer | None]) -> None:
        """Replace the answers about some candidates, or remove them for None, and write the file.

        If writing fails, nothing changes.
        """
        if self._current_stamp() not in (self._stamp, None):
            raise OSError(f"Another program has changed {self.path}. Start again to read it anew.")
        updated = dict(self._answers)
        for candidate, answer in answers.items():
            updated.pop(self._pair(row, candidate), None)
            if answer is not None:
                updated[self._pair(row, candidate)] = answer
        self._write(updated)

    def rewrite(self) -> None:
        """Bring the ids in an existing file up to date, for programs that ignore fingerprints."""
        if self._stamp is not None:
            self.update(0, {})

    def _pair(self, row: int, candidate: int) -> tuple[int, int]:
        is_unordered = self._sides[0] is self._sides[1]
        return (candidate, row) if is_unordered and candidate < row else (row, candidate)

    def _current_stamp(self) -> tuple[int, int] | None:
        if not self.path.exists() or not (status := self.path.stat()).st_size:
            return None
        return status.st_mtime_ns, status.st_size

    def _write(self, answers: dict[tuple[int, int], Answer]) -> None:
        lines = [*self._aside, *map(self._line, answers.values())]
        write_table(self.path, {name: [line.get(name, "") for line in lines] for name in _COLUMNS})
        self._answers, self._stamp = answers, self._current_stamp()

    def _line(self, answer: Answer) -> dict[str, str]:
        return {
            "left": str(self._sides[0].ids[answer.row]),
            "right": str(self._sides[1].ids[answer.candidate]),
            "alike": _MARKS[answer.verdict],
            "_left_key": self._keys[0][answer.row],
            "_right_key": self._keys[1][answer.candidate],
            "_before": "" if np.isnan(answer.before) else f"{answer.before:.4f}",
            "_after": "" if np.isnan(answer.after) else f"{answer.after:.4f}",
        }

    def _read(self) -> None:
        if not is_answer_file(self.path):
            raise ValueError(
                f"{self.path} was not written by `nearwise teach`, so it is left as it is. "
                "Keep the answers under another name."
            )
        if len(self.path.read_bytes().strip().splitlines()) == 1:
            return
        with collected():
            table = read_table(self.path, header=True, text=_COLUMNS, expected=_COLUMNS, pad=True)
        places = [{key: place for place, key in enumerate(keys)} for keys in self._keys]
        with naming(self.path):
            cells = zip(*(table.texts(table[name].name) for name in _COLUMNS), strict=True)
            for number, texts in zip(table.rows, cells, strict=True):
                try:
                    self._read_line(dict(zip(_COLUMNS, texts, strict=True)), places)
                except ValueError as error:
                    raise ValueError(f"row {number}: {error}") from None

    def _read_line(self, line: dict[str, str], places: list[dict[str, int]]) -> None:
        # pandas writes 1.0 in a column that has blanks.
        mark = (line["alike"] or line["_set_aside"]).removesuffix(".0")
        if mark not in _VERDICTS:
            raise ValueError(f"{shown(mark)} is not a verdict. Write 1 for alike, 0 for different.")
        row, candidate = self._place(line, 0, places[0]), self._place(line, 1, places[1])
        if row is None or candidate is None:
            self._aside.append(line | {"left": "", "right": "", "alike": "", "_set_aside": mark})
            return
        if row == candidate and self._sides[0] is self._sides[1]:
            raise ValueError("a row is compared with itself. Remove that line.")
        chances = (float(line[name].replace(",", ".") or "nan") for name in ("_before", "_after"))
        pair = self._pair(row, candidate)
        self._answers.pop(pair, None)  # A later line about a pair moves it to the end.
        self._answers[pair] = Answer(row, candidate, _VERDICTS[mark], *chances)

    def _place(self, line: dict[str, str], side: int, places: dict[str, int]) -> int | None:
        """Where a line's left or right row is now. A line added by hand has an id but no key."""
        name = ("left", "right")[side]
        if key := line[f"_{name}_key"]:
            return places.get(key)
        return int(self._sides[side].find([line[name]])[0])

    def _report_aside(self) -> None:
        if self.n_aside and not self._answers:
            raise ValueError(
                f"None of the {self.n_aside:,} answers in {self.path} is about the rows of "
                f"{self._sides[0].name} as they are now. Was a column added or changed? Go back "
                "to the data that was judged, or keep new answers under another name."
            )
        if self.n_aside:
            note(
                f"Answers in {self.path} about rows that have changed or gone are set aside: "
                f"{self.n_aside:,}. They count again if the rows come back."
            )


def is_answer_file(path: Any) -> bool:
    """Whether `path` names a file that an `AnswerFile` wrote."""
    if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
        return False
    with open(path, "rb") as stream:
        # A spreadsheet may have saved it as UTF-16.
        return b"_left_key" in stream.read(1000).replace(b"\0", b"").lower()


def read_answers(
    path: FilePath, left: NamedRows, right: NamedRows | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of positions that were not skipped, and whether each is alike."""
    answers = [each for each in AnswerFile(path, left, right).answers if each.verdict is not None]
    if not answers:
        raise ValueError(f"{path} has no answers yet. Give some with `nearwise teach`.")
    pairs = [(each.row, each.candidate) for each in answers]
    return np.array(pairs), np.array([each.verdict for each in answers])
