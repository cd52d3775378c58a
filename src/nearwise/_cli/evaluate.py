"""``nearwise evaluate`` and ``nearwise compare``."""

from typing import Any

import numpy as np

from nearwise._cli import console
from nearwise._cli.dataset import Dataset, fingerprint, load_dataset, supervised
from nearwise._cli.labels import usual_label
from nearwise._cli.matching import Matcher
from nearwise._cli.methods import (
    BASELINES,
    Baseline,
    TableLearner,
    baselines,
    check_suits,
    make_learners,
    positions,
    wants_quantity,
)
from nearwise._cli.options import Files, Learning, Scoring, Task
from nearwise._cli.paths import check_paths, load_metric
from nearwise._cli.reporting import check_report, report_page, save_report
from nearwise._io.read import display_name
from nearwise._metric.value import Metric
from nearwise._report.scores import headline, score_names, with_spread
from nearwise.evaluation import Evaluation, cross_validate

_SAVED = "saved metric"
_TUPLES_PER_FOLD = 30


def run_methods(
    path: str,
    methods: list[str],
    report: str | None,
    scoring: Scoring,
    task: Task,
    learning: Learning,
    files: Files,
    as_json: bool,
) -> None:
    """Score methods that learn inside each fold."""
    check_paths([path, task.labels, task.pairs, task.triplets], [report])
    check_report(report)
    learners = make_learners(methods, learning) if methods else {}
    data = load_dataset(path, task, files, regression=wants_quantity(learners))
    learners = learners or make_learners(_usual_methods(data), learning)
    for name, learner in learners.items():
        check_suits(name, learner, data)
    results = cross_validated(data, learners, scoring, learning)
    if report is not None:
        scored = [name for name in learners if name in results]
        best = max(scored, key=lambda name: headline(results[name]))
        with console.working(f"Fitting {best} on all rows, for the plots"):
            metric = TableLearner(learners[best], data).fit_all().metric_
        save_report(report, report_page(data, results, best, metric, scoring))
    _finish(results, data, scoring, as_json)


def run_saved(
    metric_path: str,
    path: str,
    method: str | None,
    report: str | None,
    scoring: Scoring,
    task: Task,
    learning: Learning,
    files: Files,
    as_json: bool,
) -> None:
    """Score a metric as it is: each fold's rows find their neighbours among the other folds."""
    untouched = Learning(seed=learning.seed, jobs=learning.jobs)
    if method or task.categorical or task.numeric or learning != untouched:
        raise ValueError(
            "A saved metric is scored as it is. To score a method and its settings, leave the "
            "metric out: nearwise evaluate DATA --method NAME."
        )
    check_paths([metric_path, path, task.labels, task.pairs, task.triplets], [report])
    check_report(report)
    metric = load_metric(metric_path)
    matcher = Matcher(metric, path, task, files, task.group)
    table = matcher.whole()
    X, id_column, label = matcher.encode(table), matcher.column("id", table), None
    matcher.report()
    if not (task.pairs or task.triplets or task.labels):
        label = matcher.column("label", table) or usual_label(table)
        if label is None:
            raise ValueError("A score needs labels or tuples. Give --label, --pairs or --triplets.")
    data = supervised(path, table, matcher.roles_for(label), label, lambda: (X, id_column))
    if matcher.saved("rows", str) == fingerprint(X):
        console.note(
            "The metric was learned from these rows, so its scores are too good. For a fair "
            f"estimate, leave the metric out: nearwise evaluate {display_name(path)} --method NAME."
        )
    results = cross_validated(data, {_SAVED: metric}, scoring, learning)
    if report is not None:
        save_report(report, report_page(data, results, _SAVED, metric, scoring))
    _finish(results, data, scoring, as_json)


def _usual_methods(data: Dataset) -> list[str]:
    if data.regression:
        return ["mlkr", "auto"]
    return ["sdml", "itml", "auto"] if data.tuples is not None else ["sdml", "ldm", "lmnn", "auto"]


def cross_validated(
    data: Dataset, learners: dict[str, Any], scoring: Scoring, learning: Learning
) -> dict[str, Evaluation]:
    """The baselines and the learners. One seed gives them all the same folds."""
    vectors = any(isinstance(each, Metric) and each.cosine for each in learners.values())
    plain = baselines(data, cosine=vectors or "adapter" in learners)
    groups = None if data.groups is None else data.groups[data.known]
    split = _split(data, scoring.folds)
    results, failures = {}, []
    for name, learner in ({name: Baseline(name) for name in plain} | learners).items():
        try:
            with console.working(f"Cross-validating {name}"):
                results[name] = cross_validate(
                    TableLearner(learner, data),
                    positions(data),
                    data.y,
                    cv=scoring.folds,
                    groups=groups,
                    split=split,
                    regression=data.regression,
                    n_neighbors=scoring.neighbors,
                    random_state=learning.seed,
                    n_jobs=learning.jobs,
                    verbose=console.shows_progress(),
                )
        except (ValueError, MemoryError) as error:
            # One method's refusal should not cost the results of the others.
            failures.append(name)
            if name in plain or len(failures) == len(learners):
                raise
            console.note(f"{name} is left out, because it failed: {error}")
    return results


def _split(data: Dataset, folds: int) -> str:
    if data.tuples is None or data.groups is not None:
        return "rows"
    # A tuple is tested only if all its rows fall in the test fold.
    if data.tuples.n_tuples / folds ** data.tuples.indices.shape[1] >= _TUPLES_PER_FOLD:
        return "rows"
    console.note(
        "There are too few tuples to hold out whole rows, so tuples are held out: the scores are "
        "for new judgements about these rows, and may be lower on new rows."
    )
    return "tuples"


def _finish(results: dict[str, Evaluation], data: Dataset, scoring: Scoring, as_json: bool) -> None:
    if as_json:
        about = {"rows": len(data.known), "folds": scoring.folds, "neighbors": scoring.neighbors}
        console.print_json(about | {"results": plain_scores(results)})
    else:
        print_scores(results, data, scoring)


def plain_scores(results: dict[str, Evaluation]) -> dict[str, Any]:
    """The scores, for ``--json``."""
    return {
        name: {
            "mean": result.mean,
            "std": result.std,
            "folds": result.scores,
            "fit_seconds": result.fit_seconds,
        }
        for name, result in results.items()
    }


def print_scores(results: dict[str, Evaluation], data: Dataset, scoring: Scoring) -> None:
    """Every score of one method, or the main scores of several."""
    names = score_names(results, scoring.neighbors)
    console.say(
        f"{data.name}: mean ± standard deviation over {scoring.folds} folds of "
        f"{len(data.known):,} rows. Higher is better."
    )
    console.say()
    if len(results.keys() - BASELINES.keys()) <= 1:
        rows = ([n, *(with_spread(r, key) for r in results.values())] for key, n in names.items())
        console.print_table(["", *results], rows)
        return
    keys = [key for key in names if key in ("knn_accuracy", "precision_at_1", "map_at_r")]
    keys = keys or list(names)
    console.print_table(
        ["", *(names[key] for key in keys), "fit time"],
        (
            [name, *(with_spread(r, key) for key in keys), f"{np.median(r.fit_seconds):.2f} s"]
            for name, r in results.items()
        ),
    )
