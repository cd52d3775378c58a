"""What requests may hold. The descriptions here are published in the OpenAPI document."""

from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

import nearwise as nw

# These bound the memory and the time that one request can take from the others.
MOST_BYTES = 16 * 2**20
MOST_ROWS = 10_000
MOST_COLUMNS = 20_000
MOST_NEIGHBORS = 1000
MOST_MATCHES = 100_000
MOST_EXPLAINED = 2000  # Each reason or comparable costs about as much as fifty plain matches.

Id = int | str
Cell = str | bool | int | float | list[float] | None
Row = dict[str, Cell] | list[float]
ROW_REFERENCE = {"$ref": "#/components/schemas/Row"}
# The document describes a row by the served file's own columns, in place of this loose type.
RowList = Annotated[
    list[Row],
    Field(
        min_length=1,
        max_length=MOST_ROWS,
        fail_fast=True,
        json_schema_extra={"items": ROW_REFERENCE},
    ),
]
IdList = Annotated[list[Id], Field(min_length=1, max_length=MOST_ROWS, fail_fast=True)]
Where = Annotated[str | None, Field(description="A SQL condition on columns and query.COLUMN.")]


class Body(BaseModel):
    """A misspelt field is refused, since ignoring "were" would give an unfiltered answer."""

    model_config = ConfigDict(extra="forbid", strict=True)


