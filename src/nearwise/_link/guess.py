"""A linker's weights when no pair has been judged.

Two records that are each other's best candidate are probably a match, and their other candidates
are probably not. Those pairs teach which differences matter. The line between matches and the rest
is then drawn where the records' best scores fall into two groups.
"""

import numpy as np
from scipy.special import expit

from nearwise._link.model import N_PENALTIES, Scored, Stage, Standings
from nearwise._link.records import Records
from nearwise._link.regression import TrainingPairs, fit_stage

_FARTHEST = 20.0
_RIVALS = np.array([0.15, 0.15, 0.55, 0.55])
_ROUNDS = 5
# One runner-up in this many stands for a record without a match. So there is a lower group even
# where every record has a match, and it does not swamp the real scores where few have one.
_THINNING = 4
_DOUBT = 2.0  # In log odds. It lowers those stand-ins, since some runners-up are second matches.
_FEWEST_SURE, _MOST_SURE = 10, 500
# However the scores fall, the line lies between these shares of the farthest distance.
_LINE_LIMITS = 0.2, 0.6


def guess_stages(records: Records) -> tuple[Stage, Stage]:
    """A stage without rivals, and one with them."""
    start = Stage(0.0, _FARTHEST * records.starting_weights(), np.zeros(N_PENALTIES), np.empty(0))
    weights, candidates = start.weights, records.candidates
    for round_ in range(_ROUNDS + 1):
        alone = -candidates.dot(weights)
        standings = Standings(records, alone)
        scores = alone - standings.penalties(candidates.pairs, alone) @ _RIVALS
        leads = standings.deficits(candidates.pairs, alone) <= 0
        # Runners-up show how a best candidate scores when a record has no match.
        unmatched = standings.second[np.isfinite(standings.second)][::_THINNING] - _DOUBT
        farthest = _FARTHEST * max(1, weights.sum() / start.weights.sum())
        line = _divide(np.append(scores[leads.any(axis=1)], unmatched), farthest)
        sure = np.flatnonzero(leads.all(axis=1) & (scores > line))
        if round_ == _ROUNDS or len(sure) < _FEWEST_SURE:
            break
        sure = sure[scores[sure] >= np.quantile(scores[sure], 0.2)]
        sure = sure[:: len(sure) // _MOST_SURE + 1]
        # A rival that is better than most matches may be a second match, so it is no example.
        is_rival = np.isin(candidates.pairs, candidates.pairs[sure]).any(axis=1)
        is_rival &= (alone < np.quantile(alone[sure], 0.8)) & ~leads.all(axis=1)
        chosen = np.append(sure, np.flatnonzero(is_rival))
        same = np.arange(len(chosen)) < len(sure)
        examples = TrainingPairs.of(Scored.start(candidates.take(chosen)), same)
        weights = fit_stage(start._replace(constant=-line), examples).weights
    first = start._replace(constant=-line, weights=weights)
    return first, first._replace(rivals=_RIVALS)


def _divide(scores: np.ndarray, farthest: float) -> float:
    """Where two normal distributions of one spread, fitted by EM, are equally likely."""
    highest, lowest = (-farthest * share for share in _LINE_LIMITS)
    if len(scores) < 2 * _FEWEST_SURE:
        return (highest + lowest) / 2 - _DOUBT
    upper = expit(scores - scores.mean()).clip(1e-9, 1 - 1e-9)
    for _ in range(50):
        high, low = np.average(scores, weights=upper), np.average(scores, weights=1 - upper)
        variance = np.mean(upper * (scores - high) ** 2 + (1 - upper) * (scores - low) ** 2)
        slope = max(high - low, 1e-6) / max(variance, 0.1)
        line = (high + low) / 2 - np.log(upper.mean() / (1 - upper.mean())) / slope
        upper = expit(slope * (scores - line)).clip(1e-9, 1 - 1e-9)
    return float(np.clip(line, lowest, highest))
