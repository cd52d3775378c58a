"""``fit`` and ``transform`` with ``--scheduler``: the workers read the folder, not this process."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nearwise._cli import console
from nearwise._cli import fit as local
from nearwise._cli.dataset import as_dataset, columns_for, split_names
from nearwise._cli.describe import print_leaderboard
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.labels import USUAL_NAMES, blank_labels, sorted_classes
from nearwise._cli.matching import Matcher
from nearwise._cli.methods import check_suits, make_learners, wants_quantity
from nearwise._cli.options import Files, Learning, Roles, Task
from nearwise._cli.paths import check_paths, load_metric, reading, save_metric
from nearwise._cli.results import side_by_side
from nearwise._core.labels import looks_continuous
from nearwise._core.linalg import dense
from nearwise._distributed.cluster import connect
from nearwise._distributed.parquet import Folder, Piece
from nearwise._io.read import naming
from nearwise._io.table import Table
from nearwise._io.write import write_table
from nearwise._metric.cells import finite_numbers
from nearwise._metric.recipe import Gaps, Recipe


def fit(
    path: str,
    output: str,
    method: str,
    report: str | None,
    scheduler: str,
    task: Task,
    learning: Learning,
    files: Files,
    as_json: bool,
) -> None:
    """As `fit.run`. What each column is, its median and its categories come from a sample."""
    others = {"report": report, "labels": task.labels, "group": task.group}
    for flag, value in (others | {"pairs": task.pairs, "triplets": task.triplets}).items():
        if value is not None:
            raise ValueError(f"--{flag} does not work with --scheduler. Leave one of them out.")
    if output == "-" and as_json:
        raise ValueError("The metric and --json cannot share standard output. Give -o a file.")
    check_paths([path], [output])
    learners = make_learners([method], learning)
    ((method, learner),) = learners.items()
    if not learner._takes_dask:
        raise ValueError(f"{method} does not work with --scheduler. Use auto, sdml or ldm.")
    usual = USUAL_NAMES[:3] if task.label is None else ()
    options = reading(files, task.label, task.id, *split_names(task.categorical), *usual)
    with naming(path):
        folder = Folder(path, options)
    with unwind_first(), connect(scheduler):
        with naming(path), console.working("Sampling the folder"):
            sample = folder.sample()
        if len(sample) < folder.n_rows:
            sample = _recounted(sample)
            console.note(
                f"The columns' kinds, medians and categories come from {len(sample):,} of the "
                f"{folder.n_rows:,} rows, as do the counts below. Other categories count as the "
                "average row."
            )
        regression, optional = wants_quantity(learners), not learner._accepted()
        data = as_dataset(path, sample, task, regression=regression, optional=optional)
        check_suits(method, learner, data)
        recipe, target = data.source.recipe(), None
        if data.labels is not None and not optional:
            target = _Target(data.record["label"], data.regression, task.unlabeled)
        with naming(path):
            X, y, extra = _arrays(folder, recipe, target)
        started = time.perf_counter()
        with console.working(f"Fitting {method}"):
            learner.fit(X, y, **extra)
    seconds = time.perf_counter() - started
    metric = local.recorded(learner, learner.metric_._replace(recipe=recipe), data.record)
    save_metric(metric, output)
    if as_json:
        console.print_json(local.summary(metric, method, output, seconds))
        return
    if output != "-":
        print_leaderboard(metric)
    local.announce(metric, method, output, seconds, f"{X.shape[0]:,} rows")


def _recounted(sample: Table) -> Table:
    """Close the gaps that sampling leaves in a column that counts rows, so it passes for an id."""
    counters = {
        name: cells[0] + np.arange(len(cells))
        for name, cells in sample.columns.items()
        if cells.dtype.kind in "iu" and np.ptp(cells - sample.rows) == 0
    }
    return replace(sample, columns=sample.columns | counters)


@dataclass(frozen=True)
class _Target:
    """How workers read the label column."""

    column: str
    regression: bool
    markers: list[str] | None

    def known(self, table: Table) -> np.ndarray:
        texts = table.texts(self.column).tolist()
        blank = blank_labels(set(texts), self.markers)
        return np.array([text not in blank for text in texts])

    def survey(self, piece: Piece) -> tuple[int, set[str]]:
        """The number of labelled rows, and their classes."""
        table = piece.read(only=self.column)
        texts = table.texts(self.column)[self.known(table)]
        return len(texts), set() if self.regression else set(texts.tolist())

    def values(self, codes: dict[str, int], piece: Piece) -> np.ndarray:
        table = piece.read(only=self.column)
        known = self.known(table)
        texts = table.texts(self.column)[known]
        if self.regression:
            return finite_numbers(texts, self.column, decimal=table.decimal, rows=table.rows[known])
        return np.array([codes[text] for text in texts.tolist()], np.int64)


def _arrays(
    folder: Folder, recipe: Recipe, target: _Target | None
) -> tuple[Any, Any, dict[str, Any]]:
    """X, y and any unlabelled rows, as Dask arrays."""
    empty, sizes = np.empty((0, len(recipe.sources))), np.array([p.n_rows for p in folder.pieces])
    if target is None:
        return folder.array(partial(_encoded, recipe, None, True), sizes.tolist(), empty), None, {}
    counts, seen = zip(*folder.map(target.survey), strict=True)
    codes = {text: code for code, text in enumerate(sorted_classes(set().union(*seen)))}
    X = folder.array(partial(_encoded, recipe, target, True), counts, empty)
    kind = np.float64 if target.regression else np.int64
    y = folder.array(partial(target.values, codes), counts, np.empty(0, kind))
    if target.regression and not looks_continuous(y := y.compute()):
        y = y - y.min() + 0.5  # Whole numbers would pass for classes; a shift is harmless.
    if not (rest := sizes - counts).any():
        return X, y, {}
    unlabeled = folder.array(partial(_encoded, recipe, target, False), rest.tolist(), empty)
    return X, y, {"X_unlabeled": unlabeled}


def _encoded(recipe: Recipe, target: _Target | None, labelled: bool, piece: Piece) -> np.ndarray:
    table = piece.read()
    X = recipe.encode(table.columns, rows=table.rows, gaps=Gaps())
    wanted = None if target is None else target.known(table) == labelled
    return X if wanted is None or wanted.all() else X[wanted]


def transform(
    metric_path: str,
    path: str,
    output: str,
    roles: Roles,
    keep: list[str] | None,
    scheduler: str,
    files: Files,
    as_json: bool,
) -> None:
    """As `transform.run`, into a new folder of Parquet files in the same order of rows."""
    if output == "-":
        raise ValueError("With --scheduler the result is a Parquet folder. Name it with -o.")
    check_paths([metric_path, path], [])
    metric = load_metric(metric_path)
    new_matcher = partial(Matcher, metric, path, roles, files, *split_names(keep))
    names = [f"z{j + 1}" for j in range(metric.n_components)]

    def write(piece: Piece, name: str) -> tuple[Gaps, list[str]]:
        matcher, table = new_matcher(), piece.read()
        Z = dense(metric.transform(matcher.encode(table)))
        with naming(path):
            copied = [matcher.column("id", table), *columns_for("--keep", keep, table)]
        texts = {name: table.texts(name) for name in copied if name is not None}
        columns = side_by_side(texts, dict(zip(names, Z.T, strict=True)))
        write_table(name, [columns])
        return matcher._gaps, list(columns)

    overall = new_matcher()
    with naming(path):
        folder = Folder(path, overall._reading)
    with unwind_first(), connect(scheduler), console.working("Transforming"):
        results = folder.write(output, write)
    for gaps, _ in results:
        overall._gaps.missing += gaps.missing
        overall._gaps.unknown += gaps.unknown
        overall._gaps.example |= gaps.example
    overall.report()
    if as_json:
        console.print_json({"output": output, "rows": folder.n_rows, "columns": results[0][1]})
    else:
        console.message(f"Wrote {folder.n_rows:,} rows to the folder {output}.")
