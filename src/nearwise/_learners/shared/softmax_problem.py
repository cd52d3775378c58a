"""From checked input to an objective: the rows of LDM, NCA, MLKR and PGDM, at any size."""

from functools import partial
from typing import Any

import numpy as np

from nearwise._core.blocks import map_rows, take_rows
from nearwise._core.checks import Features
from nearwise._core.messages import Message
from nearwise._learners.shared.space import Space
from nearwise._learners.shared.training import Training
from nearwise._objectives.softmax import Loss, Objective, SoftmaxObjective
from nearwise._objectives.softmax_batches import BatchObjective, make_batches
from nearwise._objectives.softmax_pairs import PairObjective, relative_objective
from nearwise._solvers.softmax_start import best_sharpness, neighbor_gap
from nearwise.constraints import Pairs
from nearwise.constraints._convert import as_pairs

# The start is estimated from a sample within both limits. A larger one is steadier, and slower.
_SAMPLE_ROWS = 8192
_SAMPLE_VALUES = 2**24
# A quantity is cut into this many classes. More follow it closer, with fewer rows in each.
_TARGET_BINS = 10
_FEW_ROWS = 500  # Up to here float64 costs next to nothing.
_FLOAT32_REACH = 1e4  # A score's rounding error is about 1e-7 of the rows' squared lengths.


class SoftmaxProblem:
    """The rows of one fit, in batches, and a bounded `sample` of them from which it starts.

    The sample is in the coordinates of `space`. So is `pool`, which adds unlabelled rows to it.
    """

    def __init__(
        self,
        data: Training,
        *,
        scale: bool,
        batch_size: int,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> None:
        self.data, self.n_jobs, self.rng = data, n_jobs, rng
        self.space = Space.measure(data, scale=scale, n_jobs=n_jobs)
        self.pairs: Pairs | None = None
        self._most = min(_SAMPLE_ROWS, max(1024, _SAMPLE_VALUES // data.X.shape[1]))
        spare = np.arange(0)
        if data.constraints is None:
            self.y, self.strata = _targets(data)
            self.rebatch(batch_size)
        else:
            pairs = as_pairs(data.constraints)
            if len(pairs.similar) == 0 or len(pairs.dissimilar) == 0:
                raise ValueError(
                    Message(
                        "The pairs are all of one kind, and this learner compares similar pairs "
                        "with dissimilar ones. Add the other kind, or use {learner:SDML}."
                    )
                )
            self.rows = np.unique(pairs.indices)
            self.pairs, self.batches = pairs[self.rows], [self.rows]
            spare = np.setdiff1d(np.arange(data.X.shape[0]), self.rows)
            self.sample = self.space.encode(take_rows(data.X, self.rows))
        others = [self._some(data.X, spare)] if len(spare) else []
        if data.unlabeled is not None:
            others.append(self._some(data.unlabeled, np.arange(data.unlabeled.shape[0])))
        self.pool = np.vstack([self.sample, *others]) if others else self.sample

    def rebatch(self, size: int) -> None:
        """Draw batches of about `size` rows. The sample is the first few of them."""
        self.batches = make_batches(self.strata, size, self.rng)
        self.rows = np.concatenate(self.batches[: max(1, self._most // size)])
        self.sample = self.space.encode(take_rows(self.data.X, self.rows))

    def _some(self, X: Features, rows: np.ndarray) -> np.ndarray:
        if len(rows) > self._most:
            rows = np.sort(self.rng.choice(rows, self._most, replace=False))
        return self.space.encode(take_rows(X, rows))

    def first_batch(self, frame: np.ndarray) -> np.ndarray:
        """The first batch's rows along `frame`."""
        return along(self.sample[: len(self.batches[0])], frame)

    def first_objective(self, frame: np.ndarray, loss: Loss, dtype: Any = None) -> Objective:
        """The first batch's loss, as a function of a map of the coordinates along `frame`."""
        Z = self.first_batch(frame)
        if self.pairs is None:
            y, dtype = self.y[self.batches[0]], _precision(Z, dtype)
            return SoftmaxObjective(Z, y, loss, dtype=dtype, n_jobs=self.n_jobs)
        return pair_objective(Z, self.pairs, loss)

    def kernel_scale(self, frame: np.ndarray, loss: Loss, fixed: float | None = None) -> float:
        """What to multiply d² along `frame` by at the start.

        With labels it is `fixed` over the gap between near neighbours, if given. Else it is fitted.
        """
        Z = self.first_batch(frame)
        if self.pairs is None:
            unit = 1 / neighbor_gap(Z, self.n_jobs)
            if fixed is not None:
                return fixed * unit
        else:
            squared = -pair_objective(Z, self.pairs, loss).scores(Z)
            unit = 1 / (max(squared.std(), 1e-3 * squared.mean()) or 1.0)
        objective, ones = self.first_objective(frame * np.sqrt(unit), loss), np.ones(len(frame))
        return unit * best_sharpness(lambda sharpness: objective(sharpness * ones)[0])

    def objective(self, frame: np.ndarray, loss: Loss, dtype: Any = None) -> Objective:
        """The same for all rows. With no `dtype`, it is float32 where that is safe and pays."""
        if len(self.batches) == 1:
            return self.first_objective(frame, loss, dtype)
        dtype = _precision(self.first_batch(frame), dtype)
        project = partial(_project, self.space, frame)
        Z = map_rows(project, self.data.X, n_columns=len(frame), dtype=dtype, n_jobs=self.n_jobs)
        return BatchObjective(Z, self.y, loss, self.batches, self.n_jobs)


def along(Z: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Coordinates along the rows of `frame`. A 1-D frame scales the columns themselves."""
    return Z * frame if frame.ndim == 1 else Z @ frame.T


def _precision(Z: np.ndarray, asked: Any) -> Any:
    if asked is not None:
        return asked
    safe = len(Z) > _FEW_ROWS and np.einsum("ij,ij->", Z, Z) / len(Z) < _FLOAT32_REACH
    return np.float32 if safe else np.float64


def _project(space: Space, frame: np.ndarray, X: Features) -> np.ndarray:
    return along(space.encode(X), frame)


def pair_objective(Z: np.ndarray, pairs: Pairs, loss: Loss) -> PairObjective:
    """The loss over `pairs`, which must leave it something to learn."""
    objective = relative_objective(Z, pairs, loss)
    if objective.n_terms == 0:
        raise ValueError(
            Message(
                "No row has both a similar and a dissimilar partner, so a softmax over its "
                "partners has nothing to learn. Add such pairs, or use {learner:PGDM}, "
                "{learner:SDML} or {learner:ITML}."
            )
        )
    return objective


def _targets(data: Training) -> tuple[np.ndarray, np.ndarray]:
    """What the loss predicts, and classes that stand for it in batching and in the start."""
    if data.labels is not None:
        labels = np.asarray(data.labels)  # One number a row, so Dask's labels fit on the client.
        return labels, labels
    assert data.targets is not None
    y = data.targets - data.targets.mean()
    y /= np.abs(y).max()
    values, codes = np.unique(y, return_inverse=True)
    if len(values) > np.sqrt(len(y)):
        bins = int(np.clip(len(y) // 20, 2, _TARGET_BINS))
        counts = np.bincount(codes)
        middles = np.cumsum(counts) - counts / 2
        codes = np.unique((middles * bins) // len(y), return_inverse=True)[1][codes]
    return y / y.std(), codes
