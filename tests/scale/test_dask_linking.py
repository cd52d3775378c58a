"""Linking on Dask's workers gives the local result, even if one of them is killed."""

import os
import signal

import polars as pl
import pytest

import nearwise as nw
from benchmarks._records import generate
from nearwise._link import similarity

dd = pytest.importorskip("dask.dataframe")


def test_a_parquet_folder_gives_the_local_groups_though_a_worker_dies(
    client, tmp_path, monkeypatch
):
    sides = generate("people", 150, copies=2)[:2]
    for place, side in enumerate(sides):
        side.write_parquet(tmp_path / f"part-{place}.parquet")
    table, compare, mark = pl.concat(sides), similarity._compare, tmp_path / "_died"
    local = nw.Linker().fit(table).cluster(table)

    def die_once(*arguments):
        if not mark.exists():
            mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return compare(*arguments)

    workers, frame = set(client.run(os.getpid).values()), dd.read_parquet(tmp_path)
    monkeypatch.setattr(similarity, "_compare", die_once)
    assert nw.Linker().fit(frame).cluster(frame).tolist() == local.tolist()
    assert int(mark.read_text()) in workers and len(set(local)) < 0.8 * len(table)
