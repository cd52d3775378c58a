"""CSV as people save it gives the clean file's numbers, or an error that names the cause."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearwise import TableEncoder
from nearwise._core.notes import collected
from nearwise.io import _chunks, read_chunks, read_table
from nearwise.io._formats import delimited
from nearwise.tables._numbers import readings

HEADER = "id,size,price,colour,label\n"
BODY = (
    "007,1.5,1200.25,grün,a\n008,-2.25,30,red,b\n009,,4500.5,red,a\n"
    "010,0.5,7,grün,b\n011,4,80.75,red,a\n012,3.5,9,grün,b\n"
)
CLEAN = HEADER + BODY
SIZES = [1.5, -2.25, None, 0.5, 4, 3.5]
PRICES = [1200.25, 30, 4500.5, 7, 80.75, 9]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with collected() as notes:
            table = read_table(path, **options)
        read.notes = " ".join(map(str, notes))
        return table

    return read


def numbers(table, position):
    """A column's values. Signs and thousands marks stay as typed, for the encoder to read."""
    column = table.frame.to_series(position)
    if column.dtype.is_numeric():
        return column.to_list()
    return [cell and readings(cell)[table.source.decimal] for cell in column]


def quoted(text, mark, separator=","):
    rows = (line.split(separator) for line in text.splitlines())
    return "".join(separator.join(mark + cell + mark for cell in row) + "\n" for row in rows)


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
    "counted total": CLEAN + "Total (6 rows),7.25,5827.5,,\n",
    "pandas' margin": CLEAN + "All,7.25,5827.5,,\n",
    "double quotes": quoted(CLEAN, '"'),
    "single quotes": quoted(CLEAN, "'"),
    "single quotes and semicolons": quoted(GERMAN, "'", ";"),
    "dos": CLEAN + "\x1a",
    "double spacing": CLEAN.replace("\n", "\r\r\n"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table_however_it_was_saved(read, name):
    table = read(SAME[name])
    assert (numbers(table, 1), numbers(table, 2)) == (SIZES, PRICES)
    texts = [table.texts(name).tolist() for name in table.columns]
    assert texts[0] == ["007", "008", "009", "010", "011", "012"]
    assert texts[3][0] == "grün"
    assert texts[4] == list("ababab")


@pytest.mark.parametrize("name", SAME)
def test_the_same_features_however_it_was_saved(read, name):
    def features(content):
        table = read(content)
        with collected():
            return TableEncoder().fit_transform(table.drop(table.columns[0]))

    np.testing.assert_array_equal(features(SAME[name]), features(CLEAN))


@pytest.mark.parametrize(
    ("name", "words"),
    [("title", "starts at row 3"), ("totals", "totals"), ("no header", "header=True")],
)
def test_what_was_passed_over_is_said(read, name, words):
    read(SAME[name])
    assert words in read.notes


@pytest.mark.parametrize("word", ["Ærø café", "é", "Müller", "5 €", "d’été", "°C"])
def test_western_windows_text(read, word):
    assert read(CLEAN.replace("grün", word).encode("cp1252"))["colour"][0] == word
    assert "encoding=" in read.notes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "word", ["plain", "é", "5 €", "ÖÄÜ", "→✓", "Москва", "東京のデータ", "😀 ©½§"]
)
def test_unicode_needs_no_option(read, word, encoding):
    assert read(CLEAN.replace("grün", word).encode(encoding))["colour"][0] == word
    assert not read.notes


@pytest.mark.parametrize(("word", "encoding"), [("Москва", "cp1251"), ("東京のデータ", "cp932")])
def test_other_code_pages_are_named(read, word, encoding):
    content = f"x,city\n1,{word}\n".encode(encoding)
    assert read(content, encoding=encoding)["city"][0] == word


@pytest.mark.parametrize("shift", range(3))
def test_a_long_file_is_not_judged_by_half_a_character(read, shift):
    table = read("x" * shift + "x,name\n" + ("1," + "東" * 300 + "\n") * 1300)
    assert table["name"][-1] == "東" * 300


