import json
import pickle
import shutil
import subprocess
import sys
from copy import copy as shallow_copy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
from nearwise.exceptions import MetricFileError, StaleFileError

SIZE = 1100
METRIC = nw.Metric([[1]], feature_names=["x"])
FIXTURES = Path(__file__).parents[1] / "fixtures"
posix = pytest.mark.skipif(sys.platform == "win32", reason="It needs fork and limits on files.")


@pytest.fixture
def path(tmp_path):
    nw.NeighborIndex(METRIC, {"x": np.arange(SIZE)}).save(tmp_path / "rows.index")
    return tmp_path / "rows.index"


def writer(job, path):
    command = [sys.executable, Path(__file__).with_name("index_writer.py"), job, path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def revision(index):
    """The first id, having checked that ids, vectors and columns are whole and agree."""
    ids, distances = index.search({"x": [0]}, 10**6, where="x >= 0")
    assert_array_equal(ids[0], ids[0, 0] + np.arange(SIZE))
    assert_array_equal(distances, ids)
    assert_array_equal(index.rows(ids[0])["x"], ids[0])
    return ids[0, 0]


def files(path):
    return {file.name: (file.stat().st_ino, file.stat().st_size) for file in path.iterdir()}


@posix
def test_a_kill_at_any_step_leaves_the_old_index_or_the_new(path):
    with writer("die_at_each_step", path) as process:
        assert process.wait(120) == 0
    copies = sorted(path.parent.glob("*-*"), key=lambda copy: int(copy.name.split("-")[1]))
    found = [revision(nw.NeighborIndex.load(copy)) for copy in copies]
    assert found == sorted(found) and found.count(0) > 5 and found.count(600) > 5
    for copy in copies:  # The next writer gets the lock, and clears away what was left.
        nw.NeighborIndex.load(copy).save(copy)
        listed = json.loads((copy / "index.json").read_text())["files"]
        assert set(files(copy)) == {*listed, "index.json", "nearwise.lock"}


@posix
def test_a_full_disk_leaves_the_old_index_and_nothing_else(path):
    with writer("run_out_of_room", path) as process:
        lines = process.stdout.read().splitlines()
    assert lines == [f"Cannot save {path}: File too large. It is as it was. True"] * 4
    assert revision(nw.NeighborIndex.load(path)) == 0


def test_readers_are_safe_beside_two_writers_who_lose_no_update(path):
    early, seen = nw.NeighborIndex.load(path), set()
    with writer("keep_writing", path) as one, writer("keep_writing", path) as two:
        assert one.stdout.readline() == two.stdout.readline() == "ready\n"
        one.stdin.close(), two.stdin.close()
        while one.poll() is None or two.poll() is None:
            seen.add(revision(nw.NeighborIndex.load(path)))
    assert one.returncode == two.returncode == 0
    assert len(seen) > 2
    assert revision(nw.NeighborIndex.load(path)) == 2 * 12 * 200
    assert revision(early) == 0  # Its files were deleted before it first read them.


def test_a_stale_copy_is_refused_but_can_be_saved_elsewhere(path):
    first, second = nw.NeighborIndex.load(path), nw.NeighborIndex.load(path)
    shallow_copy(first).remove([1]).save(path.with_name("copied"))
    first.remove([0]).save(path)
    assert second.is_stale(path) and not first.is_stale(path)
    with pytest.raises(StaleFileError, match="another writer"):
        second.save(path)
    second.save(path.with_name("other"))
    assert revision(nw.NeighborIndex.load(path.with_name("other"))) == 0
    assert revision(pickle.loads(pickle.dumps(second))) == 0
    assert len(nw.NeighborIndex.load(path)) == SIZE - 1


def test_an_update_rewrites_only_the_parts_that_it_touches(path):
    before = files(path)
    nw.NeighborIndex.load(path).add({"x": [5, 6]}).save(path)
    nw.NeighborIndex.load(path).remove([SIZE]).save(path)
    assert {name for name in before if files(path).get(name) != before[name]} == {"index.json"}


def test_each_missing_or_cut_file_is_named(path):
    for name in set(files(path)) - {"nearwise.lock"}:
        content = (path / name).read_bytes()
        for damage in (content[: len(content) // 2], bytes(len(content)), None):
            (path / name).unlink()
            if damage is not None:
                (path / name).write_bytes(damage)
            with pytest.raises(MetricFileError, match=r"damaged|not a nearwise"):
                nw.NeighborIndex.load(path)
        (path / name).write_bytes(content)


def test_other_files_and_newer_formats_are_left_alone(path, tmp_path):
    index, listing = nw.NeighborIndex.load(path), path / "index.json"
    (tmp_path / "notes.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(FileExistsError):
            index.save(target)
        with pytest.raises(MetricFileError, match="not a nearwise index"):
            nw.NeighborIndex.load(target)
    for id_ in (object(), "long" * 2000):
        with pytest.raises(ValueError, match="cannot be saved"):
            nw.NeighborIndex(METRIC, [[0]], ids=[id_]).save(path)
    assert revision(nw.NeighborIndex.load(path)) == 0
    listing.write_text(listing.read_text().replace('"version": 2', '"version": 3'))
    with pytest.raises(MetricFileError, match="Upgrade nearwise"):
        nw.NeighborIndex.load(path)


@pytest.mark.parametrize("name", ["index-v1", "index-v2"])
def test_each_format_still_opens(name, tmp_path):
    """Rows a to d have x of 0, 1, 3 and 7, which the metric doubles. Row b was removed."""
    index = nw.NeighborIndex.load(shutil.copytree(FIXTURES / name, tmp_path / "copy"))
    ids, distances = index.search({"x": [2.5], "city": ["Ely"]}, where="city = query.city")
    assert ids.tolist() == [["a", "d", None]]
    assert_allclose(distances, [[5, 9, np.inf]])
    index.add({"name": ["e"], "x": [2.4]}).save(tmp_path / "copy")
    assert nw.NeighborIndex.load(tmp_path / "copy").search([[2.5]], 2).ids.tolist() == [["e", "c"]]
