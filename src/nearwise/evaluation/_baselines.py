"""The unlearned distances that somebody with the same data would otherwise use."""

from collections.abc import Mapping
from typing import Any

from scipy import sparse

from nearwise._learners.baseline import Baseline
from nearwise._metric.value import Metric


def unlearned_distances(learners: Mapping[str, Any], X: Any) -> tuple[Any, dict[str, Baseline]]:
    """The rows to score them on, and each by name. They see the columns that the learners see."""
    names = ["euclidean", "standardised"]
    if sparse.issparse(X) or any(getattr(each, "cosine", False) for each in learners.values()):
        names.append("cosine")
    first = next(iter(learners.values()), None)
    if isinstance(first, Metric):
        return first.encode(X), {name: Baseline(name) for name in names}
    return X, {name: Baseline(name, encoder=getattr(first, "encoder", None)) for name in names}
