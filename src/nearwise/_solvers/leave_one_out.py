"""Learning a kernel, and the distance under it, from how well small batches predict themselves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearwise._objectives.leave_one_out import Gradient, Kernel, gradient, squared_distances

_RATE = 0.2  # Adam's step, in logarithms of weights. A larger one is quicker, and noisier.
_START = Kernel(sharpness=0.4, rounding=0.0025, noise=0.13, shared=0.1)
# The sharpness is for distances whose mean square is one. Below these, float32 loses the kernel.
_LOG_LEAST = np.log(Kernel(sharpness=0.03, rounding=1e-5, noise=2e-4, shared=1e-4))
_LOG_MOST = np.log(Kernel(sharpness=4.0, rounding=0.3, noise=30.0, shared=30.0))
# More mixtures of columns, or a wider prior on them, follow more interactions and more accidents.
_MIXTURES, _MIXTURE_SPREAD, _MIXTURE_START = 8, 0.3, 0.05
_MOST_MIXED_COLUMNS = 1024  # Mixtures need a dense matrix, whose size is the square of this.
_DETAIL_SPREAD = 0.7  # How far one column's weight may stray from its family's, in logarithms.
# How much of the unlearned distance comes back if nothing can be predicted. Where labels are
# noisy, so is what was learned, and rows that merely look alike are the better guess.
_MOST_UNLEARNED = 0.2


@dataclass(frozen=True, eq=False)
class KernelTargets:
    """What is known of some rows, apart from their features."""

    outputs: np.ndarray  # float32 columns to predict, with a mean variance of one.
    weights: np.ndarray  # float32, with a mean of one.
    groups: np.ndarray | None  # Rows of one group never predict each other.
    chances: np.ndarray  # How often each row is drawn, relative to the others.

    def __getitem__(self, rows: np.ndarray) -> "KernelTargets":
        groups = None if self.groups is None else self.groups[rows]
        return KernelTargets(self.outputs[rows], self.weights[rows], groups, self.chances[rows])

    def __len__(self) -> int:
        return len(self.weights)

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """The positions of at most `size` different rows."""
        if size >= len(self):
            return np.arange(len(self))
        return np.argpartition(rng.exponential(size=len(self)) / self.chances, size)[:size]

    def gradient(self, squared: np.ndarray, kernel: Kernel, marginal: bool) -> Gradient:
        """The gradient of either loss on these rows."""
        centred = self.outputs - self.outputs.mean(axis=0)
        return gradient(squared, kernel, centred, self.weights, self.groups, marginal)


class BasisWeights(NamedTuple):
    """The distance ``|δ · scales|² + |δ @ mixtures|²``, of mean square one, and its kernel."""

    scales: np.ndarray
    mixtures: np.ndarray
    kernel: Kernel


class _Adam:
    """An array that descends by Adam, under a normal prior if it has a `spread`.

    With `jointly`, all entries share one step size, so that those with weak evidence move little.
    """

    def __init__(
        self, start: np.ndarray, spread: float = np.inf, rate: float = 1.0, jointly: bool = False
    ) -> None:
        self.value, self._spread, self._rate, self._jointly = start, spread, rate, jointly
        self._mean: Any = 0.0
        self._square: Any = 0.0
        self._steps = 0

    def descend(self, gradient: np.ndarray, rate: float) -> None:
        gradient = gradient + self.value / self._spread**2
        square = (
            np.vdot(gradient, gradient) / (gradient.size or 1) if self._jointly else gradient**2
        )
        self._steps += 1
        self._mean = 0.8 * self._mean + 0.2 * gradient
        self._square = 0.95 * self._square + 0.05 * square
        size = (self._square / (1 - 0.95**self._steps)) ** 0.5 + 1e-8
        self.value = self.value - rate * self._rate / (1 - 0.8**self._steps) / size * self._mean


def _rates(n_steps: int) -> Iterator[float]:
    """A steady rate that falls to zero over the second half, which averages the batches' noise."""
    return (_RATE * min(1.0, 2 * (1 - step / n_steps)) for step in range(n_steps))


def _bounded(logarithms: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(logarithms, _LOG_LEAST), _LOG_MOST)


def _kernel(logarithms: np.ndarray) -> Kernel:
    return Kernel(*np.exp(logarithms).tolist())


