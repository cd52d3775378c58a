"""``nearwise export``."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import read
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.options import Text, flag
from nearwise._cli.paths import check_paths, load_metric

PG = "pgvector"
# The flags that each kind of export needs, and the others that it takes.
_FLAGS = {
    "onnx": ({"output"}, {"double", "encode"}),
    "faiss": ({"output"}, {"index", "transformed"}),
    "pgvector": ({"database", "table"}, {"schema", "exact", "replace"}),
}


class ExportFormat(StrEnum):
    """A kind of export."""

    onnx = "onnx"
    faiss = "faiss"
    pgvector = "pgvector"


@dataclass
class Destination:
    """Where an export goes."""

    format: Annotated[
        ExportFormat | None,
        flag("--to", "FORMAT", "onnx, faiss or pgvector. By default, as -o ends."),
    ] = None
    output: Annotated[Text, flag("--output -o", "FILE", "An .onnx or .faiss file.")] = None
    double: Annotated[bool, flag("--double", "", "Use float64, not float32.", "ONNX")] = False
    encode: Annotated[bool, flag("--encode", "", "Take each column as it is.", "ONNX")] = False
    index: Annotated[Text, flag("--index", "SPEC", "Flat, HNSW32, IVF256,PQ16...", "FAISS")] = None
    transformed: Annotated[
        bool, flag("--transformed", "", "Take rows that the metric has transformed.", "FAISS")
    ] = False
    database: Annotated[Text, flag("--database", "URL", "The connection string.", PG)] = None
    table: Annotated[Text, flag("--table", "NAME", "The table to create.", PG)] = None
    schema: Annotated[Text, flag("--schema", "NAME", "The table's schema.", PG)] = None
    exact: Annotated[bool, flag("--exact", "", "Build no HNSW index.", PG)] = False
    replace: Annotated[bool, flag("--replace", "", "Replace an earlier export.", PG)] = False


@command(
    "export plants.metric --encode -o plants.onnx",
    "export plants.metric plants.csv --index HNSW32 -o plants.faiss",
    "export plants.metric plants.csv --database postgresql:///garden --table plants",
)
def export(
    metric: o.MetricFile,
    data: Annotated[Text, o.argument("DATA", "Rows for the FAISS index or the table.")] = None,
    *,
    to: Destination,
    id: o.Id = None,
    ignore: o.Ignore = None,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Take a metric to ONNX, FAISS or PostgreSQL's pgvector."""
    kind = _kind(to, data)
    check_paths([metric, data], [to.output])
    loaded, X, ids = load_metric(metric), None, None
    if data is not None:
        rows = read(data, files, metric=loaded, id=id, ignore=ignore)
        X, ids = rows.X, rows.ids.tolist()
    elif id or ignore:
        console.note("--id and --ignore have no effect without a file of rows.")
    with console.working(f"Exporting to {kind}"), unwind_first():
        if kind == "onnx":
            dtype = "float64" if to.double else "float32"
            nw.export.to_onnx(loaded, to.output, dtype=dtype, encode=to.encode)
        elif kind == "faiss":
            numbers = None if ids is None else _whole_numbers(ids)
            nw.export.to_faiss(
                loaded,
                X,
                ids=numbers,
                index=to.index or "Flat",
                path=to.output,
                transformed=to.transformed,
            )
        else:
            _to_database(loaded, rows, to)
    is_mixed = loaded.encoder is not None and set(loaded.encoder.kinds_.values()) != {"number"}
    if is_mixed and kind != "pgvector" and not (to.encode or to.transformed):
        other_way = " With --encode it takes the columns themselves." if kind == "onnx" else ""
        console.note(
            f"The export takes the {loaded.n_features:,} features of a row that Metric.encode "
            f"gives.{other_way}"
        )
    place, count = to.output or to.table, 0 if ids is None else len(ids)
    console.message(f"Wrote the metric{f' and {count:,} rows' if count else ''} to {place}.")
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


def _whole_numbers(ids: list[Any]) -> list[int]:
    texts = list(map(str, ids))
    # An id such as 007 becomes 7, unless another id would too.
    numbers = [int(text) for text in texts if text.isdecimal() and len(text) < 19]
    if len(set(numbers)) == len(texts):
        return numbers
    console.note("FAISS keeps only whole numbers as ids, so it gets the rows' places, from 1.")
    return list(range(1, len(ids) + 1))


def _to_database(metric: "nw.Metric", rows: "nw.io.Dataset", to: Destination) -> None:
    try:
        import psycopg
    except ImportError as error:
        remedy = 'In the nearwise folder, run: pip install ".[pgvector]"'
        raise ImportError(f"This needs psycopg ({error}). {remedy}") from error
    options: dict[str, Any] = {
        "schema": to.schema,
        "approximate": not to.exact,
        "replace": to.replace,
    }
    try:
        with psycopg.connect(str(to.database)) as connection:
            nw.export.to_pgvector(
                metric, rows.X, connection, str(to.table), ids=rows.ids.tolist(), **options
            )
    except psycopg.Error as error:
        raise ValueError(f"PostgreSQL: {error} Check --database.") from error
