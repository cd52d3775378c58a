"""Nothing that a real server acknowledged is lost, whatever else happens at the time."""

import json
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from itertools import count

import numpy as np
import polars as pl
import pytest

import nearwise as nw

HOUSE = {"area": 70, "town": "Ely", "rooms": 3.5, "sold": "2024-06-01"}


@pytest.fixture(scope="module")
def server(serve, save_index, tmp_path_factory):
    return serve(save_index(tmp_path_factory.mktemp("index")))


def house(id, price=1.0, **cells):
    return HOUSE | {"id": id, "price": float(price)} | cells


def served(server, where):
    """The price of each row that meets a condition, as one search sees them."""
    answer = server.post("/search", rows=[HOUSE], k=1000, where=where, columns=["price"])
    return {match["id"]: match["row"]["price"] for match in answer["results"][0]}


def saved(path, prefix):
    rows = nw.NeighborIndex.load(path).rows().frame
    return {id: price for id, price in rows.select("id", "price").rows() if id.startswith(prefix)}


def test_a_row_is_added_replaced_and_erased_from_every_file(server):
    def files():
        return b"".join(path.read_bytes() for path in server.path.iterdir())

    name = "a/b c?"
    first = server.post("/rows", rows=[house(name, owner="Wilhelmina")])
    assert (first["ids"], first["added"], b"Wilhelmina" in files()) == ([name], 1, True)
    assert "already" in server.post("/rows", 422, rows=[house(name)], replace=False)["error"]
    assert server.post("/rows", rows=[house(name, 2, owner="Bartholomew")])["replaced"] == 1
    assert saved(server.path, name) == {name: 2}
    assert b"Wilhelmina" not in files()
    assert server.send("DELETE", "/rows/a%2Fb%20c%3F") == (200, {"removed": name})
    assert b"Bartholomew" not in files()
    assert server.send("DELETE", "/rows/a%2Fb%20c%3F")[0] == 404


def test_a_change_with_one_bad_row_changes_nothing(server):
    server.post("/rows", 422, rows=[house("bad1"), house("bad2", area=[1.0])])
    server.post("/rows", 422, rows=[house("bad1"), house("bad1")])
    server.post("/rows", 422, rows=[house("bad1"), HOUSE])
    assert saved(server.path, "bad") == served(server, "id LIKE 'bad%'") == {}


def test_concurrent_changes_and_searches_agree_with_a_model(server):
    done = threading.Event()

    def write(name):
        rng, model = random.Random(name), {}
        for step in range(12):
            if model and rng.random() < 0.3:
                del model[gone := rng.choice(sorted(model))]
                assert server.send("DELETE", f"/rows/{gone}")[0] == 200
            else:
                model[id := f"w{name}{rng.randrange(5)}"] = step
                # The two rows of a pair always change together.
                pair = [house(f"pair{side}", step + ord(name) * 100) for side in "ab"]
                server.post("/rows", rows=[pair[0], house(id, step), pair[1]])
            assert served(server, f"id LIKE 'w{name}%'") == model
        return model

    def read():
        while not done.wait(0.01):
            pair = served(server, "id LIKE 'pair%'")
            assert pair.get("paira") == pair.get("pairb")

    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            a, b, c = pool.map(write, "abc")
        finally:
            done.set()
        for reader in readers:
            reader.result()
    assert saved(server.path, "w") == a | b | c


def test_another_process_and_the_server_keep_each_others_changes(server):
    def add_outside(id):
        while True:
            with suppress(nw.exceptions.StaleFileError):
                index = nw.NeighborIndex.load(server.path)
                return index.add(pl.DataFrame([house(id)])).save(server.path)

    old = nw.NeighborIndex.load(server.path)
    add_outside("o-first")
    assert "o-first" in served(server, "id LIKE 'o-%'")
    with ThreadPoolExecutor(1) as pool:
        outside = pool.map(add_outside, [f"o-out{n}" for n in range(4)])
        for n in range(4):
            server.post("/rows", rows=[house(f"o-in{n}")])
        list(outside)
    assert len(saved(server.path, "o-")) == len(served(server, "id LIKE 'o-%'")) == 9
    with pytest.raises(nw.exceptions.StaleFileError):
        old.save(server.path)


