import uuid

import numpy as np
import pytest

import nearwise as nw
from nearwise.export import PgvectorTable, to_pgvector

PLAIN = nw.Metric(np.eye(2))
ROWS = np.random.default_rng(0).normal(size=(1500, 2))


@pytest.fixture
def connect(postgres):
    """Opens connections to an empty database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(**postgres, dbname="postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return lambda **options: psycopg.connect(**{**postgres, "dbname": name, **options})


@pytest.fixture
def connection(connect):
    with connect() as opened:
        yield opened


@pytest.mark.parametrize("approximate", [False, True])
def test_postgres_finds_the_metrics_neighbours(
    case, assert_nearest, connect, approximate, tmp_path
):
    metric, X, queries = case
    with connect() as writer, connect() as reader:
        to_pgvector(metric, X[:200], writer, "items", approximate=approximate)
        metric.save(tmp_path / "m.metric")
        table = PgvectorTable(nw.load(tmp_path / "m.metric"), reader, "items")
        table.add(X[200:], ids=range(200, 300))
        assert_nearest(metric, X, queries, *table.search(queries, 5, effort=300))


def test_the_index_is_used_and_its_limits_lose_no_neighbour(connection, assert_nearest):
    table = to_pgvector(PLAIN, ROWS, connection, "items")
    queries = ROWS[:3] + 0.01
    scans = "SELECT pg_stat_get_xact_numscans('items_embedding_idx'::regclass)"
    before = connection.execute(scans).fetchone()[0]
    assert_nearest(PLAIN, ROWS, queries, *table.search(queries, 60, effort=1), rtol=1e-3)
    assert connection.execute(scans).fetchone()[0] == before + 3
    assert_nearest(PLAIN, ROWS, queries, *table.search(queries, 1200), rtol=1e-3)
    assert table.search(queries, 5000).ids.shape == (3, 1500)
    assert connection.execute("SHOW hnsw.ef_search").fetchone()[0] == "40"


def test_names_and_ids_stay_text(connect):
    from psycopg.rows import dict_row

    name, ids = 'a"; DROP TABLE kept; -- %s {x} $1.é', ["007", "'); DROP TABLE kept; --", "\\N\t\n"]
    with connect(row_factory=dict_row, autocommit=True) as connection:
        connection.execute('CREATE TABLE kept (); CREATE SCHEMA "My %"; CREATE SCHEMA "Off path"')
        connection.execute('CREATE EXTENSION vector SCHEMA "Off path"')
        table = to_pgvector(PLAIN, ROWS[:3], connection, name, ids=ids, schema="My %")
        assert table.search(ROWS[:3], 1).ids.ravel().tolist() == ids
        found = connection.execute(
            "SELECT tablename FROM pg_tables WHERE schemaname !~ '^(pg_|inf)'"
        )
        assert {row["tablename"] for row in found} == {name, "kept"}


def test_only_our_own_tables_are_replaced_and_only_whole(connection):
    with connection.transaction():
        connection.execute("CREATE TABLE theirs (id int)")
    with pytest.raises(ValueError, match="Choose another name"):
        to_pgvector(PLAIN, ROWS[:3], connection, "theirs", replace=True)
    table = to_pgvector(PLAIN, ROWS[:3], connection, "ours")
    with pytest.raises(ValueError, match="replace=True"):
        to_pgvector(PLAIN, ROWS[:5], connection, "ours")
    with pytest.raises(ValueError, match="float32"):
        to_pgvector(PLAIN, ROWS[:5] * 1e30, connection, "ours", replace=True)
    with pytest.raises(ValueError, match="in the table already"):
        table.add(ROWS[:2], ids=[9, 0])
    with pytest.raises(ValueError, match="does not fit a bigint"):
        table.add(ROWS[:1], ids=["9"])
    assert sorted(table.search(ROWS[:1]).ids[0]) == [0, 1, 2]
    to_pgvector(nw.Metric(2 * np.eye(2)), ROWS[:5], connection, "ours", replace=True)
    with pytest.raises(ValueError, match="another metric"):
        table.search(ROWS[:1])


def test_an_open_transaction_stays_the_callers(connection):
    connection.execute("SELECT 1")
    to_pgvector(PLAIN, ROWS[:3], connection, "items")
    connection.rollback()
    with pytest.raises(ValueError, match="No table 'items'"):
        PgvectorTable(PLAIN, connection, "items")


@pytest.mark.parametrize(("limit", "approximate"), [(2000, True), (16_000, False)])
def test_the_dimension_limits_are_the_servers(connection, limit, approximate):
    X = np.eye(3, limit + 1)
    metric = nw.Metric.from_diagonal(np.ones(limit))
    table = to_pgvector(metric, X[:, :-1], connection, "items", approximate=approximate)
    assert table.search(X[:, :-1], 1).ids.ravel().tolist() == [0, 1, 2]
    wider = nw.Metric.from_diagonal(np.ones(limit + 1))
    with pytest.raises(ValueError, match="truncate"):
        to_pgvector(wider, X, connection, "wider", approximate=approximate)


def test_bad_arguments_are_named(connection):
    for name in ("", "é" * 32, "a\0b", None):
        with pytest.raises(ValueError, match="63 bytes"):
            to_pgvector(PLAIN, ROWS, connection, name)
    for ids in (["a", 1], ["a", "b\0"], [0.5, 1.5]):
        with pytest.raises(ValueError, match="does not fit"):
            to_pgvector(PLAIN, ROWS[:2], connection, "items", ids=ids)
    with pytest.raises(TypeError, match=r"psycopg\.connect"):
        to_pgvector(PLAIN, ROWS, "dbname=shop", "items")
    connection.execute("CREATE ROLE plain; SET ROLE plain")
    with pytest.raises(ValueError, match="superuser"):
        to_pgvector(PLAIN, ROWS, connection, "items")
    connection.rollback()


def test_a_table_later_on_the_search_path_is_replaced_in_place(connection):
    connection.execute("CREATE SCHEMA s1; CREATE SCHEMA s2; SET search_path = s1, s2")
    to_pgvector(PLAIN, ROWS[:3], connection, "t", schema="s2")
    table = to_pgvector(PLAIN, ROWS[:5], connection, "t", replace=True)
    found = connection.execute("SELECT schemaname FROM pg_tables WHERE tablename = 't'")
    assert found.fetchall() == [("s2",)]
    connection.execute("CREATE TABLE s1.t ()")  # A namesake does not draw the open table away.
    assert sorted(table.search(ROWS[:1]).ids[0]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_database_without_an_encoding_keeps_names_and_ids(connect, autocommit):
    name, ids = f"test_{uuid.uuid4().hex}", ["é", "北", "a"]
    with connect(autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' TEMPLATE template0")
    with connect(dbname=name, autocommit=autocommit) as connection:
        connection.execute("SELECT 1")
        for replace in (False, True):
            table = to_pgvector(PLAIN, ROWS[:2], connection, "café", ids=ids[:2], replace=replace)
        table.add(ROWS[2:3], ids=ids[2:])
        assert connection.info.encoding == "ascii"
        assert table.search(ROWS[:3], 1).ids.ravel().tolist() == ids
        assert connection.info.encoding == "ascii"
