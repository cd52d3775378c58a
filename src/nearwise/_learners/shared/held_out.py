"""Searches that a fit has not learned from: for the topics that it saw, and for others.

A topic is a class, or a set of queries and items that relevant judgements link together.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearwise._core.nearest import class_members, nearest
from nearwise._learners.shared.adaptation import Relevance
from nearwise._objectives.contrastive_batches import Judgements
from nearwise._objectives.vote import average_precision

# Each fold holds out a third of the topics, and costs a solve for every strength that is tried.
N_FOLDS = 3
# These limits keep the cost of validation fixed, however many rows there are.
_QUERIES_A_TOPIC, _MOST_TRAINING, _MOST_SEARCHES, _DISTRACTORS, _DEPTH = 64, 6000, 1000, 4096, 100
# One in this many of a seen topic's queries is held out, and so is lost to that fold's fit.
_SEEN_SHARE = 5


@dataclass(frozen=True)
class HeldOutSearches:
    """Queries, their topics, and the rows that they search.

    `marks` has a row for each query and a column for each searched row: 1 if that is relevant,
    and −1 if it is to be passed over.
    """

    queries: np.ndarray
    topics: np.ndarray
    searched: np.ndarray
    marks: sparse.csr_array

    def scores(self, Z: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Each query's precision@1 and MAP@R, where `Z` is the queries and then the searched."""
        n = len(self.queries)
        if n == 0:
            return np.empty((0, 2))
        depth = min(np.diff(self.marks.indptr).max(), _DEPTH)
        found = nearest(Z[:n], Z[n:], depth, n_jobs=n_jobs).indices
        marks = self.marks[np.arange(n)[:, None], found].toarray()
        ranks = np.maximum(np.cumsum(marks >= 0, axis=1), 1)
        R = np.minimum((self.marks > 0).sum(axis=1), ranks[:, -1])
        first = ((marks > 0) & (ranks == 1)).any(axis=1)
        return np.column_stack([first, average_precision(marks > 0, ranks, R)])

    @property
    def rows(self) -> np.ndarray:
        """The rows that `scores` needs."""
        return np.concatenate([self.queries, self.searched])


@dataclass(frozen=True)
class TopicFold:
    """The `rows` to learn from, with their `relevance`, and the searches to score the result by.

    `share` scales a strength for all the queries to this fold, and `known` marks the rows that
    it may centre on.
    """

    rows: np.ndarray
    relevance: Relevance
    share: float
    known: np.ndarray
    seen: HeldOutSearches
    unseen: HeldOutSearches


