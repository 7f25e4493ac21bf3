"""The table reader for CSV, TSV, Excel, JSON and JSON Lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from annotation.formats import records, values
from annotation.formats.columns import TableSchema
from annotation.formats.errors import ErrorCollector, describe_ignored, format_count, format_list, quote_value
from annotation.formats.files import TextFile
from annotation.formats.headers import HeaderMatcher, describe_missing_columns
from annotation.formats.records import NumberedRows, format_cell
from annotation.formats.spreadsheets import CONTINUATION_SUFFIX
from annotation.formats.values import normalise_name
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

_MAX_HEADER_ROW = 30
_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_DECIMAL_COLUMNS = ("popularity", "performance")  # `parse_integer` checks each cell of an integer column


class Row(dict[str, str]):
    """Cells by column name, with their `location` in the file, such as "pairs.csv, row 7"."""

    __slots__ = ("location",)

    def __init__(self, location: str, cells: Iterable[tuple[str, str]] | Mapping[str, str]) -> None:
        super().__init__(cells)
        self.location = location


def convert_to_rows(rows: Iterable[Mapping[str, Any]]) -> Iterator[Row]:
    """Yield mappings that a program made as rows of text, numbered from 1."""
    for number, row in enumerate(rows, 1):
        cells = ((name, format_cell(value)) for name, value in row.items())
        yield row if isinstance(row, Row) else Row(f"row {number}", cells)


class Table:
    """Iterating streams a file's rows, then raises one InputError for all that were malformed.

    Each of `required` names a column, or several of which one is enough: "doc_id|url".
    `headerless` names the columns of a tab-separated file that has no header.
    `substitutes` maps a column to another: the first is read only if the second is absent.
    `missing_value` stands for an empty cell, even if it is a spreadsheet error such as `#N/A`.
    """

    def __init__(
        self,
        path: Path | str,
        columns: TableSchema,
        required: Sequence[str] = (),
        *,
        headerless: Sequence[str] = (),
        substitutes: Mapping[str, str] | None = None,
        missing_value: str = "",
        progress: Progress = ignore_progress,
    ) -> None:
        self.file = TextFile(Path(path), progress)
        self._columns, self._headerless, self._progress = columns, headerless, progress
        self._required = [choices.split("|") for choices in required]
        self._missing_value = missing_value
        self._matcher = HeaderMatcher(columns, self.file.options.columns, substitutes or {})
        # Set once iteration has begun.
        self.format_description = ""
        self.matched_titles: dict[str, str] = {}
        self._was_read_by_title: dict[str, bool] = {}
        self._titles: dict[str, None] = {}
        self._row_count = 0
        self._skipped_rows = Counter[str]()

    def __iter__(self) -> Iterator[Row]:
        errors, self._row_count = ErrorCollector(), 0
        self._skipped_rows.clear()
        self.file.options.descriptions[self.file.path] = self.describe
        self.file.options.column_names |= dict.fromkeys(self._columns)
        for row in errors.iterate(self._read_rows(errors)):
            self._row_count += 1
            yield row
        if not self._row_count:
            raise InputError(f"{self.file.name}: the table has no rows.")

    def read_titles(self) -> list[str]:
        """Return the header's titles, or the keys of the first JSON objects. Only iterating raises errors."""
        with suppress(InputError):
            next(self._read_rows(ErrorCollector()), None)
        return list(self._titles)

    @property
    def ignored_titles(self) -> list[str]:
        return [title for title, was_read in self._was_read_by_title.items() if not was_read]

    def describe(self) -> str:
        """Return a note on the format, the columns read and ignored, and the row counts."""
        names = (
            name if normalise_name(name) == normalise_name(title) else f"{title} as {name}"
            for name, title in self.matched_titles.items()
        )
        ignored = describe_ignored(self.ignored_titles)
        skipped = "".join(f", {count:,} {kind} skipped" for kind, count in self._skipped_rows.items())
        return (
            f"{self.file.name} is {self.format_description}. Read: {', '.join(names)}.{ignored} "
            f"Rows: {self._row_count:,} read{skipped}."
        )

    @property
    def has_header(self) -> bool:
        """False for plain text in which no row names two columns of the schema."""
        return self._is_workbook or self._is_json or self._layout[0] >= 2

    @cached_property
    def _is_workbook(self) -> bool:
        with self.file.path.open("rb") as stream:
            signature = stream.read(4)
        if signature in (b"\xd0\xcf\x11\xe0", b"PAR1", b"%PDF"):
            raise InputError(f"{self.file.name}: Qrelab cannot read this format. Save it as .xlsx or CSV.")
        return signature == b"PK\x03\x04"

    @property
    def _is_json(self) -> bool:
        return bool(re.match(r'\s*(?:(?://|```).*\n\s*)?(\{\s*["}]|\[\s*[\[\]{"\d])', self.file.head))

    @cached_property
    def _layout(self) -> tuple[int, int, list[str], str]:
        """The result of `_find_header` under the separator that matches most columns, and that separator."""
        layouts = []
        for separator in _SEPARATORS:
            rows = csv.reader(io.StringIO(self.file.head, ""), delimiter=separator)
            layouts.append((*self._find_header(list(enumerate(islice(rows, _MAX_HEADER_ROW), 1))), separator))
        return max(layouts, key=lambda layout: (layout[0], len(layout[2])))

    def _read_rows(self, errors: ErrorCollector) -> Iterator[Row]:
        if self._is_workbook:
            return self._read_workbook(errors)
        if not self.file.head.strip():
            raise InputError(f"{self.file.name}: the file is empty.")
        return self._read_json(errors) if self._is_json else self._read_delimited(errors)

    def _read_json(self, errors: ErrorCollector) -> Iterator[Row]:
        self.format_description = f"JSON in {self.file.encoding}"
        items = records.read_json_objects(self.file, errors)
        first_items = list(islice(items, _MAX_HEADER_ROW))
        if len(first_items) == 1 and self._find_missing(list(records.flatten_object(first_items[0][1]))):
            first_items = records.unwrap_object_list(*first_items[0])
        sample = [records.flatten_object(item) for _, item in first_items]
        self._matcher.inspect_rows(zip(item, map(format_cell, item.values()), strict=True) for item in sample)
        titles = list(dict.fromkeys(title for item in sample for title in item))
        self._record_sources(titles)
        if first_items:
            self._require_columns(first_items[0][0], titles)
        # A key that an object lacks is an empty cell.
        blank = dict.fromkeys(self._matcher.find_candidates(titles), "")
        indexes: dict[str, int] = {}
        keys = None
        for location, nested_item in chain(first_items, items):
            item = records.flatten_object(nested_item)
            if keys != (keys := list(item)):
                self._record_sources(keys)
                indexes = self._matcher.match_titles(keys, location)
                self._record_matches(keys, indexes)
            cells = list(item.values())
            yield Row(location, blank | {name: format_cell(cells[index]) for name, index in indexes.items()})

    def _read_delimited(self, errors: ErrorCollector) -> Iterator[Row]:
        _, header_number, header, separator = self._layout
        widths = {line.rstrip().count("\t") + 1 for line in self.file.head.splitlines()}
        if not self.has_header and len(self._headerless) in widths:
            separator, header_number, header = "\t", 0, list(self._headerless)
        self.format_description = f"{self.file.encoding} text, separated by {_SEPARATORS[separator]}"
        # A headerless file was written by a program, so quotes around a phrase are part of the query.
        if header_number or self.file.head.startswith('"'):
            rows = records.read_delimited_rows(self.file, separator)
        else:
            rows = records.read_tab_separated_rows(self.file)
        mapped_rows = self._map_cells(header_number, header, rows, errors)
        # Locales that group thousands with a point do not separate cells with a comma.
        return mapped_rows if separator == "," else _check_decimal_points(mapped_rows, errors)

    def _read_workbook(self, errors: ErrorCollector) -> Iterator[Row]:
        from annotation.formats.workbooks import open_workbook

        with open_workbook(self.file.path) as sheets:
            first_rows = {title: list(islice(rows, _MAX_HEADER_ROW)) for title, rows in sheets.items()}
            headers = {title: self._find_header(rows) for title, rows in first_rows.items()}
            if not headers:
                raise InputError(f"{self.file.name}: the workbook has no visible sheet.")
            usable_titles = [title for title in headers if not self._find_missing(headers[title][2])]
            if len(usable_titles) > 1:
                listed = format_list(usable_titles)
                raise InputError(f"{self.file.name}: the sheets {listed} could each be the table. Keep one.")
            title = usable_titles[0] if usable_titles else max(headers, key=lambda title: headers[title][0])
            self.format_description = f"an Excel workbook, read from its sheet {quote_value(title)}"
            if others := [quote_value(other) for other in sheets if first_rows[other] and other != title]:
                self.format_description += f" and not from {format_list(others)}"
            _, number, header = headers[title]
            for row in self._map_cells(number, header, chain(first_rows[title], sheets[title]), errors):
                self._progress(f"Reading {self.file.name}", self._row_count)
                yield row

    def _map_cells(
        self, start: int, header: list[str], rows: NumberedRows, errors: ErrorCollector
    ) -> Iterator[Row]:
        file_name = self.file.name
        if any(normalise_name(title) == "question" for title in header):
            first_rows = list(islice(rows, start + _MAX_HEADER_ROW))
            self._matcher.inspect_rows(
                zip(header, cells, strict=False) for number, cells in first_rows if number > start
            )
            rows = chain(first_rows, rows)
        self._record_sources(header)
        indexes = self._matcher.match_titles(header, f"{file_name}, row {start}")
        self._require_columns(f"{file_name}, row {start}", header)
        self._record_matches(header, indexes)
        width = max(index for index, title in enumerate(header, 1) if title.strip())
        names = {name + CONTINUATION_SUFFIX: name for name in indexes}
        continuations = [(names[title], index) for index, title in enumerate(header) if title in names]
        for number, cells in rows:
            if number == start or not any(map(str.strip, cells)):
                continue
            if number < start or cells == header:
                self._skipped_rows["above the header" if number < start else "repeating the header"] += 1
                continue
            location = f"{file_name}, row {number}"
            if not self._is_workbook and (len(cells) < width or any(map(str.strip, cells[width:]))):
                hint = " Put quotes around text that holds the separator." if len(cells) > width else ""
                size = format_count(len(cells), "cell")
                errors.add(location, f"it has {size}, and the header has {width}.{hint}")
                continue
            cells += [""] * (width - len(cells))
            row = Row(location, [(name, cells[index]) for name, index in indexes.items()])
            has_typed_cell = set(map(type, row.values())) != {str}
            if has_typed_cell and (cause := _find_invalid_cell(row, self._missing_value)):
                errors.add(location, cause)
                continue
            for name, index in continuations:
                row[name] += cells[index]
            yield row

    def _find_header(self, first_rows: list[tuple[int, list[str]]]) -> tuple[int, int, list[str]]:
        """Return (match count, row number, cells) of the first complete header, or else of the best."""
        match = self._matcher.find_candidates
        rows = [(len(match(row)), number, row) for number, row in first_rows if "".join(row).strip()]
        complete_rows = (row for row in rows if row[0] and not self._find_missing(row[2]))
        return next(complete_rows, max(rows, key=lambda row: row[0], default=(0, 1, [])))

    def _record_sources(self, titles: list[str]) -> None:
        options = self.file.options
        self._titles |= dict.fromkeys(title.strip() for title in titles if title.strip())
        options.source_names |= self._titles
        options.applied_columns |= self._matcher.apply_overrides(titles)

    def _record_matches(self, titles: list[str], indexes: dict[str, int]) -> None:
        self.matched_titles |= {name: titles[index].strip() for name, index in indexes.items()}
        for title in map(str.strip, titles):
            if title and not title.endswith(CONTINUATION_SUFFIX):
                self._was_read_by_title.setdefault(title, False)
        self._was_read_by_title |= {titles[index].strip(): True for index in indexes.values()}

    def _find_missing(self, titles: list[str]) -> list[str]:
        names = self._matcher.find_candidates(titles)
        return [" or ".join(choices) for choices in self._required if set(choices).isdisjoint(names)]

    def _require_columns(self, location: str, titles: list[str]) -> None:
        if missing := self._find_missing(titles):
            raise InputError(describe_missing_columns(location, missing, titles))


