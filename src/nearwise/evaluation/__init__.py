"""Judging a metric: neighbour accuracy, ranking scores and cross-validation."""

from nearwise.evaluation._cross_validation import Evaluation, compare, cross_validate
from nearwise.evaluation._predictions import prediction_scores
from nearwise.evaluation._retrieval import graded_scores, precision_curve, retrieval_scores
from nearwise.evaluation._tuples import tuple_margins, tuple_score

__all__ = [
    "Evaluation",
    "compare",
    "cross_validate",
    "graded_scores",
    "precision_curve",
    "prediction_scores",
    "retrieval_scores",
    "tuple_margins",
    "tuple_score",
]
