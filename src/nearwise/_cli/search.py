"""``nearwise search``: the nearest rows, and the columns that their distance comes from."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearwise._cli import console
from nearwise._cli.dataset import id_finder, row_ids
from nearwise._cli.matching import Matcher
from nearwise._cli.options import Files, Roles
from nearwise._cli.paths import check_paths, load_metric
from nearwise._cli.results import deliver, side_by_side
from nearwise._core.blocks import row_slices
from nearwise._io.read import naming
from nearwise._io.table import chunk_rows
from nearwise._io.write import Columns
from nearwise._metric.cells import as_text
from nearwise._metric.views import column_shares, largest_shares
from nearwise._neighbors.index import NeighborIndex

_SHARE = "share:"
_PAIRS_AT_ONCE = 2**27
_MOST_ROWS_SHOWN = 500


@dataclass(frozen=True)
class _Rows:
    X: Any
    ids: np.ndarray
    id_column: str | None
    extra: dict[str, np.ndarray]


def _read(matcher: Matcher, *, with_label: bool) -> _Rows:
    table = matcher.whole()
    id_column = matcher.column("id", table)
    label = matcher.column("label", table) if with_label else None
    X = matcher.encode(table)
    matcher.report()
    extra = {} if label is None else {label: table.texts(label)}
    return _Rows(X, row_ids(table, id_column), id_column, extra)


def run(
    metric_path: str,
    path: str,
    query_path: str | None,
    output: str,
    wanted: list[str],
    k: int,
    why: bool,
    roles: Roles,
    files: Files,
    as_json: bool,
) -> None:
    """Write one line for each query and match. A row of the data is not its own match."""
    check_paths([metric_path, path, query_path], [output])
    metric = load_metric(metric_path)
    data = queries = _read(Matcher(metric, path, roles, files), with_label=True)
    if query_path is not None:
        matcher = Matcher(metric, query_path, replace(roles, label=None), files)
        queries = _read(matcher, with_label=False)
    chosen = np.arange(len(queries.ids))
    if wanted:
        finder = id_finder(queries.ids, queries.id_column)
        with naming(query_path or path):
            chosen = np.array([finder.find(as_text(text)) for text in wanted])
    own = queries is data
    if len(data.ids) - own < k:
        if (k := len(data.ids) - own) == 0:
            raise ValueError("The data has one row, so there is no other to find.")
        console.note(f"There are only {k:,} rows to find.")
    index = NeighborIndex(metric, data.X)
    width = k * (metric.n_features if why else 4)
    step = max(1, min(chunk_rows(width), max(64, _PAIRS_AT_ONCE // len(data.ids))))

    def chunks() -> Iterator[Columns]:
        with console.working("Searching", quiet=output == "-" and sys.stdout.isatty()) as show:
            for part in row_slices(len(chosen), step):
                show(f"{part.start:,} of {len(chosen):,} rows")
                rows = chosen[part]
                found, distances = index.search(queries.X[rows], k + own)
                # Among duplicates, a row need not come first in its own list, or be in it.
                kept = np.argsort(own & (found == rows[:, None]), axis=1, kind="stable")[:, :k]
                asking = np.repeat(rows, k)
                found = np.take_along_axis(found, kept, 1).ravel()
                ours = {
                    "query": queries.ids[asking],
                    "rank": np.tile(np.arange(1, k + 1), len(rows)),
                    "match": data.ids[found],
                    "distance": np.take_along_axis(distances, kept, 1).ravel(),
                }
                result = ours | side_by_side({n: c[found] for n, c in data.extra.items()}, ours)
                if why:
                    names, shares = column_shares(metric, queries.X[asking], data.X[found])
                    result |= {_SHARE + n: s for n, s in zip(names, shares.T, strict=True)}
                yield result

    watched = output == "-" and not as_json and sys.stdout.isatty()
    if watched and len(chosen) * k <= _MOST_ROWS_SHOWN:
        _show(list(chunks()))
    else:
        deliver(output, chunks(), as_json)


def _show(chunks: list[Columns]) -> None:
    """For a person: aligned, and with only the largest shares."""
    columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    names = [name for name in columns if name.startswith(_SHARE)]
    cells: dict[str, Any] = {name: columns[name] for name in columns if name not in names}
    cells["distance"] = [f"{distance:.4g}" for distance in columns["distance"]]
    if names:
        bare = [name.removeprefix(_SHARE) for name in names]
        shares = np.column_stack([columns[name] for name in names])
        cells["differs most in"] = [largest_shares(bare, row) for row in shares]
    console.print_table(list(cells), zip(*cells.values(), strict=True), "lrlrll")
