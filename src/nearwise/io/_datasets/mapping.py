"""Applying a function to a file a piece at a time, here or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from nearwise._core.blocks import row_slices
from nearwise._core.notes import Note, collected, merged, tell
from nearwise._metric.value import Metric, as_metric
from nearwise.io._chunks import chunk_rows
from nearwise.io._datasets.dataset import Dataset
from nearwise.io._datasets.for_metric import for_metric, reading_for
from nearwise.io._datasets.parquet_folder import Folder
from nearwise.io._datasets.plain_texts import is_plain_text, plain_texts
from nearwise.io._datasets.roles import Roles
from nearwise.io._errors import FilePath, display_name, naming
from nearwise.io._read import read_chunks
from nearwise.io._write import write_table
from nearwise.tables._table import Table

Columns = Mapping[str, Any]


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
    roles, options = Roles.taken_from(options)
    job, tally = _Job(function, roles, metric), _Tally()
    if distributed:
        if output == "-":
            raise ValueError("On a cluster the result is a Parquet folder. Give it a name.")
        with naming(path):
            folder = Folder(path)
        for each in folder.write(output, partial(job.write_piece, display_name(path))):
            tally.add(each)
    else:
        if is_plain_text(path, metric, options.get("encoding")):
            chunks = plain_texts(path, metric, options.get("encoding"))
        else:
            chunks = read_chunks(path, **reading_for(metric, roles) | options)
        write_table(output, job.results(chunks, tally, progress), as_json=as_json)
    tell(tally.notes)
    return tally.n_rows, tally.names


@dataclass
class _Tally:
    """The rows and columns of a result so far, and what there is to say about them."""

    n_rows: int = 0
    names: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def add(self, other: "_Tally") -> None:
        self.n_rows += other.n_rows
        self.names, self.notes = other.names, merged([*self.notes, *other.notes])


@dataclass(frozen=True)
class _Job:
    """What is done to each piece. On a cluster, this is what the workers are sent."""

    function: Callable[[Dataset], Columns]
    roles: Roles
    metric: Metric

    def results(
        self, chunks: Iterable[Table], tally: _Tally, progress: Any = None, before: int = 0
    ) -> Iterator[Columns]:
        """The results of some chunks, which have `before` rows of the file above them."""
        # A few sparse or text columns can become a great many features.
        size = chunk_rows(self.metric.n_components)
        for chunk in chunks:
            for rows in row_slices(len(chunk), size):
                # Each piece has much the same to say, so the notes are added up and told once.
                with naming(chunk.source.path), collected() as notes:
                    data = for_metric(chunk[rows], self.roles, self.metric, before + rows.start + 1)
                    columns = self.function(data)
                names = list(columns)
                tally.add(_Tally(len(columns[names[0]]), names, notes))
                yield columns
            before += len(chunk)
            if progress is not None:
                progress(before, chunk.source.done)

    def write_piece(self, folder: str, piece: Any, output: str) -> _Tally:
        """On a worker: write the result of one piece of a Parquet folder."""
        tally, chunk = _Tally(), piece.read().with_source(path=folder)
        write_table(output, self.results([chunk], tally, before=piece.first_row))
        return tally
