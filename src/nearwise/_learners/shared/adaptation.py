"""The contrastive problem that `EmbeddingAdapter` solves, for any strength of regularization."""

from dataclasses import dataclass, replace

import numpy as np

from nearwise._core.linalg import dense, principal_axes, unit_rows
from nearwise._core.progress import Progress, silent
from nearwise._objectives.contrastive import ContrastiveObjective
from nearwise._objectives.contrastive_batches import Judgements, judgement_batches, label_batches
from nearwise._solvers.result import Solution
from nearwise._solvers.softmax import fit_factor

Relevance = np.ndarray | Judgements
"""What says which rows should find each other: a class for each row, or judgements."""


@dataclass(frozen=True)
class LossSettings:
    """The settings of the loss."""

    temperature: float
    cosine: bool
    n_negatives: int
    n_jobs: int | None


class Adaptation:
    """Centred rows in their batches, which are mined once however often the loss is minimised."""

    def __init__(
        self, X: np.ndarray, relevance: Relevance, settings: LossSettings, rng: np.random.Generator
    ) -> None:
        Z = unit_rows(X) if settings.cosine else X
        if isinstance(relevance, Judgements):
            batches = judgement_batches(Z, relevance, settings.n_negatives, rng, settings.n_jobs)
        else:
            batches = label_batches(Z, relevance, settings.n_negatives, rng, settings.n_jobs)
        # Outside the span of the rows there is no gradient, so the map stays the identity.
        self._axes = principal_axes(dense(X))[1] if len(X) < X.shape[1] and X.any() else None
        self._objective = ContrastiveObjective(
            X if self._axes is None else dense(X @ self._axes, np.float32),
            batches,
            temperature=settings.temperature,
            cosine=settings.cosine,
            n_jobs=settings.n_jobs,
        )

    def solve(
        self, regularization: float, max_iter: int, tol: float, progress: Progress = silent
    ) -> Solution:
        """The solution, whose `x` is the whole map L."""
        axes, start = self._axes, np.eye(self._objective.X.shape[1])
        solution = fit_factor(
            self._objective,
            start,
            regularization=regularization,
            max_iter=max_iter,
            tol=tol,
            progress=progress,
        )
        if axes is None:
            return solution
        return replace(solution, x=np.eye(len(axes)) + axes @ (solution.x - start) @ axes.T)


def judged_only(rows: np.ndarray, relevance: Relevance) -> tuple[np.ndarray, Relevance]:
    """The `rows` that some judgement names, and the relevance among just those.

    As negatives, other items would only ever be pushed away from queries, their own included.
    """
    if not isinstance(relevance, Judgements):
        return rows, relevance
    positive, negative = relevance.positive, relevance.negative
    kept = np.unique(np.concatenate([*positive.nonzero(), *negative.nonzero()]))
    positive, negative = positive[kept][:, kept], negative[kept][:, kept]
    return rows[kept], Judgements(positive, negative, np.unique(positive.indices))
