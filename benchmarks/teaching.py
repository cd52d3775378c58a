"""What 20 screens of answers teach, and how long the page makes a person wait.

Parts for --only: accuracy, speed.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import scale

import nearwise as nw
from benchmarks.harness import Table, timed
from benchmarks.protocol import load

SETS = ["vehicle", "ionosphere", "corel_cet36", "corel_cm225", "letter", "isolet"]
SCREENS, CANDIDATES, SEEDS = 20, 9, 3


def precision(Z, y):
    """Percent of each row's ten nearest rows that are of its class."""
    distances = pairwise_distances(Z)
    np.fill_diagonal(distances, np.inf)
    return 100 * (y[np.argsort(distances, kind="stable")[:, :10]] == y[:, None]).mean()


def chosen(teacher, n_rows, rng):
    return teacher.ask(CANDIDATES)


def at_random(teacher, n_rows, rng):
    row, *candidates = rng.choice(n_rows, CANDIDATES + 1, replace=False)
    return row, np.array(candidates)


def nearest_of_any(teacher, n_rows, rng):
    row = rng.integers(n_rows)
    return row, teacher.neighbors(row, CANDIDATES, wait=False).before


def lesson(ask, mistakes=0.0):
    """A simulated judge answers by class, and wrongly with the chance `mistakes`."""

    def learn(X, y, rng):
        teacher = nw.Teacher(X)
        for _ in range(SCREENS):
            row, candidates = ask(teacher, len(X), rng)
            alike = (y[candidates] == y[row]) ^ (rng.random(len(candidates)) < mistakes)
            teacher.tell(row, alike=candidates[alike], different=candidates[~alike])
        return teacher.metric_

    return learn


def score(learn, X, y):
    """The mean precision on the half of the rows that `learn` never had."""
    found = []
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        seen, unseen = np.array_split(rng.permutation(len(y)), 2)
        found.append(precision(learn(X[seen], y[seen], rng).transform(X[unseen]), y[unseen]))
    return np.mean(found)


METHODS = {
    "Before": lambda X, y, rng: nw.Metric(np.eye(X.shape[1])),
    "`Teacher`": lesson(chosen),
    "A tenth wrong": lesson(chosen, mistakes=0.1),
    "Random questions": lesson(at_random),
    "A random row's nearest": lesson(nearest_of_any),
}


def accuracy(folder):
    data = (load(each, folder) for each in SETS)
    scores = [[score(learn, scale(X), y) for learn in METHODS.values()] for X, y in data]
    lines = zip([*SETS, "Mean"], [*scores, np.mean(scores, axis=0)], strict=True)
    return Table(
        "teaching", ["Set", *METHODS], [[n, *(f"{x:.1f}" for x in row)] for n, row in lines]
    )


def waits(X, y, folder):
    """Seconds from pressing each button to having the page, while the server learns."""
    np.save(data := Path(folder, "rows.npy"), X)
    command = [sys.executable, "-m", "nearwise", "teach", data, "--no-browser", "--candidates", "9"]
    found = {"A mark": [], "The next screen": []}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            root = re.search(r"http://\S+", server.stdout.readline())[0]
            page = urlopen(root).read().decode()
            for number in range(1, 2 * SCREENS + 1):
                row = int(re.search(r"<h2><bdi>Row ([\d,]+)", page)[1].replace(",", "")) - 1
                candidates = map(int, re.findall(r'name="alike" value="(\d+)"', page))
                marks = [f"{'alike' if y[c] == y[row] else 'different'}={c}" for c in candidates]
                for button in [*marks, "next="]:
                    start = time.perf_counter()
                    page = urlopen(f"{root}screens/{number}", button.encode()).read().decode()
                    kind = "The next screen" if button == "next=" else "A mark"
                    found[kind].append(time.perf_counter() - start)
        finally:
            server.terminate()
    return found


def speed():
    rng = np.random.default_rng(0)
    y = rng.integers(50, size=10_000)
    X = (rng.normal(size=(50, 384))[y] + 3 * rng.normal(size=(10_000, 384))).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        found = waits(X, y, folder)
    teacher, fits = nw.Teacher(X), found.setdefault("A fit, in the background (CPU)", [])
    for _ in range(SCREENS):
        row, candidates = teacher.ask(CANDIDATES)
        alike = y[candidates] == y[row]
        teacher.tell(row, alike=candidates[alike], different=candidates[~alike])
        fits.append(timed(teacher.learn, repeats=1)[0])
    rows = [[name, f"{np.median(each):.3f}", f"{max(each):.3f}"] for name, each in found.items()]
    return Table("teaching-speed", ["Seconds", "Median", "Longest"], rows)


def run(options):
    if options.wants("accuracy"):
        yield accuracy(options.data)
    if options.wants("speed"):
        yield speed()
