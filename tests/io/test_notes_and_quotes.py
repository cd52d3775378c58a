"""Notes around a table never become rows, rows never become notes, and quotes keep their text."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearwise._core.notes import collected
from nearwise.io import _chunks, read_table

NAMES = ["member", "role", "age", "paid", "joined"]
ROWS = [
    [f"Member {i}", ("rower", "cox")[i % 2], 30 + i, 2.5 * i, f"2001-03-{i + 1:02}"]
    for i in range(12)
]
LONG = [f"A further caveat, which is part {i} of the notes." for i in range(60)]
ABOVE = {
    "nothing": [],
    "several cells": [["Register"], ["Checked", "by", "hand", "", "today"], ["See", "", "", "p"]],
    "every cell": [["Prepared", "by", "the", "club", "secretary"]],
    "details": [["Club", "Thames"], ["Season", "2024"], ["Rows:", "12", "Fee:", "2.5"]],
    "a small table": [
        ["lat", "lon", "height", "zone", "unit", "by"],
        [52, 13, 38, 0, "m", "x"],
        [],
    ],
    "sentences": [[line] for line in LONG[:30]],
}
BELOW = {
    "nothing": [],
    "many lines": [["---"], ["Dataset: members"], *([line] for line in LONG)],
    "scattered": [["End"], ["", "of the register"], ["", "", "signed", "and dated"]],
    "numbered": [[], ["Footnotes:"], [1, "Ages are as declared"], [2, "Provisional"]],
    "two cells": [["Source:", "The secretary"], ["Last updated:", "2024-01-05"]],
    "totals first": [["Total", "", 426, 165], [], ["* Provisional"], ["Revised"]],
    "one cell of lines": [[], ["Figures are rounded.\nThey may not add up.\nSee overleaf."]],
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        with collected():
            return read_table(tmp_path / "t.csv", **options)

    return read


def written(rows, separator=",", padded=False):
    width = max(map(len, rows)) * padded
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(
        row + [""] * (width - len(row)) for row in rows
    )
    return text.getvalue()


@pytest.mark.parametrize(("separator", "padded"), [(",", False), (";", True), ("\t", False)])
@pytest.mark.parametrize(
    ("above", "below"),
    [*((name, "scattered") for name in ABOVE), *(("nothing", name) for name in BELOW)],
)
def test_the_table_alone(read, above, below, separator, padded):
    table = read(written([*ABOVE[above], NAMES, *ROWS, *BELOW[below]], separator, padded))
    assert table.columns == NAMES
    assert [list(row) for row in table.frame.rows()] == ROWS


def test_the_table_alone_in_a_workbook(tmp_path):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    wide = [["", "", "", "", "", "", "draft"]]
    for row in [*ABOVE["several cells"], NAMES, *ROWS, *BELOW["scattered"], *wide]:
        book.active.append([None if cell == "" else cell for cell in row])
    book.save(tmp_path / "t.xlsx")
    with collected():
        table = read_table(tmp_path / "t.xlsx")
    assert (table.columns, len(table)) == (NAMES, 12)


def test_long_footnotes_under_an_empty_column_in_any_chunks(read, monkeypatch):
    rows = [["", 2000 + i % 20, f"Region {i // 20}", 7 * i] for i in range(400)]
    text = written([["Notes", "Year", "Region", "Cases"], *rows, *BELOW["many lines"]], "\t")
    assert len(read(text)) == 400
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", 16)
    assert len(read(text)) == 400


def test_subtotals_are_no_rows_unless_total_is_a_name(read):
    rows = [["", "North", 1, 5], ["", "North", 2, 7], ["Total", "North", "", 12]] * 3
    text = written([["Notes", "Region", "Year", "Cases"], *rows, ["Total", "", "", 36], ["---"]])
    assert read(text)["Cases"].to_list() == [5, 7] * 3
    assert len(read("firm,size\nShell,3\nTotal,2\nEni,1\n")) == 3


@pytest.mark.parametrize("note", ["Source: ours", "Source: ours,", "\nAll are rounded,", "Note:,x"])
def test_a_footnote_under_two_columns(read, note):
    assert len(read(f"town,size\nRome,1\nOslo,2\nBern,3\n{note}\n")) == 3


@pytest.mark.parametrize(
    "last",
    [
        [["Member 12"]],
        [["Member 12", "", "tbc"]],
        [["Anna Maria de Luca", "", 41]],
        [["* Member 12", "cox", "tbc", "tbc", "tbc"]],
        [["Anna Maria de Luca"], *([f"Member {i}"] for i in range(20, 40))],
    ],
)
def test_sparse_or_mistyped_last_rows_are_data(read, last):
    assert len(read(written([NAMES, *ROWS, *last], padded=True))) == 12 + len(last)


@pytest.mark.parametrize("first", ["S0,<0.01,<0.05", "S0,tbc,unknown", "S0,lost,lost", "\nS0,tbc,"])
@pytest.mark.parametrize("header", ["sample,lead,zinc", "Unnamed: 0,at (hh:mm),x"])
def test_an_odd_first_row_is_no_header(read, header, first):
    table = read(f"{header}\n{first}\n" + "".join(f"S{i},{i}.5,7\n" for i in range(1, 9)))
    assert (",".join(table.columns), len(table)) == (header, 9)


@pytest.mark.parametrize("others", [["spam"], [3, "spam"]])
def test_texts_that_await_their_labels_are_data(read, others):
    labelled = [[f"I have not had parcel {i} yet", *others] for i in range(10)]
    waiting = [["Re: my order"], *([f"Where on earth has my parcel {i} gone"] for i in range(30))]
    header = ["text", "stars", "label"][: 1 + len(others)]
    table = read(written([header, *labelled, *waiting], padded=True))
    assert len(table) == 41


@pytest.mark.parametrize("last", ["Bob", "Member 12,cox,42", "12"])
def test_a_file_that_is_cut_short_is_refused(read, last):
    with pytest.raises(ValueError, match=r"row 14 has \d cells"):
        read(written([NAMES, *ROWS]) + last)


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " "])
@pytest.mark.parametrize("header", ["", "x y z\n", "# x y z\n"])
@pytest.mark.parametrize(
    "comments",
    [
        '# Made by hand, with care; see "notes, a|b and c, d\n#\n',
        "#station=7\n" * 300,
        "# one, two, three, four; five; six; seven\n\n",
    ],
    ids=range(3),
)
def test_comments_above_any_separator(read, comments, header, separator):
    rows = [(i + 0.5, 7 * i % 5, 3.25) for i in range(5)]
    names = (
        header[:2] + header[2:].replace(" ", separator)
        if "#" in header
        else header.replace(" ", separator)
    )
    table = read(comments + names + written([list(row) for row in rows], separator))
    assert table.frame.rows() == rows
    assert table.columns == (["x", "y", "z"] if header else ["column1", "column2", "column3"])
    assert table.rows[0] == (comments + header).count("\n") + 1


def test_a_comment_with_a_cell_for_each_column(read):
    assert read("# by hand, in May\nx,y\n1,2\n# checked, twice\n3,4\n").frame.rows() == [
        (1, 2),
        (3, 4),
    ]
    assert read("#by,hand\n#in,May\nx,y\n1,2\n3,4\n").columns == ["x", "y"]
    assert read("# by hand, in May\nx,y\na,b\nc,d\n").columns == ["x", "y"]


def test_notes_around_a_table_of_words(read):
    rows = "".join(f"Person {i},Town{i % 3},{'ab'[i % 2]}\n" for i in range(12))
    table = read(
        f"Staff,,\nKept by,HR,\nname,town,team\n{rows},,\nEnd of list,,\n,printed in May,\n"
    )
    assert (table.columns, len(table)) == (["name", "town", "team"], 12)


def test_a_note_with_a_number_in_it(read):
    assert len(read(written([NAMES, *ROWS, [], ["Downloaded on the 12th", "May", 2024]]))) == 12


def test_stray_quotes_between_tabs_join_no_rows(read):
    texts = ['"Jaws is good', "so is this", 'he said no"', '"', "fine"]
    table = read("text\tlabel\n" + "".join(f"{text}\tpos\n" for text in texts))
    assert table["text"].to_list() == texts


def test_a_hash_may_start_a_cell(read):
    assert len(read("#,colour\n1,#f00\n2,#0f0\n")) == 2
    assert len(read("".join(f"#{i}f0,{i}\n" for i in range(9)) + "red,9\n")) == 10


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (r'"Pipe 3\" steel"', 'Pipe 3" steel'),
        (r'"Pipe 3\", steel"', 'Pipe 3", steel'),
        (r'"Pipe 3\""', 'Pipe 3"'),
        (r'"\"a\\b\" c\d"', r'"a\b" c\d'),
        ('"3\\"\\\nlong"', '3"\nlong'),
        (r'"C:\pipes\"', "C:\\pipes\\"),
        (r'"a\""b"', r"a\"b"),
        ('"Pipe 3" steel"', 'Pipe 3" steel'),
        ('"say "hi" now"', 'say "hi" now'),
        ('"Jaws" review', '"Jaws" review'),
        ('"a,""b"" c"', 'a,"b" c'),
    ],
)
@pytest.mark.parametrize("n_before", [0, 300])
def test_quotes_however_they_are_escaped(read, monkeypatch, cell, text, n_before):
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", 512)
    table = read("n,item,price\n" + '1,"Elbow",2.5\n' * n_before + f'2,{cell},4.5\n3,"",1.5\n')
    assert table.frame.rows()[-2:] == [(2, text, 4.5), (3, None, 1.5)]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.text('a,"\\ ', max_size=6), min_size=1, max_size=5), st.booleans())
def test_either_way_of_escaping_is_read_back(tmp_path_factory, texts, doubled):
    texts = [f"a{text}a" for text in ['" ', *texts]]
    text = io.StringIO()
    style = {} if doubled else {"doublequote": False, "escapechar": "\\"}
    rows = [["n", "text"], *enumerate(texts)]
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, **style).writerows(rows)
    (path := tmp_path_factory.getbasetemp() / "quoted.csv").write_text(text.getvalue())
    assert read_table(path)["text"].to_list() == texts
