import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import nearwise as nw


@pytest.fixture(params=["learned", "low rank", "cosine", "diagonal", "sparse", "wide diagonal"])
def case(request):
    """A metric of each form, rows to index, and queries; float32 holds the rows exactly."""
    rng = np.random.default_rng(0)
    d = 600 if request.param in ("sparse", "wide diagonal") else 12
    X = (rng.normal(size=(340, d)) * rng.uniform(0.5, 3, d) + 20).astype(np.float32)
    center = X.mean(axis=0, dtype=float)
    if request.param == "learned":
        metric = nw.RCA().fit(X, rng.integers(0, 3, len(X))).metric_
    elif request.param == "low rank":
        metric = nw.Metric(rng.normal(size=(4, d)))
    elif request.param == "cosine":
        metric = nw.Metric(rng.normal(size=(8, d)), center=center, cosine=True)
    elif request.param == "sparse":
        M = sparse.diags_array([0.3, -0.4, 2, -0.4, 0.3], offsets=range(-2, 3), shape=(d, d))
        metric = nw.Metric.from_matrix(M, center=center)
    else:
        metric = nw.Metric.from_diagonal(rng.uniform(size=d), center=center)
    return metric, X[:300], X[300:]


@pytest.fixture
def assert_nearest():
    """Checks matches against `Metric.pairwise`, letting rounding swap near ties."""

    def check(metric, X, queries, rows, distances, rtol=1e-4):
        exact = metric.pairwise(queries, X)
        k = rows.shape[1]
        np.testing.assert_allclose(distances, np.sort(exact)[:, :k], rtol=rtol)
        np.testing.assert_allclose(np.take_along_axis(exact, rows, 1), distances, rtol=rtol)
        assert (rows == np.argsort(exact)[:, :k]).mean() > 0.98

    return check


@pytest.fixture(scope="session")
def postgres():
    """Connection settings of a fresh PostgreSQL server with pgvector, on loopback."""
    named = os.environ.get("NEARWISE_POSTGRES_BIN")

    def absent(reason):
        if named:
            pytest.fail(f"NEARWISE_POSTGRES_BIN is {named}, but {reason}.")
        pytest.skip(f"{reason}; set NEARWISE_POSTGRES_BIN to a PostgreSQL with pgvector")

    try:
        import psycopg
    except ImportError:
        absent("psycopg is not installed")
    if (initdb := shutil.which("initdb", path=named)) is None:
        absent("initdb was not found")
    programs = Path(initdb).resolve().parent
    # pytest's own folders are closed to other users, and the server refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="nearwise-postgres-") as folder:
        identity = {}
        password = os.urandom(16).hex()
        (secret := Path(folder, "password")).write_text(password)
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            import pwd

            nobody = pwd.getpwnam("nobody")
            identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, secret):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            try:
                subprocess.run(command, cwd=folder, check=True, capture_output=True, **identity)
            except (OSError, subprocess.CalledProcessError) as error:
                absent(f"{program} failed: {getattr(error, 'stderr', error)}")

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        run(
            "initdb",
            "-N",
            "-U",
            "test",
            "-A",
            "scram-sha-256",
            "--pwfile",
            secret,
            "-E",
            "UTF8",
            "--no-locale",
        )
        with Path(folder, "data", "postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {port}\n")
            settings.write("unix_socket_directories = ''\nfsync = off\n")
        run("pg_ctl", "-w", "-l", "log", "start")
        try:
            address = {"host": "127.0.0.1", "port": port, "user": "test", "password": password}
            with psycopg.connect(**address, dbname="postgres") as connection:
                query = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
                if connection.execute(query).fetchone() is None:
                    absent("this PostgreSQL has no pgvector")
            yield address
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")
