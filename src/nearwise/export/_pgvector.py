"""Transformed rows in a PostgreSQL table, searched by pgvector."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Self

import numpy as np

from nearwise._core.checks import Features, check_choice, check_number
from nearwise._core.linalg import dense
from nearwise._core.messages import Message
from nearwise._core.optional import require
from nearwise._index.matches import Matches, as_ids
from nearwise._metric import views
from nearwise._metric.value import Metric, as_metric
from nearwise.export._float32 import blocks, check_rounding, single, transformed_blocks
from nearwise.tables._rows import RowsLike

# Limits of pgvector and of PostgreSQL, which would cut a longer name short without an error.
_MOST_DIMENSIONS, _MOST_INDEXED_DIMENSIONS, _MOST_EFFORT, _LONGEST_NAME = 16_000, 2_000, 1_000, 63
_MARK = "nearwise metric "
_ALL_ROWS = "FROM {table} ORDER BY 2, 1 LIMIT $2"


def to_pgvector(
    metric: Any,
    X: RowsLike,
    connection: Any,
    table: str,
    *,
    ids: Any = None,
    schema: str | None = None,
    approximate: bool = True,
    replace: bool = False,
) -> "PgvectorTable":
    """Create a table ``(id, embedding)`` of the transformed rows, all or nothing.

    Parameters
    ----------
    metric : Metric or fitted learner
        The distance. In the table, it is pgvector's ``<->``.
    X : array, DataFrame, sparse matrix or Dask array of shape (n_samples, n_features)
        Raw rows, which are sent a block at a time.
    connection : psycopg.Connection
        The work is committed, unless a transaction is open already: then it is part of that one.
    table, schema : str
        Names as they are, with no quoting. The schema defaults to the search path's.
    ids : sequence of int or of str, optional
        A distinct name for each row; by default, its number.
    approximate : bool
        Build an HNSW index. Without one, each search is exact and reads the whole table.
    replace : bool
        Replace a table of that name, if `to_pgvector` made it.
    """
    check_choice("approximate", approximate, (True, False))
    metric = as_metric(metric)
    if (k := metric.n_components) > _MOST_DIMENSIONS or (
        approximate and k > _MOST_INDEXED_DIMENSIONS
    ):
        raise ValueError(
            Message(
                "The metric has {k:,} components, but pgvector indexes at most 2,000, and stores "
                "at most 16,000 with {approximate=False}. Use Metric.truncate first.",
                k=k,
            )
        )
    rows = metric.encode(X)
    ids = as_ids(ids, rows.shape[0])
    for block in islice(blocks(metric, rows), 1):
        Z = dense(views.coordinates(metric, block))
        remedy = "Subtract a constant from such a column, and fit again."
        check_rounding(Z, single(Z, "The transformed rows"), remedy)
    database = _Database(connection, table, schema)
    with database.transaction() as cursor:
        database.find_extension(cursor, create=True)
        if (comment := database.find_table(cursor)) is not None:
            if not (replace and comment.startswith(_MARK)):
                remedy = "Pass {replace=True}, or choose" if comment.startswith(_MARK) else "Choose"
                template = "The table {table!r} exists already. " + remedy + " another name."
                raise ValueError(Message(template, table=table))
            cursor.execute(database.sql("DROP TABLE {table}"))
        kind = "text" if ids.dtype == object else "bigint"
        columns = f"id {kind} PRIMARY KEY, embedding {{home}}.vector({k})"
        columns += "" if metric.cosine else " NOT NULL"
        cursor.execute(database.sql(f"CREATE TABLE {{table}} ({columns})"))
        # COMMENT takes no parameters; the text is ours, and hexadecimal.
        cursor.execute(database.sql(f"COMMENT ON TABLE {{table}} IS '{_fingerprint(metric)}'"))
        database.copy(cursor, metric, rows, ids, kind)
        if approximate:  # After the rows, which is several times quicker.
            index = "CREATE INDEX ON {table} USING hnsw (embedding {home}.vector_l2_ops)"
            cursor.execute(database.sql(index))
        cursor.execute(database.sql("ANALYZE {table}"))
        return PgvectorTable(metric, connection, table, schema=schema)


class PgvectorTable:
    """A table that `to_pgvector` made, to search or to extend.

    The parameters are those of `to_pgvector`. A metric other than the table's is refused.
    """

    def __init__(
        self, metric: Any, connection: Any, table: str, *, schema: str | None = None
    ) -> None:
        self._metric, self._database = as_metric(metric), _Database(connection, table, schema)
        with self._database.transaction() as cursor:
            self._check(cursor)
            self._database.find_extension(cursor, create=False)

    def _check(self, cursor: Any) -> str:
        """Raise unless the table holds this metric's rows, and return the type of its ids."""
        database = self._database
        if not (comment := database.find_table(cursor) or "").startswith(_MARK):
            raise ValueError(f"No table {database.name!r} was made by to_pgvector. Call it first.")
        if comment != _fingerprint(self._metric):
            raise ValueError(
                Message(
                    "The table {name!r} was filled under another metric. Load that metric, or "
                    "export the rows again with {replace=True}.",
                    name=database.name,
                )
            )
        cursor.execute(database.sql("SELECT id FROM {table} LIMIT 0"))
        return str(cursor.description[0].type_display).replace("int8", "bigint")

    def add(self, X: RowsLike, *, ids: Any) -> Self:
        """Insert more rows, all or nothing. Their ids must be new, and of the table's type."""
        if ids is None:
            raise ValueError("Give ids for the new rows.")
        rows = self._metric.encode(X)
        ids = as_ids(ids, rows.shape[0])
        with self._database.transaction() as cursor:
            self._database.copy(cursor, self._metric, rows, ids, self._check(cursor))
        return self

    def search(self, X: RowsLike, n_neighbors: int = 10, *, effort: int = 100) -> Matches:
        """The nearest rows of each raw row of `X`, as `NeighborIndex.search` gives them.

        `effort` is pgvector's ``hnsw.ef_search``, at most 1,000. Where the index yields too few
        rows, as it must for more than 1,000 neighbours, the table is read in full.
        """
        check_number("n_neighbors", n_neighbors, at_least=1, below=2**63, integer=True)
        check_number("effort", effort, at_least=1, at_most=_MOST_EFFORT, integer=True)
        rows, database, k = self._metric.encode(X), self._database, int(n_neighbors)
        distance = "embedding OPERATOR({home}.<->) $1::{home}.vector"
        indexed = database.sql(f"SELECT id, {distance} FROM {{table}} ORDER BY 2 LIMIT $2")
        # The index serves only an order by the bare operator, so this one bypasses it.
        exact = database.sql(f"SELECT id, coalesce({distance}, sqrt(2.0::float8)) {_ALL_ROWS}")
        from_zero = database.sql(
            f"SELECT id, sqrt(2.0::float8 * (({distance}) IS NOT NULL)::int) {_ALL_ROWS}"
        )
        # Rows that are NULL are not in the index, and matter once the others are as far as they.
        reach = np.sqrt(2) if self._metric.cosine else np.inf
        found = []
        # Rolled back, so that the setting does not outlast the search in the caller's transaction.
        with database.transaction(force_rollback=True) as cursor:
            kind = self._check(cursor)
            effort = min(max(effort, k), _MOST_EFFORT)
            cursor.execute("SELECT set_config('hnsw.ef_search', $1, true)", [str(effort)])
            for Z in transformed_blocks(self._metric, rows):
                for z in Z.tolist():
                    values, matches = [str(z), k], []
                    is_zero = self._metric.cosine and not any(z)
                    if k <= effort and not is_zero:
                        matches = cursor.execute(indexed, values).fetchall()
                    if len(matches) < k or (farthest := matches[-1][1]) is None or farthest > reach:
                        matches = cursor.execute(from_zero if is_zero else exact, values).fetchall()
                    found.append(matches)
        shape = (len(found), max(map(len, found), default=0))
        result = Matches(np.full(shape, -1 if kind == "bigint" else None), np.full(shape, np.inf))
        for ids, distances, matches in zip(*result, found, strict=True):
            ids[: len(matches)] = [match[0] for match in matches]
            distances[: len(matches)] = [match[1] for match in matches]
        return result


