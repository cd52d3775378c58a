"""``nearwise inspect``."""

import textwrap
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.leaderboard import print_leaderboard
from nearwise._cli.paths import load_metric

_FACTS = ("learner", "rows", "features", "components", "form", "cosine")
_LONGEST_BAR = 24


@command("inspect plants.metric --top 5")
def inspect(
    metric: o.MetricFile,
    top: Annotated[int, o.flag("--top", "N", "Columns and interactions to list.", min=1)] = 10,
    as_json: o.Json = False,
) -> None:
    """Show a metric's settings, how much each column counts, and the strongest interactions."""
    about = nw.report.describe(load_metric(metric), top)
    if as_json:
        console.print_json(about)
        return
    _print_facts(metric, about)
    if "summary" in about:
        print_leaderboard(about)
        console.say()
    _print_columns(about["columns"], top)
    if pairs := about["interactions"]:
        rows = ([*pair["features"], f"{pair['strength']:+.3f}"] for pair in pairs)
        console.print_table(["interaction of", "with", "strength"], rows, "llr")
        console.say(
            "Negative: differences in the same direction partly cancel. Positive: they add."
        )
    else:
        console.say("No features interact.")


def _print_facts(path: str, about: dict[str, Any]) -> None:
    facts = [(name, about[name]) for name in _FACTS if about[name]]
    if isinstance(parameters := about.get("parameters"), dict):
        lines = textwrap.wrap(", ".join(f"{k}={value}" for k, value in parameters.items()), 66)
        facts += [("" if number else "settings", line) for number, line in enumerate(lines)]
    console.print_table(["metric", path], facts, "ll")
    console.say()


def _print_columns(columns: list[dict[str, Any]], top: int) -> None:
    unit = (columns[0]["weight"] or 1) / _LONGEST_BAR
    rows = (
        [
            each["column"],
            f"{each['weight']:.3g}",
            "#" * round(each["weight"] / unit),
            each["read_as"],
        ]
        for each in columns[:top]
    )
    heading = "read as" if columns[0]["read_as"] else ""
    console.print_table(["column", "weight", "", heading], rows, "lrll")
    if len(columns) > top:
        console.say(f"... and {len(columns) - top:,} more; see --top or --json.")
    console.say()
