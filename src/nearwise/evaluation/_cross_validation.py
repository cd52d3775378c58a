"""Scores of a learner that is fitted afresh inside each fold."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from nearwise._core.checks import Features, as_matrix, check_choice, check_number
from nearwise._core.labels import as_column, looks_continuous
from nearwise._core.messages import Message
from nearwise._core.nearest import neighbor_means
from nearwise._core.notes import collected, inform, note
from nearwise._core.progress import reporter
from nearwise._core.sphere import with_pole
from nearwise._core.statistics import r_squared
from nearwise._index.kernel import KernelKNNClassifier
from nearwise._learners.baseline import Baseline
from nearwise._learners.shared.base import MetricLearner
from nearwise._metric.value import Metric
from nearwise._objectives.scores import tuple_score
from nearwise.constraints._tuples import Pairs, Tuples
from nearwise.evaluation._relearning import fair_test
from nearwise.evaluation._retrieval import Ranking
from nearwise.evaluation._splits import Holdout, Split, notes_of_fit
from nearwise.evaluation._ties import vote_accuracy
from nearwise.tables._rows import Matrix, RowsLike, as_table, in_memory, subset
from nearwise.tables._table import Table
from nearwise.tables._target import Target, looks_like_amounts


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Scores on held-out folds.

    Attributes
    ----------
    scores : dict of str to array of shape (n_folds,)
    precision_curves : array of shape (n_folds, k)
        Precision at ranks 1 to k. It has no columns unless `y` held classes.
    fit_seconds : array of shape (n_folds,)
    group_column : str or None
        A column whose recurring values could leak, such as a patient's id. If there is one, the
        `scores` are for new patients.
    known_groups : Evaluation or None
        Beside those, the scores for new rows of known patients.
    is_held_out : bool
        False for a `Metric` that may have seen the test rows' labels.
    """

    scores: dict[str, np.ndarray]
    precision_curves: np.ndarray
    fit_seconds: np.ndarray
    group_column: str | None = None
    known_groups: Evaluation | None = None
    is_held_out: bool = True

    @property
    def mean(self) -> dict[str, float]:
        """Each score's mean over the folds."""
        return {name: float(values.mean()) for name, values in self.scores.items()}

    @property
    def std(self) -> dict[str, float]:
        """Each score's sample standard deviation over the folds; 0 for a single fold."""
        ddof = min(1, len(self.fit_seconds) - 1)
        return {name: float(values.std(ddof=ddof)) for name, values in self.scores.items()}

    @property
    def median_seconds(self) -> float:
        """The time of a typical fit. The first is often far slower, since it compiles."""
        return float(np.median(self.fit_seconds))

    def __repr__(self) -> str:
        columns = [self] if self.known_groups is None else [self, self.known_groups]
        lines = [
            [name, *(f"{each.mean[name]:.3f} ± {each.std[name]:.3f}" for each in columns)]
            for name in self.scores
        ]
        if self.known_groups is not None:
            lines.insert(0, [str(self.group_column), "new", "known"])
        return "\n".join(" ".join(f"{cell:<17}" for cell in line).rstrip() for line in lines)


