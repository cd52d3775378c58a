"""Learning a linker's model from judged pairs, or from known matches alone."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit

from nearwise._link.differences import STEPS
from nearwise._link.model import N_PENALTIES, Model, Scored, Stage
from nearwise._link.prior import PriorOdds
from nearwise._link.rates import Standings
from nearwise._link.records import Records

FEWEST_MATCHES = 5
_N_STAGES = 3  # More stages settle longer chains of rivals, and each takes as long as the first.
_SAMPLE = 10_000  # How many unjudged pairs stand for the rest, which trades noise against time.
# A rarer word would be fitted to single pairs, and might name somebody in the saved file.
_FEWEST_RECORDS_OF_A_WORD, _MOST_WORDS = 8, 5000
# The wary stage expects this many records without a match for each record that was learned from.
_UNMATCHED = 2.0
_ANCHORS = 20  # The prior counts as this many judged pairs. More make it harder to overrule.
# How firmly the constant, the weights, the penalties, the trust and the words are each held to the
# prior: the inverse of a variance. Firmer holds are safer with few answers, and slower to learn.
_HOLDS = 0.5, 2.5, 2.0, 5.0, 4.0


class TrainingPairs(NamedTuple):
    """Pairs to learn from, how surely each is marked as a match, and how many pairs it stands for.

    Where `known_share` is below 1, only that share of the true matches is marked, so that an
    unmarked pair may be a match all the same (Elkan and Noto 2008).
    """

    scored: Scored
    same: np.ndarray
    counts: np.ndarray
    known_share: np.ndarray

    @classmethod
    def of(cls, scored: Scored, same: Any, counts: Any = 1.0, share: float = 1.0) -> TrainingPairs:
        """Training pairs, for all of which one value may be given."""
        n = len(scored.scores)
        return cls(scored, np.full(n, same), np.full(n, counts), np.full(n, share))

    def joined(self, other: TrainingPairs) -> TrainingPairs:
        """These pairs, and then the other's."""
        scored = Scored._make(map(np.concatenate, zip(self.scored, other.scored, strict=True)))
        return TrainingPairs(scored, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))


def learn(prior: PriorOdds, pairs: np.ndarray, same: np.ndarray, *, asked: bool = False) -> Model:
    """The model of any judged pairs of record numbers.

    Pairs that were `asked` about for being doubtful are no fair sample of the matches.
    """
    records = prior.records
    if len(pairs) == 0:
        return Model(tuple(records.fields), prior.rates).with_what_is_usual(prior)
    candidates, judged = Scored.start(prior), Scored.start(prior, pairs)
    has_matches = bool(same.sum() >= FEWEST_MATCHES)
    by_matches = has_matches and not asked and not _shows_line(records, candidates, judged, same)
    share = _known_share(records, candidates, judged.take(same)) if by_matches else 1.0
    comparer = prior.candidates.comparer
    chosen = _telling_words(comparer.lacking(pairs), comparer.words.counts)
    words = tuple(comparer.words.vocabulary.gather(chosen))

    def fit(examples: TrainingPairs) -> Stage:
        examples = examples.joined(_anchors(candidates, judged, same))
        return _fit_stage(examples, comparer.lacking(examples.scored.pairs)[:, chosen])

    stages: list[Stage] = []
    # Within one table a record's other candidates are often its duplicates too, and no rivals. The
    # prior tells the two apart, so one stage without rivals is enough.
    for _ in range(1 if records.is_one_table else _N_STAGES):
        if stages:
            candidates, judged = (e.under(stages[-1], prior, words) for e in (candidates, judged))
            standings = Standings(records, candidates.pairs, candidates.scores)
            candidates, judged = (e.against(standings, records) for e in (candidates, judged))
        examples = TrainingPairs.of(judged, same)
        if by_matches:
            examples = examples.joined(_unjudged(records, candidates, judged, share))
        stages.append(fit(examples))
    wary = stages[-1]
    if not records.is_one_table:
        wary = fit(examples.joined(_unmatched(records, candidates, examples)))
    verdicts = np.unique(np.column_stack([records.fingerprints[pairs], same]), axis=0)
    parts = tuple(records.fields), prior.rates, not has_matches, words, (*stages, wary)
    return Model(*parts, verdicts=verdicts).with_what_is_usual(prior)


def _is_among(records: Records, scored: Scored, others: Scored) -> np.ndarray:
    return np.isin(records.keys(scored.pairs), records.keys(others.pairs))


def _shows_line(records: Records, candidates: Scored, judged: Scored, same: np.ndarray) -> bool:
    """Whether enough of the non-matches are near misses. Those picked at random are too easy."""
    if len(candidates.scores) == 0:
        return True
    is_near = _is_among(records, judged, candidates)
    is_near &= judged.scores >= np.quantile(candidates.scores, 0.7).clip(max=-4)
    return np.sum(is_near & ~same) >= max(3, same.sum() / 10)


def _telling_words(lacking: sparse.csr_array, counts: np.ndarray) -> np.ndarray:
    """The common words, such as "upgrade" or "junior", that most often set a pair apart."""
    uses = np.bincount(lacking.indices, minlength=len(counts))
    uses[counts < _FEWEST_RECORDS_OF_A_WORD] = 0
    return np.sort(np.argsort(-uses, kind="stable")[: min(_MOST_WORDS, np.count_nonzero(uses))])


