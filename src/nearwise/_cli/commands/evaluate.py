"""``nearwise evaluate`` and ``nearwise compare``."""

from dataclasses import replace
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console, predictors, scores
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import read
from nearwise._cli.methods import make_learners
from nearwise._cli.paths import check_paths, load_metric
from nearwise._cli.queries import Searches, evaluate_search
from nearwise._cli.wording import with_flags

_SAVED = "saved metric"


@command(
    "evaluate plants.csv --label species --method ldm --report scores.html",
    "evaluate plants.metric held-out.csv --label species",
    "evaluate search.metric corpus.jsonl --queries queries.jsonl --qrels test.tsv",
)
def evaluate(
    first: Annotated[
        str, o.argument("METRIC_OR_DATA", "A saved metric or predictor; or, alone, the data.")
    ],
    data: Annotated[o.Text, o.argument("DATA", "After a saved file, the rows to score.")] = None,
    *,
    method: o.Method = None,
    report: o.Report = None,
    predictions: Annotated[
        bool, o.flag("--predictions/--no-predictions", "", "Score predictions of the label too.")
    ] = True,
    coverage: predictors.Coverage = None,
    scoring: o.Scoring,
    training: o.Training,
    learning: o.Learning,
    searches: Searches,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Cross-validate a method, or a saved metric: its neighbours, and its predictions."""
    check_paths([first, data, *training.paths()], [report])
    if searches.applies_to(data or first):
        flags = scoring, training, learning, files, as_json
        return evaluate_search(first, data, searches, method, report, *flags)
    scores.check_report(report)
    share, saved = predictors.checked_coverage(coverage), None
    if data is None:
        learners = make_learners([method or "auto"], learning)
        rows = read(first, training.for_methods(learners), files)
        # Without a method, the predictor learns its own distance, as `predict` does.
        is_chosen = method or learning.parameters() or learning.settings
        distance = next(iter(learners.values())) if is_chosen else None
    else:
        if method or training.shapes_columns() or learning.parameters() or learning.settings:
            raise ValueError(
                "A saved metric is scored as it is. To score a method and its settings, leave the "
                "metric out: nearwise evaluate DATA --method NAME."
            )
        if predictors.saved_kind(first) == "predictor":
            saved = predictors.load_predictor(first, learning.jobs)
            training = replace(training, regression=isinstance(saved, nw.NeighborRegressor))
        distance = load_metric(first) if saved is None else saved.metric_
        learners, rows = {_SAVED: distance}, read(data, training, files, metric=distance)
        if rows.was_learned_by(distance):
            console.note(
                "The metric was learned from these rows, so its scores are too good. For a fair "
                f"estimate, leave the metric out: nearwise evaluate {rows.name} --method NAME."
            )
    has_labels = isinstance(rows.y, nw.io.Target)
    if coverage is not None and not (predictions and has_labels and rows.y.regression):
        console.note("--coverage has no effect: it is for predictions of a quantity.")
    results, predicted = scores.cross_validated(rows, learners, scoring, learning), None
    if predictions and has_labels:
        model = saved or predictors.new_predictor(rows, distance, learning.seed, learning.jobs)
        predicted = _predicted(model, rows, None if saved else scoring.folds, share, learning.seed)
    _show(rows, learners, results, report, scoring, as_json, predicted)
    if predicted is not None and not as_json:
        own = "its own distance" if distance is None else next(iter(learners))
        console.say()
        heading = "The saved predictor" if saved else f"A predictor cross-validated under {own}"
        scores.print_predictions(predicted, heading)


def _predicted(
    model: Any, rows: Any, folds: int | None, coverage: float, seed: int
) -> dict[str, Any] | None:
    options = {"cv": folds, "groups": rows.groups, "coverage": coverage, "random_state": seed}
    try:
        with console.working("Scoring predictions"):
            return nw.evaluation.prediction_scores(model, rows.X, rows.y, **options)
    except (ValueError, MemoryError) as error:  # The neighbours' scores are still worth showing.
        console.note(f"Predictions are left out, because they failed: {with_flags(str(error))}")
        return None


@command("compare plants.csv --label species -m sdml,ldm,lmnn --set sdml.alpha=0.1")
def compare(
    data: o.DataFile,
    *,
    methods: Annotated[
        o.Texts,
        o.flag(
            "--methods --method -m",
            "NAMES",
            f"By default, a few that suit the data. Of: {o.METHOD_HELP}",
            o.LEARNING,
        ),
    ] = None,
    report: o.Report = None,
    scoring: o.Scoring,
    training: o.Training,
    learning: o.Learning,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Score several methods side by side, on the same folds."""
    check_paths([data, *training.paths()], [report])
    scores.check_report(report)
    names = [name.strip() for given in methods or [] for name in given.split(",") if name.strip()]
    learners = make_learners(names, learning) if names else {}
    rows = read(data, training.for_methods(learners), files)
    learners = learners or make_learners(_usual_methods(rows.y), learning)
    results = scores.cross_validated(rows, learners, scoring, learning)
    _show(rows, learners, results, report, scoring, as_json)


def _usual_methods(y: Any) -> list[str]:
    if not isinstance(y, nw.io.Target):
        return ["sdml", "itml", "auto"]
    return ["mlkr", "auto"] if y.regression else ["sdml", "ldm", "lmnn", "auto"]


def _show(
    rows: Any,
    learners: dict[str, Any],
    results: dict[str, Any],
    report: str | None,
    scoring: o.Scoring,
    as_json: bool,
    predicted: dict[str, Any] | None = None,
) -> None:
    if report is not None:
        main_score = next(iter(nw.report.score_names(results)))
        scored = [name for name in learners if name in results]
        best = max(scored, key=lambda name: results[name].mean[main_score])
        with console.working(f"Fitting {best} on all rows, for the plots"):
            metric = learners[best] if best == _SAVED else rows.fit(learners[best])
        scores.write_report(report, metric, best, results, rows, scoring, predicted)
    if as_json:
        about = {"rows": scores.labelled_rows(rows), **vars(scoring)}
        about["results"] = scores.plain_scores(results)
        console.print_json(about | ({"predictions": predicted} if predicted else {}))
    else:
        scores.print_scores(results, rows, scoring)
