"""Batches for the contrastive loss: anchors with their positives and their hard negatives."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearwise._core.copies import row_hashes
from nearwise._core.nearest import class_members, nearest
from nearwise._objectives.contrastive import Batch

# The anchors of a batch. More give each one more negatives, at a cost that grows alike.
_ANCHORS = 512
# Rows of a class go into batches in groups of about this many. Larger groups give an anchor more
# positives, and a batch fewer classes.
_CLASSMATES = 12
_POOL = 2**14  # Hard negatives come from at most this many rows, so mining is linear in the rows.
_SPARE = 10  # Mined rows beyond those wanted, since some will turn out to be positives.


def label_batches(
    Z: np.ndarray,
    labels: np.ndarray,
    n_negatives: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> list[Batch]:
    """Each row with a classmate is an anchor once, among classmates and near strangers."""
    groups = [
        group
        for rows in class_members(labels)
        if len(rows) > 1
        for group in np.array_split(rng.permutation(rows), -(-len(rows) // _CLASSMATES))
    ]
    pool = _pool(np.arange(len(Z)), rng)
    hard = nearest(Z, Z[pool], n_negatives, exclude=(labels, labels[pool]), n_jobs=n_jobs).indices
    batches = []
    n_batches = -(-sum(map(len, groups)) // _ANCHORS)
    for chosen in np.array_split(rng.permutation(len(groups)), n_batches):
        anchors = np.concatenate([groups[at] for at in chosen])
        mined = hard[anchors]
        candidates = np.union1d(anchors, pool[mined[mined >= 0]])
        own = np.arange(len(anchors)), np.searchsorted(candidates, anchors)
        bias = sparse.coo_array(
            (np.full(len(anchors), -np.inf), own), (len(anchors), len(candidates))
        )
        batches.append(Batch(anchors, candidates, bias, labels=labels))
    return batches


@dataclass(frozen=True)
class Judgements:
    """Weights of (anchor, row) as n × n matrices, and the rows that a search could return."""

    positive: sparse.csr_array
    negative: sparse.csr_array
    items: np.ndarray


def judgement_batches(
    Z: np.ndarray,
    judged: Judgements,
    n_negatives: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> list[Batch]:
    """Each positive judgement is a term once. The batch's other items serve as negatives."""
    # An anchor with only negatives has them pushed away from itself.
    lonely = (np.diff(judged.negative.indptr) > 0) & (np.diff(judged.positive.indptr) == 0)
    usual = judged.positive.data.mean()
    positive = sparse.csr_array(judged.positive + sparse.diags_array(lonely * usual))
    positive.eliminate_zeros()
    anchors = rng.permutation(np.flatnonzero(np.diff(positive.indptr)))
    positive *= len(anchors) / positive.sum()
    stress = judged.negative / (judged.negative.data.mean() if judged.negative.nnz else 1)
    pool = _pool(judged.items, rng)
    # No map can part a query from its copy among the items, which would only swamp the softmax.
    copy_of = np.unique(row_hashes(Z), return_inverse=True)[1]
    hard = _hard_negatives(Z, anchors, positive, pool, copy_of, n_negatives, n_jobs)

    # Cut by the judgements too, so that a row with very many does not swell its batch.
    terms = positive[anchors].tocoo()
    cost = np.cumsum(np.maximum(1 / np.bincount(terms.row)[terms.row], 1 / 4))
    n_batches = int(np.ceil(cost[-1] / _ANCHORS))
    cuts = np.searchsorted(cost, cost[-1] * np.arange(1, n_batches) / n_batches)
    batches = []
    for part in np.split(np.arange(terms.nnz), cuts):
        places, row = np.unique(terms.row[part], return_inverse=True)
        own, mined = anchors[places], hard[places]
        negative = stress[own]
        candidates = np.unique(
            np.concatenate([terms.col[part], negative.indices, mined[mined >= 0]])
        )
        shape, negative = (len(own), len(candidates)), negative[:, candidates].tocoo()
        column = np.searchsorted(candidates, terms.col[part])
        targets = sparse.csr_array((terms.data[part], (row, column)), shape)

        # These are no negatives: the anchor's positives in other batches, their own positives,
        # and the anchor and its copies.
        related = positive[own] + judged.positive[own] @ judged.positive
        hidden = related[:, candidates].toarray() > 0
        hidden |= copy_of[own, None] == copy_of[candidates]
        bias = np.where(hidden, -np.inf, 0)
        bias[negative.coords] = np.log(negative.data)
        bias[row, column] = 0
        batches.append(Batch(own, candidates, sparse.coo_array(bias), positives=targets))
    return batches


def _hard_negatives(
    Z: np.ndarray,
    anchors: np.ndarray,
    positive: sparse.csr_array,
    pool: np.ndarray,
    copy_of: np.ndarray,
    count: int,
    n_jobs: int | None,
) -> np.ndarray:
    """Each anchor's nearest rows but its copies and positives; −1 where there are too few."""
    if count == 0:
        return np.empty((len(anchors), 0), np.int64)
    exclude = copy_of[anchors], copy_of[pool]
    found = nearest(Z[anchors], Z[pool], count + _SPARE, exclude=exclude, n_jobs=n_jobs)
    rows = np.where(found.indices >= 0, pool[found.indices], -1)
    known = positive[anchors[:, None], rows].toarray() > 0
    rows[known] = -1
    return np.take_along_axis(rows, np.argsort(rows < 0, axis=1, kind="stable")[:, :count], axis=1)


def _pool(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= _POOL else np.sort(rng.choice(rows, _POOL, replace=False))
