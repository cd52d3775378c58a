"""Learning a linker's model from judged pairs, from known matches alone, or from nothing."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from nearwise._link.guess import guess_stages
from nearwise._link.model import Model, Scored, Stage, Standings
from nearwise._link.records import Records
from nearwise._link.regression import TrainingPairs, fit_stage
from nearwise._link.tokens import Bags

FEWEST_MATCHES = 5
_N_STAGES = 3
_SAMPLE = 10_000
_FEWEST_RECORDS_OF_A_WORD, _MOST_WORDS = 8, 5000
# The guess learns from the easiest pairs, so it is too sure of itself to be taken at its word.
_TRUST_IN_GUESS = 0.5
# The wary stage expects this many records without a match for each record that was learned from.
_UNMATCHED = 2.0


def guess(records: Records) -> Model:
    """The model that the records suggest by themselves."""
    stages = guess_stages(records)
    return _finished(records, (), stages, stages[-1], is_guess=True)


def learn(
    records: Records, start: Model, pairs: np.ndarray, same: np.ndarray, *, asked: bool = False
) -> Model:
    """The model of some judged pairs of record numbers, which begins from the guess `start`.

    Pairs that were `asked` about for being doubtful are no fair sample of the matches.
    """
    candidates, judged = start.score(records), start.score(records, pairs)
    has_matches = bool(same.sum() >= FEWEST_MATCHES)
    by_matches = has_matches and not asked and not _shows_line(records, candidates, judged, same)
    share = _known_share(records, candidates, judged.take(same)) if by_matches else 1.0
    bags = records.bags["words"]
    chosen = _telling_words(bags, pairs)
    words = tuple(bags.vocabulary.gather(chosen))

    def fit(prior: Stage, examples: TrainingPairs) -> Stage:
        return fit_stage(prior, examples, bags.lacking(examples.scored.compared.pairs)[:, chosen])

    stages: list[Stage] = []
    candidates, judged = Scored.start(candidates.compared), Scored.start(judged.compared)
    for place in range(_N_STAGES):
        if stages:
            candidates, judged = (e.under(stages[-1], records, words) for e in (candidates, judged))
            standings = Standings(records, candidates.scores)
            candidates, judged = candidates.against(standings), judged.against(standings)
        examples = TrainingPairs.of(judged, same)
        if by_matches:
            examples = examples.joined(_unjudged(records, candidates, judged, share))
        guessed = start.stages[0 if place == 0 else 1]  # Only the first stage has no rivals.
        prior = Stage._make(_TRUST_IN_GUESS * part for part in guessed)
        stages.append(fit(prior, examples))
    wary = fit(prior, examples.joined(_unmatched(records, candidates, examples)))
    return _finished(records, words, tuple(stages), wary, is_guess=not has_matches)


def _shows_line(records: Records, candidates: Scored, judged: Scored, same: np.ndarray) -> bool:
    """Whether enough of the non-matches are near misses. Those picked at random are too easy."""
    if len(candidates.scores) == 0:
        return True
    is_near = np.isin(records.keys(judged.compared.pairs), records.keys(candidates.compared.pairs))
    is_near &= judged.scores >= np.quantile(candidates.scores, 0.7)
    return np.sum(is_near & ~same) >= max(3, same.sum() / 10)


def _telling_words(bags: Bags, pairs: np.ndarray) -> np.ndarray:
    """The common words, such as "upgrade" or "junior", that most often set a pair apart."""
    uses = np.bincount(bags.lacking(pairs).indices, minlength=len(bags.counts))
    uses[bags.counts < _FEWEST_RECORDS_OF_A_WORD] = 0
    n_words = min(_MOST_WORDS, np.count_nonzero(uses))
    return np.sort(np.argsort(-uses, kind="stable")[:n_words])


def _known_share(records: Records, candidates: Scored, matches: Scored) -> float:
    """About what share of all true matches is known.

    Pairs that score as well as the better known matches are nearly all matches, so the share is
    counted among those. Too high a share would lose matches, so the count errs low.
    """
    high = np.quantile(matches.scores, 0.3)
    known = np.sum(matches.scores >= high)
    others = np.sum(candidates.without(records, matches.compared.pairs).scores >= high)
    return float(0.65 * known / (known + others))


def _unjudged(records: Records, candidates: Scored, judged: Scored, share: float) -> TrainingPairs:
    """A sample of the other candidates. They are unmarked, although some are matches."""
    keys = records.keys(candidates.compared.pairs)
    others = np.flatnonzero(~np.isin(keys, records.keys(judged.compared.pairs)))
    others = others[np.argsort(-candidates.scores[others], kind="stable")]
    # Nearly all doubtful pairs are in the best fifth, so the rest is sampled more thinly.
    parts = np.split(others, [len(others) // 5])
    strides = len(parts[0]) // _SAMPLE + 1, 10 * (len(parts[1]) // (10 * _SAMPLE) + 1)
    parts = [part[::stride] for part, stride in zip(parts, strides, strict=True)]
    counts = np.repeat(strides, list(map(len, parts)))
    return TrainingPairs.of(candidates.take(np.concatenate(parts)), False, counts, share)


def _unmatched(records: Records, candidates: Scored, examples: TrainingPairs) -> TrainingPairs:
    """The non-matches as they would look if their records had no match to beat them."""
    standings = Standings(records, np.where(candidates.scores > 0, -np.inf, candidates.scores))
    is_other = ~examples.same & ((examples.known_share == 1) | (examples.scored.scores < 0))
    scored = examples.scored.take(is_other).against(standings)
    return TrainingPairs.of(scored, False, _UNMATCHED * examples.counts[is_other])


def _finished(
    records: Records,
    words: tuple[str, ...],
    stages: tuple[Stage, ...],
    wary: Stage,
    *,
    is_guess: bool,
) -> Model:
    """The model of these stages, with what is usual in these tables."""
    model = Model(tuple(records.fields), words, stages, wary, is_guess, np.empty(0), np.empty(0))
    scored = model.score(records)
    chances = expit(scored.scores)
    sides = np.array([chances, 1 - chances])
    typical = sides @ model.costs(records, scored) / sides.sum(axis=1, keepdims=True).clip(1e-9)
    matched = np.array([each.mean() for each in model.chances_of_a_match(records, scored)])
    return replace(model, typical=typical, matched=matched)
