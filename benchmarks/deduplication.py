"""The deduplicator: adding in batches against one run, and the cost of a day's records."""

import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

import nearwise as nw
from benchmarks._records import generate
from benchmarks.harness import Table, isolated, peak_memory, timed

SETS = ("affiliations", "cddb", "febrl3", "historical_50k")
MOST_RECORDS = 5000


def f1(groups, entity):
    """Of the pairs that share a group, in percent."""

    def pairs(*labels):
        sizes = np.unique(np.column_stack(labels), axis=0, return_counts=True)[1]
        return np.sum(sizes * (sizes - 1) // 2)

    return 200 * pairs(groups, entity) / (pairs(groups) + pairs(entity))


def in_batches(path):
    """F1 in one run, and after starting from a half and from a tenth of the shuffled records."""
    table = pl.read_csv(path, infer_schema=False).cast({"entity": int})
    if len(table) > MOST_RECORDS:  # Whole entities are kept, so that groups keep their sizes.
        table = table.filter(pl.col("entity") % -(-len(table) // MOST_RECORDS) == 0)
    table = table[np.random.default_rng(0).permutation(len(table))]
    records, scores = table.drop("entity"), []
    for share in (1, 0.5, 0.1):
        cuts = np.unique(np.linspace(share * len(table), len(table), 6).astype(int))
        found = nw.Deduplicator().fit(records[: cuts[0]])
        for start, stop in pairwise(cuts):
            found.add(records[start:stop])
        scores.append(f1(found.entity_ids_, table["entity"].to_numpy()))
    return [f"{len(table):,}", *(f"{score:.1f}" for score in scores)]


def a_day(n):
    """Each step's CPU seconds for `n` generated people and 1,000 more, and the peak memory."""
    left, right, *_ = generate("people", n // 2 + 500, matched=0.3, seed=7)
    table = pl.concat([left, right], how="vertical_relaxed")
    nw.Deduplicator().fit(table[:300])  # This compiles the kernels.
    seconds = {}

    def step(name, function):
        seconds[name], result = timed(function, repeats=1)
        return result

    def steps(path):
        found = step("`fit`", lambda: nw.Deduplicator().fit(table[:n]))
        step("`merged`", found.merged)
        step("`save`", partial(found.save, path))
        step("`match` one record", partial(found.match, table[-1:]))
        step("`add` 1,000", partial(found.add, table[n:]))
        del found
        step("`load`, and `add` 1,000", lambda: nw.Deduplicator.load(path).add(table[n:]))

    with tempfile.TemporaryDirectory() as folder:
        _, peak, _ = peak_memory(lambda: steps(Path(folder, "people.entities")))
    figures = {name: f"{x:.2f}" if x < 1 else f"{x:.1f}" for name, x in seconds.items()}
    return figures | {"Peak memory, GB": f"{peak / 1e9:.1f}"}


def run(options):
    if options.wants("batches"):
        folder = options.data.parent / "entities"
        rows = [[name, *in_batches(folder / name / "records.csv")] for name in SETS]
        header = ["F1", "Records", "One run", "From a half", "From a tenth"]
        yield Table("deduplication-batches", header, rows)
    if options.wants("day"):
        days = [options.cached(f"day-{n}", partial(isolated, a_day, n)) for n in (20_000, 10**6)]
        rows = [[name, *(day[name] for day in days)] for name in days[0]]
        yield Table("deduplication-day", ["Records", "20,000", "1,000,000"], rows)
