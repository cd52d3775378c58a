"""From queries, items and tuples to the contrastive problem that `EmbeddingAdapter` solves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.linalg import dense, principal_axes, unit_rows
from nearwise._core.messages import Message
from nearwise._core.progress import Progress, silent
from nearwise._objectives.contrastive import ContrastiveObjective
from nearwise._objectives.contrastive_batches import Judgements, judgement_batches, label_batches
from nearwise._solvers.result import Solution
from nearwise._solvers.softmax import fit_factor
from nearwise.constraints._convert import as_pairs
from nearwise.constraints._tuples import Pairs, Triplets, Tuples, pair_keys
from nearwise.tables._features import FeatureSpace
from nearwise.tables._names import find_columns
from nearwise.tables._rows import Matrix, as_table
from nearwise.tables._table import Table
from nearwise.tables._text import listed

Relevance = np.ndarray | Judgements
"""What says which rows should find each other: a class for each row, or judgements."""


def joined_rows(queries: Table | Matrix, items: Table | Matrix) -> Table | Matrix:
    """The queries followed by the items, so that one encoding suits both."""
    if (
        isinstance(queries, Table)
        and isinstance(items, Table)
        and not (queries.is_unnamed or items.is_unnamed)
    ):
        return _joined_tables(queries, items)
    top, bottom = _numbers(queries, "queries"), _numbers(items, "items")
    if top.shape[1] != bottom.shape[1]:
        raise ValueError(
            f"queries has {top.shape[1]} features, but items has {bottom.shape[1]}. Embed both "
            "with one model."
        )
    X = np.vstack([top, bottom])
    if isinstance(queries, Table) and not queries.is_unnamed:
        return as_table(dict(zip(queries.columns, X.T, strict=True)))
    return Matrix(X)


def _numbers(rows: Table | Matrix, name: str) -> np.ndarray:
    values = FeatureSpace(rows.shape[1]).read(rows, name)[0]
    return dense(values, values.dtype)


def _joined_tables(queries: Table, items: Table) -> Table:
    import polars as pl

    matches = dict(zip(queries.columns, find_columns(queries.columns, items.columns), strict=True))
    if absent := [name for name, match in matches.items() if match is None]:
        raise ValueError(f"items lacks the columns {listed(absent)}. Give it those of queries.")
    below = pl.DataFrame({name: items.frame[match] for name, match in matches.items() if match})
    try:
        frame = pl.concat([queries.frame, below], how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise ValueError(
            f"The queries and the items hold different things ({str(error).splitlines()[0]}). "
            "Give both as texts, or both as vectors of one model."
        ) from None
    rows = np.concatenate([queries.rows, items.rows])
    return replace(items, frame=frame, rows=rows).with_source(path="")


def judged_pairs(relevant: Any, irrelevant: Any, weights: Any, sizes: tuple[int, int]) -> Pairs:
    """Judgements as pairs among the joined rows."""
    near, far = _stacked(relevant, sizes, "relevant"), _stacked(irrelevant, sizes, "irrelevant")
    if (both := np.isin(pair_keys(far, sum(sizes)), pair_keys(near, sum(sizes)))).any():
        clash = np.asarray(irrelevant)[both][0].tolist()
        raise ValueError(f"{clash} is both relevant and irrelevant. Keep one judgement.")
    return Pairs(near, far, n_samples=sum(sizes), similar_weights=weights)


def _stacked(judgements: Any, sizes: tuple[int, int], name: str) -> np.ndarray:
    """(query, item) numbers as rows of the queries followed by the items."""
    pairs = np.asarray(() if judgements is None else judgements)
    if pairs.size == 0:
        return np.empty((0, 2), np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise ValueError(
            f"{name} must be whole numbers of shape (n, 2): a row of queries, and a row of items. "
            f"Got {pairs.dtype} of shape {pairs.shape}."
        )
    if (outside := ((pairs < 0) | (pairs >= sizes)).any(axis=1)).any():
        raise ValueError(
            f"{name}[{outside.argmax()}] = {pairs[outside][0].tolist()} is out of range: there are "
            f"{sizes[0]} queries and {sizes[1]} items, numbered from 0."
        )
    return pairs.astype(np.int64) + np.array([0, sizes[0]])


def judgements_of(tuples: Tuples, items: np.ndarray | None = None) -> Judgements:
    """Tuples as judgements. Pairs count in both directions, unless `items` are given."""
    n = tuples.n_samples

    def matrix(pairs: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
        distinct = pairs[:, 0] != pairs[:, 1]
        return sparse.csr_array((weights[distinct], tuple(pairs[distinct].T)), (n, n))

    if isinstance(tuples, Triplets):
        near, far = (matrix(tuples.indices[:, [0, end]], tuples.weights) for end in (1, 2))
    else:
        pairs = as_pairs(tuples)
        near = matrix(pairs.similar, pairs.similar_weights)
        far = matrix(pairs.dissimilar, pairs.dissimilar_weights)
        if items is None:
            near, far = near + near.T, far + far.T
    if near.nnz == 0:
        raise ValueError(
            Message("{learner:EmbeddingAdapter} needs similar pairs or relevant items. Add some.")
        )
    return Judgements(near, far, np.arange(n) if items is None else items)


@dataclass(frozen=True)
class LossSettings:
    """The settings of the loss."""

    temperature: float
    cosine: bool
    n_negatives: int
    n_jobs: int | None


class Adaptation:
    """Centred rows in their batches, which are mined once however often the loss is minimised."""

    def __init__(
        self, X: np.ndarray, relevance: Relevance, settings: LossSettings, rng: np.random.Generator
    ) -> None:
        Z = unit_rows(X) if settings.cosine else X
        if isinstance(relevance, Judgements):
            batches = judgement_batches(Z, relevance, settings.n_negatives, rng, settings.n_jobs)
        else:
            batches = label_batches(Z, relevance, settings.n_negatives, rng, settings.n_jobs)
        # Outside the span of the rows there is no gradient, so the map stays the identity.
        self._axes = principal_axes(dense(X))[1] if len(X) < X.shape[1] and X.any() else None
        self._objective = ContrastiveObjective(
            X if self._axes is None else dense(X @ self._axes, np.float32),
            batches,
            temperature=settings.temperature,
            cosine=settings.cosine,
            n_jobs=settings.n_jobs,
        )

    def solve(
        self, regularization: float, max_iter: int, tol: float, progress: Progress = silent
    ) -> Solution:
        """The solution, whose `x` is the whole map L."""
        axes, start = self._axes, np.eye(self._objective.X.shape[1])
        solution = fit_factor(
            self._objective,
            start,
            regularization=regularization,
            max_iter=max_iter,
            tol=tol,
            progress=progress,
        )
        if axes is None:
            return solution
        return replace(solution, x=np.eye(len(axes)) + axes @ (solution.x - start) @ axes.T)


def judged_only(rows: np.ndarray, relevance: Relevance) -> tuple[np.ndarray, Relevance]:
    """The `rows` that some judgement names, and the relevance among just those.

    As negatives, other items would only ever be pushed away from queries, their own included.
    """
    if not isinstance(relevance, Judgements):
        return rows, relevance
    positive, negative = relevance.positive, relevance.negative
    kept = np.unique(np.concatenate([*positive.nonzero(), *negative.nonzero()]))
    positive, negative = positive[kept][:, kept], negative[kept][:, kept]
    return rows[kept], Judgements(positive, negative, np.unique(positive.indices))