def cross_validate(
    learner: Any,
    X: RowsLike,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    split: str = "rows",
    regression: bool | None = None,
    n_neighbors: int = 3,
    k: int = 10,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Evaluation:
    """Fit `learner` on each fold's training side, and score the other side in its space.

    Parameters
    ----------
    learner : transformer, Metric or None
        Any scikit-learn transformer. None is Euclidean distance. A `Metric` is tested on the rows
        that it did not learn from or, if those are too few, is learned again in each fold.
    X : array, DataFrame or sparse matrix
    y : labels, regression targets, Pairs, Triplets or Quadruplets
    cv : int, splitter, or iterable of (train, test) rows
        A number gives shuffled folds, stratified by class.
    groups : array of shape (n_samples,), optional
        A group's rows are never on both sides. It also goes to a learner whose ``fit`` takes it.
        By default, a labelled row stays with its copies, and with the rows of any group that
        could leak its label: see `Evaluation`.
    split : {"rows", "tuples", "auto"}
        For tuples. "rows" drops those that span both sides, and measures new rows. "tuples" keeps
        them all, and measures new judgements about known rows. "auto" is "rows" unless that would
        leave too few tuples to test.
    regression : bool, optional
        Whether `y` is a quantity. By default it is if it holds fractions or looks like amounts.
    n_neighbors : int
        Voters in ``knn_accuracy`` and ``knn_r2``.
    k : int
        The depth of the ranking scores and of the precision curve.
    """
    return compare(
        {"cross_validate": learner},
        X,
        y,
        cv=cv,
        groups=groups,
        split=split,
        regression=regression,
        n_neighbors=n_neighbors,
        k=k,
        random_state=random_state,
        n_jobs=n_jobs,
        verbose=verbose,
    )["cross_validate"]


def compare(
    learners: Mapping[str, Any],
    X: RowsLike,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    split: str = "rows",
    regression: bool | None = None,
    n_neighbors: int = 3,
    k: int = 10,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
    baselines: bool = False,
    skip_failures: bool = False,
) -> dict[str, Evaluation]:
    """`cross_validate` for each named learner, on the same folds.

    With `baselines`, the unlearned distances come first: "euclidean", "standardised" and, for
    sparse rows and embeddings, "cosine". With `skip_failures`, a learner that refuses the data is
    left out with a warning, as long as another one succeeds.
    """
    check_choice("split", split, ("rows", "tuples", "auto"))
    check_number("n_neighbors", n_neighbors, at_least=1, integer=True)
    check_number("k", k, at_least=1, integer=True)
    rows: Table | Matrix
    try:
        rows = in_memory(X)
    except ValueError:  # An array of objects is no matrix, but a pipeline may know how to read it.
        rows = as_table(X)
    if isinstance(y, Tuples):
        y._check_rows(len(rows))
    else:
        y = y if isinstance(y, Target) else _target(y, rows, regression, learners)
        as_column(y.values, len(rows))
        if not y.regression and len(np.unique(y.values[y.known])) < 2:
            raise ValueError("y has only one class, and neighbour scores need at least two.")
    holdout = Holdout.of(rows, y, cv, groups, random_state, split)
    learners, held_out = dict(learners), dict.fromkeys(learners, True)
    for name, learner in learners.items():
        if isinstance(learner, Metric):
            learners[name], holdout, held_out[name] = fair_test(learner, rows, y, holdout)
    validation = _CrossValidation(holdout, n_neighbors, k, n_jobs)
    results, n_failed = _baselines(learners, rows, validation) if baselines else {}, 0
    for name, learner in learners.items():
        # A scikit-learn pipeline may pick columns by name, so it gets the user's own kind of frame.
        own = rows if isinstance(learner, MetricLearner | Metric) else X
        try:
            result = validation.of(learner, own, name if verbose else "")
            results[name] = replace(result, is_held_out=held_out[name])
        except (ValueError, MemoryError) as error:
            n_failed += 1
            if not skip_failures or n_failed == len(learners):
                raise
            text = "{name} is left out, because it failed: {cause}"
            note(Message(text, name=name, cause=Message.of(error)))
    return results


def _target(
    y: Any, rows: Table | Matrix, regression: bool | None, learners: Mapping[str, Any]
) -> Target:
    """The labels, as a quantity if the caller, a learner or the numbers themselves say so."""
    name, y = str(getattr(y, "name", "")), as_column(y, len(rows))
    goals = {getattr(each, "goal", "auto") for each in learners.values()} - {"auto"}
    if any(getattr(each, "_supervision", ()) == ("targets",) for each in learners.values()):
        goals.add("regression")
    if regression is None:
        regression = goals == {"regression"} if goals else looks_continuous(y)
        if not goals and not regression and (regression := looks_like_amounts(y, name, rows)):
            text = "y holds whole numbers that look like amounts, so it is scored as a quantity."
            inform(Message(text + " For classes, pass {regression=False}."))
    return Target.of(y, regression=regression)


@dataclass(frozen=True)
class _CrossValidation:
    """The folds and the settings that all learners of a comparison are scored with."""

    holdout: Holdout
    n_neighbors: int
    k: int
    n_jobs: int | None

    def of(self, learner: Any, X: RowsLike, title: str = "", *, leads: bool = True) -> Evaluation:
        """One learner's scores. With a `title`, progress is shown under it."""
        progress = reporter(bool(title), title)
        scores, curves, seconds = [], [], []
        for number, split in enumerate(self.holdout.splits):
            started = time.perf_counter()
            with notes_of_fit(leads and number == 0):
                model = self._fitted(learner, X, split)
            seconds.append(time.perf_counter() - started)
            # Rows without a label may be learned from, but cannot vote.
            voters = split.y_train.known if isinstance(split.y_train, Target) else slice(None)
            Z_train, Z_test = (
                _coordinates(model, X, at) for at in (split.train[voters], split.test)
            )
            fold, curve = self._scores(Z_train, Z_test, split)
            scores.append(fold)
            curves.append(curve)
            progress(number + 1, 1 - next(iter(fold.values())))
        # A small fold has fewer than k rows to rank.
        depth, known_groups = min(map(len, curves)), None
        if (holdout := self.holdout.known_groups) is not None:
            known_groups = replace(self, holdout=holdout).of(learner, X, title, leads=False)
        return Evaluation(
            {score: np.array([fold[score] for fold in scores]) for score in scores[0]},
            np.array([curve[:depth] for curve in curves]),
            np.array(seconds),
            self.holdout.group_column,
            known_groups,
        )

    def _fitted(self, learner: Any, X: RowsLike, split: Split) -> Any:
        if learner is None or isinstance(learner, Metric):
            return learner
        y, extra = split.y_train, {}
        # Other estimators, and learners of the other kind of label, judge y for themselves.
        if isinstance(y, Target) and not _takes(learner, y):
            y = np.asarray(y)
        if (groups := self.holdout.groups) is not None and has_fit_parameter(learner, "groups"):
            extra = {"groups": groups[split.train]}
        return clone(learner).fit(subset(X, split.train), y, **extra)

    def _scores(
        self, Z_train: Features, Z_test: Features, split: Split
    ) -> tuple[dict[str, float], np.ndarray]:
        """A fold's scores, the main one first, and its precision curve if it has classes."""
        if isinstance(split.y_test, Tuples):
            name = "pair_auc" if isinstance(split.y_test, Pairs) else "tuple_accuracy"
            return {name: tuple_score(Z_test, split.y_test)}, np.empty(0)
        known, truth = split.y_train.values[split.y_train.known], split.y_test.values
        if split.y_test.regression:
            predicted = neighbor_means(Z_test, Z_train, known, self.n_neighbors, n_jobs=self.n_jobs)
            return {"knn_r2": r_squared(truth, predicted)}, np.empty(0)
        if known.min() == known.max():
            raise ValueError("A fold's training rows hold one class. Use fewer folds or groups.")
        ranking = Ranking(Z_test, truth, Z_train, known)
        retrieval, curve = ranking.scores(self.k, self.n_jobs)
        votes = vote_accuracy(Z_test, truth, Z_train, known, self.n_neighbors, self.n_jobs)
        kernel = KernelKNNClassifier(n_jobs=self.n_jobs).fit(Z_train, known).predict(Z_test)
        scores = {"knn_accuracy": votes, "kernel_accuracy": np.mean(kernel == truth)}
        return scores | retrieval | {"pair_auc": ranking.pair_auc()}, curve


def _takes(learner: Any, y: Target) -> bool:
    is_predictor = hasattr(learner, "predict_columns")
    return learner._takes(y) if isinstance(learner, MetricLearner) else is_predictor


def _coordinates(model: Any, X: RowsLike, positions: np.ndarray) -> Features:
    """Some rows, placed so that Euclidean distance among them is the model's distance."""
    rows, metric = subset(X, positions), getattr(model, "metric_", model)
    # A predictor has no `transform`, but its metric has.
    model = metric if isinstance(metric, Metric) else model
    # Test rows often have a category that the fold's training rows lack. That is an effect of
    # splitting them, and no fault of the user's table.
    with collected():
        Z = as_matrix(rows if model is None else model.transform(rows))
    return with_pole(Z) if isinstance(model, Metric) and model.cosine else Z


def _baselines(
    learners: Mapping[str, Any], rows: Table | Matrix, validation: _CrossValidation
) -> dict[str, Evaluation]:
    """The distances that somebody would use without learning, on the columns that learners see."""
    names = ["euclidean", "standardised"]
    is_sparse = isinstance(rows, Matrix) and sparse.issparse(rows.values)
    if is_sparse or any(getattr(each, "cosine", False) for each in learners.values()):
        names.append("cosine")
    first = next(iter(learners.values()), None)
    if isinstance(first, Metric):
        features = first.encode(rows)
        return {name: validation.of(Baseline(name), features) for name in names}
    encoder = getattr(first, "encoder", None)
    return {name: validation.of(Baseline(name, encoder=encoder), rows) for name in names}
