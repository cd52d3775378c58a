"""The checked input of a fit: rows, and exactly one kind of supervision."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nearwise._core.checks import Features
from nearwise._core.labels import as_column, encode, looks_continuous
from nearwise._core.messages import LearnerName, Message
from nearwise._core.notes import note
from nearwise.constraints._tuples import Tuples
from nearwise.tables._encoding import Encoded
from nearwise.tables._partitions import lazy_classes
from nearwise.tables._rows import Matrix, Partitions, Rows
from nearwise.tables._target import Target, looks_like_amounts

Supervision = Literal["labels", "targets", "constraints"]


@dataclass(frozen=True)
class Training:
    """`X` and `unlabeled` are ndarrays of any real dtype, CSR arrays or Dask arrays: the user's
    own memory, never to be written to. `labels` count from 0, and every number occurs; they
    may be a Dask array if `X` is.
    """

    X: Features
    labels: np.ndarray | None = None
    classes: np.ndarray | None = None
    targets: np.ndarray | None = None
    constraints: Tuples | None = None
    unlabeled: Features | None = None
    labelled: np.ndarray | None = None  # A mask of the given rows, if some were set aside.
    encoded: Encoded | None = None  # The table and its encoding, if the rows were given as one.
    distributed: bool = False  # Whether `X` is on Dask's workers.
    hashes: np.ndarray | None = None  # Of the rows that are learned from, for the provenance.

    @property
    def supervision(self) -> Literal["classes", "quantity", "tuples"] | None:
        """What there is to learn from, as a provenance records it."""
        if self.labels is not None:
            return "classes"
        return (
            "quantity"
            if self.targets is not None
            else "tuples"
            if self.constraints is not None
            else None
        )

    @property
    def n_given(self) -> int:
        """The rows that were given as X, with those that were set aside."""
        return int(self.X.shape[0] if self.labelled is None else len(self.labelled))


def supervise(
    data: Training,
    y: Any,
    constraints: Any,
    marker: Any,
    accepted: Collection[Supervision],
    learner: str,
) -> Training:
    """Attach `y` or `constraints` to checked rows, and set aside those that `marker` names."""
    if not accepted:
        return data
    n = data.X.shape[0]
    if y is not None and constraints is not None:
        raise ValueError(f"{learner} got both y and constraints. Pass one of them.")
    if isinstance(y, Tuples) or constraints is not None:
        if "constraints" not in accepted:
            text = (
                "{name} learns from y, not from tuples. Use {learner:SDML} or {learner:AutoMetric}."
            )
            raise ValueError(Message(text, name=LearnerName(learner)))
        return replace(data, constraints=_checked(constraints if y is None else y, n))
    if y is None:
        also = ", or constraints=Pairs(...)" if "constraints" in accepted else ""
        raise ValueError(f"{learner} requires y to be passed, but the target y is None{also}.")
    can_stay_lazy = data.distributed and marker is None and "targets" not in accepted
    if can_stay_lazy and (lazy := lazy_classes(y, n)):
        return _classified(data, *lazy, learner)
    target = target_of(
        y,
        Partitions(array=data.X) if data.distributed else Matrix(data.X),
        marker,
        accepted,
        learner,
    )
    assert target is not None
    if not (known := target.known).all():
        data = replace(data, X=data.X[known], unlabeled=data.X[~known], labelled=known)
        target = target[known]
    if target.classes is None:
        if target.values.min() == target.values.max():
            raise ValueError("y has one value throughout (one class): there is nothing to learn.")
        return replace(data, targets=target.values)
    # Some of a target's classes may have no row among these.
    present, labels = encode(target.values)
    return _classified(data, target.classes[present], labels, learner)


def target_of(
    y: Any, rows: Rows, marker: Any, accepted: Collection[Supervision], learner: str
) -> Target | None:
    """`y` as the classes or the quantity that a learner takes it for. Tuples are neither."""
    if y is None or isinstance(y, Tuples) or not accepted:
        return None
    if isinstance(y, Target):
        as_column(y.values, len(rows))
        if y.regression and "targets" not in accepted:
            text = (
                "{name} needs classes, and the label is a quantity. Use {learner:AutoMetric} or "
                "{learner:MLKR}, or read it with {regression=False}."
            )
            raise ValueError(Message(text, name=LearnerName(learner)))
        if not y.regression and "labels" not in accepted:
            text = (
                "{name} needs a quantity as its label. Use {learner:NCA}, or read it with "
                "{regression=True}."
            )
            raise ValueError(Message(text, name=LearnerName(learner)))
        return y
    column = as_column(y, len(rows))
    if "targets" in accepted:
        regression = None if "labels" in accepted else True
        return Target.of(y, regression=regression, unlabeled=marker, rows=rows)
    target = Target.of(column, regression=False, unlabeled=marker)
    if looks_like_amounts(column[target.known]):
        text = (
            "y looks like a quantity, but {name} takes each of its values as a class. For a "
            'quantity, use {learner:AutoMetric} with {goal="regression"}, or {learner:MLKR}.'
        )
        note(Message(text, name=LearnerName(learner)))
    return target


def _classified(data: Training, classes: np.ndarray, labels: Any, learner: str) -> Training:
    n = data.X.shape[0]
    if len(classes) < 2:
        text = (
            "y has only one class ({only!r}), and {name} needs at least two to learn what tells "
            "them apart."
        )
        raise ValueError(Message(text, only=classes.tolist()[0], name=LearnerName(learner)))
    if len(classes) == n or (looks_continuous(classes) and len(classes) > n / 2):
        text = (
            "y has {count} values in {n} rows, so it looks like ids or a continuous target, not "
            "like classes. For regression, use {learner:MLKR} or {learner:AutoMetric}."
        )
        raise ValueError(Message(text, count=len(classes), n=n))
    return replace(data, labels=labels, classes=classes)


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
