"""Must-link and cannot-link pairs: how far they support some groups, and how to keep them all."""

import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.special import softmax

# The share of hints that are expected to follow good groups. The rest are taken for random pairs.
# A higher share tells close candidates apart better, and lets one wrong hint count for more.
_RELIABILITY = 0.7
# Up to this many contradictions are slips, and every other hint is kept. More show that the hints
# are noisy throughout. Keeping all that can be kept would then spread their errors, so they vote.
_FEW_CONTRADICTIONS = 5
# As a vote, a hint counts as odds of nine to one.
_VOTE = np.log(9)
# Keeping apart-pairs is graph colouring. Hints that agree with the rows take a moment, and only
# hundreds that cannot all be kept reach this limit.
_MOST_SECONDS = 20


class Hints(NamedTuple):
    """Pairs of row positions, as two arrays of shape (n_pairs, 2)."""

    together: np.ndarray
    apart: np.ndarray

    @property
    def n_pairs(self) -> int:
        return len(self.together) + len(self.apart)

    @property
    def rows(self) -> np.ndarray:
        """The rows that some pair names."""
        return np.unique(np.concatenate(self))

    def among(self, rows: np.ndarray) -> "Hints":
        """The pairs that lie within some sorted `rows`, as positions among those."""
        return Hints(*(np.searchsorted(rows, pairs) for pairs in self.within(rows)))

    def within(self, rows: np.ndarray) -> "Hints":
        """The pairs that lie within some `rows`."""
        return Hints(*(pairs[np.isin(pairs, rows).all(axis=1)] for pairs in self))

    def shuffled_rows(self, rng: np.random.Generator) -> np.ndarray:
        """`rows` in a random order that keeps a pair's rows side by side where it can."""
        rows = rng.permutation(np.concatenate(self)).ravel()
        return np.asarray(rows[np.sort(np.unique(rows, return_index=True)[1])])

    def broken_by(self, labels: np.ndarray) -> "Hints":
        """The pairs that these groups do not follow."""
        return Hints(
            self.together[~_share_a_group(labels, self.together)],
            self.apart[_share_a_group(labels, self.apart)],
        )

    def evidence(self, labels: np.ndarray) -> float:
        """The log of how much likelier the hints are under these groups than as random pairs.

        A count of broken hints would favour one huge group, which keeps every together-pair. Here
        a kept hint counts for more the less likely it was to be kept by chance.
        """
        chance = np.clip(chance_together(labels), 1e-9, 1 - 1e-9)
        surprise = np.r_[
            _share_a_group(labels, self.together) / chance,
            ~_share_a_group(labels, self.apart) / (1 - chance),
        ]
        total = np.log(1 - _RELIABILITY + _RELIABILITY * surprise).sum()
        # Many pairs among few rows say no more than those rows' labels: about two pairs each.
        return float(total * min(1, 2 * len(self.rows) / max(self.n_pairs, 1)))


def chance_together(labels: np.ndarray) -> float:
    """The chance that two random rows share a group."""
    return float(((np.bincount(labels) / len(labels)) ** 2).sum())


