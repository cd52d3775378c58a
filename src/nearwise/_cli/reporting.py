"""``--report``."""

from pathlib import Path

from nearwise._cli import console
from nearwise._cli.dataset import Dataset
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.options import Scoring
from nearwise._core.atomic import atomic_write
from nearwise._core.optional import require
from nearwise._metric.value import Metric
from nearwise.evaluation import Evaluation


def check_report(path: str | None) -> None:
    """Fail before the work if the page could not be made."""
    if path == "-":
        raise ValueError("--report needs the name of a file, such as report.html.")
    if path is not None:
        require("matplotlib", "plot")


def report_page(
    data: Dataset, results: dict[str, Evaluation], method: str, metric: Metric, scoring: Scoring
) -> str:
    """The page for these scores, with pictures of `metric`, which `method` gave."""
    from nearwise._report.page import Rows, render

    recipe = metric._state.recipe if data.is_table else None
    labels = data.labels
    rows = Rows(
        X=data.encode(data.known, recipe),
        ids=data.ids[data.known].astype(str),
        labels=None if labels is None else labels.named(),
        regression=data.regression,
    )
    with console.working("Drawing the report"):
        return render(
            Path(data.name).name, rows, metric, method, results, scoring.neighbors, console.notes
        )


def save_report(path: str | None, page: str | None) -> None:
    """Write the page, if one was asked for."""
    if path is not None and page is not None:
        with unwind_first(), atomic_write(path) as file:
            file.write(page.encode("utf-8", "backslashreplace"))
        console.message(f"Wrote the report to {path}.")
