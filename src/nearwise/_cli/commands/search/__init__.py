"""``nearwise search``: the nearest rows, and the columns that their distance comes from."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.commands.search.rows import (
    KeyedRows,
    file_rows,
    kept_as_text,
    saved_rows,
    typed_rows,
)
from nearwise._cli.data import (
    Columns,
    deliver,
    fits_the_screen,
    read,
    show,
    side_by_side,
    working,
    writing,
)
from nearwise._cli.methods import make_learners
from nearwise._cli.paths import check_paths, load_metric

_SHARE = "share:"
_CELLS_AT_ONCE = 2**18
_QUERIES_AT_ONCE = 256  # Where no one knows how many matches each will have.


@command(
    "search houses.csv new.csv --label price",
    "search plants.metric plants.csv --row 007 --why",
    "search plants.metric plants.csv new.csv -k 10 -o matches.xlsx",
    'search houses.index new.csv --where "city = query.city AND beds >= 3"',
    "search photos.metric photos/ new.jpg --report matches.html",
    'search questions.index --text "my card has not arrived"',
)
def search(
    metric: Annotated[
        str,
        o.argument("SAVED", "A metric, or an index. Leave it out to learn from DATA."),
    ],
    data: Annotated[o.Text, o.argument("DATA", "The rows to search among.")] = None,
    queries: Annotated[
        o.Text, o.argument("QUERIES", "Rows or pictures to match. By default, those of DATA.")
    ] = None,
    *,
    row: Annotated[
        o.Texts,
        o.flag("--row -r", "ID", "Only this query: its id, or its place from 1. Repeatable."),
    ] = None,
    text: Annotated[
        o.Texts, o.flag("--text -t", "WORDS", "A text to find matches for. Repeatable.")
    ] = None,
    like: Annotated[
        o.Texts, o.flag("--like", "ID", "An example to find look-alikes of. Repeatable.")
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
    report: Annotated[
        o.Text, o.flag("--report", "FILE", "Write a page of matches, before and after learning.")
    ] = None,
    id: o.Id = None,
    label: Annotated[
        o.Text, o.flag("--label -l", "COLUMN", "A column to show, and to learn from.", o.COLUMNS)
    ] = None,
    ignore: o.Ignore = None,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Find the nearest rows, with their ids and distances, and say why."""
    learns = _holds_rows(metric) and queries is None and not (data and nw.io.saved_kind(data))
    query = queries or (data if learns or Path(metric).is_dir() else None)
    if query is not None and " " in query and not os.path.exists(query):
        raise ValueError(f"There is no file {query[:80]!r}. To search for words, use --text.")
    check_paths([metric, data, queries], [output, report])
    if unlike and not like:
        raise ValueError("--unlike needs at least one --like.")
    if like and (row or text or why or report or radius is not None):
        raise ValueError(
            "--like makes one query of several rows, so it takes no --row, --text, --why, "
            "--radius or --report."
        )
    if report == "-" or (report and radius is not None):
        raise ValueError("--report needs a file's name, and -k in place of --radius.")
    if is_saved := Path(metric).is_dir():
        if queries is not None:
            raise ValueError("An index holds its own rows. Give just one file of queries after it.")
        if data is None and (id or ignore):
            raise ValueError("With an index, --id and --ignore apply only to a file of queries.")
        index, queries = nw.NeighborIndex.load(metric), data
        known = saved_rows(index, label)
    elif not learns and (data is None or nw.io.saved_kind(data) == "index"):
        raise ValueError("Give a metric and the rows to search, or an index in place of both.")
    else:
        roles = {"id": id, "label": label, "ignore": ignore}
        if learns:
            # The metric will lack the ignored columns, so the queries need not have them.
            data, queries, ignore = metric, data, None
            learned = _learned(rows := read(data, files, **roles))
        else:
            learned = load_metric(metric)
            rows = read(str(data), files, metric=learned, **roles)
        known = file_rows(rows, learned)
        places = known.keys()
        index = nw.NeighborIndex(learned, known.whole(places), ids=range(1, len(places) + 1))
    if text and (row or queries):
        raise ValueError("--text is the query, so it takes no --row or file of queries.")
    asking = typed_rows(text, index.metric) if text else known
    if queries is not None:
        rows = read(
            queries, files, metric=index.metric, id=id, ignore=ignore, text=kept_as_text(index)
        )
        if is_saved and rows.id is None and known.id in rows.table.columns:
            rows.id = known.id
        asking = file_rows(rows, index if is_saved else index.metric)
    k = _count(neighbors, radius, len(index) - (asking is known))
    job = SearchJob(index, known, asking, {"n_neighbors": k, "where": where, "effort": effort}, why)
    chosen = asking.find(named) if (named := like or row) else asking.keys()

    if report:
        title = f"Nearest in {Path(metric if is_saved else str(data)).name}"
        page: dict[str, Any] = {"id": known.id, "label": known.label, "title": title}
        page |= {"where": where, "names": asking.names(chosen), **job.asked(chosen)}
        with writing("report", report):
            nw.report.write_matches(report, index, n_neighbors=k or 1, **page)
    chunks = iter([job.like(like, unlike)]) if like else job.matches(chosen, radius, output)
    n_lines = (1 if like else len(chosen)) * (k or 1)
    if fits_the_screen(output, as_json, n_lines):
        # A person gets the shares only in words.
        show([{n: part[n] for n in part if not n.startswith(_SHARE)} for part in chunks])
    else:
        certain = where is None and radius is None
        deliver(output, chunks, as_json, n_rows=n_lines if certain else None)


