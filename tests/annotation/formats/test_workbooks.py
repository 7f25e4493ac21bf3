from datetime import date

import openpyxl
import pytest
import xlsxwriter
from openpyxl.styles import Font

from annotation.formats import columns, values
from annotation.formats.tables import Table
from annotation.formats.workbooks import open_workbook
from jobs.errors import InputError

HEADER = ["query_id", "doc_id", "body", "comment"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "pairs.xlsx"


def read_rows(path):
    return list(Table(path, columns.PAIR_SCHEMA, ["query_id", "doc_id"]))


def write_with_openpyxl(path, row):
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active.append(row)
    book.save(path)


@pytest.mark.parametrize("inline_strings", [False, True])
@pytest.mark.parametrize("text", ["a_x0020_b", "_x005F_", "x005F_1", "line\rend", "#NAME?"])
def test_escapes_are_decoded_exactly_once(path, text, inline_strings):
    with xlsxwriter.Workbook(path, {"constant_memory": inline_strings}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write_row(1, 0, ["q1", "d1", text])
    assert read_rows(path)[0]["body"] == text


def test_an_id_with_more_digits_than_excel_keeps_is_refused(path):
    write_with_openpyxl(path, [123456789012345, 1234567890123456789])
    (row,) = read_rows(path)
    assert values.parse_id(row, "query_id") == "123456789012345"
    with pytest.raises(InputError, match=r"doc_id is .*rounded"):
        values.parse_id(row, "doc_id")


@pytest.mark.parametrize(
    ("row", "expected_error"),
    [
        (["q1", "d1", "#NAME?"], "body is the spreadsheet error #NAME"),
        (["q1", "d1", "=A2&B2"], "body is a formula with no stored value"),
        (["q1", date(2025, 3, 1), "text"], "doc_id was converted to the date 2025-03-01"),
    ],
)
def test_a_cell_that_lost_its_value_is_refused(path, row, expected_error):
    write_with_openpyxl(path, row)
    with pytest.raises(InputError, match=f"row 2: {expected_error}"):
        read_rows(path)


def test_an_error_in_an_unused_column_is_ignored(path):
    write_with_openpyxl(path, ["q1", "d1", "text", "#REF!"])
    assert read_rows(path) == [{"query_id": "q1", "doc_id": "d1", "body": "text"}]


def test_a_formula_gives_its_stored_value_but_not_a_placeholder_zero(path):
    def write_formula(*stored_value):
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, HEADER)
            sheet.write_row(1, 0, ["q1", "d1"])
            sheet.write_formula(1, 2, "=A2&B2", None, *stored_value)

    write_formula("q1d1")
    assert read_rows(path)[0]["body"] == "q1d1"
    write_formula()
    with pytest.raises(InputError, match="formula with no stored value"):
        read_rows(path)


def test_a_styled_empty_cell_does_not_widen_its_row(path):
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active["XFD1"].font = Font(bold=True)
    book.save(path)
    with open_workbook(path) as sheets:
        assert list(sheets["Sheet"]) == [(1, HEADER)]
