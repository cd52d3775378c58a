"""``nearwise teach``: a local page on which a person judges pairs."""

import secrets
import sys
import threading
import webbrowser
from pathlib import Path
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.commands.teach.courses import Columns, Linking, for_linker, for_metric
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.paths import check_paths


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
    columns: Columns,
    linking: Linking,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Learn from your own judgements, made in a page. No labels are needed."""
    try:
        from nearwise._web import cards, page, server, session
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

    with server.reserved(answers), server.listen(port) as listener:
        if is_linking:
            course = for_linker(data, right, columns, linking, files)
        else:
            course = for_metric(data, columns, linking, files, seed)
        with console.working("Preparing the page"):
            file = nw.io.AnswerFile(answers, *course.sides)
            file.rewrite()
            shown = cards.Cards(course.sides, course.columns, course.kinds)
            count = candidates or shown.per_screen
            sitting = session.Session(course.lesson, file, lambda: course.save(output), count)
        token = secrets.token_urlsafe(16)
        app = page.Page(sitting, shown, token, output).app
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        with unwind_first():
            try:
                if earlier := _count(file):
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
    if total := _count(file):
        console.message(f"Saved {total} to {answers}, and what they teach to {output}.")


def _stem(data: str, right: str | None, is_linking: bool) -> Path:
    """Where the files go by default: beside the data, so that any working folder finds them."""
    left = Path(data).resolve() if Path(data).name in ("", "..") else Path(data)
    name = left.name if left.is_dir() else left.stem
    if is_linking:
        name += "-duplicates" if right is None else f"-{Path(right).stem}"
    return left.with_name(name)


def _count(file: Any) -> str:
    """The number of answers in words, or nothing."""
    count = sum(answer.verdict is not None for answer in file.answers)
    return f"{count:,} answer{'s' * (count != 1)}" if count else ""