def _find_invalid_cell(row: Row, missing_value: str) -> str:
    """Return why a spreadsheet cell of `row` cannot be read, or an empty string."""
    for name, cell in row.items():
        if isinstance(cell, records.ErrorCell) and cell != missing_value:
            if cell.startswith("#"):
                return f"{name} is the spreadsheet error {cell}. Restore its value."
            return f"{name} is {cell}. Open the workbook in a spreadsheet program and save it again."
        if isinstance(cell, records.DateCell) and name.endswith("_id"):
            return f"{name} was converted to the date {cell}. Store the original ids as text."
    return ""


def _check_decimal_points(rows: Iterator[Row], errors: ErrorCollector) -> Iterator[Row]:
    """Refuse a value such as 1.234, unless another in its column shows that the point marks decimals."""
    ambiguous_rows: dict[str, Row] = {}
    undecided_columns = list(_DECIMAL_COLUMNS)
    for row in rows:
        for name in undecided_columns:
            if values.AMBIGUOUS_POINT.fullmatch(cell := row.get(name, "")):
                ambiguous_rows.setdefault(name, row)
            elif "." in cell:
                undecided_columns = [other for other in undecided_columns if other != name]
        yield row
    for name, row in ambiguous_rows.items():
        if name in undecided_columns:
            errors.add(row.location, values.describe_ambiguous_point(name, row[name]))
