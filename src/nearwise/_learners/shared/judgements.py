"""Queries, items and tuples as the `Judgements` that `EmbeddingAdapter` learns from."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.checks import as_matrix, column_names, is_dask, lazy_array
from nearwise._core.linalg import dense
from nearwise._objectives.contrastive_batches import Judgements
from nearwise.constraints._convert import as_pairs
from nearwise.constraints._tuples import Pairs, Triplets, Tuples, pair_keys
from nearwise.tables._frames import as_table, is_table
from nearwise.tables._names import find_columns
from nearwise.tables._table import Table
from nearwise.tables._text import listed


def joined_rows(queries: Any, items: Any) -> tuple[Any, tuple[int, int]]:
    """The queries followed by the items, so that one encoding suits both; and their numbers."""
    if is_dask(lazy_array(queries)) or is_dask(lazy_array(items)):
        raise ValueError("EmbeddingAdapter needs its rows in memory. Call .compute() on them.")
    if _has_names(queries) and _has_names(items):
        first, second = as_table(queries), as_table(items)
        return _joined_tables(first, second), (len(first), len(second))
    top, bottom = _matrix(queries, "queries"), _matrix(items, "items")
    if top.shape[1] != bottom.shape[1]:
        raise ValueError(
            f"queries has {top.shape[1]} features, but items has {bottom.shape[1]}. Embed both "
            "with one model."
        )
    X: Any = np.vstack([top, bottom])
    if names := column_names(queries):
        X = dict(zip(names, X.T, strict=True))
    return X, (len(top), len(bottom))


def _has_names(X: Any) -> bool:
    return is_table(X) and (not hasattr(X, "iloc") or column_names(X) is not None)


def _matrix(X: Any, name: str) -> np.ndarray:
    rows = as_matrix(X.matrix if isinstance(X, Table) else X, name)
    return dense(rows, rows.dtype)


def _joined_tables(queries: Table, items: Table) -> Table:
    import polars as pl

    twins = dict(zip(queries.columns, find_columns(queries.columns, items.columns), strict=True))
    if absent := [name for name, twin in twins.items() if twin is None]:
        raise ValueError(f"items lacks the columns {listed(absent)}. Give it those of queries.")
    below = pl.DataFrame({name: items.frame[twin] for name, twin in twins.items() if twin})
    try:
        frame = pl.concat([queries.frame, below], how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise ValueError(
            f"The queries and the items hold different things ({str(error).splitlines()[0]}). "
            "Give both as texts, or both as vectors of one model."
        ) from None
    return replace(items, frame=frame, rows=np.concatenate([queries.rows, items.rows])).with_source(
        path=""
    )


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
    """A triplet's anchor, or a query if `items` are given, judges; other pairs go both ways."""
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
        raise ValueError("EmbeddingAdapter needs similar pairs or relevant items. Add some.")
    return Judgements(near, far, np.arange(n) if items is None else items)
