"""Folders of pictures or texts, and JSON Lines, are tables too."""

import gzip
import json
import os

import polars as pl
import pytest

from nearwise.exceptions import DataWarning
from nearwise.io import _chunks, read_chunks, read_table, write_table


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_pictures_are_labelled_by_their_subfolders(tmp_path, monkeypatch):
    names = ["007/2.png", "007/10.JPG", "007/_DSC1.jpeg", "dogs/old/a.webp", "new.png"]
    strays = [".DS_Store", "007/._2.png", "007/Thumbs.db", "notes.txt", "new.HEIC"]
    fill(tmp_path / "photos", dict.fromkeys(names[::-1] + strays, b"\0"))
    monkeypatch.chdir(tmp_path)
    with pytest.warns(DataWarning) as notes:
        table = read_table("photos")
    assert table.frame.to_dict(as_series=False) == {
        "file": names,
        "picture": [str(tmp_path / "photos" / name) for name in names],
        "label": ["007", "007", "007", "dogs", None],
    }
    said = " ".join(str(each.message) for each in notes)
    assert all(name in said for name in strays)
    (tmp_path / "photos/dogs/b.heic").touch()
    with pytest.raises(ValueError, match=r"move them: 'dogs/b\.heic'\.$"):
        read_table("photos")


def test_a_delta_table_is_read_only_if_it_never_lost_a_row(tmp_path):
    fill(tmp_path, {"_delta_log/0.json": b'{"add":{"path":"0.parquet"}}'})
    write_table(tmp_path / "0.parquet", {"x": [1, 2]})
    assert len(read_table(tmp_path)) == 2
    fill(tmp_path, {"_delta_log/1.json": b'{"remove":{"path":"0.parquet"}}'})
    with pytest.raises(ValueError, match="deleted or replaced"):
        read_table(tmp_path)


def test_one_picture_is_one_row_like_those_of_its_folder(tmp_path):
    fill(tmp_path, {"a.PNG": b"\x89PNG"})
    rows = [{"file": "a.PNG", "picture": str(tmp_path / "a.PNG")}]
    assert read_table(tmp_path / "a.PNG").frame.to_dicts() == rows
    assert read_table(tmp_path).frame.to_dicts() == rows


def test_linked_folders_are_followed_but_not_in_circles(tmp_path, monkeypatch):
    fill(tmp_path, {"store/a.png": b"", "photos/dogs/b.png": b""})
    (tmp_path / "photos/cats").symlink_to(tmp_path / "store")
    (tmp_path / "photos/dogs/all").symlink_to(tmp_path / "photos")
    assert read_table(tmp_path / "photos")["file"].to_list() == ["cats/a.png", "dogs/b.png"]
    monkeypatch.chdir(tmp_path / "photos/dogs")
    assert len(read_table(os.pardir)) == 2


def test_texts_in_any_common_encoding(tmp_path, monkeypatch):
    text = "Un café,\nmerci"
    files = {
        "a/1.TXT": text.encode("utf-16"),
        "a/2.md": text.replace("\n", "\r\n").encode("cp1252"),
        "b/101": text.encode(),
        "b/empty.txt": b"",
    }
    fill(tmp_path, files | {"README.md": b"About", "logo.png": b""})
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", 20)
    with pytest.warns(DataWarning) as notes:
        chunks = list(read_chunks(tmp_path))
    assert len(chunks) == 2
    assert pl.concat(chunk.frame for chunk in chunks).to_dict(as_series=False) == {
        "file": list(files),
        "text": [text, text, text, ""],
        "label": list("aabb"),
    }
    assert "'README.md', 'logo.png'" in str(notes[0].message)
    assert "Western European: 'a/2.md'" in str(notes[1].message)


def test_a_stray_file_does_not_spoil_a_parquet_folder(tmp_path):
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "000000_0")
    fill(tmp_path, {"notes.txt": b"About"})
    with pytest.warns(DataWarning, match="notes.txt"):
        assert read_table(tmp_path).frame.rows() == [(1,)]


def test_a_folder_of_something_else_is_refused(tmp_path):
    fill(tmp_path, {"a.csv": b"x\n1\n"})
    with pytest.raises(ValueError, match=r"no pictures, text files or Parquet files, but 'a\.csv'"):
        read_table(tmp_path)


RECORDS = [
    {"_id": "007", "x": 1, "about": {}, "v": [1, 2]},
    {"x": float("nan"), "_id": 8, "about": None},
    {"_id": "é\u2028", "x": 2.5, "about": {"year": 2024}, "v": [0.5, 1], "new": True},
]


@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_json_lines(tmp_path, monkeypatch, chunk_bytes, encoding):
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", chunk_bytes)
    text = "\r\n\r\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS)
    (path := tmp_path / "x.gz").write_bytes(gzip.compress(text.encode(encoding)))
    table = read_table(path)
    assert table.frame.to_dict(as_series=False) == {
        "_id": ["007", "8", "é\u2028"],
        "x": [1, None, 2.5],
        "about.year": [None, None, 2024],
        "v": [[1, 2], None, [0.5, 1]],
        "new": [None, None, True],
    }
    assert table.rows.tolist() == [1, 3, 5]
    assert all(chunk.frame.schema == table.frame.schema for chunk in read_chunks(path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n\n{"a": \n', "line 3 is not a whole JSON object"),
        ('{"a": 1}\n[1]\n', "line 2 is not a whole JSON object"),
        ('{"a": 1}\n{"a": 2} {"a": 3}\n', "line 2 is not a whole JSON object"),
        ('{\n"a": 1}\n', "JSON Lines"),
        ('[{"a": 1}]', "JSON Lines"),
        ('{"a": {"0": 1, "1": 2}}', "one JSON document"),
        ('{"data": [{"a": 1}, {"a": 2}]}', "one JSON document"),
        ('```\n// A remark\n{"a": 1}\n{"a"}\n```', "line 4 is not"),
    ],
)
def test_bad_json_is_named(tmp_path, text, message):
    (path := tmp_path / "x.jsonl").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_table(path)
