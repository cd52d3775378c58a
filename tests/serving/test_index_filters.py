import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import nearwise as nw

METRIC = nw.Metric(np.eye(2), feature_names=["x", "y"])


def houses(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "y": rng.normal(size=n),
            "beds": rng.integers(1, 6, n).astype(np.uint8),
            "city": pd.Categorical(rng.choice(["Ely", "St John's", "select"], n)),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 400, n), "D"),
            "lot size": np.where(rng.random(n) < 0.3, np.nan, rng.random(n)),
            "table": rng.random(n) < 0.5,
        }
    )


CONDITIONS = {
    "beds >= 3 AND city = 'Ely'": lambda r, q: (r.beds >= 3) & (r.city == "Ely"),
    "city = query.city AND sold < query.sold": lambda r, q: (r.city == q.city) & (r.sold < q.sold),
    "city IN ('St John''s', 'select')": lambda r, q: r.city != "Ely",
    "CITY like 's%' or table": lambda r, q: (r.city == "select") | r.table,
    '"lot size" > 0.5': lambda r, q: r["lot size"] > 0.5,
    "lot_size IS NULL": lambda r, q: r["lot size"].isna(),
    'lot_size <= query."lot size"': lambda r, q: r["lot size"] <= q["lot size"],
    "abs(beds - query.beds) <= 1": lambda r, q: abs(r.beds.astype(int) - int(q.beds)) <= 1,
    "sold BETWEEN '2020-03-01' AND DATE '2020-03-02'": lambda r, q: r.sold.between(
        "2020-03-01", "2020-03-02"
    ),
    "sold > query.sold - INTERVAL '30 days'": lambda r, q: (q.sold - r.sold).dt.days < 30,
    "EXTRACT(month FROM sold) = 2": lambda r, q: r.sold.dt.month == 2,
    "x > avg(x) + 1": lambda r, q: r.x > r.x.mean() + 1,
    "x > query.x + 1.5": lambda r, q: r.x > q.x + 1.5,
    "query.beds > 3": lambda r, q: np.full(len(r), q.beds > 3),
    "beds > 9": lambda r, q: r.beds > 9,
}


@pytest.fixture(scope="module", params=[False, True])
def changed(request, tmp_path_factory):
    """A saved index of two parts with some rows removed, and the rows that are left."""
    if request.param:
        pytest.importorskip("faiss")
    rows, path = houses(5000), tmp_path_factory.mktemp("filters") / "houses.index"
    index = nw.NeighborIndex(METRIC, rows[:4800], approximate=request.param).add(rows[4800:])
    index.remove(rows.index[::7]).save(path)
    return nw.NeighborIndex.load(path), rows.drop(rows.index[::7])


@pytest.mark.parametrize("where", CONDITIONS)
def test_the_nearest_rows_that_qualify_come_back(changed, where, monkeypatch):
    monkeypatch.setattr("nearwise._index.part._WALK_COST", 10)  # So that the graph is walked.
    index, rows = changed
    for own, queries in enumerate([houses(6, seed=1), rows[-6:]]):
        asked = {"ids": queries.index} if own else {"X": queries}
        found = index.search(**asked, n_neighbors=5, where=where, effort=30)
        for ids, (name, query) in zip(found.ids, queries.iterrows(), strict=True):
            passed = rows[CONDITIONS[where](rows, query) & ~(own & (rows.index == name) > 0)]
            nearest = np.hypot(passed.x - query.x, passed.y - query.y).nsmallest(5).index
            assert_array_equal(ids, [*nearest, *[-1] * 5][:5])


@pytest.mark.parametrize(
    ("cells", "asked", "where", "expected"),
    [
        (["$9", "$10", "$1,200"], "$11", "v < query.v", [0, 1]),
        (["9,5", "1.800,25", "700"], "1.850", "v < query.v AND v > 10", [1, 2]),
        (["21/05/2008", "03/06/2007", ""], "01/02/2008", "v < query.v", [1]),
        (["21/05/2008", "03/06/2007", ""], "", "v IN ('2008-05-21')", [0]),
        (["9:05", "10:00", "23:10"], "9:30", "v > query.v AND v < '12:00'", [1]),
        (["45m", "1h 30m", "2d"], "2h", "v < query.v", [0, 1]),
        (["007", "070", " 007 "], "007", "v = query.v", [0, 2]),
        (["WD ", "WD", "New"], "", "v = 'WD ' AND v IN ('COD', ' WD')", [0, 1]),
        (["a b", "ab", "a"], "b", "v LIKE 'a %' OR v = 'a ' || query.v", [0]),
        (["TRUE", "false", ""], True, "v = query.v OR v IS NULL", [0, 2]),
        (["2", "many", "more"], 2, "v = query.v", [0]),
        ([1, 2, 3], "2", "v = query.v", [1]),
        (["a", "", None], None, "v IS NOT DISTINCT FROM query.v", [1, 2]),
        (["a", "b", "c"], None, "v = query.v", []),
    ],
)
def test_cells_compare_by_what_they_mean(cells, asked, where, expected):
    index = nw.NeighborIndex(METRIC, {"x": [0, 1, 2.5], "y": [0, 0, 0], "v": cells})
    ids = index.search({"x": [0], "y": [0], "v": [asked]}, where=where).ids
    assert ids[ids >= 0].tolist() == expected