def test_an_accent_on_the_last_line_of_a_long_file(read):
    content = ("x,name\n" + "1,plain text\n" * 90_000 + "2,café\n").encode("cp1252")
    with pytest.raises(ValueError, match=r"not valid utf-8.*encoding=.*cp1252"):
        read(content)
    assert read(content, encoding="cp1252")["name"][-1] == "café"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.5,7", "0,5,7"), "row 5 has 6 cells"),
        (CLEAN.replace("0.5,7", "7"), "row 5 has 4 cells.*pad=True"),
        (CLEAN.replace(",a\n", ',"a\n', 1), "row 2 opens a quotation mark"),
        (CLEAN.replace(",a\n", ',"a\n', 1).replace("4500.5,red,a", '4500.5,red,a"'), "row 2 opens"),
        ("5,3,x\n" + "1,2,a\n3,9,b\n" * 5, "header=True or header=False"),
        (HEADER, "no rows of data"),
        ("", "no rows"),
        ('[{"a": 1}]', "JSON"),
        (CLEAN.encode("utf-16-le"), "name utf-16-le or utf-16-be with encoding="),
        (bytes(range(32)) * 9, "neither text nor"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
    ],
)
def test_errors_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    assert read("x;y\n1,234;a\n2,500;b\n", decimal=",")["x"].to_list() == [1.234, 2.5]
    assert numbers(read("x;y\n1.234;a\n987;b\n", decimal=","), 0) == [1234, 987]
    assert read("x:y\n1:a\n", separator=":").columns == ["x", "y"]
    assert read("x,1\ty\n1,2\ta\n", separator="tab").columns == ["x,1", "y"]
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
    assert read(" 1.5  2 a\n-3.0  4 b\n").frame.rows() == [(1.5, 2, "a"), (-3, 4, "b")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", " -3 ", ""], [1, None, -3, None]),
        (["9007199254740993", "1"], [2**53 + 1, 1]),
        (["1e3", "2"], [1000.0, 2.0]),
        (["1.850", "2.5"], [1.85, 2.5]),
        (["0,850", "2"], [0.85, 2.0]),
        (["EU", "NA", "None", ""], ["EU", "NA", "None", None]),
        (["007", "12"], None),
        (["3.1", "3.10", "3.9"], None),
        (["2.5", "2.50", "2.05"], [2.5, 2.5, 2.05]),
        (["9223372036854775808", "1"], None),
        (["1.850", "2"], None),
        (["1,850", "2"], None),
        (["1.5", "2,5"], None),
        (["1.5", "O.5"], None),
        (["1.5", "1_0"], None),
        (["1.5", "1e999"], None),
        (["1.5", "inf"], None),
    ],
)
def test_cells_become_numbers_only_if_nothing_is_lost_or_guessed(read, cells, expected):
    found = read("x;y\n" + "".join(f"{cell};a\n" for cell in cells), header=True)["x"].to_list()
    assert repr(found) == repr(expected or cells)


@pytest.mark.parametrize(
    ("other", "mark", "value"),
    [("2", None, "1.850"), ("0.5", ".", 1.85), ("$1,200.50", ".", 1.85), ("0,5", ",", "1.850")],
)
def test_another_column_can_settle_the_decimal_mark(read, other, mark, value):
    table = read(f"x;y\n1.850;{other}\n")
    assert (table.source.decimal, table["x"][0], table.source.usually_point) == (mark, value, False)


def test_text_columns_stay_as_typed(read):
    table = read("Row ID,x,y\n1.50,2,3\n", text=["row_id", 3, "absent"])
    assert table.frame.row(0) == ("1.50", 2, "3")


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a,b\n1,2\n,\n9,9\n", [2, 3, 4]),
        ("a,b\n1,2\n\n9,9\n\n", [2, 4]),
        ("a\n1\n\n9\n\n", [2, 3, 4]),
        ("a\n\n1\n\n9\n\n", [3, 5]),
        ("a,b\n,\n1,2\n", [2, 3]),
        ("a,b,c\n1,2,\n,,\n,5,6\n7,,9\n", [2, 3, 4, 5]),
    ],
)
def test_a_blank_row_that_may_be_data_keeps_its_place(read, content, rows):
    assert read(content).rows.tolist() == rows