class _Database:
    """Statements about one table, with its names quoted."""

    def __init__(self, connection: Any, table: str, schema: str | None) -> None:
        self.psycopg = require("psycopg", "pgvector")
        if not isinstance(connection, self.psycopg.Connection):
            raise TypeError(
                "connection must come from psycopg.connect(...), of psycopg 3; got "
                f"{type(connection).__name__}."
            )
        names = [table] if schema is None else [schema, table]
        for name in names:
            if (
                not (isinstance(name, str) and 0 < len(name.encode()) <= _LONGEST_NAME)
                or "\0" in name
            ):
                raise ValueError(f"A name in PostgreSQL is text of 1 to 63 bytes; got {name!r}.")
        self.connection, self.name = connection, table
        self.names = {"table": self.psycopg.sql.Identifier(*names)}

    def sql(self, statement: str) -> Any:
        """`statement` with the quoted {table}, and {home}, the extension's schema."""
        return self.psycopg.sql.SQL(statement).format(**self.names)

    @contextmanager
    def transaction(self, force_rollback: bool = False) -> Iterator[Any]:
        # A raw cursor binds $1, so a % in a name is not taken for a placeholder.
        cursor = self.psycopg.RawCursor(self.connection, row_factory=self.psycopg.rows.tuple_row)
        with self.connection.transaction(force_rollback=force_rollback), cursor:
            # Under SQL_ASCII, psycopg returns text as bytes and cannot send other letters.
            if no_encoding := self.connection.info.encoding == "ascii":
                cursor.execute("SET LOCAL client_encoding TO 'UTF8'")
            yield cursor
            if no_encoding:  # The caller's own transaction may go on.
                cursor.execute("SET LOCAL client_encoding TO 'SQL_ASCII'")

    def find_extension(self, cursor: Any, *, create: bool) -> None:
        """Note where pgvector is installed, as hosted databases keep it off the search path."""
        query = (
            "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace "
            "WHERE extname = 'vector'"
        )
        if cursor.execute(query).fetchone() is None and create:
            try:
                cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
            except self.psycopg.Error as error:
                raise ValueError(
                    f"pgvector cannot be enabled: {error.diag.message_primary}. Install it on the "
                    "server, and have a superuser run CREATE EXTENSION vector."
                ) from error
        self.names["home"] = self.psycopg.sql.Identifier(cursor.execute(query).fetchone()[0])

    def find_table(self, cursor: Any) -> str | None:
        """The table's comment, which is empty if it has none, and None if there is no table.

        Later statements name the schema where it was found. A bare name would create the table's
        replacement in the first schema of the search path, which may be another.
        """
        query = (
            "SELECT coalesce(obj_description(c.oid, 'pg_class'), ''), nspname FROM pg_class c "
            "JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)"
        )
        row = cursor.execute(query, [self.names["table"].as_string(self.connection)]).fetchone()
        if row is None:
            return None
        self.names["table"] = self.psycopg.sql.Identifier(row[1], self.name)
        return str(row[0])

    def copy(self, cursor: Any, metric: Metric, rows: Features, ids: np.ndarray, kind: str) -> None:
        """Send rows in pgvector's binary form: two 16-bit fields, then big-endian float32."""
        wanted, values = (int if kind == "bigint" else str), ids.tolist()
        for id_ in values:
            if (
                not isinstance(id_, wanted)
                or (wanted is str) != (ids.dtype == object)
                or "\0" in str(id_)
            ):
                raise ValueError(
                    f"The id {id_!r} does not fit a {kind} column. Ids must be all 64-bit "
                    "integers, or all text without NUL."
                )
        header, pending = struct.pack(">HH", metric.n_components, 0), iter(values)
        statement = self.sql("COPY {table} (id, embedding) FROM STDIN (FORMAT BINARY)")
        try:
            with cursor.copy(statement) as copy:
                copy.set_types([kind, "bytea"])
                for Z in transformed_blocks(metric, rows):
                    for z in Z.astype(">f4"):
                        # A cosine metric puts a row of zeros at √2 from all others. Stored as
                        # zeros it would be at 1, ahead of most true neighbours.
                        is_zero = metric.cosine and not z.any()
                        copy.write_row((next(pending), None if is_zero else header + z.tobytes()))
        except self.psycopg.errors.NotNullViolation as error:
            raise ValueError(
                "A row has no direction under this cosine metric, and the table cannot hold such "
                "a row. Export all the rows again."
            ) from error
        except self.psycopg.errors.UniqueViolation as error:
            raise ValueError(
                f"An id is in the table already: {error.diag.message_detail}"
            ) from error


def _fingerprint(metric: Metric) -> str:
    return _MARK + views.fingerprint(metric)
