"""Flags that several commands share."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

# Learners are named here and not imported, since --help must not wait for NumPy to load.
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

UNLEARNED = ("euclidean", "standardised", "cosine")
METHOD_HELP = f"{', '.join(METHODS)}; or, unlearned, {', '.join(UNLEARNED)}."

# The headings under which the help groups flags.
COLUMNS, LEARNING, SEARCH = "Columns", "Learning", "Tuning a search"
FILES = "Reading files (worked out unless given)"


FLAG_OF_ARGUMENT = {"columns": "--match"}
"""For each argument of the library that the command can set, its flag. `flag` fills this in."""


def flag(
    names: str, value: str, text: str, panel: str | None = None, *, sets: str = "", **more: Any
) -> Any:
    """A Typer option. `value` is what the help calls its value, and is empty for a switch.

    `sets` is the library's argument that the flag stands for, where the two are named differently.
    Spaces separate several.
    A message that names that argument is then shown with this flag.
    """
    long_name = names.split()[0]
    own_name = long_name.partition("/")[0].removeprefix("--").replace("-", "_")
    FLAG_OF_ARGUMENT.update(dict.fromkeys(sets.split() or [own_name], long_name))
    # Typer shows <bool> after a switch unless it is given some other word, so it gets a space.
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
    str,
    argument(
        "DATA",
        "CSV, TSV, xlsx, Parquet, JSON Lines, NPY, NPZ, ARFF or svmlight; a folder of pictures or "
        "texts; or - for a pipe.",
    ),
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
        "--scheduler",
        "WHERE",
        "Work on a Parquet folder with Dask: an address, local or threads.",
        sets="distributed",
    ),
]
Id = Annotated[Text, flag("--id", "COLUMN", "The column that names the rows.", COLUMNS)]
Ignore = Annotated[Texts, flag("--ignore", "COLUMNS", "Columns to leave out: a,b,c.", COLUMNS)]
_KINDS = (
    "Read as number, category, boolean, date, dmy, mdy, time, duration, place, text or picture. "
    "Repeatable."
)


class DecimalMark(StrEnum):
    """Typer offers the members of an enum as a flag's choices."""

    point = "point"
    comma = "comma"


