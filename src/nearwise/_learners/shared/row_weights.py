"""Learners count every row alike, and say so when they are given weights."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Fit = TypeVar("Fit", bound=Callable[..., Any])


def refuses_row_weights(fit: Fit) -> Fit:
    """Make `fit` refuse ``sample_weight`` with a remedy.

    The argument stays out of the signature, where scikit-learn would take it as a sign of support.
    """

    @functools.wraps(fit)
    def checked(self: Any, *args: Any, sample_weight: Any = None, **kwargs: Any) -> Any:
        if sample_weight is not None:
            raise TypeError(
                f"{type(self).__name__} counts every row alike, so it takes no sample_weight. "
                "Leave out the rows that should not count, or learn from Pairs, which can have "
                "weights. NeighborClassifier and NeighborRegressor do take sample_weight."
            )
        return fit(self, *args, **kwargs)

    return cast(Fit, checked)
