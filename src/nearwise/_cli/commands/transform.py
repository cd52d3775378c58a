"""``nearwise transform``: a piece at a time, so that memory does not grow with the rows."""

from typing import Annotated, Any

from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import Columns, cluster, side_by_side, stream
from nearwise._cli.paths import check_paths, load_metric


@command("transform plants.metric new.csv -o coordinates.csv")
def transform(
    metric: o.MetricFile,
    data: o.DataFile,
    *,
    output: o.Output = "-",
    id: o.Id = None,
    keep: Annotated[
        o.Texts, o.flag("--keep", "COLUMNS", "Columns to copy into the result.", o.COLUMNS)
    ] = None,
    ignore: o.Ignore = None,
    scheduler: o.Scheduler = None,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Map rows into the learned space, where ordinary distance is the learned distance."""
    check_paths([metric, data], [] if scheduler else [output])
    loaded = load_metric(metric)
    # An NPY file holds only numbers, so it gets the ids only if they were asked for.
    with_ids = id is not None or not output.lower().endswith(".npy")

    def coordinates(rows: Any) -> Columns:
        Z = loaded.transform(rows.X)
        Z = Z.toarray() if hasattr(Z, "toarray") else Z
        ids = {rows.id: rows.ids} if with_ids and rows.id is not None else {}
        return side_by_side(ids | rows.kept, {f"z{j}": z for j, z in enumerate(Z.T, 1)})

    options = {"metric": loaded, "id": id, "keep": keep, "ignore": ignore}
    with cluster(scheduler):
        stream(coordinates, data, output, as_json, files, distributed=bool(scheduler), **options)
