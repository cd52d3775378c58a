"""Reading a file as the features of a saved metric."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._cli import console
from nearwise._cli.dataset import columns_for, read_all, with_columns
from nearwise._cli.labels import USUAL_NAMES
from nearwise._cli.options import Files, Roles
from nearwise._cli.paths import reading
from nearwise._io.columns import typed_columns
from nearwise._io.infer import counted
from nearwise._io.read import display_name, naming, read_chunks
from nearwise._io.table import Reading, Table, check_matrix, column_for, numbered, widened
from nearwise._metric.cells import as_text, listed, name_key, shown
from nearwise._metric.recipe import CategoryColumn, Gaps, NumberColumn, Recipe, find_columns
from nearwise._metric.value import Metric


class Matcher:
    """Finds a metric's columns in one file, and remembers what it had to fill in."""

    def __init__(
        self, metric: Metric, path: str, roles: Roles, files: Files, *text: str | None
    ) -> None:
        self.metric, self.path, self.roles = metric, path, roles
        saved = metric.info.get("table")
        self._saved = saved if isinstance(saved, dict) else {}
        self._recipe: Recipe | None = metric._state.recipe
        self._gaps, self._beyond = Gaps(), 0
        steps = self._recipe.steps if self._recipe else ()
        typed = [step.name for step in steps if isinstance(step, CategoryColumn)]
        typed += [roles.id or self.saved("id", str), roles.label or self.saved("label", str)]
        expected = self._recipe.columns if self._recipe else metric.feature_names or ()
        self._reading: Reading = reading(files, *typed, *text, expected=expected)

    def saved(self, key: str, kind: type) -> Any:
        """What `nearwise fit` recorded about its own file, or None."""
        value = self._saved.get(key)
        return value if isinstance(value, kind) else None

    def roles_for(self, label: str | None) -> Any:
        """The flags, completed by how the fit read its label if this is the same column."""
        roles = self.roles
        if label is None or name_key(label) != name_key(self.saved("label", str)):
            return roles
        regression = (
            self.saved("regression", bool) if roles.regression is None else roles.regression
        )
        saved = self.saved("unlabeled", list)
        return replace(roles, regression=regression, unlabeled=roles.unlabeled or saved)

    def chunks(self) -> Iterator[Table]:
        """The file in pieces."""
        for chunk in read_chunks(self.path, self._reading):
            yield self._named(chunk)

    def whole(self) -> Table:
        """The file at once."""
        return self._named(read_all(self.path, self._reading))

    def column(self, role: str, table: Table) -> str | None:
        """The "id" or "label" column: the flag's, or else the training file's if it is here."""
        names = list(table.columns)
        if role == "label" and self.roles.labels:
            return None
        if given := getattr(self.roles, role):
            with naming(self.path):
                return column_for(f"--{role}", given, table)
        wanted = self.saved(role, str)
        position = None if wanted is None else find_columns([wanted], names)[0]
        return None if position is None else names[position]

    def encode(self, table: Table) -> Any:
        """The rows as the metric's features."""
        with naming(self.path):
            if table.matrix is not None:
                return self._matrix(table)
            recipe = self._recipe or self._plain_recipe(table)
            gaps = self._gaps if self._recipe else Gaps()
            X = recipe.encode(table.columns, decimal=table.decimal, rows=table.rows, gaps=gaps)
            if self._recipe is None and gaps.missing:
                row, column = np.argwhere(np.isnan(X))[0]
                raise ValueError(
                    f"row {table.rows[row]}, column {shown(recipe.columns[column])} is empty, and "
                    "this metric has no value to fill it with. Fill it in."
                )
            return X

    def report(self) -> None:
        """Say what was filled in or left out."""
        name = display_name(self.path)
        if self._gaps.missing:
            filled = counted(self._gaps.missing, "missing")
            console.note(f"{name}: missing cells were filled from the training rows: {filled}.")
        for text in self._gaps.unknown_notes():
            console.note(f"{name}: {text}")
        if self._beyond:
            console.note(
                f"{name}: values of features beyond the metric's: {self._beyond:,}, unused."
            )

    def _named(self, table: Table) -> Table:
        """Give the training file's names to columns that have none."""
        if self._recipe is None:
            return with_columns(table, self.roles)
        if isinstance(table.matrix, np.ndarray) and not table.columns:
            table = table.spread()
        if table.has_header or table.matrix is not None:
            return table
        original = [str(name) for name in self.saved("columns", list) or []]
        unlabelled = [name for name in original if name != self.saved("label", str)]
        for names in (original, unlabelled, list(self._recipe.columns)):
            if len(set(names)) == len(names) == len(table.columns):
                if names[0] != numbered(0):
                    console.note(f"The columns are taken to be, in order, {listed(names, 12)}.")
                return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
        raise ValueError(
            f"{display_name(self.path)}: the file has no header and {len(table.columns)} columns, "
            f"but the training file had {len(original)}, of which the metric uses "
            f"{len(self._recipe.columns)}. Add a header."
        )

    def _plain_recipe(self, table: Table) -> Recipe:
        """For a metric that was learned from an array or in Python, and has no recipe."""
        names = [as_text(name) for name in self.metric.feature_names or ()]
        if not names or not table.has_header:
            taken = typed_columns(list(table.columns), self._reading)
            taken.update(columns_for("--ignore", self.roles.ignore, table))
            names = [name for name in table.columns if name not in taken]
            if len(names) == self.metric.n_features + 1:
                names = [name for name in names if name_key(name) not in USUAL_NAMES[:3]]
            self._check_width(len(names))
        return Recipe(tuple(NumberColumn(name, np.nan) for name in names))

    def _matrix(self, table: Table) -> Any:
        check_matrix(table)
        X, d = table.matrix, self.metric.n_features
        if table.open_ended:
            first = self.saved("first_index", int)
            if first is None:
                raise ValueError(
                    "svmlight does not say whether it counts features from 0 or 1, and this metric "
                    "was not learned from such a file. Convert the file to sparse NPZ."
                )
            kept = widened(X, max(X.shape[1], d + first))[:, first : d + first]
            self._beyond += X.nnz - kept.nnz
            return kept
        self._check_width(X.shape[1])
        return X

    def _check_width(self, width: int) -> None:
        if width != self.metric.n_features:
            raise ValueError(
                f"there are {width:,} columns of features, but the metric was learned on "
                f"{self.metric.n_features:,}. Give the same columns, and --ignore any others."
            )