def test_other_blank_rows_are_noted(read):
    assert read("a,b,c\n1,2,x\n,,\n3,4,y\n").rows.tolist() == [2, 4]
    assert "Blank rows were passed over, and the others keep their numbers: 3" in read.notes


@pytest.mark.parametrize("word", ["All", "Average"])
def test_a_category_is_not_a_total(read, word):
    assert len(read(f"kind,x\n{word},1\nsome,2\n{word},3\n")) == 3


@pytest.mark.parametrize("last", [",,no answer", "New York,,"])
def test_a_last_row_with_one_value_is_not_a_footnote(read, last):
    assert len(read(f"town,x,says\nNew York,1,yes\nRome,2,no\nOslo,3,no\n{last}\n")) == 4


def test_years_above_growing_numbers_are_a_header(read):
    rows = [["land", *range(2000, 2010)], ["A", *range(50, 80, 3)], ["B", *range(7, 27, 2)]]
    assert read("\n".join(",".join(map(str, row)) for row in rows)).columns[1] == "2000"


def test_years_are_a_header_only_above_other_numbers(read):
    assert len(read("land,1999,2005\nA,745,2666\nB,37,80\n")) == 2
    assert len(read("C,1999,2005\nA,2001,2001\nB,1987,1990\n")) == 3


def test_a_last_empty_cell_of_one_column_is_noted(read):
    assert len(read('x\n1\n2\n""\n\n')) == 2
    assert read.notes.endswith("numbers: 4.")


def test_apostrophes_are_not_quotes(read):
    table = read("name,x\n'tis,1\nO'Brien,2\n'007,3\n5\" nail,4\n")
    assert table["name"].to_list() == ["'tis", "O'Brien", "'007", '5" nail']


EARLY = "x;y;label\n" + "1;1.850;a\n2;7;b\n" * 300


@pytest.mark.parametrize(
    "late",
    [
        "2,5;1;a\n",
        "0.5;1;a\n",
        "007;two;a\n",
        '3;4;"two\nlines"\n' * 150,
        "Total;9;\n" + ";;\n" * 500,
        "\n" * 500 + "# Checked\n3;4;c\n",
    ],
    ids=range(6),
)
def test_the_size_of_a_chunk_changes_nothing(read, monkeypatch, tmp_path, late):
    whole = read(EARLY + late)
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", 16)
    table = read(EARLY + late)
    assert table.frame.schema == whole.frame.schema
    assert table.frame.equals(whole.frame)
    with collected():
        chunks = list(read_chunks(tmp_path / "data.csv"))
    assert len(chunks) > 2
    assert [row for chunk in chunks for row in chunk.rows] == whole.rows.tolist()


@pytest.mark.parametrize(("late", "count"), [("1;2\n", 2), ("1;2;a;b\n", 4), ('1;"2;a"\n', 2)])
def test_a_late_row_of_another_length_is_found(read, monkeypatch, late, count):
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", 16)
    with pytest.raises(ValueError, match=f"row 602 has {count} cells"):
        read(EARLY + late + "1;2;a\n" * 300)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.lists(st.text('a,"" ', max_size=5), min_size=2, max_size=2), min_size=1))
def test_both_parsers_split_lines_alike(rows):
    lines = [",".join(row) + "\n" for row in rows]
    frame = delimited._even_rows(lines, ",", '"')
    if frame is not None:
        expected = csv.reader(lines, skipinitialspace=True)
        found = [[(cell or "").strip() for cell in row] for row in frame.rows()]
        assert found == [[cell.strip() for cell in row] for row in expected]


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
    table = read_table(path, text=["label"])
    assert table["x"].to_list() == [x for x, _ in rows]
    assert table.texts("label").tolist() == [word.strip() for _, word in rows]


def test_a_cell_that_names_a_charset_does_not_decide_the_files(read):
    table = read("id,text\n1,charset=windows-1252\n2,café\n")
    assert table["text"].to_list() == ["charset=windows-1252", "café"]
