"""Generated conditions on every kind and stored type of column mean what they mean to DuckDB."""

import datetime as dt
import random
import re
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import nearwise as nw

duckdb = pytest.importorskip("duckdb")

ZONE = "America/New_York"
SIZES = ["small", "medium", "large"]
DAYS = [dt.date(2024, 2, 29) + dt.timedelta(n) for n in (-60, -1, 0, 9, 10, 30, 31)]
# Around midnight, and on both sides of the change to summer time on 10 March.
TIMES = [dt.datetime(2024, 3, 9, 23, 30) + dt.timedelta(minutes=n) for n in (0, 30, 90, 600, 1440)]
ZONED = [time.replace(tzinfo=ZoneInfo(ZONE)) for time in TIMES]
SPANS = [dt.timedelta(minutes=n) for n in (20, 60, 90, 1440, 3000)]
CLOCKS = [dt.time(0, 5), dt.time(9, 30), dt.time(10), dt.time(23, 59, 59)]
WORDS = ["Ely", "ely", "St John's", "50% off", "a_b", "Zoë", "NA", "None", "2024-02-29"]

# Each column's kind, its values, their type, and how the index gets them if that is as text.
COLUMNS = {
    "tiny": ("number", [0, 1, 3, 100, 110, 250], pl.UInt8, None),
    "whole": ("number", [-7, -2, 0, 3, 100, 110], pl.Int64, None),
    "single": ("number", [0.1, 0.3, 1.1, 2.5, -0.7], pl.Float32, None),
    "real": ("number", [0.1, 0.3, 0.1 + 0.2, 2.5, -1.5, 110.0], pl.Float64, None),
    "exact": ("number", [Decimal(x) for x in ("0.10", "0.30", "2.50")], pl.Decimal(9, 2), None),
    "money": ("number", [9.0, 10.5, 1200.0, 0.3], pl.Float64, "${:,.2f}".format),
    "huge": ("huge", [2**63 + 1, 2**63 + 2, 2**53 + 1], pl.UInt64, None),
    "flag": ("boolean", [True, False], pl.Boolean, None),
    "answer": ("boolean", [True, False], pl.Boolean, lambda x: "yes" if x else "no"),
    "word": ("text", WORDS, pl.String, None),
    "level": ("text", WORDS[:4], pl.Categorical, None),
    "code": ("text", ["007", "070", "700", "0070", "1234567890123456789"], pl.String, None),
    "size": ("ordered", SIZES, pl.Enum(SIZES), None),
    "sold": ("date", DAYS, pl.Date, None),
    "written": ("date", DAYS, pl.Date, "{:%d/%m/%Y}".format),
    "stamp": ("timestamp", TIMES, pl.Datetime("ns"), None),
    "zoned": ("zoned", ZONED, pl.Datetime("ms", ZONE), None),
    "offsets": ("offsets", ZONED, pl.Datetime("us", ZONE), dt.datetime.isoformat),
    "wait": ("duration", SPANS, pl.Duration("ms"), None),
    "lap": (
        "duration",
        SPANS,
        pl.Duration("us"),
        lambda x: "{:.0f}h {:.0f}m".format(*divmod(x.total_seconds() / 60, 60)),
    ),
    "opens": ("time", CLOCKS, pl.Time, None),
    "shuts": ("time", CLOCKS, pl.Time, "{:%I:%M:%S %p}".format),
}
LOCAL = [f"'{time:%Y-%m-%d %H:%M}'" for time in TIMES] + ["'2024-03-10'", "DATE '2024-03-10'"]
ABSOLUTE = [f"'{time.astimezone(ZoneInfo('Asia/Kolkata')).isoformat()}'" for time in ZONED]
LITERALS = {
    "number": ["0", "3", "-2", "100", "110", "0.1", "0.3", "1.1", "2.5", "-0.7", "10.5"],
    "huge": [str(value) for value in COLUMNS["huge"][1]],
    "boolean": ["true", "false", "'yes'", "'false'"],
    "text": ["'" + word.replace("'", "''") + "'" for word in [*WORDS, "070", "70"]],
    "ordered": [f"'{size}'" for size in SIZES],
    "date": [f"'{day}'" for day in DAYS] + ["DATE '2024-03-10'"],
    "timestamp": LOCAL,
    "zoned": LOCAL + ABSOLUTE,
    "offsets": LOCAL + ABSOLUTE,
    "duration": ["INTERVAL '1 hour'", "INTERVAL 90 MINUTE", "'1 day'", "'01:30:00'"],
    "time": ["'09:30'", "'10:00:00'", "TIME '23:59:59'"],
}
# The ways to make a value of each kind. A kind in braces stands for a column, a row's or a query's.
FORMS = {
    "number": [
        *("{number} + {number}", "{number} - 3", "{number} * 1.1", "{number} / 10", "-{whole}"),
        *("{whole} % 3", "abs({number} - 0.3)", "round({number})", "round({real}, 1)"),
        *("floor({number})", "ceil({number})", "least({number}, 3)", "coalesce({number}, 0)"),
        *("nullif({number}, 3)", "CAST({number} AS INT)", "power({whole}, 2)", "sign({number})"),
        *("{date} - {date}", "abs({date} - DATE '2024-03-10')", "length({text})", "{exact} * 1.1"),
        *("dayofweek({date})", "EXTRACT(hour FROM {zoned})", "hour({offsets})", "month({date})"),
        *("CASE WHEN {boolean} THEN {number} ELSE 3 END", "round({whole}, -1)"),
    ],
    "text": [
        *("lower({text})", "upper({text})", "left({text}, 2)", "right({text}, 2)", "{text} || 'y'"),
        *("substring({text}, 2, 2)", "concat({text}, {text})", "ltrim({text}, '0')"),
        *("replace({text}, 'l', '')", "coalesce({text}, 'Ely')"),
    ],
    "date": [
        *("{date} + 1", "{date} - 30", "CAST({zoned} AS DATE)", "{offsets}::DATE", "{stamp}::DATE"),
        *("{date} - INTERVAL '1 month'", "greatest({date}, {date})", "date_trunc('week', {date})"),
    ],
    "timestamp": [
        "{stamp} + {duration}",
        "{date} + INTERVAL '90 minutes'",
        "date_trunc('day', {stamp})",
    ],
    "zoned": ["{zoned} + INTERVAL '1 day'", "{zoned} - INTERVAL '30 minutes'", "{offsets}"],
    "duration": ["{stamp} - {stamp}", "{duration} * 2", "{duration} + INTERVAL '30 minutes'"],
}
TESTS = [
    *("{text} LIKE 'E%'", "{text} NOT ILIKE '_ly'", "{text} LIKE '%!%%' ESCAPE '!'", "{boolean}"),
    *("{text} LIKE left({text}, 1) || '%'", "starts_with({text}, {text})", "contains({text}, '0')"),
    *("regexp_matches({text}, '^[A-Z]')", "{boolean} IS NOT TRUE", "{date} < {stamp}"),
]