def _share_a_group(labels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.asarray(labels[pairs[:, 0]] == labels[pairs[:, 1]])


def keep_hints(support: np.ndarray, hints: Hints) -> tuple[np.ndarray, bool]:
    """The groups that keep every hint, if any do, and that the rows otherwise support most.

    `support` is positive, and says how well each row suits each group. The second result says
    whether more groups would keep them all, where these are too few.
    """
    support = support / support.sum(axis=1, keepdims=True)
    block, apart = _join(beliefs := _beliefs(support, hints), hints)
    n_contradictions = hints.n_pairs - len(apart) - _share_a_group(block, hints.together).sum()
    if n_contradictions > _FEW_CONTRADICTIONS:
        return beliefs.argmax(axis=1), False
    costs = np.zeros((block.max() + 1, support.shape[1]))
    np.add.at(costs, block, -np.log(support))
    apart, repeats = np.unique(np.sort(block[apart], axis=1), axis=0, return_counts=True)
    labels = costs.argmin(axis=1)
    # Most apart-pairs hold by themselves, so a pair enters the program only once it is broken.
    entered, deadline = np.zeros(len(apart), bool), time.monotonic() + _MOST_SECONDS
    while (fresh := _share_a_group(labels, apart) & ~entered).any():
        entered |= fresh
        involved, edges = np.unique(apart[entered], return_inverse=True)
        seconds = deadline - time.monotonic()
        found = _colour(costs[involved], edges.reshape(-1, 2), repeats[entered], seconds)
        if found is None:
            break
        labels[involved] = found
    return labels[block], bool(n_contradictions == 0 and _share_a_group(labels, apart).any())


def _beliefs(support: np.ndarray, hints: Hints) -> np.ndarray:
    """Each row's chance of each group, given hints that may be wrong, by mean-field inference.

    Where a row is in several hints, this lets the many that agree outvote the one that does not.
    """
    n = len(support)
    signs = np.repeat([1.0, -1.0], [len(hints.together), len(hints.apart)])
    graph = sparse.csr_array((signs, tuple(np.concatenate(hints).T)), shape=(n, n))
    graph, beliefs = _VOTE * (graph + graph.T), support
    for _ in range(20):
        # Half steps keep two rows from swapping their beliefs for ever.
        beliefs = (beliefs + softmax(np.log(support) + graph @ beliefs, axis=1)) / 2
    return beliefs


def _join(beliefs: np.ndarray, hints: Hints) -> tuple[np.ndarray, np.ndarray]:
    """The block of rows that each row must stay with, and the apart-pairs between blocks.

    The most believable hints are accepted first. So where hints contradict each other, the one
    that is dropped is the one that the rows and the other hints support least.
    """
    pairs = np.concatenate(hints)
    is_together = np.arange(len(pairs)) < len(hints.together)
    shared = np.vecdot(beliefs[pairs[:, 0]], beliefs[pairs[:, 1]])
    blocks, apart = DisjointSet(range(len(beliefs))), []
    rivals: dict[int, set[int]] = defaultdict(set)  # The blocks that a block is kept apart from.
    for at in np.argsort(np.where(is_together, 1 - shared, shared), kind="stable"):
        first, second = (blocks[row] for row in pairs[at].tolist())
        if first == second or second in rivals[first]:
            continue
        if is_together[at]:
            blocks.merge(first, second)
            stays, goes = (first, second) if blocks[first] == first else (second, first)
            for rival in rivals.pop(goes, ()):
                rivals[rival].remove(goes)
                rivals[rival].add(stays)
                rivals[stays].add(rival)
        else:
            rivals[first].add(second)
            rivals[second].add(first)
            apart.append(at)
    roots = [blocks[row] for row in range(len(beliefs))]
    return np.unique(roots, return_inverse=True)[1], pairs[apart]


def _colour(
    costs: np.ndarray, edges: np.ndarray, repeats: np.ndarray, seconds: float
) -> np.ndarray | None:
    """The cheapest of the colourings under which the fewest edges join nodes of one colour.

    An edge counts as often as it `repeats`. The variables are a 0 or 1 for each node and colour,
    and then for each edge that is given up.
    """
    (n, k), m = costs.shape, len(edges)
    costs = costs - costs.min(axis=1, keepdims=True)
    ends = sparse.csr_array((np.ones(2 * m), (np.arange(m).repeat(2), edges.ravel())), (m, n))
    given_up = sparse.kron(sparse.eye_array(m), np.ones((k, 1)))
    no_clash = sparse.hstack([sparse.kron(ends, sparse.eye_array(k)), -given_up])
    colours = sparse.kron(sparse.eye_array(n), np.ones((1, k)))
    one_colour = sparse.hstack([colours, sparse.csr_array((n, m))])
    # Giving up one edge costs more than the worst colour of every node.
    prices = np.r_[costs.ravel(), repeats * (costs.max(axis=1).sum() + 1)]
    found = milp(
        prices,
        constraints=[LinearConstraint(no_clash, ub=1), LinearConstraint(one_colour, 1, 1)],
        integrality=np.ones(len(prices)),
        bounds=Bounds(0, 1),
        options={"time_limit": max(seconds, 0)},
    )
    return None if found.x is None else found.x[: n * k].reshape(n, k).argmax(axis=1)
