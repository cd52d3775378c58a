"""What the plots share."""

from typing import Any

from nearwise._core.optional import require

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#882255", "#999933", "#332288"),
)
GREY = "#8a8f98"
MARKERS = "os^DvP"


def axes_or_new(ax: Any, size: tuple[float, float], columns: int = 1) -> Any:
    """The given axes, or those of a new figure."""
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", "plot")
    return pyplot.subplots(1, columns, figsize=size, layout="constrained")[1]


def label(name: Any, width: int = 24) -> str:
    """A user's text, short, and safe from matplotlib's reading of $...$ as mathematics."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return (text if len(text) <= width else text[: width - 1] + "…").replace("$", r"\$")


def open_frame(ax: Any) -> Any:
    """Leave only the two axes of the frame."""
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(owner: Any, handles: list[Any], names: list[Any], **placement: Any) -> None:
    """A legend that also shows names with a leading underscore, which matplotlib hides."""
    drawn = owner.legend(handles, ["x"] * len(names), frameon=False, fontsize="small", **placement)
    for text, name in zip(drawn.get_texts(), names, strict=True):
        text.set_text(label(name))
