"""Reading the hints that a user gives, and naming those that could not be kept."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from nearwise._core.checks import listed
from nearwise._core.labels import as_column, marked, missing
from nearwise._core.messages import Message
from nearwise._core.nearest import class_members
from nearwise._core.notes import note
from nearwise._solvers.grouping.hints import Hints
from nearwise.constraints._tuples import Pairs, Tuples, _as_indices
from nearwise.tables._target import Target, looks_like_amounts

# Each labelled row is paired with about this many of its own class, and as many of the others.
# All pairs would say little more, and their number grows with the square of the labels.
_PARTNERS = 3
_MOST_NAMED = 5


def read_hints(
    n_rows: int, y: Any, together: Any, apart: Any, rng: np.random.Generator
) -> tuple[Hints, Target | None]:
    """All the hints as pairs, and the labels that some of them came from."""
    # One `Pairs` would refuse a pair that is in both lists, which here is only a contradiction.
    parts = [Hints(_pairs(together, n_rows, "together"), _pairs(apart, n_rows, "apart"))]
    target = None
    if isinstance(y, Pairs):
        y._check_rows(n_rows)
        parts.append(
            Hints(y.similar[y.similar_weights > 0], y.dissimilar[y.dissimilar_weights > 0])
        )
    elif isinstance(y, Tuples):
        raise ValueError(
            f"{type(y).__name__} do not say which rows share a group. Learn a metric from them "
            "first, and group the rows under that."
        )
    elif y is not None and (target := _classes(y, n_rows)) is not None:
        parts.append(_pairs_of_classes(target.values, rng))
    # Neither the order within a pair nor a repeat says anything more.
    pairs = (
        np.unique(np.sort(np.concatenate(each), axis=1), axis=0)
        for each in zip(*parts, strict=True)
    )
    alike, different = pairs
    return Hints(alike[alike[:, 0] != alike[:, 1]], different), target


def _pairs(given: Any, n_rows: int, name: str) -> np.ndarray:
    return _as_indices(() if given is None else given, 2, n_rows, name)


def _classes(y: Any, n_rows: int) -> Target | None:
    """The labels as classes, or None if no row has one."""
    column = as_column(y, n_rows)
    blank = missing(column) | marked(column, "")
    if not isinstance(y, Target):  # A file's labels are as typed, and there −1 is a class.
        blank |= marked(column, -1)
    if blank.all():
        return None
    if y.regression if isinstance(y, Target) else looks_like_amounts(column[~blank]):
        raise ValueError(
            "The labels are a quantity, and groups need classes. For groups of rows that are "
            "alike in what decides it, learn a metric from it, and group the rows under that."
        )
    labels = column.astype(object)
    labels[blank] = None
    return Target.of(labels, regression=False, unlabeled=float("nan"))


def _pairs_of_classes(codes: np.ndarray, rng: np.random.Generator) -> Hints:
    """Pairs that say all that the labels do: chains within classes, and a pair between any two."""
    known = np.flatnonzero(codes >= 0)
    classes = [known[rows] for rows in class_members(codes[known])]
    chains = [rng.permutation(rows) for rows in classes for _ in range(_PARTNERS)]
    together = np.concatenate([np.c_[chain[:-1], chain[1:]] for chain in chains])
    drawn = rng.choice(known, (_PARTNERS * len(known), 2))
    firsts = np.array(list(combinations([rows[0] for rows in classes], 2)), int).reshape(-1, 2)
    return Hints(together, np.r_[firsts, drawn[codes[drawn[:, 0]] != codes[drawn[:, 1]]]])


def warn_of_broken(hints: Hints, broken: Hints, is_crowded: bool, names: np.ndarray) -> None:
    """Name the hints that were broken, and those that they contradict."""

    def joined(rows: Any) -> str:
        return " and ".join(map(str, names[rows]))

    edges = (np.ones(len(hints.together)), tuple(hints.together.T))
    graph = sparse.csr_array(edges, shape=(len(names), len(names)))
    component = connected_components(graph, directed=False)[1]
    contradicted = hints.apart[component[hints.apart[:, 0]] == component[hints.apart[:, 1]]]
    if len(contradicted):

        def described(pair: np.ndarray) -> str:
            steps = _path(graph, *pair)[1:-1]
            way = f" through {listed(names[steps], quote=str)}" if steps else ""
            return f"rows {joined(pair)} are marked apart, and together{way}"

        cases = "; ".join(map(described, contradicted[:_MOST_NAMED]))
        more = len(contradicted) - _MOST_NAMED
        note(f"Some hints contradict each other: {cases}{f'; and {more:,} more' * (more > 0)}.")
    if is_crowded:
        text = "There are too few groups to keep all the hints. Raise {n_clusters=}, or omit it."
        note(Message(text))
    kinds = zip(("together", "apart"), broken, strict=True)
    dropped = [f"{joined(pair)} {kind}" for kind, pairs in kinds for pair in pairs]
    note(f"The hints that the rows support least were dropped: {listed(dropped, quote=str)}.")


def _path(graph: sparse.csr_array, start: int, end: int) -> list[int]:
    """The shortest chain of rows from `start` to `end`."""
    previous, chain = breadth_first_order(graph, end, directed=False)[1], [start]
    while chain[-1] != end:
        chain.append(previous[chain[-1]])
    return chain
