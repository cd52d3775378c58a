"""Running the experiments, and writing their report."""

import json
import os
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from nearwise._core.atomic import atomic_write
from nearwise._core.blocks import serial_blas
from nearwise._core.checks import check_choice, check_number, listed
from nearwise._core.optional import require
from nearwise._reproduce import ldm, recovery, sdml
from nearwise._reproduce.findings import Findings

# Each experiment, and the files that it reads.
EXPERIMENTS: dict[str, tuple[Callable[[Path, np.random.Generator], Findings], tuple[str, ...]]] = {
    "sdml-uci": (sdml.uci, ("ionosphere.csv", "sonar.csv")),
    "sdml-images": (sdml.images, ("corel_cm225.npz",)),
    "sdml-concentration": (sdml.concentration, ("corel_cm225.npz",)),
    "sdml-recovery": (recovery.recovery, ()),
    "ldm-toy": (ldm.toy, ()),
    "ldm-images": (ldm.images, ("corel_cet36.csv",)),
    "ldm-text": (ldm.text, ("news20_counts.npz", "news20_meta.npz")),
}


def reproduce(
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    seed: int = 0,
    only: Collection[str] = (),
    progress: Callable[[str], None] | None = None,
) -> Path:
    """Rerun the SDML and LDM papers' experiments on the sets in the folder `data`.

    It writes report.md, results.json and the figures to `output`, and returns the report's path.
    """
    data, output, progress = Path(data), Path(output), progress or (lambda name: None)
    check_number("seed", seed, at_least=0, integer=True)
    for name in only:
        check_choice("An experiment", name, EXPERIMENTS)
    names = [name for name in EXPERIMENTS if name in only or not only]
    needed = {file for name in names for file in EXPERIMENTS[name][1]}
    if absent := sorted(file for file in needed if not (data / file).is_file()):
        raise FileNotFoundError(
            f"{data} lacks {listed(absent, 6)}. Give the folder that holds the data sets, or "
            "choose experiments that need none: ldm-toy and sdml-recovery."
        )
    if output.exists() and not output.is_dir():
        raise NotADirectoryError(f"Cannot write into {output}: it is a file. Give a folder.")
    output.mkdir(parents=True, exist_ok=True)

    lines, results = ["# The papers' experiments", f"Seed {seed}."], {}
    for name in names:
        progress(name)
        # A stream for each, so that an experiment gives the same numbers alone as with the rest.
        rng = np.random.default_rng([seed, list(EXPERIMENTS).index(name)])
        with serial_blas():  # The problems are small, and their times are compared.
            findings = EXPERIMENTS[name][0](data, rng)
        lines += [f"## {findings.title}", *(table.markdown() for table in findings.tables)]
        lines += _save_figures(findings, output)
        results[name] = {"values": findings.values, "tables": [vars(t) for t in findings.tables]}
    with atomic_write(output / "results.json") as stream:
        stream.write(json.dumps(results, default=lambda array: array.tolist()).encode())
    with atomic_write(output / "report.md") as stream:
        stream.write(("\n\n".join(lines) + "\n").encode())
    return output / "report.md"


def _save_figures(findings: Findings, output: Path) -> list[str]:
    try:
        figures = require("matplotlib.figure", "plot")
    except ImportError as error:
        return [f"No figure was drawn. {error}"] if findings.figures else []
    for name, draw in findings.figures.items():
        figure = figures.Figure(figsize=(10, 3.6), layout="constrained")
        draw(figure)
        with atomic_write(output / f"{name}.png") as stream:
            figure.savefig(stream, format="png", dpi=80)
    return [f"![{findings.title}]({name}.png)" for name in findings.figures]
