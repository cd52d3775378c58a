"""The errors and warnings that callers may want to catch by name, and the messages they carry."""

from nearwise._core.messages import Argument, LearnerName, Message

__all__ = [
    "Argument",
    "DataWarning",
    "LearnerName",
    "Message",
    "MetricFileError",
    "StaleFileError",
    "TooLargeError",
    "UnboundedProblemError",
]


class UnboundedProblemError(ValueError):
    """The objective has no minimum with these settings. The message says what to change."""


class MetricFileError(ValueError):
    """A metric file is damaged, foreign, or newer than this version of nearwise."""


class StaleFileError(ValueError):
    """Another writer has changed a saved file since this copy was read."""


class TooLargeError(MemoryError, ValueError):
    """The work cannot fit in memory. Raised before it starts, with the size needed."""


class DataWarning(UserWarning):
    """The data forced an adjustment, which the message states."""
