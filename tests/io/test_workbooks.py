"""Workbooks give the values and types that a spreadsheet shows."""

import datetime
import zipfile

import polars as pl
import pytest

from nearwise.io import read_table

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("python_calamine")
pytestmark = pytest.mark.filterwarnings("ignore::nearwise.exceptions.DataWarning")


@pytest.fixture
def saved(tmp_path):
    def saved(*rows, edit=("", "")):
        """The path of a workbook, in whose XML one text is replaced by another."""
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "draft.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "draft.xlsx") as draft,
            zipfile.ZipFile(tmp_path / "x.xlsx", "w") as final,
        ):
            for name in draft.namelist():
                xml = draft.read(name).decode().replace("<v />", "<v></v>")
                final.writestr(name, xml.replace("<v/>", "<v></v>").replace(*edit))
        return tmp_path / "x.xlsx"

    return saved


def test_the_sheet_and_the_table_are_found(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (["Title"], [], ["id", "x", "day"], [7, 1.234, datetime.date(2024, 1, 2)], [8, 2]):
        sheet.append(row)
    sheet["A4"].number_format = sheet["A5"].number_format = "000"
    book.save(path := tmp_path / "x.xlsx")
    table = read_table(path)
    assert table.frame.rows() == [("007", 1.234, datetime.date(2024, 1, 2)), ("008", 2, None)]
    assert table.rows.tolist() == [4, 5]
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(ValueError, match="Choose one with sheet="):
        read_table(path)
    assert len(read_table(path, sheet="data")) == len(read_table(path, sheet=3)) == 2


def test_a_margin_is_no_column(saved):
    assert read_table(saved([], [None, "x", "y"], [None, 1, 2])).columns == ["x", "y"]


def test_types_are_kept(saved):
    moment = datetime.datetime(2024, 1, 2, 9, 30)
    first = [1, True, moment, moment.time(), datetime.timedelta(hours=30), "2"]
    second = ["NA", False, moment.date(), None, None, 3]
    frame = read_table(saved(list("abcdef"), first, second)).frame
    assert frame.dtypes == [pl.Int64, pl.Boolean, pl.Datetime, pl.Time, pl.Duration, pl.Int64]
    assert frame.rows() == [
        (*first[:-1], 2),
        (None, False, datetime.datetime(2024, 1, 2), None, None, 3),
    ]


def test_numbers_among_typed_numbers_keep_their_values(saved):
    table = read_table(saved(["x", "y"], [1.234, "a"], ["2,5", "b"]))
    assert table["x"].to_list() == [1.234, 2.5]


def test_an_error_cell_reads_as_it_would_in_the_sheets_csv(saved, tmp_path):
    table = read_table(saved(["x", "y"], [1, 2], [3, "#N/A"], ["#DIV/0!", 5]))
    (tmp_path / "t.csv").write_text("x,y\n1,2\n3,#N/A\n#DIV/0!,5\n")
    assert table.frame.rows() == read_table(tmp_path / "t.csv").frame.rows()
    assert table.frame.rows() == [(1, 2), (3, None), (None, 5)]


@pytest.mark.parametrize("value", ["", "0"])
def test_a_formula_with_no_saved_value_is_named(saved, value):
    path = saved(["x", "y"], [1, 2], [3, "=A3*2"], edit=("<v></v>", f"<v>{value}</v>"))
    with pytest.raises(ValueError, match="row 3, column 'y' holds a formula with no saved value"):
        read_table(path)


def test_saved_formulas_and_unsaved_totals_are_no_obstacle(saved):
    path = saved(["x", "y"], [1, 2], [3, "=A3*2"], edit=("<v></v>", "<v>6</v>"))
    assert read_table(path)["y"].to_list() == [2, 6]
    path = saved(["x", "y"], ["a", 2], ["b", 3], ["Total", "=SUM(B2:B3)"])
    assert read_table(path)["y"].to_list() == [2, 3]


def test_a_stray_cell_far_away_is_refused_before_memory_runs_out(saved):
    path = saved(["x", "y"], [1, 2], [3, 4], edit=('r="B3"', 'r="XFD1048576"'))
    with pytest.raises(MemoryError, match="stray cells"):
        read_table(path)


def test_a_number_too_large_for_its_time_format_is_explained(saved):
    path = saved(["a", "b"], [1, datetime.timedelta(days=77)], edit=(">77<", ">5551234567<"))
    with pytest.raises(ValueError, match="Format it as a number"):
        read_table(path)
