"""A fitted predictor as a file: its metric, its training rows, its trees and arrays of numbers."""

import glob
import gzip
import io
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.archive import Contents, Format
from nearwise._metric import views
from nearwise._metric.value import Metric, load
from nearwise._objectives.leave_one_out import Kernel
from nearwise._predict.ensemble import Ensemble, with_residuals
from nearwise._predict.labels import LabelScale
from nearwise._predict.probabilities import Probabilities
from nearwise._predict.quantities import ErrorSizes, Quantities, Ranges
from nearwise._predict.smoother import KernelSpace, SampleFit, Smoother
from nearwise._predict.state import Calibration, PredictorState, RowResults
from nearwise._predict.training import Cases, TrainingRows, next_number
from nearwise._predict.trees import BoostedTrees
from nearwise._predict.trend import Trend, TrendColumns, TrendFold
from nearwise._predict.unusual import CellReader
from nearwise.exceptions import StaleFileError
from nearwise.tables._table import Table
from nearwise.tables._target import Target

FILE = Format("predictor", 3, "`nearwise predict --save` or a predictor's save")
_FOLD_ARRAYS = ("intercept", "heights", "effects", "counts", "split_by_value")
# From this many rows, a file holds their coordinates. That adds 16 MB or more, and saves about a
# second for each 100,000 rows whenever it is opened.
_FEWEST_PLACED_ROWS = 25_000


Stamp = tuple[int, int, int]


def stamp_of(path: Path) -> Stamp | None:
    """What changes whenever a file is replaced."""
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def write_unless_stale(
    contents: Contents, path: str | os.PathLike[str], seen: Stamp | None
) -> Stamp | None:
    """Write a file, unless another writer has replaced it since it had the stamp `seen`."""
    from filelock import FileLock

    real = Path(path).resolve()
    with ExitStack() as stack:
        if real.is_file():
            stack.enter_context(FileLock(real.with_name(f".{real.name[:200]}.lock")))
            if seen not in (None, stamp_of(real)):
                raise StaleFileError(
                    f"{os.fspath(path)} was changed by another writer after this copy was read, "
                    "and saving would undo that. Load it again, and repeat the change."
                )
            # A writer that was killed leaves its draft, which may hold rows that are since removed.
            for draft in real.parent.glob(f".{glob.escape(real.name[:40])}.{'[0-9a-f]' * 8}.tmp"):
                draft.unlink(missing_ok=True)
        FILE.write(contents, path)
        return stamp_of(real)


def to_contents(state: PredictorState, metric: Metric, columns: list[str] | None) -> Contents:
    """The file of a predictor that was fitted on these `columns`."""
    rows, smoother, trend = state.rows, state.ensemble.smoother, state.ensemble.trend
    header = {
        "columns": columns,
        "classes": _listed(rows.target.classes, "y"),
        "ids": None if rows.ids.dtype.kind == "i" else _listed(rows.ids, "ids"),
        "next_id": rows.next_id,
        "unit": smoother.space.unit,
        "time_feature": state.ensemble.time_feature,
        "widest_gap": state.widest_gap if np.isfinite(state.widest_gap) else None,
        "trend": None if trend is None else [len(fold.layers) for fold in trend.folds],
    }
    arrays: dict[str, Any] = {"labels": rows.target.values, "weights": rows.weights}
    arrays |= {"groups": rows.groups, "coefficients": smoother.coefficients}
    arrays["ids"] = rows.ids if header["ids"] is None else None
    if sparse.issparse(rows.features):
        arrays |= {name: getattr(rows.features, name) for name in ("data", "indices", "indptr")}
    else:
        arrays["features"] = rows.features
    parts: dict[str, Any] = {"cases": rows.cases, "results": state.results, "scale": state.scale}
    parts |= {"kernel": smoother.space.kernel, "error_sizes": state.error_sizes}
    parts |= {"head": state.usual.head, "ranges": state.usual.ranges}
    parts |= {"later_head": state.later.head, "later_ranges": state.later.ranges}
    if smoother.coefficients is None:
        parts["sample"] = smoother.sample_fit
        if len(rows) >= _FEWEST_PLACED_ROWS and not sparse.issparse(smoother.single_rows):
            arrays["coordinates"] = smoother.single_rows
    for prefix, part in parts.items():
        for name, value in part._asdict().items() if part else ():
            arrays[f"{prefix}.{name}"] = np.asarray(value)
    metric.save(stream := io.BytesIO())
    # A predictor's own metric is mostly zeros, so it packs well.
    files = {"distance.metric.gz": _packed(stream.getvalue())}
    if rows.table is not None:
        rows.table.frame.write_parquet(stream := io.BytesIO())
        files["rows.parquet"] = stream.getvalue()
    if trend is not None:
        _write_trend(trend, arrays, files)
    return Contents(header, {name: a for name, a in arrays.items() if a is not None}, files)


def _write_trend(trend: Trend, arrays: dict[str, Any], files: dict[str, bytes]) -> None:
    columns = trend.columns
    arrays |= {"trend.numbers": columns.numbers, "trend.categories": columns.categories}
    arrays["trend.knots"] = np.concatenate([np.empty(0), *columns.knots])
    arrays["trend.knot_ends"] = columns.knot_ends
    for number, fold in enumerate(trend.folds):
        arrays |= {f"fold{number}.{name}": getattr(fold, name) for name in _FOLD_ARRAYS}
        arrays |= {f"fold{number}.layer{depth}": each for depth, each in enumerate(fold.layers)}
        if fold.trees is not None:
            arrays[f"fold{number}.floors"] = fold.trees.floors
            files[f"fold{number}.trees.gz"] = _packed(fold.trees.text.encode())


