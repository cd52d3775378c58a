"""What long fits of AutoMetric and the predictors gain from a second core, if both are idle."""

import time
from functools import partial

import pandas as pd

import nearwise as nw
from benchmarks.harness import Table, timed
from benchmarks.protocol import read

WARM_UP_ROWS = 500


def cases(data):
    """The name of the data, the estimator, the rows and their labels."""
    houses = pd.read_csv(data.parent / "tables" / "ames.csv")
    stones = pd.read_parquet(data.parent / "large" / "diamonds.parquet").sample(
        9000, random_state=0
    )
    X, y = read("pcmac", data)
    for_houses = houses.iloc[:, :-1], houses.iloc[:, -1]
    yield "pcmac", nw.AutoMetric, X, y
    yield "ames", partial(nw.AutoMetric, goal="regression"), *for_houses
    yield "ames", nw.NeighborRegressor, *for_houses
    yield "diamonds", nw.NeighborClassifier, stones.drop(columns="cut"), stones["cut"]


def run(options):
    rows = []
    for name, make, X, y in cases(options.data):
        step = len(y) // WARM_UP_ROWS
        kind = type(make().fit(X[::step], y[::step])).__name__  # This also loads the kernels.
        one, two = (
            timed(partial(make(n_jobs=n).fit, X, y), repeats=1, clock=time.perf_counter)[0]
            for n in (1, 2)
        )
        size = f"{name}, {X.shape[0]:,} × {X.shape[1]:,}"
        rows.append([f"`{kind}`", size, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}×"])
    yield Table("second-core", ["Fit", "Rows", "One thread, s", "Two threads, s", "Gain"], rows)
