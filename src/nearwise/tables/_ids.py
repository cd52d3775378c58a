"""The one test for whether a column holds ids."""

import re

import numpy as np

from nearwise.tables._cells import Cells
from nearwise.tables.kinds.number import Number, are_codes

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^identifier$)|[a-z](Id|ID)$")
_COUNTER_NAME = re.compile(
    r"(^|[\W_])(index|idx|key|row|no|nr|num|number|serial|code|sku|ref|unnamed)([\W_]|$)|id$|^#$",
    re.IGNORECASE,
)
# Yearly figures count their rows too, but they measure something.
_TIME_NAME = re.compile(r"(^|[\W_])(year|month|week|day|age|time)s?([\W_]|$)", re.IGNORECASE)


def is_id(cells: Cells, kind: str) -> bool:
    """Whether cells that otherwise look like this `kind` name things, and measure nothing."""
    named_as_id = bool(_ID_NAME.search(cells.name))
    if cells.is_numeric:
        values = cells.series.cast(float).to_numpy()
        return not _has_fractions(values) if named_as_id else _is_counter(cells.name, values)
    if named_as_id or (are_codes(cells.counts()) and cells.mostly_distinct):
        return True
    if kind != "number":
        return False
    # Counters that were typed with marks, or kept as text, are counters all the same.
    values = Number.parse(cells.spelled(Number.spelling(cells)))
    return _is_counter(cells.name, values.cast(float).to_numpy())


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
    nearly_consecutive = n >= 20 and np.ptp(values) < 1.25 * n
    counts_up = n >= 5 and (np.diff(values) == 1).all()
    return bool(_COUNTER_NAME.search(name) or nearly_consecutive or counts_up)
