"""A metric and its scores for people: in words, and as one self-contained page.

Names load on first use, so that a page about a saved file imports no learner.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearwise.report._entities import write_entities
    from nearwise.report._grids import write_grids
    from nearwise.report._groups import write_groups
    from nearwise.report._matches import write_matches
    from nearwise.report._metric import write_report
    from nearwise.report._predictions import write_predictions
    from nearwise.report._scores import describe_predictions, describe_scores
    from nearwise.report._summary import describe

_HOMES = {
    "describe": "_summary",
    "describe_predictions": "_scores",
    "describe_scores": "_scores",
    "write_entities": "_entities",
    "write_grids": "_grids",
    "write_groups": "_groups",
    "write_matches": "_matches",
    "write_predictions": "_predictions",
    "write_report": "_metric",
}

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


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
