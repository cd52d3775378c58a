"""`AnswerFile`: the pairs that a person has judged, tied to the content of their rows."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearwise._core import sparse
from nearwise._core.messages import Message
from nearwise._core.notes import collected, note
from nearwise.io._errors import FilePath, naming
from nearwise.io._saved import saved_kind
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, is_missing
from nearwise.tables.kinds.media.cache import file_checksum
from nearwise.tables.kinds.media.picture_files import SUFFIXES

if TYPE_CHECKING:
    import polars as pl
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
        keys = _fingerprints(left.table)
        self._keys = keys, keys if right is None else _fingerprints(right.table)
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
        """What changes when any program writes the file, or None if there is nothing to lose."""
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
        if saved_kind(self.path) != "answers":
            raise ValueError(
                f"{self.path} was not written by `nearwise teach`, so it is left as it is. "
                "Keep the answers under another name."
            )
        if len(self.path.read_bytes().strip().splitlines()) == 1:
            return
        with collected():  # What a spreadsheet did to our own file's layout is no news to the user.
            table = read_table(self.path, header=True, text=_COLUMNS, expected=_COLUMNS, pad=True)
        places = [{key: place for place, key in enumerate(keys)} for keys in self._keys]
        with naming(self.path):
            cells = zip(*(table.texts(table[name].name) for name in _COLUMNS), strict=True)
            for number, texts in zip(table.rows, cells, strict=True):
                try:
                    self._read_line(dict(zip(_COLUMNS, texts, strict=True)), places)
                except ValueError as error:
                    raise ValueError(Message.joined(f"row {number}:", Message.of(error))) from None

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


def read_answers(
    path: FilePath, left: NamedRows, right: NamedRows | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of positions that were not skipped, and whether each is alike."""
    answers = [each for each in AnswerFile(path, left, right).answers if each.verdict is not None]
    if not answers:
        raise ValueError(f"{path} has no answers yet. Give some with `nearwise teach`.")
    pairs = [(each.row, each.candidate) for each in answers]
    return np.array(pairs), np.array([each.verdict for each in answers])


def _fingerprints(table: Table) -> list[str]:
    """A text for each row that no other row has. Copies of a row are numbered in order.

    It does not depend on the order of the columns, or on whether 7 was read as a number or a text.
    Saved answers hold these, so a change here needs a new first letter.
    """
    names, folder = sorted(table.columns), Path(table.source.path or "").parent
    if names in (["file", "picture"], ["file", "label", "picture"]):
        names = ["picture"]  # In a folder, a picture may be renamed or sorted into a subfolder.
    columns = [_parts(table.frame[name], folder) for name in names]
    numbers = np.array([part for part, _ in columns], dtype="<f8").reshape(-1, len(table)).T
    texts = [part for _, part in columns if part is not None]
    copies, found = Counter[str](), []
    for row in range(len(table)):
        digest = hashlib.sha256(numbers[row].tobytes() + _matrix_row(table, row))
        digest.update(json.dumps([part[row] for part in texts if part[row]]).encode())
        # The letter stops a spreadsheet from reading 12e34 as a number.
        key = "k" + digest.hexdigest()[:16]
        copies[key] += 1
        found.append(key if copies[key] == 1 else f"{key}x{copies[key]}")
    return found


def _parts(column: pl.Series, folder: Path) -> tuple[np.ndarray, list[str] | None]:
    """A column's numbers, with infinity for other cells, and those other cells as text."""
    import polars as pl

    if not column.dtype.is_numeric():
        column = pl.Series([as_text(cell) for cell in column.to_list()], dtype=pl.String)
    numbers = column.cast(pl.Float64, strict=False).fill_nan(None).fill_null(np.inf).to_numpy() + 0
    if column.dtype.is_float():
        return numbers, None
    # A float cannot tell long whole numbers apart.
    is_text = np.abs(numbers) >= 2**53
    cells = zip(column.cast(pl.String).fill_null(""), is_text, strict=True)
    return numbers, [_content(cell, folder) if wanted else "" for cell, wanted in cells]


def _content(text: str, folder: Path) -> str:
    """A picture is known by its bytes, so that its folder may move."""
    if text.lower().endswith(SUFFIXES) and os.path.isfile(folder / text):
        return file_checksum(folder / text).hex()
    return "" if is_missing(text) else text


def _matrix_row(table: Table, row: int) -> bytes:
    if table.matrix is None:
        return b""
    if not sparse.issparse(table.matrix):
        return bytes(table.matrix[row].astype("<f8").tobytes())
    span = slice(*table.matrix.indptr[row : row + 2])
    return np.array([table.matrix.indices[span], table.matrix.data[span]], "<f8").tobytes()
