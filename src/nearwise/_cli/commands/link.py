"""``nearwise link``: match the records of two tables, or find the duplicates in one."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import Columns, cluster, deliver, fits_the_screen, show, side_by_side
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.paths import check_paths
from nearwise._cli.records import Compared, linking, read_sides, split_names

_RESULT = "Result"


@dataclass
class Result:
    """Which pairs are written, and how."""

    threshold: Annotated[
        float, o.flag("--threshold", "P", "The least probability.", _RESULT, min=0, max=1)
    ] = 0.5
    one_to_one: Annotated[
        bool, o.flag("--one-to-one", "", "Give no record more than one match.", _RESULT)
    ] = False
    clusters: Annotated[
        bool, o.flag("--clusters", "", "For one table: number each row's duplicates.", _RESULT)
    ] = False
    keep: Annotated[
        o.Texts, o.flag("--keep", "COLUMNS", "Columns to copy into the result.", _RESULT)
    ] = None


@command(
    "link shop.csv catalogue.csv --pairs known.csv -o matches.csv --save shop.linker",
    "link march.csv catalogue.csv --linker shop.linker --one-to-one",
    "link customers.csv --clusters --keep name,street",
)
def link(
    left: Annotated[str, o.argument("LEFT", "A table of records.")],
    right: Annotated[
        o.Text, o.argument("[RIGHT]", "The other table. Without it, find duplicates in LEFT.")
    ] = None,
    *,
    pairs: Annotated[
        o.Text,
        o.flag("--pairs", "FILE", "Rows of: left id, right id and, unless all match, 1 or 0."),
    ] = None,
    output: o.Output = "-",
    save: Annotated[o.Text, o.flag("--save", "FILE", "Keep the linker for other files.")] = None,
    saved: Annotated[o.Text, o.flag("--linker", "FILE", "Apply a saved linker.")] = None,
    candidates: Annotated[
        int | None, o.flag("--candidates", "N", "For each record. By default 10.", min=1, max=1000)
    ] = None,
    result: Result,
    compared: Compared,
    files: o.Files,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
) -> None:
    """Match the records of two tables, or find the duplicates in one."""
    if result.clusters and (right is not None or result.one_to_one):
        raise ValueError("--clusters groups the rows of one table. Give no RIGHT or --one-to-one.")
    if saved is not None and (compared.match or compared.ignore or compared.kind):
        raise ValueError("A saved linker has its columns. Leave out --match, --ignore and --kind.")
    if "-" in (save, saved):
        raise ValueError("A linker is kept in a file. Give its name in place of -.")
    check_paths([left, right, pairs, saved], [output, save])
    linker = None if saved is None else nw.Linker.load(saved)
    sides = read_sides(left, right, compared.ids(None if linker is None else linker.id), files)
    tables = [rows.table for rows in sides]
    kept = _kept(sides, result.keep)
    known: dict[str, Any] = {}
    if pairs is not None:
        known["pairs"], known["same"] = nw.io.read_links(pairs, *sides)

    with cluster(scheduler), linking("Linking"):
        linker = compared.linker(sides) if linker is None else linker
        linker.set_params(n_candidates=candidates or linker.n_candidates)
        linker.set_params(distributed=scheduler is not None, verbose=True)
        if saved is None:
            linker.fit(*tables, **known)
        if save is not None:
            with unwind_first():
                linker.save(save)
        # The rows are named here, since without an id a file's rows count from 1.
        linker.set_params(id=None)
        find = _clusters if result.clusters else _links
        columns, summary = find(linker, sides, kept, result, known)
    n_rows = len(next(iter(columns.values())))
    if fits_the_screen(output, as_json, n_rows):
        show([columns])
    else:
        deliver(output, [columns], as_json, n_rows)
    weights = sorted(linker.weights_.items(), key=lambda item: -item[1])
    counted = ", ".join(f"{name} {share:.0%}" for name, share in weights[:8])
    console.message(f"{summary} What counts: {counted}.")


def _kept(sides: list[Any], keep: o.Texts) -> list[Columns]:
    """For each table, those of the columns to keep that it has."""
    kept: list[dict[str, Any]] = [{} for _ in sides]
    for name in split_names(keep, sides):
        errors = []
        for columns, rows in zip(kept, sides, strict=True):
            try:
                columns[rows.table[name].name] = rows.table.texts(rows.table[name].name)
            except ValueError as error:
                errors.append(error)
        if len(errors) == len(sides):
            raise ValueError(str(errors[0]).replace("key=", "keep=", 1))
    return list(kept)


def _links(
    linker: Any, sides: list[Any], kept: list[Columns], result: Result, known: dict[str, Any]
) -> tuple[Columns, str]:
    tables = [rows.table for rows in sides]
    links = linker.link(*tables, threshold=result.threshold, one_to_one=result.one_to_one, **known)
    columns = {name: links[name].round(4).to_numpy() for name in links.columns}
    copied: dict[str, Any] = {}
    for name, side in (("left", 0), ("right", -1)):
        places = columns[name]
        columns[name] = sides[side].ids[places]
        copied |= {f"{name}_{column}": cells[places] for column, cells in kept[side].items()}
    lead = {name: columns.pop(name) for name in ("left", "right", "probability")}
    summary = f"Found {len(links):,} link{'s' * (len(links) != 1)}"
    if len(sides) == 2:
        summary += f", for {links['left'].n_unique():,} of {len(sides[0]):,} left records"
    return lead | copied | columns, f"{summary}."


def _clusters(
    linker: Any, sides: list[Any], kept: list[Columns], result: Result, known: dict[str, Any]
) -> tuple[Columns, str]:
    (rows,) = sides
    numbers = (linker.cluster(rows.table, threshold=result.threshold, **known) + 1).tolist()
    sizes = Counter(numbers)
    own = {"cluster": numbers, "size": [sizes[number] for number in numbers]}
    summary = f"The {len(rows):,} rows are of {len(sizes):,} different things."
    return side_by_side({rows.id or "row": rows.ids} | dict(kept[0]), own), summary
