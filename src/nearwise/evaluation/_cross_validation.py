"""Scores of a learner that is fitted afresh inside each fold."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.utils.validation import has_fit_parameter

from nearwise._core.checks import as_matrix, check_choice, check_number
from nearwise._core.labels import as_column, looks_continuous
from nearwise._core.nearest import neighbor_means
from nearwise._core.notes import collected, note
from nearwise._core.progress import reporter
from nearwise._core.sphere import with_pole
from nearwise._learners.shared.base import MetricLearner
from nearwise._metric.value import Metric
from nearwise._objectives.scores import tuple_score
from nearwise.constraints._tuples import Pairs, Tuples
from nearwise.evaluation._baselines import unlearned_distances
from nearwise.evaluation._leaks import folds_with_copies, warn_of_leaks
from nearwise.evaluation._retrieval import Ranking
from nearwise.evaluation._splits import Split, fair_split, make_splits
from nearwise.evaluation._ties import vote_accuracy
from nearwise.tables._frames import as_table, is_table, row_indexable
from nearwise.tables._target import Target, looks_like_amounts

Judge = Callable[[Any, Any, Any, Any], tuple[dict[str, float], np.ndarray]]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Scores on held-out folds.

    Attributes
    ----------
    scores : dict of str to array of shape (n_folds,)
    precision_curves : array of shape (n_folds, k)
        Precision at ranks 1 to k. It has no columns unless `y` held classes.
    fit_seconds : array of shape (n_folds,)
    """

    scores: dict[str, np.ndarray]
    precision_curves: np.ndarray
    fit_seconds: np.ndarray

    @property
    def mean(self) -> dict[str, float]:
        """Each score's mean over the folds."""
        return {name: float(values.mean()) for name, values in self.scores.items()}

    @property
    def std(self) -> dict[str, float]:
        """Each score's sample standard deviation over the folds; 0 for a single fold."""
        ddof = min(1, len(self.fit_seconds) - 1)
        return {name: float(values.std(ddof=ddof)) for name, values in self.scores.items()}

    def __repr__(self) -> str:
        return "\n".join(f"{n:<18}{m:.3f} ± {self.std[n]:.3f}" for n, m in self.mean.items())


