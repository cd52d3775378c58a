"""Deciding what each column is, and learning the recipe that encodes it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearwise._io.table import Note, Table, objects
from nearwise._metric.cells import (
    category_key,
    finite_numbers,
    is_missing,
    listed,
    read_numbers,
    shown,
)
from nearwise._metric.recipe import CategoryColumn, NumberColumn, Recipe

MOST_CATEGORIES = 100

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^identifier$)|[a-z](Id|ID)$")
_COUNTER_NAME = re.compile(
    r"(^|[\W_])(index|idx|key|row|no|nr|num|number|serial|code|sku|ref|unnamed)([\W_]|$)|id$|^#$",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d\d?[ -][^\W\d]{3,9}\.?[ -]\d{2,4}"
    r"|[^\W\d]{3,9}\.? \d\d?, \d{4}|\d\d?:\d\d(:\d\d)?)($|[ T.])"
)
_DATE_NAME = re.compile(r"(^|[\W_])(date|day|datum)($|[\W_])", re.IGNORECASE)
_UNIT = re.compile(r"[-+]?[\d.,]*\d ?([^\d\s.,%)$€£-][^\d]{0,9}[23]?)")
_REMEDY = "Correct the cell or leave it empty; or pass the column to --categorical or --ignore."


@dataclass(frozen=True)
class Features:
    """The columns to learn from: numbers as floats, and categories as text of one spelling."""

    table: Table
    units: dict[str, str]
    ids: tuple[str, ...]  # Columns left out as ids that tell every row apart.

    def recipe(self, rows: np.ndarray | slice = slice(None)) -> Recipe:
        """Learn the medians and the categories from some of the rows."""
        steps: list[NumberColumn | CategoryColumn] = []
        for name, column in self.table.columns.items():
            cells = column[rows]
            if name in self.units:
                present = cells[~np.isnan(cells)]
                fill = float(np.median(present)) if len(present) else 0.0
                steps.append(NumberColumn(name, fill, self.units[name]))
            else:
                ranked = sorted(Counter(cells.tolist()).items(), key=lambda c: (-c[1], c[0]))
                kept = sorted(ranked[:MOST_CATEGORIES])
                shares = tuple(count / len(cells) for _, count in kept)
                steps.append(CategoryColumn(name, tuple(text for text, _ in kept), shares))
        return Recipe(tuple(steps))


def find_features(
    table: Table,
    names: Sequence[str],
    note: Note,
    *,
    numeric: Collection[str] = (),
    categorical: Collection[str] = (),
) -> Features:
    """Sort columns into numbers, categories and those left out, and say what was decided."""
    columns, ids = {}, []
    units: dict[str, str] = {}
    left_out: dict[str, list[str]] = defaultdict(list)
    for name in names:
        cells, unit = table.columns[name], ""
        forced = name in numeric or name in categorical
        if name in categorical or (name in table.categorical and not forced):
            kind = "category"
        elif cells.dtype.kind in "biuf":
            kind = "number"
        else:
            texts = Counter(text for text in table.texts(name).tolist() if not is_missing(text))
            unit = _unit(texts)
            kind = "number" if forced else _kind_of_text(texts, table.decimal, unit)
        if not forced and _ID_NAME.search(name) and kind != "empty" and not _has_fractions(cells):
            kind = "id"
        if kind == "number":
            cells = finite_numbers(
                cells, name, decimal=table.decimal, unit=unit, rows=table.rows, remedy=_REMEDY
            )
            kind = kind if forced else _kind_of_numbers(name, cells, note)
        if kind == "category":
            cells = _one_spelling(name, table.texts(name), note)
            kind = "constant" if len(set(cells.tolist())) == 1 else kind
        if kind in ("number", "category"):
            columns[name] = cells
            units |= {name: unit} if kind == "number" else {}
        elif kind != "empty" or not re.fullmatch(r"column\d+", name):
            left_out[kind].append(name)
            if kind in ("id", "text") and len(set(table.texts(name)) - {""}) == len(table):
                ids.append(name)
    _describe(columns, units, left_out, note)
    if not columns:
        raise ValueError(
            "no column is left to learn from. Check --separator and --ignore, "
            "or pass columns to --numeric or --categorical."
        )
    ids.sort(key=lambda name: name not in left_out["id"])
    return Features(replace(table, columns=columns), units, tuple(ids))


def _has_fractions(cells: np.ndarray) -> bool:
    return cells.dtype.kind == "f" and bool((cells > np.floor(cells)).any())


def _unit(texts: Counter[str]) -> str:
    """The unit that nearly every cell has after its number, if there is one."""
    suffixes = Counter[str]()
    for text, count in texts.most_common(500):
        suffixes[found[1] if (found := _UNIT.fullmatch(text)) else ""] += count
    unit, count = suffixes.most_common(1)[0] if suffixes else ("", 0)
    return unit if count >= 0.75 * suffixes.total() else ""


def _kind_of_text(texts: Counter[str], decimal: str | None, unit: str) -> str:
    """What a column is, from the counts of the cells that it has."""
    total, distinct = texts.total(), list(texts)
    if not total:
        return "empty"
    if sum(bool(_DATE.match(text)) for text in distinct[:50]) > 0.7 * len(distinct[:50]):
        return "date"
    mostly_distinct = len(texts) > max(10, total / 2) or len(texts) == total > 2
    if all(map(str.isdecimal, distinct)) and len(lengths := set(map(len, distinct))) == 1:
        # Digits of one width are codes if some start with a zero, or if no float can hold them.
        if (width := min(lengths)) > 15 or (width > 1 and min(distinct)[0] == "0"):
            return "id" if mostly_distinct else "category"
        return "number"
    wrong = read_numbers(objects(distinct), decimal, unit)[1]
    words = [texts[distinct[i]] for i in wrong]
    if 2 * sum(words) <= total:
        few = len(texts) <= 20 and words and min(words) >= max(3, 0.02 * total)  # 1, 2, "more"
        mixed = len(words) > 10 and sum(words) > total / 5  # Tickets: 113803, "PC 17599"
        if not (few or mixed):
            return "number"
    return "text" if mostly_distinct else "category"


def _kind_of_numbers(name: str, values: np.ndarray, note: Note) -> str:
    present = values[~np.isnan(values)]
    if not len(present):
        return "empty"
    if _has_fractions(present[:64]) or _has_fractions(present):
        return "number"
    low, high, n = present.min(), present.max(), len(present)
    if _DATE_NAME.search(name) and 20_000 < low <= high < 60_000:  # As spreadsheets count days.
        return "date"
    if n < 3 or high - low < n - 1 or len(np.unique(present)) < n:
        return "number"
    steps = np.diff(present)
    if _COUNTER_NAME.search(name) or (n >= 20 and high - low < 1.25 * n):
        return "id"
    if n >= 5 and (steps == 1).all():
        return "id"
    if n >= 10 and ((steps > 0).all() or (low >= 1000 and len(f"{low:.0f}") == len(f"{high:.0f}"))):
        note(
            f"Column {shown(name)} has a different whole number in every row, as an id would. "
            "It is used as a number; if it is an id, pass it to --id or --ignore."
        )
    return "number"


def stray_spellings(texts: np.ndarray) -> dict[str, str]:
    """Rare spellings of a common value, such as one "Red" among many "red", with that value."""
    counts, usual, stray = Counter(texts.tolist()), dict[str, str](), {}
    for text, count in counts.most_common():
        key = category_key(text)
        first = usual.setdefault(key, text)
        # "Aa" and "aa" can be two genotypes, so spellings that are both common stay apart.
        if key and count < counts[first] and count <= max(1, counts[first] / 10):
            stray[text] = first
    return stray


def _one_spelling(name: str, texts: np.ndarray, note: Note) -> np.ndarray:
    if stray := stray_spellings(texts):
        pairs = [f"{shown(rare)} as {shown(usual)}" for rare, usual in stray.items()]
        note(f"In column {shown(name)}, read {', '.join(pairs[:5])}{', ...' * (len(pairs) > 5)}.")
        texts = objects([stray.get(text, text) for text in texts.tolist()])
    spellings = defaultdict(list)
    for text in sorted(set(texts.tolist())):
        spellings[category_key(text) or text].append(text)
    if close := next((group for group in spellings.values() if len(group) > 1), None):
        note(f"Column {shown(name)} has {listed(close)}, which are kept as different categories.")
    return texts


def _describe(
    columns: dict[str, np.ndarray],
    units: dict[str, str],
    left_out: dict[str, list[str]],
    note: Note,
) -> None:
    reasons = {
        "id": "Left out because it looks like an id: {}. Confirm with --id or --ignore, "
        "or learn from it with --numeric or --categorical.",
        "text": "Left out as an id or free text, because most cells differ: {}. "
        "Confirm with --id or --ignore, or learn from it with --categorical.",
        "date": "Left out as dates or times: {}. To learn from them, add a column of numbers.",
        "empty": "Left out as empty: {}.",
        "constant": "Left out because every row has the same text: {}.",
    }
    for kind, names in left_out.items():
        note(reasons[kind].format(listed(names, 12)))
    sizes = {name: len(set(cells)) for name, cells in columns.items() if name not in units}
    if sizes:
        note(f"Encoded as categories: {counted(sizes, 'values')}.")
    if large := [name for name, size in sizes.items() if size > MOST_CATEGORIES]:
        note(
            f"Only the {MOST_CATEGORIES} commonest values of {listed(large)} get a feature. "
            "The others count as the average row."
        )
    if named := [f"{shown(name)} in {shown(unit)}" for name, unit in units.items() if unit]:
        note(f"Read as numbers with a unit: {', '.join(named[:6])}.")
    gaps = {name: count for name in units if (count := int(np.isnan(columns[name]).sum()))}
    if gaps:
        note(f"Missing cells are filled with the column's median: {counted(gaps, 'missing')}.")


def counted(counts: dict[str, int], what: str) -> str:
    """The first few columns, each with a count, for a message."""
    parts = [f"{shown(name)} ({count:,} {what})" for name, count in list(counts.items())[:8]]
    return ", ".join(parts) + (f" and {len(counts) - 8:,} more" if len(counts) > 8 else "")