def passes(cells, where, asked=None, **later):
    """The rows whose column v passes a filter. `later` cells are added in a batch of their own."""
    index = nw.NeighborIndex(METRIC, pd.DataFrame({"x": range(len(cells)), "y": 0.5, "v": cells}))
    if later:
        index.add(pd.DataFrame({"x": 99, "y": 0.5, **later}))
    ids = index.search({"x": [0], "y": [0], "v": [asked]}, 99, where=where).ids
    return ids[ids >= 0].tolist()


DAYS = ["2024-01-01", "2024-03-02"]
NIGHT = pd.to_datetime(["2024-01-01 23:30", "2024-01-02 01:00"])
LONG = ["1234567890123456789", "1234567890123456788", "783214"]
SIZES = pd.Categorical(["S", "M", "L"], ["S", "M", "L", "XL"], ordered=True)


@pytest.mark.parametrize(
    ("cells", "asked", "where", "expected"),
    [
        (DAYS, "2024-03-10", "query.v - v < 30", [1]),
        (pd.to_datetime(DAYS), "2024-03-10", "abs(v - query.v) <= INTERVAL '8 days'", [1]),
        (["yes", "no"], None, "v = true", [0]),
        (["yes", "yes"], None, "v", [0, 1]),
        (NIGHT.tz_localize("America/New_York"), None, "v < '2024-01-02'", [0]),
        (NIGHT.tz_localize("+05:30"), "2024-01-01T18:00:00Z", "v <= query.v", [0]),
        (NIGHT, None, "v < '2024-01-02T00:00:00Z'", [0]),
        (["3.1", "3.10", "3.9"], "3.10", "v = query.v", [1]),
        (["3.1", "3.10", "12.05", "1"], "3.5", "v IN ('3.1') OR v > query.v", [0, 1, 2]),
        (LONG, LONG[0], "v = query.v", [0]),
        (LONG, None, f"v = {LONG[1]}", [1]),
        (list(map(int, LONG)), LONG[1], "v = query.v", [1]),
        (["01234", "11234", "02134"], 1234, "v = query.v", [0]),
        ([12345, 92345], None, "v LIKE '12%'", [0]),
        (pd.Categorical([9, 10, 9, 100]), 10, "v < query.v OR v > 50", [0, 2, 3]),
        (SIZES, "M", "v >= query.v AND v < 'XL' AND v <> 'other'", [1, 2]),
        (np.float32([0.1, 0.3]), 0.1, "v <= query.v", [0]),
        ([100, 110, 111], 100, "v >= query.v * 1.1", [1, 2]),
        (["$9", "$1,200"], None, "v > '$1,000'", [1]),
        (DAYS, None, "v LIKE '2024-03%' AND v > '2024-01-01'", [1]),
        ([["a", "b"], ["c"]], None, "list_contains(v, 'b')", [0]),
        (["a", "", "b"], None, "v <> ''", [0, 2]),
        (["a", " ", "b"], None, "v = ''", [1]),
        (["12%", "50%"], None, "v > '20%' AND v < 0.9", [1]),
        (range(5), None, f"v IN ({', '.join(map(str, range(3, 9000)))})", [3, 4]),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_column_is_compared_as_its_kind(cells, asked, where, expected):
    assert passes(cells, where, asked) == expected


@pytest.mark.parametrize(
    ("cells", "where", "cause"),
    [
        (DAYS, "v >= 2024-02-01", "in quotes"),
        (["1h 30m", "20m"], "v > 3600", "INTERVAL"),
        (NIGHT, "v - DATE '2024-01-01' < 30", "INTERVAL"),
        (NIGHT, "v < '2024-01-02T00:00:00+02:00'", "no zone"),
        (DAYS, "v - DATE '2024-01-01' < INTERVAL '1 month'", "differ in length"),
        (["007", "07", "0070"], "v = 7", "'007' and '07' are one number"),
        (["Ely", "Ayr"], "v > 3 OR v = 3", "not clearly a number"),
        (["12%", "50%"], "v > 20", "percentages"),
        ([1, 2], "1 < v < 3", "BETWEEN"),
        (["1h 30m", "20m"], "v > '01:00'", "hours or minutes"),
        (SIZES, "v < 'huge'", "no place in the order S, M, L"),
        (["a", "b"], "regexp_matches(v, '(')", "cannot answer"),
    ],
)
def test_what_has_no_right_answer_is_refused(cells, where, cause):
    with pytest.raises(ValueError, match=cause):
        passes(cells, where)


def test_a_stray_word_among_numbers_is_a_blank_that_can_be_asked_for():
    assert passes(["9", "10", "100", "tbc"], "v < query.v", "50") == [0, 1]
    assert passes(["9", "10", "100", "tbc"], "v = 'tbc'") == [3]
    with pytest.warns(nw.exceptions.DataWarning, match="'lots'"):
        assert passes(["9", "10", "100", "lots"], "v > 9") == [1, 2]


@pytest.mark.parametrize(
    ("cells", "later", "where", "expected"),
    [
        (SIZES, ["XL"], "v > 'M'", [2, 3]),
        (np.float32([0.1, 0.3]), [0.1], "v = 0.1", [0, 2]),
        (NIGHT.tz_localize("America/New_York"), ["2024-01-02T03:00Z"], "v < '2024-01-02'", [0, 2]),
        ([True, False], ["yes"], "v", [0, 2]),
    ],
)
def test_rows_that_arrive_in_another_type_leave_the_comparison_alone(cells, later, where, expected):
    assert passes(cells, where, v=later) == expected


def test_a_matrix_is_filtered_by_its_features_and_by_further_columns():
    X = np.array([[0.0, 0], [1, 5], [2, 5], [3, 5]])
    index = nw.NeighborIndex(METRIC, X[:3], columns={"shop": list("aab")})
    index.add(X[3:], columns={"shop": ["a"], "new": [True]})
    assert index.search(X[:1], 2, where="shop = 'a' AND y > query.y").ids.tolist() == [[1, 3]]
    assert index.search(X[:1], 2, where="new").ids.tolist() == [[3, -1]]


@pytest.mark.parametrize(
    "where",
    [
        "beds IN (SELECT beds FROM read_csv('{}'))",
        "beds = (select max(beds) from read_csv('{}'))",
        "EXISTS (FROM read_csv('{}'))",
        "beds IN (WITH t AS (TABLE read_csv('{}')) TABLE t)",
        "beds IS DISTINCT FROM read_csv('{}')",
        "city = 'a\\' OR beds IN (SELECT beds FROM read_csv('{}')) OR city = ''",
        "beds > 1; DROP TABLE rows",
        "beds > 1 -- AND beds < 3",
        "beds > 1 /* so */",
        "city = $$Ely$$",
        "COLUMNS('^b') > 1",
    ],
)
def test_anything_but_a_condition_is_refused_before_polars_sees_it(where, tmp_path, monkeypatch):
    houses(3).to_csv(other := tmp_path / "other.csv")
    monkeypatch.setattr(pl, "sql_expr", pytest.fail)
    with pytest.raises(ValueError, match="no statements, subqueries or files"):
        nw.NeighborIndex(METRIC, houses(9)).search(where=where.format(other))


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("bed > 1", "Did you mean 'beds'"),
        ('city = "Ely"', "single quotes"),
        ("city = Ely", "single quotes"),
        ("city = 'Ely", "never closed"),
        ("city = query.town", "query's column 'town'"),
        ("beds = 'three'", "three. is not clearly a number"),
        ("sold < '01/02/2020'", "not clearly a date"),
        ("beds + 1", "true or false"),
        ("beds >", "cannot be read"),
        ("beds > 1 city", "stray word"),
        ("beds > 1 & beds < 3", "AND"),
        ("beds IN (3from t)", "cannot be read"),
        ("", "must be text"),
        ("(" * 600 + "beds" + ")" * 600, "operators"),
    ],
)
def test_a_mistake_is_named(where, cause):
    with pytest.raises(ValueError, match=cause):
        nw.NeighborIndex(METRIC, houses(9)).search(houses(1), where=where)