@dataclass
class Files:
    """How to read the data."""

    separator: Annotated[Text, flag("--separator", "CHAR", "Such as ';' or tab.", FILES)] = None
    decimal: Annotated[
        DecimalMark | None, flag("--decimal", "point|comma", "The decimal mark.", FILES)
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

    def arguments(self) -> dict[str, Any]:
        """As `read_table` takes them."""
        return vars(self) | {"decimal": {None: None, "point": ".", "comma": ","}[self.decimal]}


@dataclass
class Shaping:
    """How columns become features."""

    kind: Annotated[Texts, flag("--kind", "COLUMNS=KIND", _KINDS, COLUMNS, sets="kinds")] = None
    weight: Annotated[
        Texts,
        flag(
            "--weight",
            "COLUMNS=N",
            "Make them count N times as much. Repeatable.",
            COLUMNS,
            sets="weights",
        ),
    ] = None
    text_model: Annotated[
        Text, flag("--text-model", "NAME", "Embed text with this hub model or folder.", COLUMNS)
    ] = None
    image_model: Annotated[
        Text,
        flag("--image-model", "NAME", "Embed pictures with this hub model or folder.", COLUMNS),
    ] = None

    def shaping(self) -> dict[str, Any]:
        """As `read_dataset` takes them."""
        return {
            "kinds": kinds_of(self.kind),
            "weights": _weights_of(self.weight),
            "text_model": self.text_model,
            "image_model": self.image_model,
        }

    def shapes_columns(self) -> bool:
        """Whether any of these flags was given."""
        return any(self.shaping().values())


@dataclass
class LabelledFlags(Shaping):
    """What to learn from a file of labelled rows."""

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
    group: Annotated[
        Text,
        flag(
            "--group",
            "COLUMN",
            "Never score a row by others of its group.",
            COLUMNS,
            sets="group groups",
        ),
    ] = None

    def arguments(self) -> dict[str, Any]:
        """As `read_dataset` takes them."""
        roles = ("label", "labels", "regression", "unlabeled", "id", "ignore", "group")
        return {name: getattr(self, name) for name in roles} | self.shaping()


@dataclass
class TrainingFlags(LabelledFlags):
    """What to learn a metric from: labels, or else pairs or triplets."""

    pairs: Annotated[
        Text, flag("--pairs", "FILE", "Learn from rows of: id, id, alike (1 or 0).", COLUMNS)
    ] = None
    triplets: Annotated[
        Text, flag("--triplets", "FILE", "Learn from rows of ids: anchor, near, far.", COLUMNS)
    ] = None

    def paths(self) -> list[str | None]:
        """The files of supervision."""
        return [self.labels, self.pairs, self.triplets]

    def for_methods(self, methods: Collection[str]) -> "TrainingFlags":
        """These flags, for methods of which one may learn only from a quantity."""
        # MLKR is that method. Without this, a label with few values would be read as classes.
        unsaid = self.regression is None and "mlkr" in methods
        return replace(self, regression=True) if unsaid else self

    def arguments(self) -> dict[str, Any]:
        """As `read_dataset` takes them."""
        return super().arguments() | {"pairs": self.pairs, "triplets": self.triplets}


def kinds_of(given: Texts) -> dict[str, str]:
    """The values of --kind, by column."""
    return {name: kind.lower() for name, kind in _by_column("--kind", "zip=category", given)}


def _weights_of(given: Texts) -> dict[str, float]:
    """The values of --weight, by column."""
    weights = {}
    for name, text in _by_column("--weight", "area=2", given):
        try:
            weights[name] = float(text)
        except ValueError:
            raise ValueError(f"--weight takes a number, as in area=2; got {text!r}.") from None
    return weights


def _by_column(name: str, example: str, given: Texts) -> list[tuple[str, str]]:
    """The columns and the value of each COLUMNS=VALUE. A column's name may itself hold "="."""
    parts = [text.rpartition("=") for text in given or []]
    if bad := ["".join(part) for part in parts if not part[0].strip()]:
        raise ValueError(f"{name} takes COLUMNS=VALUE, such as {example}; got {bad[0]!r}.")
    return [(columns.strip(), value.strip()) for columns, _, value in parts]


@dataclass
class JudgedFlags:
    """The files that go with a file of documents."""

    queries: Annotated[
        Text, flag("--queries", "FILE", "Queries; the data is then the documents.", SEARCH)
    ] = None
    judgements: Annotated[
        Text,
        flag("--judgements --qrels", "FILE", "Rows of: query, document, grade.", SEARCH),
    ] = None

    def applies_to(self, data: str) -> bool:
        """Whether the data is documents, as these flags or a folder in BEIR's layout say."""
        return bool(self.queries or self.judgements or any(Path(data).glob("corpus.jsonl*")))


@dataclass
class Learning:
    """The learner's settings."""

    components: Annotated[
        int | None,
        flag(
            "--components",
            "N",
            "Dimensions of the learned space.",
            LEARNING,
            sets="n_components",
            min=1,
        ),
    ] = None
    time_budget: Annotated[
        float | None, flag("--time-budget", "SECONDS", "For each fit of auto.", LEARNING)
    ] = None
    nonlinear: Annotated[
        bool,
        flag("--nonlinear/--linear", "", "Let auto bend the space where that helps.", LEARNING),
    ] = False
    settings: Annotated[
        Texts, flag("--set", "NAME=VALUE", "Any of the learner's parameters; repeatable.", LEARNING)
    ] = None
    jobs: Annotated[
        int | None, flag("--jobs", "N", "Threads. By default, all.", LEARNING, sets="n_jobs")
    ] = None
    seed: Seed = 0

    def sets_parameters(self) -> bool:
        """Whether any flag changes what is learned."""
        return bool(self.parameters() or self.settings)

    def parameters(self) -> dict[str, Any]:
        """The learner's parameters that have a flag of their own, where one was given."""
        given = {"n_components": self.components, "time_budget": self.time_budget}
        given["linear"] = False if self.nonlinear else None
        return {name: value for name, value in given.items() if value is not None}


@dataclass
class Scoring:
    """How to cross-validate."""

    folds: Annotated[int, flag("--folds", "N", "Folds of cross-validation.", min=2)] = 5
    neighbors: Annotated[int, flag("--neighbors -k", "N", "Neighbours that vote.", min=1)] = 3
