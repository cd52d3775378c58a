"""Duplicates in one table, from end to end and with no known pairs.

`entities/NAME/records.csv`, beside the data folder, has the truth in its column `entity`.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import nearwise as nw
from benchmarks.harness import Table, timed

SETS = ("affiliations", "cddb", "febrl3", "historical_50k")
N_ANSWERS = 50


def load(folder, share=None):
    """The records and their entities. With a `share`, only so many have a second record."""
    table = pd.read_csv(folder / "records.csv", dtype=str)
    if share is not None:
        nth = table.groupby("entity").cumcount()
        repeated = table.entity[nth == 1].sample(frac=1, random_state=0)
        twice = repeated[: int(share * table.entity.nunique())]
        table = table[(nth == 0) | ((nth == 1) & table.entity.isin(twice))].reset_index(drop=True)
    return table.drop(columns="entity"), pd.factorize(table.entity)[0]


def scores(groups, entities):
    """Precision, recall and F1 of the pairs that share a group, in percent."""
    sizes = (
        np.unique(each, return_counts=True)[1]
        for each in (groups * len(groups) + entities, groups, entities)
    )
    right, found, true = (np.sum(each * (each - 1)) for each in sizes)
    return 100 * right / max(found, 1), 100 * right / true, 200 * right / (found + true)


def taught(table, entities):
    """A linker that has had a simulated judge's true answers to its own questions."""
    lesson, left = nw.Linker().lesson(table), N_ANSWERS
    while left:
        row, candidates = lesson.ask(left)
        same = entities[candidates] == entities[row]
        lesson.tell(row, candidates[same], candidates[~same])
        left -= len(candidates)
    return lesson.linker_


def untaught(folder):
    def grouped(table):
        linker = nw.Linker().fit(table)
        return linker.cluster(table), linker

    table, entities = load(folder)
    seconds, (groups, linker) = timed(lambda: grouped(table), repeats=1)
    figures = dict(zip(("Precision", "Recall", "F1"), scores(groups, entities), strict=True))
    links = linker.link(table, threshold=0)
    same = entities[links["left"]] == entities[links["right"]]
    chances = links["probability"].to_numpy()
    for low, high in ((0.9, 1), (0.5, 0.9), (0.1, 0.5)):
        if (within := (chances > low) & (chances <= high)).sum() >= 20:
            figures[f"Matches among pairs given {low} to {high}"] = 100 * same[within].mean()
    # Nearly all affiliations have duplicates, so one of each would be too few for a test.
    if folder.name != "affiliations":
        table, entities = load(folder, 0.03)
        figures["F1, 3% duplicates"] = scores(grouped(table)[0], entities)[2]
        groups = grouped(load(folder, 0)[0])[0]
        figures["Records merged in a clean list"] = 100 * (1 - len(set(groups)) / len(groups))
    return figures | {"Seconds": seconds}


def with_answers(folder):
    table, entities = load(folder)
    return {f"F1, {N_ANSWERS} answers": scores(taught(table, entities).cluster(table), entities)[2]}


def run(options):
    warnings.simplefilter("ignore")
    results = []
    for name in SETS:
        folder = options.data.parent / "entities" / name
        results.append({})
        for measure in (untaught, with_answers):
            results[-1] |= options.cached(f"{measure.__name__}-{name}", partial(measure, folder))
    rows = []
    for label in results[-1]:
        values = [each.get(label, np.nan) for each in results]
        rows.append(
            [label, *(f"{x:.1f}".replace("nan", "") for x in [*values, np.nanmean(values)])]
        )
    yield Table("duplicates", ["", *SETS, "Mean"], rows)
