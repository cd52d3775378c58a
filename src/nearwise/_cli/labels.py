"""What a label column holds: classes or a quantity, and which rows have none."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nearwise._cli.console import note
from nearwise._cli.options import Roles
from nearwise._io.infer import stray_spellings
from nearwise._io.read import naming, read_table
from nearwise._io.table import Reading, Table, column_for, locate, objects
from nearwise._metric.cells import finite_numbers, is_missing, listed, read_numbers, shown

USUAL_NAMES = ("label", "class", "target", "y")

_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_MOST_NUMBERED_CLASSES = 20


@dataclass(frozen=True)
class Labels:
    """`values` has a class's position in `classes`, or a quantity, for each of the rows `known`."""

    known: np.ndarray
    values: np.ndarray
    classes: np.ndarray | None

    def named(self) -> np.ndarray:
        """The known rows' classes as typed, or their quantities."""
        return self.values if self.classes is None else self.classes[self.values]


def usual_label(table: Table) -> str | None:
    """The column that is the label by convention."""
    found = (locate(name, list(table.columns)) for name in USUAL_NAMES)
    # In a table, a column called y is as likely to be a coordinate.
    name = next((n for n in found if n and (table.matrix is not None or n.lower() != "y")), None)
    if name is not None and table.matrix is None:
        note(f"Column {shown(name)} is taken as the label; --label names another.")
    return name


def labels_from_file(path: str, n_rows: int, roles: Roles) -> Labels:
    """The labels of a second file, one for each row of the first."""
    table = read_table(path, Reading(text=(roles.label,) if roles.label else USUAL_NAMES))
    table = table if table.columns else table.spread()
    with naming(path):
        names = list(table.columns)
        column = column_for("--label", roles.label, table) if roles.label else usual_label(table)
        if column is None and len(names) > 1:
            raise ValueError(f"choose the label among {listed(names)} with --label.")
        if len(table) == n_rows - 1 and len(names) == 1 and table.has_header and not roles.label:
            table = read_table(path, Reading(header=False, text=("1",)))  # A bare list of words.
            column, names = None, list(table.columns)
        if len(table) != n_rows:
            raise ValueError(
                f"there are {len(table):,} labels for {n_rows:,} rows. Give one a row."
            )
        return read_labels(table, column or names[0], roles)


def blank_labels(texts: Iterable[str], unlabeled: list[str] | None) -> set[str]:
    """The labels that mean "none": the blank, and those given or else the usual ones."""
    if unlabeled is not None:
        return {"", *map(str, unlabeled)}
    # "None" and "-" are common names of classes, such as no disease or a negative test.
    return {"", *(t for t in texts if is_missing(t) and t.casefold() not in ("none", "-"))}


def sorted_classes(texts: set[str]) -> list[str]:
    """Words in order, then whole numbers by value."""
    return sorted(texts, key=lambda text: (text.isdecimal() and len(text), text))


def read_labels(table: Table, column: str, roles: Roles) -> Labels:
    """Interpret a column. A blank cell is an unlabelled row."""
    texts = table.texts(column)
    counts = Counter(texts.tolist())
    markers = blank_labels(counts, roles.unlabeled)
    known = np.flatnonzero([text not in markers for text in texts.tolist()])
    if not len(known):
        raise ValueError(f"no row has a label in column {shown(column)}. Label some rows.")
    if len(known) < len(texts):
        words = sorted(markers.intersection(counts) - {""})
        marks = f" (blank or {listed(words)}; see --unlabeled)" if words else ""
        note(f"Rows without a label{marks}: {len(texts) - len(known):,} of {len(texts):,}.")
    given = texts[known]
    if (regression := roles.regression) is None:
        regression = _is_quantity(column, given, table.decimal)
    if regression:
        remedy = "Correct the cell or leave it empty; or pass --classes."
        values = finite_numbers(
            given, column, decimal=table.decimal, rows=table.rows[known], remedy=remedy
        )
        present = ~np.isnan(values)
        return Labels(known[present], values[present], None)
    twins = {t: m[1] for t in counts if (m := _WHOLE.fullmatch(t)) and m[1] in counts}
    given = objects([twins.get(text, text) for text in given.tolist()])  # 1.0 is the class 1.
    for rare, usual in list(stray_spellings(given).items())[:3]:
        note(f"The label {shown(rare)} is a class of its own. If it means {shown(usual)}, fix it.")
    classes = sorted_classes(set(given.tolist()))
    if len(classes) < 2:
        raise ValueError(
            f"column {shown(column)} has only one class, {shown(classes[0])}. "
            "Label rows of at least two."
        )
    codes = {text: code for code, text in enumerate(classes)}
    values = np.array([codes[text] for text in given.tolist()])
    return Labels(known, values, objects(classes))


def _is_quantity(column: str, texts: np.ndarray, decimal: str | None) -> bool:
    counts = Counter(texts.tolist())
    distinct = objects(list(counts))
    values, wrong, _ = read_numbers(distinct, decimal or ".")
    if 2 * len(wrong) >= len(distinct) or not np.isfinite(values).any():
        return False
    many = len(distinct) > _MOST_NUMBERED_CLASSES
    fractions = bool((values > np.floor(values)).any())
    # Numbered classes run without gaps, or else each has several rows.
    scattered = np.nanmax(values) - np.nanmin(values) >= len(values) and 1 in counts.values()
    if (many and (fractions or scattered)) or len(distinct) > max(5, len(texts) / 2):
        note(f"The label {shown(column)} is taken as a quantity; --classes says otherwise.")
        return True
    if many or fractions:
        note(
            f"The {len(distinct):,} numbers in {shown(column)} are taken as classes; "
            "--regression says otherwise."
        )
    return False