class SearchBody(Body):
    """Give one of rows, ids and like."""

    rows: RowList | None = None
    ids: IdList | None = Field(None, description="Indexed rows to use as the queries.")
    like: IdList | None = Field(None, description="Indexed rows that together make one query.")
    unlike: IdList | None = Field(None, description="With like, rows to move away from.")
    k: int = Field(5, ge=1, le=MOST_NEIGHBORS, description="Matches for each query.")
    where: Where = None
    why: bool = Field(False, description="Add the columns that set each match apart.")
    columns: list[str] = Field([], max_length=100, description="Each match's cells to add.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.rows, self.ids, self.like].count(None) != 2:
            raise ValueError('Give the queries in one of "rows", "ids" and "like".')
        if (self.unlike and not self.like) or (self.why and self.like):
            raise ValueError('"like" goes with "unlike", and not with "why".')
        most = MOST_EXPLAINED if self.why or self.columns else MOST_MATCHES
        _check_size(len(self.rows or self.ids or [0]) * self.k, most)
        return self


class PredictBody(Body):
    rows: RowList
    coverage: float | None = Field(
        None, gt=0, lt=1, description="How often a range should hold the truth; by default 0.9."
    )
    grid: int = Field(0, ge=0, le=50, description="Add this many comparable cases to each answer.")
    where: Where = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.where is not None and not self.grid:
            raise ValueError('"where" chooses the comparable cases, so it needs "grid".')
        _check_size(len(self.rows) * self.grid, MOST_EXPLAINED)
        return self


class MatchBody(Body):
    rows: RowList


class AddBody(Body):
    rows: RowList
    ids: IdList | None = Field(None, description="The rows' ids, if no column holds them.")
    replace: bool = Field(True, description="Let a row take the place of the one with its id.")


def _check_size(count: int, most: int) -> None:
    if count > most:
        raise ValueError(
            f"That asks for {count:,} results, and the limit is {most:,}. Send fewer rows at once."
        )


def first_fault(error: ValidationError) -> str:
    """Where a body is malformed, and what belongs there. Rows are counted from 1."""
    fault = error.errors(include_url=False, include_input=False)[0]
    match fault["loc"]:
        case ():
            if fault["type"] == "value_error":
                return str(fault["ctx"]["error"])
            return f'{fault["msg"]}. Send an object such as {{"rows": [{{"area": 70}}]}}.'
        case ("rows", int(row), _, str(column), *_):
            return (
                f"row {row + 1}, column {column[:80]!r}: give a text, a number, true, false, null "
                "or a list of numbers."
            )
        case ("rows", int(row), *_):
            return f"row {row + 1}: give an object whose keys are the columns' names."
        case (field, *_):
            return f'"{str(field)[:80]}": {fault["msg"]}. GET /openapi.json lists the fields.'
    raise AssertionError(fault)


def read_rows(rows: list[Row], schema: Any) -> nw.io.Table | np.ndarray:
    """A request's rows as the library takes them: a table numbered from 1, or else a matrix."""
    if all(isinstance(row, list) for row in rows):
        for place, row in enumerate(rows, 1):
            if len(row) != len(rows[0]):
                raise ValueError(f"row {place} is not as long as row 1. Give each all its numbers.")
        return np.array(rows)
    records = [row for row in rows if isinstance(row, dict)]
    if len(records) < len(rows):
        raise ValueError("Some rows are objects, and some are lists. Give all in one form.")
    names = dict.fromkeys(name for row in records for name in row)
    if not names:
        raise ValueError("row 1 is empty. Give its cells, under the columns' names.")
    # Rows that each bring new keys would make a table far larger than the body.
    if len(names) > MOST_COLUMNS or len(names) * len(rows) > MOST_BYTES // 4:
        raise ValueError(f"The rows have {len(names):,} different keys. Send only the columns.")
    columns = {name: [row.get(name) for row in records] for name in names}
    for name, kind in (schema.kinds if schema else {}).items():
        # The library names the near miss of a column that no row has. But it would also accept
        # "Photo" for "photo", and that column's cells would not be checked below.
        if name in names or kind == "picture":
            require_column(name, rows)
        if kind == "picture":
            columns[name] = [_picture(cell, n, name) for n, cell in enumerate(columns[name], 1)]
    cells = zip(*(_of_one_type(name, columns[name], schema) for name in names), strict=True)
    # For the usual single row, this is ten times as quick as making each column on its own.
    frame = pl.from_dicts(
        [dict(zip(names, row, strict=True)) for row in cells], infer_schema_length=None
    )
    return nw.io.Table(frame, np.arange(len(rows)) + 1)


def _of_one_type(name: str, cells: list[Cell], schema: Any) -> list[Cell]:
    """Cells of one JSON type keep it. A mixture becomes text, as it would be in a file."""
    column = schema[name] if schema and name in schema else None
    types = {type(cell) for cell in cells if cell is not None}
    if list in types:
        is_vector = column is None or column.kind == "vector"
        for place, cell in enumerate(cells, 1):
            if cell is not None and isinstance(cell, list) != is_vector:
                wanted = "a list of numbers" if is_vector else "one value, and not a list"
                raise ValueError(f"row {place}, column {name!r}: give {wanted}.")
    is_mixed = len(types) > 1 and types != {int, float}
    is_huge = int in types and any(type(cell) is int and abs(cell) >= 2**63 for cell in cells)
    # Python would take true for the number 1. As text it is refused, as it is in a file.
    is_misplaced = bool in types and column is not None and column.kind == "number"
    if not (is_mixed or is_huge or is_misplaced):
        return cells
    # Under a decimal comma, the text 1.125 would be read as over a thousand.
    mark = (column and column.spelling.decimal) or "."
    texts = (str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in cells)
    return [None if text is None else str(text) for text in texts]


def require_column(name: str, rows: list[Row]) -> None:
    """A key that is left out may be a slip, so a blank has to be stated."""
    for place, row in enumerate(rows, 1):
        if not isinstance(row, dict) or name not in row:
            raise ValueError(f"row {place} has no column {name!r}. Add it; a blank cell is null.")


def _picture(cell: Cell, place: int, name: str) -> str | None:
    """The cell as a data URI, which the library can never take for the name of a file."""
    if cell is None or cell == "":
        return None
    uri = "data:image/any;base64," + "".join(str(cell).rpartition(";base64,")[2].split())
    try:
        # The encoder opens it again, but could not say in which row a damaged one stands.
        nw.io.read_picture(uri, side=1)
    except ValueError as error:
        raise ValueError(
            f"row {place}, column {name!r}: {error} Give its bytes in base64. The server opens no "
            "file or address that a request names."
        ) from None
    return uri
