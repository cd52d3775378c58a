"""`Provenance`: where a metric came from. No distance depends on it, and it holds no cells."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

import numpy as np

from nearwise.tables._features import FeatureSpace
from nearwise.tables._rows import Partitions, Rows

# More hashes would slow a quick fit and swell its file. Beyond this many rows a sample is
# kept, and a leak that is large enough to matter shows in the sample too.
_MOST_HASHES, _FEWEST_HASHES, _MOST_HASHED_VALUES = 10_000, 1000, 2**19
# The key of each field in `Metric.info` and in a file.
_KEYS = {
    "learner": "learner",
    "parameters": "parameters",
    "n_samples": "n_samples",
    "supervision": "supervision",
    "version": "nearwise",
}


@dataclass(frozen=True)
class Layout:
    """How the training file was laid out, so that other files can be read alike."""

    id: str | None = None
    label: str | None = None
    columns: list[str] = field(default_factory=list)  # All of the file's, in order.
    regression: bool | None = None  # Whether the label is a quantity.
    unlabeled: list[str] | None = None  # The labels that stand for none.
    first_index: int = 0  # svmlight files count their features from 0 or from 1.
    titled: bool = False  # Whether each document's title was put before its text.


@dataclass(frozen=True, eq=False)
class Provenance:
    """The learner, its settings, the file's layout, and hashes of the rows that it learned from.

    `details` holds what is only ever shown, such as AutoMetric's leaderboard. `hashes` is None if
    the rows are unknown, as for a metric that was learned in batches or saved in format 1 or 2.
    """

    learner: str | None = None
    parameters: Mapping[str, Any] | None = None
    n_samples: int | None = None
    supervision: Literal["classes", "quantity", "tuples"] | None = None
    version: str | None = None
    layout: Layout = field(default_factory=Layout)
    details: Mapping[str, Any] = field(default_factory=dict)
    hashes: np.ndarray | None = None

    def to_info(self) -> dict[str, Any]:
        """All but the hashes, as new JSON values."""
        info = {key: getattr(self, name) for name, key in _KEYS.items()}
        info = {key: value for key, value in info.items() if value is not None} | {**self.details}
        if self.layout != Layout():
            blank, layout = asdict(Layout()), vars(self.layout)
            stated = {k: v for k, v in layout.items() if k in ("id", "label") or v != blank[k]}
            info["table"] = info.get("table", {}) | stated
        return dict(json.loads(json.dumps(info, allow_nan=False, sort_keys=True)))

    @classmethod
    def from_info(cls, info: Mapping[str, Any], hashes: np.ndarray | None = None) -> Provenance:
        """The record that gave this `info`."""
        table = dict(info.get("table", {}))
        layout = Layout(**{f.name: table[f.name] for f in fields(Layout) if f.name in table})
        details = {key: value for key, value in info.items() if key not in _KEYS.values()}
        named = {name: info.get(key) for name, key in _KEYS.items()}
        return cls(**named, layout=layout, details=details, hashes=hashes)


def training_hashes(
    space: FeatureSpace, rows: Rows, learned: np.ndarray | None = None
) -> np.ndarray | None:
    """The hashes for a `Provenance`, of all `rows` or of those that the mask `learned` marks."""
    if isinstance(rows, Partitions):
        # A sample from all over would take another pass over the data.
        first = None if learned is None else learned[: max(rows.sizes)]
        return rows.of_first_part(lambda part: training_hashes(space, part, first))
    most = min(_MOST_HASHES, max(_FEWEST_HASHES, _MOST_HASHED_VALUES // max(rows.shape[1], 1)))
    count = len(rows)
    positions = np.arange(count) if learned is None else np.flatnonzero(learned[:count])
    if len(positions) > most:
        positions = positions[np.arange(most) * len(positions) // most]
    hashes = space.hashes(rows if len(positions) == count else rows[positions])
    return None if hashes is None else np.sort(hashes).view(np.int64)
