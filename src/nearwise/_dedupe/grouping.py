"""From probabilities, rules and verdicts to groups of records, and to the pairs still in doubt.

A person's verdict overrules a "never" rule, which overrules an "always" rule, which overrules the
linker.
"""

import numpy as np

from nearwise._dedupe.entities import Entities, components, share
from nearwise._dedupe.rules import Rules
from nearwise._link.groups import doubtful, group


def regrouped(
    state: Entities, rules: Rules, threshold: float, loose: np.ndarray, active: np.ndarray
) -> np.ndarray:
    """For each record, the first of its group. Entities lose only their `loose` records.

    They may also grow and join. Both masks mark records. Only the `active` ones, with their likely
    matches, are looked at.
    """
    numbers = np.arange(len(state))
    start = _firsts(np.where(loose, state.next_entity + numbers, state.entity))

    def in_groups_of(records: np.ndarray) -> np.ndarray:
        return (np.bincount(start[records].ravel(), minlength=len(state)) > 0)[start]

    together = np.vstack([state.judged[state.same], rules.demanded()])
    together = together[~share(start, together)]
    likely = state.pairs[state.probabilities >= threshold]
    likely = likely[in_groups_of(active)[likely].any(axis=1)]
    in_play = in_groups_of(np.vstack([likely, together]))
    # A day's records touch few of the others, so only those are numbered and grouped.
    played, number = np.flatnonzero(in_play), np.cumsum(in_play) - 1
    relevant = np.flatnonzero(in_play[state.pairs[:, 0]] & in_play[state.pairs[:, 1]])
    relevant = relevant[~share(start, state.pairs[relevant])]
    pairs, probabilities = state.pairs[relevant], state.probabilities[relevant]

    def breaking_rules(forbidden: np.ndarray) -> np.ndarray:
        if len(forbidden) == 0:
            return forbidden
        return forbidden[~(share(state.confirmed, forbidden) | share(start, forbidden))]

    apart = np.vstack([state.judged[~state.same], breaking_rules(pairs[rules.forbid(pairs)])])
    apart, groups = apart[in_play[apart].all(axis=1)], start.copy()
    # Records that were never each other's candidates can still meet in a group, through a third.
    # Each such breach becomes a pair to keep apart, until the groups have none.
    while len(played):
        constraints = number[together], number[apart], start[played]
        found = group(len(played), number[pairs], probabilities, threshold, *constraints)
        groups[played] = played[_firsts(found)]
        formed = np.unique(groups[played])
        breaches = breaking_rules(
            rules.forbidden_between(groups, np.column_stack([formed, formed]))
        )
        if len(breaches) == 0:
            break
        apart = np.vstack([apart, breaches])
    unmet = state.judged[state.same & ~share(groups, state.judged)]
    if len(unmet) == 0:
        return groups
    # Some other record of the two entities stands in the way of a verdict, so it must be free.
    loose = loose | np.isin(state.entity, state.entity[unmet])
    return regrouped(state, rules, threshold, loose, active | loose)


def _firsts(labels: np.ndarray) -> np.ndarray:
    """For each of some small whole numbers, the position of the first that equals it."""
    first = np.full(labels.max(initial=0) + 1, len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return first[labels]


def in_doubt(state: Entities, rules: Rules, most: int) -> np.ndarray:
    """The places of the pairs that a person should judge, the most useful first."""
    groups = np.unique(state.entity, return_inverse=True)[1]
    places = doubtful(state.pairs, state.probabilities, groups)
    pairs = state.pairs[places]
    # A rule or a verdict may have settled a pair, or any other pair between its two entities.
    certain = components(len(state), np.vstack([state.judged[state.same], rules.demanded()]))
    between = groups[pairs[~share(groups, pairs)]]
    apart = np.vstack([state.judged[~state.same], rules.forbidden_between(groups, between)])
    keys, settled = (np.sort(groups[each], axis=1) @ [len(state), 1] for each in (pairs, apart))
    return places[~(share(certain, pairs) | np.isin(keys, settled))][:most]
