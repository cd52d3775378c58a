"""``nearwise predict``: the known rows are held, and the new ones stream past them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console, predictors
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import Columns, deliver, read, side_by_side, stream
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.paths import check_paths


@command(
    "predict houses.csv new.csv --label price --report prices.html",
    "predict houses.csv --label price --save houses.predictor",
    "predict houses.predictor new.csv -o prices.csv",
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
    report: Annotated[
        o.Text, o.flag("--report", "FILE", "Write an HTML page of answers and comparable rows.")
    ] = None,
    coverage: predictors.Coverage = None,
    roles: predictors.PredictorFlags,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Give each row a class with probabilities, or a quantity with a range, from similar rows."""
    check_paths([metric, known, new, roles.labels], [output, save, report])
    if "-" in (save, report):
        raise ValueError("--save and --report need the name of a file.")
    share = predictors.checked_coverage(coverage)
    metric_path, known, new = _sorted_out(metric, known, new)
    data: Any = None
    if known is None:
        roles.refuse_learning(metric)
        model = predictors.load_predictor(metric, roles.jobs)
    else:
        loaded, data = predictors.read_known(metric_path, known, roles, files)
    has_queries = new is not None or (data is not None and not data.y.known.all())
    if not has_queries and (save is None or report is not None or data is None):
        cause = f"Every row of {data.name} has a label" if known else f"{metric} is a predictor"
        raise ValueError(f"{cause}. After it, name a file of rows to predict.")

    if data is not None:
        model = predictors.fit_predictor(data, loaded, roles)
    if save is not None:
        _save(model, save, as_json and not has_queries)
    if not has_queries:
        return
    answer = _answers(model, coverage)

    # Columns that a predictor's own distance ignored need not be among the new rows.
    ignore = roles.ignore if metric_path is not None or data is None else None
    reading = {"metric": model.metric_, "id": roles.id, "ignore": ignore}
    if new is not None and report is None:
        stream(lambda rows: _named(rows, answer(rows.X)), new, output, as_json, files, **reading)
        return
    queries = data if new is None else read(new, files, **reading)
    asked = ~data.y.known if new is None else slice(None)
    X, ids = queries.X[asked], queries.ids[asked]
    columns = side_by_side({queries.id or "row": ids}, answer(X))
    if report is not None:
        with console.working("Writing the report"), unwind_first():
            title, notes = Path(queries.name).name, console.notes
            nw.report.write_predictions(
                report, model, X, ids=ids, coverage=share, title=title, notes=notes
            )
        console.message(f"Wrote the report to {report}.")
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
    console.message(f"Saved the predictor to {path}. The file holds the known rows.")
    if as_json:
        console.print_json({"predictor": path, "rows": len(model.out_of_fold_)})


def _named(rows: Any, columns: Columns) -> Columns:
    return side_by_side({rows.id or "row": rows.ids}, columns)


def _answers(model: Any, given: float | None) -> Callable[[Any], Columns]:
    if isinstance(model, nw.NeighborClassifier):
        if given is not None:
            console.note("--coverage has no effect on classes, which get probabilities.")
        return model.predict_columns
    coverage = predictors.checked_coverage(given)
    console.note(f"The truth lies between low and high in about {100 * coverage:.4g}% of rows.")
    return partial(model.predict_columns, coverage=coverage)
