"""Linking records: four public pairs of tables, and generated tables, beside Splink.

`matching/NAME`, beside the data folder, holds left.csv, right.csv and pairs.csv
(left, right, same, split). A linker would simply repeat the verdicts that it was given, so it is
made to forget them, and is scored on what they taught it.
"""

import warnings
from functools import partial

import numpy as np
import polars as pl

import nearwise as nw
from benchmarks import _splink
from benchmarks._records import generate, true_pairs
from benchmarks.harness import Table, timed

SETS = ("abt_buy", "amazon_google", "dblp_acm", "walmart_amazon")
CASES = {
    "People": ("people", {}, False),
    "Firms": ("companies", {}, False),
    "People, a tenth matched": ("people", {"matched": 0.1}, False),
    "People, up to three matches": ("people", {"copies": 3}, False),
    "People, one table": ("people", {"copies": 3}, True),
}


def f1(found, same, n_matches=None):
    return 200 * np.sum(found & same) / (found.sum() + (n_matches or same.sum()))


def among(pairs, others):
    """Whether each pair is one of the others."""
    return np.isin(pairs @ [2**32, 1], others @ [2**32, 1])


def best_threshold(scores, same, n_matches=None):
    levels = np.unique(np.quantile(scores, np.linspace(0, 1, 1000)))
    return max(levels, key=lambda level: f1(scores >= level, same, n_matches))


def calibration_error(chances, same):
    """The gap between forecast and outcome in ten bins, in percent of the pairs."""
    gaps = np.bincount(np.minimum(10 * chances, 9).astype(int), chances - same)
    return 100 * np.abs(gaps).sum() / len(same)


def linked(linker, tables, threshold=0.5):
    return linker.link(*tables, threshold=threshold).select("left", "right").to_numpy()


def thinned(linker, left, right, matches):
    """F1 over the whole tables, after nine in ten matches have lost one of their two records."""
    lots = np.random.default_rng(0).random(len(left))[matches[:, 0]]
    lost = matches[lots < 0.45, 0], matches[lots > 0.55, 1]
    i, j = (np.setdiff1d(range(len(t)), rows) for t, rows in zip((left, right), lost, strict=True))
    links = linked(linker, (left[i], right[j]))
    kept = matches[np.isin(matches[:, 0], i) & np.isin(matches[:, 1], j)]
    return whole_f1(np.column_stack([i[links[:, 0]], j[links[:, 1]]]), kept)


def public(folder):
    """Each figure for one pair of tables. The train and valid pairs are learned from."""
    left, right, marks = (
        pl.read_csv(folder / f"{name}.csv", infer_schema_length=None)
        for name in ("left", "right", "pairs")
    )
    pairs, same = marks.select("left", "right").to_numpy(), marks["same"].to_numpy() == 1
    is_test = (marks["split"] == "test").to_numpy()
    train, matches = np.flatnonzero(~is_test), np.unique(pairs[same], axis=0)

    def fit(rows):
        return nw.Linker().fit(left, right, pairs[rows], same[rows])._without_verdicts()

    def tested(linker):
        return f1(linker.predict(left, right, pairs[is_test]), same[is_test])

    draws = [np.random.default_rng(seed).choice(train, 200, replace=False) for seed in range(5)]
    few = np.mean([tested(fit(rows)) for rows in draws])
    seconds, linker = timed(lambda: fit(train), repeats=1)
    links = linked(linker, (left, right))
    chances = linker.predict_proba(left, right, pairs[is_test])[:, 1]
    known = pairs[same & ~is_test]
    peer_seconds, odds = timed(lambda: _splink.score(left, right, pairs, known), repeats=1)
    is_found = odds[is_test] >= best_threshold(odds[train], same[train])
    return {
        "F1, all pairs": tested(linker),
        "F1, 200 pairs": few,
        "F1, matches alone": tested(fit(train[same[train]])),
        "F1, no pairs": tested(nw.Linker().fit(left, right)),
        "F1, Splink": f1(is_found, same[is_test]),
        "Calibration error": calibration_error(chances, same[is_test]),
        "Whole tables: precision": 100 * among(links, matches).mean(),
        "Whole tables: recall": 100 * among(matches, links).mean(),
        "Matches among candidates": 100 * among(matches, linked(linker, (left, right), 0)).mean(),
        "F1, a tenth of the matches left": thinned(linker, left, right, matches),
        "Seconds": seconds,
        "Seconds, Splink": peer_seconds,
    }


def whole_tables(folder):
    """Precision, recall and F1 on two whole tables, in which most records have no match."""
    left, right, matches = (
        pl.read_csv(folder / f"{name}.csv", infer_schema_length=None)
        for name in ("left", "right", "matches")
    )
    matches, untaught = matches.to_numpy(), nw.Linker().fit(left, right)
    likeliest = linked(untaught, (left, right), 0)[: 3 * len(matches)]
    asked = np.random.default_rng(0).permutation(likeliest)[:200]
    taught = nw.Linker().fit(left, right, asked, among(asked, matches))._without_verdicts()
    rows = []
    for name, linker in (("No pairs", untaught), ("200 pairs", taught)):
        links = linked(linker, (left, right))
        shares = among(links, matches).mean(), among(matches, links).mean()
        rows.append([name, *(f"{100 * x:.1f}" for x in shares), f"{whole_f1(links, matches):.1f}"])
    return rows


def generated(kind, n, options, is_one_table):
    left, right, *entities = generate(kind, n, seed=7, **options)
    if not is_one_table:
        return (left, right), true_pairs(*entities)
    matches = true_pairs(*[np.concatenate(entities)] * 2)
    return (pl.concat([left, right]),), matches[matches[:, 0] < matches[:, 1]]


def whole_f1(links, matches):
    return 200 * among(links, matches).sum() / (len(links) + len(matches))


def case(kind, options, is_one_table):
    tables, matches = generated(kind, 5000, options, is_one_table)
    guess = nw.Linker().fit(*tables)
    likeliest = linked(guess, tables, 0)[: 3 * len(matches)]
    asked = np.random.default_rng(0).permutation(likeliest)[:200]
    taught = nw.Linker().fit(*tables, pairs=asked, same=among(asked, matches))._without_verdicts()
    pairs, odds = _splink.link(tables, len(matches))
    best = best_threshold(odds, among(pairs, matches), len(matches))
    found = linked(taught, tables), linked(guess, tables), pairs[odds >= 0], pairs[odds >= best]
    return [f"{whole_f1(links, matches):.1f}" for links in found]


def run(options):
    warnings.simplefilter("ignore")
    data = options.data.parent

    def measured(name, function, *arguments):
        return options.cached(f"linking-{name}", partial(function, *arguments))

    if options.wants("public"):
        results = [measured(name, public, data / "matching" / name) for name in SETS]
        figures = {label: [each[label] for each in results] for label in results[0]}
        rows = [[label, *(f"{x:.1f}" for x in [*xs, np.mean(xs)])] for label, xs in figures.items()]
        yield Table("linking-public", ["", *SETS, "Mean"], rows)
    if options.wants("whole"):
        rows = measured("whole", whole_tables, data / "entities" / "walmart_amazon_full")
        yield Table("linking-whole", ["", "Precision", "Recall", "F1"], rows)
    if options.wants("generated"):
        header = ["F1", "200 pairs", "No pairs", "Splink", "Splink, best threshold"]
        rows = [[name, *measured(name, case, *c)] for name, c in CASES.items()]
        yield Table("linking-generated", header, rows)
