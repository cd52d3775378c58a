"""Racing: all candidates are validated on the first folds, and only the promising on the rest."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

from nearwise._core.blocks import Batches, thread_count
from nearwise._core.checks import Features
from nearwise._core.progress import Progress
from nearwise._selection.candidates import RAW, STANDARDISED, Candidate, map_candidates
from nearwise._selection.fitter import MakeFitter
from nearwise._selection.projections import Projection
from nearwise._selection.sampling import ValidationFold

# The first round has one fold if that holds out this many rows, and otherwise two. With fewer rows,
# a good candidate could be eliminated by chance.
_FIRST_ROUND_ROWS = 200
# A candidate two standard errors behind the leader drops out. A stricter bar saves time, and drops
# more eventual winners.
_ELIMINATION_ODDS = math.exp(-2)
# A finalist with lower odds is not refitted: it would cost time and hardly change the blend.
_LEAST_BLEND_ODDS = 0.2


def odds(losses: np.ndarray) -> np.ndarray:
    """For rows of held-out losses, best first: one, falling by e for each standard error behind."""
    if len(losses) == 1:
        return np.ones(1)
    lags = losses - losses[0]
    error = np.median(lags[1:].std(axis=1)) / np.sqrt(lags.shape[1])
    return np.exp(-lags.mean(axis=1) / max(error, 1e-9))


def mean_and_error(gains: np.ndarray) -> tuple[float, float]:
    """The mean of some differences in loss, and its standard error."""
    return float(gains.mean()), float(gains.std() / np.sqrt(max(len(gains) - 1, 1)))


@dataclass
class RaceResults:
    """Each candidate's losses on the held-out rows (or tuples) of the folds that it played."""

    losses: dict[Candidate, list[np.ndarray]] = field(default_factory=dict)
    gaps: dict[Candidate, list[float]] = field(default_factory=dict)
    seconds: dict[Candidate, float] = field(default_factory=dict)
    out_of_time: bool = False

    @property
    def finalists(self) -> dict[Candidate, np.ndarray]:
        """The losses of those that played every fold, best first; a tie goes to the earlier."""
        most = max(map(len, self.losses.values()))
        played = {c: np.concatenate(own) for c, own in self.losses.items() if len(own) == most}
        return dict(sorted(played.items(), key=lambda item: np.float32(item[1].mean())))

    @property
    def baseline(self) -> Candidate:
        """The best unlearned metric."""
        return next(candidate for candidate in self.finalists if candidate.baseline)

    def seconds_a_fold(self, candidate: Candidate) -> float:
        return self.seconds[candidate] / len(self.losses[candidate])

    def odds(self) -> dict[Candidate, float]:
        """Each finalist's `odds`, best first."""
        finalists = self.finalists
        return dict(zip(finalists, odds(np.array(list(finalists.values()))).tolist(), strict=True))

    def gain(self, candidate: Candidate) -> tuple[float, float]:
        """The fall in loss from the baseline, on the folds that it played, and its error."""
        own = self.losses[candidate]
        gains = np.concatenate(self.losses[self.baseline][: len(own)]) - np.concatenate(own)
        return mean_and_error(gains)

    def weights(self) -> dict[Candidate, float]:
        """Blend weights, best first: the winner with many rows, and all that might be with few.

        On inner splits of the benchmark, neither the best alone nor fitted weights did better.
        """
        return {
            candidate: own for candidate, own in self.odds().items() if own >= _LEAST_BLEND_ODDS
        }

    def coefficients(self, weights: dict[Candidate, float]) -> dict[Candidate, float]:
        """Weights over each candidate's own scale, as held-out rows meet it.

        Training rows would mislead: a metric that overfits has pulled their classes to points.
        """
        return {
            candidate: weight / geometric_mean(self.gaps.get(candidate, [1.0]))
            for candidate, weight in weights.items()
        }

    def leaderboard(self, weights: dict[Candidate, float]) -> list[dict[str, Any]]:
        """A row for each candidate: the finalists, then those that dropped out."""
        rows: list[dict[str, Any]] = []
        for candidate, losses in self.losses.items():
            gain, error = self.gain(candidate)
            rows.append(
                {
                    "candidate": candidate.name,
                    "loss": float(np.concatenate(losses).mean()),
                    "gain": gain,
                    "standard_error": error,
                    "folds": len(losses),
                    "weight": weights.get(candidate, 0.0),
                    "seconds": self.seconds[candidate],
                }
            )
        return sorted(rows, key=lambda row: (-row["folds"], row["loss"]))

    def summary(self, weights: dict[Candidate, float], improved: bool) -> str:
        """The outcome in words."""
        leader, baseline, finalists = next(iter(weights)), self.baseline, self.finalists
        cut = " The time budget cut the search short." if self.out_of_time else ""
        if leader == baseline:
            ties = f"that, blended with {len(weights) - 1} more"
            result = "just that" if len(weights) == 1 else ties
            return f"Nothing beat {baseline.name} Euclidean distance. The metric is {result}.{cut}"
        result = leader.name
        if len(weights) > 1:
            result = f"a blend of {len(weights)}, led by {leader.name}"
        after, before = finalists[leader].mean(), finalists[baseline].mean()
        verdict = "Learning beat" if improved else "Nothing clearly beat"
        return (
            f"{verdict} {baseline.name} Euclidean distance (held-out loss {after:.3g} against "
            f"{before:.3g}{'' if improved else ', which could be chance'}). "
            f"The metric is {result}.{cut}"
        )


