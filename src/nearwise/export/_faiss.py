"""A metric as the transform in front of a FAISS index."""

import os
from typing import Any

import numpy as np

from nearwise._core.atomic import atomic_write
from nearwise._core.checks import Features
from nearwise._core.memory import ensure_fits
from nearwise._core.optional import require
from nearwise._index.matches import as_ids
from nearwise._metric import views
from nearwise._metric.value import Metric, as_metric
from nearwise.export._single import single, transformed_blocks, warn_of_offsets
from nearwise.tables._rows import RowsLike

_WIDEST_SHIFT = 1024  # Past this many columns, a square step would slow each query.


def to_faiss(
    metric: Any,
    X: RowsLike | None = None,
    *,
    ids: Any = None,
    index: Any = "Flat",
    path: str | os.PathLike[str] | None = None,
) -> Any:
    """A ``faiss.IndexPreTransform`` that takes raw rows and searches under the metric.

    Its queries are the columns of a numeric table, without blanks, or else the features that
    `Metric.encode` gives. As always in FAISS, its distances are squared.

    ``faiss.clone_index`` cannot copy the step that a cosine metric needs. Use ``copy.deepcopy``.

    Parameters
    ----------
    metric : Metric or fitted learner
        The distance. It is rounded to float32.
    X : array, DataFrame or sparse matrix of shape (n_samples, n_features), optional
        Rows to add, and to train on if the index needs training.
    ids : sequence of int, optional
        Distinct non-negative ids of those rows.
    index : str or faiss.Index
        What searches the transformed rows: a description for ``faiss.index_factory``, such as
        ``"HNSW32"`` or ``"IVF1024,PQ16"``, or an empty index of ``n_components`` dimensions.
    path : str or path, optional
        Also write it there, for ``faiss.read_index``.
    """
    faiss, metric = require("faiss", "faiss"), as_metric(metric)
    if not metric.linear:
        raise ValueError(
            "FAISS can apply only a linear metric to its queries. Add metric.transform(X) to a "
            "plain FAISS index and transform each query, or learn the metric with linear=True."
        )
    if X is None and ids is not None:
        raise ValueError("ids name the rows of X. Pass X too.")
    inner = _empty_index(faiss, index, metric)
    steps = _transforms(faiss, metric)
    warn_of_offsets(metric, "Subtract a constant from that column, and fit again.")
    if X is not None:
        inner = _filled(faiss, inner, metric, metric.encode(X), ids)
    wrapped = faiss.IndexPreTransform(inner)
    for step in reversed(steps):
        wrapped.prepend_transform(step)
    if path is not None:
        with atomic_write(path) as file:
            faiss.write_index(wrapped, faiss.PyCallbackIOWriter(file.write))
    return wrapped


def _empty_index(faiss: Any, index: Any, metric: Metric) -> Any:
    k = metric.n_components
    if isinstance(index, str):
        try:
            return faiss.index_factory(k, index)
        except RuntimeError as error:
            raise ValueError(
                f"FAISS cannot build {index!r} in {k} dimensions: {_reason(error)}. "
                "Try 'Flat' or 'HNSW32'."
            ) from error
    if not isinstance(index, faiss.Index):
        raise TypeError(f"index must be text or a faiss.Index; got {type(index).__name__}.")
    if index.d != k or index.ntotal:
        raise ValueError(
            f"index must be empty and have the metric's {k} components as dimensions; it has "
            f"{index.ntotal} rows of {index.d}."
        )
    by_angle = metric.cosine and index.metric_type == faiss.METRIC_INNER_PRODUCT
    if index.metric_type != faiss.METRIC_L2 and not by_angle:
        raise ValueError("index must use METRIC_L2. Inner products suit only a cosine metric.")
    return index


def _transforms(faiss: Any, metric: Metric) -> list[Any]:
    k, inputs, encoding = metric.n_components, np.arange(metric.n_features), views.encoding(metric)
    ensure_fits(16 * k * len(inputs), "FAISS's copy of the metric", "Use Metric.truncate first.")
    if encoding is not None and encoding.is_numeric:
        # A query has no blanks, so the features that mark them are zero and need no input.
        inputs = np.array([span.start for span in encoding.spans])
    L, d = metric.components, len(inputs)
    steps, bias = [], None
    if metric.center is not None:
        subtracted = np.zeros(metric.n_features, np.float32)
        if d <= max(k, _WIDEST_SHIFT):
            # Subtracting before the product keeps digits that a bias alone would cancel. It is a
            # linear step, because faiss.clone_index cannot copy a CenteringTransform.
            subtracted[inputs] = metric.center[inputs]
            steps.append(_linear(faiss, np.eye(d, dtype=np.float32), -subtracted[inputs]))
        bias = L @ (subtracted - metric.center)
    steps.append(_linear(faiss, single(L[:, inputs], "The metric's components"), bias))
    if metric.cosine:
        steps.append(faiss.NormalizationTransform(k, 2.0))
    for step in steps:
        step.is_trained = True
    return steps


def _linear(faiss: Any, matrix: np.ndarray, bias: np.ndarray | None) -> Any:
    step = faiss.LinearTransform(matrix.shape[1], matrix.shape[0], bias is not None)
    faiss.copy_array_to_vector(matrix.ravel(), step.A)
    if bias is not None:
        faiss.copy_array_to_vector(bias.astype(np.float32), step.b)
    return step


def _filled(faiss: Any, index: Any, metric: Metric, rows: Features, ids: Any) -> Any:
    n, k = rows.shape[0], metric.n_components
    if ids is not None and ((ids := as_ids(ids, n)).dtype == object or (ids < 0).any()):
        raise ValueError(
            "FAISS takes only non-negative 64-bit integers as ids. Leave ids out, and look up the "
            "row numbers that it returns."
        )
    ensure_fits(12 * n * k, "Filling the index", "Leave X out, and add rows in batches.")
    Z = np.vstack([np.empty((0, k), np.float32), *transformed_blocks(metric, rows)])
    try:
        if not index.is_trained:
            index.train(Z)
    except RuntimeError as error:
        raise ValueError(
            f"FAISS cannot train this index on {n} rows: {_reason(error)}. Pass more rows, or use "
            "'Flat' or 'HNSW32'."
        ) from error
    try:
        if ids is None:
            index.add(Z)
        else:
            index.add_with_ids(Z, ids)
    except RuntimeError as error:
        if ids is None:
            raise ValueError(f"FAISS refuses the rows: {_reason(error)}. Try with ids.") from error
        # Only some kinds keep ids themselves. Those must, as a map in front would break removal.
        index = faiss.IndexIDMap2(index)
        index.add_with_ids(Z, ids)
    return index


def _reason(error: RuntimeError) -> str:
    """FAISS's message, without the C++ signature and source line in front."""
    return str(error).rpartition("failed: ")[2].rpartition(".cpp:")[2].lstrip("0123456789: ")