class Conditions:
    """Writes random conditions. As a mapping, it gives a column of any kind or name."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def __getitem__(self, kind):
        name = self.random.choice([n for n in COLUMNS if kind in (n, COLUMNS[n][0])])
        return self.random.choice([name, name, f"query.{name}"])

    def value(self, kind):
        forms = FORMS.get(kind, []) if self.random.random() < 0.5 else []
        return self.random.choice(forms or [f"{{{kind}}}"]).format_map(self)

    def test(self, kind):
        choice = self.random.choice
        value, a, b = self.value(kind), choice(LITERALS[kind]), choice(LITERALS[kind])
        sign, no = choice(["=", "<>", "<", "<=", ">", ">="]), choice(["", "NOT "])
        return choice(
            [f"{value} {sign} {a}", f"{value} {sign} {self.value(kind)}"] * 3
            + [f"{value} {no}BETWEEN {a} AND {b}", f"{value} {no}IN ({a}, {choice([b, 'NULL'])})"]
            + [f"{value} IS {no}NULL", f"{value} IS {no}DISTINCT FROM {self.value(kind)}"]
        )

    def condition(self, kind):
        first, other = self.test(kind), self.random.choice(TESTS).format_map(self)
        joined = [f"NOT ({first})", f"({first}) OR ({other})", f"NOT (({first}) AND ({other}))"]
        return self.random.choice([first] * 4 + joined)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """A saved index of 60 rows, those rows, and a database of their values."""
    rng, meant, given = random.Random(0), {"x": np.arange(60.0)}, {"x": np.arange(60.0)}
    for name, (_, values, dtype, spell) in COLUMNS.items():
        cells = [*values, *rng.choices([*values, None], k=60 - len(values))]
        rng.shuffle(cells)
        meant[name] = given[name] = pl.Series(cells, dtype=dtype)
        if spell:
            given[name] = [None if cell is None else spell(cell) for cell in cells]
    rows, path = pl.DataFrame(given), tmp_path_factory.mktemp("duckdb") / "rows.index"
    nw.NeighborIndex(nw.Metric([[1]], feature_names=["x"]), rows).save(path)
    database = duckdb.connect(config={"threads": 1, "enable_external_access": False})
    database.execute(f"SET TimeZone = '{ZONE}'")
    database.register("frame", pl.DataFrame(meant).cast({"level": pl.String}).to_arrow())
    database.execute(
        "CREATE TYPE sizes AS ENUM ('small', 'medium', 'large');"
        "CREATE TABLE t AS SELECT * REPLACE (size::TEXT::sizes AS size, "
        "stamp::TIMESTAMP AS stamp, opens::TIME AS opens, shuts::TIME AS shuts) FROM frame"
    )
    renamed = ", ".join(f"{name} AS query_{name}" for name in meant)
    database.execute(f"CREATE TABLE pairs AS FROM t, (SELECT {renamed} FROM t WHERE x < 4)")
    return nw.NeighborIndex.load(path), rows, database


def disagreements(both, kind, seed, count):
    index, rows, database = both
    conditions, wrong, telling = Conditions(seed), [], 0
    for _ in range(count):
        where = conditions.condition(kind)
        # DuckDB keeps to the order of a category only if the text is cast to it.
        sql = re.sub("'(small|medium|large)'", r"\g<0>::sizes", where.replace("query.", "query_"))
        try:
            expected = set(database.execute(f"SELECT query_x, x FROM pairs WHERE {sql}").fetchall())
        except duckdb.OutOfRangeException:  # DuckDB keeps small whole numbers small.
            continue
        try:
            ids = index.search(rows[:4], 60, where=where).ids
        except ValueError as error:
            wrong.append(f"{where}: {error}")
            continue
        found = {(query, row) for query in range(4) for row in ids[query] if row >= 0}
        wrong += [where] * (found != expected)
        telling += 0 < len(expected) < 240
    assert telling > count / 3
    return wrong


@pytest.mark.parametrize("kind", LITERALS)
def test_generated_conditions_pass_the_same_rows(both, kind):
    assert disagreements(both, kind, kind, 20 + 2 * len(FORMS.get(kind, ()))) == []
