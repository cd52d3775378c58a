import json
import os
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import pytest

import nearwise as nw

TOKEN = "a-token-for-tests"


class Server:
    """A `nearwise serve` process on a free port of 127.0.0.1."""

    def __init__(self, path, *flags, token=TOKEN):
        command = [sys.executable, "-m", "nearwise", "serve", path, "--port", "0", "--json", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = {**os.environ, "NEARWISE_TOKEN": token}
        self.path, self.process = path, subprocess.Popen(command, env=environment, **pipes)
        self.printed = "".join(iter(self._line, "}\n")) + "}"
        self.address = urlsplit(json.loads(self.printed)["address"])
        self.token = token or json.loads(self.printed)["token"]

    def _line(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line

    def connect(self):
        return HTTPConnection(self.address.netloc, timeout=120)

    def send(self, method, route, body=None, **headers):
        """The status, and the answer as JSON if it is that. Bytes are sent as they are."""
        content = body if isinstance(body, bytes | None) else json.dumps(body)
        connection = self.connect()
        try:
            headers = {"Authorization": f"Bearer {self.token}"} | headers
            connection.request(method, route, content, headers)
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        is_json = response.headers["Content-Type"] == "application/json"
        return response.status, json.loads(text, parse_constant=pytest.fail) if is_json else text

    def post(self, route, status=200, **body):
        got, answer = self.send("POST", route, body)
        assert got == status, answer
        return answer

    def stop(self):
        """Send SIGTERM, and give all that the server has written."""
        self.process.terminate()
        return self.printed + "".join(self.process.communicate(timeout=60))


@pytest.fixture(scope="module")
def serve():
    """Starts servers, and ends those that a test left running."""
    for library in ("uvicorn", "pydantic", "prometheus_client"):
        pytest.importorskip(library, reason="the server needs the serve extra")
    started = []

    def serve(*arguments, **options):
        started.append(Server(*arguments, **options))
        return started[-1]

    yield serve
    for server in started:
        if server.process.poll() is None:
            server.process.kill()
            server.process.communicate()


@pytest.fixture(scope="session")
def houses():
    rng = np.random.default_rng(0)
    area, town = rng.integers(40, 200, 150), rng.choice(["Ayr", "Ely", "Köln"], 150)
    columns = {
        "id": [f"h{number}" for number in range(150)],
        "area": area,
        "town": town,
        "rooms": rng.normal(4, 1, 150).round(2),
        "sold": (np.datetime64("2023-01-01") + rng.integers(700, size=150)).astype(str),
        "price": (area * np.where(town == "Ely", 3000, 2000) * rng.lognormal(0, 0.05, 150)).round(),
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="session")
def save_index(houses):
    metric = nw.Baseline().fit(houses.drop("id", "price")).metric_

    def save_index(folder):
        nw.NeighborIndex(metric, houses, ids="id").save(folder / "houses.index")
        return folder / "houses.index"

    return save_index
