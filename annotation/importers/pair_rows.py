"""Validate rows of pairs and merge them into queries, documents and pairs, before anything is stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from annotation.formats import limits
from annotation.formats.columns import FIELD_PREFIX, QUERY_FEATURES
from annotation.formats.errors import ErrorCollector, format_count, quote_value
from annotation.formats.result_fields import find_field_name, merge_field_names, parse_fields
from annotation.formats.tables import Row, convert_to_rows
from annotation.formats.values import (
    parse_boolean,
    parse_id,
    parse_integer,
    parse_number,
    parse_page,
    parse_text,
)
from annotation.importers.spool import Spool
from annotation.text.snippets import MAX_LENGTH as MAX_SNIPPET_LENGTH
from annotation.text.tokens import compute_body_digest
from jobs.errors import InputError

_HINTS = {
    "description": " A description belongs to the query. For results, give --column snippet=description.",
    "digest": " Give each text a doc_id of its own.",
}
_COLUMN_NAMES = {"text": "query text", "digest": "body", "fields": "field value"}


@dataclass(slots=True)
class ParsedEntry:
    location: str
    fields: dict[str, Any]  # the non-blank values, by model field name
    pk: int = 0  # 0 until it is matched to a stored row


class ParsedPairs:
    def __init__(self, spool: Spool) -> None:
        self.queries: dict[str, ParsedEntry] = {}
        self.documents: dict[str, ParsedEntry] = {}
        self.pairs: dict[tuple[str, str], ParsedEntry] = {}
        self.row_count = 0
        self._spool = spool
        self._page_offsets: dict[str, int] = {}
        self.page_titles: dict[str, str] = {}
        self.short_body_keys: set[str] = set()  # the documents whose generated snippet is their whole body
        self.field_names: list[str] = []
        self._field_columns: dict[str, str] = {}  # the field of each column
        self._columns: set[str] = set()
        self.new_pictures: dict[str, str] = {}  # asset digests by `Picture.url_digest`
        self.picture_errors: dict[str, str] = {}  # by URL

    def add_rows(self, rows: Iterable[Mapping[str, Any]], *, check_only: bool = False) -> None:
        """Parse and merge `rows`. Raise one InputError for all that are invalid."""
        errors = ErrorCollector()
        for row in errors.iterate(convert_to_rows(rows)):
            if not self._columns.issuperset(row):
                self._add_columns(row)
            with errors.catch(row.location):
                self._add_row(row, check_only)
            if len(self.pairs) > limits.MAX_PAIRS:
                cause = f"one import takes up to {limits.MAX_PAIRS:,} pairs"
                raise InputError(f"{row.location}: {cause}. Split the file.")

    def _add_columns(self, row: Row) -> None:
        self._columns.update(row)
        for column in row:
            if column.startswith(FIELD_PREFIX):
                name = column.removeprefix(FIELD_PREFIX).replace(",", " ")
                self.field_names = merge_field_names(self.field_names, [name])
                self._field_columns[column] = find_field_name(name, self.field_names)

    def _add_row(self, row: Row, check_only: bool) -> None:
        text, url = parse_text(row, "query"), parse_text(row, "url")
        query_key = parse_id(row, "query_id") if "query_id" in row or not text else make_query_id(text)
        doc_key = parse_id(row, "doc_id") if "doc_id" in row or not url else make_doc_id(url)
        query: dict[str, Any] = {"text": text, "description": parse_text(row, "description")}
        query |= {name: parse_number(row, name, yes_no=True) for name in QUERY_FEATURES if name in row}
        snippet = parse_text(row, "snippet")
        pair = {
            "title": parse_text(row, "title"),
            "snippet": snippet,
            "snippet_made": parse_boolean(row, "snippet_made") if snippet else None,
            "fields": parse_fields(row, self._field_columns) or None,
            "image": parse_text(row, "image"),
            "rank": parse_integer(row, "rank"),
            "check_only": check_only or parse_boolean(row, "check_only"),
        }
        page = parse_page(row)
        _merge_entry(self.queries, query_key, row.location, query, "query")
        self.add_document(row.location, doc_key, url, *page)
        _merge_entry(self.pairs, (query_key, doc_key), row.location, pair, "pair")
        self.row_count += 1

    def add_corpus(self, rows: Iterable[Row]) -> None:
        """Merge the corpus documents that the pairs refer to, and ignore the others."""
        errors = ErrorCollector()
        for row in errors.iterate(rows):
            try:
                if (key := parse_id(row, "doc_id")) in self.documents:
                    title, body, snapshot = parse_page(row)
                    title, url = parse_text(row, "title") or title, parse_text(row, "url")
                    if not self.documents[key].fields:
                        self.documents[key].location = row.location
                    self.add_document(row.location, key, url, title, body, snapshot)
            except InputError as error:
                errors.add(row.location, error)

    def add_document(self, location: str, key: str, url: str, title: str, body: str, snapshot: str) -> None:
        """Merge one document, and write its body and snapshot to the spool."""
        fields = {"url": url, "digest": compute_body_digest(body)}
        _merge_entry(self.documents, key, location, fields, "document")
        if title:
            self.page_titles.setdefault(key, title[: limits.MAX_TEXT_LENGTH])
        if body and key not in self._page_offsets:
            if len(body) <= MAX_SNIPPET_LENGTH:
                self.short_body_keys.add(key)
            self._page_offsets[key] = self._spool.put({"body": body, "snapshot": snapshot})

    def has_content(self, key: tuple[str, str], *, is_one_step: bool) -> bool:
        """Return whether a pair has a body or, in one step, anything else to show."""
        document, pair = self.documents[key[1]].fields, self.pairs[key].fields
        card = (document.get("url"), *map(pair.get, ("title", "snippet", "fields", "picture")))
        return bool(document.get("digest") or (is_one_step and any(card)))

    def describe_picture_errors(self) -> list[str]:
        """Return a note on the pictures that could not be fetched, if there are any."""
        count = format_count(len(self.picture_errors), "picture")
        return [
            f"{count} not fetched, such as {quote_value(url)}: {cause.rstrip('.')}. Import again to retry."
            for url, cause in islice(self.picture_errors.items(), 1)
        ]

    def load_page(self, key: str) -> dict[str, str]:
        """Return the `body` and `snapshot` that the input has for a document."""
        offset = self._page_offsets.get(key)
        return {"body": "", "snapshot": ""} if offset is None else dict(self._spool.get(offset))


def make_query_id(text: str) -> str:
    """Return the id for a query that has only a text."""
    return "q" + compute_body_digest(text)[:12]


def make_doc_id(url: str) -> str:
    """Return the id for a document that has only a URL."""
    return "d" + compute_body_digest(url)[:12]


def _merge_entry(
    entries: dict[Any, ParsedEntry], key: Any, location: str, fields: dict[str, Any], kind: str
) -> None:
    provided = {name: value for name, value in fields.items() if value is not None and value != ""}
    entry = entries.setdefault(key, ParsedEntry(location, provided))
    if entry.fields is not provided:
        for name, value in provided.items():
            if entry.fields.setdefault(name, value) != value:
                first_row, hint = entry.location.rpartition(", ")[2], _HINTS.get(name, "")
                cause = f"has another {get_column_name(name)} than in {first_row}"
                raise InputError(f"{kind} {format_key(key)} {cause}.{hint}")


def format_key(key: str | tuple[str, ...]) -> str:
    """Return an id, or the two ids of a pair, quoted for a message."""
    return quote_value(key) if isinstance(key, str) else " / ".join(map(quote_value, key))


def get_column_name(field: str) -> str:
    """Return the user-facing name of a model field."""
    return _COLUMN_NAMES.get(field, field)
