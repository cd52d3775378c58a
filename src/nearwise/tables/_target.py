"""`Target`: what the labels are, decided once and passed down."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearwise._core.labels import as_column, check_present, encode, looks_continuous, marked
from nearwise._core.messages import Message
from nearwise._core.notes import inform, note
from nearwise.tables._cells import Cells
from nearwise.tables._text import is_missing, listed, shown
from nearwise.tables.kinds.category import stray_spellings
from nearwise.tables.kinds.number import Number, text_readings

_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_MOST_NUMBERED_CLASSES = 20
_MOST_OUTPUTS = 8


@dataclass(frozen=True, eq=False)
class Target:
    """A class or a quantity for each row, where some rows may have none. Learners take it as `y`.

    Attributes
    ----------
    values : array of shape (n_rows,)
        Each row's place in `classes`, or −1; or each row's quantity, or NaN.
    classes : array, or None for a quantity
    """

    values: np.ndarray
    classes: np.ndarray | None = None

    @classmethod
    def of(cls, y: Any, *, regression: bool | None = None, unlabeled: Any = None) -> Target:
        """The target of a column of labels, in which `unlabeled` marks the rows that have none.

        Unless `regression` says, numbers are a quantity if they have fractions, or if they look
        like amounts. The second is a guess, which is warned of.
        """
        if isinstance(y, Target):
            return y
        y = as_column(y, None)
        known = ~marked(y, unlabeled)
        if len(y) and not known.any():
            raise ValueError("Every row is marked as unlabelled. Label some rows of two classes.")
        check_present(y[known])
        if regression is None:
            regression = looks_continuous(y[known])
            if not regression and looks_like_amounts(y[known]):
                regression = True
                note(
                    "y holds whole numbers that look like amounts, so it is taken as a quantity. "
                    'To say which it is, pass goal="regression" or goal="classification".'
                )
        if regression:
            return cls(_spread_over(known, _as_quantities(y[known]), np.nan))
        classes, codes = encode(y[known])
        return cls(_spread_over(known, codes, -1), classes)

    @property
    def regression(self) -> bool:
        """Whether the labels are a quantity."""
        return self.classes is None

    @property
    def known(self) -> np.ndarray:
        """For each row, whether it has a label."""
        return ~np.isnan(self.values) if self.classes is None else self.values >= 0

    @property
    def shape(self) -> tuple[int]:
        """``(n_rows,)``, as for an array of labels."""
        return (len(self.values),)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Target:
        return replace(self, values=self.values[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """The labels as they were given. A row without one has None, or NaN for a quantity."""
        if self.classes is None:
            return np.array(self.values, dtype)
        names = self.classes if self.known.all() else np.append(self.classes.astype(object), [None])
        return np.asarray(names[self.values], dtype)

    def _outputs(self) -> np.ndarray:
        """A few columns of numbers that stand for the labelled rows' labels in a mean."""
        values = self.values[self.known]
        if self.classes is None:
            # A wild label must not decide the mean of the rows that share its category.
            return np.clip(values, *np.quantile(values, [0.005, 0.995]))[:, None]
        if (count := len(self.classes)) > _MOST_OUTPUTS:
            return np.random.default_rng(0).normal(size=(count, _MOST_OUTPUTS))[values]
        return np.eye(count)[values, 1:] if count == 2 else np.eye(count)[values]


def _spread_over(known: np.ndarray, values: np.ndarray, blank: float) -> np.ndarray:
    if known.all():
        return values
    full = np.full(len(known), blank, values.dtype)
    full[known] = values
    return full


def _as_quantities(y: np.ndarray) -> np.ndarray:
    try:
        quantities = y.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            Message(
                "A quantity needs numeric targets. For classes, use {learner:NCA}, "
                "{learner:LDM} or {learner:AutoMetric}."
            )
        ) from None
    check_present(quantities)
    return quantities


