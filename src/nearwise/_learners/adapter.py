"""`EmbeddingAdapter`: a linear map on top of frozen embeddings."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from nearwise._core.blocks import block_threads, map_rows
from nearwise._core.checks import Features, as_generator, check_choice, check_number
from nearwise._core.linalg import dense, eigh_descending, fix_signs, unit_rows
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._core.progress import reporter
from nearwise._learners.shared.adaptation import (
    Adaptation,
    LossSettings,
    Relevance,
    joined_rows,
    judged_only,
    judged_pairs,
    judgements_of,
)
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.space import Space
from nearwise._learners.shared.strength import WEAKEST, StrengthChoice, choose_strength
from nearwise._learners.shared.training import Training
from nearwise._metric.value import Metric, revised, with_provenance
from nearwise._objectives.contrastive_batches import Judgements
from nearwise._solvers.result import Solution
from nearwise.constraints._tuples import Pairs
from nearwise.tables._rows import RowsLike, in_memory

# Among unjudged negatives some are relevant, and a softer loss pushes less on those. It also tells
# hard negatives apart less.
_TEMPERATURE, _SOFT_TEMPERATURE = 0.1, 0.2


@dataclass(eq=False, repr=False, kw_only=True)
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
    regularization : float or "auto"
        The pull toward the identity, ``regularization · ‖L − I‖²``, against a loss summed over
        rows. "auto" holds out classes or documents, and takes a strength that costs those
        at most a point. It also keeps unjudged items out of the negatives. A number does neither.
    closed : bool
        Whether every class or document that will be sought has examples here. "auto" then means
        a strength of 4, which gains most on them, whatever it costs others.
    temperature : float or "auto"
        Divides the cosines in the softmax; lower dwells more on the hardest negatives. "auto" is
        0.1, or 0.2 where unjudged rows are negatives, since some of them may be relevant.
    n_negatives : int
        Hard negatives mined for each row, beside the other rows of its batch.
    max_iter : int
        The most L-BFGS steps.
    tol : float
        Stop when a step lowers the loss by less than this share.
    random_state : int, Generator or None
        Seeds the batches and the folds.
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
    regularization_ : float
        The strength that was used. It is infinite if every strength harmed the unseen, and the
        embedding was kept as it is.
    validation_ : dict
        Held-out scores at full width, such as ``["unseen"]["precision_at_1"]["after"]``. There are
        also "seen", "map_at_r" and "before". What was not measured is absent.
    summary_ : str
        The same in words.
    n_iter_, converged_, history_
        The steps taken, whether they reached `tol`, and the mean loss after each.
    """

    n_components: int | None = field(default=None, kw_only=False)
    cosine: bool = True
    regularization: float | str = "auto"
    closed: bool = False
    temperature: float | str = "auto"
    n_negatives: int = 1
    max_iter: int = 300
    tol: float = 1e-4
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: bool = False
    encoder: Any = None

    def fit_queries(
        self,
        queries: RowsLike,
        items: RowsLike,
        relevant: Any,
        *,
        weights: Any = None,
        irrelevant: Any = None,
    ) -> Self:
        """Learn one metric, for both sides, under which queries find their relevant items.

        Parameters
        ----------
        queries : table or array of shape (n_queries, n_features)
            The queries' embeddings, or a table of their texts.
        items : table or array of shape (n_items, n_features)
            The rows to be searched, with the same columns.
        relevant : array of shape (n_judgements, 2)
            A row number of `queries`, and that of an item relevant to it.
        weights : array of shape (n_judgements,), optional
            Grades of relevance; 0 drops a judgement.
        irrelevant : array of shape (n_irrelevant, 2), optional
            Queries and items judged not to match, which are always among the negatives.
        """
        self.__dict__.pop("metric_", None)
        first, second = in_memory(queries, "queries"), in_memory(items, "items")
        X, sizes = joined_rows(first, second), (len(first), len(second))
        pairs = judged_pairs(relevant, irrelevant, weights, sizes)
        data = self._prepare(X, None, pairs, None, None)
        assert isinstance(data.constraints, Pairs)
        judged = judgements_of(data.constraints, np.arange(sizes[0], sum(sizes)))
        with block_threads(self.n_jobs):
            return self._keep(self._adapt(data, judged), data)

    def _learn(self, data: Training) -> Metric:
        if data.constraints is not None:
            return self._adapt(data, judgements_of(data.constraints))
        assert data.labels is not None
        return self._adapt(data, data.labels)

    def _adapt(self, data: Training, relevance: Relevance) -> Metric:
        settings, rng = self._settings(relevance), as_generator(self.random_state)
        n, d = data.X.shape
        size = 24 * n * d + 300 * min(n, d) ** 2 + 40 * d * d
        remedy = Message("Pass fewer rows or columns, or use {learner:SDML}.")
        ensure_fits(size, "Adapting these embeddings", remedy)
        space = Space.measure(data, scale=False, n_jobs=self.n_jobs)
        # One scale for all columns keeps the geometry, and makes float32 safe.
        radius = np.linalg.norm(space.spread)

        def centered(X: Features) -> np.ndarray:
            def block(rows: Features) -> np.ndarray:
                return (dense(rows) - space.center) / radius

            return map_rows(block, X, n_columns=d, dtype=np.float32, n_jobs=self.n_jobs)

        X = centered(data.X)
        # Angles depend on where the embedding's own zero is, and distances do not.
        origin = centered(np.zeros((1, d)))[0] if self.cosine else np.zeros(d, np.float32)
        L = self._solve(X, origin, relevance, settings, rng)
        Z = X if data.unlabeled is None else np.vstack([X, centered(data.unlabeled)])
        # Even centring changes angles, so an embedding that is to be kept is only rotated.
        center = None if L is None and self.cosine else space.center
        L = np.eye(d) if L is None else L
        Z = (Z - origin if center is None else Z) @ L.T
        Z = unit_rows(Z) if self.cosine else Z
        L = (eigh_descending(Z.T @ Z)[1].T @ L)[: self.n_components]
        metric = Metric(fix_signs(L), center=center, cosine=self.cosine)
        details = {"summary": self.summary_, "validation": self.validation_}
        return with_provenance(revised(metric, spread=space.spread, ordered=True), details=details)

    def _solve(
        self,
        X: np.ndarray,
        origin: np.ndarray,
        relevance: Relevance,
        settings: LossSettings,
        rng: np.random.Generator,
    ) -> np.ndarray | None:
        """Settle the strength, and return the map; or None, if any map would do harm."""
        topics = _topics(relevance, len(X))
        if self._validates():
            progress = reporter(self.verbose, "EmbeddingAdapter, validating")
            choice = choose_strength(X, origin, relevance, settings, rng, progress)
            self.summary_ = choice.summary(topics)
            rows, relevance = judged_only(np.arange(len(X)), relevance)
            X = X[rows]
        else:
            choice = StrengthChoice(
                WEAKEST if self.regularization == "auto" else float(self.regularization)
            )
            self.summary_ = (
                f"Regularization is fixed at {choice.regularization:g}, so the effect on unseen "
                f"{topics} was not measured."
            )
        self.regularization_, self.validation_ = choice.regularization, choice.figures()
        if self.verbose:
            print(f"EmbeddingAdapter: {self.summary_}", file=sys.stderr)
        if math.isinf(self.regularization_):
            self._record(Solution(np.empty(0), [], True, "every strength did harm"))
            return None
        problem = Adaptation(X, relevance, settings, rng)
        solution = problem.solve(self.regularization_, self.max_iter, self.tol, self._progress())
        self._record(solution)
        return solution.x

    def _validates(self) -> bool:
        return self.regularization == "auto" and not self.closed

    def _settings(self, relevance: Relevance) -> LossSettings:
        """Check the settings, and gather those of the loss."""
        check_choice("cosine", self.cosine, (True, False))
        check_choice("closed", self.closed, (True, False))
        check_number("n_negatives", self.n_negatives, at_least=0, at_most=1000, integer=True)
        if isinstance(self.regularization, str):
            check_choice("regularization", self.regularization, ("auto",))
        if isinstance(temperature := self.temperature, str):
            check_choice("temperature", temperature, ("auto",))
            is_soft = isinstance(relevance, Judgements) and not self._validates()
            temperature = _SOFT_TEMPERATURE if is_soft else _TEMPERATURE
        check_number("temperature", temperature, at_least=1e-3)
        return LossSettings(temperature, self.cosine, self.n_negatives, self.n_jobs)


def _topics(relevance: Relevance, n_rows: int) -> str:
    """What to call the things that a fit has seen or not."""
    if not isinstance(relevance, Judgements):
        return "classes"
    return "documents" if len(relevance.items) < n_rows else "groups of alike rows"
