"""`nearwise serve` beside a bare FastAPI route around FAISS's flat index.

Parts, for ``--only``: overhead and load.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import nearwise as nw
from benchmarks.harness import ROOT, Table
from nearwise._web import server

ROWS, QUERIES, K, TOKEN = 500_000, 640, 10, "benchmark"


def run(options):
    queries = rows(QUERIES, seed=1).drop("id")
    metric = nw.Baseline().fit(rows(5000).drop("id")).metric_
    with tempfile.TemporaryDirectory() as folder:
        if options.wants("overhead"):
            yield overhead(metric, queries, Path(folder, "small.index"))
        if options.wants("load"):
            yield load(metric, queries, Path(folder, "large.index"))


def rows(n, seed=0):
    """An id and 20 columns: 16 numbers, two categories, a boolean and a date."""
    rng = np.random.default_rng(seed)
    columns = {"id": np.arange(n)} | {f"x{j}": rng.normal(size=n).round(4) for j in range(16)}
    columns |= {
        "colour": rng.choice(["red", "green", "blue"], n),
        "size": rng.choice(["S", "M", "L", "XL"], n),
        "used": rng.choice(["yes", "no"], n),
        "sold": (np.datetime64("2020-01-01") + rng.integers(1500, size=n)).astype(str),
    }
    return pl.DataFrame(columns)


def serve_faiss(path):
    """The baseline: no token, no checks and no encoding. It runs as a process of its own."""
    import faiss
    from fastapi import FastAPI
    from pydantic import BaseModel

    class Query(BaseModel):
        vectors: list[list[float]]
        k: int

    vectors, app = np.load(path), FastAPI()
    index = faiss.IndexFlatL2(vectors.shape[1])
    index.add(vectors)

    @app.post("/search")
    def search(query: Query):
        distances, ids = index.search(np.array(query.vectors, np.float32), query.k)
        return {"ids": ids.tolist(), "distances": distances.tolist()}

    listener = server.listen(0)
    print(server.address(listener), flush=True)
    server.serve(app, listener)


@contextmanager
def started(*arguments):
    """A server's process and address. A single search has one thread on either side."""
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    environment = {**os.environ, **limits, "NEARWISE_TOKEN": TOKEN}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE) as process:
        try:
            address = process.stdout.readline().decode().split("http://")[1].strip()
            yield psutil.Process(process.pid), address
        finally:
            process.terminate()


def ours(path):
    return started("-m", "nearwise", "serve", path, "--port", 0)


def client(address, bodies):
    """Each request's seconds and answer, over one connection."""
    connection, results = HTTPConnection(address), []
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    for body in bodies:
        content, start = json.dumps(body).encode(), time.perf_counter()
        connection.request("POST", "/search", content, headers)
        response = connection.getresponse()
        answer = response.read()
        results.append((time.perf_counter() - start, json.loads(answer)))
        assert response.status == 200, answer
    connection.close()
    return results


def measure(process, address, bodies, n_clients):
    """Latencies, requests a second, and the server's CPU seconds for each request."""
    cpu, start = sum(process.cpu_times()[:2]), time.perf_counter()
    with ThreadPoolExecutor(n_clients) as pool:
        parts = pool.map(lambda first: client(address, bodies[first::n_clients]), range(n_clients))
        seconds = [each for part in parts for each, _ in part]
    rate = len(bodies) / (time.perf_counter() - start)
    return np.array(seconds), rate, (sum(process.cpu_times()[:2]) - cpu) / len(bodies)


def overhead(metric, queries, path):
    """On so few rows the search takes little time, so what the server adds stands out."""
    (index := nw.NeighborIndex(metric, rows(1000), ids="id")).save(path)
    records = queries.to_dicts()

    def in_process(function):
        seconds, cpu = [], time.process_time()
        for record in records:
            row, start = {name: [cell] for name, cell in record.items()}, time.perf_counter()
            function(row)
            seconds.append(time.perf_counter() - start)
        return np.median(seconds), (time.process_time() - cpu) / len(records)

    index.search(queries[:1], K)
    times = {
        "Encoding a raw row": in_process(metric.encode),
        "`index.search` of it": in_process(lambda row: index.search(row, K)),
    }
    bodies = [{"rows": [record], "k": K} for record in records]
    with ours(path) as (process, address):
        client(address, bodies[:20])
        seconds, _, cpu = measure(process, address, bodies, 1)
    times["`POST /search` of it"] = np.median(seconds), cpu
    lines = [[name, *(f"{1000 * each:.2f}" for each in pair)] for name, pair in times.items()]
    return Table("server-overhead", ["One row", "Median ms", "CPU ms"], lines)


def load(metric, queries, path):
    table, prepared = rows(ROWS), path.with_suffix(".npy")
    nw.NeighborIndex(metric, table, ids="id").save(path)
    np.save(prepared, metric.transform(table).astype(np.float32))
    raw = [{"rows": [record], "k": K} for record in queries.to_dicts()]
    vectors = [{"vectors": [vector], "k": K} for vector in metric.transform(queries).tolist()]
    code = "import sys; from benchmarks.server import serve_faiss; serve_faiss(*sys.argv[1:])"
    lines = []
    with ours(path) as first, started("-c", code, prepared) as second:
        # This warms both servers, and shows that they do the same job.
        for (_, a), (_, b) in zip(
            client(first[1], raw[:20]), client(second[1], vectors[:20]), strict=True
        ):
            assert {match["id"] for match in a["results"][0]} == set(b["ids"][0])
        for n_clients in (1, 16):
            for name, side, bodies in ("nearwise", first, raw), ("FAISS", second, vectors):
                seconds, rate, cpu = measure(*side, bodies, n_clients)
                median, slowest = 1000 * np.percentile(seconds, [50, 99])
                lines.append(
                    [
                        n_clients,
                        name,
                        f"{median:.1f}",
                        f"{slowest:.1f}",
                        f"{rate:.0f}",
                        f"{1000 * cpu:.1f}",
                    ]
                )
    header = [
        "Clients",
        "Server",
        "Median ms",
        "99th percentile",
        "Requests a second",
        "CPU ms each",
    ]
    return Table("server-load", header, lines)