def _known_share(records: Records, candidates: Scored, matches: Scored) -> float:
    """About what share of all true matches is known.

    Pairs that score as well as the better known matches are nearly all matches, so the share is
    counted among those. Too high a share would lose matches, so the count errs low.
    """
    high = np.quantile(matches.scores, 0.3)
    known = np.sum(matches.scores >= high)
    others = candidates.scores[~_is_among(records, candidates, matches)]
    share = known / (known + np.sum(others >= high))
    # If the prior ranks the known matches low, its count of all matches is the better guide.
    n_known = len(matches.scores)
    return float(0.65 * max(share, n_known / (n_known + expit(others).sum())))


def _unjudged(records: Records, candidates: Scored, judged: Scored, share: float) -> TrainingPairs:
    """A sample of the other candidates. They are unmarked, although some are matches."""
    others = np.flatnonzero(~_is_among(records, candidates, judged))
    others = others[np.argsort(-candidates.scores[others], kind="stable")]
    # Nearly all doubtful pairs are in the best fifth, so the rest is sampled more thinly.
    parts = np.split(others, [len(others) // 5])
    strides = len(parts[0]) // _SAMPLE + 1, 10 * (len(parts[1]) // (10 * _SAMPLE) + 1)
    parts = [part[::stride] for part, stride in zip(parts, strides, strict=True)]
    counts = np.repeat(strides, list(map(len, parts)))
    return TrainingPairs.of(candidates.take(np.concatenate(parts)), False, counts, share)


def _anchors(candidates: Scored, judged: Scored, same: np.ndarray) -> TrainingPairs:
    """Typical matches and near misses, each marked with the prior's own probability.

    They cost nothing while the model agrees with the prior, so that a handful of surprising
    answers can only nudge it. Many show that the prior is wrong here, and then it counts for less.
    """
    n_surprises = np.sum(np.where(same, -judged.prior, judged.prior) > 4)
    worth = _ANCHORS / (1 + n_surprises / _ANCHORS) ** 2
    chances, steps = expit(candidates.prior), (np.arange(100) + 0.5) / 100
    totals = np.cumsum([chances, np.minimum(1 - chances, np.sqrt(chances))], axis=1)
    places = [np.searchsorted(total, steps * total[-1]) for total in totals if len(total)]
    chosen = np.array(places, np.intp).ravel()
    return TrainingPairs.of(candidates.take(chosen), chances[chosen], worth / 200)


def _unmatched(records: Records, candidates: Scored, examples: TrainingPairs) -> TrainingPairs:
    """The non-matches as they would look if their records had no match to beat them."""
    losers = np.where(candidates.scores > 0, -np.inf, candidates.scores)
    is_other = ~examples.same & ((examples.known_share == 1) | (examples.scored.scores < 0))
    scored = examples.scored.take(is_other)
    scored = scored.against(Standings(records, candidates.pairs, losers), records)
    return TrainingPairs.of(scored, False, _UNMATCHED * examples.counts[is_other])


def _fit_stage(examples: TrainingPairs, lacking: sparse.csr_array) -> Stage:
    """Logistic regression, held near the prior, in which no difference may speak for a match.

    `lacking` has a column for each word.
    """
    scored, same, counts, known_share = examples
    parts = [scored.differences / np.float32(STEPS), scored.penalties, -scored.prior[:, None]]
    X = np.hstack(parts, dtype=np.float32)
    d = X.shape[1]
    # The constant is held where pairs are in doubt, which leaves the weights free to grow.
    doubt = expit(-np.abs(scored.prior)) + 1e-6
    centre = np.average(X, axis=0, weights=doubt * counts).astype(np.float32)
    X -= centre
    sizes = [1, d - N_PENALTIES - 1, N_PENALTIES, 1, lacking.shape[1]]
    start, hold = np.repeat([-centre[-1], 0, 0, 1, 0], sizes), np.repeat(_HOLDS, sizes)
    with np.errstate(divide="ignore"):
        log_unmarked = np.log1p(-known_share)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        scores = point[0] - X @ point[1 : d + 1].astype(np.float32) - lacking @ point[d + 1 :]
        hidden = scores + log_unmarked
        losses = np.logaddexp(0, scores) - same * scores - (1 - same) * np.logaddexp(0, hidden)
        errors = counts * (expit(scores) - same - (1 - same) * expit(hidden))
        slopes = [[errors.sum()], -errors.astype(np.float32) @ X, -errors @ lacking]
        pull = hold * (point - start)
        return np.sum(counts * losses) + pull @ (point - start) / 2, np.concatenate(slopes) + pull

    bounds = optimize.Bounds(np.repeat([-np.inf, 0, 0, 0, -np.inf], sizes), np.inf)
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x
    constant, weights, rivals, trust, words = np.split(found, np.cumsum(sizes)[:-1])
    return Stage(float(constant[0] + centre @ found[1 : d + 1]), weights, rivals, trust[0], words)
