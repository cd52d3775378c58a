"""Categories: a feature for each if they are few, and a short vector for each if they are many."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearwise._core.notes import Note
from nearwise.tables._cells import Cells, Spelling
from nearwise.tables._numbers import readings
from nearwise.tables._text import as_text, is_error_cell, is_missing, listed, shown
from nearwise.tables.kinds.base import ColumnEncoder, Context

# Beyond this many values, a feature for each would leave a learner too few rows for any of them.
_MOST_ONE_HOT = 40
MOST_VALUES = 50_000  # Each value is saved with the metric, so this bounds the file's size.
# Of many values, only the commonest have enough rows to earn a feature of their own.
_COMMON_VALUES, _COMMON_SHARE = 24, 0.01
_CODE_LENGTH = 8  # Longer codes keep rare values further apart, and add features that are noise.
_FOLDS = 5  # More would bring a training row's mean label closer to a new row's, at more passes.
_DIGITS = re.compile(r"[\d.]([\d.,' e+-]{0,13}[\d.])?")


@dataclass(frozen=True, eq=False)
class Category(ColumnEncoder):
    """A 0/1 feature for each category, or one for two. The empty string is a blank cell.

    An unknown value counts as the average training row, in which each category has its share.
    """

    kind = "category"
    reads_text = True

    categories: tuple[str, ...]
    shares: tuple[float, ...]

    def __post_init__(self) -> None:
        named = all(isinstance(category, str) for category in self.categories)
        counted = 0 < len(set(self.categories)) == len(self.categories) == len(self.shares)
        if not (named and counted and all(0 <= share <= 1 for share in self.shares)):
            raise ValueError(f"the categories of column {shown(self.name)} are malformed")

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if cells.has_type("Categorical", "Enum"):
            return True
        return not cells.series.dtype.is_nested() and not cells.mostly_distinct

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Category:
        counts = _in_one_spelling(cells)
        kept = sorted(counts, key=lambda text: (-counts[text], _order(text)))[:MOST_VALUES]
        if len(kept) < len(counts):
            text = f"Only the {len(kept):,} commonest values of {shown(cells.name)} are told apart."
            cells.notes.append(Note(text))
        categories = tuple(sorted(kept, key=_order))
        shares = tuple(counts[text] / len(cells) for text in categories)
        if cls is Category and len(categories) <= _MOST_ONE_HOT:
            return Category(cells.name, categories, shares)
        return ManyValued.with_vectors(Category(cells.name, categories, shares), cells, context)

    @property
    def feature_names(self) -> tuple[str, ...]:
        named = self.categories[1:] if len(self.categories) == 2 else self.categories
        return tuple(f"{self.name}={category or '(blank)'}" for category in named)

    def lookup(self) -> np.ndarray:
        """The features of each category, and then those of an unknown value."""
        rows = np.vstack([np.eye(len(self.categories)), self.shares])
        return rows[:, 1:] if len(self.categories) == 2 else rows

    def typical(self) -> tuple[np.ndarray, np.ndarray]:
        return self.lookup()[:-1], np.array(self.shares)

    def codes(self, cells: Cells) -> np.ndarray:
        """Each cell's place in `categories`, or −1."""
        texts, places = cells.distinct
        exactly = self._codes
        codes = [
            exactly[t] if t in exactly else self._loose_codes.get(category_key(t), -1)
            for t in texts
        ]
        return np.array(codes, np.intp)[places]

    # A server encodes one row at a time, so what depends only on the categories is kept.
    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def _loose_codes(self) -> dict[str, int]:
        # Where two categories differ only in spelling, a third goes to the commoner.
        rarest_first = np.argsort(self.shares, kind="stable").tolist()
        return {category_key(self.categories[code]): code for code in rarest_first}

    @cached_property
    def _markers(self) -> list[str]:
        return [text for text in self.categories if is_missing(text)]

    @cached_property
    def _lookup(self) -> np.ndarray:
        return self.lookup()

    def transform(self, cells: Cells) -> np.ndarray:
        codes, texts = self.codes(cells), cells.distinct[0]
        cells.note_unknown(codes < 0, "outside the metric's categories", "the average row")
        markers = self._markers
        if len(markers) > 1 and "" in texts and set(texts).isdisjoint(filter(None, markers)):
            text = (
                f"Column {shown(self.name)} has blanks, but none of the training rows' "
                f"{listed(filter(None, markers))}. pandas reads such words as blanks unless it is "
                "given keep_default_na=False; nearwise.io.read_table keeps them."
            )
            cells.notes.append(Note(text))
        return self._lookup[codes]

    def key(self, text: str) -> str:
        return category_key(text)

    def describe(self, spelling: Spelling) -> str:
        return f"category: {listed(self.categories, 4)}"


