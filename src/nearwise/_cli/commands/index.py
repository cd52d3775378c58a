"""``nearwise index``: rows that are encoded once, to be searched and updated later."""

from pathlib import Path
from typing import Annotated

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.commands.search.rows import kept_as_text
from nearwise._cli.data import read
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.paths import check_paths, load_metric


@command(
    "index houses.metric houses.csv -o houses.index",
    "index houses.index sold.csv --replace --remove 1042",
    "index houses.index --ignore owner",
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
    ignore: Annotated[
        o.Texts, o.flag("--ignore", "COLUMNS", "Columns never to keep, and to erase.", o.COLUMNS)
    ] = None,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Save rows as an index that `search` opens at once; add, replace, remove or re-embed."""
    check_paths([source, data], [])
    updates = Path(source).is_dir()
    reembeds = data is not None and nw.io.saved_kind(data) == "index"
    if updates and reembeds:
        raise ValueError("Both are indexes. Give a file of rows to add, or put a metric first.")
    if data is None and not (updates and (remove or ignore or output)):
        raise ValueError("Give the rows to index, or an index and --remove or --ignore.")
    if (data is None or reembeds) and (id or replacing):
        raise ValueError("--id and --replace apply only to a file of rows.")
    saved = source if updates else data if reembeds else None
    if saved is None and (replacing or remove):
        raise ValueError("--replace and --remove update an index. Give it in place of the metric.")
    if saved is not None and approximate:
        raise ValueError("--approximate applies only when an index is first built.")
    target = _target(output or saved)

    with console.working("Indexing"):
        if saved is not None:
            built = nw.NeighborIndex.load(saved)
        else:
            metric = load_metric(source)
            rows = read(str(data), files, metric=metric, id=id, ignore=ignore)
            built = rows.to_index(metric, approximate=approximate)
        if remove:
            built.remove(built.ids_written_as(remove))
        if reembeds:
            built.reembed(load_metric(source))
        elif updates and data is not None:
            rows = read(
                data,
                files,
                metric=built.metric,
                id=id or built.id_column,
                ignore=ignore,
                text=kept_as_text(built),
            )
            rows.to_index(built, replace=replacing)
        if ignore and (data is None or reembeds):
            kept = built.rows([])
            names = (
                name
                for each in ignore
                for name in ([each] if each in kept.columns else each.split(","))
            )
            built.drop(*(kept.find(name, "ignore") for name in names))
        with unwind_first():
            built.save(target)
    named_by = f", named by column {built.id_column!r}" if built.id_column else ""
    console.message(f"{target} holds {len(built):,} row{'s' * (len(built) != 1)}{named_by}.")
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
