"""Flags that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import typer

METHODS = {
    "auto": "AutoMetric",
    "sdml": "SDML",
    "sdml-cv": "SDMLCV",
    "ldm": "LDM",
    "pgdm": "PGDM",
    "lmnn": "LMNN",
    "itml": "ITML",
    "nca": "NCA",
    "mlkr": "MLKR",
    "mmc": "MMC",
    "lfda": "LFDA",
    "rca": "RCA",
    "lsml": "LSML",
    "scml": "SCML",
    "covariance": "Covariance",
    "dmlmj": "DMLMJ",
    "adapter": "EmbeddingAdapter",
}

METHOD_HELP = f"{', '.join(METHODS)}; or, unlearned, euclidean, standardised, cosine."

COLUMNS, LEARNING, PG = "Columns", "Learning", "pgvector"
FILES = "Reading files (worked out unless given)"


def flag(names: str, value: str, text: str, panel: str | None = None, **more: Any) -> Any:
    """A Typer option. `value` is what the help calls its value, and is empty for a switch."""
    return typer.Option(
        *names.split(), metavar=value or " ", help=text, rich_help_panel=panel, **more
    )


def argument(name: str, text: str) -> Any:
    """A Typer argument."""
    return typer.Argument(metavar=name, help=text, show_default=False)


Text = str | None
Texts = list[str] | None
MetricFile = Annotated[str, argument("METRIC", "A file that `nearwise fit` wrote.")]
DataFile = Annotated[
    str, argument("DATA", "CSV, TSV, xlsx, Parquet, NPY, NPZ, ARFF or svmlight; - is a pipe.")
]
Json = Annotated[bool, flag("--json", "", "Give the result as JSON.")]
Seed = Annotated[int, flag("--seed", "N", "Seed of every random choice.", min=0)]
Output = Annotated[
    str,
    flag("--output -o", "FILE", "A .csv, .tsv, .xlsx, .parquet, .npy or .json file; - prints CSV."),
]
Report = Annotated[Text, flag("--report", "FILE", "Write an HTML page of scores and plots.")]
Method = Annotated[
    Text, flag("--method -m", "NAME", f"By default auto. One of: {METHOD_HELP}", LEARNING)
]
Scheduler = Annotated[
    Text,
    flag(
        "--scheduler", "WHERE", "Work on a Parquet folder with Dask: an address, local or threads."
    ),
]
Id = Annotated[Text, flag("--id", "COLUMN", "The column that names the rows.", COLUMNS)]
Ignore = Annotated[Texts, flag("--ignore", "COLUMNS", "Columns to leave out: a,b,c.", COLUMNS)]


class Mark(StrEnum):
    """A decimal mark."""

    point = "point"
    comma = "comma"


@dataclass
class Files:
    """How to read the data."""

    separator: Annotated[Text, flag("--separator", "CHAR", "Such as ';' or tab.", FILES)] = None
    decimal: Annotated[
        Mark | None, flag("--decimal", "point|comma", "The decimal mark.", FILES)
    ] = None
    encoding: Annotated[Text, flag("--encoding", "NAME", "Such as cp1250.", FILES)] = None
    header: Annotated[
        bool | None, flag("--header/--no-header", "", "Whether the columns are named.", FILES)
    ] = None
    skip: Annotated[
        int, flag("--skip", "N", "Lines above the table.", FILES, min=0, show_default=False)
    ] = 0
    sheet: Annotated[
        Text, flag("--sheet", "NAME", "The workbook's sheet, or the NPZ file's array.", FILES)
    ] = None
    pad: Annotated[bool, flag("--pad", "", "Complete short rows with empty cells.", FILES)] = False


@dataclass
class Roles:
    """Which columns label and name the rows."""

    label: Annotated[
        Text,
        flag("--label -l", "COLUMN", "The class or target: a name, a position or 'last'.", COLUMNS),
    ] = None
    labels: Annotated[
        Text, flag("--labels", "FILE", "Take the labels, row by row, from this file.", COLUMNS)
    ] = None
    regression: Annotated[
        bool | None,
        flag("--regression/--classes", "", "Whether the label is a quantity.", COLUMNS),
    ] = None
    unlabeled: Annotated[
        Texts,
        flag("--unlabeled", "TEXT", "A label that means none. By default NA, ? and such.", COLUMNS),
    ] = None
    id: Id = None
    ignore: Ignore = None


@dataclass
class Task(Roles):
    """Everything that says what to learn from."""

    group: Annotated[
        Text, flag("--group", "COLUMN", "Keep each group's rows in one fold.", COLUMNS)
    ] = None
    categorical: Annotated[
        Texts, flag("--categorical", "COLUMNS", "Read these as categories.", COLUMNS)
    ] = None
    numeric: Annotated[Texts, flag("--numeric", "COLUMNS", "Read these as numbers.", COLUMNS)] = (
        None
    )
    pairs: Annotated[
        Text, flag("--pairs", "FILE", "Learn from rows of: id, id, alike (1 or 0).", COLUMNS)
    ] = None
    triplets: Annotated[
        Text, flag("--triplets", "FILE", "Learn from rows of ids: anchor, near, far.", COLUMNS)
    ] = None


@dataclass
class Learning:
    """The learner's settings."""

    components: Annotated[
        int | None, flag("--components", "N", "Dimensions of the learned space.", LEARNING, min=1)
    ] = None
    time_budget: Annotated[
        float | None, flag("--time-budget", "SECONDS", "For each fit of auto.", LEARNING)
    ] = None
    settings: Annotated[
        Texts, flag("--set", "NAME=VALUE", "Any of the learner's parameters; repeatable.", LEARNING)
    ] = None
    jobs: Annotated[int | None, flag("--jobs", "N", "Threads. By default, all.", LEARNING)] = None
    seed: Seed = 0


@dataclass
class Scoring:
    """How to cross-validate."""

    folds: Annotated[int, flag("--folds", "N", "Folds of cross-validation.", min=2)] = 5
    neighbors: Annotated[int, flag("--neighbors -k", "N", "Neighbours that vote.", min=1)] = 3


class Format(StrEnum):
    """A kind of export."""

    onnx = "onnx"
    faiss = "faiss"
    pgvector = "pgvector"


@dataclass
class Destination:
    """Where an export goes."""

    format: Annotated[
        Format | None, flag("--to", "FORMAT", "onnx, faiss or pgvector. By default, as -o ends.")
    ] = None
    output: Annotated[Text, flag("--output -o", "FILE", "An .onnx or .faiss file.")] = None
    double: Annotated[bool, flag("--double", "", "Use float64, not float32.", "ONNX")] = False
    index: Annotated[Text, flag("--index", "SPEC", "Flat, HNSW32, IVF256,PQ16...", "FAISS")] = None
    database: Annotated[Text, flag("--database", "URL", "The connection string.", PG)] = None
    table: Annotated[Text, flag("--table", "NAME", "The table to create.", PG)] = None
    schema: Annotated[Text, flag("--schema", "NAME", "The table's schema.", PG)] = None
    exact: Annotated[bool, flag("--exact", "", "Build no HNSW index.", PG)] = False
    replace: Annotated[bool, flag("--replace", "", "Replace an earlier export.", PG)] = False


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as a flag of its own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]]
        )
    ]

    @functools.wraps(command)
    def call(**values: Any) -> None:
        made: dict[str, Any] = {}
        for name, group in groups.items():
            fields = inspect.signature(group).parameters
            made[name] = group(**{field: values.pop(field) for field in fields})
        command(**values, **made)

    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return call