def mean_kernel(kernels: list[Kernel]) -> Kernel:
    """The geometric mean of each field."""
    return _kernel(np.log(kernels).mean(axis=0))


def learn_kernel(squared: np.ndarray, examples: KernelTargets, rng: np.random.Generator) -> Kernel:
    """The kernel for given float32 squared distances, whose mean is one."""
    logarithms = _Adam(np.log(_START), rate=1.5)
    for rate in _rates(30):
        batch = examples.draw(512, rng)
        among, kernel = squared[np.ix_(batch, batch)], _kernel(logarithms.value)
        logarithms.descend(examples[batch].gradient(among, kernel, False).kernel, rate)
        logarithms.value = _bounded(logarithms.value)
    return _kernel(logarithms.value)


def learn_distance(
    columns: np.ndarray,
    examples: KernelTargets,
    families: Any,
    details: Any,
    marginal: bool,
    rng: np.random.Generator,
) -> BasisWeights:
    """A weight for each of some centred float32 `columns`, a few mixtures of them, and a kernel.

    The logarithms of the weights are ``families @ a + details @ b``, for two sparse matrices.
    Normal priors on `a` and `b` make the columns of a family move together unless the data
    insists. Each batch's loss stands for that of all the rows, and `marginal` chooses it.
    """
    n, width = columns.shape
    broad = _Adam(np.zeros(families.shape[1]), 1.0)
    fine = _Adam(np.zeros(details.shape[1]), _DETAIL_SPREAD, jointly=True)
    shape = width, _MIXTURES if width <= _MOST_MIXED_COLUMNS else 0
    mixing = _Adam(rng.normal(0, _MIXTURE_START, shape), _MIXTURE_SPREAD, 0.2, jointly=True)
    logarithms = _Adam(np.log(_START))

    def scales() -> np.ndarray:
        return np.exp((families @ broad.value + details @ fine.value) / 2).astype(np.float32)

    error, to_families, to_details = None, families.T, details.T
    n_steps, size = _effort(n)
    for rate in _rates(n_steps):
        batch, mixtures = examples.draw(size, rng), mixing.value.astype(np.float32)
        scaled = columns[batch] * scales()
        Z = np.hstack([scaled, scaled @ mixtures])
        Z -= Z.mean(axis=0)
        # The distances are held at a mean square of one, and the kernel's sharpness scales them.
        unit = float(np.sqrt(2 * np.vdot(Z, Z) / len(Z))) or 1.0
        Z /= unit
        squared = squared_distances(Z, Z)
        found = examples[batch].gradient(squared, _kernel(logarithms.value), marginal)
        error = found.error if error is None else 0.8 * error + 0.2 * found.error
        pulls = found.squared.sum(axis=1, keepdims=True) - float(found.kernel[0]) / len(Z)
        by_Z = (4 * n / unit) * (pulls * Z - found.squared @ Z)
        by_scaled = by_Z[:, :width] + by_Z[:, width:] @ mixtures.T
        by_logarithm = np.einsum("ij,ij->j", by_scaled, scaled) / 2
        broad.descend(to_families @ by_logarithm, rate)
        fine.descend(to_details @ by_logarithm, rate)
        mixing.descend(scaled.T @ by_Z[:, width:], rate)
        logarithms.descend(n * found.kernel, rate)
        logarithms.value = _bounded(logarithms.value)

    weights, mixtures = scales() ** 2, scales()[:, None] * mixing.value.astype(np.float32)
    mean_square = 2 * float(columns.var(axis=0) @ weights + (columns @ mixtures).var(axis=0).sum())
    mean_square = mean_square or 1.0
    kernel = _kernel(logarithms.value)
    unlearned = _MOST_UNLEARNED * min(error or 0.0, 1.0)
    kept = (1 - unlearned) / mean_square
    return BasisWeights(np.sqrt(kept * weights + unlearned), np.sqrt(kept) * mixtures, kernel)


def _effort(n_rows: int) -> tuple[int, int]:
    """The steps and the rows in a batch. More rows can bear, and repay, a closer fit.

    The noise of small batches keeps the weights from fitting the accidents of a few rows.
    """
    growth = max(n_rows / 2000, 1.0)
    n_steps = min(50 * growth**0.5, 10 + n_rows / 4)
    return int(n_steps), int(min(256 * growth**0.33, 40 + n_rows / 2))
