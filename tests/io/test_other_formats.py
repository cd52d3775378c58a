import datetime
import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from nearwise.io import _chunks, write_table
from nearwise.io import read_table as read

X = np.random.default_rng(0).normal(size=(150, 4)).round(3)
X[X < 0] = 0
Y = np.arange(150) % 3


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", 512)


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">f4"), X > 0])
def test_npy(tmp_path, array):
    np.save(path := tmp_path / "x.npy", array)
    np.testing.assert_array_equal(read(path).matrix, array)
    (packed := tmp_path / "x.gz").write_bytes(gzip.compress(path.read_bytes()))
    np.testing.assert_array_equal(read(packed).matrix, array)


def test_npz_has_a_matrix_and_columns(tmp_path):
    np.savez_compressed(path := tmp_path / "x.npz", X=X, y=Y, other=X.T, name=Y.astype(str))
    table = read(path)
    np.testing.assert_array_equal(table.matrix, X)
    assert list(table.columns) == ["y", "name"]
    np.testing.assert_array_equal(table["y"], Y)
    np.savez(path, train=X, test=X[:5])
    with pytest.raises(ValueError, match="sheet="):
        read(path)
    assert len(read(path, sheet="test")) == 5


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_npz(tmp_path, kind):
    sparse.save_npz(path := tmp_path / "x.npz", kind(X))
    np.testing.assert_array_equal(read(path).matrix.toarray(), X)


def test_record_arrays_and_vectors_are_columns(tmp_path):
    records = np.array([(1.5, b"007", "2024-03")], [("x", ">f4"), ("id", "S3"), ("day", "M8[M]")])
    np.save(path := tmp_path / "x.npy", records)
    assert read(path).frame.rows() == [(1.5, "007", datetime.datetime(2024, 3, 1))]
    np.save(path, Y)
    assert read(path)["column1"].to_list() == Y.tolist()


def test_svmlight(tmp_path):
    dump_svmlight_file(X, Y, str(path := tmp_path / "x.txt"), query_id=Y + 1, comment="note")
    table = read(path)
    np.testing.assert_allclose(table.matrix.toarray(), X)
    np.testing.assert_array_equal(table["y"], Y)
    np.testing.assert_array_equal(table["qid"], Y + 1)
    path.write_text("1 1:2\n\n0 2:1\n1 3:x\n0 1:1\n")
    with pytest.raises(ValueError, match="row 4 is not"):
        read(path)


def test_arrays_that_declare_more_than_they_hold_or_hold_pickles(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 1000)}
    np.lib.format.write_array_header_1_0(header, fields)
    (tmp_path / "x.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    for name in ("x.npy", "x.npz"):
        with pytest.raises(ValueError, match=r"needs 8\.0 TB"):
            read(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "x.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.infolist()[0].file_size = 2**31 - 2
    with pytest.raises(ValueError, match=r"declares 2\.15 GB"):
        read(tmp_path / "x.xlsx")
    np.save(tmp_path / "x.npy", np.array([{}]))
    with pytest.raises(ValueError, match="pickled"):
        read(tmp_path / "x.npy")
    parts = {"format": "csr", "data": [1.0], "indices": [5], "indptr": [0, 1]}
    np.savez(tmp_path / "x.npz", shape=[1, 2], **parts)
    with pytest.raises(ValueError, match="damaged"):
        read(tmp_path / "x.npz")
    np.savez(tmp_path / "x.npz", shape=[1, 10**15], **parts)
    with pytest.raises(MemoryError, match="needs about"):
        read(tmp_path / "x.npz")


@pytest.mark.filterwarnings("ignore::nearwise.exceptions.DataWarning")
@pytest.mark.parametrize("suffix", ["npz", "xlsx", "parquet", "csv.gz"])
def test_a_damaged_file_gives_a_plain_error_or_a_table(tmp_path, suffix):
    pytest.importorskip("python_calamine" if suffix == "xlsx" else "numpy")
    path = tmp_path / f"x.{suffix}"
    if suffix == "npz":
        np.savez_compressed(path, X=X[:5])
    else:
        write_table(str(path), [{"a": X[:5, 0], "b": X[:5, 1]}])
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(60):
        data = bytearray(whole)
        data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        path.write_bytes(data if trial % 4 else whole[: rng.integers(8, len(whole))])
        try:
            read(path)
        except ValueError as error:
            assert str(error).startswith(str(path))
            refused += 1
    assert refused >= 15


@pytest.mark.parametrize("suffix", ["csv.gz", "parquet"])
def test_a_pipe_is_read_without_heavy_libraries(tmp_path, suffix):
    write_table(path := tmp_path / f"x.{suffix}", {"a": [1, 2], "b": ["x", "y"]})
    program = """
import sys
from nearwise.io import read_table
assert "polars" not in sys.modules
print(read_table("-").frame.rows(), {"sklearn", "pandas", "pyarrow"} & set(sys.modules))
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True)
    assert done.stdout.decode().strip() == "[(1, 'x'), (2, 'y')] set()"
