"""Choosing how strongly `EmbeddingAdapter` is held to the identity, so that it does no harm."""

import math
from dataclasses import dataclass
from itertools import count, dropwhile
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.linalg import unit_rows
from nearwise._core.progress import Progress
from nearwise._learners.shared.adaptation import Adaptation, Contrast, Relevance, judged_only
from nearwise._learners.shared.held_out import Fold, Searches, Topics
from nearwise._objectives.contrastive_batches import Judgements

WEAKEST = 4.0
FEWEST_TOPICS = 6
_ALLOWED_LOSS, _CLEAR_LOSS = 0.01, 0.02
_MARGIN, _CLEAR_MARGIN = 0.5, 2.0  # In standard errors.
_ENOUGH_GAIN = 0.8
_ROUGH_STEPS, _ROUGH_TOL = 50, 1e-3
_SCORES = ("precision_at_1", "map_at_r")


class Outcome(NamedTuple):
    """The scores of every fold's held-out queries: a row for each, and a column for each score."""

    seen: np.ndarray
    unseen: np.ndarray


_UNMEASURED = Outcome(np.empty((0, 2)), np.empty((0, 2)))


@dataclass(frozen=True, eq=False)
class Choice:
    """A strength, which is infinite if the embedding is best left alone, and its evidence."""

    regularization: float
    before: Outcome = _UNMEASURED
    after: Outcome = _UNMEASURED

    @property
    def gain(self) -> float:
        """The rise in `_merit`."""
        return _merit(self.after) - _merit(self.before)

    def figures(self) -> dict[str, Any]:
        """Each score before and after adapting, for the seen and the unseen, where measured."""
        return {
            side: {
                name: {"before": float(before[:, j].mean()), "after": float(after[:, j].mean())}
                for j, name in enumerate(_SCORES)
            }
            for side, before, after in zip(Outcome._fields, self.before, self.after, strict=True)
            if len(before)
        }

    def summary(self, topics: str) -> str:
        """The same in words, where `topics` is what to call them."""
        if not (figures := self.figures()):
            return (
                f"There are too few separate {topics} to hold some out, so regularization is "
                f"{self.regularization:g}, and search for unseen ones may get worse."
            )
        parts = [
            f"On {side} {topics} ({len(scores):,} searches), {_in_words(figures[side])}."
            for side, scores in self.after._asdict().items()
            if side in figures
        ]
        if "seen" not in figures:
            parts.append(f"Seen {topics} have too few examples to hold one out.")
        if math.isinf(self.regularization):
            verdict = f"Every strength harmed unseen {topics}, so the embedding is kept as it is."
        else:
            verdict = f"Validation chose regularization {self.regularization:g}."
        advice = [] if self.regularization == WEAKEST else ["If all are seen, set closed=True."]
        return " ".join([verdict, *parts, *advice])


def _in_words(scores: dict[str, dict[str, float]]) -> str:
    first, ranking = ("{before:.3f} to {after:.3f}".format(**scores[name]) for name in _SCORES)
    # With one relevant item for each query, the two scores are the same.
    return f"precision@1 went from {first}" + (f", and MAP@R from {ranking}" * (first != ranking))


def choose_strength(
    X: np.ndarray,
    origin: np.ndarray,
    relevance: Relevance,
    contrast: Contrast,
    rng: np.random.Generator,
    progress: Progress,
) -> Choice:
    """A strength that keeps most of the gain, and costs unseen topics at most a point.

    `X` is centred, and `origin` is where that has moved the embedding's own zero.
    """
    topics = Topics(relevance)
    if topics.count < FEWEST_TOPICS:
        return Choice(WEAKEST)
    folds = [fold for fold in topics.folds(rng) if _can_learn(fold.relevance)]
    if not any(len(fold.unseen.queries) for fold in folds):
        return Choice(WEAKEST)
    trials = [_Trial(X, fold, contrast, rng) for fold in folds]
    before = _pooled([trial.outcome(origin, None) for trial in trials])
    unseen = np.concatenate([fold.unseen.topics for fold in folds])

    steps = count(1)

    def attempt(strength: float) -> Choice:
        after = _pooled([trial.adapted(strength) for trial in trials])
        progress(next(steps), 1 - _merit(after))
        return Choice(strength, before, after)

    def loss(choice: Choice, errors: float = 0) -> float:
        return -_least_change(before, choice.after, unseen, errors)

    # The loss is a sum over queries, so the strengths that matter grow with their number.
    start = 2.0 ** math.ceil(math.log2(max(topics.n_queries / 4, 64)))
    tried = [attempt(start)]
    while loss(tried[0], _MARGIN) > _ALLOWED_LOSS and tried[0].regularization < 64 * start:
        tried.insert(0, attempt(2 * tried[0].regularization))
    while tried[-1].regularization > WEAKEST:
        tried.append(attempt(tried[-1].regularization / 2))
        if loss(tried[-1]) > max(_CLEAR_LOSS, loss(tried[-2])):
            break  # Weaker strengths would only lose more.
    return _best(tried, unseen) or Choice(math.inf, before, before)


