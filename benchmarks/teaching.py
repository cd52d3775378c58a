"""What 20 screens of answers teach, how well the gauge follows it, and the page's waits.

Parts for --only: accuracy, speed.
"""

import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import scale

import nearwise as nw
from benchmarks.harness import Table, timed
from benchmarks.protocol import load

SETS = ["vehicle", "ionosphere", "corel_cet36", "corel_cm225", "letter", "isolet"]
MORE_SETS = ["usps", "orl"]
TEXTS = {"Texts of 10 intents": 10, "Texts of 77 intents": 77}
SCREENS, CANDIDATES, SEEDS = 20, 9, 3


def precision(Z, y):
    """Percent of each row's ten nearest rows that are of its class."""
    distances = pairwise_distances(Z)
    np.fill_diagonal(distances, np.inf)
    return 100 * (y[np.argsort(distances, kind="stable")[:, :10]] == y[:, None]).mean()


def halves(name, folder, rng):
    """The rows and classes that are taught on, and those that are scored."""
    if name in TEXTS:
        table = pd.read_csv(folder / "banking77.csv")
        intents = rng.choice(table["label"].unique(), TEXTS[name], replace=False)
        table = table[table["label"].isin(intents)].sample(600, random_state=rng)
        X, y = table[["text"]], table["label"].to_numpy(str)
        return X[:300], y[:300], X[300:], y[300:]
    X, y = load(name, folder)
    X, (seen, unseen) = scale(X), np.array_split(rng.permutation(len(y)), 2)
    return X[seen], y[seen], X[unseen], y[unseen]


def answer(teacher, y, rng, screens, mistakes=0.0, wait=True):
    """A simulated judge answers by class, and wrongly with the chance `mistakes`."""
    for _ in range(screens):
        row, candidates = teacher.ask(CANDIDATES, wait=wait)
        alike = (y[candidates] == y[row]) ^ (rng.random(len(candidates)) < mistakes)
        teacher.tell(row, alike=candidates[alike], different=candidates[~alike])
    return teacher


def lessons(name, folder, seed):
    """The held-out precision after each kind of lesson, and what the gauge said on the way."""
    X, y, X_unseen, y_unseen = halves(name, folder, rng := np.random.default_rng(seed))

    def score(teacher):
        return precision(teacher.metric_.transform(X_unseen), y_unseen)

    found = {"A tenth wrong": score(answer(nw.Teacher(X), y, rng, SCREENS, mistakes=0.1))}
    teacher = nw.Teacher(X)
    found |= {"Before": score(teacher), "45 answers": score(answer(teacher, y, rng, 5))}
    for count, screens in ((90, 5), (180, 10)):
        found[f"{count} answers"] = score(answer(teacher, y, rng, screens))
        before, after, is_enough, _ = teacher.progress()
        found[f"Gauge at {count}"] = [100 * before, 100 * after, is_enough]

    linear, random = nw.Teacher(X, linear=True), nw.Teacher(X)
    for _ in range(SCREENS):
        rows = rng.choice(len(y), CANDIDATES + 1, replace=False)
        random.tell(rows[0], rows[y[rows] == y[rows[0]]], rows[y[rows] != y[rows[0]]])
    for _ in range(4):
        answer(linear, y, rng, 5, wait=False).learn()
        answer(teacher, y, rng, 5, wait=False).learn()
    others = {"Linear": linear, "Random questions": random, "360 answers": teacher}
    return found | {title: score(each) for title, each in others.items()}


def accuracy(options):
    runs = {
        name: [
            options.cached(f"teaching-{name}-{seed}", partial(lessons, name, options.data, seed))
            for seed in range(SEEDS)
        ]
        for name in [*SETS, *MORE_SETS, *TEXTS]
    }
    groups = {name: runs[name] for name in SETS}
    groups |= {"Mean of those six": [run for name in SETS for run in runs[name]]} | runs

    def line(name, *figures):
        return [name, *(f"{figure:.1f}" for figure in figures)]

    def mean(name, title):
        return np.mean([run[title] for run in groups[name]], axis=0)

    titles = ["Before", "45 answers", "180 answers", "A tenth wrong", "Linear", "Random questions"]
    rows = [line(name, *(mean(name, title) for title in titles)) for name in groups]
    yield Table("teaching", ["Set", *titles], rows)

    rows = []
    for name in runs:
        before, after, _ = mean(name, "Gauge at 180")
        rows.append(line(name, before, mean(name, "Before"), after, mean(name, "180 answers")))
    header = ["Set", "Gauge, at the start", "Real", "Gauge, now", "Real"]
    yield Table("teaching-gauge", header, rows)
    yield gauge_errors([run for each in runs.values() for run in each])


def mean_gain(gains):
    return f"{gains.mean():.1f}" if len(gains) else ""


def gauge_errors(runs):
    """How far single readings of the gauge are off, and what came of going on after its advice."""
    columns = []
    for count in (90, 180):
        before, after, is_enough = np.array([run[f"Gauge at {count}"] for run in runs]).T
        titles = "Before", f"{count} answers", f"{2 * count} answers"
        start, now, later = (np.array([run[title] for run in runs]) for title in titles)
        next_gain = (later - now) * 100 / count
        columns.append(
            {
                "Mean error of the precision": f"{np.abs(after - now).mean():.1f}",
                "Its correlation with the real one": f"{np.corrcoef(after, now)[0, 1]:.2f}",
                "Mean error of the gain": f"{np.abs(after - before - now + start).mean():.1f}",
                "Its correlation with the real gain": (
                    f"{np.corrcoef(after - before, now - start)[0, 1]:.2f}"
                ),
                "Lessons with the wrong sign": int(((after > before) != (now > start)).sum()),
                "Lessons told to stop": int(is_enough.sum()),
                "Gain from 100 more, if told to stop": mean_gain(next_gain[is_enough == 1]),
                "Gain from 100 more, if told to go on": mean_gain(next_gain[is_enough == 0]),
            }
        )
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    return Table("teaching-gauge-errors", ["", "90 answers", "180 answers"], rows)


def waits(X, y, folder):
    """Seconds from pressing each button to having the page, while the server learns."""
    np.save(data := Path(folder, "rows.npy"), X)
    command = [sys.executable, "-m", "nearwise", "teach", data, "--no-browser", "--candidates", "9"]
    found = {"A mark": [], "The next screen": []}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            root = re.search(r"http://\S+", server.stdout.readline())[0]
            page = urlopen(root).read().decode()
            for number in range(1, SCREENS + 1):
                row = int(re.search(r"<h2><bdi>Row ([\d,]+)", page)[1].replace(",", "")) - 1
                candidates = map(int, re.findall(r'name="alike" value="(\d+)"', page))
                marks = [f"{'alike' if y[c] == y[row] else 'different'}={c}" for c in candidates]
                for button in [*marks, "next="]:
                    start = time.perf_counter()
                    address, headers = f"{root}screens/{number}", {"Shown-Screen": str(number)}
                    page = urlopen(Request(address, button.encode(), headers)).read().decode()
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
        yield from accuracy(options)
    if options.wants("speed"):
        yield speed()
