"""`NeighborIndex` against FAISS's flat index; its graph's recall; and opening a saved one."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import nearwise as nw
from benchmarks.harness import Table, timed

K = 10


def race(functions, rounds):
    """Each function's least time. They take turns, so that other load falls on all alike."""
    times = [[timed(function, repeats=1)[0] for function in functions] for _ in range(rounds)]
    return np.min(times, axis=0)


def exact():
    import faiss

    faiss.omp_set_num_threads(1)
    rng = np.random.default_rng(0)
    square = rng.standard_normal((2000, 2000), np.float32)
    for m, d in ((500_000, 20), (200_000, 128)):
        X, queries = (rng.standard_normal((n, d), np.float32) for n in (m, 1000))
        ours, theirs = nw.NeighborIndex(nw.Metric(np.eye(d)), X), faiss.IndexFlatL2(d)
        theirs.add(X)
        if (ours.search(queries[:20], K).ids != theirs.search(queries[:20], K)[1]).mean() > 0.02:
            raise RuntimeError("The two indexes disagree.")
        stream = np.ones(2**26, np.float32)
        for n, rounds in ((1, 30), (1000, 3)):
            searches = [partial(index.search, queries[:n], K) for index in (ours, theirs)]
            limit = stream.max if n == 1 else partial(np.matmul, square, square)
            own, peer, best = race([*searches, limit], rounds)
            if n == 1:
                rate, peak, unit = m * (2 * d + 4) / own, stream.nbytes / best, "GB/s"
            else:
                rate, peak, unit = 2 * n * m * d / own, 2 * 2000**3 / best, "GFLOP/s"
            yield [
                *(f"{m:,} × {d}", f"{n:,}", f"{1000 * own:,.1f}", f"{1000 * peer:,.1f}"),
                *(f"{peer / own:.1f}×", f"{rate / peak:.0%} of {peak / 1e9:.0f} {unit}"),
            ]


def approximate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 32))[rng.integers(0, 1000, 101_000)] + rng.normal(size=(101_000, 32))
    queries, truth = X[:1000], None
    for graph, efforts in ((False, [100]), (True, [10, 30, 100, 300])):
        build = partial(nw.NeighborIndex, nw.Metric(np.eye(32)), X[1000:], approximate=graph)
        seconds, index = timed(build, repeats=1)
        for effort in efforts:
            search = partial(index.search, n_neighbors=K, effort=effort)
            one, _ = timed(lambda search=search: [search(row[None]) for row in queries[:100]])
            batch, (ids, _) = timed(partial(search, queries))
            truth = ids if truth is None else truth
            recall = (ids[:, :, None] == truth[:, None]).any(axis=2).mean()
            name = f"`effort={effort}`" if graph else "exact"
            yield [name, f"{seconds:.1f}", f"{10 * one:.2f}", f"{batch:.3f}", f"{recall:.1%}"]


def opening():
    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(20)]
    metric, row = nw.Metric(np.eye(20), feature_names=names), np.zeros((1, 20))
    with tempfile.TemporaryDirectory() as folder:
        sizes = 1000, 1_000_000
        paths = [Path(folder, f"{n}.index") for n in sizes]
        for n, path in zip(sizes, paths, strict=True):
            columns = dict(zip(names, rng.normal(size=(20, n)), strict=True))
            columns["id"] = [f"row-{number}" for number in rng.permutation(n)]
            nw.NeighborIndex(metric, columns, ids="id").save(path)

        def search(path):
            nw.NeighborIndex.load(path).search(row)

        def add(path):
            ids = [f"new-{number}" for number in rng.integers(2**62, size=10)]
            nw.NeighborIndex.load(path).add(np.zeros((10, 20)), ids=ids).save(path)

        def in_turn(work):
            return race([partial(work, path) for path in paths], 15)

        for name, (small, large) in {
            "`load` and one query, in a running program": in_turn(search),
            "`load`, `add` ten rows and `save`": in_turn(add),
        }.items():
            yield [name, f"{1000 * small:,.1f}", f"{1000 * large:,.1f}", f"{large / small:.2f}"]


def run(options):
    if options.wants("exact"):
        header = ["Rows", "Queries", "nearwise, ms", "FAISS, ms", "Speed", "Of the yardstick"]
        yield Table("search-exact", header, list(exact()))
    if options.wants("approximate"):
        header = ["Search", "Build s", "One query, ms", "In a batch, ms a query", "Recall@10"]
        yield Table("search-approximate", header, list(approximate()))
    if options.wants("opening"):
        header = ["Work", "1,000 rows, ms", "1,000,000 rows, ms", "Ratio"]
        yield Table("search-opening", header, list(opening()))
