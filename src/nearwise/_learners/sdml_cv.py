"""SDML with its settings chosen by cross-validation along warm-started paths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks, take_rows
from nearwise._core.checks import as_generator, check_choice, check_number
from nearwise._core.messages import Message
from nearwise._core.progress import silent
from nearwise._learners.shared.sdml_base import BaseSDML, is_full_matrix, sample_rows
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._objectives.scores import tuple_score
from nearwise._objectives.vote import vote_score
from nearwise._solvers.glasso.dense import StoppingRule
from nearwise._solvers.sdml import SDMLSolution, usual_alpha
from nearwise.constraints._folds import row_folds
from nearwise.constraints._split import split_tuples

# More rows tell close settings apart, but each held-out row searches all the others.
_VALIDATION_ROWS = 5000
_VALIDATION_TOL = 1e-3  # Neighbours settle long before the digits do.
# SDML's default, at which the first step of the search is made.
_START_STRENGTH = 0.7


class Setting(NamedTuple):
    """One point of the search. `prior` is a position in the list of priors."""

    pairs: str
    prior: int
    regularization: float
    strength: float
    alpha: float


@dataclass(eq=False, repr=False, kw_only=True)
class SDMLCV(BaseSDML):
    """`SDML`, with its pairs, prior, regularization, strength and alpha cross-validated.

    The search takes three steps: a path of `regularizations` for each kind of pairs and each
    prior; then of `strengths`; then of `alphas`. Each solve starts from the one before. Labels
    are scored by one less the squared error of the true class's share in a kernel vote of the
    nearest training rows. Tuples are scored as in `score`.

    Parameters
    ----------
    n_components : int, optional
        As in `SDML`.
    alphas, regularizations, strengths, pairs, priors : sequences
        The values to try for `SDML`'s parameters of these names.
    cv : int, splitter or iterable of (train, test) rows, default=3
        A count makes stratified folds of at most about 5,000 rows, or folds of the tuples. To
        keep groups apart, pass ``list(GroupKFold().split(X, y, groups))``.
    n_neighbors, scale, shrinkage, cosine, max_features, max_iter, tol
        As in `SDML`.
    random_state : int, Generator or None, default=0
        For the folds and any sample of rows.
    n_jobs : int, optional
        Threads, over folds. None uses as many as BLAS may.
    verbose : bool, default=False
        Report progress on standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
        Refitted on all rows.
    best_params_ : dict
        The chosen settings, as `SDML` takes them.
    best_score_ : float
        Their mean score over the folds, higher being better.
    alpha_ : float
        The chosen alpha.
    alphas_ : ndarray of shape (n_alphas,)
        The last path, from the largest down.
    path_scores_, path_density_ : ndarray of shape (n_alphas, n_folds)
        Along it: the scores, and the share of the interacting pairs of features that M links.
    cv_results_ : dict of lists
        Each setting tried, with "mean_score" and "std_score"; ready for a DataFrame.
    shrinkage_, cosine_, gap_, converged_, n_iter_, history_
        Of the final fit, as in `SDML`.
    """

    alphas: Sequence[float] = (0.4, 0.2, 0.1, 0.03, 0)
    regularizations: Sequence[float] = (10, 2, 0.4, 0.1, 0.02)
    strengths: Sequence[float] = (0, 0.4, 0.7, 0.9)
    pairs: Sequence[str] = ("all", "local")
    priors: Sequence[Any] = ("relevance", "identity")
    cv: Any = 3

    def _learn(self, data: Training) -> Metric:
        stop = self._check_shared()
        alphas = _numbers("alphas", self.alphas, at_least=0)
        regularizations = _numbers("regularizations", self.regularizations, above=0)
        strengths = _numbers("strengths", self.strengths, at_least=0, below=1)
        kinds, priors = _listed("pairs", self.pairs), _listed("priors", self.priors)
        for kind in kinds:
            check_choice("Each of pairs", kind, ("all", "local"))
        kinds = kinds if data.constraints is None else ["all"]
        data = self._normalised(data)
        limit = self._limit(whole=any(map(is_full_matrix, priors)))
        statistics = self._statistics(data, limit)
        quick = StoppingRule(max(stop.tol, _VALIDATION_TOL), stop.max_iter, silent)
        folds = [_PathFold(self, *split, priors, limit, quick) for split in self._splits(data)]
        folds = [fold for fold in folds if fold.usable]
        if not folds:
            raise ValueError(
                Message(
                    "No fold can be both learned from and scored: that takes two classes, or both "
                    "similar and dissimilar pairs, in each part. Use {learner:SDML}."
                )
            )
        tried: dict[Setting, np.ndarray] = {}

        def search(path: list[Setting]) -> Setting:
            for setting in path:
                if setting not in tried:
                    found = map_blocks(methodcaller("score", setting), folds, self.n_jobs)
                    tried[setting] = np.array(found).T
                    stop.progress(len(tried), 1 - max(t[0].mean() for t in tried.values()))
            return max(path, key=lambda setting: tried[setting][0].mean())

        # One parameter is searched at a time, which takes a sum of fits where a grid takes a
        # product.
        start = _closest(strengths, _START_STRENGTH), _closest(alphas, usual_alpha(statistics))
        families = [(kind, prior) for kind in kinds for prior in range(len(priors))]
        best = search(
            [
                Setting(*family, regularization, *start)
                for family in families
                for regularization in regularizations
            ]
        )
        best = search([best._replace(strength=strength) for strength in strengths])
        best = search(path := [best._replace(alpha=alpha) for alpha in alphas])
        self._expose(tried, path, best, priors)

        problem = self._problem(data, statistics, priors[best.prior], best.pairs)
        weights = problem.safe_weights(best.regularization, best.strength, None)
        fit = problem.solve(weights, best.alpha, stop._replace(progress=silent), n_jobs=self.n_jobs)
        self._report(fit, problem.prior)
        return self._metric(fit, problem.statistics, data.X)

    def _splits(self, data: Training) -> list[tuple[Training, Training]]:
        """The training and the held-out part of each fold, in memory."""
        X, labels, tuples = data.X, data.labels, data.constraints
        seed = int(as_generator(self.random_state).integers(2**31))
        if data.distributed and (tuples is not None or not isinstance(self.cv, Integral)):
            raise ValueError(
                Message(
                    "On a Dask array, {learner:SDMLCV} needs labels and a count as cv. "
                    "Use {learner:SDML}."
                )
            )
        if isinstance(self.cv, Integral):
            check_number("cv", self.cv, at_least=2, integer=True)
            if tuples is not None:
                parts = split_tuples(tuples, int(self.cv), random_state=seed)
                return [(Training(X, constraints=a), Training(X, constraints=b)) for a, b in parts]
            X, labels = sample_rows(data, _VALIDATION_ROWS, seed)
            splits = row_folds(len(labels), min(int(self.cv), len(labels)), labels, None, seed)
        elif isinstance(self.cv, str) or not (hasattr(self.cv, "split") or np.iterable(self.cv)):
            raise ValueError(
                f"cv must be a count, a splitter or a list of splits; got {self.cv!r}."
            )
        else:
            splits = self.cv.split(X, labels) if hasattr(self.cv, "split") else self.cv

        def part(rows: np.ndarray) -> Training:
            if tuples is not None:
                return Training(take_rows(X, rows), constraints=tuples[rows])
            return Training(take_rows(X, rows), labels=np.asarray(labels)[rows])

        return [(part(train), part(test)) for train, test in splits]

    def _expose(self, tried: dict, path: list[Setting], best: Setting, priors: list) -> None:
        def named(setting: Setting) -> dict[str, Any]:
            return {**setting._asdict(), "prior": priors[setting.prior]}

        self.best_params_, self.best_score_ = named(best), float(tried[best][0].mean())
        self.alpha_, self.alphas_ = best.alpha, np.array([setting.alpha for setting in path])
        self.path_scores_, self.path_density_ = np.stack([tried[s] for s in path], axis=1)
        self.cv_results_ = {name: [named(s)[name] for s in tried] for name in Setting._fields}
        self.cv_results_["mean_score"] = [float(found[0].mean()) for found in tried.values()]
        self.cv_results_["std_score"] = [float(found[0].std()) for found in tried.values()]


def _listed(name: str, values: Any) -> list[Any]:
    values = [values] if isinstance(values, str) or not np.iterable(values) else list(values)
    if not values:
        raise ValueError(f"{name} is empty. Give at least one value to try.")
    return values


def _numbers(name: str, values: Any, **bounds: Any) -> list[float]:
    """The distinct values, largest first."""
    if not np.iterable(values):
        raise ValueError(f"{name} must be a list of values to try; got {values!r}.")
    for value in (values := _listed(name, values)):
        check_number(f"Each of {name}", value, **bounds)
    return sorted(set(map(float, values)), reverse=True)


def _closest(values: list[float], goal: float) -> float:
    return min(values, key=lambda value: abs(value - goal))


class _PathFold:
    """A fold that keeps its last problem and solution, so that the next setting starts warm."""

    def __init__(
        self,
        learner: BaseSDML,
        train: Training,
        test: Training,
        priors: list,
        limit: int,
        stop: StoppingRule,
    ) -> None:
        self._learner, self._priors, self._stop = learner, priors, stop
        self._train, self._test, self._renumbered = train, test, train
        self._family: tuple | None = None
        self._fit: SDMLSolution | None = None
        if train.labels is not None:  # A class may be missing from the fold.
            self._renumbered = Training(train.X, np.unique(train.labels, return_inverse=True)[1])
        self.usable = False
        if train.labels is not None and np.ptp(train.labels) == 0:
            return
        try:
            self._statistics = learner._statistics(self._renumbered, limit)
            if test.constraints is not None:
                tuple_score(np.zeros((len(test.constraints), 1)), test.constraints)
            self.usable = True
        except MemoryError:
            raise
        except ValueError:  # Too few rows or tuples fell on one side.
            return

    def score(self, setting: Setting) -> tuple[float, float]:
        """The held-out score, and the density of M's interacting block."""
        learner, X = self._learner, self._train.X
        if setting[:2] != self._family:
            prior = self._priors[setting.prior]
            self._problem = learner._problem(
                self._renumbered, self._statistics, prior, setting.pairs
            )
            self._family, self._fit = setting[:2], None
        problem = self._problem
        weights = problem.safe_weights(setting.regularization, setting.strength, None)
        # Dense rows need no Metric, whose sparse matrix can cost more than the solve.
        plain = not (learner.n_components or learner.cosine_ or sparse.issparse(X))
        if plain and setting.alpha == 0:
            return self._held_out_score(
                partial(self._transform, *problem.unpenalised(weights))
            ), 1.0
        self._fit = fit = problem.solve(
            weights, setting.alpha, self._stop, warm=self._fit, n_jobs=1
        )
        M = fit.result.precision
        density = (np.count_nonzero(M) - len(M)) / max(M.size - len(M), 1)
        if plain:
            return self._held_out_score(partial(self._transform, fit.factor(), fit.gain)), density
        return self._held_out_score(learner._metric(fit, problem.statistics, X).transform), density

    def _transform(self, factor: np.ndarray, gain: np.ndarray, X: np.ndarray) -> np.ndarray:
        Z, columns = X - self._statistics.moments.mean, self._problem.statistics.columns
        mixed = Z[:, columns] @ factor.T
        Z *= gain
        Z[:, columns] = mixed
        return Z

    def _held_out_score(self, transform: Callable[[Any], Any]) -> float:
        train, test = self._train, self._test
        if test.constraints is not None:
            return tuple_score(transform(test.X), test.constraints)
        return vote_score(transform(train.X), train.labels, transform(test.X), test.labels)
