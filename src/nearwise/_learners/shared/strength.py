"""Choosing how strongly `EmbeddingAdapter` is held to the identity, so that it does no harm."""

import math
from dataclasses import dataclass
from itertools import count, dropwhile
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.linalg import unit_rows
from nearwise._core.progress import Progress
from nearwise._learners.shared.adaptation import Adaptation, LossSettings, Relevance, judged_only
from nearwise._learners.shared.held_out import HeldOutSearches, TopicFold, Topics
from nearwise._objectives.contrastive_batches import Judgements

# The least regularization that is tried. Less gains no more on seen topics.
WEAKEST = 4.0
# With fewer topics, a fold would hold out only one, whose score says little about others.
FEWEST_TOPICS = 6
# The fall in the unseen topics' scores that is accepted for a gain on the seen, and the fall at
# which the search stops trying weaker strengths.
_ALLOWED_LOSS, _CLEAR_LOSS = 0.01, 0.02
# The standard errors of doubt that count against a strength, and those by which a weaker one must
# beat it. Larger margins harm the unseen less often, and give up more of the gain.
_MARGIN, _CLEAR_MARGIN = 0.5, 2.0
# The strongest regularization that reaches this share of the best gain is preferred.
_ENOUGH_GAIN = 0.8
# Validation solves only roughly, since rankings settle long before the loss does.
_ROUGH_STEPS, _ROUGH_TOL = 50, 1e-3
_SCORES = ("precision_at_1", "map_at_r")


class HeldOutScores(NamedTuple):
    """The scores of every fold's held-out queries: a row for each, and a column for each score."""

    seen: np.ndarray
    unseen: np.ndarray


_UNMEASURED = HeldOutScores(np.empty((0, 2)), np.empty((0, 2)))


@dataclass(frozen=True, eq=False)
class StrengthChoice:
    """A strength, which is infinite if the embedding is best left alone, and its evidence."""

    regularization: float
    before: HeldOutScores = _UNMEASURED
    after: HeldOutScores = _UNMEASURED

    @property
    def gain(self) -> float:
        """The rise in `_mean_score`."""
        return _mean_score(self.after) - _mean_score(self.before)

    def figures(self) -> dict[str, Any]:
        """Each score before and after adapting, for the seen and the unseen, where measured."""
        return {
            side: {
                name: {"before": float(before[:, j].mean()), "after": float(after[:, j].mean())}
                for j, name in enumerate(_SCORES)
            }
            for side, before, after in zip(
                HeldOutScores._fields, self.before, self.after, strict=True
            )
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
    settings: LossSettings,
    rng: np.random.Generator,
    progress: Progress,
) -> StrengthChoice:
    """A strength that keeps most of the gain, and costs unseen topics at most a point.

    `X` is centred, and `origin` is where that has moved the embedding's own zero.
    """
    topics = Topics(relevance)
    if topics.count < FEWEST_TOPICS:
        return StrengthChoice(WEAKEST)
    folds = [fold for fold in topics.folds(rng) if _can_learn(fold.relevance)]
    if not any(len(fold.unseen.queries) for fold in folds):
        return StrengthChoice(WEAKEST)
    trials = [_Trial(X, fold, settings, rng) for fold in folds]
    before = _pooled([trial.scores(origin, None) for trial in trials])
    unseen = np.concatenate([fold.unseen.topics for fold in folds])

    steps = count(1)

    def attempt(strength: float) -> StrengthChoice:
        after = _pooled([trial.adapted(strength) for trial in trials])
        progress(next(steps), 1 - _mean_score(after))
        return StrengthChoice(strength, before, after)

    def loss(choice: StrengthChoice, errors: float = 0) -> float:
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
    return _best(tried, unseen) or StrengthChoice(math.inf, before, before)


def _best(tried: list[StrengthChoice], topics: np.ndarray) -> StrengthChoice | None:
    """The choice among strengths that were tried from the strongest down, if any is harmless."""

    def harmless(errors: float) -> list[StrengthChoice]:
        least = (_least_change(each.before, each.after, topics, errors) for each in tried)
        return [each for each, change in zip(tried, least, strict=True) if change >= -_ALLOWED_LOSS]

    if not (safe := harmless(_MARGIN) or harmless(0)[:1]):
        return None
    # The last of the gain does most of the harm, and a few dozen topics cannot show that reliably.
    # So the regularization is lowered further only if the unseen topics clearly improve too.
    enough = min(_ENOUGH_GAIN * max(each.gain for each in tried), max(each.gain for each in safe))
    best, *weaker = dropwhile(lambda each: each.gain < enough, safe)
    for each in weaker:
        if _least_change(best.after, each.after, topics, _CLEAR_MARGIN) > 0:
            best = each
    return best


class _Trial:
    """One fold's problem, ready to be solved and scored at each strength."""

    def __init__(
        self, X: np.ndarray, fold: TopicFold, settings: LossSettings, rng: np.random.Generator
    ) -> None:
        self._X, self._fold, self._settings = X, fold, settings
        self._center = X.mean(axis=0, where=fold.known[:, None], dtype=np.float64).astype(X.dtype)
        rows, relevance = judged_only(fold.rows, fold.relevance)
        self._problem = Adaptation(X[rows] - self._center, relevance, settings, rng)

    def adapted(self, strength: float) -> HeldOutScores:
        solution = self._problem.solve(strength * self._fold.share, _ROUGH_STEPS, _ROUGH_TOL)
        return self.scores(self._center, solution.x.astype(self._X.dtype))

    def scores(self, center: np.ndarray, L: np.ndarray | None) -> HeldOutScores:
        def of(searches: HeldOutSearches) -> np.ndarray:
            Z = self._X[searches.rows] - center
            Z = Z if L is None else Z @ L.T
            Z = unit_rows(Z) if self._settings.cosine else Z
            return searches.scores(Z, self._settings.n_jobs)

        return HeldOutScores(of(self._fold.seen), of(self._fold.unseen))


def _can_learn(relevance: Relevance) -> bool:
    return not isinstance(relevance, Judgements) or relevance.positive.nnz > 0


def _pooled(parts: list[HeldOutScores]) -> HeldOutScores:
    return HeldOutScores(*map(np.concatenate, zip(*parts, strict=True)))


def _mean_score(scores: HeldOutScores) -> float:
    """The mean of both scores. The seen count as much as the unseen, unless they are very few."""
    seen, unseen = scores
    weight = min(3 * len(seen) / len(unseen), 1)
    return float((weight * seen.sum() / max(seen.size, 1) + unseen.mean()) / (weight + 1))


def _least_change(
    before: HeldOutScores, after: HeldOutScores, topics: np.ndarray, errors: float
) -> float:
    """The unseen queries' change in whichever score fared worse, less some standard errors."""
    changes = after.unseen - before.unseen
    mean = changes.mean(axis=0)
    # A topic's queries change together, so the error is that of a sample of topics.
    totals = [np.bincount(topics, column) for column in (changes - mean).T]
    return float(np.min(mean - errors * np.linalg.norm(totals, axis=1) / len(changes)))
