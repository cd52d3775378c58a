"""`EmbeddingAdapter`: a linear map on top of frozen embeddings."""

from typing import Any, Self

import numpy as np

from nearwise._core.blocks import block_threads, map_rows
from nearwise._core.checks import as_generator, check_choice, check_number
from nearwise._core.linalg import (
    column_moments,
    dense,
    eigh_descending,
    fix_signs,
    merge_moments,
    principal_axes,
    unit_rows,
)
from nearwise._core.memory import ensure_fits
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.judgements import joined_rows, judged_pairs, judgements_of
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric, revised
from nearwise._objectives.contrastive import ContrastiveObjective
from nearwise._objectives.contrastive_batches import Judgements, judgement_batches, label_batches
from nearwise._solvers.softmax import fit_factor
from nearwise.constraints._tuples import Pairs

# Labels tell every negative for certain. Among unjudged rows some are relevant, and a softer
# loss pushes less on those.
_LABEL_TEMPERATURE, _JUDGEMENT_TEMPERATURE = 0.1, 0.2


class EmbeddingAdapter(MetricLearner):
    """Adapt frozen embeddings to your own idea of relevance, and shorten them.

    It learns a linear map from the identity, by a contrastive loss with hard negatives, from
    labels, from constraints, or from judged queries (`fit_queries`). Unlike the other learners it
    does not rescale columns, since an embedding's geometry is worth keeping.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to keep. Components are ordered by the variance that they carry, so
        ``metric_.truncate(k)`` gives the same result without a new fit.
    cosine : bool
        Learn and search by angle: transformed rows have length one. Otherwise by distance.
    regularization : float
        The pull toward the identity, ``regularization · ‖L − I‖²``, against a loss summed over
        rows. Raise it to keep more of the embedding's skill on classes outside the training set.
    temperature : float or "auto"
        Divides the cosines in the softmax; lower dwells more on the hardest negatives. "auto" is
        0.1 for labels and 0.2 for judgements, which may leave relevant rows unmarked.
    n_negatives : int
        Hard negatives mined for each row, beside the other rows of its batch.
    max_iter : int
        The most L-BFGS steps.
    tol : float
        Stop when a step lowers the loss by less than this share.
    random_state : int, Generator or None
        Seeds the batches.
    n_jobs : int, optional
        Threads; by default, as many as BLAS may use.
    verbose : bool
        Write progress to standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
        The learned metric.
    n_iter_, converged_, history_
        The steps taken, whether they reached `tol`, and the mean loss after each.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        cosine: bool = True,
        regularization: float = 4.0,
        temperature: float | str = "auto",
        n_negatives: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
        encoder: Any = None,
    ) -> None:
        self.n_components = n_components
        self.cosine = cosine
        self.regularization = regularization
        self.temperature = temperature
        self.n_negatives = n_negatives
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.encoder = encoder

    def fit_queries(
        self,
        queries: Any,
        items: Any,
        relevant: Any,
        *,
        weights: Any = None,
        irrelevant: Any = None,
    ) -> Self:
        """Learn one metric, for both sides, under which queries find their relevant items.

        Parameters
        ----------
        queries : array of shape (n_queries, n_features)
            The queries' embeddings.
        items : array of shape (n_items, n_features)
            The embeddings to be searched. Unjudged ones serve as negatives.
        relevant : array of shape (n_judgements, 2)
            A row number of `queries`, and that of an item relevant to it.
        weights : array of shape (n_judgements,), optional
            Grades of relevance; 0 drops a judgement.
        irrelevant : array of shape (n_irrelevant, 2), optional
            Queries and items judged not to match, which are always among the negatives.
        """
        self.__dict__.pop("metric_", None)
        X, sizes = joined_rows(queries, items)
        data = self._prepare(
            X, None, judged_pairs(relevant, irrelevant, weights, sizes), None, None
        )
        assert isinstance(data.constraints, Pairs)
        judged = judgements_of(data.constraints, np.arange(sizes[0], sum(sizes)))
        with block_threads(self.n_jobs):
            return self._keep(self._adapt(data, judged), sum(sizes))

    def _learn(self, data: Training) -> Metric:
        return self._adapt(
            data, None if data.constraints is None else judgements_of(data.constraints)
        )

    def _adapt(self, data: Training, judged: Judgements | None) -> Metric:
        temperature, rng = self._check_settings(judged), as_generator(self.random_state)
        n, d = data.X.shape
        size = 24 * n * d + 300 * min(n, d) ** 2 + 40 * d * d
        ensure_fits(size, "Adapting these embeddings", "Pass fewer rows or columns, or use SDML.")
        moments = column_moments(data.X, self.n_jobs)
        if data.unlabeled is not None:
            moments = merge_moments(moments, column_moments(data.unlabeled, self.n_jobs))
        if not (radius := np.linalg.norm(moments.spread)):
            raise ValueError("Every column of X is constant, so all rows are the same point.")

        def centered(X: Any) -> np.ndarray:
            def block(rows: Any) -> np.ndarray:
                return (dense(rows) - moments.mean) / radius

            return map_rows(block, X, n_columns=d, dtype=np.float32, n_jobs=self.n_jobs)

        X = centered(data.X)
        Z = unit_rows(X) if self.cosine else X
        if judged is not None:
            batches = judgement_batches(Z, judged, self.n_negatives, rng, self.n_jobs)
        else:
            assert data.labels is not None
            batches = label_batches(Z, data.labels, self.n_negatives, rng, self.n_jobs)
        # Outside the span of the rows there is no gradient, so the map stays the identity.
        axes = principal_axes(dense(X))[1] if n < d and X.any() else None
        Z = X if axes is None else dense(X @ axes, np.float32)
        start = np.eye(Z.shape[1])
        solution = fit_factor(
            ContrastiveObjective(
                Z, batches, temperature=temperature, cosine=self.cosine, n_jobs=self.n_jobs
            ),
            start,
            regularization=self.regularization,
            max_iter=self.max_iter,
            tol=self.tol,
            progress=self._progress(),
        )
        self._record(solution)
        L = solution.x if axes is None else np.eye(d) + axes @ (solution.x - start) @ axes.T

        Z = (X if data.unlabeled is None else np.vstack([X, centered(data.unlabeled)])) @ L.T
        Z = unit_rows(Z) if self.cosine else Z
        L = (eigh_descending(Z.T @ Z)[1].T @ L)[: self.n_components]
        metric = Metric(fix_signs(L), center=moments.mean, cosine=self.cosine)
        return revised(metric, spread=moments.spread, ordered=True)

    def _check_settings(self, judged: Judgements | None) -> float:
        """Return the temperature to use."""
        check_choice("cosine", self.cosine, (True, False))
        check_number("regularization", self.regularization, at_least=0)
        check_number("n_negatives", self.n_negatives, at_least=0, at_most=1000, integer=True)
        check_number("max_iter", self.max_iter, at_least=1, integer=True)
        check_number("tol", self.tol, at_least=0)
        if not isinstance(self.temperature, str):
            check_number("temperature", self.temperature, at_least=1e-3)
            return self.temperature
        check_choice("temperature", self.temperature, ("auto",))
        return _LABEL_TEMPERATURE if judged is None else _JUDGEMENT_TEMPERATURE
