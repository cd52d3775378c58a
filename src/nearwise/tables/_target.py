"""`Target`: what the labels are, decided once and passed down."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearwise._core.labels import as_column, check_present, encode, looks_continuous, marked
from nearwise._core.linalg import dense
from nearwise._core.messages import Message
from nearwise._core.notes import inform, note
from nearwise.tables._cells import Cells
from nearwise.tables._rows import Matrix, Partitions, Rows, in_memory
from nearwise.tables._table import Table
from nearwise.tables._text import is_missing, is_placeholder, listed, shown
from nearwise.tables.kinds.category import respelled, stray_spellings
from nearwise.tables.kinds.number import Number, are_versions, text_readings

_WHOLE = re.compile(r"(-?\d+)[.,]0+")
# Up to this many whole numbers serve well as classes, even where they are ratings or grades.
_FEW_CLASSES, _MOST_NUMBERED_CLASSES = 10, 20
_MOST_OUTPUTS = 8  # More classes get random codes of this length, so that features stay few.
_CLASS_NAME = re.compile(r"class|categ|type|kind|code|cluster|group|species|(\b|_)id\b|[a-z]Id\b")
_QUANTITY_NAME = re.compile(
    r"(\b|_)(age|amount|cost|count|day|grade|hour|mark|minute|point|price|qty|quantity|ring|sale"
    r"|score|total|unit|year)s?(\b|_)"
)
_TREND_ROWS, _TREND_COLUMNS = 5000, 200  # A trend that more would be needed for is too weak to use.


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
    def of(
        cls,
        y: Any,
        *,
        regression: bool | None = None,
        unlabeled: Any = None,
        rows: Rows | None = None,
    ) -> Target:
        """The target of a column of labels, in which `unlabeled` marks the rows that have none.

        Unless `regression` says, numbers are a quantity if they have fractions, or if they look
        like amounts beside their `rows`. The second is a guess, which is warned of.
        """
        if isinstance(y, Target):
            return y
        name, y = str(getattr(y, "name", "")), as_column(y, None)
        known = ~marked(y, unlabeled)
        if len(y) and not known.any():
            raise ValueError("Every row is marked as unlabelled. Label some rows of two classes.")
        check_present(y[known])
        if regression is None:
            regression = looks_continuous(y[known])
            beside = None if isinstance(rows, Partitions) else rows
            if beside is not None and not known.all():
                beside = beside[known]
            if not regression and looks_like_amounts(y[known], name, beside):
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
            # A wild label must not decide the mean of the rows that share its category, so the
            # outermost ones are drawn in. They keep their order, as they may be real.
            within = np.clip(values, *np.quantile(values, [0.005, 0.995]))
            unit = within.std() or values.std() or 1.0
            return (within + unit * np.arctan((values - within) / unit))[:, None]
        if (count := len(self.classes)) > _MOST_OUTPUTS:
            return np.random.default_rng(0).normal(size=(count, _MOST_OUTPUTS))[values]
        return np.eye(count)[values, 1:] if count == 2 else np.eye(count)[values]


def _spread_over(known: np.ndarray, values: np.ndarray, blank: float) -> np.ndarray:
    """The `values` in the places that the mask `known` marks, and `blank` in the others."""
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


def looks_like_amounts(y: np.ndarray, name: str = "", rows: Table | Matrix | None = None) -> bool:
    """Whether numbers measure something, and are not merely the names of classes.

    Where the numbers alone leave it open, the label's `name` and the `rows` beside it decide.
    """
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
    if len(values) == len(y) > 5:
        return True
    if len(values) <= _FEW_CLASSES or _CLASS_NAME.search(name.casefold()):
        return False
    if _QUANTITY_NAME.search(name.casefold()):
        return True
    # Classes are numbered from 0 or 1, and have no reason to grow and then shrink in size.
    is_run = float(values[-1]) - float(values[0]) < 1.25 * len(values)
    low, middle, high = (part.mean() for part in np.array_split(counts, 3))
    if many and is_run and (values[0] > 1 or middle > 2 * max(low, high)):
        return True
    return rows is not None and _has_trend(y, rows)


def _has_trend(y: np.ndarray, rows: Table | Matrix) -> bool:
    """Whether some column's mean rises or falls steadily from each value of `y` to the next.

    The numbers of classes are arbitrary, so that happens to them less than once in 1,000 tables.
    """
    step = len(y) // _TREND_ROWS + 1
    y, rows = y[::step], rows[::step]
    if isinstance(rows, Matrix):
        X = dense(rows.values[:, :_TREND_COLUMNS])
    else:
        numeric = [column for column in rows.frame if column.dtype.is_numeric()][:_TREND_COLUMNS]
        X = np.array([column.cast(float).to_numpy() for column in numeric]).reshape(-1, len(y)).T
    values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    X = X[:, np.isfinite(X).any(axis=0)]
    X = np.nan_to_num(X - np.nanmean(X, axis=0))
    # In a file that is sorted by class, a column that numbers the rows follows any label.
    ordered = np.diff(np.sort(X, axis=0), axis=0)
    X = X[:, ~((ordered > 0.999) & np.isclose(ordered, ordered.round())).all(axis=0)]
    means = np.zeros((len(values), X.shape[1]))
    np.add.at(means, codes, X / counts[codes, None])
    line = values - values.mean()
    means -= means.mean(axis=0)
    lengths = np.linalg.norm(line) * np.linalg.norm(means, axis=0)
    correlation = np.abs(line @ means / np.where(lengths > 0, lengths, 1)).max(initial=0)
    # Fisher's transform makes a correlation normal, and the bound allows for trying each column.
    z = np.arctanh(min(correlation, 0.999)) * np.sqrt(max(len(values) - 3, 0))
    return bool(z > np.sqrt(2 * np.log(2000 * max(X.shape[1], 1))))


def blank_labels(texts: Iterable[str], unlabeled: Collection[str] | None) -> set[str]:
    """The labels that mean "none": the blank, and those given or else the usual ones."""
    if unlabeled is not None:
        return {"", *map(str, unlabeled)}
    texts = list(texts)
    placeholders = set(filter(is_placeholder, texts))
    others = [text for text in texts if text not in placeholders]
    if len(others) > _FEW_CLASSES and all(map(text_readings, others)):
        return {"", *placeholders}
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
    if 2 * len(values) <= len(counts) or are_versions(counts):
        return False
    texts, places = cells.distinct
    numbers = np.array([values.get(text, np.nan) for text in texts])[places]
    known = ~np.isnan(numbers)
    numbers, beside = numbers[known], in_memory(cells.table.drop(cells.name)[known])
    has_fractions = looks_continuous(numbers) and len(values) > 2
    if has_fractions or looks_like_amounts(numbers, cells.name, beside):
        text = "The label {name} is taken as a quantity; {regression=False} says otherwise."
        note(Message(text, name=shown(cells.name)))
        return True
    if len(counts) > _MOST_NUMBERED_CLASSES:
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
    if stray := stray_spellings(sizes):
        note(f"Among the labels, read {respelled(stray)}.")
        names = [stray.get(name, name) for name in names]
    classes = sorted_classes(set(names))
    if len(classes) < 2:
        raise ValueError(
            f"column {shown(cells.name)} has only one class, {shown(classes[0])}. "
            "Label rows of at least two."
        )
    code_of = {name: code for code, name in enumerate(classes)}
    return np.array(classes, dtype=object), np.array([code_of[name] for name in names])[places]
