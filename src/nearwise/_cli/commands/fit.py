"""``nearwise fit``."""

import time
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console, scores
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import cluster, read, read_collection
from nearwise._cli.leaderboard import print_leaderboard
from nearwise._cli.methods import make_learners
from nearwise._cli.paths import check_paths, save_metric


@command(
    "fit plants.csv --label species --id tag -o plants.metric",
    "fit houses.csv --label price --kind zip=category --weight area=2 -o houses.metric",
    "fit items.xlsx --id sku --pairs pairs.csv -m sdml --set alpha=0.1 -o items.metric",
    "fit corpus.jsonl --queries queries.jsonl --qrels train.tsv -o search.metric",
)
def fit(
    data: o.DataFile,
    *,
    output: Annotated[str, o.flag("--output -o", "FILE", "The metric file to write.")],
    method: o.Method = None,
    report: o.Report = None,
    scheduler: o.Scheduler = None,
    training: o.TrainingFlags,
    learning: o.Learning,
    judged: o.JudgedFlags,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Learn a metric from labels, a target, pairs, triplets or judged queries, and save it."""
    check_paths([data, *training.paths(), judged.queries, judged.judgements], [output, report])
    scores.check_report(report)
    if output == "-" and as_json:
        raise ValueError("The metric and --json cannot share standard output. Give -o a file.")
    if scheduler is not None and report is not None:
        raise ValueError("--report does not work with --scheduler. Leave one of them out.")
    if (is_search := judged.applies_to(data)) and (scheduler or report):
        raise ValueError("--scheduler and --report do not work with judged queries.")
    learners = make_learners([method or ("adapter" if is_search else "auto")], learning)
    ((method, learner),) = learners.items()
    with cluster(scheduler):
        if is_search:
            rows = read_collection(data, judged, training, files)
        else:
            rows = read(data, training.for_methods(learners), files, distributed=bool(scheduler))
        started = time.perf_counter()
        with console.working(f"Fitting {method}"):
            metric = rows.fit(learner)
        seconds = time.perf_counter() - started

    results, scoring = None, o.Scoring()
    if report is not None:
        # There cannot be more folds than rows, or than groups where those must stay together.
        units = scores.labelled_rows(rows) if rows.groups is None else len(set(rows.groups))
        scoring = o.Scoring(folds=max(2, min(units, scoring.folds)))
        results = scores.cross_validated(rows, learners, scoring, learning)
        scores.write_report(report, metric, method, results, rows, scoring)
    save_metric(metric, output)

    if as_json:
        result = _summary(metric) | {"output": output, "method": method, "seconds": seconds}
        console.print_json(result | ({"results": scores.plain_scores(results)} if results else {}))
        return
    if output != "-":
        print_leaderboard(dict(metric.provenance.details))
        if results is not None:
            scores.print_scores(results, rows, scoring)
    saved = "" if output == "-" else f" Saved to {output}."
    console.message(
        f"Fitted {method} on {_learned_from(rows, training, metric)} ({seconds:.1f} s). "
        f"Features: {metric.n_features:,}; dimensions: {metric.n_components:,}.{saved}"
    )


def _summary(metric: "nw.Metric") -> dict[str, Any]:
    origin = metric.provenance
    sizes = {"features": metric.n_features, "components": metric.n_components}
    shown = ("summary", "leaderboard", "validation")
    details = {key: origin.details[key] for key in shown if key in origin.details}
    return {"rows": origin.n_samples, **sizes, "parameters": origin.parameters, **details}


def _learned_from(data: Any, training: o.TrainingFlags, metric: "nw.Metric") -> str:
    if isinstance(data, nw.io.Collection):
        return f"{len(data.queries):,} queries and {len(data.documents):,} documents"
    rows = f"{metric.provenance.n_samples:,} rows"
    if data.label is None and not any(training.paths()):
        return rows
    if not isinstance(data.y, nw.io.Target):
        return f"{data.y.n_tuples:,} {type(data.y).__name__.lower()} of {rows}"
    classes = data.y.classes
    return rows if classes is None else f"{rows} in {len(classes):,} classes"