@dataclass(frozen=True, eq=False)
class ManyValued(Category):
    """A category with too many values for each to be learned about on its own.

    The commonest values keep a feature each. The others get a random code, so that equal values
    still coincide and different ones lie apart. If there are labels, each value also gets their
    mean among its rows, which lets values that behave alike be near one another.
    """

    kind = "many-valued"

    vectors: np.ndarray
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vectors.shape != (len(self.categories), len(self.names)):
            raise ValueError(f"the vectors of column {shown(self.name)} are malformed")

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        return False  # `Category` gives way to this kind once it has counted the values.

    @classmethod
    def with_vectors(cls, plain: Category, cells: Cells, context: Context) -> ManyValued:
        """The same categories as `plain`, with a vector for each."""
        shares, size = np.array(plain.shares), len(plain.shares)
        common = np.argsort(-shares, kind="stable")[:_COMMON_VALUES]
        common = np.sort(common[shares[common] >= _COMMON_SHARE])
        codes = np.random.default_rng(0).normal(size=(size, _CODE_LENGTH))
        codes /= np.linalg.norm(codes, axis=1, keepdims=True)
        codes[common] = 0
        vectors = np.hstack([np.arange(size)[:, None] == common, codes])
        names = [f"{plain.name}={plain.categories[code] or '(blank)'}" for code in common]
        names += [f"{plain.name} (code {j + 1})" for j in range(_CODE_LENGTH)]
        column = cls(plain.name, plain.categories, plain.shares, vectors, tuple(names))
        if context.outputs is None:
            return column
        means = _shrunk_means(plain.codes(cells)[context.labelled], context.outputs, size)
        names += [f"{plain.name} (mean label {j + 1})" for j in range(means.shape[1])]
        return replace(column, vectors=np.hstack([vectors, means[:-1]]), names=tuple(names))

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.names

    def lookup(self) -> np.ndarray:
        return np.vstack([self.vectors, np.array(self.shares) @ self.vectors])

    def for_learning(self, cells: Cells, context: Context) -> np.ndarray:
        features = self.transform(cells)
        if context.outputs is None or context.labelled is None:
            return features
        # A mean that includes a row's own label would look far more telling than it will be.
        codes, outputs = self.codes(cells)[context.labelled], context.outputs
        folds = np.random.default_rng(0).permutation(len(codes)) % _FOLDS
        for fold in range(min(_FOLDS, len(codes))):
            inside = folds == fold
            means = _shrunk_means(codes[~inside], outputs[~inside], len(self.categories))
            features[context.labelled[inside], -outputs.shape[1] :] = means[codes[inside]]
        return features

    def describe(self, spelling: Spelling) -> str:
        return f"category with {len(self.categories):,} values: {listed(self.categories, 3)}"


def _shrunk_means(codes: np.ndarray, outputs: np.ndarray, size: int) -> np.ndarray:
    """Each category's standardised mean output, and a last row for the code −1.

    A mean is pulled toward zero by as much as its few rows leave in doubt (empirical Bayes).
    """
    codes = np.where(codes < 0, size, codes)
    centred = outputs - outputs.mean(axis=0)
    centred /= np.linalg.norm(centred) / np.sqrt(len(centred)) or 1.0
    counts = np.bincount(codes, minlength=size + 1)
    sums = np.column_stack([np.bincount(codes, output, size + 1) for output in centred.T])
    explained = ((sums**2).sum(axis=1) / np.maximum(counts, 1)).sum()
    within = (len(codes) - explained) / max(len(codes) - np.count_nonzero(counts), 1)
    between = max(1 - within, 0.01)
    return sums / (counts + max(within / between, 0.5))[:, None]


def category_key(text: str) -> str:
    """What the spellings of one category share, such as "Red.", "red" and "RED"."""
    if is_missing(text):
        return ""
    text = unicodedata.normalize("NFKC", text).casefold()
    if _DIGITS.fullmatch(text) and "." in (values := readings(text)):
        return as_text(values["."])  # Other readers turn the code "007" into the number 7.
    text = text.replace("\u2019", "'").replace("\u2013", "-")
    return " ".join(text.removesuffix(".").split())


def _order(text: str) -> tuple[bool, str]:
    """Blanks sort first however they are spelled, so that all readers give the same features."""
    return not is_missing(text), text


def stray_spellings(counts: Counter[str]) -> dict[str, str]:
    """Rare spellings of a common value, such as one "Red" among many "red", with that value."""
    usual, stray = dict[str, str](), {}
    for text, count in counts.most_common():
        key = category_key(text)
        first = usual.setdefault(key, text)
        # "Aa" and "aa" can be two genotypes, so spellings that are both common stay apart.
        # Nor is version 3.10 a way of typing 3.1.
        if "." in key and _DIGITS.fullmatch(key) and "," not in text + first:
            continue
        if key and count < counts[first] and count <= max(1, counts[first] / 10):
            stray[text] = first
    return stray


def respelled(stray: Mapping[str, str]) -> str:
    """The first few `stray_spellings`, for a note."""
    pairs = [f"{shown(rare)} as {shown(usual)}" for rare, usual in stray.items()]
    return ", ".join(pairs[:5]) + ", ..." * (len(pairs) > 5)


def _in_one_spelling(cells: Cells) -> Counter[str]:
    """How many rows have each value, where a rare spelling counts for the common one."""
    name, counts = shown(cells.name), cells.counts(blanks=True)
    for text in list(filter(is_error_cell, counts)):
        counts[""] += counts.pop(text)
    if stray := stray_spellings(counts):
        cells.notes.append(Note(f"In column {name}, read {respelled(stray)}."))
        for rare, usual in stray.items():
            counts[usual] += counts.pop(rare)
    spellings = defaultdict(list)
    for text in sorted(counts):
        spellings[category_key(text) or text].append(text)
    if close := next((group for group in spellings.values() if len(group) > 1), None):
        text = f"Column {name} has {listed(close)}, which are kept as different categories."
        cells.notes.append(Note(text))
    return counts