def race(
    X: Features,
    sample: np.ndarray,
    folds: Sequence[ValidationFold],
    candidates: list[Candidate],
    *,
    make_fitter: MakeFitter,
    deadline: float,
    progress: Progress,
) -> RaceResults:
    """Validate `candidates` on `folds` of the rows `sample`, until the monotonic `deadline`."""
    results, done = RaceResults(), 0
    first = 1 if folds and len(folds[0].test) >= _FIRST_ROUND_ROWS else 2
    for group in (folds[:first], folds[first:]):
        if not group:
            break
        left = deadline - time.monotonic()
        if done and left < len(group) * sum(map(results.seconds_a_fold, candidates)):
            results.out_of_time = True
            break
        # Only the first round is cut short by the clock, since finalists must play every fold.
        turns = math.ceil(len(group) / thread_count(None))
        score = partial(_score, candidates, make_fitter, np.inf if done else left / turns)
        by_fold = Batches(X, [sample] * len(group)).map(score, each=group)
        played = [each for each in candidates if all(each in scored for scored in by_fold)]
        results.out_of_time |= len(played) < len(candidates)
        for candidate in played:
            losses, gaps, seconds = zip(*(scored[candidate] for scored in by_fold), strict=True)
            results.losses.setdefault(candidate, []).extend(losses)
            results.gaps.setdefault(candidate, []).extend(gaps)
            results.seconds[candidate] = results.seconds.get(candidate, 0) + sum(seconds)
        done += len(group)
        progress(done, next(iter(results.finalists.values())).mean())
        chances, baseline = results.odds(), results.baseline
        candidates = [c for c in played if chances[c] > _ELIMINATION_ODDS or c == baseline]
    return results


def _score(
    candidates: list[Candidate],
    make_fitter: MakeFitter,
    seconds: float,
    X: Features,
    fold: ValidationFold,
) -> dict[Candidate, tuple[np.ndarray, float, float]]:
    """The held-out losses, neighbour gap and seconds of each candidate that got its turn."""
    deadline = time.monotonic() + seconds
    fitter, X_test = make_fitter(X[fold.train], fold.known), X[fold.test]
    embedded: dict[Projection, Any] = {}

    def score(candidate: Candidate) -> tuple[np.ndarray, float, float] | None:
        if (started := time.monotonic()) > deadline and candidate not in (STANDARDISED, RAW):
            return None
        if not fitter.moments.spread.any():  # The training rows are one point: nothing can win.
            return np.zeros(len(fold.test)), 1.0, 0.0
        fitted, Z = candidate.fit(fitter)
        if (projection := fitted.projection) not in embedded:
            embedded[projection] = projection.embed(X_test)
        # A sparse metric's rows are as wide as X, and no other candidate uses them.
        Z_test = fitted.project(
            embedded.pop(projection) if projection.metric.is_sparse else embedded[projection]
        )
        return *fold.known.losses(Z, fold.held_out, Z_test), time.monotonic() - started

    return {each: scored for each, scored in map_candidates(score, candidates).items() if scored}
