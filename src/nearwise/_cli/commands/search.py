"""``nearwise search``: the nearest rows, and the columns that their distance comes from."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import Columns, deliver, read, side_by_side, working
from nearwise._cli.indexing import FileRows, SavedRows, is_index, refuse_blanking
from nearwise._cli.paths import check_paths, load_metric

_SHARE = "share:"
_CELLS_AT_ONCE = 2**18
_QUERIES_AT_ONCE = 256  # Where no one knows how many matches each will have.
_MOST_ROWS_SHOWN = 500


@command(
    "search plants.metric plants.csv --row 007 --why",
    "search plants.metric plants.csv new.csv -k 10 -o matches.xlsx",
    'search houses.index new.csv --where "city = query.city AND beds >= 3"',
)
def search(
    source: Annotated[
        str, o.argument("METRIC|INDEX", "A metric; or an index, which stands for it and DATA.")
    ],
    data: Annotated[o.Text, o.argument("DATA", "The rows to search among.")] = None,
    queries: Annotated[
        o.Text, o.argument("QUERIES", "Rows to find matches for. By default, those of DATA.")
    ] = None,
    *,
    row: Annotated[
        o.Texts,
        o.flag("--row -r", "ID", "Only this query: its id, or its place from 1. Repeatable."),
    ] = None,
    like: Annotated[
        o.Texts, o.flag("--like", "ID", "Make one query of these examples. Repeatable.")
    ] = None,
    unlike: Annotated[
        o.Texts, o.flag("--unlike", "ID", "An example to move away from. Repeatable.")
    ] = None,
    neighbors: Annotated[
        int | None, o.flag("--neighbors -k", "N", "Matches for each query. By default 5.", min=1)
    ] = None,
    where: Annotated[
        o.Text, o.flag("--where", "SQL", "A condition on the columns, and on query.COLUMN.")
    ] = None,
    radius: Annotated[
        float | None, o.flag("--radius", "DISTANCE", "All matches this near, up to any -k.", min=0)
    ] = None,
    effort: Annotated[
        int, o.flag("--effort", "N", "For an approximate index: more misses fewer.", min=1)
    ] = 100,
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
    check_paths([source, data, queries], [output])
    if unlike and not like:
        raise ValueError("--unlike needs at least one --like.")
    if like and (row or why):
        raise ValueError("--like makes one query of several rows, so it takes no --row or --why.")
    known, asking = _sides(source, data, queries, files, id, label, ignore)
    k = _count(neighbors, radius, len(known.index) - (asking is known))
    settings = {"n_neighbors": k, "where": where, "radius": radius, "effort": effort}
    chosen = asking.find(like or row) if like or row else asking.everyone()
    n = 1 if like else len(chosen)

    def chunks() -> Iterator[Columns]:
        if like:
            sides = (chosen, asking.find(unlike or []))
            examples = [keys.tolist() if asking is known else asking.whole(keys) for keys in sides]
            found = known.index.search_like(
                examples[0], examples[1] if unlike else None, **settings
            )
            yield _lines(known, asking, chosen[:1], found, why, " + ".join(like))
            return
        width = known.index.metric.n_features if why else 16
        step = _QUERIES_AT_ONCE if k is None else max(1, _CELLS_AT_ONCE // (k * width))
        lacking = 0
        with working("Searching", output) as show:
            for start in range(0, n, step):
                show(f"{start:,} of {n:,} rows")
                keys = chosen[start : start + step]
                given = {"ids": keys} if asking is known else {"X": asking.whole(keys)}
                found = known.index.search(**given, **settings)
                lacking += len(keys) - int((found.distances[:, :1] < math.inf).sum())
                yield _lines(known, asking, keys, found, why)
        if lacking:
            console.note(f"Queries with no match: {lacking:,} of {n:,}.")

    watched = output == "-" and not as_json and sys.stdout.isatty()
    if watched and n * (k or 1) <= _MOST_ROWS_SHOWN:
        _show(list(chunks()))
    else:
        certain = k is not None and where is None and radius is None
        deliver(output, chunks(), as_json, n_rows=n * (k or 0) if certain else None)


def _sides(
    source: str,
    data: o.Text,
    queries: o.Text,
    files: o.Files,
    id: o.Text,
    label: o.Text,
    ignore: Any,
) -> tuple[Any, Any]:
    """The rows to search among, and those that ask, which may be the same."""
    known: Any
    if saved := Path(source).is_dir():
        if queries is not None:
            raise ValueError(
                "An index holds its own rows. Give just one file after it: the queries."
            )
        if data is None and (id or ignore):
            raise ValueError("With an index, --id and --ignore apply only to a file of queries.")
        known, queries = SavedRows(nw.NeighborIndex.load(source), label), data
    elif data is None or is_index(data):
        raise ValueError(
            "Give a metric and the rows to search among, or an index in place of both."
        )
    else:
        metric = load_metric(source)
        known = FileRows(
            read(data, files, metric=metric, id=id, label=label, ignore=ignore), metric
        )
    if queries is None:
        return known, known
    metric = known.index.metric
    asking = read(queries, files, metric=metric, id=id, ignore=ignore)
    if saved:
        refuse_blanking(asking)
        if asking.id is None and known.index.id_column in asking.table.columns:
            asking.id = known.index.id_column
    return known, FileRows(asking, metric)


def _count(neighbors: int | None, radius: float | None, available: int) -> int | None:
    """The matches for each query, or None for all within the radius."""
    if available < 1:
        raise ValueError("The data has one row or none, so there is no other to find.")
    if neighbors is None and radius is not None:
        return None
    if available < (k := neighbors or 5):
        console.note(f"There are only {available:,} rows to find.")
    return min(k, available)


def _lines(known: Any, asking: Any, keys: Any, found: Any, why: bool, name: str = "") -> Columns:
    """One line for each query and match. `name` stands for the queries' own."""
    import numpy as np

    which, ranks = np.nonzero(np.isfinite(found.distances))
    asked, matched = keys[which], found.ids[which, ranks]
    ours = {
        "query": np.full(len(asked), name, object) if name else asking.names(asked),
        "rank": ranks + 1,
        "match": known.names(matched),
        "distance": found.distances[which, ranks],
    }
    reasons = _reasons(known.index.metric.why(asking.X(asked), known.X(matched))) if why else {}
    return ours | side_by_side(known.labels(matched), ours | reasons)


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
