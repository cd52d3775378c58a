"""Giving more of a category's many values a feature each, so that each can have its own effect.

The usual encoding leans on each value's mean label. A predictor cannot, because it could then never
leave a row's label out.
"""

from dataclasses import replace

import numpy as np

from nearwise.tables._encoding import Encoding
from nearwise.tables._table import Table
from nearwise.tables.kinds.category import ManyValued

_MOST_FEATURES, _MOST_VALUES = 750, 2**24  # In all, and times the number of rows.
_FEWEST_ROWS = 3


def widened(encoding: Encoding, table: Table, features: np.ndarray) -> tuple[Encoding, np.ndarray]:
    """The encoding with features for as many values as there is room for, the commonest first."""
    steps, blocks = list(encoding.steps), [features[:, span] for span in encoding.spans]
    many = {place: step for place, step in enumerate(steps) if isinstance(step, ManyValued)}
    room = min(_MOST_FEATURES - features.shape[1], _MOST_VALUES // len(table))
    # A value that has a feature already has no code, and so a single entry that is not zero.
    candidates = sorted(
        (-share, place, code)
        for place, step in many.items()
        for code, share in enumerate(step.shares)
        if round(share * len(table)) >= _FEWEST_ROWS and np.count_nonzero(step.vectors[code]) > 1
    )
    for place, step in many.items():
        codes = sorted(code for _, owner, code in candidates[: max(room, 0)] if owner == place)
        own = np.arange(len(step.categories))[:, None] == np.array(codes, np.intp)
        vectors = np.hstack([step.vectors * ~own.any(axis=1, keepdims=True), own])
        names = (f"{step.name}={step.categories[code] or '(blank)'}" for code in codes)
        steps[place] = replace(step, vectors=vectors, names=(*step.names, *names))
        blocks[place] = steps[place].transform(encoding.cells(table)[step.name])
    return encoding.with_steps(steps), np.ascontiguousarray(np.hstack(blocks))
