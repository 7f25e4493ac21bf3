"""Streaming writers for CSV, JSON Lines and Excel. A cell is text, a number, a boolean or None."""

import json
import math
import pickle
import re
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, islice
from numbers import Number
from types import NoneType
from typing import Any

from annotation.formats import limits, spreadsheets
from annotation.formats.spreadsheets import CONTINUATION_SUFFIX, escape_formula, needs_escaping

Rows = Iterable[Sequence[Any]]

_BATCH_ROWS = 250
_BATCH_CHARACTERS = 2_000_000
_LONG_COLUMNS = ("body", "html", "text")  # the others hold at most limits.MAX_TEXT_LENGTH each
_SHORT_TEXT = spreadsheets.MAX_CELL_LENGTH // 2  # fits a cell, whatever its characters
_CSV_LITERALS = {True: "true", False: "false", None: ""}
_ENCODER = json.JSONEncoder(ensure_ascii=False)
# Some readers of JSON Lines also end a line at these.
_LINE_ENDS = re.compile("[\x85\u2028\u2029]")


def batch_by_size[Item](items_with_sizes: Iterable[tuple[Item, int]]) -> Iterator[list[Item]]:
    """Yield batches that end at `_BATCH_ROWS` items, or once their sizes sum to `_BATCH_CHARACTERS`."""
    batch, size = [], 0
    for item, item_size in items_with_sizes:
        batch.append(item)
        size += item_size
        if len(batch) == _BATCH_ROWS or size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _batch_rows(columns: Sequence[str], rows: Rows) -> Iterable[Sequence[Sequence[Any]]]:
    if indexes := [index for index, name in enumerate(columns) if name in _LONG_COLUMNS]:
        return batch_by_size((row, sum(len(row[index] or "") for index in indexes)) for row in rows)
    return batched(rows, _BATCH_ROWS)


def stream_csv(columns: Sequence[str], rows: Rows) -> Iterator[bytes]:
    """Yield UTF-8 CSV. It starts with a byte-order mark, without which Excel assumes a legacy code page."""
    yield BOM_UTF8 + _encode_csv([columns])
    yield from map(_encode_csv, _batch_rows(columns, rows))


def _encode_csv(rows: Rows) -> bytes:
    """Escape by column, since few columns need any escaping. The csv module takes twice as long."""
    lines = map(",".join, zip(*map(_format_csv_column, zip(*rows, strict=True)), strict=True))
    return ("\r\n".join(lines) + "\r\n").encode()


def _format_csv_column(cells: Sequence[Any]) -> Iterable[str]:
    types = set(map(type, cells))
    if types <= {bool, NoneType}:
        return map(_CSV_LITERALS.__getitem__, cells)
    if NoneType in types:
        cells = ["" if cell is None else cell for cell in cells]
    if types <= {int, float, NoneType}:
        return map(str, cells)
    if not types <= {str, NoneType}:
        return map(_format_csv_cell, cells)
    if needs_escaping(cells):
        return map(_format_csv_text, cells)
    return map(_quote_csv_text, cells) if _needs_quotes("".join(cells)) else cells


def _format_csv_cell(cell: Any) -> str:
    if isinstance(cell, bool):
        return _CSV_LITERALS[cell]
    return str(cell) if isinstance(cell, Number) else _format_csv_text(str(cell))


def _format_csv_text(text: str) -> str:
    return _quote_csv_text(escape_formula(text))


def _quote_csv_text(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text


def _needs_quotes(text: str) -> bool:
    """Include semicolons and tabs: a spreadsheet may split there, and run what follows as a formula."""
    return "," in text or '"' in text or "\n" in text or "\r" in text or ";" in text or "\t" in text


def stream_jsonl(columns: Sequence[str], rows: Rows) -> Iterator[bytes]:
    """Yield UTF-8 JSON Lines, one object per row."""
    for batch in _batch_rows(columns, rows):
        lines = "".join(_ENCODER.encode(dict(zip(columns, row, strict=True))) + "\n" for row in batch)
        yield lines.encode() if lines.isascii() else _LINE_ENDS.sub(_escape_json_character, lines).encode()


def _escape_json_character(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


class _ColumnTitle(str):
    """A title that is a dictionary key of its own, since continuation columns repeat theirs."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__


def stream_xlsx(columns: Sequence[str], rows: Rows) -> Iterator[bytes]:
    """Yield an Excel workbook. Text too long for a cell continues in columns that the table reader joins."""
    with tempfile.TemporaryFile() as spool, tempfile.NamedTemporaryFile(suffix=".xlsx") as book:
        batch_count, row_count, widths = 0, 0, [1] * len(columns)
        for batch in _batch_rows(columns, rows):
            batch_count, row_count = batch_count + 1, row_count + len(batch)
            pickle.dump(batch, spool)
            for index, cells in enumerate(zip(*batch, strict=True)):
                long_texts = [cell for cell in cells if isinstance(cell, str) and len(cell) > _SHORT_TEXT]
                widths[index] = max([widths[index], *(len(_split_cell_text(text)) for text in long_texts)])
        spool.seek(0)
        spooled_rows = (row for _ in range(batch_count) for row in pickle.load(spool))
        _write_workbook(book.name, columns, widths, spooled_rows, row_count)
        yield from iter(partial(book.read, 1 << 20), b"")


def _write_workbook(path: str, columns: Sequence[str], widths: list[int], rows: Rows, row_count: int) -> None:
    """Write `rows`. `widths` has the number of cells that each column's longest text needs."""
    from rustpy_xlsxwriter import write_worksheets  # absent on GPU hosts

    wide_columns = [(index, width) for index, width in enumerate(widths) if width > 1]
    titles = list(columns)
    for index, width in wide_columns:
        titles += [_ColumnTitle(columns[index] + CONTINUATION_SUFFIX) for _ in range(width - 1)]

    def build_record(row: Sequence[Any]) -> dict[str, Any]:
        cells = list(row)
        for index, width in wide_columns:
            chunks = _split_cell_text(cells[index]) if isinstance(cells[index], str) else [cells[index]]
            cells[index], *continuations = chunks + [None] * (width - len(chunks))
            cells += continuations
        return dict(zip(titles, cells, strict=True))

    # The header is taken from the first record, so an empty table gets a blank one.
    records = map(build_record, rows if row_count else [[None] * len(columns)])
    sheet_rows = limits.MAX_SHEET_ROWS - 1
    names = [f"Sheet{number + 1}" for number in range(max(1, math.ceil(row_count / sheet_rows)))]
    write_worksheets(
        [(name, islice(records, sheet_rows)) for name in names],
        path,
        bold_headers=True,
        freeze_panes={"general": {"row": 1}},
        column_width=dict.fromkeys(names, 16),
    )


def _split_cell_text(text: str) -> list[str]:
    # A character outside the Basic Multilingual Plane takes two UTF-16 units.
    size = spreadsheets.MAX_CELL_LENGTH if max(text, default="") <= "\uffff" else _SHORT_TEXT
    return [text[start : start + size] for start in range(0, len(text), size)]
