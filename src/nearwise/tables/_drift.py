"""How new rows differ from known ones, column by column.

A column has shifted only if the difference is both too large to be chance and large enough to
matter. So a few rows raise no alarm by luck, and a million raise none over a trifle.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearwise._core import statistics
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, listed, readable
from nearwise.tables.kinds.category import category_key

if TYPE_CHECKING:
    import polars as pl

_FALSE_ALARMS = 0.002  # The chance of any alarm on a batch that is like the known rows.
_LEAST_MORE_BLANKS, _LEAST_MORE_NEW_VALUES = 0.05, 0.02  # As shares of the new rows.
_LEAST_SHIFT = 0.2  # The share of rows that would have to move to undo a shift of distribution.
_LEAST_UNIT_FACTOR = 1.5  # A smaller factor is more likely inflation than another unit.
_LEAST_OUT_OF_RANGE = 0.02
# The share of known values at each end that may be slips, and how far beyond the ends a new value
# may lie, in widths of the range. Among few known rows, new ones pass the ends more often.
_SLIPS, _MARGIN, _MARGIN_ROWS = 0.01, 0.2, 30
_SAMPLE_ROWS = 20_000

Shift = tuple[str, str]  # Its kind, and a phrase about it.


class OrdinaryValues(NamedTuple):
    """The range of each of some columns of numbers, without slips that lie far from the rest."""

    low: np.ndarray
    high: np.ndarray
    margin: float

    @classmethod
    def of(cls, numbers: np.ndarray) -> OrdinaryValues:
        """From known numbers, with NaN for a blank."""
        low, high = np.full((2, numbers.shape[1]), np.nan)
        for place, column in enumerate(numbers.T):
            if len(values := column[~np.isnan(column)]):
                skipped = min(max(1, int(_SLIPS * len(values))), len(values) // 20)
                bottom, top = np.partition(values, [skipped, -1 - skipped])[[skipped, -1 - skipped]]
                # Where nearly all values are equal, the rest are what the column is about.
                reach = 5 * (top - bottom) or np.inf
                values = values[(values >= bottom - reach) & (values <= top + reach)]
                low[place], high[place] = values.min(), values.max()
        return cls(low, high, _MARGIN + min(_MARGIN_ROWS / max(len(numbers), 1), 2))

    def excess(self, numbers: np.ndarray) -> np.ndarray:
        """How far each number lies beyond the range, in widths of it. Within the margin it is 0."""
        low, high = self.low, self.high
        with np.errstate(all="ignore"):  # A blank or a constant column gives NaN, and then 0.
            width = np.where(high > low, high - low, np.nan)
            plain = np.maximum(low - numbers, numbers - high) / width
            # An area that is a tenth of the least lies only a little below it on a linear scale.
            is_amount = (low > 0) & (numbers > 0) & (high < 100 * low)
            by_ratio = np.log(low / numbers) / np.log(high / low)
            excess = np.fmax(plain, np.where(is_amount, by_ratio, 0))
            return np.where(excess > self.margin, excess, 0)


def drift(schema: Schema, known: Table, new: Table, time: str | None = None) -> pl.DataFrame:
    """A line for each of the columns of `known`, which `new` must have too.

    Dates, and the column `time`, may move on by as much as the known rows span.
    """
    import polars as pl

    # Each column gets up to three tests.
    level, lines = _FALSE_ALARMS / (3 * len(known.columns) or 1), []
    for name in known.columns:
        before, after = (schema.read(table, name)[0] for table in (known, new))
        shifts = _shifts(before, after, schema[name].kind, name == time, level) if len(new) else []
        kind, how = (shifts[0][0], "; ".join(how for _, how in shifts)) if shifts else (None, None)
        lines.append((name, bool(shifts), kind, how))
    types = {"column": pl.String, "shifted": pl.Boolean, "kind": pl.String, "how": pl.String}
    return pl.DataFrame(lines, types, orient="row")


def _shifts(
    before: pl.Series, after: pl.Series, kind: str, is_time: bool, level: float
) -> list[Shift]:
    shifts = [_more_blanks(before, after, level)]
    before, after = before.drop_nulls(), after.drop_nulls()
    if len(before) and len(after):
        if kind in ("category", "many-valued", "boolean"):
            shifts.append(_of_categories(before, after, level))
        elif before.dtype.is_numeric() or before.dtype.is_temporal():
            is_date = before.dtype.base_type().__name__ in ("Date", "Datetime")
            shifts.append(_of_numbers(before, after, is_time or is_date, level))
    return [shift for shift in reversed(shifts) if shift]


def _is_higher(count: int, n: int, known_count: int, known_n: int, level: float) -> bool:
    """Whether a share is too far above the known one to be chance, given both samples' sizes."""
    prior = known_count + 0.5, known_n - known_count + 0.5
    return statistics.beta_binomial_tail(count, n, *prior) < level


