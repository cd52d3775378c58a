"""What LDM, NCA, MLKR and PGDM share: a start, a bandwidth, and batches that are checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from nearwise._core.checks import as_generator, check_choice, check_number
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import LearnerName, Message
from nearwise._core.notes import warn
from nearwise._learners.shared.basis import default_rank, discriminant_frame, given_factor
from nearwise._learners.shared.classic import IterativeLearner
from nearwise._learners.shared.softmax_problem import SoftmaxProblem
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric
from nearwise._objectives.softmax import Loss, Objective
from nearwise._objectives.softmax_batches import BatchObjective
from nearwise._solvers.result import Solution
from nearwise._solvers.softmax import fit_factor
from nearwise._solvers.softmax_start import leading_axes

# Up to this many rows, all are each other's neighbours, at a quadratic cost. Beyond it they are cut
# into batches. Larger batches come nearer to the exact loss, and cost more for each row.
_EXACT_ROWS = 4096
_BATCH_ROWS = 2048
_LARGEST_BATCH = 8192
# The rows on which a batched fit is checked. More notice smaller harm, and take longer.
_PROBE_ROWS = 512
# All the rows lie closer together than those of a batch, and so suit a sharper kernel.
_PROBE_SHARPNESS = np.array([1.0, 2.0, 4.0, 16.0, 256.0])


@dataclass(eq=False, repr=False, kw_only=True)
class SoftmaxLearner(IterativeLearner):
    """A learner whose loss is a sum over all pairs of rows, or over those within batches."""

    _takes_dask = True

    regularization: float | None = None
    batch_size: int | None = None
    max_iter: int = 200
    tol: float = 1e-4
    dtype: Any = None
    random_state: Any = 0
    n_jobs: int | None = None

    def _problem(self, data: Training) -> SoftmaxProblem:
        check_number("batch_size", self.batch_size, at_least=64, integer=True, optional=True)
        if self.dtype is not None:
            name = self.dtype if isinstance(self.dtype, str) else _dtype_name(self.dtype)
            check_choice("dtype", name, ("float32", "float64", None))
        n = data.X.shape[0]
        size = self.batch_size or (n if n <= _EXACT_ROWS else _BATCH_ROWS)
        rng = as_generator(self.random_state)
        self.batch_size_ = min(size, n) if data.constraints is None else None
        return SoftmaxProblem(data, scale=self.scale, batch_size=size, rng=rng, n_jobs=self.n_jobs)

    def _options(self, regularization: float | None = None) -> dict[str, Any]:
        """What every solver takes. `regularization` is what the parameter's None stands for."""
        if self.regularization is not None:
            regularization = self.regularization
        check_number("regularization", regularization, at_least=0)
        return {"regularization": regularization, **self._stopping()}

    def _learn_factor(
        self, data: Training, loss: Loss, init: Any, options: dict[str, Any]
    ) -> Metric:
        """A full or low-rank L, learned within a frame in which the start is the identity."""
        problem, k = self._problem(data), self.n_components
        if isinstance(init, str):
            check_choice("init", init, ("auto", "identity"))
            if init == "auto":
                frame = discriminant_frame(problem, max(default_rank(problem), k or 0))
            else:
                frame = leading_axes(problem.pool, None)
            start = np.eye(len(frame))[:k]
        else:
            frame = leading_axes(problem.pool, None)
            start = given_factor(problem.space, init, "init") @ frame.T
            start /= np.linalg.norm(start) / np.sqrt(len(start)) or 1.0
        # L-BFGS keeps about 40 arrays of the size of L.
        ensure_fits(8 * 40 * start.size, "L-BFGS on a full L", "Set n_components, or init='auto'.")
        # Softer than the kernel that fits best, which leaves most rows no margin to gain.
        frame = frame * np.sqrt(problem.kernel_scale(start @ frame, loss, fixed=2.0))
        solution = self._solve(
            problem, frame, loss, start, lambda o: fit_factor(o, start, **options)
        )
        self._record(solution)
        return problem.space.metric(solution.x @ frame, problem.sample, k)

    def _solve(
        self,
        problem: SoftmaxProblem,
        frame: np.ndarray,
        loss: Loss,
        start: np.ndarray,
        solver: Callable[[Objective], Solution],
    ) -> Solution:
        """Run `solver`; on batches, check it against the exact loss and enlarge them if need be."""
        self.exact_gain_ = None
        while True:
            objective = problem.objective(frame, loss, self.dtype)
            solution = solver(objective)
            if not isinstance(objective, BatchObjective):
                return solution
            self.exact_gain_, error = _exact_gain(objective, start, solution.x, problem.rng)
            # The batches did no harm unless the exact loss rose by three standard errors.
            if self.exact_gain_ >= -3 * error - 1e-3:
                return solution
            assert self.batch_size_ is not None
            if self.batch_size is not None or self.batch_size_ >= _LARGEST_BATCH:
                warn(
                    Message(
                        "Batches of {size} rows misled {name}: among all rows, its loss rose by "
                        "{rise:.3g} a row. The starting metric is kept. Raise batch_size.",
                        size=self.batch_size_,
                        name=LearnerName(type(self).__name__),
                        rise=-self.exact_gain_,
                    )
                )
                return replace(solution, x=start)
            self.batch_size_, self.exact_gain_ = min(_LARGEST_BATCH, len(problem.y)), None
            problem.rebatch(self.batch_size_)


@dataclass(eq=False, repr=False, kw_only=True)
class FactorLearner(SoftmaxLearner):
    """NCA and MLKR, which differ only in their loss."""

    _loss: ClassVar[Loss]

    init: Any = "auto"
    regularization: float = 5.0

    def _learn(self, data: Training) -> Metric:
        return self._learn_factor(data, self._loss, self.init, self._options())


def _exact_gain(
    objective: BatchObjective, start: np.ndarray, end: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """The fall in the exact loss of a row, and its standard error, on a probe of rows."""
    n = len(objective.y)
    rows = np.sort(rng.choice(n, min(n, _PROBE_ROWS), replace=False))
    before, after = (objective.exact_losses(L, rows, _PROBE_SHARPNESS) for L in (start, end))
    gains = before[before.mean(axis=1).argmin()] - after[after.mean(axis=1).argmin()]
    return float(gains.mean()), float(gains.std() / np.sqrt(len(rows)))


def _dtype_name(dtype: Any) -> Any:
    try:
        return np.dtype(dtype).name
    except TypeError:
        return dtype