def cross_validate(
    learner: Any,
    X: Any,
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
        Any scikit-learn transformer. A `Metric` is used as it is; None is Euclidean distance.
    X : array, DataFrame or sparse matrix
    y : labels, regression targets, Pairs, Triplets or Quadruplets
    cv : int, splitter, or iterable of (train, test) rows
        A number gives shuffled folds, stratified by class.
    groups : array of shape (n_samples,), optional
        A group's rows are never on both sides. It also goes to a learner whose ``fit`` takes it.
        By default, a labelled row and its copies stay together.
    split : {"rows", "tuples", "auto"}
        For tuples. "rows" drops those that span both sides, and measures new rows. "tuples" keeps
        them all, and measures new judgements about known rows. "auto" is "rows" unless that would
        leave too few tuples to test.
    regression : bool, optional
        Whether `y` is a quantity. By default it is if it holds fractions.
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
    X: Any,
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
    X = X if hasattr(X, "shape") else row_indexable(X)
    n = X.shape[0]
    groups = None if groups is None else as_column(groups, n, "groups")
    judge: Judge = _judge_tuples
    if isinstance(y, Tuples):
        y._check_rows(n)
    else:
        y = y if isinstance(y, Target) else _target(as_column(y, n), regression)
        as_column(y.values, n)
        judge = _target_judge(n_neighbors, n_jobs)
        if not y.regression:
            judge = _label_judge(n_neighbors, k, n_jobs)
            if len(np.unique(y.values[y.known])) < 2:
                raise ValueError("y has only one class, and neighbour scores need at least two.")
        if groups is None and is_table(X):
            warn_of_leaks(as_table(X), y)
    if split == "auto":
        split = fair_split(y, cv, groups)
    if groups is None and isinstance(y, Target):
        cv = folds_with_copies(X, y, cv, random_state)
    splits = make_splits(y, cv, groups, split, random_state)
    results, failed = {}, 0
    if baselines:
        rows, unlearned = unlearned_distances(learners, X)
        results = {
            k: _evaluate(b, rows, splits, groups, judge, False) for k, b in unlearned.items()
        }
    for name, learner in learners.items():
        try:
            results[name] = _evaluate(learner, X, splits, groups, judge, verbose and name)
        except (ValueError, MemoryError) as error:
            failed += 1
            if not skip_failures or failed == len(learners):
                raise
            note(f"{name} is left out, because it failed: {error}")
    return results


def _target(y: np.ndarray, regression: bool | None) -> Target:
    if regression is None:
        regression = looks_continuous(y)
        if not regression and looks_like_amounts(y):
            note(
                "y holds whole numbers that look like amounts, but each is scored as a class. "
                "For a quantity, pass regression=True."
            )
    return Target.of(y, regression=regression)


def _evaluate(
    learner: Any, X: Any, splits: list[Split], groups: Any, judge: Judge, name: Any
) -> Evaluation:
    rows, progress = row_indexable(X), reporter(bool(name), name)
    scores: list[dict[str, float]] = []
    curves, seconds = [], []
    for train, y_train, test, y_test in splits:
        started = time.perf_counter()
        with collected() as notes:
            model = _fitted(
                learner, rows[train], y_train, None if groups is None else groups[train]
            )
        seconds.append(time.perf_counter() - started)
        # Every fold would say much the same, so the first speaks for all. Its routine counts of
        # cells are left out, since they would be taken for those of the whole table.
        for told in notes if not scores else ():
            if not (told.routine and told.cells):
                note(told)
        if isinstance(y_train, Target):
            train = train[y_train.known]
            y_train, y_test = y_train.values[y_train.known], y_test.values
        with collected():  # A fold's test rows often have a category that its training rows lack.
            Z_train, Z_test = (
                as_matrix(rows[side] if model is None else model.transform(rows[side]))
                for side in (train, test)
            )
        if isinstance(metric := getattr(model, "metric_", model), Metric) and metric.cosine:
            Z_train, Z_test = with_pole(Z_train), with_pole(Z_test)
        fold, curve = judge(Z_train, y_train, Z_test, y_test)
        scores.append(fold)
        curves.append(curve)
        progress(len(scores), 1 - next(iter(fold.values())))
    depth = min(map(len, curves))
    return Evaluation(
        {score: np.array([fold[score] for fold in scores]) for score in scores[0]},
        np.array([curve[:depth] for curve in curves]),
        np.array(seconds),
    )


def _fitted(learner: Any, X: Any, y: Any, groups: Any) -> Any:
    if learner is None or isinstance(learner, Metric):
        return learner
    # Other estimators, and those that learn from the other kind of label, judge y for themselves.
    if isinstance(y, Target) and not (isinstance(learner, MetricLearner) and learner._takes(y)):
        y = np.asarray(y)
    extra = (
        {"groups": groups} if groups is not None and has_fit_parameter(learner, "groups") else {}
    )
    return clone(learner).fit(X, y, **extra)


def _judge_tuples(
    Z_train: Any, train: Any, Z_test: Any, test: Any
) -> tuple[dict[str, float], np.ndarray]:
    name = "pair_auc" if isinstance(test, Pairs) else "tuple_accuracy"
    return {name: tuple_score(Z_test, test)}, np.empty(0)


def _target_judge(n_neighbors: int, n_jobs: int | None) -> Judge:
    def judge(Z_train: Any, y_train: Any, Z_test: Any, y_test: Any) -> Any:
        predicted = neighbor_means(Z_test, Z_train, y_train, n_neighbors, n_jobs=n_jobs)
        return {"knn_r2": r2_score(y_test, predicted)}, np.empty(0)

    return judge


def _label_judge(n_neighbors: int, k: int, n_jobs: int | None) -> Judge:
    from nearwise._index.kernel import KernelKNNClassifier

    def judge(Z_train: Any, y_train: Any, Z_test: Any, y_test: Any) -> Any:
        ranking = Ranking(Z_test, y_test, Z_train, y_train)
        known, truth = ranking.reference_labels, ranking.labels
        if known.min() == known.max():
            raise ValueError("A fold's training rows hold one class. Use fewer folds or groups.")
        retrieval, curve = ranking.scores(k, n_jobs)
        kernel = KernelKNNClassifier(n_jobs=n_jobs).fit(Z_train, known)
        return {
            "knn_accuracy": vote_accuracy(Z_test, truth, Z_train, known, n_neighbors, n_jobs),
            "kernel_accuracy": np.mean(kernel.predict(Z_test) == truth),
            **retrieval,
            "pair_auc": ranking.pair_auc(),
        }, curve

    return judge
