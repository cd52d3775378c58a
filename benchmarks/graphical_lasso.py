"""The graphical lasso against R's glassoFast and scikit-learn; threads; 100,000 variables."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

import nearwise as nw
from benchmarks.harness import Table, geometric_mean, isolated, peak_memory, timed
from benchmarks.protocol import read

SKLEARN_CAP = 20  # CPU seconds

GLASSO_FAST = """
library(glassoFast)
a <- commandArgs(TRUE); d <- as.integer(a[2])
S <- matrix(readBin(a[1], "double", d * d), d)
rho <- matrix(as.numeric(a[3]), d, d); diag(rho) <- 0
times <- c()
while (length(times) < 3 && sum(times) < 3)
  times <- c(times, sum(system.time(fit <- glassoFast(S, rho))[1:2]))
writeBin(c(min(times), fit$wi), a[1])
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


def problems(options):
    for d in (200, 500, 1000):
        rng = np.random.default_rng(d)
        yield "sparse precision", np.corrcoef(sparse_model(d, rng).T), 0.1
        yield "10 factors", np.corrcoef(factor_model(d, rng).T), 0.1
    for name in ("colon", "orl", "isolet"):
        for alpha in (0.3, 0.6):
            yield name, np.corrcoef(read(name, options.data)[0].T), alpha


def objective(P, alpha, M):
    return np.vdot(P, M) - np.linalg.slogdet(M)[1] + alpha * (np.abs(M).sum() - np.trace(M))


def glasso_fast(P, alpha):
    """CPU seconds and the precision, at its default threshold."""
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "fit.R"), Path(folder, "matrix")
        script.write_text(GLASSO_FAST)
        P.tofile(data)
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = ["Rscript", script, data, str(len(P)), str(alpha)]
        subprocess.run(command, check=True, env={**os.environ, **threads})
        values = np.fromfile(data)
    return values[0], values[1:].reshape(P.shape)


def matched(P, alpha, M):
    """CPU seconds at the loosest tolerance whose objective is no higher than that of `M`."""
    goal = objective(P, alpha, M)
    for tol in 10.0 ** np.arange(-6, -15, -1):
        if objective(P, alpha, nw.graphical_lasso(P, alpha, tol=tol).precision) <= goal:
            return timed(lambda tol=tol: nw.graphical_lasso(P, alpha, tol=tol))[0]
    raise AssertionError("No tolerance reached the peer's objective.")


def against_glasso_fast(options):
    if not shutil.which("Rscript"):
        sys.exit("Put Rscript, with conda-forge's r-glassofast, on the PATH.")
    rows, ratios = [], []
    for name, P, alpha in problems(options):
        theirs, M = glasso_fast(P, alpha)
        ours = matched(P, alpha, M)
        default, result = timed(lambda P=P, alpha=alpha: nw.graphical_lasso(P, alpha))
        ratios.append((theirs / ours, theirs / default))
        links = np.count_nonzero(result.precision) / len(P) - 1
        cells = [cell for t in (ours, default) for cell in (f"{t:.3f}", f"{theirs / t:.1f}×")]
        rows.append([name, f"{len(P):,}", alpha, f"{links:.0f}", f"{theirs:.3f}", *cells])
    equal, default = (f"**{geometric_mean(column):.1f}×**" for column in zip(*ratios, strict=True))
    rows.append(["**Geometric mean**", "", "", "", "", "", equal, "", default])
    header = ["Problem", "d", "α", "Links a variable", "glassoFast, s"]
    header += ["Equal objective, s", "Speed-up", "Default `tol`, s", "Speed-up"]
    return Table("glasso-glassofast", header, rows)


def sklearn_fit(path, alpha):
    """CPU seconds, or why there are none. The precision replaces the matrix at `path`."""
    import signal

    from sklearn.covariance import graphical_lasso
    from sklearn.exceptions import ConvergenceWarning

    def give_up(*_):
        raise TimeoutError

    P = np.load(path)
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, SKLEARN_CAP)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Those of its inner lassos.
            warnings.filterwarnings("error", "graphical_lasso: did not", ConvergenceWarning)
            seconds, (_, M) = timed(lambda: graphical_lasso(P, alpha), repeats=1)
    except TimeoutError:
        return f"over {SKLEARN_CAP}"
    except ConvergenceWarning:
        return "does not converge"
    except FloatingPointError:
        return "fails"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    np.save(path, M)
    return seconds


def against_sklearn(options):
    rows = []
    for name, P, alpha in problems(options):
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder, "matrix.npy"), P)
            theirs = isolated(sklearn_fit, path, alpha)
            M = np.load(path)
        if isinstance(theirs, str):
            ours = timed(lambda P=P, alpha=alpha: nw.graphical_lasso(P, alpha, tol=1e-6))[0]
            cells = [theirs, f"{ours:.3f}", ""]
        else:
            ours = matched(P, alpha, M)
            cells = [f"{theirs:.2f}", f"{ours:.3f}", f"{theirs / ours:.0f}×"]
        rows.append([name, f"{len(P):,}", alpha, *cells])
    header = ["Problem", "d", "α", "scikit-learn, s", "nearwise, s", "Speed-up"]
    return Table("glasso-sklearn", header, rows)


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


def chain(n, d, rng):
    """Each variable has the correlation 0.7 with the one before, so all form one component."""
    X = rng.standard_normal((d, n))
    for j in range(1, d):
        X[j] = 0.7 * X[j - 1] + np.sqrt(0.51) * X[j]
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
    parts = {"glassofast": against_glasso_fast, "sklearn": against_sklearn}
    parts |= {"threads": second_core, "wide": wide}
    for name, part in parts.items():
        if options.wants(name):
            yield part(options)
