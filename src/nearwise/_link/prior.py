"""The odds that a pair is a match, from the tables alone.

No rule fits all tables: a differing first name is a slip in one, and a relative in another. So a
few small networks were trained on thousands of invented tables, by ``benchmarks/linking_prior.py``,
to weigh a pair by what the rest of its table shows. They take turns, as the rounds of EM do. Each
round counts the table's `Rates` under the last round's odds, such as how many records have a match
and how each field behaves among matches, and then scores the pairs again.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from importlib import resources
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from nearwise._core.blocks import row_slices
from nearwise._link.bounds import Bounds
from nearwise._link.candidates import CandidatePairs
from nearwise._link.context import HOPELESS, PairContext, describe_fields
from nearwise._link.rates import Rates
from nearwise._link.similarity import N_MEASURES, OWN_SHARE, Similarities
from nearwise._link.work import Work

N_ROUNDS = 3


class Network(NamedTuple):
    """One layer is applied to each field and summed over them (Deep Sets), and two more follow."""

    measures: np.ndarray
    fields: np.ndarray
    field_bias: np.ndarray
    first: np.ndarray
    first_bias: np.ndarray
    second: np.ndarray
    second_bias: np.ndarray
    last: np.ndarray

    def scores(self, similar: Similarities, fields: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The log odds. `fields` and `pairs` are the inputs that a `PairContext` gives."""
        n, n_fields = similar.levels.shape
        by_level = (fields @ self.fields + self.field_bias).reshape(-1, len(self.field_bias))
        places = similar.levels + fields.shape[1] * np.arange(n_fields)
        weights = pooling_weights(similar.measures)
        pooled = np.empty((n, 1, len(self.field_bias)), np.float32)
        for rows in row_slices(n, 512):  # So few that the hidden layer stays in the cache.
            measures = similar.measures[rows].reshape(-1, N_MEASURES).astype(np.float32)
            hidden = measures @ (self.measures / 255) + by_level.take(places[rows].ravel(), axis=0)
            hidden = np.maximum(hidden, 0, out=hidden).reshape(-1, n_fields, hidden.shape[1])
            pooled[rows] = weights[rows, None] @ hidden
        # The two inputs lie differently in memory, so two products are far quicker than a join.
        of_cells, of_pairs = np.split(self.first, [pooled.shape[2]])
        hidden = np.maximum(pooled[:, 0] @ of_cells + pairs @ of_pairs + self.first_bias, 0)
        return np.maximum(hidden @ self.second + self.second_bias, 0) @ self.last


def pooling_weights(measures: np.ndarray) -> np.ndarray:
    """Fields that repeat each other share one vote, and a wide table has ten votes in all."""
    weights = np.maximum(measures[..., OWN_SHARE], 40) / np.float32(255)
    return weights / np.maximum(1, weights.sum(axis=1, keepdims=True) / 10)


@cache
def _shipped() -> list[Network]:
    with (resources.files(__package__) / "prior.npz").open("rb") as file, np.load(file) as saved:
        return list(map(Network, *(saved[name] for name in Network._fields)))


def first_scores(similar: Similarities) -> np.ndarray:
    """Rough log odds to start from, under which no pair is hopeless."""
    return 9 * (similar.cosines - np.float32(0.65))


def rescored(
    network: Network,
    context: PairContext,
    fields: np.ndarray,
    similar: Similarities,
    scores: np.ndarray,
    work: Work,
) -> np.ndarray:
    """The scores after one more round."""
    places, result = np.flatnonzero(scores > HOPELESS), scores.copy()
    block = partial(_rescored_block, network, context, fields, similar, scores)
    (result[places],) = work.map("Scoring pairs", block, places, 2**14)
    return result


def _rescored_block(
    network: Network,
    context: PairContext,
    fields: np.ndarray,
    similar: Similarities,
    scores: np.ndarray,
    places: np.ndarray,
) -> tuple[np.ndarray]:
    part = similar.take(places)
    return (network.scores(part, fields, context.of_pairs(part, scores[places])),)


class PriorOdds:
    """The log odds of the `candidates`, and of any other pairs of their records.

    `fitted` has the `rates` of the table that a linker was fitted on, which steady a small one.
    """

    def __init__(self, candidates: CandidatePairs, fitted: Sequence[Rates] = ()) -> None:
        self.candidates, self.records = candidates, candidates.records
        similar, traits = candidates.compare(candidates.pairs), describe_fields(self.records)
        self.scores, self._levels = first_scores(similar), similar.levels
        self.rates: list[Rates] = []
        self._rounds = []
        for network, rates in zip_longest(_shipped(), fitted):
            context = PairContext(candidates, similar, self.scores, rates)
            self.rates.append(context.rates)
            self._rounds.append((network, context, context.of_fields(traits)))
            self.scores = rescored(*self._rounds[-1], similar, self.scores, candidates.work)
        self._bounds = Bounds(candidates, traits, self.rates[-1], similar, self.scores)
        self.scores = self._bounds.applied(similar, self.scores)

    def scores_of(self, pairs: np.ndarray) -> np.ndarray:
        """The log odds of any pairs. A candidate gets the same as in `scores`."""
        similar = self.candidates.compare(pairs)
        scores = first_scores(similar)
        for round_ in self._rounds:
            scores = rescored(*round_, similar, scores, self.candidates.work)
        return self._bounds.applied(similar, scores)

    def evidence(self, pairs: np.ndarray | None = None) -> np.ndarray:
        """For each pair and field, the log of how much commoner its level is among matches."""
        levels = self._levels if pairs is None else self.candidates.compare(pairs).levels
        matches, near_misses, *_ = self.rates[-1].shares()
        weights = np.log(matches / near_misses, dtype=np.float32)
        return weights[np.arange(len(weights)), levels]
