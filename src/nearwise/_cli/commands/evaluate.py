"""``nearwise evaluate`` and ``nearwise compare``."""

from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console, scores
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import read
from nearwise._cli.methods import make_learners
from nearwise._cli.paths import check_paths, load_metric
from nearwise._cli.queries import Searches, evaluate_search

_SAVED = "saved metric"


@command(
    "evaluate plants.csv --label species --method ldm --report scores.html",
    "evaluate plants.metric held-out.csv --label species",
    "evaluate search.metric corpus.jsonl --queries queries.jsonl --qrels test.tsv",
)
def evaluate(
    first: Annotated[str, o.argument("METRIC_OR_DATA", "A saved metric; or, alone, the data.")],
    data: Annotated[o.Text, o.argument("DATA", "After a metric, the rows to score it on.")] = None,
    *,
    method: o.Method = None,
    report: o.Report = None,
    scoring: o.Scoring,
    training: o.Training,
    learning: o.Learning,
    searches: Searches,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Cross-validate a method, or a saved metric, against plain distance."""
    check_paths([first, data, *training.paths()], [report])
    if searches.applies_to(data or first):
        flags = scoring, training, learning, files, as_json
        return evaluate_search(first, data, searches, method, report, *flags)
    scores.check_report(report)
    if data is None:
        learners = make_learners([method or "auto"], learning)
        rows = read(first, training.for_methods(learners), files)
    else:
        if method or training.shapes_columns() or learning.parameters() or learning.settings:
            raise ValueError(
                "A saved metric is scored as it is. To score a method and its settings, leave the "
                "metric out: nearwise evaluate DATA --method NAME."
            )
        learners = {_SAVED: load_metric(first)}
        rows = read(data, training, files, metric=learners[_SAVED])
        if rows.was_learned_by(learners[_SAVED]):
            console.note(
                "The metric was learned from these rows, so its scores are too good. For a fair "
                f"estimate, leave the metric out: nearwise evaluate {rows.name} --method NAME."
            )
    _score(rows, learners, report, scoring, learning, as_json)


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
    _score(rows, learners, report, scoring, learning, as_json)


def _usual_methods(y: Any) -> list[str]:
    if not isinstance(y, nw.io.Target):
        return ["sdml", "itml", "auto"]
    return ["mlkr", "auto"] if y.regression else ["sdml", "ldm", "lmnn", "auto"]


def _score(
    rows: Any,
    learners: dict[str, Any],
    report: str | None,
    scoring: o.Scoring,
    learning: o.Learning,
    as_json: bool,
) -> None:
    results = scores.cross_validated(rows, learners, scoring, learning)
    if report is not None:
        main_score = next(iter(nw.report.score_names(results)))
        scored = [name for name in learners if name in results]
        best = max(scored, key=lambda name: results[name].mean[main_score])
        with console.working(f"Fitting {best} on all rows, for the plots"):
            metric = learners[best] if best == _SAVED else rows.fit(learners[best])
        scores.write_report(report, metric, best, results, rows, scoring)
    if as_json:
        about = {"rows": scores.labelled_rows(rows), **vars(scoring)}
        console.print_json(about | {"results": scores.plain_scores(results)})
    else:
        scores.print_scores(results, rows, scoring)
