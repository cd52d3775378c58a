"""What an experiment returns: tables, and figures that are drawn only if they can be."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class ResultTable:
    """Rows of text under a header."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        """The caption and the table."""
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return f"{self.caption}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


@dataclass(frozen=True)
class Findings:
    """`values` holds the numbers behind the tables; each figure draws on a matplotlib Figure."""

    title: str
    tables: list[ResultTable]
    values: dict[str, Any]
    figures: dict[str, Callable[[Any], None]] = field(default_factory=dict)


def spread(values: Any) -> str:
    """Mean ± standard deviation."""
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=min(1, len(values) - 1)):.1f}"


def draw_lines(ax: Any, x: Any, lines: dict[str, Any], **labels: Any) -> None:
    """One marked line for each name, in the colours of `nearwise.plot`."""
    from nearwise.plot._style import COLORS, MARKERS, open_frame

    for k, (name, values) in enumerate(lines.items()):
        style = {"color": COLORS[k % len(COLORS)], "marker": MARKERS[k % len(MARKERS)]}
        ax.plot(x, values, label=name, markersize=4, **style)
    ax.set(**labels)
    open_frame(ax)
