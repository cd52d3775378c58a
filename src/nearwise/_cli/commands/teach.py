"""``nearwise teach``: a local page on which a person judges pairs."""

import secrets
import sys
import threading
import webbrowser
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os.path import abspath
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import read
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.paths import check_paths, load_metric
from nearwise._cli.records import LINKING, Compared, Match, RightId, read_sides


@dataclass
class MetricFlags(o.Shaping):
    """What the rows are compared by."""

    id: o.Id = None
    ignore: o.Ignore = None
    start: Annotated[o.Text, o.flag("--start", "METRIC", "Refine this metric.", o.COLUMNS)] = None
    linear: Annotated[bool, o.flag("--linear", "", "Learn only a matrix.", o.COLUMNS)] = False


@dataclass
class TeachLinkFlags:
    """How the records of two tables correspond."""

    link: Annotated[bool, o.flag("--link", "", "Find duplicates within DATA.", LINKING)] = False
    match: Match = None
    right_id: RightId = None


class Course(NamedTuple):
    """A lesson, the one or two data sets that it asks about, and how to show and save it.

    `kinds` is as the page's `Cards` takes it.
    """

    lesson: Any
    sides: list[Any]
    kinds: dict[str, str] | None
    save: Callable[[str], None]


@command(
    "teach photos/",
    "teach houses.csv --id address --ignore agent -o houses.metric",
    "teach shop.csv catalogue.csv --id sku",
)
def teach(
    data: Annotated[str, o.argument("DATA", "A table, or a folder of pictures or texts.")],
    right: Annotated[o.Text, o.argument("[RIGHT]", "A second table, to link DATA to.")] = None,
    *,
    output: Annotated[
        o.Text, o.flag("--output -o", "FILE", "By default DATA-taught.metric, or .linker.")
    ] = None,
    answers: Annotated[
        o.Text, o.flag("--answers", "FILE", "The pairs file. By default DATA-answers.csv.")
    ] = None,
    candidates: Annotated[
        int | None, o.flag("--candidates", "N", "On a screen: up to 9.", min=1, max=9)
    ] = None,
    port: Annotated[
        int,
        o.flag("--port", "N", "By default, any free one.", min=0, max=65535, show_default=False),
    ] = 0,
    browser: Annotated[bool, o.flag("--browser/--no-browser", "", "Open the page.")] = True,
    seed: o.Seed = 0,
    columns: MetricFlags,
    linking: TeachLinkFlags,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Learn from your own judgements, made in a page. No labels are needed."""
    # These load NumPy and an optional extra, and --help needs neither.
    try:
        from nearwise._web import server
        from nearwise._web.teaching import cards, ending, page, session
    except ImportError as error:
        remedy = 'In the nearwise folder, run: pip install ".[teach]"'
        raise ImportError(f"The page needs Starlette and Uvicorn ({error}). {remedy}") from error

    if "-" in (data, right, answers, output):
        raise ValueError("Teaching needs files, so that it can carry on later. Do not use a pipe.")
    is_linking = linking.link or right is not None
    stem = _stem(data, right, is_linking)
    answers = answers or f"{stem}-answers.csv"
    output = output or f"{stem}-taught.{'linker' if is_linking else 'metric'}"
    check_paths([data, right, columns.start], [answers, output])

    # The lock and the port come first, so that a refusal does not wait for the rows to be encoded.
    with session.reserved(answers), server.listen(port) as listener:
        if is_linking:
            course = _linker_course(data, right, columns, linking, files)
        else:
            course = _metric_course(data, columns, linking, files, seed)
        with console.working("Preparing the page"):
            file = nw.io.AnswerFile(answers, *course.sides)
            file.rewrite()  # The rows may have been sorted or renumbered since the last sitting.
            shown = cards.Cards(course.sides, course.lesson.differences, course.kinds)
            count = candidates or shown.per_screen
            sitting = session.Session(course.lesson, file, lambda: course.save(output), count)
        token = secrets.token_urlsafe(16)
        if is_linking:
            uses = _linker_uses([data, right], output, answers, str(stem), columns)
        else:
            uses = _metric_uses(data, output, str(stem), columns, course.sides[0].ids)
        commands = {why: ending.command_line(*words, *_reading(files)) for why, words in uses}
        app = page.Page(sitting, shown, token, output, commands).app
        address = f"{server.address(listener)}/{token}/"
        with unwind_first():
            try:
                if earlier := _count(sitting):
                    console.message(f"Carrying on from {earlier} in {answers}.")
                if as_json:
                    console.print_json({"address": address, "answers": answers, "output": output})
                else:
                    console.say(f"Open {address} and answer. Ctrl-C stops.")
                sys.stdout.flush()
                if browser:
                    # A browser that runs in the terminal would otherwise hold up the server.
                    threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
                server.serve(app, listener)
            except SystemExit:
                pass  # Ctrl-C is how a sitting ends.
        sitting.close()
    if sitting.trouble is not None:
        raise ValueError(f"The answers are in {answers}, but {output} is stale. {sitting.trouble}")
    if total := _count(sitting):
        console.message(f"Saved {total} to {answers}, and what they teach to {output}.")
        console.message(ending.advice(course.lesson.progress()))
        for purpose, line in commands.items():
            # A message would lose the repeated spaces in a file's name.
            print(f"\n{purpose}:\n{line}", file=sys.stderr)


def _metric_course(
    data: str, columns: MetricFlags, linking: TeachLinkFlags, files: o.Files, seed: int
) -> Course:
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
        teacher = nw.Teacher(
            rows.X, start, encoder=rows.encoder, linear=columns.linear, random_state=seed
        )
    schema = teacher.metric_.schema
    kinds = {n: k for n, k in (schema.kinds if schema else {}).items() if n in rows.table.columns}

    def save(path: str) -> None:
        rows.with_layout(teacher.metric_).save(path)

    return Course(teacher, [rows], kinds, save)


def _linker_course(
    data: str, right: o.Text, columns: MetricFlags, linking: TeachLinkFlags, files: o.Files
) -> Course:
    """A lesson in which records are the same, in two tables or within one."""
    models = columns.text_model or columns.image_model
    if columns.weight or columns.start or columns.linear or models:
        raise ValueError("--weight, --start, --linear and the models are not for linking.")
    compared = Compared(columns.id, linking.right_id, linking.match, columns.ignore, columns.kind)
    sides = read_sides(data, right, compared.ids(), files)
    with console.working("Finding candidates"):
        lesson = compared.linker(sides).lesson(*(rows.table for rows in sides))
    return Course(lesson, sides, None, lesson.save)


def _stem(data: str, right: str | None, is_linking: bool) -> Path:
    """Where the files go by default: beside the data, so that any working folder finds them."""
    left = Path(data).resolve() if Path(data).name in ("", "..") else Path(data)
    name = left.name if left.is_dir() else left.stem
    if is_linking:
        name += "-duplicates" if right is None else f"-{Path(right).stem}"
    return left.with_name(name)


def _metric_uses(
    data: str, output: str, stem: str, columns: MetricFlags, ids: Any
) -> Iterator[tuple[str, list[str]]]:
    """The commands that put a taught metric to use, each after its purpose.

    Paths are absolute, so that a command runs in any folder, and no name looks like a flag.
    """
    files = [abspath(output), abspath(data)]
    # --row needs an id that only one row has. Without --row, every row gets its nearest.
    row = [f"--row={id}" for id, count in Counter(map(str, ids)).items() if id and count == 1][:1]
    yield "Find the rows nearest to one row", ["search", *files, *row]
    report = ["--report", abspath(f"{stem}-map.html")]
    yield "Find groups, and draw a map", ["explore", *files, *report, *_ignoring(columns)]


def _linker_uses(
    sides: list[o.Text], output: str, answers: str, stem: str, columns: MetricFlags
) -> Iterator[tuple[str, list[str]]]:
    """The same for a taught linker."""
    tables = [abspath(each) for each in sides if each]
    link = ["link", *tables, "--linker", abspath(output), "--pairs", abspath(answers)]
    yield "List the records that match", [*link, "-o", abspath(f"{stem}-links.csv")]
    if len(tables) == 1:
        dedupe = ["dedupe", *tables, "--answers", abspath(answers), *_ignoring(columns)]
        dedupe += [f"--id={columns.id}"] if columns.id else []
        dedupe += [f"--kind={each}" for each in columns.kind or ()]
        yield "Merge the duplicates", [*dedupe, "-o", abspath(f"{stem}-merged.csv")]


def _ignoring(columns: MetricFlags) -> list[str]:
    return [f"--ignore={each}" for each in columns.ignore or ()]


def _reading(files: o.Files) -> list[str]:
    """The flags that said how to read the data, which a saved file does not record."""
    flags = ["--no-header"] * (files.header is False)
    for name, value in vars(files).items():
        if value:
            flags.append(f"--{name}" if value is True else f"--{name}={value}")
    return flags


def _count(sitting: Any) -> str:
    """The number of answers in words, or nothing."""
    count = len(sitting.verdicts)
    return f"{count:,} answer{'s' * (count != 1)}" if count else ""