@dataclass(frozen=True)
class SearchJob:
    """A search among the `known` rows for the `asking` ones, which may be the same."""

    index: "nw.NeighborIndex"
    known: KeyedRows
    asking: KeyedRows
    settings: dict[str, Any]
    why: bool

    def asked(self, keys: Any) -> dict[str, Any]:
        """Some queries as the arguments of a search. An indexed row is not its own match."""
        return {"ids": keys} if self.asking is self.known else {"X": self.asking.whole(keys)}

    def matches(self, chosen: Any, radius: float | None, output: str) -> Iterator[Columns]:
        """The lines of a few queries at a time, so that memory does not grow with their number."""
        index, k, lacking = self.index, self.settings["n_neighbors"], 0
        search = index.search if radius is None else partial(index.search_within, radius)
        width = index.metric.n_features if self.why else 16
        step = _QUERIES_AT_ONCE if k is None else max(1, _CELLS_AT_ONCE // (k * width))
        with working("Searching", output) as progress:
            for start in range(0, len(chosen), step):
                progress(f"{start:,} of {len(chosen):,} rows")
                keys = chosen[start : start + step]
                found = search(**self.asked(keys), **self.settings)
                lacking += len(keys) - int((found.distances[:, :1] < math.inf).sum())
                yield self._lines(keys, found)
        if lacking:
            console.note(f"Queries with no match: {lacking:,} of {len(chosen):,}.")

    def like(self, liked: list[str], disliked: o.Texts) -> Columns:
        """The lines of the one query that some examples make."""
        asking = self.asking
        keys = [asking.find(texts) for texts in (liked, disliked) if texts]
        examples = [each.tolist() if asking is self.known else asking.whole(each) for each in keys]
        found = self.index.search_like(*examples, **self.settings)
        return self._lines(keys[0][:1], found, " + ".join(liked))

    def _lines(self, keys: Any, found: Any, name: str = "") -> Columns:
        """One line for each query and match. `name` stands for the queries' own."""
        import numpy as np

        known, asking = self.known, self.asking
        which, ranks = np.nonzero(np.isfinite(found.distances))
        asked, matched = keys[which], found.ids[which, ranks]
        ours = {
            "query": np.full(len(asked), name, object) if name else asking.names(asked),
            "rank": ranks + 1,
            "match": known.names(matched),
            "distance": found.distances[which, ranks],
        }
        cells, reasons = {}, {}
        if shown := list(filter(None, [known.label, *asking.columns_to_show])):
            table = known.whole(matched)
            cells = {column: table.texts(table[column].name) for column in shown}
        if self.why:
            reasons = _reasons(
                self.index.metric.why(asking.compared(asked), known.compared(matched))
            )
        return ours | side_by_side(cells, ours | reasons)


def _holds_rows(path: str) -> bool:
    return Path(path).is_file() and nw.io.saved_kind(path) is None


def _learned(data: "nw.io.Dataset") -> "nw.Metric":
    """What ``nearwise fit`` would learn from the label, or without one standardised distance."""
    if data.label is None:
        console.note("There is no label, so every column counts alike. To learn, give --label.")
    method = "standardised" if data.label is None else "auto"
    with console.working("Learning from the rows"):
        return data.fit(make_learners([method], o.Learning())[method])


def _count(neighbors: int | None, radius: float | None, available: int) -> int | None:
    """The matches for each query, or None for all within the radius."""
    if available < 1:
        raise ValueError("The data has one row or none, so there is no other to find.")
    if neighbors is None and radius is not None:
        return None
    if available < (k := neighbors or 5):
        console.note(f"There are only {available:,} rows to find.")
    return min(k, available)


def _reasons(why: Any) -> dict[str, Any]:
    """The largest differences in words, and each column's part of the distance."""
    import numpy as np

    words = np.array([why.summary(pair) for pair in range(len(why.distances))], dtype=object)
    parts = zip(why.columns, why.shares.T * why.distances, strict=True)
    return {_SHARE + name: part for name, part in parts} | {"differs most in": words}
