"""``nearwise predict``: the known rows are held, and the new ones stream past them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import nearwise as nw
from nearwise._cli import console, predictors
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import (
    Columns,
    deliver,
    fits_the_screen,
    read,
    show,
    side_by_side,
    stream,
    writing,
)
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.paths import check_paths

if TYPE_CHECKING:
    from numpy.typing import NDArray

_REASONS, _UPDATES = "The reasons for each answer", "Updating a saved predictor"
_SHORT_FILE = 2**20  # In bytes. Such a file is read whole, so that a terminal can get a table.


class PageOrder(StrEnum):
    """Which rows a page begins with."""

    highest = "highest"
    lowest = "lowest"
    file = "file"


@dataclass
class ReasonFlags:
    """The files that explain the answers."""

    report: Annotated[
        o.Text, o.flag("--report", "FILE", "Write an HTML page of answers and reasons.", _REASONS)
    ] = None
    grids: Annotated[
        o.Text,
        o.flag("--grids", "FILE", "Write every row's sums as .xlsx, .csv or .json.", _REASONS),
    ] = None
    where: Annotated[
        o.Text,
        o.flag("--where", "SQL", 'Which rows may be comparables: "sold < query.sold".', _REASONS),
    ] = None
    target_class: Annotated[
        o.Text,
        o.flag(
            "--class", "NAME", "The class that the page is about.", _REASONS, sets="target_class"
        ),
    ] = None
    order: Annotated[
        PageOrder | None,
        o.flag("--order", "highest|lowest|file", "Which rows the page begins with.", _REASONS),
    ] = None

    def check(self) -> None:
        """Refuse, before any fit, flags that would change nothing."""
        if self.report is None and (self.target_class is not None or self.order):
            raise ValueError("--class and --order arrange the page. Add --report FILE.")
        if self.where is not None and not (self.report or self.grids):
            raise ValueError(
                "--where chooses the comparables that --report and --grids show, and leaves the "
                "answers as they are. Add one of those, or take rows out of the known file."
            )
        if Path(self.report or "").suffix.lower() in (".xlsx", ".csv", ".json"):
            raise ValueError(f"--report writes HTML. For {self.report}, use --grids.")

    def write(
        self, model: Any, X: "nw.io.Table | NDArray[Any]", ids: Any, name: str, coverage: float
    ) -> None:
        """Write the files that were asked for."""
        if self.report is not None:
            with writing("report", self.report):
                nw.report.write_predictions(
                    self.report,
                    model,
                    X,
                    ids=ids,
                    coverage=coverage,
                    where=self.where,
                    target_class=self.target_class,
                    order=self.order and self.order.value,
                    title=Path(name).name,
                    notes=console.notes,
                )
        if self.grids is not None:
            with writing("grids", self.grids):
                nw.report.write_grids(self.grids, model, X, ids=ids, where=self.where)


@dataclass
class UpdateFlags:
    """Changes to the rows that a saved predictor holds."""

    add: Annotated[o.Text, o.flag("--add", "FILE", "Add these labelled rows.", _UPDATES)] = None
    replace: Annotated[
        bool,
        o.flag("--replace", "", "Let a new row take the place of the one with its id.", _UPDATES),
    ] = False
    remove: Annotated[
        o.Texts, o.flag("--remove", "ID", "Take this row out. Repeatable.", _UPDATES)
    ] = None

    def apply(self, model: Any, id: str | None, files: o.Files) -> None:
        """Remove rows, and then add others."""
        if self.remove:
            model.remove(model.ids_written_as(self.remove))
        if self.add is not None:
            rows = read(self.add, files, metric=model.metric_, id=id, regression=model.is_regressor)
            # Places in this file would clash with those in the first, so the predictor counts on.
            ids = None if rows.id is None else rows.ids
            model.add(rows.X, rows.y, ids=ids, replace=self.replace)


@command(
    "predict houses.csv new.csv --label price --report prices.html --grids grids.xlsx",
    "predict houses.csv --label price --save houses.predictor",
    "predict houses.predictor new.csv -o prices.csv",
    "predict houses.predictor --add sold.csv --remove H017",
    "predict plants.metric plants.csv new.csv",
)
def predict(
    metric: Annotated[
        str, o.argument("SAVED", "A saved predictor or metric. Leave it out to learn from KNOWN.")
    ],
    known: Annotated[
        o.Text, o.argument("KNOWN", "Rows with labels. A saved predictor has its own.")
    ] = None,
    new: Annotated[
        o.Text, o.argument("NEW", "Rows to predict. By default, the unlabelled rows of KNOWN.")
    ] = None,
    *,
    output: o.Output = "-",
    save: Annotated[
        o.Text, o.flag("--save", "FILE", "Keep the predictor. The file holds the known rows.")
    ] = None,
    coverage: predictors.Coverage = None,
    reasons: ReasonFlags,
    updates: UpdateFlags,
    roles: predictors.PredictorFlags,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Give each row a class with probabilities, or a quantity with a range, from similar rows."""
    written = [save, reasons.report, reasons.grids]
    check_paths([metric, known, new, roles.labels, updates.add], [output, *written])
    if "-" in written:
        raise ValueError("--save, --report and --grids need the name of a file.")
    reasons.check()
    share, explains = predictors.checked_coverage(coverage), bool(reasons.report or reasons.grids)
    metric_path, known, new = _sorted_out(metric, known, new)
    is_updated = bool(updates.add or updates.remove)
    if is_updated and known is not None:
        raise ValueError("--add and --remove change a saved predictor. Name one first.")
    if updates.replace and updates.add is None:
        raise ValueError("--replace applies to the rows of --add.")
    data: Any = None
    if known is None:
        roles.refuse_learning(metric)
    else:
        loaded, data = predictors.read_known(metric_path, known, roles, files)
    has_queries = new is not None or (data is not None and not data.y.known.all())
    if not has_queries and (explains or not (is_updated or (save and data is not None))):
        cause = f"Every row of {data.name} has a label" if known else f"{metric} is a predictor"
        raise ValueError(f"{cause}. After it, name a file of rows to predict.")

    if data is None:
        model = predictors.load_predictor(metric, roles.jobs)
    else:
        model = predictors.fit_predictor(data, loaded, roles)
    if is_updated:
        with console.working("Updating the predictor"):
            updates.apply(model, roles.id, files)
    if save is not None or is_updated:
        _save(model, save or metric, as_json and not has_queries)
    if not has_queries:
        return

    answers, shifts = _answers(model, coverage), dict[str, str]()

    def answered(X: "nw.io.Table | NDArray[Any]", id_column: str | None, ids: Any) -> Columns:
        # A long file comes in pieces, and each shifted column is named once for all of them.
        for column, how in model.drift(X).filter("shifted").select("column", "how").rows():
            told = f"Column {column!r} has shifted, so trust the answers less: {how}."
            console.note(shifts.setdefault(column, told))
        return side_by_side({id_column or "row": ids}, answers(X))

    # Columns that a predictor's own distance ignored need not be among the new rows.
    ignore = roles.ignore if metric_path is not None or data is None else None
    reading = {"metric": model.metric_, "id": roles.id, "ignore": ignore}
    is_short = new is not None and Path(new).is_file() and Path(new).stat().st_size < _SHORT_FILE
    if new is not None and not explains and not (is_short and fits_the_screen(output, as_json, 0)):
        stream(
            lambda rows: answered(rows.X, rows.id, rows.ids), new, output, as_json, files, **reading
        )
    else:
        queries = data if new is None else read(new, files, **reading)
        asked = ~data.y.known if new is None else slice(None)
        X, ids = queries.X[asked], queries.ids[asked]
        reasons.write(model, X, ids, queries.name, share)
        columns = answered(X, queries.id, ids)
        if fits_the_screen(output, as_json, len(ids)):
            # Each class's probability would make the table too wide to read.
            show([{name: columns[name] for name in columns if not name.startswith("p(")}])
        else:
            deliver(output, [columns], as_json)


