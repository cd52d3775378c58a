"""Linking large tables of generated people with no known pairs: time beside Splink, and cores."""

import os
import tempfile
import time
import warnings
from functools import partial
from unittest import mock

import nearwise as nw
from benchmarks import _splink
from benchmarks._records import generate, true_pairs
from benchmarks.harness import Table, isolated, peak_memory, timed
from benchmarks.linking import among, linked, whole_f1

RUNS = [(10_000, "nearwise", 1), (10_000, "Splink", 1)]
RUNS += [(100_000, "nearwise", 1), (100_000, "Splink", 1), (100_000, "nearwise", 2)]


def people(n):
    left, right, *entities = generate("people", n, seed=7)
    return (left, right), true_pairs(*entities)


def at_scale(n, method):
    """Seconds on the clock, peak gigabytes, F1, and the percentage of matches among candidates."""
    warnings.simplefilter("ignore")

    def link(tables, matches):
        if method == "nearwise":
            linker = nw.Linker().fit(*tables)
            return linked(linker, tables), linker
        pairs, odds = _splink.link(tables, len(matches))
        return pairs[odds >= 0], None

    link(*people(300))
    tables, matches = people(n)
    run = partial(timed, partial(link, tables, matches), repeats=1, clock=time.perf_counter)
    _, peak, (seconds, (links, linker)) = peak_memory(run)
    figures = [f"{x:.1f}" for x in (seconds, peak / 1e9, whole_f1(links, matches))]
    if linker is None:
        return [*figures, ""]
    return [*figures, f"{100 * among(matches, linked(linker, tables, 0)).mean():.2f}"]


def small_link():
    """CPU seconds for a process's first link, of 300 records a side."""
    tables, linker = people(300)[0], nw.Linker()
    return f"{timed(lambda: linker.fit(*tables).link(*tables), repeats=1)[0]:.1f}"


def run(options):
    def measured(n, method, threads):
        with mock.patch.dict(os.environ, POLARS_MAX_THREADS=str(threads)):
            measure = partial(isolated, at_scale, n, method, threads=threads)
            return options.cached(f"linking-scale-{n}-{method}-{threads}", measure)

    if options.wants("large"):
        rows = [[f"{each[0]:,}", *each[1:], *measured(*each)] for each in RUNS]
        header = ["Records a side", "", "Threads", "Seconds", "GB", "F1", "Among candidates"]
        yield Table("linking-large", header, rows)
    if options.wants("first"):
        with (
            tempfile.TemporaryDirectory() as empty,
            mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty),
        ):
            rows = [[name, isolated(small_link)] for name in ("The first ever", "Any later one")]
        yield Table("linking-first", ["A process's first link", "Seconds"], rows)
