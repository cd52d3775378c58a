"""Once `save` returns, no file of an index holds what was removed, replaced or dropped."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import nearwise as nw
from nearwise._index import part, updates

METRIC = nw.Metric(np.eye(2), feature_names=["x", "y"])


def contents(folder):
    """The bytes of every file, with the cells of Parquet files unpacked beside them."""
    files = list(Path(folder).iterdir())
    frames = [pl.read_parquet(file) for file in files if file.suffix == ".parquet"]
    cells = [f"{frame.schema}{frame.rows()}".encode() for frame in frames]
    return b"".join([*(file.read_bytes() for file in files), *cells])


def people(n):
    rng, names = np.random.default_rng(0), [f"<{i}>" for i in range(n)]
    rows = pd.DataFrame({"id": names, "x": rng.normal(size=n), "y": rng.normal(size=n)})
    return rows.assign(ssn="ssn" + rows.id, town=pd.Categorical("town" + rows.id))


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("change", ["remove", "replace", "remove before the first save"])
def test_a_row_leaves_no_cell_id_or_vector(change, approximate, tmp_path):
    if approximate:
        pytest.importorskip("faiss")
    rows, path = people(1200), tmp_path / "people.index"
    index = nw.NeighborIndex(METRIC, rows, ids="id", approximate=approximate)
    reference = index._store.parts[0].reference
    traces = [b"ssn<7>", b"town<7>", np.float64(rows.x[7]).tobytes()]
    traces += [reference.rounded(reference.rows[7:8])[0].tobytes()] * approximate
    if change != "remove before the first save":
        index.save(path)
        assert all(trace in contents(path) for trace in traces)
        index = nw.NeighborIndex.load(path)
    if change == "replace":
        index.add(rows[8:9].assign(id="<7>"), replace=True)
    else:
        index.remove(["<7>"])
        traces.append(b"<7>")
    index.save(path)
    assert [trace for trace in traces if trace in contents(path)] == []
    found = nw.NeighborIndex.load(path).search(rows[9:], 1, where="ssn IS NOT NULL")
    assert found.ids[:, 0].tolist() == rows.id[9:].tolist()


def test_saving_an_index_of_format_1_erases_what_it_had_only_listed(tmp_path):
    path = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "index-v1", tmp_path / "copy")
    assert b"'b'" in contents(path)
    nw.NeighborIndex.load(path).save(path)
    assert b"'b'" not in contents(path)
    assert nw.NeighborIndex.load(path).ids.tolist() == ["a", "c", "d"]


def test_a_dropped_column_is_gone_from_earlier_and_later_rows(tmp_path):
    rows, path = people(1200), tmp_path / "people.index"
    nw.NeighborIndex(METRIC, rows[:1100], ids="id").save(path)
    nw.NeighborIndex.load(path).drop("SSN").save(path)
    nw.NeighborIndex.load(path).add(rows[1100:]).save(path)
    assert b"ssn<" not in contents(path)
    assert b"town<1199>" in contents(path)
    with pytest.raises(ValueError, match="Did you mean 'town'"):
        nw.NeighborIndex.load(path).drop("ssn", "towns")
    for needed in ("x", "id"):
        with pytest.raises(ValueError, match=f"needs column '{needed}'"):
            nw.NeighborIndex.load(path).drop(needed)


def test_after_its_first_removal_a_large_part_is_rewritten_a_piece_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(part, "LARGE", 2000)
    monkeypatch.setattr(updates, "LARGE", 2000)
    rows, path = people(12_000), tmp_path / "people.index"
    index = nw.NeighborIndex(METRIC, rows, ids="id").remove(["<0>"])
    index.save(path)
    before = {file.name: file.stat().st_size for file in path.iterdir()}
    index.remove(["<5000>"]).add(rows[:1]).save(path)
    written = sum(file.stat().st_size for file in path.iterdir() if file.name not in before)
    assert written < sum(before.values()) / 5
    assert index.ids.tolist() == [*rows.id.drop([0, 5000]), "<0>"]


def test_a_mended_graph_still_finds_the_neighbours(tmp_path, monkeypatch):
    pytest.importorskip("faiss")
    rng, metric = np.random.default_rng(0), nw.Metric(np.eye(12))
    X, queries = rng.normal(size=(1600, 12)), rng.normal(size=(200, 12))
    index = nw.NeighborIndex(metric, X, approximate=True)
    monkeypatch.setattr(part, "_WALK_COST", 1)
    monkeypatch.setattr(part, "build_graph", pytest.fail)
    for _ in range(4):
        entry = index.ids[index._store.parts[0].graph.hnsw.entry_point]
        index.remove(np.unique([entry, *rng.choice(index.ids, 50)])).save(tmp_path / "saved")
        index = nw.NeighborIndex.load(tmp_path / "saved")
    truth = index.ids[metric.pairwise(queries, X[index.ids]).argsort()[:, :10]]
    found = index.search(queries, effort=30).ids
    assert (found[:, :, None] == truth[:, None]).any(axis=2).mean() > 0.99
    assert_array_equal(index.search(X[index.ids], 1, effort=30).ids[:, 0], index.ids)


def test_a_number_that_is_another_rows_id_is_not_removed():
    rows = people(6).assign(id=[6, 5, 4, 3, 2, 1])
    with pytest.raises(ValueError, match="gives the id 5 to another row"):
        nw.NeighborIndex(METRIC, rows).remove([5])
    assert len(nw.NeighborIndex(METRIC, rows).remove([0, 3])) == 4
    assert nw.NeighborIndex(METRIC, rows, ids="id").remove([5]).ids.tolist() == [6, 4, 3, 2, 1]


@pytest.mark.parametrize(("stored", "given"), [("7", 7), (7, "7"), (7, 7.0)])
def test_an_id_of_another_type_replaces_its_row(stored, given):
    index = nw.NeighborIndex(METRIC, {"id": [stored], "x": [0], "y": [0]}, ids="id")
    index.add({"id": [given], "x": [1], "y": [1]}, replace=True)
    assert index.ids.tolist() == index.ids_written_as(["7"]) == [stored]
