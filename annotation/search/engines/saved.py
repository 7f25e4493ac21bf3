"""Read saved responses of OpenSearch, Elasticsearch and Solr, and find the query of each."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from annotation.formats.errors import ErrorCollector, format_count
from annotation.search.engines.hits import parse_hits
from annotation.search.engines.results import QueryHits
from annotation.search.queries import QueryColumns
from annotation.text.tokens import normalise_text
from jobs.errors import InputError


def is_engine_response(payload: dict[str, Any]) -> bool:
    """Return whether `payload` comes from one of these engines, rather than from a web search engine."""
    return not payload.keys().isdisjoint(["hits", "response", "responses", "responseHeader"])


def parse_saved_responses(
    payloads: Iterable[tuple[str, dict[str, Any]]], topics: Sequence[QueryColumns] | None
) -> Iterator[QueryHits]:
    """Yield the hits of each response, then raise one InputError for all that are invalid.

    `topics` holds the queries in the order of the responses. Without it, each response must state its query.
    """
    errors, response_count = ErrorCollector(), 0
    for location, payload in errors.iterate(_split_multi_searches(payloads)):
        response_count += 1
        with errors.catch(location):
            response = payload.get("response")
            is_wrapped = isinstance(response, dict) and "docs" not in response
            hits = parse_hits(response if is_wrapped else payload)
            if topics is None:
                yield QueryHits(location, _find_topic(payload), hits)
            elif response_count <= len(topics):
                yield QueryHits(location, topics[response_count - 1], hits)
    if topics is not None and response_count != len(topics):
        responses = format_count(response_count, "response")
        raise InputError(
            f"--queries must have one query for each response; got {len(topics):,} for {responses}."
        )


def _split_multi_searches(payloads: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    for location, payload in payloads:
        if not isinstance(responses := payload.get("responses"), list):
            yield location, payload
            continue
        for number, response in enumerate(responses, 1):
            yield f"{location}, response {number}", response if isinstance(response, dict) else {}


def _find_topic(payload: dict[str, Any]) -> QueryColumns:
    match payload:
        case {"query": str(query)} | {"responseHeader": {"params": {"q": str(query)}}} if query.strip():
            topic = {"query": " ".join(normalise_text(query).split())}
            return topic | ({"query_id": str(payload["query_id"])} if "query_id" in payload else {})
    raise InputError('the response does not state its query. Add a key "query" to it, or give --queries.')
