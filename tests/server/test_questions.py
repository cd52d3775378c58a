"""A real server's answers equal the library's, and its refusals name the cause."""

import base64
import json
import random

import numpy as np
import polars as pl
import pytest

import nearwise as nw
from nearwise._cli.main import main

HOUSE = {"area": 70, "town": "Ely", "rooms": 3.5, "sold": "2024-06-01"}


@pytest.fixture(scope="module")
def server(serve, save_index, tmp_path_factory):
    path = save_index(tmp_path_factory.mktemp("index"))
    return serve(path, "--read-only", "--allow-host", "houses.example")


def ids(answer):
    return [[match["id"] for match in matches] for matches in answer["results"]]


def command(*words):
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, words)))


def test_searches_equal_the_librarys(server, houses):
    index, queries = nw.NeighborIndex.load(server.path), houses[:4].drop("id", "price")
    where = "town = query.town AND sold < query.sold"
    answer = server.post("/search", rows=queries.to_dicts(), k=3, where=where)
    found = index.search(queries, 3, where=where)
    assert ids(answer) == [[each for each in row if each] for row in found.ids.tolist()]
    distances = [match["distance"] for matches in answer["results"] for match in matches]
    assert distances == found.distances[np.isfinite(found.distances)].tolist()
    assert ids(server.post("/search", ids=["h3"])) == index.search(None, 5, ids=["h3"]).ids.tolist()
    alike = index.search_like(["h1", "h2"], ["h3"], 4).ids.tolist()
    assert ids(server.post("/search", like=["h1", "h2"], unlike=["h3"], k=4)) == alike
    assert server.post("/search", rows=[HOUSE], where="area < 0", why=True)["results"] == [[]]


def test_reasons_and_cells_belong_to_their_own_match(server, houses):
    index, queries = nw.NeighborIndex.load(server.path), houses[5:7]
    answer = server.post("/search", rows=queries.to_dicts(), k=3, why=True, columns=["price"])
    match = answer["results"][1][2]
    reasons = index.metric.why(queries[1], index.rows([match["id"]]))
    assert match["why"] == reasons.summary(0)
    assert list(match["shares"].values()) == pytest.approx(reasons.shares[0])
    assert match["row"] == {"price": houses.filter(id=match["id"])["price"].item()}


