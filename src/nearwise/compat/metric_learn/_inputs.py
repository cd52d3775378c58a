"""Reading points, tuples, labels and renamed parameters in the forms that metric-learn takes."""

import math
import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from nearwise._core.checks import as_generator, as_matrix, check_number
from nearwise._core.labels import as_column, encode
from nearwise._core.linalg import dense
from nearwise.compat.metric_learn.exceptions import PreprocessorError
from nearwise.exceptions import DataWarning

UNSET = "deprecated"  # The default of each old parameter name.

_ENDLESS = 2**31 - 1  # The count that stands for infinity.

Preprocessor = Callable[[Any], Any] | None


class RowLookup:
    """The preprocessor that an array stands for: indices in, its rows out."""

    def __init__(self, X: Any) -> None:
        self.X = X if hasattr(X, "tocsr") else np.asarray(X)

    def __call__(self, indices: Any) -> Any:
        return self.X[indices]


def as_preprocessor(given: Any) -> Preprocessor:
    """A callable from indices to points, or None."""
    if given is None or callable(given):
        return given
    if isinstance(given, str) or not (hasattr(given, "shape") or hasattr(given, "__len__")):
        raise ValueError(
            f"preprocessor must be None, an array of points or a callable; got {given!r}."
        )
    return RowLookup(given.tocsr() if hasattr(given, "tocsr") else given)


def _look_up(preprocessor: Callable[[Any], Any], indices: np.ndarray) -> Any:
    try:
        return preprocessor(indices)
    except Exception as error:
        raise PreprocessorError(error) from error


def _some_rows(X: Any, name: str) -> Any:
    X = as_matrix(X, name)
    if 0 in X.shape:
        raise ValueError(
            f"{name} has {X.shape[0]} sample(s) and {X.shape[1]} feature(s) (shape={X.shape}) "
            "while a minimum of 1 is required."
        )
    return X


def read_points(X: Any, preprocessor: Preprocessor) -> Any:
    """A finite dense or CSR matrix, from points or from their indices."""
    X = X if hasattr(X, "ndim") else np.asarray(X)
    if preprocessor is not None and X.ndim == 1:
        X = _look_up(preprocessor, np.asarray(X))
    return _some_rows(X, "X")


def read_tuples(tuples: Any, size: int, preprocessor: Preprocessor) -> np.ndarray:
    """Finite points of shape (n_tuples, size, n_features), from points or from their indices."""
    tuples = np.asarray(tuples)
    if tuples.ndim != 3 and (tuples.ndim != 2 or preprocessor is None):
        raise ValueError(
            f"Tuples must be a 3D array of shape (n_tuples, {size}, n_features), or a 2D array of "
            f"indices if there is a preprocessor; got shape {tuples.shape}."
        )
    if tuples.shape[1] != size:
        raise ValueError(f"Tuples of {size} points are needed here; got shape {tuples.shape}.")
    columns = [tuples[:, place] for place in range(size)]
    if preprocessor is not None and tuples.ndim == 2:
        columns = [_look_up(preprocessor, indices) for indices in columns]
    named = enumerate(columns)
    return np.stack([dense(_some_rows(X, f"tuples[:, {place}]")) for place, X in named], axis=1)


def distinct(X: np.ndarray, tuples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different points that the tuples of indices use, and the tuples renumbered to them."""
    used = np.zeros(len(X), bool)
    used[tuples] = True
    rows = np.ascontiguousarray(X[used] + 0.0)  # Adding zero makes the bytes of −0 those of 0.
    keys = rows.view(np.dtype((np.void, rows.strides[0]))).ravel()
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], place[np.cumsum(used)[tuples] - 1]


def indexed(tuples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tuples of points as their different points, and tuples of indices to those."""
    n, size, d = tuples.shape
    return distinct(tuples.reshape(-1, d), np.arange(n * size).reshape(n, size))


def class_codes(y: Any, n_rows: int, *, partial: bool = False) -> np.ndarray:
    """Classes numbered from 0. With `partial`, a negative number means unlabelled, and gives −1."""
    if y is None:
        raise ValueError("This learner requires y to be passed, but the target y is None.")
    y = as_column(y, n_rows)
    classes, codes = encode(y)
    if partial and len(classes) and not isinstance(classes[0], str | bytes):
        return np.maximum(codes - np.count_nonzero(classes < 0), -1)
    return codes


def label_problem(codes: np.ndarray) -> str | None:
    """What is wrong, unless there are two classes to tell apart, and two rows that share one."""
    counts = np.bincount(codes[codes >= 0])
    if len(counts) < 2:
        return f"y has {len(counts)} class, and at least two are needed."
    if counts.max() < 2:
        return "Every class has one row, so no two rows are alike. Check the labels."
    return None


def require_classes(codes: np.ndarray) -> None:
    """Raise if there is a `label_problem`."""
    if problem := label_problem(codes):
        raise ValueError(problem)


def generator(random_state: Any) -> np.random.Generator:
    """A generator that, for None, follows ``numpy.random.seed`` as the original does."""
    return as_generator(check_random_state(None) if random_state is None else random_state)


def as_count(name: str, value: Any, at_least: int = 0) -> int:
    """A count, which scripts also write as a float such as ``1e2``. A fraction is rounded up."""
    if isinstance(value, Real) and value == math.inf:
        return _ENDLESS
    check_number(name, value, at_least=at_least)
    return math.ceil(value)


def is_set(old_value: Any) -> bool:
    """Whether a parameter was given under its old name."""
    return not (isinstance(old_value, str) and old_value == UNSET)


def renamed(old_name: str, old_value: Any, new_name: str, new_value: Any) -> Any:
    """The value to use for a parameter that has two names."""
    if not is_set(old_value):
        return new_value
    warnings.warn(f"{old_name} has been renamed to {new_name}.", FutureWarning, stacklevel=4)
    return old_value


def adjusted(message: str) -> None:
    """Say what was changed to make a fit possible."""
    warnings.warn(message, DataWarning, stacklevel=4)
