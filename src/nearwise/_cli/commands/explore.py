"""``nearwise explore``: a table's groups, its odd rows and a map, with or without labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import nearwise as nw
from nearwise._cli import console, predictors
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import deliver, side_by_side, stream, writing
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.paths import check_paths

if TYPE_CHECKING:
    import numpy as np

_PRINTED_ROWS = 5
_GROUPS = "Groups"


@dataclass
class GroupingFlags(predictors.PredictorFlags):
    """How to read rows, and what is known of their groups."""

    groups: Annotated[
        int | None,
        o.flag("--groups -k", "N", "By default, it is chosen.", _GROUPS, sets="n_clusters", min=1),
    ] = None
    pairs: Annotated[
        o.Text,
        o.flag("--pairs", "FILE", "Hints: rows of id, id, together (1 or 0); or answers.", _GROUPS),
    ] = None
    follow_labels: Annotated[
        bool | None,
        o.flag(
            "--follow-labels/--no-follow-labels",
            "",
            "Take the labels as hints. By default, only if most rows have none.",
            _GROUPS,
        ),
    ] = None


@command(
    "explore shoppers.csv --report map.html -o groups.csv",
    "explore shoppers.csv --groups 4 --pairs hints.csv --save shoppers.groups",
    "explore shoppers.groups new-shoppers.csv",
    "explore houses.metric houses.csv --label price --report map.html",
)
def explore(
    first: Annotated[
        str, o.argument("DATA", "Rows, or a folder of pictures or texts. Or a saved file.")
    ],
    second: Annotated[
        o.Text,
        o.argument("ROWS", "After a metric, rows to explore. After saved groups, rows to place."),
    ] = None,
    *,
    output: Annotated[
        o.Text, o.flag("--output -o", "FILE", "Write each row's group, oddness and place.")
    ] = None,
    report: Annotated[
        o.Text, o.flag("--report", "FILE", "Write an HTML page with a map. It holds the rows.")
    ] = None,
    save: Annotated[o.Text, o.flag("--save", "FILE", "Keep the groups, to place new rows.")] = None,
    flags: GroupingFlags,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Find groups of rows, say what sets each apart, list the odd rows, and draw a map."""
    check_paths([first, second, flags.labels, flags.pairs], [output, report, save])
    if "-" in (save, report):
        raise ValueError("--save and --report need the name of a file.")
    kind = nw.io.saved_kind(first)
    if second is None and kind in ("metric", "groups"):
        raise ValueError(f"{first} is a saved {kind} file. After it, name a file of rows.")
    if second is not None and kind == "groups":
        if report or save or flags != GroupingFlags(id=flags.id, jobs=flags.jobs):
            raise ValueError(f"The groups in {first} are settled. They take only -o and --id.")
        return _place(first, second, output or "-", flags, files, as_json)
    checks_labels = bool(flags.label or flags.labels)
    if flags.group and not checks_labels:
        raise ValueError("--group is for checking a --label. The number of groups is --groups.")
    metric, data = predictors.read_known(second and first, second or first, flags, files)

    model = nw.MetricClustering(
        flags.groups,
        metric=metric,
        encoder=data.encoder,
        random_state=flags.seed,
        n_jobs=flags.jobs,
    )
    with console.working("Finding groups"):
        model.fit(data.X, ids=data.ids, **_hints(data, flags))
    with console.working("Finding odd rows"):
        odd = nw.odd_rows(data.X, model.metric_, ids=data.ids, n_jobs=flags.jobs)
    suspects = predictors.fit_predictor(data, metric, flags).suspects() if checks_labels else None
    if output is not None or report is not None:
        with console.working("Laying out the map"):
            places = nw.map_coordinates(data.X, model.metric_, random_state=flags.seed)
    if report is not None:
        with writing("report", report, "It holds the rows' cells."):
            nw.report.write_groups(
                report,
                model,
                data.X,
                ids=data.ids,
                beside=_beside(data, flags),
                coordinates=places,
                odd=odd,
                suspects=suspects,
                title=Path(data.name).name,
                notes=console.notes,
            )
    if save is not None:
        if metric is None:
            model.metric_ = data.with_layout(model.metric_)
        with unwind_first():
            model.save(save)
        console.message(f"Saved the groups to {save}.")
    if output is not None:
        found = {"group": model.labels_, "oddness": odd.oddness.round(2)}
        found |= {"x": places[:, 0].round(3), "y": places[:, 1].round(3)}
        columns = side_by_side({data.id or "row": data.ids}, found)
        deliver(output, [columns], as_json and output == "-", len(data))
    if output != "-":
        (_print_json if as_json else _print_summary)(model, odd, suspects, data.ids)


