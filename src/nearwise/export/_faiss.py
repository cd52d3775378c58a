"""A metric as the transform in front of a FAISS index."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.atomic import atomic_write
from nearwise._core.checks import Features
from nearwise._core.linalg import dense
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._core.optional import require
from nearwise._core.sphere import with_pole
from nearwise._index.matches import as_ids
from nearwise._metric import views
from nearwise._metric.value import Metric, as_metric, revised
from nearwise.export._float32 import (
    blocks,
    check_offsets,
    check_rounding,
    single,
    transformed_blocks,
)
from nearwise.tables._rows import RowsLike
from nearwise.tables._text import listed
from nearwise.tables.kinds.number import Number

_WIDEST_SHIFT = 1024  # Past this many columns, a square step would slow each query.
# FAISS expands each squared distance into products, which cancel if the rows lie this many times
# their spread from zero. Such rows are centred first, which costs each query one more step.
_FARTHEST_OFFSET = 3
_USE_TRANSFORMED = Message("Export with {transformed=True}, and query by metric.transform(rows).")


def to_faiss(
    metric: Any,
    X: RowsLike | None = None,
    *,
    ids: Any = None,
    index: Any = "Flat",
    path: str | os.PathLike[str] | None = None,
    transformed: bool = False,
) -> Any:
    """A ``faiss.IndexPreTransform`` that takes raw rows and searches under the metric.

    Its queries are the columns of a numeric table, without blanks, or else the features that
    `Metric.encode` gives. As always in FAISS, its distances are squared. An export that would
    find other neighbours than the metric is refused.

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
    transformed : bool
        Make an index whose queries are what `Metric.transform` gives. That suits every metric,
        even one that is not linear, and every column.
    """
    faiss, metric = require("faiss", "faiss"), as_metric(metric)
    if X is None and ids is not None:
        raise ValueError("ids name the rows of X. Pass X too.")
    if transformed:
        X = None if X is None else metric.transform(X)
        metric = Metric.from_diagonal(np.ones(metric.n_components), cosine=metric.cosine)
    if not metric.linear:
        text = "FAISS can apply only a linear metric, as is learned with {linear=True}."
        raise ValueError(Message.joined(Message(text), _USE_TRANSFORMED))
    if (wild := _wild_columns(metric)) and path is not None:
        text = (
            f"The metric compresses wild values in {listed(wild)}, which a FAISS file cannot do to "
            "its queries."
        )
        raise ValueError(Message.joined(text, _USE_TRANSFORMED))
    inner = _empty_index(faiss, index, metric)
    if X is None:
        check_offsets(metric, _USE_TRANSFORMED)
    else:
        rows = metric.encode(X)
        for block in islice(blocks(metric, rows), 1):
            metric = _centred(metric, block)
        inner = _filled(faiss, inner, metric, rows, ids)
    wrapped = (_encoding_first(faiss, metric) if wild else faiss.IndexPreTransform)(inner)
    for step in reversed(_transforms(faiss, metric, inner.d, takes_columns=not wild)):
        wrapped.prepend_transform(step)
    if path is not None:
        with atomic_write(path) as file:
            faiss.write_index(wrapped, faiss.PyCallbackIOWriter(file.write))
    return wrapped


def _wild_columns(metric: Metric) -> list[str]:
    """The columns of a numeric table whose features are not linear in their values."""
    encoding = views.encoding(metric)
    steps = encoding.steps if encoding is not None and encoding.is_numeric else ()
    return [s.name for s in steps if isinstance(s, Number) and np.isfinite(s.limits).any()]


def _encoding_first(faiss: Any, metric: Metric) -> Any:
    """A class of index that encodes rows in Python, since FAISS has only linear steps."""

    def encoding(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, x, *more, **options: method(self, metric.encode(x), *more, **options)

    names = ("train", "add", "add_with_ids", "search", "range_search")
    methods = {name: encoding(getattr(faiss.IndexPreTransform, name)) for name in names}
    return type("EncodingIndex", (faiss.IndexPreTransform,), methods)


def _centred(metric: Metric, rows: Features) -> Metric:
    """The same distance, with a centre if these rows need one. It raises if that cannot help."""
    if metric.center is None and not (metric.cosine or sparse.issparse(rows)):
        Z, middle = views.coordinates(metric, rows), np.median(rows, axis=0)
        spread = np.linalg.norm(np.subtract(*np.percentile(Z, [84, 16], axis=0))) / 2
        if np.linalg.norm(np.median(Z, axis=0)) > _FARTHEST_OFFSET * spread:
            metric = revised(metric, center=middle)
    single(rows.data if sparse.issparse(rows) else rows, "The rows")
    exact, rounded = (dense(views.coordinates(metric, A)) for A in (rows, rows.astype(np.float32)))
    check_rounding(exact, rounded, _USE_TRANSFORMED)
    return metric


def _empty_index(faiss: Any, index: Any, metric: Metric) -> Any:
    k = metric.n_components
    if isinstance(index, str):
        if metric.cosine:
            # One more dimension holds rows of zeros; see `with_pole`. A product quantiser must
            # divide the dimensions, and so may have to do without.
            with suppress(RuntimeError):
                return faiss.index_factory(k + 1, index)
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


def _transforms(faiss: Any, metric: Metric, width: int, *, takes_columns: bool) -> list[Any]:
    """The steps from a query to a row of the index, which has `width` dimensions."""
    k, inputs, encoding = metric.n_components, np.arange(metric.n_features), views.encoding(metric)
    ensure_fits(16 * k * len(inputs), "FAISS's copy of the metric", "Use Metric.truncate first.")
    if takes_columns and encoding is not None and encoding.is_numeric:
        # A query has no blanks, so the features that mark them are zero and need no input.
        inputs = np.array([span.start for span in encoding.spans])
    L, d = metric.components, len(inputs)
    steps, bias, residue = [], np.zeros(k), 0.0
    if metric.center is not None:
        subtracted = np.zeros(metric.n_features, np.float32)
        if d <= max(k, _WIDEST_SHIFT):
            # Subtracting before the product keeps digits that a bias alone would cancel. It is a
            # linear step, because faiss.clone_index cannot copy a CenteringTransform.
            subtracted[inputs] = metric.center[inputs]
            steps.append(_linear(faiss, np.eye(d, dtype=np.float32), -subtracted[inputs]))
        bias = L @ (subtracted - metric.center)
        residue = float(np.linalg.norm(L @ (metric.center.astype(np.float32) - metric.center)))
    matrix = single(L[:, inputs], "The metric's components")
    if width > k:
        # Every query gets a constant in the last dimension, which is negligible beside a real row
        # but far above the rounding left of a row of zeros. Scaling to length one does the rest.
        matrix, bias = np.pad(matrix, ((0, 1), (0, 0))), np.append(bias, max(300 * residue, 1e-15))
    steps.append(_linear(faiss, matrix, bias))
    if metric.cosine:
        steps.append(faiss.NormalizationTransform(width, 2.0))
    for step in steps:
        step.is_trained = True
    return steps


def _linear(faiss: Any, matrix: np.ndarray, bias: np.ndarray) -> Any:
    step = faiss.LinearTransform(matrix.shape[1], matrix.shape[0], True)
    faiss.copy_array_to_vector(matrix.ravel(), step.A)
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
    if index.d > k:
        Z = with_pole(Z)
    elif metric.cosine and index.metric_type == faiss.METRIC_L2 and not Z.any(axis=1).all():
        raise ValueError(
            "Some rows have no direction under this cosine metric, and this index would put them "
            "too near to every query. Leave them out, or use 'Flat' or 'HNSW32'."
        )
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
