"""Reading labels, regression targets and the marker of unlabelled rows."""

from typing import Any

import numpy as np

from nearwise._core import sparse


def as_column(y: Any, n_rows: int | None, name: str = "y") -> np.ndarray:
    """`y` as a 1-D array with one entry a row."""
    if sparse.issparse(y):
        raise ValueError(f"{name} must be a dense column, with one value a row.")
    # NumPy would turn a list of text and numbers into text, and a NaN among them into 'nan'.
    mixed = isinstance(y, list | tuple) and len({isinstance(v, str) for v in y}) > 1
    column = np.asarray(y, dtype=object if mixed else None)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array with one value a row; got shape {column.shape}. If these "
            "are row numbers, wrap them in nearwise.Pairs, Triplets or Quadruplets."
        )
    if n_rows is not None and len(column) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {len(column)}: give one for each.")
    return column


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value.
        return True


def missing(y: np.ndarray) -> np.ndarray:
    """Where `y` is None, NaN or pandas' NA."""
    if y.dtype.kind == "O":
        return np.fromiter(map(_is_missing, y), bool, len(y))
    return np.isnan(y) if y.dtype.kind in "fmM" else np.zeros(len(y), bool)


def marked(y: np.ndarray, marker: Any) -> np.ndarray:
    """Where `y` holds the `unlabeled` marker. NaN stands for every kind of missing value."""
    if marker is None:
        return np.zeros(len(y), bool)
    absent = missing(y)
    if _is_missing(marker):
        return absent
    found = np.zeros(len(y), bool)
    found[~absent] = y[~absent] == marker
    return found


def check_present(y: np.ndarray, name: str = "y") -> None:
    """Raise at the first missing or infinite value."""
    bad = ~np.isfinite(y) if y.dtype.kind == "f" else missing(y)
    if bad.any():
        hint = ", or mark them with unlabeled=float('nan')" if name == "y" else ""
        raise ValueError(
            f"{name} contains NaN, infinity or a missing value at row {bad.argmax()}. "
            f"Drop such rows{hint}."
        )


def encode(y: np.ndarray, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them."""
    check_present(y, name)
    if y.dtype.kind == "i" and len(y) and int(y.max()) - int(low := y.min()) < len(y):
        offsets = y.astype(np.intp) - int(low)  # Counting is many times quicker than sorting.
        present = np.bincount(offsets) > 0
        classes = (np.flatnonzero(present) + int(low)).astype(y.dtype)
        return classes, (np.cumsum(present) - 1)[offsets]
    try:
        return np.unique(y, return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} mixes text and numbers. Convert it to one type.") from None


def looks_continuous(y: np.ndarray) -> bool:
    """Whether `y` holds fractions, which class labels do not."""
    return y.dtype.kind == "f" and bool((y != np.floor(y)).any())
