"""The page about a metric: its scores before and after, its weights, and example neighbours."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from nearwise._core.checks import Features
from nearwise._core.labels import as_column
from nearwise._core.optional import require
from nearwise._index.index import NeighborIndex
from nearwise._metric import views
from nearwise._metric.value import Metric, as_metric
from nearwise.constraints._tuples import Tuples
from nearwise.evaluation import Evaluation, compare
from nearwise.report._grids import picture_columns
from nearwise.report._html import thumbnail, write_page
from nearwise.report._scores import describe_predictions, describe_scores
from nearwise.tables._rows import Matrix, RowsLike, in_memory
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import readable
from nearwise.tables.kinds.picture import with_full_paths

# Enough rows, matches and columns to get a feel for the metric, on about one screen.
_EXAMPLES, _MATCHES, _DIFFERENCES = 4, 3, 3
_UNLEARNED = ("euclidean", "standardised", "cosine")


def write_report(
    path: str | os.PathLike[str],
    learner: Any,
    X: RowsLike,
    y: Any,
    *,
    ids: Any = None,
    results: Mapping[str, Evaluation] | None = None,
    method: str | None = None,
    n_neighbors: int = 3,
    title: str = "A learned metric",
    notes: Sequence[str] = (),
    predictions: Mapping[str, Any] | None = None,
) -> None:
    """Write an HTML page that has no scripts and loads nothing, so that it can be mailed.

    It needs the ``plot`` extra. It shows some cells of a few rows, with their ids and labels.

    Parameters
    ----------
    path : str or path
    learner : fitted learner or Metric
        A learner is cross-validated. A `Metric` is scored as `evaluation.compare` scores it.
    X, y
        The rows, and their labels or tuples.
    ids : sequence, optional
        The rows' names. By default, their positions.
    results : dict of str to Evaluation, optional
        Scores from ``evaluation.compare(..., baselines=True)``, which is otherwise called.
    method : str, optional
        The learner's name on the page, and in `results`.
    n_neighbors : int
        The neighbours that vote in those scores.
    title, notes
        The page's heading, and remarks to show under it.
    predictions : dict, optional
        What ``evaluation.prediction_scores`` gave, for a section of its own.
    """
    require("matplotlib", "plot")
    from nearwise.report import _figures

    metric = as_metric(learner)
    method = method or metric.provenance.learner or "the metric"
    if not isinstance(y, Tuples):
        y = Target.of(y, regression=getattr(learner, "_regression", None), rows=in_memory(X))
    if results is None:
        results = compare({method: learner}, X, y, n_neighbors=n_neighbors, baselines=True)
    if method not in results or set(results).isdisjoint(set(_UNLEARNED) - {method}):
        raise ValueError(f"results must score {method!r} and a baseline. Use baselines=True.")
    shown = np.arange(len(y)) if isinstance(y, Tuples) else np.flatnonzero(y.known)
    ids = shown if ids is None else as_column(ids, len(y), "ids")[shown]
    rows, target = in_memory(X)[shown], None if isinstance(y, Tuples) else y[shown]
    features, _ = views.features(metric, rows)  # Scoring the rows has told their notes.
    examples = _examples(metric, rows, features, ids, target)

    described = describe_scores(results[method].mean, n_neighbors=n_neighbors)
    key = next(iter(described))
    baselines = [each for each in results if each in _UNLEARNED and each != method]
    before = max(baselines, key=lambda each: results[each].mean[key])
    write_page(
        path,
        "metric.html",
        name=title,
        method=method,
        n_rows=len(shown),
        n_columns=len(views.column_weights(metric)),
        result=results[method],
        score=described[key],
        key=key,
        headline={n: (results[n].mean[key], results[n].std[key]) for n in (before, method)},
        verdict=_verdict(results, method, before, key),
        methods=list(results),
        table=[(each, words, _cells(results, each)) for each, words in described.items()],
        score_pictures=_figures.of_scores(results, key, described[key][0]),
        row_pictures=_figures.of_rows(metric, features, target),
        metric_pictures=_figures.of_metric(metric),
        examples=examples,
        n_candidates=len(metric.provenance.details.get("leaderboard", ())),
        were_learned=metric.learned_from(rows),
        settings=metric.provenance.parameters or {},
        notes=notes,
        predictions=predictions,
        prediction_table=describe_predictions(predictions) if predictions else None,
    )


def _verdict(results: Mapping[str, Evaluation], method: str, before: str, key: str) -> str:
    """Whether the method beats the best unlearned distance, if the folds can show that."""
    gains = results[method].scores[key] - results[before].scores[key]
    if not results[method].is_held_out:
        return (
            "No verdict: the metric may have learned from these rows, which would raise its scores."
        )
    if (n := len(gains)) < 2:
        return "No verdict: a single test cannot tell a difference from chance."
    # Folds share training rows, so their scores vary less than those of new data would. Nadeau and
    # Bengio's correction allows for that. The best of several methods must clear a higher bar.
    error = gains.std(ddof=1) * np.sqrt(1 / n + 1 / (n - 1))
    n_methods = max(1, len(results.keys() - set(_UNLEARNED)))
    count = f"ahead in {(gains > 0).sum()} of {n} folds and behind in {(gains < 0).sum()}"
    if abs(gains.mean()) <= stats.t.ppf(1 - 0.025 / n_methods, n - 1) * error:
        return f"No clear difference from {before} distance: {count}."
    return f"{'Better' if gains.mean() > 0 else 'Worse'} than {before} distance: {count}."


def _cells(results: Mapping[str, Evaluation], key: str) -> list[tuple[float, float, bool]]:
    """Each method's mean and spread, and whether it is the best as shown."""
    best = max(round(result.mean[key], 3) for result in results.values())
    return [(r.mean[key], r.std[key], round(r.mean[key], 3) == best) for r in results.values()]


def _examples(
    metric: Metric, rows: Table | Matrix, features: Features, ids: np.ndarray, target: Target | None
) -> list[dict[str, Any]]:
    """A fixed random few, so that the page cannot flatter the metric by its choice."""
    queries = np.sort(np.random.default_rng(0).permutation(len(ids))[:_EXAMPLES])
    searches = {
        side: NeighborIndex(view, features).search(features[queries], _MATCHES + 1)
        for side, view in {"before": views.standardised(features), "after": metric}.items()
    }
    labels = None if target is None else np.asarray(target)
    pictures, paths = picture_columns(metric), []
    if isinstance(rows, Table):
        names = [rows.find(name, "X") for name in pictures]
        paths = [with_full_paths(rows, name).texts(name) for name in names]
    has_classes = target is not None and not target.regression

    def described(row: int, query: int) -> dict[str, Any]:
        return {
            "id": str(ids[row]),
            "pictures": [thumbnail(path) for column in paths if (path := column[row])],
            "label": "" if labels is None else readable(labels[row]),
            "differs": has_classes and labels is not None and labels[row] != labels[query],
        }

    examples = []
    for place, query in enumerate(queries):
        example = described(query, query)
        for side, found in searches.items():
            near = [row for row in found.ids[place] if row != query][:_MATCHES]
            example[side] = [described(row, query) for row in near]
        why = views.why(metric, rows[np.array([query])], rows[np.array(near)])
        for pair, match in enumerate(example["after"]):
            match["distance"] = readable(why.distances[pair], 3)
            match["differences"] = [
                d
                for d in why.differences(pair, _DIFFERENCES)
                if d.share and d.column not in pictures
            ]
        examples.append(example)
    return examples
