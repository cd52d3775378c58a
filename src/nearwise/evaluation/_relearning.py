"""Scoring a metric honestly on rows that it may have learned from."""

import importlib
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.notes import inform, note
from nearwise._learners.shared.relearning import learner_behind
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.constraints._tuples import Tuples
from nearwise.evaluation._splits import Holdout
from nearwise.tables._encoder import TableEncoder
from nearwise.tables._names import find_columns
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables.kinds.embedded import Embedded

# Training rows among the test rows raise a score by at most their share. Where they cannot be
# picked out, this share is tolerated.
_HARMLESS_OVERLAP = 0.01


class FairTest(NamedTuple):
    """The metric or learner to score, the folds for it, and whether no test label was seen."""

    learner: Any
    holdout: Holdout
    is_held_out: bool


def fair_test(
    metric: Metric, rows: Table | Matrix, y: Target | Tuples, holdout: Holdout
) -> FairTest:
    """Test on the rows that the metric never saw or, if those are too few, learn it again."""
    origin, learner = metric.provenance, learner_of(metric, rows)
    if origin.learner is None or not getattr(learner, "_supervision", True):
        return FairTest(metric, holdout, True)  # It was made by hand, or without labels.
    tested = holdout.tested
    if (seen := metric.learned_rows(rows)) is None or origin.hashes is None:
        # Without hashes, only the number of rows can suggest that these are the same ones.
        if origin.n_samples not in (len(rows), len(tested)):
            return FairTest(metric, holdout, False)
    else:
        # Of a large table only a sample was hashed, so the rest cannot be picked out.
        recognisable = min(1.0, len(origin.hashes) / (origin.n_samples or 1))
        seen = beyond_chance(seen, metric, rows, len(origin.hashes))
        if recognisable == 1 and isinstance(y, Target) and (fewer := unseen_only(holdout, seen)):
            return FairTest(metric, fewer, True)
        if seen[tested].mean() <= _HARMLESS_OVERLAP * recognisable:
            return FairTest(metric, holdout, True)
    kind = "tuples" if isinstance(y, Tuples) else "quantity" if y.regression else "classes"
    if learner is None or origin.supervision not in (kind, None):
        note(
            "The metric was learned from these rows in a way that cannot be repeated in each fold. "
            "If it saw these labels too, its scores are too good."
        )
        return FairTest(metric, holdout, False)
    note(
        "The metric was learned from these rows, so its own scores would be too good. These are "
        f"the scores of {origin.learner} with the same settings, fitted again in each fold."
    )
    return FairTest(learner, holdout, True)


def beyond_chance(
    seen: np.ndarray, metric: Metric, rows: Table | Matrix, n_known: int
) -> np.ndarray:
    """`seen`, or no row at all if as many new rows would equal one of `n_known` by chance.

    Where columns have few values, new cases are bound to look like old ones. They are a fair test,
    and leaving them out would leave only the odd rows.
    """
    hashes = views.space(metric).hashes(rows) if seen.any() else None
    if hashes is None or (seen.mean() > 0.95 and 2 * len(rows) >= n_known):
        return seen
    _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    # Good and Turing's estimate: a row that occurs once here recurs in another sample of this size
    # about as often as rows here occur twice. The margin is three standard deviations.
    ratio = n_known / len(rows)
    expected = 2 * np.count_nonzero(counts == 2) * ratio
    margin = 3 * np.sqrt(expected * (1 + 2 * ratio))
    return seen & (np.count_nonzero(seen[counts[which] == 1]) > expected + margin)


def unseen_only(holdout: Holdout, seen: np.ndarray) -> Holdout | None:
    """The folds without the `seen` rows among their tests, or None if too few would be left."""
    tested = holdout.tested
    if not seen[tested].any():
        return holdout
    if (fewer := holdout.without(seen)) is not None:
        count = len(tested) - len(fewer.tested)
        inform(f"Rows that were learned from, and so are not tested: {count:,} of {len(tested):,}.")
    return fewer


def learner_of(metric: Metric, rows: Table | Matrix) -> Any:
    """An unfitted estimator like the metric's maker, which reads just its columns; or None."""
    learner, name = learner_behind(metric), metric.provenance.learner
    if name in ("NeighborClassifier", "NeighborRegressor"):
        # The predictors are in this layer too, so they are found by their public names.
        learner = getattr(importlib.import_module("nearwise"), name)()
    if learner is None or isinstance(rows, Matrix):
        return learner
    encoding = views.encoding(metric)
    numbers = dict.fromkeys(metric.feature_names or (), "number")
    kinds = metric.schema.kinds if metric.schema else numbers
    used = find_columns(kinds, rows.columns) if kinds else rows.columns
    models: dict[str, Any] = {
        "text_model" if step.kind == "text" else "image_model": step.model.name
        for step in (encoding.steps if encoding else ())
        if isinstance(step, Embedded) and step.model is not None
    }
    ignore = [name for name in rows.columns if name not in used]
    return learner.set_params(encoder=TableEncoder(kinds, ignore=ignore, **models))
