"""Reading a file that grades documents for queries, and finding the rows that it names."""

from typing import NamedTuple

import numpy as np

from nearwise._core.notes import note
from nearwise.io._collections.trec import read_qrels
from nearwise.io._errors import FilePath, naming
from nearwise.io._pairs.ids import (
    FIRST_COLUMNS,
    columns_by_role,
    first_row,
    numbers_in,
    with_header,
)
from nearwise.tables._names import name_key
from nearwise.tables._numbers import readings
from nearwise.tables._table import Table
from nearwise.tables._text import listed, shown

QUERY_IDS = ("queryid", "qid", "topicid", "questionid")
DOCUMENT_IDS = ("corpusid", "docid", "documentid", "docno", "did", "pid", "passageid", "itemid")
_NAMES = (
    {*QUERY_IDS, "query", "topic", "question"},
    {*DOCUMENT_IDS, "doc", "document", "passage", "item"},
    {"score", "grade", "relevance", "rel", "relevant", "label", "rating", "judgement", "judgment"},
)
_TRUTH = {"true": 1.0, "false": 0.0}


class Judged(NamedTuple):
    """The ids of a query and a document for each judgement, and its grade."""

    queries: np.ndarray
    documents: np.ndarray
    grades: np.ndarray


def read_judgements(path: FilePath, encoding: str | None) -> Judged:
    """Each judgement once. Without a column of grades, every listed document is relevant."""
    table = read_qrels(path, {"header": False, "text": FIRST_COLUMNS, "encoding": encoding})
    with naming(path):
        table = _with_any_header(table.as_columns() if table.matrix is not None else table)
        if len(table) == 0:
            raise ValueError("there is a header, but no judgement.")
        names, unread = columns_by_role(table, *_NAMES)
        # Among other columns, as in a TREC run, only the names can tell which three are meant.
        is_named = all(name_key(name) in role for name, role in zip(names, _NAMES, strict=False))
        if len(names) < 2 or (unread and not is_named):
            raise ValueError(
                f"the first row is {listed(table.frame.row(0))}. Each row needs a query's id, a "
                "document's id and a grade. Among other columns, name them query, document and "
                "grade."
            )
        queries, documents = table.texts(names[0]), table.texts(names[1])
        if (blank := (queries == "") | (documents == "")).any():
            raise ValueError(f"row {table.rows[blank][0]} lacks an id. Fill it in, or remove it.")
        grades = _grades(table, names[2]) if len(names) == 3 else np.ones(len(table))
        if ungraded := int(np.isnan(grades).sum()):
            note(f"Judgements without a grade were passed over: {ungraded:,}.")
        firsts: dict[tuple[str, str], int] = {}
        for at in np.flatnonzero(~np.isnan(grades)).tolist():
            first = firsts.setdefault((queries[at], documents[at]), at)
            if grades[first] != grades[at]:
                raise ValueError(
                    f"rows {table.rows[first]} and {table.rows[at]} give {shown(documents[at])} "
                    f"different grades for the query {shown(queries[at])}. Remove one."
                )
        kept = list(firsts.values())
        if not (grades[kept] > 0).any():
            raise ValueError("no document is relevant. Give the relevant ones a grade above 0.")
        return Judged(queries[kept], documents[kept], grades[kept])


def _with_any_header(table: Table) -> Table:
    """Ids look like anything, so the first row is the header only if its words say so."""
    first = first_row(table)
    named = any(name_key(cell) in names for cell in first for names in _NAMES)
    above_grades = (
        len(first) == 3 and first[2].lower() not in ("", *_TRUTH) and not readings(first[2])
    )
    return with_header(table) if (named or above_grades) and not table.source.has_header else table


def _grades(table: Table, column: str) -> np.ndarray:
    """The grades, with NaN for a blank."""
    texts = table.texts(column)
    grades = np.array([_TRUTH.get(text.lower(), np.nan) for text in texts])
    grades = np.fmax(grades, numbers_in(table, column))
    if (bad := np.isnan(grades) & (texts != "")).any():
        raise ValueError(
            f"row {table.rows[bad][0]} has the grade {shown(texts[bad][0])}. Write a plain number: "
            "0 for a document that is not relevant, and more for a better one."
        )
    return grades
