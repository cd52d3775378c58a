"""A metric and its scores for people: in words, and as one self-contained page."""

from nearwise.report._matches import write_matches
from nearwise.report._page import write_report
from nearwise.report._predictions import write_predictions
from nearwise.report._scores import prediction_lines, score_names
from nearwise.report._summary import describe

__all__ = [
    "describe",
    "prediction_lines",
    "score_names",
    "write_matches",
    "write_predictions",
    "write_report",
]
