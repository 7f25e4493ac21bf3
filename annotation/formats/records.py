"""Read the raw records of delimited text and JSON, before any column has a meaning."""

import csv
import json
import re
from collections.abc import Iterator
from typing import Any

from annotation.formats import limits
from annotation.formats.errors import ErrorCollector
from annotation.formats.files import TextFile, describe_too_long
from annotation.formats.spreadsheets import ERROR_VALUES, unescape_formula
from jobs.errors import InputError

NumberedRows = Iterator[tuple[int, list[str]]]  # rows of cells, numbered as a spreadsheet numbers them

_VALUE_SEPARATOR = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)
csv.field_size_limit(limits.MAX_ROW_LENGTH)


class ErrorCell(str):
    """A spreadsheet error, such as `#NAME?`, in place of a value."""


class DateCell(str):
    """A value that the spreadsheet holds as a date or a time."""


def read_delimited_rows(file: TextFile, separator: str) -> NumberedRows:
    """Yield the numbered rows of a CSV or TSV file, with formula escapes removed."""
    if separator == "\t" and not _is_quoted_tsv(file):
        yield from read_tab_separated_rows(file)
        return
    row_number = 0
    try:
        rows = csv.reader(file.read_lines(), delimiter=separator, skipinitialspace=True, strict=True)
        for row_number, cells in enumerate(rows, 1):
            yield row_number, [_decode_cell(cell) if cell and cell[0] in "'#" else cell for cell in cells]
    except csv.Error as error:
        cause = (
            describe_too_long()
            if "limit" in str(error)
            else 'a quoted cell is not closed. Write a " in it as "".'
        )
        raise InputError(f"{file.name}, row {row_number + 1}: {cause}") from None


def _decode_cell(cell: str) -> str:
    return ErrorCell(cell) if cell in ERROR_VALUES else unescape_formula(cell)


def read_tab_separated_rows(file: TextFile) -> NumberedRows:
    """Yield the numbered rows of a TSV file in which quotes are literal text."""
    return enumerate((line.rstrip("\r\n").split("\t") for line in file.read_lines()), 1)


def _is_quoted_tsv(file: TextFile) -> bool:
    """Return whether quotes delimit cells. Spreadsheets quote TSV cells, and most programs do not."""
    try:
        rows = csv.reader(file.read_lines(), delimiter="\t", strict=True)
        row_count = sum(1 for _ in rows)
    except csv.Error:
        return False
    # Quotes that join lines are only text if each line is a whole row by itself.
    return (
        row_count == rows.line_num
        or len({line.count("\t") for line in file.read_lines() if line.strip()}) > 1
    )


def read_json_objects(file: TextFile, errors: ErrorCollector) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the location and value of each object in JSON Lines or a JSON list."""
    is_multiline = re.match(r"\s*(\[|\{([^\r\n]*[{\[])?[ \t]*[\r\n])", file.head)
    for location, value in _read_json_stream(file) if is_multiline else _read_json_lines(file, errors):
        if isinstance(value, dict):
            yield location, value
        else:
            errors.add(location, "this is not a JSON object.")


def unwrap_object_list(location: str, item: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return the objects of the only list in an `item` such as {"pairs": [...]}, or else `item` itself."""
    lists = [
        (name, value)
        for name, value in item.items()
        if value and isinstance(value, list) and all(isinstance(element, dict) for element in value)
    ]
    if len(lists) != 1:
        return [(location, item)]
    return [(f"{location}, {lists[0][0]} {number}", element) for number, element in enumerate(lists[0][1], 1)]


def flatten_object(item: dict[str, Any]) -> dict[str, Any]:
    """Replace each nested object by its values, one level deep, under keys such as `metadata.url`."""
    if dict not in map(type, item.values()):
        return item
    flat: dict[str, Any] = {}
    for key, value in item.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner_key}": inner_value for inner_key, inner_value in value.items()}
        else:
            flat[key] = value
    return flat


def _read_json_lines(file: TextFile, errors: ErrorCollector) -> Iterator[tuple[str, Any]]:
    for line_number, line in enumerate(file.read_lines(), 1):
        if not line.isspace():
            location = f"{file.name}, line {line_number}"
            try:
                yield location, _DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                errors.add(location, _describe_json_error(error))


def _read_json_stream(file: TextFile) -> Iterator[tuple[str, Any]]:
    """Yield consecutive JSON values, in a list or not, holding one in memory at a time."""
    blocks = file.read_blocks()
    text = next(blocks).lstrip()
    closing = "]" if text[:1] == "[" else ""
    offset, item_number = len(closing), 1
    while True:
        offset = _VALUE_SEPARATOR.match(text, offset).end()  # type: ignore[union-attr]
        try:
            value, offset = _DECODER.raw_decode(text, offset)
        except (ValueError, RecursionError) as error:
            text, offset = text[offset:], 0
            # Doubling keeps a long value from being parsed once for each block.
            more_text = "".join(next(blocks, "") for _ in range(1 + len(text) // 50_000))
            if not more_text and text.strip() == closing:
                return
            if not more_text or len(text) > limits.MAX_ROW_LENGTH:
                cause = (
                    describe_too_long()
                    if more_text and "Unterminated" in str(error)
                    else _describe_json_error(error)
                )
                raise InputError(f"{file.name}, item {item_number}: {cause}") from None
            text += more_text
        else:
            yield f"{file.name}, item {item_number}", value
            item_number += 1


def _describe_json_error(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "this JSON is nested too deeply."
    return f"this is not valid JSON ({getattr(error, 'msg', 'a number is too long').removesuffix(' at')})."


def format_cell(value: Any) -> str:
    """Return a JSON or Python value as cell text. None and NaN become the empty string."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        # Beyond 2**53 a float has lost digits. `parse_id` refuses this notation as an id.
        return str(int(value)) if abs(value) < 2**53 else f"{value:.16E}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | list | dict) else str(value)
