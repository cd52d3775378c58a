"""The graphical lasso against glassoFast, QUIC and scikit-learn; threads; 100,000 variables."""

import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from sklearn import covariance
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import nearwise as nw
from benchmarks.harness import Table, geometric_mean, isolated, peak_memory, timed
from benchmarks.protocol import read

CAP = 10  # CPU seconds for one fit by QUIC or scikit-learn.
SMALL = 320  # They are slow, so they get only the problems with at most this many variables.
SLACK = 1e-8  # Objectives that differ by less than this times d count as equal.
THRESHOLDS = [10.0**-power for power in range(1, 13)]

R_CALLS = {
    "glassoFast": "glassoFast::glassoFast(S, rho, thr = threshold)$wi",
    "QUIC": "QUIC::QUIC(S, rho, tol = threshold, msg = 0)$X",
}
# R's clock counts milliseconds, so short fits are timed in batches.
R_SCRIPT = """
a <- commandArgs(TRUE); d <- as.integer(a[2]); threshold <- as.numeric(a[4])
S <- matrix(readBin(a[1], "double", d * d), d)
rho <- matrix(as.numeric(a[3]), d, d); diag(rho) <- 0
invisible(loadNamespace("{peer}"))
clock <- function() sum(proc.time()[1:2])
times <- c()
while (length(times) < 3 && sum(times) < 1) {{
  start <- clock(); fits <- 0
  while (clock() - start < 0.05) {{ M <- {call}; fits <- fits + 1 }}
  times <- c(times, (clock() - start) / fits)
}}
writeBin(c(min(times), M), a[1])
"""