def test_while_its_file_is_away_it_answers_and_refuses_changes(server):
    away = server.path.rename(server.path.with_name("away"))
    try:
        assert len(served(server, "id = 'h1'")) == 1
        server.post("/rows", 409, rows=[house("lost")])
        assert not server.path.exists()
    finally:
        away.rename(server.path)
    server.post("/rows", rows=[house("back")])


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_is_told_and_changes_nothing(server):
    import resource

    # A limit on the size of its files makes the server's writes fail as a full disk would.
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (64, limits[1]))
    try:
        assert "Nothing was changed" in server.post("/rows", 507, rows=[house("full")])["error"]
        assert server.send("DELETE", "/rows/h2")[0] == 507
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    assert list(served(server, "id IN ('full', 'h2')")) == ["h2"]
    assert saved(server.path, "full") == {}
    server.post("/rows", rows=[house("full")])


def half_sent(server, route, body):
    """A request that holds its place, and a function that finishes it and gives its status."""
    content, connection = json.dumps(body).encode(), server.connect()
    headers = {"Authorization": f"Bearer {server.token}", "Content-Length": len(content)}
    connection.request("POST", route, content[:5], headers)

    def finish():
        connection.send(content[5:])
        status = connection.getresponse().status
        connection.close()
        return status

    return finish


def test_under_overload_it_says_503_and_then_recovers(server):
    waiting = [half_sent(server, "/search", {"rows": [HOUSE]}) for _ in range(64)]
    assert server.send("GET", "/health")[0] == 200
    server.post("/search", 503, rows=[HOUSE])
    assert {finish() for finish in waiting} == {200}
    server.post("/search", rows=[HOUSE])


def test_kills_lose_nothing_that_was_acknowledged(serve, save_index, tmp_path):
    path, numbers, acknowledged = save_index(tmp_path), count(), set()
    for delay in (0.003, 0.011):
        server = serve(path)
        for step in count():
            if step == 3:
                threading.Timer(delay, server.process.kill).start()
            pair = [f"k{(number := next(numbers))}a", f"k{number}b"]
            try:
                server.post("/rows", rows=list(map(house, pair)))
            except (OSError, HTTPException):
                break
            acknowledged.update(pair)
        server.process.communicate()
        found = set(saved(path, "k"))
        assert found in (acknowledged, acknowledged | set(pair))
        acknowledged = found


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_sigterm_lets_a_request_finish_and_the_log_holds_no_rows(serve, tmp_path):
    nw.NeighborIndex(nw.Metric(np.eye(2)), np.eye(2)).save(tmp_path / "m.index")
    server = serve(tmp_path / "m.index", token="")
    assert server.post("/rows", rows=[[5, 5.5]])["ids"] == [2]
    assert server.post("/rows", rows=[[7, 7]], ids=["2"])["replaced"] == 1
    assert server.post("/search", rows=[[7, 7]], k=1)["results"] == [[{"id": 2, "distance": 0}]]
    server.post("/search", 422, rows=[{"name": "Wilhelmina"}])
    finish = half_sent(server, "/rows", {"rows": [[9, 9]]})
    assert server.send("GET", "/health")[0] == 200
    server.process.terminate()
    time.sleep(0.3)
    assert finish() == 200
    assert server.process.communicate(timeout=60) == ("", "")
    assert server.process.returncode == 0
    assert len(server.token) >= 32 and len(nw.NeighborIndex.load(server.path)) == 4


def test_a_given_token_is_never_printed(server):
    server.post("/search", rows=[HOUSE | {"town": "Wilhelmina"}])
    log = server.stop()
    assert server.token not in log and "Wilhelmina" not in log
