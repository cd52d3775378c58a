"""``nearwise predict``: the known rows are held, and the new ones stream past them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._cli import console
from nearwise._cli.dataset import find_labels, row_ids
from nearwise._cli.labels import Labels, usual_label
from nearwise._cli.matching import Matcher
from nearwise._cli.options import Files, Roles
from nearwise._cli.paths import check_paths, load_metric
from nearwise._cli.results import deliver, side_by_side, with_progress
from nearwise._core.blocks import row_slices
from nearwise._io.read import display_name, naming
from nearwise._io.table import chunk_rows
from nearwise._io.write import Columns
from nearwise._metric.value import Metric
from nearwise._neighbors.index import NeighborIndex
from nearwise._neighbors.kernel import KernelKNNClassifier

_PAIRS_AT_ONCE = 2**25  # Ctrl-C is answered between blocks.


def run(
    metric_path: str,
    known_path: str,
    new_path: str | None,
    output: str,
    n_neighbors: int,
    roles: Roles,
    files: Files,
    as_json: bool,
) -> None:
    """Write a prediction for each new row."""
    check_paths([metric_path, known_path, new_path, roles.labels], [output])
    metric = load_metric(metric_path)
    matcher = Matcher(metric, known_path, roles, files)
    table = matcher.whole()
    column = matcher.column("label", table) or (None if roles.labels else usual_label(table))
    with naming(known_path):
        labels = find_labels(table, matcher.roles_for(column), column)
        if labels is None:
            raise ValueError("predictions come from its labels. Name their column with --label.")
    X = matcher.encode(table)
    matcher.report()
    blank = np.setdiff1d(np.arange(len(table)), labels.known)
    if new_path is None and not len(blank):
        raise ValueError(
            f"Every row of {display_name(known_path)} has a label. Add a file of rows to "
            "predict: nearwise predict METRIC KNOWN NEW."
        )
    with console.working("Preparing the known rows"):
        predict = _predictor(metric, X[labels.known], labels, n_neighbors)
    n_columns = 1 if labels.classes is None else len(labels.classes)
    step = max(64, min(chunk_rows(n_columns), _PAIRS_AT_ONCE // len(labels.known)))

    def answers(rows: Any, id_column: str | None, ids: np.ndarray) -> Iterator[Columns]:
        for part in row_slices(len(ids), step):
            yield side_by_side({id_column or "row": ids[part]}, predict(rows[part]))

    def chunks() -> Iterator[Columns]:
        if new_path is None:
            id_column = matcher.column("id", table)
            yield from answers(X[blank], id_column, row_ids(table, id_column)[blank])
            return
        new, first = Matcher(metric, new_path, replace(roles, labels=None), files), 1
        for chunk in with_progress(new.chunks(), new_path, output):
            id_column = new.column("id", chunk)
            yield from answers(new.encode(chunk), id_column, row_ids(chunk, id_column, first))
            first += len(chunk)
        new.report()

    deliver(output, chunks(), as_json)


def _predictor(
    metric: Metric, X: Any, labels: Labels, n_neighbors: int
) -> Callable[[Any], dict[str, np.ndarray]]:
    if (classes := labels.classes) is None:
        index = NeighborIndex(metric, X)

        def quantity(rows: Any) -> dict[str, np.ndarray]:
            near = labels.values[index.search(rows, n_neighbors).ids]
            return {"prediction": near.mean(axis=1), "spread": near.std(axis=1)}

        return quantity
    classifier = KernelKNNClassifier(metric).fit(X, labels.values)

    def vote(rows: Any) -> dict[str, np.ndarray]:
        shares = classifier.predict_proba(rows)
        best = classes[shares.argmax(axis=1)]
        shares = shares.round(12)  # Not 3e-131, which is only the kernel's floor.
        each = {f"p({name})": share for name, share in zip(classes, shares.T, strict=True)}
        return {"prediction": best, "probability": shares.max(axis=1), **each}

    return vote