def sparse_model(d, rng):
    """d/2 samples under a precision with about five neighbours for each variable."""
    A = (rng.random((d, d)) < 5 / d) * rng.uniform(0.3, 1, (d, d)) * rng.choice([-1, 1], (d, d))
    A = np.triu(A, 1) + np.triu(A, 1).T
    A += np.eye(d) * (0.2 - np.linalg.eigvalsh(A)[0])
    return linalg.solve_triangular(linalg.cholesky(A), rng.standard_normal((d, d // 2))).T


def factor_model(d, rng):
    """d/2 samples of ten shared factors and unit noise."""
    factors = rng.standard_normal((d // 2, 10)) @ rng.standard_normal((10, d))
    return factors + rng.standard_normal((d // 2, d))


def letters_model(rng):
    """3,000 random words of 60 letters from four, with a column for each of three letters."""
    return (rng.integers(4, size=(3000, 60, 1)) == np.arange(3)).reshape(3000, 180)


def weak_model(rng, noise):
    """2,000 samples of 500 variables: 20 share five factors, and the rest are independent."""
    X = rng.standard_normal((2000, 500))
    X[:, ::25] = noise * X[:, ::25] + rng.standard_normal((2000, 5)) @ rng.standard_normal((5, 20))
    return X


def correlations(X):
    """Of the columns that vary."""
    return np.corrcoef(X[:, X.std(axis=0) > 0].T)


def problems(data):
    """The kind of problem, its name, its rows and its penalty."""
    rng = np.random.default_rng(0)
    yield "Easy", "letters", letters_model(rng), 0.02
    yield "Easy", "letters", letters_model(rng), 0.012
    yield "Easy", "weak", weak_model(rng, 1), 0.05
    yield "Easy", "weak with a tight group", weak_model(rng, 0.1), 0.05
    yield "Easy", "chain", chain(1000, 400, rng, 0.4), 0.05
    for d in (200, 500, 1000):
        yield "Easy", "sparse", sparse_model(d, rng), 0.1

    names = ("colon", "lymphoma", "prostate", "orl", "isolet", "pcmac", "usps", "corel_cm225")
    X = {name: read(name, data)[0] for name in names}
    wide = "Genes, pixels, words"
    yield wide, "colon", X["colon"][:, -700:], 0.4
    yield wide, "lymphoma", X["lymphoma"][:, -1000:], 0.4
    yield wide, "lymphoma", X["lymphoma"][:, 2000:2500], 0.1
    yield wide, "prostate", X["prostate"][:, -500:], 0.3
    yield wide, "orl", X["orl"], 0.4
    yield wide, "orl", X["orl"][:, ::2], 0.1
    yield wide, "pcmac", X["pcmac"][:, -1000:], 0.2
    yield wide, "pcmac", np.log1p(X["pcmac"][:, 1000:1600]), 0.1

    for d in (200, 500):
        yield "Other", "factors", factor_model(d, rng), 0.1
    for name, alpha in [("isolet", 0.3), ("usps", 0.1), ("corel_cm225", 0.1)]:
        yield "Other", name, X[name], alpha
    houses = pd.get_dummies(pd.read_csv(data.parent / "tables" / "ames.csv")).dropna()
    yield "Other", "ames", houses.to_numpy(float), 0.1


def objective(P, alpha, M):
    """Infinite unless M is positive definite."""
    try:
        log_det = 2 * np.log(linalg.cholesky(M).diagonal()).sum()
    except ValueError:
        return np.inf
    return np.vdot(P, M) - log_det + alpha * (np.abs(M).sum() - np.trace(M))


def r_fit(peer, P, alpha, threshold):
    """The CPU seconds and the objective of one fit, or None if it was stopped."""
    cap = partial(resource.setrlimit, resource.RLIMIT_CPU, (CAP + 1, CAP + 1))
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "fit.R"), Path(folder, "matrix")
        script.write_text(R_SCRIPT.format(peer=peer, call=R_CALLS[peer]))
        P.tofile(data)
        command = ["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "Rscript", script, data]
        command += [str(len(P)), str(alpha), str(threshold)]
        process = subprocess.run(command, check=False, preexec_fn=cap if peer == "QUIC" else None)
        if process.returncode == -signal.SIGKILL:
            return None
        process.check_returncode()
        values = np.fromfile(data)
    return values[0], objective(P, alpha, values[1:].reshape(P.shape))


def seconds_to_reach(goal, fit):
    """A peer's time at the loosest threshold that reaches `goal`, or None if it was stopped."""
    for threshold in THRESHOLDS:
        if (found := fit(threshold)) is None:
            return None
        if found[1] <= goal:
            return found[0]
    raise AssertionError("No threshold reached the objective of nearwise.")


def sklearn_fit(P, alpha):
    """CPU seconds with its defaults, or None if it fails, does not converge or is stopped."""

    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, CAP)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Those of its inner lassos.
            warnings.filterwarnings("error", "graphical_lasso: did not", ConvergenceWarning)
            return timed(lambda: covariance.graphical_lasso(P, alpha), repeats=1)[0]
    except (TimeoutError, ConvergenceWarning, FloatingPointError):
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def r_has(package):
    command = ["Rscript", "-e", f"library({package})"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def milliseconds(seconds):
    return f"{1000 * seconds:,.{int(seconds < 0.01)}f}"


def against_peers(options):
    if not r_has("glassoFast"):
        sys.exit("Put Rscript, with conda-forge's r-glassofast, on the PATH.")
    cached, has_quic = Memory(options.cache, verbose=0).cache, r_has("QUIC")
    rows, ratios = [], defaultdict(list)
    for kind, name, X, alpha in problems(options.data):
        P = correlations(X)
        ours, result = timed(partial(nw.graphical_lasso, P, alpha), repeats=10, budget=10)
        goal = objective(P, alpha, result.precision) + SLACK * len(P)
        fast = seconds_to_reach(goal, partial(cached(r_fit), "glassoFast", P, alpha))
        times = {("glassoFast", "All"): fast, ("glassoFast", kind): fast}
        if len(P) <= SMALL:
            small = f"Up to {SMALL} variables"
            times["scikit-learn", small] = cached(sklearn_fit)(P, alpha)
            if has_quic:
                quic = partial(cached(r_fit), "QUIC", P, alpha)
                times["QUIC", small] = seconds_to_reach(goal, quic)
        for group, theirs in times.items():
            ratios[group].append(theirs and theirs / ours)
        links = round(np.count_nonzero(result.precision) / len(P) - 1)
        cells = [milliseconds(fast), milliseconds(ours), f"{fast / ours:.1f}×"]
        rows.append([kind, name, f"{len(P):,}", alpha, links, *cells])

    summary = []
    for group in sorted(ratios, key=lambda group: group[0] != "glassoFast"):
        if found := [ratio for ratio in ratios[group] if ratio]:
            finished = f"{len(found)}/{len(ratios[group])}"
            summary.append(
                [*group, finished, f"{geometric_mean(found):.1f}×", f"{min(found):.1f}×"]
            )
    header = ["Peer", "Problems", "Finished", "Geometric mean", "Least"]
    yield Table("glasso-summary", header, summary)
    header = ["Kind", "Data", "d", "α", "Links", "glassoFast, ms", "nearwise, ms", "Speed-up"]
    yield Table("glasso-peers", header, rows)


def second_core(options):
    rng = np.random.default_rng(0)
    parts = [np.corrcoef(factor_model(400, rng).T) for _ in range(8)]
    split, whole = linalg.block_diag(*parts), np.corrcoef(factor_model(1000, rng).T)
    X = chain(200, 30_000, rng)
    rows = []
    for name, fit in [
        ("8 components of 400", lambda: nw.graphical_lasso(split, 0.1)),
        ("One component of 1,000", lambda: nw.graphical_lasso(whole, 0.1)),
        ("From data, a chain of 30,000", lambda: nw.graphical_lasso_from_data(X, 0.4)),
    ]:
        times = []
        for threads in (1, 2):
            with threadpool_limits(threads):
                times.append(timed(fit, budget=10, clock=time.perf_counter)[0])
        rows.append([name, *(f"{t:.2f}" for t in times), f"{times[0] / times[1]:.2f}×"])
    return Table("glasso-threads", ["Problem", "1 thread, s", "2 threads, s", "Speed-up"], rows)


def chain(n, d, rng, correlation=0.7):
    """Each variable has a `correlation` with the one before, so all form one component."""
    X = rng.standard_normal((d, n))
    for j in range(1, d):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return X.T


def random_graph(n, d, rng):
    """Each variable leans on three others on average, anywhere among the columns."""
    count = 3 * d // 2
    links = (rng.choice([-0.17, 0.17], count), rng.integers(d, size=(2, count)))
    A = sparse.csr_array(links, shape=(d, d))
    X = noise = rng.standard_normal((d, n))
    for _ in range(12):
        X = noise + (A + A.T) @ X
    return X.T


def wide_fit(name, n, d, alpha):
    X = {"chain": chain, "random graph": random_graph}[name](n, d, np.random.default_rng(0))
    nw.graphical_lasso_from_data(chain(200, 4000, np.random.default_rng(0)), 0.4)
    _, peak, (seconds, result) = peak_memory(
        lambda: timed(lambda: nw.graphical_lasso_from_data(X, alpha), repeats=1)
    )
    largest = np.bincount(connected_components(result.precision)[1]).max()
    return [
        *(name, f"{n} × {d:,}", alpha, f"{result.precision.nnz / d - 1:.1f}", f"{largest:,}"),
        *(f"{seconds:.0f}", f"{peak / 1e9:.2f}", f"{result.gap / d:.0e}"),
    ]


def wide(options):
    header = ["Model", "X", "α", "Links a variable", "Largest component"]
    cases = [("chain", 200, 100_000, 0.4), ("random graph", 300, 100_000, 0.27)]
    rows = [isolated(wide_fit, *case) for case in cases]
    return Table("glasso-wide", [*header, "CPU s", "Peak GB", "Gap / d"], rows)


def run(options):
    if options.wants("peers"):
        yield from against_peers(options)
    if options.wants("threads"):
        yield second_core(options)
    if options.wants("wide"):
        yield wide(options)
