"""Parse the query and web results from a search engine's JSON response."""

import html
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from annotation.text.tokens import normalise_text
from jobs.errors import InputError

_BING_MARKS = re.compile("[\ue000-\ue019]")


class EngineResult(NamedTuple):
    url: str
    title: str
    snippet: str


class EngineResponse(NamedTuple):
    engine: str
    query: str
    results: list[EngineResult]
    offset: int | None  # the number of results before this page, if the response gives it


@dataclass(frozen=True)
class _ResponseSchema:
    """The dotted paths of the query, the results and each result's fields."""

    engine: str
    queries: tuple[str, ...]
    results: str
    fields: tuple[str, str, str]


_SCHEMAS = [
    _ResponseSchema("Bing", ("queryContext.originalQuery",), "webPages.value", ("url", "name", "snippet")),
    _ResponseSchema("Brave", ("query.original",), "web.results", ("url", "title", "description")),
    _ResponseSchema(
        "SerpApi",
        ("search_parameters.q", "search_information.query_displayed", "search_information.query"),
        "organic_results",
        ("link", "title", "snippet"),
    ),
    _ResponseSchema("Serper", ("searchParameters.q",), "organic", ("link", "title", "snippet")),
    _ResponseSchema("SearXNG", ("query",), "results", ("url", "title", "content")),
]


def parse_response(payload: Any) -> EngineResponse:
    """Detect the engine from the structure of `payload` and parse it, or raise InputError."""
    for schema in _SCHEMAS:
        queries = [query for path in schema.queries if (query := _get_text(_get_path(payload, path)))]
        items = _get_path(payload, schema.results)
        # SearXNG always sends its list; the others leave out an empty one.
        if queries and (items is not None or schema.engine != "SearXNG"):
            break
    else:
        raise InputError(f"this is not a response of {', '.join(schema.engine for schema in _SCHEMAS)}.")
    if not isinstance(items, list | None):
        raise InputError(f"{schema.results} is not a list.")
    results = []
    for number, item in enumerate(items or [], 1):
        url, title, snippet = (_get_text(_get_path(item, name)) for name in schema.fields)
        if not url:
            raise InputError(f"result {number} has no {schema.fields[0]}.")
        results.append(
            EngineResult(
                url, _strip_highlighting(schema.engine, title), _strip_highlighting(schema.engine, snippet)
            )
        )
    return EngineResponse(schema.engine, queries[0], results, _get_result_offset(schema.engine, payload))


def _get_path(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _get_text(value: Any) -> str:
    return normalise_text(value) if isinstance(value, str) else ""


def _strip_highlighting(engine: str, text: str) -> str:
    """Remove the engine's markers around query terms. Only Brave's text is HTML."""
    if engine == "Brave":
        return html.unescape(re.sub("</?strong>", "", text))
    return _BING_MARKS.sub("", text) if engine == "Bing" else text


def _get_result_offset(engine: str, payload: Any) -> int | None:
    def get_integer(path: str) -> int | None:
        value = str(_get_path(payload, path))
        return int(value) if re.fullmatch("[0-9]{1,6}", value) else None

    if engine == "Serper":
        return ((get_integer("searchParameters.page") or 1) - 1) * (get_integer("searchParameters.num") or 10)
    return (get_integer("search_parameters.start") or 0) if engine == "SerpApi" else None