def from_contents(contents: Contents) -> PredictorState:
    """The predictor that gave these contents, in a file of any version."""
    metric = load(io.BytesIO(gzip.decompress(contents.files["distance.metric.gz"])))
    if contents.header["version"] == 1:
        contents = _upgraded(contents, metric)
    header, arrays = contents.header, contents.arrays
    rows, results = _read_rows(contents, metric), _part(RowResults, "results", arrays)
    is_quantity = rows.target.regression
    scale = _part(LabelScale, "scale", arrays) if is_quantity else None
    usual, later = (
        Calibration(
            _part(Quantities if is_quantity else Probabilities, f"{when}head", arrays),
            _part(Ranges, f"{when}ranges", arrays) if is_quantity else None,
        )
        for when in ("", "later_")
    )
    trend = None if header["trend"] is None else _read_trend(contents, metric)
    values = results.trend_values[rows.cases.positions] if trend else None
    known = with_residuals(rows.known(rows.outputs(scale)), values)
    space = KernelSpace(metric, float(header["unit"]), _part(Kernel, "kernel", arrays))
    if "coefficients" in arrays:
        smoother = Smoother(known, space, arrays["coefficients"].reshape(known.outputs.shape))
    elif "sample.rows" in arrays:
        fit, placed = _part(SampleFit, "sample", arrays), arrays.get("coordinates")
        placed = None if placed is None else placed.reshape(len(known.weights), -1)
        smoother = Smoother(known, space, saved_fit=fit, saved_rows=placed)
    else:
        smoother = Smoother.solved(known, space)
    return PredictorState(
        rows,
        results,
        Ensemble(smoother, trend, header["time_feature"]),
        scale,
        _part(ErrorSizes, "error_sizes", arrays) if is_quantity else None,
        usual,
        later,
        header["widest_gap"] or np.inf,
    )


def _read_rows(contents: Contents, metric: Metric) -> TrainingRows:
    header, arrays = contents.header, contents.arrays
    target = Target(arrays["labels"], _unlisted(header["classes"]))
    shape = len(target), metric.n_features
    if "features" in arrays:
        features = arrays["features"].reshape(shape)
    else:
        features = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape)
        features.check_format(full_check=True)  # SciPy's loops trust the indices.
    table = _table(contents.files["rows.parquet"]) if "rows.parquet" in contents.files else None
    ids = arrays["ids"] if header["ids"] is None else _unlisted(header["ids"])
    assert ids is not None
    weights, groups, cases = arrays["weights"], arrays.get("groups"), _part(Cases, "cases", arrays)
    return TrainingRows(
        features, table, metric.schema, ids, header["next_id"], target, weights, groups, cases
    )


def _read_trend(contents: Contents, metric: Metric) -> Trend:
    arrays, folds = contents.arrays, []
    knots = np.split(arrays["trend.knots"], arrays["trend.knot_ends"][1:])[:-1]
    columns = TrendColumns(
        views.encoding(metric), arrays["trend.numbers"], knots, arrays["trend.categories"]
    )
    for number, n_layers in enumerate(contents.header["trend"]):
        own: dict[str, Any] = {name: arrays[f"fold{number}.{name}"] for name in _FOLD_ARRAYS}
        layers, trees = [arrays[f"fold{number}.layer{depth}"] for depth in range(n_layers)], None
        if (packed := contents.files.get(f"fold{number}.trees.gz")) is not None:
            trees = BoostedTrees(gzip.decompress(packed).decode(), arrays[f"fold{number}.floors"])
        folds.append(TrendFold(**own, layers=layers, trees=trees))
    return Trend(columns, folds)


def _upgraded(contents: Contents, metric: Metric) -> Contents:
    """A file of version 1 as one of version 2, with no trend and no time. Nothing is refitted."""
    old, cases = contents.arrays, contents.arrays["cases"]
    n, share = len(old["labels"]), float(old["head.blend"])

    def by_row(values: np.ndarray) -> np.ndarray:
        spread = np.zeros(n, values.dtype)
        spread[cases] = values
        return spread

    arrays = {name: array for name, array in old.items() if name != "coefficients"}
    arrays |= {"weights": by_row(old["weights"]), "ids": np.arange(n)}
    arrays |= {"groups": by_row(old["groups"])} if "groups" in old else {}
    arrays |= {"cases.positions": cases, "cases.weights": old["weights"]}
    arrays |= {"cases.originals": np.arange(n), "cases.slips": cases[:0]}
    arrays |= {f"results.{name}": old[name] for name in ("out_of_fold", "doubts")}
    arrays["results.errors"] = by_row(old.get("ranges.errors", np.zeros(len(cases))))
    arrays |= {"results.trend_values": np.empty((n, 0)), "head.blend": np.r_[1 - share, share]}
    if "ranges.scores" in old:
        arrays |= {f"scale.{name}": old[f"head.{name}"] for name in LabelScale._fields}
        blanks = np.zeros(CellReader(metric).blank_flags(np.empty((0, metric.n_features))).shape[1])
        arrays |= {
            f"error_sizes.{k}": np.r_[old[f"ranges.{k}"], blanks] for k in ErrorSizes._fields
        }
        arrays["ranges.growth"] = np.array(0.0)
    arrays |= {f"later_{name}": array for name, array in arrays.items()}
    header = {"trend": None, "time_feature": None, "widest_gap": float(old["familiar.gap"])}
    ids = _unlisted(contents.header["ids"])
    next_id = n if ids is None else next_number(ids)
    return Contents(contents.header | header | {"next_id": next_id}, arrays, contents.files)


def _packed(content: bytes) -> bytes:
    return gzip.compress(content, 1, mtime=0)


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
