"""What sets each group apart from the other rows, in the user's columns and units."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from pathlib import PurePath
from textwrap import shorten
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from nearwise._core.blocks import map_blocks
from nearwise._core.linalg import column_moments, dense, squared_norms
from nearwise._group.measuring import MeasuredRows
from nearwise.tables._cells import Spelling
from nearwise.tables._schema import Column
from nearwise.tables._text import readable

if TYPE_CHECKING:
    import polars as pl

_MOST_TRAITS, _MOST_WORDS, _TYPICAL_ROWS = 4, 6, 6
# A weaker trait would be true of the group, but no help in telling whether a row belongs to it.
_LEAST_STRENGTH = 0.2
# A telling word is this many times as common in its group. A lower lift lets "the" and "my" in.
_LEAST_LIFT = 2.5
# Of a wider table, only each group's most promising columns are read.
_MOST_COLUMNS, _PROMISING_COLUMNS = 100, 10
# Hennig (2007) calls a group dissolved at an overlap of a half, and well recovered above 0.75.
_STABILITY_WORDS = ((0.75, "stable"), (0.6, "fairly stable"), (0, "unstable"))


class Trait(NamedTuple):
    """One thing that sets a group apart, in words.

    `strength` runs from 0 to 1. For a value, it is its share in the group less its share in the
    other rows. For an amount, it is the rank-biserial correlation, which has the same scale.
    """

    column: str
    text: str
    strength: float


class GroupSummary(NamedTuple):
    """One group. `name` is the label of its labelled rows, if it has any.

    `typical` has the positions of the rows nearest its middle, and `examples` their texts, their
    pictures' names, or else their ids.
    """

    number: int
    name: str
    size: int
    share: float
    stability: float | None
    typical: list[int]
    examples: list[str]
    traits: list[Trait]

    @property
    def title(self) -> str:
        """Its number, and any name."""
        return f"Group {self.number}" + (f" ({self.name})" if self.name else "")

    @property
    def facts(self) -> str:
        """Its size and its stability, in words."""
        size = f"{self.size:,} row{'s' * (self.size != 1)} ({self.share:.0%})"
        if self.stability is None:
            return size
        word = next(word for least, word in _STABILITY_WORDS if round(self.stability, 2) >= least)
        return f"{size}, {word} ({self.stability:.2f})"

    @property
    def typical_text(self) -> str:
        """Its most typical rows, in words."""
        return f"typical: {' | '.join(self.examples[:3])}"

    def __str__(self) -> str:
        lines = [*(trait.text for trait in self.traits), self.typical_text]
        return "\n  ".join([f"{self.title}: {self.facts}", *lines])


class Description(tuple[GroupSummary, ...]):
    """What `MetricClustering.describe` gives: a record for each group. Print it to read it.

    Each has the fields ``number``, ``name``, ``size``, ``share``, ``stability``, ``typical``
    (row positions), ``examples`` and ``traits``. A trait has a ``column``, a ``text`` and a
    ``strength`` from 0 to 1.
    """

    def to_dicts(self) -> list[dict[str, Any]]:
        """The groups as JSON values."""
        return [g._asdict() | {"traits": [trait._asdict() for trait in g.traits]} for g in self]

    @classmethod
    def from_dicts(cls, groups: list[dict[str, Any]]) -> Description:
        """The description that gave these values."""
        traits = ([Trait(**trait) for trait in each["traits"]] for each in groups)
        return cls(
            GroupSummary(**g)._replace(traits=t) for g, t in zip(groups, traits, strict=True)
        )

    def __repr__(self) -> str:
        return "\n".join(map(str, self))


def describe(
    data: MeasuredRows,
    points: np.ndarray,
    labels: np.ndarray,
    names: list[str],
    stability: np.ndarray,
    ids: np.ndarray,
) -> Description:
    """Describe the groups in `labels`, of rows that lie at `points` under the metric."""
    members = [labels == group for group in range(len(names))]
    columns = [each for name in _promising(data, members) for each in data.values(name)]
    traits: list[list[Trait]] = [[] for _ in members]
    compared = columns if len(members) > 1 else []
    for found in map_blocks(lambda each: list(_traits(*each, members)), compared, None):
        for own, trait in zip(traits, found, strict=True):
            own += [trait] if trait.strength >= _LEAST_STRENGTH else []

    def summary(number: int) -> GroupSummary:
        rows = np.flatnonzero(members[number])
        # Copies lie equally far from the middle, and one of them is enough.
        distances = squared_norms(points[rows] - points[rows].mean(axis=0))
        typical = rows[np.unique(distances, return_index=True)[1][:_TYPICAL_ROWS]].tolist()
        return GroupSummary(
            number,
            names[number],
            size=len(rows),
            share=len(rows) / len(labels),
            stability=None if np.isnan(stability[number]) else float(stability[number]),
            typical=typical,
            examples=[_example(columns, ids, row) for row in typical],
            traits=sorted(traits[number], key=lambda trait: -trait.strength)[:_MOST_TRAITS],
        )

    return Description(map_blocks(summary, range(len(members)), None))


def _promising(data: MeasuredRows, members: list[np.ndarray]) -> list[str]:
    """The columns that are worth reading: all of them, unless there are very many."""
    if len(names := list(data.spans)) <= _MOST_COLUMNS:
        return names
    moments, starts = column_moments(data.features), [span.start for span in data.spans.values()]
    means = np.array([inside @ data.features / inside.sum() for inside in members])
    gaps = np.abs(means - moments.mean) / np.where(moments.spread > 0, moments.spread, 1)
    best = np.argsort(-np.maximum.reduceat(gaps, starts, axis=1))[:, :_PROMISING_COLUMNS]
    return [names[j] for j in np.unique(best)]


def _example(columns: list[tuple[Column, pl.Series]], ids: np.ndarray, row: int) -> str:
    for column, values in columns:
        if column.kind == "picture" and values[row]:
            return PurePath(values[row]).name
        if column.kind == "text" and values[row]:
            return shorten(values[row], 80, placeholder="…")
    return f"row {ids[row]}"


def _traits(column: Column, values: pl.Series, members: list[np.ndarray]) -> Iterator[Trait]:
    """For each group, the strongest thing that one column says about it."""
    if column.kind == "text":
        return _word_traits(values, members)
    if column.kind == "picture":
        return (Trait(column.name, "", 0) for _ in members)
    if not is_amount(column, values) or values.drop_nulls().n_unique() <= 2:
        return _value_traits(values, column.spelling, members)
    blanks = _value_traits(
        values.is_null().replace_strict({True: None, False: "given"}), column.spelling, members
    )
    is_given, given = values.is_not_null().to_numpy(), values.drop_nulls()
    ranks = given.rank().to_numpy()
    amounts = (_amount_trait(given, ranks, column.spelling, each[is_given]) for each in members)
    return (
        max(each, key=lambda trait: trait.strength) for each in zip(amounts, blanks, strict=True)
    )


def is_amount(column: Column, values: pl.Series) -> bool:
    """Whether the values can be high or low, unlike names and codes."""
    return column.kind != "category" and (values.dtype.is_numeric() or values.dtype.is_temporal())


def _value_traits(
    values: pl.Series, spelling: Spelling, members: list[np.ndarray]
) -> Iterator[Trait]:
    """The value that is most over-represented in each group."""
    codes = values.rank("dense").fill_null(0).to_numpy()
    totals = np.bincount(codes)
    for inside in members:
        counts = np.bincount(codes[inside], minlength=len(totals))
        own, other = counts / inside.sum(), (totals - counts) / (~inside).sum()
        best = (own - other).argmax()
        value = _worded(values[int((codes == best).argmax())], spelling, 15)
        text = f"{values.name}: {value} ({own[best]:.0%} against {other[best]:.0%})"
        yield Trait(values.name, text, float(own[best] - other[best]))


def _amount_trait(
    values: pl.Series, ranks: np.ndarray, spelling: Spelling, inside: np.ndarray
) -> Trait:
    """Whether a group's amounts are high, low, or held within a range in the middle."""
    name = values.name
    if inside.all() or not inside.any():
        return Trait(name, "", 0)
    own_ranks, other_ranks = ranks[inside], ranks[~inside]
    lean = float(2 * (own_ranks.mean() - other_ranks.mean()) / len(ranks))
    ends = np.quantile(own_ranks, (0.05, 0.95), method="nearest")
    low, high = (values[int((ranks == end).argmax())] for end in ends)
    held, others = (
        ((ends[0] <= each) & (each <= ends[1])).mean() for each in (own_ranks, other_ranks)
    )
    # "High" or "low" is easier to remember than a range, so a range must say clearly more.
    if held - others > abs(lean) + _LEAST_STRENGTH:
        span = " to ".join(dict.fromkeys(_told_apart(low, high, spelling)))
        text = f"{name}: {span} ({held:.0%} against {others:.0%})"
        return Trait(name, text, float(held - others))

    own, other = values.filter(inside), values.filter(~inside)
    centres: tuple[Any, Any] = own.mean(), other.mean()
    measure = ""
    if (centres[0] > centres[1]) != (lean > 0):  # A few wild values have decided the means.
        centres, measure = (own.median(), other.median()), "median "
    words = ("early", "late") if isinstance(low, datetime | time) else ("low", "high")
    figures = " against ".join(_told_apart(*centres, spelling))
    return Trait(name, f"{name} {words[lean > 0]} ({measure}{figures})", abs(lean))


