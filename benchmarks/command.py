"""The command: start-up time, and time and memory as the rows grow tenfold.

Parts, for ``--only``: startup and rows.
"""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import nearwise as nw
from benchmarks.harness import Table, isolated, peak_memory, timed

ROWS = 40_000
# What is run, on which format, and by how much it is slow enough to need fewer rows.
JOBS = [
    ("read", "csv", 1),
    ("read", "parquet", 1),
    ("read", "xlsx", 10),
    ("transform", "csv", 1),
    ("transform", "parquet", 1),
    ("predict", "csv", 1),
]


def run(options):
    with tempfile.TemporaryDirectory() as folder:
        if options.wants("startup"):
            yield startup(Path(folder))
        if options.wants("rows"):
            yield growth(Path(folder))


def children_clock():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def startup(folder):
    # An installed package has its bytecode. A first run lacks only Numba's machine code.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def python(*arguments, cache=folder / "numba"):
        env = environment | {"NUMBA_CACHE_DIR": str(cache or tempfile.mkdtemp(dir=folder))}
        subprocess.run([sys.executable, *arguments], env=env, check=True, capture_output=True)

    jobs = {
        '`python -c "import sklearn.neighbors"`': lambda: python("-c", "import sklearn.neighbors"),
        "`nearwise --help`": lambda: python("-m", "nearwise", "--help"),
        "`nearwise demo`, first run": lambda: python("-m", "nearwise", "demo", cache=None),
        "`nearwise demo`, later": lambda: python("-m", "nearwise", "demo"),
    }
    python("-m", "nearwise", "demo")
    python("-m", "nearwise", "--help")
    rows = [
        [name, f"{timed(job, budget=12, clock=children_clock)[0]:.2f}"]
        for name, job in jobs.items()
    ]
    return Table("command-startup", ["Command", "Seconds"], rows)


def make_file(path, n):
    """An id, 18 numbers, a category and a label."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=n)
    columns = {"id": np.char.mod("%08d", np.arange(n))}
    columns |= {f"x{j}": (rng.normal(size=n) + labels * (j < 4)).round(4) for j in range(18)}
    columns |= {"colour": rng.choice(["red", "green", "blue"], n), "label": labels.astype(str)}
    nw.io.write_table(path, columns)


def command(*arguments):
    from nearwise._cli.main import main

    with open(os.devnull, "w") as quiet, contextlib.redirect_stderr(quiet):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"nearwise {arguments} failed") from None


def measure(job, path, repeats):
    """Mean seconds and peak bytes, after a run on a small file has loaded the libraries."""
    path = Path(path)
    metric, known = path.with_name("known.metric"), path.with_name("known.csv")
    output = path.with_name(f"output{path.suffix}")

    def work(data):
        if job == "read":
            nw.io.read_table(data, text=["id", "label"])
        else:
            command(job, metric, *[known] * (job == "predict"), data, "-o", output)

    work(path.with_stem("known"))
    _, peak, (seconds, _) = peak_memory(lambda: timed(lambda: work(path), repeats=1))
    seconds += sum(timed(lambda: work(path), repeats=1)[0] for _ in range(repeats - 1))
    return seconds / repeats, peak


def pandas_seconds(path):
    import pandas as pd

    readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": pd.read_excel}
    return timed(lambda: readers[path.suffix](path))[0]


def growth(folder):
    for suffix in {suffix for _, suffix, _ in JOBS}:
        make_file(folder / f"known.{suffix}", 2000)
    command("fit", folder / "known.csv", "-m", "sdml", "-o", folder / "known.metric")
    rows = []
    for job, suffix, divisor in JOBS:
        results = []
        for n in (small := ROWS // divisor, 10 * small):
            if not (path := folder / f"{n}.{suffix}").exists():
                make_file(path, n)
            # Equal work at each size: the best of several short runs would beat one long run.
            results.append(isolated(measure, job, path, 10 * small // n))
        (short, low), (long, high) = results
        rows.append(
            [
                f"{job}, {suffix}",
                f"{short:.2f} → {long:.2f}",
                f"{low / 1e6:.0f} → {high / 1e6:.0f}",
                f"{long / pandas_seconds(path):.1f}" if job == "read" else "",
            ]
        )
    return Table("command-rows", ["Work", "Seconds", "Peak MB", "Time ÷ pandas'"], rows)
