"""Reading a search collection's three files, and matching them to each other."""

from dataclasses import replace
from pathlib import Path
from string import digits
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import inform, note
from nearwise._metric.value import as_metric
from nearwise.io._collections.collection import Collection
from nearwise.io._collections.judgements import DOCUMENT_IDS, QUERY_IDS, read_judgements
from nearwise.io._collections.trec import read_documents
from nearwise.io._datasets.dataset import Dataset
from nearwise.io._datasets.for_learning import to_learn_from
from nearwise.io._datasets.for_metric import for_metric, has_titles, reading_for, with_titles
from nearwise.io._datasets.roles import Roles, file_column
from nearwise.io._errors import FilePath, naming
from nearwise.tables._names import find_columns, locate
from nearwise.tables._table import Table
from nearwise.tables._text import listed, shown


def read_collection(
    documents: FilePath,
    queries: FilePath | None = None,
    judgements: FilePath | None = None,
    *,
    split: str = "train",
    metric: Any = None,
    **options: Any,
) -> Collection:
    """Read documents, queries and the judgements that link them by id.

    Parameters
    ----------
    documents : str or path
        Any table, TREC's ``<DOC>`` markup, or lines of an id, a tab and a text. Or a folder in
        BEIR's layout, which supplies the other two files as well.
    queries : str or path
        The same, or TREC's topics. The columns that both files have are compared.
    judgements : str or path
        Rows of a query's id, a document's id and an optional grade; or TREC's qrels.
    split : str
        Which file of a BEIR folder's ``qrels`` to read, if `judgements` names none.
    metric : Metric or fitted learner, optional
        Read the rows for this metric, and not to learn from.
    **options
        Those of `read_table`; and `id`, `ignore`, `kinds`, `weights`, `text_model` and
        `image_model`, as in `read_dataset`.
    """
    documents, queries, judgements = _paths(documents, queries, judgements, split)
    roles, options = Roles.taken_from(options)
    if roles.label or roles.labels or roles.has_tuples or roles.group or roles.unlabeled:
        raise ValueError("Judged queries take the place of labels, groups and tuples. Give one.")
    metric = None if metric is None else as_metric(metric)
    judged = read_judgements(judgements, options.get("encoding"))
    if metric is not None:
        options = reading_for(metric, roles, options)
        roles = replace(roles, id=roles.id or metric.provenance.layout.id)
    searched = _side(documents, roles, DOCUMENT_IDS, options)
    asked = _side(queries, roles, QUERY_IDS, options)

    # Rows without ids are named by their numbers, which count from 0 if any judgement says so.
    has_document_0 = searched.id is None and "0" in judged.documents
    has_query_0 = asked.id is None and "0" in judged.queries
    first = 0 if has_document_0 or has_query_0 else 1
    found = _positions(searched, judged.documents, "document", first)
    askers = _positions(asked, judged.queries, "query", first)
    if (absent := askers < 0).any():
        names = dict.fromkeys(judged.queries[absent])
        note(f"Judged queries that are not in {queries} were passed over: {_some(names)}.")
    if (absent := (askers >= 0) & (found < 0) & (judged.grades > 0)).any():
        names = dict.fromkeys(judged.documents[absent])
        note(f"Relevant documents that are not in {documents} count as missed: {_some(names)}.")
    kept = askers >= 0
    used, askers = np.unique(askers[kept], return_inverse=True)
    # A column to ignore may be in either file.
    columns = list(dict.fromkeys([*searched.table.columns, *asked.table.columns]))
    roles = replace(roles, id=None).resolved(columns)
    titled = has_titles(searched.table) and "title" not in roles.ignore
    both = _datasets(searched, Side(asked.table[used], asked.id), roles, metric)
    return Collection(
        *both, np.column_stack([askers, found[kept]]), judged.grades[kept], _titled=titled
    )


class Side(NamedTuple):
    """A file's rows, and the column of their ids if it has one."""

    table: Table
    id: str | None


def _paths(documents: Any, queries: Any, judgements: Any, split: str) -> tuple[Any, Any, Any]:
    folder = Path(documents)
    if corpus := next(iter(sorted(folder.glob("corpus.jsonl*"))), None):
        documents = corpus
        queries = queries or folder / corpus.name.replace("corpus", "queries")
        if judgements is None and not (judgements := folder / "qrels" / f"{split}.tsv").exists():
            others = sorted(path.name for path in folder.glob("qrels/*"))
            raise ValueError(
                Message(
                    "There is no {path}. Name a file with {judgements=}.{hint}",
                    path=judgements,
                    hint=f" The folder qrels has {listed(others)}." if others else "",
                )
            )
    if queries is None or judgements is None:
        raise ValueError(
            Message(
                "Give both {queries=} and {judgements=}, or a folder that holds corpus.jsonl, "
                "queries.jsonl and qrels."
            )
        )
    return documents, queries, judgements


def _side(path: FilePath, roles: Roles, usual: tuple[str, ...], options: dict[str, Any]) -> Side:
    names = [*filter(None, [roles.id]), "id", *usual, "ids"]
    text = [*options.get("text", ()), *roles.as_typed(), *names, "title", "text"]
    table = read_documents(path, options | {"text": text})
    with naming(path):
        column = next(filter(None, (locate(name, table.columns) for name in names)), None)
    return Side(table, column or file_column(table))


