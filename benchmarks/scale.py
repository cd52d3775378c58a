"""Many rows: SDML on 20,000,000 × 100 by Dask and by partial_fit, and LDM on Dask."""

import os
import time

import numpy as np

import nearwise as nw
from benchmarks.harness import Table, isolated, peak_memory, timed

COLUMNS, CLASSES, CHUNK = 100, 10, 100_000


def chunk_labels(number, size):
    return np.random.default_rng([number, 1]).integers(0, CLASSES, size)


def chunk_rows(number, size):
    """Uniform noise, with the class in the first ten columns and a shared factor in twenty."""
    X = np.random.default_rng([number, 0]).random((size, COLUMNS))
    X[np.arange(size), chunk_labels(number, size)] += 0.7
    X[:, :20] += X[:, -1:]
    return X


def lazy(n_rows, size):
    import dask.array as da

    chunks = (size,) * (n_rows // size)
    X = da.map_blocks(
        lambda block_id: chunk_rows(block_id[0], size),
        chunks=(chunks, (COLUMNS,)),
        meta=np.empty((0, 0)),
    )
    y = da.map_blocks(
        lambda block_id: chunk_labels(block_id[0], size), chunks=(chunks,), meta=np.empty(0, int)
    )
    return X, y


def worker_state(dask_worker):
    import resource

    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return os.getpid(), time.process_time(), dask_worker.transfer_outgoing_bytes_total, peak


def on_cluster(work, n_rows, size):
    """Costs of `work` on two workers with 2 GB each, after a small run that loads the code."""
    from distributed import Client

    from nearwise.io._cluster import local_cluster

    def call(X, y):
        if work == "generate":
            return X.sum().compute(), None
        learner = getattr(nw, work)().fit(X, y)
        return learner.n_iter_, learner.metric_.matrix().tolist()

    with local_cluster(n_workers=2, memory_limit="2GB") as cluster, Client(cluster) as client:
        call(*lazy(5000, 1250))
        before, started, own = client.run(worker_state), time.perf_counter(), time.process_time()
        extra, _, (steps, M) = peak_memory(lambda: call(*lazy(n_rows, size)))
        wall, own = time.perf_counter() - started, time.process_time() - own
        after = client.run(worker_state)
    if before.keys() != after.keys():
        raise RuntimeError("A worker was restarted, so it did not keep within its memory.")
    _, seconds, traffic, _ = np.sum([np.subtract(after[w], before[w]) for w in after], axis=0)
    peak = max(state[3] for state in after.values())
    return [wall, seconds, own, peak, extra, traffic], float(steps), M


def streamed(n_rows):
    def fit():
        learner, spent = nw.SDML(), 0.0
        for number in range(n_rows // CHUNK):
            batch = chunk_rows(number, CHUNK), chunk_labels(number, CHUNK)
            spent += timed(lambda batch=batch: learner.partial_fit(*batch), repeats=1)[0]
        return spent, learner.metric_.matrix().tolist()

    _, peak, (seconds, M) = peak_memory(fit)
    return seconds, peak, M


def cells(costs):
    wall, seconds, own, peak, extra, traffic = costs
    return [
        *(f"{s:.1f}" for s in (wall, seconds, own)),
        *(f"{b / 1e6:,.0f}" for b in (peak, extra, traffic)),
    ]


def run(options):
    n = 20_000_000
    bare = isolated(on_cluster, "generate", n, CHUNK)[0]
    sdml, _, M = isolated(on_cluster, "SDML", n, CHUNK)
    ldm, steps, _ = isolated(on_cluster, "LDM", 200_000, 25_000)
    header = ["Work", "Wall s", "Workers' CPU s", "Client's CPU s", "Worker's peak MB"]
    rows = [
        ["Generate and sum the rows", *cells(bare)],
        ["`SDML().fit`", *cells(sdml)],
        [f"`LDM().fit`, {steps:.0f} steps", *cells(ldm)],
    ]
    yield Table("scale-cluster", [*header, "Client's extra MB", "Traffic MB"], rows)

    seconds, peak, expected = isolated(streamed, n)
    difference = np.linalg.norm(np.subtract(M, expected)) / np.linalg.norm(expected)
    yield Table(
        "scale-stream",
        ["CPU s", "Peak MB", "Relative difference from the cluster's metric"],
        [[f"{seconds:.1f}", f"{peak / 1e6:,.0f}", f"{difference:.0e}"]],
    )