def test_cells_are_read_as_a_files_are(server):
    typed = {"area": " 70", "town": "Ely ", "rooms": "3.50", "sold": "1 June 2024", "extra": 1}
    first, second = server.post("/search", rows=[HOUSE, typed])["results"]
    assert first == second
    assert "'Rye'" in server.post("/search", rows=[HOUSE | {"town": "Rye"}])["notes"][0]
    assert "notes" not in server.post("/search", rows=[HOUSE])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"rows": [HOUSE, HOUSE | {"area": {"m": 1}}]}, "row 2, column 'area': give a text"),
        ({"rows": [HOUSE, HOUSE | {"area": "large"}]}, "row 2, column 'area'"),
        ({"rows": [HOUSE, {"town": "Ely"}]}, "row 2 has no column 'area'"),
        ({"rows": [{"aera": 1, "town": "Ely", "rooms": 1, "sold": None}]}, "'aera' meant to be"),
        ({"rows": [HOUSE | {"area": True}]}, "row 1, column 'area'"),
        ({"rows": [HOUSE, HOUSE | {"town": [1]}]}, "row 2, column 'town': give one value"),
        ({"rows": [HOUSE, 7]}, "row 2: give an object"),
        ({"rows": [HOUSE], "were": "area > 1"}, '"were"'),
        ({"rows": [HOUSE], "where": "size > 1"}, "'size'"),
        ({"rows": [HOUSE], "where": "(" * 500 + "area > 1" + ")" * 500}, '"where"'),
        ({"rows": [HOUSE], "where": "area > 1" + " " * 200_000 + "AND true"}, "characters"),
        ({"rows": [HOUSE], "k": 1001}, "1000"),
        ({"rows": [HOUSE] * 10_001}, "10000"),
        ({"rows": [HOUSE] * 101, "k": 1000}, "limit is 100,000"),
        ({}, '"rows"'),
        (b"area=70", "Invalid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_place(server, body, words):
    status, answer = server.send("POST", "/search", body)
    assert status == 422
    assert words in answer["error"]


def test_generated_bad_requests_never_crash_it(server):
    rng = random.Random(0)
    odd = [None, True, -1, 0, 10**30, 1e308, float("nan"), float("inf"), "", " ", "\0", "é" * 999]
    odd += ["{k=}", "1e999", "2024-13-45", "²", [], [[]], [1.5], [None], ["h1"], {}, [{}], "query."]
    for _ in range(400):
        rows = [dict(HOUSE) for _ in range(rng.randint(1, 3))]
        body = {
            "rows": rows,
            "why": rng.random() < 0.3,
            "where": rng.choice([None, "area > query.area"]),
        }
        for _ in range(rng.randint(1, 2)):
            target = rng.choice([body, *rows])
            target[rng.choice([*target, "k", "ids", "columns", ""])] = rng.choice(odd)
        content = json.dumps(body).encode()
        status, answer = server.send(
            "POST", "/search", content[: -1 if rng.random() < 0.05 else None]
        )
        assert status in (200, 404, 422), (body, answer)
        assert ("results" if status == 200 else "error") in answer


def test_every_route_but_health_needs_the_token(server):
    assert server.address.hostname == "127.0.0.1"
    assert server.send("GET", "/health", Authorization="")[0] == 200
    routes = ["POST /search", "POST /rows", "DELETE /rows/h1", "GET /metrics", "GET /openapi.json"]
    for route in routes:
        for given in ("", "Bearer", f"Bearer {server.token[:-1]}", f"Basic {server.token}"):
            assert server.send(*route.split(), Authorization=given)[0] == 401
    assert server.send("GET", "/metrics", Host="other.example")[0] == 403
    assert server.send("GET", "/metrics", Origin="http://other.example")[0] == 403
    assert server.send("GET", "/metrics", Host="houses.example")[0] == 200
    status, answer = server.send("POST", "/predict", {})
    assert status == 404 and "POST /search" in answer["error"]


def test_read_only_refuses_changes(server):
    assert server.send("DELETE", "/rows/h1")[0] == 403
    server.post("/rows", 403, rows=[HOUSE | {"id": "new"}])
    assert len(nw.NeighborIndex.load(server.path)) == 150
    assert "/rows" not in server.send("GET", "/openapi.json")[1]["paths"]


def test_a_large_body_is_refused_before_it_is_sent(server):
    assert server.send("POST", "/search", b"", **{"Content-Length": str(2**24 + 1)})[0] == 413


def test_openapi_has_the_files_columns(server):
    schemas = server.send("GET", "/openapi.json")[1]["components"]["schemas"]
    kinds = {name: cell["x-kind"] for name, cell in schemas["Row"]["properties"].items()}
    assert kinds.items() >= {"area": "number", "town": "category", "sold": "date"}.items()
    assert schemas["Row"]["required"] == list(HOUSE)
    assert schemas["SearchBody"]["properties"]["rows"]["anyOf"][0]["items"]["$ref"].endswith("/Row")


def test_metrics_count_requests_and_name_the_column_that_drifted(server, houses):
    from prometheus_client.parser import text_string_to_metric_families

    def figures():
        families = text_string_to_metric_families(server.send("GET", "/metrics")[1])
        return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}

    server.post("/search", rows=houses.to_dicts() * 4)
    before = figures()
    server.post("/search", rows=houses.with_columns(pl.col("area") * 10.76).to_dicts() * 4)
    after = figures()
    for key in ("requests_total", "/search", "200"), ("request_seconds_count", "/search"):
        key = (f"nearwise_{key[0]}", *key[1:])
        assert after[key] == before[key] + 1
    drifted = [
        [each["nearwise_column_drifted", name] for name in HOUSE] for each in (before, after)
    ]
    assert drifted == [[0, 0, 0, 0], [1, 0, 0, 0]]


