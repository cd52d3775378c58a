"""Making a learner from flags, and fitting it on some of a data set's rows."""

import ast
import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

import nearwise
from nearwise._cli import console
from nearwise._cli.dataset import Dataset
from nearwise._cli.options import METHOD_HELP, METHODS, Learning
from nearwise._core.checks import check_choice
from nearwise._core.labels import looks_continuous
from nearwise._core.linalg import column_moments
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._metric.views import standardised

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def _euclidean(X: Any, cosine: bool = False) -> Metric:
    return Metric.from_diagonal(np.ones(X.shape[1]), cosine=cosine)


BASELINES: dict[str, Callable[[Any], Metric]] = {
    "euclidean": _euclidean,
    "standardised": standardised,
    "cosine": lambda X: _euclidean(X, cosine=True),
}


class Baseline(MetricLearner):
    """One of `BASELINES`, so that it can be fitted and saved like any method."""

    _supervision = ()

    def __init__(self, distance: str = "standardised") -> None:
        self.distance = distance

    def _learn(self, data: Training) -> Metric:
        check_choice("distance", self.distance, BASELINES)
        return BASELINES[self.distance](data.X)._replace(spread=column_moments(data.X).spread)


def make_learners(methods: Sequence[str], learning: Learning) -> dict[str, Any]:
    """Unfitted learners by name. A flag goes to each that has it, and must reach at least one."""
    learners = {}
    for given in methods:
        if (name := _method(given)) is None:
            raise ValueError(f"There is no method {given!r}. Choose from: {METHOD_HELP}")
        learner = Baseline(name) if name in BASELINES else getattr(nearwise, METHODS[name])()
        learners[name] = learner
        shared = {"random_state": learning.seed, "n_jobs": learning.jobs}
        shared["verbose"] = console.shows_progress()
        learner.set_params(**{k: v for k, v in shared.items() if k in learner.get_params()})
    flags = {"n_components": learning.components, "time_budget": learning.time_budget}
    settings = [(key, value) for key, value in flags.items() if value is not None]
    for key, value in [*settings, *map(_setting, learning.settings or [])]:
        owner, _, parameter = key.rpartition(".")
        chosen = [name for name in learners if not owner or _method(owner) == name]
        if not chosen:
            raise ValueError(f"--set {key}: {owner!r} is not among {', '.join(learners)}.")
        if not (takers := [name for name in chosen if parameter in learners[name].get_params()]):
            known = sorted({p for name in chosen for p in learners[name].get_params(deep=False)})
            raise ValueError(
                f"{parameter} is not a setting of {' or '.join(chosen)}. "
                f"With --set, there are: {', '.join(known)}."
            )
        for name in takers:
            learners[name].set_params(**{parameter: value})
    return learners


def _method(text: str) -> str | None:
    key = text.lower().replace("_", "-").replace("standardized", "standardised")
    if key in BASELINES:
        return key
    return next((name for name, kind in METHODS.items() if key in (name, kind.lower())), None)


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise ValueError(f"--set takes NAME=VALUE, such as alpha=0.1; got {text!r}.")
    key = key.replace("-", "_")
    if value.lower().endswith(".metric"):
        return key, nearwise.load(value)
    try:
        return key, _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        return key, value


def check_suits(name: str, learner: Any, data: Dataset) -> None:
    """Refuse a method that cannot use this kind of supervision, in the command's own terms."""
    accepted = learner._accepted()
    if data.tuples is not None and accepted and "constraints" not in accepted:
        raise ValueError(f"{name} does not learn from pairs or triplets. Use auto, sdml or itml.")
    if data.regression and accepted and "targets" not in accepted:
        raise ValueError(
            f"{name} needs classes, and the label is a quantity. Use auto or mlkr, or --classes."
        )
    if data.labels is not None and not data.regression and accepted == ("targets",):
        raise ValueError(f"{name} needs a quantity as its label. Pass --regression, or use nca.")


def wants_quantity(learners: dict[str, Any]) -> bool | None:
    """True if some learner takes nothing but regression targets."""
    return any(each._accepted() == ("targets",) for each in learners.values()) or None


def baselines(data: Dataset, *, cosine: bool) -> list[str]:
    """The unlearned distances that somebody with this data would otherwise use."""
    return ["euclidean", "standardised", *["cosine"] * (cosine or sparse.issparse(data.source))]


class TableLearner:
    """A recipe and a learner, fitted together. Its X is one column of positions in `data.known`.

    Cross-validation can then slice a table of text, and no fold's medians or categories come
    from the rows on which it is scored.
    """

    def __init__(self, learner: Any, data: Dataset) -> None:
        self.learner, self.data = learner, data

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)  # The default would copy the data for each fold.

    def fit(self, X: np.ndarray, y: Any, groups: Any = None) -> Self:
        """Fit on the rows at these positions, and on the unlabelled rows."""
        data = self.data
        rows, unlabelled = data.known[X[:, 0]], np.setdiff1d(np.arange(len(data.ids)), data.known)
        if isinstance(self.learner, Metric):
            self.metric_: Metric = self.learner._replace(recipe=None)  # The rows are encoded.
            return self
        recipe = data.recipe(np.union1d(rows, unlabelled))
        extra = {"X_unlabeled": data.encode(unlabelled, recipe)} if len(unlabelled) else {}
        if groups is not None and has_fit_parameter(self.learner, "groups"):
            extra["groups"] = groups
        if data.regression and not looks_continuous(y):
            y = y - y.min() + 0.5  # Whole numbers would pass for classes; a shift is harmless.
        self.learner_ = clone(self.learner).fit(data.encode(rows, recipe), y, **extra)
        self.metric_ = self.learner_.metric_._replace(recipe=recipe)
        return self

    def fit_all(self) -> Self:
        """Fit on every row."""
        groups = self.data.groups
        return self.fit(
            positions(self.data), self.data.y, None if groups is None else groups[self.data.known]
        )

    def transform(self, X: np.ndarray) -> Any:
        """The rows at these positions, in the learned space."""
        rows = self.data.encode(self.data.known[X[:, 0]], self.metric_._state.recipe)
        return self.metric_.transform(rows)


def positions(data: Dataset) -> np.ndarray:
    """The X of a `TableLearner`."""
    return np.arange(len(data.known))[:, None]