def looks_like_amounts(y: np.ndarray) -> bool:
    """Whether numbers are too many and too thinly scattered to be the names of classes."""
    if y.dtype.kind not in "iuf" or len(y) == 0:
        return False
    if float(y.max()) - float(y.min()) < 5 and not looks_continuous(y):
        return False  # The usual case, which is settled without sorting millions of labels.
    values, counts = np.unique(y, return_counts=True)
    many = len(values) > _MOST_NUMBERED_CLASSES
    # Numbered classes run without gaps, or else each has several rows.
    has_gaps = float(values[-1]) - float(values[0]) >= len(values)
    if looks_continuous(values) or (has_gaps and counts.min() == 1):
        return many or len(values) > max(5, len(y) / 2)
    return len(values) == len(y) > 5


def blank_labels(texts: Iterable[str], unlabeled: Collection[str] | None) -> set[str]:
    """The labels that mean "none": the blank, and those given or else the usual ones."""
    if unlabeled is not None:
        return {"", *map(str, unlabeled)}
    # "None" and "-" are common names of classes, such as no disease or a negative test.
    return {"", *(t for t in texts if is_missing(t) and t.casefold() not in ("none", "-"))}


def sorted_classes(texts: Iterable[str]) -> list[str]:
    """Words in order, then whole numbers by value."""
    return sorted(texts, key=lambda text: (len(text) if text.isdecimal() else 0, text))


def read_target(cells: Cells, regression: bool | None, unlabeled: Collection[str] | None) -> Target:
    """The target in a file's column, where a blank cell is a row without a label."""
    counts = cells.counts(blanks=True)
    markers = blank_labels(counts, unlabeled)
    texts, places = cells.distinct
    known = np.array([text not in markers for text in texts])[places]
    if not known.any():
        raise ValueError(f"no row has a label in column {shown(cells.name)}. Label some rows.")
    if not known.all():
        words = sorted(markers.intersection(counts) - {""})
        marks = (
            Message(" (blank or {words}; see {unlabeled=})", words=listed(words)) if words else ""
        )
        count = f": {(~known).sum():,} of {len(known):,}."
        inform(Message.joined("Rows without a label", marks, count, separator=""))
    labelled = Cells(cells.table[known], cells.name)
    if _is_quantity(labelled) if regression is None else regression:
        return Target(_spread_over(known, Number.numbers_as_spelled(labelled), np.nan))
    classes, codes = _classes(labelled)
    return Target(_spread_over(known, codes, -1), classes)


def _is_quantity(cells: Cells) -> bool:
    counts, spelling = cells.counts(), Number.spelling(cells)
    values = {
        text: options.get(spelling.decimal or ".", next(iter(options.values())))
        for text in counts
        if (options := text_readings(text))
    }
    if 2 * len(values) <= len(counts):
        return False
    numbers = np.repeat(list(values.values()), [counts[text] for text in values])
    if looks_like_amounts(numbers):
        text = "The label {name} is taken as a quantity; {regression=False} says otherwise."
        note(Message(text, name=shown(cells.name)))
        return True
    if len(counts) > _MOST_NUMBERED_CLASSES or looks_continuous(numbers):
        text = "The {n:,} numbers in {name} are taken as classes; {regression=True} says otherwise."
        note(Message(text, n=len(counts), name=shown(cells.name)))
    return False


def _classes(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The classes as typed, and each row's place among them."""
    texts, places = cells.distinct
    counts = cells.counts(blanks=True)
    # Where a column has both "1" and "1.0", they are one class.
    wholes = {text: found[1] for text in texts if (found := _WHOLE.fullmatch(text))}
    names = [wholes[text] if wholes.get(text) in counts else text for text in texts]
    sizes = Counter[str]()
    for name, text in zip(names, texts, strict=True):
        sizes[name] += counts[text]
    for rare, usual in list(stray_spellings(sizes).items())[:3]:
        note(f"The label {shown(rare)} is a class of its own. If it means {shown(usual)}, fix it.")
    classes = sorted_classes(sizes)
    if len(classes) < 2:
        raise ValueError(
            f"column {shown(cells.name)} has only one class, {shown(classes[0])}. "
            "Label rows of at least two."
        )
    code_of = {name: code for code, name in enumerate(classes)}
    return np.array(classes, dtype=object), np.array([code_of[name] for name in names])[places]