def _word_traits(values: pl.Series, members: list[np.ndarray]) -> Iterator[Trait]:
    """The words that are common in each group, and rare outside it."""
    counter = CountVectorizer(binary=True, token_pattern=r"\w[\w'’]*\w")
    # The extra text gives it a vocabulary even if no cell has a word.
    has_word = sparse.csr_array(counter.fit_transform([*values.fill_null(""), "none"]))[:-1]
    vocabulary, totals = counter.get_feature_names_out(), dense(has_word.sum(axis=0))
    for inside in members:
        counts = inside.astype(float) @ has_word
        own, other = counts / inside.sum(), (totals - counts + 1) / ((~inside).sum() + 1)
        # Words are ranked by their terms in the Kullback-Leibler divergence.
        is_telling = (counts > 1) & (own > _LEAST_LIFT * other)
        telling = np.where(is_telling, own * np.log(np.maximum(own, 1e-9) / other), 0)
        best = [j for j in np.argsort(-telling, kind="stable")[:_MOST_WORDS] if telling[j] > 0]
        used = np.minimum(has_word[:, best].sum(axis=1), 2) / 2
        text = f"{values.name}: {', '.join(vocabulary[best])}"
        yield Trait(values.name, text, float(used[inside].mean() - used[~inside].mean()))


