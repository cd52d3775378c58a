"""What `nearwise teach` teaches: a metric for one table, or a linker for records."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.data import read
from nearwise._cli.paths import load_metric
from nearwise._cli.records import LINKING, Compared, Match, RightId, read_sides


@dataclass
class Columns(o.Shaping):
    """What the rows are compared by."""

    id: o.Id = None
    ignore: o.Ignore = None
    start: Annotated[o.Text, o.flag("--start", "METRIC", "Refine this metric.", o.COLUMNS)] = None


@dataclass
class Linking:
    """How the records of two tables correspond."""

    link: Annotated[bool, o.flag("--link", "", "Find duplicates within DATA.", LINKING)] = False
    match: Match = None
    right_id: RightId = None


class Course(NamedTuple):
    """A lesson, the one or two data sets that it asks about, and how to show and save it.

    `columns` and `kinds` are as the page's `Cards` takes them.
    """

    lesson: Any
    sides: list[Any]
    columns: dict[str, Any]
    kinds: dict[str, str] | None
    save: Callable[[str], None]


def for_metric(data: str, columns: Columns, linking: Linking, files: o.Files, seed: int) -> Course:
    """A `Teacher` of the rows."""
    if linking.match or linking.right_id:
        raise ValueError("--match and --right-id are for linking. Give a second table, or --link.")
    if columns.start and columns.shapes_columns():
        raise ValueError("The metric of --start has its kinds, weights and models. Leave them out.")
    start = None if columns.start is None else load_metric(columns.start)
    rows = read(
        data, files, metric=start, id=columns.id, ignore=columns.ignore, **columns.shaping()
    )
    with console.working("Encoding the rows"):
        teacher = nw.Teacher(rows.X, start, encoder=rows.encoder, random_state=seed)
    encoder = teacher.metric_.encoder
    if encoder is None:
        kinds = dict.fromkeys(getattr(rows.X, "columns", []), "number")
    else:
        kinds = {name: kind for name, kind in encoder.kinds_.items() if name in rows.table.columns}

    def save(path: str) -> None:
        rows.with_layout(teacher.metric_).save(path)

    return Course(teacher, [rows], {name: ([name], [name]) for name in kinds}, kinds, save)


def for_linker(
    data: str, right: o.Text, columns: Columns, linking: Linking, files: o.Files
) -> Course:
    """A lesson in which records are the same, in two tables or within one."""
    if columns.weight or columns.start or columns.text_model or columns.image_model:
        raise ValueError("--weight, --start and the models are for a metric, and not for linking.")
    compared = Compared(columns.id, linking.right_id, linking.match, columns.ignore, columns.kind)
    sides = read_sides(data, right, compared.ids(), files)
    with console.working("Finding candidates"):
        lesson = compared.linker(sides).lesson(*(rows.table for rows in sides))
    return Course(lesson, sides, lesson.columns, None, lesson.save)
