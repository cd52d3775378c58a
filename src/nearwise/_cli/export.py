"""``nearwise export``."""

from pathlib import Path
from typing import Any

import numpy as np

from nearwise._cli import console
from nearwise._cli.dataset import row_ids
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.matching import Matcher
from nearwise._cli.options import Destination, Files, Roles
from nearwise._cli.paths import check_paths, load_metric
from nearwise._core.optional import require
from nearwise._metric.value import Metric
from nearwise.export import to_faiss, to_onnx, to_pgvector

# The flags that each kind of export needs, and the others that it takes.
_FLAGS = {
    "onnx": ({"output"}, {"double"}),
    "faiss": ({"output"}, {"index"}),
    "pgvector": ({"database", "table"}, {"schema", "exact", "replace"}),
}


def run(
    metric_path: str, path: str | None, to: Destination, roles: Roles, files: Files, as_json: bool
) -> None:
    """Write the metric, and perhaps rows under it, for another system."""
    kind = _kind(to, path)
    check_paths([metric_path, path], [to.output])
    metric = load_metric(metric_path)
    X = ids = None
    if path is not None:
        matcher = Matcher(metric, path, roles, files)
        table = matcher.whole()
        X, column = matcher.encode(table), matcher.column("id", table)
        matcher.report()
        ids = _faiss_ids(row_ids(table, column)) if kind == "faiss" else row_ids(table, column)
    with console.working(f"Exporting to {kind}"), unwind_first():
        if kind == "onnx":
            to_onnx(metric, to.output, dtype="float64" if to.double else "float32")
        elif kind == "faiss":
            to_faiss(metric, X, ids=ids, index=to.index or "Flat", path=to.output)
        else:
            _to_database(metric, X, ids, to)
    if kind != "pgvector" and metric._state.recipe is not None:
        console.note(
            f"The export takes {metric.n_features:,} numbers a row, already encoded and filled in. "
            "`nearwise inspect --json` gives the recipe."
        )
    place, count = to.output or to.table, 0 if ids is None else len(ids)
    console.message(f"Wrote the metric{f' and {count:,} rows' * bool(count)} to {place}.")
    if as_json:
        console.print_json({"format": kind, "output": place, "rows": count})


def _kind(to: Destination, path: str | None) -> str:
    kind = to.format or ("pgvector" if to.database else Path(to.output or "").suffix[1:].lower())
    if kind not in _FLAGS:
        raise ValueError("Say what to write: --to onnx, --to faiss or --to pgvector.")
    needed, optional = _FLAGS[kind]
    given = {name for name, value in vars(to).items() if value and name != "format"}
    if missing := needed - given:
        raise ValueError(f"An export to {kind} needs --{' and --'.join(sorted(missing))}.")
    if unused := given - needed - optional:
        raise ValueError(f"--{min(unused)} does not apply to {kind}. Leave it out.")
    if to.output == "-":
        raise ValueError("An export needs the name of a file for -o.")
    if kind == "onnx" and path is not None:
        raise ValueError("An ONNX graph holds no rows. Leave the data file out.")
    if kind == "pgvector" and path is None:
        raise ValueError("pgvector stores rows. Give their file after the metric.")
    return str(kind)


def _faiss_ids(ids: np.ndarray) -> np.ndarray:
    texts = [str(value) for value in ids.tolist()]
    if all(text.isdecimal() and len(text) < 19 and str(int(text)) == text for text in texts):
        return np.array([int(text) for text in texts])
    console.note("FAISS keeps only whole numbers as ids, so it gets the rows' places, from 1.")
    return np.arange(1, len(ids) + 1)


def _to_database(metric: Metric, X: Any, ids: Any, to: Destination) -> None:
    psycopg = require("psycopg", "pgvector")
    options = {"schema": to.schema, "approximate": not to.exact, "replace": to.replace}
    try:
        with psycopg.connect(to.database) as connection:
            to_pgvector(metric, X, connection, str(to.table), ids=ids, **options)  # type: ignore[arg-type]
    except psycopg.Error as error:
        raise ValueError(f"PostgreSQL: {error} Check --database.") from error
