"""A fitted predictor as a file: its metric, its training rows, and arrays of numbers."""

import gzip
import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.archive import Contents, Format
from nearwise._metric.value import Metric, load
from nearwise._objectives.leave_one_out import Kernel
from nearwise._predict.cells import CellTree
from nearwise._predict.probabilities import Probabilities
from nearwise._predict.quantities import Quantities, Ranges
from nearwise._predict.smoother import Smoother
from nearwise._predict.training import TrainingRows
from nearwise._predict.unusual import Familiar
from nearwise.tables._table import Table
from nearwise.tables._target import Target

FILE = Format("predictor", 1, "`nearwise predict --save` or a predictor's save")


class PredictorState(NamedTuple):
    """Everything that a predictor needs to answer."""

    rows: TrainingRows
    smoother: Smoother
    familiar: Familiar
    head: Any  # Probabilities or Quantities.
    ranges: Any  # Ranges, or None for classes.
    out_of_fold: np.ndarray
    doubts: np.ndarray  # How wrong each row's label looks. From 1 up, it is suspect.


def to_contents(fitted: PredictorState, metric: Metric, header: dict[str, Any]) -> Contents:
    """The file of a predictor, with more JSON values in its `header`."""
    rows, smoother = fitted.rows, fitted.smoother
    arrays: dict[str, Any] = {"labels": rows.target.values, "cases": rows.cases}
    arrays |= {"weights": rows.weights, "groups": rows.groups}
    arrays |= {"out_of_fold": fitted.out_of_fold, "doubts": fitted.doubts}
    arrays["coefficients"] = np.vstack(smoother.coefficients)
    if sparse.issparse(rows.features):
        arrays |= {name: getattr(rows.features, name) for name in ("data", "indices", "indptr")}
    else:
        arrays["features"] = rows.features
    parts: dict[str, Any] = {"kernel": smoother.kernel, "cells": smoother.cells}
    parts |= {"familiar": fitted.familiar, "head": fitted.head, "ranges": fitted.ranges}
    for prefix, part in parts.items():
        for name, value in part._asdict().items() if part else ():
            arrays[f"{prefix}.{name}"] = np.asarray(value)
    metric.save(stream := io.BytesIO())
    # A predictor's own metric is mostly zeros, so it packs well.
    files = {"distance.metric.gz": gzip.compress(stream.getvalue(), 1, mtime=0)}
    if rows.table is not None:
        rows.table.frame.write_parquet(stream := io.BytesIO())
        files["rows.parquet"] = stream.getvalue()
    names = {"classes": _listed(rows.target.classes, "y"), "ids": _listed(rows.ids, "ids")}
    present = {name: array for name, array in arrays.items() if array is not None}
    return Contents(header | names | {"unit": smoother.unit}, present, files)


def from_contents(contents: Contents) -> PredictorState:
    """The predictor that gave these contents."""
    header, arrays = contents.header, contents.arrays
    metric = load(io.BytesIO(gzip.decompress(contents.files["distance.metric.gz"])))
    target = Target(arrays["labels"], _unlisted(header["classes"]))
    shape = len(target), metric.n_features
    if "features" in arrays:
        features = arrays["features"].reshape(shape)
    else:
        features = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape)
        features.check_format(full_check=True)  # SciPy's loops trust the indices.
    table = _table(contents.files["rows.parquet"]) if "rows.parquet" in contents.files else None
    ids, weights, groups = _unlisted(header["ids"]), arrays["weights"], arrays.get("groups")
    rows = TrainingRows(features, table, ids, target, arrays["cases"], weights, groups)

    cells = _part(CellTree, "cells", arrays)
    ends = np.cumsum(cells.sizes())
    descends = (cells.children < 0) | (cells.children > np.arange(len(cells.cuts))[:, None])
    if ends[-1] != len(arrays["coefficients"]) or not descends.all():
        raise ValueError("its cells do not fit its rows")
    coefficients = np.split(arrays["coefficients"], ends[:-1])
    kernel, unit = _part(Kernel, "kernel", arrays), float(header["unit"])
    return PredictorState(
        rows,
        Smoother(rows.known()[0], metric, unit, kernel, cells, coefficients),
        _part(Familiar, "familiar", arrays),
        _part(Quantities if target.regression else Probabilities, "head", arrays),
        _part(Ranges, "ranges", arrays) if target.regression else None,
        arrays["out_of_fold"],
        arrays["doubts"],
    )


def _part(kind: Any, prefix: str, arrays: Mapping[str, np.ndarray]) -> Any:
    values = (arrays[f"{prefix}.{name}"] for name in kind._fields)
    return kind(*(value if value.ndim else value.item() for value in values))


def _table(content: bytes) -> Table:
    import polars as pl

    try:
        frame = pl.read_parquet(io.BytesIO(content))
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"its rows cannot be read: {error}") from None
    return Table(frame, np.arange(frame.height))


def _listed(values: np.ndarray | None, name: str) -> dict[str, Any] | None:
    """Classes or ids as JSON values, with their type."""
    if values is None:
        return None
    cells = (values.astype(str) if values.dtype.kind in "mMS" else values).tolist()
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    if odd := set(map(type, cells)) - {str, int, float, bool}:
        raise ValueError(
            f"{name} holds values of the type {odd.pop().__name__}, which a file cannot keep. "
            "Convert them to text or numbers, and fit again."
        )
    return {"type": values.dtype.str, "values": cells}


def _unlisted(entry: dict[str, Any] | None) -> np.ndarray | None:
    return None if entry is None else np.array(entry["values"], np.dtype(entry["type"]))
