"""Silencing a column of text or pictures that says nothing about the label.

Such a column has hundreds of features, among which any learner finds some that fit by chance.
"""

from collections.abc import Collection

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import Note
from nearwise.tables._encoding import Encoded
from nearwise.tables._target import Target
from nearwise.tables._text import listed
from nearwise.tables.kinds.embedded import Embedded

# With fewer labels the test has too little power to condemn a column. More only cost time.
_FEWEST_LABELS, _MOST_LABELS = 50, 10_000
_SHUFFLES = 50
# In standard deviations of what shuffled labels give. Lower keeps noise, and higher loses signal.
_CLEAR = 2.5


def silence_idle(encoded: Encoded, target: Target, spared: Collection[str]) -> Encoded:
    """The encoded table, with each idle column that is not `spared` held at zero."""
    encoding, features = encoded.encoding, encoded.features
    doubted = [s for s in encoding.steps if isinstance(s, Embedded) and s.name not in spared]
    labelled = np.flatnonzero(target.known)
    if not doubted or len(encoding.steps) == 1 or len(labelled) < _FEWEST_LABELS:
        return encoded
    sample = np.random.default_rng(0).permutation(len(labelled))[:_MOST_LABELS]
    rows, outputs = labelled[sample], target._outputs()[sample]
    steps, parts, idle = [], [], []
    for step, span in zip(encoding.steps, encoding.spans, strict=True):
        part = features[:, span]
        if isinstance(step, Embedded) and step in doubted and not _depends(part[rows], outputs):
            step, part = step.silenced(), np.zeros((len(part), 1))
            idle.append(step.name)
        steps.append(step)
        parts.append(part)
    if len(idle) in (0, len(steps)):
        return encoded
    text = (
        "Not counted, for saying nothing about the label: {names}. To count such a column all the "
        "same, give it a weight with {weights=}."
    )
    notes = [*encoded.notes, Note(Message(text, names=listed(idle)), routine=True)]
    encoding = encoding.with_steps(steps)
    return encoded._replace(encoding=encoding, features=np.hstack(parts), notes=notes)


def _depends(features: np.ndarray, outputs: np.ndarray) -> bool:
    """A permutation test of whether the features covary with the outputs."""
    features, outputs = features - features.mean(axis=0), outputs - outputs.mean(axis=0)
    rng = np.random.default_rng(0)
    by_chance = [np.sum((features.T @ rng.permutation(outputs)) ** 2) for _ in range(_SHUFFLES)]
    found = np.sum((features.T @ outputs) ** 2)
    return bool(found > np.mean(by_chance) + _CLEAR * np.std(by_chance))
