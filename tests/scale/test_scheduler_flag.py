import socket
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
from nearwise._cli.main import main
from nearwise.io import _cluster
from nearwise.io._datasets import parquet_folder
from nearwise.tables import _partitions

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")
pytest.importorskip("distributed")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        messages = capsys.readouterr().err
        assert bool(stop.value.code) == fails, messages
        return " ".join(messages.split())

    return run


@pytest.fixture
def table(command):
    """The folder `rows`: sorted by class, with ids, a category, gaps and an empty file."""
    rng = np.random.default_rng(0)
    kind = np.arange(240) // 80
    frame = pd.DataFrame(
        {
            "id": [f"{row:04}" for row in range(240)],
            "n": np.arange(240),
            "size": kind + rng.normal(size=240) / 2,
            "mass": rng.normal(size=240),
            "soil": rng.choice(["clay", "sand", "peat"], 240),
            "kind": np.array(["ash", "elm", "oak"])[kind],
        }
    )
    frame.loc[[3, 200], "mass"] = np.nan
    frame.loc[[*range(20, 40), 100], "kind"] = None
    Path("rows").mkdir()
    for part in range(13):
        frame[20 * part : 20 * part + 20].to_parquet(f"rows/part.{part}.parquet", row_group_size=8)
    return frame


@pytest.mark.parametrize("method", ["sdml", "ldm", "auto", "covariance --ignore kind"])
def test_fit_gives_the_metric_of_a_local_fit(command, table, method):
    label = "" if "ignore" in method else "--label kind"
    command(f"fit rows {label} -m {method} -o local.metric")
    command(f"fit rows {label} -m {method} -o dask.metric --scheduler threads")
    local, found = nw.load("local.metric"), nw.load("dask.metric")
    assert found.feature_names == local.feature_names
    assert_allclose(found.pairwise(table), local.pairwise(table), rtol=1e-4, atol=1e-9)


def test_fit_and_transform_run_at_a_schedulers_address(command, table, cluster):
    flag = f"--scheduler {cluster.scheduler_address}"
    assert "21 of 240" in command(f"fit rows --label kind -m sdml -o m {flag}")
    assert "'mass' has 2 cells" in command(f"transform m rows --keep soil -o z {flag}")
    written = pd.read_parquet("z")
    assert written[["id", "soil"]].equals(table[["id", "soil"]])
    assert_allclose(written.filter(like="z"), nw.load("m").transform(table), atol=1e-12)


def test_a_large_folder_is_sampled_for_its_recipe_and_read_in_full(command, table, monkeypatch):
    monkeypatch.setattr(_partitions, "SAMPLE_ROWS", 100)
    monkeypatch.setattr(parquet_folder, "_PIECE_CELLS", 50)
    assert "100 of the 240 rows" in command("fit rows --label kind -m rca -o m --scheduler threads")
    metric = nw.load("m")
    assert "n" not in metric.feature_names
    X = metric.encode(table)
    expected = nw.RCA().fit(X, table["kind"], unlabeled=np.nan).metric_
    assert_allclose(metric.pairwise(table), expected.pairwise(X), atol=1e-9)


@pytest.mark.parametrize("method", ["sdml", "auto"])
def test_a_category_outside_the_sample_is_known(command, table, monkeypatch, method):
    monkeypatch.setattr(_partitions, "SAMPLE_ROWS", 60)
    rare = {f"rare{i}" for i in range(6)}
    table.loc[150:167, "soil"] = sorted(rare) * 3
    table.to_parquet("all.parquet")
    command(f"fit all.parquet --label kind -m {method} -o m --scheduler threads")
    rows = table[150:156].assign(size=0.0, mass=0.0)
    assert len(np.unique(nw.load("m").encode(rows), axis=0)) == len(rare)


def test_a_quantity_is_learned_from(command, table):
    line = "fit rows --label size --ignore kind -m mlkr"
    command(f"{line} -o local.metric")
    command(f"{line} -o dask.metric --scheduler threads")
    found, expected = (nw.load(f"{name}.metric").pairwise(table) for name in ("dask", "local"))
    assert_allclose(found, expected, rtol=1e-4, atol=1e-9)


def test_a_failed_transform_names_the_row_and_leaves_nothing(command, table):
    command("fit rows --label kind -m sdml -o m")
    table[200:220].assign(mass=np.inf).to_parquet("rows/part.10.parquet")
    assert "row 201" in command("transform m rows -o z --scheduler threads", fails=True)
    assert sorted(path.name for path in Path().iterdir()) == ["m", "rows"]
    assert "it exists" in command("transform m rows -o rows --scheduler threads", fails=True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-m lmnn --label kind --scheduler threads", "lmnn does not work with --scheduler"),
        ("--label kind --group soil --scheduler threads", "--group does not work"),
        ("--label kinds --scheduler threads", "Did you mean"),
        ("--scheduler threads", "--label"),
        ("--label kind --scheduler many", "'threads', 'local', or an address"),
    ],
)
def test_bad_flags_are_named(command, table, flags, cause):
    assert cause in command(f"fit rows -o m {flags}", fails=True)


def test_other_files_and_absent_schedulers_are_named(command, table, monkeypatch):
    table.to_csv("rows.csv")
    assert "Parquet" in command("fit rows.csv --label kind -o m --scheduler threads", fails=True)
    monkeypatch.setattr(_cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:  # Ours, bound but not listening.
        closed.bind(("127.0.0.1", 0))
        line = f"fit rows --label kind -o m --scheduler tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "No Dask scheduler answers" in command(line, fails=True)


def test_a_task_that_outlives_a_failure_cannot_keep_the_draft_folder(table, monkeypatch):
    names = []

    def fail(piece, name):
        names.append(name)
        raise ValueError("bad row")

    def remove_while_a_task_writes(folder, **options):
        if Path(folder).exists():
            with suppress(FileNotFoundError):
                Path(names[0]).touch()
            Path(folder).rmdir()

    monkeypatch.setattr(parquet_folder.shutil, "rmtree", remove_while_a_task_writes)
    with pytest.raises(ValueError, match="bad row"):
        parquet_folder.Folder("rows").write("z", fail)
    assert [path.name for path in Path().iterdir()] == ["rows"]


def test_an_empty_folder_is_filled_where_no_rename_can_replace_it(table, monkeypatch):
    replace = Path.replace

    def as_on_windows(source, target):
        if Path(target).is_dir():
            raise PermissionError
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    Path("out").mkdir()
    folder = parquet_folder.Folder("rows")
    folder.write("out", lambda piece, name: Path(name).write_text(str(piece.n_rows)))
    assert sum(int(file.read_text()) for file in Path("out").iterdir()) == 240