def _sorted_out(first: str, second: o.Text, third: o.Text) -> tuple[o.Text, o.Text, o.Text]:
    """The saved metric, the known rows and the new rows. A saved predictor needs only the last."""
    kind = predictors.kind_of_input(first)
    if kind == "predictor":
        if third is not None:
            raise ValueError(f"{first} has its own known rows. Name only the rows to predict.")
        return None, None, second
    if second is not None and (kind == "metric" or third is not None):
        return first, second, third
    if kind == "metric" and Path(first).is_file():
        raise ValueError(f"{first} is a metric, which holds no rows. After it, name labelled rows.")
    return None, first, second


def _save(model: Any, path: str, as_json: bool) -> None:
    with unwind_first():
        model.save(path)
    n_rows = len(model.ids_)
    console.message(f"Saved the predictor to {path}. The file holds the known rows: {n_rows:,}.")
    if as_json:
        console.print_json({"predictor": path, "rows": n_rows})


def _answers(model: Any, given: float | None) -> Callable[[Any], Columns]:
    """The table of answers comes whole from the library, so that the server gives the same."""
    if not model.is_regressor:
        if given is not None:
            console.note("--coverage has no effect on classes, which get probabilities.")
        return model.predict_columns
    coverage = predictors.checked_coverage(given)
    console.note(f"The truth lies between low and high in about {100 * coverage:.4g}% of rows.")
    return partial(model.predict_columns, coverage=coverage)
