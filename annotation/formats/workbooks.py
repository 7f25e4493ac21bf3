"""Read the cells of an Excel workbook.

This uses openpyxl's parsers below `load_workbook`, which drops `_x005F_` escapes, returns a formula with
no cached value as an empty cell, and pads each row to its last styled cell.
"""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from annotation.formats import limits
from annotation.formats.files import check_unpacked_size
from annotation.formats.records import DateCell, ErrorCell, NumberedRows, format_cell
from jobs.errors import InputError

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_MIN_ROUNDED_NUMBER = 10**15  # Excel keeps 15 significant digits


@contextmanager
def open_workbook(path: Path) -> Iterator[dict[str, NumberedRows]]:
    """Yield the rows of each visible sheet, by the sheet's name."""
    with path.open("rb") as stream:
        with _translate_errors(path):
            unpacked_size = sum(part.file_size for part in zipfile.ZipFile(stream).infolist())
            check_unpacked_size(path.name, unpacked_size, path.stat().st_size, limits.MAX_WORKBOOK_BYTES)
            reader = _WorkbookReader(stream, read_only=True, data_only=True, keep_links=False)
            reader.read()
        sheets = (sheet for sheet in reader.wb if sheet.sheet_state == "visible")
        yield {sheet.title: _read_rows(path, reader, sheet) for sheet in sheets}


class _WorkbookReader(ExcelReader):  # type: ignore[misc]
    def read_strings(self) -> None:
        """Keep the shared strings escaped, so that `_convert_cell` decodes every string exactly once."""
        if part := self.package.find(SHARED_STRINGS):
            with self.archive.open(part.PartName[1:]) as source:
                for _, node in iterparse(source):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()


class _SheetParser(WorkSheetParser):  # type: ignore[misc]
    needs_recalculation = False  # XlsxWriter sets this flag, and caches 0 for every formula

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        if element.find(FORMULA_TAG) is not None:
            is_missing = cell["value"] is None and element.get("t") != "str"
            if is_missing or (self.needs_recalculation and cell["value"] == 0):
                cell |= {"data_type": "e", "value": "a formula with no stored value"}
        return cell


def _read_rows(path: Path, reader: _WorkbookReader, sheet: Any) -> NumberedRows:
    book = reader.wb
    with _translate_errors(path), sheet._get_source() as source:
        parser = _SheetParser(
            source, reader.shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        workbook_xml = reader.archive.read(reader.parser.workbook_part_name)
        parser.needs_recalculation = b'fullCalcOnLoad="1"' in workbook_xml
        for row_number, cells in parser.parse():
            if row_number > limits.MAX_SHEET_ROWS:
                raise InputError(f"{path.name}: a sheet has more than {limits.MAX_SHEET_ROWS:,} rows.")
            texts = {cell["column"]: _convert_cell(cell) for cell in cells if cell["value"] not in (None, "")}
            row = [""] * max(texts, default=0)
            for column, text in texts.items():
                row[column - 1] = text
            yield row_number, row


def _convert_cell(cell: dict[str, Any]) -> str:
    value = cell["value"]
    if cell["data_type"] == "e":
        return ErrorCell(value)
    if isinstance(value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, date | time | timedelta):
        return DateCell(value)
    # `parse_id` refuses this notation as an id.
    return f"{value:.14E}" if abs(value) >= _MIN_ROUNDED_NUMBER else format_cell(value)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error class of its own
        raise InputError(f"{path.name}: this is not an Excel workbook, or it is damaged.") from error
