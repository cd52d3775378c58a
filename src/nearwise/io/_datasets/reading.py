"""Reading a whole file as a `Dataset`."""

from dataclasses import replace
from typing import Any

from nearwise._core.messages import Message
from nearwise._core.notes import inform
from nearwise._metric.value import as_metric
from nearwise.io._chunks import joined
from nearwise.io._datasets.dataset import Dataset
from nearwise.io._datasets.for_learning import to_learn_from
from nearwise.io._datasets.for_metric import for_metric, reading_for
from nearwise.io._datasets.plain_texts import is_plain_text, plain_texts
from nearwise.io._datasets.roles import Roles
from nearwise.io._errors import FilePath, naming
from nearwise.io._read import read_table
from nearwise.io._saved import saved_kind
from nearwise.tables._cells import Cells
from nearwise.tables._ids import is_key
from nearwise.tables._text import shown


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
    roles, options = Roles.taken_from(options)
    if distributed:
        if metric is not None:
            raise ValueError("To apply a metric on a cluster, use map_dataset.")
        from nearwise.io._datasets.on_cluster import FolderDataset

        return FolderDataset(path, roles)
    if metric is None:
        options.setdefault("text", roles.as_typed())
        with naming(path):
            return to_learn_from(read_table(path, **options), roles)
    metric = as_metric(metric)
    if is_plain_text(path, metric, options.get("encoding")):
        table = joined(list(plain_texts(path, metric, options.get("encoding"))))
    else:
        table = read_table(path, **reading_for(metric, roles, options))
    with naming(path):
        return for_metric(table, roles, metric)


def read_records(path: FilePath, *, id: str | None = None, **options: Any) -> Dataset:
    """Read a table to be linked. Unlike `read_dataset`, this looks for no labels or features.

    `id` is the column that names the rows. By default it is one with a name such as "id" or
    "sku", if no two rows share a value. Other `options` are those of `read_table`.
    The `path` may also be saved entities, whose records are then read.
    """
    if saved_kind(path) == "entities":
        from nearwise._dedupe.deduplicator import Deduplicator  # It is slow to import.

        state = Deduplicator.load(path)._state
        table = state.table.with_source(path=str(path))
        return Dataset(table, table, Roles(id=state.id_column))
    roles = Roles(id=id)
    options.setdefault("text", roles.as_typed())
    table = read_table(path, **options)
    with naming(path):
        table = table if table.matrix is None else table.as_columns()
        roles = roles.resolved(table.columns)
    keys = (name for name in table.columns if is_key(Cells(table, name)))
    if id is None and (key := next(keys, None)) is not None:
        told = "The rows of {path} are named by column {name}; {id=} names another."
        inform(Message(told, path=table.source.path, name=shown(key)))
        roles = replace(roles, id=key)
    return Dataset(table, table, roles)
