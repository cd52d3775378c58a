"""Getting a predictor for ``predict``, ``evaluate`` and ``inspect``: saved, or fitted on a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.data import read
from nearwise._cli.paths import load_metric

Coverage = Annotated[
    float | None, o.flag("--coverage", "SHARE", "How often a range should hold the truth (0.9).")
]
Time = Annotated[
    o.Text,
    o.flag("--time", "COLUMN|none", "When each row happened. By default, its date.", o.COLUMNS),
]


@dataclass
class PredictorFlags(o.LabelledFlags):
    """How to learn a predictor from a file of labelled rows."""

    time: Time = None
    jobs: Annotated[int | None, o.flag("--jobs", "N", "Threads. By default, all.")] = None
    seed: o.Seed = 0

    def refuse_learning(self, path: str) -> None:
        """Fail if a flag is about learning, since `path` has learned all it will."""
        if self != PredictorFlags(id=self.id, ignore=self.ignore, jobs=self.jobs):
            raise ValueError(
                f"{path} is already learned, so flags such as --label, --kind and --group cannot "
                "change it. Leave them out, or name a file of labelled rows."
            )


def kind_of_input(path: str) -> str | None:
    """What a command's first file is: "predictor", "metric", or None for rows.

    Only a metric is read from a pipe there. A damaged file is known by its extension, so that the
    error is about the damage.
    """
    if (suffix := Path(path).suffix) in (".metric", ".predictor"):
        return nw.io.saved_kind(path) or suffix[1:]
    return nw.io.saved_kind(path) if Path(path).is_file() or Path(path).is_dir() else "metric"


def load_predictor(path: str, jobs: int | None) -> Any:
    """A classifier or a regressor, as was saved."""
    model = nw.Predictor.load(path)
    model.n_jobs = jobs
    return model


def read_known(
    metric_path: str | None, path: str, known: PredictorFlags, files: o.Files
) -> tuple[Any, Any]:
    """The saved metric, if one is named, and the labelled rows."""
    if metric_path is None:
        return None, read(path, known, files)
    if known.shapes_columns():
        raise ValueError(
            "A saved metric reads columns as it learned them. To use --kind, --weight or a model, "
            "leave the metric out."
        )
    metric = load_metric(metric_path)
    return metric, read(path, known, files, metric=metric)


def new_predictor(
    data: "nw.io.Dataset", metric: Any, time: str | None, seed: int, jobs: int | None
) -> Any:
    """An unfitted predictor of the data's label. `metric` is None, a `Metric` or a learner."""
    kind = nw.NeighborRegressor if data.y.regression else nw.NeighborClassifier
    is_timeless = time == "none" and time not in data.table.columns
    column = False if is_timeless else time and data.table.find(time, "time")
    return kind(metric, encoder=data.encoder, time=column, random_state=seed, n_jobs=jobs)


def fit_predictor(data: "nw.io.Dataset", metric: Any, known: PredictorFlags) -> Any:
    """A predictor of the data's label, whose metric knows the file's id and label columns."""
    model = new_predictor(data, metric, known.time, known.seed, known.jobs)
    with console.working("Learning from the known rows"):
        model.fit(data.X, data.y, groups=data.groups, ids=data.ids)
    # A saved metric's own layout stands, unless it would name some other column as the label.
    if metric is None or metric.provenance.layout.label != data.label:
        model.metric_ = data.with_layout(model.metric_, data.y)
    return model


def checked_coverage(coverage: float | None) -> float:
    """The value of --coverage, or its default."""
    if coverage is not None and not 0 < coverage < 1:
        raise ValueError(
            f"--coverage takes a share between 0 and 1, such as 0.9; got {coverage:g}."
        )
    return 0.9 if coverage is None else coverage
