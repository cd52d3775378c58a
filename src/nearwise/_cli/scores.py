"""Cross-validating for ``fit``, ``evaluate`` and ``compare``, and showing the scores."""

from pathlib import Path
from typing import Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli.data import writing
from nearwise._cli.options import UNLEARNED, Learning, Scoring
from nearwise._cli.paths import check_installed

SAVED = "saved metric"
_MAIN_SCORES = ("knn_accuracy", "precision_at_1", "map_at_r")


def cross_validated(
    data: "nw.io.Dataset",
    learners: dict[str, Any],
    scoring: Scoring,
    learning: Learning,
    **options: Any,
) -> dict[str, Any]:
    """The unlearned distances and the learners, on the same folds. `options` go to `compare`."""
    for learner in learners.values():
        if not isinstance(learner, nw.Metric):
            learner.set_params(encoder=data.encoder)
    options.setdefault("cv", scoring.folds)
    with console.working("Cross-validating"):
        return nw.evaluation.compare(
            learners,
            data.X,
            data.y,
            groups=data.groups,
            split="auto",
            n_neighbors=scoring.neighbors,
            random_state=learning.seed,
            n_jobs=learning.jobs,
            verbose=console.shows_progress(),
            baselines=True,
            skip_failures=True,
            **options,
        )


def labelled_rows(data: "nw.io.Dataset") -> int:
    """How many rows the supervision covers."""
    return int(data.y.known.sum()) if isinstance(data.y, nw.io.Target) else len(data)


def plain_scores(results: dict[str, Any]) -> dict[str, Any]:
    """The scores, for ``--json``."""
    return {name: _plain(result) for name, result in results.items()}


def _plain(result: Any) -> dict[str, Any]:
    plain = {"mean": result.mean, "std": result.std, "folds": result.scores}
    plain |= {"fit_seconds": result.fit_seconds, "is_held_out": result.is_held_out}
    if result.known_groups is not None:
        plain |= {"group_column": result.group_column, "known_groups": _plain(result.known_groups)}
    return plain


def show_results(
    rows: "nw.io.Dataset",
    learners: dict[str, Any],
    results: dict[str, Any],
    report: str | None,
    scoring: Scoring,
    as_json: bool,
    predicted: dict[str, Any] | None = None,
) -> None:
    """Print the scores, and write any report, with pictures of the best of the learners."""
    scored = [name for name in learners if name in results]
    if report is not None:
        main_score = next(iter(results[scored[0]].mean))
        best = max(scored, key=lambda name: results[name].mean[main_score])
        with console.working(f"Fitting {best} on all rows, for the plots"):
            metric = learners[best] if best == SAVED else rows.fit(learners[best])
        write_report(report, metric, best, results, rows, scoring, predicted)
    if as_json:
        about = {"rows": labelled_rows(rows), **vars(scoring)}
        about["results"] = plain_scores(results)
        console.print_json(about | ({"predictions": predicted} if predicted else {}))
    else:
        print_scores(results, rows, scoring, scored[0])


def print_scores(
    results: dict[str, Any], data: "nw.io.Dataset", scoring: Scoring, method: str | None = None
) -> None:
    """Every score of one method, or the main scores of several."""
    first = next(iter(results.values()))
    described = nw.report.describe_scores(first.mean, n_neighbors=scoring.neighbors)
    names = {key: name for key, (name, _, _) in described.items()}
    console.say(
        f"{data.name}: mean ± standard deviation over {scoring.folds} folds of "
        f"{labelled_rows(data):,} rows. Higher is better."
    )
    if (column := first.group_column) is not None:
        console.say(f"The scores are for a new {column}, unless they say otherwise.")
    console.say()
    if len(results.keys() - set(UNLEARNED)) <= 1:
        method = next(reversed(results)) if method is None else method
        known = {f"{method}, known {column}": results[method].known_groups} if column else {}
        both = results | known
        rows = ([n, *(_with_spread(r, key) for r in both.values())] for key, n in names.items())
        console.print_table(["", *both], rows)
        return
    keys = [key for key in names if key in _MAIN_SCORES] or list(names)
    beside = [f"{names[keys[0]]}, known {column}"] if column else []
    rows = (
        [name, *(_with_spread(r, key) for key in keys)]
        + [_with_spread(r.known_groups, keys[0]) for _ in beside]
        + [f"{r.median_seconds:.2f} s"]
        for name, r in results.items()
    )
    console.print_table(["", *(names[key] for key in keys), *beside, "fit time"], rows)


def _with_spread(result: Any, key: str) -> str:
    return f"{result.mean[key]:.3f} ± {result.std[key]:.3f}"


def print_predictions(result: dict[str, Any], heading: str) -> None:
    """A predictor's scores, and its calibration."""
    console.say(f"{heading}, on {result['rows']:,} rows.")
    if "later_rows" in result:
        console.say(
            f"Later rows are the last {result['later_rows']['rows']:,} by {result['time_column']}, "
            "as predicted from the earlier ones. Expect their scores in the future."
        )
    console.say()
    headings, lines = nw.report.describe_predictions(result)
    console.print_table(["", *headings, ""], lines, f"l{'r' * len(headings)}l")
    console.say()
    stated = "stated coverage" if "coverage" in result["scores"] else "stated probability"
    rows = (
        [f"{line['stated']:.1%}", f"{line['observed']:.1%}", f"{line['rows']:,}"]
        for line in result["calibration"]
    )
    console.print_table([stated, "came true", "rows"], rows, "r")


def check_report(path: str | None) -> None:
    """Fail before the work if the page could not be made."""
    if path == "-":
        raise ValueError("--report needs the name of a file, such as report.html.")
    if path is not None:
        check_installed("--report", "matplotlib", "plot")


def write_report(
    path: str,
    metric: Any,
    method: str,
    results: dict[str, Any],
    data: "nw.io.Dataset",
    scoring: Scoring,
    predictions: dict[str, Any] | None = None,
) -> None:
    """The page for these scores, with pictures of `metric`, which `method` gave."""
    with writing("report", path):
        nw.report.write_report(
            path,
            metric,
            data.X,
            data.y,
            ids=data.ids,
            results=results,
            method=method,
            n_neighbors=scoring.neighbors,
            title=Path(data.name).name,
            notes=console.notes,
            predictions=predictions,
        )
