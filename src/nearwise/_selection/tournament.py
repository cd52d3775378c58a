"""Inner validation: every candidate on the first folds, and those still in the race on the rest."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from nearwise._core.blocks import Batches, thread_count
from nearwise._core.progress import Progress
from nearwise._selection.candidates import BASELINES, Pool
from nearwise._selection.sampling import Fold
from nearwise._selection.views import View

_FIRST_ROUND_ROWS = 200  # One fold is enough to start with if it holds out this many. Else two.
_OUT_OF_THE_RACE = 2.0  # Standard errors behind the leader.
_NEGLIGIBLE = 0.2


@dataclass
class Standings:
    """Each candidate's losses on the held-out rows (or tuples) of the folds that it played."""

    losses: dict[str, list[np.ndarray]] = field(default_factory=dict)
    gaps: dict[str, list[float]] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    out_of_time: bool = False

    @property
    def finalists(self) -> dict[str, np.ndarray]:
        """The losses of those that played every fold, best first; a tie goes to the earlier."""
        most = max(map(len, self.losses.values()))
        played = {n: np.concatenate(own) for n, own in self.losses.items() if len(own) == most}
        return dict(sorted(played.items(), key=lambda item: np.float32(item[1].mean())))

    @property
    def baseline(self) -> str:
        """The best unlearned metric."""
        return next(name for name in self.finalists if name in BASELINES)

    def behind(self) -> dict[str, float]:
        """Each finalist's lag behind the leader, in typical standard errors of a difference."""
        finalists = self.finalists
        gaps = np.array(list(finalists.values()))
        gaps -= gaps[0]
        if len(gaps) == 1:
            return dict.fromkeys(finalists, 0.0)
        error = np.median(gaps[1:].std(axis=1)) / np.sqrt(gaps.shape[1])
        return dict(zip(finalists, gaps.mean(axis=1) / max(error, 1e-9), strict=True))

    def gain(self, name: str) -> tuple[float, float]:
        """The fall in loss from the baseline, on the folds that `name` played, and its error."""
        own = self.losses[name]
        gains = np.concatenate(self.losses[self.baseline][: len(own)]) - np.concatenate(own)
        return float(gains.mean()), float(gains.std() / np.sqrt(max(len(gains) - 1, 1)))

    def weights(self) -> dict[str, float]:
        """Blend weights, best first, which fall by e for each standard error behind the leader.

        With many rows this picks the winner, and with few it averages all that might be.
        """
        odds = {name: np.exp(-lag) for name, lag in self.behind().items()}
        return {name: float(value) for name, value in odds.items() if value >= _NEGLIGIBLE}

    def coefficients(self, weights: dict[str, float]) -> dict[str, float]:
        """Weights over each candidate's own scale, as held-out rows meet it.

        Training rows would mislead: a metric that overfits has pulled their classes to points.
        """
        return {n: w / np.exp(np.log(self.gaps.get(n, [1.0])).mean()) for n, w in weights.items()}

    def leaderboard(self, weights: dict[str, float]) -> list[dict[str, Any]]:
        """A row for each candidate: the finalists, then those that dropped out."""
        rows: list[dict[str, Any]] = []
        for name, losses in self.losses.items():
            gain, error = self.gain(name)
            rows.append(
                {
                    "candidate": name,
                    "loss": float(np.concatenate(losses).mean()),
                    "gain": gain,
                    "standard_error": error,
                    "folds": len(losses),
                    "weight": weights.get(name, 0.0),
                    "seconds": self.seconds[name],
                }
            )
        return sorted(rows, key=lambda row: (-row["folds"], row["loss"]))

    def summary(self, weights: dict[str, float], improved: bool) -> str:
        """The outcome in words."""
        leader, baseline, finalists = next(iter(weights)), self.baseline, self.finalists
        cut = " The time budget cut the search short." if self.out_of_time else ""
        if leader == baseline:
            ties = f"that, blended with {len(weights) - 1} that did about as well"
            result = "just that" if len(weights) == 1 else ties
            return f"Nothing beat {baseline} Euclidean distance. The metric is {result}.{cut}"
        result = leader if len(weights) == 1 else f"a blend of {len(weights)}, led by {leader}"
        after, before = finalists[leader].mean(), finalists[baseline].mean()
        verdict = "Learning beat" if improved else "Nothing clearly beat"
        return (
            f"{verdict} {baseline} Euclidean distance (held-out loss {after:.3g} against "
            f"{before:.3g}{'' if improved else ', which could be chance'}). "
            f"The metric is {result}.{cut}"
        )


def play(
    X: Any,
    sample: np.ndarray,
    folds: Sequence[Fold],
    names: list[str],
    *,
    n_components: int | None,
    deadline: float,
    n_jobs: int | None,
    progress: Progress,
) -> Standings:
    """Validate `names` on `folds` of the rows `sample`, until the `time.monotonic` `deadline`."""
    standings, done = Standings(), 0
    first = 1 if folds and len(folds[0].test) >= _FIRST_ROUND_ROWS else 2
    for group in (folds[:first], folds[first:]):
        if not group:
            break
        left = deadline - time.monotonic()
        if done and left < len(group) / done * sum(standings.seconds[name] for name in names):
            standings.out_of_time = True
            break
        turns = -(-len(group) // thread_count(n_jobs))
        score = partial(_score, names, n_components, np.inf if done else left / turns)
        results = Batches(X, [sample] * len(group)).map(score, n_jobs, each=group)
        played = [name for name in names if all(name in result for result in results)]
        standings.out_of_time |= len(played) < len(names)
        for name in played:
            losses, gaps, seconds = zip(*(result[name] for result in results), strict=True)
            standings.losses.setdefault(name, []).extend(losses)
            standings.gaps.setdefault(name, []).extend(gaps)
            standings.seconds[name] = standings.seconds.get(name, 0) + sum(seconds)
        done += len(group)
        progress(done, next(iter(standings.finalists.values())).mean())
        lag, baseline = standings.behind(), standings.baseline
        names = [name for name in played if lag[name] < _OUT_OF_THE_RACE or name == baseline]
    return standings


def _score(
    names: list[str], n_components: int | None, seconds: float, X: Any, fold: Fold
) -> dict[str, tuple[np.ndarray, float, float]]:
    deadline = time.monotonic() + seconds
    pool, X_test = Pool(X[fold.train], fold.known, n_components), X[fold.test]
    embedded: dict[View, Any] = {}

    def score(name: str) -> tuple[np.ndarray, float, float] | None:
        if (started := time.monotonic()) > deadline and name not in BASELINES[:2]:
            return None
        if not pool.moments.spread.any():  # The training rows are one point: nothing can win.
            return np.zeros(len(fold.test)), 1.0, 0.0
        candidate, Z = pool.fit(name)
        if (view := candidate.view) not in embedded:
            embedded[view] = view.embed(X_test)
        # A sparse metric's rows are as wide as X, and no other candidate uses them.
        Z_test = candidate.project(embedded.pop(view) if view.metric.is_sparse else embedded[view])
        return *fold.known.losses(Z, fold.held_out, Z_test), time.monotonic() - started

    return {name: result for name, result in pool.each(score, names).items() if result}
