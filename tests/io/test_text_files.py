"""CSV as people save it gives the clean file's numbers, or an error that names the cause."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearwise._io import table as tables
from nearwise._io.infer import find_features
from nearwise._io.read import read_chunks, read_table
from nearwise._io.table import Reading, column_for

HEADER = "id,size,price,colour,label\n"
BODY = (
    "007,1.5,1200.25,grün,a\n008,-2.25,30,red,b\n009,,4500.5,red,a\n"
    "010,0.5,7,grün,b\n011,4,80.75,red,a\n012,3.5,9,grün,b\n"
)
CLEAN = HEADER + BODY
EXPECTED = [
    [1.5, 1200.25, 0],
    [-2.25, 30, 1],
    [1.5, 4500.5, 1],
    [0.5, 7, 0],
    [4, 80.75, 1],
    [3.5, 9, 0],
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        read.notes = []
        return read_table(str(path), Reading(note=read.notes.append, **options))

    return read


def encoded(table, note=lambda text: None, **options):
    label = column_for("--label", "last", table)
    features = find_features(table, [n for n in table.columns if n != label], note, **options)
    return features.recipe().encode(features.table.columns)


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200").replace("4500", "4.500"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "currency": CLEAN.replace(",1200.25", ",$1200.25").replace(",30,", ",$30,"),
    "accountant's minus": CLEAN.replace("-2.25", "(2.25)"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "title": "Sales, by region\n\n" + CLEAN,
    "padded title": "Report,,,,\nYear,2024,,,\n,,,,\n" + CLEAN,
    "comments": "# Exported today\n" + CLEAN.replace("010", "# checked\n010"),
    "group names": "Key,Amounts,,Other,\n" + CLEAN,
    "units": HEADER + ",cm,EUR,,\n" + BODY,
    "totals": CLEAN + "Total,7.25,5827.5,,\n\nSource: our own survey\n",
    "separator line": "sep=;\n" + GERMAN,
    "blank rows": "\n" + CLEAN.replace("010", "\n  \n,,,,\n010") + "\n\n",
    "no header": BODY,
    "no header, decimal commas": GERMAN.partition("\n")[2],
    "stray spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "R's row names": CLEAN.removeprefix("id,"),
    "savetxt": "# " + CLEAN,
    "not available": CLEAN.replace("009,,", "009,NA,"),
    "one capital": CLEAN.replace("4,80.75,red", "4,80.75,Red."),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table_however_it_was_saved(read, name):
    table = read(SAME[name])
    np.testing.assert_array_equal(encoded(table), EXPECTED)
    texts = [table.texts(name).tolist() for name in table.columns]
    assert texts[0] == ["007", "008", "009", "010", "011", "012"]
    assert texts[3][0] == "grün"
    assert texts[4] == list("ababab")


@pytest.mark.parametrize(
    ("name", "words"),
    [("title", "starts at row 3"), ("totals", "totals"), ("no header", "--header")],
)
def test_what_was_passed_over_is_said(read, name, words):
    read(SAME[name])
    assert words in " ".join(read.notes)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("Москва", "cp1251"),
        ("東京のデータです", "cp932"),
        ("北京市的数据", "gbk"),
        ("Ærø café", "cp1252"),
        ("Wrocław", "cp1250"),
    ],
)
def test_windows_code_pages(read, word, encoding):
    assert read(CLEAN.replace("grün", word).encode(encoding)).texts("colour")[0] == word
    assert "--encoding" in read.notes[0]


def test_an_accent_on_the_last_line_of_a_long_file(read):
    table = read(("x,name\n" + "1,plain text\n" * 30_000 + "2,café\n").encode("cp1252"))
    assert table.texts("name")[-1] == "café"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.5,7", "O.5,7"), "row 5, column 'size': 'O.5' is not a number"),
        ("T\n\n" + CLEAN.replace("0.5,7", "#DIV/0!,7"), "row 7, column 'size'"),
        (CLEAN.replace("0.5,7", '"0,5",7'), "row 5, column 'size': '0,5'"),
        (CLEAN.replace("0.5,7", "1_0,7"), "'1_0' is not a number"),
        (CLEAN.replace("0.5,7", "1e999,7"), "row 5, column 'size': 'inf' is infinite"),
        (CLEAN.replace("0.5,7", "0,5,7"), "row 5 has 6 cells"),
        (CLEAN.replace("0.5,7", "7"), "row 5 has 4 cells.*--pad"),
        (CLEAN.replace(",a\n", ',"a\n', 1), "row 2 opens a quotation mark"),
        (CLEAN.replace(",a\n", ',"a\n', 1).replace("4500.5,red,a", '4500.5,red,a"'), "row 2 opens"),
        ("x;label\n1,234;a\n2,500;b\n", "'1,234' is ambiguous.*--decimal"),
        ("x;label\n1.234;a\n987;b\n", "'1.234' is ambiguous.*--decimal"),
        ("5,3,x\n" + "1,2,a\n3,9,b\n" * 5, "--header or --no-header"),
        (HEADER, "no rows of data"),
        ("", "no rows"),
        ('{"a": 1}', "JSON"),
        (bytes(range(32)) * 9, "neither text nor"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        (CLEAN.encode() + b"\xff", "not valid utf-8"),
    ],
)
def test_errors_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        encoded(read(content))


def test_flags_settle_what_is_ambiguous(read):
    assert encoded(read("x;y\n1,234;a\n2,500;b\n", decimal=",")).tolist() == [[1.234], [2.5]]
    assert encoded(read("x;y\n1.234;a\n987;b\n", decimal=",")).tolist() == [[1234], [987]]
    assert len(read("5,3,x\n1,2,a\n", header=True)) == 1
    assert len(read("5,3,x\n1,2,a\n", header=False)) == 2
    assert read("x,y\n1,a\n2\n", pad=True).texts("y").tolist() == ["a", ""]
    assert list(read("p,q\nx,y\n1,a\n", skip=1).columns) == ["x", "y"]


@pytest.mark.parametrize("header", ["0,1,2,label", "0,1,2,3", "2021,2022,2023,kind"])
def test_headers_that_are_numbers(read, header):
    last = "7" if header.endswith("3") else "a"
    assert ",".join(read(header + "\n" + f"5.5,1,9,{last}\n" * 8).columns) == header


def test_a_table_of_words_with_and_without_a_header(read):
    body = "red,S,x\nblue,M,y\nred,M,x\nblue,S,y\n"
    assert len(read(body)) == len(read("colour,size,kind\n" + body)) == 4


def test_single_spaces_separate_a_matrix_of_numbers(read):
    assert encoded(read(" 1.5  2 a\n-3.0  4 b\n")).tolist() == [[1.5, 2], [-3, 4]]


def column_kind(read, name, cells):
    notes = []
    lines = [f"{cell},{i % 7}.5,a" for i, cell in enumerate(cells)]
    width = encoded(read("\n".join([f"{name},x,label", *lines])), notes.append).shape[1] - 1
    return width, " ".join(notes)


@pytest.mark.parametrize(
    ("name", "cells", "width", "words"),
    [
        ("n", range(30), 0, "looks like an id"),
        ("", range(30), 0, "looks like an id"),
        ("PassengerId", [5, 900, 5, 17] * 5, 0, "looks like an id"),
        ("order no", [907, 12, 5000, 77], 0, "looks like an id"),
        ("n", [10**18 + 7 * i for i in range(30)], 0, "looks like an id"),
        ("account", [500_000 + (i * 7919) % 9973 for i in range(30)], 1, "as an id would"),
        ("name", [f"person {i}" for i in range(30)], 0, "free text"),
        ("when", ["31/01/2024", "01/02/2024"] * 9, 0, "dates"),
        ("doors", ["2", "4", "5more"] * 9, 3, "categories: 'doors'"),
        ("zip", ["01234", "90210", "10001"] * 9, 3, "categories: 'zip'"),
        ("gene", ["AA", "Aa", "aa"] * 9, 3, "kept as different"),
        ("mass", ["1.5 kg", "2 kg", "70kg"] * 9, 1, "'mass' in 'kg'"),
        ("acid", [0.5, 1.25, 7] * 9, 1, ""),
    ],
)
def test_kinds_of_column(read, name, cells, width, words):
    found, notes = column_kind(read, name, cells)
    assert found == width
    assert words in notes
    assert bool(words) == bool(notes)


def test_a_late_surprise_is_handled_like_an_early_one(read, monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "CHUNK_CELLS", 16)
    early = "x;label\n" + "1;a\n2;b\n" * 100
    assert encoded(read(early + "2,5;a\n"))[-3:, 0].tolist() == [1, 2, 2.5]
    assert len(list(read_chunks(str(tmp_path / "data.csv"), Reading()))) > 2
    with pytest.raises(ValueError, match="row 202, column 'x': 'two'"):
        encoded(read(early + "two;a\n"))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.text('ab,;"\t é\n|')),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_whatever_the_csv_module_writes_is_read_back(
    tmp_path_factory, rows, separator, encoding, comma
):
    rows = [(0.5, "a"), *rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(["x", "n", "label"])
    writer.writerows([repr(x).replace(".", "," if comma else "."), 1, word] for x, word in rows)
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    table = read_table(str(path), Reading(text=("label",)))
    assert encoded(table)[:, 0].tolist() == [x for x, _ in rows]
    assert table.texts("label").tolist() == [word.strip() for _, word in rows]
