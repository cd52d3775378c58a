"""The command: start-up time, and time and memory as the rows grow tenfold.

Parts, for ``--only``: startup, saved and rows.
"""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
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
SIZES = {"new": 20, "2k": 2000, "20k": 20_000, "200k": 200_000}
SAVED = [
    "fit 2k.csv --label kind --ignore price --ignore note -m lfda -o plain.metric",
    "fit 2k.csv --label kind --ignore price -m lfda -o text.metric",
    "index plain.metric 20k.csv -o 20k.index",
    "index plain.metric 200k.csv -o 200k.index",
    "index text.metric 20k.csv -o text.index",
    "predict 2k.csv --label price --ignore kind --ignore note --save price.predictor",
    "predict 2k.csv --label kind --ignore price --ignore note --save kind.predictor",
    "predict 2k.csv --label price --ignore kind --save text.predictor",
    "predict 20k.csv --label price --ignore kind --ignore note --save 20k.predictor",
    "predict 200k.csv --label price --ignore kind --ignore note --save 200k.predictor",
]
USES = [
    ("`search`, 20,000 rows", "search 20k.index new.csv"),
    ("`search`, 200,000 rows", "search 200k.index new.csv"),
    ("`search`, 20,000 rows with text", "search text.index new.csv"),
    ("`search --where`, 20,000 rows", "search 20k.index new.csv --where city=query.city"),
    ("`predict` a quantity, 2,000 rows", "predict price.predictor new.csv"),
    ("`predict` a class, 2,000 rows", "predict kind.predictor new.csv"),
    ("`predict`, 2,000 rows with text", "predict text.predictor new.csv"),
    ("`predict`, 20,000 rows", "predict 20k.predictor new.csv"),
    ("`predict`, 200,000 rows", "predict 200k.predictor new.csv"),
    (
        "`predict --where --grids`, 2,000 rows",
        "predict price.predictor new.csv --where sold<query.sold --grids grids.csv",
    ),
    (
        "`predict --where --report`, 2,000 rows",
        "predict price.predictor new.csv --where sold<query.sold --report prices.html",
    ),
]


def run(options):
    with tempfile.TemporaryDirectory() as folder:
        if options.wants("startup"):
            yield startup(Path(folder))
        if options.wants("saved"):
            yield saved_files(Path(folder))
        if options.wants("rows"):
            yield growth(Path(folder))


def children_clock():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def python_in(folder):
    """A function that runs Python in a folder, as an installed package would be run."""
    # An installed package has its bytecode. A first run lacks only Numba's machine code.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def python(*arguments, cache=folder / "numba"):
        env = environment | {"NUMBA_CACHE_DIR": str(cache or tempfile.mkdtemp(dir=folder))}
        line = [sys.executable, *arguments]
        subprocess.run(line, env=env, cwd=folder, check=True, capture_output=True)

    return python


def startup(folder):
    python = python_in(folder)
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


def write_houses(path, n, seed):
    """Numbers, a category, a date and a text, with a price and a class that depend on them."""
    rng = np.random.default_rng(seed)
    words = np.array(["garden", "pool", "quiet", "noisy", "sunny", "garage", "park", "view"])
    area, age, city = rng.gamma(9, 15, n).round(), rng.integers(90, size=n), rng.integers(6, size=n)
    notes = rng.choice(words, (n, 6))
    price = area * (1 + (city == 0) * (age < 30) + 0.3 * (notes == "pool").any(axis=1))
    price = (1000 * price * rng.lognormal(0, 0.1, n)).round()
    columns = {"id": np.char.mod(f"H{seed}%06d", np.arange(n)), "area": area, "age": age}
    columns |= {"city": np.array(list("abcdef"))[city], "beds": rng.integers(1, 6, n)}
    columns |= {"sold": np.datetime64("2020-01-01") + rng.integers(1500, size=n)}
    columns |= {"note": [" ".join(each) for each in notes], "price": price}
    nw.io.write_table(path, columns | {"kind": np.where(price > 170_000, "dear", "cheap")})


def saved_files(folder):
    for name, n in SIZES.items():
        write_houses(folder / f"{name}.csv", n, seed=n)
    with contextlib.chdir(folder):
        for line in SAVED:
            command(*line.split())
    python, jobs = python_in(folder), [["-c", "import numpy, polars"]]
    jobs += [["-m", "nearwise", *line.split()] for _, line in USES]
    # The jobs take turns, so that a busy spell slows all alike. The first round writes bytecode.
    seconds = [
        [timed(lambda job=job: python(*job), repeats=1, clock=time.perf_counter)[0] for job in jobs]
        for _ in range(6)
    ]
    best = np.min(seconds[1:], axis=0)
    names = ['`python -c "import numpy, polars"`', *(name for name, _ in USES)]
    rows = [[name, f"{s:.2f}", f"{s / best[0]:.1f}"] for name, s in zip(names, best, strict=True)]
    return Table("command-saved", ["Command", "Seconds", "Ratio"], rows)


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