def _best(tried: list[Choice], topics: np.ndarray) -> Choice | None:
    """The choice among strengths that were tried from the strongest down, if any is harmless."""

    def harmless(errors: float) -> list[Choice]:
        least = (_least_change(each.before, each.after, topics, errors) for each in tried)
        return [each for each, change in zip(tried, least, strict=True) if change >= -_ALLOWED_LOSS]

    if not (safe := harmless(_MARGIN) or harmless(0)[:1]):
        return None
    # The last of the gain does most of the harm, and a few dozen topics cannot show that reliably.
    # So it is taken only if the unseen clearly gain by it too.
    enough = min(_ENOUGH_GAIN * max(each.gain for each in tried), max(each.gain for each in safe))
    best, *weaker = dropwhile(lambda each: each.gain < enough, safe)
    for each in weaker:
        if _least_change(best.after, each.after, topics, _CLEAR_MARGIN) > 0:
            best = each
    return best


class _Trial:
    """One fold's problem, ready to be solved and scored at each strength."""

    def __init__(
        self, X: np.ndarray, fold: Fold, contrast: Contrast, rng: np.random.Generator
    ) -> None:
        self._X, self._fold, self._contrast = X, fold, contrast
        self._center = X.mean(axis=0, where=fold.known[:, None], dtype=np.float64).astype(X.dtype)
        rows, relevance = judged_only(fold.rows, fold.relevance)
        self._problem = Adaptation(X[rows] - self._center, relevance, contrast, rng)

    def adapted(self, strength: float) -> Outcome:
        solution = self._problem.solve(strength * self._fold.share, _ROUGH_STEPS, _ROUGH_TOL)
        return self.outcome(self._center, solution.x.astype(self._X.dtype))

    def outcome(self, center: np.ndarray, L: np.ndarray | None) -> Outcome:
        def scores(searches: Searches) -> np.ndarray:
            Z = self._X[searches.rows] - center
            Z = Z if L is None else Z @ L.T
            Z = unit_rows(Z) if self._contrast.cosine else Z
            return searches.scores(Z, self._contrast.n_jobs)

        return Outcome(scores(self._fold.seen), scores(self._fold.unseen))


def _can_learn(relevance: Relevance) -> bool:
    return not isinstance(relevance, Judgements) or relevance.positive.nnz > 0


def _pooled(outcomes: list[Outcome]) -> Outcome:
    return Outcome(*map(np.concatenate, zip(*outcomes, strict=True)))


def _merit(outcome: Outcome) -> float:
    """The mean of both scores. The seen count as much as the unseen, unless they are very few."""
    seen, unseen = outcome
    weight = min(3 * len(seen) / len(unseen), 1)
    return float((weight * seen.sum() / max(seen.size, 1) + unseen.mean()) / (weight + 1))


def _least_change(before: Outcome, after: Outcome, topics: np.ndarray, errors: float) -> float:
    """The unseen queries' change in whichever score fared worse, less some standard errors."""
    changes = after.unseen - before.unseen
    mean = changes.mean(axis=0)
    # A topic's queries change together, so the error is that of a sample of topics.
    totals = [np.bincount(topics, column) for column in (changes - mean).T]
    return float(np.min(mean - errors * np.linalg.norm(totals, axis=1) / len(changes)))
