"""Restoring the columns that pandas and Spark store in forms of their own."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nearwise._core.memory import ensure_fits
from nearwise.io._sheets.cells import distinct_names
from nearwise.tables._text import as_text

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_PERIOD = re.compile(r"period\[\d*(\w+)(?:-(\w+))?\]")
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_DAYS = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
_CLOCK_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_SPARK_VECTOR = ["type", "size", "indices", "values"]


def restored(frame: pl.DataFrame, described: list[dict[str, Any]]) -> pl.DataFrame:
    """The frame as its writer saw it. `described` is what pandas recorded about its columns."""
    about = {entry.get("field_name"): entry for entry in described}
    columns = [
        part
        for column in frame.get_columns()
        if not _UNNAMED_INDEX.fullmatch(column.name)
        for part in _restored(column, about.get(column.name, {}))
    ]
    names = distinct_names([as_text(column.name) for column in columns])
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])


def _restored(column: pl.Series, about: dict[str, Any]) -> Iterator[pl.Series]:
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    dtype = column.dtype
    if period := _PERIOD.fullmatch(str(about.get("numpy_type"))):
        yield _period_starts(column, *period.groups())
    elif isinstance(dtype, pl.Struct) and column.struct.fields == _SPARK_VECTOR:
        yield _spark_vectors(column)
    elif isinstance(dtype, pl.Struct):
        for field in column.struct.unnest().get_columns():
            yield from _restored(field.alias(f"{column.name}.{field.name}"), {})
    elif about.get("pandas_type") == "categorical" or isinstance(dtype, pl.Enum):
        # pandas stores categories that are numbers as plain numbers, which would be measured.
        texts = column.cast(pl.String)
        yield (texts.str.strip_suffix(".0") if dtype.is_float() else texts).cast(pl.Categorical)
    elif isinstance(dtype, pl.Decimal) and dtype.scale:
        yield column.cast(pl.Float64)
    else:
        yield column


def _period_starts(column: pl.Series, unit: str, end: str | None) -> pl.Series:
    """pandas counts periods from the one that ends in 1970. `end` is their last month or day."""
    counts = column.fill_null(0).to_numpy()
    if unit in ("Y", "A", "Q", "M"):
        months = counts * {"Q": 3, "M": 1}.get(unit, 12) + _MONTHS.index(end or "DEC") - 11
        starts = months.astype("M8[M]").astype("M8[D]")
    elif unit == "W":
        starts = (7 * counts + (_DAYS.index(end or "SUN") + 1) % 7 - 10).astype("M8[D]")
    elif unit == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
    elif unit == "D":
        starts = counts.astype("M8[D]")
    else:
        starts = counts.astype(f"M8[{_CLOCK_UNITS.get(unit, unit)}]").astype("M8[us]")
    return pl.Series(column.name, starts).scatter(column.is_null().arg_true(), None)


def _spark_vectors(column: pl.Series) -> pl.Series:
    """Spark's vectors as lists. A sparse one gives its size, and the places of its values."""
    if column.struct.field("size").is_null().all():
        return column.struct.field("values").alias(column.name)
    n_values = int(column.struct.field("size").sum())
    ensure_fits(16 * n_values, "Spark's sparse vectors", "Save them as svmlight instead.")
    vectors = []
    for _, size, places, values in column.struct.unnest().iter_rows():
        if size is not None:
            dense = np.zeros(size)
            dense[places] = values
            values = dense
        vectors.append(None if values is None else pl.Series(values, dtype=pl.Float64))
    return pl.Series(column.name, vectors, pl.List(pl.Float64))
