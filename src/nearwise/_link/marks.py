"""Which words of two records really differ, for a person who is about to judge them."""

import re
from itertools import pairwise

import numpy as np

from nearwise._link.records import Records
from nearwise._link.tokens import VIEWS, plain

Pieces = list[tuple[str, bool]]


def marked_cells(records: Records, row: int, candidate: int) -> dict[str, tuple[Pieces, Pieces]]:
    """Each field's cells as typed, for a left and a right position, cut at their spaces."""
    numbers = [row, records.offset + candidate]
    words = [[_words(text) for text in records.texts.gather(records.codes[n])] for n in numbers]
    rows = records.tables[0][row : row + 1], records.tables[-1][candidate : candidate + 1]
    result = {}
    for f, field in enumerate(records.fields):
        values, marked = records.values[numbers, f], []
        for side in (0, 1):
            typed = field.as_typed(field.select(rows[side], side)).item()
            own, counterpart = "".join(words[side][f]), words[1 - side][f]
            if not np.isnan(values).any():
                pieces = [(typed, bool(values[0] != values[1]))]
            elif own == "".join(counterpart) or records.is_blank[numbers, f].any():
                pieces = [(typed, False)]  # A blank contradicts nothing.
            else:
                # As in `compare_texts`, a short word such as "2" counts only in its own column.
                known = _runs(counterpart)
                known.update(run for cell in words[1 - side] for run in _runs(cell) if len(run) > 2)
                # A phone number means nothing in parts, so a cell without letters is one piece.
                texts = re.split(r"(\s+)", typed) if any(map(str.isalpha, own)) else [typed]
                pieces = [(text, not _is_known(text, words[side][f], known)) for text in texts]
            marked.append(pieces)
        result[field.name] = marked[0], marked[1]
    return result


def _words(text: str) -> list[str]:
    import polars as pl

    return plain(pl.Series([text])).str.extract_all(VIEWS["words"].pattern)[0].to_list()


def _runs(words: list[str]) -> set[str]:
    """The words, and each few in a row without spaces, so that "O'Neil" is found as "ONeil"."""
    return {"".join(words[at : at + n]) for at in range(len(words)) for n in (1, 2, 3, 4)}


def _is_known(piece: str, cell: list[str], known: set[str]) -> bool:
    """Whether the other record has the piece's words, by themselves or joined to a neighbour."""
    joined = {word for two in pairwise(cell) if "".join(two) in known for word in two}
    words = _words(piece)
    return "".join(words) in known or all(word in known or word in joined for word in words)
