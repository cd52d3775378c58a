"""Deciding which kind each column is, and which columns are left out."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from nearwise._core.notes import inform, note
from nearwise.tables._cells import Cells
from nearwise.tables._names import require_column
from nearwise.tables._spelling import Spelling
from nearwise.tables._table import Table
from nearwise.tables._text import listed, shown
from nearwise.tables.kinds import KINDS
from nearwise.tables.kinds.media.picture_files import are_picture_names
from nearwise.tables.kinds.number import are_codes

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^identifier$)|[a-z](Id|ID)$")
_COUNTER_NAME = re.compile(
    r"(^|[\W_])(index|idx|key|row|no|nr|num|number|serial|code|sku|ref|unnamed)([\W_]|$)|id$|^#$",
    re.IGNORECASE,
)
# Yearly figures count their rows too, but they measure something.
_TIME_NAME = re.compile(r"(^|[\W_])(year|month|week|day|age|time)s?([\W_]|$)", re.IGNORECASE)
_REASONS = {
    "id": "Left out because it looks like an id: {}. Confirm with ignore=, or learn from it "
    "with kinds=.",
    "distinct": "Left out as an id or a name, because most cells differ: {}. Confirm with "
    "ignore=, or learn from it with kinds=.",
    "empty": "Left out as empty: {}.",
    "constant": "Left out because every row has the same text: {}.",
}


@dataclass(frozen=True)
class Survey:
    """The kind of each column that is used, and the reason for each that is left out unasked."""

    kinds: dict[str, str]
    left_out: dict[str, str]

    def report(self, besides: str | None = None) -> None:
        """Say what is left out `besides` one column, and what is not read as a number."""
        left_out = {name: reason for name, reason in self.left_out.items() if name != besides}
        for reason, names in _grouped(left_out).items():
            # A separator at the end of every line makes an empty column that nobody meant.
            if names := [n for n in names if reason != "empty" or not re.match(r"column\d+$", n)]:
                note(_REASONS[reason].format(listed(names, 12)))
        others = {kind: names for kind, names in _grouped(self.kinds).items() if kind != "number"}
        if others:
            parts = (f"{kind}: {listed(names, 8)}" for kind, names in others.items())
            inform(f"Read as {'; as '.join(parts)}.")


def survey(
    table: Table,
    stated: Mapping[str, str] | None = None,
    ignore: Collection[str] = (),
    *,
    prefer_numbers: bool = False,
) -> Survey:
    """Sort the columns into kinds. Those in `stated` have the kind that it gives them.

    With `prefer_numbers`, a table of nothing but numbers stays one wherever that is harmless, so
    that its metric can be applied to the raw columns by a product of matrices.
    """
    names = table.columns
    ignored = {require_column("ignore", name, names) for name in ignore}
    given = {require_column("kinds", n, names): _checked(k) for n, k in (stated or {}).items()}
    columns = [Cells(table, name) for name in names if name not in ignored]
    kinds, left_out = dict(given), dict[str, str]()
    for cells in columns:
        if cells.name not in given:
            kind = _reason_to_leave_out(cells) or _kind_of(cells)
            (kinds if kind in KINDS else left_out)[cells.name] = kind
    distinct = [cells for cells in columns if left_out.get(cells.name) == "distinct"]
    if not kinds and len(distinct) == 1 and distinct[0].has_type("String"):
        # With nothing else to learn from, even names are text, and absent pictures are an error.
        (only,) = distinct
        kinds[only.name] = "picture" if are_picture_names(only.examples()) else "text"
        del left_out[only.name]
    used = [cells for cells in columns if cells.name in kinds]
    numeric = all(cells.is_numeric or cells.has_type("Boolean") for cells in used)
    places = (cells for cells in used if kinds[cells.name] == "place")
    if prefer_numbers and numeric and not any(map(_circles_the_globe, places)):
        kinds = dict.fromkeys(kinds, "number") | given
    # The user's order pairs the halves of a place, so it is kept.
    return Survey({name: kind for name, kind in kinds.items() if name not in ignored}, left_out)


def _checked(kind: str) -> str:
    if kind not in KINDS:
        raise ValueError(f"kinds= has the kind {kind!r}. Choose from: {', '.join(KINDS)}.")
    return kind


def _grouped(values: Mapping[str, str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, value in values.items():
        groups[value].append(name)
    return groups


def _circles_the_globe(cells: Cells) -> bool:
    values = Spelling().read(cells)
    return bool(np.nanmax(values) - np.nanmin(values) > 180)


def _kind_of(cells: Cells) -> str:
    kind = next((kind for kind, column in KINDS.items() if column.suits(cells)), "distinct")
    if kind == "number" and not cells.is_numeric:
        # Counters that were typed with marks, or kept as text, are counters all the same.
        return "id" if _is_counter(cells.name, Spelling.of(cells).read(cells)) else kind
    return kind


def _reason_to_leave_out(cells: Cells) -> str | None:
    named_as_id = bool(_ID_NAME.search(cells.name))
    if cells.is_numeric:
        values = cells.series.cast(float).to_numpy()
        if np.isnan(values[:1]).all() and np.isnan(values).all():
            return "empty"
        is_id = not _has_fractions(values) if named_as_id else _is_counter(cells.name, values)
        return "id" if is_id else None
    if cells.series.dtype.is_nested() or cells.has_type("Boolean"):
        return "empty" if cells.series.null_count() == len(cells) else None
    if not (counts := cells.counts()):
        return "empty"
    if named_as_id or (are_codes(counts) and cells.mostly_distinct):
        return "id"
    is_constant = len(cells.distinct[0]) == 1 and not KINDS["number"].suits(cells)
    return "constant" if is_constant else None


def _has_fractions(values: np.ndarray) -> bool:
    # The first few rows usually settle it.
    return any((part > np.floor(part)).any() for part in (values[:64], values))


def _is_counter(name: str, values: np.ndarray) -> bool:
    """Whether the numbers are whole, all different, and count the rows or are named as if so."""
    if _has_fractions(values) or _TIME_NAME.search(name):
        return False
    values = values[~np.isnan(values)]
    n = len(values)
    if n < 3 or np.ptp(values) < n - 1 or len(np.unique(values)) < n:
        return False
    low, high, steps = values.min(), values.max(), np.diff(values)
    nearly_consecutive = n >= 20 and high - low < 1.25 * n
    if _COUNTER_NAME.search(name) or nearly_consecutive or (n >= 5 and (steps == 1).all()):
        return True
    one_width = low >= 1000 and len(f"{low:.0f}") == len(f"{high:.0f}")
    if n >= 10 and ((steps > 0).all() or one_width):
        inform(
            f"Column {shown(name)} has a different whole number in every row, as an id would. "
            "It is used as a number; if it is an id, pass it to ignore=."
        )
    return False
