"""Read Quepid's ratings and judgements (CSV), and its books (JSON)."""

import csv
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from annotation.formats.errors import ErrorCollector, format_count, format_list, quote_value
from annotation.formats.files import TextFile
from annotation.formats.records import ErrorCell, NumberedRows, format_cell, read_delimited_rows
from annotation.formats.tables import Row
from annotation.formats.values import normalise_name
from annotation.interchange.contents import (
    FileContents,
    Rating,
    get_objects,
    parse_doc_id,
    parse_rating,
    read_json_documents,
)
from annotation.search.engines.mapping import FieldMapping
from jobs.errors import InputError

EMAIL_SUFFIX = "@qrelab.invalid"  # Quepid identifies a judge by email, and assessors have none
_QUERY_TITLES, _DOC_TITLES = ("query", "querytext"), ("docid",)


def read_quepid_file(path: Path, field_entries: Sequence[str] = ()) -> FileContents:
    """Read a file of any of the three kinds. `field_entries` maps a book's `document_fields`."""
    file = TextFile(path)
    if path.suffix.lower() == ".xlsx":
        raise InputError(f"{file.name}: Quepid's files are CSV or JSON. Save the sheet as CSV.")
    if file.head.lstrip().startswith("{"):
        return _read_book(file, field_entries)
    return _read_table(file)


def _read_table(file: TextFile) -> FileContents:
    header, rows = _find_header(file)
    names = list(map(normalise_name, header))
    key_indexes = [
        next(i for i, name in enumerate(names) if name in keys) for keys in (_QUERY_TITLES, _DOC_TITLES)
    ]
    judges = {
        index: title.strip()
        for index, title in enumerate(header)
        if index not in key_indexes and title.strip()
    }
    contents, errors = FileContents("Quepid judgements, with a column for each judge"), ErrorCollector()
    if "rating" in names:
        contents.format_name, index = "Quepid ratings", names.index("rating")
        if ignored := [title for other, title in judges.items() if other != index]:
            contents.notes.append(f"Columns left out: {format_list(ignored)}.")
        judges = {index: ""}
    elif repeated := [judge for judge, count in Counter(judges.values()).items() if count > 1]:
        raise InputError(
            f"{file.name}: several judges are named {format_list(repeated)}. Rename their columns."
        )
    unrated_count = 0
    for number, cells in errors.iterate(rows):
        if cells not in (header, ["```"]) and any(map(str.strip, cells)):
            with errors.catch(location := f"{file.name}, row {number}"):
                previous_count = len(contents.ratings)
                _read_table_row(contents, location, cells, len(header), key_indexes, judges)
                unrated_count += len(contents.ratings) == previous_count
    if not contents.queries:
        raise InputError(f"{file.name}: the table has no rows.")
    if unrated_count:
        contents.notes.append(
            f"Only the query was read from {format_count(unrated_count, 'row')} without a rating."
        )
    return contents


def _find_header(file: TextFile) -> tuple[list[str], NumberedRows]:
    """Return the first row that names the query and document columns, and the rows after it."""
    for number, line in enumerate(file.head.splitlines()[:30], 1):
        for separator in ",;\t":
            names = set(map(normalise_name, next(csv.reader([line[:10_000]], delimiter=separator), [])))
            if not (names.isdisjoint(_QUERY_TITLES) or names.isdisjoint(_DOC_TITLES)):
                rows = read_delimited_rows(file, separator)
                return next((cells for row_number, cells in rows if row_number == number), []), rows
    raise InputError(
        f"{file.name}: this is neither a Quepid book nor a table with the columns query and docid."
    )


