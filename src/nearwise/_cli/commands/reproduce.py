"""``nearwise reproduce``."""

import json
from pathlib import Path
from typing import Annotated

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.options import flag


@command("reproduce --data data/ -o papers/")
def reproduce(
    data: Annotated[str, flag("--data", "DIR", "The folder of data sets.")],
    output: Annotated[str, flag("--output -o", "DIR", "The folder to write to.")] = "reproduction",
    only: Annotated[
        o.Texts, flag("--only", "NAME", "Run just this experiment. Repeatable.")
    ] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Rerun the experiments of the SDML and LDM papers."""
    names = [name.strip() for given in only or [] for name in given.split(",")]
    with console.working("Reproducing") as show:
        report = nw.reproduce(data, output, seed=seed, only=names, progress=show)
    if as_json:
        results = json.loads(Path(output, "results.json").read_text(encoding="utf-8"))
        console.print_json({"report": str(report), "results": results})
    else:
        print(report.read_text(encoding="utf-8"), end="")
    console.message(f"Wrote the tables and figures to {output}.")
