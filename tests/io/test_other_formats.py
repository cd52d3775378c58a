import datetime
import gzip
import io
import zipfile

import numpy as np
import pytest
from scipy import sparse
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file

from nearwise._io import table as tables
from nearwise._io.read import read_table
from nearwise._io.table import Reading
from nearwise._io.tuples import RowIds, read_pairs, read_triplets
from nearwise._io.write import write_table

X = np.random.default_rng(0).normal(size=(150, 4)).round(3)
X[X < 0] = 0
Y = np.arange(150) % 3


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_CELLS", 16)


def read(path, **options):
    return read_table(str(path), Reading(**options))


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
    np.testing.assert_array_equal(table.columns["y"], Y)
    np.savez(path, train=X, test=X[:5])
    with pytest.raises(ValueError, match="--sheet"):
        read(path)
    assert len(read(path, sheet="test")) == 5


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_npz(tmp_path, kind):
    sparse.save_npz(path := tmp_path / "x.npz", kind(X))
    np.testing.assert_array_equal(read(path).matrix.toarray(), X)


def test_svmlight(tmp_path):
    dump_svmlight_file(X, Y, str(path := tmp_path / "x.txt"), query_id=Y + 1, comment="note")
    table = read(path)
    np.testing.assert_allclose(table.matrix.toarray(), X)
    np.testing.assert_array_equal(table.columns["y"], Y)
    np.testing.assert_array_equal(table.columns["qid"], Y + 1)
    path.write_text("1 1:2\n\n0 2:1\n1 3:x\n0 1:1\n")
    with pytest.raises(ValueError, match="row 4 is not"):
        read(path)


ARFF = """% A comment
@RELATION plants
@ATTRIBUTE 'leaf size' NUMERIC
@attribute kind {low,'very high'}
@DATA
1.5,low
?,'very high'
"""


def test_arff_agrees_with_scipy_and_takes_what_it_refuses(tmp_path):
    (path := tmp_path / "x.arff").write_text(ARFF.replace("1.5,low", "1.5,'low'"))
    oracle, table = arff.loadarff(path)[0], read(path)
    np.testing.assert_array_equal(table.columns["leaf size"], oracle["leaf size"])
    assert table.texts("kind").tolist() == oracle["kind"].astype(str).tolist()
    assert table.categorical == {"kind"}
    more = ARFF.partition("@DATA")[0] + "@attribute id string\n@data\n{2 'é, 007'}\n2,low,007\n"
    path.write_text(more, encoding="utf-8")
    table = read(path)
    assert [table.texts(name).tolist() for name in table.columns] == [
        ["0", "2"],
        ["low", "low"],
        ["é, 007", "007"],
    ]


def test_parquet_files_and_folders(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    data = arrow.table({"id": [2**60 + 1, None], "x": [1, None], "v": [[1.0, 2.0], [3.0, 4.0]]})
    (folder := tmp_path / "parts").mkdir()
    parquet.write_table(data[:1], folder / "part.2.parquet")
    parquet.write_table(data[1:], folder / "part.10.parquet")
    parquet.write_table(data, tmp_path / "x.parquet")
    for path in (folder, tmp_path / "x.parquet"):
        table = read(path, text=("id",))
        assert table.texts("id").tolist() == [str(2**60 + 1), ""]
        np.testing.assert_array_equal(table.columns["x"].astype(float), [1, np.nan])
        assert table.columns["v[1]"].tolist() == [2, 4]


def test_workbooks(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (["Title"], [], ["id", "x", "day"], [7, 1.234, datetime.date(2024, 1, 2)], [8, 2]):
        sheet.append(row)
    sheet["A4"].number_format = sheet["A5"].number_format = "000"
    book.save(path := tmp_path / "x.xlsx")
    table = read(path)
    assert table.texts("id").tolist() == ["007", "008"]
    assert table.columns["x"].tolist() == [1.234, 2]
    assert table.texts("day").tolist() == ["2024-01-02", ""]
    assert table.rows.tolist() == [4, 5]
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(ValueError, match="Choose one with --sheet"):
        read(path)
    assert len(read(path, sheet="data")) == len(read(path, sheet="3")) == 2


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


@pytest.mark.parametrize("suffix", ["npz", "xlsx", "parquet", "csv.gz"])
def test_a_damaged_file_gives_a_plain_error_or_a_table(tmp_path, suffix):
    pytest.importorskip({"xlsx": "openpyxl", "parquet": "pyarrow"}.get(suffix, "numpy"))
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


TEXTS = ["007", "=1+1", "@x", "-1", "+", "\x1b[31mred", 'a,"b"']


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "xlsx", "parquet"])
def test_written_tables_read_back_with_text_kept_inert(tmp_path, suffix):
    pytest.importorskip({"xlsx": "openpyxl", "parquet": "pyarrow"}.get(suffix, "numpy"))
    chunk = {"id": np.array(TEXTS, dtype=object), "z": X[:7, 0] + 1 / 16}
    write_table(str(path := tmp_path / f"z.{suffix}"), [chunk, chunk])
    table = read(path, text=("id",))
    np.testing.assert_allclose(table.columns["z"], np.tile(chunk["z"], 2), rtol=1e-15)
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


IDS = RowIds(["007", "008", "x", "twin", "twin"], "id")


def tuples(tmp_path, reader, text):
    (path := tmp_path / "t.csv").write_text(text)
    return reader(str(path), IDS, Reading())


@pytest.mark.parametrize(
    "text",
    [
        "a,b,similar\n007,008,1\n007,x,0\n",
        "007;008;yes\n007;x;no\n",
        "Judged pairs\n\nSame,left,right\nTRUE,007,008\nFALSE,007,x\n",
        "a,b,different\n007,008,0\n007,x,1\n",
        "0,1,2\n007,008,1\n007,x,-1\n",
    ],
)
def test_pairs_by_id(tmp_path, text):
    pairs = tuples(tmp_path, read_pairs, text)
    assert (pairs.similar.tolist(), pairs.dissimilar.tolist()) == ([[0, 1]], [[0, 2]])


@pytest.mark.parametrize(("rows", "first"), [("1,2,3", 1), ("0,1,2", 0)])
def test_row_numbers_count_from_one_unless_there_is_a_zero(tmp_path, rows, first):
    (path := tmp_path / "t.csv").write_text(f"anchor,near,far\n{rows}\n")
    notes = []
    triplets = read_triplets(str(path), RowIds(list("123"), None), Reading(note=notes.append))
    assert triplets.indices.tolist() == [[0, 1, 2]]
    assert f"count from {first}" in notes[0]


def test_triplets_by_role_with_weights(tmp_path):
    triplets = tuples(tmp_path, read_triplets, "weight,far,anchor,near\n0.5,x,007,008\n")
    assert (triplets.indices.tolist(), triplets.weights.tolist()) == ([[0, 1, 2]], [0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,y\n7,008,1\n", "row 2, column 'a': no row has the id '7'.*Did you mean '007'"),
        ("p,q,1\n007,008,1\n", "row 1.* no row has the id 'p'"),
        ("a,b,y\n007,twin,1\n", "several rows have the id 'twin'"),
        ("a,b,y\n007,008,maybe\n", "row 2, column 'y': 'maybe' is not a verdict"),
        ("a,b,y\n007,008,1\n008,007,0\n", "rows 2 and 3 contradict"),
        ("a,b\n007,008\n", "two ids and a verdict"),
    ],
)
def test_bad_pairs(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        tuples(tmp_path, read_pairs, text)
