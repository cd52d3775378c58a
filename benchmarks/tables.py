"""The protocol for mixed tables, and AutoMetric's scores under it.

Each of 14 tables is taken as pandas reads it, and split three times, 70/30. Its last column is the
target, named "class" or "quantity".
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit
from sklearn.neighbors import NearestNeighbors

import nearwise as nw
from benchmarks.harness import Table, geometric_mean
from nearwise.exceptions import DataWarning

NAMES = (
    *("ames", "attrition", "cells", "check_times", "churn", "concrete", "credit", "diamonds"),
    *("email", "hotel_rates", "hpc_jobs", "phoneme", "sacramento", "spambase"),
)


def splits(name, folder):
    """Yield (X_train, y_train, X_test, y_test)."""
    table = pd.read_csv(folder / f"{name}.csv")
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    if y.name == "quantity":
        y, splitter = y.astype(float), ShuffleSplit
    else:
        y, splitter = y.astype(str), StratifiedShuffleSplit
    for train, test in splitter(3, test_size=0.3, random_state=0).split(X, y):
        yield X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def targets(y, y_train):
    """A quantity as one column, or a 0/1 column for each training class in sorted order."""
    if y.name == "quantity":
        return y.to_numpy()[:, None]
    return (y.to_numpy(str)[:, None] == np.unique(y_train.to_numpy(str))).astype(float)


def error(prediction, y_train, y_test):
    """The squared error of quantities or probabilities, in percent of the training mean's."""
    truth, mean = targets(y_test, y_train), targets(y_train, y_train).mean(axis=0)
    misses = np.reshape(prediction, truth.shape) - truth
    return 100 * np.sum(misses**2) / np.sum((mean - truth) ** 2)


def nearest(Z_train, Z_test, k=15):
    """The positions of each test row's `k` nearest training rows."""
    search = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(Z_train)
    return search.kneighbors(Z_test, return_distance=False)


def vote(neighbours, y_train):
    """The plain mean of each test row's neighbours."""
    return targets(y_train, y_train)[neighbours].mean(axis=1)


def likeness(neighbours, X_train, X_test, k=5, rows=300):
    """How alike the first `k` neighbours look, whatever the target.

    Random rows score 0, and the nearest by Gower distance on ranks score 100.
    """
    rows = min(rows, len(X_test))
    gower = np.zeros((rows, len(X_train)))
    for _, column in pd.concat([X_test[:rows], X_train]).items():
        if column.dtype.kind in "if":
            ranks = column.rank(pct=True).fillna(0.5).to_numpy()
            gower += abs(ranks[:rows, None] - ranks[rows:])
        else:
            codes = pd.factorize(column)[0]
            gower += codes[:rows, None] != codes[rows:]
    found = np.take_along_axis(gower, neighbours[:rows, :k], axis=1).mean()
    best = np.sort(gower)[:, :k].mean()
    return 100 * (gower.mean() - found) / (gower.mean() - best)


def measure(learner, X, y, X_test, y_test):
    """The vote's error, the likeness, and the fit's CPU seconds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        started = time.process_time()
        learner.fit(X, y)
        seconds = time.process_time() - started
        found = nearest(learner.transform(X), learner.transform(X_test))
    return error(vote(found, y), y, y_test), likeness(found, X, X_test), seconds


def run(options):
    learners = {
        "Unlearned": nw.TableEncoder(),
        "`AutoMetric()`": nw.AutoMetric(),
        "`linear=False`": nw.AutoMetric(linear=False),
    }
    folder, scores = options.data.parent / "tables", {}
    measure(nw.AutoMetric(), *next(splits("concrete", folder)))  # Compilation is not timed.
    for name in filter(options.wants, NAMES):
        runs = [
            [measure(learner, *split) for learner in learners.values()]
            for split in splits(name, folder)
        ]
        scores[name] = np.mean(runs, axis=0).T
    votes, alike, seconds = np.stack(list(scores.values()), axis=1)
    scores["All"] = [list(map(geometric_mean, votes.T)), alike.mean(axis=0)]
    rows = [
        [name, *(f"{error:.1f}/{like:.1f}" for error, like in zip(*row[:2], strict=True))]
        for name, row in scores.items()
    ]
    rows.append(["Seconds", *(f"{total:.1f}" for total in seconds.sum(axis=0))])
    yield Table("tables", ["Table", *learners], rows)
