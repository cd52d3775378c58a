"""``nearwise evaluate``."""

from dataclasses import replace
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console, predictors, scores
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.commands.evaluate.searches import Searches, evaluate_search
from nearwise._cli.data import read
from nearwise._cli.methods import make_learners
from nearwise._cli.paths import check_paths, load_metric
from nearwise.exceptions import Message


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
    time: predictors.Time = None,
    scoring: o.Scoring,
    training: o.TrainingFlags,
    learning: o.Learning,
    searches: Searches,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Cross-validate a method, or a saved metric: its neighbours, and its predictions."""
    check_paths([first, data, *training.paths(), searches.queries, searches.judgements], [report])
    is_chosen = method is not None or learning.sets_parameters()
    if data is not None and (is_chosen or training.shapes_columns()):
        raise ValueError(
            "A saved metric is scored as it is. To score a method and its settings, leave the "
            "metric out: nearwise evaluate DATA --method NAME."
        )
    if searches.applies_to(data or first):
        if report is not None:
            raise ValueError("--report draws folds of labelled rows. For a search, use --json.")
        evaluate_search(first, data, searches, method, scoring, training, learning, files, as_json)
        return
    scores.check_report(report)
    share, saved = predictors.checked_coverage(coverage), None
    if data is None:
        learners = make_learners([method or "auto"], learning)
        rows = read(first, training.for_methods(learners), files)
        # Without a method, the predictor learns its own distance, as `predict` does.
        distance = next(iter(learners.values())) if is_chosen else None
    else:
        if predictors.kind_of_input(first) == "predictor":
            saved = nw.NeighborClassifier.load(first).set_params(n_jobs=learning.jobs)
            training = replace(training, regression=saved.is_regressor)
        distance = load_metric(first) if saved is None else saved.metric_
        learners, rows = {scores.SAVED: distance}, read(data, training, files, metric=distance)
    has_labels = isinstance(rows.y, nw.io.Target)
    if coverage is not None and not (predictions and has_labels and rows.y.regression):
        console.note("--coverage has no effect: it is for predictions of a quantity.")
    if time is not None and (saved or not (predictions and has_labels)):
        console.note("--time has no effect: it is for predictions that are cross-validated.")
    # The predictor is made first, so that a mistyped --time does not wait for the folds.
    model = saved
    if has_labels and saved is None:
        model = predictors.new_predictor(rows, distance, time, learning.seed, learning.jobs)
    results, predicted = scores.cross_validated(rows, learners, scoring, learning), None
    if predictions and has_labels:
        predicted = _predicted(model, rows, None if saved else scoring.folds, share, learning.seed)
    scores.show_results(rows, learners, results, report, scoring, as_json, predicted)
    if predicted is not None and not as_json:
        own = "its own distance" if distance is None else next(iter(learners))
        console.say()
        heading = "The predictor" if saved else f"A predictor cross-validated under {own}"
        scores.print_predictions(predicted, heading)


def _predicted(
    model: Any, rows: "nw.io.Dataset", folds: int | None, coverage: float, seed: int
) -> dict[str, Any] | None:
    options: dict[str, Any] = {
        "cv": folds,
        "groups": rows.groups,
        "coverage": coverage,
        "random_state": seed,
    }
    try:
        with console.working("Scoring predictions"):
            return nw.evaluation.prediction_scores(model, rows.X, rows.y, **options)
    except (ValueError, MemoryError) as error:  # The neighbours' scores are still worth showing.
        console.note(
            Message.joined("Predictions are left out, because they failed:", Message.of(error))
        )
        return None
