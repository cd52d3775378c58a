"""Reading a file as a `Dataset`: whole, or a piece at a time, here or on a cluster."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

from nearwise._core.blocks import row_slices
from nearwise._core.notes import Note, collected, inform, merged, note
from nearwise._link.fields import is_key
from nearwise._metric.value import Metric, as_metric
from nearwise.io._dataset import Dataset
from nearwise.io._dataset_making import for_metric, reading_for, to_learn_from
from nearwise.io._dataset_roles import Roles
from nearwise.io._dataset_texts import is_plain_text, plain_texts
from nearwise.io._folder import Folder
from nearwise.io._read import FilePath, display_name, joined, naming, read_chunks, read_table
from nearwise.io._reading import as_names, chunk_rows
from nearwise.io._write import write_table
from nearwise.tables._cells import Cells
from nearwise.tables._table import Table
from nearwise.tables._text import shown

Columns = Mapping[str, Any]


def read_dataset(
    path: FilePath, *, metric: Any = None, distributed: bool = False, **options: Any
) -> Dataset:
    """Read a file's rows with their ids and supervision, as the command does.

    A column is given by its name in any letter case, its position from 1, "first" or "last".
    Other `options` are those of `read_table`.

    Parameters
    ----------
    path : str or path
    metric : Metric or fitted learner, optional
        Read the rows for this metric, and not to learn from.
    distributed : bool
        Leave a Parquet folder for Dask's workers to read. `Dataset.fit` then learns from all its
        rows, while the data set itself holds a sample of them.

    Other Parameters
    ----------------
    label : column
        The classes or the quantity. By default, a column named label, class or target.
    labels : path
        A file with a label for each row, in place of such a column.
    regression : bool
        Whether the label is a quantity. By default, its numbers decide.
    unlabeled : sequence of str
        The labels that mean "none", beside a blank. By default NA, ? and the like.
    pairs, triplets : path or DataFrame
        Judgements that name rows by id, in place of labels.
    id, group : column
        What names the rows, and what keeps rows together in one fold.
    ignore, keep : sequence of columns
        Columns to leave out, and columns to have as typed in `Dataset.kept`.
    kinds, weights, text_model, image_model
        As in `TableEncoder`.
    """
    roles, options = _split(options)
    if distributed:
        if metric is not None:
            raise ValueError("To apply a metric on a cluster, use map_dataset.")
        from nearwise.io._dataset_cluster import FolderDataset

        return FolderDataset(path, roles)
    if metric is None:
        options.setdefault("text", roles.as_typed())
        table = read_table(path, **options)
        with naming(path):
            return to_learn_from(_from(path, table), roles)
    metric = as_metric(metric)
    if is_plain_text(path, metric, options.get("encoding")):
        table = joined(list(plain_texts(path, metric, options.get("encoding"))))
    else:
        table = read_table(path, **reading_for(metric, roles) | options)
    with naming(path):
        return for_metric(_from(path, table), roles, metric)


def read_records(path: FilePath, *, id: str | None = None, **options: Any) -> Dataset:
    """Read a table to be linked. Unlike `read_dataset`, this looks for no labels or features.

    `id` is the column that names the rows. By default it is one with a name such as "id" or
    "sku", if no two rows share a value. Other `options` are those of `read_table`.
    """
    roles = Roles(id=id)
    options.setdefault("text", roles.as_typed())
    table = read_table(path, **options)
    with naming(path):
        table = table if table.matrix is None else table._spread()
        roles = roles.resolved(table.columns)
    keys = (name for name in table.columns if is_key(Cells(table, name)))
    if id is None and (key := next(keys, None)) is not None:
        inform(f"The rows of {table._path} are named by column {shown(key)}; id= names another.")
        roles = replace(roles, id=key)
    return Dataset(table, table, roles)


def map_dataset(
    function: Callable[[Dataset], Columns],
    path: FilePath,
    output: FilePath,
    *,
    metric: Any,
    distributed: bool = False,
    as_json: bool = False,
    progress: Callable[[int, float], None] | None = None,
    **options: Any,
) -> tuple[int, list[str]]:
    """Write `function` of each piece of a file, so that memory does not grow with its rows.

    Parameters
    ----------
    function : callable
        Takes a `Dataset` of some rows, and returns a mapping of columns.
    path, output : str or path
        The file to read, as `read_dataset` would, and the one to write, as `write_table` would.
    metric : Metric or fitted learner
        The metric that the rows are read for.
    distributed : bool
        Have Dask's workers read a Parquet folder, and write a new one in the same order.
    as_json : bool
        Write JSON, whatever the output's name.
    progress : callable, optional
        Called with the number of rows read, and their share of the file.

    Returns
    -------
    The number of rows written, and the names of their columns.
    """
    metric = as_metric(metric)
    roles, options = _split(options)
    pieces = _Pieces(function, path, roles, metric)
    if distributed:
        if output == "-":
            raise ValueError("On a cluster the result is a Parquet folder. Give it a name.")
        with naming(path):
            folder = Folder(path)
        for done in folder.write(output, pieces.write_apart):
            pieces.add(done)
    else:
        if is_plain_text(path, metric, options.get("encoding")):
            chunks = plain_texts(path, metric, options.get("encoding"))
        else:
            chunks = read_chunks(path, **reading_for(metric, roles) | options)
        write_table(output, pieces.results(chunks, progress), as_json=as_json)
    for told in merged(pieces.notes):
        note(told)
    return pieces.n_rows, pieces.names


class _Pieces:
    """Applies a function to pieces of a file, and keeps count of what came of them."""

    def __init__(
        self, function: Callable[[Dataset], Columns], path: FilePath, roles: Roles, metric: Metric
    ) -> None:
        self.job = function, path, roles, metric
        self.n_rows, self.names, self.notes = 0, list[str](), list[Note]()

    def results(
        self, chunks: Iterator[Table], progress: Any = None, before: int = 0
    ) -> Iterator[Columns]:
        function, path, roles, metric = self.job
        for chunk in chunks:
            # A few sparse or text columns can become a great many features.
            size = chunk_rows(metric.n_components)
            for rows in row_slices(len(chunk), size):
                with naming(path), collected() as notes:
                    piece = _from(path, chunk[rows])
                    columns = function(for_metric(piece, roles, metric, before + rows.start + 1))
                self.names, self.notes = list(columns), merged([*self.notes, *notes])
                self.n_rows += len(columns[self.names[0]])
                yield columns
            before += len(chunk)
            if progress is not None:
                progress(before, chunk._done)

    def write_apart(self, piece: Any, name: str) -> tuple[int, list[str], list[Note]]:
        """On a worker: write one piece's result, and return the counts to `add`."""
        own = _Pieces(*self.job)
        write_table(name, own.results(iter([piece.read()]), before=piece.first_row))
        return own.n_rows, own.names, own.notes

    def add(self, counts: tuple[int, list[str], list[Note]]) -> None:
        n_rows, self.names, notes = counts
        self.n_rows += n_rows
        self.notes += notes


def _split(options: dict[str, Any]) -> tuple[Roles, dict[str, Any]]:
    """The options that are roles, and those that are the reader's."""
    names = {each.name for each in fields(Roles)}
    given = {name: value for name, value in options.items() if name in names and value is not None}
    given |= {
        name: as_names(given[name]) for name in ("ignore", "keep", "unlabeled") if name in given
    }
    return Roles(**given), {name: value for name, value in options.items() if name not in names}


def _from(path: FilePath, table: Table) -> Table:
    return replace(table, _path=display_name(path))
