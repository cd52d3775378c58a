"""One call that chooses the metric."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from nearwise._core.blocks import Batches, block_threads, thread_count
from nearwise._core.checks import Features, as_generator, check_choice, check_number
from nearwise._core.labels import as_column, encode
from nearwise._core.linalg import column_moments, varying_columns
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._core.notes import warn
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.outliers import winsorised
from nearwise._learners.shared.row_weights import refuses_row_weights
from nearwise._learners.shared.training import Supervision, Training
from nearwise._metric.value import Metric, revised, with_provenance
from nearwise._selection.blend import MOST_COMPONENTS, fit_blend
from nearwise._selection.candidates import STANDARDISED, Candidate, candidates_for
from nearwise._selection.fitter import Fitter
from nearwise._selection.mixed import mixed_table, with_shapes
from nearwise._selection.nonlinear import KernelChoice, choose_kernel, with_kernel_scores
from nearwise._selection.racing import RaceResults, mean_and_error, race
from nearwise._selection.sampling import make_folds, subsample, task_of
from nearwise._selection.tasks import Task
from nearwise.tables._rows import RowsLike

# The candidates race on this many rows. More tell close candidates apart, at a quadratic cost.
_VALIDATION_ROWS = 2500
# The winners are refitted on this many. More rows add much time and little accuracy.
_TRAINING_ROWS = 20_000
# Below both of these, threads lose more in waiting for Python's lock than they gain.
_THREADED_ROWS, _THREADED_VALUES = 1500, 50_000
# The share of a time budget for the race. The rest decides how many rows the final fit gets.
_VALIDATION_SHARE = 0.6
# The standard errors by which learning must win to be reported as a gain. It is above the usual 2,
# because the best of twenty candidates looks better than it is.
_CLEAR_GAIN = 2.5
# In a mixed table, the unlearned distance joins the blend with this much of the others' weight.
# It costs almost no accuracy, and the neighbours then look alike to a person too.
_BASELINE_WEIGHT_IN_TABLES = 0.5
_GOALS: dict[str, tuple[Supervision, ...]] = {
    "auto": ("labels", "targets", "constraints"),
    "classification": ("labels", "constraints"),
    "retrieval": ("labels", "constraints"),
    "regression": ("targets",),
}


class AutoMetric(MetricLearner):
    """Validate about twenty metrics on inner folds, and blend the best into one.

    The candidates are unlearned baselines, column weightings, discriminants, SDML, LDM and the
    gradients of a kernel model. `summary_` says so if none beats the best baseline.

    Parameters
    ----------
    n_components : int, optional
        Dimensions of the result. Candidates are compared at that size.
    goal : {"auto", "classification", "retrieval", "regression"}, default="auto"
        What to be good at: the vote of a few neighbours, the ranking of a whole class (MAP@R),
        or a quantity. "auto" is regression if `y` holds fractions, and else classification.
        Tuples are always judged by how many come out in the right order.
    linear : bool, default=True
        False adds kernel features, if they validate better. The metric then has no matrix, and
        holds up to 2,000 training rows in projected form. Tuples always give a linear metric.
    time_budget : float, optional
        Seconds to aim for, by trying fewer candidates and folds and learning from fewer rows.
        The result then depends on the machine's speed.
    random_state : int, Generator or None, default=0
        Seed of the folds and samples.
    n_jobs : int, optional
        Threads. None uses as many as BLAS may. A small fit uses one, which is quicker.
    verbose : bool, default=False
        Report progress on standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    leaderboard_ : list of dict
        Best first: each ``candidate``, its held-out ``loss``, its ``gain`` over the baseline with
        that gain's ``standard_error``, the ``folds`` it played, its ``weight`` and ``seconds``.
    baseline_ : {"standardised", "raw", "whitened"}
        The best unlearned metric.
    improved_ : bool
        Whether a learned metric clearly beat it.
    summary_ : str
        The outcome in words.
    """

    _takes_dask = True

    improved_: bool
    leaderboard_: list[dict[str, Any]]
    summary_: str

    def __init__(
        self,
        n_components: int | None = None,
        *,
        goal: str = "auto",
        linear: bool = True,
        time_budget: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
        encoder: Any = None,
    ) -> None:
        self.n_components = n_components
        self.goal = goal
        self.linear = linear
        self.time_budget = time_budget
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.encoder = encoder

    @refuses_row_weights
    def fit(
        self,
        X: RowsLike,
        y: Any = None,
        *,
        constraints: Any = None,
        groups: Any = None,
        X_unlabeled: RowsLike | None = None,
        unlabeled: Any = None,
    ) -> Self:
        """Learn a metric, as any learner's ``fit`` does. Unlabelled rows play no part.

        Every row counts alike, so ``sample_weight`` is refused.

        Parameters
        ----------
        groups : array of shape (n_samples,), optional
            Rows of one group, such as one patient's, are never on both sides of an inner fold.
        """
        started = time.monotonic()
        check_choice("goal", self.goal, _GOALS)
        check_choice("linear", self.linear, (True, False))
        check_number("time_budget", self.time_budget, above=0, optional=True)
        data = winsorised(self._prepare(X, y, constraints, X_unlabeled, unlabeled))
        if groups is not None:
            groups = encode(as_column(groups, data.n_given, "groups"), "groups")[1]
            groups = groups if data.labelled is None else groups[data.labelled]
        n, d = data.X.shape
        threads = thread_count(self.n_jobs)
        with block_threads(1 if n < _THREADED_ROWS and n * d < _THREADED_VALUES else threads):
            return self._keep(self._choose(data, groups, started), data)

    def _accepted(self) -> tuple[Supervision, ...]:
        return _GOALS[self.goal]

    def _choose(self, data: Training, groups: np.ndarray | None, started: float) -> Metric:
        """Race the candidates on a sample of the rows, then refit and blend the best."""
        X, task, rng = data.X, task_of(data, self.goal), as_generator(self.random_state)
        encoding = scale = None
        if (table := mixed_table(data)) is not None:
            encoding, X = with_shapes(table, data.labelled)
            # Standardising each feature would let a rare category outweigh a whole column.
            scale = encoding.gains(column_moments(X).spread)
        self._check_features(X)
        make_fitter = partial(Fitter, n_components=self.n_components, scale=scale)
        budget = self.time_budget or np.inf
        sample, sampled = subsample(task, _VALIDATION_ROWS, rng)
        folds = make_folds(sampled, None if groups is None else groups[sample], rng)
        results = race(
            X,
            sample,
            folds,
            candidates_for(sampled),
            make_fitter=make_fitter,
            # The non-linear step is validated too, so it gets half of the time.
            deadline=started + _VALIDATION_SHARE * budget / (1 if self.linear else 2),
            progress=self._progress(),
        )
        unlearned = task.baseline_weight
        # A few components have no room to spare for the unlearned distance.
        if table is not None and self.n_components is None:
            unlearned = max(unlearned, _BASELINE_WEIGHT_IN_TABLES)
        weights = self._decide(results, unlearned, wide=min(X.shape) > MOST_COMPONENTS)
        coefficients, choice = results.coefficients(weights), None
        if self._may_be_nonlinear(task, results):
            baseline = results.losses[results.baseline]
            fit = partial(fit_blend, coefficients, make_fitter, False)
            choice = choose_kernel(fit, make_fitter, X, sample, folds[: len(baseline)])
            self._record_kernel(choice, np.concatenate(baseline))
        rows, final = subsample(task, _affordable_rows(results, weights, started + budget), rng)
        if len(rows) < X.shape[0]:
            self.summary_ += f" It was fitted on {len(rows):,} of the {X.shape[0]:,} rows."
        learned = not all(candidate.baseline for candidate in weights)
        batch = Batches(X, [rows])
        # A single batch, so that the rows of a Dask array are fitted on a worker and never fetched.
        (metric,) = batch.map(partial(fit_blend, coefficients, make_fitter, learned), each=[final])
        if choice is not None and choice.strength:
            (metric,) = batch.map(
                partial(with_kernel_scores, metric, choice, make_fitter), each=[final]
            )
        return with_provenance(revised(metric, encoding=encoding), details=self._details(weights))

    def _may_be_nonlinear(self, task: Task, results: RaceResults) -> bool:
        if self.linear or not results.losses:
            return False
        if task.outputs() is None:
            self.summary_ += " It is linear, since a kernel model needs labels and not tuples."
            return False
        if self.encoder is not None and self.encoder.weights:
            self.summary_ += " It is linear, since weights cannot apply to a kernel model."
            return False
        return True

    def _record_kernel(self, choice: KernelChoice, baseline: np.ndarray) -> None:
        """Add the `choice` to the outcome."""
        if choice.strength:
            gain, error = mean_and_error(baseline - choice.kernel_losses)
            self.improved_ |= gain > _CLEAR_GAIN * error
            self.summary_ = f"Among linear metrics: {self.summary_}"
        self.summary_ += f" {choice.summary()}"

    def _check_features(self, X: Features) -> None:
        varying_columns(column_moments(X).spread)
        n, d = X.shape
        # The size of a sparse matrix counts only the values that it stores.
        values = min(n, _TRAINING_ROWS) * X.size / n + min(n, MOST_COMPONENTS) * d
        remedy = Message("Use {learner:SDML}, or fewer columns.")
        ensure_fits(40 * values, Message("{learner:AutoMetric}"), remedy)

    def _details(self, weights: dict[Candidate, float]) -> dict[str, Any]:
        """What the metric's file records. It has no times, so that equal fits give equal files."""
        return {
            "summary": self.summary_,
            "weights": {candidate.name: weight for candidate, weight in weights.items()},
            "leaderboard": [
                {key: value for key, value in row.items() if key != "seconds"}
                for row in self.leaderboard_
            ],
        }

    def _decide(self, results: RaceResults, unlearned: float, wide: bool) -> dict[Candidate, float]:
        """The blend's weights, with the attributes that explain them.

        Standardised distance gets `unlearned` times the weight of the winners, whatever it scored.
        """
        if not results.losses:
            self.baseline_, self.improved_ = STANDARDISED.name, False
            self.leaderboard_ = []
            self.summary_ = "Too little to validate on, so the metric is standardised distance."
            warn(f"{self.summary_} Add labels or tuples.")
            return {STANDARDISED: 1.0}
        self.baseline_, weights = results.baseline.name, results.weights()
        leader = next(iter(weights))
        gain, error = results.gain(leader)
        self.improved_ = gain > _CLEAR_GAIN * error
        if wide:  # A sparse metric of this size cannot join a dense factor of modest rank.
            dense = {candidate: w for candidate, w in weights.items() if not candidate.sparse}
            weights = dense if leader in dense else {leader: 1.0}
        if unlearned and not (wide and leader.sparse):
            weights[STANDARDISED] = weights.get(STANDARDISED, 0) + unlearned * sum(weights.values())
        total = sum(weights.values())
        weights = {candidate: weight / total for candidate, weight in weights.items()}
        self.leaderboard_ = results.leaderboard(weights)
        self.summary_ = results.summary(weights, self.improved_)
        return weights


def _affordable_rows(results: RaceResults, chosen: Iterable[Candidate], deadline: float) -> int:
    """How many rows the `chosen` candidates can be fitted on before the monotonic `deadline`."""
    if not results.losses or deadline == np.inf:
        return _TRAINING_ROWS
    # Refining costs about as much as the fits, and neighbour searches are quadratic in the rows.
    seconds = 3 * sum(map(results.seconds_a_fold, chosen))
    room = max((deadline - time.monotonic()) / max(seconds, 1e-6), 1)
    return int(min(_TRAINING_ROWS, _VALIDATION_ROWS * np.sqrt(room)))