def _more_blanks(before: pl.Series, after: pl.Series, level: float) -> Shift | None:
    old, new = (series.null_count() / len(series) for series in (before, after))
    counts = after.null_count(), len(after), before.null_count(), len(before)
    if new - old < _LEAST_MORE_BLANKS or not _is_higher(*counts, level):
        return None
    return "blanks", f"{new:.0%} of cells are blank, against {old:.0%} of the known ones"


def _of_categories(before: pl.Series, after: pl.Series, level: float) -> Shift | None:
    counts, names = dict[str, list[int]](), dict[str, object]()
    for side, series in enumerate((before, after)):
        for value, count in series.rename("value").value_counts(sort=True).iter_rows():
            names.setdefault(key := category_key(as_text(value)), value)
            counts.setdefault(key, [0, 0])[side] += count
    (old, new), values = np.transpose(list(counts.values())), list(names.values())
    # The share of values that occur once estimates that of unseen ones (Good and Turing).
    unseen, once = int(new[old == 0].sum()), int(np.sum(old == 1))
    more = unseen / len(after) - once / len(before)
    if more >= _LEAST_MORE_NEW_VALUES and _is_higher(unseen, len(after), once, len(before), level):
        examples = listed([values[place] for place in np.flatnonzero(old == 0)], 4)
        return "categories", f"{unseen / len(after):.0%} of cells hold new categories: {examples}"
    # The test needs several rows to be expected in each class, so rare values are pooled.
    common = (old + new) * min(len(before), len(after)) / (len(before) + len(after)) >= 5
    table = np.array([np.append(side[common], side[~common].sum()) for side in (old, new)])
    change = table[1] / len(after) - table[0] / len(before)
    if not common.any() or np.abs(change).sum() / 2 < _LEAST_SHIFT:
        return None
    if statistics.chi_squared_p_value(table[:, table.any(axis=0)]) >= level:
        return None
    place = np.flatnonzero(common)[np.abs(change[:-1]).argmax()]
    shares = f"{new[place] / len(after):.0%} of cells, against {old[place] / len(before):.0%}"
    return "distribution", f"{listed([values[place]])} is in {shares} of the known ones"


def _of_numbers(before: pl.Series, after: pl.Series, is_time: bool, level: float) -> Shift | None:
    if before.dtype.is_temporal():  # Stored times differ in their units, and in their zones.
        after = after.cast(before.dtype)
    old, new = (series.to_physical().cast(float).to_numpy() for series in (before, after))
    old = np.sort(old)  # Each of the steps below is several times quicker on sorted values.
    excess = OrdinaryValues.of(old[:, None]).excess(new[:, None])[:, 0]
    outside = excess > (1 if is_time else 0)
    # A heavy tail brings a few such values by chance. One that is very far out is no chance.
    is_clear = _is_higher(int(outside.sum()), len(new), 1, len(old), level) or excess.max() > 10

    def median(series: pl.Series) -> str:
        return readable(series.sort()[len(series) // 2], 4)

    old, new = (values[:: len(values) // _SAMPLE_ROWS + 1] for values in (old, new))
    gap = 0.0 if is_time else statistics.ks_statistic(old, new)
    has_moved = gap >= _LEAST_SHIFT and statistics.ks_p_value(gap, len(old), len(new)) < level
    if has_moved and (factor := _unit_factor(old, new, gap)):
        change = f"{max(factor, 1 / factor):.3g} times {'larger' if factor > 1 else 'smaller'}"
        return "units", f"values are about {change}, as if in other units"
    if not (has_moved or is_clear):
        return None
    medians = f"the median is {median(after)}, against {median(before)} among the known rows"
    if outside.mean() >= _LEAST_OUT_OF_RANGE:
        return "range", f"{outside.mean():.0%} of values lie far outside the known range: {medians}"
    return ("distribution", medians) if has_moved else None


def _unit_factor(old: np.ndarray, new: np.ndarray, difference: float) -> float | None:
    """The factor that undoes most of the `difference` between two samples, if there is one."""
    if not (old.any() and new.any()) or len(np.unique(new)) < 3:
        return None
    factor = float(np.median(np.abs(new[new != 0])) / np.median(np.abs(old[old != 0])))
    remaining = statistics.ks_statistic(old, new / factor)
    is_large = max(factor, 1 / factor) >= _LEAST_UNIT_FACTOR
    return factor if is_large and remaining < difference / 2 else None
