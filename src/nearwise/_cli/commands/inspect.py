"""``nearwise inspect``."""

import textwrap
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console, predictors
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.commands.explore import print_odd_rows
from nearwise._cli.data import deliver
from nearwise._cli.leaderboard import print_leaderboard
from nearwise._cli.paths import check_paths, load_metric

_FACTS = ("learner", "rows", "features", "components", "form", "cosine")
_LONGEST_BAR = 24  # In characters. It leaves room for the other columns on a line of 80.


@command(
    "inspect plants.metric --top 5",
    "inspect plants.csv --label species -o suspects.csv",
    "inspect houses.predictor",
)
def inspect(
    metric: Annotated[str, o.argument("FILE", "A saved metric or predictor, or rows.")],
    data: Annotated[o.Text, o.argument("DATA", "After a metric, labelled rows to check.")] = None,
    *,
    top: Annotated[int, o.flag("--top", "N", "The length of each list.", min=1)] = 10,
    output: Annotated[
        o.Text, o.flag("--output -o", "FILE", "Write all rows whose labels look wrong.")
    ] = None,
    roles: predictors.PredictorFlags,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Show how much each column counts and, given rows, which are odd or look mislabelled."""
    check_paths([metric, data, roles.labels], [output])
    kind, model, given, odd = predictors.kind_of_input(metric), None, None, None
    if kind == "predictor" and data is not None:
        raise ValueError(f"{metric} has its own rows. To score it on others, use evaluate.")
    if kind is None or data is not None:
        given, rows = predictors.read_known(metric if data else None, data or metric, roles, files)
        if output is None:
            with console.working("Finding odd rows"):
                odd = nw.odd_rows(
                    rows.X, given, encoder=rows.encoder, ids=rows.ids, n_jobs=roles.jobs
                )
        # Wrong labels are those that a predictor, fitted on the other rows, disagrees with.
        if rows.label is not None or roles.labels is not None:
            model = predictors.fit_predictor(rows, given, roles)
    else:
        roles.refuse_learning(metric)
        if kind == "predictor":
            model = predictors.load_predictor(metric, roles.jobs)
    if output is not None:
        if model is None:
            raise ValueError("There are no labels to check. Name labelled rows, and give --label.")
        deliver(output, [model.suspects().to_dict()], as_json)
        return
    learned = model or given or (load_metric(metric) if kind else None)
    about = {} if learned is None else nw.report.describe(learned, top)
    if model is not None:
        about["suspects"] = model.suspects().to_dicts()
    if as_json:
        console.print_json(
            about if odd is None else about | {"odd_rows": odd.to_frame().to_dicts()}
        )
        return
    if about:
        _print_about(metric, about, top)
    if model is not None:
        _print_suspects(model, about["suspects"], top)
    if odd is not None:
        print_odd_rows(odd, top)


def _print_about(metric: str, about: dict[str, Any], top: int) -> None:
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
    elif about["form"] != "non-linear":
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


def _print_suspects(model: Any, suspects: list[dict[str, Any]], top: int) -> None:
    if not suspects:
        console.say("No label looks wrong.")
        return
    console.say(f"Labels that look wrong beside similar rows, the worst first: {len(suspects):,}.")
    rows = (
        [f"{cell:,.6g}" if isinstance(cell, float) else cell for cell in list(each.values())[:3]]
        + [_how_wrong(model, each)]
        for each in suspects[:top]
    )
    heading = "off by" if model.is_regressor else "chance of that label"
    console.print_table(["row", "label", "expected", heading], rows)
    if len(suspects) > top:
        console.say(f"... and {len(suspects) - top:,} more; see --top, --json or --output.")


def _how_wrong(model: Any, suspect: dict[str, Any]) -> str:
    """A quantity's error in its own units, or the probability that other rows give a class."""
    if model.is_regressor:
        return f"{suspect['label'] - suspect['expected']:+,.6g}"
    own = (model.ids_ == suspect["row"]) & (model.labels_ == suspect["label"])
    chance = model.out_of_fold_[own][:, model.classes_ == suspect["label"]].min()
    return f"{chance:.1%}" if chance >= 0.001 else "under 0.1%"
