"""The one test for ids. A column's name may suggest that it holds them, and its cells decide."""

import re
from typing import Literal

import numpy as np

from nearwise.tables._cells import Cells
from nearwise.tables.kinds.number import Number, are_codes

_THINGS = (
    "account|author|branch|buyer|client|company|customer|dept|device|donor|driver|employee|firm"
    "|hospital|household|invoice|item|member|merchant|movie|participant|patient|person|player"
    "|product|school|seller|sensor|shop|site|speaker|species|station|store|student|subject"
    "|supplier|team|user|vendor"
)
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^identifier$)|[a-z](Id|ID)$"
    rf"|(?i:({_THINGS})[\W_]?(id|no|nr|num|number|key)$)"
)
# The words that make a column a key, a code and a counter alike.
_KEY_WORDS = "key|sku"
_KEY_NAME = re.compile(rf"(^|[\W_])({_KEY_WORDS}|ref)$", re.IGNORECASE)
# Under these names whole numbers stand for things, but texts may be worth learning from.
_CODE_NAME = re.compile(
    rf"(?i:(^|[\W_])({_KEY_WORDS}|code|zip|zipcode|postcode)$|^({_THINGS})$)|[a-z](Code|Key)$"
)
_COUNTER_NAME = re.compile(
    rf"(^|[\W_])({_KEY_WORDS}|code|ref|index|idx|row|no|nr|num|number|serial)([\W_]|$)|id$|^#$",
    re.IGNORECASE,
)
# What pandas, Polars and R call the unnamed index that a frame is saved with.
_ROW_INDEX_NAME = re.compile(
    r"|column_0|unnamed: ?0(\.\d+)?|\.\.\.1|row\.?names|__index_level_0__|level_0", re.IGNORECASE
)
# Yearly figures count their rows too, but they measure something.
_TIME_NAME = re.compile(
    r"(^|[\W_])(year|month|week|day|age|time|date|epoch)s?([\W_]|$)|timestamp", re.IGNORECASE
)
# If this share of rows have a value that another row has too, the values are categories. Fewer
# repeats are what a list with some duplicates has, and there is little to learn from those.
_RECURRING_SHARE = 1 / 3
# Measurements that should collide this often by chance, and never do, were made to differ. The
# chance of being wrong about that is exp(−7), or one in a thousand.
_EXPECTED_COLLISIONS = 7


def naming_role(cells: Cells, kind: str) -> Literal["id", "group"] | None:
    """What cells that look like this `kind` name: each row, or a group of rows, or nothing."""
    name, numbers = cells.name, _whole_numbers(cells, kind)
    if numbers is not None and numbers.min() >= 0 and has_row_index_name(cells):
        return "id"
    if numbers is None and (
        cells.is_numeric or kind == "boolean" or cells.series.dtype.is_nested()
    ):
        return None
    if not may_name_things(name):
        if numbers is not None:
            return "id" if _counts_rows(name, numbers) else None
        return "id" if are_codes(cells.counts()) and cells.mostly_distinct else None
    counts = np.array(list(cells.counts().values()))
    recurs = counts[counts > 1].sum() >= _RECURRING_SHARE * counts.sum()
    if _ID_NAME.search(name):
        return "group" if recurs else "id"
    if numbers is None:
        if are_codes(cells.counts()) and not recurs:
            return "id"
        return "group" if kind == "category" and recurs and len(counts) > 2 else None
    # A column such as "member" may only say yes or no.
    return None if len(counts) <= 2 else "group" if recurs else "id"


def may_name_things(name: str) -> bool:
    """Whether whole numbers under this name would be taken for ids or categories."""
    return bool(_ID_NAME.search(name) or _CODE_NAME.search(name))


def is_id(cells: Cells, kind: str) -> bool:
    """Whether cells that look like this `kind` name their rows, and measure nothing."""
    return naming_role(cells, kind) == "id"


def is_key(cells: Cells) -> bool:
    """Whether a column is named as an id or a key, and has a text of its own in every row."""
    is_named = _ID_NAME.search(cells.name) or _KEY_NAME.search(cells.name)
    return bool(is_named) and len(cells.counts()) == len(cells)


def _whole_numbers(cells: Cells, kind: str) -> np.ndarray | None:
    """The cells that are not blank, if they are whole numbers, even typed ones such as "1,204"."""
    if cells.is_numeric:
        # The first few rows usually show a fraction, which saves converting the rest.
        if (
            cells.series.dtype.is_float()
            and (abs(np.modf(cells.series[:16].to_numpy())[0]) > 0).any()
        ):
            return None
        values = cells.series.cast(float).to_numpy()
    elif kind == "number" and not (spelling := Number.spelling(cells)).unit and not spelling.sign:
        values = Number.parse(cells.spelled(spelling)).to_numpy()
    else:
        return None
    values = values[~np.isnan(values)]
    return values if len(values) and (values == np.floor(values)).all() else None


def has_row_index_name(cells: Cells) -> bool:
    """Whether a column stands and is named as the index that a frame is saved with.

    Its numbers may be shuffled, have gaps, and repeat where frames were joined.
    """
    if cells.table.shape[1] == 1:
        return False
    if _ROW_INDEX_NAME.fullmatch(cells.name):
        return True
    if cells.name not in ("column1", "X") or not cells.table.source.has_header:
        return False
    first, *others = cells.table.columns
    if cells.name == "X":  # R's name for it, unless it is a coordinate.
        is_distinct = cells.series.n_unique() == len(cells)
        return first == "X" and is_distinct and not {"Y", "y"} & set(others)
    return first == "column1" and "column2" not in others


def _counts_rows(name: str, numbers: np.ndarray) -> bool:
    """Whether whole numbers all differ, and do so by design or under a counter's name."""
    n, span = len(numbers), float(np.ptp(numbers)) + 1
    if n < 3 or not n <= span < np.inf or _TIME_NAME.search(name) or len(np.unique(numbers)) < n:
        return False
    if _COUNTER_NAME.search(name) or (n >= 5 and (np.diff(numbers) == 1).all()):
        return True
    if n * (n - 1) / (2 * span) < _EXPECTED_COLLISIONS:
        return False
    # Readings on a grid, such as a depth every 5 m, differ by design too.
    return bool(np.gcd.reduce((numbers - numbers.min()).astype(np.int64)) == 1)
