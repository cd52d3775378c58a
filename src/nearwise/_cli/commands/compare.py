"""``nearwise compare``."""

from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import options as o
from nearwise._cli import scores
from nearwise._cli.app import command
from nearwise._cli.data import read
from nearwise._cli.methods import make_learners
from nearwise._cli.paths import check_paths


@command("compare plants.csv --label species -m sdml,ldm,lmnn --set sdml.alpha=0.1")
def compare(
    data: o.DataFile,
    *,
    methods: Annotated[
        o.Texts,
        o.flag(
            "--methods --method -m",
            "NAMES",
            f"By default, a few that suit the data. Of: {o.METHOD_HELP}",
            o.LEARNING,
        ),
    ] = None,
    report: o.Report = None,
    scoring: o.Scoring,
    training: o.TrainingFlags,
    learning: o.Learning,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Score several methods side by side, on the same folds."""
    check_paths([data, *training.paths()], [report])
    scores.check_report(report)
    names = [name.strip() for given in methods or [] for name in given.split(",") if name.strip()]
    learners = make_learners(names, learning) if names else {}
    rows = read(data, training.for_methods(learners), files)
    learners = learners or make_learners(_usual_methods(rows.y), learning)
    results = scores.cross_validated(rows, learners, scoring, learning)
    scores.show_results(rows, learners, results, report, scoring, as_json)


def _usual_methods(y: Any) -> list[str]:
    if not isinstance(y, nw.io.Target):
        return ["sdml", "itml", "auto"]
    return ["mlkr", "auto"] if y.regression else ["sdml", "ldm", "lmnn", "auto"]
