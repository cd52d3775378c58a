"""Where AutoMetric's time goes, and what a second core gains."""

import cProfile
import pstats
import time

from threadpoolctl import threadpool_limits

import nearwise as nw
from benchmarks import protocol
from benchmarks.harness import Table, timed

SETS = ("sonar", "prostate", "satellite", "isolet", "usps")
# Functions that do not call one another, so that their times add up.
PARTS = {
    "LDM steps": ("lbfgs.py", "minimize"),
    "Neighbour searches": ("_nearest.py", "nearest"),
    "Kernel gradients": ("gradients.py", "gradient_axes"),
    "Principal axes": ("views.py", "principal_metric"),
}


def run(options):
    rows = []
    for name in filter(options.wants, SETS):
        X, y, _, _ = next(protocol.splits(*protocol.load(name, options.data)))

        def fit(X=X, y=y):
            return nw.AutoMetric().fit(X, y)

        fit()
        (profile := cProfile.Profile()).runcall(fit)
        stats = pstats.Stats(profile)
        shares = [
            sum(t[3] for (f, _, n), t in stats.stats.items() if f.endswith(file) and n == function)
            / stats.total_tt
            for file, function in PARTS.values()
        ]
        one = timed(fit, clock=time.perf_counter)[0]
        with threadpool_limits(2):
            two = timed(fit, clock=time.perf_counter)[0]
        size = f"{name}, {len(X):,} × {X.shape[1]:,}"
        rows.append([size, f"{one:.2f}", *(f"{s:.0%}" for s in shares), f"{one / two:.2f}×"])
    yield Table("auto-profile", ["Training rows", "One thread, s", *PARTS, "Second core"], rows)
