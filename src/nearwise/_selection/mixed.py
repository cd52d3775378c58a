"""What AutoMetric does for a table that holds more than numbers."""

import numpy as np

from nearwise._learners.shared.training import Training
from nearwise.tables._encoding import Encoded, Encoding
from nearwise.tables.kinds.number import Number
from nearwise.tables.kinds.shaped import Shaped

# With fewer labels, a number's fitted effect on the label is mostly noise.
_FEWEST_LABELS = 100
# Each shaped number becomes several features, which would slow a table of more numbers than this.
_MOST_SHAPED = 100


def mixed_table(data: Training) -> Encoded | None:
    """The table that the rows came as, unless it has one column or only numbers."""
    if data.encoded is None:
        return None
    encoding = data.encoded.encoding
    return None if encoding.is_numeric or len(encoding.steps) == 1 else data.encoded


def with_shapes(encoded: Encoded, labelled: np.ndarray | None) -> tuple[Encoding, np.ndarray]:
    """An encoding in which numbers are `Shaped`, and the features of the `labelled` rows.

    The candidates can then weigh a column's value, rank and effect against one another. Tuples
    and short tables say too little for that, so their numbers stay as they are.
    """
    encoding, context = encoded.encoding, encoded.context
    n_labels = 0 if context.outputs is None else len(context.outputs)
    n_numbers = sum(type(step) is Number for step in encoding.steps)
    worthwhile = n_labels >= _FEWEST_LABELS and n_numbers <= _MOST_SHAPED
    steps, parts = [], []
    for step, span in zip(encoding.steps, encoding.spans, strict=True):
        part = encoded.features[:, span]
        if worthwhile and type(step) is Number:
            step = Shaped.of(step, part[:, 0], context)
            part = step.for_learning(encoded.cells[step.name], context)
        steps.append(step)
        parts.append(part if labelled is None else part[labelled])
    return encoding.with_steps(steps), np.hstack(parts)
