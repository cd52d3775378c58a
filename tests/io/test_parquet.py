"""Parquet as pandas and Spark write it."""

import datetime
import decimal
import gzip
import pickle

import numpy as np
import polars as pl
import pytest

from nearwise.exceptions import DataWarning
from nearwise.io import _chunks, read_chunks, read_table, write_table
from nearwise.io._datasets import parquet_folder


@pytest.fixture
def pd():
    pytest.importorskip("pyarrow")
    return pytest.importorskip("pandas")


def test_types_are_kept(tmp_path):
    frame = pl.DataFrame(
        {
            "id": [2**60 + 1, None],
            "code": ["1", "2"],
            "flag": [True, None],
            "day": [datetime.date(2024, 1, 2), None],
            "clock": [datetime.time(9, 30), None],
            "span": [datetime.timedelta(hours=30), None],
            "counts": [[1, 2], None],
            "vector": pl.Series([[0.5, 2], None], dtype=pl.Array(pl.Float32, 2)),
        }
    )
    frame.write_parquet(path := tmp_path / "x[1].parquet")
    (packed := tmp_path / "x.gz").write_bytes(gzip.compress(path.read_bytes()))
    for table in (read_table(path), read_table(packed)):
        assert table.frame.schema == frame.schema
        assert table.frame.equals(frame)


def test_what_pandas_stores_in_its_own_way(tmp_path, pd):
    part = pd.DataFrame({"grade": pd.Categorical([3, 1]), "price": [decimal.Decimal("1.5")] * 2})
    pd.concat([part, part]).to_parquet(path := tmp_path / "x.parquet")
    frame = read_table(path).frame
    assert (frame.columns, frame.dtypes) == (["grade", "price"], [pl.Categorical, pl.Float64])
    assert frame.rows() == [("3", 1.5), ("1", 1.5)] * 2
    part.set_axis(pd.Index(["a", "b"], name="name")).to_parquet(path)
    assert read_table(path)["name"].to_list() == ["a", "b"]


@pytest.mark.parametrize("unit", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min"])
def test_a_period_is_the_date_of_its_start(tmp_path, pd, unit):
    periods = pd.PeriodIndex(["2024-05-17 09:30", "1961-01-01", None], freq=unit)
    pd.DataFrame({"when": periods}).to_parquet(path := tmp_path / "x.parquet")
    found = read_table(path)["when"].cast(pl.Datetime).to_list()
    assert found == [*periods.start_time[:2], None]


def test_a_folder_whose_files_differ_is_one_table(tmp_path):
    pl.DataFrame({"x": [1], "y": [None]}).write_parquet(tmp_path / "part.2.parquet")
    later = {"z": ["a"], "y": [2.5], "x": [0.5]}
    pl.DataFrame(later).write_parquet(tmp_path / "part.10.parquet")
    with pytest.warns(DataWarning, match="Only some of the files have 'z'"):
        table = read_table(tmp_path)
    assert table.frame.to_dict(as_series=False) == {
        "x": [1, 0.5],
        "y": [None, 2.5],
        "z": [None, "a"],
    }


def test_a_column_is_categories_if_any_file_says_so(tmp_path):
    pl.DataFrame({"grade": [3]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"grade": ["1"]}, {"grade": pl.Categorical}).write_parquet(tmp_path / "b.parquet")
    column = read_table(tmp_path)["grade"]
    assert (column.dtype, column.to_list()) == (pl.Categorical, ["3", "1"])


def test_a_folder_as_spark_writes_it(tmp_path):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    sparse = {"type": 0, "size": 3, "indices": [1], "values": [5.0]}
    places = ["year=2024/zip=01234", "year=__HIVE_DEFAULT_PARTITION__/zip=99999"]
    for place, vector in zip(places, (dense, sparse), strict=True):
        (folder := tmp_path / place).mkdir(parents=True)
        frame = pl.DataFrame({"features": [vector], "at": [{"lat": 1.5}]})
        frame.write_parquet(folder / "part-00000.snappy.parquet")
        (folder / ".part-00000.snappy.parquet.crc").write_text("crc")
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).frame.rows(named=True) == [
        {"features": [1, 2, 3], "at.lat": 1.5, "year": 2024, "zip": "01234"},
        {"features": [0, 5, 0], "at.lat": 1.5, "year": None, "zip": "99999"},
    ]


def test_pieces_cover_the_rows_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", 64)
    monkeypatch.setattr(parquet_folder, "_PIECE_CELLS", 32)
    frame = pl.DataFrame({"x": np.arange(100), "y": np.arange(100) / 2})
    frame[:70].write_parquet(tmp_path / "a.parquet", row_group_size=25)
    frame[70:].write_parquet(tmp_path / "b.parquet")
    chunks = list(read_chunks(tmp_path))
    assert len(chunks) > 4
    assert pl.concat(chunk.frame for chunk in chunks).equals(frame)
    piece = parquet_folder.Folder(tmp_path).pieces[-1]
    table = piece.read(only="x")[np.array([0, 3])]
    assert table.frame.rows() == [(piece.first_row,), (piece.first_row + 3,)]
    assert table.rows.tolist() == [piece.first_row + 1, piece.first_row + 4]


def test_a_folder_is_mapped_and_written_by_dask(tmp_path, monkeypatch):
    dask = pytest.importorskip("dask")
    monkeypatch.setattr(parquet_folder, "_PIECE_CELLS", 32)
    frame = pl.DataFrame({"x": np.arange(100.0), "y": -np.arange(100.0)})
    frame.write_parquet(tmp_path / "x.parquet")
    folder = pickle.loads(pickle.dumps(parquet_folder.Folder(tmp_path / "x.parquet")))
    with dask.config.set(scheduler="synchronous"):
        sizes = folder.map(lambda piece: len(piece.read()))
        stack = folder.rows(lambda piece: piece.read()).map(lambda part: part.frame.to_numpy(), 2)
        np.testing.assert_array_equal(stack.compute(), frame.to_numpy())
        folder.write(tmp_path / "copy", lambda piece, name: write_table(name, piece.read()))
    assert len(sizes) > 4
    assert read_table(tmp_path / "copy").frame.equals(frame)
