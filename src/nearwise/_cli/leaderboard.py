"""Showing how a fit judged itself."""

from typing import Any

from nearwise._cli import console

# The rest of the candidates seldom have any weight, and would fill the screen.
_LEADERS = 8
_KEYS = ("candidate", "loss", "gain", "standard_error", "weight", "folds")


def print_leaderboard(details: dict[str, Any]) -> None:
    """The best of AutoMetric's candidates, and any learner's verdict, if `details` records them."""
    if board := details.get("leaderboard"):
        keys = [key for key in _KEYS if key in board[0]]
        rows = ([_cell(row.get(key)) for key in keys] for row in board[:_LEADERS])
        console.print_table([key.replace("standard_error", "±") for key in keys], rows)
        if len(board) > _LEADERS:
            console.say(f"... and {len(board) - _LEADERS:,} more; --json lists all.")
    if "summary" in details:
        console.say(str(details["summary"]))


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
