"""How a table's columns become the numbers that a metric measures."""

from __future__ import annotations

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise._metric.cells import as_text, category_key, finite_numbers, listed, name_key, shown


@dataclass(frozen=True)
class NumberColumn:
    """A column of numbers. A missing cell becomes ``fill``; ``unit`` may follow each number."""

    name: str
    fill: float
    unit: str = ""


@dataclass(frozen=True)
class CategoryColumn:
    """A column of categories, each with its share of the training rows.

    Each category becomes a 0/1 feature, and two categories share one. An unknown value
    becomes the shares, which is the average training row. The empty string is a blank cell.
    """

    name: str
    categories: tuple[str, ...]
    shares: tuple[float, ...]

    @property
    def kept(self) -> slice:
        """The categories that have a feature."""
        return slice(1 if len(self.categories) == 2 else 0, None)

    def codes(self, texts: Sequence[str]) -> NDArray[np.intp]:
        """Return each text's position in ``categories``, or -1."""
        codes = {text: code for code, text in enumerate(self.categories)}
        # Where two categories differ only in spelling, a third spelling goes to the commoner.
        rarest_first = np.argsort(self.shares, kind="stable").tolist()
        loose = {category_key(self.categories[code]): code for code in rarest_first}
        for text in set(texts).difference(codes):
            codes[text] = loose.get(category_key(text), -1)
        return np.fromiter(map(codes.__getitem__, texts), np.intp, len(texts))


class Gaps:
    """A count, by column, of the cells that encoding had to fill."""

    def __init__(self) -> None:
        self.missing: Counter[str] = Counter()
        self.unknown: Counter[str] = Counter()
        self.example: dict[str, str] = {}

    def unknown_notes(self) -> list[str]:
        """Describe the categories that the training rows did not have."""
        return [
            f"Column {shown(name)} has {count:,} {'cell' if count == 1 else 'cells'} outside the "
            f"metric's categories, such as {shown(self.example[name])}, "
            "encoded as the average training row."
            for name, count in self.unknown.items()
        ]


@dataclass(frozen=True)
class Recipe:
    """The encoding and imputation of a table, as learned from its training rows."""

    steps: tuple[NumberColumn | CategoryColumn, ...]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the table's columns that are used."""
        return tuple(step.name for step in self.steps)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the encoded features, such as ``height`` and ``colour=red``."""
        return tuple(name for step in self.steps for name in _feature_names(step))

    @cached_property
    def sources(self) -> tuple[int, ...]:
        """For each encoded feature, the position of its column in ``columns``."""
        return tuple(i for i, step in enumerate(self.steps) for _ in _feature_names(step))

    def encode(
        self,
        table: Any,
        *,
        decimal: str | None = None,
        rows: NDArray[np.intp] | None = None,
        gaps: Gaps | None = None,
    ) -> NDArray[np.float64]:
        """Encode a DataFrame or a mapping of columns, matched by name, as a float64 array.

        ``decimal`` settles cells such as "1,234", and ``rows`` numbers the rows in errors.
        Filled cells are counted in ``gaps``. Without it, unknown categories give a warning.
        """
        names = list(table.columns if hasattr(table, "columns") else table)
        columns = [_cells(table[names[i]]) for i in match_columns(self.columns, names)]
        if len({len(cells) for cells in columns}) > 1:
            raise ValueError("The table's columns differ in length.")
        tally = Gaps() if gaps is None else gaps
        encoded = np.empty((len(columns[0]), len(self.sources)))
        start = 0
        for step, cells in zip(self.steps, columns, strict=True):
            if isinstance(step, NumberColumn):
                values = finite_numbers(
                    cells, step.name, decimal=decimal, unit=step.unit, rows=rows
                )
                block = _fill_numbers(step, values, tally)
            else:
                block = _one_hot(step, cells, tally)
            encoded[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        if gaps is None:
            for note in tally.unknown_notes():
                warnings.warn(note, UserWarning, stacklevel=3)
        return encoded

    def to_json(self) -> dict[str, Any]:
        """Return the recipe as plain JSON values."""
        return {
            "columns": [
                {"name": step.name, "kind": "number", "fill": step.fill, "unit": step.unit}
                if isinstance(step, NumberColumn)
                else {
                    "name": step.name,
                    "kind": "category",
                    "categories": list(step.categories),
                    "shares": list(step.shares),
                }
                for step in self.steps
            ]
        }

    @classmethod
    def from_json(cls, data: Any) -> Recipe:
        """Rebuild a recipe from ``to_json``'s values, or raise ValueError."""
        entries = data.get("columns") if isinstance(data, dict) else None
        if not isinstance(entries, list) or not entries:
            raise ValueError("The table recipe has no list of columns.")
        recipe = cls(tuple(_step_from_json(entry, i) for i, entry in enumerate(entries)))
        if len(set(recipe.columns)) < len(entries):
            raise ValueError("The table recipe names a column twice.")
        return recipe


