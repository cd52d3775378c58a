"""``nearwise search``: the nearest rows, and the columns that their distance comes from."""

import sys
from collections.abc import Iterator
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import Columns, deliver, read, side_by_side, working
from nearwise._cli.paths import check_paths, load_metric

_SHARE = "share:"
_CELLS_AT_ONCE = 2**18
_MOST_ROWS_SHOWN = 500


@command(
    "search plants.metric plants.csv --row 007 --why",
    "search plants.metric plants.csv new.csv -k 10 -o matches.xlsx",
)
def search(
    metric: o.MetricFile,
    data: Annotated[str, o.argument("DATA", "The rows to search among.")],
    queries: Annotated[
        o.Text, o.argument("QUERIES", "Rows to find matches for. By default, those of DATA.")
    ] = None,
    *,
    row: Annotated[
        o.Texts,
        o.flag("--row -r", "ID", "Only this query: its id, or its place from 1. Repeatable."),
    ] = None,
    neighbors: Annotated[int, o.flag("--neighbors -k", "N", "Matches for each query.", min=1)] = 5,
    why: Annotated[bool, o.flag("--why", "", "Add the columns that set each match apart.")] = False,
    output: o.Output = "-",
    id: o.Id = None,
    label: Annotated[
        o.Text, o.flag("--label -l", "COLUMN", "A column to show for each match.", o.COLUMNS)
    ] = None,
    ignore: o.Ignore = None,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Find the nearest rows, with their ids and distances, and say why."""
    import numpy as np

    check_paths([metric, data, queries], [output])
    loaded = load_metric(metric)
    rows = asking = read(data, files, metric=loaded, id=id, label=label, ignore=ignore)
    if queries is not None:
        asking = read(queries, files, metric=loaded, id=id, ignore=ignore)
    chosen = asking.find(row) if row else np.arange(len(asking))
    # A row of the data is not its own match.
    own = asking is rows
    if (k := min(neighbors, len(rows) - own)) == 0:
        raise ValueError("The data has one row, so there is no other to find.")
    if k < neighbors:
        console.note(f"There are only {k:,} rows to find.")
    index = nw.NeighborIndex(loaded, rows.X)
    labels = {} if rows.label is None else {rows.label: rows.table.texts(rows.label)}
    step = max(1, _CELLS_AT_ONCE // (k * (loaded.n_features if why else 16)))

    def chunks() -> Iterator[Columns]:
        with working("Searching", output) as show:
            for start in range(0, len(chosen), step):
                show(f"{start:,} of {len(chosen):,} rows")
                some = chosen[start : start + step]
                found, distances = index.search(asking.X[some], k + own)
                # Among duplicates, a row need not come first in its own list, or be in it.
                kept = np.argsort(own & (found == some[:, None]), axis=1, kind="stable")[:, :k]
                asked, found = np.repeat(some, k), np.take_along_axis(found, kept, 1).ravel()
                ours = {
                    "query": asking.ids[asked],
                    "rank": np.tile(np.arange(1, k + 1), len(some)),
                    "match": rows.ids[found],
                    "distance": np.take_along_axis(distances, kept, 1).ravel(),
                }
                reasons = _reasons(loaded.why(asking.X[asked], rows.X[found])) if why else {}
                theirs = {name: cells[found] for name, cells in labels.items()}
                yield ours | side_by_side(theirs, ours | reasons)

    watched = output == "-" and not as_json and sys.stdout.isatty()
    if watched and len(chosen) * k <= _MOST_ROWS_SHOWN:
        _show(list(chunks()))
    else:
        deliver(output, chunks(), as_json, n_rows=len(chosen) * k)


def _reasons(why: Any) -> dict[str, Any]:
    """The largest differences in words, and each column's part of the distance."""
    import numpy as np

    words = np.array([why.summary(pair) for pair in range(len(why.distances))], dtype=object)
    parts = zip(why.columns, why.shares.T * why.distances, strict=True)
    return {_SHARE + name: part for name, part in parts} | {"differs most in": words}


def _show(chunks: list[Columns]) -> None:
    """For a person: aligned, and with the shares only in words."""
    names = [name for name in chunks[0] if not name.startswith(_SHARE)]
    cells = {name: [cell for chunk in chunks for cell in chunk[name]] for name in names}
    cells["distance"] = [f"{distance:.4g}" for distance in cells["distance"]]
    console.print_table(names, zip(*cells.values(), strict=True), "lrlrll")
