"""Results are written whole or not at all, and their text stays text."""

import datetime
import json
import zipfile

import numpy as np
import polars as pl
import pytest

from nearwise.io import read_table as read
from nearwise.io import write_table

X = np.random.default_rng(0).normal(size=(150, 2))
TEXTS = ["007", "=1+1", "@x", "-1", "+", "\x1b[31mred", 'a,"b"']


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "xlsx", "parquet"])
def test_written_tables_read_back_with_text_kept_inert(tmp_path, suffix):
    pytest.importorskip("python_calamine" if suffix == "xlsx" else "numpy")
    chunk = {"id": np.array(TEXTS, dtype=object), "z": X[:7, 0] + 1 / 16}
    write_table(str(path := tmp_path / f"z.{suffix}"), [chunk, chunk])
    table = read(path, text=("id",))
    np.testing.assert_allclose(table["z"], np.tile(chunk["z"], 2), rtol=1e-15)
    guard = "'" if "sv" in suffix else ""
    red = "red" if suffix == "parquet" else r"\x1b[31mred"
    expected = ["007", f"{guard}=1+1", f"{guard}@x", "-1", "+", red, 'a,"b"']
    assert table.texts("id").tolist() == expected * 2
    if suffix == "xlsx":
        assert b"<f>" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")


def test_npy_output_streams_and_a_failure_leaves_the_old_file(tmp_path):
    def chunks(fail):
        yield from ({"a": block[:, 0], "b": block[:, 1]} for block in np.split(X, 3))
        if fail:
            raise KeyboardInterrupt

    write_table(str(path := tmp_path / "z.npy"), chunks(False))
    with pytest.raises(KeyboardInterrupt):
        write_table(str(path), chunks(True))
    np.testing.assert_array_equal(np.load(path), X[:, :2])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("n_rows", [None, 1_100_000])
def test_too_many_rows_for_a_sheet_are_refused_before_any_is_written(tmp_path, monkeypatch, n_rows):
    monkeypatch.delattr(pytest.importorskip("openpyxl"), "Workbook")
    chunks = iter([{"a": np.zeros(100_000)}] * 11)
    with pytest.raises(ValueError, match="1,048,576 rows"):
        write_table(tmp_path / "z.xlsx", chunks, n_rows=n_rows)
    assert len(list(chunks)) == (11 if n_rows else 0)
    with pytest.raises(ValueError, match="16,384 columns"):
        write_table(tmp_path / "z.xlsx", {str(j): [0] for j in range(16_385)})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_frames_with_blanks_dates_and_long_ids(tmp_path, suffix):
    pytest.importorskip("python_calamine" if suffix == "xlsx" else "numpy")
    day = datetime.date(2024, 1, 2)
    frame = pl.DataFrame({"id": [2**60 + 1, 2], "x": [0.5, None], "day": [None, day]})
    write_table(path := tmp_path / f"z.{suffix}", frame)
    table = read(path)
    assert table.frame["id", "x"].equals(frame["id", "x"])
    assert table.texts("day").tolist() == ["", "2024-01-02"]


def test_json_has_null_for_a_missing_number(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"id": ["a", "b"], "x": [0.5, np.nan]})
    write_table(path := tmp_path / "z.json", frame)
    assert json.loads(path.read_text()) == [{"id": "a", "x": 0.5}, {"id": "b", "x": None}]


def test_a_table_without_rows_still_has_its_header(tmp_path):
    write_table(path := tmp_path / "z.csv", {"a": np.empty(0), "=b": np.empty(0, object)})
    assert path.read_text() == "a,'=b\n"
