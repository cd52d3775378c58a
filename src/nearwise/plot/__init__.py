"""Pictures of a metric and of what it does. They need matplotlib: the ``plot`` extra.

Each function draws on the axes given, or on a new pyplot figure, and returns the axes.
"""

from nearwise.plot._curves import regularization_path, retrieval_curves
from nearwise.plot._metric import feature_weights, matrix, sparsity
from nearwise.plot._rows import pair_weights, projection

__all__ = [
    "feature_weights",
    "matrix",
    "pair_weights",
    "projection",
    "regularization_path",
    "retrieval_curves",
    "sparsity",
]
