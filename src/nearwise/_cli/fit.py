"""``nearwise fit``."""

import json
import time
from typing import Any

import numpy as np

from nearwise._cli import console
from nearwise._cli.dataset import Dataset, fingerprint, load_dataset
from nearwise._cli.describe import print_leaderboard
from nearwise._cli.evaluate import cross_validated, plain_scores, print_scores
from nearwise._cli.methods import TableLearner, check_suits, make_learners, wants_quantity
from nearwise._cli.options import Files, Learning, Scoring, Task
from nearwise._cli.paths import check_paths, save_metric
from nearwise._cli.reporting import check_report, report_page, save_report
from nearwise._metric.value import Metric


def run(
    path: str,
    output: str,
    method: str,
    report: str | None,
    task: Task,
    learning: Learning,
    files: Files,
    as_json: bool,
) -> None:
    """Learn from every row, and save the metric with its recipe."""
    check_paths([path, task.labels, task.pairs, task.triplets], [output, report])
    if output == "-" and as_json:
        raise ValueError("The metric and --json cannot share standard output. Give -o a file.")
    check_report(report)
    learners = make_learners([method], learning)
    ((method, learner),) = learners.items()
    optional = not learner._accepted() and report is None
    data = load_dataset(path, task, files, regression=wants_quantity(learners), optional=optional)
    check_suits(method, learner, data)
    started = time.perf_counter()
    with console.working(f"Fitting {method}"):
        fitted = TableLearner(learner, data).fit_all()
    seconds = time.perf_counter() - started
    X = data.encode(np.arange(len(data.ids)), fitted.metric_._state.recipe)
    metric = recorded(fitted.learner_, fitted.metric_, data.record | {"rows": fingerprint(X)})
    results = page = None
    units = data.known if data.groups is None else np.unique(data.groups[data.known])
    scoring = Scoring(folds=int(np.clip(len(units), 2, Scoring.folds)))
    if report is not None:
        results = cross_validated(data, learners, scoring, learning)
        page = report_page(data, results, method, metric, scoring)
    save_metric(metric, output)
    save_report(report, page)
    if as_json:
        scores = {} if results is None else {"results": plain_scores(results)}
        console.print_json(summary(metric, method, output, seconds) | scores)
        return
    if output != "-":
        print_leaderboard(metric)
        if results is not None:
            print_scores(results, data, scoring)
    announce(metric, method, output, seconds, _learned_from(data))


def recorded(learner: Any, metric: Metric, table: dict[str, Any]) -> Metric:
    """The metric, with what later commands need to know of this file and this fit."""
    info = metric.info | {"table": table}
    if hasattr(learner, "leaderboard_"):
        # Without timings, the same seed gives the same file.
        rows = [{k: v for k, v in row.items() if k != "seconds"} for row in learner.leaderboard_]
        loose = json.dumps(rows, default=lambda number: number.item())
        board = json.loads(loose, parse_constant=lambda nan: None)
        info |= {"leaderboard": board, "summary": learner.summary_}
    return metric._replace(info=info)


def summary(metric: Metric, method: str, output: str, seconds: float) -> dict[str, Any]:
    """The result of a fit, for ``--json``."""
    info = metric.info
    return {
        "output": output,
        "method": method,
        "rows": info["n_samples"],
        "features": metric.n_features,
        "components": metric.n_components,
        "seconds": seconds,
        **{key: info[key] for key in ("parameters", "summary", "leaderboard") if key in info},
    }


def announce(metric: Metric, method: str, output: str, seconds: float, source: str) -> None:
    """The closing line."""
    console.message(
        f"Fitted {method} on {source} ({seconds:.1f} s). Features: {metric.n_features:,}; "
        f"dimensions: {metric.n_components:,}." + ("" if output == "-" else f" Saved to {output}.")
    )


def _learned_from(data: Dataset) -> str:
    rows = f"{len(data.known):,} rows"
    if data.tuples is not None:
        return f"{data.tuples.n_tuples:,} {type(data.tuples).__name__.lower()} of {rows}"
    if data.labels is not None and data.labels.classes is not None:
        return f"{rows} in {len(data.labels.classes):,} classes"
    return rows
