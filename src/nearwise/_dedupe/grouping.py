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
    """A group for each record. Entities may grow and join, and lose only their `loose` records.

    Both masks mark records. Only the `active` ones, with their likely matches, are looked at.
    """
    count = len(state)
    start = np.unique(np.where(loose, -1 - np.arange(count), state.entity), return_inverse=True)[1]
    together = np.vstack([state.judged[state.same], rules.demanded()])
    together = together[~share(start, together)]
    likely = state.pairs[state.probabilities >= threshold]
    likely = likely[np.isin(start[likely], start[active]).any(axis=1)]
    in_play = np.isin(start, start[np.vstack([likely, together])])
    relevant = in_play[state.pairs].all(axis=1) & ~share(start, state.pairs)
    pairs, probabilities = state.pairs[relevant], state.probabilities[relevant]

    def breaking_rules(forbidden: np.ndarray) -> np.ndarray:
        return forbidden[~(share(state.confirmed, forbidden) | share(start, forbidden))]

    apart = np.vstack([state.judged[~state.same], breaking_rules(pairs[rules.forbid(pairs)])])
    # Records that were never each other's candidates can still meet in a group, through a third.
    # Each such breach becomes a pair to keep apart, until the groups have none.
    while True:
        groups = group(count, pairs, probabilities, threshold, together, apart, start)
        formed = np.unique(groups[in_play])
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
