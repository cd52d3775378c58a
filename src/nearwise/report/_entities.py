"""The page about a deduplicated list: how many things it holds, and why records were merged."""

from __future__ import annotations

import os
from typing import NamedTuple

import numpy as np

from nearwise._dedupe.deduplicator import Deduplicator
from nearwise._dedupe.entities import Entities, share
from nearwise._dedupe.rules import as_list
from nearwise.report._html import write_page
from nearwise.tables._text import as_text

# With more of these, a page is too long to read and too large to mail.
_MOST_ENTITIES, _MOST_RECORDS, _MOST_COLUMNS, _MOST_MERGES = 6, 12, 20, 200
_SIZE_BANDS = (1, 2, 3, 4, 5, 10, 20, 50, 100)
# A group is suspicious if it is this many times as large as nine in ten of the others. A lower
# value flags more of the things that really are listed often.
_SUSPICIOUS = 3
_LEAST_REASON = 0.25  # In log-odds. A column that adds less is not worth a reader's attention.


class ShownEntity(NamedTuple):
    """An entity's merged cells, and for some of its records the id, the reason and the cells."""

    id: int
    size: int
    merged: list[str]
    records: list[tuple[str, str, list[str]]]


def write_entities(
    path: str | os.PathLike[str], deduplicator: Deduplicator, *, title: str = "Duplicates"
) -> None:
    """Write an HTML page about a fitted `Deduplicator`. It has no scripts and loads nothing.

    It shows how many things there are, the sizes of the groups, any that are suspiciously large,
    and examples with their reasons. So it holds some of the records.
    """
    state = deduplicator._state
    entities, sizes = np.unique(state.entity, return_counts=True)
    # Ten imagined pairs keep a lone giant from being its own yardstick.
    usual = np.quantile(np.append(sizes[sizes > 1], [2] * 10), 0.9)
    by_size = np.argsort(-sizes, kind="stable")
    large = entities[by_size[sizes[by_size] > _SUSPICIOUS * usual]]
    # The least certain merges are the ones worth a look, and the others show what is typical.
    links = _best_links(state)
    chances = np.where(links >= 0, np.append(state.probabilities, 0)[links], 1)
    by_doubt = state.entity[np.argsort(chances, kind="stable")]
    by_doubt = by_doubt[np.sort(np.unique(by_doubt, return_index=True)[1])]
    by_doubt = by_doubt[np.isin(by_doubt, entities[sizes > 1]) & ~np.isin(by_doubt, large)]
    spread = np.linspace(0, len(by_doubt) - 1, min(len(by_doubt), _MOST_ENTITIES)).astype(int)

    weights = deduplicator.linker_.weights_
    names = [name for name in state.table.columns if name != state.id_column]
    names = sorted(names, key=lambda name: -weights.get(name, 0))
    chosen = [*large[:_MOST_ENTITIES], *by_doubt[spread][::-1]]
    shown = _shown(deduplicator, chosen, links, names[:_MOST_COLUMNS])
    n_large = min(len(large), _MOST_ENTITIES)
    write_page(
        path,
        "entities.html",
        name=title,
        n_records=len(state),
        n_entities=len(entities),
        n_doubts=len(deduplicator.review(len(state.pairs) + 1)),
        n_verdicts=len(state.judged),
        bands=_bands(sizes),
        weights=sorted(weights.items(), key=lambda item: -item[1])[:_MOST_COLUMNS],
        rules={"Never": as_list(deduplicator.never), "Always": as_list(deduplicator.always)},
        columns=names[:_MOST_COLUMNS],
        n_columns=len(names),
        n_large=len(large),
        usual=int(np.ceil(usual)),
        large=shown[:n_large],
        examples=shown[n_large:],
        n_merges=len(state.merges),
        merges=state.merges[::-1][:_MOST_MERGES].tolist(),
    )


def _bands(sizes: np.ndarray) -> list[tuple[str, int, int]]:
    """For each range of sizes that occurs: its name, its entities and their records."""
    bands = []
    for low, high in zip(_SIZE_BANDS, [*_SIZE_BANDS[1:], np.inf], strict=True):
        if len(inside := sizes[(sizes >= low) & (sizes < high)]):
            ends = dict.fromkeys([inside.min(), inside.max()])
            bands.append((" to ".join(map("{:,}".format, ends)), len(inside), int(inside.sum())))
    return bands


def _best_links(state: Entities) -> np.ndarray:
    """For each record, the place of its likeliest pair within its entity, or −1."""
    within = np.flatnonzero(share(state.entity, state.pairs))
    within = within[np.argsort(-state.probabilities[within], kind="stable")]
    records, first = np.unique(state.pairs[within].ravel(), return_index=True)
    links = np.full(len(state), -1)
    links[records] = within[first // 2]
    return links


def _shown(
    deduplicator: Deduplicator, entities: list[int], links: np.ndarray, columns: list[str]
) -> list[ShownEntity]:
    state = deduplicator._state
    members = [np.flatnonzero(state.entity == entity) for entity in entities]
    records = np.array([each for group in members for each in group[:_MOST_RECORDS]], np.int64)
    reasons = dict(zip(records.tolist(), _reasons(deduplicator, records, links), strict=True))
    frame, chosen = state.table.frame, deduplicator._chosen()
    shown = []
    for entity, place, group in zip(
        entities, np.unique(state.entity).searchsorted(entities), members, strict=True
    ):
        merged = [as_text(frame[int(chosen[name][place]), name]) for name in columns]
        lines = [
            (str(state.ids[at]), reasons[at], [as_text(frame[at, name]) for name in columns])
            for at in group[:_MOST_RECORDS].tolist()
        ]
        shown.append(ShownEntity(int(entity), len(group), merged, lines))
    return shown


def _reasons(deduplicator: Deduplicator, records: np.ndarray, links: np.ndarray) -> list[str]:
    """Why each of some records is in its entity: a verdict, a rule, or its likeliest link."""
    state = deduplicator._state
    demanded = deduplicator._rules(state).demanded()
    ruled = demanded[share(state.entity, demanded)]
    linked = records[links[records] >= 0]
    pairs = state.pairs[links[linked]]
    evidence = deduplicator.linker_._reasons(state.table, pairs) if len(pairs) else {}
    words = {}
    for j, record in enumerate(linked.tolist()):
        odds = sorted(((each[j], name) for name, each in evidence.items()), reverse=True)
        # A blank says little, and a reader would look in vain for the difference.
        both = state.table[pairs[j]]
        odds = [(v, name) for v, name in odds if name not in both.columns or all(both.texts(name))]
        chance = min(state.probabilities[links[record]], 0.99)
        parts = [f"Like {state.ids[pairs[j].sum() - record]}: {chance:.0%}."]
        if good := [name for value, name in odds[:3] if value > _LEAST_REASON]:
            parts.append(f"For: {', '.join(good)}.")
        if bad := [name for value, name in odds[::-1][:2] if value < -_LEAST_REASON]:
            parts.append(f"Against: {', '.join(bad)}.")
        words[record] = " ".join(parts)
    for certain, text in (
        (ruled, "A rule joins it to {}."),
        (state.judged[state.same], "A person judged it the same as {}."),
    ):
        for a, b in certain[np.isin(certain, records).any(axis=1)].tolist():
            words |= {a: text.format(state.ids[b]), b: text.format(state.ids[a])}
    return [
        words.get(record, "It joined through a record that is gone.") for record in records.tolist()
    ]
