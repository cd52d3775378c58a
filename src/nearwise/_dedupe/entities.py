"""`Entities`: the records, which entity each belongs to, and the evidence for that."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearwise._core.checks import listed
from nearwise._index.ids import Ids
from nearwise._index.matches import id_list, ids_like
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table

NEW = 0  # The entity of a record that has none yet. Entities are numbered from 1.


def no_pairs() -> np.ndarray:
    """An empty array of pairs."""
    return np.empty((0, 2), np.int64)


@dataclass(frozen=True, eq=False)
class Entities:
    """A deduplicator's state at one moment. A change makes a new one, so a failure leaves no trace.

    Pairs hold positions among the records, which are in the order in which they arrived.
    """

    table: Table
    schema: Schema
    ids: np.ndarray
    entity: np.ndarray
    # The column that holds the ids, or else the next id if the records are numbered.
    id_column: str | None = None
    next_id: int | None = None
    next_entity: int = 1
    # The linker's candidates. They are kept so that a review or a verdict needs no new search.
    pairs: np.ndarray = field(default_factory=no_pairs)
    probabilities: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    # The pairs that a person has judged, and whether each is of one thing.
    judged: np.ndarray = field(default_factory=no_pairs)
    same: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    # Each entity that is gone because it joined another, and the one that holds its records today.
    merges: np.ndarray = field(default_factory=no_pairs)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _lookup(self) -> Ids:
        return Ids(self.ids)

    def positions(self, ids: list[Any]) -> np.ndarray:
        """Where the records with these ids are, or −1."""
        return self._lookup.find(ids) if len(self) else np.full(len(ids), -1)

    def typed_ids(self, ids: Any) -> list[Any]:
        """Ids as text if the records' own are text, and else as whole numbers."""
        return ids_like(id_list(ids), "" if self.ids.dtype == object else 0)

    def find(self, ids: Any) -> np.ndarray:
        """The positions of records that must be there."""
        positions = self.positions(ids := self.typed_ids(ids))
        if unknown := [ids[at] for at in np.flatnonzero(positions < 0)]:
            raise ValueError(f"No record has the id {listed(unknown)}.")
        return positions

    @cached_property
    def confirmed(self) -> np.ndarray:
        """A number for each record, which it shares with those that verdicts make the same."""
        return components(len(self), self.judged[self.same])

    def with_verdicts(self, pairs: Any, same: Any) -> Entities:
        """The state with more verdicts on pairs of ids. A pair's latest verdict stands."""
        given = np.array(pairs.to_numpy() if hasattr(pairs, "to_numpy") else pairs, object)
        if given.size and given.shape[1:] != (2,):
            raise ValueError(f"pairs must hold two ids in each row; got the shape {given.shape}.")
        found = np.sort(self.find(given.ravel()).reshape(-1, 2), axis=1)
        marks = [True] * len(found) if same is None else id_list(same)
        if len(marks) != len(found) or not set(marks) <= {1, 0, -1}:
            raise ValueError(f"same must hold True or False for each of the {len(found):,} pairs.")
        judged = np.vstack([self.judged, found])[::-1]
        answers = np.append(self.same, np.array(marks) == 1)[::-1]
        latest = np.unique(judged, axis=0, return_index=True)[1]
        state = replace(self, judged=judged[latest], same=answers[latest])
        apart = state.judged[~state.same]
        if len(clashes := apart[share(state.confirmed, apart)]):
            first, second = self.ids[clashes[0]].tolist()
            chain = self.ids[state.confirmed == state.confirmed[clashes[0, 0]]].tolist()
            raise ValueError(
                f"The records {first!r} and {second!r} are judged to differ, but other verdicts "
                f"make {listed(chain)} all the same. Correct one of the verdicts."
            )
        return state

    def without(self, positions: np.ndarray) -> Entities:
        """The state with no trace of some records. The others stay in their entities."""
        kept = np.ones(len(self), bool)
        kept[positions] = False
        number = np.where(kept, np.cumsum(kept) - 1, -1)
        # A verdict on an erased record passes to one that was judged the same as it. So if a is b
        # and b is c, then a is still c without b.
        heirs = np.full(len(self), -1)
        heirs[self.confirmed[kept]] = number[kept]
        judged = np.sort(np.where(kept, number, heirs[self.confirmed])[self.judged], axis=1)
        stands = (judged[:, 0] >= 0) & (judged[:, 0] != judged[:, 1])
        whole = kept[self.pairs].all(axis=1)
        return replace(
            self,
            table=self.table[kept],
            ids=self.ids[kept],
            entity=self.entity[kept],
            pairs=number[self.pairs[whole]],
            probabilities=self.probabilities[whole],
            judged=judged[stands],
            same=self.same[stands],
        )

    def with_groups(self, groups: np.ndarray, changed: np.ndarray | None = None) -> Entities:
        """The state in which these groups are the entities, under the ids that they had.

        `groups` gives the first record of each record's group. An entity's id goes with most of its
        records, not counting those whose cells `changed`. A group that inherits several ids keeps
        the oldest, and one that inherits none gets a new one.
        """
        heirs = np.full(self.next_entity, -1)
        heirs[self.entity] = groups
        # Only the few entities that have split need a vote.
        is_split = np.bincount(self.entity, heirs[self.entity] != groups, self.next_entity) > 0
        voters = np.flatnonzero(is_split[self.entity] & (self.entity != NEW))
        parts, places = np.unique(
            self.entity[voters] * len(self) + groups[voters], return_inverse=True
        )
        votes = np.bincount(places, ~np.isin(voters, [] if changed is None else changed))
        entities, choices = np.divmod(parts[np.argsort(-votes, kind="stable")], len(self))
        entities, winners = np.unique(entities, return_index=True)
        heirs[entities], heirs[NEW] = choices[winners], -1

        old = np.flatnonzero(heirs >= 0)
        heir, id_of_group = heirs[old], np.full(len(self), self.next_entity)
        np.minimum.at(id_of_group, heir, old)
        fresh = np.flatnonzero((groups == np.arange(len(self))) & (id_of_group == self.next_entity))
        id_of_group[fresh] += np.arange(len(fresh))
        successor = np.arange(self.next_entity)
        successor[old] = id_of_group[heir]
        retired = np.append(self.merges[:, 0], old[successor[old] != old])
        survivors = successor[np.append(self.merges[:, 1], retired[len(self.merges) :])]
        return replace(
            self,
            entity=id_of_group[groups],
            next_entity=self.next_entity + len(fresh),
            merges=np.column_stack([retired, survivors]),
        )


def components(n_records: int, pairs: np.ndarray) -> np.ndarray:
    """A number for each record, which it shares with all that a chain of pairs reaches."""
    graph = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), (n_records, n_records))
    return connected_components(graph, directed=False)[1]


def share(labels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Whether the two records of each pair have one label."""
    return labels[pairs[:, 0]] == labels[pairs[:, 1]]
