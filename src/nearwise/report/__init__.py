"""A metric and its scores for people: in words, and as one self-contained page."""

from nearwise.report._entities import write_entities
from nearwise.report._grids import write_grids
from nearwise.report._groups import write_groups
from nearwise.report._matches import write_matches
from nearwise.report._metric import write_report
from nearwise.report._predictions import write_predictions
from nearwise.report._scores import describe_predictions, describe_scores
from nearwise.report._summary import describe

__all__ = [
    "describe",
    "describe_predictions",
    "describe_scores",
    "write_entities",
    "write_grids",
    "write_groups",
    "write_matches",
    "write_predictions",
    "write_report",
]
