"""Filling in the page."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np

import nearwise
from nearwise._io.write import printable
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._neighbors.index import NeighborIndex
from nearwise._report import figures
from nearwise._report.scores import headline, score_names, with_spread
from nearwise.evaluation import Evaluation

_EXAMPLES, _MATCHES = 4, 3
_PLAIN = ("euclidean", "standardised", "cosine")


class Rows(NamedTuple):
    """The encoded rows, with their ids and their labels or targets."""

    X: Any
    ids: np.ndarray
    labels: np.ndarray | None
    regression: bool


def render(
    name: str,
    rows: Rows,
    metric: Metric,
    method: str,
    results: Mapping[str, Evaluation],
    n_neighbors: int,
    notes: Sequence[str],
) -> str:
    """The page about `metric`, whose scores are ``results[method]``."""
    names = score_names(results, n_neighbors)
    key = next(iter(names))
    plain = [each for each in results if each in _PLAIN and each != method]
    before = max(plain, key=lambda each: headline(results[each]))
    gains = results[method].scores[key] - results[before].scores[key]
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = files("nearwise._report").joinpath("page.html").read_text(encoding="utf-8")
    parameters = metric.info.get("parameters")
    return environment.from_string(template).render(
        name=name,
        method=method,
        n_rows=f"{len(rows.ids):,}",
        n_features=f"{metric.n_features:,}",
        n_components=f"{metric.n_components:,}",
        n_folds=len(gains),
        score=names[key],
        before=before,
        headline={n: (results[n].mean[key], results[n].std[key]) for n in (before, method)},
        verdict=_verdict(gains, before),
        methods=list(results),
        table=[(words, _cells(results, each)) for each, words in names.items()],
        score_pictures=figures.of_scores(results, key, names[key]),
        row_pictures=figures.of_rows(metric, rows.X, rows.labels, rows.regression),
        metric_pictures=figures.of_metric(metric),
        examples=_examples(rows, metric),
        summary=str(metric.info.get("summary", "")),
        settings=parameters if isinstance(parameters, dict) else {},
        notes=notes,
        version=nearwise.__version__,
    )


def _verdict(gains: np.ndarray, before: str) -> str:
    count = f"ahead in {(gains > 0).sum()} of {len(gains)} folds and behind in {(gains < 0).sum()}"
    if abs(gains.mean()) <= 2 * gains.std(ddof=1) / np.sqrt(len(gains)):
        return f"No clear difference from {before} distance: {count}."
    return f"{'Better' if gains.mean() > 0 else 'Worse'} than {before} distance: {count}."


def _cells(results: Mapping[str, Evaluation], key: str) -> list[tuple[list[str], bool]]:
    """Each method's mean and spread, and whether it is the best as shown."""
    best = max(round(result.mean[key], 3) for result in results.values())
    return [
        (with_spread(result, key).split(" ", 1), round(result.mean[key], 3) == best)
        for result in results.values()
    ]


def _examples(rows: Rows, metric: Metric) -> list[dict[str, Any]]:
    """A fixed random few, so that the page cannot flatter the metric by its choice."""
    n = len(rows.ids)
    queries = np.sort(np.random.default_rng(0).permutation(n)[:_EXAMPLES])
    searches = {
        side: NeighborIndex(view, rows.X).search(rows.X[queries], _MATCHES + 1)
        for side, view in {"before": views.standardised(rows.X), "after": metric}.items()
    }

    def described(row: int, query: int) -> dict[str, Any]:
        labels = rows.labels
        classes = labels is not None and not rows.regression
        return {
            "id": str(rows.ids[row]),
            "label": "" if labels is None else views.short(labels[row]),
            "differs": classes and labels is not None and labels[row] != labels[query],
        }

    examples = []
    for place, query in enumerate(queries):
        example = described(query, query)
        for side, found in searches.items():
            near = [row for row in found.ids[place] if row != query][:_MATCHES]
            example[side] = [described(row, query) for row in near]
        columns, shares = views.column_shares(metric, rows.X[[query] * len(near)], rows.X[near])
        for match, share in zip(example["after"], shares, strict=True):
            match |= {"distance": f"{share.sum():.3g}", "why": views.largest_shares(columns, share)}
        examples.append(example)
    return examples
