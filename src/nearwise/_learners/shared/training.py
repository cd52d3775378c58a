"""The checked input of a fit: rows, and exactly one kind of supervision."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nearwise._core.checks import is_dask, lazy_array
from nearwise._core.labels import as_column, check_present, encode, looks_continuous, marked
from nearwise._learners.shared.lazy_labels import encode_lazily
from nearwise.constraints._tuples import Tuples

Supervision = Literal["labels", "targets", "constraints"]


@dataclass(frozen=True)
class Training:
    """`X` and `unlabeled` are ndarrays of any real dtype, CSR arrays or Dask arrays: the user's
    own memory, never to be written to. `labels` count from 0, and every number occurs; they
    may be a Dask array if `X` is.
    """

    X: Any
    labels: np.ndarray | None = None
    classes: np.ndarray | None = None
    targets: np.ndarray | None = None
    constraints: Tuples | None = None
    unlabeled: Any = None
    labelled: np.ndarray | None = None  # A mask of the given rows, if some were set aside.


def supervise(
    X: Any, y: Any, constraints: Any, marker: Any, accepted: Collection[Supervision], learner: str
) -> Training:
    """Attach `y` or `constraints` to checked rows, and set aside those that `marker` names."""
    if not accepted:
        return Training(X)
    if y is not None and constraints is not None:
        raise ValueError(f"{learner} got both y and constraints. Pass one of them.")
    if isinstance(y, Tuples) or constraints is not None:
        if "constraints" not in accepted:
            raise ValueError(f"{learner} learns from y, not from tuples. Use SDML or AutoMetric.")
        return Training(X, constraints=_checked(constraints if y is None else y, X.shape[0]))
    if y is None:
        also = ", or constraints=Pairs(...)" if "constraints" in accepted else ""
        raise ValueError(f"{learner} requires y to be passed, but the target y is None{also}.")
    if is_dask(X) and is_dask(y := lazy_array(y)) and marker is None and "targets" not in accepted:
        return _classified(X, *encode_lazily(y, X.shape[0]), learner)
    y = as_column(y, X.shape[0])
    if (skip := marked(y, marker)).all():
        raise ValueError("Every row is marked as unlabelled. Label some rows of two classes.")
    if skip.any():
        data = supervise(X[~skip], y[~skip], None, None, accepted, learner)
        return replace(data, unlabeled=X[skip], labelled=~skip)
    check_present(y)
    if "targets" in accepted and ("labels" not in accepted or looks_continuous(y)):
        return Training(X, targets=_targets(y, learner))
    return _classified(X, *encode(y), learner)


def _classified(X: Any, classes: np.ndarray, labels: Any, learner: str) -> Training:
    n = X.shape[0]
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class ({classes.tolist()[0]!r}), and {learner} needs at least two to "
            "learn what tells them apart."
        )
    if len(classes) == n or (looks_continuous(classes) and len(classes) > n / 2):
        raise ValueError(
            f"y has {len(classes)} values in {n} rows, so it looks like ids or a continuous "
            "target, not like classes. For regression, use MLKR or AutoMetric."
        )
    return Training(X, labels=labels, classes=classes)


def _checked(constraints: Any, n_rows: int) -> Tuples:
    if not isinstance(constraints, Tuples):
        raise TypeError(
            "constraints must be nearwise.Pairs, Triplets or Quadruplets, not "
            f"{type(constraints).__name__}: cross-validation cannot renumber a raw index array, "
            "so it would leak. Use Pairs(similar, dissimilar, n_samples=len(X))."
        )
    constraints._check_rows(n_rows)
    if not (used := constraints.weights > 0).any():
        raise ValueError(
            "There are no constraints with a positive weight. If folds of rows left none, "
            "split the tuples with nearwise.constraints.split_tuples."
        )
    return constraints if used.all() else constraints.select(used)


def _targets(y: np.ndarray, learner: str) -> np.ndarray:
    try:
        targets = y.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{learner} needs numeric targets. For classes, use NCA or LDM.") from None
    check_present(targets)
    if targets.min() == targets.max():
        raise ValueError("y has one value throughout (one class), so there is nothing to learn.")
    return targets
