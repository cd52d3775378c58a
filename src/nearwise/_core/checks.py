"""Checks of arguments and data, with errors that name the cause and the remedy."""

import sys
from collections.abc import Callable, Collection, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from nearwise._core import sparse

Features: TypeAlias = Any
"""A checked matrix: an ndarray, a CSR array or a Dask array. SciPy and Dask ship no types."""

# Sums of the squares of larger values could overflow.
LARGEST_SQUARABLE = 1e150


def is_dask(X: Any) -> bool:
    """Whether `X` is a Dask array, without importing Dask."""
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def lazy_array(X: Any, sizes: Sequence[int] | None = None) -> Any:
    """A Dask DataFrame or Series as a Dask array, since NumPy would gather it. Else `X` itself.

    `sizes` are the partitions' numbers of rows, if they are known.
    """
    if not hasattr(X, "to_dask_array"):
        return X
    dtypes = list(X.dtypes) if X.ndim == 2 else [X.dtype]
    if X.ndim == 2 and all(dtype.kind in "biuf" for dtype in dtypes):
        # Left to itself, pandas would make a Python object of each cell in such a frame.
        if not all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in dtypes):
            X = X.astype(np.float64)
    elif not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        X = X.astype(object)  # Dask would do the same, with a warning.
    return X.to_dask_array(lengths=sizes)


def check_number(
    name: str,
    value: Any,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    integer: bool = False,
    optional: bool = False,
) -> None:
    """Raise unless `value` is a finite number within the bounds, or None if `optional`."""
    if value is None and optional:
        return
    if (
        isinstance(value, Integral if integer else Real)
        and not isinstance(value, bool)
        and np.isfinite(number := float(value))
        and (at_least is None or number >= at_least)
        and (above is None or number > above)
        and (at_most is None or number <= at_most)
        and (below is None or number < below)
    ):
        return
    bounds = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    limits = " and ".join(f"{word} {at}" for word, at in bounds.items() if at is not None)
    wanted = ("a whole number" if integer else "a number") + (f", {limits}" if limits else "")
    raise ValueError(f"{name} must be {wanted}{', or None' if optional else ''}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise unless `value` is one of `choices`."""
    if isinstance(value, np.ndarray) or value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_finite(
    X: Any,
    name: str = "X",
    columns: Sequence[str] | None = None,
    first_row: int = 0,
    largest: float = np.inf,
) -> None:
    """Raise at the first NaN, infinity or value beyond `largest`, naming its row and column."""
    values = X.data if sparse.issparse(X) else X
    if values.dtype.kind != "f":
        return
    # The usual case takes one pass and no mask: a sum of squares is small only if all values are.
    flat = values.ravel("K") if values.flags.forc else values
    with np.errstate(over="ignore", invalid="ignore"):
        total = np.dot(flat, flat) if flat.ndim == 1 else np.einsum("ij,ij->", flat, flat)
    if float(total) ** 0.5 < largest:
        return
    bad = ~(np.abs(values) < np.float64(largest))
    if not bad.any():
        return
    first = int(bad.argmax())
    if sparse.issparse(X):
        row, column = int(np.searchsorted(X.indptr, first, "right")) - 1, int(X.indices[first])
    else:
        row, column = divmod(first, X.shape[1])
    label = "" if columns is None else f" ({str(columns[column])!r})"
    place = f"at row {first_row + row}, column {column}{label}, counting from 0"
    if np.isfinite(value := values.flat[first]):
        raise ValueError(
            f"{name} contains {value:.3g} {place}, which is too large to be squared. Correct it, "
            "or divide the column by a constant."
        )
    raise ValueError(
        f"{name} contains {'NaN' if np.isnan(value) else 'infinity'} {place}. Fill in or drop such "
        "values, or fit on a DataFrame, whose blanks are filled for you."
    )


def column_names(X: Any) -> tuple[str, ...] | None:
    """A table's column names, if it has them and all are text."""
    names = getattr(X, "columns", None)
    if names is None or not all(isinstance(name, str) for name in names):
        return None
    return tuple(names)


def as_matrix(X: Any, name: str = "X", *, finite: bool = True) -> Any:
    """`X` as a real 2-D ndarray or CSR array, keeping its dtype and memory where possible."""
    columns, X = column_names(X), lazy_array(X)
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    elif np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    elif not is_dask(X):
        X = np.asarray(X)
    if X.ndim < 2 and X.dtype.kind in "UO" and X.size and isinstance(X.flat[0], str):
        raise ValueError(
            f"{name} must be 2-D, with one row a sample. Pass texts, paths or rows in a list, "
            "even a single one."
        )
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, with one row a sample; got shape {X.shape}. Reshape your data "
            "with .reshape(1, -1) for one sample, or .reshape(-1, 1) for one feature."
        )
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {name} into real and imaginary parts.")
    if X.dtype.kind not in "fiub" and is_dask(X):
        X = X.map_blocks(partial(_as_numbers, name=name, columns=columns), meta=np.empty((0, 0)))
    elif X.dtype.kind not in "fiub":
        X = _as_numbers(X, name, columns)
    if finite and not is_dask(X):
        check_finite(X, name, columns)
    return X


def _as_numbers(X: np.ndarray, name: str, columns: Sequence[str] | None) -> np.ndarray:
    if X.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations. Convert them to numbers first.")
    if X.dtype.kind == "O" and (pandas := sys.modules.get("pandas")):
        X = np.where(pandas.isna(X), np.nan, X)
    try:
        return X.astype(np.float64)
    except (ValueError, TypeError):
        for (row, column), value in np.ndenumerate(X):
            try:
                float(value)
            except (ValueError, TypeError) as error:
                label = "" if columns is None else f" ({columns[column]!r})"
                raise type(error)(
                    f"{name} is not numeric at row {row}, column {column}{label}: {error}. "
                    "To learn from categories or dates, pass the rows as a DataFrame."
                ) from None
        raise


def listed(names: Collection[Any], most: int = 5, quote: Callable[[Any], str] = repr) -> str:
    """The first few of `names`, for a message."""
    shown = ", ".join(map(quote, list(names)[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def check_seed(random_state: Any) -> None:
    """Raise unless `as_generator` can take it."""
    if not isinstance(random_state, np.random.Generator | np.random.RandomState):
        check_number("random_state", random_state, at_least=0, integer=True, optional=True)


def as_generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, None, a Generator, or scikit-learn's RandomState."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    check_seed(random_state)
    return np.random.default_rng(random_state)
