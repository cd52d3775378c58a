"""``nearwise transform``: a chunk at a time, so that memory does not grow with the rows."""

from collections.abc import Iterator

from nearwise._cli.dataset import columns_for, split_names
from nearwise._cli.matching import Matcher
from nearwise._cli.options import Files, Roles
from nearwise._cli.paths import check_paths, load_metric
from nearwise._cli.results import deliver, side_by_side, with_progress
from nearwise._core.blocks import row_slices
from nearwise._core.linalg import dense
from nearwise._io.read import naming
from nearwise._io.table import chunk_rows
from nearwise._io.write import Columns


def run(
    metric_path: str,
    path: str,
    output: str,
    roles: Roles,
    keep: list[str] | None,
    files: Files,
    as_json: bool,
) -> None:
    """Write each row's id, the columns to keep, and its coordinates z1, z2, ..."""
    check_paths([metric_path, path], [output])
    metric = load_metric(metric_path)
    matcher = Matcher(metric, path, roles, files, *split_names(keep))
    names = [f"z{j + 1}" for j in range(metric.n_components)]
    numbers_only = output.lower().endswith(".npy") and roles.id is None

    def chunks() -> Iterator[Columns]:
        for chunk in with_progress(matcher.chunks(), path, output):
            X = matcher.encode(chunk)
            id_column = None if numbers_only else matcher.column("id", chunk)
            with naming(path):
                copied = [id_column, *columns_for("--keep", keep, chunk)]
            texts = {name: chunk.texts(name) for name in copied if name is not None}
            for rows in row_slices(len(chunk), chunk_rows(len(names))):
                Z = dense(metric.transform(X[rows]))
                own = {name: cells[rows] for name, cells in texts.items()}
                yield side_by_side(own, dict(zip(names, Z.T, strict=True)))
        matcher.report()

    deliver(output, chunks(), as_json)
