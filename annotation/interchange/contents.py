"""What a file of another tool holds, before it is matched to a study."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from annotation.formats.errors import ErrorCollector, quote_value
from annotation.formats.files import TextFile
from annotation.formats.records import format_cell, read_json_objects
from annotation.formats.tables import Row
from annotation.formats.values import parse_id, parse_number, parse_text
from jobs.errors import InputError


class Rating(NamedTuple):
    location: str
    query: str
    doc_id: str
    value: float | None  # None if the judge could not rate the pair
    judge: str = ""  # empty for a rating that is already aggregated
    is_model_labelled: bool = False
    explanation: str = ""


@dataclass
class FileContents:
    format_name: str
    queries: dict[str, str] = field(default_factory=dict)  # each query's description, by its text
    pairs: list[Row] = field(default_factory=list)  # with the query's text in `query`
    ratings: list[Rating] = field(default_factory=list)
    scale: list[float] = field(default_factory=list)  # the possible ratings, worst first, if stated
    grade_names: list[str] = field(default_factory=list)  # for `scale`, if stated
    notes: list[str] = field(default_factory=list)

    def add_query(self, text: Any, description: Any = "") -> str:
        """Record a query, and return its normalised text."""
        cells = {"query": format_cell(text), "description": format_cell(description)}
        if not (query := " ".join(parse_text(cells, "query").split())):
            raise InputError("query is empty.")
        self.queries[query] = self.queries.get(query) or parse_text(cells, "description")
        return query


def parse_doc_id(value: Any) -> str:
    """Return a cell or JSON value as a document id."""
    return parse_id({"docid": format_cell(value)}, "docid")


def parse_rating(value: Any, column: str = "rating") -> float | None:
    """Return a cell or JSON value as a rating, or None if it is blank."""
    return parse_number({column: format_cell(value)}, column)


def read_json_documents(file: TextFile) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the location and value of each top-level object, then raise InputError for any invalid one."""
    errors = ErrorCollector()
    yield from read_json_objects(file, errors)
    errors.raise_if_any()


def get_objects(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """Return the list of objects at `key`, which may be absent or null."""
    items = parent.get(key) or []
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise InputError(f"{key} must be a list of objects; got {quote_value(format_cell(items))}.")
    return items