class Topics:
    """Each row's topic as a query and as an item, or −1 where it is not one."""

    def __init__(self, relevance: Relevance) -> None:
        self._relevance = relevance
        if isinstance(relevance, Judgements):
            asks = np.diff(relevance.positive.indptr) > 0
            self._of_query, self._of_item, linked = _linked(relevance.positive, asks)
            self._items = relevance.items
            # Pairs are only a sample of the rows that are alike, so their topic stands for them.
            self._by_topic = linked and len(relevance.items) == len(asks)
        else:
            asks = np.bincount(relevance)[relevance] > 1
            self._of_query = self._of_item = np.where(asks, relevance, -1)
            self._items, self._by_topic = np.arange(len(relevance)), True
        self._queries = np.flatnonzero(asks)
        self.n_queries = len(self._queries)
        self.count = len(np.unique(self._of_query[asks]))

    def folds(self, rng: np.random.Generator) -> list[TopicFold]:
        """Each topic is unseen in one fold. In the others, a few of its queries are held out."""
        members = class_members(self._of_query[self._queries])
        topics = [
            rng.permutation(self._queries[members[at]])[:_QUERIES_A_TOPIC]
            for at in rng.permutation(len(members))
        ]
        items = self._items
        if self._by_topic:
            items = np.concatenate([*topics, np.setdiff1d(items, self._queries)])
        return [self._fold(topics, number, items, rng) for number in range(N_FOLDS)]

    def _fold(
        self, topics: list[np.ndarray], number: int, items: np.ndarray, rng: np.random.Generator
    ) -> TopicFold:
        seen = [rows for at, rows in enumerate(topics) if at % N_FOLDS != number]
        unseen = topics[number::N_FOLDS]
        fewest = 2 if self._by_topic else 1  # A row of a class needs another to learn from.
        training, asked = [], []
        for rows in _first(seen, _MOST_TRAINING):
            n_asked = min(-(-len(rows) // _SEEN_SHARE), max(len(rows) - fewest, 0))
            held = (np.arange(n_asked) + number * n_asked) % len(rows)
            training.append(np.delete(rows, held))
            asked.append(rows[held])
        queries = np.sort(np.concatenate(training))
        left_out = self._of_query[[rows[0] for rows in unseen]]
        new_items = np.isin(self._of_item, left_out)
        share = len(queries) / self.n_queries
        # Seen documents draw queries away from unseen ones, so leaving some out hides harm, which a
        # weaker pull makes up for. Leaving out classes hides none, and so is not counted.
        if self._by_topic:
            share *= len(topics) / len(seen)
        return TopicFold(
            *self._restricted(queries, new_items),
            share=share,
            known=~np.isin(self._of_query, left_out),
            seen=self._searches(asked, ~new_items, items, rng),
            unseen=self._searches(unseen, new_items, items, rng),
        )

    def _restricted(self, queries: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, Relevance]:
        """The rows and the relevance that are left when only these `queries` are known."""
        if not isinstance(judged := self._relevance, Judgements):
            return queries, judged[queries]
        rows = np.arange(len(new))
        asks = np.isin(rows, queries)
        present = asks | (self._of_query < 0)
        # An unseen item stays a negative where it was judged to be one, as real ones are.
        positive = sparse.csr_array(judged.positive * asks[:, None] * (present & ~new))
        negative = sparse.csr_array(judged.negative * asks[:, None] * present)
        positive.eliminate_zeros()
        negative.eliminate_zeros()
        return rows, Judgements(positive, negative, judged.items)

    def _searches(
        self,
        topics: list[np.ndarray],
        wanted: np.ndarray,
        items: np.ndarray,
        rng: np.random.Generator,
    ) -> HeldOutSearches:
        """Searches by these topics' queries, in which only the `wanted` relevant items count."""
        queries = np.concatenate(_first(topics, _MOST_SEARCHES))
        marks = self._relevant(queries, items).tocoo()
        counts = wanted[marks.col] & (marks.col != queries[marks.row])
        others = rng.choice(items, min(len(items), _DISTRACTORS), replace=False)
        if not self._by_topic:  # A query that is also an item would only find itself.
            others = np.setdiff1d(others, queries)
        searched = np.union1d(marks.col, others)
        places = marks.row, np.searchsorted(searched, marks.col)
        signs = sparse.csr_array((np.where(counts, 1, -1), places), (len(queries), len(searched)))
        kept = np.unique(marks.row[counts])
        return HeldOutSearches(queries[kept], self._of_query[queries[kept]], searched, signs[kept])

    def _relevant(self, queries: np.ndarray, items: np.ndarray) -> sparse.csr_array:
        """A row for each query, with an entry in the column of each relevant item."""
        if isinstance(self._relevance, Judgements) and not self._by_topic:
            return self._relevance.positive[queries]
        members = items[self._of_item[items] >= 0]
        shape = self._of_item.max() + 1, len(self._of_item)
        by_topic = sparse.csr_array(
            (np.ones(len(members)), (self._of_item[members], members)), shape
        )
        return by_topic[self._of_query[queries]]


def _linked(positive: sparse.csr_array, asks: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The topics of queries and of items, and whether they are whole sets of linked rows."""
    sets = connected_components(positive, directed=False)[1]
    if np.bincount(sets[asks]).max() <= asks.sum() / 2:
        judged = asks | (positive.sum(axis=0) > 0)
        return np.where(asks, sets, -1), np.where(judged, sets, -1), True
    # Nearly all is linked, so each item is a topic, and a query belongs to its best item.
    return np.where(asks, positive.argmax(axis=1), -1), np.arange(len(asks)), False


def _first(topics: list[np.ndarray], most: int) -> list[np.ndarray]:
    """As many whole topics as have `most` queries between them."""
    return topics[: np.searchsorted(np.cumsum([len(rows) for rows in topics]), most, "right")]