def _read_table_row(
    contents: FileContents,
    location: str,
    cells: list[str],
    width: int,
    key_indexes: list[int],
    judges: dict[int, str],
) -> None:
    # Quepid writes a query that has no ratings as a row of one cell.
    if any(map(str.strip, cells[width:])) or 1 < len(cells) <= max(*key_indexes, *judges):
        raise InputError(f"it has {format_count(len(cells), 'cell')}, and the header has {width}.")
    if error_cell := next((cell for cell in cells if isinstance(cell, ErrorCell)), None):
        raise InputError(f"it holds the spreadsheet error {error_cell}.")
    cells = cells + [""] * (width - len(cells))
    query, doc_cell = contents.add_query(cells[key_indexes[0]]), cells[key_indexes[1]]
    for index, judge in judges.items():
        # Several anonymous judgements of a pair share one cell.
        for number, cell in enumerate(cells[index].split("|") if judge else [cells[index]], 1):
            if (value := parse_rating(cell, judge or "rating")) is not None:
                contents.ratings.append(
                    Rating(location, query, parse_doc_id(doc_cell), value, _format_judge_name(judge, number))
                )


def _format_judge_name(judge: str, number: int) -> str:
    return judge if number == 1 else f"{judge}-{number}"


def _read_book(file: TextFile, field_entries: Sequence[str]) -> FileContents:
    documents = [document for _, document in read_json_documents(file)]
    if len(documents) != 1 or "query_doc_pairs" not in documents[0]:
        raise InputError(f"{file.name}: this is not a Quepid book, which is one object with query_doc_pairs.")
    book, contents, errors = documents[0], FileContents("a Quepid book"), ErrorCollector()
    pairs: list[tuple[Row, dict[str, Any]]] = []
    with errors.catch(file.name):
        _read_scale(contents, book)
        for number, item in enumerate(get_objects(book, "query_doc_pairs"), 1):
            with errors.catch(location := f"{file.name}, pair {number}"):
                query = contents.add_query(item.get("query_text"), item.get("information_need"))
                cells = {"query": query, "doc_id": parse_doc_id(item.get("doc_id"))}
                row = Row(location, cells | {"rank": format_cell(item.get("position"))})
                pairs.append((row, _parse_json_object(item, "document_fields")))
                _read_judgements(contents, row, get_objects(item, "judgements"))
    errors.raise_if_any()
    if not pairs:
        raise InputError(f"{file.name}: the book has no pairs.")
    mapping = (
        FieldMapping(field_entries) if field_entries else FieldMapping.from_documents(doc for _, doc in pairs)
    )
    contents.pairs = [Row(row.location, mapping.map_document(document) | row) for row, document in pairs]
    if message := mapping.describe_missing_sources():
        raise InputError(f"{file.name}: {message}")
    contents.notes.append(mapping.describe())
    return contents


def _read_scale(contents: FileContents, book: dict[str, Any]) -> None:
    owner = book["scorer"] if isinstance(book.get("scorer"), dict) else book  # older books have a scorer
    values = owner.get("scale") or []
    if not isinstance(values, list) or None in (scale := list(map(parse_rating, values))):
        raise InputError(f"scale must be a list of numbers; got {quote_value(format_cell(values))}.")
    contents.scale = sorted({value for value in scale if value is not None})
    labels = _parse_json_object(owner, "scale_with_labels")
    contents.grade_names = [format_cell(labels.get(format_cell(value))).strip() for value in contents.scale]


def _parse_json_object(parent: dict[str, Any], key: str) -> dict[str, Any]:
    """Return the object at `key`, which some versions of Quepid write as a string of JSON."""
    value = parent.get(key) or {}
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, dict):
        raise InputError(f"{key} must be a JSON object; got {quote_value(format_cell(value))}.")
    return value


def _read_judgements(contents: FileContents, pair: Row, judgements: list[dict[str, Any]]) -> None:
    unnamed_counts = Counter[str]()
    for judgement in judgements:
        value = None if judgement.get("unrateable") else parse_rating(judgement.get("rating"))
        if judgement.get("judge_later") or (value is None and not judgement.get("unrateable")):
            continue
        # An anonymous judgement has no key user_email. An AI judge is a user without an email address.
        judge = format_cell(judgement.get("user_email")).strip().removesuffix(EMAIL_SUFFIX)
        is_model = "user_email" in judgement and not judge
        if not judge:
            unnamed_counts[kind := "ai" if is_model else "anonymous"] += 1
            judge = _format_judge_name(kind, unnamed_counts[kind])
        explanation = format_cell(judgement.get("explanation"))
        contents.ratings.append(
            Rating(pair.location, pair["query"], pair["doc_id"], value, judge, is_model, explanation)
        )
