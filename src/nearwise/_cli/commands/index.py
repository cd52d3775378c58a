"""``nearwise index``: rows that are encoded once, to be searched and updated later."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import read
from nearwise._cli.indexing import is_index, refuse_blanking, typed_ids, whole_rows
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.paths import check_paths, load_metric


@command(
    "index houses.metric houses.csv -o houses.index",
    "index houses.index sold.csv --replace --remove 1042",
    "index better.metric houses.index",
)
def index(
    source: Annotated[
        str, o.argument("METRIC|INDEX", "A metric to index under, or an index to update.")
    ],
    data: Annotated[
        o.Text, o.argument("DATA|INDEX", "Rows to add; or, after a metric, an index to re-embed.")
    ] = None,
    *,
    output: Annotated[
        o.Text, o.flag("--output -o", "FOLDER", "Where to save it. An index is updated in place.")
    ] = None,
    replacing: Annotated[
        bool, o.flag("--replace", "", "Let a new row take the place of the one with its id.")
    ] = False,
    remove: Annotated[o.Texts, o.flag("--remove", "ID", "Take this row out. Repeatable.")] = None,
    approximate: Annotated[
        bool, o.flag("--approximate", "", "Build a graph: quicker to search, and may miss a row.")
    ] = False,
    id: o.Id = None,
    ignore: o.Ignore = None,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Save rows as an index that `search` opens at once; add, replace, remove or re-embed."""
    check_paths([source, data], [])
    updates, reembeds = Path(source).is_dir(), data is not None and is_index(data)
    if updates and reembeds:
        raise ValueError("Both are indexes. Give a file of rows to add, or put a metric first.")
    if data is None and not (updates and (remove or output)):
        raise ValueError("Give the rows to index, or an index and --remove.")
    if (data is None or reembeds) and (id or ignore or replacing):
        raise ValueError("--id, --ignore and --replace apply only to a file of rows.")
    saved = source if updates else data if reembeds else None
    if saved is None and (replacing or remove):
        raise ValueError("--replace and --remove update an index. Give it in place of the metric.")
    if saved is not None and approximate:
        raise ValueError("--approximate applies only when an index is first built.")
    target = _target(output or saved)

    with console.working("Indexing"):
        built = None if saved is None else nw.NeighborIndex.load(saved)
        metric = built.metric if built is not None and updates else load_metric(source)
        if built is not None and remove:
            built.remove(typed_ids(built, remove))
        if built is not None and reembeds:
            built.reembed(metric)
        elif data is not None:
            id = id or (None if built is None else built.id_column)
            rows = read(data, files, metric=metric, id=id, ignore=ignore)
            refuse_blanking(rows)
            built = _with_rows(built, metric, rows, replacing, approximate)
        assert built is not None
        with unwind_first():
            built.save(target)
    console.message(f"{target} holds {len(built):,} row{'s' * (len(built) != 1)}.")
    if as_json:
        console.print_json({"output": target, "rows": len(built)})


def _target(path: str | None) -> str:
    """Refuse now what would fail after all rows are encoded."""
    if path is None or path == "-":
        raise ValueError("Name the index's folder, as in -o houses.index.")
    if Path(path).is_file():
        raise ValueError(f"Cannot write {path}: an index is a folder, and this is a file.")
    if not Path(path).exists():
        check_paths([], [path])
    return path


def _with_rows(index: Any, metric: Any, data: Any, replacing: bool, approximate: bool) -> Any:
    import polars as pl

    rows = whole_rows(data, metric)
    if data.id is None:
        if index is None:
            ids = range(1, len(data) + 1)
            return nw.NeighborIndex(metric, rows, ids=ids, approximate=approximate)
        return index.add(rows, replace=replacing)
    # Ids are text as typed, so that 7 is one row whether it comes from CSV or from Parquet.
    column = pl.Series(data.id, data.ids.tolist(), pl.String).replace("", None)
    if index is not None and _has_numbers_as_ids(index):
        column = _as_numbers(column)
    rows = replace(rows, frame=rows.frame.with_columns(column))
    if index is None:
        return nw.NeighborIndex(metric, rows, ids=data.id, approximate=approximate)
    return index.add(rows, ids=data.id, replace=replacing)


def _has_numbers_as_ids(index: Any) -> bool:
    import polars as pl

    # Its column of ids, if it has one, tells without every id being read.
    with suppress(ValueError):
        if index.id_column is not None and index.rows([])[index.id_column].dtype == pl.String:
            return False
    return len(index) > 0 and bool(index.ids.dtype != object)


def _as_numbers(ids: Any) -> Any:
    """Ids for an index whose own are whole numbers."""
    numbers = ids.cast(int, strict=False)
    if len(odd := ids.filter(numbers.is_null() & ids.is_not_null())):
        raise ValueError(f"The index's ids are whole numbers, and {odd[0]!r} is not one.")
    return numbers