def _told_apart(first: Any, second: Any, spelling: Spelling) -> list[str]:
    """Two values to three digits, or to more if they differ only late, as coordinates do."""
    pair = [first, second]
    enough = (n + 1 for n in range(2, 7) if len({_worded(each, spelling, n) for each in pair}) > 1)
    digits = next(enough, 3)
    if isinstance(first, float) and (largest := max(map(abs, pair))):
        # Beside 29.6, a mean of 0.021 is better read as 0.
        decimals = max(digits - 1 - int(np.floor(np.log10(largest))), 0)
        pair = [round(each, decimals) + 0.0 for each in pair]  # Adding zero turns −0 into 0.
    return [_worded(each, spelling, digits) for each in pair]


def _worded(value: Any, spelling: Spelling, digits: int) -> str:
    """A value as the user would write it, with its unit."""
    match value:
        case None:
            return "blank"
        case bool():
            return "yes" if value else "no"
        case datetime():
            return value.strftime("%Y-%m-%d" if digits <= 3 else "%Y-%m-%d %H:%M").removesuffix(
                " 00:00"
            )
        case time():
            return value.strftime("%H:%M")
        case timedelta():
            return str(timedelta(seconds=round(value.total_seconds())))
        case _ if spelling.sign == "%":
            return f"{readable(100 * value, digits)}%"
    return f"{spelling.sign}{readable(value, digits)} {spelling.unit}".strip()
