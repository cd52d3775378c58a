"""Finding rows that would give away each other's labels: copies, and one patient's visits."""

import re
from functools import cached_property

import numpy as np
from scipy.stats import rankdata

from nearwise._core.copies import originals
from nearwise._core.messages import Message
from nearwise._core.nearest import nearest
from nearwise._core.notes import inform
from nearwise.tables._cells import Cells
from nearwise.tables._ids import may_name_things
from nearwise.tables._rows import Matrix, as_table
from nearwise.tables._schema import Column, Schema
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import is_missing, shown

# Postcodes and the like recur too, but new rows will mostly have known ones.
_FIXED_SET = re.compile("zip|post|code$", re.IGNORECASE)
# People are never a fixed set, however many rows each has.
_PEOPLE = re.compile(
    "patient|subject|participant|person|speaker|donor|student|customer|client|user", re.IGNORECASE
)
# Fewer groups than this can share their labels by chance. Half as many do for a column that is
# named as an id, which needs no such evidence.
_FEWEST_GROUPS = 10
# Groups this small are taken for individuals, of whom new ones keep coming. A few large groups
# are more often a fixed set, such as a chain's stores, for which a new one is the wrong test.
_SMALL_GROUP = 12
# If a group's labels agree only by chance, this many pairs are expected to differ. Next to none
# then do in about five columns of a million, so even a very wide table raises no false alarm.
_FEWEST_CHANCE_DIFFERENCES = 15
# Intraclass correlations. Ordinary categories, such as districts, reach the lower one too, so it
# counts only for groups that the other columns give away.
_SAME_LABEL, _RELATED_LABELS = 0.9, 0.3
# Groups are given away if this share of rows lie nearest to one of their own. A lower share would
# take species, whose members merely resemble each other, for individuals.
_RECOGNISABLE = 0.8
# The search for each row's nearest other is made for so many rows. A leak shows in far fewer.
_MOST_SEARCHED = 1000