def _place(
    path: str, rows: str, output: str, flags: GroupingFlags, files: o.Files, as_json: bool
) -> None:
    model = nw.MetricClustering.load(path).set_params(n_jobs=flags.jobs)

    def placed(piece: Any) -> dict[str, Any]:
        return side_by_side({piece.id or "row": piece.ids}, {"group": model.predict(piece.X)})

    stream(placed, rows, output, as_json, files, metric=model.metric_, id=flags.id)


def _hints(data: Any, flags: GroupingFlags) -> dict[str, Any]:
    """The arguments of `fit` that say which rows belong together."""
    hints, follows = {}, flags.follow_labels
    if flags.pairs is not None:
        pairs = data.read_pairs(flags.pairs)
        pairs = pairs.select(pairs.weights > 0)
        hints = {"together": pairs.similar, "apart": pairs.dissimilar}
    if follows is None and (data.label or flags.labels):
        # With most rows labelled, the groups would only repeat the labels.
        follows = not data.y.regression and data.y.known.mean() < 0.5
        if not follows:
            more = "" if data.y.regression else "; --follow-labels makes them hints"
            console.note(f"The labels play no part in the groups{more}.")
    return hints | {"y": data.y} if follows else hints


def _beside(data: Any, flags: GroupingFlags) -> dict[str, Any]:
    """The label, and then every other column that the user has not left out."""
    import numpy as np

    columns = {"label": np.asarray(data.y)} if flags.labels else {}
    names = [data.label] * bool(data.label) + data.table.columns
    return columns | {n: data.table[n] for n in names if n not in (data.id, *data.ignored)}


def _print_json(model: Any, odd: Any, suspects: Any, ids: "np.ndarray") -> None:
    groups = [each | {"typical": ids[each["typical"]]} for each in model.describe().to_dicts()]
    result = {"rows": len(ids), "is_clustered": model.is_clustered_, "groups": groups}
    result["odd_rows"] = odd.to_frame().to_dicts()
    console.print_json(result | ({} if suspects is None else {"suspects": suspects.to_dicts()}))


def _print_summary(model: Any, odd: Any, suspects: Any, ids: "np.ndarray") -> None:
    lines = [
        (group.title, group.facts, *(trait.text for trait in group.traits), group.typical_text)
        for group in model.describe()
    ]
    rows = ([title * (n == 0), line] for title, *own in lines for n, line in enumerate(own))
    console.print_table(["group", "what sets it apart"], rows, "ll")
    console.say()
    print_odd_rows(odd, _PRINTED_ROWS)
    if suspects is not None:
        worst = ", ".join(map(str, suspects["row"][:_PRINTED_ROWS]))
        found = f"Labels that look wrong: {len(suspects):,}, the worst in rows {worst}."
        console.say(found if len(suspects) else "No label looks wrong.")


def print_odd_rows(odd: Any, top: int) -> None:
    """The oddest rows of `nearwise.odd_rows`, with the reasons."""
    if not (count := len(odd.positions)):
        console.say("No row stands out from its neighbours.")
        return
    found = "1 row lies far from its" if count == 1 else f"{count:,} rows lie far from their"
    console.say(f"{found} neighbours. A typical row has an oddness of 1.")
    rows = ([row, f"{oddness:.3g}", why] for row, oddness, why in odd.to_frame(top).iter_rows())
    console.print_table(["row", "oddness", "why"], rows, "lrl")
    if count > top:
        console.say(f"... and {count - top:,} more; --json lists them all.")