def test_a_predictor_answers_as_the_command_does_and_takes_new_cases(serve, houses, tmp_path):
    known, new, saved = (tmp_path / name for name in ("known.csv", "new.csv", "p.predictor"))
    houses[:140].write_csv(known)
    (queries := houses[140:].drop("price")).write_csv(new)
    command("predict", known, new, "--label", "price", "--save", saved, "-o", tmp_path / "p.json")
    server = serve(saved)
    results = server.post("/predict", rows=queries.to_dicts())["results"]
    printed = json.loads((tmp_path / "p.json").read_text(encoding="utf-8"))
    assert results == [pytest.approx(each) for each in printed]

    asked = {"rows": [HOUSE], "grid": 3, "where": "town = query.town"}
    assert server.post("/rows", rows=[HOUSE | {"id": "twin", "price": 215_000}])["ids"] == ["twin"]
    (result,) = server.post("/predict", **asked)["results"]
    assert (result["grid"][0]["id"], result["grid"][0]["label"]) == ("twin", 215_000)
    adjusted = [(c["label"] + sum(c["adjustments"].values())) * c["weight"] for c in result["grid"]]
    assert sum(adjusted) + result["remainder"] == pytest.approx(result["prediction"])
    assert "row 1" in server.post("/rows", 422, rows=[HOUSE | {"id": "x", "price": None}])["error"]
    assert server.send("DELETE", "/rows/twin")[0] == 200
    row = server.send("GET", "/openapi.json")[1]["components"]["schemas"]["Row"]
    assert set(row["properties"]) == set(houses.columns)
    assert "twin" not in nw.NeighborRegressor.load(saved)
    assert 'column_drifted{column="area"} 0' in server.send("GET", "/metrics")[1]


def test_entities_match_a_record(serve, tmp_path):
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("aeiklmnorst"), 8)) for _ in range(244)])
    cells = [
        {"name": f"{a} {b}", "street": f"{c} road", "town": d}
        for a, b, c, d in words.reshape(-1, 4)
    ]
    records = pl.DataFrame(cells[:60] + cells[:15]).with_row_index("id", 1)
    entities = nw.Deduplicator(id="id").fit(records)
    entities.save(tmp_path / "people.entities")
    server, queries = serve(tmp_path / "people.entities"), [cells[20], cells[60]]
    known, stranger = server.post("/match", rows=queries)["results"]
    assert known.items() >= entities.match(pl.DataFrame(queries)).to_dicts()[0].items()
    assert (known["entity"], stranger["entity"]) == (entities.entity_ids_[20], None)
    server.post("/rows", rows=[cells[60] | {"id": 900}])
    assert server.post("/match", rows=queries)["results"][1]["match"] == 900
    row = server.send("GET", "/openapi.json")[1]["components"]["schemas"]["Row"]
    assert row["required"] == ["name", "street", "town"]
    assert server.send("DELETE", "/rows/900")[0] == 200
    assert server.post("/match", rows=queries)["results"][1]["entity"] is None


def test_pictures_come_as_bytes_and_never_by_name(serve, photos, tmp_path):
    command("fit", photos, "-m", "standardised", "-o", tmp_path / "p.metric")
    command("index", tmp_path / "p.metric", photos, "-o", tmp_path / "p.index")
    server, path = serve(tmp_path / "p.index"), photos / "flat" / "3.png"
    (column,) = nw.load(tmp_path / "p.metric").schema.kinds
    content = base64.b64encode(path.read_bytes()).decode()
    rows = [{column: content}, {column: f"data:image/png;base64,{content}"}]
    assert ids(server.post("/search", rows=rows, k=1)) == [["flat/3.png"]] * 2
    for row in ({column: str(path)}, {column.upper(): str(path)}, {column: "bm90IG9uZQ=="}):
        assert "row 1" in server.post("/search", 422, rows=[row])["error"]


def test_only_what_holds_rows_can_be_served(tmp_path, capsys, serve, monkeypatch):
    monkeypatch.setenv("NEARWISE_CACHE", "off")
    nw.Metric(np.eye(2)).save(tmp_path / "m.metric")
    with pytest.raises(SystemExit, match="1"):
        main(["serve", str(tmp_path / "m.metric"), "--port", "0"])
    assert "Make one with `nearwise index`" in capsys.readouterr().err