class Leaks:
    """What must stay together in a fold, among some rows and their labels."""

    def __init__(self, rows: Table | Matrix, target: Target) -> None:
        self._rows, self._target = rows, target

    @cached_property
    def _schema(self) -> Schema:
        # The fit will say what it makes of the columns, so these notes are not passed on.
        return Schema.infer(self._rows)[0] if isinstance(self._rows, Table) else Schema()

    @cached_property
    def originals(self) -> np.ndarray:
        """For each labelled row, the position of the first row that it is a copy of, or its own."""
        if isinstance(self._rows, Matrix):
            values = self._rows.values
        else:
            # Numbers that are equal where cells are. A copy may have an id of its own.
            ids, frame = set(self._schema.named("id")), self._rows.frame
            columns = [column for column in frame if column.name not in ids] or list(frame)
            values = np.column_stack([each.hash().rank("dense").to_numpy() for each in columns])
        return originals(values, self._target.values, self._target.known)[self._target.known]

    @cached_property
    def _cases(self) -> np.ndarray:
        """The labelled rows, less copies, which would make every column look like a group."""
        return np.unique(self.originals)

    @cached_property
    def _labels(self) -> np.ndarray:
        """The cases' classes, or the ranks of their quantities, which no wild value can sway."""
        values = self._target.values[self._cases]
        return rankdata(values) if self._target.regression else values

    def groups(self, n_folds: int) -> tuple[str, np.ndarray] | None:
        """The column whose recurring values could leak, if any, and each row's group by it.

        Of several, it is the one within whose groups the labels agree best. A name such as an id's
        settles a close call, since a patient's age or weight recurs with the patient.
        """
        if not isinstance(self._rows, Table):
            return None
        found, large = [], []
        for column in self._schema.columns:
            is_named = may_name_things(column.name) and not _FIXED_SET.search(column.name)
            if (groups := self._recurring(self._rows, column, n_folds, is_named)) is None:
                continue
            if (agreement := self._leak(column, groups[self._cases], is_named)) is not None:
                found.append((agreement + 0.1 * is_named, column.name, groups))
            elif is_named:
                large.append(column.name)
        if found:
            return max(found, key=lambda each: each[0])[1:]
        if large:
            text = (
                "The scores are for known values of {name}. For new ones, name it with {groups=}."
            )
            inform(Message(text, name=shown(large[0])))
        return None

    def _recurring(
        self, table: Table, column: Column, n_folds: int, is_named: bool
    ) -> np.ndarray | None:
        """Each row's group by a column, if its values could name things that recur."""
        series = table.frame[column.name]
        if not is_named and column.kind not in ("category", "number", "text"):
            return None
        if series.dtype.is_nested() or (series.dtype.is_float() and (series % 1 > 0).any()):
            return None
        if not n_folds <= series.n_unique() <= 0.9 * len(table):
            return None
        texts, groups = Cells(table, column.name).distinct
        # Rows whose cell is blank have nothing in common, so each is a group of its own.
        blank = np.array([is_missing(text) for text in texts])[groups]
        groups = np.where(blank, len(texts) + np.arange(len(groups)), groups)
        sizes = np.bincount(groups[self._cases])
        enough = np.count_nonzero(sizes > 1) >= max(n_folds, _FEWEST_GROUPS // (1 + is_named))
        # A value that most rows share is a default or a zero count, and names nobody.
        return groups if enough and sizes.max() <= len(self._cases) / 3 else None

    def _leak(self, column: Column, groups: np.ndarray, is_named: bool) -> float | None:
        """How well labels agree within these groups of the cases, or None if they do not leak.

        The agreement is an intraclass correlation: 1 if a group has one label, 0 as by chance.
        """
        # Within a group the order is random, so that a table sorted by its label shows nothing.
        key = self._numbers(column) if column.kind == "number" else groups
        order = np.lexsort((np.random.default_rng(0).random(len(groups)), groups, key))
        labels, within = self._labels[order], np.diff(groups[order]) == 0
        n_groups = len(groups) - within.sum()
        if self._target.regression:
            gaps, chance = np.diff(labels) ** 2 / (2 * labels.var() or 1), 1.0
        else:
            shares = np.bincount(labels) / len(labels)
            gaps, chance = np.diff(labels) != 0, 1 - float(shares @ shares)
        agreement = 1 - gaps[within].mean() / (chance or 1)
        has_one_label = agreement > _SAME_LABEL
        if has_one_label and not self._target.regression and n_groups <= 2 * len(set(labels)):
            return None  # The column spells out the class, which new groups could never test.
        are_individuals = len(groups) / n_groups <= max(_SMALL_GROUP, n_groups / 2)
        if is_named:
            leaks = are_individuals or _PEOPLE.search(column.name) or self._are_recognised(groups)
        elif not are_individuals or within.sum() * chance < _FEWEST_CHANCE_DIFFERENCES:
            leaks = False
        elif column.kind == "number":
            # Labels follow a measurement smoothly, but they jump from one name to the next.
            leaks = has_one_label and gaps[~within].mean() > chance / 2
        else:
            leaks = has_one_label or (agreement > _RELATED_LABELS and self._are_recognised(groups))
        return float(agreement) if leaks else None

    def _numbers(self, column: Column) -> np.ndarray:
        """The cases' values in a column of numbers, with the blanks after all others."""
        values = self._schema.read(as_table(self._rows), column.name)[0]
        return values.cast(float).fill_null(np.inf).to_numpy()[self._cases]

    def _are_recognised(self, groups: np.ndarray) -> bool:
        """Whether most cases' nearest other, by the measured columns, is of their own group."""
        if self._nearest is None:
            return False
        asked, found = self._nearest
        return bool(np.mean(groups[asked] == groups[found]) > _RECOGNISABLE)

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray] | None:
        columns = [c for c in self._schema.columns if c.kind == "number" and c.role == "feature"]
        if not columns:
            return None
        # Ranks put all columns on one scale, whatever their units and wild values.
        ranks = np.column_stack([rankdata(self._numbers(column)) for column in columns])
        asked = np.random.default_rng(0).permutation(len(ranks))[:_MOST_SEARCHED]
        exclude = asked, np.arange(len(ranks))
        return asked, nearest(ranks[asked], ranks, 1, exclude=exclude).indices[:, 0]
