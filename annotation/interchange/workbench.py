"""Read the query sets and judgment lists of OpenSearch's Search Relevance Workbench."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from annotation.formats.errors import ErrorCollector
from annotation.formats.files import TextFile
from annotation.interchange.contents import (
    FileContents,
    Rating,
    get_objects,
    parse_doc_id,
    parse_rating,
    read_json_documents,
)
from jobs.errors import InputError


def read_workbench_file(path: Path) -> FileContents:
    """Read a query set or judgment list: as it is uploaded, or as the Workbench's API returns it."""
    contents, errors = FileContents("a Workbench query set"), ErrorCollector()
    for location, document in errors.iterate(read_json_documents(TextFile(path))):
        with errors.catch(location):
            _read_document(contents, path.name, _unwrap_response(document), errors)
    if not contents.queries:
        raise InputError(f"{path.name}: there are no queries in it.")
    return contents


def _unwrap_response(document: dict[str, Any]) -> dict[str, Any]:
    match document:
        case {"hits": {"hits": [{"_source": dict(source)}]}} | {"_source": dict(source)}:
            return source
        case {"hits": {"hits": list(hits)}}:
            raise InputError(f"the response holds {len(hits):,} lists. Request one list, by its id.")
    return document


def _read_document(
    contents: FileContents, name: str, document: dict[str, Any], errors: ErrorCollector
) -> None:
    if "judgmentRatings" in document:
        _read_judgments(contents, name, document, errors)
    elif "querySetQueries" in document or "queryText" in document:
        entries = [document] if "queryText" in document else get_objects(document, "querySetQueries")
        for entry in entries:
            _add_query(contents, entry.get("queryText"), entry.get("referenceAnswer"))
    else:
        raise InputError("this has none of judgmentRatings, querySetQueries and queryText.")


def _add_query(contents: FileContents, text: Any, description: Any = "") -> str:
    """The Workbench stores a query that has a reference answer as TEXT#{"referenceAnswer": ...}."""
    if isinstance(text, str) and (index := text.find("#{")) > 0:
        with suppress(ValueError, RecursionError):
            answer = json.loads(text[index + 1 :]).get("referenceAnswer")
            text, description = text[:index], description or answer
    return contents.add_query(text, description)


def _read_judgments(
    contents: FileContents, name: str, document: dict[str, Any], errors: ErrorCollector
) -> None:
    if document.get("status", "COMPLETED") != "COMPLETED":
        raise InputError(f"the list's status is {document['status']}, so it may be incomplete.")
    contents.format_name = "a Workbench judgment list"
    # Ratings from clicks (UBI_JUDGMENT) come from a click model, not from assessors.
    is_model_labelled = document.get("type") in ("LLM_JUDGMENT", "UBI_JUDGMENT")
    for query_number, entry in enumerate(get_objects(document, "judgmentRatings"), 1):
        with errors.catch(f"{name}, query {query_number}"):
            query = _add_query(contents, entry.get("query"))
            for number, item in enumerate(get_objects(entry, "ratings"), 1):
                with errors.catch(location := f"{name}, query {query_number}, rating {number}"):
                    doc_id, value = parse_doc_id(item.get("docId")), parse_rating(item.get("rating"))
                    if value is None:
                        raise InputError("rating is empty.")
                    contents.ratings.append(Rating(location, query, doc_id, value, "", is_model_labelled))
