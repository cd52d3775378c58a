"""Showing how a fit judged itself."""

from typing import Any

from nearwise._cli import console

_LEADERS = 8
_HEADINGS = {
    "candidate": "candidate",
    "loss": "loss",
    "gain": "gain",
    "standard_error": "±",
    "weight": "weight",
    "folds": "folds",
}


def print_leaderboard(info: dict[str, Any]) -> None:
    """The best of AutoMetric's candidates, and any learner's verdict, if `info` records them."""
    board = info.get("leaderboard")
    if isinstance(board, list) and board and all(isinstance(row, dict) for row in board):
        keys = [key for key in _HEADINGS if key in board[0]]
        rows = ([_cell(row.get(key)) for key in keys] for row in board[:_LEADERS])
        console.print_table([_HEADINGS[key] for key in keys], rows)
        if len(board) > _LEADERS:
            console.say(f"... and {len(board) - _LEADERS:,} more; --json lists all.")
    if "summary" in info:
        console.say(str(info["summary"]))


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