def _positions(side: Side, wanted: np.ndarray, what: str, first: int) -> np.ndarray:
    """Where each of the `wanted` ids is, or −1."""
    table, column = side
    if column is None:
        ids = np.arange(first, first + len(table)).astype(str)
    else:
        ids = table.texts(column)
    places: dict[str, int] = {}
    for place, name in enumerate(ids.tolist()):
        if places.setdefault(name, place) != place:
            told = (
                "rows {a} and {b} both have the id {name}. Make the ids unique, or choose another "
                "column with {id=}."
            )
            raise table.error(
                Message(told, a=table.rows[places[name]], b=table.rows[place], name=shown(name))
            )
    if what == "query":  # TREC's topic MB001 is judged as 1, and topic 51 as 051.
        numbers = _by_number(places)
        places |= {
            n: numbers[int(n)]
            for n in set(wanted) - set(places)
            if n.isdecimal() and int(n) in numbers
        }
    found = np.array([places.get(name, -1) for name in wanted])
    if (found < 0).any() if column is None else (found < 0).all():
        told = (
            "there is no column of ids, and it is not a row number from {first} to {last}. "
            "Head the ids' column 'id', or name it with {id=}."
            if column is None
            else "the ids here are {ids}. Check the order of the files, or name the ids' column "
            "with {id=}."
        )
        absent = f"the judgements name the {what} {shown(wanted[found < 0][0])}, but"
        cause = Message(told, first=first, last=ids[-1], ids=listed(ids[:4], 3))
        raise table.error(Message.joined(absent, cause))
    if column is None:
        note(f"{table.source.path} has no column of ids, so its rows are numbered from {first}.")
    return found


def _by_number(places: dict[str, int]) -> dict[int, int]:
    """The places of ids by the numbers that end them, if they differ in nothing else."""
    parts = [(name.rstrip(digits), name, place) for name, place in places.items()]
    numbers = {int(name[len(start) :]): place for start, name, place in parts if start != name}
    return (
        numbers if len(numbers) == len(places) and len({start for start, *_ in parts}) == 1 else {}
    )


def _some(names: Any) -> str:
    return f"{len(names):,}, such as {listed(list(names)[:2])}"


def _datasets(searched: Side, asked: Side, roles: Roles, metric: Any) -> tuple[Dataset, Dataset]:
    """The documents and the queries, with the same columns."""
    contents = (
        _content(table, [column, *roles.ignore], metric) for table, column in (searched, asked)
    )
    documents, queries = _alike(*contents)

    def dataset(content: Table, side: Side, like: Dataset | None = None) -> Dataset:
        if side.id is not None:
            content = replace(content, frame=content.frame.hstack([side.table.frame[side.id]]))
        own = replace(roles, id=side.id, ignore=())
        with naming(content.source.path):
            if metric is not None:
                return for_metric(content, own, metric)
            if like is None or like.encoder is None:
                return to_learn_from(content, own)
        # The queries are encoded as the documents are, whatever they look like.
        pictures = [name for name, kind in (like.encoder.kinds or {}).items() if kind == "picture"]
        return Dataset(content, content, own, like.encoder, pictures=pictures)

    first = dataset(documents, searched)
    return first, dataset(queries, asked, like=first)


def _content(table: Table, left_out: list[str | None], metric: Any) -> Table:
    """The columns to compare. BEIR's metadata is about the data set, and is not searched."""
    metadata = [name for name in table.columns if name.partition(".")[0] == "metadata"]
    table = table.drop(*(name for name in table.columns if name in (*left_out, *metadata)))
    if has_titles(table) and not (metric and metric.schema and "title" in metric.schema.kinds):
        return with_titles(table).drop("title")
    return table


def _alike(documents: Table, queries: Table) -> tuple[Table, Table]:
    """Both with the columns that they share. If each has just one, its name does not matter."""
    import polars as pl

    if documents.matrix is not None or queries.matrix is not None:
        shapes = [getattr(side.matrix, "shape", ())[1:] for side in (documents, queries)]
        if shapes[0] != shapes[1]:
            raise queries.error(
                f"its vectors are not like those of {documents.source.path}. "
                "Embed both with one model, and save them in one format."
            )
        return replace(documents, frame=pl.DataFrame()), replace(queries, frame=pl.DataFrame())
    twins = find_columns(documents.columns, queries.columns)
    if len(documents.columns) == len(queries.columns) == 1:
        twins = list(queries.columns)
    shared = {twin: name for name, twin in zip(documents.columns, twins, strict=True) if twin}
    if not shared:
        raise queries.error(
            f"its columns are {listed(queries.columns)}, but the documents' are "
            f"{listed(documents.columns)}. Give the ones to compare the same name."
        )
    unused = [name for name in documents.columns if name not in shared.values()]
    if unused := unused + [name for name in queries.columns if name not in shared]:
        inform(f"Left out, because only the documents or the queries have it: {listed(unused)}.")
    return (
        replace(documents, frame=documents.frame.select(list(shared.values()))),
        replace(queries, frame=queries.frame.select(list(shared)).rename(shared)),
    )
