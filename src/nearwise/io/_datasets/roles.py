"""What a caller says a file's columns are for, and finding the columns that are meant."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import inform
from nearwise.io._errors import naming
from nearwise.io._options import as_names
from nearwise.io._read import read_table
from nearwise.tables._cells import Cells
from nearwise.tables._names import locate, require_column
from nearwise.tables._table import Table
from nearwise.tables._target import Target, read_target
from nearwise.tables._text import listed, shown
from nearwise.tables.kinds import KINDS

USUAL_LABELS = ("label", "class", "target")


@dataclass(frozen=True)
class Roles:
    """The arguments of `read_dataset` that are about columns and supervision."""

    label: str | None = None
    labels: Any = None
    regression: bool | None = None
    unlabeled: Collection[str] | None = None
    id: str | None = None
    group: str | None = None
    pairs: Any = None
    triplets: Any = None
    ignore: Collection[str] = ()
    keep: Collection[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    text_model: Any = None
    image_model: Any = None

    def __post_init__(self) -> None:
        if self.pairs is not None and self.triplets is not None:
            raise ValueError(Message("Give {pairs=} or {triplets=}, not both."))
        if self.has_tuples and (self.label is not None or self.labels is not None):
            raise ValueError(
                Message("Learn from labels or from tuples. Pass the label column to {ignore=}.")
            )

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> tuple["Roles", dict[str, Any]]:
        """The roles among some options, and the other options, which are for `read_table`."""
        names = {each.name for each in fields(cls)}
        given = {name: options[name] for name in names if options.get(name) is not None}
        for name in given.keys() & {"ignore", "keep", "unlabeled"}:
            given[name] = as_names(given[name])
        return cls(**given), {name: value for name, value in options.items() if name not in names}

    @property
    def has_tuples(self) -> bool:
        """Whether the supervision is pairs or triplets."""
        return self.pairs is not None or self.triplets is not None

    @property
    def label_column(self) -> str | None:
        """`label`, unless it names a column of the file `labels`."""
        return self.label if self.labels is None else None

    def as_typed(self) -> list[str]:
        """The columns whose cells a reader must not turn into numbers."""
        texts = [
            name for name, kind in self.kinds.items() if kind in KINDS and KINDS[kind].reads_text
        ]
        labels = USUAL_LABELS if self.label is None else [self.label]
        names = [*labels, self.id, self.group, *self.keep, *texts]
        # Until the header is read, "a,b" could be one name or two.
        return [part for name in names if name for part in (name, *str(name).split(","))]

    def reach_into(self, table: Table) -> bool:
        """Whether they name columns that can only be inside the table's dense matrix."""
        named = self.label_column or self.id or self.group or self.ignore or self.keep
        inside = bool(self.kinds or self.weights or (named and not table.columns))
        return inside and isinstance(table.matrix, np.ndarray)

    def resolved(self, names: list[str]) -> "Roles":
        """The same roles, with each column under the exact name that it has among `names`."""

        def one(argument: str, wanted: str | None) -> str | None:
            return None if wanted is None else require_column(argument, wanted, names)

        def several(argument: str, wanted: Any) -> list[str]:
            # "a,b" names two columns, unless a column has that very name.
            parts = [wanted] if locate(wanted, names) else filter(None, str(wanted).split(","))
            return [require_column(argument, part, names) for part in parts]

        roles = replace(
            self,
            label=one("label", self.label) if self.labels is None else self.label,
            id=one("id", self.id),
            group=one("group", self.group),
            keep=[name for each in self.keep for name in several("keep", each)],
            ignore=[name for each in self.ignore for name in several("ignore", each)],
            kinds={n: kind for each, kind in self.kinds.items() for n in several("kinds", each)},
            weights={n: w for each, w in self.weights.items() for n in several("weights", each)},
        )
        if roles.label_column is not None and roles.label_column in (roles.id, *roles.ignore):
            raise ValueError(
                Message(
                    "column {name} is the label, so not for {id=} or {ignore=}.",
                    name=shown(roles.label),
                )
            )
        return roles


def usual_label(table: Table, taken: Collection[str | None] = ()) -> str | None:
    """The column that is the label by convention. Only beside a matrix is that one called y."""
    free = [name for name in table.columns if name not in taken]
    usual = USUAL_LABELS if table.matrix is None else (*USUAL_LABELS, "y")
    name = next(filter(None, (locate(name, free) for name in usual)), None)
    if name is not None and table.matrix is None:
        inform(
            Message(
                "Column {name} is taken as the label; {label=} names another.", name=shown(name)
            )
        )
    return name


def file_column(table: Table) -> str | None:
    """The column of file names, if the table is a folder of pictures or texts."""
    return "file" if table.columns[:2] in (["file", "picture"], ["file", "text"]) else None


def target_from_file(roles: Roles, n_rows: int) -> Target:
    """The labels of a second file, one for each row of the first."""
    table = read_table(roles.labels, text=[roles.label] if roles.label else [*USUAL_LABELS, "y"])
    table = table if table.columns else table.as_columns()
    with naming(roles.labels):
        names = table.columns
        column = require_column("label", roles.label, names) if roles.label else usual_label(table)
        if column is None and len(names) > 1:
            raise ValueError(
                Message("choose the label among {names} with {label=}.", names=listed(names))
            )
        is_one_short = table.shape == (n_rows - 1, 1)
        if is_one_short and table.source.has_header and not roles.label:
            # In a bare list of words, the first one was taken for a header.
            table, column = read_table(roles.labels, header=False, text=["1"]), None
        if len(table) != n_rows:
            raise ValueError(
                f"there are {len(table):,} labels for {n_rows:,} rows. Give one a row."
            )
        cells = Cells(table, column or table.columns[0])
        return read_target(cells, roles.regression, roles.unlabeled)
