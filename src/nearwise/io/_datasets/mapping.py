"""Applying a function to a file a piece at a time, here or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

from nearwise._core.notes import Note, collected, merged, tell
from nearwise._metric.value import Metric, as_metric
from nearwise.io._chunks import in_chunks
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
    job = _Job(function, roles, metric)
    if distributed:
        if output == "-":
            raise ValueError("On a cluster the result is a Parquet folder. Give it a name.")
        with naming(path):
            folder = Folder(path)
            job.dataset(folder.pieces[0].read(), 1)  # Settles the id, on which workers must agree.
        parts = folder.write(output, partial(job.write_piece, display_name(path)))
        counts, names, notes = zip(*parts, strict=True)
        tell(merged(chain(*notes)))
        return sum(counts), names[0]
    if is_plain_text(path, metric, options.get("encoding")):
        chunks = plain_texts(path, metric, options.get("encoding"))
    else:
        chunks = read_chunks(path, **reading_for(metric, roles, options))
    written = write_table(output, job.results(chunks, progress), as_json=as_json)
    tell(job.notes)
    return written


@dataclass
class _Job:
    """What is done to each piece. On a cluster, this is what the workers are sent."""

    function: Callable[[Dataset], Columns]
    roles: Roles
    metric: Metric
    # Each piece has much the same to say, so the notes are added up and told once.
    notes: list[Note] = field(default_factory=list)

    knows_id: bool = False

    def dataset(self, table: Table, first_place: int) -> Dataset:
        """Some rows for the metric. The first that come settle which column names them all."""
        data = for_metric(table, self.roles, self.metric, first_place, find_id=not self.knows_id)
        self.roles, self.knows_id = replace(self.roles, id=data.id), True
        return data

    def results(
        self, chunks: Iterable[Table], progress: Any = None, before: int = 0
    ) -> Iterator[Columns]:
        """The results of some chunks, which have `before` rows of the file above them."""
        for chunk in chunks:
            # A few sparse or text columns can become a great many features.
            for rows in in_chunks(chunk, self.metric.n_components):
                with naming(chunk.source.path), collected() as notes:
                    columns = self.function(self.dataset(rows, before + 1))
                self.notes, before = merged(self.notes + notes), before + len(rows)
                yield columns
            if progress is not None:
                progress(before, chunk.source.done)

    def write_piece(
        self, folder: str, piece: Any, output: str
    ) -> tuple[int, list[str], list[Note]]:
        """On a worker: write the result of one piece of a Parquet folder."""
        own, chunk = replace(self), piece.read().with_source(path=folder)  # Threads share the job.
        return *write_table(output, own.results([chunk], before=piece.first_row)), own.notes
