"""``fit`` and ``transform`` with ``--scheduler``: the workers read the folder, not this process."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nearwise._cli import console
from nearwise._cli import fit as local
from nearwise._cli.dataset import columns_for, split_names
from nearwise._cli.describe import print_leaderboard
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.labels import USUAL_NAMES, blank_labels, read_labels, sorted_classes, usual_label
from nearwise._cli.matching import Matcher
from nearwise._cli.methods import make_learners, wants_quantity
from nearwise._cli.options import Files, Learning, Roles, Task
from nearwise._cli.paths import check_paths, load_metric, reading, save_metric
from nearwise._cli.results import side_by_side
from nearwise._distributed.cluster import connect
from nearwise._distributed.parquet import Folder, Piece
from nearwise._io.infer import find_features
from nearwise._io.read import naming
from nearwise._io.table import Table, column_for
from nearwise._io.write import write_table
from nearwise._labels import looks_continuous
from nearwise._linalg import dense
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
                console.note(
                    f"The columns' kinds, medians and categories come from {len(sample):,} of the "
                    f"{folder.n_rows:,} rows. Other categories count as the average row."
                )
            recipe, record = _recipe(sample, task, needs_label=bool(learner._accepted()))
            target = _target(sample, record["label"], task, wants_quantity(learners), learner)
            X, y, extra = _arrays(folder, recipe, target)
        started = time.perf_counter()
        with console.working(f"Fitting {method}"):
            learner.fit(X, y, **extra)
    seconds = time.perf_counter() - started
    if target is not None:
        record |= {"regression": target.regression, "unlabeled": task.unlabeled}
    metric = local.recorded(learner, learner.metric_._replace(recipe=recipe), record)
    save_metric(metric, output)
    if as_json:
        console.print_json(local.summary(metric, method, output, seconds))
        return
    if output != "-":
        print_leaderboard(metric)
    local.announce(metric, method, output, seconds, f"{X.shape[0]:,} rows")


def _recipe(sample: Table, task: Task, *, needs_label: bool) -> tuple[Recipe, dict[str, Any]]:
    label = None if task.label is None else column_for("--label", task.label, sample)
    id_column = None if task.id is None else column_for("--id", task.id, sample)
    taken = {label, id_column, *columns_for("--ignore", task.ignore, sample)}
    free = {name: cells for name, cells in sample.columns.items() if name not in taken}
    if (
        label is None
        and needs_label
        and (label := usual_label(replace(sample, columns=free))) is None
    ):
        raise ValueError("there is nothing to learn from. Name the column of classes with --label.")
    features = find_features(
        sample,
        [name for name in free if name != label],
        console.note,
        numeric=columns_for("--numeric", task.numeric, sample),
        categorical=columns_for("--categorical", task.categorical, sample),
    )
    id_column = id_column or next(iter(features.ids), None)
    return features.recipe(), {"id": id_column, "label": label, "columns": list(sample.columns)}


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


def _target(
    sample: Table, column: str | None, task: Task, regression: bool | None, learner: Any
) -> _Target | None:
    if column is None or not learner._accepted():
        return None
    if task.regression is None:
        task = replace(task, regression=regression)
    labelled = sample.take(_Target(column, False, task.unlabeled).known(sample))
    regression = read_labels(labelled, column, task).classes is None
    if ("targets" if regression else "labels") not in learner._accepted():
        kind = "a quantity. Use mlkr or --classes" if regression else "classes. Use --regression"
        raise ValueError(f"this method cannot learn from {kind}.")
    return _Target(column, regression, task.unlabeled)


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
    console.note(f"Rows without a label: {rest.sum():,} of {folder.n_rows:,}.")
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
    if output == "-" or as_json:
        raise ValueError("With --scheduler the result is a Parquet folder. Name it with -o.")
    check_paths([metric_path, path], [])
    metric = load_metric(metric_path)
    new_matcher = partial(Matcher, metric, path, roles, files, *split_names(keep))
    names = [f"z{j + 1}" for j in range(metric.n_components)]

    def write(piece: Piece, name: str) -> Gaps:
        matcher, table = new_matcher(), piece.read()
        Z = dense(metric.transform(matcher.encode(table)))
        with naming(path):
            copied = [matcher.column("id", table), *columns_for("--keep", keep, table)]
        texts = {name: table.texts(name) for name in copied if name is not None}
        write_table(name, [side_by_side(texts, dict(zip(names, Z.T, strict=True)))])
        return matcher._gaps

    overall = new_matcher()
    with naming(path):
        folder = Folder(path, overall._reading)
    with unwind_first(), connect(scheduler), console.working("Transforming"):
        for gaps in folder.write(output, write):
            overall._gaps.missing += gaps.missing
            overall._gaps.unknown += gaps.unknown
            overall._gaps.example |= gaps.example
    overall.report()
    console.message(f"Wrote {folder.n_rows:,} rows to the folder {output}.")