def find_columns(wanted: Iterable[str], names: Sequence[Any]) -> list[int | None]:
    """Locate columns by exact name, or else regardless of letter case and spacing."""
    wanted = list(wanted)
    if all(isinstance(name, int | np.integer) for name in names) and "0" not in wanted:
        # pandas numbers the columns of a file without a header from 0.
        names = [f"column{name + 1}" if str(name) not in wanted else name for name in names]
    exact = defaultdict[str, list[int]](list)
    loose = defaultdict[str, list[int]](list)
    for position, name in enumerate(names):
        exact[as_text(name)].append(position)
    # A column that one wanted name matches exactly must not stand in for another.
    for text in exact.keys() - set(wanted):
        loose[name_key(text)] += exact[text]
    found: list[int | None] = []
    for name in wanted:
        matches = exact.get(name) or loose.get(name_key(name), [])
        if len(matches) > 1:
            raise ValueError(
                f"Several columns could be {shown(name)}: "
                f"{listed(names[i] for i in sorted(matches))}. Rename all but one."
            )
        found.append(matches[0] if matches else None)
    return found


def match_columns(wanted: Sequence[str], names: Sequence[Any]) -> list[int]:
    """Locate every wanted column, or raise a ValueError that names the absent ones."""
    found = find_columns(wanted, names)
    absent = [name for name, position in zip(wanted, found, strict=True) if position is None]
    if absent:
        raise ValueError(
            f"The metric needs the column{'s' * (len(absent) > 1)} {listed(absent)}, "
            f"but the table has {listed(names)}. Add or rename the columns."
        )
    positions = [position for position in found if position is not None]
    position, count = Counter(positions).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"Column {shown(names[position])} could be any of {count} of the metric's columns. "
            "Give each its exact name."
        )
    return positions


def _feature_names(step: NumberColumn | CategoryColumn) -> list[str]:
    if isinstance(step, NumberColumn):
        return [step.name]
    return [f"{step.name}={category or '(blank)'}" for category in step.categories[step.kept]]


def _cells(column: Any) -> NDArray[Any]:
    # A list that mixes text and numbers would otherwise become all text.
    cells = np.asarray(column, dtype=object if isinstance(column, list | tuple) else None)
    if cells.ndim > 1:
        raise ValueError("Each column of the table must be one-dimensional.")
    return np.atleast_1d(cells)


def _fill_numbers(
    step: NumberColumn, values: NDArray[np.float64], gaps: Gaps
) -> NDArray[np.float64]:
    missing = np.isnan(values)
    if missing.any():
        gaps.missing[step.name] += int(missing.sum())
        values[missing] = step.fill
    return values[:, None]


def _one_hot(step: CategoryColumn, cells: NDArray[Any], gaps: Gaps) -> NDArray[np.float64]:
    texts = [as_text(cell) for cell in cells.tolist()]
    codes = step.codes(texts)
    unknown = np.flatnonzero(codes < 0)
    for position in unknown:
        if texts[position]:
            gaps.unknown[step.name] += 1
            gaps.example.setdefault(step.name, texts[position])
        else:
            gaps.missing[step.name] += 1
    block = (codes[:, None] == np.arange(len(step.categories))).astype(np.float64)
    block[unknown] = step.shares
    return block[:, step.kept]


def _is_finite(value: Any) -> bool:
    return (type(value) is float and math.isfinite(value)) or (
        type(value) is int and abs(value) < 1e300
    )


def _step_from_json(entry: Any, position: int) -> NumberColumn | CategoryColumn:
    match entry:
        case {"kind": "number", "name": str(name), "fill": fill, "unit": str(unit)}:
            if _is_finite(fill):
                return NumberColumn(name, float(fill), unit)
        case {
            "kind": "category",
            "name": str(name),
            "categories": list(categories),
            "shares": list(shares),
        }:
            if (
                all(isinstance(category, str) for category in categories)
                and 0 < len(set(categories)) == len(categories) == len(shares)
                and all(_is_finite(share) and 0 <= share <= 1 for share in shares)
            ):
                return CategoryColumn(name, tuple(categories), tuple(map(float, shares)))
    raise ValueError(f"Column {position + 1} of the table recipe is malformed.")
