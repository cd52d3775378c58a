"""``nearwise reproduce``."""

import json
from pathlib import Path

from nearwise._cli import console
from nearwise._reproduce import reproduce


def run(data: str, output: str, only: list[str], seed: int, as_json: bool) -> None:
    """Run the experiments, and print their report."""
    names = tuple(name.strip() for given in only for name in given.split(","))
    with console.working("Reproducing") as show:
        report = reproduce(Path(data), Path(output), seed=seed, only=names, progress=show)
    if as_json:
        results = json.loads(Path(output, "results.json").read_text(encoding="utf-8"))
        console.print_json({"report": str(report), "results": results})
    else:
        print(report.read_text(encoding="utf-8"), end="")
    console.message(f"Wrote the tables and figures to {output}.")
